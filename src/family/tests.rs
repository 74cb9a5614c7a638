//! What holds of every loss and family in the registry.

use pulp::Scalar;

use super::{Auxiliary, Choice, Given, Kind, WIDTH, WithLoss, component};
use crate::loss::{Derivatives, MultiLoss, MultiRow, Row};
use crate::numeric::Lanes;

const SIZE: usize = 4;

/// The loss, gradient and Hessian of one row by the predictor and the auxiliaries.
#[derive(Default)]
struct Found(f64, [f64; SIZE], [[f64; SIZE]; SIZE]);

impl Derivatives<Scalar, 1> for Found {
    fn order(&self) -> usize {
        2
    }

    fn gradient(&mut self, variable: usize, value: Lanes<Scalar>) {
        self.1[variable] = value.sum();
    }

    fn hessian(&mut self, first: usize, second: usize, value: Lanes<Scalar>) {
        (self.2[first][second], self.2[second][first]) = (value.sum(), value.sum());
    }
}

struct OneRow {
    y: f64,
    predictor: f64,
}

impl WithLoss for OneRow {
    type Output = Found;

    fn with<L: MultiLoss>(self, loss: &L) -> Found {
        let [y, predictor, weight, trials] =
            [self.y, self.predictor, 1.7, 40.0].map(|v| Lanes::splat(Scalar, v));
        let row = MultiRow::new(Scalar, Row { y, predictor, weight, trials }, &[], 0);
        let mut found = Found::default();
        found.0 = loss.differentiate(row, &mut found).sum();
        found
    }
}

/// A positive value, or one that rises with it within a bounded auxiliary's range.
fn within(auxiliary: &Auxiliary, value: f64) -> f64 {
    let [low, high] = auxiliary.range();
    if high.is_finite() { low + (high - low) * (0.1 + 0.8 * value / (1.0 + value)) } else { value }
}

fn with_gaps(mut choice: Choice) -> Choice {
    choice.classes *= 1 + usize::from(choice.declaration().name == "ordinal");
    choice
}

#[test]
fn derivatives_match_finite_differences() {
    const STEP: f64 = 1e-5;
    let losses = [
        Kind::Huber { threshold: 1.345, consistency: 0.35 },
        Kind::Absolute { smoothing: 0.5, tilt: 0.3 },
        Kind::Power { power: 1.5, smoothing: 0.1 },
        Kind::Power { power: 3.0, smoothing: 0.0 },
    ];
    let points = [[0.3, 0.2, 1.1], [-4.0, -2.5, -0.7], [2.9, 1.5, 6.0], [6.0, -7.0, 3.0]];
    let points = points.map(|values| std::array::from_fn::<_, SIZE, _>(|j| values[j % 3]));
    let kinds = Choice::all().map(with_gaps).map(Kind::Family).chain(losses);
    for (kind, point) in kinds.flat_map(|kind| points.map(|point| (kind, point))) {
        let is_possible = |y: &f64| {
            kind.choice().is_none_or(|own| match own.classes {
                0 => own.declaration().support.contains(*y, 40.0),
                classes => y.fract() == 0.0 && *y < classes as f64,
            })
        };
        let mut point: [f64; SIZE] = point;
        for (variable, one) in point[1..].iter_mut().zip(kind.auxiliaries()) {
            // A gap between thresholds is its own variable, and must be far wider than the step.
            let least = if one.name == "gap" { 0.1 } else { 0.0 };
            *variable = one.constraint.variable(within(one, variable.exp().max(least)));
        }
        for y in [0.0, 0.03, 0.8, 1.0, 3.0, 40.0].into_iter().filter(is_possible) {
            let at = |point: [f64; SIZE]| {
                kind.at(&point[1..=kind.auxiliaries().len()], OneRow { y, predictor: point[0] })
            };
            let Found(loss, gradient, hessian) = at(point);
            for i in 0..=kind.auxiliaries().len() {
                let moved =
                    |step: f64| at(std::array::from_fn(|j| point[j] + step * f64::from(i == j)));
                let (above, below) = (moved(STEP), moved(-STEP));
                let check = |exact: f64, above: f64, below: f64| {
                    let error = exact - (above - below) / (2.0 * STEP);
                    let allowed = 1e-7 * exact.abs() + 1e-9 * (1.0 + loss.abs() + above.abs());
                    assert!(
                        error.abs() < allowed,
                        "{kind:?} at {point:?}, y = {y}, {i}: {exact}, {error}"
                    );
                };
                check(gradient[i], above.0, below.0);
                (0..=kind.auxiliaries().len())
                    .for_each(|j| check(hessian[i][j], above.1[j], below.1[j]));
            }
        }
    }
}

/// A distribution function must rise by the density: for counts, and by Simpson's rule for the rest.
#[test]
fn distribution_functions_add_up_their_densities() {
    for choice in Choice::all().map(with_gaps) {
        let support = choice.declaration().support;
        for (predictor, auxiliary) in [(-1.5, 0.7), (0.4, 3.0), (2.0, 45.0)] {
            let declared = choice.auxiliaries().iter();
            let values: Vec<f64> = declared.map(|one| within(one, auxiliary)).collect();
            let family = component(choice, &values);
            let (predictor, trials) = (&[predictor; WIDTH], &[30.0; WIDTH]);
            let others = &[[0.3; WIDTH]; SIZE][..choice.linear_predictors() - 1];
            let cdf = |y: f64| family.cdf(Given { y: &[y; WIDTH], predictor, trials, others })[0];
            let density = |y: f64| {
                (family.constant(y, 30.0)
                    - family.loss(Given { y: &[y; WIDTH], predictor, trials, others })[0])
                    .exp()
            };
            for y in [-400.0, -7.0, 1.0, 2.0, 9.0, 28.0, 150.0]
                .into_iter()
                .filter(|&y| support.contains(y + 1.0, 30.0))
            {
                let node = |k: i32| {
                    density(y + f64::from(k) / 1000.0)
                        * f64::from(if k % 1000 == 0 { 1 } else { 2 + k % 2 * 2 })
                };
                let mass = if support.is_discrete() {
                    density(y + 1.0)
                } else {
                    (0..=1000).map(node).sum::<f64>() / 3000.0
                };
                let (rise, allowed) = (cdf(y + 1.0) - cdf(y), 1e-7 * mass + 1e-14 * cdf(y + 1.0));
                assert!(
                    (rise - mass).abs() <= allowed + 1e-300,
                    "{choice:?} at {y}: {rise}, {mass}"
                );
            }
        }
    }
}
