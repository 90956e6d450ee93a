//! What a function's signature says of its parameters, and of what its loops may return.

use super::scope::{Binding, Declared, Known, Origin, Surroundings, declared_by};
use crate::syntax::tokens::has_word;
use quote::ToTokens;
use syn::{Expr, FnArg, ItemFn, Pat, ReceiverKind, ReturnType, Stmt, Type};

/// The surroundings of the function's first statement.
pub fn surroundings(function: &ItemFn) -> Surroundings {
    let is_in_async = function.sig.asyncness.is_some();
    Surroundings {
        variables: function.sig.inputs.iter().flat_map(declared_by_parameter).collect(),
        is_in_async,
        may_box_errors: may_box_errors(&function.sig.output),
        returns: nameable_result(function).filter(|_| is_in_async),
        ..Surroundings::default()
    }
}

/// `#[tokio::main]` and `#[tokio::test]` move a function's body into `let body = async { .. }`, and return what it does.
/// This finds that block, and the type.
pub fn moved_body(function: &ItemFn) -> Option<(*const Expr, Type)> {
    let (Stmt::Local(first), rest) = function.block.stmts.split_first()? else { return None };
    let is_run =
        rest.iter().any(|later| later.to_token_stream().to_string().replace(' ', "").contains("block_on(body)"));
    let is_body = matches!(&first.pat, Pat::Ident(name) if name.ident == "body") && is_run;
    let block = &*first.init.as_ref().filter(|_| is_body)?.expr;
    Some((block, nameable_result(function)?))
}

fn nameable_result(function: &ItemFn) -> Option<Type> {
    let ReturnType::Type(_, ty) = &function.sig.output else { return None };
    let is_nameable = !matches!(**ty, Type::Never(_)) && !has_word(ty.to_token_stream(), &|word| word == "impl");
    is_nameable.then(|| (**ty).clone())
}

/// It says `dyn`, or it may be an alias.
fn may_box_errors(output: &ReturnType) -> bool {
    let text = output.to_token_stream().to_string();
    has_word(output.to_token_stream(), &|word| word == "dyn") || text.contains("Result") && !text.contains([',', ':'])
}

fn declared_by_parameter(parameter: &FnArg) -> Vec<Declared> {
    let this = match parameter {
        FnArg::Typed(typed) => return declared_by(&Pat::Type(typed.clone()), Known::Nothing, &Origin::Unknown),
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
