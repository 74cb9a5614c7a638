//! Shortest intervals of a continuous response, by Newton's method on both ends together.

use std::array::from_fn;

use super::mixture::Mixture;
use super::quantile::ROUGH_DRAWS;
use super::{Values, WIDTH};
use crate::error::Result;

const MAX_STEPS: usize = 40;
/// As shares of the interval's length: the step that ends the search, and that of a difference.
const TOLERANCE: f64 = 1e-5;
const DIFFERENCE: f64 = 1e-7;

impl Mixture<'_> {
    /// NaN where no ends of equal density were found.
    pub fn densest(&self, level: f64) -> Result<[[f64; 2]; WIDTH]> {
        let rough = self.normal.is_none().then(|| self.thinned(ROUGH_DRAWS));
        let tails = [[0.5 * (1.0 - level); WIDTH], [0.5 * (1.0 + level); WIDTH]];
        let first = rough.as_ref().unwrap_or(self).quantiles(&tails)?;
        let mut ends = [first[0], first[1]];
        let mut is_done = [false; WIDTH];
        for _ in 0..MAX_STEPS {
            let length: Values = from_fn(|lane| ends[1][lane] - ends[0][lane]);
            let [low, high] = [self.at_end(&ends[0], &length)?, self.at_end(&ends[1], &length)?];
            for lane in 0..WIDTH {
                if is_done[lane] {
                    continue;
                }
                let (low, high) = (low[lane], high[lane]);
                // The ends must hold `level` between them, and have equal log densities.
                let (short, gap) =
                    (level - (high.cdf - low.cdf), low.log_density - high.log_density);
                let [left, right] = [low, high].map(|end| end.log_density.exp());
                let determinant = right * low.slope - left * high.slope;
                let down = (short * high.slope - gap * right) / determinant;
                let up = (short * low.slope - gap * left) / determinant;
                let size = (down.abs() + up.abs()) / length[lane];
                let room = ends[0][lane] - self.support().ends(1.0)[0];
                let share = (0.3 / size).min(0.8 * room / (-down).max(0.0)).min(1.0);
                ends[0][lane] += share * down;
                ends[1][lane] += share * up;
                is_done[lane] = size < TOLERANCE && gap.abs() < 1e-3 && determinant > 0.0;
            }
            if !is_done.contains(&false) {
                break;
            }
        }
        Ok(from_fn(|lane| if is_done[lane] { ends.map(|end| end[lane]) } else { [f64::NAN; 2] }))
    }

    fn at_end(&self, x: &Values, length: &Values) -> Result<[End; WIDTH]> {
        let moved: Values = from_fn(|lane| x[lane] + DIFFERENCE * length[lane]);
        let (cdf, here, there) =
            (self.cdf(x)?, self.log_mean_density(x)?, self.log_mean_density(&moved)?);
        let slope = |lane: usize| (there[lane] - here[lane]) / (moved[lane] - x[lane]);
        Ok(from_fn(|lane| End { cdf: cdf[lane], log_density: here[lane], slope: slope(lane) }))
    }
}

#[derive(Clone, Copy)]
struct End {
    cdf: f64,
    log_density: f64,
    /// Of the log density.
    slope: f64,
}
