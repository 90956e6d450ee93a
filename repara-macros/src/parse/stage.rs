//! One stage of a loop.

use super::{StageAttr, forks::StageId, markers::Fan};
use proc_macro2::Ident;
use syn::{Item, PatIdent, Stmt};

#[derive(Default)]
pub struct Stage {
    pub id: StageId,
    pub attr: StageAttr,
    pub name: String,
    pub statements: Vec<Stmt>,
    /// Those that are declared after a farm's statement, and so are no part of that.
    pub items: Vec<Item>,
    /// The inner loops that begin in it, outermost first.
    pub fans: Vec<Fan>,
    /// All its code is inside forks, so only the items that come that way enter it.
    pub is_in_branch: bool,
    /// It follows a fork, so an item may be in it already.
    pub is_merge: bool,
    pub awaits: bool,
    pub keys: Keys,
    /// For a farm in a branch: what the branches around it have bound, and the names in their code after it.
    pub in_scope: Vec<PatIdent>,
    pub needed_later: Vec<Ident>,
}

/// Where a farm's keys are, as the stage before it reaches them.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Keys {
    /// At the end of that stage.
    #[default]
    InTail,
    /// At the end of one of its pieces.
    InPiece(usize),
    /// No one stage comes before it.
    AsWritten,
}

impl Stage {
    pub fn is_farm_in_branch(&self) -> bool {
        self.is_in_branch && self.attr.farm.is_some()
    }

    pub fn keys(&self) -> impl Iterator<Item = &syn::Expr> {
        self.attr.farm.iter().flat_map(|farm| farm.keys())
    }

    /// No attribute has said that its calls may run ahead.
    pub fn is_unmarked(&self) -> bool {
        self.attr.is_plain && self.attr.farm.is_none()
    }
}
