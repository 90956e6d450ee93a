//! Walks code while keeping track of the names that it binds, so that the others can be found or replaced.

use crate::syntax::ident::{name_of, same};
pub use crate::syntax::macro_call::is_among;
use crate::syntax::macro_call::{self, Arguments};
use crate::syntax::place::Place;
pub use crate::syntax::scope::Scope;
use proc_macro2::Ident;
use quote::ToTokens;
use std::collections::HashSet;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, FieldValue, Item, Label, Lifetime, Lit, Local, Macro, Pat, PatIdent, Stmt};

pub trait Observer {
    /// Sees each expression before its parts, and returns whether to leave those out.
    fn expr(&mut self, _: &mut Expr, _: &Scope) -> bool {
        false
    }

    /// Sees each mention of a name that the code doesn't bind.
    fn mention(&mut self, _: &Ident) {}

    /// Sees what a format string names, and each whole argument of a macro such as `println!` or `assert_eq!`.
    fn formatted(&mut self, _: &Place, _: &Scope) {}

    /// Sees each argument of a macro that takes a list of expressions, and returns whether to leave it out.
    fn macro_argument(&mut self, _: &Macro, _position: usize, _: &mut Expr, _: &Scope) -> bool {
        false
    }

    /// Sees a macro call that is a statement, and so may bind a name, before its arguments.
    fn statement_macro(&mut self, _: &Macro, _: &Scope) {}

    /// Sees a macro call whose arguments aren't expressions, or a macro's definition.
    fn opaque(&mut self, _: &mut Macro, _: &Scope) {}
}

impl Observer for Vec<Ident> {
    fn mention(&mut self, name: &Ident) {
        self.push(name.clone());
    }
}

impl<F: FnMut(&mut Expr, &Scope) -> bool> Observer for F {
    fn expr(&mut self, expr: &mut Expr, scope: &Scope) -> bool {
        self(expr, scope)
    }
}

pub fn walk(statements: &mut [Stmt], observer: &mut impl Observer) {
    walk_from(&Scope::default(), statements, observer);
}

pub fn walk_from(scope: &Scope, statements: &mut [Stmt], observer: &mut impl Observer) {
    let mut walker = walker(scope, observer);
    statements.iter_mut().for_each(|statement| walker.visit_stmt_mut(statement));
}

pub fn walk_expr(expr: &mut Expr, observer: &mut impl Observer) {
    walker(&Scope::default(), observer).visit_expr_mut(expr);
}

/// Walks code that comes in pieces.
pub fn walker<'a, O: Observer>(scope: &'a Scope, observer: &'a mut O) -> Walker<'a, O> {
    Walker { scope: scope.inner(), observer, discards_next: false }
}

/// Walks a part of an expression that an observer was shown with `scope`.
pub fn walk_in(scope: &Scope, expr: &mut Expr, observer: &mut dyn FnMut(&mut Expr, &Scope) -> bool) {
    walker(scope, &mut |expr: &mut Expr, scope: &Scope| observer(expr, scope)).visit_expr_mut(expr);
}

/// The parts of a condition that `&&` joins.
pub fn conjuncts(condition: &Expr) -> Vec<&Expr> {
    match condition {
        Expr::Binary(both) if matches!(both.op, syn::BinOp::And(_)) => {
            [conjuncts(&both.left), conjuncts(&both.right)].concat()
        }
        _ => vec![condition],
    }
}

pub fn is_update(operator: syn::BinOp) -> bool {
    let text = operator.to_token_stream().to_string();
    text.ends_with('=') && !["==", "!=", "<=", ">="].contains(&text.as_str())
}

pub fn label_of(repeat: &Expr) -> Option<Lifetime> {
    let label = match repeat {
        Expr::ForLoop(each) => &each.label,
        Expr::While(repeat) => &repeat.label,
        Expr::Loop(repeat) => &repeat.label,
        _ => &None,
    };
    label.as_ref().map(|label| label.name.clone())
}

/// The name of the function or the method that `expr` calls.
pub fn callee(expr: &Expr) -> Option<String> {
    match expr {
        Expr::MethodCall(call) => Some(call.method.to_string()),
        Expr::Call(call) => match &*call.func {
            Expr::Path(path) => path.path.segments.last().map(|last| last.ident.to_string()),
            _ => None,
        },
        _ => None,
    }
}

/// The names that the statements take from outside.
pub fn free_in(statements: &[Stmt]) -> Vec<Ident> {
    let mut found = Vec::new();
    walk(&mut statements.to_vec(), &mut found);
    found
}

pub fn free_in_expr(expr: &Expr) -> Vec<Ident> {
    let mut found = Vec::new();
    walk_expr(&mut expr.clone(), &mut found);
    found
}

/// Calls `found` on every word that a pattern may bind. Constants and unit variants look the same.
pub fn each_binding(pattern: &mut Pat, found: &mut impl FnMut(&mut PatIdent)) {
    struct Bindings<'a, F>(&'a mut F);

    impl<F: FnMut(&mut PatIdent)> VisitMut for Bindings<'_, F> {
        fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
            if binding.ident != "None" {
                self.0(binding);
            }
            visit_mut::visit_pat_ident_mut(self, binding);
        }

        fn visit_expr_mut(&mut self, _: &mut Expr) {}
    }

    Bindings(found).visit_pat_mut(pattern);
}

pub fn bound_by(pattern: &Pat) -> Vec<PatIdent> {
    let (mut found, mut names) = (Vec::new(), HashSet::new());
    each_binding(&mut pattern.clone(), &mut |binding| {
        found.extend(names.insert(name_of(&binding.ident)).then(|| binding.clone()))
    });
    found
}

/// What the `let`s of an `if` or a `while` bind.
pub fn bound_by_condition(condition: &Expr) -> Vec<PatIdent> {
    let bound = |part: &Expr| if let Expr::Let(test) = part { bound_by(&test.pat) } else { Vec::new() };
    conjuncts(condition).into_iter().flat_map(bound).collect()
}

pub fn bound_by_statement(statement: &Stmt) -> Vec<PatIdent> {
    match statement {
        Stmt::Local(local) => bound_by(&local.pat),
        _ => Vec::new(),
    }
}

pub struct Walker<'a, O> {
    scope: Scope<'a>,
    observer: &'a mut O,
    /// Nothing uses the value of the next expression that is visited.
    discards_next: bool,
}

impl<O: Observer> Walker<'_, O> {
    fn scoped(&mut self, inside: impl FnOnce(&mut Self)) {
        let outside = (self.scope.mark(), self.scope.in_closure);
        inside(self);
        self.scope.forget_since(outside.0);
        self.scope.in_closure = outside.1;
    }

    fn value(&mut self, expr: &mut Expr, is_discarded: bool) {
        self.discards_next = is_discarded;
        self.visit_expr_mut(expr);
    }

    fn condition(&mut self, expr: &mut Expr) {
        let outside = std::mem::replace(&mut self.scope.in_condition, true);
        self.visit_expr_mut(expr);
        self.scope.in_condition = outside;
    }

    fn block(&mut self, block: &mut Block, is_discarded: bool) {
        let count = block.stmts.len();
        self.scoped(|this| {
            for (at, statement) in block.stmts.iter_mut().enumerate() {
                match statement {
                    Stmt::Expr(expr, None) => this.value(expr, is_discarded || at + 1 < count),
                    _ => this.visit_stmt_mut(statement),
                }
            }
        });
    }

    fn body(&mut self, label: Option<&Label>, loops: usize, body: &mut Block, is_discarded: bool) {
        let outside = self.scope.labels.len();
        self.scope.labels.extend(label.map(|label| label.name.clone()));
        self.scope.loops += loops;
        self.block(body, is_discarded);
        self.scope.loops -= loops;
        self.scope.labels.truncate(outside);
    }

    pub fn bind(&mut self, pattern: &mut Pat) {
        each_binding(pattern, &mut |binding| self.scope.bind(binding));
        if let Pat::Guard(guarded) = pattern {
            self.condition(&mut guarded.guard);
        }
    }

    fn mention(&mut self, name: &Ident) {
        if self.scope.is_free(name) {
            self.observer.mention(name);
        }
    }

    fn macro_list(&mut self, call: &Macro, list: Vec<&mut Expr>) {
        let variable = |expr: &Expr| Place::of(expr).and_then(|place| place.variable().cloned());
        let mut captures: Vec<Ident> = Vec::new();
        let mut named = Vec::new();
        for (position, argument) in list.into_iter().enumerate() {
            if self.observer.macro_argument(call, position, argument, &self.scope) {
                continue;
            }
            match argument {
                Expr::Assign(pair) if variable(&pair.left).is_some() => {
                    named.extend(variable(&pair.left));
                    self.visit_expr_mut(&mut pair.right);
                }
                // The macro may want an identifier here, so it must stay one.
                _ if !macro_call::is_standard(call) && variable(argument).is_some() => {
                    variable(argument).iter().for_each(|name| self.mention(name));
                }
                _ => match string_literal(argument).filter(|_| macro_call::may_be_format_string(call, position)) {
                    Some(format) => captures.extend(macro_call::captures(format)),
                    None => {
                        let shown = match &*argument {
                            Expr::Reference(reference) => &reference.expr,
                            other => other,
                        };
                        if let Some(place) = Place::of(shown)
                            .filter(|place| macro_call::is_standard(call) && self.scope.is_free(&place.root))
                        {
                            self.observer.formatted(&place, &self.scope);
                        }
                        self.visit_expr_mut(argument);
                    }
                },
            }
        }
        // A name on both sides is a named argument, and no variable.
        let lacks = |others: &[Ident], name| !others.iter().any(|other| same(other, name));
        for name in captures.iter().filter(|name| lacks(&named, name) && self.scope.is_free(name)) {
            self.observer.mention(name);
            self.observer.formatted(&name.clone().into(), &self.scope);
        }
        named.iter().filter(|name| lacks(&captures, name)).for_each(|name| self.mention(name));
    }
}

fn string_literal(expr: &Expr) -> Option<&syn::LitStr> {
    match expr {
        Expr::Lit(syn::ExprLit { lit: Lit::Str(text), .. }) => Some(text),
        Expr::Group(group) => string_literal(&group.expr),
        _ => None,
    }
}

impl<O: Observer> VisitMut for Walker<'_, O> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        let is_discarded = std::mem::take(&mut self.discards_next);
        self.scope.is_discarded = is_discarded;
        if self.observer.expr(expr, &self.scope) {
            return;
        }
        match expr {
            Expr::Path(path) if path.qself.is_none() => {
                path.path.get_ident().into_iter().for_each(|name| self.mention(name))
            }
            Expr::Let(test) => {
                self.visit_expr_mut(&mut test.expr);
                self.bind(&mut test.pat);
            }
            Expr::If(branch) => {
                self.scoped(|this| {
                    this.condition(&mut branch.cond);
                    this.block(&mut branch.then_branch, is_discarded);
                });
                branch.else_branch.iter_mut().for_each(|(_, otherwise)| self.value(otherwise, is_discarded));
            }
            Expr::Match(choice) => {
                self.condition(&mut choice.expr);
                for arm in &mut choice.arms {
                    self.scoped(|this| {
                        this.bind(&mut arm.pat);
                        this.value(&mut arm.body, is_discarded);
                    });
                }
            }
            Expr::While(repeat) => self.scoped(|this| {
                this.condition(&mut repeat.cond);
                this.body(repeat.label.as_ref(), 1, &mut repeat.body, true);
            }),
            Expr::ForLoop(each) => self.scoped(|this| {
                this.visit_expr_mut(&mut each.expr);
                this.bind(&mut each.pat);
                this.body(each.label.as_ref(), 1, &mut each.body, true);
            }),
            Expr::Loop(repeat) => self.body(repeat.label.as_ref(), 1, &mut repeat.body, true),
            Expr::Block(block) => self.body(block.label.as_ref(), 0, &mut block.block, is_discarded),
            Expr::Unsafe(block) => self.block(&mut block.block, is_discarded),
            Expr::Assign(assignment) if matches!(*assignment.left, Expr::Infer(_)) => {
                self.value(&mut assignment.right, true)
            }
            Expr::Closure(closure) => self.scoped(|this| {
                this.scope.in_closure = true;
                closure.inputs.iter_mut().for_each(|input| this.bind(input));
                this.visit_expr_mut(&mut closure.body);
            }),
            Expr::Verbatim(tokens) => {
                macro_call::possible_variables(tokens.clone()).iter().for_each(|name| self.mention(name))
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.block(block, false);
    }

    /// A block with no semicolon may be the end of a branch that has a value.
    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        match statement {
            Stmt::Expr(expr @ Expr::Block(_), None) => self.value(expr, false),
            Stmt::Expr(expr, _) => self.value(expr, true),
            _ => visit_mut::visit_stmt_mut(self, statement),
        }
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        match &mut local.init {
            Some(syn::LocalInit { expr, diverge: Some((_, otherwise)), .. }) => {
                self.condition(expr);
                self.value(otherwise, true);
            }
            Some(init) => self.value(&mut init.expr, matches!(local.pat, Pat::Wild(_))),
            None => {}
        }
        self.bind(&mut local.pat);
    }

    fn visit_stmt_macro_mut(&mut self, call: &mut syn::StmtMacro) {
        self.observer.statement_macro(&call.mac, &self.scope);
        self.visit_macro_mut(&mut call.mac);
    }

    fn visit_field_value_mut(&mut self, field: &mut FieldValue) {
        self.visit_expr_mut(&mut field.expr);
        if !matches!(field.expr, Expr::Path(_)) {
            field.colon_token.get_or_insert_default();
        }
    }

    /// Of all items, only a macro can see the variables around it.
    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Macro(definition) = item {
            macro_call::possible_variables(definition.mac.tokens.clone()).iter().for_each(|name| self.mention(name));
            self.observer.opaque(&mut definition.mac, &self.scope);
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        let mut arguments = Arguments::of(call);
        let before = arguments.tokens().map(|tokens| tokens.to_string());
        let was_in_macro = std::mem::replace(&mut self.scope.in_macro, true);
        self.scoped(|this| match &mut arguments {
            Arguments::List(list) => this.macro_list(call, list.iter_mut().collect()),
            Arguments::Repeat(parts) => this.macro_list(call, parts.iter_mut().collect()),
            Arguments::Match(parts) => {
                this.visit_expr_mut(&mut parts.0);
                this.bind(&mut parts.1);
                parts.2.iter_mut().for_each(|guard| this.visit_expr_mut(guard));
            }
            Arguments::Text => {}
            Arguments::Unknown => {
                macro_call::possible_variables(call.tokens.to_token_stream())
                    .iter()
                    .for_each(|name| this.mention(name));
                this.observer.opaque(call, &this.scope);
            }
        });
        self.scope.in_macro = was_in_macro;
        if let Some(after) = arguments.tokens().filter(|after| Some(after.to_string()) != before) {
            macro_call::replace_arguments(call, &arguments, after);
        }
    }

    fn visit_attribute_mut(&mut self, _: &mut syn::Attribute) {}
}
