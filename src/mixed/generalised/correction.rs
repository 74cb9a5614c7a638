//! What expectation propagation leaves out of the log-likelihood.
//!
//! That is the Gaussian mean of a product over sites, of each one's exact density over its
//! quadratic's (Opper, Paquet and Winther, 2013). It would be one if the sites were independent.
//! They are far from that only where they share a level, so each level's product is averaged over
//! that level's effects, by quadrature.

use faer::{Mat, Side};

use super::propagation::Tilted;
use super::responses::RowLoss;
use super::runs::Run;
use super::working::Working;
use crate::error::Result;
use crate::mixed::blocks::{table, total};
use crate::numeric::hermite::Rule;
use crate::numeric::{dot, hermite};
use crate::runtime::Job;

/// Nodes along a level's two main directions.
const NODES: [usize; 2] = [25, 5];
/// A level whose responses are all alike has a longer tail than its Gaussian.
const STRETCH: f64 = 1.4;
/// Runs whose tables are held at once.
const BATCH: usize = 32;

/// A site's level, and the correlations of its effect with that level's main directions.
type Share = (usize, [f64; 2]);

impl Working<'_> {
    /// At a fixed point, for which a site needed so many `nodes`.
    pub fn correction(&self, loss: &dyn RowLoss, nodes: usize, job: &Job) -> Result<f64> {
        // For what the level leaves of a site's effect, which is narrower.
        let rule = hermite::rule((nodes / 4).max(5) | 1);
        let (runs, mut sum) = (self.model.by_site(), 0.0);
        let sites =
            Vec::from_iter(runs.iter().flat_map(|run| run.sets().map(|rows| run.row(rows.start))));
        for (f, group) in self.sums.groups.iter().enumerate() {
            if sites.len() <= group.levels {
                continue;
            }
            let (shares, grid) = (self.shares(f, &sites, job)?, grid(group.width()));
            let mut logs = vec![0.0; group.levels * grid.len()];
            for batch in runs.chunks(BATCH) {
                let tables = self.model.map_runs((batch, grid.len()), job, |run| {
                    self.log_ratios(run, (loss, rule), &shares[run.first..], &grid, job)
                })?;
                let of_sites = tables.iter().flat_map(|table| table.chunks_exact(grid.len()));
                for (own, (level, _)) in of_sites.zip(&shares[batch[0].first..]) {
                    logs[level * grid.len()..]
                        .iter_mut()
                        .zip(own)
                        .for_each(|(sum, log)| *sum += log);
                }
            }
            let mean = |logs: &[f64]| total(grid.len(), |j| (logs[j] + grid[j].1).exp());
            sum += logs.chunks_exact(grid.len()).map(|logs| mean(logs).ln()).sum::<f64>();
        }
        Ok(sum)
    }

    /// Sites by nodes. Each site's ratios average to one on this same grid.
    fn log_ratios(
        &self,
        run: &Run,
        (loss, rule): (&dyn RowLoss, &Rule),
        shares: &[Share],
        grid: &[([f64; 2], f64)],
        job: &Job,
    ) -> Result<Vec<f64>> {
        let mut tilted = Tilted::new(self, run, loss);
        let rest = |(_, own): &Share| (1.0 - dot(own, own)).max(0.0).sqrt();
        let rests = Vec::from_iter(shares[..run.set_count()].iter().map(rest));
        let mut ratios = vec![0.0; rests.len() * grid.len()];
        for (j, (at, _)) in grid.iter().enumerate() {
            job.check()?;
            for (&node, &log_weight) in rule.nodes.iter().zip(&rule.log_weights) {
                tilted.weigh(log_weight, |site| dot(&shares[site].1, at) + rests[site] * node);
                let column = ratios[j..].iter_mut().step_by(grid.len());
                column.zip(&tilted.weights).for_each(|(sum, weight)| *sum += weight);
            }
        }
        let weights = Vec::from_iter(grid.iter().map(|(_, log)| log.exp()));
        for own in ratios.chunks_exact_mut(grid.len()) {
            let over = dot(own, &weights).recip();
            own.iter_mut().for_each(|ratio| *ratio = (*ratio * over).ln());
        }
        Ok(ratios)
    }

    /// `sites` has the part and the place of a row of each.
    fn shares(&self, f: usize, sites: &[[usize; 2]], job: &Job) -> Result<Vec<Share>> {
        let (k, blocks) = (self.model.terms.widths[f], self.system.inverse_blocks(f));
        let level =
            |&[part, row]: &[usize; 2]| self.model.parts[part].groups.cells[f][row] as usize;
        let mut shares = Vec::from_iter(sites.iter().map(|site| (level(site), [0.0; 2])));
        let mut order = Vec::from_iter(0..sites.len());
        order.sort_by_key(|&site| shares[site].0);
        for members in order.chunk_by(|&a, &b| level(&sites[a]) == level(&sites[b])) {
            job.check()?;
            let own = level(&sites[members[0]]);
            let first = self.system.pattern().position(f, own as u32);
            let entry = |a: usize, i: usize| self.covariance_with(first + a, sites[members[i]]);
            let mut shared = Mat::from_fn(k, members.len(), entry);
            if let Ok(factor) = table(&blocks[own * k * k..][..k * k], k, k).llt(Side::Lower) {
                factor.L().solve_lower_triangular_in_place(&mut shared);
            }
            if k > 1
                && let Ok(eigen) = (&shared * shared.transpose()).self_adjoint_eigen(Side::Lower)
            {
                shared = eigen.U().reverse_cols().transpose() * shared;
            }
            for (&site, correlations) in members.iter().zip(shared.col_iter()) {
                shares[site]
                    .1
                    .iter_mut()
                    .zip(correlations.iter())
                    .for_each(|(to, from)| *to = *from);
            }
        }
        Ok(shares)
    }

    /// Of the effect at `position` with a row's linear predictor, over the sd of that.
    fn covariance_with(&self, position: usize, [part, row]: [usize; 2]) -> f64 {
        let (groups, system) = (&self.model.parts[part].groups, &self.system);
        let of_group = |(g, factor): (usize, &Mat<f64>)| {
            let (k, first) = (factor.nrows(), system.pattern().position(g, groups.cells[g][row]));
            let z = &groups.z[g][row * k..][..k];
            total(k, |b| {
                dot(z, factor.col_as_slice(b)) * system.factor.inverse_at(position, first + b)
            })
        };
        let covariance: f64 = system.factors.iter().enumerate().map(of_group).sum();
        covariance / self.blocks[part].variance[row].max(1e-80).sqrt()
    }
}

/// Nodes and their weights' logarithms, for a group of so many columns.
fn grid(width: usize) -> Vec<([f64; 2], f64)> {
    let [first, second] = [NODES[0], if width > 1 { NODES[1] } else { 1 }].map(hermite::rule);
    let mut grid = Vec::new();
    for (node, log_weight) in first.nodes.iter().zip(&first.log_weights) {
        let log_weight = log_weight + STRETCH.ln() - 0.5 * node * node * (STRETCH * STRETCH - 1.0);
        let others = second.nodes.iter().zip(&second.log_weights);
        grid.extend(others.map(|(&other, log)| ([STRETCH * node, other], log_weight + log)));
    }
    let log_total = grid.iter().map(|(_, log)| log.exp()).sum::<f64>().ln();
    grid.iter().map(|&(at, log)| (at, log - log_total)).collect()
}
