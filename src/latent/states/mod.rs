//! Models in which each row has a hidden state: mixtures, whose states are independent, and hidden
//! Markov models. The recursions know no family of emissions, and the families know no recursion.

mod categorical;
mod gaussian;
mod kernels;
mod markov;
mod mixture;
mod model;
mod pass;
mod poisson;
mod relabel;
mod shape;
mod starts;
mod viterbi;

pub use categorical::Categorical;
pub use gaussian::Normal;
pub use model::{Rows, StateModel};
pub use pass::Pass;
pub use poisson::Poisson;
pub use shape::{Kind, Parts, Shape, Structure};
pub use viterbi::viterbi;

use super::blocks::Block;
use super::conjugate::{MIN_PROBABILITY, choose};
use super::{Observations, Simplex, Step};
use crate::numeric::Panel;
use crate::runtime::Random;

/// A model and its prior, without any rows.
pub struct Specification {
    pub shape: Shape,
    /// Of the components, or of the first state.
    pub weights: Simplex,
    /// From each state, if there is a Markov chain.
    pub transitions: Vec<Simplex>,
    pub family: Box<dyn Family>,
}

/// How rows depend on their state, with the prior of that.
pub trait Family: Send + Sync {
    /// `None` if the point is degenerate.
    fn at<'a>(
        &'a self,
        point: Parts<&'a [f64]>,
        is_variational: bool,
    ) -> Option<Box<dyn Emissions + 'a>>;

    /// What a value adds to its row's log density in every state, and [`Emissions`] leaves out.
    fn log_constant(&self) -> Option<Box<dyn Fn(usize, f64) -> f64 + '_>> {
        None
    }

    /// Whether the objective grows without bound as a state closes in on a few rows.
    fn is_unbounded(&self) -> bool {
        false
    }

    /// Puts any known values into a point.
    fn impose(&self, _point: Parts<&mut [f64]>) {}
}

/// A family at one point. Under variational Bayes, log densities are their means.
pub trait Emissions: Send + Sync {
    fn penalty(&self) -> f64;

    /// For each row of a block, as if it were complete, plus `constant`.
    fn log_densities(&self, state: usize, constant: f64, block: &Block, logs: &mut [f64]);

    /// Of the values that a row has.
    fn incomplete_log_density(&self, state: usize, row: &[f64], missing: &[usize]) -> f64;

    /// `shares` has a column for each state, with the part of each complete row that belongs to it.
    fn add_sums(&self, block: &Block, shares: &Panel, sums: &mut Parts<&mut [f64]>);

    /// The same for one row's share in one state. With `random`, missing values may be drawn.
    fn add_incomplete(
        &self,
        place: (usize, f64),
        row: (&[f64], &[usize]),
        sums: &mut Parts<&mut [f64]>,
        random: Option<&mut Random>,
    );

    /// Writes the next point's means and covariances.
    fn update(
        &self,
        sums: &Parts<&[f64]>,
        step: &mut Step<'_>,
        next: &mut Parts<&mut [f64]>,
    ) -> Option<()>;

    /// Replaces them by a draw from the variational approximation.
    fn draw_near(&self, point: &mut Parts<&mut [f64]>, random: &mut Random);

    fn draw_row(&self, state: usize, row: &mut [f64], random: &mut Random);
}

/// All that a pass needs of one point.
pub struct Densities<'a> {
    pub shape: Shape,
    /// Of a mixture's components. They are zero if there is a Markov chain.
    log_weights: Vec<f64>,
    initial: Vec<f64>,
    transitions: Vec<f64>,
    emissions: Box<dyn Emissions + 'a>,
}

impl Specification {
    pub fn at<'a>(&'a self, point: &'a [f64], is_variational: bool) -> Option<Densities<'a>> {
        let (shape, parts) = (self.shape, self.shape.parts(point));
        let total = |row: usize| is_variational.then(|| parts.totals[row]);
        let chain = if shape.is_markov { shape.states * (1 + shape.states) } else { 0 };
        let mut chances = point[..chain].to_vec();
        for (row, (values, prior)) in
            chances.chunks_mut(shape.states).zip(self.simplexes()).enumerate()
        {
            if is_variational {
                let logs = prior.logs(values, total(row));
                values.iter_mut().zip(logs).for_each(|(value, log)| *value = log.exp());
            }
            values.iter_mut().for_each(|value| *value = value.max(MIN_PROBABILITY));
        }
        let (log_weights, transitions) = match shape.is_markov {
            true => (vec![0.0; shape.states], chances.split_off(shape.states)),
            false => (self.weights.logs(parts.weights, total(0)), Vec::new()),
        };
        Some(Densities {
            shape,
            log_weights,
            initial: chances,
            transitions,
            emissions: self.family.at(parts, is_variational)?,
        })
    }

    /// What the whole prior takes from the objective, at the point of these densities.
    fn penalty(&self, point: &[f64], densities: &Densities<'_>, is_variational: bool) -> f64 {
        let parts = self.shape.parts(point);
        let rows = [parts.weights].into_iter().chain(parts.transitions.chunks(self.shape.states));
        let each = |((prior, values), total): ((&Simplex, &[f64]), &f64)| {
            prior.penalty(values, is_variational.then_some(*total))
        };
        self.simplexes().zip(rows).zip(parts.totals).map(each).sum::<f64>()
            + densities.emissions.penalty()
    }

    /// Calls `visit` with each row and what its log density leaves out, if that is anything.
    pub fn each_constant(
        &self,
        observations: &Observations<'_>,
        mut visit: impl FnMut(usize, f64),
    ) {
        let (Some(term), x) = (self.family.log_constant(), observations.x) else { return };
        for row in 0..x.rows() {
            let values = (0..x.columns()).map(|j| (j, x.get(row, j)));
            visit(row, values.filter(|(_, x)| !x.is_nan()).map(|(j, x)| term(j, x)).sum());
        }
    }

    /// The priors of the weights, and then of each row of transitions.
    fn simplexes(&self) -> impl Iterator<Item = &Simplex> {
        [&self.weights].into_iter().chain(&self.transitions)
    }
}

impl Densities<'_> {
    /// Fills a column of `table` for each state.
    fn write_logs(&self, block: &Block, table: &mut Panel) {
        for (state, &constant) in self.log_weights.iter().enumerate() {
            self.emissions.log_densities(state, constant, block, table.column_mut(state));
        }
        for gap in &block.gaps {
            let row = block.row(gap.place);
            for (state, constant) in self.log_weights.iter().enumerate() {
                table.column_mut(state)[gap.place] =
                    constant + self.emissions.incomplete_log_density(state, &row, &gap.columns);
            }
        }
    }

    /// Fills `rows` with one sequence, whose first state has these `chances`.
    pub fn simulate(&self, chances: &[f64], rows: &mut [f64], random: &mut Random) {
        let (mut chances, states) = (chances, self.shape.states);
        for row in rows.chunks_mut(self.shape.columns()) {
            let state = choose(chances, random);
            self.emissions.draw_row(state, row, random);
            if self.shape.is_markov {
                chances = &self.transitions[state * states..][..states];
            }
        }
    }
}
