//! A *fork* is an `if`, a `match` or a block that has a stage attribute inside it.
//!
//! Its code is dealt out to the stages in *pieces*, so that each stage's statements can be analysed as a list. A piece is a
//! marked block, which begins by declaring the variables that the branches around it have bound. The fork's shape says
//! where each piece goes back, and a marked statement stands for it.

use crate::syntax::{has_word, order};
use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use syn::{Block, Expr, PatIdent, Stmt, parse_quote};

/// Stays the same when stages are added.
pub type StageId = usize;

pub enum Fork {
    /// With all that is written before its brace.
    Block(TokenStream, Vec<Part>),
    /// `header` is a piece that has the `if`, with an empty block.
    If { header: usize, then: Vec<Part>, otherwise: Option<Vec<Part>> },
    /// The same for a `match`, with empty arms.
    Match { header: usize, arms: Vec<Vec<Part>> },
}

pub enum Part {
    Piece(usize),
    /// The cut before a stage. For a farm, its statement too. It has the names that the branches around it have bound.
    Enter(StageId, Vec<Ident>),
    /// A piece with no attribute in its branch, which may have been given to the stage after the fork.
    Loose(usize, Vec<Ident>),
    /// Code that uses no variable of the user's.
    Tokens(TokenStream),
    /// With what is written before and after it.
    Fork(TokenStream, Box<Fork>, TokenStream),
}

/// It ends in a semicolon unless the fork `has_value`.
pub fn piece(number: usize, bound: &[PatIdent], statements: &[Stmt], has_value: bool) -> Stmt {
    let (names, mutable) = (bound.iter().map(|it| &it.ident), bound.iter().map(|it| it.mutability));
    let block = parse_quote!(#[piece = #number] { let (#(#mutable #names,)*); #(#statements)* });
    Stmt::Expr(block, (!has_value).then(Default::default))
}

/// The number of a piece, and its block.
pub fn as_piece(statement: &mut Stmt) -> Option<(usize, &mut Block)> {
    let Stmt::Expr(Expr::Block(block), _) = statement else { return None };
    let mark = block.attrs.first().filter(|mark| mark.path().is_ident("piece"))?;
    Some((number_in(mark.meta.require_name_value().ok()?.value.to_token_stream()), &mut block.block))
}

pub fn piece_among<'a>(statements: impl Iterator<Item = &'a mut Stmt>, number: usize) -> &'a mut Block {
    statements.filter_map(as_piece).find(|&(own, _)| own == number).expect("a stage has the piece").1
}

pub fn is_piece(statement: &Stmt) -> bool {
    matches!(statement, Stmt::Expr(Expr::Block(block), _) if block.attrs.iter().any(|mark| mark.path().is_ident("piece")))
}

/// Stands for a stage attribute in a branch, or for a fork, by its number.
pub fn mark(kind: &str, number: usize) -> Stmt {
    let kind = Ident::new(kind, proc_macro2::Span::call_site());
    parse_quote!(#kind!(#number);)
}

pub const STAGE: &str = "__stage_attribute";
pub const FORK: &str = "__fork";

pub fn as_mark(kind: &str, statement: &Stmt) -> Option<usize> {
    let Stmt::Macro(call) = statement else { return None };
    call.mac.path.is_ident(kind).then(|| number_in(call.mac.tokens.clone()))
}

fn number_in(tokens: TokenStream) -> usize {
    syn::parse2::<syn::LitInt>(tokens).and_then(|number| number.base10_parse()).expect("the macro wrote it")
}

pub fn has_stage(code: &impl ToTokens) -> bool {
    has_word(code, STAGE)
}

/// The `if`, `match` or block that a statement evaluates before all else that has an effect, and that `is_wanted`.
pub fn find<'a>(statement: &'a mut Stmt, is_wanted: &impl Fn(&Expr) -> bool) -> Option<&'a mut Expr> {
    let is_branching = |expr: &Expr| matches!(expr, Expr::If(_) | Expr::Match(_) | Expr::Block(_) | Expr::Unsafe(_));
    order::find_first(order::first_expr(statement)?, &|expr| is_branching(expr) && is_wanted(expr))
}

/// The blocks of its branches. An `else if`, and an arm with no block, are given one if they `need` it.
pub fn branches<'a>(fork: &'a mut Expr, need: &impl Fn(&Expr) -> bool) -> Vec<&'a mut Block> {
    let block_of = |branch: &'a mut Expr| {
        let is_plain = matches!(branch, Expr::Block(block) if block.label.is_none() && block.attrs.is_empty());
        if !is_plain && need(branch) {
            *branch = parse_quote!({ #branch });
        }
        if let Expr::Block(block) = branch { Some(&mut block.block) } else { None }
    };
    match fork {
        Expr::If(branch) => {
            let otherwise = branch.else_branch.as_mut().and_then(|(_, otherwise)| block_of(otherwise));
            [&mut branch.then_branch].into_iter().chain(otherwise).collect()
        }
        Expr::Match(choice) => choice.arms.iter_mut().filter_map(|arm| block_of(&mut arm.body)).collect(),
        Expr::Block(syn::ExprBlock { block, .. }) | Expr::Unsafe(syn::ExprUnsafe { block, .. }) => vec![block],
        _ => Vec::new(),
    }
}
