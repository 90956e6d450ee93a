//! The variables that can be named at a point of a program, and random expressions and bindings over them.

use fastrand::Rng;

/// Few, so that they shadow each other, and the function's own `a` and `s`.
const NAMES: [&str; 6] = ["a", "b", "s", "t", "width", "r#ref"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Number,
    Text,
    Record,
    Maybe,
    /// A `&str` into another variable.
    Borrow,
    /// A record whose text has been moved out.
    Remains,
    /// It logs its drop.
    Tracer,
    TwoTracers,
    /// From a number to a number.
    Closure,
    /// It has been moved, or is only there to be dropped.
    Unusable,
}

#[derive(Clone, Copy)]
pub struct Variable {
    pub name: &'static str,
    pub of: Type,
    /// It may be changed or moved here.
    pub is_own: bool,
}

#[derive(Default)]
pub struct Scope {
    pub random: Rng,
    pub variables: Vec<Variable>,
    /// The code runs once for each worker of a multicast, on clones.
    pub is_copied: bool,
    /// How many loops it is inside, less one.
    pub level: usize,
}

impl Scope {
    pub fn new(seed: u64) -> Self {
        let outer = [("a", Type::Number), ("s", Type::Text), ("id", Type::Number)];
        Self {
            random: Rng::with_seed(seed),
            variables: outer.map(|(name, of)| Variable { name, of, is_own: false }).into(),
            is_copied: false,
            level: 0,
        }
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.random.u32(..end as u32) as usize
    }

    pub fn one_of<const N: usize>(&mut self, choices: [&'static str; N]) -> &'static str {
        choices[self.below(N)]
    }

    fn can_use(&self, of: Type) -> bool {
        of != Type::Unusable
            && !(self.is_copied && [Type::Borrow, Type::Remains, Type::Tracer, Type::TwoTracers].contains(&of))
    }

    /// Those that `{:?}` can show.
    pub fn whole_variables(&self) -> Vec<&'static str> {
        let whole = self
            .variables
            .iter()
            .filter(|variable| self.can_use(variable.of) && ![Type::Remains, Type::Closure].contains(&variable.of));
        whole.map(|variable| variable.name).collect()
    }

    pub fn find(&mut self, of: Type, must_be_own: bool) -> Option<&'static str> {
        let fits = |variable: &&Variable| variable.of == of && self.can_use(of) && (variable.is_own || !must_be_own);
        let names: Vec<_> = self.variables.iter().filter(fits).map(|variable| variable.name).collect();
        (!names.is_empty()).then(|| names[self.below(names.len())])
    }

    pub fn set(&mut self, name: &'static str, of: Type) -> &'static str {
        self.variables.retain(|variable| variable.name != name);
        self.variables.push(Variable { name, of, is_own: true });
        name
    }

    pub fn bind(&mut self, of: Type) -> &'static str {
        let name = self.one_of(NAMES);
        self.set(name, of)
    }

    pub fn share_all(&mut self) {
        self.variables.iter_mut().for_each(|variable| variable.is_own = false);
    }

    /// Makes an expression in which one more number is bound.
    fn with_number(&mut self, depth: usize, around: impl FnOnce(&str, String) -> String) -> String {
        let outside = self.variables.clone();
        let name = self.bind(Type::Number);
        let inside = self.number(depth);
        self.variables = outside;
        around(name, inside)
    }

    pub fn number(&mut self, depth: usize) -> String {
        let plain = self.find(Type::Number, false).unwrap_or("id");
        let Some(depth) = depth.checked_sub(1) else { return plain.to_owned() };
        let (text, record, maybe) =
            (self.find(Type::Text, false), self.find(Type::Record, false), self.find(Type::Maybe, false));
        let other = self.number(depth);
        let (borrow, remains) = (self.find(Type::Borrow, false), self.find(Type::Remains, false));
        let closure = self.find(Type::Closure, false);
        match (self.below(14), text, record, maybe) {
            (11.., ..) if closure.is_some() => format!("{}({other})", closure.unwrap()),
            (0, ..) => self.with_number(depth, |name, inside| format!("({{ let {name} = {other}; {inside} }})")),
            (1, ..) => self.with_number(depth, |name, inside| format!("(|{name}: u64| {inside})({other})")),
            (2, ..) => self.with_number(depth, |name, inside| {
                format!("(match {other} {{ {name} if {name} % 2 == 0 => {inside}, _ => {plain} }})")
            }),
            (3, _, _, Some(maybe)) => self.with_number(depth, |name, inside| {
                format!("(if let Some({name}) = {maybe} {{ {inside} }} else {{ {other} }})")
            }),
            (4, Some(text), ..) => format!("mix({text}.bytes().map(u64::from).sum(), {other})"),
            (5, _, Some(record), _) => format!("mix({record}.a, {record}.s.len() as u64)"),
            (6, ..) => format!("vec![{plain}, {other}][1]"),
            (7, ..) => self.with_number(depth, |name, inside| {
                format!("u64::from(matches!({other}, {name} if {inside} % 2 == 0))")
            }),
            (8, ..) => format!("(loop {{ break {other} }})"),
            (9 | 10, ..) if borrow.is_some() => {
                format!("mix({}.bytes().map(u64::from).sum(), {other})", borrow.unwrap())
            }
            (11, ..) if remains.is_some() => format!("mix({}.a, {other})", remains.unwrap()),
            _ => format!("mix({plain}, {other})"),
        }
    }

    pub fn text(&mut self) -> String {
        let usable: Vec<_> = self.whole_variables().into_iter().filter(|&name| name != "r#ref").collect();
        let (shown, number) = (usable[self.below(usable.len())], self.number(1));
        let whole = match self.below(3) {
            0 => format!("format!(\"{{{shown}:?}}{{}}\", {number})"),
            1 => format!("format!(\"{{id}}{{b:>width$}}\", b = {number}, width = 3)"),
            _ => format!("format!(\"{{{{a}}}}{{0}}{{{shown}:?}}\", {number})"),
        };
        format!("{whole}.chars().rev().take(12).collect::<String>()")
    }

    pub fn one_in(&mut self, n: usize) -> String {
        format!("mix(id, {}) % {n} == 0", self.number(1))
    }

    /// An expression that logs its place among the iteration's events when it is dropped.
    fn tracer(&mut self) -> String {
        let tag = self.below(1000);
        format!("world.tracer(({}, id), {tag})", self.level)
    }

    /// One statement that borrows, moves a part, or shows when something is dropped.
    fn ownership(&mut self) -> String {
        let (tracer, other) = (self.tracer(), self.tracer());
        let (text, record) = (self.find(Type::Text, false), self.find(Type::Record, true));
        match (self.below(10), text, record, self.find(Type::Tracer, true), self.find(Type::TwoTracers, true)) {
            (0..3, Some(text), ..) => {
                self.variables.iter_mut().for_each(|variable| variable.is_own &= variable.name != text);
                format!("let {} = {text}.trim_start_matches('1');", self.bind(Type::Borrow))
            }
            (3..6, _, Some(record), ..) => {
                format!("let mut {1} = {0}.s;", self.set(record, Type::Remains), self.bind(Type::Text))
            }
            (4, _, _, Some(own), _) => format!("drop({});", self.set(own, Type::Unusable)),
            (5, _, _, Some(own), _) => format!("{own} = {tracer};"),
            (3 | 6, .., Some(two)) => {
                format!("let mut {1} = {0}.1;", self.set(two, Type::Unusable), self.bind(Type::Tracer))
            }
            (6 | 7, ..) => format!("let {} = ({tracer}, {other});", self.bind(Type::TwoTracers)),
            (8, ..) => format!("let ({}, _) = (&{tracer}, {other});", self.bind(Type::Unusable)),
            _ => format!("let mut {} = {tracer};", self.bind(Type::Tracer)),
        }
    }

    /// One statement that binds, changes or moves variables, or skips the item.
    pub fn statement(&mut self) -> String {
        if !self.is_copied && self.below(3) == 0 {
            return self.ownership();
        }
        let (number, text, test) = (self.number(2), self.text(), self.one_in(9));
        let (own_number, own_text, own_record) =
            (self.find(Type::Number, true), self.find(Type::Text, true), self.find(Type::Record, true));
        match (self.below(15), own_number, own_text, own_record) {
            (0, ..) => format!("let mut {} = {text};", self.bind(Type::Text)),
            (1, ..) => format!(
                "let (mut {}, [mut {}, _]) = ({text}, [{number}; 2]);",
                self.set("t", Type::Text),
                self.set("a", Type::Number)
            ),
            (2, ..) => format!(
                "let mut {} = {{ let (a, s) = ({number}, {text}); Record {{ a, s }} }};",
                self.bind(Type::Record)
            ),
            (3, ..) => format!("let mut {} = Some({number}).filter(|_| !({test}));", self.bind(Type::Maybe)),
            (4, ..) => format!(
                "let Some(mut {}) = Some({number}).filter(|_| !({test})) else {{ continue }};",
                self.bind(Type::Number)
            ),
            (5, Some(own), ..) => format!("{own} ^= {number};"),
            (6, _, Some(own), _) => format!("{own} = {text};"),
            (7, _, Some(own), _) => {
                format!("let mut {1} = {0} + \"!\";", self.set(own, Type::Unusable), self.bind(Type::Text))
            }
            (8, _, _, Some(own)) => {
                self.set(own, Type::Unusable);
                format!(
                    "let Record {{ mut {}, s: mut {} }} = {own};",
                    self.set("a", Type::Number),
                    self.set("b", Type::Text)
                )
            }
            (9, _, _, Some(own)) => format!("{own}.a = {number};"),
            (10, ..) => format!("let {} = world.guards.clone();", self.bind(Type::Unusable)),
            (11, ..) if !self.is_copied => {
                let field = self.find(Type::Record, false).map(|record| format!("{record}.a"));
                let captured = field.unwrap_or_else(|| self.number(0));
                format!("let {} = move |given: u64| mix(given, {captured});", self.bind(Type::Closure))
            }
            (12, ..) => format!("if {test} {{ continue }}"),
            _ => format!("let mut {} = {number};", self.bind(Type::Number)),
        }
    }
}
