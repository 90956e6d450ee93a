//! Finds the columns by name.

use super::names::{self, NAMES, Role};
use super::sample::Sample;
use super::shown;
use super::vendors::Vendor;
use anyhow::{Context, Result, bail, ensure};
use std::ops::{Index, IndexMut};

/// In place of a column's name, it says that no column has the role.
const NONE: &str = "_";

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
            let by_word = NAMES.iter().find(|(_, word, _)| *word == role.trim()).map(|&(role, ..)| role);
            Some((by_word.or_else(|| Some(names::role_of(role)?.0))?, column.trim().to_owned()))
        });
        let roles = || NAMES.map(|(_, word, _)| word).join(", ");
        let pairs = pairs.collect::<Option<_>>();
        Ok(Self::Some(pairs.with_context(|| {
            format!("in the columns {list:?}, each must be ROLE=COLUMN, with a role of {}", roles())
        })?))
    }

    pub fn by_role(&self) -> &[(Role, String)] {
        if let Self::Some(given) = self { given } else { &[] }
    }

    /// Whether the user has said which column has the role, or that none has.
    pub fn settles(&self, role: Role) -> bool {
        self.by_role().iter().any(|(given, _)| *given == role)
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

impl IndexMut<Role> for Columns {
    fn index_mut(&mut self, role: Role) -> &mut Option<usize> {
        &mut self.0[role as usize]
    }
}

/// How many of the names are known or asked for, to tell a header from a title.
pub fn known_names(header: &[String], given: &[(Role, String)]) -> usize {
    let is_given = |name: &str| {
        given.iter().any(|(_, column)| {
            column.parse::<usize>().is_err()
                && !names::plain(name).is_empty()
                && names::plain(column) == names::plain(name)
        })
    };
    header.iter().filter(|name| names::role_of(name).is_some() || is_given(name)).count()
}

pub fn named(header: &[String], wanted: &str) -> Option<usize> {
    let exact = header.iter().position(|name| name == wanted);
    exact.or_else(|| header.iter().position(|name| names::plain(name) == names::plain(wanted)))
}

impl Columns {
    /// `option` is the one that `given` came from.
    pub fn find(sample: &Sample, given: &Given, vendor: &Vendor, option: &str) -> Result<Self> {
        let (mut columns, header) = (Self::default(), sample.header);
        for (role, column) in given.by_role().iter().filter(|(_, column)| column != NONE) {
            let numbered = column.parse::<usize>().ok().filter(|number| (1..=header.len()).contains(number));
            let found = numbered.map(|number| number - 1).or_else(|| named(header, column));
            columns[*role] =
                Some(found.with_context(|| format!("{option} names {column:?}, but there is no such column"))?);
        }
        for &(role, name) in vendor.columns.iter().filter(|(role, _)| !given.settles(*role)) {
            columns[role] = named(header, name).filter(|&column| !columns.has(column));
        }
        let chosen = columns;
        let role_of = |column: usize| match names::unit_in(&header[column]) {
            Some(role) if sample.holds_parts_of_seconds(column, role) => Some((role, 0)),
            _ => names::role_of(&header[column]),
        };
        let free: Vec<_> =
            (0..header.len()).filter(|&column| !chosen.has(column)).map(|at| (at, role_of(at))).collect();
        // The time comes last, since which one is the finest depends on the date beside it.
        for (role, word, _) in
            NAMES.into_iter().rev().filter(|&(role, ..)| chosen[role].is_none() && !given.settles(role))
        {
            let mut ranked: Vec<_> = free
                .iter()
                .filter_map(|&(column, found)| Some((found.filter(|found| found.0 == role)?.1, column)))
                .collect();
            ranked.sort_unstable();
            if role == Role::Time {
                ranked = sample.without_coarser_times(&ranked, columns[Role::Date]);
            }
            if let [(best, one), (second, other), ..] = ranked[..]
                && best == second
            {
                let [first, second] =
                    [one, other].map(|column| format!("{} ({})", column + 1, shown(header[column].as_bytes())));
                bail!(
                    "columns {first} and {second} could both be the {word}: choose one, as in {option} {word}={}",
                    one + 1
                );
            }
            columns[role] = ranked.first().map(|&(_, column)| column);
        }
        // Alone, a date column must hold the time too.
        if columns[Role::Time].is_none() {
            columns.0.swap(Role::Time as usize, Role::Date as usize);
        }
        if columns[Role::Strike].is_none() {
            columns[Role::Right] = None;
        } else if columns[Role::Right].is_none() && sample.any(columns[Role::Type], "c p call put ce pe") {
            columns.0.swap(Role::Right as usize, Role::Type as usize);
        }
        // Numbers for types mean what each vendor likes, and the user has said which prices are trades.
        let is_numbered = sample.values(columns[Role::Type]).all(|kind| kind.parse::<u8>().is_ok());
        if is_numbered && given.settles(Role::Price) && !given.settles(Role::Type) {
            columns[Role::Type] = None;
        }
        if let Some(level) = columns[Role::Level].filter(|&level| sample.varies(level)) {
            bail!(
                "column {} puts several levels of the order book in one series: keep only the rows of the best, \
                 or give {option} level=_ if it means something else",
                shown(header[level].as_bytes())
            );
        }
        Ok(columns)
    }

    pub fn has(&self, column: usize) -> bool {
        self.0.contains(&Some(column))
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
