//! Takes a statement that writes to outer variables apart: into the operands, which need none of them, and the rest.
//!
//! `*counts.entry(key(word)).or_default() += n` has the operands `n` and `key(word)`, and the rest is
//! `*counts.entry(__operand1).or_default() += __operand0`. What is evaluated lazily, or only sometimes, stays in the rest.

use crate::syntax::{
    How, Place, Scope, Use, Uses, callee, has_word, is_among, local, macro_call, names, same, spelling,
};
use proc_macro2::Ident;
use quote::ToTokens;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{BinOp, Expr, Token};

/// The methods by which a standard collection keeps its argument, which so can't borrow from the item.
const KEEPING: &str = "entry insert or_insert push push_back push_front";
/// Those that only show their receiver in another form.
const VIEWS: &str = "as_bytes as_ref as_slice as_str";

pub struct Operand {
    pub name: Ident,
    pub value: Expr,
    pub role: Role,
    /// A call that tells the compiler what types this operand and the next ones are to have.
    pub probe: Option<Expr>,
}

#[derive(Clone, PartialEq)]
pub enum Role {
    /// It is passed on by value.
    Passed,
    /// The same, to a method that would keep it if this place were a standard collection.
    Offered(Place),
    /// It is assigned, and so outlives the item.
    Assigned,
    /// The statement looks at a place, and the operand is a reference to that.
    Inspected,
}

pub struct Parts {
    /// In the order of their evaluation.
    pub operands: Vec<Operand>,
    pub rest: Expr,
    /// The uses of other variables that are left in the rest.
    pub captures: Vec<Use>,
}

/// Whether code in this scope uses one of the `written` places.
pub fn depends(expr: &Expr, scope: &Scope, written: &[Place]) -> bool {
    Uses::of(expr).iter().any(|used| is_written(used, scope, written))
}

pub fn is_written(used: &Use, scope: &Scope, written: &[Place]) -> bool {
    scope.is_free(&used.place.root) && written.iter().any(|place| place.holds(&used.place))
}

pub fn take_apart(statement: &Expr, scope: &Scope, written: &[Place]) -> Parts {
    let take = |is_lazy| {
        let (mut splitter, mut rest) = (Splitter { scope, written, operands: Vec::new(), is_lazy }, statement.clone());
        splitter.descend(&mut rest);
        let is_operand = |used: &Use| splitter.operands.iter().any(|it| same(&it.name, &used.place.root));
        let mut captures = Uses::of(&rest);
        captures.retain(|used| !is_written(used, scope, written) && !is_operand(used));
        Parts { operands: splitter.operands, rest, captures }
    };
    let parts = take(false);
    if may_reorder_a_change(statement, &parts, scope) { take(true) } else { parts }
}

/// Operands are computed before the rest. And which side of a `+=` comes first depends on its types.
fn may_reorder_a_change(statement: &Expr, parts: &Parts, scope: &Scope) -> bool {
    let may_change = |used: &Use| {
        scope.mutability(&used.place.root) == Some(true) && !used.how.seems_to_read() && !used.how.is_by_value()
    };
    let meet = |one: &[Use], other: &[Use]| {
        one.iter().any(|own| may_change(own) && other.iter().any(|used| same(&used.place.root, &own.place.root)))
    };
    let in_operands = Vec::from_iter(parts.operands.iter().flat_map(|operand| Uses::of(&operand.value)));
    let sides = match statement {
        Expr::Binary(both) => [Uses::of(&both.left), Uses::of(&both.right)],
        _ => Default::default(),
    };
    meet(&in_operands, &parts.captures) || meet(&sides[0], &sides[1]) || meet(&sides[1], &sides[0])
}

struct Splitter<'a> {
    scope: &'a Scope<'a>,
    written: &'a [Place],
    operands: Vec<Operand>,
    /// The walk has passed a `?`.
    is_lazy: bool,
}

impl Splitter<'_> {
    /// `expr` uses a written place.
    fn descend(&mut self, expr: &mut Expr) {
        let mut probed = None;
        match expr {
            Expr::MethodCall(call) => {
                let keeper = root_of(&call.receiver).filter(|_| has_word(&call.method, KEEPING));
                self.part(&mut call.receiver, &Role::Inspected);
                probed = Some(self.operands.len());
                let role = keeper.map_or(Role::Passed, Role::Offered);
                call.args.iter_mut().for_each(|argument| self.part(argument, &role));
            }
            Expr::Call(call) => {
                self.part(&mut call.func, &Role::Inspected);
                probed = Some(self.operands.len());
                call.args.iter_mut().for_each(|argument| self.part(argument, &Role::Passed));
            }
            Expr::Assign(assignment) => {
                let first = self.operands.len();
                self.part(&mut assignment.right, &Role::Assigned);
                let on_the_right = self.operands.len();
                self.descend(&mut assignment.left);
                probed = (self.operands.len() == on_the_right).then_some(first);
            }
            Expr::Binary(both) if names::is_update(both.op) => {
                self.part(&mut both.right, &Role::Passed);
                self.descend(&mut both.left);
            }
            Expr::Binary(both) => {
                let is_compared = is_among(&spelling(&both.op), "== != < <= > >=");
                let role = if is_compared { Role::Inspected } else { Role::Passed };
                self.part(&mut both.left, &role);
                if !matches!(both.op, BinOp::And(_) | BinOp::Or(_)) {
                    self.part(&mut both.right, &role);
                }
            }
            Expr::Index(element) => {
                self.part(&mut element.expr, &Role::Inspected);
                self.part(&mut element.index, &Role::Passed);
            }
            Expr::Try(question) => {
                self.descend(&mut question.expr);
                self.is_lazy = true;
            }
            Expr::Macro(call) if macro_call::writes(&call.mac) => self.formatted(&mut call.mac),
            Expr::If(syn::ExprIf { cond: inner, .. })
            | Expr::Match(syn::ExprMatch { expr: inner, .. })
            | Expr::Let(syn::ExprLet { expr: inner, .. })
            | Expr::Field(syn::ExprField { base: inner, .. })
            | Expr::Paren(syn::ExprParen { expr: inner, .. })
            | Expr::Cast(syn::ExprCast { expr: inner, .. })
            | Expr::Unary(syn::ExprUnary { expr: inner, .. })
            | Expr::Reference(syn::ExprReference { expr: inner, .. }) => self.descend(inner),
            _ => {}
        }
        // A closure's parameters need their types at once, and a borrowed operand's type isn't its parameter's.
        let is_open = |part: &mut Expr, _: &Scope| match &*part {
            Expr::Closure(_) => Some(()),
            Expr::Reference(syn::ExprReference { expr, .. })
            | Expr::MethodCall(syn::ExprMethodCall { receiver: expr, .. }) => {
                self.operands[probed?..].iter().any(|it| Place::from(it.name.clone()).is(expr)).then_some(())
            }
            _ => None,
        };
        if let Some(first) = probed.filter(|&first| first < self.operands.len() && names::find(expr, is_open).is_none())
        {
            self.operands[first].probe.get_or_insert_with(|| expr.clone());
        }
    }

    fn part(&mut self, expr: &mut Expr, role: &Role) {
        if depends(expr, self.scope, self.written) {
            return self.descend(expr);
        }
        let is_made =
            matches!(expr, Expr::Call(_)) && callee(expr).is_some_and(|it| it.starts_with(char::is_uppercase));
        match expr {
            _ if self.is_lazy => {}
            Expr::Lit(_) | Expr::Closure(_) => {}
            // A variable that is only looked at is captured.
            Expr::Path(_) if *role == Role::Inspected => {}
            Expr::Path(path) if path.path.get_ident().is_none_or(crate::syntax::is_capitalized) => {}
            _ if *role == Role::Inspected && is_in_memory(expr) => {
                let name = self.add(parsed!(expr=> &#expr), Role::Inspected);
                *expr = parsed!(name=> (*#name));
            }
            // A temporary is kept alive.
            Expr::Reference(borrow) if !is_in_memory(&borrow.expr) => self.part(&mut borrow.expr, &Role::Passed),
            Expr::MethodCall(call) if has_word(&call.method, VIEWS) && !is_in_memory(&call.receiver) => {
                self.part(&mut call.receiver, &Role::Passed)
            }
            // The type of each of its parts tells whether that borrows.
            Expr::Call(syn::ExprCall { args: parts, .. }) if is_made => self.parts(parts, role),
            Expr::Tuple(syn::ExprTuple { elems: parts, .. }) | Expr::Array(syn::ExprArray { elems: parts, .. }) => {
                self.parts(parts, role)
            }
            Expr::Struct(record) if record.rest.is_none() => {
                for field in &mut record.fields {
                    field.colon_token.get_or_insert_default();
                    self.part(&mut field.expr, &by_value(role));
                }
            }
            _ => {
                let name = self.add(expr.clone(), by_value(role));
                *expr = syn::parse_quote!(#name);
            }
        }
    }

    fn parts(&mut self, parts: &mut Punctuated<Expr, Token![,]>, role: &Role) {
        parts.iter_mut().for_each(|part| self.part(part, &by_value(role)));
    }

    /// The text of a `write!` is its operand.
    fn formatted(&mut self, call: &mut syn::Macro) {
        let macro_call::Arguments::List(list) = macro_call::Arguments::of(call) else { return };
        let (mut arguments, span) = (list.into_iter(), call.bang_token.span);
        let (Some(mut output), name, shown) = (arguments.next(), &call.path, Vec::from_iter(arguments)) else { return };
        let text =
            parsed!(span=> { let mut __written = __rt::Text::default(); #name!(__written #(, #shown)*); __written });
        if !self.is_lazy && !depends(&text, self.scope, self.written) {
            self.descend(&mut output);
            let text = self.add(text, Role::Passed);
            *call = parsed!(span=> ::core::write!(#output, "{}", #text));
        }
    }

    fn add(&mut self, value: Expr, role: Role) -> Ident {
        let name = local(&format!("__operand{}", self.operands.len()), value.span());
        self.operands.push(Operand { name: name.clone(), value, role, probe: None });
        name
    }
}

fn by_value(role: &Role) -> Role {
    if *role == Role::Inspected { Role::Passed } else { role.clone() }
}

/// Whether it names a place, which can be borrowed but perhaps not moved.
fn is_in_memory(expr: &Expr) -> bool {
    match expr {
        Expr::Paren(inner) => is_in_memory(&inner.expr),
        Expr::Unary(inner) => matches!(inner.op, syn::UnOp::Deref(_)),
        _ => matches!(expr, Expr::Path(_) | Expr::Field(_) | Expr::Index(_)),
    }
}

/// The place that a chain of calls begins with.
fn root_of(receiver: &Expr) -> Option<Place> {
    match receiver {
        Expr::MethodCall(call) => root_of(&call.receiver),
        _ => Place::under(receiver),
    }
}

impl Parts {
    /// Whether the rest has a `?` of its own.
    pub fn may_fail(&self) -> bool {
        let is_try = |it: &mut Expr, scope: &Scope| (matches!(it, Expr::Try(_)) && !scope.in_closure).then_some(());
        names::find(&self.rest, is_try).is_some()
    }

    /// Whether the item would learn something from the rest: by a jump, or by a change to one of its variables.
    pub fn flows_back(&self, scope: &Scope) -> bool {
        let rest = self.rest.to_token_stream();
        let is_set = |used: &Use| used.how == How::Assigned && !scope.is_free(&used.place.root);
        has_word(&rest, "await bail break continue ensure return")
            || crate::syntax::has_unknown_macro(rest)
            || self.captures.iter().any(is_set)
    }
}
