//! The calls of an iterator chain, and those among them that become statements of a loop.

use super::{Marker, markers};
use crate::syntax::{has_word, is_among, jumps, local, names};
use proc_macro2::{Ident, TokenStream};
use quote::{ToTokens, quote};
use syn::{Attribute, Expr, ExprMethodCall, Pat, ReturnType};

/// Those that may stand between two farms of one loop.
const OF_ONE_ITEM: &str = "filter filter_map inspect map";
/// A farm may have these too, which end its loop.
const LAST: &str = "flat_map for_each try_for_each";

/// The stem of the variable that has a link's value. The rest of that names its stage.
pub const VALUE: &str = "__link_";

/// A call such as `.map(function)`.
pub struct Link {
    pub method: Ident,
    /// A farm's attributes.
    pub attrs: Vec<Attribute>,
    pub function: Expr,
    /// It was written with a `&`.
    is_borrowed: bool,
}

/// The stage attributes of an argument, and the rest of it.
fn split(argument: &Expr) -> Option<(Vec<Attribute>, Expr)> {
    let (attrs, rest) = markers::leading_attributes(argument).ok()?;
    let is_of_stage = |it: &Attribute| matches!(Marker::of(it), Some(Marker::Farm | Marker::Kernel | Marker::Reduce));
    let (markers, others): (Vec<_>, Vec<_>) = attrs.into_iter().partition(is_of_stage);
    Some((markers, syn::parse2(quote!(#(#others)* #rest)).ok()?))
}

/// Whether it is a call that may have a farm, and has one.
pub fn is_farm(call: &ExprMethodCall) -> bool {
    let name = call.method.to_string();
    let attrs = match call.args.first() {
        Some(Expr::Closure(it)) => &it.attrs,
        Some(Expr::Path(it)) => &it.attrs,
        Some(Expr::Reference(it)) => &it.attrs,
        _ => return false,
    };
    attrs.iter().any(|attribute| Marker::of(attribute) == Some(Marker::Farm))
        && call.args.len() == 1
        && (is_among(&name, OF_ONE_ITEM) && name != "inspect" || is_among(&name, LAST))
}

impl Link {
    /// A `move` closure keeps copies of its own, so without a farm it stays as it is.
    pub fn of(call: &ExprMethodCall) -> Option<Self> {
        let (attrs, mut function) = split(call.args.first().filter(|_| call.args.len() == 1)?)?;
        let is_borrowed = matches!(function, Expr::Reference(_));
        if let Expr::Reference(borrow) = function {
            function = *borrow.expr;
        }
        let is_simple = match &function {
            Expr::Closure(it) => it.inputs.len() == 1 && it.asyncness.is_none() && it.lifetimes.is_none(),
            other => matches!(other, Expr::Path(_)),
        };
        let is_between = attrs.is_empty()
            && is_among(&call.method.to_string(), OF_ONE_ITEM)
            && !names::moves_its_captures(&function);
        let is_link = is_simple && call.turbofish.is_none() && (is_farm(call) || is_between);
        is_link.then(|| Self { method: call.method.clone(), attrs, function, is_borrowed })
    }

    pub fn is_farm(&self) -> bool {
        !self.attrs.is_empty()
    }

    /// Whether the chain takes the variables that its function names.
    pub fn moves(&self) -> bool {
        names::moves_its_captures(&self.function) || matches!(self.function, Expr::Path(_)) && !self.is_borrowed
    }

    pub fn is_last(&self) -> bool {
        is_among(&self.method.to_string(), LAST)
    }

    pub fn may_drop_items(&self) -> bool {
        self.method == "filter" || self.method == "filter_map"
    }

    /// What is left of it, after the iterator of its values.
    pub fn rest(&self) -> TokenStream {
        let method = &self.method;
        match method.to_string().as_str() {
            "flat_map" => code!(method=> .flatten()),
            "for_each" => code!(method=> .for_each(|()| ())),
            "try_for_each" => code!(method=> .try_for_each(|__result| __result)),
            _ => quote!(),
        }
    }

    /// Returns the statement that takes the `item`, and an expression that takes its result.
    pub fn statement(&self, item: &TokenStream) -> (TokenStream, TokenStream) {
        let Self { method, attrs, function, .. } = self;
        let called = match function {
            Expr::Closure(closure) => names::find(&closure.body, |expr, _| names::callee(expr)),
            path => names::callee(&syn::parse_quote!(#path())),
        };
        let name = format!("{VALUE}{}", called.unwrap_or(method.to_string()).trim_start_matches("r#"));
        let (value, span) = (local(&name, method.span()), method.span());
        let own = code!(span=> __own);
        let argument = if method == "filter" || method == "inspect" { code!(span=> &#own) } else { own.clone() };
        let (take, (bind, result)) = (code!(span=> let #own = #item;), self.call(&argument));
        let outcome = |result: TokenStream| {
            let outcome = match method.to_string().as_str() {
                "filter" => code!(span=> if (#result) { #own } else { continue }),
                "filter_map" => code!(span=> match (#result) { __rt::Some(__kept) => __kept, __rt::None => continue }),
                "inspect" => code!(span=> { #result; #own }),
                _ => result,
            };
            code!(span=> __rt::Passed::new(#outcome))
        };
        // A key is read before its farm, so the closure's parameter is bound there.
        let statement = match attrs.iter().any(|it| has_word(it, "hash on_the_fly route") || is_ordered_by_key(it)) {
            true => {
                let outcome = outcome(code!(span=> __outcome));
                code! {span=>
                    #take
                    let __outcome = { #bind #(#attrs)* let #value = #result; #value };
                    #[allow(unused_parens)]
                    let #value = #outcome;
                }
            }
            false => {
                let outcome = outcome(code!(span=> { #bind #result }));
                code!(span=> #(#attrs)* #[allow(unused_parens)] let #value = { #take #outcome };)
            }
        };
        (statement, code!(span=> #value.into_inner()))
    }

    /// The statements that bind the function's parameter, and a block with its result.
    fn call(&self, argument: &TokenStream) -> (TokenStream, TokenStream) {
        let (span, is_unit) = (self.method.span(), self.method == "for_each" || self.method == "inspect");
        let (bind, body, output) = match &self.function {
            Expr::Closure(syn::ExprClosure { inputs, body, output, attrs, .. }) => {
                let (pattern, ty) = match &inputs[0] {
                    Pat::Type(syn::PatType { pat, ty, .. }) => (&**pat, quote!(: #ty)),
                    pattern => (pattern, quote!()),
                };
                // What the pattern leaves out lives as long as a parameter does.
                let bind = code!(span=> let __argument #ty = #argument; #(#attrs)* let #pattern = __argument;);
                let body = match jumps::may_return(body.to_token_stream()) {
                    true => code!(span=> __rt::once(|| #output #body)()),
                    false => quote!(#body),
                };
                (bind, body, if let ReturnType::Type(_, ty) = output { quote!(: #ty) } else { quote!() })
            }
            function => (quote!(), code!(span=> #function(#argument)), quote!()),
        };
        (
            bind,
            if is_unit { code!(span=> { #body; }) } else { code!(span=> { let __result #output = #body; __result }) },
        )
    }
}

fn is_ordered_by_key(attribute: &Attribute) -> bool {
    crate::syntax::spelling(attribute).contains("ordered(")
}
