//! A device function's statements and expressions, as the tracer's steps. It also puts probes and checks into the copy of
//! the function that it is given.

use super::{methods, pattern};
use crate::syntax::{Scope, device, hidden, is_among, is_capitalized, local, names, spelling};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::{BinOp, Block, Expr, Item, Label, Lifetime, Lit, Member, Pat, RangeLimits, Result, Stmt, Token, Type, UnOp};

pub struct Twin {
    function: Ident,
    /// One for each literal whose type is inferred.
    pub probes: Vec<Ident>,
    /// The loops and the labelled blocks around the point reached, with whether each is a loop.
    exits: Vec<(Option<Lifetime>, bool)>,
}

fn exit(depth: usize) -> Ident {
    local(&format!("__exit{depth}"), Span::call_site())
}

fn bare(expr: &mut Expr) -> &mut Expr {
    match expr {
        Expr::Paren(syn::ExprParen { expr, .. }) | Expr::Group(syn::ExprGroup { expr, .. }) => bare(expr),
        _ => expr,
    }
}

/// Whether a cast around it would tell a literal its type.
fn takes_a_hint(expr: &mut Expr) -> bool {
    match bare(expr) {
        Expr::Lit(_) => true,
        Expr::Unary(unary) => takes_a_hint(&mut unary.expr),
        Expr::Block(block) => {
            matches!(block.block.stmts.last_mut(), Some(Stmt::Expr(last, None)) if takes_a_hint(&mut last.clone()))
        }
        _ => false,
    }
}

/// Whether it assigns or jumps.
fn acts(expr: &mut Expr, _: &Scope) -> Option<()> {
    let is_update = matches!(expr, Expr::Binary(binary) if names::is_update(binary.op));
    (is_update || matches!(expr, Expr::Assign(_) | Expr::Break(_) | Expr::Continue(_) | Expr::Return(_))).then_some(())
}

fn must_be_scalar(operand: &mut Expr) {
    *operand = parsed!(operand=> __gpu::scalar(#operand));
}

fn must_be_iterator(receiver: &mut Expr) {
    *receiver = parsed!(receiver=> __gpu::iterator(#receiver));
}

fn unsupported(expr: &Expr) -> Result<TokenStream> {
    let what = match expr {
        Expr::Closure(_) => "a closure",
        Expr::Macro(_) => "a macro",
        Expr::Struct(_) | Expr::Field(_) => "a struct: use a tuple",
        Expr::Reference(_) => "`&mut`: return the new value",
        Expr::Range(_) => "a range, but in a `for` with both its ends, or as a slice's index",
        Expr::Let(_) => "`if let` or `while let`: use `match`",
        Expr::Try(_) => "`?`",
        Expr::Lit(_) => "text",
        Expr::Array(_) => "an empty array",
        _ => "this kind of expression",
    };
    refuse!(expr, "a device function cannot use {what}")
}

impl Twin {
    pub fn of(function: &Ident) -> Self {
        Self { function: function.clone(), probes: Vec::new(), exits: Vec::new() }
    }

    pub fn block(&mut self, block: &mut Block) -> Result<TokenStream> {
        let (span, count, mut steps) = (hidden(block.brace_token.span.join()), block.stmts.len(), TokenStream::new());
        let mut value = code!(span=> __tracer.unit());
        for (at, statement) in block.stmts.iter_mut().enumerate() {
            match statement {
                Stmt::Expr(last, None) if at + 1 == count => value = self.value(last)?,
                Stmt::Expr(expr, _) => {
                    let step = self.value(expr)?;
                    steps.extend(code!(span=> #step;));
                }
                Stmt::Local(local) => steps.extend(self.local(local)?),
                Stmt::Item(constant @ Item::Const(_)) => constant.to_tokens(&mut steps),
                Stmt::Item(item) => refuse!(item, "a device function can declare only constants: move this out of it"),
                Stmt::Macro(call) => refuse!(call.mac, "a device function cannot use a macro"),
            }
        }
        Ok(code!(span=> { #steps #value }))
    }

    fn local(&mut self, local: &mut syn::Local) -> Result<TokenStream> {
        let span = hidden(local.let_token.span);
        let Some(init) = &mut local.init else { return pattern::bind(&local.pat, None) };
        if let Some((otherwise, _)) = &init.diverge {
            refuse!(otherwise, "a device function cannot use `let else`: use `match`");
        }
        let (value, bindings) = (self.value(&mut init.expr)?, pattern::bind(&local.pat, Some(code!(span=> __bound)))?);
        Ok(code!(span=> let __bound = #value; #bindings))
    }

    fn values(&mut self, list: &mut Punctuated<Expr, Token![,]>) -> Result<Vec<TokenStream>> {
        list.iter_mut().map(|expr| self.value(expr)).collect()
    }

    fn optional(&mut self, expr: &mut Option<Box<Expr>>, span: Span) -> Result<TokenStream> {
        expr.as_deref_mut().map_or(Ok(code!(span=> __tracer.unit())), |expr| self.value(expr))
    }

    /// A variable or a part of one, which may change before it is read. Any other expression is its value.
    fn place(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        let span = hidden(syn::spanned::Spanned::span(expr));
        Ok(match bare(expr) {
            Expr::Path(path) => code!(span=> __tracer.named(&#path)),
            Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), expr, .. }) => self.place(expr)?,
            Expr::Field(syn::ExprField { base, member: Member::Unnamed(at), .. }) => {
                let (whole, at) = (self.place(base)?, at.index as usize);
                code!(span=> __tracer.field(#whole, #at))
            }
            field @ Expr::Field(_) => unsupported(field)?,
            Expr::Index(syn::ExprIndex { expr: base, index, .. }) => {
                let whole = self.place(base)?;
                let Expr::Range(range) = bare(index) else {
                    let at = self.value(index)?;
                    return Ok(code!(span=> __tracer.index(#whole, #at)));
                };
                let mut end = |end: &mut Option<Box<Expr>>| match end {
                    Some(end) => self.value(end).map(|end| code!(span=> ::std::option::Option::Some(#end))),
                    None => Ok(code!(span=> ::std::option::Option::None)),
                };
                let (start, end) = (end(&mut range.start)?, end(&mut range.end)?);
                let is_inclusive = matches!(range.limits, RangeLimits::Closed(_));
                **base = parsed!(base=> __gpu::slice(&#base));
                code!(span=> __tracer.subslice(__tracer.read(#whole), #start, #end, #is_inclusive))
            }
            other => self.value(other)?,
        })
    }

    fn value(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        let (span, expr) = (hidden(syn::spanned::Spanned::span(expr)), bare(expr));
        Ok(match expr {
            Expr::Path(_)
            | Expr::Field(_)
            | Expr::Index(_)
            | Expr::Unary(syn::ExprUnary { op: UnOp::Deref(_), .. }) => {
                let place = self.place(expr)?;
                code!(span=> __tracer.read(#place))
            }
            Expr::Reference(reference) if reference.mutability.is_none() => self.value(&mut reference.expr)?,
            Expr::Lit(syn::ExprLit { lit: Lit::Int(_) | Lit::Float(_), .. }) => self.literal(expr),
            Expr::Lit(syn::ExprLit { lit: Lit::Bool(_) | Lit::Byte(_) | Lit::ByteStr(_), .. }) => {
                code!(span=> __tracer.named(&#expr))
            }
            // The least integer has no positive self.
            Expr::Unary(syn::ExprUnary { op: UnOp::Neg(_), expr: operand, .. })
                if matches!(**operand, Expr::Lit(_)) =>
            {
                self.literal(expr)
            }
            Expr::Unary(unary) => {
                let (name, operand) =
                    (if matches!(unary.op, UnOp::Neg(_)) { "neg" } else { "!" }, self.value(&mut unary.expr)?);
                code!(span=> __tracer.apply(#name, &[#operand]))
            }
            Expr::Binary(binary) => self.binary(binary, span)?,
            Expr::Cast(cast) => self.cast(cast, span)?,
            Expr::Assign(assignment) => {
                let (value, steps) =
                    (self.value(&mut assignment.right)?, self.assign(&mut assignment.left, code!(span=> __assigned))?);
                code!(span=> { let __assigned = #value; #steps __tracer.unit() })
            }
            Expr::Tuple(tuple) => {
                let fields = self.values(&mut tuple.elems)?;
                code!(span=> __tracer.tuple(&[#(#fields),*]))
            }
            Expr::Array(array) if !array.elems.is_empty() => {
                let elements = self.values(&mut array.elems)?;
                code!(span=> __tracer.array(&[#(#elements),*]))
            }
            Expr::Repeat(syn::ExprRepeat { expr, len, .. }) => {
                let element = self.value(expr)?;
                code!(span=> __tracer.repeated(#element, #len))
            }
            Expr::Call(call) => self.call(call, span)?,
            Expr::MethodCall(call) => self.method(call, span)?,
            _ => self.control(expr, span)?,
        })
    }

    fn literal(&mut self, literal: &mut Expr) -> TokenStream {
        let probe = local(&format!("__type{}", self.probes.len()), syn::spanned::Spanned::span(literal));
        *literal = parsed!(literal=> #probe.of(#literal));
        self.probes.push(probe);
        code!(literal=> __tracer.named(&#literal))
    }

    fn binary(&mut self, binary: &mut syn::ExprBinary, span: Span) -> Result<TokenStream> {
        let operator = spelling(&binary.op);
        let is_comparison = is_among(&operator, "== != < <= > >=");
        if let Some(operator) = operator.strip_suffix('=').filter(|_| names::is_update(binary.op)) {
            let has_order = [&binary.left, &binary.right].into_iter().any(|side| names::find(&**side, acts).is_some())
                && names::has_index(&binary.left);
            let (right, place) = (self.value(&mut binary.right)?, self.place(&mut binary.left)?);
            if has_order {
                let operand = &binary.right;
                *binary.right = parsed!(operand=> __gpu::by_value(#operand));
            }
            return Ok(code! {span=> {
                let (__right, __place) = (#right, #place);
                __tracer.assign(__place, __tracer.apply(#operator, &[__place, __right]));
                __tracer.unit()
            }});
        }
        let (left, right) = (self.value(&mut binary.left)?, self.value(&mut binary.right)?);
        if is_comparison {
            must_be_scalar(&mut binary.left);
        }
        Ok(match binary.op {
            BinOp::And(_) => code!(span=> __tracer.branch(#left, || #right, || __tracer.named(&false))),
            BinOp::Or(_) => code!(span=> __tracer.branch(#left, || __tracer.named(&true), || #right)),
            _ => code!(span=> __tracer.apply(#operator, &[#left, #right])),
        })
    }

    fn cast(&mut self, cast: &mut syn::ExprCast, span: Span) -> Result<TokenStream> {
        if matches!(*cast.ty, Type::Infer(_)) {
            refuse!(cast.ty, "a device function must name the type of a cast");
        } else if takes_a_hint(&mut cast.expr) {
            if spelling(&cast.expr).contains('{') {
                refuse!(cast.expr, "a device function cannot cast a block that ends in a literal: cast the literal");
            }
            return Ok(code!(span=> __tracer.named(&(#cast))));
        }
        let (value, ty) = (self.value(&mut cast.expr)?, &cast.ty);
        Ok(code!(span=> __tracer.cast::<#ty>(#value)))
    }

    fn assign(&mut self, target: &mut Expr, value: TokenStream) -> Result<TokenStream> {
        match bare(target) {
            Expr::Infer(_) => Ok(quote!()),
            Expr::Tuple(syn::ExprTuple { elems, .. }) | Expr::Array(syn::ExprArray { elems, .. }) => {
                let part =
                    |(at, part): (usize, &mut Expr)| self.assign(part, code!(value=> __tracer.field(#value, #at)));
                elems.iter_mut().enumerate().map(part).collect()
            }
            place => self.place(place).map(|place| code!(value=> __tracer.assign(#place, #value);)),
        }
    }

    fn call(&mut self, call: &mut syn::ExprCall, span: Span) -> Result<TokenStream> {
        // What is borrowed needs no copy, unless another argument might set the reference that leads to it.
        let is_settled = call.args.iter().all(|argument| names::find(argument, acts).is_none());
        let arguments = call.args.iter_mut().map(|argument| match bare(argument) {
            Expr::Reference(reference) if is_settled && reference.mutability.is_none() => {
                self.place(&mut reference.expr)
            }
            other => self.value(other),
        });
        let arguments = arguments.collect::<Result<Vec<_>>>()?;
        let Expr::Path(syn::ExprPath { qself: None, path, .. }) = bare(&mut call.func) else {
            refuse!(call.func, "a device function can call only device functions, by their names");
        };
        match &Vec::from_iter(path.segments.iter().map(|segment| &segment.ident))[..] {
            [name] if **name == self.function => refuse!(name, "a device function cannot call itself: use a loop"),
            _ if path.segments.iter().any(|segment| !segment.arguments.is_none()) => {
                refuse!(path, "a device function cannot call a generic function: make its value a `const`")
            }
            [.., name] if is_capitalized(name) => {
                refuse!(name, "a device function cannot use an enum or a struct: use a tuple")
            }
            [root, ..] if is_among(&root.to_string(), "std core") => {
                refuse!(
                    path,
                    "a device function cannot call this function of the standard library: use a method, as in `a.min(b)`"
                )
            }
            [ty, name] if is_capitalized(ty) || is_among(&ty.to_string(), methods::NUMBER_TYPES) => {
                let (steps, standard) = match name.to_string().as_str() {
                    "from" => {
                        (code!(span=> cast::<#ty>(#(#arguments),*)), code!(span=> #ty as ::std::convert::From<_>))
                    }
                    "from_le_bytes" => (code!(span=> of_bytes::<#ty>(false, #(#arguments),*)), quote!(#ty)),
                    "from_be_bytes" => (code!(span=> of_bytes::<#ty>(true, #(#arguments),*)), quote!(#ty)),
                    "from_bits" => (code!(span=> of_bits::<#ty>(#(#arguments),*)), quote!(#ty)),
                    _ => (
                        methods::check(name).map(|it| code!(span=> apply_of::<#ty>(#it, &[#(#arguments),*])))?,
                        quote!(#ty),
                    ),
                };
                // A module may have the type's name.
                *call.func = parsed!(span=> __gpu::same(#path, <#standard>::#name));
                Ok(code!(span=> __tracer.#steps))
            }
            _ => {
                let call = code!(path=> __tracer.call::<__Callee>(__gpu::id_of(&#path), &__passed));
                let call = device::with_callee(path, quote!(()), call);
                Ok(code!(span=> { let __passed = [#(#arguments),*]; #call }))
            }
        }
    }

    fn method(&mut self, call: &mut syn::ExprMethodCall, span: Span) -> Result<TokenStream> {
        if call.method == "len" || call.method == "is_empty" {
            let length = self.place(&mut call.receiver).map(|whole| code!(span=> __tracer.length(#whole)))?;
            methods::must_be_standard(call);
            let is_empty = code!(span=> __tracer.apply("==", &[#length, __tracer.named(&0usize)]));
            return Ok(if call.method == "len" { length } else { is_empty });
        }
        let name = methods::check(&call.method)?;
        let (receiver, arguments) = (self.value(&mut call.receiver)?, self.values(&mut call.args)?);
        must_be_scalar(&mut call.receiver);
        methods::must_be_standard(call);
        Ok(code!(span=> __tracer.apply(#name, &[#receiver, #(#arguments),*])))
    }

    /// What a `for` goes over.
    fn items(&mut self, expr: &mut Expr) -> Result<TokenStream> {
        let span = hidden(syn::spanned::Spanned::span(expr));
        Ok(match bare(expr) {
            Expr::Range(syn::ExprRange { start: Some(start), end: Some(end), limits, .. }) => {
                let (start, end, is_inclusive) =
                    (self.value(start)?, self.value(end)?, matches!(limits, RangeLimits::Closed(_)));
                code!(span=> __tracer.range(#start, #end, #is_inclusive))
            }
            Expr::MethodCall(call) if is_among(&call.method.to_string(), "iter into_iter copied cloned") => {
                let (items, receiver) = (self.items(&mut call.receiver)?, &call.receiver);
                match call.method.to_string().as_str() {
                    "iter" => methods::must_be_standard(call),
                    "into_iter" => *call.receiver = parsed!(span=> __gpu::iterable(#receiver, |it| it.into_iter())),
                    _ => must_be_iterator(&mut call.receiver),
                }
                items
            }
            Expr::MethodCall(call) if is_among(&call.method.to_string(), "enumerate rev zip take skip step_by") => {
                let (items, adaptor) = (self.items(&mut call.receiver)?, &call.method);
                let argument =
                    call.args.first_mut().map(|it| if adaptor == "zip" { self.items(it) } else { self.value(it) });
                let argument = argument.transpose()?;
                must_be_iterator(&mut call.receiver);
                code!(span=> #items.#adaptor(#argument))
            }
            other => self.value(other).map(|whole| code!(span=> __tracer.elements(#whole)))?,
        })
    }

    /// The steps that `inside` makes, which may jump to this loop or block. Also returns the name of its exit.
    fn within(
        &mut self,
        (label, is_loop): (&Option<Label>, bool),
        inside: impl FnOnce(&mut Self) -> Result<TokenStream>,
    ) -> Result<(Ident, TokenStream)> {
        let label = label.as_ref().map(|label| label.name.clone());
        if label.is_some() && self.exits.iter().any(|(outer, _)| *outer == label) {
            refuse!(label, "a device function cannot use a label inside another of that name: rename one");
        }
        self.exits.push((label, is_loop));
        let steps = inside(self)?;
        self.exits.pop();
        Ok((exit(self.exits.len()), steps))
    }

    fn target(&self, label: &Option<Lifetime>, jump: &impl ToTokens) -> Result<Ident> {
        match self.exits.iter().rposition(|(own, is_loop)| if label.is_some() { own == label } else { *is_loop }) {
            Some(depth) => Ok(exit(depth)),
            None => refuse!(jump, "there is no such loop around this"),
        }
    }

    fn control(&mut self, expr: &mut Expr, span: Span) -> Result<TokenStream> {
        Ok(match expr {
            Expr::Block(block) if block.label.is_none() => self.block(&mut block.block)?,
            Expr::Block(syn::ExprBlock { label, block, .. }) => {
                let (exit, body) = self.within((label, false), |twin| twin.block(block))?;
                code!(span=> __tracer.block(|#exit| #body))
            }
            Expr::If(branch) => {
                let (condition, then) = (self.value(&mut branch.cond)?, self.block(&mut branch.then_branch)?);
                let otherwise = branch.else_branch.as_mut().map(|(_, otherwise)| self.value(otherwise)).transpose()?;
                let otherwise = otherwise.unwrap_or_else(|| code!(span=> __tracer.unit()));
                code!(span=> __tracer.branch(#condition, || #then, || #otherwise))
            }
            Expr::Match(choice) => {
                let matched = self.value(&mut choice.expr)?;
                let arms = choice.arms.iter_mut().map(|arm| self.arm(arm, span)).collect::<Result<TokenStream>>()?;
                code!(span=> { let __matched = #matched; __tracer.block(|__chosen| { #arms __tracer.give_up() }) })
            }
            Expr::Loop(syn::ExprLoop { label, body, .. }) => {
                let (exit, body) = self.within((label, true), |twin| twin.block(body))?;
                code!(span=> __tracer.repeat(|#exit| #body))
            }
            Expr::While(syn::ExprWhile { label, cond, body, .. }) => {
                let both = |twin: &mut Self| {
                    Ok([twin.value(cond)?, code!(span=> , ||), twin.block(body)?].into_iter().collect())
                };
                let (exit, both) = self.within((label, true), both)?;
                code!(span=> __tracer.repeat(|#exit| __tracer.branch(#both, || __tracer.leave(#exit, __tracer.unit()))))
            }
            Expr::ForLoop(syn::ExprForLoop { label, pat, expr, body, .. }) => {
                let (items, bindings) = (self.items(expr)?, pattern::bind(pat, Some(code!(span=> __item)))?);
                let (exit, body) = self.within((label, true), |twin| twin.block(body))?;
                code!(span=> #items.each(|__item, #exit| { #bindings #body }))
            }
            Expr::Break(jump) => {
                let (exit, value) = (self.target(&jump.label, jump)?, self.optional(&mut jump.expr, span)?);
                code!(span=> __tracer.leave(#exit, #value))
            }
            Expr::Continue(jump) => self.target(&jump.label, jump).map(|exit| code!(span=> __tracer.go_on(#exit)))?,
            Expr::Return(jump) => {
                self.optional(&mut jump.expr, span).map(|it| code!(span=> __tracer.leave(__return, #it)))?
            }
            _ => unsupported(expr)?,
        })
    }

    fn arm(&mut self, arm: &mut syn::Arm, span: Span) -> Result<TokenStream> {
        let (pattern, guard) = match &mut arm.pat {
            Pat::Guard(guarded) => (&*guarded.pat, self.value(&mut guarded.guard)?),
            pattern => (&*pattern, code!(span=> __tracer.named(&true))),
        };
        let matched = code!(span=> __matched);
        let (bindings, test) = (pattern::bind_in_arm(pattern, matched.clone())?, pattern::test(pattern, &matched)?);
        let body = self.value(&mut arm.body)?;
        Ok(code! {span=>
            __tracer.when(#test, || { #bindings __tracer.when(#guard, || __tracer.leave(__chosen, #body)) });
        })
    }
}
