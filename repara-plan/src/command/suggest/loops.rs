//! Finds a file's loops and their statements, as places in its text. An iterator chain is a loop whose statements are its closures.

use super::{chains, uses::Uses};
use std::ops::Range;
use std::path::{Path, PathBuf};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Attribute, Block, Expr, Signature, Stmt};

#[derive(Clone)]
pub struct Function {
    pub name: String,
    /// The byte after its attributes, where one more would go.
    pub start: usize,
    pub is_pipeline: bool,
}

pub struct Loop {
    /// From the project's root.
    pub file: PathBuf,
    pub line: usize,
    pub function: Function,
    pub bytes: Range<usize>,
    pub form: Form,
    pub is_annotated: bool,
    pub uses: Uses,
    /// Those that may begin a stage, branches included, in the order of the text.
    pub statements: Vec<Statement>,
}

pub enum Form {
    /// The bytes between its braces.
    Loop { body: Range<usize>, is_for: bool },
    Chain {
        /// The start of the statement that it is in, where a `#[stream]` goes.
        statement: usize,
        frame: Frame,
    },
}

/// What a probe can be put around.
#[derive(Clone, Copy, PartialEq)]
pub enum Frame {
    Loop,
    /// The chain is the whole value of its statement, which ends at this byte unless it is the last of its block.
    Statement(Option<usize>),
    Expression,
}

pub struct Statement {
    pub start: usize,
    pub line: usize,
    /// The statement in whose branch it stands.
    pub parent: Option<usize>,
    pub uses: Uses,
    /// In a chain: the bytes of its closure's body, or of the function's name.
    pub link: Option<Range<usize>>,
}

impl Loop {
    pub fn is_chain(&self) -> bool {
        matches!(self.form, Form::Chain { .. })
    }

    /// Those directly in the body, or in the branches of a `parent`.
    pub fn children(&self, parent: Option<usize>) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.statements.len()).filter(move |&at| self.statements[at].parent == parent)
    }

    /// The statement, and those around it.
    pub fn ancestry(&self, statement: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(statement), |&at| self.statements[at].parent)
    }

    /// Whether `inner` is its last statement, as `flatten` asks.
    pub fn ends_with(&self, inner: &Self) -> bool {
        let last = self.children(None).next_back();
        !self.is_chain()
            && !inner.is_chain()
            && self.file == inner.file
            && last.is_some_and(|last| self.statements[last].start == inner.bytes.start)
    }
}

/// A file that isn't Rust on its own, as one for `include!` may not be, has none.
pub fn in_file(file: &Path, text: &str) -> Vec<Loop> {
    let mut finder = Finder { file, function: None, statement: (0, None), loops: Vec::new() };
    // A byte-order mark becomes as many bytes of space, so that every place stays where it is.
    let text = text.strip_prefix('\u{feff}').map_or(text.to_owned(), |rest| format!("   {rest}"));
    syn::parse_str(&text).iter().for_each(|syntax| finder.visit_file(syntax));
    finder.loops
}

struct Finder<'a> {
    file: &'a Path,
    /// `None` where code may run at compile time.
    function: Option<Function>,
    /// The start of the statement being visited, and the bytes of its value with the frame for that.
    statement: (usize, Option<(Range<usize>, Frame)>),
    loops: Vec<Loop>,
}

fn has_attribute(attributes: &[Attribute], names: &[&str]) -> bool {
    let mut last_words = attributes.iter().filter_map(|attribute| attribute.path().segments.last());
    last_words.any(|word| names.iter().any(|name| word.ident == name))
}

impl Finder<'_> {
    fn in_function(
        &mut self,
        attributes: &[Attribute],
        visibility: Option<&syn::Visibility>,
        signature: &Signature,
        body: &Block,
    ) {
        let written = visibility.filter(|visibility| !matches!(visibility, syn::Visibility::Inherited));
        let start = written.map_or(signature.span(), Spanned::span).byte_range().start;
        let is_pipeline = has_attribute(attributes, &["pipeline"]);
        let function = Function { name: signature.ident.to_string(), start, is_pipeline };
        self.within(signature.constness.is_none().then_some(function), |finder| finder.visit_block(body));
    }

    /// Returns whether it has a farm already.
    fn note_chain(&mut self, whole: &Expr) -> bool {
        let links = chains::links_of(whole);
        let Some(function) = self.function.clone().filter(|_| !links.is_empty()) else { return false };
        let (bytes, (statement, value)) = (whole.span().byte_range(), self.statement.clone());
        let (frame, uses) = match whole {
            Expr::ForLoop(each) => (Frame::Loop, Uses::of_loop(&each.expr)),
            _ => (value.filter(|(own, _)| *own == bytes).map_or(Frame::Expression, |(_, it)| it), Uses::of_loop(whole)),
        };
        let is_annotated = links.iter().any(|link| match link {
            Expr::Closure(syn::ExprClosure { attrs, .. }) | Expr::Path(syn::ExprPath { attrs, .. }) => {
                has_attribute(attrs, &["farm"])
            }
            _ => false,
        });
        let statements = links.into_iter().filter(|_| !is_annotated).map(|link| Statement {
            start: link.span().byte_range().start,
            line: link.span().start().line,
            parent: None,
            uses: Uses::of_statement(&Stmt::Expr(link.clone(), None), &uses),
            link: Some(if let Expr::Closure(closure) = link { &closure.body } else { link }.span().byte_range()),
        });
        let (statements, line, form) =
            (statements.collect(), whole.span().start().line, Form::Chain { statement, frame });
        self.loops.push(Loop {
            file: self.file.to_owned(),
            line,
            function,
            bytes,
            form,
            is_annotated,
            uses,
            statements,
        });
        is_annotated
    }

    fn within(&mut self, function: Option<Function>, visit: impl FnOnce(&mut Self)) {
        let outer = std::mem::replace(&mut self.function, function);
        visit(self);
        self.function = outer;
    }
}

impl Visit<'_> for Finder<'_> {
    fn visit_item(&mut self, item: &syn::Item) {
        self.within(None, |finder| visit::visit_item(finder, item));
    }

    fn visit_expr_const(&mut self, _: &syn::ExprConst) {}

    fn visit_type(&mut self, _: &syn::Type) {}

    fn visit_item_fn(&mut self, item: &syn::ItemFn) {
        self.in_function(&item.attrs, Some(&item.vis), &item.sig, &item.block);
    }

    fn visit_impl_item_fn(&mut self, item: &syn::ImplItemFn) {
        self.in_function(&item.attrs, Some(&item.vis), &item.sig, &item.block);
    }

    fn visit_trait_item_fn(&mut self, item: &syn::TraitItemFn) {
        item.default.iter().for_each(|body| self.in_function(&item.attrs, None, &item.sig, body));
    }

    fn visit_stmt(&mut self, statement: &Stmt) {
        let bytes = statement.span().byte_range();
        let value = match statement {
            Stmt::Local(local) => local.init.as_ref().map(|init| (&*init.expr, Some(bytes.end))),
            Stmt::Expr(value, semicolon) => Some((value, semicolon.map(|_| bytes.end))),
            Stmt::Item(_) | Stmt::Macro(_) => None,
        };
        let value = value.map(|(value, end)| (value.span().byte_range(), Frame::Statement(end)));
        let outer = std::mem::replace(&mut self.statement, (bytes.start, value));
        visit::visit_stmt(self, statement);
        self.statement = outer;
    }

    fn visit_expr(&mut self, expression: &Expr) {
        if self.note_chain(expression) {
            return;
        }
        let (attributes, body) = match expression {
            Expr::ForLoop(found) => (&found.attrs, &found.body),
            Expr::While(found) => (&found.attrs, &found.body),
            Expr::Loop(found) => (&found.attrs, &found.body),
            _ => return visit::visit_expr(self, expression),
        };
        let Some(function) = self.function.clone() else { return };
        let (is_annotated, uses) = (has_attribute(attributes, &["stream", "map"]), Uses::of_loop(expression));
        let mut statements = Vec::new();
        if !is_annotated {
            add_statements(body, None, &uses, &mut statements);
        }
        self.loops.push(Loop {
            file: self.file.to_owned(),
            line: expression.span().start().line,
            function,
            bytes: expression.span().byte_range(),
            form: Form::Loop {
                body: body.brace_token.span.open().byte_range().end..body.brace_token.span.close().byte_range().start,
                is_for: matches!(expression, Expr::ForLoop(_)),
            },
            is_annotated,
            uses,
            statements,
        });
        if !is_annotated {
            visit::visit_expr(self, expression);
        }
    }
}

fn add_statements(block: &Block, parent: Option<usize>, of_loop: &Uses, found: &mut Vec<Statement>) {
    for statement in &block.stmts {
        let value = match statement {
            Stmt::Item(_) => continue,
            Stmt::Local(local) => local.init.as_ref().map(|init| &*init.expr),
            Stmt::Expr(expression, _) => Some(expression),
            Stmt::Macro(_) => None,
        };
        let (span, own) = (statement.span(), found.len());
        let uses = Uses::of_statement(statement, of_loop);
        found.push(Statement { start: span.byte_range().start, line: span.start().line, parent, uses, link: None });
        value.into_iter().flat_map(branches).for_each(|branch| add_statements(branch, Some(own), of_loop, found));
    }
}

fn branches(expression: &Expr) -> Vec<&Block> {
    match expression {
        Expr::If(choice) => [&choice.then_branch]
            .into_iter()
            .chain(choice.else_branch.iter().flat_map(|(_, other)| branches(other)))
            .collect(),
        Expr::Match(choice) => choice.arms.iter().flat_map(|arm| branches(&arm.body)).collect(),
        Expr::Block(plain) => vec![&plain.block],
        Expr::Unsafe(plain) => vec![&plain.block],
        _ => Vec::new(),
    }
}
