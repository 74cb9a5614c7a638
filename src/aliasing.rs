//! The linear dependences among the training rows' columns, and which new rows break them.

use faer::Mat;

use crate::data::{DesignBlock, Matrix, Predictors};
use crate::error::Result;
use crate::linear_map::LinearMap;
use crate::runtime::{BLOCK_ROWS, Job, blocks};
use crate::statistics::{Solution, Statistics};

/// A row keeps a dependence if it misses by less than this share of its terms.
const TOLERANCE: f64 = 1e-7;

/// The columns that a fit leaves out, each with its row of the [`Dependences`].
pub struct Aliasing {
    pub columns: Vec<usize>,
    pub combinations: Mat<f64>,
    pub centre: Vec<f64>,
    pub spread: Vec<f64>,
}

impl Aliasing {
    /// What the `fit` on `columns` left out, if anything. With `origin`, the intercept there has a
    /// proper prior, so one column may stand in for it.
    pub fn of(
        statistics: &Statistics,
        fit: &Solution,
        columns: &[usize],
        intercept: bool,
        origin: Option<&[f64]>,
    ) -> Result<Option<Self>> {
        if fit.kept.len() == columns.len() {
            return Ok(None);
        }
        let width = statistics.predictors();
        let mut centre: Vec<f64> = statistics.mean[..width].iter().map(|mean| mean.hi).collect();
        let mut spread = statistics.sds()[..width].to_vec();
        if !intercept {
            spread.iter_mut().zip(&centre).for_each(|(sd, mean)| *sd = sd.hypot(*mean));
            centre.fill(0.0);
        }
        let mut combinations = Mat::zeros(fit.dependencies.nrows(), width);
        for (values, &j) in fit.dependencies.col_iter().zip(columns) {
            combinations.col_mut(j).copy_from(values);
        }
        let left_out = (0..columns.len()).filter(|position| !fit.kept.contains(position));
        let columns = left_out.map(|position| columns[position]).collect();
        let mut aliasing = Self { columns, combinations, centre, spread };
        if let Some(origin) = origin {
            aliasing.restore_stand_in(origin)?;
        }
        Ok((!aliasing.columns.is_empty()).then_some(aliasing))
    }

    /// Takes back the first column whose dependence fails at `origin`, and uses it to make the
    /// other dependences hold there.
    fn restore_stand_in(&mut self, origin: &[f64]) -> Result<()> {
        let (centre, spread) = (&self.centre, &self.spread);
        let x = Predictors::Array(Matrix::with_shape(origin, [1, origin.len()]));
        let mut misses = Vec::new();
        for row in self.combinations.row_iter() {
            let (alone, mut broken) =
                (Dependences { combinations: row.as_mat(), centre, spread }, [false]);
            alone.mark_broken(&x, &mut broken, &Job::sequential())?;
            let terms = (0..origin.len()).map(|j| row[j] * (origin[j] - centre[j]));
            misses.push(if broken[0] { terms.sum() } else { 0.0 });
        }
        if let Some(first) = misses.iter().position(|&miss| miss != 0.0) {
            self.columns.remove(first);
            let old = &self.combinations;
            self.combinations = Mat::from_fn(self.columns.len(), origin.len(), |i, j| {
                let i = i + usize::from(i >= first);
                old[(i, j)] - misses[i] / misses[first] * old[(first, j)]
            });
        }
        Ok(())
    }
}

/// Combinations of the columns, less their `centre`, that were zero in the training rows.
pub struct Dependences<'a> {
    pub combinations: faer::MatRef<'a, f64>,
    pub centre: &'a [f64],
    /// The columns' typical distances from the centre.
    pub spread: &'a [f64],
}

impl Dependences<'_> {
    /// Marks the rows in which some combination is not zero.
    pub fn mark_broken(&self, x: &Predictors<'_>, broken: &mut [bool], job: &Job) -> Result<()> {
        let (Self { combinations, centre, spread }, (count, columns)) =
            (self, self.combinations.shape());
        // Sparse columns are not centred, which adds their centres to their terms' sizes.
        let shift = x.shift_near(centre);
        let least = |j: usize| {
            TOLERANCE * (spread[j] + (centre[j] - shift[j]).abs())
                + 8.0 * f64::EPSILON * centre[j].abs()
        };
        let slacks = LinearMap::from_fn(count, 1 + columns, &shift, |function, term| {
            match term.checked_sub(1) {
                Some(j) => TOLERANCE * combinations[(function, j)].abs(),
                None => (0..columns).map(|j| least(j) * combinations[(function, j)].abs()).sum(),
            }
        });
        let misses = LinearMap::from_fn(count, 1 + columns, &shift, |function, term| {
            match term.checked_sub(1) {
                Some(j) => combinations[(function, j)],
                None => {
                    (0..columns).map(|j| (shift[j] - centre[j]) * combinations[(function, j)]).sum()
                }
            }
        });
        job.fill(broken, |span, broken| {
            let mut block = DesignBlock::new(*x, &shift, x.rows().min(BLOCK_ROWS), 0);
            let (mut first, mut second) = (Vec::new(), Vec::new());
            for (range, broken) in blocks(span).zip(broken.chunks_mut(BLOCK_ROWS)) {
                block.read(range);
                let misses = misses.evaluate(&block, &mut first, job)?;
                block.for_each(|_, _, value| *value = value.abs());
                for (misses, slacks) in
                    misses.iter().zip(slacks.evaluate(&block, &mut second, job)?)
                {
                    for (broken, (miss, slack)) in broken.iter_mut().zip(misses.iter().zip(slacks))
                    {
                        *broken |= miss.abs() > *slack;
                    }
                }
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_breaks_no_dependence_but_a_small_miss_does() {
        let combinations = faer::mat![[3.0, -1.0]];
        let thrice = Dependences {
            combinations: combinations.as_ref(),
            centre: &[1.0, 3.0],
            spread: &[1.0, 3.0],
        };
        let (x, mut broken) = ([0.1, 0.3, 0.1, 0.3001, 1e12, 3e12 + 1.0, -5.0, 15.0], [false; 4]);
        let x = Predictors::Array(Matrix::from_rows(&x, 2));
        thrice.mark_broken(&x, &mut broken, &Job::sequential()).unwrap();
        assert_eq!(broken, [false, true, false, true]);
    }
}
