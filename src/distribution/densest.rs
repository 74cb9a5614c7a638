//! The shortest interval of a given probability. Under one mode, its ends have equal density or one
//! of them is on a bound.

use super::Tails;

/// A mode within this share of the outside probability from a bound counts as on it.
const EDGE: f64 = 5e-10;
/// Of the difference of the ends' log densities, and of the log-odds of the share.
const TOLERANCE: f64 = 1e-10;
/// After these, every other step halves the bracket.
const TRUSTED_STEPS: usize = 12;
const MAX_HALVINGS: usize = 40;

#[derive(Clone, Copy, Default)]
pub struct Interval {
    pub ends: [f64; 2],
    pub log_densities: [f64; 2],
}

#[derive(Clone, Copy, Default)]
struct Trial {
    /// How much of the outside probability lies below the interval.
    share: f64,
    interval: Interval,
}

impl Trial {
    /// It rises through zero, about in proportion to [`Self::log_odds`].
    fn gap(&self) -> f64 {
        let [left, right] = self.interval.log_densities;
        if left == right { 0.0 } else { left - right }
    }

    fn log_odds(&self) -> f64 {
        (self.share / (1.0 - self.share)).ln()
    }
}

/// It asks for one interval at a time, so that a caller can answer for many distributions at once.
#[derive(Clone, Default)]
pub struct DensestSearch {
    level: f64,
    is_discrete: bool,
    steps: usize,
    share: f64,
    /// Whether the interval at `share` is the answer.
    is_settled: bool,
    /// The nearest trials on each side of the answer, and the latest.
    early: Trial,
    late: Trial,
    latest: Trial,
    pub found: Option<[f64; 2]>,
}

impl DensestSearch {
    pub fn new(level: f64, is_discrete: bool) -> Self {
        Self { level, is_discrete, share: if is_discrete { 0.0 } else { EDGE }, ..Self::default() }
    }

    /// The tails at each end of the interval that [`Self::advance`] takes next.
    pub fn wanted(&self) -> [Tails; 2] {
        let [below, above] = [self.share, 1.0 - self.share].map(|one| one * (1.0 - self.level));
        let up_to = if above == 0.0 { 1.0 } else { (self.level + below).min(1.0) };
        [[below, self.level + above], [up_to, above]]
    }

    pub fn advance(&mut self, interval: Interval) {
        if self.found.is_some() {
            return;
        }
        let trial = Trial { share: self.share, interval };
        let is_early = self.steps == 0 || (self.steps > 1 && trial.gap() < 0.0);
        *(if is_early { &mut self.early } else { &mut self.late }) = trial;
        if self.is_discrete {
            self.halve();
        } else {
            self.follow_secant(trial);
        }
        (self.latest, self.steps) = (trial, self.steps + 1);
    }

    fn follow_secant(&mut self, trial: Trial) {
        let (first, gap) = (self.early.gap(), trial.gap());
        let (low, high) = (self.early.log_odds(), self.late.log_odds());
        let is_close = self.steps > 1 && (gap.abs() <= TOLERANCE || high - low <= TOLERANCE);
        if self.is_settled
            || is_close
            || gap.is_nan()
            || self.steps > 2 * MAX_HALVINGS + TRUSTED_STEPS
        {
            self.found = Some(trial.interval.ends);
            return;
        }
        (self.share, self.is_settled) = match self.steps {
            0 | 1 if first >= 0.0 && gap > 0.0 => (0.0, true),
            0 => (1.0 - EDGE, false),
            1 if first < 0.0 && gap < 0.0 => (1.0, true),
            // Unless the gap crosses zero, the density is level.
            1 => (0.5, first == 0.0),
            _ => {
                let other = if self.steps == 2 && gap > 0.0 { self.early } else { self.latest };
                let here = trial.log_odds();
                let secant = here - gap * (here - other.log_odds()) / (gap - other.gap());
                let is_trusted = self.steps < TRUSTED_STEPS || self.steps % 2 == 1;
                let is_sound = is_trusted && low < secant && secant < high;
                let next = if is_sound { secant } else { 0.5 * (low + high) };
                ((1.0 + (-next).exp()).recip(), false)
            }
        };
    }

    /// The last intervals of counts on the two sides differ by a count, and one is the best.
    fn halve(&mut self) {
        let (early, late) = (self.early.interval, self.late.interval);
        let [left, right] = [0, 1].map(|end| late.ends[end] - early.ends[end]);
        if self.steps == 0 {
            self.share = 1.0;
        } else if left.abs() + right.abs() > 1.0 && self.steps <= MAX_HALVINGS {
            self.share = 0.5 * (self.early.share + self.late.share);
        } else {
            let is_likelier = late.log_densities[1] > early.log_densities[0];
            let is_better = right < left || (right == left && is_likelier);
            self.found = Some(if is_better { late.ends } else { early.ends });
        }
    }
}
