//! Refusals that the compiler decides. Each is a call whose bound fails, with the message, if its subject is changed.

use super::rewrite::Rewrite;
use super::{Expansion, environment};
use crate::analyze::channels;
use crate::analyze::refusal::{Doubt, Refusal, Subject};
use crate::syntax::ident::hidden;
use crate::syntax::names;
use proc_macro2::{Ident, TokenStream};
use quote::{quote, quote_spanned};

/// `access` is the runtime's `Access`, of the subject.
pub fn check(Refusal { message, advice, from, to }: &Refusal, access: &TokenStream) -> TokenStream {
    let [message, advice] = [message, advice].map(|text| text.replace('{', "{{").replace('}', "}}"));
    // With the user's own spans, the error isn't said to come from a macro.
    let (start, end) = (quote_spanned!(*from=> &), Ident::new("__mode", *to));
    quote_spanned! {hidden(*from)=>
        #[allow(unreachable_code, unused, non_local_definitions, clippy::all, clippy::pedantic)]
        if false {
            #[diagnostic::on_unimplemented(message = #message, label = "refused", note = #advice)]
            trait Exact {}
            #[diagnostic::do_not_recommend]
            impl Exact for __rt::Read {}
            // With only one, the compiler would choose it.
            #[diagnostic::do_not_recommend]
            impl Exact for i64 {}
            let #end = (#access).0;
            let _: &dyn Exact = #start #end;
        }
    }
}

impl Expansion<'_> {
    /// Those about what is set up before the header is evaluated.
    pub fn doubts_before_header(&self) -> TokenStream {
        let each = self.doubts.iter().filter_map(|Doubt { subject, refusal }| {
            let span = hidden(refusal.from);
            let access = match subject {
                Subject::Channel(place) => {
                    let kind = channels::kind_of(place, span);
                    quote_spanned!(span=> #kind.access())
                }
                Subject::Shared(place) => quote_spanned!(span=> (&&__rt::Witness::of(&#place)).__if_shared()),
                _ => return None,
            };
            Some(check(refusal, &access))
        });
        each.collect()
    }

    /// Those about `__items`. They are in code that can't be reached, so the borrow checker passes over them.
    pub fn doubts_after_header(&self) -> TokenStream {
        let each = self.doubts.iter().filter_map(|Doubt { subject, refusal }| {
            let span = hidden(refusal.from);
            let access = match subject {
                Subject::MovedIntoHeader => quote_spanned!(span=> __rt::Access::<__rt::Changed>(0)),
                Subject::InHeader(place) => {
                    let (mut copy, spy) = (self.written_header?.clone(), super::rewrite::reference(place));
                    names::walk_expr(&mut copy, &mut Rewrite::to_references([place.clone()]));
                    quote_spanned! {span=> {
                        let mut #spy = __rt::Spy::on(&#place, __rt::Access(0));
                        __rt::has_the_items_of(&__items, #copy);
                        __rt::Spy::access(&#spy)
                    }}
                }
                _ => return None,
            };
            let access =
                quote_spanned!(span=> { __rt::impossible(); (&&__rt::Witness::of(&__items)).__unless_inert(#access) });
            Some(check(refusal, &access))
        });
        each.collect()
    }

    /// Those about the variables of the loop's pattern.
    pub fn doubts_in_body(&self) -> TokenStream {
        let each = self.doubts.iter().filter_map(|Doubt { subject, refusal }| {
            let (Subject::Element(name), span) = (subject, hidden(refusal.from)) else { return None };
            let changed = quote_spanned!(span=> __rt::Access::<__rt::Changed>(0));
            Some(check(refusal, &quote_spanned!(span=> (&&__rt::Witness::of(&#name)).__at_most(#changed))))
        });
        each.collect()
    }

    /// Those about the loans of the outermost loop, and the variables that stages share.
    pub fn doubts_about_loans(&self) -> TokenStream {
        let each = self.doubts.iter().filter_map(|Doubt { subject, refusal }| {
            let at = match subject {
                Subject::Loan(at) => at,
                Subject::Viewed(nth) => return Some(check(refusal, &environment::mode(*nth, refusal.from))),
                _ => return None,
            };
            let lent =
                environment::lent(0, self.loans[..*at].iter().filter(|loan| loan.level == 0).count(), refusal.from);
            Some(check(refusal, &quote!(#lent.access())))
        });
        each.collect()
    }
}
