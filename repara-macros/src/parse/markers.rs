//! Takes the attributes out of a loop. The statements of a `#[stream(flatten)]` loop join those of the stream.
//!
//! A marked `let` stands in for an inner loop's header, so that it is checked as any statement is. When the stream is
//! expanded, all that follows the stand-in goes back inside its loop.

use super::attr::{Marker, StageAttr, StreamAttr};
use crate::syntax::names;
use crate::syntax::place::Place;
use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::{AttrStyle, Attribute, Block, Error, Expr, Lifetime, Result, Stmt, parse_quote};

/// An inner loop.
pub struct Fan {
    pub label: Option<Lifetime>,
    pub buffers: Vec<Ident>,
    pub ahead: Vec<Place>,
    /// The loop, with its attributes and an empty body.
    pub shell: Expr,
    pub span: Span,
}

pub type Marked = (Stmt, Option<StageAttr>);

/// Takes the attributes out of a stream's body, and out of the inner loops that end it.
pub struct Markers {
    pub stages: Vec<Option<StageAttr>>,
    pub inner: Option<(StreamAttr, Box<Markers>)>,
}

impl Markers {
    pub fn take(expr: &mut Expr) -> Result<Self> {
        let stages = take_markers(expr)?;
        let Some(last) = last_expr(expr) else { return Ok(Self { stages, inner: None }) };
        let attr = take_attributes(&mut last.clone()).as_deref().map(StreamAttr::parse).transpose()?;
        let Some(attr) = attr.filter(|attr| attr.flatten.is_some()) else {
            return Ok(Self { stages, inner: None });
        };
        if let Some(Some(StageAttr { farm: Some(_), span, .. })) = stages.last() {
            let message = "a farm cannot flatten: put `#[farm]` on a statement before this loop, or inside it";
            return Err(Error::new(*span, message));
        }
        take_attributes(last);
        let inner = Self::take(last)?;
        Ok(Self { stages, inner: inner.has_stage().then(|| (attr, Box::new(inner))) })
    }

    /// Each farm's statement in `expr`, whose markers these are, with its attributes.
    pub fn farms<'a>(&'a self, expr: &mut Expr) -> Vec<(*const Stmt, &'a StageAttr)> {
        let statements = parts(expr).into_iter().flat_map(|(_, body)| &body.stmts);
        let marked =
            statements.zip(&self.stages).filter_map(|(statement, attr)| Some((&raw const *statement, attr.as_ref()?)));
        let mut farms: Vec<_> = marked.filter(|(_, attr)| attr.farm.is_some()).collect();
        farms.extend(self.inner.iter().zip(last_expr(expr)).flat_map(|((_, inner), expr)| inner.farms(expr)));
        farms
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
        let (attrs, body) = parts(&mut shell).expect("it is a loop");
        attrs.iter_mut().for_each(|attribute| attribute.style = AttrStyle::Outer);
        let body = std::mem::take(&mut body.stmts);
        let (label, stand_in) = match &shell {
            Expr::ForLoop(syn::ExprForLoop { label, pat, expr, .. }) => {
                (label, parse_quote!(#[flatten] let (#pat) = #expr;))
            }
            Expr::While(syn::ExprWhile { label, cond, .. }) => {
                let patterns = names::conjuncts(cond).into_iter().filter_map(|part| match part {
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
        fans.insert(0, Fan { label, buffers: attr.buffers, ahead: attr.ahead, shell, span: attr.span });
        Ok((statements.into_iter().zip(self.stages).chain(inside).collect(), fans))
    }
}

pub fn last_expr(repeat: &mut Expr) -> Option<&mut Expr> {
    match parts(repeat)?.1.stmts.last_mut()? {
        Stmt::Expr(expr, _) => Some(expr),
        _ => None,
    }
}

pub fn is_stand_in(statement: &Stmt) -> bool {
    let is_mark = |attribute: &Attribute| attribute.path().is_ident("flatten");
    matches!(statement, Stmt::Local(local) if local.attrs.iter().any(is_mark))
}

pub fn parts(expr: &mut Expr) -> Option<(&mut Vec<Attribute>, &mut Block)> {
    match expr {
        Expr::ForLoop(each) => Some((&mut each.attrs, &mut each.body)),
        Expr::While(repeat) => Some((&mut repeat.attrs, &mut repeat.body)),
        Expr::Loop(repeat) => Some((&mut repeat.attrs, &mut repeat.body)),
        _ => None,
    }
}

/// Whether it is a loop with a `#[stream]` that hasn't been taken yet.
pub fn is_stream(expr: &mut Expr) -> bool {
    parts(expr).is_some_and(|(attrs, _)| attrs.iter().any(|attribute| Marker::of(attribute) == Some(Marker::Stream)))
}

/// Removes a loop's `#[stream]`, and then each `#[reduce]` beside it.
pub fn take_attributes(expr: &mut Expr) -> Option<Vec<Attribute>> {
    let (attrs, _) = parts(expr)?;
    let at = attrs.iter().position(|attribute| Marker::of(attribute) == Some(Marker::Stream))?;
    let stream = attrs.remove(at);
    Some([stream].into_iter().chain(attrs.extract_if(.., |other| Marker::of(other) == Some(Marker::Reduce))).collect())
}

/// Removes the attributes that start stages, and returns them for each statement of the body.
fn take_markers(expr: &mut Expr) -> Result<Vec<Option<StageAttr>>> {
    let statements = parts(expr).into_iter().flat_map(|(_, body)| &mut body.stmts);
    statements.map(take_statement_markers).collect()
}

/// syn hangs the attributes of `a += b` on `a`. Going through tokens treats every kind of statement alike.
fn take_statement_markers(statement: &mut Stmt) -> Result<Option<StageAttr>> {
    let split =
        |input: ParseStream| Ok((input.call(Attribute::parse_outer)?, input.parse::<proc_macro2::TokenStream>()?));
    let (attrs, rest) = split.parse2(statement.to_token_stream())?;
    // With both a farm and a map, a `#[reduce]` goes with the one that it follows, or else with the first.
    let reduces =
        |attribute: &Attribute| Marker::of(attribute).filter(|marker| matches!(marker, Marker::Farm | Marker::Map));
    let is_stream = attrs.iter().any(|attribute| Marker::of(attribute) == Some(Marker::Stream));
    let mut owner = attrs.iter().find_map(reduces).or(is_stream.then_some(Marker::Stream));
    let (markers, others): (Vec<_>, Vec<_>) = attrs.into_iter().partition(|attribute| {
        owner = reduces(attribute).or(owner);
        match Marker::of(attribute) {
            Some(Marker::Reduce) => !matches!(owner, Some(Marker::Map | Marker::Stream)),
            marker => matches!(marker, Some(Marker::Kernel | Marker::Farm)),
        }
    });
    if markers.is_empty() {
        return Ok(None);
    }
    *statement = Block::parse_within.parse2(quote!(#(#others)* #rest))?.remove(0);
    StageAttr::parse(&markers).map(Some)
}
