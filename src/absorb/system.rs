//! Solves `D'WD a = b` for the effects.
//!
//! The largest factor's block is diagonal, so it is eliminated exactly. Conjugate gradients solve
//! what is left, its Schur complement, whose products take one pass over rows sorted by that factor.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pulp::Simd;

use super::laplacian::{Cholesky, Graph};
use super::{Factors, LANES, Lanes, Role, add_multiple, lanes, reciprocal};
use crate::error::Result;
use crate::numeric::arch;
use crate::runtime::Job;

/// The diagonal preconditioner has so many steps to show that it is good enough.
const TRIAL_STEPS: usize = 6;
/// It is, while each step divides the squared residual by this on average.
const MIN_GAIN: f64 = 4.0;
const MAX_STEPS: usize = 20_000;
/// A direction of less curvature than this share of the diagonal's changes no row's fit.
const FLAT: f64 = 1e-15;

/// The rows that are solved for, in groups by their level of the largest factor.
pub struct System<'a> {
    pub factors: &'a Factors<'a>,
    /// Where each group starts, and where the last ends.
    starts: Vec<u32>,
    /// Each row's place in that order. With one factor, these three are empty.
    places: Vec<u32>,
    /// For each place, its levels of the smaller factors.
    others: Vec<u32>,
    /// The bits of floats, which threads write to places far apart.
    weights: Vec<AtomicU64>,
    /// The reciprocal of each level's weight.
    pub inverses: Vec<f64>,
    /// Whether the diagonal has proved too weak a preconditioner.
    is_hard: bool,
}

/// The factor of the graph that two factors' levels make, and where the second's levels start.
type Pair = (Cholesky, usize);

/// One set of lanes.
pub struct Equations<'a> {
    /// The right side, which becomes the solution.
    pub values: &'a mut [Lanes],
    /// The squared errors that will do, in the norm of the weighted rows.
    pub tolerance: Lanes,
    /// So will this share of the first ones.
    pub reduction: f64,
}

impl<'a> System<'a> {
    /// With weights of one, but no `inverses` yet.
    pub fn new(factors: &'a Factors<'a>, roles: &[Role]) -> Self {
        let (largest, width) = (factors.each[factors.largest], factors.count() - 1);
        let mut starts = vec![0; largest.levels + 1];
        let (mut places, mut others, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        if width > 0 {
            let solved = || (0..roles.len()).filter(|&row| roles[row].is_solved());
            solved().for_each(|row| starts[largest.codes[row] as usize + 1] += 1);
            (0..largest.levels).for_each(|group| starts[group + 1] += starts[group]);
            let (mut next, count) = (starts.clone(), starts[largest.levels] as usize);
            (places, others) = (vec![0; roles.len()], vec![0; count * width]);
            for row in solved() {
                let next = &mut next[largest.codes[row] as usize];
                (places[row], *next) = (*next, *next + 1);
            }
            for (slot, factor) in factors.smaller().enumerate() {
                for row in solved() {
                    others[places[row] as usize * width + slot] = factors.level(factor, row) as u32;
                }
            }
            weights.resize_with(count, || AtomicU64::new(1f64.to_bits()));
        }
        Self { factors, starts, places, others, weights, inverses: Vec::new(), is_hard: false }
    }

    /// How many levels the smaller factors have.
    pub fn size(&self) -> usize {
        self.factors.range(self.factors.largest).start
    }

    /// Of the rows that are solved for, among some from `first` on.
    #[inline(always)]
    pub fn set_weights(&self, first: usize, roles: &[Role], weights: &[f64]) {
        let places = self.places.get(first..).unwrap_or_default();
        for ((&place, role), weight) in places.iter().zip(roles).zip(weights) {
            if role.is_solved() {
                self.weights[place as usize].store(weight.to_bits(), Relaxed);
            }
        }
    }

    /// Each level of the largest factor, with its places.
    #[inline(always)]
    pub fn groups(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let places = self.starts.windows(2).map(|ends| ends[0] as usize..ends[1] as usize);
        (self.size()..).zip(places)
    }

    /// The weight and the other levels at each of some places.
    #[inline(always)]
    pub fn rows(&self, places: Range<usize>) -> impl Iterator<Item = (f64, &[u32])> {
        self.rows_of_width(places, (self.factors.count() - 1).max(1))
    }

    #[inline(always)]
    fn rows_of_width(
        &self,
        places: Range<usize>,
        width: usize,
    ) -> impl Iterator<Item = (f64, &[u32])> {
        let others = self.others[places.start * width..places.end * width].chunks_exact(width);
        self.weights[places].iter().map(|bits| f64::from_bits(bits.load(Relaxed))).zip(others)
    }

    /// Whether all were solved. `inverses` must be those of the present weights.
    pub fn solve(&mut self, equations: Vec<Equations<'_>>, job: &Job) -> Result<bool> {
        let mut searches: Vec<_> = equations.into_iter().map(|one| (one, None)).collect();
        job.each(&mut searches, |_, (equations, search)| {
            let own = search.insert(Search::new(self, equations));
            if self.is_hard { Ok(()) } else { own.run(self, None, job) }
        })?;
        let is_done = |search: &Option<Search>| search.as_ref().is_some_and(|one| one.is_done);
        if self.size() > 0 && !searches.iter().all(|(_, search)| is_done(search)) {
            self.is_hard = true;
            let pairs = self.pairs(job)?;
            job.each(&mut searches, |_, (_, search)| match search {
                Some(search) if !search.is_done => search.run(self, Some(&pairs), job),
                _ => Ok(()),
            })?;
        }
        job.each(&mut searches, |_, (equations, search)| {
            let solution = &search.as_ref().expect("it has run").solution;
            substitute(self, solution, equations.values);
            Ok(())
        })?;
        Ok(searches.iter().all(|(_, search)| is_done(search)))
    }

    /// For two factors, `D'WD` is a graph's Laplacian but for signs. The sum of all pairs' inverses
    /// is an additive Schwarz preconditioner, which keeps up with chains of weak links.
    fn pairs(&self, job: &Job) -> Result<Vec<Pair>> {
        let smaller: Vec<usize> = self.factors.smaller().collect();
        let slots = (0..smaller.len()).flat_map(|j| (0..=j).map(move |i| (i, j)));
        let mut pairs: Vec<_> = slots.map(|slots| (slots, Pair::default())).collect();
        job.each(&mut pairs, |_, &mut ((i, j), ref mut pair)| {
            let (mut graph, mut star, mut totals) = (Graph::new(self.size()), vec![], vec![]);
            for (_, places) in self.groups() {
                job.check()?;
                // A factor's own slot twice stands for its pair with the largest.
                if i == j {
                    star.clear();
                    star.extend(self.rows(places).map(|(weight, levels)| (levels[i], weight)));
                    graph.replace_star(&mut star, &mut totals);
                } else {
                    for (weight, levels) in self.rows(places) {
                        graph.join(levels[i], levels[j], weight);
                    }
                }
            }
            let negated = if i == j { self.size() } else { self.factors.range(smaller[j]).start };
            *pair = (graph.factor(job)?, negated);
            Ok(())
        })?;
        Ok(pairs.into_iter().map(|(_, pair)| pair).collect())
    }
}

/// Conjugate gradients in each lane.
struct Search {
    solution: Vec<Lanes>,
    residual: Vec<Lanes>,
    tolerance: Lanes,
    reduction: f64,
    is_done: bool,
}

impl Search {
    fn new(system: &System<'_>, equations: &Equations<'_>) -> Self {
        let mut residual = equations.values[..system.size()].to_vec();
        eliminate(system, equations.values, &mut residual);
        let Equations { tolerance, reduction, .. } = *equations;
        let solution = vec![[0.0; LANES]; system.size()];
        Self { solution, residual, tolerance, reduction, is_done: system.size() == 0 }
    }

    fn run(&mut self, system: &System<'_>, pairs: Option<&[Pair]>, job: &Job) -> Result<()> {
        let zeros = vec![[0.0; LANES]; system.size()];
        let (mut direction, mut product, mut scaled) = (zeros.clone(), zeros.clone(), zeros);
        let (mut error, mut enough, mut expected) = ([1.0; LANES], self.tolerance, [0.0; LANES]);
        let mut is_open = [true; LANES];
        for step in 0..MAX_STEPS {
            job.check()?;
            precondition(system, pairs, &self.residual, &mut product, &mut scaled);
            let before = std::mem::replace(&mut error, inner(&self.residual, &scaled));
            if step == 0 {
                enough = lanes(|k| enough[k].max(self.reduction * error[k]));
                expected = error;
            }
            if error.iter().any(|error| !error.is_finite()) {
                break;
            }
            is_open = std::array::from_fn(|k| is_open[k] && error[k] > enough[k]);
            self.is_done = !is_open.contains(&true);
            let is_slow =
                step >= TRIAL_STEPS && (0..LANES).any(|k| is_open[k] && error[k] > expected[k]);
            if self.is_done || (is_slow && pairs.is_none()) {
                break;
            }
            expected = lanes(|k| expected[k] / MIN_GAIN);

            let kept = lanes(|k| if is_open[k] { error[k] / before[k] } else { 0.0 });
            let mut diagonal = [0.0; LANES];
            for ((own, new), &inverse) in direction.iter_mut().zip(&scaled).zip(&system.inverses) {
                *own = lanes(|k| new[k] + kept[k] * own[k]);
                add_multiple(&mut diagonal, reciprocal(inverse), lanes(|k| own[k] * own[k]));
            }
            multiply(system, &direction, &mut product);
            let curvature = inner(&direction, &product);
            is_open = std::array::from_fn(|k| is_open[k] && curvature[k] > FLAT * diagonal[k]);
            let length = lanes(|k| if is_open[k] { error[k] / curvature[k] } else { 0.0 });
            for (own, change) in self.solution.iter_mut().zip(&direction) {
                *own = lanes(|k| own[k] + length[k] * change[k]);
            }
            for (own, change) in self.residual.iter_mut().zip(&product) {
                *own = lanes(|k| own[k] - length[k] * change[k]);
            }
        }
        Ok(())
    }
}

fn inner(left: &[Lanes], right: &[Lanes]) -> Lanes {
    left.iter().zip(right).fold([0.0; LANES], |sum, (a, b)| lanes(|k| sum[k] + a[k] * b[k]))
}

#[pulp::with_simd(precondition = arch())]
#[inline(always)]
fn precondition_with<S: Simd>(
    _simd: S,
    system: &System<'_>,
    pairs: Option<&[Pair]>,
    residual: &[Lanes],
    scratch: &mut [Lanes],
    output: &mut [Lanes],
) {
    output.fill([0.0; LANES]);
    let Some(pairs) = pairs else {
        for ((sum, &value), &inverse) in output.iter_mut().zip(residual).zip(&system.inverses) {
            add_multiple(sum, inverse, value);
        }
        return;
    };
    for (factor, negated) in pairs {
        scratch.copy_from_slice(residual);
        factor.add_solution(scratch, *negated, output);
    }
}

#[inline(always)]
fn sum_at(values: &[Lanes], levels: &[u32]) -> Lanes {
    let mut sum = values[levels[0] as usize];
    for &level in &levels[1..] {
        add_multiple(&mut sum, 1.0, values[level as usize]);
    }
    sum
}

/// The Schur complement times `values`.
#[pulp::with_simd(multiply = arch())]
#[inline(always)]
fn multiply_with<S: Simd>(_simd: S, system: &System<'_>, values: &[Lanes], output: &mut [Lanes]) {
    #[inline(always)]
    fn of_width(system: &System<'_>, width: usize, values: &[Lanes], output: &mut [Lanes]) {
        for (group, places) in system.groups() {
            let mut total = [0.0; LANES];
            for (weight, levels) in system.rows_of_width(places.clone(), width) {
                add_multiple(&mut total, weight, sum_at(values, levels));
            }
            let mean = lanes(|k| total[k] * system.inverses[group]);
            for (weight, levels) in system.rows_of_width(places, width) {
                let own = sum_at(values, levels);
                for &level in levels {
                    add_multiple(&mut output[level as usize], weight, lanes(|k| own[k] - mean[k]));
                }
            }
        }
    }
    output.fill([0.0; LANES]);
    // Constant widths unroll the innermost loops.
    match system.factors.count() - 1 {
        1 => of_width(system, 1, values, output),
        2 => of_width(system, 2, values, output),
        width => of_width(system, width, values, output),
    }
}

/// Takes the largest factor's part of the right side out of the others'.
#[pulp::with_simd(eliminate = arch())]
#[inline(always)]
fn eliminate_with<S: Simd>(_simd: S, system: &System<'_>, sums: &[Lanes], output: &mut [Lanes]) {
    for (group, places) in system.groups() {
        let mean = lanes(|k| sums[group][k] * system.inverses[group]);
        for (weight, levels) in system.rows(places) {
            for &level in levels {
                add_multiple(&mut output[level as usize], -weight, mean);
            }
        }
    }
}

/// Turns the right side into the whole solution, given the smaller factors' part.
#[pulp::with_simd(substitute = arch())]
#[inline(always)]
fn substitute_with<S: Simd>(_simd: S, system: &System<'_>, part: &[Lanes], values: &mut [Lanes]) {
    values[..part.len()].copy_from_slice(part);
    for (group, places) in system.groups() {
        let mut total = values[group];
        for (weight, levels) in system.rows(places) {
            add_multiple(&mut total, -weight, sum_at(part, levels));
        }
        values[group] = lanes(|k| total[k] * system.inverses[group]);
    }
}
