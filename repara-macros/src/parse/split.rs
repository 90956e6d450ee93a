//! Deals a body's statements out to its stages, which are numbered as they are written.
//!
//! A plain statement stays in the sequential stage that every path to it is in. If there is none, it begins one. Those at
//! the ends of a fork's branches share the stage of the statements after the fork, which is its *merge*.

use super::{
    Keys, Routing, Stage, StageAttr, StreamAttr, forks, forks::Fork, forks::Part, forks::StageId, markers,
    markers::Fan, markers::Marked,
};
use crate::syntax::{local, names, spelling};
use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use std::collections::VecDeque;
use syn::spanned::Spanned;
use syn::{Expr, Item, Pat, PatIdent, Stmt, parse_quote};

/// A branch with no attribute: its piece, the stage that has it, and the fork's merge.
pub struct Loose {
    pub piece: usize,
    pub stage: StageId,
    pub merge: StageId,
}

#[derive(Default)]
pub struct Split {
    pub stages: Vec<Stage>,
    /// Each is a `Part::Fork`.
    pub forks: Vec<Part>,
    pub loose: Vec<Loose>,
}

#[derive(Default)]
struct Splitter {
    /// By their ids.
    stages: Vec<Stage>,
    order: Vec<StageId>,
    /// The attributes in branches that haven't been met yet.
    nested: Vec<Option<StageAttr>>,
    /// Plain statements don't join a kernel.
    is_on_caller: bool,
    pieces: usize,
    loose: Vec<Loose>,
}

/// The place in a block that the splitter has come to.
#[derive(Clone)]
struct Path {
    /// The stage that a plain statement would join.
    turn: Option<StageId>,
    /// What the branches around it have bound.
    bound: Vec<PatIdent>,
    merge: StageId,
    /// The number of the last attribute before that merge.
    last: usize,
    /// The names in the code that follows the branch, inside the outermost fork.
    after: Vec<Ident>,
    /// Something uses the value of the branch.
    has_value: bool,
}

impl Path {
    fn names(&self) -> Vec<Ident> {
        self.bound.iter().map(|binding| binding.ident.clone()).collect()
    }

    fn enter(&self, stage: StageId) -> Part {
        Part::Enter(stage, self.names())
    }
}

/// `nested` are the attributes that marks in the branches stand for.
pub fn split(statements: Vec<Marked>, nested: Vec<StageAttr>, fans: Vec<Fan>, of_loop: &StreamAttr) -> Split {
    let (nested, source) = (nested.into_iter().map(Some).collect(), of_loop.at.span);
    let mut splitter = Splitter { nested, is_on_caller: of_loop.on_caller.is_some(), ..Splitter::default() };
    let (mut turn, mut merge) = (Some(splitter.begin(StageAttr::plain(source))), None);
    let (mut fans, mut all_forks) = (fans.into_iter(), Vec::new());
    for (mut statement, marker) in statements {
        let is_item = matches!(&statement, Stmt::Item(item) if !matches!(item, Item::Macro(_)));
        let own = match (marker, turn) {
            (Some(attr), _) => splitter.begin(attr),
            (None, Some(turn)) => turn,
            (None, None) if is_item => {
                let top =
                    splitter.order.iter().rfind(|&&id| !splitter.stages[id].is_in_branch).expect("the source is one");
                splitter.stages[*top].items.extend(if let Stmt::Item(item) = statement { Some(item) } else { None });
                continue;
            }
            (None, None) => splitter.go_on(merge, statement.span()),
        };
        (turn, merge) = (splitter.turn_after(own), None);
        if forks::has_stage(&statement) {
            let mut path = splitter.fork_path(Some(own), Vec::new(), &statement);
            let (fork, rest) = splitter.fork(statement, &mut path);
            splitter.stages[own].statements.push(forks::mark(forks::FORK, all_forks.len()));
            all_forks.push(fork);
            // A merge has its place once its fork has ended.
            splitter.order.push(path.merge);
            (turn, merge) = (None, Some(path.merge));
            let Some(rest) = rest else { continue };
            (statement, turn) = (rest, Some(splitter.go_on(merge.take(), source)));
        }
        let stage = &mut splitter.stages[turn.unwrap_or(own)];
        end_statement(&mut statement);
        stage.fans.extend(fans.by_ref().take(markers::is_stand_in(&statement).into()));
        stage.statements.push(statement);
    }
    let Splitter { stages, order, loose, .. } = splitter;
    let mut stages = Vec::from_iter(stages.into_iter().map(Some));
    Split { stages: order.into_iter().filter_map(|id| stages[id].take()).collect(), forks: all_forks, loose }
}

/// The body's last expression is no longer last.
fn end_statement(statement: &mut Stmt) {
    match statement {
        Stmt::Expr(Expr::Block(_) | Expr::If(_) | Expr::Match(_), _) => {}
        Stmt::Expr(_, semicolon) => drop(semicolon.get_or_insert_default()),
        Stmt::Macro(call) => drop(call.semi_token.get_or_insert_default()),
        Stmt::Local(_) | Stmt::Item(_) => {}
    }
}

impl Splitter {
    /// A stage that has no place in the order yet.
    fn reserve(&mut self, attr: StageAttr) -> StageId {
        self.stages.push(Stage { id: self.stages.len(), attr, ..Stage::default() });
        self.stages.len() - 1
    }

    fn begin(&mut self, attr: StageAttr) -> StageId {
        let id = self.reserve(attr);
        self.order.push(id);
        id
    }

    /// The stage for a plain statement of the body, after a farm or after the fork that has this `merge`.
    fn go_on(&mut self, merge: Option<StageId>, span: Span) -> StageId {
        let id =
            merge.filter(|&id| self.turn_after(id).is_some()).unwrap_or_else(|| self.begin(StageAttr::plain(span)));
        self.stages[id].is_in_branch = false;
        id
    }

    fn turn_after(&self, id: StageId) -> Option<StageId> {
        let attr = &self.stages[id].attr;
        (attr.farm.is_none() && (attr.is_plain || !self.is_on_caller)).then_some(id)
    }

    /// The path into a fork that has a merge of its own.
    fn fork_path(&mut self, turn: Option<StageId>, bound: Vec<PatIdent>, fork: &Stmt) -> Path {
        let merge = self.reserve(StageAttr::plain(fork.span()));
        (self.stages[merge].is_in_branch, self.stages[merge].is_merge) = (true, true);
        let last = last_mark(fork.to_token_stream()).expect("a fork has a mark");
        Path { turn, bound, merge, last, after: Vec::new(), has_value: false }
    }

    fn add_piece(&mut self, stage: StageId, path: &Path, statements: &[Stmt]) -> usize {
        self.pieces += 1;
        self.stages[stage].statements.push(forks::piece(self.pieces, &path.bound, statements, path.has_value));
        self.pieces
    }

    fn begin_in_branch(&mut self, attr: StageAttr, path: &Path, parts: &mut Vec<Part>) -> StageId {
        let id = self.begin(attr);
        self.stages[id].is_in_branch = true;
        parts.push(path.enter(id));
        id
    }

    /// Also returns what is left of the statement, which uses the fork's value. The path has a turn.
    fn fork(&mut self, mut statement: Stmt, path: &mut Path) -> (Part, Option<Stmt>) {
        let value = local(&format!("__value{}", self.pieces), statement.span());
        let typed = match &statement {
            Stmt::Local(syn::Local { pat: Pat::Type(it), init: Some(init), .. }) => {
                Some((it.ty.clone(), spelling(&init.expr)))
            }
            _ => None,
        };
        let found = forks::find(&mut statement, &forks::has_stage).expect("the marks were put there");
        let mut expr = std::mem::replace(found, parse_quote!(#value));
        let ty = typed.filter(|(_, whole)| *whole == spelling(&expr)).map(|(ty, _)| quote!(: #ty));
        let (before, after, rest) = match &statement {
            Stmt::Expr(Expr::Path(_), semicolon) => (quote!(), semicolon.to_token_stream(), None),
            _ => (code!(value=> #[allow(unused_mut)] let mut #value #ty =), quote!(;), Some(statement)),
        };
        path.has_value |= rest.is_some();
        let blocks = forks::branches(&mut expr, &|_| true).into_iter();
        let blocks = Vec::from_iter(blocks.map(|block| std::mem::take(&mut block.stmts)));
        let bindings: Vec<Vec<PatIdent>> = match &expr {
            Expr::If(branch) => vec![names::bound_by_condition(&branch.cond), Vec::new()],
            Expr::Match(choice) => choice.arms.iter().map(|arm| names::bound_by(&arm.pat)).collect(),
            _ => vec![Vec::new()],
        };
        let has_header = matches!(expr, Expr::If(_) | Expr::Match(_));
        let turn = path.turn.expect("the fork begins in a turn");
        let header = self.add_piece(turn, path, &Vec::from_iter(has_header.then(|| Stmt::Expr(expr.clone(), None))));
        let mut branches = Vec::from_iter(blocks.into_iter().zip(bindings).map(|(stmts, bindings)| {
            let bound = path.bound.iter().cloned().chain(bindings).collect();
            self.branch(stmts, Path { bound, ..path.clone() })
        }));
        let fork = match expr {
            Expr::If(_) => Fork::If { header, then: branches.remove(0), otherwise: branches.pop() },
            Expr::Match(_) => Fork::Match { header, arms: branches },
            _ => {
                let mut written = Vec::from_iter(expr.into_token_stream());
                written.pop();
                Fork::Block(written.into_iter().collect(), branches.remove(0))
            }
        };
        (Part::Fork(before, Box::new(fork), after), rest)
    }

    fn branch(&mut self, statements: Vec<Stmt>, mut path: Path) -> Vec<Part> {
        if let (Some(stage), false) = (path.turn, statements.iter().any(forks::has_stage)) {
            let piece = self.add_piece(stage, &path, &statements);
            self.loose.push(Loose { piece, stage, merge: path.merge });
            return vec![Part::Loose(piece, path.names())];
        }
        let (mut parts, mut rest) = (Vec::new(), VecDeque::from(statements));
        // That of a fork which has just ended, and which more attributes follow.
        let mut own_merge = None;
        while let Some(statement) = rest.pop_front() {
            if let Some(number) = forks::as_mark(forks::STAGE, &statement) {
                let attr = self.nested[number].take().expect("it is met once");
                own_merge = None;
                if attr.farm.is_some() {
                    self.farm(attr, &mut rest, &mut path, &mut parts);
                } else if number == path.last && !self.is_on_caller {
                    // The statements after a kernel belong to it.
                    self.stages[path.merge].attr = attr;
                    parts.push(path.enter(path.merge));
                    path.turn = Some(path.merge);
                } else {
                    path.turn = Some(self.begin_in_branch(attr, &path, &mut parts));
                    if self.is_on_caller && !rest.front().is_some_and(forks::has_stage) {
                        let own = Vec::from_iter(rest.pop_front());
                        self.add_statements(&own, &mut path, &mut parts);
                        path.turn = None;
                    }
                }
                continue;
            }
            let is_followed = rest.iter().any(forks::has_stage);
            if path.turn.is_none() {
                let is_tail = !is_followed && !forks::has_stage(&statement);
                path.turn = Some(match own_merge.take().or(is_tail.then_some(path.merge)) {
                    Some(merge) => {
                        parts.push(path.enter(merge));
                        merge
                    }
                    None => self.begin_in_branch(StageAttr::plain(statement.span()), &path, &mut parts),
                });
            }
            if !forks::has_stage(&statement) {
                let mut plain = vec![statement];
                plain.extend(std::iter::from_fn(|| rest.pop_front_if(|next| !forks::has_stage(next))));
                self.add_statements(&plain, &mut path, &mut parts);
                continue;
            }
            let mut inner =
                if is_followed { self.fork_path(path.turn, path.bound.clone(), &statement) } else { path.clone() };
            inner.after = [names::free_in(rest.make_contiguous()), path.after.clone()].concat();
            let (fork, left) = self.fork(statement, &mut inner);
            parts.push(fork);
            left.into_iter().for_each(|statement| rest.push_front(statement));
            (path.turn, own_merge) = (None, is_followed.then_some(inner.merge));
            self.order.extend(own_merge);
        }
        parts
    }

    fn add_statements(&mut self, statements: &[Stmt], path: &mut Path, parts: &mut Vec<Part>) {
        parts.push(Part::Piece(self.add_piece(path.turn.expect("the path has a turn"), path, statements)));
        path.bound.extend(statements.iter().flat_map(names::bound_by_statement));
    }

    fn farm(&mut self, attr: StageAttr, rest: &mut VecDeque<Stmt>, path: &mut Path, parts: &mut Vec<Part>) {
        let mut statement = rest.pop_front().expect("a mark comes before its statement");
        let farm = attr.farm.as_ref().expect("it is a farm");
        let is_sent = farm.takes_its_variables();
        if path.turn.is_none() && matches!(farm.routing, Routing::OnTheFly(_)) {
            path.turn = Some(self.begin_in_branch(StageAttr::at(attr.at.span), path, parts));
        }
        let keys = path.turn.map_or(Keys::AsWritten, |turn| Keys::InPiece(self.add_piece(turn, path, &[])));
        let id = self.begin_in_branch(attr, path, parts);
        let mut needed = [names::free_in(rest.make_contiguous()), path.after.clone()].concat();
        // A statement that is made a closure can't be the branch's last expression.
        if let (Stmt::Expr(expr, None), true) = (&statement, is_sent && rest.is_empty()) {
            let value = local("__branch_value", expr.span());
            statement = parse_quote!(let #value = #expr;);
            parts.push(Part::Tokens(value.to_token_stream()));
            needed.push(value);
        }
        let stage = &mut self.stages[id];
        (stage.keys, stage.in_scope, stage.needed_later) = (keys, path.bound.clone(), needed);
        path.bound.extend(names::bound_by_statement(&statement));
        stage.statements.push(statement);
        path.turn = None;
    }
}

fn last_mark(code: TokenStream) -> Option<usize> {
    let tokens = Vec::from_iter(code);
    (0..tokens.len()).rev().find_map(|at| match &tokens[at..] {
        [TokenTree::Ident(name), _, TokenTree::Group(_), ..] if name == forks::STAGE => {
            let mark = TokenStream::from_iter(tokens[at..at + 3].iter().cloned());
            forks::as_mark(forks::STAGE, &parse_quote!(#mark;))
        }
        [TokenTree::Group(group), ..] => last_mark(group.stream()),
        _ => None,
    })
}
