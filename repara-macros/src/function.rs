//! Finds the annotated loops of a function, innermost first, and deals with all that lies outside them.

use crate::analyze::{Code, Declared, Known, MadeOf, Sequel, Surroundings, declared_by, signature};
use crate::parse::{Borrowed, Marker, Stream, StreamAttr, Taken, chain, gpu, map, markers, markers::Markers};
use crate::rewrite::unset;
use crate::syntax::{
    Uses, has_unknown_macro, has_word, is_capitalized, jumps::Label, macro_call, macro_call::Arguments, names, runtime,
    same,
};
use crate::{fallback, one_loop};
use proc_macro2::{Ident, TokenStream};
use quote::ToTokens;
use std::mem;
use std::rc::Rc;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Attribute, Block, Error, Expr, FnArg, Item, Local, Pat, PatIdent, ReceiverKind, Result, ReturnType, Stmt,
    parse_quote,
};

pub fn expand(args: &TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !args.is_empty() {
        refuse!(args, "`#[pipeline]` takes no arguments: options go in `#[stream(with = ..)]`");
    }
    let Item::Fn(mut function) = syn::parse2(item.clone())? else {
        refuse!(item.into_iter().next(), "`#[pipeline]` goes on a function or method that has a body");
    };
    gpu::normalize(&mut function.block)?;
    let (around, moved_body) = (signature::surroundings(&function), signature::moved_body(&function));
    let mut finder = Finder { around, moved_body, ..Finder::default() };
    if let (Some(Stmt::Expr(value, None)), ReturnType::Type(_, ty)) =
        (function.block.stmts.last(), &function.sig.output)
    {
        finder.typed.push((value, *ty.clone()));
    }
    finder.visit_block_mut(&mut function.block);
    for borrowed in &finder.unresolved {
        for parameter in &mut function.sig.inputs {
            match parameter {
                FnArg::Typed(typed) => drop(declare(borrowed, &mut typed.pat, &mut typed.attrs)),
                FnArg::Receiver(this) if borrowed.name == "self" && matches!(this.kind, ReceiverKind::Value) => {
                    this.mutability.get_or_insert_default();
                    this.attrs.push(parse_quote!(#[allow(unused_mut)]));
                }
                FnArg::Receiver(_) => {}
            }
        }
    }
    finder.error.map_or_else(|| Ok(function.to_token_stream()), Err)
}

type Attributes = (StreamAttr, Markers);

#[derive(Default)]
struct Finder {
    /// What is declared at the point reached.
    around: Surroundings,
    /// The statements of the farms around that point, by their addresses, with the variables that their workers keep.
    farms: Vec<(*const Stmt, Vec<Ident>)>,
    /// The `async` block that an executor's attribute has made of the function's body, and its type.
    moved_body: Option<(*const Expr, Rc<syn::Type>)>,
    /// The closure that the call being visited spawns.
    spawned: Option<*const Expr>,
    /// How many have been expanded.
    loops: usize,
    /// How many have been found.
    maps: usize,
    chains: usize,
    /// The `#[stream]` of the statement being visited, which is for its chains.
    options: Option<Attribute>,
    /// The values being visited whose types are spelt out, by their addresses.
    typed: Vec<(*const Expr, syn::Type)>,
    /// Variables that loops have borrowed, whose declarations are further out.
    unresolved: Vec<Borrowed>,
    error: Option<Error>,
}

impl Finder {
    fn fail(&mut self, tokens: impl ToTokens, message: &str) {
        self.error.get_or_insert(Error::new_spanned(tokens, message));
    }

    fn visit_inside(&mut self, expr: &mut Expr) {
        let (level, variables, sequels) =
            (self.around.level.clone(), self.around.variables.len(), self.around.sequels.len());
        self.note_sequel_in(expr);
        self.enter(expr);
        let spawned = spawned_closure(expr).map(|closure| &raw const *closure);
        self.spawned = spawned.or(self.spawned);
        visit_mut::visit_expr_mut(self, expr);
        if let Some(closure) = spawned.and_then(|_| last_argument(expr)) {
            let rt = runtime(proc_macro2::Span::call_site());
            *closure = parse_quote!(#rt::once(#closure));
        }
        // What a `let` in a condition binds lasts to the end of the `if` or `while`.
        if !matches!(expr, Expr::Let(_) | Expr::Binary(_)) {
            self.around.variables.truncate(variables);
        }
        self.around.sequels.truncate(sequels);
        self.around.level = level;
    }

    /// Changes the level to the one inside `expr`.
    fn enter(&mut self, expr: &Expr) {
        self.around.level.origin = match expr {
            Expr::Let(it) => self.origin_of(&it.expr),
            Expr::Match(it) => self.origin_of(&it.expr),
            Expr::ForLoop(it) => self.origin_of(&it.expr),
            _ => MadeOf::Unknown,
        };
        let (level, declared) = (&mut self.around.level, self.around.variables.len());
        if let Some(label) = Label::of(expr) {
            level.site.labels.retain(|outer| outer.name != label.name);
            level.site.labels.push(label);
        }
        if matches!(expr, Expr::Closure(_) | Expr::Async(_)) {
            (level.site.labels, level.captured, level.outside_closure) = (Vec::new(), declared, declared);
            level.site.is_in_async = !matches!(expr, Expr::Closure(it) if it.asyncness.is_none());
            level.returns = self.moved_body.take_if(|(body, _)| std::ptr::eq(*body, expr)).map(|(_, ty)| ty);
            let is_spawned = self.spawned.take().is_some_and(|closure| std::ptr::eq(closure, expr));
            level.owns_captures = is_spawned || matches!(expr, Expr::Async(block) if block.capture.is_some());
        }
    }

    fn origin_of(&self, value: &Expr) -> MadeOf {
        MadeOf::Value(Rc::new(value.clone()), self.around.variables.len())
    }

    /// A variable's value is no longer the one that it was declared with.
    fn forget_value(&mut self, assignment: &syn::ExprAssign) {
        let is_made_of_others = names::free_in(&assignment.right).iter().any(|it| self.around.find(it).is_some());
        for used in Uses::of(&assignment.left).iter().filter(|it| it.place.is_variable() && !it.context.is_inside) {
            let Some((at, variable)) = self.around.find(&used.place.root) else { continue };
            if matches!(variable.origin, MadeOf::Unset(_)) || is_made_of_others && at >= self.around.level.captured {
                self.around.variables[at].origin = MadeOf::Unknown;
            }
        }
    }

    fn note_sequel(&mut self, code: Code) {
        let labels = self.around.level.site.labels.iter().map(|label| label.name.clone()).collect();
        self.around.sequels.push(Sequel { declared: self.around.variables.len(), labels, code });
    }

    /// Notes what of `expr` may run after a stream in it.
    fn note_sequel_in(&mut self, expr: &Expr) {
        let first: &dyn ToTokens = match expr {
            Expr::If(branch) => &branch.cond,
            Expr::Match(choice) => &choice.expr,
            _ => expr,
        };
        match expr {
            Expr::Block(_) | Expr::Unsafe(_) | Expr::Closure(_) | Expr::Async(_) => {}
            _ if !has_word(first, "farm stream") => {}
            Expr::ForLoop(_) | Expr::While(_) | Expr::Loop(_) => {
                self.note_sequel(Code::Loop(Rc::new(expr.clone()), Label::of(expr).map(|it| it.name)))
            }
            _ => {
                let mut rest = expr.clone();
                names::each(&mut rest, |part, _| {
                    (markers::is_stream(part) || chain::is_scope(part)).then(|| *part = parse_quote!(())).is_some()
                });
                self.note_sequel(later(&[Stmt::Expr(rest, None)], &[]));
            }
        }
    }

    /// `read` takes the attributes out of the loop. A chain's is checked as it is `written`, and has a `consumer`.
    fn expand_loop(
        &mut self,
        expr: &mut Expr,
        (written, consumer): (Expr, Option<&Expr>),
        read: &dyn Fn(&mut Expr) -> Result<Attributes>,
    ) -> Result<()> {
        let mut as_written = written.clone();
        let (attr, markers) = read(&mut as_written)?;
        if let Some(span) = attr.flatten {
            refuse!(at span, "`flatten` goes on a loop that is the last statement of a `#[stream]` loop: \
                           move what follows it inside or before it, or drop the word");
        }
        let as_written = Stream::new(as_written, (attr, markers), &self.around.level.site, None)?;
        let (attr, markers) = read(expr)?;
        self.expand_loops_inside(expr, &markers);
        if self.error.is_some() {
            return Ok(());
        }
        let stream = Stream::new(expr.clone(), (attr, markers), &self.around.level.site, Some(&as_written))?;
        let (expansion, borrowed) =
            one_loop::expand((&written, as_written), (stream, consumer), &self.around, self.loops)?;
        self.unresolved.extend(borrowed);
        *expr = syn::parse2(expansion)?;
        self.loops += 1;
        Ok(())
    }

    /// Expands the first farms of the chain whose scope this is.
    fn expand_chain(&mut self, scope: &mut Expr) -> Result<()> {
        self.chains += 1;
        let expected = self.typed.iter().find(|(value, _)| std::ptr::eq(*value, scope)).map(|(_, ty)| ty.clone());
        let options = chain::take_options(scope).or(self.options.clone());
        let outside = mem::replace(&mut self.options, options.clone());
        if chain::hoist_earlier_part(scope, self.chains) {
            self.visit_inside(scope);
            self.options = outside;
            return Ok(());
        }
        let taken = chain::take(scope, expected.as_ref(), options, self.chains)?;
        let erased = syn::parse2(fallback::erase(scope.to_token_stream()))?;
        if self.around.level.site.is_in_async {
            chain::must_not_await(&erased)?;
        }
        let (written, mut expr) = (taken.as_written(&erased)?, taken.as_loop()?);
        self.visit_expr_mut(scope);
        self.options = outside;
        self.expand_loop(&mut expr, (written, Some(scope)), &|expr| Ok((taken.attr()?, Markers::take(expr)?)))?;
        *scope = expr;
        Ok(())
    }

    fn expand_loops_inside(&mut self, expr: &mut Expr, markers: &Markers) {
        let (farms, captured) = (self.farms.len(), self.around.level.captured);
        self.farms.extend(markers.farms(expr).into_iter().map(|(statement, attr)| {
            (statement, attr.farm.iter().flat_map(|farm| farm.locals()).map(|place| place.root).collect())
        }));
        self.around.level.captured = self.around.variables.len();
        self.visit_inside(expr);
        self.farms.truncate(farms);
        self.around.level.captured = captured;
    }

    /// Checks the statements after `at` against what the loop in it has used up, and looks for the declaration before.
    fn resolve(&mut self, borrowed: Borrowed, statements: &mut [Stmt], at: usize) {
        let name = &borrowed.name;
        let later = names::free_in(&statements[at + 1..]).into_iter().find(|it| same(it, name));
        if let (Some(later), Taken::Copied(how), false) = (later, borrowed.how, names::binds(&statements[at], name)) {
            self.fail(
                later,
                &format!("`{name}` is {how}, so it has no meaningful value after the loop: use a new variable here"),
            );
        }
        let declared = statements[..at].iter_mut().rev().any(|statement| match statement {
            Stmt::Local(local) => {
                let is_it = declare(&borrowed, &mut local.pat, &mut local.attrs);
                if is_it && matches!(borrowed.how, Taken::Moved) {
                    *statement = Stmt::Item(Item::Verbatim(TokenStream::new()));
                }
                is_it
            }
            Stmt::Item(Item::Macro(_)) => {
                let mention = names::free_in(statement).into_iter().find(|it| same(it, name));
                if let (Some(mention), Taken::Copied(how)) = (mention, borrowed.how) {
                    self.fail(
                        mention,
                        &format!("`{name}` is {how}, but this macro would see the original: pass it as an argument"),
                    );
                }
                false
            }
            _ => false,
        });
        if !declared {
            self.unresolved.push(borrowed);
        }
    }
}

fn later(statements: &[Stmt], rebound: &[PatIdent]) -> Code {
    let places = Uses::of(statements).into_iter().map(|used| used.place);
    let places = places.filter(|place| !rebound.iter().any(|new| same(&new.ident, &place.root)));
    Code::Later(places.collect(), has_unknown_macro(quote::quote!(#(#statements)*)))
}

fn last_argument(call: &mut Expr) -> Option<&mut Expr> {
    match call {
        Expr::Call(syn::ExprCall { args, .. }) | Expr::MethodCall(syn::ExprMethodCall { args, .. }) => args.last_mut(),
        _ => None,
    }
}

/// A `move` closure with a loop in it, which seems to run once. The runtime's `once` has the compiler make sure.
fn spawned_closure(call: &mut Expr) -> Option<&mut Expr> {
    names::callee(call).filter(|name| name.starts_with("spawn"))?;
    last_argument(call).filter(|it| {
        matches!(it, Expr::Closure(closure) if closure.capture.is_some() && closure.inputs.is_empty())
            && has_word(it, "farm stream")
    })
}

/// If `pattern` declares the variable, fits its `mut` to the loop's use of it.
fn declare(borrowed: &Borrowed, pattern: &mut Pat, attrs: &mut Vec<Attribute>) -> bool {
    // In a struct pattern the binding is usually a reference already, and `mut` would make it a move.
    let needs_mut = matches!(borrowed.how, Taken::Lent) && !matches!(pattern, Pat::Struct(_));
    let mut found = false;
    names::each_binding(pattern, &mut |binding| {
        if same(&binding.ident, &borrowed.name) {
            found = true;
            binding.mutability = binding.mutability.or(needs_mut.then(Default::default));
        }
    });
    if found {
        attrs.push(parse_quote!(#[allow(unused_mut)]));
    }
    found
}

impl VisitMut for Finder {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if chain::is_scope(expr) {
            let expanded = chain::take_other_attributes(expr).and_then(|attrs| {
                self.expand_chain(expr)?;
                *expr = syn::parse2(quote::quote!(#(#attrs)* #expr))?;
                Ok(())
            });
            self.error = self.error.take().or(expanded.err());
            return;
        }
        if let Some((at, is_used_after)) =
            markers::is_stream(expr).then(|| unset::move_in(expr, &self.around)).flatten()
        {
            let name = self.around.variables[at].name.clone();
            self.unresolved.extend((!is_used_after).then_some(Borrowed { name, how: Taken::Moved }));
            self.around.variables[at].origin = MadeOf::Unknown;
            return self.visit_expr_mut(expr);
        }
        if let Expr::Assign(assignment) = expr {
            self.forget_value(assignment);
        }
        let nth = self.maps;
        let expanded = match (markers::take_attributes(expr), map::take_attributes(expr)) {
            (None, None) => return self.visit_inside(expr),
            (Some(it), None) => self
                .expand_loop(expr, (expr.clone(), None), &|expr| Ok((StreamAttr::parse(&it)?, Markers::take(expr)?))),
            (None, Some(it)) => {
                self.maps += 1;
                self.expand_loop(expr, (expr.clone(), None), &|expr| map::as_stream(expr, &it, nth))
            }
            (Some(it), Some(_)) => return self.fail(&it[0], "a loop is a `#[stream]` or a `#[map]`: keep one"),
        };
        self.error = self.error.take().or(expanded.err());
    }

    fn visit_pat_ident_mut(&mut self, binding: &mut PatIdent) {
        // The others are constants and unit variants.
        if !is_capitalized(&binding.ident) {
            self.around.variables.push(Declared { origin: self.around.level.origin.clone(), ..Declared::of(binding) });
        }
        visit_mut::visit_pat_ident_mut(self, binding);
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        local.attrs.iter_mut().for_each(|attribute| self.visit_attribute_mut(attribute));
        let origin = match (&local.init, &local.pat) {
            (Some(init), _) => self.origin_of(&init.expr),
            (None, Pat::Ident(_)) => MadeOf::Unset(None),
            (None, Pat::Type(it)) if matches!(*it.pat, Pat::Ident(_)) => MadeOf::Unset(Some(it.ty.clone().into())),
            (None, _) => MadeOf::Unknown,
        };
        let typed = self.typed.len();
        if let (Some(init), Pat::Type(pattern)) = (&local.init, &local.pat) {
            self.typed.push((&*init.expr, *pattern.ty.clone()));
        }
        local.init.iter_mut().for_each(|init| self.visit_local_init_mut(init));
        self.typed.truncate(typed);
        let known = local.init.as_ref().map_or(Known::Nothing, |init| Known::of_value(&init.expr));
        self.around.variables.extend(declared_by(&local.pat, known, &origin));
    }

    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        let options = mem::replace(&mut self.options, chain::take_options_of_statement(statement));
        let (outside, level) = (self.around.level.clone(), &mut self.around.level);
        if let Some((_, own)) = self.farms.iter().find(|&&(farm, _)| std::ptr::eq(farm, statement)) {
            (level.outside_farm, level.own_of_farm) = (level.captured, own.clone());
        }
        visit_mut::visit_stmt_mut(self, statement);
        (self.around.level, self.options) = (outside, options);
    }

    /// A chain may be an argument, as of `println!`.
    fn visit_macro_mut(&mut self, call: &mut syn::Macro) {
        let mut arguments = if has_word(&call.tokens, "farm") { Arguments::of(call) } else { Arguments::Unknown };
        let (sequels, chains) = (self.around.sequels.len(), self.chains);
        if let Arguments::List(list) = &mut arguments {
            self.note_sequel_in(&parse_quote!((#list)));
            list.iter_mut().for_each(|argument| self.visit_expr_mut(argument));
        }
        if let Some(tokens) = arguments.tokens().filter(|_| self.chains > chains) {
            macro_call::replace_arguments(call, &arguments, tokens);
        }
        self.around.sequels.truncate(sequels);
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        let (bound_outside, macros_outside) = (self.around.variables.len(), self.around.macros.len());
        for at in 0..block.stmts.len() {
            let earlier = mem::take(&mut self.unresolved);
            let sequels = self.around.sequels.len();
            if has_word(&block.stmts[at], "farm stream") {
                self.note_sequel(later(&block.stmts[at + 1..], &names::bound_by_statement(&block.stmts[at])));
            }
            self.visit_stmt_mut(&mut block.stmts[at]);
            self.around.sequels.truncate(sequels);
            for borrowed in mem::replace(&mut self.unresolved, earlier) {
                self.resolve(borrowed, &mut block.stmts, at);
            }
        }
        self.around.variables.truncate(bound_outside);
        self.around.macros.truncate(macros_outside);
    }

    /// Those in their right places have been taken out by now.
    fn visit_attribute_mut(&mut self, attribute: &mut Attribute) {
        let message = match Marker::of(attribute) {
            None => return,
            Some(Marker::Stream) => {
                "`#[stream]` goes on a `for`, `while` or `loop`, or on a statement whose iterator chain has a `#[farm]`"
            }
            Some(Marker::Map) => "`#[map]` goes on a `for` loop: for another, use `#[stream]` and `#[farm]`",
            Some(Marker::Kernel | Marker::Farm | Marker::Reduce) => {
                "a stage begins at a statement of a `#[stream]` loop or of its branches, and not in a farm, a closure or \
                 another loop: mark the loop that this is in `#[stream]`, or remove the attribute. In an iterator chain, a farm goes \
                 on the closure of `map`, `filter`, `filter_map`, `flat_map`, `for_each` or `try_for_each`"
            }
        };
        self.fail(attribute, message);
    }

    /// A nested function has a `#[pipeline]` of its own.
    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Macro(definition @ syn::ItemMacro { ident: Some(_), .. }) = item {
            // A stage that calls it may get a copy.
            definition.attrs.push(parse_quote!(#[allow(unused_macros)]));
            self.around.macros.push((definition.clone(), self.around.variables.len()));
        }
    }
}
