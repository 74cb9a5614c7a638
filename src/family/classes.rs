//! What the families of classes share. A response is its class's position, counted from zero.

use std::array::from_fn;

use rand::RngExt;

use super::{Component, Given, Values, WIDTH};
use crate::runtime::Random;

pub const MAX_CLASSES: usize = 128;

pub trait Classes: Send + Sync {
    fn count(&self) -> usize;

    /// The negative logarithm of the probability of each row's class.
    fn losses(&self, rows: Given<'_>) -> Values;

    /// Writes those of every class.
    fn probabilities(&self, rows: Given<'_>, probabilities: &mut [Values]);

    fn table(&self, rows: Given<'_>) -> Vec<Values> {
        let mut table = vec![[0.0; WIDTH]; self.count()];
        self.probabilities(rows, &mut table);
        table
    }
}

impl<C: Classes> Component for C {
    fn is_convex(&self) -> bool {
        true
    }

    fn constant(&self, _: f64, _: f64) -> f64 {
        0.0
    }

    fn means(&self, rows: Given<'_>) -> Values {
        self.loss(rows).map(|loss| (-loss).exp())
    }

    fn all_means(&self, rows: Given<'_>, means: &mut [Values]) {
        self.probabilities(rows, means);
    }

    /// Of the class's position.
    fn sds(&self, rows: Given<'_>) -> Values {
        let table = self.table(rows);
        from_fn(|lane| {
            let moment = |of: &dyn Fn(f64) -> f64| -> f64 {
                table.iter().enumerate().map(|(k, shares)| shares[lane] * of(k as f64)).sum()
            };
            let mean = moment(&|k| k);
            moment(&|k| (k - mean).powi(2)).sqrt()
        })
    }

    fn draw(&self, rows: Given<'_>, count: usize, random: &mut Random) -> Values {
        let (table, mut found) = (self.table(rows), [0.0; WIDTH]);
        for (lane, class) in found[..count].iter_mut().enumerate() {
            let mut left: f64 = random.random();
            for shares in &table[..table.len() - 1] {
                left -= shares[lane];
                *class += f64::from(left >= 0.0);
            }
        }
        found
    }

    fn loss(&self, rows: Given<'_>) -> Values {
        let (losses, count) = (self.losses(rows), self.count() as f64);
        from_fn(|lane| if rows.y[lane] < count { losses[lane] } else { f64::INFINITY })
    }

    /// A class says about as much of its linear predictor as one trial does.
    fn derivatives(&self, _: Given<'_>) -> [Values; 2] {
        [[0.0; WIDTH], [1.0; WIDTH]]
    }

    fn cdf(&self, rows: Given<'_>) -> Values {
        let table = self.table(rows);
        from_fn(|lane| table.iter().take(rows.y[lane] as usize + 1).map(|own| own[lane]).sum())
    }
}
