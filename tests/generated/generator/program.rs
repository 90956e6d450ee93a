//! One random function with a `#[stream]` loop. Each compiles when it is erased.
//!
//! The generator notes which stage changes what, and where the exits are. So it knows by itself what the macro must refuse.

use crate::scope::{Scope, Type};
use std::fmt::Write;

/// The functions of one seed, from their parameters on.
pub struct Written {
    /// It compiles, and is exact but for what it names in `ahead`.
    pub accepted: String,
    /// The same without those words, or with a buffer that carries a value. The error must name one of the variables.
    pub refused: Option<(String, Vec<String>)>,
    pub is_relaxed: bool,
}

/// What a stage keeps from item to item.
struct Kept {
    place: String,
    /// An expression that shows it.
    shown: String,
    /// The first stage whose exits it runs ahead of. A reduction has none.
    ahead_of: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Exit {
    /// A macro counts as this, the worst case.
    Break,
    Return,
    Error,
}

#[derive(Default)]
struct Program {
    scope: Scope,
    declarations: String,
    kept: Vec<Kept>,
    /// What farms write to, each with its farm's stage. Which stage makes those writes is left to the macro.
    written: Vec<(String, usize)>,
    names: usize,
    stage: usize,
    /// Each one's stage.
    exits: Vec<(usize, Exit)>,
    /// The opaque variable that the source draws on.
    drawn: Option<&'static str>,
    /// A later stage calls it too.
    is_fed_back: bool,
    /// Items may no longer be in order, so no stage may let one see what another left.
    is_relaxed: bool,
    is_flat: bool,
    has_caller: bool,
    is_on_caller: bool,
    /// Any thread may begin the loop's items, and its farm is on demand.
    is_simple: bool,
    /// The variable that any stage may add to.
    counter: Option<String>,
    prints: bool,
    /// What a `break` out of the stream takes.
    break_value: &'static str,
}

/// From the parameters up to the first variables.
const START: &str = "<Given: Iterator<Item = u64> + Send>(world: &World, outer: &mut Outer, given: Given, scale: impl Fn(u64) -> u64 + Sync)
-> Result<u64, Box<dyn std::error::Error>> {
let (a, s, mut items, mut buffer) = (7u64, \"outer\".to_owned(), 0..world.length, \"first\".to_owned());
let length = world.length;";

pub fn write(seed: u64) -> Written {
    if seed % 6 == 5 {
        let chain = crate::chain::write(seed);
        let accepted = format!(
            "{START}\nlet mut written: Vec<u64> = Vec::new();\nworld.ahead.set(\"\");\n{chain}\nworld.show(\"written\", written);\nOk(result)\n}}"
        );
        return Written { accepted, refused: None, is_relaxed: false };
    }
    let mut program = Program { scope: Scope::new(seed), ..Program::default() };
    let (stream, buffer) = program.stream();
    let is_ahead = |kept: &&Kept| {
        let outlives = |exit: Exit| exit == Exit::Break || kept.place.starts_with("outer.");
        program.exits.iter().any(|&(stage, exit)| kept.ahead_of.is_some_and(|first| first <= stage) && outlives(exit))
    };
    let mut faults = Vec::from_iter(program.kept.iter().filter(is_ahead).map(|kept| kept.place.clone()));
    // An opaque source may block, and a parameter would lose its items.
    let may_differ = |drawn: &&str| {
        let mut later = program.exits.iter().filter(|(stage, _)| *stage > 0);
        program.is_fed_back || later.any(|(_, exit)| *exit != Exit::Error || *drawn == "given")
    };
    faults.extend(program.drawn.filter(may_differ).map(str::to_owned));
    let shown: String =
        program.kept.iter().map(|kept| format!("world.show({:?}, {});\n", kept.place, kept.shown)).collect();
    let listed = |(place, _): &(String, usize)| format!("{place}, ");
    let has_later_exit = |(_, farm): &&(String, usize)| program.exits.iter().any(|(stage, _)| stage > farm);
    let written: String = program.written.iter().map(listed).collect();
    let may_be_ahead: String = program.written.iter().filter(has_later_exit).map(listed).collect();
    let function = |ahead: &str, (first, last): (&str, &str)| {
        let allowed = format!("world, {written}{ahead}");
        let stream = stream.replace("AHEAD", &allowed).replace("FIRST", first).replace("LAST", last);
        let ahead = format!("{may_be_ahead}{ahead}");
        format!(
            "{START}
let (queue, mut next) = (Queue::of(length), Queue::of(length).into_closure());
world.ahead.set({ahead:?});
{}let result = 'outside: {{\n{stream}}};
{shown}Ok(result)\n}}",
            program.declarations
        )
    };
    let (clears_first, clears_last) = (("buffer.clear();\n", ""), ("", "buffer.clear();\n"));
    let clears = match buffer {
        Buffer::ClearedLast | Buffer::MaybeClearedLast => clears_last,
        Buffer::Carried => ("if buffer.len() > 9 { buffer.drain(..5); }\n", ""),
        Buffer::None | Buffer::ClearedFirst => clears_first,
    };
    let is_faulty = buffer == Buffer::MaybeClearedLast;
    let accepted = function(&faults.join(", "), if is_faulty { clears_first } else { clears });
    faults.extend(is_faulty.then(|| "buffer".to_owned()));
    Written {
        accepted,
        refused: (!faults.is_empty()).then(|| (function("", clears), faults)),
        is_relaxed: program.is_relaxed,
    }
}

#[derive(PartialEq)]
enum Buffer {
    None,
    ClearedFirst,
    ClearedLast,
    /// A later stage may skip that.
    MaybeClearedLast,
    /// The next item sees what is in it.
    Carried,
}

impl Program {
    fn stream(&mut self) -> (String, Buffer) {
        if self.scope.below(6) == 0 {
            return (self.simple_stream(), Buffer::None);
        }
        let (header, first) = match self.scope.below(7) {
            0 => ("for n in 0..world.length", ""),
            1 => ("for n in items.by_ref()", ""),
            2 => ("while let Some(n) = items.next()", ""),
            3 => ("for n in given", ""),
            4 => ("while let Some(n) = queue.pop()", ""),
            5 => ("while let Some(n) = next()", ""),
            _ => {
                self.break_value = "id";
                ("loop", "let Some(n) = items.next() else { break 1 };\n")
            }
        };
        self.drawn = ["given", "queue", "= next"].into_iter().find(|name| header.contains(name));
        self.drawn = self.drawn.map(|name| name.trim_start_matches("= "));
        if (header.to_owned() + first).contains("items") && self.scope.below(3) == 0 {
            self.kept.push(Kept { place: "items".to_owned(), shown: "&items".to_owned(), ahead_of: Some(1) });
        }
        self.is_on_caller = self.scope.below(5) == 0;
        self.prints = self.scope.below(3) == 0;
        self.counter = (self.scope.below(4) == 0).then(|| self.number(None));
        let mut body = format!("{first}let id = n * 10;\n");
        let has_buffer = self.scope.below(3) == 0;
        if has_buffer {
            body += "FIRSTbuffer += &n.to_string();\n";
            self.scope.set("buffer", Type::Text);
            self.scope.share_all();
        }
        body += &self.statements(0);
        let in_source = body.len();
        let (stages, flattens_at) = (1 + self.scope.below(4), self.scope.below(12));
        for stage in 0..stages {
            if stage == flattens_at && !self.is_relaxed {
                body += &self.inner_loop();
            }
            body += &if self.scope.below(4) == 0 { self.fork(2) } else { self.stage() };
        }
        let visible = self.scope.whole_variables().into_iter();
        let shown: String = visible.filter(|_| self.scope.below(4) > 0).map(|name| format!("&{name}, ")).collect();
        let may_skip = body[in_source..].contains("continue") || body[in_source..].contains("_if!");
        let kind = match self.scope.below(3) {
            _ if !has_buffer => Buffer::None,
            0 if !self.is_flat && may_skip => Buffer::MaybeClearedLast,
            0 if !self.is_flat => Buffer::ClearedLast,
            1 => Buffer::Carried,
            _ => Buffer::ClearedFirst,
        };
        self.is_fed_back = self.drawn == Some("queue") && self.scope.below(3) == 0;
        let shown = shown + if self.is_fed_back { "queue.length(), " } else { "" };
        let (buffer, end) = (if has_buffer { "buffer, " } else { "" }, if self.is_flat { "}" } else { "" });
        let value = if self.break_value.is_empty() { "; 2" } else { "" };
        let reduce: String = self.counter.iter().map(|counter| format!("#[reduce({counter}: +)]\n")).collect();
        let on = if self.is_on_caller { " on = caller," } else { "" };
        let stream = format!(
            "#[stream({buffer}ahead(AHEAD),{on} with = world.options)]\n{reduce}'stream: {header} {{\n{body}\
             world.log.lock().unwrap().push((id, format!(\"{{:?}}\", ({shown}))));\nLAST{end}}}{value}\n"
        );
        (stream, kind)
    }

    fn simple_stream(&mut self) -> String {
        self.is_simple = true;
        let (farm, last) = (self.stage(), self.statements(0));
        let shown: String = self.scope.whole_variables().iter().map(|name| format!("&{name}, ")).collect();
        format!(
            "#[stream(ahead(AHEAD), with = world.options)]\n\
             'stream: for (n, id) in (0..world.length).zip((0..u64::MAX).step_by(10)) {{\n{farm}{last}\
             world.log.lock().unwrap().push((id, format!(\"{{:?}}\", ({shown}))));\n}}; 2\n"
        )
    }

    fn stage(&mut self) -> String {
        self.stage += 1;
        let is_farm = self.is_simple || self.scope.below(3) > 0;
        let code = if is_farm { self.farm() } else { self.kernel() };
        // What follows a farm is a stage of its own.
        self.stage += usize::from(is_farm);
        self.scope.is_copied = false;
        code
    }

    /// A branching statement with a value, and with farms in some of its branches, up to `depth` deep.
    fn fork(&mut self, depth: usize) -> String {
        let (subject, outside) = (self.scope.number(1), self.scope.variables.clone());
        let kind = self.scope.below(4);
        let [first, second, third] = [0, 1, 2].map(|nth| {
            self.scope.share_all();
            let mut code = String::new();
            if nth == 0 || nth == 1 && kind == 2 {
                if kind == 1 {
                    self.scope.set("width", Type::Number);
                    self.scope.share_all();
                }
                self.stage += 1;
                code += &if depth > 1 && self.scope.below(3) == 0 { self.fork(depth - 1) } else { self.farm() };
                self.scope.is_copied = false;
            }
            // These have no written exit, so it doesn't matter here which stage has them.
            code += &self.scope.statement();
            code += &self.scope.number(1);
            self.scope.variables = outside.clone();
            code
        });
        self.stage += 1;
        let fork = match kind {
            0 => format!("if {subject} % 3 > 0 {{\n{first}\n}} else {{\n{third}\n}}"),
            1 => format!("if let width @ 1.. = {subject} % 3 {{\n{first}\n}} else {{\n{third}\n}}"),
            2 => {
                format!("match {subject} % 3 {{\n0 => {{\n{first}\n}}\n1 => {{\n{second}\n}}\n_ => {{\n{third}\n}}\n}}")
            }
            _ => format!("{{\n{first}\n}}"),
        };
        format!("let mut {} = {fork};\n", self.scope.bind(Type::Number))
    }

    fn inner_loop(&mut self) -> String {
        (self.is_flat, self.scope.level) = (true, 1);
        let count = self.scope.number(1);
        self.scope.share_all();
        let (name, leave) = (self.scope.bind(Type::Number), self.scope.one_of(["break", "continue 'stream"]));
        format!("#[stream(flatten)]\nfor (id, mut {name}) in (id..id + {count} % 5).zip(3u64..) {{\n")
            + &format!("if {} {{ {leave} }}\n", self.scope.one_in(11))
            + &self.statements(0)
    }

    fn statements(&mut self, fewest: usize) -> String {
        (0..fewest + self.scope.below(3)).map(|_| self.statement() + "\n").collect()
    }

    /// A multicast repeats its statement's effects, so that has none.
    fn statement(&mut self) -> String {
        let number = self.scope.number(1);
        match (self.scope.below(7), &self.counter) {
            (0, _) => self.exit(),
            (1, Some(counter)) if !self.scope.is_copied => format!("{counter} += {number};"),
            (2, _) if self.prints && !self.scope.is_copied => {
                format!("println!(\"{{}} {{id}} {{}}\", world.id, {number});")
            }
            _ => self.scope.statement(),
        }
    }

    fn exit(&mut self) -> String {
        let (test, value) = (format!("world.leaves(id, {})", self.scope.one_in(150)), self.scope.number(1));
        let kind = self.scope.below(9);
        let exit = match kind {
            3 => Exit::Return,
            4 => Exit::Error,
            // No macro can name the outer loop's label.
            6.. if self.is_flat => Exit::Return,
            _ => Exit::Break,
        };
        self.exits.extend((kind != 5).then_some((self.stage, exit)));
        let jump = match kind {
            0 if !self.is_flat => format!("break {}", self.break_value),
            0 | 1 => format!("break 'stream {}", self.break_value),
            2 => format!("break 'outside {value}"),
            3 => format!("return Ok({value})"),
            4 => format!("Err::<(), _>({value}.to_string())?"),
            5 => format!("world.panic({value})"),
            6 => return format!("bail_if!({test}, {value}.to_string());"),
            7 if !self.is_flat && self.break_value.is_empty() => return format!("break_if!({test});"),
            _ => return format!("skip_if!(world.length > 0 && {});", self.scope.one_in(9)),
        };
        format!("if {test} {{ {jump}; }}")
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("own{}", self.names)
    }

    /// Declares a variable for one stage, and returns its name. `shown` has `_` for the name.
    fn declare(&mut self, value: &str, shown: Option<&str>, ahead_of: Option<usize>) -> String {
        let place = self.name();
        writeln!(self.declarations, "let mut {place} = {value};").unwrap();
        self.kept.extend(shown.map(|shown| Kept {
            place: place.clone(),
            shown: shown.replace("(_", &format!("({place}")),
            ahead_of,
        }));
        place
    }

    /// The same for a number, which may be the caller's.
    fn number(&mut self, ahead_of: Option<usize>) -> String {
        if self.names >= 6 || self.scope.below(2) == 0 {
            return self.declare("3u64", Some("(_)"), ahead_of);
        }
        let place = format!("outer.{}", self.name());
        self.kept.push(Kept { place: place.clone(), shown: place.clone(), ahead_of });
        place
    }

    fn kernel(&mut self) -> String {
        let is_caller = !self.has_caller && self.scope.below(4) == 0;
        self.has_caller |= is_caller;
        let mut stage = format!("#[kernel{}]\n", if is_caller { "(caller)" } else { "" }) + &self.statement() + "\n";
        // There a plain statement doesn't join a kernel.
        self.stage += usize::from(self.is_on_caller);
        stage += &self.statements(0);
        if !self.is_relaxed {
            let (sum, number) = (self.number(Some(self.stage + 1)), self.scope.number(1));
            writeln!(stage, "{sum} = mix({sum}, {number});\nlet mut {} = {sum};", self.scope.bind(Type::Number))
                .unwrap();
        }
        stage
    }

    fn deferred_write(&mut self, value: &str) -> String {
        let (place, test) = (self.declare("vec![1u64; 4]", Some("(_)"), None), self.scope.one_in(3));
        self.written.push((place.clone(), self.stage));
        match self.scope.below(4) {
            0 => format!("{place}.push(mix(id, {value}));\n"),
            1 => format!("if {test} {{ {place}[id as usize % 4] = mix(id, {value}); }}\n"),
            2 => format!("for at in 0..id as usize % 4 {{ {place}[at] ^= mix(id, {value}); }}\n"),
            _ => format!("{{ let parts = vec![mix(id, {value}); 2]; {place}.extend_from_slice(&parts); }}\n"),
        }
    }

    fn farm(&mut self) -> String {
        let routing = if self.is_simple { 4 } else { self.scope.below(if self.is_relaxed { 5 } else { 8 }) };
        self.scope.is_copied = routing == 3;
        let (key, value, order_key) =
            (format!("{} % 3", self.scope.number(1)), self.scope.number(1), self.scope.number(0));
        let workers = if self.is_simple { "auto" } else { self.scope.one_of(["auto", "1", "2", "3", "workers = 5"]) };
        let (mut parts, mut reduce, mut first) = (vec![workers.to_owned()], String::new(), String::new());
        match routing {
            0 => parts.push("round_robin".to_owned()),
            1 => parts.push(format!("hash({key})")),
            2 => parts.push(format!("route(|workers| {value} as usize % workers)")),
            3 => parts.push("route(|workers| [id as usize % workers, 0])".to_owned()),
            4 => {}
            5 => {
                let map =
                    self.declare("HashMap::from([(1u64, 5u64)])", Some("BTreeMap::from_iter(_)"), Some(self.stage));
                parts.push(format!("hash({key}), state({map})"));
                first = format!(
                    "let found = *{map}.entry({key}).and_modify(|sum| *sum = mix(*sum, {value})).or_insert(1);\n"
                );
            }
            _ => {
                let windows =
                    format!("Windows::<u64, u64>::count({}, {})", 1 + self.scope.below(6), 1 + self.scope.below(4));
                let windows = self.declare(&windows, Some("BTreeMap::from_iter(_.counts())"), Some(self.stage));
                parts.push(format!("{}({key}), state({windows})", if routing == 6 { "hash" } else { "on_the_fly" }));
                first = format!(
                    "let found = {windows}.push({key}, {value}).map_or(0, |window| window.iter().copied().fold(window.index() as u64, mix));\n"
                );
            }
        }
        let result = if first.is_empty() { "0" } else { "found" };
        let order = self.scope.below(7);
        self.is_relaxed |= order < 2;
        parts.extend(
            [format!("ordered({order_key} % 2)"), "unordered".to_owned(), "ordered".to_owned()].get(order).cloned(),
        );
        if routing != 3 && self.scope.below(3) == 0 {
            let kind = self.scope.below(6);
            let total = if kind < 4 { self.number(None) } else { self.declare("0.5f32", Some("(_)"), None) };
            let (operator, update) = match kind {
                0..3 => (["+", "^", "|"][kind], format!("{total} {}= {value}", ["+", "^", "|"][kind])),
                3 => ("max", format!("{total} = {total}.max({value})")),
                4 => ("+", format!("{total} = {total} + ({value} as f32).sqrt() + 0.1")),
                _ => ("*", format!("{total} *= 1.0 + {value} as f32 * 1e-9")),
            };
            reduce = format!("#[reduce({total}: {operator})]\n");
            writeln!(first, "{update};").unwrap();
        }
        if routing != 3 && self.scope.below(4) == 0 {
            first += &self.deferred_write(&value);
        }
        let has_scratch = self.scope.below(3) == 0;
        if has_scratch {
            let scratch = self.declare("vec![0u64; 3]", None, None);
            parts.push(format!("private({scratch})"));
            writeln!(first, "{scratch}.fill({value});\nlet mut sum = 0;\n#[map] #[reduce(sum: +)]\nfor (at, cell) in {scratch}.iter_mut().enumerate() {{ *cell += at as u64; sum += *cell; }}").unwrap();
            writeln!(first, "let mut b = sum + {scratch}[2];").unwrap();
        }
        if self.scope.below(4) == 0 && first.is_empty() {
            return format!("#[farm({})]\n{}\n", parts.join(", "), self.scope.statement());
        }
        let outside = self.scope.variables.clone();
        self.scope.share_all();
        if has_scratch {
            self.scope.set("b", Type::Number);
        }
        let (inside, number) = (self.statements(0), self.scope.number(2));
        self.scope.variables = outside;
        let name = self.scope.bind(Type::Number);
        format!(
            "#[farm({})]\n{reduce}let mut {name} = {{\n{first}{inside}mix({result}, scale({number}))\n}};\n",
            parts.join(", ")
        )
    }
}
