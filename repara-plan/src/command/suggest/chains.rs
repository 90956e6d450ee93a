//! Finds the iterator chains whose closures may be farms. These are guesses from the names: the compiler has the last word.

use syn::Expr;

const LINKS: [&str; 6] = ["map", "filter", "filter_map", "flat_map", "for_each", "try_for_each"];
const CONSUMERS: &str = "all any collect count extend find find_map fold for_each from_iter last max max_by max_by_key min \
    min_by min_by_key next nth partition position product reduce sum try_fold try_for_each unzip";

fn is_consumer(name: &syn::Ident) -> bool {
    CONSUMERS.split_whitespace().any(|consumer| name == consumer)
}

/// If `expression` consumes a chain: the closures and functions of that which may be farms, in the order of the text.
pub fn links_of(expression: &Expr) -> Vec<&Expr> {
    match expression {
        Expr::ForLoop(each) => links_up_to(&each.expr),
        Expr::MethodCall(call) if call.method == "extend" => call.args.iter().flat_map(links_up_to).collect(),
        Expr::MethodCall(call) if is_consumer(&call.method) => {
            links_up_to(&call.receiver).into_iter().chain(link(call)).collect()
        }
        Expr::Call(call) => match &*call.func {
            Expr::Path(path) if path.path.segments.last().is_some_and(|last| is_consumer(&last.ident)) => {
                call.args.iter().flat_map(links_up_to).collect()
            }
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn links_up_to(iterator: &Expr) -> Vec<&Expr> {
    match iterator {
        Expr::MethodCall(call) if !is_consumer(&call.method) => {
            links_up_to(&call.receiver).into_iter().chain(link(call)).collect()
        }
        _ => Vec::new(),
    }
}

fn link(call: &syn::ExprMethodCall) -> Option<&Expr> {
    let function =
        call.args.first().filter(|_| call.args.len() == 1 && LINKS.iter().any(|name| call.method == name))?;
    matches!(function, Expr::Closure(_) | Expr::Path(_)).then_some(function)
}
