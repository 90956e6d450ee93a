//! Finds out what each stage uses, and makes the changes to the user's statements that follow from that.

pub mod ahead;
pub mod buffers;
pub mod channels;
pub mod clones;
pub mod cluster;
pub mod exits;
pub mod feedback;
pub mod flow;
pub mod keys;
pub mod late_exits;
pub mod loans;
pub mod loose;
pub mod on_the_fly;
pub mod outlives;
pub mod refusal;
pub mod scope;
pub mod segments;
pub mod sharing;
pub mod signature;
pub mod statics;
pub mod totals;
pub mod unset;
pub mod uses;
pub mod variables;
