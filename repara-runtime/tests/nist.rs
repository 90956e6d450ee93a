//! The NIST StRD nonlinear regression problems: 27 data sets, each with two starts and certified results.

use repara_runtime::fit::{Fitter, Status, exp};
use std::{env, f64::consts::PI, fs, path::Path};

struct Case {
    name: String,
    digits: f64,
    status: Status,
}

fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().map(|number| number.parse().unwrap()).collect()
}

/// `model` takes a row's predictors, and `response` turns its first column into what is fitted.
fn solve_for<const P: usize>(
    name: &str,
    response: fn(f64) -> f64,
    model: impl Fn(&[f64], &[f64; P]) -> f64,
) -> [Case; 2] {
    let folder = env::var_os("REPARA_DATA").expect("set REPARA_DATA to the folder of real data");
    let text = fs::read_to_string(Path::new(&folder).join(format!("nist/{name}.dat"))).unwrap();
    let lines: Vec<&str> = text.lines().collect();
    // The format fixes the lines: two starts and the certified value from line 41, the data from line 61.
    let params: Vec<_> = lines[40..40 + P].iter().map(|line| numbers(line.split_once('=').unwrap().1)).collect();
    let rows: Vec<_> = lines[60..].iter().map(|line| numbers(line)).filter(|row| !row.is_empty()).collect();
    let inputs: Vec<&[f64]> = rows.iter().map(|row| &row[1..]).collect();
    let observed: Vec<f64> = rows.iter().map(|row| response(row[0])).collect();
    [0, 1].map(|start| {
        let fit = Fitter::new().fit(&model, &inputs, &observed, std::array::from_fn(|i| params[i][start]));
        let digits =
            (0..P).map(|i| -((fit.params[i] - params[i][2]) / params[i][2]).abs().log10()).fold(11.0, f64::min);
        println!("{name} from start {}: {digits:.1} digits, {:?} after {}", start + 1, fit.status, fit.iterations);
        Case { name: format!("{name}/{}", start + 1), digits, status: fit.status }
    })
}

fn solve<const P: usize>(name: &str, model: fn(f64, [f64; P]) -> f64) -> [Case; 2] {
    solve_for(name, |y| y, |x, b| model(x[0], *b))
}

fn saturation(x: f64, [a, b]: [f64; 2]) -> f64 {
    a * (1.0 - exp(-b * x))
}

fn chwirut(x: f64, [a, b, c]: [f64; 3]) -> f64 {
    exp(-a * x) / (b + c * x)
}

fn gauss(x: f64, b: [f64; 8]) -> f64 {
    b[0] * exp(-b[1] * x) + b[2] * exp(-((x - b[3]) / b[4]).powi(2)) + b[5] * exp(-((x - b[6]) / b[7]).powi(2))
}

fn lanczos(x: f64, b: [f64; 6]) -> f64 {
    b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)
}

fn cubic_ratio(x: f64, b: [f64; 7]) -> f64 {
    (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1.0 + x * (b[4] + x * (b[5] + x * b[6])))
}

fn enso(x: f64, b: [f64; 9]) -> f64 {
    let wave =
        |period: f64, cos: f64, sin: f64| cos * (2.0 * PI * x / period).cos() + sin * (2.0 * PI * x / period).sin();
    b[0] + wave(12.0, b[1], b[2]) + wave(b[3], b[4], b[5]) + wave(b[6], b[7], b[8])
}

#[test]
#[ignore = "reads REPARA_DATA"]
fn certified_digits() {
    let problems = [
        solve("Bennett5", |x, [a, b, c]| a * (b + x).powf(-1.0 / c)),
        solve("BoxBOD", saturation),
        solve("Chwirut1", chwirut),
        solve("Chwirut2", chwirut),
        solve("DanWood", |x, [a, b]| a * x.powf(b)),
        solve("ENSO", enso),
        solve("Eckerle4", |x, [a, b, c]| a / b * exp(-0.5 * ((x - c) / b).powi(2))),
        solve("Gauss1", gauss),
        solve("Gauss2", gauss),
        solve("Gauss3", gauss),
        solve("Hahn1", cubic_ratio),
        solve("Kirby2", |x, [a, b, c, d, e]| (a + x * (b + x * c)) / (1.0 + x * (d + x * e))),
        solve("Lanczos1", lanczos),
        solve("Lanczos2", lanczos),
        solve("Lanczos3", lanczos),
        solve("MGH09", |x, [a, b, c, d]| a * (x * x + x * b) / (x * x + x * c + d)),
        solve("MGH10", |x, [a, b, c]| a * exp(b / (x + c))),
        solve("MGH17", |x, [a, b, c, d, e]| a + b * exp(-x * d) + c * exp(-x * e)),
        solve("Misra1a", saturation),
        solve("Misra1b", |x, [a, b]| a * (1.0 - (1.0 + b * x / 2.0).powi(-2))),
        solve("Misra1c", |x, [a, b]| a * (1.0 - (1.0 + 2.0 * b * x).powf(-0.5))),
        solve("Misra1d", |x, [a, b]| a * b * x / (1.0 + b * x)),
        solve_for("Nelson", f64::ln, |x, [a, b, c]| a - b * x[0] * exp(-c * x[1])),
        solve("Rat42", |x, [a, b, c]| a / (1.0 + exp(b - c * x))),
        solve("Rat43", |x, [a, b, c, d]| a / (1.0 + exp(b - c * x)).powf(1.0 / d)),
        solve("Roszman1", |x, [a, b, c, d]| a - b * x - (c / (x - d)).atan() / PI),
        solve("Thurber", cubic_ratio),
    ];
    let cases = problems.as_flattened();
    let short_of = |digits| cases.iter().filter(|case| case.digits < digits).map(|case| &case.name).collect::<Vec<_>>();
    assert_eq!(cases.len(), 54);
    assert!(short_of(6.0).is_empty(), "under 6 digits: {:?}", short_of(6.0));
    for case in cases {
        assert_eq!(case.status, Status::Converged, "{}", case.name);
    }
}
