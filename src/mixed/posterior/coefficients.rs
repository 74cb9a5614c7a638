//! The population's coefficients: their priors, and coordinates that are free of units and origin.
//!
//! A line is its height at the origin and then its slopes. It is `centre + basis coordinates`. The
//! basis is triangular, and coefficients whose priors have bounds come last. A sampler's variables
//! are the coordinates of the others, and then one for each of those that takes its bounds away.

use faer::linalg::solvers::SolveLstsq;
use faer::{Col, ColRef, Mat};

use super::variances::parameter;
use crate::error::{Error, Result};
use crate::mixed::blocks::by_rows;
use crate::model::{Joint, Parameter, Prior, Shape};
use crate::numeric::{Dense, Double, difference, dot, dot_double};
use crate::regression::Specification;
use crate::runtime::Job;
use crate::statistics::Statistics;

pub struct Coefficients {
    pub parameters: Vec<Parameter>,
    joint: Joint,
    pub has_intercept: bool,
    /// Their places in a line, in the order of the coordinates.
    free: Vec<usize>,
    pub unbounded: usize,
    pub origin: Vec<f64>,
    pub centre: Vec<f64>,
    pub basis: Mat<f64>,
    lines: Dense,
    /// Of the linear predictor. Only an identity link gives it one.
    pub unit: f64,
}

/// A sum of squares with no groups: `|root (line - solution)|² + residual_norm²`.
pub struct LeastSquares {
    root: Mat<f64>,
    solution: Vec<Double>,
    residual_norm: f64,
    is_exact: bool,
}

impl LeastSquares {
    fn new(
        statistics: &Statistics,
        free: &[usize],
        (intercept, origin): (bool, &[f64]),
        job: &Job,
    ) -> Result<Self> {
        let mut columns = Vec::from_iter(free.iter().filter_map(|j| j.checked_sub(1)));
        columns.sort_unstable();
        let statistics = statistics.whole(job)?;
        let found = statistics.solve(&columns, intercept, job)?;
        let mut root = Mat::zeros(1 + found.factor.nrows(), 1 + origin.len());
        if intercept {
            let gaps = statistics.mean.iter().zip(origin).map(|(&mean, &at)| (mean - at.into()).hi);
            for (j, gap) in [1.0].into_iter().chain(gaps).enumerate() {
                root[(0, j)] = statistics.totals.weight.hi.sqrt() * gap;
            }
        }
        for (place, &column) in columns.iter().enumerate() {
            root.get_mut(1.., 1 + column).copy_from(found.factor.col(place));
        }
        let (line, at) = (&found.coefficients, Vec::from_iter(origin.iter().map(|&at| at.into())));
        let height = line.constant + dot_double(&line.coef, &at);
        Ok(Self {
            root,
            solution: [&[height], &line.coef[..]].concat(),
            residual_norm: found.residual_norm,
            is_exact: found.residual_norm <= found.rounding_norm,
        })
    }

    /// A root of the same sum, whose columns are the coordinates and then the response.
    pub fn in_coordinates(&self, coefficients: &Coefficients) -> Mat<f64> {
        let gaps =
            self.solution.iter().zip(&coefficients.centre).map(|(&own, &at)| (own - at.into()).hi);
        let mut root = coefficients.beside(&self.root, &Vec::from_iter(gaps)) / coefficients.unit;
        let (rows, last) = (root.nrows(), root.ncols() - 1);
        root.resize_with(rows + 1, last + 1, |_, _| 0.0);
        root[(rows, last)] = self.residual_norm / coefficients.unit;
        root
    }
}

impl Coefficients {
    /// With `has_scale`, the response is in the linear predictor's units.
    pub fn new(
        specification: &Specification,
        statistics: &Statistics,
        has_scale: bool,
        job: &Job,
    ) -> Result<Self> {
        let (columns, has_intercept) = (specification.columns, specification.intercept);
        let parameters =
            Vec::from_iter(specification.priors[..=columns].iter().map(|&prior| parameter(prior)));
        let mut free = Vec::from_iter((0..=columns).filter(|&j| !parameters[j].prior.is_known()));
        free.sort_by_key(|&j| parameters[j].is_constrained());
        let means = || statistics.mean[..columns].iter().map(|mean| mean.hi).collect();
        let origin = specification.origin.clone().unwrap_or_else(means);
        let plain = LeastSquares::new(statistics, &free, (has_intercept, &origin), job)?;
        let sizes = [statistics.sds()[columns], statistics.mean[columns].hi.abs()];
        let unit = match (has_scale, plain.is_exact) {
            (false, _) => 1.0,
            (true, false) => plain.residual_norm / statistics.totals.weight.hi.sqrt(),
            (true, true) => sizes.into_iter().find(|&size| size > 0.0).unwrap_or(1.0),
        };
        let rank = free.len();
        let mut own = Self {
            unbounded: free.iter().filter(|&&j| !parameters[j].is_constrained()).count(),
            basis: Mat::from_fn(1 + columns, rank, |i, j| f64::from(i == free[j])),
            centre: plain.solution.iter().map(|own| if has_scale { own.hi } else { 0.0 }).collect(),
            lines: Dense::from_fn(0, 0, |_, _| 0.0),
            joint: specification.joint.clone(),
            parameters,
            has_intercept,
            free,
            origin,
            unit,
        };
        // The rows and the priors together are then orthonormal, however weak either is.
        let (gaps, totals) = (own.gaps(&own.centre), statistics.totals);
        let root_of_weight =
            if has_scale { (totals.weight.hi / totals.count as f64).sqrt() } else { 1.0 };
        let stacked =
            faer::concat![[plain.in_coordinates(&own) / root_of_weight], [own.prior_root(&gaps)]];
        if rank > 0 {
            let sizes = Vec::from_iter(stacked.col_iter().map(|column| column.norm_max()));
            let factors =
                Mat::from_fn(stacked.nrows(), rank, |i, j| stacked[(i, j)] / sizes[j]).qr();
            (0..rank).for_each(|j| own.basis[(own.free[j], j)] /= sizes[j]);
            let mut whitening = Mat::identity(rank, rank);
            factors.thin_R().solve_upper_triangular_in_place(&mut whitening);
            if has_scale {
                let step = &own.basis * factors.solve_lstsq(stacked.col(rank));
                own.centre.iter_mut().zip(step.iter()).for_each(|(centre, step)| *centre += step);
            }
            own.basis = &own.basis * whitening;
        }
        own.lines = Dense::from_fn(1 + columns, rank, |i, j| own.basis[(i, j)]);
        if own.basis.is_all_finite() { Ok(own) } else { Err(Error::NotFinite) }
    }

    pub fn rank(&self) -> usize {
        self.free.len()
    }

    pub fn least_squares(&self, statistics: &Statistics, job: &Job) -> Result<LeastSquares> {
        LeastSquares::new(statistics, &self.free, (self.has_intercept, &self.origin), job)
    }

    /// Whether their priors are exactly their [quadratic](Self::prior_gram).
    pub fn are_normal(&self) -> bool {
        let is_normal = |&j: &usize| {
            matches!(self.parameters[j].prior.shape, Shape::Normal { .. } | Shape::Flat)
        };
        self.unbounded == self.rank() && self.free.iter().all(is_normal)
    }

    /// `rows` times the basis, and then times `gaps`.
    fn beside(&self, rows: &Mat<f64>, gaps: &[f64]) -> Mat<f64> {
        faer::concat![[rows * &self.basis, rows * ColRef::from_slice(gaps).as_mat()]]
    }

    /// How far a line is from the centres of the priors.
    pub fn gaps(&self, line: &[f64]) -> Vec<f64> {
        line.iter()
            .zip(&self.parameters)
            .map(|(value, own)| value - like_normal(own.prior, 0.0)[0])
            .collect()
    }

    fn prior_root(&self, gaps: &[f64]) -> Mat<f64> {
        let rank = self.rank();
        let root = Mat::from_fn(rank, rank + 1, |i, j| {
            let own = self.free[i];
            let [loc, sd] = like_normal(self.parameters[own].prior, gaps[own]);
            (if j < rank { self.basis[(own, j)] } else { loc - self.centre[own] }) / sd
        });
        match &self.joint {
            Joint::Quadratic { mean, factor } => {
                faer::concat![[root], [self.beside(factor, &difference(mean, &self.centre))]]
            }
            _ => root,
        }
    }

    /// A quadratic like the priors, for coefficients about so far from their centres.
    pub fn prior_gram(&self, gaps: &[f64]) -> Vec<f64> {
        let root = self.prior_root(gaps);
        by_rows((root.transpose() * &root).as_ref())
    }

    pub fn line(&self, coordinates: &[f64]) -> Vec<f64> {
        let mut line = Vec::new();
        self.write_line(coordinates, &mut line);
        line
    }

    fn write_line(&self, coordinates: &[f64], line: &mut Vec<f64>) {
        self.lines.write_times(coordinates, line);
        line.iter_mut().zip(&self.centre).for_each(|(value, centre)| *value += centre);
    }

    /// Writes the coordinates and the line that some variables stand for.
    pub fn apply(&self, variables: &[f64], coordinates: &mut [f64], line: &mut Vec<f64>) {
        let value = |i: usize| self.parameters[self.free[i]].value(variables[i])[0];
        coordinates.copy_from_slice(variables);
        for i in (self.unbounded..self.rank()).rev() {
            let row = self.basis.row(self.free[i]);
            let later: f64 = (i + 1..self.rank()).map(|j| row[j] * coordinates[j]).sum();
            coordinates[i] = (value(i) - self.centre[self.free[i]] - later) / row[i];
        }
        self.write_line(coordinates, line);
        (self.unbounded..self.rank()).for_each(|i| line[self.free[i]] = value(i));
    }

    /// Variables for some coordinates, with any that are near or beyond a bound brought within it.
    pub fn within_bounds(&self, coordinates: &[f64]) -> Vec<f64> {
        let (mut variables, line) = (coordinates.to_vec(), self.line(coordinates));
        for (variable, &j) in variables.iter_mut().zip(&self.free).skip(self.unbounded) {
            let Prior { low, high, .. } = self.parameters[j].prior;
            let margin = self.basis.row(j).norm_l2().min(0.25 * (high - low));
            *variable = self.parameters[j].variable(line[j].clamp(low + margin, high - margin));
        }
        variables
    }

    /// The log prior of the variables. It adds its derivatives to those by the line.
    pub fn log_prior(&self, variables: &[f64], line: &[f64], by_line: &mut [f64]) -> f64 {
        let mut total = 0.0;
        for (i, &j) in self.free.iter().enumerate() {
            let is_bounded = i >= self.unbounded;
            let [penalty, slope] = self.parameters[j].sampling_penalty(if is_bounded {
                variables[i]
            } else {
                line[j]
            });
            total -= penalty;
            by_line[j] -= if is_bounded { 0.0 } else { slope };
        }
        if let Joint::Quadratic { mean, factor } = &self.joint {
            let residuals = factor * Col::from_fn(mean.len(), |j| line[j] - mean[j]);
            total -= 0.5 * residuals.squared_norm_l2();
            by_line
                .iter_mut()
                .zip((factor.transpose() * residuals).iter())
                .for_each(|(to, pull)| *to -= pull);
        }
        total
    }

    /// Turns `gradient` from that by the coordinates into that by the variables, with `by_line`.
    pub fn pull_back(&self, variables: &[f64], by_line: &mut Vec<f64>, gradient: &mut [f64]) {
        self.lines.add_transposed_times(by_line, gradient);
        for i in self.unbounded..self.rank() {
            let (row, own) = (self.basis.row(self.free[i]), &self.parameters[self.free[i]]);
            let by_value = gradient[i] / row[i];
            (i + 1..self.rank()).for_each(|j| gradient[j] -= row[j] * by_value);
            gradient[i] =
                by_value * own.value(variables[i])[1] - own.sampling_penalty(variables[i])[1];
        }
    }

    /// What the log prior of the variables lacks, but for each parameter's own constant.
    pub fn log_constant(&self) -> f64 {
        let volume = |i: usize| self.basis[(self.free[i], i)].abs().ln();
        (0..self.unbounded).map(volume).sum::<f64>() + self.joint.log_normaliser(&self.parameters)
    }

    /// Those that are free, in their own order, with the intercept at zero.
    pub fn report(&self, line: &[f64], table: &mut Vec<f64>) {
        let is_free = |j: &usize| !self.parameters[*j].prior.is_known();
        table.extend(is_free(&0).then(|| line[0] - dot(&self.origin, &line[1..])));
        table.extend((1..line.len()).filter(is_free).map(|j| line[j]));
    }
}

/// The mean and sd of a Normal that acts like a prior, on a value about `gap` from its centre.
pub fn like_normal(Prior { shape, low, high }: Prior, gap: f64) -> [f64; 2] {
    match shape {
        Shape::Normal { loc, scale } => [loc, scale],
        Shape::Student { df, loc, scale } => {
            [loc, (scale * df.sqrt()).hypot(gap) / (df + 1.0).sqrt()]
        }
        Shape::Laplace { loc, scale } => [loc, scale.sqrt() * scale.hypot(gap).sqrt()],
        Shape::Gamma { shape, scale } => [shape * scale, (shape.sqrt() * scale).hypot(gap)],
        Shape::InverseGamma { shape, scale } => [scale / shape, (scale / shape).hypot(gap)],
        Shape::LogNormal { loc, scale } => [loc.exp(), (loc.exp() * scale).hypot(gap)],
        _ if (high - low).is_finite() => [0.5 * (low + high), 0.5 * (high - low)],
        _ => [0.0, f64::INFINITY],
    }
}
