//! The log density along lines through one point, at knots that are dense where it bends.
//!
//! All the lines are refined together, so that each round is one call of the density.

use super::LogDensity;
use crate::error::Result;
use crate::runtime::Job;

/// Lines are first looked at this many standard deviations from the centre.
const PROBE: f64 = 2.0;
/// A line ends once the mass beyond it is smaller than the whole by this much in logarithm.
const DEPTH: f64 = 15.0;
/// A value this far below the centre's is past a wall, and would spoil its neighbours' cubics.
const FLOOR: f64 = -45.0;
/// For each interval: its share of the mass, times the square of the log density's error.
const TOLERANCE: f64 = 2e-5;
/// In a tail, an error beyond this would make a few importance weights large.
const MAX_ERROR: f64 = 0.3;
const MAX_ROUNDS: usize = 30;
const MAX_KNOTS: usize = 200;
/// A cubic goes through four, and one more shows its error.
const MIN_KNOTS: usize = 5;
/// 16 MB of points.
const MAX_VALUES_IN_A_CALL: usize = 1 << 21;

/// The non-zero entries of a vector, with their positions.
pub type Direction = Vec<(usize, f64)>;

pub struct Profile {
    /// About one standard deviation long.
    pub direction: Direction,
    /// Multiples of the direction in order, each with the log density less the centre's.
    knots: Vec<[f64; 2]>,
}

impl Profile {
    /// With just enough knots for [`Self::misfit`].
    pub fn probe(
        density: &dyn LogDensity,
        centre: &[f64],
        directions: Vec<Direction>,
        job: &Job,
    ) -> Result<Vec<Self>> {
        let begin = |direction| Self { direction, knots: vec![[0.0; 2]] };
        let mut profiles: Vec<_> = directions.into_iter().map(begin).collect();
        add_knots(density, centre, &mut profiles, |_| vec![-PROBE, PROBE], job)?;
        Ok(profiles)
    }

    /// Of a probe: about the Kullback-Leibler divergence of the standard Normal, if a cubic term
    /// is what spoils it.
    pub fn misfit(&self) -> f64 {
        let squares = self.knots.iter().map(|[at, value]| (value + 0.5 * at * at).powi(2));
        3.75 / PROBE.powi(6) * squares.sum::<f64>()
    }

    pub fn refine(
        density: &dyn LogDensity,
        centre: &[f64],
        profiles: &mut [Self],
        job: &Job,
    ) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            if !add_knots(density, centre, profiles, Self::wanted, job)? {
                break;
            }
        }
        Ok(())
    }

    /// The log density at `pieces` equal steps in each interval. `None` if it has too few knots.
    pub fn interpolated(&self, pieces: usize) -> Option<Vec<[f64; 2]>> {
        let knots = &self.knots[self.inside()];
        if knots.len() < MIN_KNOTS {
            return None;
        }
        let mut fine = vec![knots[0]];
        for (interval, pair) in knots.windows(2).enumerate() {
            let (cubic, [[from, left], [to, right]]) =
                (Cubic::about(knots, interval), [pair[0], pair[1]]);
            fine.extend((1..=pieces).map(|piece| {
                let at = from + (to - from) * (piece as f64 / pieces as f64);
                // Where refinement gave up, a cubic may swing wildly.
                [at, cubic.at(at)[0].min(left.max(right) + 1.0).max(left.min(right) - 1.0)]
            }));
        }
        Some(fine)
    }

    /// The knots that no wall parts from the centre.
    fn inside(&self) -> std::ops::Range<usize> {
        let centre = self.knots.partition_point(|knot| knot[0] < 0.0);
        let is_outside = |knot: &[f64; 2]| knot[1] < FLOOR;
        let start = self.knots[..centre].iter().rposition(is_outside).map_or(0, |last| last + 1);
        let length = self.knots[centre..].iter().position(is_outside);
        start..length.map_or(self.knots.len(), |length| centre + length)
    }

    /// Where more knots are needed.
    fn wanted(&self) -> Vec<f64> {
        let (inside, mut wanted) = (self.inside(), Vec::new());
        let knots = &self.knots[inside.clone()];
        if self.knots.len() > MAX_KNOTS {
            return wanted;
        }
        let mass = |pair: &[[f64; 2]]| (pair[1][0] - pair[0][0]) * pair[0][1].max(pair[1][1]).exp();
        let total: f64 = knots.windows(2).map(mass).sum();
        let least = total * (-DEPTH).exp();

        let outer = [inside.start.checked_sub(1), Some(inside.end)];
        for (&[end, value], outer) in [&knots[0], &knots[knots.len() - 1]].into_iter().zip(outer) {
            match outer.and_then(|outer| self.knots.get(outer)) {
                Some(&[wall, _]) if (wall - end).abs() * value.exp() > least => {
                    wanted.extend([1.0, 2.0].map(|third| end + (wall - end) * (third / 3.0)));
                }
                None if end.abs() * value.exp() > least => wanted.extend([2.0 * end, 3.0 * end]),
                _ => {}
            }
        }
        for (interval, pair) in knots.windows(2).enumerate() {
            let (middle, share) = (0.5 * (pair[0][0] + pair[1][0]), mass(pair) / total);
            let is_rough = if knots.len() < MIN_KNOTS {
                wanted.is_empty()
            } else {
                let error = Cubic::about(knots, interval).at(middle)[1].abs();
                share * error * error > TOLERANCE
                    || (error > MAX_ERROR && mass(pair) > 10.0 * least)
            };
            if is_rough {
                wanted.push(middle);
            }
        }
        wanted.retain(|&at| self.knots.iter().all(|knot| knot[0] != at));
        wanted
    }
}

/// Whether any were wanted.
fn add_knots(
    density: &dyn LogDensity,
    centre: &[f64],
    profiles: &mut [Profile],
    wanted: impl Fn(&Profile) -> Vec<f64>,
    job: &Job,
) -> Result<bool> {
    let mut asked = Vec::new();
    for (line, profile) in profiles.iter().enumerate() {
        asked.extend(wanted(profile).into_iter().map(|at| (line, at)));
    }
    for part in asked.chunks((MAX_VALUES_IN_A_CALL / centre.len()).max(1)) {
        let mut points = centre.repeat(1 + part.len());
        for (&(line, at), point) in part.iter().zip(points.chunks_mut(centre.len()).skip(1)) {
            profiles[line].direction.iter().for_each(|&(j, entry)| point[j] += at * entry);
        }
        let found = density.in_bulk(&points, job)?;
        for (&(line, at), value) in part.iter().zip(&found[1..]) {
            let knots = &mut profiles[line].knots;
            knots.insert(knots.partition_point(|knot| knot[0] < at), [at, value - found[0]]);
        }
    }
    Ok(!asked.is_empty())
}

/// Newton's form of the polynomial through the knots nearest to an interval.
struct Cubic {
    places: [f64; MIN_KNOTS],
    differences: [f64; MIN_KNOTS],
}

impl Cubic {
    fn about(knots: &[[f64; 2]], interval: usize) -> Self {
        let first = interval.saturating_sub(1).min(knots.len() - 4);
        let gap =
            |k: usize| (2.0 * knots[k][0] - knots[interval][0] - knots[interval + 1][0]).abs();
        let beyond = [first.wrapping_sub(1), first + 4].into_iter().filter(|&k| k < knots.len());
        let fifth = beyond.min_by(|&a, &b| gap(a).total_cmp(&gap(b))).expect("there are five");
        let chosen = [first, first + 1, first + 2, first + 3, fifth];
        let [places, mut differences] = [0, 1].map(|part| chosen.map(|k| knots[k][part]));
        for order in 1..MIN_KNOTS {
            for k in (order..MIN_KNOTS).rev() {
                differences[k] =
                    (differences[k] - differences[k - 1]) / (places[k] - places[k - order]);
            }
        }
        Self { places, differences }
    }

    /// Its value, and what the fifth knot would add.
    fn at(&self, place: f64) -> [f64; 2] {
        let (mut value, mut product) = (0.0, 1.0);
        for k in 0..4 {
            value += self.differences[k] * product;
            product *= place - self.places[k];
        }
        [value, self.differences[4] * product]
    }
}
