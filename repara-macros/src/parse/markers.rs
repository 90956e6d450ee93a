//! Takes the attributes out of a loop. The statements of a `#[stream(flatten)]` loop join those of the stream.
//!
//! A marked `let` stands in for an inner loop's header, so that it is checked as any statement is. When the stream is
//! expanded, all that follows the stand-in goes back inside its loop.

use super::{Ahead, Marker, StageAttr, StreamAttr, chain, forks};
use crate::syntax::{has_word, jumps::Label, names};
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::visit_mut::{self, VisitMut};
use syn::{AttrStyle, Attribute, Block, Expr, Lifetime, Result, Stmt, parse_quote};

/// An inner loop.
pub struct Fan {
    pub label: Option<Lifetime>,
    pub buffers: Vec<Ident>,
    pub ahead: Ahead,
    /// The loop, with its attributes and an empty body.
    pub shell: Expr,
    pub span: Span,
}

pub type Marked = (Stmt, Option<StageAttr>);

/// Takes the attributes out of a stream's body, and out of the inner loops that end it.
pub struct Markers {
    pub stages: Vec<Option<StageAttr>>,
    /// Those in branches, where marks have taken their places. The outermost loop has them for the whole nest.
    pub nested: Vec<StageAttr>,
    pub inner: Option<(StreamAttr, Box<Markers>)>,
}

impl Markers {
    pub fn take(expr: &mut Expr) -> Result<Self> {
        let mut nested = Vec::new();
        let own = Self::take_into(expr, &mut nested)?;
        Ok(Self { nested, ..own })
    }

    fn take_into(expr: &mut Expr, in_branches: &mut Vec<StageAttr>) -> Result<Self> {
        let (stages, nested) = (take_markers(expr, in_branches)?, Vec::new());
        let Some(last) = last_expr(expr) else { return Ok(Self { stages, nested, inner: None }) };
        let attr = take_attributes(&mut last.clone()).as_deref().map(StreamAttr::parse).transpose()?;
        let Some(attr) = attr.filter(|attr| attr.flatten.is_some()) else {
            return Ok(Self { stages, nested, inner: None });
        };
        if let Some(Some(StageAttr { farm: Some(_), at, .. })) = stages.last() {
            refuse!(at at.span, "a farm cannot flatten: put `#[farm]` on a statement before this loop, or inside it");
        }
        take_attributes(last);
        let inner = Self::take_into(last, in_branches)?;
        let has_stage = inner.has_stage() || forks::has_stage(last);
        Ok(Self { stages, nested, inner: has_stage.then(|| (attr, Box::new(inner))) })
    }

    pub fn has_stage(&self) -> bool {
        self.inner.is_some() || !self.nested.is_empty() || self.stages.iter().any(Option::is_some)
    }

    /// Each farm's statement in `expr`, whose markers these are, with its attributes.
    pub fn farms<'a>(&'a self, expr: &mut Expr) -> Vec<(*const Stmt, &'a StageAttr)> {
        struct InBranches<'a>(&'a [StageAttr], Vec<(*const Stmt, &'a StageAttr)>);

        impl VisitMut for InBranches<'_> {
            fn visit_block_mut(&mut self, block: &mut Block) {
                let marked =
                    |pair: &[Stmt]| Some((&raw const pair[1], self.0.get(forks::as_mark(forks::STAGE, &pair[0])?)?));
                self.1.extend(block.stmts.windows(2).filter_map(marked));
                visit_mut::visit_block_mut(self, block);
            }
        }

        let mut in_branches = InBranches(&self.nested, Vec::new());
        in_branches.visit_expr_mut(expr);
        let statements = parts(expr).into_iter().flat_map(|(_, body)| &body.stmts);
        let marked =
            statements.zip(&self.stages).filter_map(|(statement, attr)| Some((&raw const *statement, attr.as_ref()?)));
        let mut farms: Vec<_> = marked.chain(in_branches.1).filter(|(_, attr)| attr.farm.is_some()).collect();
        farms.extend(self.inner.iter().zip(last_expr(expr)).flat_map(|((_, inner), expr)| inner.farms(expr)));
        farms
    }

    /// Each statement with its attributes, from the outermost loop inwards, and the inner loops.
    pub fn splice(self, mut statements: Vec<Stmt>) -> Result<(Vec<Marked>, Vec<StageAttr>, Vec<Fan>)> {
        let Some((attr, inner)) = self.inner else {
            return Ok((statements.into_iter().zip(self.stages).collect(), self.nested, Vec::new()));
        };
        let Some(Stmt::Expr(mut shell, _)) = statements.pop() else { unreachable!("`take` found the loop there") };
        let (attrs, body) = parts(&mut shell).expect("it is a loop");
        attrs.iter_mut().for_each(|attribute| attribute.style = AttrStyle::Outer);
        let body = std::mem::take(&mut body.stmts);
        statements.push(match &shell {
            Expr::ForLoop(syn::ExprForLoop { pat, expr, .. }) => parse_quote!(#[flatten] let (#pat) = #expr;),
            Expr::While(syn::ExprWhile { cond, .. }) => {
                let patterns = names::tests(cond).map(|test| &test.pat);
                parse_quote!(#[flatten] let (#(#patterns,)*) = if #cond {};)
            }
            _ => parse_quote!(#[flatten] let () = ();),
        });
        let label = Label::of(&shell).map(|it| it.name);
        let (inside, _, mut fans) = inner.splice(body)?;
        fans.insert(0, Fan { label, buffers: attr.buffers, ahead: attr.ahead, shell, span: attr.at.span });
        Ok((statements.into_iter().zip(self.stages).chain(inside).collect(), self.nested, fans))
    }
}

pub fn last_expr(repeat: &mut Expr) -> Option<&mut Expr> {
    if let Stmt::Expr(expr, _) = parts(repeat)?.1.stmts.last_mut()? { Some(expr) } else { None }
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

/// Whether it is a loop or a chain with an attribute. Once it has been expanded, it is a block that begins by naming the runtime.
pub fn is_annotated(expr: &mut Expr) -> bool {
    if let Expr::Block(block) = expr {
        return matches!(block.block.stmts.first(), Some(Stmt::Item(first)) if has_word(&first, "__rt"));
    }
    chain::is_scope(expr)
        || parts(expr).is_some_and(|(attrs, _)| attrs.iter().any(|attribute| Marker::of(attribute).is_some()))
}

/// Removes a loop's `#[stream]`, and then each `#[reduce]` beside it.
pub fn take_attributes(expr: &mut Expr) -> Option<Vec<Attribute>> {
    let (attrs, _) = parts(expr)?;
    let at = attrs.iter().position(|attribute| Marker::of(attribute) == Some(Marker::Stream))?;
    let stream = attrs.remove(at);
    Some([stream].into_iter().chain(attrs.extract_if(.., |other| Marker::of(other) == Some(Marker::Reduce))).collect())
}

/// Removes the attributes that start stages, and returns them for each statement of the body.
fn take_markers(expr: &mut Expr, in_branches: &mut Vec<StageAttr>) -> Result<Vec<Option<StageAttr>>> {
    let statements = parts(expr).into_iter().flat_map(|(_, body)| &mut body.stmts);
    let take = |statement: &mut Stmt| {
        let attr = take_statement_markers(statement)?;
        mark_branches(statement, attr.as_ref(), in_branches).map(|()| attr)
    };
    statements.map(take).collect()
}

/// Puts a mark in place of the attributes of each statement in a branch of this one, unless this one is a farm's.
fn mark_branches(statement: &mut Stmt, own: Option<&StageAttr>, found: &mut Vec<StageAttr>) -> Result<()> {
    let has_attribute = |expr: &Expr| has_word(&expr, "farm kernel");
    let fork = forks::find(statement, &has_attribute).filter(|_| own.is_none_or(|attr| attr.farm.is_none()));
    for block in fork.into_iter().flat_map(|fork| forks::branches(fork, &has_attribute)) {
        for mut statement in std::mem::take(&mut block.stmts) {
            let attr = take_statement_markers(&mut statement)?;
            let number = attr.is_some().then_some(found.len());
            found.extend(attr);
            if number.is_none_or(|number| found[number].farm.is_none()) {
                mark_branches(&mut statement, None, found)?;
            }
            block.stmts.extend(number.map(|number| forks::mark(forks::STAGE, number)).into_iter().chain([statement]));
        }
    }
    Ok(())
}

/// Also returns the rest. syn hangs the attributes of `a += b` on `a`, so going through tokens treats all code alike.
pub fn leading_attributes(code: &impl ToTokens) -> Result<(Vec<Attribute>, TokenStream)> {
    let split = |input: ParseStream| Ok((input.call(Attribute::parse_outer)?, input.parse()?));
    split.parse2(code.to_token_stream())
}

fn take_statement_markers(statement: &mut Stmt) -> Result<Option<StageAttr>> {
    let (attrs, rest) = leading_attributes(statement)?;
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
