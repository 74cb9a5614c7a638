//! Any family's loss and its derivatives, for a run of rows. Nothing else here knows the family.

use pulp::Simd;

use crate::data::Rows;
use crate::family::{Choice, Family, WithFamily};
use crate::link::Link;
use crate::loss::{HELD, Held, MAX_AUXILIARIES, Row};
use crate::numeric::{Lanes, arch};

/// Runs are padded to a multiple of this, which any vector's width divides.
const PADDING: usize = 32;

/// Rows that do not count, and the padding, have weight zero.
pub struct Responses {
    pub y: Vec<f64>,
    pub weight: Vec<f64>,
    pub trials: Vec<f64>,
}

/// For each of the padded rows. Derivatives are as in [`crate::loss::Terms`].
#[derive(Clone)]
pub struct RowTerms {
    pub loss: Vec<f64>,
    pub slope: Vec<f64>,
    pub curvature: Vec<f64>,
    /// These two have a column for each auxiliary.
    pub auxiliary: Vec<Vec<f64>>,
    pub cross: Vec<Vec<f64>>,
}

impl Responses {
    pub fn of(rows: &Rows<'_>, indices: impl ExactSizeIterator<Item = usize>) -> Self {
        let zeros = vec![0.0; indices.len().next_multiple_of(PADDING)];
        let mut own = Self { y: zeros.clone(), weight: zeros.clone(), trials: zeros };
        for (place, row) in indices.enumerate().filter(|&(_, row)| rows.weight(row) != 0.0) {
            own.y[place] = rows.y.get(row, 0);
            own.weight[place] = rows.weight(row);
            own.trials[place] = rows.trials_of(row);
        }
        own
    }

    pub fn zeros(&self) -> Vec<f64> {
        vec![0.0; self.y.len()]
    }

    pub fn terms(&self, auxiliaries: usize) -> RowTerms {
        RowTerms {
            loss: self.zeros(),
            slope: self.zeros(),
            curvature: self.zeros(),
            auxiliary: vec![self.zeros(); auxiliaries],
            cross: vec![self.zeros(); auxiliaries],
        }
    }
}

pub type ByAuxiliary = [f64; MAX_AUXILIARIES];

pub trait RowLoss: Sync {
    fn is_convex(&self) -> bool;
    fn write(&self, rows: &Responses, predictor: &[f64], terms: &mut RowTerms);
}

/// `variables` are the auxiliaries' unconstrained ones.
pub fn row_loss(choice: Choice, variables: &[f64]) -> Box<dyn RowLoss> {
    struct Boxed<'a>(&'static Link, &'a [f64]);
    impl WithFamily for Boxed<'_> {
        type Output = Box<dyn RowLoss>;
        fn with<F: Family>(self) -> Self::Output {
            Box::new(F::new(self.0, self.1))
        }
    }
    choice.family.with(Boxed(choice.link(), variables))
}

impl<F: Family> RowLoss for F {
    fn is_convex(&self) -> bool {
        F::CONVEX
    }

    fn write(&self, rows: &Responses, predictor: &[f64], terms: &mut RowTerms) {
        write(self, rows, predictor, terms);
    }
}

#[pulp::with_simd(write = arch())]
#[inline(always)]
fn write_with<S: Simd, F: Family>(
    simd: S,
    family: &F,
    rows: &Responses,
    predictor: &[f64],
    output: &mut RowTerms,
) {
    for index in 0..rows.y.len() / Held::<S>::WIDTH {
        let weight = Lanes::load_group(simd, &rows.weight, index);
        let terms = family.terms(Row::<S, HELD> {
            y: Lanes::load_group(simd, &rows.y, index),
            predictor: Lanes::load_group(simd, predictor, index),
            weight,
            trials: Lanes::load_group(simd, &rows.trials, index),
        });
        // Only overflow, far out in a tail, makes NaN.
        let loss = terms.loss.if_below(f64::INFINITY, terms.loss, weight.constant(f64::INFINITY));
        loss.unless_zero(weight).store(&mut output.loss, index);
        terms.gradient.unless_zero(weight).store(&mut output.slope, index);
        terms.curvature.unless_zero(weight).store(&mut output.curvature, index);
        for j in 0..F::AUXILIARIES {
            terms.auxiliary_gradient[j].unless_zero(weight).store(&mut output.auxiliary[j], index);
            terms.cross[j].unless_zero(weight).store(&mut output.cross[j], index);
        }
    }
}
