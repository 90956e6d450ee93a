//! `#[stream(flatten)]`: the statements of an inner loop join those of the stream.
//!
//! A marked `let` stands in for the inner loop's header, so that it is analysed as any statement is. When the stage is
//! expanded, all that follows the stand-in goes back inside the loop.

use crate::attr::{Marker, StageAttr, StreamAttr};
use crate::expand::runtime;
use crate::flow;
use crate::names::same;
use crate::stream::{self, Stream};
use proc_macro2::{Ident, TokenStream};
use quote::quote;
use syn::{AttrStyle, Attribute, Error, Expr, Lifetime, Result, Stmt, parse_quote, parse_quote_spanned};

/// An inner loop.
pub struct Fan {
    pub label: Option<Lifetime>,
    pub buffers: Vec<Ident>,
    /// The loop, with its attributes and an empty body.
    shell: Expr,
}

pub type Marked = (Stmt, Option<StageAttr>);

/// Takes the attributes out of a stream's body, and out of the inner loops that end it.
pub struct Markers {
    pub stages: Vec<Option<StageAttr>>,
    pub inner: Option<(StreamAttr, Box<Markers>)>,
}

impl Markers {
    pub fn take(expr: &mut Expr) -> Result<Self> {
        let stages = stream::take_markers(expr)?;
        let Some(last) = last_expr(expr) else { return Ok(Self { stages, inner: None }) };
        let attribute = stream::parts(last)
            .and_then(|(attrs, _)| attrs.iter().find(|attribute| Marker::of(attribute) == Some(Marker::Stream)));
        let Some(attr) = attribute.map(StreamAttr::parse).transpose()?.filter(|attr| attr.flatten.is_some()) else {
            return Ok(Self { stages, inner: None });
        };
        if let Some(Some(StageAttr { farm: Some(_), span, .. })) = stages.last() {
            let message = "a farm cannot flatten: put `#[farm]` on a statement before this loop, or inside it";
            return Err(Error::new(*span, message));
        }
        stream::take_attribute(last);
        let inner = Self::take(last)?;
        Ok(Self { stages, inner: inner.has_stage().then(|| (attr, Box::new(inner))) })
    }

    fn has_stage(&self) -> bool {
        self.inner.is_some() || self.stages.iter().any(Option::is_some)
    }

    /// Each statement with its attributes, from the outermost loop inwards, and the inner loops.
    pub fn splice(self, mut statements: Vec<Stmt>) -> Result<(Vec<Marked>, Vec<Fan>)> {
        let Some((attr, inner)) = self.inner else {
            return Ok((statements.into_iter().zip(self.stages).collect(), Vec::new()));
        };
        let Some(Stmt::Expr(mut shell, _)) = statements.pop() else { unreachable!("`take` found the loop there") };
        let (attrs, body) = stream::parts(&mut shell).expect("it is a loop");
        attrs.iter_mut().for_each(|attribute| attribute.style = AttrStyle::Outer);
        let body = std::mem::take(&mut body.stmts);
        crate::check::items_stay_inside(&body, &quote!(#(#statements)* #shell))?;
        let (label, stand_in) = match &shell {
            Expr::ForLoop(syn::ExprForLoop { label, pat, expr, .. }) => {
                (label, parse_quote!(#[flatten] let (#pat) = #expr;))
            }
            Expr::While(syn::ExprWhile { label, cond, .. }) => {
                let patterns = flow::conjuncts(cond).into_iter().filter_map(|part| match part {
                    Expr::Let(test) => Some(&test.pat),
                    _ => None,
                });
                (label, parse_quote!(#[flatten] let (#(#patterns,)*) = if #cond {};))
            }
            Expr::Loop(repeat) => (&repeat.label, parse_quote!(#[flatten] let () = ();)),
            _ => unreachable!("only a loop's `#[stream]` is taken"),
        };
        statements.push(stand_in);
        let label = label.as_ref().map(|label| label.name.clone());
        let (inside, mut fans) = inner.splice(body)?;
        fans.insert(0, Fan { label, buffers: attr.buffers, shell });
        Ok((statements.into_iter().zip(self.stages).chain(inside).collect(), fans))
    }
}

fn last_expr(repeat: &mut Expr) -> Option<&mut Expr> {
    match stream::parts(repeat)?.1.stmts.last_mut()? {
        Stmt::Expr(expr, _) => Some(expr),
        _ => None,
    }
}

pub fn is_stand_in(statement: &Stmt) -> bool {
    let is_mark = |attribute: &Attribute| attribute.path().is_ident("flatten");
    matches!(statement, Stmt::Local(local) if local.attrs.iter().any(is_mark))
}

impl Fan {
    /// The inner loop as a statement, with the header that `stand_in` now has.
    pub fn around(&self, stand_in: &Stmt, body: TokenStream) -> TokenStream {
        let mut repeat = self.shell.clone();
        if let Stmt::Local(syn::Local { init: Some(header), .. }) = stand_in {
            match (&mut repeat, &*header.expr) {
                (Expr::ForLoop(each), items) => *each.expr = items.clone(),
                (Expr::While(repeat), Expr::If(test)) => repeat.cond = test.cond.clone(),
                _ => {}
            }
        }
        stream::parts(&mut repeat).expect("it is a loop").1.stmts.push(Stmt::Expr(Expr::Verbatim(body), None));
        quote!(#repeat;)
    }
}

/// Gives each inner item its own clone of what later stages take from the outer one.
pub fn clone_what_crosses(stream: &mut Stream) {
    for at in 0..stream.stages.len() {
        if stream.stages[at].fans.is_empty() {
            continue;
        }
        let (flow, stage) = (flow::analyse(stream), &mut stream.stages[at]);
        let buffers: Vec<&Ident> = stage.fans.iter().flat_map(|fan| &fan.buffers).collect();
        let is_buffer = |name: &Ident| buffers.iter().any(|buffer| same(buffer, name));
        let of_the_item = flow.entering(at + 1).filter(|(_, variable)| variable.fanned_in == Some(at));
        let is_used_later = |name: &&Ident| flow.outer[at + 1..].iter().flatten().any(|later| same(later, name));
        let from_before_the_loop = buffers.iter().copied().filter(is_used_later);
        let clones = of_the_item.map(|(_, variable)| &variable.name).chain(from_before_the_loop).map(|name| {
            let (rt, span) = (runtime(name.span()), crate::expand::local("_", name.span()).span());
            let mutable = is_buffer(name).then(|| quote!(mut));
            parse_quote_spanned!(span=> let #mutable #name = #rt::Repeats::repeat(&#name);)
        });
        let clones: Vec<Stmt> = clones.collect();
        stage.statements.extend(clones);
    }
}
