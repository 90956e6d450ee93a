//! Every operator, cast and method, on `x`, `y` and `z` of one type and `n: u32`.

pub const NUMBERS: [&str; 12] = ["u8", "u16", "u32", "u64", "usize", "i8", "i16", "i32", "i64", "isize", "f32", "f64"];

pub fn is_float(ty: &str) -> bool {
    ty.starts_with('f')
}

pub fn from_bits(ty: &str, bits: &str) -> String {
    match ty {
        "f32" => format!("f32::from_bits({bits} as u32)"),
        "f64" => format!("f64::from_bits({bits})"),
        _ => format!("({bits} as {ty})"),
    }
}

pub fn to_bits(ty: &str, value: &str) -> String {
    if is_float(ty) { format!("(({value}).to_bits() as u64)") } else { format!("(({value}) as u64)") }
}

/// Each with the type that it gives.
pub fn of(ty: &'static str) -> Vec<(String, &'static str)> {
    let mut all = Vec::from_iter(NUMBERS.map(|to| (format!("(x as {to})"), to)));
    let mut add =
        |form: &str, names: &str, gives| all.extend(names.split(' ').map(|name| (form.replace('@', name), gives)));
    add("(x @ y)", "+ - * / %", ty);
    add("(x @ y)", "== != < <= > >=", "bool");
    add("x.@(y)", "min max rem_euclid", ty);
    add("x.@(y, z)", "clamp", ty);
    if !ty.starts_with('u') {
        add("(@x)", "-", ty);
        add("x.@()", "abs signum", ty);
    }
    if is_float(ty) {
        add("x.@()", "sqrt recip floor ceil trunc round round_ties_even fract to_degrees to_radians", ty);
        add("x.@()", "is_nan is_finite is_infinite is_sign_negative is_sign_positive", "bool");
        add("x.@(y)", "copysign div_euclid", ty);
        add("x.@(y, z)", "mul_add", ty);
        add("(x * y @ z)", "+ -", ty);
        return all;
    }
    add("(x @ y)", "& | ^ << >>", ty);
    add("(@x)", "!", ty);
    add("x.@(y)", "wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem div_euclid", ty);
    add("x.@(y)", "saturating_add saturating_sub saturating_mul", ty);
    add("x.@(y).0", "overflowing_add overflowing_sub overflowing_mul", ty);
    add("x.@(y).1", "overflowing_add overflowing_sub overflowing_mul", "bool");
    add("x.@(n)", "wrapping_shl wrapping_shr rotate_left rotate_right pow wrapping_pow", ty);
    add("x.@()", "wrapping_neg swap_bytes reverse_bits", ty);
    add("x.@()", "count_ones count_zeros leading_zeros trailing_zeros ilog2", "u32");
    add("(x.@(y) as u64)", "abs_diff", "u64");
    if ty.starts_with('u') {
        add("x.@(y)", "div_ceil", ty);
        add("x.@(y)", "is_multiple_of", "bool");
        add("x.@()", "is_power_of_two", "bool");
    } else {
        add("x.@()", "wrapping_abs", ty);
        add("x.@()", "is_negative is_positive", "bool");
        add("(x.@() as u64)", "unsigned_abs", "u64");
    }
    all
}
