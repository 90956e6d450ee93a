//! repara beside its peers. `cargo bench --bench speed -- hop,job` runs the groups whose names contain those words.

mod awaiting;
mod chart;
mod cluster;
mod everyday;
mod farm;
mod file;
mod fit;
mod forecast;
mod hop;
mod jobs;
mod latency;
mod map;
#[path = "../peers/mod.rs"]
mod peers;
mod planning;
mod race;
mod readme;
mod simulated;
#[path = "../table/mod.rs"]
mod table;
mod tbb;
mod timely_by_hand;
mod word_count;
mod work;

use criterion::Criterion;
use std::time::Duration;

type Group = fn(&mut Criterion);

fn main() {
    farm::serve_as_busy_process();
    cluster::serve_as_worker();
    let groups: [(&str, Group); 24] = [
        ("readme", readme::example),
        ("farm", farm::grains),
        ("farm-opaque", farm::after_an_opaque_source),
        ("everyday", everyday::shapes),
        ("crowded", farm::crowded),
        ("short", farm::short_calls),
        ("hop", hop::hop),
        ("latency", latency::paced),
        ("idle", latency::idle),
        ("map", map::against_rayon),
        ("async", awaiting::against_futures_and_tokio),
        ("cluster", cluster::two_processes),
        ("cluster-secret", cluster::encryption),
        ("cluster-hosts", cluster::many_hosts),
        ("profile", planning::profiling),
        ("plan", planning::closed_loop),
        ("fit", fit::fits),
        ("forecast", forecast::variants),
        ("file", file::from_csv),
        ("job-gzip", jobs::gzip),
        ("job-json", jobs::json_lines),
        ("job-csv", jobs::csv_hashes),
        ("job-words", word_count::against_folds),
        ("simulated", simulated::many_cores),
    ];
    let criterion = Criterion::default().sample_size(10).nresamples(2000).without_plots();
    let mut criterion = criterion.warm_up_time(Duration::from_millis(1));
    groups.iter().filter(|(name, _)| table::is_selected(name)).for_each(|(_, group)| group(&mut criterion));
    println!("\n{}", table::take());
}
