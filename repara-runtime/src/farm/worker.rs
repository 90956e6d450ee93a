use super::Parcel;
use super::router::Router;
use crate::flow::Flow;
use crate::halt::Halt;
use crate::queue::Sender;

pub(super) struct Worker<'a, W, P, L, O, X> {
    pub work: &'a W,
    pub routed: &'a mut P,
    pub locals: &'a mut L,
    pub output: Sender<Parcel<Option<O>>>,
    pub halt: &'a Halt<X>,
}

impl<W, P, L, O, X> Worker<'_, W, P, L, O, X> {
    pub fn run<I, R, J>(self, jobs: J)
    where
        R: Router<I, Part = P>,
        J: Iterator<Item = Parcel<R::Job>>,
        W: Fn(R::Job, &mut P, &mut L) -> Flow<O, X>,
    {
        let Self { work, routed, locals, mut output, halt } = self;
        for Parcel { number, turn, content } in jobs {
            let content = halt.attempt(
                number,
                #[inline(always)]
                || {
                    if halt.has_cut(number) {
                        R::discard(content, routed);
                        return Flow::Skip;
                    }
                    work(content, routed, locals)
                        .and_then(|item| if turn.is_of_copy() { Flow::Skip } else { Flow::Next(item) })
                },
            );
            // Later items wait for a turn even if nothing came of it.
            if content.is_some() || turn.is_awaited() {
                output.send(Parcel { number, turn, content });
            }
        }
    }
}
