//! Differences and ratios of two independent variables.
//!
//! Each answer is an integral over the probabilities of the narrower one, against which the other
//! is smooth. It stops where the other's support does, so that it holds no kink.

use std::sync::OnceLock;

use super::inversion::invert;
use super::quadrature::{Node, far_nodes, nodes};
use super::{Named, Tails, Univariate, swapped};

/// Within these distances of zero and of one, a Beta or Gamma density is a plain power.
const TINY: f64 = 1e-250;
const NEAR_ONE: f64 = 1.0 / (1u64 << 36) as f64;
/// The integrals do not reach tails smaller than this.
const MIN_TAIL: f64 = 1e-15;
/// A rule whose sum is this near that of every other node is right to about the square of it.
const AGREEMENT: f64 = 1e-5;
/// Otherwise the range is cut at these quantiles of the wider variable.
const CUTS: [f64; 3] = [1e-4, 0.5, 1.0 - 1e-4];
const WHOLE: [Tails; 2] = [[0.0, 1.0], [1.0, 0.0]];

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    /// `first - second`.
    Difference,
    /// `first / second - 1`, of positive variables.
    Lift,
}

impl Operation {
    fn of(self, first: f64, second: f64) -> f64 {
        match self {
            Self::Difference => first - second,
            Self::Lift => first / second - 1.0,
        }
    }

    /// The value of one variable that gives the contrast `x` with a `value` of the other.
    fn partner(self, value: f64, is_second: bool, x: f64) -> f64 {
        match (self, is_second) {
            (Self::Difference, true) => value + x,
            (Self::Difference, false) => value - x,
            (Self::Lift, true) => value * (1.0 + x),
            (Self::Lift, false) => value / (1.0 + x),
        }
    }
}

/// The probability between two values that have these tails.
fn mass(start: Tails, stop: Tails) -> f64 {
    if start[0] < 0.5 { stop[0] - start[0] } else { start[1] - stop[1] }
}

pub struct Contrast {
    operation: Operation,
    first: Named,
    second: Named,
    over_second: OnceLock<bool>,
    /// The narrower variable at the nodes. These serve every integral that cuts nothing off.
    values: OnceLock<Vec<f64>>,
}

impl Contrast {
    pub fn new(operation: Operation, first: Named, second: Named) -> Self {
        Self { operation, first, second, over_second: OnceLock::new(), values: OnceLock::new() }
    }

    fn over_second(&self) -> bool {
        let width =
            |one: &Named| self.operation.of(one.quantile([0.75, 0.25]), one.quantile([0.25, 0.75]));
        *self.over_second.get_or_init(|| width(&self.second) <= width(&self.first))
    }

    /// The narrower variable, and the wider.
    fn ordered(&self) -> [&Named; 2] {
        if self.over_second() { [&self.second, &self.first] } else { [&self.first, &self.second] }
    }

    /// The narrower variable's tails where the wider meets its two ends, at the contrast `x`.
    fn limits(&self, x: f64) -> [Tails; 2] {
        let [narrow, wide] = self.ordered();
        wide.support().map(|end| narrow.tails(self.operation.partner(end, !self.over_second(), x)))
    }

    /// The integral of `function` of the narrower variable, between two of its tails.
    fn integral<const N: usize>(
        &self,
        x: f64,
        rule: &[Node],
        [start, stop]: [Tails; 2],
        function: impl Fn(f64) -> [f64; N],
    ) -> [f64; N] {
        let [fine, coarse] = self.sums(rule, [start, stop], &function);
        if (0..2).all(|k| (fine[k] - coarse[k]).abs() <= AGREEMENT * fine[k]) {
            return fine;
        }
        // Far out in a long tail, the wider variable is the sharper. Nodes must crowd where it lies.
        let [narrow, wide] = self.ordered();
        let cuts = CUTS.map(|below| {
            let value = wide.quantile([below, 1.0 - below]);
            narrow.tails(self.operation.partner(value, !self.over_second(), x))
        });
        let (mut from, mut total) = (start, [0.0; N]);
        for to in cuts.into_iter().filter(|&cut| mass(cut, stop) > 0.0).chain([stop]) {
            if mass(from, to) > 0.0 {
                let part = self.sums(rule, [from, to], &function)[0];
                (from, total) = (to, std::array::from_fn(|k| total[k] + part[k]));
            }
        }
        total
    }

    /// By the whole rule, and by every other node.
    fn sums<const N: usize>(
        &self,
        rule: &[Node],
        [start, stop]: [Tails; 2],
        function: impl Fn(f64) -> [f64; N],
    ) -> [[f64; N]; 2] {
        let (mass, mut sums) = (mass(start, stop), [[0.0; N]; 2]);
        if mass <= 0.0 {
            return sums;
        }
        let value = |&Node { place: [left, right], .. }: &Node| {
            self.ordered()[0].quantile([start[0] + mass * left, stop[1] + mass * right])
        };
        let is_whole = start[0] + stop[1] < 0.1 * MIN_TAIL && rule.len() == nodes().len();
        let shared = is_whole.then(|| {
            let whole = |node: &Node| self.ordered()[0].quantile(node.place);
            self.values.get_or_init(|| rule.iter().map(whole).collect())
        });
        for (index, node) in rule.iter().enumerate() {
            let terms = function(shared.map_or_else(|| value(node), |values| values[index]));
            // A node of negligible weight may round onto a pole.
            for (k, term) in terms.into_iter().enumerate().filter(|(_, term)| term.is_finite()) {
                sums[0][k] += mass * node.weight * term;
                if index % 2 == 0 {
                    sums[1][k] += 2.0 * mass * node.weight * term;
                }
            }
        }
        sums
    }

    /// The contrast's tails, from the probabilities that the wider variable is the less and the more.
    fn oriented(&self, tails: Tails) -> Tails {
        let tails = if self.over_second() { tails } else { swapped(tails) };
        tails.map(|tail| tail / (tails[0] + tails[1]))
    }

    /// Where both variables crowd so near a bound that float64 could not tell them apart, the
    /// powers of their densities decide which is the greater.
    fn tails_at_zero(&self) -> Option<Tails> {
        let [narrow, wide] = self.ordered();
        let (own, other) = (narrow.edge_powers()?, wide.edge_powers()?);
        let are_proportions = narrow.support()[1] == 1.0 && wide.support()[1] == 1.0;
        let ends = [TINY, if are_proportions { 1.0 - NEAR_ONE } else { wide.support()[1] }];
        let [start, stop] = ends.map(|end| narrow.tails(end));
        let [less, more] = self.integral(0.0, nodes(), [start, stop], |value| wide.tails(value));
        // The chances that the wider one is nearer still to each bound.
        let [low, high] =
            [0, 1].map(|side| wide.tails(ends[side])[side] * own[side] / (own[side] + other[side]));
        Some(self.oriented([
            start[0] * low + less + stop[1] * (1.0 - high),
            start[0] * (1.0 - low) + more + stop[1] * high,
        ]))
    }

    /// The variables' distances from their medians add about as standard deviations do.
    fn guess(&self, tails: Tails) -> f64 {
        let is_lift = self.operation == Operation::Lift;
        let [(first, up), (second, down)] = [(&self.first, tails), (&self.second, swapped(tails))]
            .map(|(one, tails)| {
                let values = [[0.5; 2], tails].map(|tails| one.quantile(tails));
                let [median, end] = if is_lift { values.map(|x| x.max(TINY).ln()) } else { values };
                (median, end - median)
            });
        let found = first - second + up.hypot(down).copysign(tails[0] - tails[1]);
        if is_lift { found.exp_m1() } else { found }
    }
}

impl Univariate for Contrast {
    fn support(&self) -> [f64; 2] {
        let ([low, high], [least, most]) = (self.first.support(), self.second.support());
        [self.operation.of(low, most), self.operation.of(high, least)]
    }

    fn tails_and_log_density(&self, x: f64) -> (Tails, f64) {
        let (wide, limits @ [start, stop]) = (self.ordered()[1], self.limits(x));
        let [less, more, density] = self.integral(x, nodes(), limits, |value| {
            let at = self.operation.partner(value, self.over_second(), x);
            let slope = if self.operation == Operation::Lift { at / (1.0 + x) } else { 1.0 };
            let [less, more] = wide.tails(at);
            [less, more, wide.log_density(at).exp() * slope]
        });
        (self.oriented([less + stop[1], more + start[0]]), density.ln())
    }

    fn log_density_inside(&self, x: f64) -> f64 {
        if self.support().contains(&x) {
            f64::NEG_INFINITY
        } else {
            self.tails_and_log_density(x).1
        }
    }

    fn tails_inside(&self, x: f64) -> Tails {
        let at_zero = if x == 0.0 { self.tails_at_zero() } else { None };
        at_zero.unwrap_or_else(|| self.tails_and_log_density(x).0)
    }

    fn quantile_inside(&self, tails: Tails) -> f64 {
        let tails = tails.map(|tail| tail.max(MIN_TAIL));
        let found = invert(self, tails, self.guess(tails));
        // On the bound itself there is no density, by which to see that the probability crowds there.
        if self.operation == Operation::Lift && found == -1.0 { found.next_up() } else { found }
    }

    fn mean(&self) -> f64 {
        match self.operation {
            Operation::Difference => self.first.mean() - self.second.mean(),
            Operation::Lift => self.first.mean() * self.second.reciprocal_moments()[0] - 1.0,
        }
    }

    fn sd(&self) -> f64 {
        let (own, [mean, sd]) = (self.first.sd(), self.second.reciprocal_moments());
        match self.operation {
            Operation::Difference => own.hypot(self.second.sd()),
            Operation::Lift => (self.first.mean().hypot(own) * sd).hypot(own * mean),
        }
    }

    /// Only of a difference.
    fn excesses(&self, x: f64) -> [f64; 2] {
        let [narrow, wide] = self.ordered();
        if self.operation == Operation::Lift {
            return [f64::NAN; 2];
        } else if narrow.tail_power().min(wide.tail_power()) <= 2.0 {
            return [f64::INFINITY; 2];
        }
        let rule = if narrow.tail_power().is_finite() { far_nodes() } else { nodes() };
        let [start, stop] = self.limits(x);
        let given = |value| wide.excesses(self.operation.partner(value, self.over_second(), x));
        let parts = [[WHOLE[0], start], [start, stop], [stop, WHOLE[1]]]
            .map(|limits| self.integral(x, rule, limits, given));
        let sums = [0, 1].map(|side| parts.iter().map(|part| part[side]).sum());
        if self.over_second() { sums } else { swapped(sums) }
    }
}
