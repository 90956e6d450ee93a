//! What the attributes say. Every part keeps its tokens, so that errors point at them.

use super::{Reduction, args, args::Arg, args::value_after_equals, chain::Chain};
use crate::syntax::{Place, same};
use proc_macro2::{Ident, Span};
use quote::ToTokens;
use std::rc::Rc;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Attribute, Expr, LitStr, Result, Token};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Marker {
    Stream,
    Kernel,
    Farm,
    Reduce,
    Map,
}

impl Marker {
    pub fn named(name: &Ident) -> Option<Self> {
        let all = [
            ("stream", Self::Stream),
            ("kernel", Self::Kernel),
            ("farm", Self::Farm),
            ("reduce", Self::Reduce),
            ("map", Self::Map),
        ];
        all.into_iter().find_map(|(word, marker)| (name == word).then_some(marker))
    }

    pub fn of(attribute: &Attribute) -> Option<Self> {
        attribute.path().get_ident().and_then(Self::named)
    }
}

#[derive(Default)]
pub struct StreamAttr {
    /// It stands where the attribute's word does.
    pub at: Token![#],
    pub buffers: Vec<Ident>,
    pub name: Option<LitStr>,
    pub options: Option<Expr>,
    pub flatten: Option<Span>,
    pub on_caller: Option<Span>,
    pub on_any: Option<Span>,
    pub ahead: Ahead,
    pub reductions: Vec<Reduction>,
    /// The loop is the user's `#[map]`, rewritten.
    pub is_map: bool,
    /// It is the farms of an iterator chain, rewritten.
    pub chain: Option<Rc<Chain>>,
}

/// What may be further on than in the plain loop.
#[derive(Clone, Default)]
pub struct Ahead {
    pub places: Vec<Place>,
    /// `ahead(..)`, with two dots.
    pub is_anything: bool,
}

impl Ahead {
    pub fn read(&mut self, arg: &Arg) -> Result<()> {
        match arg.value::<Token![..]>() {
            Ok(_) => self.is_anything = true,
            Err(_) => self.places.extend(arg.values()?),
        }
        Ok(())
    }

    pub fn has(&self, place: &Place) -> bool {
        self.is_anything || self.places.iter().any(|named| named.bare().holds(place))
    }
}

impl StreamAttr {
    /// `attributes` are a `#[stream]`, and then any `#[reduce]`.
    pub fn parse(attributes: &[Attribute]) -> Result<Self> {
        let attribute = &attributes[0];
        let mut parsed = Self { at: Token![#](attribute.path().span()), ..Self::default() };
        let mut place = None;
        for arg in args::of::<Arg>(attribute)? {
            match (&arg, arg.form().as_str()) {
                (_, "name = ..") => arg.set(&mut parsed.name, "name", arg.value()?)?,
                (_, "with = ..") => arg.set(&mut parsed.options, "`with` option", arg.value()?)?,
                (_, "flatten") => arg.set(&mut parsed.flatten, "word `flatten`", arg.span())?,
                (_, "on = ..") => arg.set(&mut place, "`on` option", (arg.value::<Ident>()?, arg.span()))?,
                (_, "ahead(..)") => parsed.ahead.read(&arg)?,
                (Arg::Word(buffer), _) if parsed.buffers.contains(buffer) => {
                    refuse!(buffer, "the buffer `{buffer}` is given twice: keep one");
                }
                (Arg::Word(buffer), _) => parsed.buffers.push(buffer.clone()),
                _ => return Err(arg.unknown("stream", STREAM_FORMS)),
            }
        }
        match &place {
            Some((word, span)) if word == "caller" => parsed.on_caller = Some(*span),
            Some((word, span)) if word == "any" => parsed.on_any = Some(*span),
            Some((word, _)) => refuse!(word, "the places to name here are `caller` and `any`"),
            None => {}
        }
        for attribute in &attributes[1..] {
            parsed.reductions.extend(args::of(attribute)?);
        }
        if let Some(Reduction { place, .. }) = parsed.reductions.iter().find(|reduction| !reduction.is_built_in()) {
            refuse!(
                place,
                "beside `#[stream]`, a reduction takes a built-in operator: a function goes beside `#[farm]`"
            );
        }
        let of_the_whole = parsed.name.as_ref().map(Spanned::span).or(parsed.options.as_ref().map(Spanned::span));
        let of_the_whole = of_the_whole
            .or(parsed.reductions.first().map(|reduction| reduction.place.span()))
            .or(place.map(|(_, span)| span));
        if let (Some(span), Some(_)) = (of_the_whole, parsed.flatten) {
            refuse!(at span, "a flattened loop is part of the outer one: give this to the outer `#[stream]`");
        }
        Ok(parsed)
    }
}

/// `#[kernel]`, `#[farm]` and `#[reduce]` on one statement.
#[derive(Default)]
pub struct StageAttr {
    pub at: Token![#],
    pub name: Option<LitStr>,
    pub inputs: Option<Listed>,
    pub outputs: Option<Listed>,
    /// A kernel's `state(..)`.
    pub lent: Vec<Place>,
    pub caller: Option<Span>,
    pub farm: Option<Farm>,
    /// The macro has added the stage, and options, plans and profiles don't see it.
    pub is_hidden: bool,
    /// It begins with a statement that has no attribute.
    pub is_plain: bool,
}

/// `in(..)` or `out(..)`.
pub struct Listed {
    pub span: Span,
    pub names: Vec<Ident>,
}

impl Listed {
    pub fn has(&self, name: &Ident) -> bool {
        self.names.iter().any(|own| same(own, name))
    }
}

#[derive(Default)]
pub struct Farm {
    /// None leaves it to the runtime.
    pub workers: Option<Expr>,
    pub order: Order,
    pub routing: Routing,
    pub state: Vec<Place>,
    pub private: Vec<Private>,
    pub reductions: Vec<Reduction>,
    /// It had reductions, even if they have all become the stream's totals.
    pub reduces: bool,
    /// With `target(cluster)`.
    pub cluster: Option<Cluster>,
    /// With `target(gpu)`.
    pub gpu: Option<Gpu>,
}

/// The call that is the statement of a farm with `target(gpu)`. It is filled in by the analysis.
#[derive(Default)]
pub struct Gpu {
    pub function: Option<syn::Path>,
    /// For each argument, whether it is the same for every item.
    pub are_outer: Vec<bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Cpu,
    Cluster,
    Gpu,
}

/// What a cluster farm's statement reads from outside the item. It is filled in by the analysis.
#[derive(Default)]
pub struct Cluster {
    /// Outer variables, or those of their fields that are used.
    pub shared: Vec<Place>,
    /// Of the statics that the statement names outside its blocks.
    pub checks: Vec<syn::Stmt>,
}

#[derive(Default)]
pub enum Order {
    #[default]
    Total,
    ByKey(Expr),
    Any,
}

#[derive(Default)]
pub enum Routing {
    #[default]
    OnDemand,
    RoundRobin,
    Hash(Expr),
    OnTheFly(Expr),
    /// `on_the_fly`, once the stage before makes the push.
    Pushed,
    Custom(Expr),
}

pub struct Private {
    pub name: Ident,
    pub value: Option<Expr>,
}

const STREAM_FORMS: &str = "<buffer variable>, ahead(..), flatten, name = .., on = .., with = ..";
const KERNEL_FORMS: &str = "name = .., in(..), out(..), state(..), target(..), caller";
const MAP_FORMS: &str = "workers = .., auto, private(..), ahead(..), target(..)";
pub const FARM_FORMS: &str = "workers = .., auto, ordered, unordered, ordered(..), on_demand, round_robin, hash(..), \
    on_the_fly(..), route(..), state(..), private(..), name = .., target(..)";

impl StageAttr {
    pub fn at(span: Span) -> Self {
        Self { at: Token![#](span), ..Self::default() }
    }

    pub fn plain(span: Span) -> Self {
        Self { is_plain: true, ..Self::at(span) }
    }

    pub fn lends(&self, place: &Place) -> bool {
        self.lent.iter().any(|lent| lent.overlaps(place))
    }

    /// `markers` isn't empty.
    pub fn parse(markers: &[Attribute]) -> Result<Self> {
        let mut parsed = Self::at(markers[0].path().span());
        let all = |marker| markers.iter().filter(move |attribute| Marker::of(attribute) == Some(marker));
        if let Some(second) = all(Marker::Kernel).nth(1).or(all(Marker::Farm).nth(1)) {
            refuse!(second, "this attribute is given twice: keep one");
        }
        all(Marker::Kernel).try_for_each(|attribute| parsed.read_kernel(attribute))?;
        all(Marker::Farm).try_for_each(|attribute| parsed.read_farm(args::of(attribute)?))?;
        for attribute in all(Marker::Reduce) {
            let Some(farm) = &mut parsed.farm else {
                refuse!(
                    attribute,
                    "`#[reduce]` goes beside `#[farm]`, `#[map]` or `#[stream]`: a sequential stage can update the variable as it is"
                );
            };
            farm.reductions.extend(args::of(attribute)?);
            farm.reduces = true;
        }
        Ok(parsed)
    }

    /// `markers` are a `#[map]`, and any `#[reduce]`.
    pub fn of_map(markers: &[Attribute]) -> Result<(Self, Ahead)> {
        let (maps, reductions): (Vec<_>, Vec<_>) =
            markers.iter().partition(|marker| Marker::of(marker) == Some(Marker::Map));
        if let Some(second) = maps.get(1) {
            refuse!(second, "this attribute is given twice: keep one");
        }
        let is_one_of = |arg: &Arg, forms: &str| forms.split(", ").any(|form| form == arg.form());
        let (mut of_farm, mut ahead) = (args::of::<Arg>(maps[0])?, Ahead::default());
        of_farm.extract_if(.., |arg| arg.form() == "ahead(..)").try_for_each(|arg| ahead.read(&arg))?;
        for (position, arg) in of_farm.iter().enumerate() {
            let is_count = position == 0 && !matches!(arg, Arg::Setting(..)) && !is_one_of(arg, FARM_FORMS);
            if !is_count && !is_one_of(arg, MAP_FORMS) {
                return Err(arg.unknown("map", MAP_FORMS));
            }
        }
        let mut parsed = Self::plain(maps[0].path().span());
        parsed.name = Some(LitStr::new("map", parsed.at.span));
        parsed.read_farm(of_farm)?;
        if parsed.farm.as_ref().is_some_and(|farm| farm.cluster.is_some()) {
            refuse!(maps[0], "a `#[map]` cannot use a cluster: make it a `#[stream]` with a `#[farm]`");
        }
        for attribute in reductions {
            let farm = parsed.farm.get_or_insert_default();
            farm.reductions.extend(args::of(attribute)?);
            farm.reduces = true;
        }
        Ok((parsed, ahead))
    }

    fn read_kernel(&mut self, attribute: &Attribute) -> Result<()> {
        for arg in args::of::<Arg>(attribute)? {
            let listed = || arg.values().map(|names| Listed { span: arg.span(), names });
            match arg.form().as_str() {
                "name = .." => arg.set(&mut self.name, "name", arg.value()?)?,
                "in(..)" => arg.set(&mut self.inputs, "`in` list", listed()?)?,
                "out(..)" => arg.set(&mut self.outputs, "`out` list", listed()?)?,
                "state(..)" => self.lent.extend(arg.values()?),
                "target(..)" => match Target::of(&arg)? {
                    Target::Cpu => {}
                    Target::Cluster => {
                        refuse!(arg, "only a farm runs on a cluster: write `#[farm(1, target(cluster))]`")
                    }
                    Target::Gpu => refuse!(arg, "only a farm or a map runs on a GPU: write `#[farm(target(gpu))]`"),
                },
                "caller" => arg.set(&mut self.caller, "word `caller`", arg.span())?,
                _ => return Err(arg.unknown("kernel", KERNEL_FORMS)),
            }
        }
        Ok(())
    }

    fn read_farm(&mut self, arguments: Vec<Arg>) -> Result<()> {
        let (mut farm, mut workers, mut order, mut routing) = (Farm::default(), None, None, None);
        let mut target = None;
        for (position, arg) in arguments.into_iter().enumerate() {
            let mut order = |value| arg.set(&mut order, "order", value);
            let mut routing = |value| arg.set(&mut routing, "routing", value);
            let mut workers = |value| arg.set(&mut workers, "number of workers", value);
            match arg.form().as_str() {
                "auto" => workers(None)?,
                "workers = .." => {
                    workers(Some(arg.value()?).filter(|count: &Expr| count.to_token_stream().to_string() != "auto"))?
                }
                "ordered" => order(Order::Total)?,
                "unordered" => order(Order::Any)?,
                "ordered(..)" => order(Order::ByKey(arg.value()?))?,
                "on_demand" => routing(Routing::OnDemand)?,
                "round_robin" => routing(Routing::RoundRobin)?,
                "hash(..)" => routing(Routing::Hash(arg.value()?))?,
                "on_the_fly(..)" => routing(Routing::OnTheFly(arg.value()?))?,
                "route(..)" => routing(Routing::Custom(arg.value()?))?,
                "state(..)" => farm.state.extend(arg.values()?),
                "private(..)" => farm.private.extend(arg.values()?),
                "name = .." => arg.set(&mut self.name, "name", arg.value()?)?,
                "target(..)" => arg.set(&mut target, "target", Target::of(&arg)?)?,
                _ if position == 0 && !matches!(arg, Arg::Setting(..)) => {
                    workers(Some(syn::parse2(arg.to_token_stream())?))?
                }
                _ => return Err(arg.unknown("farm", FARM_FORMS)),
            }
        }
        (farm.workers, farm.order, farm.routing) =
            (workers.flatten(), order.unwrap_or_default(), routing.unwrap_or_default());
        farm.cluster = (target == Some(Target::Cluster)).then(Cluster::default);
        farm.gpu = (target == Some(Target::Gpu)).then(Gpu::default);
        if let Some(caller) = self.caller {
            refuse!(at caller, "a farm cannot take the calling thread: put `caller` on a sequential stage");
        }
        if let Some(place) = self.lent.first() {
            refuse!(place, "a farm's `state(..)` goes in its `#[farm(..)]`, with `hash(key)`");
        }
        if let (Some(place), false) =
            (farm.state.first(), matches!(farm.routing, Routing::Hash(_) | Routing::OnTheFly(_)))
        {
            refuse!(place, "`state` is split among the workers by key: add `hash(key)` or `on_the_fly(key)`");
        }
        self.farm = Some(farm);
        Ok(())
    }
}

impl Farm {
    /// The expressions that are evaluated for each item before the statement.
    pub fn keys(&self) -> impl Iterator<Item = &Expr> {
        let order = if let Order::ByKey(key) = &self.order { Some(key) } else { None };
        order.into_iter().chain(match &self.routing {
            Routing::Hash(key) | Routing::OnTheFly(key) | Routing::Custom(key) => Some(key),
            Routing::OnDemand | Routing::RoundRobin | Routing::Pushed => None,
        })
    }

    pub fn is_pushed(&self) -> bool {
        matches!(self.routing, Routing::Pushed)
    }

    /// Whether its `route` may list several workers, each of which then runs a copy of the statement.
    pub fn may_multicast(&self) -> bool {
        matches!(&self.routing, Routing::Custom(route) if !is_index(route)) && !self.reduces
    }

    /// Whether its statement is sent away or copied, with the item's variables that it uses.
    pub fn takes_its_variables(&self) -> bool {
        self.cluster.is_some() || self.may_multicast()
    }

    /// All the outer places of which each worker has its own.
    pub fn locals(&self) -> Vec<Place> {
        let private = self.private.iter().map(|private| private.name.clone().into());
        self.state.iter().cloned().chain(private).chain(self.reductions.iter().map(|sum| sum.place.clone())).collect()
    }
}

/// Whether a route plainly gives a number, and no list.
fn is_index(route: &Expr) -> bool {
    let ends_in_index =
        |block: &syn::Block| matches!(block.stmts.last(), Some(syn::Stmt::Expr(last, None)) if is_index(last));
    match route {
        Expr::Lit(_) | Expr::Binary(_) | Expr::Cast(_) => true,
        Expr::Closure(closure) => is_index(&closure.body),
        Expr::Paren(inner) => is_index(&inner.expr),
        Expr::Block(block) => ends_in_index(&block.block),
        Expr::If(branch) => ends_in_index(&branch.then_branch),
        Expr::Match(choice) => choice.arms.iter().any(|arm| is_index(&arm.body)),
        _ => false,
    }
}

impl Target {
    pub fn of(arg: &Arg) -> Result<Self> {
        let word = arg.value::<Ident>()?;
        let (target, is_built) = match word.to_string().as_str() {
            "cpu" => (Self::Cpu, true),
            "cluster" => (Self::Cluster, cfg!(feature = "cluster")),
            "gpu" => (Self::Gpu, cfg!(feature = "gpu")),
            "fpga" => refuse!(word, "the target `fpga` is not supported: the targets are `cpu`, `gpu` and `cluster`"),
            _ => refuse!(word, "there is no target `{word}`: the targets are `cpu`, `gpu` and `cluster`"),
        };
        if !is_built {
            refuse!(word, "this build has no target `{word}`: turn on repara's feature `{word}`");
        }
        Ok(target)
    }
}

impl Private {
    /// What each worker's value is made by.
    pub fn value_or_clone(&self) -> Expr {
        let (name, span) = (&self.name, crate::syntax::ident::hidden(self.name.span()));
        self.value.clone().unwrap_or_else(|| parsed!(span=> ::core::clone::Clone::clone(&#name)))
    }
}

impl Parse for Private {
    fn parse(input: ParseStream) -> Result<Self> {
        Ok(Self { name: input.parse()?, value: value_after_equals(input)? })
    }
}
