//! One block's power series from the cubes on, summed in float32 for several points at once.

use pulp::Simd;

use crate::loss::{DEGREE, Expandable, HELD, Observed};
use crate::numeric::{Lanes, Panel, widest};
use crate::runtime::BLOCK_ROWS;

/// How many points [`sum_at`] takes.
pub const POINTS: usize = 4;
/// Rows in a cache line.
const LINE: usize = 16;
const TERMS: usize = DEGREE - 2;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Line([f32; LINE]);

impl Line {
    #[inline(always)]
    fn vectors<S: Simd>(&self) -> &[S::f32s] {
        bytemuck::cast_slice(&self.0)
    }
}

pub struct Remainder {
    /// For each line of rows, all the predictors.
    x: Vec<Line>,
    predictors: usize,
    terms: Vec<[Line; TERMS]>,
    /// The largest of the rows' [envelopes](crate::loss::Series::envelope).
    envelope: f64,
    moves: [[Line; POINTS]; BLOCK_ROWS / LINE],
}

impl Remainder {
    pub fn new(predictors: usize) -> Self {
        let (x, terms, moves) = Default::default();
        Self { x, predictors, terms, envelope: 0.0, moves }
    }

    /// Takes the panel's rows, and their series about `centre`.
    #[inline(always)]
    pub fn read<S: Simd>(
        &mut self,
        simd: S,
        family: &impl Expandable,
        panel: &Panel,
        scale: &[f64],
        observed: &Observed,
        centre: &[f64],
    ) {
        // Vectors are taken in pairs, and one may be a whole line.
        let lines = panel.rows().div_ceil(LINE).next_multiple_of(2);
        self.x.clear();
        self.x.resize(lines * self.predictors, Line::default());
        for (column, scale) in scale.iter().enumerate() {
            for (line, values) in panel.column(column).chunks(LINE).enumerate() {
                let singles = &mut self.x[line * self.predictors + column].0;
                singles.iter_mut().zip(values).for_each(|(to, from)| *to = (from * scale) as f32);
            }
        }
        self.terms.resize(lines, Default::default());
        let mut envelope = Lanes::zeros(simd);
        let width = HELD * S::F64_LANES;
        assert!(LINE.is_multiple_of(width));
        for first in (0..lines * LINE).step_by(width) {
            let series = family.series(observed.row(simd, centre, first / width));
            envelope = envelope.max(series.envelope);
            for (line, term) in self.terms[first / LINE].iter_mut().zip(&series.terms) {
                let singles = line.0[first % LINE..].iter_mut();
                singles.zip(term.values()).for_each(|(to, from)| *to = *from as f32);
            }
        }
        self.envelope = envelope.values().iter().copied().fold(0.0, f64::max);
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn sum_series<S: Simd>(&self, simd: S) -> [[f64; 2]; POINTS] {
        let [mut sums, mut tenths] = [[simd.splat_f32s(0.0); POINTS]; 2];
        for (terms, moves) in self.terms.iter().zip(&self.moves) {
            for vector in 0..LINE / S::F32_LANES {
                let mut series = [terms[TERMS - 1].vectors::<S>()[vector]; POINTS];
                for term in terms[..TERMS - 1].iter().rev() {
                    for k in 0..POINTS {
                        let step = moves[k].vectors::<S>()[vector];
                        series[k] =
                            simd.mul_add_e_f32s(series[k], step, term.vectors::<S>()[vector]);
                    }
                }
                for k in 0..POINTS {
                    const { assert!(DEGREE + 1 == 10) };
                    let step = moves[k].vectors::<S>()[vector];
                    let square = simd.mul_f32s(step, step);
                    let cube = simd.mul_f32s(square, step);
                    let fifth = simd.mul_f32s(cube, square);
                    sums[k] = simd.mul_add_e_f32s(series[k], cube, sums[k]);
                    tenths[k] = simd.mul_add_e_f32s(fifth, fifth, tenths[k]);
                }
            }
        }
        let mut found = [[0.0; 2]; POINTS];
        for k in 0..POINTS {
            let (sum, tenths) = (simd.reduce_sum_f32s(sums[k]), simd.reduce_sum_f32s(tenths[k]));
            found[k] = [sum.into(), self.envelope * f64::from(tenths)];
        }
        found
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn find_moves<S: Simd>(&mut self, simd: S, steps: &[f32]) {
        let (columns, size) = (self.predictors, self.predictors + 1);
        // Slices of one known length leave no bounds checks in the inner loop.
        let (a, b) = (&steps[1..][..columns], &steps[size + 1..][..columns]);
        let (c, d) = (&steps[2 * size + 1..][..columns], &steps[3 * size + 1..][..columns]);
        let constants = [steps[0], steps[size], steps[2 * size], steps[3 * size]];
        let per_line = LINE / S::F32_LANES;
        for pair in 0..self.terms.len() * per_line / 2 {
            let (left, right) = (2 * pair, 2 * pair + 1);
            let left_x = &self.x[left / per_line * columns..][..columns];
            let right_x = &self.x[right / per_line * columns..][..columns];
            let mut sums = [[simd.splat_f32s(0.0); 2]; POINTS];
            for k in 0..POINTS {
                sums[k] = [simd.splat_f32s(constants[k]); 2];
            }
            for j in 0..columns {
                let left = left_x[j].vectors::<S>()[left % per_line];
                let right = right_x[j].vectors::<S>()[right % per_line];
                for (sums, step) in sums.iter_mut().zip([a[j], b[j], c[j], d[j]]) {
                    let step = simd.splat_f32s(step);
                    sums[0] = simd.mul_add_e_f32s(left, step, sums[0]);
                    sums[1] = simd.mul_add_e_f32s(right, step, sums[1]);
                }
            }
            for (half, vector) in [left, right].into_iter().enumerate() {
                for k in 0..POINTS {
                    let line = &mut self.moves[vector / per_line][k].0;
                    bytemuck::cast_slice_mut(line)[vector % per_line] = sums[k][half];
                }
            }
        }
    }
}

/// For each of [`POINTS`] steps from the centre: the sum, and a bound on what it leaves out.
#[pulp::with_simd(sum_at = widest())]
#[inline(always)]
pub fn sum_at_with<S: Simd>(
    simd: S,
    remainder: &mut Remainder,
    steps: &[f32],
) -> [[f64; 2]; POINTS] {
    remainder.find_moves(simd, steps);
    remainder.sum_series(simd)
}
