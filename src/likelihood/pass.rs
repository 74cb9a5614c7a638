//! The one pass over the rows that serves every family and every method.

use std::ops::Range;

use super::block::{Products, Scratch, add_to};
use super::gradient::RANGE_ROWS;
use super::terms::BlockLoss;
use super::{Evaluation, Order, Partitioned, Pass, Piece, Standardisation};
use crate::data::Rows;
use crate::error::Result;
use crate::family::{Kind, WithLoss};
use crate::layout::{Layout, LinearPredictor};
use crate::loss::MultiLoss;
use crate::numeric::{Double, Runs, Triangle};
use crate::runtime::{BLOCK_ROWS, Job, blocks, blocks_of};
use crate::statistics::Statistics;

const PART_ROWS: usize = 32 * BLOCK_ROWS;

pub struct Likelihood<'a> {
    pub kind: Kind,
    pub rows: Rows<'a>,
    pub units: &'a Standardisation,
    /// Of the same rows. Only a rough Hessian needs them, and a partition's share of one does not.
    pub statistics: Option<&'a Statistics>,
    /// If the rows are elsewhere, `rows` is empty. Only whole passes are then possible.
    pub partitioned: Option<&'a dyn Partitioned>,
}

impl Likelihood<'_> {
    pub fn layout(&self) -> Layout {
        Layout::of(self.kind, self.units.predictors())
    }

    /// See [`Standardisation::scale_coefficients`]. There may be several points, end to end.
    pub(super) fn scaled(&self, mut points: Vec<f64>) -> Vec<f64> {
        let layout = self.layout();
        for point in points.chunks_mut(layout.size()) {
            self.units.scale_coefficients(layout, point);
        }
        points
    }

    /// Runs `work` on the loss at the auxiliaries of `point`.
    pub(super) fn with_loss<T>(&self, point: &[f64], work: impl FnOnce(&dyn BlockLoss) -> T) -> T {
        struct Erased<Work>(Work);

        impl<T, Work: FnOnce(&dyn BlockLoss) -> T> WithLoss for Erased<Work> {
            type Output = T;

            fn with<L: MultiLoss>(self, loss: &L) -> T {
                self.0(loss)
            }
        }

        self.kind.at(&point[self.layout().auxiliaries()], Erased(work))
    }

    pub fn evaluate(&self, point: &[f64], order: Order, job: &Job) -> Result<Evaluation> {
        let mut found = match self.partitioned {
            Some(parts) => {
                let share = parts.pass(self, Pass::Sums(order), point)?;
                Evaluation::from_share(&share, self.layout().size())
            }
            None => self.sum(point, order, job)?,
        };
        if order == Order::RoughHessian {
            found.hessian = self.rough_hessian(&found.hessian);
        }
        Ok(found)
    }

    /// The part of an evaluation that adds up over rows. In place of a rough Hessian, it has the
    /// total curvatures by the linear predictors.
    pub(super) fn sum(&self, point: &[f64], order: Order, job: &Job) -> Result<Evaluation> {
        let point = &self.scaled(point.to_vec());
        let sums = self.with_loss(point, |loss| {
            let sum_span = |span| match order {
                Order::Gradient | Order::RoughHessian => {
                    self.sum_gradient(loss, point, order, span, job)
                }
                Order::Hessian | Order::PreciseHessian => {
                    self.sum_hessian(loss, point, order, span, job)
                }
            };
            job.reduce(self.rows.count(), sum_span, Sums::plus)
        })?;
        let hessian = match order {
            Order::Gradient | Order::RoughHessian => sums.curvatures,
            Order::Hessian | Order::PreciseHessian => {
                self.hessian(&sums.products, sums.auxiliary_rows)
            }
        };
        Ok(Evaluation { value: sums.loss, gradient: self.scaled(sums.gradient), hessian })
    }

    fn sum_gradient(
        &self,
        loss: &dyn BlockLoss,
        point: &[f64],
        order: Order,
        span: Range<usize>,
        job: &Job,
    ) -> Result<Sums> {
        let (mut piece, mut sums) = (Piece::new(self, order), Sums::zeros(point.len()));
        if order == Order::RoughHessian {
            sums.curvatures = Triangle::zeros(self.layout().linear_predictors().len());
        }
        for range in blocks_of(span, RANGE_ROWS) {
            job.check()?;
            piece.read(range);
            sums.loss += piece.add(loss, point, &mut sums.gradient);
            for [k, l] in pairs(self.layout()).filter(|_| order == Order::RoughHessian) {
                sums.curvatures[(k, l)] += piece.total_curvature([k, l]).into();
            }
        }
        Ok(sums)
    }

    fn sum_hessian(
        &self,
        loss: &dyn BlockLoss,
        point: &[f64],
        order: Order,
        span: Range<usize>,
        job: &Job,
    ) -> Result<Sums> {
        let (layout, mut scratch) = (self.layout(), Scratch::new(self, BLOCK_ROWS, order));
        let zeros = |[k, l]: [usize; 2]| {
            let signs = if k == l && loss.is_convex() { 1 } else { 2 };
            (0..signs).map(|_| Products::zeros(&scratch.block.design, order)).collect()
        };
        let mut sums = Sums {
            auxiliary_rows: vec![vec![0.0; layout.size()]; layout.auxiliaries().len()],
            products: pairs(layout).map(zeros).collect(),
            ..Sums::zeros(layout.size())
        };
        for range in blocks(span) {
            job.check()?;
            scratch.read(range.clone());
            scratch.combine(point, Runs::NONE);
            sums.loss += scratch.fill(loss);
            scratch.add_gradient(&mut sums.gradient, Runs::NONE);
            for (auxiliary, row) in sums.auxiliary_rows.iter_mut().enumerate() {
                scratch.add_auxiliary_row(row, auxiliary);
            }
            let mut is_spoilt = false;
            for (pair, by_sign) in pairs(layout).zip(&mut sums.products) {
                for (sign, products) in [1.0, -1.0].into_iter().zip(by_sign) {
                    if scratch.lacks_sign(pair, sign) {
                        continue;
                    }
                    let mut next = self.rows.x.after(range.clone());
                    if is_spoilt {
                        scratch.read(range.clone());
                        next = Runs::NONE;
                    }
                    scratch.add_products(products, pair, sign, next, job)?;
                    is_spoilt = true;
                }
            }
        }
        Ok(sums)
    }

    fn hessian(
        &self,
        products: &[Vec<Products>],
        auxiliary_rows: Vec<Vec<f64>>,
    ) -> Triangle<Double> {
        let layout = self.layout();
        let mut hessian = Triangle::zeros(layout.size());
        // The products have their column of ones last.
        let positions = |linear: LinearPredictor| -> Vec<usize> {
            linear.coefficients().chain([linear.intercept()]).collect()
        };
        for (pair, by_sign) in pairs(layout).zip(products) {
            let [rows, columns] = pair.map(|k| positions(layout.linear_predictor(k)));
            for (is_negative, products) in [false, true].into_iter().zip(by_sign) {
                products.for_each(|i, j, sum| {
                    let net = if is_negative { hessian[(rows[i], columns[j])] - sum } else { sum };
                    hessian[(rows[i], columns[j])] = net;
                    hessian[(rows[j], columns[i])] = net;
                });
            }
        }
        for (i, row) in layout.auxiliaries().zip(auxiliary_rows) {
            for (j, entry) in self.scaled(row).into_iter().enumerate() {
                hessian[(i, j)] = entry.into();
            }
        }
        hessian
    }

    fn rough_hessian(&self, totals: &Triangle<Double>) -> Triangle<Double> {
        let statistics = self.statistics.expect("a model gives its statistics");
        let (layout, weight) = (self.layout(), statistics.totals.weight.hi);
        let mean = |k: usize| (totals[(k, k)].hi / weight).abs().max(1e-12);
        let curvatures: Vec<f64> = (0..totals.size()).map(mean).collect();
        let mut hessian = self.units.gram(statistics, layout, &curvatures);
        // Only a convex loss's cross terms are sure to leave it positive definite.
        let is_convex = self.kind.choice().is_some_and(|choice| choice.varied == 0);
        for [k, l] in pairs(layout).filter(|[k, l]| is_convex && k != l) {
            let [first, rows, columns] = [0, k, l].map(|k| layout.linear_predictor(k).positions());
            let ratio = totals[(k, l)].hi / (weight * curvatures[0]);
            for (own, i) in first.clone().zip(rows) {
                for (other, j) in first.clone().zip(columns.clone()) {
                    hessian[(i, j)] = hessian[(own, other)] * ratio;
                }
            }
        }
        layout.auxiliaries().for_each(|j| hessian[(j, j)] = weight.into());
        hessian
    }

    /// The length of a row of [`Self::row_derivatives`].
    pub fn row_length(&self) -> usize {
        1 + self.layout().linear_predictors().len() + self.layout().auxiliaries().len()
    }

    /// For each row in turn: its curvature by the first linear predictor, and its gradient by all of
    /// those and the auxiliaries.
    pub fn row_derivatives(&self, point: &[f64], output: &mut [f64], job: &Job) -> Result<()> {
        let (point, length) = (&self.scaled(point.to_vec()), self.row_length());
        let mut parts = Vec::from_iter(output.chunks_mut(PART_ROWS * length));
        self.with_loss(point, |loss| {
            job.each(&mut parts, |part, output| {
                let mut scratch = Scratch::new(self, BLOCK_ROWS, Order::Hessian);
                let span = part * PART_ROWS..part * PART_ROWS + output.len() / length;
                for (range, output) in blocks(span).zip(output.chunks_mut(BLOCK_ROWS * length)) {
                    scratch.read(range);
                    scratch.combine(point, Runs::NONE);
                    scratch.fill(loss);
                    let gradient = (0..length - 1).map(|k| scratch.terms.gradient(k));
                    let terms = std::iter::once(scratch.terms.hessian(0, 0)).chain(gradient);
                    for (k, term) in terms.enumerate() {
                        let each = output.chunks_mut(length).zip(&*term.rows);
                        each.for_each(|(row, value)| row[k] = *value);
                    }
                }
                Ok(())
            })
        })
    }
}

/// Each pair of linear predictors once.
fn pairs(layout: Layout) -> impl Iterator<Item = [usize; 2]> {
    (0..layout.linear_predictors().len()).flat_map(|k| (0..=k).map(move |l| [k, l]))
}

/// What an [`Order`] does not need is empty.
struct Sums {
    loss: f64,
    gradient: Vec<f64>,
    /// By each pair of linear predictors.
    curvatures: Triangle<Double>,
    /// Of the Hessian.
    auxiliary_rows: Vec<Vec<f64>>,
    /// For each of the [`pairs`]: of the rows of positive curvature, and then of any of negative.
    products: Vec<Vec<Products>>,
}

impl Sums {
    fn zeros(size: usize) -> Self {
        Self {
            loss: 0.0,
            gradient: vec![0.0; size],
            curvatures: Triangle::zeros(0),
            auxiliary_rows: Vec::new(),
            products: Vec::new(),
        }
    }

    fn plus(mut self, other: Self) -> Self {
        add_to(&mut self.gradient, &other.gradient);
        for (sums, terms) in self.auxiliary_rows.iter_mut().zip(&other.auxiliary_rows) {
            add_to(sums, terms);
        }
        let products = self.products.into_iter().zip(other.products);
        Self {
            loss: self.loss + other.loss,
            curvatures: self.curvatures.plus(&other.curvatures),
            products: products
                .map(|(a, b)| a.into_iter().zip(b).map(|(a, b)| a.plus(b)).collect())
                .collect(),
            ..self
        }
    }
}
