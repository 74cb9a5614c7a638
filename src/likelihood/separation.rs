//! Whether the loss falls for ever along a direction, as it does when rows are separated.

use super::block::Scratch;
use super::{Likelihood, Order, Pass, Standardisation};
use crate::data::Block;
use crate::error::Result;
use crate::numeric::Runs;
use crate::runtime::{BLOCK_ROWS, Job, blocks};

/// How a direction of the parameters moves the rows' linear predictors.
#[derive(Clone, Copy, Debug)]
pub struct Separation {
    /// The largest move of any row.
    pub largest: f64,
    /// The largest and the smallest move towards where a row's loss falls for ever. Any other
    /// move counts as negative, as do all those of several linear predictors.
    /// Each is over the row's size, so that no far row drowns the rest.
    pub best: f64,
    pub worst: f64,
    /// What rounding can add to those.
    pub rounding: f64,
}

impl Likelihood<'_> {
    /// Each predictor's usual distance from its shift, which outliers do not inflate.
    fn typical_spreads(&self) -> Vec<f64> {
        let Standardisation { shift, scale, .. } = self.units;
        let medians =
            self.rows.medians(|column, value| (value - shift.get(column).unwrap_or(&0.0)).abs());
        scale
            .iter()
            .zip(medians)
            .map(|(scale, median)| if median > 0.0 { median } else { scale.recip() })
            .collect()
    }

    /// `None` for families whose estimates are always finite.
    pub fn separation(&self, direction: &[f64], job: &Job) -> Result<Option<Separation>> {
        let Some(choice) = self.kind.choice().filter(|_| self.kind.can_separate()) else {
            return Ok(None);
        };
        if let Some(parts) = self.partitioned {
            return Ok(Some(Separation::from_share(&parts.pass(
                self,
                Pass::Separation,
                direction,
            )?)));
        }
        let (linear, direction) =
            (self.layout().linear_predictor(0), self.scaled(direction.to_vec()));
        let spreads = self.typical_spreads();
        let terms = direction[linear.coefficients()]
            .iter()
            .zip(&spreads)
            .map(|(coef, spread)| (coef * spread).abs());
        let rounding =
            64.0 * f64::EPSILON * terms.fold(direction[linear.intercept()].abs(), f64::max);
        let join = |a: Separation, b: Separation| Separation {
            rounding,
            largest: a.largest.max(b.largest),
            best: a.best.max(b.best),
            worst: a.worst.min(b.worst),
        };
        let measure = |span| {
            let mut scratch = Scratch::new(self, BLOCK_ROWS, Order::Gradient);
            let mut found = Separation {
                largest: 0.0,
                best: f64::NEG_INFINITY,
                worst: f64::INFINITY,
                rounding,
            };
            for range in blocks(span) {
                job.check()?;
                scratch.read(range);
                scratch.combine(&direction, Runs::NONE);
                let (moves, Block { design, side }) =
                    (&scratch.terms.predictors, &mut scratch.block);
                let mut sizes = [1.0; BLOCK_ROWS];
                design.for_each(|row, column, value| {
                    sizes[row] += value.abs() * spreads[column].recip()
                });
                for row in (0..side.weights().len()).filter(|&row| side.weights()[row] != 0.0) {
                    let sign = choice.separation_sign(side.response()[row], side.trials()[row]);
                    let gain = match moves.as_slice() {
                        [only] if sign != 0.0 => sign * only[row],
                        _ => -moves.iter().fold(0.0, |most, own| own[row].abs().max(most)),
                    };
                    found = join(
                        found,
                        Separation {
                            largest: gain.abs(),
                            best: gain / sizes[row],
                            worst: gain / sizes[row],
                            rounding,
                        },
                    );
                }
            }
            Ok(found)
        };
        job.reduce(self.rows.count(), measure, join).map(Some)
    }
}
