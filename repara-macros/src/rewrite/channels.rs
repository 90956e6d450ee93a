//! Rewrites the source's waits on a channel, and its polls. The runtime's `channel` module says what they then do.

use crate::analyze::{Facts, Leads, Surroundings, channels, channels::kind_of};
use crate::parse::{Header, Stream, forks, is_stand_in};
use crate::syntax::{Place, Use, Uses, callee, has_word, hidden, is_among, local, names};
use proc_macro2::Span;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Expr, Stmt};

/// What the loop's iterator must be told.
#[derive(Clone, Copy, Default)]
pub struct Channels {
    /// The source needs a `__source`.
    pub are_watched: bool,
    /// The iterator of a `for` polls one.
    pub is_polled: bool,
}

pub fn watch(stream: &mut Stream, Facts { around, flow, exits, .. }: &Facts) -> Channels {
    if stream.stages.len() == 1 || stream.attr.is_map {
        return Channels::default();
    }
    let later = flow.mentions[1..].iter().flatten().map(|mention| &mention.used).collect();
    let mut watcher = Watcher { around, later, found: Channels::default(), awaits: stream.awaits };
    let (ahead, is_urgent) = (stream.ahead(), stream.attr.on_caller.is_some() || !exits.after(stream, 0).is_empty());
    match &mut stream.header {
        Header::For { items, .. } => {
            watcher.found.is_polled = channels::polls(around, items);
            watcher.found.are_watched = watcher.found.is_polled;
            if !watcher.awaits {
                watcher.found.are_watched |= exits.may_have_any() && end_search(items);
                let is_read_ahead = ahead.is_anything || Uses::of(items).iter().any(|used| ahead.has(&used.place));
                let is_hidden = matches!(**items, Expr::Path(_) | Expr::Call(_) | Expr::Try(_));
                let is_chain = watch_lines(items, is_urgent && !is_read_ahead);
                watcher.iterator(items, !is_chain);
                if is_hidden {
                    read_as_lines(items, is_urgent && !is_read_ahead);
                }
                watcher.found.are_watched |= is_chain || is_hidden;
            }
        }
        Header::While { condition } => watcher.walk(condition, true, false),
        Header::Loop { .. } => {}
    }
    for statement in stream.stages[0].statements.iter_mut().take_while(|statement| !is_stand_in(statement)) {
        let gives_the_item = matches!(statement, Stmt::Local(_)) || forks::is_piece(statement);
        // A macro such as `select!` may await what it is given.
        names::each(statement, |expr, scope| {
            watcher.awaits && scope.in_macro || watcher.call(expr, gives_the_item, false)
        });
    }
    watcher.found
}

/// Finds a `lines()` that begins the chain, and returns whether there is one.
fn watch_lines(items: &mut Expr, is_urgent: bool) -> bool {
    match items {
        Expr::MethodCall(call) if call.method == "lines" && call.args.is_empty() => read_as_lines(items, is_urgent),
        Expr::MethodCall(call) => return watch_lines(&mut call.receiver, is_urgent),
        _ => return false,
    }
    true
}

/// Has the runtime read `items`, if they are a reader's lines. If it `is_urgent`, no item in flight may wait for a read that blocks.
fn read_as_lines(items: &mut Expr, is_urgent: bool) {
    let span = hidden(items.span());
    *items = parsed!(span=> (match #items { __read => (&&&__rt::Witness::of(&__read)).__lines(__read, __source, #is_urgent) }));
}

/// A search through a range may find nothing more for ever, so an exit ends it. Returns whether there is one.
fn end_search(items: &mut Expr) -> bool {
    let Expr::MethodCall(syn::ExprMethodCall { receiver, method, .. }) = items else { return false };
    let mut root = &**receiver;
    while let Expr::MethodCall(call) = root {
        root = &call.receiver;
    }
    let is_search = is_among(&method.to_string(), "filter filter_map flat_map skip_while")
        && (matches!(root, Expr::Paren(inner) if matches!(*inner.expr, Expr::Range(_)))
            || callee(root).is_some_and(|name| name == "successors"));
    // `take_while` has no other end.
    let is_deeper = method != "rev" && end_search(receiver);
    if is_search && !is_deeper {
        **receiver = parsed!(method=> #receiver.take_while(|_| __source.is_wanted()));
    }
    is_search || is_deeper
}

struct Watcher<'a> {
    around: &'a Surroundings,
    /// What the later stages use.
    later: Vec<&'a Use>,
    found: Channels,
    awaits: bool,
}

impl Watcher<'_> {
    fn walk(&mut self, expr: &mut Expr, gives_the_item: bool, is_in_closure: bool) {
        names::each(expr, |expr, _| self.call(expr, gives_the_item, is_in_closure));
    }

    fn is_fed(&self, receiver: &Expr) -> bool {
        let Some(receiver) = Place::under(receiver).and_then(|place| self.around.locate(&place)) else { return false };
        let senders = self.later.iter().filter_map(|used| self.around.locate(&used.place));
        senders.flat_map(|found| found.aliases()).any(|sender| channels::are_ends(&sender, &receiver))
    }

    /// Returns whether it is done with the parts of `expr`.
    fn call(&mut self, expr: &mut Expr, gives_the_item: bool, is_in_closure: bool) -> bool {
        let Expr::MethodCall(call) = expr else {
            return names::is_body_of_its_own(expr)
                || matches!(expr, Expr::Await(_))
                || self.awaits && matches!(expr, Expr::Macro(_));
        };
        let (span, receiver) = (hidden(call.method.span()), &call.receiver);
        let sends = || self.later.iter().any(|used| used.how.method().ends_with("send"));
        let is_poll = call.method != "next" || Place::of(receiver).is_some() && channels::polls(self.around, receiver);
        let fed = match self.awaits {
            true => code!(span=> __source.may_have_been_fed_meanwhile().await),
            false => code!(span=> __source.may_have_been_fed()),
        };
        *expr = match (call.method.to_string().as_str(), call.args.len()) {
            // A signal that mostly isn't there. Polling again for each item would run them one by one.
            ("is_ok" | "is_err", 0) if gives_the_item => {
                self.walk(&mut call.receiver, false, is_in_closure);
                return true;
            }
            // It blocks the task, and so the items too.
            ("recv", 0) if self.awaits => parsed!(span=> (#fed, #call).1),
            ("recv", 0) => match wait(receiver, span, is_in_closure) {
                Some(waiting) => waiting,
                None => return false,
            },
            ("try_iter", 0) if !is_in_closure && (self.is_fed(receiver) || gives_the_item && sends()) => {
                parsed!(span=> (#fed, #call).1)
            }
            ("try_recv", 0) | ("recv_timeout" | "recv_deadline", 1) | ("next", 0)
                if is_poll && (gives_the_item || self.is_fed(receiver)) =>
            {
                parsed! {span=> ({
                    let __polled = #call;
                    if (&&__rt::Witness::of(&__polled)).__is_nothing(&__polled) && #fed {
                        __rt::consume(__polled);
                        #call
                    } else {
                        __polled
                    }
                })}
            }
            _ => return false,
        };
        self.found.are_watched = true;
        true
    }

    /// `is_whole` if `IntoIterator` is applied to `items`, and no method.
    fn iterator(&mut self, items: &mut Expr, is_whole: bool) {
        let (span, name) = (hidden(items.span()), callee(items).unwrap_or_default());
        let is_variable = |place: &Place| self.around.locate(place).is_some();
        let by_value = |holder: &Expr| {
            let (own, kind) = (local("__holder", span), kind_of(&local("__holder", span), span));
            parsed!(span=> (match #holder { #own => #kind.iterate(#own, __source) }))
        };
        let by_reference = |place: Place, items: &Expr| {
            let kind = kind_of(&place, span);
            parsed!(span=> (match #kind { __kind => __kind.replace(__kind.borrow(&#place), #items, __source) }))
        };
        let written = items.clone();
        *items = match items {
            Expr::Paren(inner) => return self.iterator(&mut inner.expr, is_whole),
            Expr::Reference(reference) if reference.mutability.is_none() => match Place::of(&reference.expr) {
                Some(place) if is_whole && is_variable(&place) => by_reference(place, &written),
                _ => return,
            },
            Expr::MethodCall(call) => match Place::of(&call.receiver).filter(is_variable) {
                Some(place) if name == "iter" => by_reference(place, &written),
                Some(place) if name == "into_iter" && self.can_be_moved(&place) => {
                    *call.receiver = by_value(&call.receiver);
                    return self.found.are_watched = true;
                }
                Some(_) if is_whole && name != "iter" => by_value(&written),
                Some(_) => return,
                None => {
                    if name == "zip" || name == "chain" {
                        call.args.iter_mut().for_each(|other| self.iterator(other, true));
                    }
                    return self.iterator(&mut call.receiver, false);
                }
            },
            Expr::Call(call) if is_among(&name, channels::TAKING_A_CLOSURE) => {
                if let Some(Expr::Closure(closure)) = call.args.first_mut() {
                    self.walk(&mut closure.body, false, true);
                }
                return;
            }
            Expr::Call(_) if is_whole => by_value(&written),
            _ if is_whole && Place::of(items).is_some_and(|place| is_variable(&place)) => by_value(&written),
            _ => return,
        };
        self.found.are_watched = true;
    }

    /// Method syntax may have borrowed it, so moving it must do no harm.
    fn can_be_moved(&self, place: &Place) -> bool {
        let is_last_use = self.around.locate(place).is_some_and(|found| !found.is_used_after(&Leads::Onward));
        let is_own = self.around.find(&place.root).is_some_and(|(at, _)| at >= self.around.level.captured);
        is_last_use && is_own && place.is_variable() && !self.later.iter().any(|used| used.place.root == place.root)
    }
}

/// `receiver.recv()`, with a timed wait before it.
fn wait(receiver: &Expr, span: Span, is_in_closure: bool) -> Option<Expr> {
    let (can_leave, left) = match is_in_closure {
        true => (code!(span=> __rt::CAN_UNWIND), code!(span=> __rt::abandon_item())),
        false => (code!(span=> true), code!(span=> break '__ended __rt::End::Skipped)),
    };
    let waiting = |holder: &dyn ToTokens| {
        let kind = kind_of(&holder, span);
        code! {span=> {
            let __waited = #kind.wait(&#holder, __source);
            match __waited {
                __rt::channel::Waited::Got(__value) => __value,
                __rt::channel::Waited::Left if #can_leave => #left,
                _ => #holder.recv(),
            }
        }}
    };
    if Place::under(receiver).is_some() {
        let waiting = waiting(receiver);
        return Some(parsed!(span=> (#waiting)));
    }
    // A lock around the receiver is taken once.
    let waiting = has_word(&receiver, "lock").then(|| waiting(&local("__guard", span)))?;
    Some(parsed!(span=> ({ #[allow(unused_mut)] let mut __guard = #receiver; #waiting })))
}
