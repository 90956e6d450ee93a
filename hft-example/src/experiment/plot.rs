//! SVG plots.

use super::table::Table;
use anyhow::Result;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

/// Told apart with any kind of colour vision (Okabe and Ito).
const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(230, 159, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
];
const FONT: &str = "sans-serif";

type Chart<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

struct Axes<'a> {
    title: &'a str,
    x: (&'a str, std::ops::Range<f64>),
    y: (&'a str, f64),
    x_ticks: usize,
    x_label: &'a dyn Fn(&f64) -> String,
}

fn draw(axes: Axes, series: impl FnOnce(&mut Chart) -> Result<()>) -> Result<String> {
    let mut svg = String::new();
    {
        let page = SVGBackend::with_string(&mut svg, (1000, 520)).into_drawing_area();
        page.fill(&WHITE)?;
        let mut layout = ChartBuilder::on(&page);
        layout.caption(axes.title, (FONT, 20)).margin(20).x_label_area_size(50).y_label_area_size(70);
        // The space above is the legend's.
        let mut chart = layout.build_cartesian_2d(axes.x.1, 0.0..1.4 * axes.y.1.max(f64::EPSILON))?;
        let mut mesh = chart.configure_mesh();
        mesh.disable_x_mesh().light_line_style(TRANSPARENT).label_style((FONT, 15));
        mesh.x_desc(axes.x.0).y_desc(axes.y.0).x_labels(axes.x_ticks).x_label_formatter(axes.x_label).draw()?;
        series(&mut chart)?;
        chart
            .configure_series_labels()
            .position(SeriesLabelPosition::UpperLeft)
            .background_style(WHITE)
            .label_font((FONT, 15))
            .draw()?;
        page.present()?;
    }
    Ok(svg)
}

fn swatch(colour: RGBColor) -> impl Fn((i32, i32)) -> Rectangle<(i32, i32)> {
    move |(x, y)| Rectangle::new([(x, y - 5), (x + 15, y + 5)], colour.filled())
}

/// A group of bars for each row.
pub fn bars(table: &Table, x: &str, y: &str) -> Result<String> {
    let highest =
        table.rows.iter().flat_map(|(_, values)| values).flatten().fold(0.0, |highest, value| value.max(highest));
    let x_label = |at: &f64| {
        table.rows.get(at.round() as usize).filter(|_| at.fract() == 0.0).map_or(String::new(), |row| row.0.clone())
    };
    let (groups, width) = (table.rows.len(), 0.8 / table.columns.len() as f64);
    let axes = Axes {
        title: &table.title,
        x: (x, -0.5..groups as f64 - 0.5),
        y: (y, highest),
        x_ticks: groups + 1,
        x_label: &x_label,
    };
    draw(axes, |chart| {
        for (column, (name, colour)) in table.columns.iter().zip(COLOURS).enumerate() {
            let bars = table.rows.iter().enumerate().filter_map(|(row, (_, values))| {
                let left = row as f64 - 0.4 + column as f64 * width;
                Some(Rectangle::new([(left, 0.0), (left + 0.9 * width, values[column]?)], colour.filled()))
            });
            chart.draw_series(bars)?.label(name).legend(swatch(colour));
        }
        Ok(())
    })
}

pub fn lines(title: &str, x: &str, y: &str, lines: &[(String, Vec<(f64, f64)>)]) -> Result<String> {
    let points = lines.iter().flat_map(|(_, points)| points);
    let (right, top) = points.fold((f64::EPSILON, 0.0), |(right, top), &(x, y)| (x.max(right), y.max(top)));
    let axes = Axes { title, x: (x, 0.0..right), y: (y, top), x_ticks: 10, x_label: &|at| format!("{}", *at as f32) };
    draw(axes, |chart| {
        for ((name, points), colour) in lines.iter().zip(COLOURS) {
            chart
                .draw_series(LineSeries::new(points.iter().copied(), colour.stroke_width(2)))?
                .label(name)
                .legend(swatch(colour));
        }
        Ok(())
    })
}
