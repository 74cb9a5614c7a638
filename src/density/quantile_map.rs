//! An increasing map that takes the standard Normal to about some other distribution.
//!
//! It is a cubic Hermite spline through that distribution's quantiles. Its own derivative is what
//! enters the density, so an error in the quantiles costs speed and never accuracy.

use std::f64::consts::TAU;

use super::profile::Profile;
use crate::numeric::special::normal_cdf;

/// The map is straight beyond this many standard deviations.
const REACH: f64 = 4.5;
const INTERVALS: usize = 36;
const SPACING: f64 = 2.0 * REACH / INTERVALS as f64;
/// Between two knots of a profile, its logarithm is integrated as so many straight pieces.
const PIECES: usize = 16;
/// With slopes under three times its secant at both ends, a cubic rises throughout.
const MAX_SLOPE: f64 = 2.5;

pub struct QuantileMap {
    /// The value at each knot, and its derivative for a unit of one interval.
    knots: [[f64; 2]; INTERVALS + 1],
}

impl QuantileMap {
    /// To the distribution whose log density is the profile. `None` if that is too rough.
    pub fn onto(profile: &Profile) -> Option<Self> {
        let fine = profile.interpolated(PIECES)?;
        let mass = |pair: &[[f64; 2]]| {
            let (width, rise) = (pair[1][0] - pair[0][0], pair[1][1] - pair[0][1]);
            width * pair[0][1].exp() * if rise == 0.0 { 1.0 } else { rise.exp_m1() / rise }
        };
        let masses: Vec<f64> = fine.windows(2).map(mass).collect();
        let (total, mut piece, mut below) = (masses.iter().sum::<f64>(), 0, 0.0);
        let mut knots: [[f64; 2]; INTERVALS + 1] = std::array::from_fn(|k| {
            let z = k as f64 * SPACING - REACH;
            let wanted = total * normal_cdf(z);
            while piece + 1 < masses.len() && below + masses[piece] < wanted {
                (below, piece) = (below + masses[piece], piece + 1);
            }
            let ([from, left], [to, right]) = (fine[piece], fine[piece + 1]);
            let (share, rise) = ((wanted - below) / masses[piece], right - left);
            let part = if rise == 0.0 { share } else { (share * rise.exp_m1()).ln_1p() / rise };
            let slope = total * (-0.5 * z * z - left - part * rise).exp() / TAU.sqrt();
            [from + part * (to - from), slope * SPACING]
        });
        for k in 0..INTERVALS {
            let most = MAX_SLOPE * (knots[k + 1][0] - knots[k][0]);
            knots[k..k + 2].iter_mut().for_each(|knot| knot[1] = knot[1].min(most));
        }
        let rises = |&[value, slope]: &[f64; 2]| value.is_finite() && slope > 0.0;
        knots.iter().all(rises).then_some(Self { knots })
    }

    /// The value and its first two derivatives.
    #[inline]
    pub fn at(&self, z: f64) -> [f64; 3] {
        let place = (z + REACH) / SPACING;
        if !(0.0..INTERVALS as f64).contains(&place) {
            let end = if place < 0.0 { 0 } else { INTERVALS };
            let [value, slope] = self.knots[end];
            return [value + slope * (place - end as f64), slope / SPACING, 0.0];
        }
        let interval = place as usize;
        let ([from, left], [to, right]) = (self.knots[interval], self.knots[interval + 1]);
        let (t, rise) = (place - interval as f64, to - from);
        let (square, cube) = (3.0 * rise - 2.0 * left - right, left + right - 2.0 * rise);
        [
            from + t * (left + t * (square + t * cube)),
            (left + t * (2.0 * square + 3.0 * t * cube)) / SPACING,
            (2.0 * square + 6.0 * t * cube) / (SPACING * SPACING),
        ]
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::density::testing::Product;
    use crate::runtime::Job;

    pub fn map_onto(log_density: fn(f64) -> [f64; 2], sd: f64) -> QuantileMap {
        let (density, job) = (Product(1, log_density), Job::sequential());
        let mut profiles = Profile::probe(&density, &[0.0], vec![vec![(0, sd)]], &job).unwrap();
        Profile::refine(&density, &[0.0], &mut profiles, &job).unwrap();
        QuantileMap::onto(&profiles[0]).unwrap()
    }

    #[test]
    fn skewed_walled_and_heavy_densities_become_normal() {
        type Case = (fn(f64) -> [f64; 2], f64);
        let cases: [Case; 4] = [
            (|x| [x - x.exp(), 0.0], 1.0),
            (|x| [-(x - 12.0).exp() - 0.5 * (x / 900.0).powi(2), 0.0], 300.0),
            (|x| [-5.0 * (-x - 8.0).exp().ln_1p() - 0.5 * (x / 80.0).powi(2), 0.0], 26.0),
            (|x| [-(x * x).ln_1p(), 0.0], 0.7),
        ];
        for (log_density, sd) in cases {
            let map = map_onto(log_density, sd);
            let log_weight = |z: f64| {
                let [value, slope, _] = map.at(z);
                log_density(sd * value)[0] + slope.ln() + 0.5 * z * z
            };
            for z in (-400..=400).map(|k| 0.01 * f64::from(k)) {
                let error = (log_weight(z) - log_weight(0.0)).abs();
                assert!(error < if z.abs() < 2.0 { 0.06 } else { 0.5 }, "{sd} {z} {error}");
            }
        }
    }
}
