//! The rows' levels, and the rows that those leave without information.

use std::ops::Range;

use crate::data::Rows;
use crate::error::Result;
use crate::family::Support;
use crate::runtime::Job;

/// Each row's level of one factor. All are below `levels`, even in rows that do not count.
#[derive(Clone, Copy)]
pub struct Codes<'a> {
    pub codes: &'a [u32],
    pub levels: usize,
}

/// The part that a row has in a fit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It has weight zero.
    Absent,
    Kept,
    /// An effect of its own fits it exactly. It is solved for, so that the effect is known, and is
    /// counted nowhere.
    Singleton,
    /// Only infinite effects fit it.
    Separated,
}

impl Role {
    #[inline(always)]
    pub fn is_solved(self) -> bool {
        matches!(self, Self::Kept | Self::Singleton)
    }
}

/// Numbers the levels of all factors together, with those of the largest last.
pub struct Factors<'a> {
    pub each: Vec<Codes<'a>>,
    pub largest: usize,
    starts: Vec<usize>,
}

impl<'a> Factors<'a> {
    /// There must be at least one.
    pub fn new(each: Vec<Codes<'a>>) -> Self {
        let largest = (0..each.len()).max_by_key(|&factor| each[factor].levels).expect("not empty");
        let (mut starts, mut next) = (vec![0; each.len()], 0);
        for factor in (0..each.len()).filter(|&factor| factor != largest).chain([largest]) {
            starts[factor] = next;
            next += each[factor].levels;
        }
        Self { each, largest, starts }
    }

    pub fn count(&self) -> usize {
        self.each.len()
    }

    /// Of all factors.
    pub fn levels(&self) -> usize {
        self.range(self.largest).end
    }

    #[inline(always)]
    pub fn range(&self, factor: usize) -> Range<usize> {
        self.starts[factor]..self.starts[factor] + self.each[factor].levels
    }

    /// All but the largest.
    pub fn smaller(&self) -> impl Iterator<Item = usize> {
        (0..self.count()).filter(|&factor| factor != self.largest)
    }

    #[inline(always)]
    pub fn level(&self, factor: usize, row: usize) -> usize {
        self.starts[factor] + self.each[factor].codes[row] as usize
    }

    #[inline(always)]
    pub fn levels_of(&self, row: usize) -> impl Iterator<Item = usize> {
        (0..self.count()).map(move |factor| self.level(factor, row))
    }

    /// Whether each level has a row that is `chosen`.
    pub fn present(&self, roles: &[Role], chosen: impl Fn(Role) -> bool) -> Vec<bool> {
        let mut present = vec![false; self.levels()];
        for (factor, Codes { codes, .. }) in self.each.iter().enumerate() {
            let own = &mut present[self.range(factor)];
            codes.iter().zip(roles).for_each(|(&code, &role)| own[code as usize] |= chosen(role));
        }
        present
    }

    /// Sets aside singletons, and levels whose responses are all at one end of the `support`.
    /// Either may leave other levels so, and those follow, in time linear in the rows.
    pub fn set_aside(
        &self,
        rows: &Rows<'_>,
        support: Support,
        roles: &mut [Role],
        job: &Job,
    ) -> Result<()> {
        let tally_of = |row: usize| {
            let sign = match support.is_discrete() {
                true => support.separation_sign(rows.y.get(row, 0), rows.trials_of(row)),
                false => 0.0,
            };
            let size = 1 + u32::from(rows.frequency(row) > 1.0);
            [size, u32::from(sign >= 0.0), u32::from(sign <= 0.0)]
        };
        let verdict = |tally: [u32; 3]| match tally {
            [0, ..] => None,
            [_, 0, _] | [_, _, 0] => Some(Role::Separated),
            [1, ..] => Some(Role::Singleton),
            _ => None,
        };
        let mut tallies = vec![[0; 3]; self.levels()];
        for (row, role) in roles.iter_mut().enumerate().filter(|(_, role)| role.is_solved()) {
            *role = Role::Kept;
            let tally = tally_of(row);
            for level in self.levels_of(row) {
                tallies[level].iter_mut().zip(tally).for_each(|(sum, term)| *sum += term);
            }
        }
        let mut waiting: Vec<(usize, usize)> = (0..self.count())
            .flat_map(|factor| self.range(factor).map(move |level| (factor, level)))
            .filter(|&(_, level)| verdict(tallies[level]).is_some())
            .collect();
        if waiting.is_empty() {
            return Ok(());
        }

        let lists = RowLists::of(self, roles);
        while let Some((factor, level)) = waiting.pop() {
            job.check()?;
            let Some(role) = verdict(tallies[level]) else { continue };
            for row in lists.rows(factor, level) {
                if roles[row] != Role::Kept {
                    continue;
                }
                roles[row] = role;
                let tally = tally_of(row);
                for (other, level) in self.levels_of(row).enumerate() {
                    tallies[level].iter_mut().zip(tally).for_each(|(sum, term)| *sum -= term);
                    if other != factor && verdict(tallies[level]).is_some() {
                        waiting.push((other, level));
                    }
                }
            }
        }
        Ok(())
    }
}

/// The rows of each level that are solved for. Each row names the one before it.
pub struct RowLists {
    last: Vec<u32>,
    before: Vec<Vec<u32>>,
}

impl RowLists {
    const NONE: u32 = u32::MAX;

    pub fn of(factors: &Factors<'_>, roles: &[Role]) -> Self {
        let mut last = vec![Self::NONE; factors.levels()];
        let mut link = |factor: usize, row: usize| match roles[row].is_solved() {
            true => std::mem::replace(&mut last[factors.level(factor, row)], row as u32),
            false => Self::NONE,
        };
        let each = |factor: usize| (0..roles.len()).map(|row| link(factor, row)).collect();
        let before = (0..factors.count()).map(each).collect();
        Self { last, before }
    }

    pub fn rows(&self, factor: usize, level: usize) -> impl Iterator<Item = usize> {
        let known = |row: u32| (row != Self::NONE).then_some(row as usize);
        std::iter::successors(known(self.last[level]), move |&row| known(self.before[factor][row]))
    }
}
