//! repara.
