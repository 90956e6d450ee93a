//! Brings each use of `target(gpu)` into one form, a farm of a stream whose statement is `let pattern = function(..);`.
//!
//! ```text
//! #[map(target(gpu))]                 #[stream]
//! for (out, &at) in pairs {           for (out, &at) in pairs {
//!     *out = pull(at, &all);              #[farm(target(gpu))] let pull_result = pull(at, &all);
//! }                                       *out = pull_result;
//!                                     }
//! ```

use super::args::{self, Arg};
use super::markers::leading_attributes;
use super::{FARM_FORMS, Marker, Target};
use crate::syntax::{Scope, has_word, hidden, local, names};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::Parser;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Attribute, Block, Error, Expr, ExprForLoop, Item, Result, Stmt};

pub fn normalize(body: &mut Block) -> Result<()> {
    let mut normalizer = Normalizer(None);
    normalizer.visit_block_mut(body);
    normalizer.0.map_or(Ok(()), Err)
}

struct Normalizer(Option<Error>);

impl VisitMut for Normalizer {
    fn visit_expr_for_loop_mut(&mut self, each: &mut ExprForLoop) {
        self.0 = self.0.take().or(map_as_stream(each).err());
        visit_mut::visit_expr_for_loop_mut(self, each);
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        for mut statement in std::mem::take(&mut block.stmts) {
            match split(&statement) {
                Ok(Some(both)) => block.stmts.extend(both),
                unchanged => {
                    self.0 = self.0.take().or(unchanged.err());
                    self.visit_stmt_mut(&mut statement);
                    block.stmts.push(statement);
                }
            }
        }
    }

    /// A nested function has a `#[pipeline]` of its own.
    fn visit_item_mut(&mut self, _: &mut Item) {}
}

/// The place of the attribute that has the target, and its arguments. One that doesn't parse is refused later.
fn find(attributes: &[Attribute], marker: Marker) -> Result<Option<(usize, Vec<Arg>)>> {
    let Some(at) = attributes.iter().position(|attribute| Marker::of(attribute) == Some(marker)) else {
        return Ok(None);
    };
    let arguments = args::of::<Arg>(&attributes[at]).unwrap_or_default();
    if !arguments.iter().any(|arg| arg.form() == "target(..)" && Target::of(arg).is_ok_and(|it| it == Target::Gpu)) {
        return Ok(None);
    }
    let is_allowed = |form: &str| ["workers = ..", "auto", "ordered", "name = ..", "target(..)"].contains(&form);
    match arguments.iter().find(|arg| FARM_FORMS.split(", ").any(|form| form == arg.form() && !is_allowed(form))) {
        Some(arg) => refuse!(
            arg,
            "`target(gpu)` cannot go with `{}`: the device takes the items in batches, in order",
            arg.form()
        ),
        None => Ok(Some((at, arguments))),
    }
}

/// The updates are made in the program's order, which every reduction allows.
fn drop_reductions(attributes: &mut Vec<Attribute>) {
    attributes.retain(|attribute| Marker::of(attribute) != Some(Marker::Reduce));
}

fn map_as_stream(each: &mut ExprForLoop) -> Result<()> {
    let Some((at, arguments)) = find(&each.attrs, Marker::Map)? else { return Ok(()) };
    let span = each.attrs[at].path().span();
    let [statement] = &each.body.stmts[..] else {
        refuse!(at span, "the body of a `#[map(target(gpu))]` is one statement, such as `*out = f(x, &table);`: move the rest into the device function");
    };
    let (ahead, others): (Vec<_>, Vec<_>) = arguments.iter().partition(|arg| arg.form() == "ahead(..)");
    each.body.stmts = Block::parse_within.parse2(quote_spanned!(span=> #[farm(#(#others),*)] #statement))?;
    each.attrs[at] = syn::parse_quote_spanned!(span=> #[stream(#(#ahead),*)]);
    drop_reductions(&mut each.attrs);
    Ok(())
}

fn is_call(expr: &Expr) -> bool {
    match expr {
        Expr::Call(call) => matches!(&*call.func, Expr::Path(path) if path.qself.is_none()),
        _ => false,
    }
}

/// The farm, and the statement that uses its result. There are none unless it has the target.
fn split(statement: &Stmt) -> Result<Option<Vec<Stmt>>> {
    if matches!(statement, Stmt::Item(_)) || !has_word(statement, "gpu") {
        return Ok(None);
    }
    let (mut attributes, rest) = leading_attributes(statement)?;
    if find(&attributes, Marker::Farm)?.is_none() {
        return Ok(None);
    }
    let mut statement = Block::parse_within.parse2(rest.clone())?.remove(0);
    let parts = match &mut statement {
        Stmt::Local(syn::Local { init: Some(init), .. }) if init.diverge.is_none() && is_call(&init.expr) => {
            drop_reductions(&mut attributes);
            return Block::parse_within.parse2(quote!(#(#attributes)* #statement)).map(Some);
        }
        Stmt::Expr(Expr::Assign(it), _) => Some((&*it.left, &mut *it.right)),
        Stmt::Expr(Expr::Binary(it), _) if names::is_update(it.op) => Some((&*it.left, &mut *it.right)),
        Stmt::Expr(Expr::MethodCall(it), _) if it.args.len() == 1 => {
            if names::has_index(&it.receiver) {
                refuse!(
                    it.receiver,
                    "with `target(gpu)` this index would be checked only after the call: in a `#[stream]`, \
                     write `#[farm(target(gpu))] let y = f(x);`, and then use `y`"
                );
            }
            Some((&*it.receiver, &mut it.args[0]))
        }
        _ => None,
    };
    // The place comes to be evaluated after the call, so that mustn't do anything.
    let may_act = |expr: &mut Expr, _: &Scope| {
        matches!(expr, Expr::Call(_) | Expr::MethodCall(_) | Expr::Macro(_) | Expr::Block(_)).then_some(())
    };
    let Some((_, call)) = parts.filter(|(place, call)| is_call(call) && names::find(*place, may_act).is_none()) else {
        refuse!(
            rest,
            "with `target(gpu)` the statement is one call of a device function, as in `let y = f(x);`, `out[i] = f(x);`, \
             `sum += f(x);` or `out.push(f(x));`: move the rest into that function, or into a statement of its own"
        );
    };
    let Expr::Call(syn::ExprCall { func, .. }) = &*call else { unreachable!("it is a call") };
    let function = func.to_token_stream().into_iter().last().map(|name| name.to_string()).unwrap_or_default();
    let result =
        local(&format!("{}_result", function.replace(|it: char| !it.is_alphanumeric(), "_")), hidden(func.span()));
    let call = std::mem::replace(call, syn::parse_quote!(#result));
    drop_reductions(&mut attributes);
    Block::parse_within.parse2(quote!(#(#attributes)* let #result = #call; #statement)).map(Some)
}
