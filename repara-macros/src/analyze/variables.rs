//! The names that a function binds anywhere.

use crate::syntax::ident::same;
use crate::syntax::jumps::has_word;
use proc_macro2::Ident;
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, ItemFn, Local, Pat, PatIdent, PatType, Type};

const COLLECTIONS: [&str; 8] = ["vec", "Vec", "VecDeque", "String", "HashMap", "HashSet", "BTreeMap", "BTreeSet"];

#[derive(Default)]
pub struct Variables {
    all: Vec<Ident>,
    /// Those of `all` that are plainly a standard collection, declared in order to be changed.
    collections: Vec<Ident>,
}

impl Variables {
    pub fn of(function: &mut ItemFn) -> Self {
        let mut variables = Self { all: vec![Ident::new("self", function.sig.ident.span())], ..Self::default() };
        variables.visit_item_fn_mut(function);
        variables
    }

    pub fn contains(&self, name: &Ident) -> bool {
        self.all.iter().any(|other| same(other, name))
    }

    /// Whichever of its bindings `name` refers to.
    pub fn is_collection(&self, name: &Ident) -> bool {
        let count = |names: &[Ident]| names.iter().filter(|other| same(other, name)).count();
        count(&self.collections) == count(&self.all)
    }

    fn note_made(&mut self, pattern: &Pat, value: &Expr) {
        let maker = match (pattern, value) {
            (Pat::Tuple(patterns), Expr::Tuple(values)) if patterns.elems.len() == values.elems.len() => {
                return patterns
                    .elems
                    .iter()
                    .zip(&values.elems)
                    .for_each(|(pattern, value)| self.note_made(pattern, value));
            }
            (_, Expr::Macro(call)) => &call.mac.path,
            (_, Expr::Call(call)) => match &*call.func {
                Expr::Path(function)
                    if has_word(function.to_token_stream(), &|word| ["new", "with_capacity"].contains(&word)) =>
                {
                    &function.path
                }
                _ => return,
            },
            _ => return,
        };
        if let Pat::Ident(PatIdent { ident, mutability: Some(_), .. }) = pattern
            && is_collection(maker)
        {
            self.collections.push(ident.clone());
        }
    }
}

fn is_collection(path: &syn::Path) -> bool {
    path.segments.first().is_some_and(|first| COLLECTIONS.iter().any(|name| first.ident == name))
}

impl VisitMut for Variables {
    fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
        self.all.push(binding.ident.clone());
        visit_mut::visit_pat_ident_mut(self, binding);
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        local.init.iter().for_each(|init| self.note_made(&local.pat, &init.expr));
        visit_mut::visit_local_mut(self, local);
    }

    fn visit_pat_type_mut(&mut self, typed: &mut PatType) {
        if let Pat::Ident(binding) = &*typed.pat {
            let changed = match &*typed.ty {
                Type::Reference(reference) => reference.mutability.map(|_| &*reference.elem),
                owned => binding.mutability.map(|_| owned),
            };
            if matches!(changed, Some(Type::Path(of)) if is_collection(&of.path)) {
                self.collections.push(binding.ident.clone());
            }
        }
        visit_mut::visit_pat_type_mut(self, typed);
    }
}
