//! Pipelines and farms without the attributes. Start at [`Pipeline`].

mod farm;
mod flow;
mod pipeline;
mod stages;

pub use crate::scheduler::Key;
pub use farm::FarmBuilder;
pub use flow::Flow;
pub use pipeline::Pipeline;
