//! Which of the item's variables each stage mentions.
//!
//! The compiler works out what really crosses a cut. This serves the checks, and the statements that must have their
//! variables named: a cluster farm's, and a multicast's.

use crate::parse::markers::is_stand_in;
use crate::parse::stream::{Header, Stream};
use crate::syntax::ident::same;
use crate::syntax::names::{self};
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
    /// The stage in which the first inner loop after its binding begins.
    pub fanned_in: Option<usize>,
    /// A variable of a branch is listed once for each farm that sees it, and only that stage has its name.
    only_in: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Buffer,
    Header,
    Statement,
    /// `out(..)` says that a macro binds it.
    Macro,
}

pub struct Flow {
    /// In the order of their declarations.
    pub variables: Vec<Variable>,
    /// For each stage, its mentions of names that aren't the item's.
    pub outer: Vec<Vec<Ident>>,
}

impl Variable {
    fn is_named(&self, name: &Ident, stage: usize) -> bool {
        same(&self.name, name) && self.only_in.is_none_or(|own| own == stage)
    }
}

impl Flow {
    /// The variables from before `stage` that it or a later one mentions.
    pub fn entering(&self, stage: usize) -> impl Iterator<Item = &Variable> + Clone {
        self.variables.iter().filter(move |variable| variable.born < stage && stage <= variable.dies)
    }

    /// The variables from before `stage` that its statements mention.
    pub fn used_by(&self, stage: usize) -> impl Iterator<Item = &Variable> + Clone {
        self.entering(stage).filter(move |variable| variable.used_in.contains(&stage))
    }

    /// The item's variable that `name` means at the start of `stage`.
    pub fn find(&self, name: &Ident, stage: usize) -> Option<&Variable> {
        self.variables.iter().rev().find(|variable| variable.born < stage && variable.is_named(name, stage))
    }

    /// The same at the end of `stage`.
    pub fn find_after(&self, name: &Ident, stage: usize) -> Option<&Variable> {
        self.variables.iter().rev().find(|variable| variable.born <= stage && variable.is_named(name, stage))
    }

    fn bind(&mut self, name: &Ident, is_mut: bool, origin: Origin, stage: usize) {
        self.variables.push(Variable {
            name: name.clone(),
            origin,
            is_mut,
            born: stage,
            dies: stage,
            used_in: Vec::new(),
            fanned_in: None,
            only_in: None,
        });
    }

    fn bind_all(&mut self, bindings: &[PatIdent], origin: Origin, stage: usize) {
        for binding in bindings {
            self.bind(&binding.ident, binding.mutability.is_some() && binding.by_ref.is_none(), origin, stage);
        }
    }

    fn mention(&mut self, mentions: Vec<Ident>, stage: usize, is_key: bool) {
        for name in mentions {
            match self.variables.iter_mut().rev().find(|variable| variable.is_named(&name, stage)) {
                Some(variable) => {
                    variable.dies = stage;
                    variable.used_in.extend((!is_key).then_some(stage));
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
            for part in names::conjuncts(condition) {
                flow.mention(names::free_in_expr(part), 0, false);
                if let Expr::Let(test) = part {
                    flow.bind_all(&names::bound_by(&test.pat), Origin::Header, 0);
                }
            }
        }
        Header::Loop { .. } => {}
    }
    for (at, stage) in stream.stages.iter().enumerate() {
        let outside = flow.variables.len();
        flow.bind_all(&stage.in_scope, Origin::Statement, at.saturating_sub(1));
        for key in stage.attr.farm.iter().flat_map(|farm| farm.keys()) {
            flow.mention(names::free_in_expr(key), at, true);
        }
        let declared: Vec<&Ident> = stage.attr.outputs.iter().flat_map(|listed| &listed.names).collect();
        for statement in &stage.statements {
            flow.mention(names::free_in(std::slice::from_ref(statement)), at, false);
            if is_stand_in(statement) {
                flow.variables.iter_mut().for_each(|variable| variable.fanned_in = variable.fanned_in.or(Some(at)));
            }
            flow.bind_all(&names::bound_by_statement(statement), Origin::Statement, at);
            if may_bind_unseen(statement) {
                for name in &declared {
                    if flow.find(name, at + 1).is_none() {
                        flow.bind(name, true, Origin::Macro, at);
                    }
                }
            }
        }
        for variable in flow.variables[outside..].iter_mut().filter(|_| stage.is_in_branch && stage.attr.farm.is_some())
        {
            let is_needed = stage.needed_later.iter().any(|name| same(name, &variable.name));
            let is_given = variable.born == at || variable.used_in.contains(&at);
            (variable.only_in, variable.dies) = (Some(at), if is_needed && is_given { at + 1 } else { variable.dies });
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
    flow
}

fn may_bind_unseen(statement: &Stmt) -> bool {
    match statement {
        Stmt::Macro(call) => !crate::syntax::macro_call::is_standard(&call.mac),
        Stmt::Local(local) => {
            crate::syntax::jumps::has_word(quote::ToTokens::to_token_stream(&local.pat), &|word| word == "!")
        }
        _ => false,
    }
}
