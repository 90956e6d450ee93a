//! Why a loop can't be run with the plain loop's result, and what to write.
//!
//! A refusal that depends on types is a *deferred check*: code that never runs, and that has a type error with the
//! message if the answer is yes.

use super::{Answer, Exit, Workings};
use crate::environment;
use crate::syntax::Place;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use std::{collections::HashMap, fmt};
use syn::{Error, Result};

#[derive(Clone)]
pub struct Refusal {
    pub message: String,
    pub advice: String,
    /// The two places that conflict, in the program's order. The error shows both, and what is between.
    pub from: Span,
    pub to: Span,
}

impl From<Refusal> for Error {
    fn from(Refusal { message, advice, from, to }: Refusal) -> Self {
        let (from, to) = (Ident::new("from", from), Ident::new("to", to));
        Self::new_spanned(quote!(#from #to), format!("{message}: {advice}"))
    }
}

/// A refusal, and whether it is to be made.
pub type Check = (Answer, Refusal);

/// What the compiler learns from a loop's body, by type inference.
pub enum Inferred {
    /// Whether the stage that is lent the place changes it.
    Loan(Place),
    /// The mode of a variable's view.
    View,
    /// One that is asked before the body, so that the body can use it.
    Answer(Answer),
}

/// A loop's deferred checks.
#[derive(Default)]
pub struct Deferred {
    /// Those that come after its body, where the types are known.
    pub checks: Vec<Check>,
    /// They are kept in the environment.
    pub inferred: Vec<Inferred>,
    /// An expression for whether a check has refused a variable that other threads can't have.
    pub is_not_sent: Option<TokenStream>,
    /// For each subject, whether a check has refused it.
    refused: HashMap<String, Answer>,
}

impl Deferred {
    /// Refuses the loop if the answer is yes, unless an earlier check of the same `subject` does.
    pub fn refuse(&mut self, subject: &str, answer: Answer, refusal: impl FnOnce() -> Refusal) -> Result<()> {
        match answer {
            Answer::Known(false) => {}
            Answer::Known(true) => return Err(refusal().into()),
            Answer::Open(_) => {
                let earlier = self.refused.remove(subject).unwrap_or(false.into());
                self.checks.push((answer.clone() & !earlier.clone(), refusal()));
                self.refused.insert(subject.to_owned(), answer | earlier);
            }
        }
        Ok(())
    }

    /// The same for what is wrong only ahead of this exit.
    pub fn refuse_ahead_of(
        &mut self,
        exit: &Exit,
        subject: &str,
        answer: Answer,
        refusal: impl FnOnce() -> Refusal,
    ) -> Result<()> {
        self.refuse(subject, answer & exit.is_possible.clone(), refusal)
    }

    /// The same answer, for a check in the loop's body, which must not name what the answer does.
    pub fn ask_before(&mut self, answer: Answer) -> Answer {
        if let Answer::Open(_) = answer { Answer::asked(self.infer(Inferred::Answer(answer))) } else { answer }
    }

    pub fn has_refused(&self, subject: &str) -> Answer {
        self.refused.get(subject).cloned().unwrap_or(false.into())
    }

    /// An expression for what will be inferred.
    pub fn infer(&mut self, what: Inferred) -> TokenStream {
        self.inferred.push(what);
        environment::inferred(self.inferred.len() - 1, Span::call_site())
    }

    /// Whether the sequential stage that uses the place changes it.
    pub fn is_changed(&mut self, place: &Place) -> Answer {
        Answer::asked(self.infer(Inferred::Loan(place.clone())))
    }
}

/// A statement that makes the checks. The borrow checker passes over it, since it can't be reached.
pub fn checks(all: &[Check]) -> TokenStream {
    let Some((_, first)) = all.first() else { return TokenStream::new() };
    let mut workings = Workings::default();
    let each = Vec::from_iter(all.iter().map(|(answer, Refusal { message, advice, from, to })| {
        let [message, advice] = [message, advice].map(|text| text.replace('{', "{{").replace('}', "}}"));
        // With the user's own spans, the error isn't said to come from a macro.
        let (answer, start, end) = (workings.of(answer), quote_spanned!(*from=> &), Ident::new("__is_refused", *to));
        code! {*from=> {
            #[diagnostic::on_unimplemented(message = #message, label = "refused", note = #advice)]
            trait Exact {}
            #[diagnostic::do_not_recommend]
            impl Exact for __rt::No {}
            // With only one, the compiler would choose it.
            #[diagnostic::do_not_recommend]
            impl Exact for () {}
            let #end = #answer;
            let _: &dyn Exact = #start #end;
        }}
    }));
    let statements = workings.statements;
    code! {first.from=>
        #[allow(warnings, unused, static_mut_refs, non_local_definitions, clippy::all, clippy::pedantic)]
        if false {
            __rt::impossible();
            #statements
            #(#each)*
        }
    }
}

/// Is shown as " on line 7", where the compiler says so.
#[derive(Clone, Copy)]
pub struct Line(pub Span);

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if proc_macro::is_available() { write!(f, " on line {}", self.0.unwrap().line()) } else { Ok(()) }
    }
}
