//! Reads a model or a plan. Every mistake is told with its line.

use crate::model::{App, Cluster, MOST_CPUS, MOST_THREADS, Model, Side, Stage, VERSION};
use crate::units::{self, Nanos};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::ops::RangeInclusive;
use std::path::Path;
use std::{fmt, str::FromStr};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const LARGEST_FILE: u64 = 16 << 20;
const MODEL_KEYS: &str = "version cpus hop cluster app";
const CLUSTER_KEYS: &str = "cpus hosts hop latency";
const APP_KEYS: &str = "name rate period deadline pin pool stage";
const STAGE_KEYS: &str = "name cost mean_cost after passes replicable hottest caller cluster blocking waits fused workers cpu proxy_cpu collector_cpu priority min_gap";

#[derive(Clone, Debug)]
pub struct FileError(String);

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.replace(char::is_control, " "))
    }
}

impl std::error::Error for FileError {}

/// The byte at which it is, and what is wrong.
type Fault = (usize, String);
type Value<'a> = Spanned<DeValue<'a>>;

impl Model {
    pub fn read(path: &Path) -> Result<Self, FileError> {
        let (mut text, named) =
            (String::new(), |error: &dyn fmt::Display| FileError(format!("{}: {error}", path.display())));
        File::open(path)
            .and_then(|file| file.take(LARGEST_FILE + 1).read_to_string(&mut text))
            .map_err(|error| named(&error))?;
        if text.len() as u64 > LARGEST_FILE {
            return Err(named(&"a model may be at most 16 MiB"));
        }
        text.parse().map_err(|error| named(&error))
    }
}

impl FromStr for Model {
    type Err = FileError;

    fn from_str(text: &str) -> Result<Self, FileError> {
        let root = DeTable::parse(text)
            .map_err(|error| (error.span().map_or(0, |span| span.start), error.message().to_owned()));
        root.and_then(|root| model(Table { entries: root.get_ref(), at: 0 })).map_err(|(at, problem)| {
            FileError(format!("line {}: {problem}", 1 + text.bytes().take(at).filter(|&byte| byte == b'\n').count()))
        })
    }
}

fn suggestion<'a>(wrong: &str, known: impl Iterator<Item = &'a str>) -> Option<String> {
    let distances = known.map(|name| (strsim::damerau_levenshtein(&wrong.to_lowercase(), &name.to_lowercase()), name));
    distances
        .min()
        .filter(|&(distance, name)| distance <= name.len().div_ceil(3))
        .map(|(_, name)| format!("did you mean `{name}`?"))
}

#[derive(Clone, Copy)]
struct Table<'a> {
    entries: &'a DeTable<'a>,
    at: usize,
}

impl<'a> Table<'a> {
    fn of(value: &'a Value<'a>) -> Option<Self> {
        Some(Self { entries: value.get_ref().as_table()?, at: value.span().start })
    }

    fn allow(self, keys: &str) -> Result<(), Fault> {
        let unknown = self.entries.keys().filter(|key| !keys.split(' ').any(|known| known == key.get_ref()));
        unknown.min_by_key(|key| key.span().start).map_or(Ok(()), |key| {
            let advice = suggestion(key.get_ref(), keys.split(' '))
                .unwrap_or_else(|| format!("the keys here are {}", keys.replace(' ', ", ")));
            Err((key.span().start, format!("there is no key `{}`: {advice}", key.get_ref())))
        })
    }

    /// Where the key is, or else the table.
    fn fault(self, key: &str, problem: impl fmt::Display) -> Fault {
        (self.entries.get(key).map_or(self.at, |value| value.span().start), format!("`{key}`: {problem}"))
    }

    fn get<T, E: fmt::Display>(
        self,
        key: &str,
        read: impl FnOnce(&'a Value<'a>) -> Result<T, E>,
    ) -> Result<Option<T>, Fault> {
        self.entries.get(key).map(|value| read(value).map_err(|problem| self.fault(key, problem))).transpose()
    }

    fn require<T, E: fmt::Display>(
        self,
        key: &str,
        read: impl FnOnce(&'a Value<'a>) -> Result<T, E>,
    ) -> Result<T, Fault> {
        self.get(key, read)?.ok_or_else(|| self.fault(key, "it is missing"))
    }

    fn tables(self, key: &str, header: &str) -> Result<Vec<Self>, Fault> {
        let tables: Option<Vec<_>> =
            self.entries.get(key).and_then(|value| value.get_ref().as_array()?.iter().map(Self::of).collect());
        tables
            .filter(|tables| !tables.is_empty())
            .ok_or_else(|| self.fault(key, format!("expected at least one table {header}")))
    }
}

/// A bare number is then told that it needs a unit.
fn text<'a>(value: &'a Value) -> &'a str {
    value.get_ref().as_str().unwrap_or_default()
}

fn time(value: &Value) -> Result<Nanos, &'static str> {
    units::time(text(value))
}

fn name(value: &Value) -> Result<String, &'static str> {
    let name = Some(text(value)).filter(|name| (1..=256).contains(&name.len()) && !name.contains(char::is_control));
    name.map(str::to_owned).ok_or("expected text of 1 to 256 bytes, with no control character")
}

fn flag(value: &Value) -> Result<bool, &'static str> {
    value.get_ref().as_bool().ok_or("expected true or false")
}

fn integer(value: &Value, range: RangeInclusive<i64>) -> Result<i64, String> {
    let integer =
        value.get_ref().as_integer().and_then(|integer| i64::from_str_radix(integer.as_str(), integer.radix()).ok());
    integer
        .filter(|integer| range.contains(integer))
        .ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
}

fn number(value: &Value, range: RangeInclusive<f64>) -> Result<f64, String> {
    let float = value.get_ref().as_float().and_then(|float| float.as_str().parse().ok());
    let number = float.or(integer(value, 0..=i64::MAX).ok().map(|integer| integer as f64));
    number
        .filter(|number| range.contains(number))
        .ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
}

/// One value is a list of one.
fn list<'a, T, E>(value: &'a Value<'a>, read: impl FnMut(&'a Value<'a>) -> Result<T, E>) -> Result<Vec<T>, E> {
    value.get_ref().as_array().map_or(std::slice::from_ref(value), |array| array).iter().map(read).collect()
}

/// A number of CPUs, or each one's speed.
fn speeds(value: &Value) -> Result<Vec<f64>, String> {
    match value.get_ref().as_array() {
        Some(speeds) if (1..=MOST_CPUS).contains(&speeds.len()) => list(value, |speed| number(speed, 0.001..=1000.0)),
        _ => integer(value, 1..=MOST_CPUS as i64).map(|count| vec![1.0; count as usize]),
    }
}

/// The number of a CPU on this side.
fn cpu(value: &Value, model: &Model, side: Side) -> Result<usize, String> {
    let cpus = model.cpus_on(side);
    let advice = match side {
        Side::Home if model.cluster.is_none() => "",
        Side::Home => {
            ": this thread is in the first process, and only the workers of a stage with `cluster = true` are on the cluster's CPUs"
        }
        Side::Cluster => {
            ": this stage's workers are on the cluster's CPUs, which are numbered after the first process's"
        }
    };
    integer(value, cpus.start as i64..=cpus.end as i64 - 1).map(|cpu| cpu as usize).map_err(|problem| problem + advice)
}

fn model(table: Table) -> Result<Model, Fault> {
    let version = table.require("version", |value| integer(value, 1..=i64::MAX))?;
    if version > VERSION {
        return Err(table.fault(
            "version",
            format!("this is version {version}, and this program reads up to {VERSION}: use a newer one"),
        ));
    }
    table.allow(MODEL_KEYS)?;
    let cluster_table = table.get("cluster", |value| Table::of(value).ok_or("expected one table [cluster]"))?;
    let mut model = Model {
        cpus: table.require("cpus", speeds)?,
        hop: table.get("hop", time)?.unwrap_or(0),
        cluster: cluster_table.map(cluster).transpose()?,
        apps: Vec::new(),
    };
    let (mut names, mut threads) = (HashSet::new(), 0);
    for table in table.tables("app", "[[app]]")? {
        let app = app(table, &model)?;
        threads += app.stages.iter().map(|stage| stage.workers).sum::<usize>();
        if threads > MOST_THREADS {
            return Err(table.fault("stage", format!("a model may have at most {MOST_THREADS} stages and workers")));
        }
        if !names.insert(app.name.clone()) {
            return Err(table.fault("name", format!("another application is named `{}`", app.name)));
        }
        model.apps.push(app);
    }
    Ok(model)
}

fn cluster(table: Table) -> Result<Cluster, Fault> {
    table.allow(CLUSTER_KEYS)?;
    let cpus = table.require("cpus", speeds)?;
    let hosts = |value| {
        integer(value, 1..=cpus.len() as i64)
            .map_err(|problem| problem + ": each has at least one of the cluster's `cpus`")
    };
    Ok(Cluster {
        hosts: table.get("hosts", hosts)?.unwrap_or(1) as usize,
        hop: table.get("hop", time)?.unwrap_or(0),
        latency: table.get("latency", time)?.unwrap_or(0),
        cpus,
    })
}

fn app(table: Table, model: &Model) -> Result<App, Fault> {
    table.allow(APP_KEYS)?;
    let positive = |value: &Value| units::positive_time(text(value));
    let period = match (table.get("rate", |value| units::period_of_rate(text(value)))?, table.get("period", positive)?)
    {
        (Some(period), None) => period,
        (None, Some(period)) => period as f64,
        _ => return Err(table.fault("rate", "give either a rate or a period")),
    };
    let (tables, mut places) = (table.tables("stage", "[[app.stage]]")?, HashMap::new());
    for (place, table) in tables.iter().enumerate() {
        table.allow(STAGE_KEYS)?;
        if places.insert(table.require("name", name)?, place).is_some() {
            return Err(table.fault("name", "another stage of this application has this name"));
        }
    }
    let stages = tables
        .iter()
        .enumerate()
        .map(|(place, &table)| stage(table, place, &places, model))
        .collect::<Result<_, _>>()?;
    let (deadline, pool) = (table.get("deadline", positive)?, table.get("pool", flag)?.unwrap_or(false));
    let pin = table.get("pin", flag)?.unwrap_or(!pool);
    let app = App { name: table.require("name", name)?, period, deadline, pin, pool, stages };
    let is_placed = |stage: &Stage| !stage.cpu.is_empty() || stage.priority.is_some();
    if pool && (pin || app.stages.iter().any(is_placed)) {
        return Err(table.fault("pool", "the pool's threads are shared, so they have no pins and no priorities"));
    }
    check_graph(&app, &tables).map(|()| app)
}

fn stage(table: Table, place: usize, places: &HashMap<String, usize>, model: &Model) -> Result<Stage, Fault> {
    let plain = Stage::new(&table.require("name", name)?, table.require("cost", time)?, place);
    let place_of = |value: &Value| {
        let name = name(value)?;
        let advice = || {
            suggestion(&name, places.keys().map(String::as_str)).map_or(String::new(), |advice| format!(": {advice}"))
        };
        places.get(&name).copied().ok_or_else(|| format!("there is no stage `{name}`{}", advice()))
    };
    let mut stage = Stage {
        mean_cost: table.get("mean_cost", time)?,
        after: table.get("after", |value| list(value, place_of))?.unwrap_or(plain.after.clone()),
        passes: table.get("passes", |value| number(value, 1e-9..=1e9))?.unwrap_or(1.0),
        replicable: table.get("replicable", flag)?.unwrap_or(false),
        hottest: table.get("hottest", |value| number(value, 0.0..=1.0))?.unwrap_or(0.0),
        caller: table.get("caller", flag)?.unwrap_or(false),
        cluster: table.get("cluster", flag)?.unwrap_or(false),
        blocking: table.get("blocking", time)?.unwrap_or(0),
        waits: table.get("waits", time)?.unwrap_or(0),
        fused: table.get("fused", flag)?.unwrap_or(false),
        workers: table.get("workers", |value| integer(value, 1..=MOST_CPUS as i64))?.unwrap_or(1) as usize,
        priority: table.get("priority", |value| integer(value, -1_000_000..=1_000_000))?,
        min_gap: table.get("min_gap", time)?,
        ..plain
    };
    stage.after.sort_unstable();
    stage.after.dedup();
    // Which CPUs it may name depends on this.
    check_cluster(table, &stage, model)?;
    let cpus = |key, side| table.get(key, |value| list(value, |value| cpu(value, model, side)));
    stage.cpu = cpus("cpu", stage.side())?.unwrap_or_default();
    stage.proxy_cpu = cpus("proxy_cpu", Side::Home)?.unwrap_or_default();
    stage.collector_cpu = table.get("collector_cpu", |value| cpu(value, model, Side::Home))?;
    check_layout(table, &stage, model).map(|()| stage)
}

fn check_cluster(table: Table, stage: &Stage, model: &Model) -> Result<(), Fault> {
    let problem = match stage {
        Stage { cluster: false, .. } => return Ok(()),
        _ if model.cluster.is_none() => "the file has no table [cluster], which gives the other hosts' `cpus`",
        _ if stage.after.is_empty() => "a source stays in the first process",
        _ if stage.caller => "a stage that keeps the calling thread stays in the first process",
        _ => return Ok(()),
    };
    Err(table.fault("cluster", problem))
}

fn check_layout(table: Table, stage: &Stage, model: &Model) -> Result<(), Fault> {
    let proxies = model.cluster_of(stage).map_or(0, |cluster| cluster.proxies(stage));
    let misfit = [
        (![0, stage.workers].contains(&stage.cpu.len())).then_some(("cpu", "give one for each worker")),
        (!stage.cluster && !stage.proxy_cpu.is_empty())
            .then_some(("proxy_cpu", "only a stage with `cluster = true` has proxies")),
        (![0, proxies].contains(&stage.proxy_cpu.len()))
            .then_some(("proxy_cpu", "give one for each host that has a worker")),
        (stage.fused && !stage.cpu.is_empty()).then_some(("cpu", "a fused stage runs where the stage before it does")),
        (stage.fused && stage.priority.is_some())
            .then_some(("priority", "a fused stage has that of the stage before it")),
        (stage.caller && (stage.workers > 1 || stage.replicable))
            .then_some(("caller", "a farm cannot keep the calling thread")),
    ];
    misfit.into_iter().flatten().next().map_or(Ok(()), |(key, problem)| Err(table.fault(key, problem)))
}

fn check_graph(app: &App, tables: &[Table]) -> Result<(), Fault> {
    let successors = app.successors();
    let ordered: HashSet<usize> = app.in_order(&successors).into_iter().collect();
    if let Some(left_out) = (0..tables.len()).find(|at| !ordered.contains(at)) {
        // Going back among those that are left out must come round, and one of a cycle's steps is written out.
        let back = |&at: &usize| app.stages[at].after.iter().copied().find(|before| !ordered.contains(before));
        let around = std::iter::successors(Some(left_out), back).skip(tables.len()).take(tables.len());
        let first = around.min().unwrap_or(left_out);
        return Err(
            tables[first].fault("after", format!("the stages form a cycle through `{}`", app.stages[first].name))
        );
    }
    let mut fused = (0..tables.len()).filter(|&at| app.stages[at].fused);
    fused.try_for_each(|at| {
        app.cannot_fuse(at, &successors)
            .map_or(Ok(()), |why| Err(tables[at].fault("fused", format!("this stage cannot be: {why}"))))
    })
}
