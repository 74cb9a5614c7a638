//! From the few parameters that a wide model's rows bear on, to all its coefficients.
//!
//! Over their priors' scales and about their centres, the coefficients with Normal priors are
//! `V w`, plus a part outside the span of `V` that keeps its prior whatever the rows and sigma.
//! The reduced model has any intercept, the flat coefficients, `w`, and one standard Normal that
//! stands for that last part. A linear quantity loads on it by the norm of its own part there.

use faer::{Col, ColRef, Mat, MatMut, MatRef};
use serde::{Deserialize, Serialize};

use super::predict::Quantities;
use super::safe_norm;
use crate::data::{Matrix, Predictors};
use crate::error::Result;
use crate::numeric::{Panel, matrix_format};
use crate::runtime::{Job, blocks_of};

/// If less than this share of a square is outside the span, a difference of squares loses digits.
const NEARLY_INSIDE: f64 = 1e-3;
const BLOCK_VALUES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Lift {
    pub intercept: bool,
    /// The predictors' values at which the intercept is the linear predictor.
    pub origin: Vec<f64>,
    /// The columns with flat priors.
    pub flat: Vec<usize>,
    /// Of the Normal priors. These and the rows of `vectors` are zero for any other column.
    pub locs: Vec<f64>,
    pub scales: Vec<f64>,
    /// `V`, after a first row for the intercept.
    #[serde(with = "matrix_format")]
    pub vectors: Mat<f64>,
}

/// Quantities of the reduced model.
pub struct Reduced {
    /// By rows.
    design: Vec<f64>,
    offset: Vec<f64>,
    zeros: Vec<f64>,
}

impl Reduced {
    fn zeros(count: usize, width: usize) -> Self {
        Self { design: vec![0.0; count * width], offset: vec![0.0; count], zeros: vec![0.0; width] }
    }

    pub fn design(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(&self.design, self.offset.len(), self.zeros.len())
    }

    pub fn with_noise<'a>(&'a self, noise: &'a [f64]) -> Quantities<'a> {
        let x = Matrix::with_shape(&self.design, [self.offset.len(), self.zeros.len()]);
        Quantities { x: Predictors::Array(x), origin: &self.zeros, offset: &self.offset, noise }
    }
}

impl Lift {
    fn vectors(&self) -> MatRef<'_, f64> {
        self.vectors.get(1.., ..)
    }

    /// How many of the intercept and the coefficients there are.
    pub fn size(&self) -> usize {
        usize::from(self.intercept) + self.origin.len()
    }

    /// How many of the reduced model's parameters are the whole model's too.
    fn shared(&self) -> usize {
        usize::from(self.intercept) + self.flat.len()
    }

    /// What multiplies the reduced parameters in each of the whole model's.
    pub fn directions(&self, reduced: MatRef<'_, f64>) -> Mat<f64> {
        let first = usize::from(self.intercept);
        let mut whole = Mat::zeros(self.size(), reduced.ncols());
        let spanned = self.vectors() * reduced.subrows(self.shared(), self.vectors().ncols());
        whole
            .get_mut(first.., ..)
            .copy_from(ColRef::from_slice(&self.scales).as_diagonal() * spanned);
        for (k, position) in (0..first).chain(self.flat.iter().map(|j| first + j)).enumerate() {
            whole.row_mut(position).copy_from(reduced.row(k));
        }
        whole
    }

    /// The whole model's parameters, with nothing outside the span.
    pub fn parameters(&self, reduced: &[f64]) -> Vec<f64> {
        let moves = self.directions(ColRef::from_slice(reduced).as_mat());
        let locs = std::iter::repeat_n(&0.0, self.intercept.into()).chain(&self.locs);
        moves.col(0).iter().zip(locs).map(|(moved, loc)| loc + moved).collect()
    }

    /// Takes the span out of each column. The second time takes out the rounding of the first.
    fn project(&self, mut columns: MatMut<'_, f64>) {
        for _ in 0..2 {
            let inside = self.vectors() * (self.vectors().transpose() * columns.as_ref());
            columns -= inside;
        }
    }

    /// Adds to draws of the coefficients their parts outside the span, from standard `normals`.
    pub fn add_outside(&self, mut draws: MatMut<'_, f64>, normals: MatRef<'_, f64>) {
        let mut outside = normals.to_owned();
        self.project(outside.as_mut());
        draws += ColRef::from_slice(&self.scales).as_diagonal() * outside;
    }

    /// The covariances of those parts, with the intercept at zero.
    pub fn outside_covariance(&self, job: &Job) -> Result<Mat<f64>> {
        let (first, width) = (usize::from(self.intercept), self.origin.len());
        let mut whole = Mat::zeros(self.size(), self.size());
        for range in blocks_of(0..self.size(), 64) {
            job.check()?;
            let mut columns = Mat::from_fn(width, range.len(), |j, k| {
                let loading = match (range.start + k).checked_sub(first) {
                    Some(column) => f64::from(column == j),
                    None => -self.origin[j],
                };
                loading * self.scales[j]
            });
            self.project(columns.as_mut());
            let scaled = ColRef::from_slice(&self.scales).as_diagonal() * columns;
            whole.get_mut(first.., range).copy_from(scaled);
        }
        if self.intercept {
            let others = whole.get(1.., 0).to_owned();
            whole[(0, 0)] = -(ColRef::from_slice(&self.origin).transpose() * &others);
            whole.get_mut(0, 1..).copy_from(others.transpose());
        }
        Ok(whole)
    }

    /// The norm outside the span of a vector that has this `norm` in all, and these loadings.
    fn outside(&self, norm: f64, loadings: &[f64], vector: impl FnOnce() -> Col<f64>) -> f64 {
        if norm == 0.0 {
            return 0.0;
        }
        let loadings = ColRef::from_slice(loadings);
        let share = 1.0 - (loadings.transpose() * loadings) / (norm * norm);
        if share > NEARLY_INSIDE && norm > 1e-140 && norm < 1e140 {
            return norm * share.sqrt();
        }
        let mut vector = vector();
        self.project(vector.as_mat_mut());
        vector.norm_l2()
    }

    /// Writes the reduced rows and adds to the offsets. Each of the `rows` is less the origin.
    fn reduce(
        &self,
        mut rows: MatMut<'_, f64>,
        inside: bool,
        design: &mut [f64],
        offset: &mut [f64],
    ) {
        let (count, flat, spanned) = (rows.nrows(), self.flat.len(), self.vectors().ncols());
        let (width, centres) =
            (design.len() / count, rows.as_ref() * ColRef::from_slice(&self.locs));
        let mut own = MatMut::from_row_major_slice_mut(design, count, width);
        let first = width - (flat + spanned + 1);
        for (k, &j) in self.flat.iter().enumerate() {
            own.as_mut().col_mut(first + k).copy_from(rows.as_ref().col(j));
        }
        for (j, &scale) in self.scales.iter().enumerate() {
            rows.as_mut().col_mut(j).iter_mut().for_each(|value| *value *= scale);
        }
        own.subcols_mut(first + flat, spanned).copy_from(rows.as_ref() * self.vectors());
        for (i, (own, offset)) in design.chunks_mut(width).zip(offset).enumerate() {
            *offset += centres[i];
            if !inside {
                let row = rows.as_ref().row(i).transpose();
                let (norm, loadings) =
                    (safe_norm((0..row.nrows()).map(|j| row[j])), &own[first + flat..width - 1]);
                own[width - 1] = self.outside(norm, loadings, || row.to_owned());
            }
        }
    }

    /// Training rows are `inside` the span, which rounding would hide.
    pub fn of_rows(&self, rows: &Quantities<'_>, inside: bool, job: &Job) -> Result<Reduced> {
        let (columns, width) = (self.origin.len(), self.flat.len() + self.vectors().ncols() + 1);
        let mut found = Reduced::zeros(rows.x.rows(), width);
        found.offset.copy_from_slice(rows.offset);
        let length = (BLOCK_VALUES / columns).clamp(8, 128);
        let parts = found.design.chunks_mut(length * width).zip(found.offset.chunks_mut(length));
        job.each(&mut parts.collect::<Vec<_>>(), |k, (design, offset)| {
            let mut panel = Panel::new(offset.len(), columns);
            rows.x.read(k * length..k * length + offset.len(), &self.origin, &mut panel);
            let (values, stride) = panel.columns_from_mut(0);
            let values = MatMut::from_column_major_slice_mut(
                &mut values[..stride * columns],
                stride,
                columns,
            );
            self.reduce(values.subrows_mut(0, offset.len()), inside, design, offset);
            Ok(())
        })?;
        Ok(found)
    }

    /// The parameters at `positions`, with the intercept at zero. Their first column multiplies
    /// any intercept.
    pub fn of_parameters(&self, positions: &[usize], job: &Job) -> Result<Reduced> {
        let (first, shared) = (usize::from(self.intercept), self.shared());
        let width = shared + self.vectors().ncols() + 1;
        let mut found = Reduced::zeros(positions.len(), width);
        let each = found.design.chunks_mut(width).zip(&mut found.offset);
        for ((own, offset), &position) in each.zip(positions) {
            job.check()?;
            let Some(j) = position.checked_sub(first) else {
                let mut row = Col::from_fn(self.origin.len(), |j| -self.origin[j]);
                self.reduce(
                    row.as_mat_mut().transpose_mut(),
                    false,
                    own,
                    std::slice::from_mut(offset),
                );
                own[0] = 1.0;
                continue;
            };
            if let Ok(k) = self.flat.binary_search(&j) {
                own[first + k] = 1.0;
            } else if self.scales[j] > 0.0 {
                own[shared..]
                    .iter_mut()
                    .zip(self.vectors().row(j).iter())
                    .for_each(|(a, b)| *a = *b);
                let alone = || Col::from_fn(self.origin.len(), |i| f64::from(i == j));
                own[width - 1] = self.outside(1.0, &own[shared..width - 1], alone);
                own.iter_mut().for_each(|loading| *loading *= self.scales[j]);
                *offset = self.locs[j];
            }
        }
        Ok(found)
    }
}

/// A root of the reduced parameters' covariance. Most of its columns have one entry, and need no
/// product of matrices.
pub struct SplitRoot {
    /// The norm of those entries in each row.
    singles: Vec<f64>,
    others: Mat<f64>,
}

impl SplitRoot {
    pub fn of(root: MatRef<'_, f64>) -> Self {
        let (mut singles, mut others) = (vec![0.0; root.nrows()], Mat::zeros(root.nrows(), 0));
        for column in root.col_iter() {
            let mut entries = column.iter().enumerate().filter(|(_, entry)| **entry != 0.0);
            match (entries.next(), entries.next()) {
                (Some((j, entry)), None) => singles[j] = entry.hypot(singles[j]),
                _ => others.push_col(column),
            }
        }
        Self { singles, others }
    }

    /// Of each row of `design` times the root.
    pub fn norms(&self, design: MatRef<'_, f64>) -> Vec<f64> {
        let products = self.others.transpose() * design.transpose();
        let mut terms = vec![0.0; self.singles.len()];
        let norm = |k: usize| {
            let row = design.row(k).try_as_row_major().expect("it is by rows").as_slice();
            terms.iter_mut().zip(row).zip(&self.singles).for_each(|((term, a), b)| *term = a * b);
            let [terms, products] = [ColRef::from_slice(&terms), products.col(k)];
            let plain = (terms.transpose() * terms + products.transpose() * products).sqrt();
            if (1e-140..1e140).contains(&plain) {
                plain
            } else {
                terms.norm_l2().hypot(products.norm_l2())
            }
        };
        (0..design.nrows()).map(norm).collect()
    }
}

/// Lets serde carry a lift that several posteriors share.
pub mod shared {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Lift;

    pub fn serialize<S: Serializer>(lift: &Option<Arc<Lift>>, to: S) -> Result<S::Ok, S::Error> {
        lift.as_deref().serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Arc<Lift>>, D::Error> {
        Ok(Option::deserialize(from)?.map(Arc::new))
    }
}
