//! Reads the attributes, and splits a loop into its stages.

pub mod args;
pub mod attr;
pub mod chain;
pub mod forks;
pub mod gpu;
mod links;
mod loose;
pub mod map;
pub mod markers;
mod reduction;
pub mod split;
pub mod stage;
pub mod stream;

pub use attr::{Ahead, Cluster, FARM_FORMS, Farm, Gpu, Marker, Order, Routing, StageAttr, StreamAttr, Target};
pub use markers::is_stand_in;
pub use reduction::{Operator, Reduction};
pub use stage::{Keys, Stage};
pub use stream::{Borrowed, Header, Site, Stream, Taken};
