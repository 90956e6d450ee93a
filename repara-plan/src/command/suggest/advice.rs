//! What the compiler's errors advise, as words of a placing.

use super::cargo::Refusal;
use super::placing::{Placing, Site, Stage};
use super::uses::Uses;

/// The arguments of each `` `opening..) `` in the errors.
fn arguments<'e>(errors: &'e str, opening: &str) -> Vec<&'e str> {
    Vec::from_iter(errors.split(&format!("`{opening}")).skip(1).filter_map(|rest| Some(rest.split_once(')')?.0)))
}

/// Adds a word for a variable that the errors name, or for a value that can't leave its thread. Returns the word as an
/// error would advise it. `uses` are the loop's.
pub fn mend(placing: &mut Placing, uses: &Uses, Refusal { errors, .. }: &Refusal) -> Option<String> {
    let is_named = |name: &String| errors.contains(&format!("`{name}`"));
    let is_state = |name: &String| {
        uses.keyed.iter().any(|keyed| keyed.state == *name && errors.contains(&format!("state({name})")))
    };
    let is_variable = |name: &&str| name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    let advised = arguments(errors, "#[stream(").into_iter().filter(is_variable).filter(|name| *name != "flatten");
    let guessed = uses.refilled.iter().filter(|name| is_named(name) && !name.contains('.') && !is_state(name));
    if let Some(name) = advised.chain(guessed.map(String::as_str)).find(|&name| placing.buffers.insert(name.to_owned()))
    {
        return Some(format!("#[stream({name})]"));
    }
    if let Some(total) = uses.totals.iter().find(|total| is_named(&total.0) && !placing.totals.contains(total)) {
        for stage in placing.stages.values_mut() {
            if let Stage::Farm(farm) = stage {
                farm.totals.remove(total);
            }
        }
        placing.totals.insert(total.clone());
        return Some(format!("#[reduce({}:", total.0));
    }
    let is_about_threads = ["`Send`", "`Sync`", "on = caller"].iter().any(|word| errors.contains(word));
    (is_about_threads && placing.on.replace("caller").is_none()).then(|| "on = caller".to_owned())
}

pub fn asks_for_a_promise(Refusal { errors, .. }: &Refusal) -> bool {
    errors.contains("`ahead(") || errors.contains("`private(")
}

/// Adds an `ahead` or a `private` that the errors advise, and returns whether there was a new one. The farm at `site` is being tried.
pub fn promise(placing: &mut Placing, site: Option<Site>, Refusal { errors, .. }: &Refusal) -> bool {
    let private = match site.and_then(|site| placing.stages.get_mut(&site)) {
        Some(Stage::Farm(farm)) => Some(&mut farm.private),
        _ => placing.is_map.then_some(&mut placing.private),
    };
    private.is_some_and(|all| arguments(errors, "private(").into_iter().any(|name| all.insert(name.to_owned())))
        || arguments(errors, "ahead(").into_iter().any(|name| placing.ahead.insert(name.to_owned()))
}
