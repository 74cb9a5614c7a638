//! What levels add to rows: a known level its effects, and any other a draw from the population.

use faer::Mat;
use rand::SeedableRng;
use rand::seq::SliceRandom;

use super::blocks::{by_rows, total};
use crate::data::{GroupRows, Matrix};
use crate::error::Result;
use crate::family::Choice;
use crate::family::{Given, Values, WIDTH, component, padded};
use crate::numeric::dot;
use crate::numeric::special::normal_quantile;
use crate::runtime::blocks_of;
use crate::runtime::{Job, Random, standard_normals};
use std::array::from_fn;

/// Writes the sum of each row's known effects. If any row has an unseen level, it returns the sds
/// of those.
pub fn group_effects(
    groups: &[GroupRows<'_>],
    (effects, factors): (&[&[f64]], &[Mat<f64>]),
    known: &mut [f64],
    job: &Job,
) -> Result<Option<Vec<f64>>> {
    job.fill(known, |span, values| {
        groups
            .iter()
            .zip(effects)
            .for_each(|(group, own)| group.add_effects(own, span.start, values));
        Ok(())
    })?;
    if groups.iter().all(|group| group.codes.iter().fold(0, |bits, code| bits | code) >= 0) {
        return Ok(None);
    }
    let mut sds = vec![0.0; known.len()];
    job.fill(&mut sds, |span, variances| {
        for (group, factor) in groups.iter().zip(factors) {
            let mut z = vec![0.0; group.width()];
            for (row, variance) in
                span.clone().zip(&mut *variances).filter(|(row, _)| group.codes[*row] < 0)
            {
                group.row(row, &mut z);
                *variance += total(z.len(), |a| dot(&z, factor.col_as_slice(a)).powi(2));
            }
        }
        variances.iter_mut().for_each(|variance| *variance = variance.sqrt());
        Ok(())
    })?;
    Ok(Some(sds))
}

/// Levels' effects from standard Normals, under a factor of `k` columns that is stored by rows.
fn correlate(factor: &[f64], k: usize, normals: &[f64], effects: &mut [f64]) {
    let found =
        normals.chunks_exact(k).flat_map(|own| factor.chunks_exact(k).map(|row| dot(row, own)));
    effects.iter_mut().zip(found).for_each(|(to, effect)| *to = effect);
}

/// Fills draws by levels by `k` columns with fresh effects, under each draw's own factor. A single
/// level's Normals are a Latin hypercube over the draws, which makes its averages more accurate.
pub fn draw_effects(
    (factors, k): (&[f64], usize),
    seed: u64,
    table: &mut [f64],
    job: &Job,
) -> Result<()> {
    let count = factors.len() / (k * k);
    let (size, mut random) = (table.len() / count.max(1), Random::seed_from_u64(seed));
    let mut scores = Vec::new();
    for _ in 0..if size == k { k } else { 0 } {
        let score = |draw: usize| normal_quantile((draw as f64 + 0.5) / count as f64);
        scores.push(Vec::from_iter((0..count).map(score)));
        scores.iter_mut().last().expect("it was just added").shuffle(&mut random);
    }
    job.each(&mut Vec::from_iter(table.chunks_mut(size.max(1))), |draw, effects| {
        // Whatever else is drawn may have the same seed.
        let mut random = Random::seed_from_u64(!seed.wrapping_add(draw as u64));
        let normals = match size == k {
            true => scores.iter().map(|column| column[draw]).collect(),
            false => standard_normals(size, 1.0, &mut random),
        };
        correlate(&factors[draw * k * k..][..k * k], k, &normals, effects);
        Ok(())
    })
}

/// Data sets in which each level of `groups` is drawn afresh.
pub struct Simulation<'a> {
    pub choice: Choice,
    pub auxiliaries: &'a [f64],
    /// The rest of the linear predictor: one row for all the data sets, or one for each.
    pub linear: Matrix<'a>,
    pub groups: &'a [GroupRows<'a>],
    pub factors: &'a [Mat<f64>],
    pub trials: Option<Matrix<'a>>,
    /// Multiplies the noise, under an identity link.
    pub noise: Option<Matrix<'a>>,
    /// If not, they are of mean responses.
    pub is_observed: bool,
    /// With classes, the one whose probability is each row's mean response.
    pub classes: Option<Matrix<'a>>,
}

impl Simulation<'_> {
    /// Fills a table of data sets by rows. Each has a random stream of its own.
    pub fn run(&self, seed: u64, table: &mut [f64], job: &Job) -> Result<()> {
        let (rows, link) = (self.linear.columns(), self.choice.link());
        let family = component(self.choice, self.auxiliaries);
        let column = |values: Option<Matrix<'_>>| {
            Vec::from_iter((0..rows).map(|row| values.map_or(1.0, |values| values.get(row, 0))))
        };
        let [classes, trials, noise] = [self.classes, self.trials, self.noise].map(column);
        job.begin("simulating", table.len() / rows.max(1));
        job.each(&mut Vec::from_iter(table.chunks_mut(rows.max(1))), |draw, values| {
            // The errors that come with `linear` may have the same seed.
            let mut random = Random::seed_from_u64(!seed.wrapping_add(draw as u64));
            let own = draw.min(self.linear.rows() - 1);
            (0..rows).for_each(|row| values[row] = self.linear.get(own, row));
            for (group, factor) in self.groups.iter().zip(self.factors) {
                let (k, factor) = (group.width(), by_rows(factor.as_ref()));
                let normals = standard_normals(group.levels * k, 1.0, &mut random);
                let mut effects = vec![0.0; normals.len()];
                correlate(&factor, k, &normals, &mut effects);
                group.add_effects(&effects, 0, values);
            }
            for (some, values) in blocks_of(0..rows, WIDTH).zip(values.chunks_mut(WIDTH)) {
                let [y, trials, noise] =
                    [&classes, &trials, &noise].map(|all| padded(&all[some.clone()]));
                let linear = padded(values);
                let given = Given { y: &y, trials: &trials, ..Given::at(&linear) };
                let found: Values = if !self.is_observed {
                    let means = family.means(given);
                    from_fn(|k| trials[k] * means[k])
                } else if link.is_identity() {
                    let errors = family.draw(Given::at(&[0.0; WIDTH]), some.len(), &mut random);
                    from_fn(|k| linear[k] + noise[k] * errors[k])
                } else {
                    family.draw(given, some.len(), &mut random)
                };
                values.copy_from_slice(&found[..some.len()]);
            }
            job.advance(1);
            Ok(())
        })
    }
}
