//! Finds out what each stage uses, and makes the changes to the user's statements that follow from that.

pub mod clones;
pub mod cluster;
pub mod flow;
pub mod late_exits;
pub mod loans;
pub mod on_the_fly;
pub mod scope;
pub mod segments;
pub mod statics;
pub mod uses;
pub mod variables;
