//! Walks code while keeping track of the names that it binds, so that the others can be found or replaced.

use super::{Place, Scope, macro_call, macro_call::Arguments, name_of, same};
use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use std::borrow::BorrowMut;
use std::collections::HashSet;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, FieldValue, Item, Label, Lit, Local, Macro, Pat, PatIdent, Stmt};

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

impl Observer for &mut dyn FnMut(&mut Expr, &Scope) -> bool {
    fn expr(&mut self, expr: &mut Expr, scope: &Scope) -> bool {
        self(expr, scope)
    }

    /// It is shown as an expression, which can't be replaced.
    fn statement_macro(&mut self, call: &Macro, scope: &Scope) {
        self(&mut Expr::Macro(syn::ExprMacro { attrs: Vec::new(), mac: call.clone() }), scope);
    }
}

/// An expression, or some statements.
pub trait Code: ToOwned<Owned: BorrowMut<Self>> {
    fn accept(&mut self, walker: &mut impl VisitMut);
}

macro_rules! walkable {
    ($($type:ty: |$code:ident, $walker:ident| $visit:expr;)*) => {$(
        impl Code for $type {
            fn accept(&mut $code, $walker: &mut impl VisitMut) { $visit }
        }
    )*};
}

walkable! {
    Expr: |self, walker| walker.visit_expr_mut(self);
    Box<Expr>: |self, walker| walker.visit_expr_mut(self);
    Stmt: |self, walker| walker.visit_stmt_mut(self);
    [Stmt]: |self, walker| self.iter_mut().for_each(|statement| statement.accept(walker));
    Vec<Stmt>: |self, walker| self[..].accept(walker);
}

/// Walks code that begins in this scope.
pub fn walker<'a, O: Observer>(scope: &'a Scope, observer: &'a mut O) -> Walker<'a, O> {
    Walker { scope: scope.inner(), observer, discards_next: false }
}

pub fn walk_in(scope: &Scope, code: &mut (impl Code + ?Sized), observer: &mut impl Observer) {
    code.accept(&mut walker(scope, observer));
}

pub fn walk(code: &mut (impl Code + ?Sized), observer: &mut impl Observer) {
    walk_in(&Scope::default(), code, observer);
}

/// What an observer makes of code that it isn't to change.
pub fn observe<O: Observer + Default>(code: &(impl Code + ?Sized)) -> O {
    let mut observer = O::default();
    walk(code.to_owned().borrow_mut(), &mut observer);
    observer
}

/// Shows `visit` each expression before its parts. It returns whether to leave those out.
pub fn each_in(scope: &Scope, code: &mut (impl Code + ?Sized), mut visit: impl FnMut(&mut Expr, &Scope) -> bool) {
    walk_in(scope, code, &mut (&mut visit as &mut dyn FnMut(&mut Expr, &Scope) -> bool));
}

pub fn each(code: &mut (impl Code + ?Sized), visit: impl FnMut(&mut Expr, &Scope) -> bool) {
    each_in(&Scope::default(), code, visit);
}

/// The first thing that `look` finds in an expression.
pub fn find<T>(code: &(impl Code + ?Sized), mut look: impl FnMut(&mut Expr, &Scope) -> Option<T>) -> Option<T> {
    let mut found = None;
    each(code.to_owned().borrow_mut(), |expr, scope| {
        found = found.take().or_else(|| look(expr, scope));
        found.is_some()
    });
    found
}

/// Whether the jumps and awaits in it are its own.
pub fn is_body_of_its_own(expr: &Expr) -> bool {
    matches!(expr, Expr::Closure(_) | Expr::Async(_) | Expr::Const(_))
}

pub fn moves_its_captures(expr: &Expr) -> bool {
    matches!(expr, Expr::Closure(it) if it.capture.is_some()) || matches!(expr, Expr::Async(it) if it.capture.is_some())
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

pub fn has_index(expr: &Expr) -> bool {
    find(expr, |part, _| matches!(part, Expr::Index(_)).then_some(())).is_some()
}

/// The name of the function or the method that `expr` calls.
pub fn callee(expr: &Expr) -> Option<String> {
    match expr {
        Expr::MethodCall(call) => Some(name_of(&call.method)),
        Expr::Call(call) => match &*call.func {
            Expr::Path(path) => path.path.segments.last().map(|last| name_of(&last.ident)),
            _ => None,
        },
        _ => None,
    }
}

/// The names that the code takes from outside.
pub fn free_in(code: &(impl Code + ?Sized)) -> Vec<Ident> {
    observe(code)
}

pub fn mentions(code: &(impl Code + ?Sized), name: &Ident) -> bool {
    free_in(code).iter().any(|other| same(other, name))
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

/// The `let`s of an `if` or a `while`.
pub fn tests(condition: &Expr) -> impl Iterator<Item = &syn::ExprLet> {
    conjuncts(condition).into_iter().filter_map(|part| if let Expr::Let(test) = part { Some(test) } else { None })
}

pub fn bound_by_condition(condition: &Expr) -> Vec<PatIdent> {
    tests(condition).flat_map(|test| bound_by(&test.pat)).collect()
}

pub fn binds(statement: &Stmt, name: &Ident) -> bool {
    bound_by_statement(statement).iter().any(|binding| same(&binding.ident, name))
}

pub fn bound_by_statement(statement: &Stmt) -> Vec<PatIdent> {
    if let Stmt::Local(local) = statement { bound_by(&local.pat) } else { Vec::new() }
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

    fn mention_all(&mut self, tokens: &TokenStream) {
        macro_call::possible_variables(tokens.clone()).iter().for_each(|name| self.mention(name));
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
                        let shown = if let Expr::Reference(it) = &*argument { &it.expr } else { &*argument };
                        let shown =
                            Place::of(shown).filter(|it| macro_call::is_standard(call) && self.scope.is_free(&it.root));
                        shown.iter().for_each(|place| self.observer.formatted(place, &self.scope));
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
            Expr::Path(it) if it.qself.is_none() => it.path.get_ident().iter().for_each(|name| self.mention(name)),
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
            Expr::Async(block) => self.scoped(|this| {
                this.scope.in_closure = true;
                this.block(&mut block.block, false);
            }),
            Expr::Verbatim(tokens) => self.mention_all(tokens),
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
        self.scope.is_discarded = true;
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
            self.mention_all(&definition.mac.tokens);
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
                this.mention_all(&call.tokens);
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
