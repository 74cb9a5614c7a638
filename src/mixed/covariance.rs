//! The covariances of the groups' effects: their coordinates, derivatives and information.
//!
//! Each term has a matrix in a point, for columns that are made orthonormal over the rows. Within
//! an evaluation, effects are measured along that matrix's eigenvectors, called the group's axes.

use std::iter::successors;

use faer::linalg::solvers::DenseSolveCore;
use faer::linalg::solvers::Solve;
use faer::{Mat, Row, Side};

use super::blocks::{inverse_root, sized, sum_blocks};
use super::fixed::{Fixed, about};
use super::search::{Criterion, Space, Spectrum, lower, pack, profile_interval};
use super::sums::{Group, GroupSums};
use crate::error::{Refusal, Result};
use crate::runtime::{Job, Random, standard_normals};
use rand::RngExt;

/// An sd of zero stands as this. It changes no likelihood, and whatever is proportional to it keeps
/// its relative accuracy. Dividing by it then gives the exact derivative by the variance.
const VANISHING: f64 = 1e-15;
/// A column this close to the span of its term's others, as a share of its square, depends on them.
const DEPENDENCE: f64 = 1e-13;

/// Beyond this [inflation](Terms::inflations), a maximum could hide from the usual starts.
const INFLATED: f64 = 8.0;
/// The same for [a predictor](between_levels). Beyond it, one does not vary within levels at all.
const MOSTLY_BETWEEN: std::ops::Range<f64> = 30.0..1e9;

/// Some of a group's columns, whose effects are correlated.
pub struct Term {
    pub group: usize,
    pub columns: Vec<usize>,
    /// Where its axes start among the group's.
    pub first: usize,
    /// Takes its coordinates to effects on the group's shifted columns.
    shifted: Mat<f64>,
    /// The same for its own columns, as the user has them.
    pub basis: Mat<f64>,
}

pub struct Terms {
    pub terms: Vec<Term>,
    pub widths: Vec<usize>,
    pub space: Space,
}

/// The terms at one point.
pub struct Covariance<'a> {
    terms: &'a Terms,
    spectra: Vec<Spectrum>,
    /// For each group, the effects on its shifted columns that its axes stand for.
    pub axes: Vec<Mat<f64>>,
    /// Along those.
    pub sds: Vec<Vec<f64>>,
    /// Their product, which times its transpose is the covariance.
    pub factors: Vec<Mat<f64>>,
}

impl Terms {
    /// Each orthonormal column has a weighted sum of squares of `square`.
    pub fn new(sums: &GroupSums, columns: &[Vec<Vec<usize>>], square: f64) -> Result<Self> {
        let mut terms = Vec::new();
        for (f, (group, of_group)) in sums.groups.iter().zip(columns).enumerate() {
            let (k, mut first) = (group.width(), 0);
            let gram = sum_blocks(&sums.pairs[f].products, k) * square.recip();
            for columns in of_group {
                let size = columns.len();
                // With the intercept among them, the shifted columns have the same span.
                let has_intercept = group.has_intercept && columns.contains(&0);
                let shift = |sign: f64| {
                    let own = |j: usize| if columns.contains(&j) { group.shift[j] } else { 0.0 };
                    Group::shifting(&Vec::from_iter((0..k).map(|j| sign * own(j))))
                };
                let chosen = Mat::from_fn(k, size, |i, j| f64::from(i == columns[j]));
                let start = if has_intercept { chosen.clone() } else { shift(1.0) * &chosen };
                let own = start.transpose() * &gram * &start;
                let factor = own.llt(Side::Lower).ok().filter(|factor| {
                    (0..size).all(|j| factor.L()[(j, j)].powi(2) > DEPENDENCE * own[(j, j)])
                });
                let factor = factor.ok_or(Refusal::DependentEffects { group: f })?;
                let whitening = inverse_root(factor.L());
                let shifted = start * &whitening;
                let basis = match has_intercept {
                    true => chosen.transpose() * shift(-1.0) * &shifted,
                    false => whitening,
                };
                terms.push(Term { group: f, columns: columns.clone(), first, shifted, basis });
                first += size;
            }
        }
        let space = Space { free: 0, sizes: terms.iter().map(|term| term.columns.len()).collect() };
        Ok(Self { terms, widths: sums.groups.iter().map(Group::width).collect(), space })
    }

    /// Every matrix is `variance` times the identity.
    pub fn spherical(&self, variance: f64) -> Vec<f64> {
        let matrix = |&size: &usize| pack(size, move |i, j| if i == j { variance } else { 0.0 });
        self.space.sizes.iter().flat_map(matrix).collect()
    }

    /// For each group and axis, how much the other terms' columns inflate its variance. A group
    /// with no intercept may have another group's beside it, so there the constant counts instead.
    ///
    /// Where that is large, as for `(year || g)`, effects can nearly cancel. The likelihood then
    /// has a second maximum, at variances so much larger than usual.
    pub fn inflations(&self, sums: &GroupSums, weight: f64) -> Vec<Vec<f64>> {
        let covariance = self.at(&self.spherical(0.0));
        let of_group = |(f, axes): (usize, &Mat<f64>)| {
            let (k, group) = (axes.nrows(), &sums.groups[f]);
            let gram = axes.transpose() * sum_blocks(&sums.pairs[f].products, k) * axes;
            let inverse = gram.llt(Side::Lower).map_or(Mat::zeros(k, k), |factor| factor.inverse());
            let width = sums.shift.len() + 1;
            let totals = Row::from_fn(k, |a| {
                group.with_fixed.iter().skip(a * width).step_by(k * width).sum::<f64>()
            }) * axes;
            let of_constant =
                |a: usize| (1.0 - totals[a].powi(2) / (weight * gram[(a, a)])).recip();
            let sizes = |a: usize| {
                [
                    inverse[(a, a)] * gram[(a, a)],
                    if group.has_intercept { 1.0 } else { of_constant(a) },
                ]
            };
            (0..k)
                .map(|a| {
                    sizes(a)
                        .into_iter()
                        .filter(|&size| size < DEPENDENCE.recip() / 10.0)
                        .fold(1.0, f64::max)
                })
                .collect()
        };
        covariance.axes.iter().enumerate().map(of_group).collect()
    }

    /// The variances that call for searches of their own, from the largest inflation downward. Among
    /// three columns, each pair may have a maximum too.
    pub fn inflated_starts(&self, sums: &GroupSums, fixed: &Fixed<'_>) -> Vec<f64> {
        let of_effects = self.inflations(sums, fixed.weight()).concat().into_iter();
        let most = of_effects.chain(between_levels(sums, fixed)).reduce(f64::max);
        successors(most, |last| Some(last / 300.0)).take_while(|&own| own > INFLATED).collect()
    }

    /// Each matrix is zero, or else of rank one with any direction and a wide range of sizes.
    pub fn scattered(&self, random: &mut Random) -> Vec<f64> {
        let matrix = |&size: &usize| {
            let sd = [0.0, 0.3, 1.0, 3.0][random.random_range(0..4)];
            let root = standard_normals(size, sd, random);
            pack(size, move |i, j| root[i] * root[j])
        };
        self.space.sizes.iter().flat_map(matrix).collect()
    }

    pub fn zeros(&self) -> Vec<Mat<f64>> {
        self.widths.iter().map(|&k| Mat::zeros(k, k)).collect()
    }

    pub fn at(&self, point: &[f64]) -> Covariance<'_> {
        let (spectra, mut axes) = (self.space.spectra(point), self.zeros());
        let mut sds = vec![Vec::new(); axes.len()];
        for (term, spectrum) in self.terms.iter().zip(&spectra) {
            let own = axes[term.group].subcols_mut(term.first, term.columns.len());
            { own }.copy_from(&term.shifted * &spectrum.vectors);
            sds[term.group].extend(spectrum.values.iter().map(|one| one.sqrt().max(VANISHING)));
        }
        let factor = |(axes, sds): (&Mat<f64>, &Vec<f64>)| {
            Mat::from_fn(sds.len(), sds.len(), |i, j| axes[(i, j)] * sds[j])
        };
        let factors = axes.iter().zip(&sds).map(factor).collect();
        Covariance { terms: self, spectra, axes, sds, factors }
    }

    /// For each group, a factor of the covariance on the user's columns, times `unit`.
    pub fn factors(&self, point: &[f64], unit: f64) -> Vec<Mat<f64>> {
        let mut factors = self.zeros();
        for (term, spectrum) in self.terms.iter().zip(self.space.spectra(point)) {
            let axes = &term.basis * &spectrum.vectors;
            for (i, &row) in term.columns.iter().enumerate() {
                for (j, value) in spectrum.values.iter().enumerate() {
                    factors[term.group][(row, term.first + j)] = axes[(i, j)] * value.sqrt() * unit;
                }
            }
        }
        factors
    }

    /// The inverse of that.
    pub fn point(&self, factors: &[Mat<f64>], unit: f64) -> Vec<f64> {
        let mut point = Vec::new();
        for term in &self.terms {
            let (size, factor) = (term.columns.len(), &factors[term.group]);
            let own =
                Mat::from_fn(size, size, |i, j| factor[(term.columns[i], term.first + j)] / unit);
            let root = term.basis.partial_piv_lu().solve(own);
            point.extend(pack(size, |i, j| root.row(i) * root.row(j).transpose()));
        }
        point
    }

    /// The profile intervals of a group's sds, in `unit`. The criterion's last matrices are these.
    pub fn intervals(
        &self,
        criterion: &mut dyn Criterion,
        point: &[f64],
        (group, unit): (usize, f64),
        level: f64,
        job: &Job,
    ) -> Result<Vec<[f64; 2]>> {
        let first = criterion.space().sizes.len() - self.terms.len();
        let mut ends = vec![[0.0; 2]; self.widths[group]];
        job.begin("profiling", 0);
        for (matrix, term) in (first..).zip(&self.terms).filter(|(_, term)| term.group == group) {
            for (row, &column) in term.basis.row_iter().zip(&term.columns) {
                let found =
                    profile_interval(criterion, point, (matrix, row.transpose()), level, job)?;
                ends[column] = found.map(|end| end * unit);
            }
        }
        Ok(ends)
    }

    /// For each group, the mean square of its effects on the rows, in the point's units.
    pub fn mean_squares(&self, point: &[f64]) -> Vec<f64> {
        let mut squares = vec![0.0; self.widths.len()];
        for (term, spectrum) in self.terms.iter().zip(self.space.spectra(point)) {
            squares[term.group] += spectrum.values.iter().sum::<f64>();
        }
        squares
    }
}

/// For combinations of the predictors that vary only a little within a group's levels, their whole
/// variance over that. Large intercepts can cancel the rest, which frees the slope within levels.
fn between_levels(sums: &GroupSums, fixed: &Fixed<'_>) -> Vec<f64> {
    let (rank, mut found) = (fixed.rank(), Vec::new());
    let tables = sums.times(&about(&fixed.basis, &fixed.origin, &sums.shift[..fixed.origin.len()]));
    for ((group, pair), products) in sums.groups.iter().zip(&sums.pairs).zip(&tables) {
        if rank > usize::from(fixed.intercept) && group.has_intercept {
            let k = group.width();
            let root = |level: usize| pair.products[level * k * k].max(f64::MIN_POSITIVE).sqrt();
            let means = Mat::from_fn(group.levels, rank, |level, j| {
                products[level * k * rank + j] / root(level)
            });
            let shares = (means.transpose() * &means).self_adjoint_eigenvalues(Side::Lower);
            found.extend(shares.into_iter().flatten().map(|share| (1.0 - share).recip()));
        }
    }
    found.retain(|ratio| MOSTLY_BETWEEN.contains(ratio));
    found
}

impl Covariance<'_> {
    /// From derivatives by each group's covariance along its axes, those by the point.
    pub fn gradient(&self, slopes: &[Mat<f64>]) -> Vec<f64> {
        let mut gradient = Vec::new();
        for (term, spectrum) in self.terms.terms.iter().zip(&self.spectra) {
            let (size, vectors) = (term.columns.len(), &spectrum.vectors);
            let own = slopes[term.group].submatrix(term.first, term.first, size, size);
            let turned = vectors * own * vectors.transpose();
            gradient.extend(pack(size, |i, j| turned[(i, j)]));
        }
        gradient
    }

    /// For each of the point's numbers, its group and its change of that group's covariance.
    fn changes(&self) -> Vec<(usize, Vec<f64>)> {
        let mut changes = Vec::new();
        for (term, Spectrum { vectors, .. }) in self.terms.terms.iter().zip(&self.spectra) {
            let (k, size) = (self.terms.widths[term.group], term.columns.len());
            for (i, j) in lower(size) {
                let factor = if i == j { 0.5 } else { std::f64::consts::FRAC_1_SQRT_2 };
                let mut change = vec![0.0; k * k];
                for (a, b) in (0..size).flat_map(|a| (0..size).map(move |b| (a, b))) {
                    change[(term.first + a) * k + term.first + b] = factor
                        * (vectors[(i, a)] * vectors[(j, b)] + vectors[(j, a)] * vectors[(i, b)]);
                }
                changes.push((term.group, change));
            }
        }
        changes
    }

    /// Fisher's information, given the blocks of `Z' V^-1 Z` in each pair's cells, along the axes.
    /// It leaves out levels that share no row. For a single group, or with no variance, it is exact.
    pub fn information(&self, sums: &GroupSums, precisions: &[Vec<f64>]) -> Mat<f64> {
        let changes = self.changes();
        let mut information = Mat::zeros(changes.len(), changes.len());
        for (pair, blocks) in sums.pairs.iter().zip(precisions) {
            let [k, l] = pair.groups.map(|f| self.terms.widths[f]);
            let size = k * l;
            let mut squares = vec![0.0; size * size];
            sized!(k, l => {
                let squares = &mut squares[..k * l * k * l];
                for block in blocks.chunks_exact(k * l) {
                    for i in 0..k * l {
                        (0..k * l).for_each(|j| squares[i * k * l + j] += block[i] * block[j]);
                    }
                }
            });
            let of_group = |f: usize| changes.iter().enumerate().filter(move |(_, one)| one.0 == f);
            for (p, (_, left)) in of_group(pair.groups[0]) {
                let mut half = vec![0.0; l * l];
                for (ab, &entry) in left.iter().enumerate().filter(|(_, entry)| **entry != 0.0) {
                    let from = &squares[ab / k * l * size + ab % k * l..];
                    (0..l * l).for_each(|cd| half[cd] += entry * from[cd / l * size + cd % l]);
                }
                for (q, (_, right)) in of_group(pair.groups[1]) {
                    let entry = 0.5 * crate::numeric::dot(&half, right);
                    (information[(p, q)], information[(q, p)]) = (entry, entry);
                }
            }
        }
        information
    }
}
