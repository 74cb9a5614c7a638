//! Each segment's point estimate, with its errors and tests.

use std::collections::BTreeMap;

use faer::{Mat, MatRef, RowRef};

use super::rows::{Segment, regular_statistics};
use super::sweep::Sweep;
use super::{Answer, Estimator, student};
use crate::data::{Linear, Rows};
use crate::distribution::{Named, Univariate};
use crate::error::Result;
use crate::family::Kind;
use crate::reduction::{Dataset, Partition};
use crate::regression::{Regression, Source, Specification};
use crate::robust::{Correction, Derivatives, Whitening, sandwich};
use crate::runtime::Job;
use crate::statistics::{Solution, Statistics};

pub struct Fits {
    pub specification: Specification,
    /// Whether the statistics give the estimate with no search.
    pub is_least_squares: bool,
    pub robust: Option<Correction>,
    /// The probability on each side of an interval.
    pub tail: f64,
}

struct Estimated {
    coefficients: Linear,
    /// Of any intercept and the coefficients.
    errors: Vec<f64>,
    /// Of the tests. It is infinite for Normal ones.
    freedom: f64,
}

#[derive(Default)]
pub struct Scratch {
    /// By some degrees of freedom: the distribution of a test, and its critical value.
    tests: BTreeMap<u64, (Named, f64)>,
    sweep: Option<Sweep>,
}

impl Estimator for Fits {
    type Scratch = Scratch;

    fn parameters(&self) -> usize {
        usize::from(self.specification.intercept) + self.specification.columns
    }

    fn estimate(
        &self,
        segment: &mut Segment<'_>,
        answer: Answer<'_>,
        Scratch { tests, sweep }: &mut Scratch,
        job: &Job,
    ) -> Result<Option<u64>> {
        let (intercept, table) = (self.specification.intercept, &segment.table);
        let is_bare = table.weights.is_none() && table.offset.is_none() && self.robust.is_none();
        if self.is_least_squares && is_bare {
            let sweep = sweep.get_or_insert_with(|| Sweep::new(table.predictors()));
            let (range, count) = (segment.range.clone(), segment.range.len());
            if let Some(errors) = sweep.solve(table, range, intercept, answer.coefficients, job) {
                self.summarise(answer, errors, (count - self.parameters()) as f64, tests);
                return Ok(Some(count as u64));
            }
        }
        let segment = &segment.alone();
        let Some((statistics, solution)) = regular_statistics(&segment.rows, intercept, job)?
        else {
            return Ok(None);
        };
        let found = match self.is_least_squares {
            true => self.least_squares(segment, &statistics, solution, job)?,
            false => self.maximum(segment, &statistics, job)?,
        };
        let Some(Estimated { coefficients, errors, freedom }) = found else { return Ok(None) };
        answer.coefficients[0] = coefficients.constant;
        answer.coefficients[1..].copy_from_slice(&coefficients.coef);
        self.summarise(answer, errors, freedom, tests);
        Ok(Some(statistics.totals.count))
    }
}

impl Fits {
    /// Fills in the summaries of an answer that has its coefficients.
    fn summarise(
        &self,
        Answer { coefficients, summaries }: Answer<'_>,
        errors: impl IntoIterator<Item = f64>,
        freedom: f64,
        tests: &mut BTreeMap<u64, (Named, f64)>,
    ) {
        let (test, critical) = tests.entry(freedom.to_bits()).or_insert_with(|| {
            let test = student(freedom);
            let critical = test.quantile([1.0 - self.tail, self.tail]);
            (test, critical)
        });
        let estimates = coefficients[coefficients.len() - summaries.len()..].iter();
        for (summary, (estimate, error)) in summaries.iter_mut().zip(estimates.zip(errors)) {
            let (estimate, reach) = (estimate.hi, *critical * error);
            let pvalue = 2.0 * test.tails((estimate / error).abs())[1];
            *summary = [estimate, error, estimate - reach, estimate + reach, pvalue];
        }
    }

    fn least_squares(
        &self,
        segment: &Partition<'_>,
        statistics: &Statistics,
        solution: Solution,
        job: &Job,
    ) -> Result<Option<Estimated>> {
        let (intercept, coefficients) = (self.specification.intercept, solution.coefficients);
        let freedom = statistics.totals.count as f64 - self.parameters() as f64;
        let sigma = solution.residual_norm / freedom.sqrt();
        if self.robust.is_none() {
            let units = &solution.unit_errors[usize::from(!intercept)..];
            let errors = units.iter().map(|unit| sigma * unit).collect();
            return Ok(Some(Estimated { coefficients, errors, freedom }));
        }
        let whitening = Whitening::of_solution(statistics, solution.root.as_ref(), intercept);
        let at = Derivatives::Squares(coefficients.clone());
        let found = self.robust_errors(segment, statistics, whitening, at, sigma, job)?;
        Ok(found.map(|(errors, clusters)| {
            let freedom = clusters.map_or(freedom, |count| (count - 1) as f64);
            Estimated { coefficients, errors, freedom }
        }))
    }

    fn maximum(
        &self,
        segment: &Partition<'_>,
        statistics: &Statistics,
        job: &Job,
    ) -> Result<Option<Estimated>> {
        let (specification, source) = (&self.specification, &Source::of(segment.rows));
        // A response of one class is refused before any search, even under a prior.
        if statistics.norms()[specification.columns] == 0.0 || self.is_ambiguous(&segment.rows) {
            return Ok(None);
        }
        let regression = Regression { specification, statistics, source, job };
        let found = regression.fit(None, None, true)?;
        let Some(fit) = found.filter(|fit| fit.estimate.converged() && !fit.interpolates) else {
            return Ok(None);
        };
        let (estimate, model) = (&fit.estimate, &fit.estimate.model);
        let (intercept, end) = (specification.intercept, 1 + specification.columns);
        let first = usize::from(!intercept);
        let errors = match &estimate.covariance_factor {
            _ if specification.has_priors() => Some(vec![f64::NAN; self.parameters()]),
            None => None,
            Some(root) if self.robust.is_none() => {
                Some(errors_at_zero(root.get(first..end, ..), &model.origin))
            }
            Some(root) => {
                let (origin, unit) = (model.origin.clone(), model.unit());
                let whitening =
                    Whitening { intercept, origin, root: root.get(first..end, ..) / unit };
                let at = Derivatives::Likelihood {
                    kind: model.kind,
                    units: model.units.clone(),
                    point: regression.point_in_units(estimate),
                    auxiliary_root: root.get(end.., ..).to_owned(),
                };
                let classical = model.error_length;
                self.robust_errors(segment, statistics, whitening, at, classical, job)?
                    .map(|(errors, _)| errors.iter().map(|error| error * unit).collect())
            }
        };
        let (coefficients, freedom) = (estimate.coefficients(), f64::INFINITY);
        Ok(errors.map(|errors| Estimated { coefficients, errors, freedom }))
    }

    /// Whether the weights may be frequencies, which robust errors would read differently.
    fn is_ambiguous(&self, rows: &Rows<'_>) -> bool {
        let is_whole = |weight: f64| (weight - weight.round()).abs() <= 1e-9 * weight;
        self.robust.is_some()
            && self.specification.has_weights
            && !Kind::Family(self.specification.choice).has_precisions()
            && rows.counted().all(|row| is_whole(rows.single_weight(row)))
    }

    /// The errors and the number of any clusters, if every parameter has an error.
    fn robust_errors(
        &self,
        segment: &Partition<'_>,
        statistics: &Statistics,
        whitening: Whitening,
        at: Derivatives,
        classical: f64,
        job: &Job,
    ) -> Result<Option<(Vec<f64>, Option<usize>)>> {
        let has_spare_rows = statistics.totals.count > whitening.root.ncols() as u64;
        let Some(correction) = self.robust.filter(|_| has_spare_rows) else { return Ok(None) };
        let dataset = Dataset::Memory(*segment);
        let found =
            sandwich(whitening.clone(), at, (correction, 0), classical, &dataset, statistics, job)?;
        let root: Mat<f64> = &whitening.root * &found.whitened_root;
        let errors = errors_at_zero(root.as_ref(), &whitening.origin);
        Ok(found.unknown.is_empty().then_some((errors, found.clusters)))
    }
}

/// From a root of the covariance, in which any intercept is the linear predictor at `origin`.
fn errors_at_zero(root: MatRef<'_, f64>, origin: &[f64]) -> Vec<f64> {
    let mut errors: Vec<f64> = root.row_iter().map(|row| row.norm_l2()).collect();
    if root.nrows() > origin.len() {
        errors[0] = (root.row(0) - RowRef::from_slice(origin) * root.get(1.., ..)).norm_l2();
    }
    errors
}
