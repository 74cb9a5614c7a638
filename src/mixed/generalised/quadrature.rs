//! Adaptive Gauss-Hermite quadrature, for one group of one or two columns.
//!
//! The likelihood is then a product over levels. Each level's nodes lie about its mode, and the
//! gradient is the posterior mean of that at known effects.

use faer::Mat;

use super::responses::{ByAuxiliary, RowLoss};
use super::runs::Run;
use super::working::Working;
use crate::error::Result;
use crate::mixed::blocks::{by_rows, total};
use crate::mixed::covariance::Covariance;
use crate::numeric::exp_in_place;
use crate::numeric::hermite::Rule;
use crate::runtime::Job;

/// An sd on the scale of the linear predictor.
const WIDE: f64 = 1.5;

/// What some levels add to the criterion and its derivatives.
#[derive(Default)]
struct Share {
    value: f64,
    slopes: [[f64; 2]; 2],
    by_auxiliary: ByAuxiliary,
    scores: Vec<f64>,
}

/// One level's posterior sums: of its effects `u`, and of the loss's gradient `g` along the axes.
#[derive(Clone, Default)]
struct Moments {
    total: f64,
    u: [f64; 2],
    g: [f64; 2],
    uu: [[f64; 2]; 2],
    gu: [[f64; 2]; 2],
    /// The loss's Hessian, less the square of its gradient.
    bend: [[f64; 2]; 2],
    auxiliary: ByAuxiliary,
}

impl Working<'_> {
    /// About the modes. It sets the scores, and `slopes` by the covariance.
    pub fn integrate(
        &mut self,
        covariance: &Covariance<'_>,
        (loss, rule): (&dyn RowLoss, &Rule),
        slopes: &mut [Mat<f64>],
        job: &Job,
    ) -> Result<f64> {
        self.system.factor.invert(job)?;
        let (model, inverse) = (self.model.clone(), self.system.inverse_blocks(0));
        let (runs, k) = (model.by_level(), model.terms.widths[0]);
        let integrate = if k == 1 { Self::of_levels::<1> } else { Self::of_levels::<2> };
        let shares = model.map_runs((runs, rule.nodes.len().pow(k as u32)), job, |run| {
            integrate(self, run, (covariance, &inverse), (loss, rule), job)
        })?;
        slopes[0] = Mat::from_fn(k, k, |a, b| shares.iter().map(|share| share.slopes[a][b]).sum());
        self.set_by_auxiliary(shares.iter().map(|share| share.by_auxiliary.clone()));
        for (run, share) in runs.iter().zip(&shares) {
            for ([part, row], &score) in run.rows().zip(&share.scores) {
                self.blocks[part].score[row] = score;
            }
        }
        Ok(shares.iter().map(|share| share.value).sum())
    }

    fn of_levels<const K: usize>(
        &self,
        run: &Run,
        (covariance, inverse): (&Covariance<'_>, &[f64]),
        (loss, rule): (&dyn RowLoss, &Rule),
        job: &Job,
    ) -> Result<Share> {
        use std::array::from_fn;
        let (axes, sds) = (by_rows(covariance.axes[0].as_ref()), &covariance.sds[0]);
        let (own, levels) = (&run.responses, run.set_count());
        let mode = |level: usize| -> [f64; K] {
            let position = self.system.pattern().position(0, (run.first + level) as u32);
            from_fn(|a| self.effects[position + a])
        };
        // The Cholesky factor of a level's conditional covariance.
        let root = |level: usize| {
            let (block, mut root) = (&inverse[(run.first + level) * K * K..], [[0.0; K]; K]);
            root[0][0] = block[0].sqrt();
            if K == 2 {
                root[K - 1][0] = block[1] / root[0][0];
                root[K - 1][K - 1] = (block[3] - root[K - 1][0].powi(2)).sqrt();
            }
            root
        };
        let (modes, roots): (Vec<_>, Vec<_>) =
            (0..levels).map(|one| (mode(one), root(one))).unzip();

        // A level's rows lie anywhere in memory, so only their predictors are fetched each time.
        let mut centre = own.zeros();
        for (value, [part, row]) in centre.iter_mut().zip(run.rows()) {
            *value = self.blocks[part].predictor[row];
        }
        let of_row = |[part, row]: [usize; 2]| &self.model.parts[part].groups.z[0][row * K..][..K];
        let columns = run.columns.get_or_init(|| run.rows().flat_map(of_row).copied().collect());
        let mut terms = own.terms(self.model.auxiliaries().len());
        loss.write(own, &centre, &mut terms);
        let curvatures = terms.curvature.clone();

        // Each row's columns along the axes, and how its predictor moves with a node.
        let along: Vec<[f64; K]> = (columns.chunks_exact(K))
            .map(|z| from_fn(|a| total(K, |c| z[c] * axes[c * K + a])))
            .collect();
        let (mut moves, mut bases) = (Vec::with_capacity(along.len()), vec![0.0; levels]);
        for level in 0..levels {
            for place in run.set(level) {
                bases[level] += terms.loss[place];
                moves.push(from_fn::<f64, K, _>(|b| {
                    total(K, |a| along[place][a] * sds[a] * roots[level][a][b])
                }));
            }
            bases[level] += 0.5 * total(K, |a| modes[level][a].powi(2));
        }

        let (mut predictor, mut scores) = (own.zeros(), own.zeros());
        let (mut sums, mut weights) = (vec![Moments::default(); levels], vec![0.0; levels]);
        let count = rule.nodes.len();
        for index in 0..count.pow(K as u32) {
            job.check()?;
            let places: [usize; K] =
                from_fn(|a| if a == 0 { index % count } else { index / count });
            let node = places.map(|place| rule.nodes[place]);
            let log_weight = total(K, |a| rule.log_weights[places[a]] + 0.5 * node[a] * node[a]);
            for ((to, from), moves) in predictor.iter_mut().zip(&centre).zip(&moves) {
                *to = from + total(K, |b| moves[b] * node[b]);
            }
            loss.write(own, &predictor, &mut terms);
            let effects = |level: usize| -> [f64; K] {
                from_fn(|a| modes[level][a] + total(K, |b| roots[level][a][b] * node[b]))
            };
            for (level, weight) in weights.iter_mut().enumerate() {
                let (u, of_rows) =
                    (effects(level), crate::numeric::sum(&terms.loss[run.set(level)]));
                *weight = (log_weight + bases[level] - of_rows - 0.5 * total(K, |a| u[a] * u[a]))
                    .min(600.0);
            }
            exp_in_place(&mut weights);
            for (level, (sums, &weight)) in sums.iter_mut().zip(&weights).enumerate() {
                // A node too far out to count may have overflowed.
                if weight < 1e-30 {
                    continue;
                }
                let (u, mut gradient, mut hessian) = (effects(level), [0.0; K], [[0.0; K]; K]);
                let (range, rows) = (run.set(level), &along[run.set(level)]);
                let derivatives =
                    terms.slope[range.clone()].iter().zip(&terms.curvature[range.clone()]);
                for ((z, score), (slope, curvature)) in
                    rows.iter().zip(&mut scores[range]).zip(derivatives)
                {
                    *score += weight * slope;
                    for a in 0..K {
                        gradient[a] += slope * z[a];
                        (0..K).for_each(|b| hessian[a][b] += curvature * z[a] * z[b]);
                    }
                }
                sums.total += weight;
                for a in 0..K {
                    sums.u[a] += weight * u[a];
                    sums.g[a] += weight * gradient[a];
                }
                for (a, b) in (0..K * K).map(|ab| (ab / K, ab % K)) {
                    sums.uu[a][b] += weight * u[a] * u[b];
                    sums.gu[a][b] += weight * gradient[a] * u[b];
                    sums.bend[a][b] += weight * (hessian[a][b] - gradient[a] * gradient[b]);
                }
                let total = |values: &Vec<f64>| weight * values[run.set(level)].iter().sum::<f64>();
                sums.auxiliary.add(terms.auxiliary.iter().map(total));
            }
        }

        let mut share = Share::default();
        for (level, sums) in sums.iter().enumerate() {
            let (over, root) = (sums.total.recip(), &roots[level]);
            share.value += bases[level] - (0..K).fold(sums.total, |mass, a| mass * root[a][a]).ln();
            // The rows' and the prior's slopes cancel on average. Taking out what is left of their
            // sum also takes out the rounding of large counts' losses.
            let left: [f64; K] = from_fn(|a| (sds[a] * sums.g[a] + sums.u[a]) * over);
            let step: [f64; K] = from_fn(|b| total(K, |a| root[a][b] * left[a]));
            for place in run.set(level) {
                let moved = total(K, |b| moves[place][b] * step[b]);
                scores[place] = scores[place] * over - curvatures[place].max(0.0) * moved;
            }
            share.by_auxiliary.add(sums.auxiliary.0.iter().map(|sum| sum * over));
            // By Stein's identity, an effect can stand for the gradient along its axis. That is the
            // more accurate of the two as far as the rows fix it.
            // Under a wide prior it always is, since the gradient then has steps between the nodes.
            let of_rows = |a: usize| (1.0 - total(K, |b| root[a][b].powi(2))).max(0.0).powi(2);
            let known: [f64; K] =
                from_fn(|a| of_rows(a).max(1.0 / (1.0 + (WIDE / sds[a]).powi(4))));
            for (a, b) in (0..K * K).map(|ab| (ab / K, ab % K)) {
                let (of_a, of_b) = (known[a] / sds[a], known[b] / sds[b]);
                let twice = of_a * of_b * (f64::from(a == b) - sums.uu[a][b] * over)
                    + 2.0 * (1.0 - known[a]) * of_b * sums.gu[a][b] * over
                    + (1.0 - known[a]) * (1.0 - known[b]) * sums.bend[a][b] * over;
                share.slopes[a][b] += 0.5 * twice;
            }
        }
        Ok(Share { scores, ..share })
    }
}
