//! Sets up a stream's buffers, and has each iteration take them, hand them on and give them back.

use super::iteration::Frame;
use super::{Expansion, list, nth_local};
use crate::analyze::{buffers::Buffer, buffers::Carry};
use crate::syntax::hidden;
use proc_macro2::TokenStream;

impl Expansion<'_> {
    /// Those of the outermost loop. An inner loop's are cloned.
    fn own_buffers(&self) -> impl DoubleEndedIterator<Item = (usize, &Buffer)> {
        self.buffers.iter().enumerate().filter(|(_, buffer)| buffer.inner.is_none())
    }

    pub fn declare_buffers(&self) -> TokenStream {
        let each = self.own_buffers().map(|(_, Buffer { name, carry, is_proven, is_given_back, .. })| {
            let span = hidden(name.span());
            let carry = match carry {
                Carry::Everything => code!(span=> Everything),
                Carry::Length => code!(span=> Length),
                Carry::Nothing => code!(span=> Nothing),
                Carry::Emptied => code!(span=> Emptied(|__buffer| __buffer.clear())),
            };
            let make = if *is_given_back {
                code!(span=> given_back(&mut #name, __measures, __rt::Carry::#carry, __is_proven))
            } else {
                code!(span=> new(&#name, __measures, __rt::Carry::#carry, __is_proven))
            };
            code! {span=> {
                let (__measures, __is_proven) = ((&&__rt::Witness::of(&#name)).__measures(), #is_proven);
                __rt::Buffer::#make
            }}
        });
        list(self.span, each)
    }

    /// A buffer is declared outside the loop that runs once, so that a `continue` can still give it back. The macro reaches
    /// it where the user has bound its name again.
    pub fn frame_buffers(&self, frame: &mut Frame) {
        for (nth, Buffer { name, is_given_back, .. }) in self.own_buffers() {
            let (span, [lease, frozen, reach]) =
                (hidden(name.span()), ["lease", "frozen", "buffer"].map(|stem| nth_local(stem, nth)));
            let rest = (0..nth).fold(code!(span=> __input.spares()), |rest, _| code!(span=> (#rest).1));
            frame.before.extend(code! {span=>
                #[allow(unused_mut)]
                let mut #lease = #rest.0;
                #[allow(unused_mut, unused_assignments)]
                let (mut #name, mut #frozen) = unsafe { #lease.take() };
                #[allow(unused_macros)]
                macro_rules! #reach { () => { &#name } }
            });
            // The borrow checker thinks that a later stage's `continue` may come back here, with the buffer still frozen.
            frame
                .start
                .extend(code!(span=> #[allow(unused_assignments)] { #frozen = ::core::default::Default::default(); }));
            frame.after.extend(code!(span=> __rt::consume(#frozen); unsafe { #lease.give(#name) };));
            frame.on_leaving.extend(is_given_back.then(|| code!(span=> unsafe { #lease.leave(&#name) };)));
        }
    }

    /// Comes before a cut of the outermost loop that may be the item's first.
    pub fn hand_buffers_on(&self) -> TokenStream {
        let each = self.own_buffers().map(|(nth, buffer)| {
            let [lease, frozen, reach] = ["lease", "frozen", "buffer"].map(|stem| nth_local(stem, nth));
            code!(buffer.name=> #frozen = unsafe { #lease.hand_on(__step, #reach!()) };)
        });
        each.collect()
    }
}
