//! The changes of the effects that move no row's fit: the null space of `D`.
//!
//! Two factors have one for each connected component of their levels, and no others. More factors
//! may have further ones, as age, period and cohort do. Those are found by projecting random
//! effects off the rows, until what is left brings nothing new.

use super::system::{Equations, System};
use super::{Factors, LANES, Role, add_multiple, lanes, reciprocal};
use crate::error::Result;
use crate::numeric::dot;
use crate::runtime::Job;
use crate::runtime::{standard_normals, stream};

/// The search for further ones stops at so many probes times rows, or times levels.
const MAX_PROBED_ROWS: usize = 100_000_000;
const MAX_PROBED_LEVELS: usize = 4_000_000;
const MAX_PROBES: usize = 512;
const MIN_PROBES: usize = 8;
/// The squared error of a projection, for each row.
const PROBE_TOLERANCE: f64 = 1e-24;
/// A probe has about length one in each null direction. Less than this is the solver's error.
const MIN_LENGTH: f64 = 1e-4;

/// The connected components of two factors' levels.
pub struct Components {
    pub parent: usize,
    pub child: usize,
    pub count: usize,
    /// A level that stands for each level's component.
    pub roots: Vec<u32>,
}

impl Components {
    fn of(factors: &Factors<'_>, pair: [usize; 2], roles: &[Role], present: &[bool]) -> Self {
        fn root(roots: &mut [u32], mut level: usize) -> usize {
            while roots[level] as usize != level {
                roots[level] = roots[roots[level] as usize];
                level = roots[level] as usize;
            }
            level
        }
        let mut roots: Vec<u32> = (0..factors.levels() as u32).collect();
        let mut count =
            pair.iter().flat_map(|&one| factors.range(one)).filter(|&j| present[j]).count();
        for row in (0..roles.len()).filter(|&row| roles[row].is_solved()) {
            let [a, b] = pair.map(|factor| root(&mut roots, factors.level(factor, row)));
            if a != b {
                roots[a.max(b)] = a.min(b) as u32;
                count -= 1;
                if count == 1 {
                    break;
                }
            }
        }
        (0..roots.len()).for_each(|level| roots[level] = root(&mut roots, level) as u32);
        Self { parent: pair[0], child: pair[1], count, roots }
    }
}

pub struct NullSpace {
    /// Whether each level has a row that is solved for.
    pub present: Vec<bool>,
    /// The edges of a tree of the factors, from the first outwards, with the most components.
    pub tree: Vec<Components>,
    /// The further directions. They are centred, and orthonormal in all factors but the first.
    pub further: Vec<Vec<f64>>,
    /// If not, the search was cut short, and the rank may be too high.
    pub is_whole: bool,
}

impl NullSpace {
    /// Any `system` is that of these rows, and still has weights of one.
    pub fn of(
        factors: &Factors<'_>,
        roles: &[Role],
        system: Option<&mut System<'_>>,
        job: &Job,
    ) -> Result<Self> {
        let present = factors.present(roles, Role::is_solved);
        let (mut tree, mut edges) = (Vec::<Components>::new(), Vec::<Components>::new());
        let (mut newest, mut outside) = (0, (1..factors.count()).collect::<Vec<_>>());
        while !outside.is_empty() {
            for &other in &outside {
                job.check()?;
                edges.push(Components::of(factors, [newest, other], roles, &present));
            }
            let best = (0..edges.len()).rev().max_by_key(|&j| edges[j].count).expect("one is new");
            newest = edges[best].child;
            tree.push(edges.remove(best));
            edges.retain(|edge| edge.child != newest);
            outside.retain(|&other| other != newest);
        }
        let mut space = Self { present, tree, further: Vec::new(), is_whole: factors.count() < 3 };
        match system {
            _ if space.is_whole => {}
            Some(system) => space.probe(system, roles, job)?,
            None => space.probe(&mut System::new(factors, roles), roles, job)?,
        }
        Ok(space)
    }

    /// Of `D`.
    pub fn rank(&self) -> usize {
        let levels = self.present.iter().filter(|&&present| present).count();
        levels - self.tree.iter().map(|edge| edge.count).sum::<usize>() - self.further.len()
    }

    /// Makes each factor but the first average zero in each component, at its parent's expense.
    fn centre(&self, factors: &Factors<'_>, effects: &mut [f64]) {
        for edge in self.tree.iter().rev() {
            let levels = |factor: usize| factors.range(factor).filter(|&level| self.present[level]);
            let mut sums = vec![[0.0; 2]; effects.len()];
            for level in levels(edge.child) {
                let [sum, count] = &mut sums[edge.roots[level] as usize];
                (*sum, *count) = (*sum + effects[level], *count + 1.0);
            }
            for (factor, sign) in [(edge.child, -1.0), (edge.parent, 1.0)] {
                for level in levels(factor) {
                    let [sum, count] = sums[edge.roots[level] as usize];
                    effects[level] += sign * sum / count;
                }
            }
        }
    }

    /// Of all effects that give the rows the same fit, picks one that no order of rows or levels
    /// decides.
    pub fn normalise(&self, factors: &Factors<'_>, effects: &mut [f64]) {
        self.centre(factors, effects);
        for direction in &self.further {
            remove(factors, direction, effects);
        }
    }

    fn probe(&mut self, system: &mut System<'_>, roles: &[Role], job: &Job) -> Result<()> {
        let factors = system.factors;
        let (levels, mut random) = (factors.levels(), stream(0, 0));
        let affordable = (MAX_PROBED_ROWS / roles.len()).min(MAX_PROBED_LEVELS / levels);
        let solved = || (0..roles.len()).filter(|&row| roles[row].is_solved());
        let mut counts = vec![0.0; levels];
        solved().flat_map(|row| factors.levels_of(row)).for_each(|level| counts[level] += 1.0);
        system.inverses = counts.into_iter().map(reciprocal).collect();

        for _ in 0..affordable.clamp(MIN_PROBES, MAX_PROBES) / LANES {
            let mut probes = standard_normals(levels * LANES, 1.0, &mut random);
            let probes = probes.as_chunks_mut::<LANES>().0;
            let mut sums = vec![[0.0; LANES]; levels];
            for row in solved() {
                let mut fit = [0.0; LANES];
                factors.levels_of(row).for_each(|level| add_multiple(&mut fit, 1.0, probes[level]));
                factors.levels_of(row).for_each(|level| add_multiple(&mut sums[level], 1.0, fit));
            }
            let tolerance = lanes(|_| PROBE_TOLERANCE * roles.len() as f64);
            if !system
                .solve(vec![Equations { values: &mut sums, tolerance, reduction: 0.0 }], job)?
            {
                return Ok(());
            }
            let left_over = |k: usize| {
                let rest = |j: usize| if self.present[j] { probes[j][k] - sums[j][k] } else { 0.0 };
                let mut direction: Vec<f64> = (0..levels).map(rest).collect();
                self.normalise(factors, &mut direction);
                direction
            };
            let mut found: Vec<Vec<f64>> = (0..LANES).map(left_over).collect();
            // The longest goes first, since scaling up a short one would scale up its error.
            let length = |direction: &[f64]| product(factors, direction, direction).sqrt();
            while !found.is_empty() {
                found.sort_by(|a, b| length(a).total_cmp(&length(b)));
                let mut longest = found.pop().expect("not empty");
                let size = length(&longest);
                if size < MIN_LENGTH {
                    self.is_whole = true;
                    return Ok(());
                }
                longest.iter_mut().for_each(|value| *value /= size);
                found.iter_mut().for_each(|other| remove(factors, &longest, other));
                self.further.push(longest);
            }
        }
        Ok(())
    }
}

/// Over all factors but the first.
fn product(factors: &Factors<'_>, left: &[f64], right: &[f64]) -> f64 {
    (1..factors.count()).map(|j| dot(&left[factors.range(j)], &right[factors.range(j)])).sum()
}

fn remove(factors: &Factors<'_>, direction: &[f64], effects: &mut [f64]) {
    let along = product(factors, direction, effects);
    effects.iter_mut().zip(direction).for_each(|(effect, unit)| *effect -= along * unit);
}
