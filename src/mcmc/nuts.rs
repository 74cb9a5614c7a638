//! The No-U-Turn sampler of nuts-rs, on the whitened density.

use std::cell::Cell;
use std::collections::HashMap;

use nuts_rs::{
    Chain as _, CpuLogpFunc, CpuMath, CpuMathError, DiagNutsSettings, HasDims, LogpError,
    LowRankNutsSettings, SamplerStats, Settings,
};

use super::chain::{Chain, Method, Sampler, Tally};
use crate::density::{LogDensity, Whitening};
use crate::error::{Error, Result};
use crate::runtime::Job;

const DIAGONAL_WARM_UP: u64 = 250;
const LOW_RANK_WARM_UP: u64 = 500;

pub struct Nuts<'a> {
    pub density: &'a dyn LogDensity,
    pub whitening: &'a Whitening,
    /// Whether the warm-up learns correlations, as well as the scales that the whitening missed.
    pub low_rank: bool,
    /// The higher it is, the shorter the steps.
    pub target_acceptance: f64,
}

impl Sampler for Nuts<'_> {
    fn method(&self) -> Method {
        Method::Nuts
    }

    fn thin(&self) -> usize {
        1
    }

    /// Each call has a warm-up of its own, because the library's chains cannot change threads.
    fn advance(&self, chains: &mut [Chain], draws: usize, thin: usize, job: &Job) -> Result<()> {
        macro_rules! run_with {
            ($settings:ident, $warm_up:expr, $chain:expr) => {{
                let mut settings = $settings { num_tune: $warm_up, ..Default::default() };
                settings.adapt_options.step_size_settings.target_accept = self.target_acceptance;
                let length = (draws, thin);
                self.run(
                    settings,
                    |stats| stats.adapt.step_size.mean_tree_accept,
                    $chain,
                    length,
                    job,
                )
            }};
        }
        for chain in chains {
            let wanted = chain.kept.len() + draws * chain.point.len();
            if self.low_rank {
                run_with!(LowRankNutsSettings, LOW_RANK_WARM_UP, chain)?;
            } else {
                run_with!(DiagNutsSettings, DIAGONAL_WARM_UP, chain)?;
            }
            // The library gives up where the gradient vanishes. The chain then stands still.
            while chain.kept.len() < wanted {
                chain.keep();
            }
            chain.log_density = self.density.at_each(&chain.point, job)?[0];
        }
        Ok(())
    }
}

type Stats<'a, S> =
    <<S as Settings>::Chain<CpuMath<Whitened<'a>>> as SamplerStats<CpuMath<Whitened<'a>>>>::Stats;

impl Nuts<'_> {
    fn run<S: Settings>(
        &self,
        settings: S,
        acceptance: impl Fn(&Stats<'_, S>) -> f64,
        chain: &mut Chain,
        (draws, thin): (usize, usize),
        job: &Job,
    ) -> Result<()> {
        let last = Cell::new(Ok(0.0));
        let math = CpuMath::new(Whitened { nuts: self, job, last: &last });
        let mut sampler = settings
            .new_chain(chain.index as u64, math, &mut chain.random)
            .expect("the settings are valid");
        let mut works = sampler.set_position(&self.whitening.locate(&chain.point)).is_ok();
        for _ in 0..settings.hint_num_tune() {
            works = works && sampler.draw().is_ok();
        }
        for step in (1..=draws * thin).take_while(|_| works) {
            let Ok((z, _, stats, progress)) = sampler.expanded_draw() else { break };
            // A trajectory that meets zero density is only cut short, and that biases nothing.
            let diverged = progress.diverging && last.get()? > f64::NEG_INFINITY;
            chain.tally = chain.tally.plus(Tally {
                steps: 1,
                accepted: acceptance(&stats),
                divergences: diverged.into(),
                evaluations: progress.num_steps as usize,
            });
            if step % thin == 0 {
                chain.point = self.whitening.place(&z);
                chain.keep();
                job.advance(1);
            }
        }
        last.get().map(drop)
    }
}

struct Whitened<'a> {
    nuts: &'a Nuts<'a>,
    job: &'a Job,
    /// The last evaluation. The library would hide an error inside its own.
    last: &'a Cell<Result<f64>>,
}

impl LogpError for Error {
    fn is_recoverable(&self) -> bool {
        false
    }
}

impl HasDims for Whitened<'_> {
    fn dim_sizes(&self) -> HashMap<String, u64> {
        HashMap::from([("unconstrained_parameter".into(), self.dim() as u64)])
    }
}

impl CpuLogpFunc for Whitened<'_> {
    type LogpError = Error;
    type FlowParameters = ();
    type ExpandedVector = Vec<f64>;

    fn dim(&self) -> usize {
        self.nuts.density.dimension()
    }

    fn logp(&mut self, z: &[f64], gradient: &mut [f64]) -> Result<f64> {
        let Nuts { density, whitening, .. } = *self.nuts;
        self.last.get()?;
        let found =
            self.job.check().and_then(|()| density.with_gradient(&whitening.place(z), self.job));
        self.last.set(found.map(|(value, slopes)| {
            gradient.copy_from_slice(&whitening.pull_back(slopes));
            value
        }));
        self.last.get()
    }

    fn expand_vector<R: rand::Rng + ?Sized>(
        &mut self,
        _: &mut R,
        _: &[f64],
    ) -> std::result::Result<Vec<f64>, CpuMathError> {
        Ok(Vec::new())
    }
}
