//! The steps. Parameter expansion (Liu, Rubin and Wu, 1998) lets the factors' scale move at once.

use std::sync::OnceLock;

use faer::{Mat, MatRef, Scale};
use rand::RngExt;

use super::rotation::Rotation;
use super::{Shape, by_rows, square, view};
use crate::error::Result;
use crate::latent::conjugate::{Gaussian, normal, wishart_root};
use crate::latent::states::{self, Kind, Normal, Pass, Specification, Structure};
use crate::latent::{Blocks, InverseWishart, LatentModel, Observations, Point, Simplex, Step};
use crate::numeric::special::LOG_ROOT_TWO_PI;
use crate::numeric::{Square, dot};
use crate::runtime::{Job, Random};

/// Without a prior, the likelihood may be highest at a uniqueness of zero. This is R's bound.
pub const MIN_UNIQUENESS: f64 = 0.005;

/// For each column: the precision of its loadings about zero, and the prior of its uniqueness.
pub struct FactorPrior {
    pub precisions: Vec<f64>,
    pub uniquenesses: Vec<InverseWishart>,
}

/// Rows with missing values. A mixture of one component fills those in.
pub struct Incomplete<'a> {
    blocks: Blocks<'a>,
    gaussian: Specification,
}

impl<'a> Incomplete<'a> {
    pub fn new(rows: Observations<'a>, job: &Job) -> Result<Self> {
        let (width, kind) = (rows.x.columns(), Kind::Gaussian(Structure::Full));
        let shape = states::Shape { states: 1, width, kind, is_markov: false };
        let (zeros, covariances) = (vec![0.0; width], vec![InverseWishart::flat(width)]);
        let family =
            Box::new(Normal { shape, locs: zeros.clone(), precisions: zeros, covariances });
        let (weights, transitions) = (Simplex::Known(vec![1.0]), Vec::new());
        let gaussian = Specification { shape, weights, transitions, family };
        Ok(Self { blocks: Blocks::kept(rows, job)?, gaussian })
    }
}

pub struct FactorModel<'a> {
    pub shape: Shape,
    pub rows: f64,
    /// What the columns are standardised by.
    pub centres: &'a [f64],
    pub sds: &'a [f64],
    /// If values are missing, these are rough, and serve only for starts.
    pub correlations: Square,
    /// Of those, once it is needed.
    pub root: OnceLock<Mat<f64>>,
    pub incomplete: Option<Incomplete<'a>>,
    pub prior: Option<FactorPrior>,
    pub rotation: Rotation,
}

/// Of the standardised rows, once any missing values are filled in.
struct Moments {
    log_likelihood: f64,
    means: Vec<f64>,
    covariance: Square,
}

/// The means over the rows of the columns' products with the factors, and of the factors' own.
struct Products {
    cross: Mat<f64>,
    own: Square,
}

impl FactorModel<'_> {
    /// The loadings of column `j`, given its uniqueness and the factors' second moments.
    fn loadings_given(&self, j: usize, uniqueness: f64, moments: &Square) -> Option<Gaussian> {
        let precision = self.prior.as_ref().map_or(0.0, |prior| prior.precisions[j]);
        Gaussian::new(self.rows / uniqueness, moments, |_| precision)
    }

    /// The precision that the factors have before their row is seen, and what the prior takes from
    /// the objective. Under variational Bayes, the loadings' spread adds to both.
    fn prior_terms(&self, point: &[f64], is_variational: bool) -> Option<(Square, f64)> {
        let ([loadings, uniquenesses, _, moments], k) =
            (self.shape.parts(point), self.shape.factors);
        let (mut precision, mut penalty) = (Square::identity(k), 0.0);
        let Some(prior) = &self.prior else { return Some((precision, penalty)) };
        let (moments, count) = (Square::new(k, moments), is_variational.then_some(self.rows));
        for (j, (row, &uniqueness)) in loadings.chunks(k).zip(uniquenesses).enumerate() {
            let [root, inverse] =
                [uniqueness.sqrt(), uniqueness.recip()].map(|x| Square::new(1, &[x]));
            penalty += prior.uniquenesses[j].penalty(&root, &inverse, count);
            penalty += 0.5 * prior.precisions[j] * dot(row, row);
            if is_variational {
                let loadings = self.loadings_given(j, uniqueness, &moments)?;
                let spread = loadings.root.inverse_of_outer();
                precision.add(uniqueness.recip(), spread.values());
                penalty += loadings.spread_penalty(&spread, |_| prior.precisions[j]);
                penalty -= 0.5 * self.rows * prior.uniquenesses[j].log_gap(self.rows);
            }
        }
        Some((precision, penalty))
    }

    /// The covariance of the standardised columns, for factors of the precision with this `root`.
    fn covariance(&self, point: &[f64], root: &Square) -> Square {
        let loadings = self.shape.loadings(point) * view(&root.lower_inverse()).transpose();
        let mut found = square(&loadings * loadings.transpose());
        self.shape.parts(point)[1].iter().enumerate().for_each(|(j, own)| found[(j, j)] += own);
        found
    }

    fn filled_in(
        &self,
        Incomplete { blocks, gaussian }: &Incomplete<'_>,
        (means, covariance): (&[f64], Square),
        random: Option<&mut Random>,
        job: &Job,
    ) -> Result<Option<Moments>> {
        let (size, sds) = (self.shape.columns, self.sds);
        let mut point = vec![1.0; gaussian.shape.point_size()];
        let parts = gaussian.shape.parts_mut(&mut point);
        (0..size).for_each(|j| parts.means[j] = self.centres[j] + sds[j] * means[j]);
        let own = Square::from_fn(size, |i, j| covariance[(i, j)] * sds[i] * sds[j]);
        parts.covariances.copy_from_slice(own.values());
        let Some(densities) = gaussian.at(&point, false) else { return Ok(None) };
        let sums = Pass::new(&densities, blocks, random, job)?.sums(job)?;
        let sums = gaussian.shape.sums(&sums);
        let moves = Vec::from_iter((0..size).map(|j| sums.means[j] / (self.rows * sds[j])));
        let product = |i: usize, j: usize| sums.covariances[i.max(j) * size + i.min(j)] / self.rows;
        Ok(Some(Moments {
            log_likelihood: sums.totals[0],
            means: means.iter().zip(&moves).map(|(mean, moved)| mean + moved).collect(),
            covariance: Square::from_fn(size, |i, j| {
                product(i, j) / (sds[i] * sds[j]) - moves[i] * moves[j]
            }),
        }))
    }

    /// Those of a draw of all the rows' factors, which is never made. Turned so that the centred
    /// table is triangular, all but a few of its rows are zero, and theirs are a Wishart matrix.
    fn drawn_products(
        &self,
        root: MatRef<'_, f64>,
        regression: &Mat<f64>,
        noise: &Square,
        random: &mut Random,
    ) -> Products {
        let (k, rank, scale) = (self.shape.factors, root.ncols(), self.rows.sqrt().recip());
        let normals = Mat::from_fn(rank, k, |_, _| scale * normal(random));
        let factors = root.transpose() * regression + normals * view(noise);
        let rest = wishart_root(k, self.rows - 1.0 - rank as f64, random);
        let mut own = square(factors.transpose() * &factors);
        own.add(self.rows.recip(), noise.transposed().product(&rest).outer().values());
        Products { cross: root * factors, own }
    }

    /// The next loadings and uniquenesses.
    fn regress(
        &self,
        (products, covariance): (&Products, &Square),
        uniquenesses: &[f64],
        step: &mut Step<'_>,
    ) -> Option<(Vec<f64>, Vec<f64>)> {
        let Products { cross, own } = products;
        let Some(prior) = &self.prior else {
            let expanded = cross * view(&own.clone().cholesky()?.lower_inverse()).transpose();
            let left = |j: usize| covariance[(j, j)] - expanded.row(j).squared_norm_l2();
            let bounded = (0..self.shape.columns).map(|j| left(j).max(MIN_UNIQUENESS));
            return Some((by_rows(expanded.as_ref()).collect(), bounded.collect()));
        };
        // Integrating the means out of a draw costs one row.
        let count = self.rows - f64::from(matches!(step, Step::Draw(_)));
        // The loadings grow into the next point. Reallocation makes threads share a heap's lock.
        let mut loadings = Vec::with_capacity(self.shape.point_size());
        let mut found = Vec::with_capacity(uniquenesses.len());
        for (j, &uniqueness) in uniquenesses.iter().enumerate() {
            let cross = Vec::from_iter(cross.row(j).iter().copied());
            let mut row = Vec::from_iter(cross.iter().map(|value| value * self.rows / uniqueness));
            let conditional = self.loadings_given(j, uniqueness, own)?;
            conditional.solve(&mut row, step);
            let mut left =
                covariance[(j, j)] - 2.0 * dot(&row, &cross) + dot(&row, &own.times(&row));
            if let Step::Variational = step {
                left += dot(conditional.root.inverse_of_outer().values(), own.values());
            }
            let scatter = Square::new(1, &[self.rows * left.max(0.0)]);
            found.push(prior.uniquenesses[j].update(count, scatter, step)?[(0, 0)]);
            loadings.extend(row);
        }
        Some((loadings, found))
    }

    /// A Metropolis move that changes the factors' basis, and so leaves the fitted values alone.
    fn rescale(&self, loadings: &mut [f64], moments: &Square, random: &mut Random) -> Option<()> {
        let (Shape { columns, factors }, prior) = (self.shape, self.prior.as_ref()?);
        let df = Some(self.rows - 1.0 - columns as f64).filter(|&df| df >= factors as f64)?;
        let root = moments.clone().scaled(self.rows).cholesky()?;
        let change = wishart_root(factors, df, random).lower_inverse().product(&root.transposed());
        let moved = Vec::from_iter(loadings.chunks(factors).map(|row| change.times(row))).concat();
        let penalty = |values: &[f64]| -> f64 {
            let rows = values.chunks(factors).zip(&prior.precisions);
            rows.map(|(row, precision)| 0.5 * precision * dot(row, row)).sum()
        };
        (random.random::<f64>().ln() < penalty(loadings) - penalty(&moved))
            .then(|| loadings.copy_from_slice(&moved))
    }

    /// Given the rest, the means are the rows' own plus the error of an average.
    fn draw_means(&self, point: &mut [f64], random: &mut Random) {
        let Shape { columns, factors } = self.shape;
        let common = Vec::from_iter((0..factors).map(|_| normal(random)));
        let (loadings, rest) = point.split_at_mut(columns * factors);
        for (j, row) in loadings.chunks(factors).enumerate() {
            let error = dot(row, &common) + rest[j].sqrt() * normal(random);
            rest[columns + j] += error / self.rows.sqrt();
        }
    }

    /// With these loadings by columns, and what they leave for uniquenesses.
    fn point_of(&self, loadings: Mat<f64>) -> Point {
        let Shape { columns, factors } = self.shape;
        let mut point = Vec::from_iter(by_rows(loadings.as_ref()));
        for (j, row) in loadings.row_iter().enumerate() {
            let known = self.prior.as_ref().map(|prior| &prior.uniquenesses[j]);
            let known = known.filter(|prior| prior.is_known()).map(|prior| prior.scale[(0, 0)]);
            point.push(known.unwrap_or((1.0 - row.squared_norm_l2()).max(0.05)));
        }
        point.extend(vec![0.0; columns]);
        point.extend(Square::identity(factors).values());
        point
    }

    /// Makes a factor of what the others leave of one random column.
    fn seed_factor(&self, loadings: &mut Mat<f64>, factor: usize, random: &mut Random) {
        let seed = random.random_range(0..self.shape.columns);
        loadings.col_mut(factor).fill(0.0);
        let left = view(&self.correlations).col(seed) - &*loadings * loadings.row(seed).transpose();
        let scale = Scale(0.95 / left[seed].max(0.1).sqrt());
        loadings.col_mut(factor).copy_from(left * scale);
    }
}

/// With a column for each dimension that the matrix has.
fn thin_root(matrix: &Square) -> Mat<f64> {
    let root = matrix.clone().semidefinite_root();
    let kept = Vec::from_iter((0..root.size()).filter(|&j| root[(j, j)] > 0.0));
    Mat::from_fn(root.size(), kept.len(), |i, j| root[(i, kept[j])])
}

impl LatentModel for FactorModel<'_> {
    fn rows(&self) -> f64 {
        self.rows
    }

    fn cost(&self) -> usize {
        let (Shape { columns, factors }, rows) = (self.shape, self.incomplete.as_ref());
        let pass = rows.map_or(0, |one| {
            one.gaussian.cost(one.blocks.observations.x.rows() + 30 * one.blocks.gaps())
        });
        pass + 50_000 + columns * (2 * columns * factors + 4000 + 30 * factors.pow(3))
    }

    fn usual_starts(&self) -> usize {
        (1000 / self.shape.columns).clamp(10, 72)
    }

    fn step(&self, point: &[f64], mut step: Step<'_>, job: &Job) -> Result<Option<(f64, Point)>> {
        let (Shape { columns, factors }, loadings) = (self.shape, self.shape.loadings(point));
        let [_, uniquenesses, means, _] = self.shape.parts(point);
        let terms = self.prior_terms(point, matches!(step, Step::Variational));
        let Some((mut precision, penalty)) = terms else { return Ok(None) };
        let prior_root = precision.clone().semidefinite_root();
        let weighted = Mat::from_fn(columns, factors, |j, f| loadings[(j, f)] / uniquenesses[j]);
        precision.add(1.0, square(loadings.transpose() * &weighted).values());
        let Some(root) = precision.cholesky() else { return Ok(None) };
        let (noise, mut filled) = (root.lower_inverse(), None);
        let regression = &weighted * view(&noise.inner());
        if let Some(rows) = &self.incomplete {
            let moments = (means, self.covariance(point, &prior_root));
            let Some(found) = self.filled_in(rows, moments, step.random(), job)? else {
                return Ok(None);
            };
            filled = Some(found);
        }
        let covariance = filled.as_ref().map_or(&self.correlations, |found| &found.covariance);
        let products = match (step.random(), &filled) {
            (Some(random), Some(_)) => {
                self.drawn_products(thin_root(covariance).as_ref(), &regression, &noise, random)
            }
            (Some(random), None) => {
                let root = self.root.get_or_init(|| thin_root(covariance));
                self.drawn_products(root.as_ref(), &regression, &noise, random)
            }
            (None, _) => {
                // It is symmetric, and faer is quicker by columns.
                let cross = view(covariance).transpose() * &regression;
                let mut own = square(regression.transpose() * &cross);
                own.add(1.0, noise.inner().values());
                Products { cross, own }
            }
        };
        let objective = match &filled {
            Some(found) => found.log_likelihood - 0.5 * self.rows * prior_root.log_determinant(),
            None => {
                let term = |j: usize| {
                    let explained: f64 = weighted.row(j) * products.cross.row(j).transpose();
                    (uniquenesses[j].sqrt() * self.sds[j]).ln()
                        + LOG_ROOT_TWO_PI
                        + 0.5 * (uniquenesses[j].recip() - explained)
                };
                -self.rows * ((0..columns).map(term).sum::<f64>() + 0.5 * root.log_determinant())
            }
        };
        let regressed = self.regress((&products, covariance), uniquenesses, &mut step);
        let Some((mut next, uniquenesses)) = regressed else { return Ok(None) };
        if let Some(random) = step.random() {
            self.rescale(&mut next, &products.own, random);
        }
        next.extend(uniquenesses);
        next.extend(filled.map_or_else(|| vec![0.0; columns], |found| found.means));
        next.extend(products.own.values());
        if let Some(random) = step.random() {
            self.draw_means(&mut next, random);
        }
        Ok(Some((objective - penalty, next)))
    }

    fn start(&self, index: usize, random: &mut Random) -> Point {
        let Shape { columns, factors } = self.shape;
        let size = if index.is_multiple_of(2) { (0.3 / factors as f64).sqrt() } else { 0.01 };
        let mut loadings = Mat::from_fn(columns, factors, |_, _| size * normal(random));
        for factor in (0..factors).filter(|_| index % 2 == 1) {
            self.seed_factor(&mut loadings, factor, random);
        }
        self.point_of(loadings)
    }

    fn neighbour(&self, point: &[f64], _: usize, random: &mut Random) -> Point {
        let mut loadings = Rotation::Varimax.apply(self.shape.loadings(point).to_owned()).0;
        self.seed_factor(&mut loadings, random.random_range(0..self.shape.factors), random);
        self.point_of(loadings)
    }

    fn coordinates(&self, point: &[f64]) -> Vec<f64> {
        let (start, mut found) = (self.shape.columns * self.shape.factors, point.to_vec());
        found[start..][..self.shape.columns].iter_mut().for_each(|value| *value = value.sqrt());
        found
    }

    fn at(&self, coordinates: &[f64]) -> Point {
        let (start, mut point) = (self.shape.columns * self.shape.factors, coordinates.to_vec());
        let least = if self.prior.is_none() { MIN_UNIQUENESS } else { 1e-12 };
        let uniquenesses = point[start..][..self.shape.columns].iter_mut();
        uniquenesses.for_each(|root| *root = root.max(0.0).powi(2).max(least));
        point
    }

    fn draw_near(&self, point: &[f64], random: &mut Random) -> Point {
        let (Shape { columns, factors }, mut draw) = (self.shape, point.to_vec());
        let [_, uniquenesses, _, moments] = self.shape.parts(point);
        let Some(prior) = &self.prior else { return draw };
        for (j, &uniqueness) in uniquenesses.iter().enumerate() {
            if let Some(loadings) =
                self.loadings_given(j, uniqueness, &Square::new(factors, moments))
            {
                loadings.add_noise(&mut draw[j * factors..][..factors], random);
            }
            let centre = Square::new(1, &[uniqueness]);
            draw[columns * factors + j] =
                prior.uniquenesses[j].draw_near(centre, self.rows, random)[(0, 0)];
        }
        self.draw_means(&mut draw, random);
        draw
    }

    fn report(&self, points: &[Point], pivot: &[f64], job: &Job) -> Result<Vec<f64>> {
        // At a maximum of the likelihood of complete rows, the variances are one already.
        let is_standard = self.prior.is_none() && self.incomplete.is_none();
        let standardised = |point: &[f64]| {
            let ([_, uniquenesses, ..], loadings) =
                (self.shape.parts(point), self.shape.loadings(point));
            let sd = |j: usize| (loadings.row(j).squared_norm_l2() + uniquenesses[j]).sqrt();
            let sds = Vec::from_iter(
                (0..self.shape.columns).map(|j| if is_standard { 1.0 } else { sd(j) }),
            );
            let shares =
                Vec::from_iter(uniquenesses.iter().zip(&sds).map(|(own, sd)| own / (sd * sd)));
            (
                Mat::from_fn(sds.len(), loadings.ncols(), |j, f| loadings[(j, f)] / sds[j]),
                shares,
                sds,
            )
        };
        let (loadings, uniquenesses, _) = standardised(pivot);
        let target = self.rotation.target(loadings, &uniquenesses);
        let mut reports = vec![0.0; points.len() * self.shape.report_size()];
        job.each(
            &mut Vec::from_iter(reports.chunks_mut(self.shape.report_size())),
            |index, report| {
                let (loadings, uniquenesses, sds) = standardised(&points[index]);
                let (loadings, correlations) = self.rotation.towards(loadings, &target);
                let means =
                    self.shape.parts(&points[index])[2].iter().zip(self.centres).zip(self.sds);
                let values = by_rows(loadings.as_ref())
                    .chain(uniquenesses)
                    .chain(means.map(|((mean, centre), sd)| centre + mean * sd))
                    .chain(sds.iter().zip(self.sds).map(|(own, sd)| own * sd))
                    .chain(correlations.values().iter().copied());
                report.iter_mut().zip(values).for_each(|(to, value)| *to = value);
                Ok(())
            },
        )?;
        Ok(reports)
    }
}
