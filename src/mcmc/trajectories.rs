//! Hamiltonian dynamics for a density that is already whitened, one trajectory at a time.
//!
//! The chains of nuts-rs cannot be moved by anything else between their draws, and these can.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::Tally;
use crate::error::Result;
use crate::numeric::sum_of;
use crate::runtime::Random;

/// Trajectories have up to two to this power of steps.
const MAX_DEPTH: usize = 10;
/// An error in the energy of more than this is a divergence.
const MAX_ERROR: f64 = 1000.0;
/// A trajectory ends once a momentum makes this angle with its span. For a standard Normal that is
/// a little short of half an orbit. At a right angle, one that had almost turned would double, and
/// so go all the way round.
const LEAST_COSINE: f64 = 0.15;
/// Steps vary by this share, so that no trajectory's length stays in tune with the density.
const JITTER: f64 = 0.15;

/// Gives the log density at a point, and writes its gradient.
pub trait Gradient: FnMut(&[f64], &mut [f64]) -> Result<f64> {}
impl<F: FnMut(&[f64], &mut [f64]) -> Result<f64>> Gradient for F {}

#[derive(Clone)]
pub struct Position {
    pub point: Vec<f64>,
    pub gradient: Vec<f64>,
    pub log_density: f64,
}

#[derive(Clone)]
pub struct Particle {
    pub position: Position,
    momentum: Vec<f64>,
}

/// Room for the No-U-Turn sampler (Hoffman and Gelman, 2014), with Betancourt's (2017) weights.
#[derive(Clone)]
pub struct Trajectories {
    /// The earliest and the latest.
    ends: [Particle; 2],
    candidate: Position,
    /// The point and the momentum at which each unfinished subtree began.
    starts: Vec<[Vec<f64>; 2]>,
    gaps: Vec<f64>,
}

impl Position {
    pub fn at(point: Vec<f64>, density: &mut impl Gradient) -> Result<Self> {
        let mut gradient = vec![0.0; point.len()];
        Ok(Self { log_density: density(&point, &mut gradient)?, point, gradient })
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.point.copy_from_slice(&other.point);
        self.gradient.copy_from_slice(&other.gradient);
        self.log_density = other.log_density;
    }
}

impl Particle {
    pub fn zeros(size: usize) -> Self {
        let zeros = vec![0.0; size];
        Self {
            position: Position { point: zeros.clone(), gradient: zeros.clone(), log_density: 0.0 },
            momentum: zeros,
        }
    }

    /// Starts from `position` with a fresh momentum, and gives its energy.
    pub fn launch(&mut self, position: &Position, random: &mut Random) -> f64 {
        self.position.copy_from(position);
        self.momentum.iter_mut().for_each(|own| *own = random.sample(StandardNormal));
        self.energy()
    }

    fn energy(&self) -> f64 {
        0.5 * sum_of(&self.momentum, &self.momentum, |a, b| a * b) - self.position.log_density
    }

    /// It gives the new energy, which is infinite in place of NaN.
    pub fn leapfrog(&mut self, step: f64, density: &mut impl Gradient) -> Result<f64> {
        let (Position { point, gradient, log_density }, momentum) =
            (&mut self.position, &mut self.momentum);
        for ((point, momentum), slope) in point.iter_mut().zip(&mut *momentum).zip(&*gradient) {
            *momentum += 0.5 * step * slope;
            *point += step * *momentum;
        }
        *log_density = density(point, gradient)?;
        momentum
            .iter_mut()
            .zip(&*gradient)
            .for_each(|(momentum, slope)| *momentum += 0.5 * step * slope);
        Ok(self.energy().min(f64::INFINITY))
    }

    /// Whether it has turned aside, since it left `point` with `momentum` in this direction.
    fn has_turned(
        &self,
        point: &[f64],
        momentum: &[f64],
        direction: f64,
        gaps: &mut [f64],
    ) -> bool {
        gaps.iter_mut()
            .zip(&self.position.point)
            .zip(point)
            .for_each(|((gap, to), from)| *gap = to - from);
        let inner = |left: &[f64], right: &[f64]| sum_of(left, right, |a, b| a * b);
        let least = LEAST_COSINE * inner(gaps, gaps).sqrt();
        [momentum, &self.momentum]
            .iter()
            .any(|own| direction * inner(gaps, own) < least * inner(own, own).sqrt())
    }
}

impl Trajectories {
    pub fn new(size: usize) -> Self {
        let particle = Particle::zeros(size);
        Self {
            candidate: particle.position.clone(),
            ends: [particle.clone(), particle],
            starts: Vec::new(),
            gaps: vec![0.0; size],
        }
    }

    /// Moves `position` by one trajectory. It also says whether that diverged.
    pub fn advance(
        &mut self,
        position: &mut Position,
        step: f64,
        density: &mut impl Gradient,
        random: &mut Random,
    ) -> Result<(Tally, bool)> {
        let Self { ends: [earliest, latest], candidate, starts, gaps } = self;
        let (energy, step) = (
            earliest.launch(position, random),
            step * random.random_range(1.0 - JITTER..1.0 + JITTER),
        );
        latest.position.copy_from(position);
        latest.momentum.copy_from_slice(&earliest.momentum);
        let (mut weight, mut accepted, mut evaluations, mut has_diverged) = (1.0, 0.0, 0, false);
        'doubling: for depth in 0..MAX_DEPTH {
            let (end, direction) =
                if random.random() { (&mut *latest, 1.0) } else { (&mut *earliest, -1.0) };
            let mut added = 0.0;
            for leaf in 0..1usize << depth {
                let error = end.leapfrog(direction * step, density)? - energy;
                let own = (-error).min(600.0).exp();
                (accepted, evaluations, added) =
                    (accepted + own.min(1.0), evaluations + 1, added + own);
                has_diverged = error > MAX_ERROR;
                if has_diverged {
                    break 'doubling;
                }
                if random.random::<f64>() * added <= own {
                    candidate.copy_from(&end.position);
                }
                // An even leaf begins subtrees, and an odd one ends as many as it has trailing ones.
                let last = (leaf >> 1).count_ones() as usize;
                if leaf % 2 == 0 && depth > 0 {
                    starts.resize_with(starts.len().max(last + 1), Default::default);
                    starts[last][0].clone_from(&end.position.point);
                    starts[last][1].clone_from(&end.momentum);
                }
                let mut ended = (0..leaf.trailing_ones() as usize).map(|back| &starts[last - back]);
                if ended.any(|[point, momentum]| end.has_turned(point, momentum, direction, gaps)) {
                    break 'doubling;
                }
            }
            if random.random::<f64>() * weight < added {
                std::mem::swap(position, candidate);
            }
            weight += added;
            if latest.has_turned(&earliest.position.point, &earliest.momentum, 1.0, gaps) {
                break;
            }
        }
        Ok((Tally { steps: 1, accepted: accepted / evaluations as f64, evaluations }, has_diverged))
    }
}
