//! Finds out what each stage uses. Nothing here changes the loop, or refuses it.

pub mod answer;
pub mod buffers;
pub mod channels;
pub mod clones;
pub mod console;
pub mod draws;
pub mod exits;
pub mod flow;
pub mod keys;
pub mod loans;
pub mod operands;
pub mod origins;
pub mod refusal;
pub mod scope;
pub mod segments;
pub mod signature;
pub mod updates;
pub mod writes;

pub use answer::{Answer, Workings};
pub use exits::{Exit, Leads};
pub use flow::{Flow, Origin, Variable};
pub use origins::{Lives, Outer, Trace};
pub use refusal::{Check, Deferred, Inferred, Line, Refusal};
pub use scope::{Binding, Code, Declared, Known, MadeOf, Sequel, Surroundings, declared_by};
pub use segments::Segment;

use crate::parse::Stream;
use crate::syntax::Place;

/// What is known of a loop as the user wrote it.
pub struct Facts<'a> {
    pub stream: &'a Stream,
    pub around: &'a Surroundings,
    pub flow: flow::Flow,
    pub exits: exits::Exits,
    /// Those of the inner loops too.
    pub buffers: Vec<buffers::Buffer>,
    pub console: Option<console::Console>,
    pub writes: Vec<writes::Writes>,
}

impl<'a> Facts<'a> {
    /// `written` is the loop of `stream`, with its attributes.
    pub fn of(stream: &'a mut Stream, written: &syn::Expr, around: &'a Surroundings) -> Self {
        let (flow, exits) = (flow::analyse(stream, around), exits::Exits::of(stream, around));
        let (writes, console) = (writes::of(stream, &flow, around), console::of(stream, around));
        let facts = Self { stream, around, flow, exits, buffers: Vec::new(), console, writes };
        Self { buffers: buffers::of(&facts, written), ..facts }
    }

    /// The deferred writes of the stage to this place, with the place's number among their variables.
    pub fn written(&self, stage: usize, place: &Place) -> Option<(&writes::Writes, usize)> {
        let own = self.writes.iter().find(|writes| writes.farm == self.stream.stages[stage].id)?;
        Some((own, own.variables.iter().position(|variable| variable.place.holds(place))?))
    }
}
