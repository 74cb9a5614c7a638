//! The likelihood of any family with group effects, by one of three approximations.

mod correction;
mod fit;
mod laplace;
mod model;
mod propagation;
mod quadrature;
pub(super) mod responses;
mod runs;
mod working;

use std::borrow::Cow;

use faer::Mat;
use model::Model;
use responses::RowLoss;
use working::Working;

use super::blocks::sum_blocks;
use super::search::{Criterion, Evaluation, Space, Wanted};
use super::{Fixed, GroupRows, Method};
use crate::data::Rows;
use crate::error::Result;
use crate::family::Choice;
use crate::numeric::{dot, hermite};
use crate::runtime::Job;

#[derive(Clone)]
pub struct Generalised<'a> {
    working: Working<'a>,
    method: Method,
    /// What the method leaves out of the criterion, as a constant and a gradient.
    correction: Option<(f64, Vec<f64>)>,
}

impl<'a> Generalised<'a> {
    /// `columns` has each group's terms, and the family comes with its auxiliaries' starts.
    pub fn new(
        fixed: &'a Fixed<'a>,
        rows: (Rows<'a>, &[GroupRows<'_>]),
        columns: &[Vec<Vec<usize>>],
        family: (Choice, &[f64]),
        job: &Job,
    ) -> Result<Self> {
        let (model, sums) = Model::new(fixed, rows, columns, family, job)?;
        Ok(Self {
            working: Working::new(model, sums, job)?,
            method: Method::Laplace,
            correction: None,
        })
    }

    /// That of the working linear model, and for the auxiliaries their scores' squares.
    fn information(
        &mut self,
        (loss, derivatives): (&dyn RowLoss, &[f64]),
        of_variances: Mat<f64>,
        job: &Job,
    ) -> Result<Mat<f64>> {
        let (of_coefficients, model) = (self.working.information(job)?, &*self.working.model);
        let (own, size) = (model.auxiliaries(), model.space.length());
        let mut information = Mat::zeros(size, size);
        information.get_mut(..own.start, ..own.start).copy_from(of_coefficients);
        information.get_mut(own.end.., own.end..).copy_from(of_variances);
        for (part, block) in model.parts.iter().zip(&self.working.blocks) {
            // Propagation keeps only the quadratics up to date.
            let mut terms = Cow::Borrowed(&block.terms);
            if matches!(self.method, Method::Propagation(_)) && !own.is_empty() {
                loss.write(&part.responses, &block.predictor, terms.to_mut());
            }
            for (i, j) in (0..own.len().pow(2)).map(|ij| (ij / own.len(), ij % own.len())) {
                let scores = terms.auxiliary[i].iter().zip(&terms.auxiliary[j]);
                let rows = scores.zip(&part.responses.weight).filter(|(_, weight)| **weight != 0.0);
                let sum: f64 = rows.map(|((left, right), weight)| left * right / weight).sum();
                information[(own.start + i, own.start + j)] +=
                    sum * derivatives[i] * derivatives[j];
            }
        }
        Ok(information)
    }
}

impl Criterion for Generalised<'_> {
    fn space(&self) -> &Space {
        &self.working.model.space
    }

    fn evaluate(&mut self, point: &[f64], wanted: Wanted, job: &Job) -> Result<Option<Evaluation>> {
        let (model, working) = (self.working.model.clone(), &mut self.working);
        let (loss, derivatives) = (&*model.loss(point), model.logarithms(point).1);
        let (covariance, mut slopes) =
            (model.terms.at(model.variances(point)), model.terms.zeros());
        let factors = &covariance.factors;
        working.set_coefficients(&point[..model.fixed.rank()], job)?;
        let value = match self.method {
            Method::Propagation(nodes) => {
                if !working.value.is_finite()
                    && working.find_mode(factors, loss, 0.01, job)?.is_none()
                {
                    return Ok(None);
                }
                let rule = (loss, hermite::rule(nodes));
                working.propagate(&covariance, rule, wanted.error, &mut slopes, job)?
            }
            Method::Quadrature(nodes) => {
                // Nodes that are a little off centre cost almost nothing.
                let mut is_found =
                    working.find_mode(factors, loss, 100.0 * wanted.error, job)?.is_some();
                if is_found && !loss.is_convex() {
                    working.drop_negative_curvature();
                    is_found = working.factorise(factors, job)?.is_some();
                }
                let rule = (loss, hermite::rule(nodes));
                is_found
                    .then(|| working.integrate(&covariance, rule, &mut slopes, job))
                    .transpose()?
            }
            _ => {
                let step = working.find_mode(factors, loss, wanted.error, job)?;
                step.map(|step| working.laplace(&covariance, loss, &step, &mut slopes, job))
                    .transpose()?
            }
        };
        let Some(mut value) = value else { return Ok(None) };

        let precisions = working.system.precisions(&working.sums, &covariance);
        if !matches!(self.method, Method::Quadrature(_)) {
            for (slope, blocks) in slopes.iter_mut().zip(&precisions) {
                *slope += sum_blocks(blocks, slope.nrows()) * 0.5;
            }
        }
        let mut gradient = working.by_coefficients(job)?;
        gradient.extend(derivatives.iter().zip(&working.by_auxiliary.0).map(|(a, b)| a * b));
        gradient.extend(covariance.gradient(&slopes));
        if let Some((constant, slopes)) = &self.correction {
            value += constant + dot(slopes, point);
            gradient.iter_mut().zip(slopes).for_each(|(entry, slope)| *entry += slope);
        }
        let mut information = Mat::new();
        if wanted.information {
            let of_variances = covariance.information(&working.sums, &precisions);
            information = self.information((loss, &derivatives), of_variances, job)?;
        }
        Ok(Evaluation { value: value - model.constant, gradient, information }.if_finite())
    }
}
