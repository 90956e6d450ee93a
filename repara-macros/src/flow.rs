//! Which variable crosses which cut.

use crate::names::{self, same};
use crate::stream::{Header, Stream};
use proc_macro2::Ident;
use syn::{Expr, PatIdent, Stmt};

/// A variable of the item: one that the loop's header or a statement directly in its body binds, or a buffer.
pub struct Variable {
    pub name: Ident,
    pub origin: Origin,
    pub is_mut: bool,
    /// The stage that binds it.
    pub born: usize,
    /// The last stage that needs it.
    pub dies: usize,
    /// The stages whose statements mention it.
    pub used_in: Vec<usize>,
    /// A farm's key mentions it.
    pub is_key_of: Vec<usize>,
    /// Nothing mentions it, so it is there for its `Drop`, and lives to the last stage.
    pub is_kept: bool,
    /// The stage in which the first inner loop after its binding begins.
    pub fanned_in: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Buffer,
    Header,
    /// The position of its `let` in the stage.
    Statement(usize),
    /// `out(..)` says that a macro binds it.
    Macro,
}

pub struct Flow {
    /// In the order of their declarations.
    pub variables: Vec<Variable>,
    /// For each stage, its mentions of names that aren't the item's.
    pub outer: Vec<Vec<Ident>>,
}

impl Flow {
    /// The variables that cross the cut before `stage`, by their index.
    pub fn entering(&self, stage: usize) -> impl Iterator<Item = (usize, &Variable)> + Clone {
        self.variables.iter().enumerate().filter(move |(_, variable)| variable.born < stage && stage <= variable.dies)
    }

    /// The item's variable that `name` means at the start of `stage`.
    pub fn find(&self, name: &Ident, stage: usize) -> Option<&Variable> {
        self.variables.iter().rev().find(|variable| variable.born < stage && same(&variable.name, name))
    }

    fn bind(&mut self, name: &Ident, is_mut: bool, origin: Origin, stage: usize) {
        let (used_in, is_key_of) = (Vec::new(), Vec::new());
        self.variables.push(Variable {
            name: name.clone(),
            origin,
            is_mut,
            born: stage,
            dies: stage,
            used_in,
            is_key_of,
            is_kept: false,
            fanned_in: None,
        });
    }

    fn bind_all(&mut self, bindings: &[PatIdent], origin: Origin, stage: usize) {
        for binding in bindings {
            self.bind(&binding.ident, binding.mutability.is_some() && binding.by_ref.is_none(), origin, stage);
        }
    }

    fn mention(&mut self, mentions: Vec<Ident>, stage: usize, list: fn(&mut Variable) -> &mut Vec<usize>) {
        for name in mentions {
            match self.variables.iter_mut().rev().find(|variable| same(&variable.name, &name)) {
                Some(variable) => {
                    variable.dies = stage;
                    list(variable).push(stage);
                }
                None => self.outer[stage].push(name),
            }
        }
    }
}

pub fn analyse(stream: &Stream) -> Flow {
    let mut flow = Flow { variables: Vec::new(), outer: vec![Vec::new(); stream.stages.len()] };
    stream.attr.buffers.iter().for_each(|buffer| flow.bind(buffer, true, Origin::Buffer, 0));
    match &stream.header {
        Header::For { pattern, .. } => flow.bind_all(&names::bound_by(pattern), Origin::Header, 0),
        Header::While { condition, .. } => {
            for part in conjuncts(condition) {
                flow.mention(names::free_in_expr(part), 0, |variable| &mut variable.used_in);
                if let Expr::Let(test) = part {
                    flow.bind_all(&names::bound_by(&test.pat), Origin::Header, 0);
                }
            }
        }
        Header::Loop { .. } => {}
    }
    for (at, stage) in stream.stages.iter().enumerate() {
        for key in stage.attr.farm.iter().flat_map(|farm| farm.keys()) {
            flow.mention(names::free_in_expr(key), at, |variable| &mut variable.is_key_of);
        }
        let declared: Vec<&Ident> = stage.attr.outputs.iter().flat_map(|listed| &listed.names).collect();
        for (position, statement) in stage.statements.iter().enumerate() {
            flow.mention(names::free_in(std::slice::from_ref(statement)), at, |variable| &mut variable.used_in);
            if crate::flatten::is_stand_in(statement) {
                flow.variables.iter_mut().for_each(|variable| variable.fanned_in = variable.fanned_in.or(Some(at)));
            }
            flow.bind_all(&names::bound_by_statement(statement), Origin::Statement(position), at);
            if may_bind_unseen(statement) {
                for name in &declared {
                    if flow.find(name, at + 1).is_none() {
                        flow.bind(name, true, Origin::Macro, at);
                    }
                }
            }
        }
    }
    // A `let` of the same name, later in the stage, was the real binding.
    for at in (0..flow.variables.len()).rev() {
        let (variable, later) = (&flow.variables[at], &flow.variables[at + 1..]);
        if variable.origin == Origin::Macro
            && later.iter().any(|other| other.born == variable.born && same(&other.name, &variable.name))
        {
            flow.variables.remove(at);
        }
    }
    for variable in &mut flow.variables {
        let may_be_constant = names::name_of(&variable.name).starts_with(char::is_uppercase);
        let is_unmentioned = variable.used_in.is_empty() && variable.is_key_of.is_empty();
        let is_bound_here = matches!(variable.origin, Origin::Header | Origin::Statement(_));
        let last = variable.fanned_in.unwrap_or(stream.stages.len() - 1);
        if is_unmentioned && is_bound_here && !may_be_constant && variable.born < last && has_value(stream, variable) {
            (variable.is_kept, variable.dies) = (true, last);
        }
    }
    flow
}

fn has_value(stream: &Stream, variable: &Variable) -> bool {
    let Origin::Statement(position) = variable.origin else { return true };
    !matches!(&stream.stages[variable.born].statements[position], Stmt::Local(local) if local.init.is_none())
}

fn may_bind_unseen(statement: &Stmt) -> bool {
    match statement {
        Stmt::Macro(call) => !crate::macro_call::is_standard(&call.mac),
        Stmt::Local(local) => crate::jumps::has_word(quote::ToTokens::to_token_stream(&local.pat), &|word| word == "!"),
        _ => false,
    }
}

pub fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match condition {
        Expr::Binary(both) if matches!(both.op, syn::BinOp::And(_)) => {
            [conjuncts(&both.left), conjuncts(&both.right)].concat()
        }
        _ => vec![condition],
    }
}
