//! Modes from [wide](crate::statistics::Wide) statistics, and the models that need whole ones.

use std::borrow::Cow;

use faer::Mat;

use super::{Estimate, Regression, Source, Specification, StandardisedModel};
use crate::data::{Matrix, Predictors, Rows};
use crate::error::{Error, Refusal, Result};
use crate::family::Kind;
use crate::layout::Layout;
use crate::model::{Joint, Prior, Shape};
use crate::statistics::{MAX_SIDE, Statistics, accumulate};
use crate::wide::{Problem, dense_columns, minimise};

/// Columns with flat priors are also solved for by themselves, so they are few.
const MAX_FLAT_VALUES: usize = 1 << 26;
const MAX_FLAT: usize = 1000;
/// Under priors with several modes, the path decides which is found. Up to this many columns it is
/// that of Newton's method with the whole Hessian.
const FEW_COLUMNS: usize = 300;

/// Calls `work` with the same rows, but with only some `columns`.
pub fn with_columns<T>(
    rows: &Rows<'_>,
    columns: &[usize],
    work: impl FnOnce(Rows<'_>) -> Result<T>,
) -> Result<T> {
    if columns.len() > MAX_FLAT || columns.len() * rows.count() > MAX_FLAT_VALUES {
        return Err(Refusal::TooWide.into());
    }
    let values: Vec<f64> =
        dense_columns(rows, columns).col_iter().flat_map(|row| row.iter().copied()).collect();
    work(Rows {
        x: Predictors::Array(Matrix::with_shape(&values, [rows.count(), columns.len()])),
        ..*rows
    })
}

impl Specification {
    fn flat_columns(&self) -> Vec<usize> {
        let linear = self.layout().linear_predictor(0);
        linear
            .coefficients()
            .filter(|&j| !self.priors[j].is_proper())
            .map(|j| linear.column(j))
            .collect()
    }

    /// Whether the family and the priors are of the kinds that [`crate::wide`] takes.
    pub fn suits_wide_solver(&self) -> bool {
        if !self.choice.is_plain() {
            return self.is_ridge_of_classes();
        }
        let (layout, linear) = (self.layout(), self.layout().only());
        let (intercept, coefficients) =
            (self.priors[linear.intercept()], &self.priors[linear.coefficients()]);
        let is_smooth =
            intercept.low == f64::NEG_INFINITY && !matches!(intercept.shape, Shape::Laplace { .. });
        let has_one_mode = |prior: &Prior| {
            !matches!(
                prior.shape,
                Shape::Student { .. } | Shape::InverseGamma { .. } | Shape::LogNormal { .. }
            )
        };
        matches!(self.joint, Joint::Independent)
            && (Kind::Family(self.choice).is_gaussian() || !self.choice.link().is_identity())
            && layout.auxiliaries().len() <= 1
            && (intercept.is_known() || is_smooth)
            && (self.columns > FEW_COLUMNS || coefficients.iter().all(has_one_mode))
            && coefficients.iter().any(|prior| prior.is_proper() && !prior.is_known())
    }

    /// Whether several classes have Normal priors on all but their intercepts, which may be flat.
    fn is_ridge_of_classes(&self) -> bool {
        let is_normal = |prior: &Prior| {
            matches!(prior.shape, Shape::Normal { .. }) && prior.low == f64::NEG_INFINITY
        };
        let (linear, priors) = (self.layout().linear_predictor(0), &self.priors);
        let intercept = &priors[linear.intercept()];
        matches!(self.joint, Joint::Exchangeable { .. })
            && (intercept.is_absent() || intercept.is_known() || is_normal(intercept))
            && priors[linear.coefficients()].iter().all(is_normal)
    }
}

impl<'a> Regression<'a> {
    pub(super) fn is_wide(&self) -> bool {
        self.statistics.gram.wide().is_some()
    }

    /// The statistics with their whole matrix, which all but a mode needs.
    pub fn whole_statistics(&self) -> Result<Cow<'a, Statistics>> {
        let (statistics, width) = (self.statistics, self.statistics.predictors());
        match self.source {
            Source::Memory { rows, .. }
                if self.is_wide() && statistics.gram.root().is_none() && width <= MAX_SIDE =>
            {
                let found = accumulate(rows, self.has_intercept(), self.job)?.statistics;
                Ok(Cow::Owned(Statistics { totals: statistics.totals, ..found }))
            }
            _ => statistics.whole(self.job),
        }
    }

    /// Whether the mode can be found without the whole matrix.
    pub(super) fn suits_wide_solver(&self) -> bool {
        let has_rows = match self.source {
            Source::Memory { .. } => true,
            _ => self.kind().is_gaussian() && self.statistics.gram.root().is_some(),
        };
        let most_flat = MAX_FLAT.min(MAX_FLAT_VALUES / self.source.length().max(1));
        has_rows
            && self.specification.suits_wide_solver()
            && self.specification.flat_columns().len() <= most_flat
    }

    /// Proper priors bound all else, so the mode is finite if that of the flat parameters alone is.
    pub(super) fn refuse_separation_by_flat(&self) -> Result<()> {
        let (columns, linear, given) =
            (self.specification.flat_columns(), self.linear(), self.specification);
        let Source::Memory { rows, .. } = self.source else { return Ok(()) };
        let intercept = given.priors[linear.intercept()];
        // Every class has rows, which bound its intercept.
        let is_bounded = intercept.is_proper() || self.choice().classes > 0;
        if !self.kind().can_separate() || (columns.is_empty() && is_bounded) {
            return Ok(());
        }
        let choice = self.choice().canonical();
        let mut priors =
            vec![Prior::ABSENT; Layout::of(Kind::Family(choice), columns.len()).size()];
        priors[linear.intercept()] = intercept;
        let origin =
            given.origin.as_ref().map(|origin| columns.iter().map(|&j| origin[j]).collect());
        let specification = &Specification {
            choice,
            columns: columns.len(),
            priors,
            origin,
            joint: Joint::Independent,
            ..*given
        };
        let found = with_columns(rows, &columns, |rows| {
            let statistics = &accumulate(&rows, given.intercept, self.job)?.statistics;
            Regression { specification, statistics, source: &Source::of(rows), job: self.job }
                .fit(None, None, false)
        });
        match found {
            Err(Error::Refused(Refusal::Separation { columns: own, complete })) => {
                Err(Refusal::Separation {
                    columns: own.iter().map(|&k| columns[k]).collect(),
                    complete,
                }
                .into())
            }
            other => other.map(drop),
        }
    }

    /// The means of the columns that lie far from zero. Those are mostly not zero, so the others
    /// stay as sparse as they are.
    pub(super) fn wide_shift(&self) -> Vec<f64> {
        let each = self.means().0.into_iter().zip(self.sds().0);
        each.map(|(mean, sd)| if mean.abs() > sd { mean } else { 0.0 }).collect()
    }

    pub(super) fn wide_newton(
        &self,
        model: &StandardisedModel,
        start: &[f64],
        tolerance: f64,
    ) -> Result<Estimate> {
        let StandardisedModel { kind, units, origin, parameters, .. } = model;
        let solve = |rows: Rows<'_>| {
            let problem =
                Problem { kind: *kind, rows, count: self.rows(), units, origin, parameters };
            minimise(problem, &model.variables(start), self.scaled(model, tolerance), self.job)
        };
        let outcome = match self.source {
            Source::Memory { rows, .. } => solve(*rows),
            _ => self.with_equivalent_rows(solve),
        };
        Ok(self.estimate(model, outcome?))
    }

    /// Calls `work` with rows that have these statistics: the means, plus and minus the root's.
    fn with_equivalent_rows<T>(&self, work: impl FnOnce(Rows<'_>) -> Result<T>) -> Result<T> {
        let Statistics { mean, scale, gram, .. } = self.statistics;
        let (root, width) =
            (gram.root().ok_or(Refusal::TooWide)?.rows(), self.statistics.predictors());
        let (count, weight) = (2 * root.nrows(), self.weight() / (2 * root.nrows()) as f64);
        let stretch = [1.0, -1.0].map(|sign| sign / (2.0 * weight).sqrt());
        let table = Mat::from_fn(width + 1, count, |j, i| {
            mean[j].hi + stretch[i % 2] * root[(i / 2, j)] / scale[j]
        });
        let x: Vec<f64> =
            (0..count).flat_map(|i| &table.col_as_slice(i)[..width]).copied().collect();
        let (y, weights): (Vec<f64>, Vec<f64>) =
            table.row(width).iter().map(|&y| (y, weight)).unzip();
        let rows = Rows::new(Matrix::from_rows(&x, width), Matrix::from_rows(&y, 1));
        work(Rows { weights: Some(Matrix::from_rows(&weights, 1)), ..rows })
    }

    /// The cost of an estimate, less its priors' part.
    pub(super) fn likelihood_cost(&self, estimate: &Estimate) -> f64 {
        let model = &estimate.model;
        let variables = model.variables(&estimate.values);
        let joint = model.joint.penalty(&variables, &model.parameters);
        let each = model.parameters.iter().zip(variables);
        let penalties = each.filter(|(one, _)| !one.prior.is_known()).map(|(one, variable)| {
            let limits = one.limits();
            one.smooth_penalty(variable)[0] + limits.sharpness * (variable - limits.kink).abs()
        });
        estimate.cost() - (joint + penalties.sum::<f64>()) * model.cost_scale / self.rows()
    }
}
