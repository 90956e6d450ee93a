//! A plan as one page of charts. maud escapes all text that is put into it.

use crate::show::{self, Outcome};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use repara_plan::analysis::AppAnalysis;
use repara_plan::model::App;
use repara_plan::system::System;
use repara_plan::units::{percent, show_rate, show_time};

/// Further applications get only their figures. A model of more threads than the second limit gets no curves.
const MOST_CHARTED: (usize, usize) = (20, 300);
const WHEN: [&str; 2] = ["before", "after"];

pub fn of(outcome: &Outcome) -> String {
    let Outcome { systems, analyses, steps, obstacle, are_costs_mean } = outcome;
    let is_small = systems.iter().all(|system| system.threads.len() <= MOST_CHARTED.1);
    let charted = if is_small { MOST_CHARTED.0 } else { 0 };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Plan" }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { @if obstacle.is_empty() { "Plan" } @else { (show::failure(systems[1].model)) } }
                @for line in obstacle { p.warning { (line) } }
                @if *are_costs_mean { p { "This goes by mean costs, so its responses are estimates and no bounds." } }
                @for (at, app) in systems[1].model.apps.iter().enumerate() {
                    h2 { (show::title(app)) }
                    div.beside {
                        table { @for row in show::comparison(outcome, at) { tr { @for cell in row { td { (cell) } } } } }
                        @if at < charted { (response_chart(outcome, at)) }
                    }
                    ul { @for step in &steps[at] { li { (step) } } }
                    @for when in (0..2).filter(|_| at < MOST_CHARTED.0) {
                        h3 { "Stages " (WHEN[when]) ": a thick link is fused, and a dashed one is a hop" }
                        div.scroll { (graph(&systems[when].model.apps[at], &analyses[when].apps[at])) }
                    }
                }
                h2 { "Load of each CPU" }
                table {
                    tr { td {} td { "before" } td {} td { "after" } td {} }
                    @for cpu in 0..analyses[1].loads.len() {
                        tr {
                            td { "CPU " (cpu) @if cpu >= systems[1].model.cpus.len() { ", on the cluster" } }
                            @for load in analyses.iter().map(|analysis| analysis.loads[cpu]) {
                                td { meter value=(load.min(1.0)) high="0.999" {} } td { (percent(load)) }
                            }
                        }
                    }
                }
            }
        }
    };
    page.into_string()
}

/// Each stage stands one column after the last of those that it follows.
fn graph(app: &App, found: &AppAnalysis) -> Markup {
    let [width, height, across, down] = [134, 62, 162, 74];
    let (mut places, mut filled) = (vec![(0, 0); app.stages.len()], Vec::new());
    for at in app.in_order(&app.successors()) {
        let column = app.stages[at].after.iter().map(|&before| places[before].0 / across + 1).max().unwrap_or(0);
        filled.resize(filled.len().max(column + 1), 0);
        places[at] = (column * across + 1, filled[column] * down + 1);
        filled[column] += 1;
    }
    html! {
        svg width=(filled.len() * across - 20) height=(filled.iter().max().unwrap_or(&0) * down) text-anchor="middle" {
            @for (stage, &(x, y)) in app.stages.iter().zip(&places) {
                @for &(from_x, from_y) in stage.after.iter().map(|&before| &places[before]) {
                    line.edge.fused[stage.fused] x1=(from_x + width) y1=(from_y + height / 2) x2=(x) y2=(y + height / 2) {}
                }
            }
            @for ((stage, found), &(x, y)) in app.stages.iter().zip(&found.stages).zip(&places) {
                g {
                    title { (stage.name) }
                    rect.stage x=(x) y=(y) width=(width) height=(height) rx="6" {}
                    text x=(x + width / 2) y=(y + 19) font-weight="bold" { (stage.name.chars().take(15).collect::<String>()) }
                    text x=(x + width / 2) y=(y + 36) { (show_time(stage.cost)) ", " (percent(found.utilization)) }
                    text x=(x + width / 2) y=(y + 53) {
                        @if stage.cluster { (stage.workers) " on the cluster" }
                        @else if let [cpu] = found.cpus[..] { "CPU " (cpu) }
                        @else { (stage.workers) " workers" }
                    }
                }
            }
        }
    }
}

/// Rates and responses from the `lowest` rate until the threads are overloaded.
fn curve(system: &System, app: usize, found: &AppAnalysis, lowest: f64) -> Vec<(f64, f64)> {
    let placed = system.filled_in();
    let (mut system, highest) =
        (System::of(&placed), (placed.apps[app].rate() * found.expandability * 0.9999).min(1e9));
    let rates =
        (0..=80).map(|step| lowest * (highest / lowest).powf(f64::from(step) / 80.0)).filter(|_| highest > lowest);
    let points = rates.map_while(|rate| {
        system.periods[app] = 1e9 / rate;
        Some((rate, system.app_response(app, &system.responses())? as f64))
    });
    points.collect()
}

fn response_chart(Outcome { systems, analyses, .. }: &Outcome, at: usize) -> Markup {
    let app = &systems[1].model.apps[at];
    let limits = analyses.each_ref().map(|analysis| (app.rate() * analysis.apps[at].expandability).clamp(1e-6, 1e9));
    let decades = (
        limits[0].min(limits[1]).min(app.rate()).log10().floor() - 1.0,
        limits[0].max(limits[1]).max(app.rate()).log10().floor() + 1.0,
    );
    let curves = [0, 1].map(|when| curve(&systems[when], at, &analyses[when].apps[at], 10f64.powf(decades.0)));
    let unloaded = curves.iter().filter_map(|curve| curve.first()).map(|point| point.1).fold(1.0, f64::max);
    let top = (2.0 * unloaded).max(app.deadline.map_or(0.0, |deadline| 1.15 * deadline as f64).min(10.0 * unloaded));
    let x = |rate: f64| (70.0 + 460.0 * (rate.log10() - decades.0) / (decades.1 - decades.0)).round();
    let y = |response: f64| (220.0 - 190.0 * (response / top).min(1.0)).round();
    html! {
        svg width="570" height="262" role="img" aria-label="Response time against input rate" {
            text x="0" y="14" { "Response against input rate" }
            @for response in (0..=4).map(|quarter| top * f64::from(quarter) / 4.0) {
                line.grid x1="70" x2="530" y1=(y(response)) y2=(y(response)) {}
                text x="62" y=(y(response) + 4.0) text-anchor="end" { (show_time(response as u64)) }
            }
            @for rate in (decades.0 as i32..=decades.1 as i32).map(|decade| 10f64.powi(decade)) {
                line.grid x1=(x(rate)) x2=(x(rate)) y1="30" y2="220" {}
                text x=(x(rate)) y="238" text-anchor="middle" { (show_rate(rate)) }
            }
            line.deadline x1=(x(app.rate())) x2=(x(app.rate())) y1="30" y2="244" {}
            text x=(x(app.rate())) y="258" text-anchor="middle" { "the model's rate" }
            @if let Some(deadline) = app.deadline.map(|deadline| deadline as f64).filter(|&deadline| deadline <= top) {
                line.deadline x1="70" x2="530" y1=(y(deadline)) y2=(y(deadline)) {}
                text x="76" y=(y(deadline) - 4.0) { "deadline" }
            }
            @for (when, curve) in curves.iter().enumerate() {
                @let overload = curve.last().map(|&(rate, _)| (rate, top));
                @let points: String = curve.iter().chain(&overload).map(|&(rate, response)| format!("{},{} ", x(rate), y(response))).collect();
                polyline class=(WHEN[when]) points=(points) {}
                line class=(WHEN[when]) x1=(370 + 90 * when) x2=(390 + 90 * when) y1="10" y2="10" {}
                text x=(395 + 90 * when) y="14" { (WHEN[when]) }
            }
        }
    }
}
