//! A yes or a no that may depend on types, and so may be left for the compiler to work out.
//!
//! `!Answer::is("Plain", &raw const x) & other` becomes these lines, whose values are of the types `Yes` and `No`:
//!
//! ```text
//! let __answer0 = (&&&&__rt::ask::<__rt::kinds::Plain, _>(&raw const x)).__answer();
//! let __answer1 = __rt::not(__answer0);
//! let __answer2 = __rt::and(__answer1, ..);
//! ```

use crate::syntax::{Place, hidden, local};
use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use std::collections::HashMap;
use std::ops::{BitAnd, BitOr, Not};
use std::rc::Rc;

#[derive(Clone)]
pub enum Answer {
    Known(bool),
    Open(Rc<Question>),
}

pub enum Question {
    /// An expression whose type is the answer.
    Asked(TokenStream),
    /// The runtime's `and`, `or` or `not`.
    Combined(&'static str, Vec<Rc<Question>>),
}

impl Answer {
    pub fn asked(expression: TokenStream) -> Self {
        Self::Open(Rc::new(Question::Asked(expression)))
    }

    /// Whether what `pointer` points to is of any of the runtime's `kinds`, which have spaces between.
    pub fn points_to(kinds: &str, pointer: &TokenStream) -> Self {
        let ask = |kind| {
            Self::asked(code!(Span::call_site()=> (&&&&__rt::ask::<__rt::kinds::#kind, _>(#pointer)).__answer()))
        };
        Self::any(kinds.split(' ').map(|kind| ask(local(kind, Span::call_site()))))
    }

    pub fn is(kind: &str, place: &impl ToTokens) -> Self {
        Self::points_to(kind, &code!(Span::call_site()=> &raw const #place))
    }

    /// Whether a `&mut` leads to the place, so that it can be changed though its variable isn't `mut`.
    pub fn is_behind_a_borrow(place: &Place) -> Self {
        Self::any(place.prefixes().iter().map(|prefix| Self::is("Exclusive", prefix)))
    }

    pub fn any(answers: impl IntoIterator<Item = Self>) -> Self {
        answers.into_iter().fold(false.into(), BitOr::bitor)
    }

    /// The same answer, asked where `bindings` have been made.
    pub fn after(self, bindings: &TokenStream) -> Self {
        if let Self::Open(_) = self { Self::asked(code!(Span::call_site()=> { #bindings #self })) } else { self }
    }

    /// `decisive` is the value of an operand that settles the result.
    fn combine(self, other: Self, operator: &'static str, decisive: bool) -> Self {
        match (self, other) {
            (Self::Known(value), _) | (_, Self::Known(value)) if value == decisive => Self::Known(value),
            (Self::Known(_), rest) | (rest, Self::Known(_)) => rest,
            (Self::Open(one), Self::Open(other)) => Self::Open(Rc::new(Question::Combined(operator, vec![one, other]))),
        }
    }
}

impl From<bool> for Answer {
    fn from(value: bool) -> Self {
        Self::Known(value)
    }
}

impl<T: Into<Self>> BitAnd<T> for Answer {
    type Output = Self;

    fn bitand(self, other: T) -> Self {
        self.combine(other.into(), "and", false)
    }
}

impl<T: Into<Self>> BitOr<T> for Answer {
    type Output = Self;

    fn bitor(self, other: T) -> Self {
        self.combine(other.into(), "or", true)
    }
}

impl Not for Answer {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Known(value) => Self::Known(!value),
            Self::Open(question) => Self::Open(Rc::new(Question::Combined("not", vec![question]))),
        }
    }
}

/// Statements that work answers out, each question once.
#[derive(Default)]
pub struct Workings {
    pub statements: TokenStream,
    by_address: HashMap<*const Question, TokenStream>,
    by_text: HashMap<String, TokenStream>,
}

impl Workings {
    /// An expression for the answer, which may use the statements. The answer must live as long as the workings do.
    pub fn of(&mut self, answer: &Answer) -> TokenStream {
        match answer {
            Answer::Known(true) => code!(Span::call_site()=> __rt::Yes),
            Answer::Known(false) => code!(Span::call_site()=> __rt::No),
            Answer::Open(question) => self.name(question),
        }
    }

    fn name(&mut self, question: &Rc<Question>) -> TokenStream {
        if let Some(name) = self.by_address.get(&Rc::as_ptr(question)) {
            return name.clone();
        }
        let span = hidden(Span::call_site());
        let value = match &**question {
            Question::Asked(expression) => expression.clone(),
            Question::Combined(operator, operands) => {
                let (operator, operands) = (local(operator, span), operands.iter().map(|it| self.name(it)));
                code!(span=> __rt::#operator(#(#operands),*))
            }
        };
        let number = self.by_text.len();
        let name = self.by_text.entry(value.to_string()).or_insert_with(|| {
            let name = local(&format!("__answer{number}"), span);
            self.statements.extend(code!(span=> let #name = #value;));
            name.into_token_stream()
        });
        self.by_address.insert(Rc::as_ptr(question), name.clone());
        name.clone()
    }
}

impl ToTokens for Answer {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let mut workings = Workings::default();
        let (value, statements) = (workings.of(self), workings.statements);
        tokens.extend(match statements.is_empty() {
            true => value,
            false => code!(Span::call_site()=> { #statements (#value,).0 }),
        });
    }
}
