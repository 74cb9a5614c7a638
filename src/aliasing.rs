//! Which new rows break a linear dependence that the training rows had.

use crate::data::Predictors;
use crate::error::Result;
use crate::linear_map::LinearMap;
use crate::numeric::Panel;
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// A row keeps a dependence if it misses by less than this share of its terms.
const TOLERANCE: f64 = 1e-7;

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
        let misses =
            LinearMap::from_fn(count, columns, centre, |function, j| combinations[(function, j)]);
        let least = |j: usize| TOLERANCE * spread[j] + 8.0 * f64::EPSILON * centre[j].abs();
        let slacks = LinearMap::from_fn(count, 1 + columns, centre, |function, term| {
            match term.checked_sub(1) {
                Some(j) => TOLERANCE * combinations[(function, j)].abs(),
                None => (0..columns).map(|j| least(j) * combinations[(function, j)].abs()).sum(),
            }
        });
        job.fill(broken, |span, broken| {
            let mut panel = Panel::new(span.len().min(BLOCK_ROWS), columns);
            let (mut first, mut second) = (Vec::new(), Vec::new());
            for (range, broken) in blocks(span).zip(broken.chunks_mut(BLOCK_ROWS)) {
                panel.set_rows(range.len());
                x.read(range, centre, &mut panel);
                let misses = misses.evaluate(&panel, &mut first, job)?;
                for column in 0..columns {
                    panel.column_mut(column).iter_mut().for_each(|value| *value = value.abs());
                }
                for (misses, slacks) in
                    misses.iter().zip(slacks.evaluate(&panel, &mut second, job)?)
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
    use crate::data::Matrix;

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
