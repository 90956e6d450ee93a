//! One symbol's candles, forecasts and fair price, as SVG. No text of the user's goes into it.

use super::read::Bar;
use crate::tick::timestamp;
use anyhow::Result;
use plotters::prelude::*;

const SIZE: (u32, u32) = (1040, 340);
const CANDLE: RGBColor = RGBColor(150, 156, 164);

type Value = fn(&Bar) -> Option<f64>;

/// Each with its name, its colour (which any kind of colour vision tells apart), and its value.
pub const LINES: [(&str, RGBColor, Value); 3] = [
    ("forecast bid", RGBColor(0, 114, 178), |bar| bar.forecast[0]),
    ("forecast ask", RGBColor(213, 94, 0), |bar| bar.forecast[1]),
    ("VWAP", RGBColor(0, 158, 115), |bar| bar.vwap),
];

/// All the candles, and the lines unless they stray so far that the candles would be flattened.
fn price_range(bars: &[Bar]) -> (f64, f64) {
    let extremes = |prices: &mut dyn Iterator<Item = f64>| {
        prices.fold((f64::MAX, f64::MIN), |(low, high), price| (low.min(price), high.max(price)))
    };
    let (low, high) = extremes(&mut bars.iter().flat_map(|bar| [bar.candle.low, bar.candle.high]));
    let reach = (2.0 * (high - low)).max(0.05 * high);
    let lines = bars.iter().flat_map(|bar| LINES.map(|(.., value)| value(bar))).flatten();
    let (low, high) = extremes(&mut lines.map(|price| price.max(low - reach).min(high + reach)).chain([low, high]));
    let margin = (0.05 * (high - low)).max(1e-5 * high.abs()).max(f64::MIN_POSITIVE);
    (low - margin, high + margin)
}

pub fn of(bars: &[Bar]) -> Result<String> {
    let (mut svg, (low, high)) = (String::new(), price_range(bars));
    let decimals = (1.5 - (high - low).log10()).clamp(0.0, 14.0).ceil() as usize;
    let span = bars.last().zip(bars.first()).map_or(0, |(last, first)| last.time.abs_diff(first.time)) / 1_000_000_000;
    let format = match span {
        ..30 => "%H:%M:%S%.3f",
        30..86_400 => "%H:%M:%S",
        _ => "%b %d %H:%M",
    };
    let time_label = |at: &f64| {
        bars.get(*at as usize)
            .filter(|_| at.fract() == 0.0 && *at >= 0.0)
            .map_or(String::new(), |bar| timestamp(bar.time).strftime(format).to_string())
    };
    let page = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    let mut layout = ChartBuilder::on(&page);
    layout.margin(8).margin_right(40).x_label_area_size(26).y_label_area_size(80);
    let mut chart = layout.build_cartesian_2d(-0.8..bars.len() as f64 - 0.2, low..high)?;
    let (mut mesh, price_label) = (chart.configure_mesh(), |price: &f64| format!("{price:.decimals$}"));
    mesh.disable_x_mesh()
        .light_line_style(TRANSPARENT)
        .bold_line_style(CANDLE.mix(0.25))
        .axis_style(CANDLE)
        .label_style(("sans-serif", 15));
    mesh.x_labels(bars.len().min(9) + 1)
        .x_label_formatter(&time_label)
        .y_labels(7)
        .y_label_formatter(&price_label)
        .draw()?;

    let width = (600 / bars.len().max(1) as u32).clamp(3, 18);
    chart.draw_series(bars.iter().enumerate().map(|(at, Bar { candle, .. })| {
        CandleStick::new(at as f64, candle.open, candle.high, candle.low, candle.close, CANDLE, CANDLE.filled(), width)
    }))?;
    // A candle that closes where it opened has no body to see.
    let half = width as i32 / 2;
    chart.draw_series(bars.iter().enumerate().map(|(at, bar)| {
        EmptyElement::at((at as f64, bar.candle.close)) + PathElement::new([(-half, 0), (half, 0)], CANDLE)
    }))?;
    for (_, colour, value) in LINES {
        let points: Vec<_> =
            bars.iter().enumerate().map(|(at, bar)| Some((at as f64, value(bar)?.max(low).min(high)))).collect();
        for run in points.split(Option::is_none) {
            let line = LineSeries::new(run.iter().flatten().copied(), colour.filled().stroke_width(2));
            chart.draw_series(line.point_size(if run.len() == 1 { 3 } else { 0 }))?;
        }
    }
    page.present()?;
    drop((chart, page));
    Ok(svg)
}
