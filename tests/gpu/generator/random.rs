//! A random function with variables, branches, loops and jumps. All that it computes goes into the hash that it returns.

use crate::operations::{self, NUMBERS, from_bits, is_float, to_bits};
use fastrand::Rng;

struct Writer {
    rng: Rng,
    /// Those in scope, with their types.
    variables: Vec<(String, &'static str)>,
    names: usize,
    loops: Vec<usize>,
}

pub fn function(seed: u64) -> String {
    let mut writer = Writer { rng: Rng::with_seed(seed), variables: Vec::new(), names: 0, loops: Vec::new() };
    let body = writer.statements(2, 5);
    format!(
        "#[repara::device]\nfn seed_{seed}(a: u64, b: u64, c: u64, table: &[u64]) -> u64 {{\nlet mut hash = 1u64;\n{body}hash\n}}\n"
    )
}

impl Writer {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.rng.choice(choices).expect("there is one").clone()
    }

    fn fresh(&mut self) -> usize {
        self.names += 1;
        self.names
    }

    fn leaf(&mut self, ty: &'static str) -> String {
        let known = Vec::from_iter(self.variables.iter().filter(|(_, own)| *own == ty).map(|(name, _)| name.clone()));
        match self.rng.u8(..8) {
            0..4 if !known.is_empty() => self.pick(&known),
            _ if ty == "bool" => self.pick(&["(a < b)", "(c & 1 == 0)", "(hash & 4 != 0)"]).to_owned(),
            4 => format!("({} as {ty})", self.pick(&["1", "3", "100", "!0", "2.5", "-1e3"])),
            5 => format!("{ty}::{}", self.pick(if is_float(ty) { &["EPSILON", "MAX"] } else { &["MIN", "MAX"] })),
            6 => format!("((hash >> 60) as {ty})"),
            _ => from_bits(ty, self.pick(&["a", "b", "c"])),
        }
    }

    fn value(&mut self, ty: &'static str, depth: usize) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        let (one, other) = (self.value(ty, depth), self.leaf(ty));
        match self.rng.u8(..12) {
            0 => format!("(if {} {{ {one} }} else {{ {other} }})", self.value("bool", depth)),
            1 => {
                let (matched, guard) = (self.value("i8", depth), self.leaf("bool"));
                format!(
                    "(match {matched} {{ -128..-5 | 3 => {one}, m @ 4..=90 if m > 9 && {guard} => {other}, _ => {} }})",
                    self.leaf(ty)
                )
            }
            2 => format!("[{one}, {other}][{} as usize]", self.leaf("bool")),
            3 => format!("({}, ({one}, {other})).1.{}", self.leaf("u8"), self.rng.u8(..2)),
            4 if ty == "bool" => format!("({one} {} {{ hash ^= 7; {other} }})", self.pick(&["&&", "||", "^"])),
            4 => from_bits(ty, &format!("table[{} as usize & 15]", self.value("u8", depth))),
            _ => {
                let from = if ty == "bool" || self.rng.u8(..4) == 0 { self.pick(&NUMBERS) } else { ty };
                let fitting = Vec::from_iter(operations::of(from).into_iter().filter(|(_, gives)| *gives == ty));
                let (form, [x, y, z]) = (self.pick(&fitting).0, [depth, depth, 0].map(|depth| self.value(from, depth)));
                format!("({{ let (x, y, z, n) = ({x}, {y}, {z}, hash as u32 & 3); {form} }})")
            }
        }
    }

    fn statements(&mut self, depth: usize, count: usize) -> String {
        let outside = self.variables.len();
        let mut text = String::from_iter((0..count).map(|_| self.statement(depth) + "\n"));
        for (name, ty) in self.variables.drain(outside..) {
            text += &format!("hash = (hash ^ {}).wrapping_mul(0x9E37_79B9_7F4A_7C15);\n", to_bits(ty, &name));
        }
        text
    }

    fn statement(&mut self, depth: usize) -> String {
        let (ty, name) = (self.pick(&NUMBERS), format!("v{}", self.fresh()));
        match self.rng.u8(..if depth > 0 { 10 } else { 6 }) {
            0 if !self.variables.is_empty() => {
                let (name, ty) = self.pick(&self.variables.clone());
                let operator = self.pick(if is_float(ty) { &["=", "+=", "*="] } else { &["=", "^=", "|="] });
                format!("{name} {operator} {};", self.value(ty, 1))
            }
            1 if !self.loops.is_empty() => {
                let (jump, label) = (self.pick(&["break", "continue"]), self.pick(&self.loops.clone()));
                format!("if {} {{ {jump} 'l{label}; }}", self.value("bool", 1))
            }
            2 => format!("if {} && hash & 7 == 0 {{ return !hash; }}", self.leaf("bool")),
            // Its type is inferred from a later line.
            3 => {
                let (start, value) = (if is_float(ty) { "0.1" } else { "!1" }, self.leaf(ty));
                let text = format!("let mut {name} = {start}; if {} {{ {name} = {value}; }}", self.leaf("bool"));
                self.variables.push((name, ty));
                text
            }
            6 => format!(
                "if {} {{ {} }} else {{ {} }}",
                self.value("bool", 1),
                self.statements(depth - 1, 2),
                self.statements(0, 1)
            ),
            7.. => self.repetition(depth - 1),
            _ => {
                let value = self.value(ty, 2);
                self.variables.push((name.clone(), ty));
                format!("let mut {name} = {value};")
            }
        }
    }

    fn repetition(&mut self, depth: usize) -> String {
        let (label, few) = (self.fresh(), format!("({} as usize & 3)", self.leaf("u8")));
        let items = [
            "(-2..FEW as i8)",
            "(253..=u8::MAX).step_by(FEW + 1)",
            "table[FEW..4].iter().copied().rev()",
            "table.iter().skip(FEW).step_by(5).rev().copied()",
            "[a, b, c].into_iter().take(FEW)",
        ];
        let items = self.pick(&items).replace("FEW", &few);
        let head = match self.rng.u8(..4) {
            0 => format!("let mut i = 0; 'l{label}: while i < {few} {{ i += 1;"),
            1 => format!("let mut i = 0; 'l{label}: loop {{ i += 1; if i > {few} {{ break; }}"),
            2 => format!("'l{label}: for (at, (i, t)) in {items}.zip(table).enumerate() {{ hash ^= t ^ at as u64;"),
            _ => format!("'l{label}: for i in {items} {{"),
        };
        self.loops.push(label);
        let body = self.statements(depth, 2);
        self.loops.pop();
        format!("{{ {head} hash = hash.rotate_left(5) ^ i as u64;\n{body} }} }}")
    }
}
