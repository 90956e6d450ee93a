//! One random function with a `#[stream]` loop. Each compiles, by construction, and keeps the promises that are the user's.

use crate::scope::{Scope, Type};
use std::fmt::Write;

struct Program {
    scope: Scope,
    declarations: String,
    /// The names of what the stages keep from item to item.
    kept: Vec<String>,
    stages: usize,
    /// Items may no longer be in order, so no stage may let one see what another left.
    is_relaxed: bool,
    is_flat: bool,
    has_caller: bool,
    /// What a `break` out of the stream takes.
    break_value: &'static str,
}

/// From the parameters on, and whether it relaxes order.
pub fn write(seed: u64) -> (String, bool) {
    let (scope, declarations, kept) = (Scope::new(seed), String::new(), Vec::new());
    let mut program = Program {
        scope,
        declarations,
        kept,
        stages: 0,
        is_relaxed: false,
        is_flat: false,
        has_caller: false,
        break_value: "",
    };
    let stream = program.stream();
    let (declarations, kept) = (program.declarations, program.kept.join(", "));
    let function = format!(
        "(world: &World) -> Result<u64, Box<dyn std::error::Error>> {{
let (a, s, mut items, mut buffer) = (7u64, \"outer\".to_owned(), 0..world.length, String::new());
{declarations}let result = 'outside: {{\n{stream}}};
world.kept.set(format!(\"{{:?}}\", [{kept}] as [String; _]));
Ok(result)\n}}"
    );
    (function, program.is_relaxed)
}

impl Program {
    fn stream(&mut self) -> String {
        let (header, first) = match self.scope.below(3) {
            0 => ("for n in 0..world.length", ""),
            1 => ("while let Some(n) = items.next()", ""),
            _ => {
                self.break_value = "id";
                ("loop", "let Some(n) = items.next() else { break 1 };\n")
            }
        };
        let mut body = format!("{first}let id = n * 10;\n");
        let has_buffer = self.scope.below(3) == 0;
        if has_buffer {
            body += "buffer.clear();\nbuffer += &n.to_string();\n";
            self.scope.set("buffer", Type::Text);
            self.scope.share_all();
        }
        body += &self.statements(0);
        let (stages, flattens_at) = (1 + self.scope.below(4), self.scope.below(12));
        for stage in 0..stages {
            if stage == flattens_at && !self.is_relaxed {
                body += &self.inner_loop();
            }
            body += &if self.scope.below(3) == 0 { self.kernel() } else { self.farm() };
            self.scope.is_copied = false;
        }
        let visible = self.scope.whole_variables().into_iter();
        let shown: String = visible.filter(|_| self.scope.below(4) > 0).map(|name| format!("&{name}, ")).collect();
        let (buffer, end) = (if has_buffer { "buffer, " } else { "" }, if self.is_flat { "}" } else { "" });
        let value = if self.break_value.is_empty() { "; 2" } else { "" };
        format!(
            "#[stream({buffer}with = world.options)]\n'stream: {header} {{\n{body}\
             world.log.lock().unwrap().push((id, format!(\"{{:?}}\", ({shown}))));\n{end}}}{value}\n"
        )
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
        let statement = |program: &mut Self| if program.scope.below(7) == 0 { program.exit() } else { program.scope.statement() } + "\n";
        (0..fewest + self.scope.below(3)).map(|_| statement(self)).collect()
    }

    fn exit(&mut self) -> String {
        let (test, value) = (format!("world.leaves(id, {})", self.scope.one_in(150)), self.scope.number(1));
        let jump = match self.scope.below(7) {
            0 if !self.is_flat => format!("break {}", self.break_value),
            0 | 1 => format!("break 'stream {}", self.break_value),
            2 => format!("break 'outside {value}"),
            3 => format!("return Ok({value})"),
            4 => format!("Err::<(), _>({value}.to_string())?"),
            5 => format!("world.panic({value})"),
            _ => return format!("bail_if!({test}, {value}.to_string());"),
        };
        format!("if {test} {{ {jump}; }}")
    }

    /// Declares a variable for one stage, and returns its name. `shown` makes text of it, with `_` for the name.
    fn declare(&mut self, value: &str, shown: Option<&str>) -> String {
        self.stages += 1;
        let name = format!("own{}", self.stages);
        writeln!(self.declarations, "let mut {name} = {value};").unwrap();
        self.kept
            .extend(shown.map(|shown| format!("format!(\"{{:?}}\", {})", shown.replace("(_", &format!("({name}")))));
        name
    }

    fn kernel(&mut self) -> String {
        let is_caller = !self.has_caller && self.scope.below(4) == 0;
        self.has_caller |= is_caller;
        let mut stage = format!("#[kernel{}]\n", if is_caller { "(caller)" } else { "" }) + &self.statements(1);
        if !self.is_relaxed {
            let (sum, number) = (self.declare("1u64", Some("(_)")), self.scope.number(1));
            writeln!(stage, "{sum} = mix({sum}, {number});\nlet mut {} = {sum};", self.scope.bind(Type::Number))
                .unwrap();
        }
        stage
    }

    fn farm(&mut self) -> String {
        let routing = self.scope.below(if self.is_relaxed { 5 } else { 8 });
        self.scope.is_copied = routing == 3;
        let (key, value, order_key) =
            (format!("{} % 3", self.scope.number(1)), self.scope.number(1), self.scope.number(0));
        let (mut parts, mut reduce, mut first) =
            (vec![self.scope.one_of(["auto", "1", "2", "3", "workers = 5"]).to_owned()], String::new(), String::new());
        match routing {
            0 => parts.push("round_robin".to_owned()),
            1 => parts.push(format!("hash({key})")),
            2 => parts.push(format!("route(|workers| {value} as usize % workers)")),
            3 => parts.push("route(|workers| [id as usize % workers, 0])".to_owned()),
            4 => {}
            5 => {
                let map = self.declare("HashMap::from([(1u64, 5u64)])", Some("BTreeMap::from_iter(_)"));
                parts.push(format!("hash({key}), state({map})"));
                first = format!(
                    "let found = *{map}.entry({key}).and_modify(|sum| *sum = mix(*sum, {value})).or_insert(1);\n"
                );
            }
            _ => {
                let windows =
                    format!("Windows::<u64, u64>::count({}, {})", 1 + self.scope.below(6), 1 + self.scope.below(4));
                let windows = self.declare(&windows, Some("BTreeMap::from_iter(_.counts())"));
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
            let (total, (operator, update)) =
                (self.declare("3u64", Some("(_)")), [("+", "+= "), ("^", "^= "), ("|", "|= ")][self.scope.below(3)]);
            reduce = format!("#[reduce({total}: {operator})]\n");
            writeln!(first, "{total} {update}{value};").unwrap();
        }
        let has_scratch = self.scope.below(3) == 0;
        if has_scratch {
            let scratch = self.declare("vec![0u64; 3]", None);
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
            "#[farm({})]\n{reduce}let mut {name} = {{\n{first}{inside}mix({result}, {number})\n}};\n",
            parts.join(", ")
        )
    }
}
