//! What a loop or a statement seems to do with the variables from outside the loop. These are guesses from the syntax, which
//! only choose the attributes to try: the compiler has the last word.

use std::collections::BTreeSet;
use syn::visit::{self, Visit};
use syn::{BinOp, Expr, Member, Stmt};

const KEYED_METHODS: [&str; 5] = ["entry", "get_mut", "insert", "remove", "push"];
const COPYING_METHODS: [&str; 6] = ["clone", "to_owned", "to_string", "to_vec", "into", "as_str"];

#[derive(Default)]
pub struct Uses {
    /// The names that the loop binds, which are an item's own.
    bound: BTreeSet<String>,
    /// Outer variables that it adds to, each with its operator, as `reduce` writes them.
    pub totals: BTreeSet<(String, &'static str)>,
    pub keyed: Vec<Keyed>,
    /// Outer variables that it refills, or lends as `&mut`.
    pub refilled: BTreeSet<String>,
    pub awaits: bool,
    /// If so, its order shows.
    pub prints: bool,
}

/// An outer collection that is reached by one of the item's values.
#[derive(PartialEq)]
pub struct Keyed {
    pub state: String,
    pub key: String,
    /// As to `Windows`.
    pub is_push: bool,
}

impl Uses {
    pub fn of_loop(whole: &Expr) -> Self {
        struct Bindings(BTreeSet<String>);
        impl Visit<'_> for Bindings {
            fn visit_pat_ident(&mut self, binding: &syn::PatIdent) {
                self.0.insert(binding.ident.to_string());
                visit::visit_pat_ident(self, binding);
            }
        }
        let mut bindings = Bindings(BTreeSet::new());
        bindings.visit_expr(whole);
        let mut uses = Self { bound: bindings.0, ..Self::default() };
        uses.visit_expr(whole);
        uses
    }

    pub fn of_statement(statement: &Stmt, of_loop: &Self) -> Self {
        let mut uses = Self { bound: of_loop.bound.clone(), ..Self::default() };
        uses.visit_stmt(statement);
        uses
    }

    fn is_items(&self, place: &str) -> bool {
        place.split('.').next().is_some_and(|variable| self.bound.contains(variable))
    }

    fn outer(&self, expression: &Expr) -> Option<String> {
        place(expression).filter(|place| !self.is_items(place))
    }

    /// The item's value that an argument is, or borrows, or copies.
    fn key(&self, argument: &Expr) -> Option<String> {
        match argument {
            Expr::Reference(borrow) => self.key(&borrow.expr),
            Expr::Unary(unary) if matches!(unary.op, syn::UnOp::Deref(_)) => self.key(&unary.expr),
            Expr::MethodCall(call) if COPYING_METHODS.iter().any(|name| call.method == name) => {
                self.key(&call.receiver)
            }
            _ => place(argument).filter(|place| self.is_items(place)),
        }
    }

    fn note_keyed(&mut self, state: &Expr, argument: &Expr, is_push: bool) {
        let found = self.outer(state).zip(self.key(argument)).map(|(state, key)| Keyed { state, key, is_push });
        self.keyed.extend(found.filter(|found| !self.keyed.contains(found)));
    }
}

/// A variable, or a field of one.
fn place(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Path(path) => {
            Some(path.path.get_ident()?.to_string()).filter(|name| !name.starts_with(char::is_uppercase))
        }
        Expr::Field(field) => match &field.member {
            Member::Named(name) => Some(format!("{}.{name}", place(&field.base)?)),
            Member::Unnamed(index) => Some(format!("{}.{}", place(&field.base)?, index.index)),
        },
        _ => None,
    }
}

/// The operator of `x += ..` and its like.
fn compound(operator: &BinOp) -> Option<&'static str> {
    match operator {
        BinOp::AddAssign(_) => Some("+"),
        BinOp::MulAssign(_) => Some("*"),
        BinOp::BitAndAssign(_) => Some("&"),
        BinOp::BitOrAssign(_) => Some("|"),
        BinOp::BitXorAssign(_) => Some("^"),
        _ => None,
    }
}

/// The left operand and the operator of `x + ..`, `x.max(..)` and their like.
fn update(value: &Expr) -> Option<(&Expr, &'static str)> {
    match value {
        Expr::MethodCall(call) => Some((&*call.receiver, ["min", "max"].into_iter().find(|name| call.method == name)?)),
        Expr::Binary(binary) => match binary.op {
            BinOp::Add(_) => Some((&*binary.left, "+")),
            BinOp::Mul(_) => Some((&*binary.left, "*")),
            BinOp::And(_) => Some((&*binary.left, "&&")),
            BinOp::Or(_) => Some((&*binary.left, "||")),
            _ => None,
        },
        _ => None,
    }
}

impl Visit<'_> for Uses {
    fn visit_item(&mut self, _: &syn::Item) {}

    fn visit_macro(&mut self, call: &syn::Macro) {
        let name = call.path.segments.last().map(|word| word.ident.to_string()).unwrap_or_default();
        self.prints |= name.contains("print");
    }

    fn visit_expr(&mut self, expression: &Expr) {
        match expression {
            Expr::Await(_) => self.awaits = true,
            Expr::Reference(borrow) if borrow.mutability.is_some() => {
                let whole = if let Expr::Index(part) = &*borrow.expr { &part.expr } else { &borrow.expr };
                self.refilled.extend(self.outer(whole));
            }
            Expr::Binary(binary) => self.totals.extend(self.outer(&binary.left).zip(compound(&binary.op))),
            Expr::Assign(assignment) => {
                let own = update(&assignment.right).filter(|(operand, _)| place(operand) == place(&assignment.left));
                self.totals.extend(self.outer(&assignment.left).zip(own.map(|(_, operator)| operator)));
            }
            Expr::MethodCall(call) if call.method == "clear" || call.method == "fill" => {
                self.refilled.extend(self.outer(&call.receiver));
            }
            Expr::MethodCall(call) if KEYED_METHODS.iter().any(|name| call.method == name) => {
                let is_push = call.method == "push";
                let key = call.args.first().filter(|_| !is_push || call.args.len() > 1);
                key.into_iter().for_each(|key| self.note_keyed(&call.receiver, key, is_push));
            }
            // A function that is given a collection, and perhaps its key.
            Expr::Call(call) => {
                for argument in &call.args {
                    if let Expr::Reference(syn::ExprReference { mutability: Some(_), expr: state, .. }) = argument {
                        call.args.iter().for_each(|key| self.note_keyed(state, key, false));
                    }
                }
            }
            _ => {}
        }
        visit::visit_expr(self, expression);
    }
}
