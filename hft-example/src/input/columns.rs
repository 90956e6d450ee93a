//! Finds the columns by name.

use super::names::{self, NAMES, Role};
use super::shown;
use anyhow::{Context, Result, bail, ensure};
use std::ops::Index;

/// What `--columns` says.
pub enum Given {
    /// The header that the file lacks, or one in place of its own.
    All(Vec<String>),
    /// For some roles, a column's name or number.
    Some(Vec<(Role, String)>),
}

impl Given {
    pub fn parse(list: Option<&str>) -> Result<Self> {
        let Some(list) = list else { return Ok(Self::Some(Vec::new())) };
        if !list.contains('=') {
            return Ok(Self::All(list.split(',').map(|name| name.trim().to_owned()).collect()));
        }
        let pairs = list.split(',').map(|pair| {
            let (role, column) = pair.split_once('=')?;
            Some((names::role_of(role)?.0, column.trim().to_owned()))
        });
        let roles = || NAMES.map(|(role, _)| names::word_for(role)).join(", ");
        let pairs = pairs.collect::<Option<_>>();
        Ok(Self::Some(pairs.with_context(|| {
            format!("in the columns {list:?}, each must be ROLE=COLUMN, with a role of {}", roles())
        })?))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Columns([Option<usize>; NAMES.len()]);

impl Index<Role> for Columns {
    type Output = Option<usize>;

    #[inline]
    fn index(&self, role: Role) -> &Option<usize> {
        &self.0[role as usize]
    }
}

/// How many of the names are known or asked for, to tell a header from a title.
pub fn known_names(header: &[String], given: &[(Role, String)]) -> usize {
    let is_given = |name: &str| {
        given.iter().any(|(_, column)| {
            column.parse::<usize>().is_err() && !name.is_empty() && names::plain(column) == names::plain(name)
        })
    };
    header.iter().filter(|name| names::role_of(name).is_some() || is_given(name)).count()
}

impl Columns {
    /// `option` is the one that `given` came from.
    pub fn find(header: &[String], given: &[(Role, String)], option: &str) -> Result<Self> {
        let mut columns = Self::default();
        for (role, column) in given {
            let named = header.iter().position(|name| name == column);
            let named = named.or_else(|| header.iter().position(|name| names::plain(name) == names::plain(column)));
            let numbered = column
                .parse()
                .ok()
                .filter(|number| (1..=header.len()).contains(number))
                .map(|number: usize| number - 1);
            columns.0[*role as usize] = Some(
                numbered
                    .or(named)
                    .with_context(|| format!("{option} names {column:?}, but there is no such column"))?,
            );
        }
        let chosen = columns;
        let roles: Vec<_> = header.iter().map(|name| names::role_of(name)).collect();
        for (role, _) in NAMES.into_iter().filter(|&(role, _)| chosen[role].is_none()) {
            let free = roles.iter().enumerate().filter(|&(column, _)| !chosen.0.contains(&Some(column)));
            let mut ranked: Vec<_> = free
                .filter_map(|(column, found)| found.filter(|found| found.0 == role).map(|found| (found.1, column)))
                .collect();
            ranked.sort_unstable();
            if let [(best, one), (second, other), ..] = ranked[..]
                && best == second
            {
                let [first, second] =
                    [one, other].map(|column| format!("{} ({})", column + 1, shown(header[column].as_bytes())));
                let word = names::word_for(role);
                bail!(
                    "columns {first} and {second} could both be the {word}: choose one, as in {option} {word}={}",
                    one + 1
                );
            }
            columns.0[role as usize] = ranked.first().map(|&(_, column)| column);
        }
        // Alone, a date column must hold the time too.
        if columns[Role::Time].is_none() {
            columns.0.swap(Role::Time as usize, Role::Date as usize);
        }
        Ok(columns)
    }

    pub fn are_within(&self, width: usize) -> bool {
        self.0.iter().flatten().all(|&column| column < width)
    }

    pub fn require(&self, roles: &[Role], header: &[String], option: &str) -> Result<()> {
        for &role in roles {
            let (word, header) = (names::word_for(role), shown(header.join(",").as_bytes()));
            ensure!(
                self[role].is_some(),
                "there is no `{word}` column in {header}: name it, as in {option} {word}=NAME"
            );
        }
        Ok(())
    }
}
