//! Finds the placings of one loop that are worth a race: stages on its dear statements, in forms that the compiler takes.

use super::cargo::{Cargo, Refusal};
use super::loops::Form;
use super::placing::{self, Farm, Placing, Purpose, Routing, Site, Stage, Totals};
use super::sources::Sources;
use super::timing::{LoopTimes, Time};
use super::{advice, load};
use anyhow::Result;
use repara_plan::units::{percent, show_time};

/// Passing an item on costs about this many nanoseconds, so only a `#[map]` gains from cheaper ones.
const CHEAP: f64 = 15.0;
/// A statement that waits for this many nanoseconds an item is worth threads of its own.
const LONG_WAIT: f64 = 20e3;
/// The workers of such a statement, and those that it gets if more are faster still.
const WAITING_WORKERS: [usize; 2] = [16, 64];
const MOST_STAGES: usize = 8;
const MOST_KEYS: usize = 3;

pub struct Search<'a, 'project> {
    pub sources: &'a Sources<'project>,
    pub times: &'a [LoopTimes],
    pub cargo: &'a mut Cargo<'project>,
    pub outer: usize,
    /// Why the dearest statement that can't be a farm can't, with that statement's time.
    pub obstacle: Option<(f64, String)>,
    /// It may add `ahead` and `private`.
    pub may_promise: bool,
    /// An error has advised one of those.
    pub needs_promise: bool,
}

impl Search<'_, '_> {
    /// The simplest come first.
    pub fn placings(&mut self) -> Result<Vec<Placing>> {
        let (mut nest, mut found) = (vec![self.outer], Vec::new());
        loop {
            let empty = Placing { outer: self.outer, inner: nest[1..].to_vec(), ..Placing::default() };
            found.extend(self.streams(empty, &nest)?);
            // A farm on the whole inner loop has larger items, so nothing is gained by flattening one that can be farmed.
            let last = nest[nest.len() - 1];
            let is_farmed = |placing: &Placing| {
                let statement = self.sources.loops[last].children(None).next_back();
                matches!(statement.and_then(|at| placing.stages.get(&(last, at))), Some(Stage::Farm(_)))
            };
            let Some(inner) = self.inner_loop(last).filter(|_| !found.iter().any(is_farmed)) else { break };
            nest.push(inner);
        }
        found.extend(self.whole_body()?);
        found.extend(self.map()?);
        Ok(found)
    }

    /// The loop that this one ends with, if that takes most of its time.
    fn inner_loop(&self, own: usize) -> Option<usize> {
        let loops = &self.sources.loops;
        let inner = (0..loops.len()).find(|&inner| loops[own].ends_with(&loops[inner]))?;
        Some(inner).filter(|&inner| self.times[inner].time > self.times[own].time / 2.0 && self.times[inner].items > 0)
    }

    fn map(&mut self) -> Result<Option<Placing>> {
        let found = &self.sources.loops[self.outer];
        if !matches!(found.form, Form::Loop { is_for: true, .. }) || found.uses.awaits || found.uses.prints {
            return Ok(None);
        }
        // A total that can't be regrouped is written in order.
        let mut choices = vec![found.uses.totals.clone(), Totals::new()];
        choices.dedup();
        for totals in choices {
            let mut map = Placing { outer: self.outer, is_map: true, totals, ..Placing::default() };
            let mut refusal = self.check(&map)?;
            while refusal.as_ref().is_some_and(|it| self.may_promise && advice::promise(&mut map, None, it)) {
                refusal = self.check(&map)?;
            }
            if refusal.is_none() {
                return Ok(Some(map));
            }
        }
        Ok(None)
    }

    /// One farm has all the statements, if its work is spread over several.
    fn whole_body(&mut self) -> Result<Option<Placing>> {
        let (found, own) = (&self.sources.loops[self.outer], &self.times[self.outer]);
        let times = Vec::from_iter(found.children(None).map(|at| own.statements[at].all));
        let all: f64 = times.iter().sum();
        if found.is_chain() || all < CHEAP * own.items as f64 || times.iter().any(|&time| time > 0.9 * all) {
            return Ok(None);
        }
        let mut placing = Placing { outer: self.outer, is_whole: true, ..Placing::default() };
        let waits = found.children(None).any(|at| self.waits((self.outer, at)));
        let farm = Farm { workers: waits.then_some(WAITING_WORKERS[0]), ..Farm::default() };
        Ok(self.add(&mut placing, (self.outer, 0), Stage::Farm(farm))?.is_none().then_some(placing))
    }

    /// The placing with a stage on each dear statement of the `nest` of loops, and its variants.
    fn streams(&mut self, mut placing: Placing, nest: &[usize]) -> Result<Vec<Placing>> {
        let mut sites = Vec::from_iter(nest.iter().flat_map(|&number| self.dear(number, None)));
        let flattened = Vec::from_iter(nest[1..].iter().map(|&inner| self.sources.loops[inner].bytes.start));
        sites.retain(|&(number, at)| !flattened.contains(&self.sources.loops[number].statements[at].start));
        sites.sort_by(|&one, &other| self.time(other).all.total_cmp(&self.time(one).all));
        for site in sites.into_iter().take(MOST_STAGES) {
            self.place(&mut placing, site)?;
        }
        let mut found = Vec::new();
        for variant in self.variants(&placing) {
            if self.may_gain(&variant)
                && !found.contains(&variant)
                && (variant == placing || self.check(&variant)?.is_none())
            {
                found.push(variant);
            }
        }
        Ok(found)
    }

    fn time(&self, (number, at): Site) -> Time {
        self.times[number].statements[at]
    }

    fn waits(&self, site: Site) -> bool {
        let time = self.time(site);
        time.waiting > time.all / 2.0 && time.waiting > LONG_WAIT * self.times[site.0].items as f64
    }

    /// The statements of a loop's body or of a branch that would soon hold the others up.
    fn dear(&self, number: usize, parent: Option<usize>) -> Vec<Site> {
        let (whole, cores) = (self.times[self.outer].time, load::cores());
        let is_dear = |&site: &Site| {
            let (time, width) = (self.time(site).all, if self.waits(site) { WAITING_WORKERS[0] } else { cores });
            time > whole / (5 * width) as f64 && time > CHEAP / 2.0 * self.times[number].items as f64
        };
        self.sources.loops[number].children(parent).map(|at| (number, at)).filter(is_dear).collect()
    }

    /// Makes the statement a farm if it can be one. If not, those in its branches are tried, and then a kernel.
    fn place(&mut self, placing: &mut Placing, site: Site) -> Result<()> {
        let mut first_refusal = None;
        for farm in self.farms(site) {
            match self.add(placing, site, Stage::Farm(farm))? {
                None => {
                    // What kept the whole inner loop from being a farm is then no obstacle.
                    let time = self.time(site).all;
                    self.obstacle.take_if(|(around, _)| site.0 != self.outer && time > *around / 3.0);
                    return Ok(());
                }
                refusal => first_refusal = first_refusal.or(refusal),
            }
        }
        let (stages, inside) = (placing.stages.len(), self.dear(site.0, Some(site.1)));
        if inside.is_empty() {
            first_refusal.inspect(|refusal| self.note_obstacle(site, refusal));
        }
        inside.into_iter().try_for_each(|inner| self.place(placing, inner))?;
        if placing.stages.len() == stages && !self.sources.loops[site.0].is_chain() {
            self.add(placing, site, Stage::Kernel)?;
        }
        Ok(())
    }

    fn note_obstacle(&mut self, site: Site, refusal: &Refusal) {
        let (time, line) = (self.time(site).all, self.sources.loops[site.0].statements[site.1].line);
        // Inside an inner loop the compiler points more closely at the cause.
        if self
            .obstacle
            .as_ref()
            .is_none_or(|&(dearest, _)| time > 0.5 * dearest && site.0 != self.outer || time > dearest)
        {
            let share = percent(time / self.times[self.outer].time);
            let cost = show_time((time / self.times[site.0].items.max(1) as f64) as u64);
            let reason = format!(
                "line {line} takes {share} of its time, {cost} an item, but can't be a farm\n      {}",
                refusal.headline
            );
            self.obstacle = Some((time, reason));
        }
    }

    fn farms(&self, site: Site) -> Vec<Farm> {
        let uses = &self.sources.loops[site.0].statements[site.1].uses;
        let workers = self.waits(site).then_some(WAITING_WORKERS[0]);
        let plain = Farm { workers, totals: uses.totals.clone(), ..Farm::default() };
        let keyed = uses.keyed.iter().take(MOST_KEYS).map(|first| {
            let state = uses.keyed.iter().filter(|other| other.key == first.key).map(|other| other.state.clone());
            let routing = Routing { key: first.key.clone(), state: state.collect(), is_on_the_fly: false };
            Farm { keyed: Some(routing), ..plain.clone() }
        });
        let mut farms =
            Vec::from_iter([plain.clone()].into_iter().chain(keyed).chain([Farm { workers, ..Farm::default() }]));
        farms.dedup();
        farms
    }

    /// Adds the stage, with whatever words the loop's own attribute then needs. If it can't, the placing stays as it is.
    fn add(&mut self, placing: &mut Placing, site: Site, stage: Stage) -> Result<Option<Refusal>> {
        let mut trial = placing.clone();
        trial.stages.insert(site, stage);
        let mut cause = None;
        while let Some(refusal) = self.check(&trial)? {
            if self.may_promise && advice::promise(&mut trial, Some(site), &refusal) {
                continue;
            }
            let word = advice::mend(&mut trial, &self.sources.loops[self.outer].uses, &refusal);
            // A word that was only a guess may lead to an error about that word, which would tell the user nothing.
            if word.as_ref().is_none_or(|word| !refusal.errors.contains(word)) {
                cause = cause.or(Some(refusal));
            }
            if word.is_none() {
                return Ok(cause);
            }
        }
        *placing = trial;
        Ok(None)
    }

    fn check(&mut self, placing: &Placing) -> Result<Option<Refusal>> {
        let refusal = self.cargo.check(placing::edits(self.sources, [placing], Purpose::Check)?)?;
        self.needs_promise |= refusal.as_ref().is_some_and(advice::asks_for_a_promise);
        eprintln!(
            "    {} {}",
            if refusal.is_some() { "refused: " } else { "compiles:" },
            placing.summary(self.sources)
        );
        Ok(refusal)
    }

    /// Fewer stages mean fewer hops, and a kernel keeps its data in one cache. Only a race can tell.
    fn variants(&self, full: &Placing) -> Vec<Placing> {
        let farms = full.stages.iter().filter(|(_, stage)| **stage != Stage::Kernel).map(|(&site, _)| site);
        let Some(dearest) = farms.max_by(|&one, &other| self.time(one).all.total_cmp(&self.time(other).all)) else {
            return vec![full.clone()];
        };
        let changed = |change: &dyn Fn(Site, Stage) -> Option<Stage>| {
            let stages = full.stages.iter().filter_map(|(&site, stage)| Some((site, change(site, stage.clone())?)));
            Placing { stages: stages.collect(), ..full.clone() }
        };
        let with_farms = |change: &dyn Fn(Site, &mut Farm)| {
            changed(&|site, mut stage| {
                if let Stage::Farm(farm) = &mut stage {
                    change(site, farm);
                }
                Some(stage)
            })
        };
        let pushes =
            |(number, at): Site| self.sources.loops[number].statements[at].uses.keyed.iter().any(|keyed| keyed.is_push);
        let on_the_fly =
            with_farms(&|site, farm| farm.keyed.iter_mut().for_each(|routing| routing.is_on_the_fly = pushes(site)));
        let (own, kernel) =
            (&self.times[self.outer], Some(Stage::Kernel).filter(|_| !self.sources.loops[self.outer].is_chain()));
        let staged: f64 = full.stages.keys().map(|&site| self.time(site).all).sum();
        // That helps where the source makes what the stages use.
        let may_move = staged < 0.9 * own.time && !self.sources.loops[self.outer].uses.awaits;
        vec![
            changed(&|site, stage| (site == dearest).then_some(stage)),
            full.clone(),
            changed(&|site, stage| if site == dearest || self.waits(site) { Some(stage) } else { kernel.clone() }),
            Placing { on: full.on.or(may_move.then_some("any")), ..full.clone() },
            on_the_fly,
            with_farms(&|_, farm| farm.workers = farm.workers.map(|_| WAITING_WORKERS[1])),
        ]
    }

    /// Not if one sequential stage would have nearly all the work.
    fn may_gain(&self, placing: &Placing) -> bool {
        let mut kernels = placing.stages.iter().filter(|(_, stage)| **stage == Stage::Kernel);
        !placing.stages.is_empty() && kernels.all(|(&site, _)| self.time(site).all < 0.9 * self.times[self.outer].time)
    }
}
