//! The shape in which the item crosses a cut.

use super::{Expansion, hidden, local, nth_local};
use crate::attr::Routing;
use crate::flow::{Origin, Variable};
use crate::on_the_fly::{KEY, VALUE};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};

/// A variable with its index in the flow.
pub type Numbered<'a> = (usize, &'a Variable);

/// The variables that enter a stage, by how it takes them.
#[derive(Default)]
pub struct Item<'a> {
    pub buffers: Vec<Numbered<'a>>,
    pub plain: Vec<Numbered<'a>>,
    /// The key and the value for `on_the_fly`.
    pushed: Vec<Numbered<'a>>,
    /// Under a `route`, those that the statement doesn't use: a multicast mustn't need them to be `Clone`.
    pub bypassing: Option<Vec<Numbered<'a>>>,
    /// On a cluster, those that the statement doesn't use, buffers too.
    pub at_home: Option<Vec<Numbered<'a>>>,
}

impl<'a> Expansion<'a> {
    pub fn item(&self, stage: usize) -> Item<'a> {
        let routing =
            self.stream.stages.get(stage).and_then(|stage| stage.attr.farm.as_ref()).map(|farm| &farm.routing);
        let at_home = self.stream.cluster(stage).map(|_| Vec::new());
        let bypassing = (at_home.is_none() && matches!(routing, Some(Routing::Custom(_)))).then(Vec::new);
        let mut item = Item { bypassing, at_home, ..Item::default() };
        for numbered @ (_, variable) in self.flow.entering(stage) {
            let is_used = variable.used_in.contains(&stage);
            match (&mut item.at_home, &mut item.bypassing) {
                _ if is_pushed(variable) => item.pushed.push(numbered),
                (Some(at_home), _) if !is_used => at_home.push(numbered),
                _ if variable.origin == Origin::Buffer => item.buffers.push(numbered),
                (_, Some(bypassing)) if !is_used => bypassing.push(numbered),
                _ => item.plain.push(numbered),
            }
        }
        item
    }
}

impl Item<'_> {
    /// The whole item as an expression or a pattern, with `each` for every variable.
    pub fn whole(&self, span: Span, each: impl Fn(Numbered) -> TokenStream) -> TokenStream {
        let plain = tuple(span, &self.plain, &each);
        let variables = match &self.bypassing {
            None => plain,
            Some(bypassing) => {
                let bypassing = tuple(span, bypassing, &each);
                quote_spanned!(span=> (#plain, __rt::Bypass(__rt::Some(#bypassing))))
            }
        };
        let mut rest = self.with_buffers(span, &variables, &each);
        if let Some(at_home) = &self.at_home {
            let at_home = tuple(span, at_home, &each);
            rest = quote_spanned!(span=> __rt::cluster::Split(#rest, __rt::Some(#at_home)));
        }
        let pushed = self.pushed.iter().copied().map(&each);
        if self.pushed.is_empty() { rest } else { quote_spanned!(span=> (#(#pushed,)* #rest)) }
    }

    pub fn with_buffers(
        &self,
        span: Span,
        variables: &TokenStream,
        each: impl Fn(Numbered) -> TokenStream,
    ) -> TokenStream {
        let buffers = tuple(span, &self.buffers, each);
        if self.buffers.is_empty() { quote!(#variables) } else { quote_spanned!(span=> (#buffers, #variables)) }
    }
}

pub fn is_pushed(variable: &Variable) -> bool {
    variable.name == KEY || variable.name == VALUE
}

pub fn tuple(span: Span, variables: &[Numbered], each: impl Fn(Numbered) -> TokenStream) -> TokenStream {
    let parts = variables.iter().copied().map(each);
    quote_spanned!(span=> (#(#parts,)*))
}

/// The name that a variable goes by after its own statement. A kept one may be shadowed, so it gets a new one.
/// A buffer travels in a box.
pub fn name((index, variable): Numbered) -> Ident {
    match variable.origin {
        Origin::Buffer => local(&format!("__buffer{index}"), variable.name.span()),
        _ if variable.is_kept => local(&format!("__kept{index}"), variable.name.span()),
        _ => variable.name.clone(),
    }
}

pub fn binding(numbered: Numbered) -> TokenStream {
    let name = name(numbered);
    if numbered.1.is_mut { quote_spanned!(hidden(name.span())=> mut #name) } else { quote!(#name) }
}

/// Where the source takes the `nth` buffer from. Buffers come first in the flow.
pub fn spare(nth: usize) -> Ident {
    nth_local("spare", nth)
}

/// Where a stage gives it back.
pub fn returns(nth: usize, stage: usize) -> Ident {
    local(&format!("__returns{nth}_{stage}"), Span::call_site())
}
