//! The family's auxiliaries and the groups' covariances, from variables that have no bounds.
//!
//! The variables are those of the auxiliaries, and then for each group those of its sds and of its
//! correlations. The last are the inverse hyperbolic tangents of partial correlations, which are
//! independent under the prior of Lewandowski, Kurowicka and Joe (2009).

use std::f64::consts::LN_2;
use std::ops::Range;

use faer::{Mat, Side};
use rand::RngExt;

use crate::constraint::Constraint;
use crate::error::Result;
use crate::mixed::blocks::{by_rows, inverse_root, sum_blocks, total};
use crate::mixed::covariance::{Term, Terms};
use crate::mixed::{Fixed, Group, GroupSums};
use crate::model::{Parameter, Prior};
use crate::numeric::dot;
use crate::numeric::special::log_beta;
use crate::runtime::Random;

/// A level's effects are `basis` times some whose sds and correlations have these priors.
#[derive(Clone)]
pub struct GroupPrior {
    pub basis: Mat<f64>,
    pub sds: Vec<Prior>,
    /// Sets of columns whose effects are correlated.
    pub terms: Vec<Vec<usize>>,
    /// The shape of the LKJ prior.
    pub eta: f64,
}

pub struct Variances {
    pub auxiliaries: Vec<Parameter>,
    pub groups: Vec<Covariance>,
    pub dimension: usize,
    /// See [`Terms::inflated_starts`].
    inflated: Vec<f64>,
    /// Of the linear predictor.
    unit: f64,
}

pub struct Covariance {
    pub k: usize,
    pub variables: Range<usize>,
    pub sds: Vec<Parameter>,
    partials: Vec<Partial>,
    basis: Vec<f64>,
    /// Takes the user's effects to those of the sums' shifted columns, in the model's unit.
    shifting: Vec<f64>,
    /// That times the basis, and its own inverse.
    shifted: Vec<f64>,
    pub restoring: Vec<f64>,
    /// Roots of two covariances under which each column moves the linear predictor by one:
    /// once it is orthogonal to its term's others, and as it is.
    typical: [Mat<f64>; 2],
}

/// A partial correlation of two columns. It is a Beta of two equal shapes, stretched.
struct Partial {
    row: usize,
    column: usize,
    shape: f64,
}

/// What some variables stand for.
#[derive(Clone)]
pub struct Values {
    pub auxiliaries: Vec<f64>,
    /// For each group, a root of the covariance that the priors describe.
    roots: Vec<Vec<f64>>,
    /// The same for the shifted columns.
    pub factors: Vec<Vec<f64>>,
    pub log_prior: f64,
    /// Its derivatives by the variables.
    slopes: Vec<f64>,
}

/// Its variable takes away any bounds.
pub fn parameter(prior: Prior) -> Parameter {
    let constraint = match (prior.low, prior.high) {
        (f64::NEG_INFINITY, f64::INFINITY) => Constraint::Free,
        (0.0, f64::INFINITY) => Constraint::Positive,
        (low, high) => Constraint::Between { low, high },
    };
    Parameter { prior, unit: 1.0, constraint }
}

fn positive(prior: &Prior) -> Parameter {
    parameter(prior.within(0.0, f64::INFINITY))
}

fn free(parameters: &[Parameter]) -> impl Iterator<Item = (usize, &Parameter)> {
    parameters.iter().enumerate().filter(|(_, own)| !own.prior.is_known())
}

fn partials(terms: &[Vec<usize>], eta: f64) -> Vec<Partial> {
    let mut found = Vec::new();
    for term in terms {
        for (i, &row) in term.iter().enumerate() {
            found.extend(term[..i].iter().enumerate().map(|(j, &column)| Partial {
                row,
                column,
                shape: eta + 0.5 * (term.len() - 2 - j) as f64,
            }));
        }
    }
    found
}

impl Partial {
    /// Moves a share of what is left on its row's diagonal to its column.
    fn rotate(&self, root: &mut [f64], k: usize, correlation: f64, complement: f64) {
        let row = &mut root[self.row * k..][..k];
        (row[self.column], row[self.row]) =
            (correlation * row[self.row], complement * row[self.row]);
    }
}

/// The Cholesky factor of a correlation matrix from the LKJ distribution.
pub fn draw_correlations(size: usize, eta: f64, random: &mut Random) -> Vec<f64> {
    let mut root = by_rows(Mat::<f64>::identity(size, size).as_ref());
    for partial in partials(&[Vec::from_iter(0..size)], eta) {
        let shares = rand_distr::Beta::new(partial.shape, partial.shape).expect("eta is positive");
        let share: f64 = random.sample(shares);
        partial.rotate(&mut root, size, 2.0 * share - 1.0, 2.0 * (share * (1.0 - share)).sqrt());
    }
    root
}

/// For each group, a unit triangular basis in which each term's columns are orthogonal, and the sd
/// at which each of those moves the linear predictor by one. That is wider if the group's
/// effects can cancel. `weight` is the rows' total.
pub fn orthogonal_bases(
    sums: &GroupSums,
    terms: &[Vec<Vec<usize>>],
    weight: f64,
) -> Result<Vec<(Mat<f64>, Vec<f64>)>> {
    let zeros = |group: &Group| (Mat::zeros(group.width(), group.width()), group.shift.clone());
    let mut found = Vec::from_iter(sums.groups.iter().map(zeros));
    let terms = Terms::new(sums, terms, weight)?;
    let inflations = terms.inflations(sums, weight);
    for Term { group, columns, basis, .. } in terms.terms {
        let inflation = inflations[group].iter().fold(1.0, |most: f64, &own| most.max(own));
        for (j, &column) in columns.iter().enumerate() {
            (0..=j)
                .for_each(|i| found[group].0[(columns[i], column)] = basis[(i, j)] / basis[(j, j)]);
            found[group].1[column] = basis[(j, j)] * inflation.sqrt();
        }
    }
    Ok(found)
}

/// See [`Covariance::typical`]. `gram` has the columns' mean products.
fn typical_roots(gram: &Mat<f64>, terms: &[Vec<usize>]) -> [Mat<f64>; 2] {
    let sd =
        |a: usize| Some(gram[(a, a)].sqrt().recip()).filter(|sd| sd.is_finite()).unwrap_or(1.0);
    let plain = Mat::from_fn(gram.nrows(), gram.nrows(), |a, b| if a == b { sd(a) } else { 0.0 });
    let mut orthogonal = plain.clone();
    for term in terms {
        // In reverse order, the inverse of a Cholesky factor is that of the inverse.
        let (reversed, size) = (Vec::from_iter(term.iter().rev().copied()), term.len());
        let Ok(factor) =
            Mat::from_fn(size, size, |i, j| gram[(reversed[i], reversed[j])]).llt(Side::Lower)
        else {
            continue;
        };
        let root = inverse_root(factor.L());
        for (i, &row) in reversed.iter().enumerate() {
            (i..size).for_each(|j| orthogonal[(row, reversed[j])] = root[(i, j)]);
        }
    }
    [orthogonal, plain]
}

fn multiply(left: &[f64], right: &[f64], k: usize, output: &mut [f64]) {
    for (row, output) in left.chunks_exact(k).zip(output.chunks_exact_mut(k)) {
        (0..k).for_each(|b| output[b] = total(k, |c| row[c] * right[c * k + b]));
    }
}

impl Covariance {
    /// Writes the factor for the shifted columns, from one for the user's.
    pub fn shift(&self, own: &[f64], factor: &mut [f64]) {
        multiply(&self.shifting, own, self.k, factor);
    }
}

impl Variances {
    pub fn new(
        auxiliaries: &[Prior],
        priors: &[GroupPrior],
        sums: &GroupSums,
        fixed: &Fixed<'_>,
        unit: f64,
    ) -> Self {
        let weight = fixed.weight();
        let auxiliaries = Vec::from_iter(auxiliaries.iter().map(positive));
        let (mut dimension, mut groups) = (free(&auxiliaries).count(), Vec::new());
        for ((prior, group), pair) in priors.iter().zip(&sums.groups).zip(&sums.pairs) {
            let (k, sds) = (group.width(), Vec::from_iter(prior.sds.iter().map(positive)));
            let (partials, start) = (partials(&prior.terms, prior.eta), dimension);
            dimension += free(&sds).count() + partials.len();
            let shifted = Group::shifting(&group.shift) * &prior.basis;
            let gram = shifted.transpose() * sum_blocks(&pair.products, k) * &shifted / weight;
            let typical = typical_roots(&gram, &prior.terms);
            let back = Vec::from_iter(group.shift.iter().map(|shift| -shift));
            groups.push(Covariance {
                k,
                variables: start..dimension,
                sds,
                partials,
                basis: by_rows(prior.basis.as_ref()),
                shifting: by_rows((Group::shifting(&group.shift) / unit).as_ref()),
                shifted: by_rows((shifted / unit).as_ref()),
                restoring: by_rows((Group::shifting(&back) * unit).as_ref()),
                typical,
            });
        }
        let terms = Vec::from_iter(priors.iter().map(|prior| prior.terms.clone()));
        let inflated = Terms::new(sums, &terms, weight)
            .map_or(Vec::new(), |terms| terms.inflated_starts(sums, fixed));
        Self { auxiliaries, groups, dimension, inflated, unit }
    }

    /// Variables for some auxiliaries, and for effects that move the linear predictor by `share` of
    /// its unit. The first has them independent on orthogonal columns. If the priors describe
    /// columns that are far from those, such as calendar years, they may have a mode of their own.
    /// So may effects that can cancel.
    pub fn starts(&self, auxiliaries: &[f64], share: f64) -> Vec<Vec<f64>> {
        let shares = [share].into_iter().chain(self.inflated.iter().map(|own| share * own.sqrt()));
        shares.flat_map(|share| self.of_size(auxiliaries, share * self.unit)).collect()
    }

    fn of_size(&self, auxiliaries: &[f64], size: f64) -> Vec<Vec<f64>> {
        let near = |own: &Parameter, value: f64| match own.variable(value) {
            variable if variable.is_finite() => variable,
            _ if own.prior.high.is_finite() => 0.0,
            _ => own.variable(2.0 * own.prior.low),
        };
        let mut first =
            Vec::from_iter(free(&self.auxiliaries).map(|(j, own)| near(own, auxiliaries[j])));
        let (mut second, mut are_apart) = (first.clone(), false);
        for Covariance { k, sds, partials, typical: [orthogonal, plain], .. } in &self.groups {
            first.extend(free(sds).map(|(a, own)| near(own, size * orthogonal.row(a).norm_l2())));
            second.extend(free(sds).map(|(a, own)| near(own, size * plain[(a, a)])));
            for &Partial { row, column, .. } in partials {
                let variable = (orthogonal[(row, column)]
                    / orthogonal.get(row, column + 1..*k).norm_l2())
                .asinh();
                are_apart |= variable.abs() > 2.0;
                first.push(variable);
                second.push(0.0);
            }
        }
        if are_apart { vec![first, second] } else { vec![first] }
    }

    pub fn at(&self, variables: &[f64]) -> Values {
        let roots = Vec::from_iter(self.groups.iter().map(|group| vec![0.0; group.k * group.k]));
        let (auxiliaries, slopes) = (vec![0.0; self.auxiliaries.len()], variables.to_vec());
        let mut values =
            Values { auxiliaries, factors: roots.clone(), roots, log_prior: 0.0, slopes };
        self.apply(variables, &mut values);
        values
    }

    pub fn apply(&self, variables: &[f64], values: &mut Values) {
        let Values { auxiliaries, roots, factors, log_prior, slopes } = values;
        let mut each = variables.iter().zip(slopes);
        let mut take = |value_and_penalty: &dyn Fn(f64) -> (f64, [f64; 2])| {
            let (&variable, slope) = each.next().expect("each has a variable");
            let (value, penalty) = value_and_penalty(variable);
            *slope = -penalty[1];
            (value, penalty[0])
        };
        let of = |own: &Parameter, variable: f64| {
            (own.value(variable)[0], own.sampling_penalty(variable))
        };
        *log_prior = 0.0;
        for (value, own) in auxiliaries.iter_mut().zip(&self.auxiliaries) {
            let found = if own.prior.is_known() {
                (own.prior.low, 0.0)
            } else {
                take(&|variable| of(own, variable))
            };
            (*value, *log_prior) = (found.0, *log_prior - found.1);
        }
        for ((group, root), factor) in self.groups.iter().zip(roots).zip(factors) {
            root.fill(0.0);
            for (a, own) in group.sds.iter().enumerate() {
                let found = if own.prior.is_known() {
                    (own.prior.low, 0.0)
                } else {
                    take(&|variable| of(own, variable))
                };
                (root[a * group.k + a], *log_prior) = (found.0, *log_prior - found.1);
            }
            for partial in &group.partials {
                let (variable, _) =
                    take(&|variable| (variable, [0.0, 2.0 * partial.shape * variable.tanh()]));
                let complement = variable.cosh().recip();
                *log_prior += 2.0 * partial.shape * complement.ln();
                partial.rotate(root, group.k, variable.tanh(), complement);
            }
            multiply(&group.shifted, root, group.k, factor);
        }
    }

    /// The gradient by the variables with the priors', from the derivatives by the auxiliaries'
    /// logarithms and by the factors.
    pub fn pull_back(
        &self,
        (variables, values): (&[f64], &Values),
        (by_logs, by_factors): (&[f64], &[Vec<f64>]),
        gradient: &mut [f64],
    ) {
        gradient.copy_from_slice(&values.slopes);
        let of_log = |own: &Parameter, variable: f64| match own.constraint {
            Constraint::Positive => 1.0,
            _ => own.value(variable)[1] / own.value(variable)[0],
        };
        for (place, (j, own)) in free(&self.auxiliaries).enumerate() {
            gradient[place] += by_logs[j] * of_log(own, variables[place]);
        }
        for ((group, root), by_factor) in self.groups.iter().zip(&values.roots).zip(by_factors) {
            let k = group.k;
            let by_root =
                |a: usize, b: usize| total(k, |c| group.shifted[c * k + a] * by_factor[c * k + b]);
            for (place, (a, own)) in group.variables.clone().zip(free(&group.sds)) {
                gradient[place] +=
                    total(k, |b| by_root(a, b) * root[a * k + b]) * of_log(own, variables[place]);
            }
            // From a row's end, `later` sums what each partial correlation shrinks.
            let (mut row, mut later, mut left) = (usize::MAX, 0.0, 0.0);
            for (place, partial) in group.variables.clone().rev().zip(group.partials.iter().rev()) {
                if partial.row != row {
                    row = partial.row;
                    (later, left) = (by_root(row, row) * root[row * k + row], root[row * k + row]);
                }
                let (variable, slope) = (variables[place], by_root(row, partial.column));
                gradient[place] += slope * left / variable.cosh() - variable.tanh() * later;
                (later, left) =
                    (later + slope * root[row * k + partial.column], left * variable.cosh());
            }
        }
    }

    /// What the correlations' log prior lacks.
    pub fn log_constant(&self) -> f64 {
        let partials = self.groups.iter().flat_map(|group| &group.partials);
        -partials
            .map(|one| log_beta(one.shape, one.shape) + (2.0 * one.shape - 1.0) * LN_2)
            .sum::<f64>()
    }

    /// Writes a group's factor for the user's own columns.
    pub fn own_factor(&self, group: usize, values: &Values, factor: &mut [f64]) {
        multiply(&self.groups[group].basis, &values.roots[group], self.groups[group].k, factor);
    }

    /// Appends a parameter for each variable: auxiliaries, sds and correlations.
    pub fn report(&self, values: &Values, table: &mut Vec<f64>) {
        table.extend(free(&self.auxiliaries).map(|(j, _)| values.auxiliaries[j]));
        for (f, group) in self.groups.iter().enumerate() {
            let (k, mut factor) = (group.k, vec![0.0; group.k * group.k]);
            self.own_factor(f, values, &mut factor);
            let mut sds = free(&group.sds).map(|(a, _)| a).peekable();
            for (a, row) in factor.chunks_exact_mut(k).enumerate() {
                let largest =
                    row.iter().fold(f64::MIN_POSITIVE, |most, entry| entry.abs().max(most));
                let sd = largest * total(k, |b| (row[b] / largest).powi(2)).sqrt();
                row.iter_mut().for_each(|entry| *entry /= sd);
                table.extend(sds.next_if_eq(&a).map(|_| sd));
            }
            let correlation =
                |one: &Partial| dot(&factor[one.row * k..][..k], &factor[one.column * k..][..k]);
            table.extend(group.partials.iter().map(|one| correlation(one).clamp(-1.0, 1.0)));
        }
    }
}
