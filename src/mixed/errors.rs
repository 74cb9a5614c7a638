//! The uncertainty of linear predictors, from the coefficients and the effects together.
//!
//! Given the variances, those are jointly Normal. Satterthwaite's degrees of freedom allow for the
//! variances' own errors, by how a predictor's variance changes with them.

use std::sync::OnceLock;

use faer::Mat;
use rand::SeedableRng;

use super::blocks::{sized, total};
use super::fixed::about;
use super::search::{Criterion, Metric, Wanted, curvature};
use super::sums::{Group, GroupRows, GroupSums};
use super::system::System;
use super::{Estimate, Linear};
use crate::data::{DesignBlock, Predictors};
use crate::error::{Error, Result};
use crate::numeric::{Runs, dot};
use crate::runtime::{Job, Random, blocks, blocks_of, standard_normals};

pub struct Errors {
    estimate: Estimate,
    /// Of the noise, if the sums' weights leave it out.
    has_sigma: bool,
    conditional: OnceLock<Conditional>,
    neighbours: OnceLock<Neighbours>,
}

/// Estimates a short step apart, along each axis of the variances.
struct Neighbours {
    estimates: Vec<[Estimate; 2]>,
    /// Takes the changes over those steps to independent standard errors of what changed.
    root: Mat<f64>,
}

/// The joint distribution at one estimate.
struct Conditional {
    /// Its factors are relative to `sigma`, and for the shifted columns.
    system: System,
    sigma: f64,
    shifts: Vec<Vec<f64>>,
    /// The coefficients' errors are this times standard Normals.
    root: Mat<f64>,
    origin: Vec<f64>,
    /// For each effect, how it moves against those Normals.
    coupling: Vec<f64>,
    factors: Vec<Mat<f64>>,
}

/// Some new rows.
#[derive(Clone, Copy)]
pub struct NewRows<'a> {
    pub x: Predictors<'a>,
    pub groups: &'a [GroupRows<'a>],
}

impl Conditional {
    fn new(
        mut system: System,
        sums: &GroupSums,
        estimate: &Estimate,
        has_sigma: bool,
        job: &Job,
    ) -> Result<Self> {
        let Estimate { origin, root, factors, auxiliaries } = estimate.clone();
        let sigma = if has_sigma { auxiliaries[0] } else { 1.0 };
        let shifts = Vec::from_iter(sums.groups.iter().map(|group| group.shift.clone()));
        let relative =
            shifts.iter().zip(&factors).map(|(shift, own)| Group::shifting(shift) * own / sigma);
        if !system.factorise(sums, &Vec::from_iter(relative), job)? {
            return Err(Error::NotFinite);
        }
        system.factor.invert(job)?;
        let lines = about(&root, &origin, &sums.shift[..origin.len()]);
        let mut coupling = system.gather(&sums.times(&lines), root.ncols());
        system.factor.solve(&mut coupling, root.ncols());
        Ok(Self { system, sigma, shifts, root, origin, coupling, factors })
    }

    /// Writes a row's coefficients on the effects of its known levels, and returns the variance of
    /// its other levels' effects.
    #[inline(always)]
    fn on_effects(
        &self,
        groups: &[GroupRows<'_>],
        row: usize,
        z: &mut Vec<f64>,
        found: &mut Vec<(usize, f64)>,
    ) -> f64 {
        let mut unseen = 0.0;
        found.clear();
        for (f, group) in groups.iter().enumerate() {
            let k = group.width();
            z.resize(k, 0.0);
            group.row(row, z);
            let Ok(level) = u32::try_from(group.codes[row]) else {
                unseen += total(k, |a| dot(z, self.factors[f].col_as_slice(a)).powi(2));
                continue;
            };
            let (position, factor) =
                (self.system.pattern().position(f, level), &self.system.factors[f]);
            sized!(k => for a in 0..k {
                let value = total(k, |c| (z[c] - self.shifts[f][c]) * factor[(c, a)]);
                found.push((position + a, value));
            });
        }
        unseen
    }

    /// Calls `visit` with each row, its coefficients on the Normals and on the effects, and the
    /// variance of its unseen levels.
    fn for_each(
        &self,
        NewRows { x, groups }: NewRows<'_>,
        rows: std::ops::Range<usize>,
        job: &Job,
        mut visit: impl FnMut(usize, &[f64], &[(usize, f64)], f64),
    ) -> Result<()> {
        let (rank, shift) = (self.root.ncols(), x.shift_near(&self.origin));
        let (lines, mut design) = (
            about(&self.root, &self.origin, &shift),
            DesignBlock::new(x, &shift, x.block_rows(), 0),
        );
        let (mut z, mut on_effects, mut on_normals) = (Vec::new(), Vec::new(), vec![0.0; rank]);
        let mut columns = vec![[0.0; crate::runtime::BLOCK_ROWS]; rank];
        for range in blocks_of(rows, x.block_rows()) {
            design.read(range.clone());
            for (j, column) in columns.iter_mut().enumerate() {
                design.combine(column, lines[(0, j)], &lines.col_as_slice(j)[1..], Runs::NONE);
            }
            for (place, row) in range.enumerate() {
                job.check()?;
                let unseen = self.on_effects(groups, row, &mut z, &mut on_effects);
                on_normals.iter_mut().zip(&columns).for_each(|(to, column)| *to = column[place]);
                for &(position, value) in &on_effects {
                    let coupled = on_normals.iter_mut().zip(&self.coupling[position * rank..]);
                    coupled.for_each(|(to, coupling)| *to -= value * coupling);
                }
                visit(row, &on_normals, &on_effects, unseen);
            }
        }
        Ok(())
    }

    fn variances(&self, rows: NewRows<'_>, noise: Option<&[f64]>, job: &Job) -> Result<Vec<f64>> {
        let mut variances = vec![0.0; rows.x.rows()];
        job.fill(&mut variances, |span, output| {
            self.for_each(rows, span.clone(), job, |row, on_normals, on_effects, unseen| {
                let relative = self.system.factor.quadratic_form(on_effects)
                    + noise.map_or(0.0, |noise| noise[row].powi(2));
                output[row - span.start] =
                    dot(on_normals, on_normals) + unseen + relative * self.sigma.powi(2);
            })
        })?;
        Ok(variances)
    }
}

fn cached<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}

impl Errors {
    pub fn new(estimate: Estimate, has_sigma: bool) -> Self {
        Self { estimate, has_sigma, conditional: OnceLock::new(), neighbours: OnceLock::new() }
    }

    fn conditional(&self, sums: &GroupSums, job: &Job) -> Result<&Conditional> {
        cached(&self.conditional, || {
            Conditional::new(System::new(sums, job)?, sums, &self.estimate, self.has_sigma, job)
        })
    }

    pub fn has_freedom(&self) -> bool {
        self.neighbours.get().is_some()
    }

    /// Until this is called, degrees of freedom are infinite.
    pub fn find_freedom(&self, mut linear: Linear<'_>, job: &Job) -> Result<()> {
        let (point, wanted) =
            (linear.model.point(&self.estimate), Wanted { information: true, error: 0.0 });
        let found = linear.evaluate(&point, wanted, job)?.ok_or(Error::NotFinite)?;
        let minimum = (&point[..], &found.gradient[..], &Metric::near(&found.information));
        // Central differences keep more digits, for twice the work.
        let least = if linear.system.pattern().cost < 1 << 16 { 3e-4 } else { 1e-5 };
        let steps =
            (linear.model.rounding(&point).sqrt().clamp(least, 0.1), linear.system.is_small());
        let errors = curvature(&linear, minimum, steps, Linear::estimate, job)?;
        let (estimates, distances): (Vec<_>, Vec<f64>) = errors.observed.into_iter().unzip();
        let root = Mat::from_fn(distances.len(), distances.len(), |i, j| {
            errors.root[(i, j)] / distances[i]
        });
        self.neighbours.get_or_init(|| Neighbours { estimates, root });
        Ok(())
    }

    /// Of the `variances` that a function gives for the estimate.
    fn satterthwaite(
        &self,
        variances: &[f64],
        of: impl Fn(&Estimate) -> Result<Vec<f64>>,
    ) -> Result<Vec<f64>> {
        let Some(Neighbours { estimates, root }) = self.neighbours.get() else {
            return Ok(vec![f64::INFINITY; variances.len()]);
        };
        let (mut changes, mut last) = (Vec::new(), (None, Vec::new()));
        for [above, below] in estimates {
            // Forward differences all start from one estimate.
            if last.0 != Some((&below.factors, &below.auxiliaries)) {
                last = (Some((&below.factors, &below.auxiliaries)), of(below)?);
            }
            changes.push(crate::numeric::difference(&of(above)?, &last.1));
        }
        let mut freedom = vec![f64::INFINITY; variances.len()];
        for rows in blocks(0..variances.len()) {
            let errors = Mat::from_fn(rows.len(), changes.len(), |row, i| {
                changes[i][rows.start + row] / variances[rows.start + row]
            }) * root;
            let mut squares = vec![0.0; rows.len()];
            for j in 0..changes.len() {
                squares.iter_mut().zip(errors.col_as_slice(j)).for_each(|(sum, e)| *sum += e * e);
            }
            for (row, square) in rows.zip(squares).filter(|&(row, _)| variances[row] > 0.0) {
                freedom[row] = 2.0 / square;
            }
        }
        Ok(freedom)
    }

    /// Of contrasts of the intercept and the coefficients, which are rows.
    pub fn freedom(&self, contrasts: &Mat<f64>) -> Result<Vec<f64>> {
        let of = |Estimate { origin, root, .. }: &Estimate| {
            let errors = contrasts * about(root, origin, &vec![0.0; origin.len()]);
            Ok(Vec::from_iter(errors.row_iter().map(|row| row.squared_norm_l2())))
        };
        self.satterthwaite(&of(&self.estimate)?, of)
    }

    /// Each row's variance, with any multiple of sigma as `noise`, and its degrees of freedom.
    pub fn variances(
        &self,
        sums: &GroupSums,
        rows: NewRows<'_>,
        noise: Option<&[f64]>,
        job: &Job,
    ) -> Result<[Vec<f64>; 2]> {
        let own = self.conditional(sums, job)?;
        let variances = own.variances(rows, noise, job)?;
        let freedom = self.satterthwaite(&variances, |estimate| {
            Conditional::new(own.system.clone(), sums, estimate, self.has_sigma, job)?
                .variances(rows, noise, job)
        })?;
        Ok([variances, freedom])
    }

    /// Fills a table of draws by rows with their joint errors. Unseen levels add nothing.
    pub fn draw(
        &self,
        sums: &GroupSums,
        rows: NewRows<'_>,
        seed: u64,
        output: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        let (own, count) = (self.conditional(sums, job)?, rows.x.rows());
        let (size, rank) = (own.system.pattern().size, own.root.ncols());
        let together = ((1 << 20) / size).clamp(1, 64);
        job.each(
            &mut Vec::from_iter(output.chunks_mut((together * count).max(1))),
            |index, part| {
                let draw = |draw: usize| {
                    let mut random =
                        Random::seed_from_u64(seed.wrapping_add((index * together + draw) as u64));
                    let mut effects = standard_normals(size, own.sigma, &mut random);
                    own.system.factor.correlate(&mut effects);
                    (standard_normals(rank, 1.0, &mut random), effects)
                };
                let draws = Vec::from_iter((0..part.len() / count).map(draw));
                own.for_each(rows, 0..count, job, |row, on_normals, on_effects, _| {
                    for (draw, (normals, effects)) in draws.iter().enumerate() {
                        let of_effects: f64 =
                            on_effects.iter().map(|&(at, value)| value * effects[at]).sum();
                        part[draw * count + row] = dot(on_normals, normals) + of_effects;
                    }
                })
            },
        )
    }
}
