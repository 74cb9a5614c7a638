//! One column of class numbers, with a Dirichlet prior on each state's probabilities.

use super::{Emissions, Family, Parts};
use crate::latent::blocks::Block;
use crate::latent::conjugate::choose;
use crate::latent::{Simplex, Step};
use crate::numeric::{Panel, sum};
use crate::runtime::Random;

pub struct Categorical {
    pub classes: usize,
    pub priors: Vec<Simplex>,
}

struct At<'a> {
    family: &'a Categorical,
    point: Parts<&'a [f64]>,
    is_variational: bool,
    /// By state and class.
    logs: Vec<Vec<f64>>,
}

impl Family for Categorical {
    fn at<'a>(
        &'a self,
        point: Parts<&'a [f64]>,
        is_variational: bool,
    ) -> Option<Box<dyn Emissions + 'a>> {
        let mut at = At { family: self, point, is_variational, logs: Vec::new() };
        at.logs = at.states().map(|(prior, values, total)| prior.logs(values, total)).collect();
        Some(Box::new(at))
    }

    fn impose(&self, point: Parts<&mut [f64]>) {
        let rows = self.priors.iter().zip(point.means.chunks_mut(self.classes));
        rows.for_each(|(prior, values)| prior.impose(values));
    }
}

impl At<'_> {
    /// Each one's prior, probabilities and any variational count.
    fn states(&self) -> impl Iterator<Item = (&Simplex, &[f64], Option<f64>)> {
        let rows = self.family.priors.iter().zip(self.point.means.chunks(self.family.classes));
        rows.enumerate().map(|(state, (prior, values))| {
            (prior, values, self.is_variational.then(|| self.point.sizes[state]))
        })
    }
}

impl Emissions for At<'_> {
    fn penalty(&self) -> f64 {
        self.states().map(|(prior, values, total)| prior.penalty(values, total)).sum()
    }

    fn log_densities(&self, state: usize, constant: f64, block: &Block, logs: &mut [f64]) {
        let table = &self.logs[state];
        for (log, &class) in logs.iter_mut().zip(block.values.column(0)) {
            *log = constant + table.get(class as i32 as usize).unwrap_or(&f64::NAN);
        }
    }

    fn incomplete_log_density(&self, _: usize, _: &[f64], _: &[usize]) -> f64 {
        0.0
    }

    fn add_sums(&self, block: &Block, shares: &Panel, sums: &mut Parts<&mut [f64]>) {
        for (state, counts) in sums.means.chunks_mut(self.family.classes).enumerate() {
            for (&class, share) in block.values.column(0).iter().zip(shares.column(state)) {
                counts.get_mut(class as i32 as usize).into_iter().for_each(|count| *count += share);
            }
            sums.sizes[state] += sum(shares.column(state));
        }
    }

    fn add_incomplete(
        &self,
        _: (usize, f64),
        _: (&[f64], &[usize]),
        _: &mut Parts<&mut [f64]>,
        _: Option<&mut Random>,
    ) {
    }

    fn update(
        &self,
        sums: &Parts<&[f64]>,
        step: &mut Step<'_>,
        next: &mut Parts<&mut [f64]>,
    ) -> Option<()> {
        let Categorical { classes, priors } = self.family;
        let rows = sums.means.chunks(*classes).zip(next.means.chunks_mut(*classes));
        priors.iter().zip(rows).for_each(|(prior, (counts, row))| prior.update(counts, step, row));
        Some(())
    }

    fn draw_near(&self, point: &mut Parts<&mut [f64]>, random: &mut Random) {
        for (row, (prior, _, total)) in
            point.means.chunks_mut(self.family.classes).zip(self.states())
        {
            prior.draw_near(row, total.unwrap_or(0.0), random);
        }
    }

    fn draw_row(&self, state: usize, row: &mut [f64], random: &mut Random) {
        let classes = self.family.classes;
        row[0] = choose(&self.point.means[state * classes..][..classes], random) as f64;
    }
}
