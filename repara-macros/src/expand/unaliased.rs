//! Has a farm read outer variables through the runtime's `unaliased` table, so that its loops are vectorized. Both ways
//! lead to the same variable, so a use that is left as it is written is only slower.
//!
//! `heat[at] * self.gain` becomes `__shared0[at] * (*__shared1)`, after a `let` of each.

use super::{Expansion, nth_local};
use crate::analyze::{Declared, Known, MadeOf, Segment, Surroundings, loans::Loan};
use crate::environment;
use crate::parse::{Header, Stream};
use crate::rewrite::totals::Total;
use crate::syntax::{Place, Scope, Uses, has_word, hidden, is_capitalized, names, same};
use proc_macro2::TokenStream;
use quote::quote;
use syn::{Expr, Stmt, Type};

/// The runtime's table has this many entries.
const MOST_VARIABLES: usize = 12;

pub struct Shared {
    place: Place,
    /// The variable is a `&`, which is passed as it is. Any other place is borrowed.
    is_reference: bool,
    /// Each farm that uses it, with the part that it names.
    uses: Vec<(usize, Place)>,
}

/// An outer item's variables are used by other threads during its poll, and an async loop's polls are its task's.
/// Clippy is shown the variables as they are written, since it passes over an expression that a macro has changed.
fn has_table(stream: &Stream) -> bool {
    stream.depth() == 0 && !stream.awaits && std::env::var_os("CLIPPY_ARGS").is_none()
}

fn is_reference(variable: &Declared) -> bool {
    match (variable.ty.as_deref(), &variable.origin) {
        (Some(Type::Reference(reference)), _) => reference.mutability.is_none(),
        (None, MadeOf::Value(value, _)) => {
            variable.is_whole() && matches!(&**value, Expr::Reference(it) if it.mutability.is_none())
        }
        _ => variable.text == "self" && variable.known == Known::NoMutableReference,
    }
}

pub fn find(
    stream: &Stream,
    segments: &mut [Segment],
    (loans, totals): (&[Loan], &[Total]),
    around: &Surroundings,
) -> Vec<Shared> {
    let mut changed = Vec::from_iter(stream.farms().flat_map(|(_, farm)| farm.locals()));
    changed
        .extend(loans.iter().map(|loan| loan.place.clone()).chain(totals.iter().map(|it| it.reduction.place.clone())));
    let (mut uses, mut maybe_bound) = (Vec::new(), Vec::new());
    for segment in segments.iter_mut().filter(|_| has_table(stream)) {
        let mut found = Uses::default();
        segment.walk(&mut found);
        maybe_bound.extend(found.maybe_bound);
        // An item that waits for a device would keep its references beyond the table's call.
        let farm = stream.stages[segment.stage].attr.farm.as_ref();
        if farm.is_some_and(|farm| !farm.takes_its_variables() && farm.gpu.is_none()) {
            uses.extend(found.found.into_iter().map(|used| (segment.stage, used)));
        }
    }
    let mut all: Vec<Shared> = Vec::new();
    for (stage, used) in &uses {
        let (root, holders) =
            (&used.place.root, uses.iter().map(|(_, other)| &other.place).filter(|it| it.holds(&used.place)));
        let Some((_, variable)) = around.find(root).filter(|_| !is_capitalized(root)) else { continue };
        let is_reference = is_reference(variable);
        let place = if is_reference {
            root.clone().into()
        } else {
            holders.min_by_key(|it| it.to_string().len()).unwrap_or(&used.place).clone()
        };
        let may_change = |(_, other): &(usize, crate::syntax::Use)| {
            other.place.bare().overlaps(&place) && other.action.seems_to_change()
        };
        let is_excluded = used.place.is_dereferenced() && !is_reference
            || maybe_bound.iter().any(|name| same(name, root))
            || changed.iter().any(|other| other.bare().overlaps(&place))
            || uses.iter().any(may_change);
        match all.iter().position(|known| known.place == place) {
            _ if is_excluded => {}
            Some(at) => all[at].uses.push((*stage, used.place.clone())),
            None if all.len() < MOST_VARIABLES => {
                all.push(Shared { place, is_reference, uses: vec![(*stage, used.place.clone())] })
            }
            None => {}
        }
    }
    all
}

impl Expansion<'_> {
    /// The entry of the `nth` variable that is lent: first to the outermost loop's stages, and then for the farms' writes.
    pub fn entry_of_loan(&self, nth: usize) -> Option<usize> {
        Some(self.shared.len() + nth).filter(|&entry| entry < MOST_VARIABLES && has_table(self.stream))
    }

    /// The tuple of the variables of the `nth` farm that has writes.
    pub fn written_through(&self, table: &TokenStream, nth: usize) -> TokenStream {
        let first = self.loans.len() + self.writes[..nth].iter().map(|it| it.writes.variables.len()).sum::<usize>();
        let each = (0..self.writes[nth].writes.variables.len()).map(|own| {
            let (target, index) = (environment::target(nth, self.span), syn::Index::from(own));
            let variable = code!(self.span=> #target.variables.#index);
            self.entry_of_loan(first + own)
                .map_or(variable.clone(), |entry| code!(self.span=> #table.get(#entry, #variable)))
        });
        quote!((#(#each,)*))
    }

    /// The tuple for the environment.
    pub fn declare_unaliased(&self) -> TokenStream {
        let shared = self.shared.iter().map(|Shared { place, is_reference, .. }| match is_reference {
            true => quote!(#place),
            false => code!(place.root=> &#place),
        });
        let lent = (0..self.loans.len()).map(|nth| super::lend::name(0, nth, self.span));
        let written = self.writes.iter().flat_map(|farm| (0..farm.writes.variables.len()).map(|nth| farm.loan(nth)));
        let lent = lent.chain(written).zip(0..).filter(|&(_, nth)| self.entry_of_loan(nth).is_some());
        let mut all = Vec::from_iter(shared.chain(lent.map(|(lent, _)| quote!(#lent))));
        all.resize(if all.is_empty() { 0 } else { MOST_VARIABLES }, quote!(()));
        quote!((#(#all,)*))
    }

    /// Whether a call for each poll is worth its time.
    pub fn has_loop_in_a_farm(&self) -> bool {
        let has_loop = |statement: &Stmt| {
            has_word(statement, "for loop while")
                || names::find(statement, |it, _| matches!(it, Expr::Closure(_)).then_some(())).is_some()
        };
        has_table(self.stream)
            && self.stream.farms().any(|(at, _)| self.stream.stages[at].statements.iter().any(has_loop))
    }

    /// Whether no variable of the item can borrow from another, or from a temporary, at the end of the source.
    pub fn is_source_plain(&self) -> bool {
        let (Header::For { pattern, .. }, statements) = (&self.stream.header, &self.stream.stages[0].statements[..])
        else {
            return false;
        };
        let bound = names::bound_by(pattern).into_iter().chain(statements.iter().flat_map(names::bound_by_statement));
        let bound = Vec::from_iter(bound.map(|binding| binding.ident));
        let may_borrow = |expr: &mut Expr, _: &Scope| match expr {
            Expr::MethodCall(call) => {
                bound.iter().any(|name| has_word(&call.receiver, &name.to_string())).then_some(())
            }
            Expr::Closure(_) | Expr::Async(_) | Expr::Reference(_) | Expr::RawAddr(_) | Expr::Verbatim(_) => Some(()),
            _ => None,
        };
        self.buffers.is_empty()
            && !has_word(&quote!(#pattern #(#statements)*), "ref !")
            && names::find(statements, may_borrow).is_none()
    }

    /// Rewrites a farm's statements, and returns what must come before them.
    pub fn read_through(&self, table: &TokenStream, stage: usize, statements: &mut [Stmt]) -> TokenStream {
        let own =
            Vec::from_iter(self.shared.iter().enumerate().filter(|(_, it)| it.uses.iter().any(|(at, _)| *at == stage)));
        names::each(statements, |expr, scope| {
            let entry_of = |expr: &Expr| own.iter().find(|(_, it)| scope.refers_to(expr, &it.place));
            let is_borrowed_reference =
                matches!(expr, Expr::Reference(it) if entry_of(&it.expr).is_some_and(|(_, it)| it.is_reference));
            // A deferred write outlives the poll.
            let is_write = matches!(expr, Expr::Closure(it) if has_word(&it.inputs, "__variables"));
            if scope.in_macro || is_write || names::moves_its_captures(expr) || is_borrowed_reference {
                return true;
            }
            let Some(&(nth, shared)) = entry_of(expr) else { return false };
            let span = hidden(Place::of(expr).map_or(self.span, |place| place.root.span()));
            let name = crate::syntax::relocated(&nth_local("shared", nth), span);
            *expr = Expr::Verbatim(if shared.is_reference { quote!(#name) } else { code!(span=> (*#name)) });
            true
        });
        let each = own.iter().map(|&(nth, shared)| {
            let (name, variable) = (nth_local("shared", nth), environment::unaliased(Some(nth), self.span));
            let places = shared.uses.iter().filter(|(at, _)| *at == stage).map(|(_, place)| place);
            code! {self.span=>
                // The iteration still borrows what it names, so that must be `Sync`.
                #[allow(unreachable_code, clippy::all, clippy::pedantic)]
                if false { #(__rt::consume(&#places);)* }
                #[allow(unused_variables)]
                let #name = unsafe { #table.get(#nth, #variable) };
            }
        });
        each.collect()
    }
}
