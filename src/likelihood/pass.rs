//! The one pass over the rows that serves every family and every method.

use std::ops::Range;

use super::block::{Point, Products, Scratch, Totals, add_to};
use super::gradient::RANGE_ROWS;
use super::{Evaluation, Order, Partitioned, Pass, Piece, Standardisation};
use crate::data::Rows;
use crate::error::Result;
use crate::family::{Kind, WithLoss};
use crate::layout::Layout;
use crate::loss::{Loss, MAX_AUXILIARIES};
use crate::numeric::products::add_inner_products;
use crate::numeric::{Double, Runs, Triangle};
use crate::runtime::{BLOCK_ROWS, Job, blocks, blocks_of};
use crate::statistics::Statistics;

pub struct Likelihood<'a> {
    pub kind: Kind,
    pub rows: Rows<'a>,
    pub units: &'a Standardisation,
    /// Of the same rows. Only a rough Hessian needs them, and a partition's share of one does not.
    pub statistics: Option<&'a Statistics>,
    /// If the rows are elsewhere, `rows` is empty. Only whole passes are then possible.
    pub partitioned: Option<&'a dyn Partitioned>,
}

impl<'a> Likelihood<'a> {
    pub fn layout(&self) -> Layout {
        Layout::of(self.kind, self.units.predictors())
    }

    pub(super) fn auxiliaries<'p>(&self, point: &'p [f64]) -> &'p [f64] {
        &point[self.layout().auxiliaries()]
    }

    pub(super) fn read(&self, scratch: &mut Scratch, range: Range<usize>) {
        scratch.block.read(&self.rows, range, &self.units.shift);
        scratch.block.clear_absent(&self.rows);
    }

    pub fn evaluate(&self, point: &[f64], order: Order, job: &Job) -> Result<Evaluation> {
        let sums = match self.partitioned {
            Some(parts) => Sums::from_share(
                &parts.pass(self, Pass::Sums(order), point)?,
                self.units.predictors(),
            ),
            None => self.sums(point, order, job)?,
        };
        let gradient = self.gradient(&sums.totals, &sums.gradient);
        Ok(Evaluation { value: sums.totals.loss, gradient, hessian: self.hessian(sums, order) })
    }

    pub(super) fn sums(&self, point: &[f64], order: Order, job: &Job) -> Result<Sums> {
        let task = WholePass { likelihood: self, point: Point::new(self.units, point), order, job };
        self.kind.at(self.auxiliaries(point), task)
    }

    pub(super) fn gradient(&self, totals: &Totals, products: &[f64]) -> Vec<f64> {
        let scaled = products.iter().zip(&self.units.scale).map(|(product, scale)| product * scale);
        let auxiliaries = totals.auxiliary_gradient.into_iter().take(self.kind.auxiliaries().len());
        std::iter::once(totals.gradient).chain(scaled).chain(auxiliaries).collect()
    }

    fn hessian(&self, sums: Sums, order: Order) -> Triangle<Double> {
        let layout = self.layout();
        let (first, size, totals) = (layout.auxiliaries().start, layout.size(), sums.totals);
        if order == Order::RoughHessian {
            let statistics = self.statistics.expect("a model gives its statistics");
            let weight = statistics.totals.weight.hi;
            let mut hessian = self.units.gram(
                statistics,
                layout,
                &[(totals.curvature / weight).abs().max(1e-12)],
            );
            (first..size).for_each(|k| hessian[(k, k)] = weight.into());
            return hessian;
        }
        let Some([positive, negative]) = sums.products else { return Triangle::zeros(0) };
        // The products have their column of ones last.
        let column = |i: usize| (i + first - 1) % first;
        Triangle::from_fn(size, |i, j| match (i.checked_sub(first), j.checked_sub(first)) {
            (None, _) => positive.get(column(i), column(j)) - negative.get(column(i), column(j)),
            (Some(k), None) if j == 0 => totals.cross[k].into(),
            (Some(k), None) => (sums.cross[k][j - 1] * self.units.scale[j - 1]).into(),
            (Some(k), Some(l)) => totals.auxiliary_curvature[k * (k + 1) / 2 + l].into(),
        })
    }

    /// For each row: its curvature, and its slopes by the linear predictor and the auxiliaries.
    pub fn row_derivatives(
        &self,
        point: &[f64],
        output: &mut [[f64; 2 + MAX_AUXILIARIES]],
        job: &Job,
    ) -> Result<()> {
        let task = EachRow { likelihood: self, point: Point::new(self.units, point), output, job };
        self.kind.at(self.auxiliaries(point), task)
    }

    pub fn piece(&'a self) -> Piece<'a> {
        Piece::new(self)
    }
}

impl Products {
    fn zeros(size: usize, order: Order) -> Self {
        if order == Order::Hessian {
            Self::Plain(Triangle::zeros(size))
        } else {
            Self::Precise(Triangle::zeros(size))
        }
    }

    /// An empty matrix stands for zeros.
    fn get(&self, i: usize, j: usize) -> Double {
        match self {
            Self::Plain(sums) if sums.size() > 0 => sums[(i, j)].into(),
            Self::Precise(sums) if sums.size() > 0 => sums[(i, j)],
            _ => Double::ZERO,
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Self::Plain(left), Self::Plain(right)) => Self::Plain(left.plus(&right)),
            (Self::Precise(left), Self::Precise(right)) => Self::Precise(left.plus(&right)),
            _ => unreachable!("one likelihood has one precision"),
        }
    }
}

pub(super) struct Sums {
    totals: Totals,
    gradient: Vec<f64>,
    cross: [Vec<f64>; MAX_AUXILIARIES],
    /// Of the rows of positive curvature, and of those of negative.
    products: Option<[Products; 2]>,
}

impl Sums {
    fn zeros(predictors: usize) -> Self {
        let zeros = vec![0.0; predictors];
        Self {
            totals: Totals::default(),
            cross: std::array::from_fn(|_| zeros.clone()),
            gradient: zeros,
            products: None,
        }
    }

    /// All but the products.
    fn entries(&mut self) -> impl Iterator<Item = &mut f64> {
        self.totals.entries().chain(&mut self.gradient).chain(self.cross.iter_mut().flatten())
    }

    pub(super) fn into_share(mut self) -> Vec<Double> {
        let mut share: Vec<Double> = self.entries().map(|entry| (*entry).into()).collect();
        if let Some([positive, negative]) = &self.products {
            let net = |i, j| positive.get(i, j) - negative.get(i, j);
            share.extend(Triangle::from_fn(self.gradient.len() + 1, net).packed());
        }
        share
    }

    fn from_share(share: &[Double], predictors: usize) -> Self {
        let (mut sums, mut values) = (Self::zeros(predictors), share.iter().copied());
        sums.entries().zip(&mut values).for_each(|(entry, value)| *entry = value.hi);
        sums.products = Triangle::from_packed(predictors + 1, values.collect())
            .map(|net| [Products::Precise(net), Products::Plain(Triangle::zeros(0))]);
        sums
    }

    fn plus(mut self, other: Self) -> Self {
        self.totals.add(&other.totals);
        add_to(&mut self.gradient, &other.gradient);
        self.cross.iter_mut().zip(&other.cross).for_each(|(sums, terms)| add_to(sums, terms));
        let products =
            self.products.zip(other.products).map(|([a, b], [c, d])| [a.plus(c), b.plus(d)]);
        Self { products, ..self }
    }
}

struct WholePass<'a> {
    likelihood: &'a Likelihood<'a>,
    point: Point,
    order: Order,
    job: &'a Job,
}

impl WithLoss for WholePass<'_> {
    type Output = Result<Sums>;

    fn with<F: Loss>(self, family: &F) -> Result<Sums> {
        let sum_span = |span| match self.order {
            Order::Gradient | Order::RoughHessian => self.gradient_of(family, span),
            Order::Hessian | Order::PreciseHessian => self.hessian_of(family, span),
        };
        self.job.reduce(self.likelihood.rows.count(), sum_span, Sums::plus)
    }
}

impl WholePass<'_> {
    fn gradient_of<F: Loss>(&self, family: &F, span: Range<usize>) -> Result<Sums> {
        let (mut piece, mut sums) = (self.likelihood.piece(), Sums::zeros(self.point.coef.len()));
        for range in blocks_of(span, RANGE_ROWS) {
            self.job.check()?;
            piece.read(range);
            sums.totals.add(&piece.add(family, &self.point, &mut sums.gradient));
        }
        Ok(sums)
    }

    fn hessian_of<F: Loss>(&self, family: &F, span: Range<usize>) -> Result<Sums> {
        let Self { likelihood, ref point, order, job } = *self;
        let (units, size) = (likelihood.units, point.coef.len() + 1);
        let (mut scratch, mut sums) =
            (Scratch::new(&likelihood.rows, BLOCK_ROWS), Sums::zeros(size - 1));
        let mut positive = Products::zeros(size, order);
        let mut negative = Products::zeros(if F::CONVEX { 0 } else { size }, order);
        for range in blocks(span) {
            likelihood.read(&mut scratch, range.clone());
            sums.totals.add(&scratch.evaluate(family, units, point, Runs::NONE));
            scratch.add_gradient(&mut sums.gradient, Runs::NONE);
            for (sums, cross) in
                sums.cross.iter_mut().zip(&scratch.columns.cross).take(F::AUXILIARIES)
            {
                add_inner_products(sums, &scratch.block.panel, cross, Runs::NONE);
            }
            let next = likelihood.rows.x.after(range.clone());
            scratch.add_products(&mut positive, units, 1.0, next, job)?;
            if !F::CONVEX {
                likelihood.read(&mut scratch, range);
                scratch.add_products(&mut negative, units, -1.0, Runs::NONE, job)?;
            }
        }
        Ok(Sums { products: Some([positive, negative]), ..sums })
    }
}

struct EachRow<'a> {
    likelihood: &'a Likelihood<'a>,
    point: Point,
    output: &'a mut [[f64; 2 + MAX_AUXILIARIES]],
    job: &'a Job,
}

impl WithLoss for EachRow<'_> {
    type Output = Result<()>;

    fn with<F: Loss>(self, family: &F) -> Result<()> {
        let Self { likelihood, point, output, job } = self;
        job.fill(output, |span, output| {
            let mut scratch = Scratch::new(&likelihood.rows, BLOCK_ROWS);
            for (range, output) in blocks(span).zip(output.chunks_mut(BLOCK_ROWS)) {
                likelihood.read(&mut scratch, range);
                scratch.evaluate(family, likelihood.units, &point, Runs::NONE);
                let terms = &scratch.columns;
                for (row, entry) in output.iter_mut().enumerate() {
                    *entry = std::array::from_fn(|k| match k {
                        0 => terms.curvature[row],
                        1 => terms.gradient[row],
                        _ => terms.auxiliary_gradient[k - 2][row],
                    });
                }
            }
            Ok(())
        })
    }
}
