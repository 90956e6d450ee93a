//! What a function's signature says of its parameters, and of what its loops may return.

use super::{Binding, Declared, Known, MadeOf, Surroundings, declared_by};
use crate::syntax::has_word;
use crate::syntax::name_of;
use crate::syntax::spelling;
use quote::ToTokens;
use std::rc::Rc;
use syn::{Expr, FnArg, ItemFn, Pat, ReceiverKind, ReturnType, Stmt, Type};

/// The surroundings of the function's first statement.
pub fn surroundings(function: &ItemFn) -> Surroundings {
    let mut around = Surroundings { may_box_errors: may_box_errors(&function.sig.output), ..Surroundings::default() };
    around.variables.extend(function.sig.inputs.iter().flat_map(declared_by_parameter));
    around.level.site.function = name_of(&function.sig.ident);
    around.level.site.is_in_async = function.sig.asyncness.is_some();
    around.level.returns = function.sig.asyncness.and(nameable_result(function));
    around
}

/// `#[tokio::main]` and `#[tokio::test]` move a function's body into `let body = async { .. }`, and return what it does.
/// This finds that block, and the type.
pub fn moved_body(function: &ItemFn) -> Option<(*const Expr, Rc<Type>)> {
    let (Stmt::Local(first), rest) = function.block.stmts.split_first()? else { return None };
    let is_run = rest.iter().any(|later| spelling(&later).contains("block_on(body)"));
    let is_body = matches!(&first.pat, Pat::Ident(name) if name.ident == "body") && is_run;
    let block = &*first.init.as_ref().filter(|_| is_body)?.expr;
    Some((block, nameable_result(function)?))
}

fn nameable_result(function: &ItemFn) -> Option<Rc<Type>> {
    let ReturnType::Type(_, ty) = &function.sig.output else { return None };
    let is_nameable = !matches!(**ty, Type::Never(_)) && !has_word(&ty, "impl");
    is_nameable.then(|| ty.clone().into())
}

/// It says `dyn`, or it may be an alias.
fn may_box_errors(output: &ReturnType) -> bool {
    let text = output.to_token_stream().to_string();
    has_word(&output, "dyn") || text.contains("Result") && !text.contains([',', ':'])
}

fn declared_by_parameter(parameter: &FnArg) -> Vec<Declared> {
    let this = match parameter {
        FnArg::Typed(typed) => return declared_by(&Pat::Type(typed.clone()), Known::Nothing, &MadeOf::Unknown),
        FnArg::Receiver(this) => this,
    };
    let (is_mut, known) = match &this.kind {
        ReceiverKind::Reference(_, _, Some(_)) => (false, Known::MutableReference),
        ReceiverKind::Reference(..) => (false, Known::NoMutableReference),
        ReceiverKind::Typed(_, ty) => (this.mutability.is_some(), Known::of_type(ty)),
        _ => (this.mutability.is_some(), Known::Nothing),
    };
    let binding = if matches!(this.kind, ReceiverKind::Value) { Binding::Alone } else { Binding::Other };
    vec![Declared { is_mut, known, binding, ..Declared::mutable(&this.self_token.into()) }]
}
