//! Any family's loss and its derivatives, for a run of rows. Nothing else here knows the family.

use pulp::Simd;
use smallvec::SmallVec;

use crate::constraint::Constraint;
use crate::data::Rows;
use crate::family::{Choice, Kind, WithLosses};
use crate::loss::{Derivatives, HELD, Held, MAX_AUXILIARIES, MultiLoss, MultiRow, Row};
use crate::numeric::{Lanes, arch};

/// Runs are padded to a multiple of this, which any vector's width divides.
const PADDING: usize = 32;

/// Rows that do not count, and the padding, have weight zero.
pub struct Responses {
    pub y: Vec<f64>,
    pub weight: Vec<f64>,
    pub trials: Vec<f64>,
}

/// For each of the padded rows. Derivatives are by the linear predictor, and by the auxiliaries' logarithms.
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

/// A sum for each auxiliary.
#[derive(Clone, Default)]
pub struct ByAuxiliary(pub SmallVec<[f64; MAX_AUXILIARIES]>);

impl ByAuxiliary {
    #[inline]
    pub fn add(&mut self, terms: impl ExactSizeIterator<Item = f64>) {
        if self.0.len() < terms.len() {
            self.0.resize(terms.len(), 0.0);
        }
        self.0.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
    }
}

pub trait RowLoss: Sync {
    fn is_convex(&self) -> bool;
    fn write(&self, rows: &Responses, predictor: &[f64], terms: &mut RowTerms);
}

/// At these values of the auxiliaries.
pub fn row_loss(choice: Choice, auxiliaries: &[f64]) -> Box<dyn RowLoss> {
    struct Boxed(Vec<f64>, Vec<f64>);

    impl WithLosses for Boxed {
        type Output = Box<dyn RowLoss>;

        fn with<L: MultiLoss>(self, loss_at: impl Fn(&[f64]) -> L) -> Self::Output {
            Box::new((loss_at(&self.0), self.1))
        }
    }

    let each = choice.auxiliaries().iter().zip(auxiliaries);
    let by_log =
        each.map(|(one, &value)| if one.constraint == Constraint::Free { value } else { 1.0 });
    Kind::Family(choice).with(Boxed(choice.variables(auxiliaries), by_log.collect()))
}

/// With the derivative of each auxiliary's variable by its logarithm.
impl<L: MultiLoss> RowLoss for (L, Vec<f64>) {
    fn is_convex(&self) -> bool {
        self.0.is_convex()
    }

    fn write(&self, rows: &Responses, predictor: &[f64], terms: &mut RowTerms) {
        write(&self.0, &self.1, rows, predictor, terms);
    }
}

/// Keeps the derivatives of one group of rows.
struct Store<'a, S: Simd> {
    terms: &'a mut RowTerms,
    by_log: &'a [f64],
    weight: Held<S>,
    index: usize,
}

impl<S: Simd> Derivatives<S, HELD> for Store<'_, S> {
    #[inline(always)]
    fn order(&self) -> usize {
        2
    }

    #[inline(always)]
    fn gradient(&mut self, variable: usize, value: Held<S>) {
        let value = value.unless_zero(self.weight);
        match variable.checked_sub(1) {
            None => value.store(&mut self.terms.slope, self.index),
            Some(j) => (value * self.by_log[j]).store(&mut self.terms.auxiliary[j], self.index),
        }
    }

    #[inline(always)]
    fn hessian(&mut self, first: usize, second: usize, value: Held<S>) {
        let value = value.unless_zero(self.weight);
        match (first.max(second).checked_sub(1), first.min(second)) {
            (None, _) => value.store(&mut self.terms.curvature, self.index),
            (Some(j), 0) => (value * self.by_log[j]).store(&mut self.terms.cross[j], self.index),
            _ => {}
        }
    }
}

#[pulp::with_simd(write = arch())]
#[inline(always)]
fn write_with<S: Simd, L: MultiLoss>(
    simd: S,
    loss: &L,
    by_log: &[f64],
    rows: &Responses,
    predictor: &[f64],
    terms: &mut RowTerms,
) {
    for index in 0..rows.y.len() / Held::<S>::WIDTH {
        let weight = Lanes::load_group(simd, &rows.weight, index);
        let row = Row::<S, HELD> {
            y: Lanes::load_group(simd, &rows.y, index),
            predictor: Lanes::load_group(simd, predictor, index),
            weight,
            trials: Lanes::load_group(simd, &rows.trials, index),
        };
        let store = &mut Store { terms, by_log, weight, index };
        let found = loss.differentiate(MultiRow::new(simd, row, &[], index), store);
        // Only overflow, far out in a tail, makes NaN.
        let found = found.if_below(f64::INFINITY, found, weight.constant(f64::INFINITY));
        found.unless_zero(weight).store(&mut terms.loss, index);
    }
}
