//! One entry of `#[reduce(..)]`.

use super::args::value_after_equals;
use crate::syntax::{Place, is_among, spelling};
use quote::ToTokens;
use syn::parse::{Parse, ParseStream};
use syn::{BinOp, Expr, ExprPath, Ident, Result, Token};

#[derive(Clone)]
pub struct Reduction {
    pub place: Place,
    pub operator: Operator,
}

#[derive(Clone)]
pub enum Operator {
    Binary(BinOp),
    /// `min` or `max`.
    Extreme(Ident),
    Function {
        path: ExprPath,
        identity: Option<Box<Expr>>,
    },
}

impl Reduction {
    pub fn is_built_in(&self) -> bool {
        !matches!(self.operator, Operator::Function { .. })
    }
}

impl Operator {
    /// As it is written.
    pub fn text(&self) -> String {
        match self {
            Self::Binary(operator) => operator.to_token_stream().to_string(),
            Self::Extreme(name) => name.to_string(),
            Self::Function { path, .. } => path.to_token_stream().to_string(),
        }
    }
}

impl Parse for Reduction {
    fn parse(input: ParseStream) -> Result<Self> {
        let place = input.parse()?;
        input.parse::<Token![:]>()?;
        let expected = input.error("expected one of `+ * & | ^ && ||`, `min`, `max`, or a function `fn(&mut T, T)`");
        if input.fork().parse().is_ok_and(|operator: BinOp| is_among(&spelling(&operator), "+ * & | ^ && ||")) {
            return Ok(Self { place, operator: Operator::Binary(input.parse()?) });
        }
        let path: ExprPath = input.parse().map_err(|_| expected)?;
        let operator = match path.path.get_ident().filter(|name| *name == "min" || *name == "max") {
            Some(name) => Operator::Extreme(name.clone()),
            None => Operator::Function { path, identity: value_after_equals(input)?.map(Box::new) },
        };
        Ok(Self { place, operator })
    }
}
