//! A family whose auxiliaries may differ by row, and whose responses may be censored.
//!
//! An auxiliary that varies has a linear predictor of its own: its logarithm or, if it has a bounded
//! range, the log-odds of its place in that. Only the kernels below are compiled for each family.

use std::array::from_fn;

use pulp::Simd;

use super::censoring;
use super::component::or_infinite;
use super::{Choice, Component, Family, Given, Values, WIDTH, WithFamily};
use crate::link::Link;
use crate::loss::{Column, Derivatives, Held, MAX_AUXILIARIES, MultiLoss, MultiRow, Observed};
use crate::numeric::{Lanes, arch, packed_index};
use crate::runtime::Random;

/// The logarithm of each auxiliary, in each row.
pub type Logs = [Values; MAX_AUXILIARIES];
/// The linear predictor and those logarithms.
pub const VARIABLES: usize = 1 + MAX_AUXILIARIES;

/// Unweighted losses, and their derivatives by the [`VARIABLES`].
#[derive(Default)]
pub struct Table {
    pub loss: Values,
    pub gradient: [Values; VARIABLES],
    /// The lower triangle, by rows.
    pub hessian: [Values; VARIABLES * (VARIABLES + 1) / 2],
}

/// A [`Family`] at one value of its auxiliaries, for one row.
pub trait Single {
    fn mean_ratio(&self) -> f64;
    fn sd(&self, predictor: f64) -> f64;
    fn cdf(&self, y: f64, predictor: f64) -> f64;
    fn survival(&self, y: f64, predictor: f64) -> f64;
    fn draw(&self, mean: f64, random: &mut Random) -> f64;
}

/// A [`Family`] at any values of them.
pub trait Kernel: Send + Sync {
    fn constant(&self, y: f64) -> f64;
    /// Without `derivatives`, only the losses are found.
    fn terms(&self, rows: Given<'_>, logs: &Logs, derivatives: bool) -> Table;
    fn at(&self, logs: [f64; MAX_AUXILIARIES], work: &mut dyn FnMut(&dyn Single));
    fn latent(&self) -> Option<censoring::Latent>;
    /// See [`censoring::block_loss`]. `log` is that of the first auxiliary.
    fn censored_loss(&self, observed: &Observed, predictor: &Column, log: f64) -> Option<f64>;
}

pub struct Distributional {
    choice: Choice,
    kernel: Box<dyn Kernel>,
    /// Of the auxiliaries that are constant.
    logs: [f64; MAX_AUXILIARIES],
}

impl Distributional {
    /// `variables` are those of the auxiliaries that are constant.
    pub fn new(choice: Choice, variables: &[f64]) -> Self {
        struct Boxed<'a>(&'static Link, &'a [f64]);

        impl WithFamily for Boxed<'_> {
            type Output = Box<dyn Kernel>;

            fn with<F: Family>(self) -> Self::Output {
                Box::new((F::new(self.0, self.1), self.0))
            }
        }

        let (mut logs, mut constant) = ([0.0; MAX_AUXILIARIES], variables.iter());
        for (j, one) in choice.declaration().auxiliaries.iter().enumerate() {
            logs[j] = match choice.varies(j) {
                true => one.starts[0].ln(),
                false => *constant.next().expect("each has a variable"),
            };
        }
        Self { choice, kernel: choice.family.with(Boxed(choice.link(), &logs)), logs }
    }

    /// Each auxiliary's logarithm, and then the first two derivatives of that by its own variable.
    fn logs(&self, rows: Given<'_>) -> [Logs; 3] {
        let mut found = [self.logs, [1.0; _], [0.0; _]].map(|own| own.map(|value| [value; WIDTH]));
        for ((j, one), predictor) in self.choice.varying().zip(rows.others) {
            found[0][j] = *predictor;
            if let [low, high @ ..f64::INFINITY] = one.range() {
                [found[0][j], found[1][j], found[2][j]] = between(predictor, low, high);
            }
        }
        found
    }

    fn table(&self, rows: Given<'_>, derivatives: bool) -> Table {
        let [logs, first, second] = self.logs(rows);
        let mut table = self.kernel.terms(rows, &logs, derivatives);
        if self.choice.censored {
            let auxiliaries = self.choice.declaration().auxiliaries.len();
            let family = (&*self.kernel, self.choice.link(), auxiliaries);
            censoring::replace(family, rows, &logs, derivatives, &mut table);
        }
        let bounded = self.choice.varying().filter(|(_, one)| one.range()[1].is_finite());
        for (j, _) in bounded.filter(|_| derivatives) {
            let (own, first) = (1 + j, &first[j]);
            for other in (0..VARIABLES).chain([own]) {
                let values = &mut table.hessian[packed_index(own, other)];
                *values = from_fn(|lane| values[lane] * first[lane]);
            }
            let (slope, bend) =
                (&mut table.gradient[own], &mut table.hessian[packed_index(own, own)]);
            *bend = from_fn(|lane| bend[lane] + slope[lane] * second[j][lane]);
            *slope = from_fn(|lane| slope[lane] * first[lane]);
        }
        table
    }

    /// A value for each of the first `count` rows, from the family as it is there.
    fn each(
        &self,
        rows: Given<'_>,
        count: usize,
        mut value: impl FnMut(&dyn Single, usize) -> f64,
    ) -> Values {
        let ([logs, ..], mut found) = (self.logs(rows), [0.0; WIDTH]);
        let wanted = from_fn(|lane| lane < count && !rows.y[lane].is_nan());
        for_each_lane(&*self.kernel, &logs, wanted, |family, lane| {
            found[lane] = value(family, lane)
        });
        found
    }
}

/// Neighbours that have the same auxiliaries share their family, which may be slow to make.
pub(super) fn for_each_lane(
    kernel: &dyn Kernel,
    logs: &Logs,
    wanted: [bool; WIDTH],
    mut visit: impl FnMut(&dyn Single, usize),
) {
    let at = |lane: usize| logs.each_ref().map(|values| values[lane]);
    let mut lanes = (0..WIDTH).filter(|&lane| wanted[lane]).peekable();
    while let Some(first) = lanes.next() {
        kernel.at(at(first), &mut |family| {
            visit(family, first);
            while let Some(lane) = lanes.next_if(|&lane| at(lane) == at(first)) {
                visit(family, lane);
            }
        });
    }
}

#[pulp::with_simd(block_loss = arch())]
#[inline(always)]
fn block_loss_with<S: Simd>(
    simd: S,
    family: &Distributional,
    observed: &Observed,
    predictors: &[Column],
) -> f64 {
    observed.sum_losses(simd, family, predictors)
}

impl MultiLoss for Distributional {
    /// Its tables are too short for the widest vectors.
    fn block_loss<S: Simd>(&self, _: S, observed: &Observed, predictors: &[Column]) -> f64 {
        let quickly = || self.kernel.censored_loss(observed, &predictors[0], self.logs[0]);
        let found = (self.choice.varied == 0).then(quickly).flatten();
        found.unwrap_or_else(|| block_loss(self, observed, predictors))
    }

    #[inline(always)]
    fn differentiate<S: Simd, const N: usize, D: Derivatives<S, N>>(
        &self,
        row: MultiRow<'_, S, N>,
        derivatives: &mut D,
    ) -> Lanes<S, N> {
        // Rows that do not count may hold anything, which could keep a series from ending.
        let spread = |lanes: Lanes<S, N>, usual: f64| {
            let mut values = [usual; WIDTH];
            for ((to, &from), &weight) in
                values.iter_mut().zip(lanes.values()).zip(row.weight.values())
            {
                *to = if weight == 0.0 { usual } else { from };
            }
            values
        };
        let (varied, mut others) = (self.choice.linear_predictors() - 1, Logs::default());
        (0..varied).for_each(|k| others[k] = spread(row.predictor(1 + k), 0.0));
        let (y, predictor) = (&spread(row.y, 0.5), &spread(row.predictor(0), 0.0));
        let rows =
            Given { y, predictor, others: &others[..varied], trials: &spread(row.trials, 1.0) };
        let table = self.table(rows, derivatives.order() > 0);

        // The variables of the auxiliaries that vary come before those of the constant ones.
        let (mut places, mut next) = ([0; VARIABLES], [1, 1 + varied]);
        for own in 0..1 + self.choice.declaration().auxiliaries.len() {
            if own > 0 {
                let counter = &mut next[usize::from(!self.choice.varies(own - 1))];
                (places[own], *counter) = (*counter, *counter + 1);
            }
            derivatives.gradient(places[own], row.load(&table.gradient[own]) * row.weight);
            for other in 0..own + 1 {
                let values = row.load(&table.hessian[packed_index(own, other)]);
                derivatives.hessian(places[own], places[other], values * row.weight);
            }
        }
        row.load(&table.loss) * row.weight
    }
}

impl Component for Distributional {
    fn is_convex(&self) -> bool {
        false
    }

    fn constant(&self, y: f64, trials: f64) -> f64 {
        if censoring::side(trials) == 0.0 { self.kernel.constant(y) } else { 0.0 }
    }

    fn means(&self, rows: Given<'_>) -> Values {
        let means = rows.inverse(self.choice.link());
        match self.choice.has_mean_ratio() {
            true => self.each(rows, WIDTH, |family, lane| family.mean_ratio() * means[lane]),
            false => means,
        }
    }

    fn sds(&self, rows: Given<'_>) -> Values {
        self.each(rows, WIDTH, |family, lane| family.sd(rows.predictor[lane]))
    }

    fn draw(&self, rows: Given<'_>, count: usize, random: &mut Random) -> Values {
        let means = rows.inverse(self.choice.link());
        self.each(rows, count, |family, lane| family.draw(means[lane], random))
    }

    fn loss(&self, rows: Given<'_>) -> Values {
        self.table(rows, false).loss
    }

    fn derivatives(&self, rows: Given<'_>) -> [Values; 2] {
        let table = self.table(rows, true);
        [table.gradient[0], table.hessian[0]]
    }

    fn cdf(&self, rows: Given<'_>) -> Values {
        self.each(rows, WIDTH, |family, lane| family.cdf(rows.y[lane], rows.predictor[lane]))
    }
}

impl<F: Family> Single for F {
    fn mean_ratio(&self) -> f64 {
        Family::mean_ratio(self)
    }

    fn sd(&self, predictor: f64) -> f64 {
        Family::sd(self, predictor, 1.0)
    }

    fn cdf(&self, y: f64, predictor: f64) -> f64 {
        Family::cdf(self, y, predictor, 1.0)
    }

    fn survival(&self, y: f64, predictor: f64) -> f64 {
        Family::survival(self, y, predictor)
    }

    fn draw(&self, mean: f64, random: &mut Random) -> f64 {
        Family::draw(self, mean, 1.0, random)
    }
}

impl<F: Family> Kernel for (F, &'static Link) {
    fn constant(&self, y: f64) -> f64 {
        F::constant(y, 1.0)
    }

    fn terms(&self, rows: Given<'_>, logs: &Logs, derivatives: bool) -> Table {
        match derivatives {
            true => terms(&self.0, rows, logs),
            false => Table { loss: losses(&self.0, rows, logs), ..Table::default() },
        }
    }

    fn at(&self, logs: [f64; MAX_AUXILIARIES], work: &mut dyn FnMut(&dyn Single)) {
        work(&self.0.moved_to(self.1, &logs));
    }

    fn latent(&self) -> Option<censoring::Latent> {
        F::LATENT
    }

    fn censored_loss(&self, observed: &Observed, predictor: &Column, log: f64) -> Option<f64> {
        let over = (-log * F::LATENT?.power).exp();
        Some(censoring::block_loss(&self.0, observed, predictor, (self.1.is_identity(), over)))
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, logs: &Logs, index: usize) -> [Held<S>; MAX_AUXILIARIES] {
    [Lanes::load_group(simd, &logs[0], index), Lanes::load_group(simd, &logs[1], index)]
}

#[pulp::with_simd(losses = arch())]
#[inline(always)]
fn losses_with<S: Simd, F: Family>(simd: S, family: &F, rows: Given<'_>, logs: &Logs) -> Values {
    let mut found = [0.0; WIDTH];
    for index in 0..WIDTH / Held::<S>::WIDTH {
        let terms = family.terms_at(rows.row(simd, index), load(simd, logs, index));
        or_infinite(terms.loss).store(&mut found, index);
    }
    found
}

#[pulp::with_simd(terms = arch())]
#[inline(always)]
fn terms_with<S: Simd, F: Family>(simd: S, family: &F, rows: Given<'_>, logs: &Logs) -> Table {
    let mut table = Table::default();
    for index in 0..WIDTH / Held::<S>::WIDTH {
        let terms = family.terms_at(rows.row(simd, index), load(simd, logs, index));
        or_infinite(terms.loss).store(&mut table.loss, index);
        terms.gradient.store(&mut table.gradient[0], index);
        terms.curvature.store(&mut table.hessian[0], index);
        for j in 0..F::AUXILIARIES {
            terms.auxiliary_gradient[j].store(&mut table.gradient[1 + j], index);
            terms.cross[j].store(&mut table.hessian[packed_index(1 + j, 0)], index);
            for k in 0..j + 1 {
                let place = &mut table.hessian[packed_index(1 + j, 1 + k)];
                terms.auxiliary_curvature[packed_index(j, k)].store(place, index);
            }
        }
    }
    table
}

/// The logarithm of the value that has these log-odds within a range, with two derivatives.
#[pulp::with_simd(between = arch())]
#[inline(always)]
fn between_with<S: Simd>(simd: S, log_odds: &Values, low: f64, high: f64) -> [Values; 3] {
    let mut found = [[0.0; WIDTH]; 3];
    for index in 0..WIDTH / Held::<S>::WIDTH {
        let own = Held::load_group(simd, log_odds, index).at_least(-300.0).at_most(300.0);
        let odds = own.exp();
        let rest = (odds + 1.0).recip();
        let (share, short) = (odds * rest, rest * (1.0 - low / high));
        let value = share * (high - low) + low;
        // Near the top of the range, the logarithm goes by the distance from there.
        let log = own.if_below(0.0, value.ln(), (-short).ln_1p() + high.ln());
        let first = share * rest * (high - low) / value;
        log.store(&mut found[0], index);
        first.store(&mut found[1], index);
        (first * (rest - share - first)).store(&mut found[2], index);
    }
    found
}
