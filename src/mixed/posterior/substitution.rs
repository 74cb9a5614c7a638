//! Maps standard Normals to effects, from the last level of an [`Elimination`] to the first.
//!
//! Each level's own distribution is found anew, from the scales that are given. If those are the
//! elimination's, the map is exact. For any others it is still one to one, it is exact for the first
//! levels, and it costs only one product with the factor.

use super::elimination::{Bordered, Elimination, Scales, with_source};
use super::level::{Level, Slopes, with_level};
use super::number::{LogProduct, Number, sum};
use crate::numeric::arch;

/// Each has an entry for each effect, by position. See [`Level`].
#[derive(Clone)]
pub struct Effects<T> {
    pub normals: Vec<T>,
    /// The linear terms. They begin as those given the coefficients alone.
    pub terms: Vec<T>,
    pub spherical: Vec<T>,
    pub values: Vec<T>,
    /// The derivative of each of `spherical` by its Normal.
    pub sds: Vec<T>,
}

impl<T: Number> Effects<T> {
    pub fn zeros(size: usize) -> Self {
        let [normals, terms, spherical, values, sds] = [(); 5].map(|()| vec![0.0.into(); size]);
        Self { normals, terms, spherical, values, sds }
    }

    pub fn log_volume(&self) -> T {
        let mut volume = LogProduct::new();
        self.sds.iter().for_each(|&sd| volume.times(sd));
        volume.value()
    }
}

impl<T: Number> Elimination<T> {
    /// Starts the linear terms, from the coefficients' coordinates.
    pub fn condition(&self, system: &Bordered, coordinates: &[T], effects: &mut Effects<T>) {
        write_terms(self, system, coordinates, &mut effects.terms);
    }

    pub fn place(&self, system: &Bordered, scales: &Scales<T>, effects: &mut Effects<T>) {
        place(self, system, scales, effects);
    }

    /// Takes the later effects from the level's linear term, and conditions it on that.
    #[inline(always)]
    fn prepare(
        &self,
        system: &Bordered,
        position: usize,
        (r, over_noise): (&[T], T),
        effects: &mut Effects<T>,
        level: &mut Level<'_, T>,
    ) {
        let (pattern, k) = (&system.order.pattern, level.k);
        let (rows, terms) =
            (pattern.rows_below(position + k - 1), &mut effects.terms[position..][..k]);
        with_source!(source = self, system, position => {
            source.read_pivot(pattern, position, level);
            for a in 0..if rows.is_empty() { 0 } else { k } {
                terms[a] -= inner(source.below(pattern, position + a, k - a, rows.len()), rows, &effects.values);
            }
        });
        level.factorise(r);
        level.condition(terms, over_noise);
    }
}

impl Elimination<f64> {
    /// The inverse of [`Self::place`]: it writes the Normals.
    pub fn locate(&self, system: &Bordered, scales: &Scales<f64>, effects: &mut Effects<f64>) {
        for run in &system.order.runs {
            let given = (&scales.relative[run.group][..], scales.noise.recip());
            with_level!(level: f64, run.k => for position in run.positions.clone().step_by(level.k) {
                self.prepare(system, position, given, effects, &mut level);
                level.locate(&effects.spherical[position..], &mut effects.normals[position..]);
            });
        }
    }

    /// After [`Self::place`], this turns derivatives by the effects into those by the linear terms
    /// as they began. It writes those by the Normals and by the scales, with the noise's logarithm.
    pub fn pull_back(
        &self,
        system: &Bordered,
        (scales, effects): (&Scales<f64>, &Effects<f64>),
        [by_effects, by_normals]: [&mut [f64]; 2],
        by_scales: &mut Scales<f64>,
    ) {
        pull_back(self, system, scales, effects, [by_effects, by_normals], by_scales);
    }
}

/// The range of some increasing rows, if they leave no gap.
#[inline(always)]
fn as_range(rows: &[u32]) -> Option<std::ops::Range<usize>> {
    let range = *rows.first()? as usize..*rows.last()? as usize + 1;
    (range.len() == rows.len() && rows.len() >= 8).then_some(range)
}

#[inline(always)]
fn inner<S: Copy + Into<T>, T: Number>(column: &[S], rows: &[u32], values: &[T]) -> T {
    let Some(range) = as_range(rows) else {
        return sum!(i in 0..rows.len() => column[i].into() * values[rows[i] as usize]);
    };
    let ((column, column_left), (values, left)) =
        (column.as_chunks::<8>(), values[range].as_chunks::<8>());
    let mut sums = [T::from(0.0); 8];
    for (column, values) in column.iter().zip(values) {
        for i in 0..8 {
            sums[i] += column[i].into() * values[i];
        }
    }
    let rest: T = sum!(i in 0..left.len() => column_left[i].into() * left[i]);
    ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7])) + rest
}

/// The last of `row`, less the others times the coordinates.
#[inline(always)]
fn residual<S: Copy + Into<T>, T: Number>(row: &[S], coordinates: &[T]) -> T {
    let explained: T = sum!(j in 0..coordinates.len() => coordinates[j] * row[j].into());
    row[coordinates.len()].into() - explained
}

#[pulp::with_simd(write_terms = arch())]
#[inline(always)]
fn write_terms_with<S: pulp::Simd, T: Number>(
    _simd: S,
    own: &Elimination<T>,
    system: &Bordered,
    coordinates: &[T],
    terms: &mut [T],
) {
    let rank = coordinates.len();
    for (position, term) in terms.iter_mut().enumerate() {
        *term = with_source!(source = own, system, position => residual(source.border_row(position, rank + 1), coordinates));
    }
}

#[pulp::with_simd(place = arch())]
#[inline(always)]
fn place_with<S: pulp::Simd, T: Number>(
    _simd: S,
    own: &Elimination<T>,
    system: &Bordered,
    scales: &Scales<T>,
    effects: &mut Effects<T>,
) {
    for run in system.order.runs.iter().rev() {
        let given = (&scales.relative[run.group][..], T::from(1.0) / scales.noise);
        with_level!(level: T, run.k => for index in (0..run.positions.len() / level.k).rev() {
            let (k, position) = (level.k, run.positions.start + index * level.k);
            own.prepare(system, position, given, effects, &mut level);
            let Effects { normals, spherical, values, sds, .. } = effects;
            level.place(&normals[position..][..k], scales.noise, &mut spherical[position..][..k], &mut values[position..][..k]);
            for a in 0..k {
                sds[position + a] = level.inverse[a * k + a];
            }
        });
    }
}

#[pulp::with_simd(pull_back = arch())]
#[inline(always)]
fn pull_back_with<S: pulp::Simd>(
    _simd: S,
    own: &Elimination<f64>,
    system: &Bordered,
    scales: &Scales<f64>,
    effects: &Effects<f64>,
    slopes: [&mut [f64]; 2],
    by_scales: &mut Scales<f64>,
) {
    let (pattern, [by_effects, by_normals]) = (&system.order.pattern, slopes);
    let (noise, mut log_noise) = ([scales.noise, scales.noise.recip()], 0.0);
    by_scales.relative.iter_mut().for_each(|factor| factor.fill(0.0));
    for run in &system.order.runs {
        let (r, factor) = (&scales.relative[run.group][..], &mut by_scales.relative[run.group][..]);
        with_level!(level: f64, run.k => for position in run.positions.clone().step_by(level.k) {
            let (k, source) = (level.k, own.changed(system, position).unwrap_or(system.source()));
            let (own, rows) = (position..position + k, pattern.rows_below(position + k - 1));
            let given = [&effects.terms[own.clone()], &effects.normals[own.clone()], &effects.spherical[own.clone()]];
            source.read_pivot(pattern, position, &mut level);
            level.factorise(r);
            level.condition(given[0], noise[1]);
            let slopes = Slopes { effects: &mut by_effects[own.clone()], normals: &mut by_normals[own], factor, log_noise: &mut log_noise };
            level.pull_back(r, given, noise, slopes);
            for a in 0..if rows.is_empty() { 0 } else { k } {
                let (column, slope) = (source.below(pattern, position + a, k - a, rows.len()), by_effects[position + a]);
                if let Some(range) = as_range(rows) {
                    for (to, entry) in by_effects[range].iter_mut().zip(column) {
                        *to -= entry * slope;
                    }
                } else {
                    for (&row, entry) in rows.iter().zip(column) {
                        by_effects[row as usize] -= entry * slope;
                    }
                }
            }
        });
    }
    by_scales.noise = log_noise;
}
