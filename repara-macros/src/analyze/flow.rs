//! Which variables each stage uses, and which of those are the item's.
//!
//! The compiler works out what really crosses a cut. This serves the checks, and the statements that must have their
//! variables named: a cluster farm's, and a multicast's.

use super::Surroundings;
use crate::parse::{Header, Stream, is_stand_in};
use crate::syntax::{Observer, Scope, Use, Uses, declared_items, has_word, macro_call, name_of, names, same};
use proc_macro2::Ident;
use quote::quote;
use std::collections::{HashMap, HashSet};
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

pub struct Mention {
    pub used: Use,
    /// That of the item's variable, if it is one.
    pub origin: Option<Origin>,
    /// Its place in the stage. A condition counts as the first, and a farm's key has none.
    pub statement: Option<usize>,
}

#[derive(Default)]
pub struct Flow {
    /// In the order of their declarations.
    pub variables: Vec<Variable>,
    by_name: HashMap<String, Vec<usize>>,
    /// Each stage's.
    pub mentions: Vec<Vec<Mention>>,
    /// The uses in the header of a `for`, which is no part of an item.
    pub header: Vec<Use>,
    /// The constants and statics that the loop declares.
    pub items: HashSet<String>,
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

    /// A stage's uses of names that aren't the item's.
    pub fn outer(&self, stage: usize) -> impl Iterator<Item = &Use> + Clone {
        self.mentions[stage].iter().filter(|mention| mention.origin.is_none()).map(|mention| &mention.used)
    }

    /// The item's variable that `name` means at the start of `stage`.
    pub fn find(&self, name: &Ident, stage: usize) -> Option<&Variable> {
        self.position(name, stage, stage).map(|at| &self.variables[at])
    }

    /// The same at the end of `stage`.
    pub fn find_after(&self, name: &Ident, stage: usize) -> Option<&Variable> {
        self.position(name, stage, stage + 1).map(|at| &self.variables[at])
    }

    fn position(&self, name: &Ident, stage: usize, born_before: usize) -> Option<usize> {
        let is_seen = |it: &Variable| it.born < born_before && it.only_in.is_none_or(|own| own == stage);
        self.by_name.get(&name_of(name))?.iter().copied().rfind(|&at| is_seen(&self.variables[at]))
    }

    fn bind(&mut self, name: &Ident, is_mut: bool, origin: Origin, stage: usize) {
        self.by_name.entry(name_of(name)).or_default().push(self.variables.len());
        let (name, born, dies, used_in) = (name.clone(), stage, stage, Vec::new());
        self.variables.push(Variable { name, origin, is_mut, born, dies, used_in, fanned_in: None, only_in: None });
    }

    fn bind_all(&mut self, bindings: &[PatIdent], origin: Origin, stage: usize) {
        for binding in bindings {
            self.bind(&binding.ident, binding.mutability.is_some() && binding.by_ref.is_none(), origin, stage);
        }
    }

    /// Notes the uses in `code`, with those in the macros of this function that it calls.
    fn mention(&mut self, code: &Stmt, stage: usize, statement: Option<usize>, around: &Surroundings) {
        let mut uses: Uses = names::observe(code);
        let in_code = uses.found.len();
        for name in std::mem::take(&mut uses.macros) {
            let definition = around.definition_of(&name.to_string());
            definition.into_iter().for_each(|it| uses.opaque(&mut it.mac.clone(), &Scope::default()));
        }
        for (nth, used) in uses.found.into_iter().enumerate() {
            let variable = self.position(&used.place.root, stage, stage + 1).filter(|_| nth < in_code);
            let origin = variable.map(|at| self.variables[at].origin);
            if let Some(variable) = variable.map(|at| &mut self.variables[at]) {
                variable.dies = stage;
                variable
                    .used_in
                    .extend((statement.is_some() && variable.used_in.last() != Some(&stage)).then_some(stage));
            }
            self.mentions[stage].push(Mention { used, origin, statement });
        }
    }
}

pub fn analyse(stream: &Stream, around: &Surroundings) -> Flow {
    let (all, value) =
        (stream.stages.iter().flat_map(|stage| &stage.statements), |expr: &Expr| syn::parse_quote!(if (#expr) {}));
    let mentions = stream.stages.iter().map(|_| Vec::new()).collect();
    let mut flow = Flow { mentions, items: declared_items(quote!(#(#all)*)), ..Flow::default() };
    stream.attr.buffers.iter().for_each(|buffer| flow.bind(buffer, true, Origin::Buffer, 0));
    match &stream.header {
        Header::For { pattern, items } => {
            flow.header = Uses::of(items);
            flow.bind_all(&names::bound_by(pattern), Origin::Header, 0);
        }
        Header::While { condition, .. } => {
            for part in names::conjuncts(condition) {
                flow.mention(&value(part), 0, Some(0), around);
                flow.bind_all(&names::bound_by_condition(part), Origin::Header, 0);
            }
        }
        Header::Loop { .. } => {}
    }
    for (at, stage) in stream.stages.iter().enumerate() {
        let outside = flow.variables.len();
        flow.bind_all(&stage.in_scope, Origin::Statement, at.saturating_sub(1));
        for key in stage.keys() {
            flow.mention(&value(&syn::parse_quote!(!(#key))), at, None, around);
        }
        let declared: Vec<&Ident> = stage.attr.outputs.iter().flat_map(|listed| &listed.names).collect();
        for (nth, statement) in stage.statements.iter().enumerate() {
            flow.mention(statement, at, Some(nth), around);
            if is_stand_in(statement) {
                flow.variables.iter_mut().for_each(|variable| variable.fanned_in = variable.fanned_in.or(Some(at)));
            }
            flow.bind_all(&names::bound_by_statement(statement), Origin::Statement, at);
            for name in declared.iter().filter(|_| may_bind_unseen(statement)) {
                // A `let` of the same name, later in the stage, would be the real binding.
                if flow.find(name, at + 1).is_none() && !stage.statements[nth..].iter().any(|it| names::binds(it, name))
                {
                    flow.bind(name, true, Origin::Macro, at);
                }
            }
        }
        // From here on, each item of an inner loop has its own.
        stage.fans.iter().flat_map(|fan| &fan.buffers).for_each(|buffer| flow.bind(buffer, true, Origin::Buffer, at));
        for variable in flow.variables[outside..].iter_mut().filter(|_| stage.is_farm_in_branch()) {
            let is_needed = stage.needed_later.iter().any(|name| same(name, &variable.name));
            let is_given = variable.born == at || variable.used_in.contains(&at);
            (variable.only_in, variable.dies) = (Some(at), if is_needed && is_given { at + 1 } else { variable.dies });
        }
    }
    flow
}

fn may_bind_unseen(statement: &Stmt) -> bool {
    matches!(statement, Stmt::Macro(call) if !macro_call::is_standard(&call.mac))
        || matches!(statement, Stmt::Local(local) if has_word(&local.pat, "!"))
}
