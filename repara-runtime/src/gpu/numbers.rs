//! Rust's operators, casts and methods of numbers, in OpenCL C.
//!
//! In these rules `$0`, `$1` and `$2` are the operands. `$T` is the type of the first, `$U` the unsigned one of its width, and
//! `$W` an unsigned one that C doesn't promote. `$B` is its bits, and `$S` whether it is signed.

use super::tracer::{Tracer, Value};
use super::types::{Scalar, Type};

#[derive(Clone, Copy)]
enum Gives {
    Same,
    Bool,
    U32,
    Unsigned,
}

/// Some names, what they give, the value, and when the item is left to the CPU.
type Rule = (&'static str, Gives, &'static str, &'static str);

use Gives::{Bool, Same, U32, Unsigned};

const CANNOT_DIVIDE: &str = "$1 == 0 || $S && $0 == $MIN && $1 == ($T)-1";
/// Rust leaves open which zero it is.
const NO_EXTREME: &str = "isnan($0) || isnan($1) || $0 == $1 && signbit($0) != signbit($1)";
const CLAMP: Rule = ("clamp", Same, "$0 < $1 ? $1 : $0 > $2 ? $2 : $0", "!($1 <= $2)");

const OF_BOOLS: &[Rule] = &[("!", Same, "!$0", ""), ("min", Same, "$0 & $1", ""), ("max", Same, "$0 | $1", "")];

const OF_INTEGERS: &[Rule] = &[
    ("wrapping_add", Same, "($W)$0 + ($W)$1", ""),
    ("wrapping_sub", Same, "($W)$0 - ($W)$1", ""),
    ("wrapping_mul", Same, "($W)$0 * ($W)$1", ""),
    ("wrapping_neg", Same, "0 - ($W)$0", ""),
    ("wrapping_shl", Same, "($W)$0 << ($1 & $B - 1)", ""),
    ("wrapping_shr", Same, "$0 >> ($1 & $B - 1)", ""),
    ("saturating_add", Same, "add_sat($0, $1)", ""),
    ("saturating_sub", Same, "sub_sat($0, $1)", ""),
    ("/ wrapping_div", Same, "$0 / $1", CANNOT_DIVIDE),
    ("% wrapping_rem", Same, "$0 % $1", CANNOT_DIVIDE),
    ("div_euclid", Same, "$0 / $1 - ($0 % $1 >= 0 ? 0 : $1 > 0 ? 1 : -1)", CANNOT_DIVIDE),
    ("rem_euclid", Same, "($W)($0 % $1) + ($0 % $1 >= 0 ? 0 : $1 > 0 ? ($W)$1 : 0 - ($W)$1)", CANNOT_DIVIDE),
    ("<<", Same, "($W)$0 << $1", "(ulong)$1 >= $B"),
    (">>", Same, "$0 >> $1", "(ulong)$1 >= $B"),
    ("!", Same, "~$0", ""),
    ("abs_diff", Unsigned, "$0 < $1 ? ($W)$1 - ($W)$0 : ($W)$0 - ($W)$1", ""),
    ("min", Same, "$0 < $1 ? $0 : $1", ""),
    ("max", Same, "$0 > $1 ? $0 : $1", ""),
    CLAMP,
    ("rotate_left", Same, "($W)($U)$0 << ($1 & $B - 1) | ($W)($U)$0 >> (0 - $1 & $B - 1)", ""),
    ("rotate_right", Same, "($W)($U)$0 >> ($1 & $B - 1) | ($W)($U)$0 << (0 - $1 & $B - 1)", ""),
    ("count_ones", U32, "popcount(($U)$0)", ""),
    ("count_zeros", U32, "popcount(($U)~$0)", ""),
    ("leading_zeros", U32, "clz(($U)$0)", ""),
    ("trailing_zeros", U32, "popcount(($U)(~($W)$0 & ($W)$0 - 1))", ""),
    ("ilog2", U32, "$B - 1 - clz(($U)$0)", "$0 <= 0"),
];

/// The standard library has these for only one kind. On the other, such a name is a method of the user's own.
const OF_SIGNED: &[Rule] = &[
    ("wrapping_abs", Same, "$0 < 0 ? 0 - ($W)$0 : ($W)$0", ""),
    ("neg", Same, "-$0", "$0 == $MIN"),
    ("abs", Same, "$0 < 0 ? -$0 : $0", "$0 == $MIN"),
    ("unsigned_abs", Unsigned, "$0 < 0 ? 0 - ($W)$0 : ($W)$0", ""),
    ("signum", Same, "($0 > 0) - ($0 < 0)", ""),
    ("is_negative", Bool, "$0 < 0", ""),
    ("is_positive", Bool, "$0 > 0", ""),
];
const OF_UNSIGNED: &[Rule] = &[
    ("div_ceil", Same, "$0 / $1 + ($0 % $1 != 0)", "$1 == 0"),
    ("is_multiple_of", Bool, "$1 == 0 ? $0 == 0 : $0 % $1 == 0", ""),
    ("is_power_of_two", Bool, "popcount($0) == 1", ""),
];

/// A NaN may have other bits than on the CPU, so those must never show.
const OF_FLOATS: &[Rule] = &[
    ("+", Same, "$0 + $1", ""),
    ("-", Same, "$0 - $1", ""),
    ("*", Same, "$0 * $1", ""),
    ("/", Same, "$0 / $1", ""),
    ("%", Same, "fmod($0, $1)", ""),
    ("neg", Same, "-$0", ""),
    ("abs", Same, "fabs($0)", ""),
    ("sqrt", Same, "sqrt($0)", ""),
    ("recip", Same, "($T)1 / $0", ""),
    ("mul_add", Same, "fma($0, $1, $2)", ""),
    ("floor", Same, "floor($0)", ""),
    ("ceil", Same, "ceil($0)", ""),
    ("trunc", Same, "trunc($0)", ""),
    ("round", Same, "round($0)", ""),
    ("round_ties_even", Same, "rint($0)", ""),
    ("fract", Same, "$0 - trunc($0)", ""),
    ("div_euclid", Same, "trunc($0 / $1) - (fmod($0, $1) < 0 ? $1 > 0 ? 1 : -1 : 0)", ""),
    ("rem_euclid", Same, "fmod($0, $1) < 0 ? fmod($0, $1) + fabs($1) : fmod($0, $1)", ""),
    ("min", Same, "$0 < $1 ? $0 : $1", NO_EXTREME),
    ("max", Same, "$0 > $1 ? $0 : $1", NO_EXTREME),
    CLAMP,
    ("signum", Same, "isnan($0) ? $0 : copysign(($T)1, $0)", ""),
    ("copysign", Same, "copysign($0, $1)", "isnan($1)"),
    ("is_nan", Bool, "isnan($0) != 0", ""),
    ("is_finite", Bool, "isfinite($0) != 0", ""),
    ("is_infinite", Bool, "isinf($0) != 0", ""),
    ("is_sign_negative", Bool, "signbit($0) != 0", "isnan($0)"),
    ("is_sign_positive", Bool, "signbit($0) == 0", "isnan($0)"),
    ("to_bits", Unsigned, "as_$U($0)", "isnan($0)"),
];

fn bits_of(ty: &Type) -> (usize, bool) {
    match *ty {
        Type::Integer { bits, is_signed } => (bits, is_signed),
        Type::Float { bits } => (bits, true),
        _ => (8, false),
    }
}

fn unsigned(bits: usize) -> Type {
    Type::Integer { bits, is_signed: false }
}

/// The least and the greatest of an integer type, in C.
fn ends_of(ty: &Type) -> [String; 2] {
    let ((bits, is_signed), name) = (bits_of(ty), ty.scalar_name().unwrap_or_default());
    let greatest = u64::MAX >> (64 - bits + usize::from(is_signed));
    [if is_signed { !greatest } else { 0 }, greatest].map(|end| format!("(({name}){end}UL)"))
}

impl Tracer {
    fn filled(&self, rule: &str, operands: &[Value]) -> String {
        let ty = self.ty(operands[0]);
        let ((bits, is_signed), [least, greatest]) = (bits_of(&ty), ends_of(&ty));
        let words = [
            ("$T", self.name_of(&ty)),
            ("$U", self.name_of(&unsigned(bits))),
            ("$W", self.name_of(&unsigned(bits.max(32)))),
            ("$B", bits.to_string()),
            ("$S", u8::from(is_signed).to_string()),
            ("$MIN", least),
            ("$MAX", greatest),
        ];
        let operands = ["$0", "$1", "$2"].into_iter().zip(operands.iter().map(|&operand| self.text(operand)));
        words.into_iter().chain(operands).fold(rule.to_owned(), |rule, (word, text)| rule.replace(word, &text))
    }

    pub(super) fn by_rule(&self, ty: Type, rule: &str, operands: &[Value]) -> Value {
        let name = self.name_of(&ty);
        self.computed(ty, &format!("({name})({})", self.filled(rule, operands)))
    }

    pub(super) fn give_up_if(&self, rule: &str, operands: &[Value]) {
        self.line(&format!("if ({}) goto give_up;", self.filled(rule, operands)));
    }

    /// An operator, or a method. A minus before one operand is `neg`.
    pub fn apply(&self, name: &str, operands: &[Value]) -> Value {
        let ty = self.ty(operands[0]);
        let rules = match ty {
            _ if operands.iter().any(|&operand| self.ty(operand).scalar_name().is_none()) => {
                return self.refuse(name, operands);
            }
            Type::Float { .. } => [OF_FLOATS, &[]],
            Type::Integer { is_signed, .. } => [OF_INTEGERS, if is_signed { OF_SIGNED } else { OF_UNSIGNED }],
            _ => [OF_BOOLS, &[]],
        };
        let is_rounded = ["/", "sqrt", "recip"].contains(&name);
        self.source.borrow_mut().needs.f32_division |= is_rounded && ty == Type::Float { bits: 32 };
        let Some(&(_, gives, value, doubt)) =
            rules.into_iter().flatten().find(|rule| rule.0.split(' ').any(|own| own == name))
        else {
            return self.composed(name, operands);
        };
        if !doubt.is_empty() {
            self.give_up_if(doubt, operands);
        }
        let ty = match gives {
            Same => ty,
            Bool => Type::Bool,
            U32 => Type::U32,
            Unsigned => unsigned(bits_of(&ty).0),
        };
        self.by_rule(ty, value, operands)
    }

    fn composed(&self, name: &str, operands: &[Value]) -> Value {
        let (ty, first) = (self.ty(operands[0]), operands[0]);
        let times = |factor| self.apply("*", &[first, factor]);
        match (name, &ty) {
            ("==" | "!=" | "<" | "<=" | ">" | ">=", _) => self.by_rule(Type::Bool, &format!("$0 {name} $1"), operands),
            ("&" | "|" | "^", _) => self.by_rule(ty, &format!("$0 {name} $1"), operands),
            ("to_degrees", Type::Float { bits: 32 }) => times(self.named(&1f32.to_degrees())),
            ("to_radians", Type::Float { bits: 32 }) => times(self.named(&1f32.to_radians())),
            ("to_degrees", Type::Float { .. }) => times(self.named(&1f64.to_degrees())),
            ("to_radians", Type::Float { .. }) => times(self.named(&1f64.to_radians())),
            ("+" | "-" | "*", Type::Integer { .. }) => {
                let (result, overflows) = self.overflowing(name, operands);
                self.give_up_if("$0", &[overflows]);
                result
            }
            ("overflowing_add", Type::Integer { .. }) => self.tuple(&<[_; 2]>::from(self.overflowing("+", operands))),
            ("overflowing_sub", Type::Integer { .. }) => self.tuple(&<[_; 2]>::from(self.overflowing("-", operands))),
            ("overflowing_mul", Type::Integer { .. }) => self.tuple(&<[_; 2]>::from(self.overflowing("*", operands))),
            ("saturating_mul", Type::Integer { .. }) => {
                let (product, overflows) = self.overflowing("*", operands);
                let end = self.by_rule(ty.clone(), "($0 < 0) != ($1 < 0) ? $MIN : $MAX", operands);
                self.by_rule(ty, "$2 ? $1 : $0", &[product, end, overflows])
            }
            ("pow", Type::Integer { .. }) => self.power("*", first, operands[1]),
            ("wrapping_pow", Type::Integer { .. }) => self.power("wrapping_mul", first, operands[1]),
            ("swap_bytes" | "reverse_bits", &Type::Integer { bits, .. }) => {
                let width = if name == "swap_bytes" { 8 } else { 1 };
                let moved =
                    |from: usize| format!("(($W)$0 >> {from} & {}) << {}", (1 << width) - 1, bits - width - from);
                self.by_rule(ty, &Vec::from_iter((0..bits).step_by(width).map(moved)).join(" | "), operands)
            }
            ("to_le_bytes" | "to_be_bytes", Type::Float { .. }) => self.apply(name, &[self.apply("to_bits", operands)]),
            ("to_be_bytes", Type::Integer { .. }) => self.apply("to_le_bytes", &[self.apply("swap_bytes", operands)]),
            ("to_le_bytes", &Type::Integer { bits, .. }) => {
                let byte = |from| self.by_rule(unsigned(8), &format!("$0 >> {from}"), operands);
                self.array(&Vec::from_iter((0..bits).step_by(8).map(byte)))
            }
            _ => self.refuse(name, operands),
        }
    }

    fn overflowing(&self, operator: &str, operands: &[Value]) -> (Value, Value) {
        let ty = self.ty(operands[0]);
        let overflows = match (operator, bits_of(&ty)) {
            ("+", (_, false)) => "$2 < $0",
            ("+", (_, true)) => "(($0 ^ $2) & ($1 ^ $2)) < 0",
            ("-", (_, false)) => "$0 < $1",
            ("-", (_, true)) => "(($0 ^ $1) & ($0 ^ $2)) < 0",
            (_, (64, false)) => "($0 | $1) >> 32 != 0 && mul_hi($0, $1) != 0",
            (_, (64, true)) => "($0 | $1) >> 31 != 0 && mul_hi($0, $1) != $2 >> 63",
            (_, (_, false)) => "(ulong)$0 * $1 != $2",
            (_, (_, true)) => "(long)$0 * $1 != $2",
        };
        let result = self.by_rule(ty, &format!("($W)$0 {operator} ($W)$1"), operands);
        (result, self.by_rule(Type::Bool, overflows, &[operands[0], operands[1], result]))
    }

    /// By squaring. No square is made that the result doesn't need, so only a result that is too large overflows.
    fn power(&self, multiply: &str, base: Value, exponent: Value) -> Value {
        let one = self.by_rule(self.ty(base), "1", &[base]);
        let [result, base, exponent] = [one, base, exponent].map(|value| self.mutable(value));
        self.line(&self.filled("while ($0 != 0) { if ($0 & 1) {", &[exponent]));
        self.assign(result, self.apply(multiply, &[result, base]));
        self.line(&self.filled("} $0 >>= 1; if ($0 == 0) break;", &[exponent]));
        self.assign(base, self.apply(multiply, &[base, base]));
        self.line("}");
        self.read(result)
    }

    pub fn cast<T: Scalar>(&self, value: Value) -> Value {
        match (self.ty(value), T::ty()) {
            (from, _) if from.scalar_name().is_none() => self.refuse("as", &[value]),
            (Type::Float { .. }, to @ Type::Integer { bits, is_signed }) => {
                // Both limits are powers of two or zero, which every float has.
                let ([least, greatest], half) = (ends_of(&to), 1u64 << (bits - 1));
                let (limit, name) = (format!("($T){half}UL * {}", 2 - u8::from(is_signed)), self.name_of(&to));
                let rule =
                    format!("isnan($0) ? 0 : $0 <= ($T){least} ? {least} : $0 >= {limit} ? {greatest} : ({name})$0");
                self.by_rule(to, &rule, &[value])
            }
            (_, to) => self.by_rule(to, "$0", &[value]),
        }
    }

    pub fn of_bits<T: Scalar>(&self, bits: Value) -> Value {
        match matches!(T::ty(), Type::Float { .. }) {
            true => self.by_rule(T::ty(), &format!("as_{}($0)", self.name_of(&T::ty())), &[bits]),
            false => self.refuse("from_bits", &[bits]),
        }
    }

    pub fn of_bytes<T: Scalar>(&self, is_big_endian: bool, bytes: Value) -> Value {
        let ty = unsigned(bits_of(&T::ty()).0);
        if T::ty() == Type::Bool || self.ty(bytes) != Type::Array(unsigned(8).into(), ty.layout().0) {
            return self.refuse("from_le_bytes", &[bytes]);
        }
        let shifted =
            Vec::from_iter((0..ty.layout().0).map(|at| format!("(ulong){}.e[{at}] << {}", self.text(bytes), 8 * at)));
        let bits = self.computed(ty, &shifted.join(" | "));
        let bits = if is_big_endian { self.apply("swap_bytes", &[bits]) } else { bits };
        self.by_rule(T::ty(), &format!("as_{}($0)", self.name_of(&T::ty())), &[bits])
    }

    /// As in `f64::abs(x)`. With another first operand, it would be a function of the user's own.
    pub fn apply_of<T: Scalar>(&self, name: &str, operands: &[Value]) -> Value {
        match operands.first().is_some_and(|&first| self.ty(first) == T::ty()) {
            true => self.apply(name, operands),
            false => self.refuse(name, operands),
        }
    }

    /// A literal in a pattern, which has the type of what is matched.
    pub fn like(&self, matched: Value, literal: i128) -> Value {
        match self.ty(matched) {
            ty @ Type::Integer { .. } => self.by_rule(ty, &format!("{}UL", literal as u64), &[matched]),
            _ => self.refuse("match", &[matched]),
        }
    }
}
