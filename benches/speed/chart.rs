//! The README's chart.

use plotters::prelude::*;

const FILE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/speed-up.svg");
/// Each with a colour that any kind of colour vision tells from the others (Okabe and Ito).
const SHOWN: [(&str, RGBColor); 6] = [
    ("repara", RGBColor(213, 94, 0)),
    ("rayon", RGBColor(0, 114, 178)),
    ("rayon, indexed", RGBColor(86, 180, 233)),
    ("orx-parallel", RGBColor(204, 121, 167)),
    ("crossbeam, batched", RGBColor(0, 158, 115)),
    ("oneTBB", RGBColor(230, 159, 0)),
];

/// Each point is a contender, an item's nanoseconds, and the speed over the plain loop.
pub fn save(points: &[(&str, f64, f64)]) {
    let page = SVGBackend::new(FILE, (640, 320)).into_drawing_area();
    page.fill(&WHITE).unwrap();
    let mut layout = ChartBuilder::on(&page);
    layout.margin(15).x_label_area_size(40).y_label_area_size(50);
    let mut chart = layout.build_cartesian_2d((1e1..2e5).log_scale(), 0.0..2.1).unwrap();
    let time = |&nanoseconds: &f64| format!("{:?}", std::time::Duration::from_nanos(nanoseconds.round() as u64));
    let mut mesh = chart.configure_mesh();
    mesh.light_line_style(TRANSPARENT).label_style(("sans-serif", 15)).x_label_formatter(&time).y_labels(5);
    mesh.x_desc("work for each item").y_desc("times the plain loop").draw().unwrap();
    for (name, colour) in SHOWN {
        let own = points.iter().filter(|point| point.0 == name).map(|&(_, cost, speed)| (cost, speed));
        let stroke = colour.stroke_width(if name == "repara" { 4 } else { 2 });
        let line = chart.draw_series(LineSeries::new(own, stroke)).unwrap();
        line.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], stroke));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::LowerRight)
        .background_style(WHITE)
        .label_font(("sans-serif", 15))
        .draw()
        .unwrap();
    page.present().unwrap();
    println!("the chart is in {FILE}");
}
