//! Reads Rust code, and knows nothing of the attributes.

pub mod device;
pub mod groups;
pub mod ident;
pub mod jumps;
pub mod macro_call;
pub mod names;
pub mod order;
pub mod output;
pub mod place;
mod scope;
pub mod tokens;
pub mod uses;

pub use ident::{hidden, is_capitalized, is_shouted, local, name_of, relocated, runtime, same};
pub use macro_call::is_among;
pub use names::{Observer, callee};
pub use place::Place;
pub use scope::Scope;
pub use tokens::{
    compile_error, declared_items, find_call, has_unknown_macro, has_word, has_word_that, is_punct, macros_in,
    regrouped, spelling, words_in_attributes,
};
pub use uses::{How, Use, Uses};
