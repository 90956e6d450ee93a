//! Lets `return Ok(rows)` give an outer variable away.
//!
//! A stage only borrows outer variables, so it can't move them. Where the value of a `return` or `break` is put together
//! from such variables, the stage computes only the other parts and jumps out with them. The value is then assembled
//! after the loop:
//!
//! ```text
//! '__after: {
//!     let (__part0,) = '__exit0: { break '__after LOOP };    // the stage says `break '__exit0 (n + 1,)`
//!     return Ok((rows, __part0));
//! }
//! ```

use crate::analyze::Facts;
use crate::parse::{Order, Stream};
use crate::syntax::{Place, Scope, jumps::Jumps, jumps::Label, jumps::Labelled, local, names, same};
use proc_macro2::{Ident, Span, TokenStream};
use syn::spanned::Spanned;
use syn::{Expr, Lifetime, parse_quote};

/// A variable, and the value that it stands for.
type Part = (Ident, Expr);

pub struct LateExit {
    label: Lifetime,
    parts: Vec<Ident>,
    /// The user's jump, with `parts` in it.
    jump: Expr,
}

fn label(name: &str) -> Lifetime {
    Lifetime { apostrophe: Span::mixed_site(), ident: local(name, Span::call_site()) }
}

fn after(nth: usize) -> Lifetime {
    label(&format!("__after{nth}"))
}

/// `nth` tells the labels of nested loops apart.
pub fn postpone(stream: &mut Stream, Facts { flow, around, .. }: &Facts, nth: usize) -> Vec<LateExit> {
    let mut exits = Vec::new();
    let outside: Vec<Lifetime> = stream.outer.iter().map(|(label, _)| label.name.clone()).collect();
    let (own_label, is_flat) = (stream.label.clone(), stream.is_order_needed_after(0));
    for (at, stage) in stream.stages.iter_mut().enumerate() {
        let own = stage.attr.farm.as_ref().map(|farm| farm.locals()).unwrap_or_default();
        let is_own = |name: &Ident| flow.find_after(name, at).is_some() || own.iter().any(|it| same(&it.root, name));
        let is_outer =
            |name: &Ident, scope: &Scope| scope.is_free(name) && around.find(name).is_some() && !is_own(name);
        names::each(&mut stage.statements, |expr, scope| {
            let mut jump = match expr {
                Expr::Return(_) | Expr::Break(_) if !scope.in_macro => expr.clone(),
                _ => return matches!(expr, Expr::Closure(_) | Expr::Async(_)),
            };
            let value = match &mut jump {
                Expr::Return(leave) => leave.expr.as_deref_mut(),
                Expr::Break(leave) => match &leave.label {
                    Some(target) if scope.has_label(target) => None,
                    Some(target) if outside.contains(target) => leave.expr.as_deref_mut(),
                    None if scope.loops > 0 || is_flat => None,
                    Some(_) if leave.label != own_label => None,
                    _ => {
                        leave.label = Some(after(nth));
                        leave.expr.as_deref_mut()
                    }
                },
                _ => None,
            };
            let (mut given, mut parts, Some(value)) = (Vec::new(), Vec::new(), value) else { return false };
            take_apart(value, &|name| is_outer(name, scope), &mut given, &mut parts);
            if given.is_empty() {
                return false;
            }
            let (label, (parts, values)): (_, (Vec<_>, Vec<_>)) =
                (label(&format!("__exit{nth}_{}", exits.len())), parts.into_iter().unzip());
            // The borrows keep the stage from returning a variable that another stage is still changing.
            *expr = parsed!(expr=> ({ #(let _ = &#given;)* break #label (#(#values,)*) }));
            exits.push(LateExit { label, parts, jump });
            true
        });
        // From here on, earlier items may follow an exit into its stage and change the variable again.
        if stage.attr.farm.as_ref().is_some_and(|farm| !matches!(farm.order, Order::Total)) {
            break;
        }
    }
    let targets = exits.iter().map(|exit| Label { name: exit.label.clone(), on: Labelled::Block });
    stream.outer.extend(targets.map(|label| (label, Jumps { breaks: true, continues: false })));
    exits
}

/// Sorts the leaves of constructors into outer variables and other parts, and puts a new variable in place of each part.
fn take_apart(value: &mut Expr, is_outer: &dyn Fn(&Ident) -> bool, given: &mut Vec<Ident>, parts: &mut Vec<Part>) {
    if let Some(name) = Place::of(value).as_ref().and_then(Place::variable).filter(|name| is_outer(name)) {
        return given.push(name.clone());
    }
    let is_made = match &*value {
        Expr::Call(_) => names::callee(value).is_some_and(|name| name.starts_with(char::is_uppercase)),
        Expr::Struct(record) => record.rest.is_none(),
        _ => true,
    };
    let inside: Vec<&mut Expr> = match value {
        Expr::Lit(_) => Vec::new(),
        Expr::Paren(inner) => vec![&mut inner.expr],
        Expr::Tuple(tuple) => tuple.elems.iter_mut().collect(),
        Expr::Call(call) if is_made => call.args.iter_mut().collect(),
        Expr::Struct(record) if is_made => {
            for field in &mut record.fields {
                let before = parts.len();
                take_apart(&mut field.expr, is_outer, given, parts);
                field.colon_token = field.colon_token.or((parts.len() > before).then(Default::default));
            }
            Vec::new()
        }
        _ => {
            let part = local(&format!("__part{}", parts.len()), value.span());
            return parts.push((part.clone(), std::mem::replace(value, parse_quote!(#part))));
        }
    };
    inside.into_iter().for_each(|part| take_apart(part, is_outer, given, parts));
}

pub fn around(expansion: TokenStream, exits: &[LateExit], span: Span, nth: usize) -> TokenStream {
    if exits.is_empty() {
        return expansion;
    }
    let after = after(nth);
    let body = exits.iter().fold(code!(span=> break #after (#expansion);), |inside, LateExit { label, parts, jump }| {
        code!(span=> #[allow(clippy::diverging_sub_expression)] let (#(#parts,)*) = #label: { #inside }; #jump;)
    });
    code!(span=> #after: { #body })
}
