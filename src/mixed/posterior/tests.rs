//! The transported density's gradient against differences, and the transport against its inverse.

use faer::Mat;

use super::approximation::Approximation;
use super::transport::Transport;
use super::{GroupPrior, Problem, Source};
use crate::data::{GroupRows, Matrix, Rows};
use crate::family::{Choice, Kind};
use crate::mixed::GroupSums;
use crate::model::{Joint, Prior, Shape};
use crate::numeric::irregular;
use crate::regression::Specification;
use crate::runtime::Job;
use crate::statistics::accumulate;

const ROWS: usize = 300;

/// Three crossed groups, of three columns, two and one, beside priors of every sort.
fn with_problem(choice: Choice, check: impl FnOnce(&Problem<'_>, &Job)) {
    let numbers = |from: usize, count: usize| Vec::from_iter((from..from + count).map(irregular));
    let (x, z, job) = (numbers(0, 3 * ROWS), numbers(1000, 2 * ROWS), &Job::sequential());
    let mut choice = choice;
    choice.classes *= 3;
    let unit = if choice.declaration().support.ends(6.0)[1] == 1.0 && choice.classes == 0 {
        1.0 / 6.0
    } else {
        1.0
    };
    let y = Vec::from_iter(numbers(2000, ROWS).iter().map(|u| unit * (3.0 + 2.0 * u).round()));
    let codes = [25, 12, 7].map(|levels| Vec::from_iter((0..ROWS as i32).map(|row| row % levels)));
    let group = |f: usize| GroupRows {
        codes: &codes[f],
        levels: [25, 12, 7][f],
        has_intercept: true,
        z: Matrix::with_shape(&z, [ROWS, 2 - f]),
    };
    let (groups, trials) = ([0, 1, 2].map(group), Some(Matrix::repeated(&[6.0], ROWS)));
    let is_binomial = choice.declaration().name == "binomial";
    let plain = Rows::new(Matrix::from_rows(&x, 3), Matrix::from_rows(&y, 1));
    let rows = Rows { trials: trials.filter(|_| is_binomial), ..plain };

    let within = |shape: Shape, low: f64, high: f64| Prior { shape, low, high };
    let free = |shape: Shape| Prior { shape, ..Prior::ABSENT };
    let exponential = within(Shape::Gamma { shape: 1.0, scale: 2.0 }, 0.0, f64::INFINITY);
    let mut priors = vec![
        within(Shape::Flat, -1.0, 9.0),
        free(Shape::Student { df: 3.0, loc: 1.0, scale: 2.0 }),
        exponential,
        free(Shape::Normal { loc: 0.5, scale: 1.0 }),
    ];
    for [low, high] in choice.auxiliaries().iter().map(|one| one.range()) {
        priors.push(within(Shape::Reciprocal, low + 0.1, (high - 0.1).min(50.0)));
    }
    let specification = Specification {
        choice,
        intercept: true,
        columns: 3,
        priors,
        origin: Some(vec![0.3, 0.0, -1.0]),
        joint: Joint::Quadratic { mean: vec![0.1; 4], factor: Mat::full(1, 4, 0.5) },
        has_weights: false,
        has_offset: false,
        has_trials: is_binomial,
    };
    let prior = |sds: Vec<Prior>, terms: Vec<Vec<usize>>| {
        let basis = Mat::from_fn(sds.len(), sds.len(), |i, j| if i == j { 1.0 } else { 0.2 });
        GroupPrior { basis, sds, terms, eta: 1.5 }
    };
    let priors = [
        prior(vec![exponential, within(Shape::Flat, 0.0, 3.0), exponential], vec![vec![0, 1, 2]]),
        prior(vec![Prior::known(0.4), exponential], vec![vec![0], vec![1]]),
        prior(vec![exponential], vec![vec![0]]),
    ];
    let sums = GroupSums::of(&rows, &groups, job, |_, _| ()).unwrap();
    let source = match Kind::Family(choice).is_gaussian() {
        true => Source::Sums(&sums),
        false => Source::Rows(rows, &groups),
    };
    let statistics = &accumulate(&rows, true, job).unwrap().statistics;
    check(&Problem { specification: &specification, statistics, source, priors: &priors }, job);
}

#[test]
fn the_transport_has_its_gradient_and_its_inverse() {
    for choice in Choice::all().filter(|one| one.declaration().name != "categorical") {
        with_problem(choice, |problem, job| {
            let checked = problem.with_model(job, |model| {
                let start = model.variances.starts(&model.auxiliaries, 0.5).swap_remove(0);
                let mut state = model.state([vec![0.0; model.rank()], start].concat());
                let approximation = Approximation::at_mode(model, &mut state, false, job)?;
                let transport = Transport::new(model, approximation, &state.values, job)?;
                let (mut room, count) = (transport.room(&state), state.variables.len());
                let mut point = [state.variables.clone(), vec![0.0; model.size()]].concat();
                point.iter_mut().enumerate().for_each(|(j, own)| *own += 0.3 * irregular(j));
                let mut at = |point: &[f64]| {
                    let mut gradient = point.to_vec();
                    state.variables = point[..count].to_vec();
                    state.effects.normals = point[count..].to_vec();
                    let slopes = gradient.split_at_mut(count).into();
                    (transport.log_density(&mut state, &mut room, slopes, job).unwrap(), gradient)
                };
                for (j, slope) in at(&point).1.into_iter().enumerate() {
                    let [above, below] = [1e-5, -1e-5].map(|step| {
                        let mut moved = point.clone();
                        moved[j] += step;
                        at(&moved).0
                    });
                    let error = (above - below) / 2e-5 - slope;
                    assert!(error.abs() < 1e-5 * (1.0 + slope.abs()), "{choice:?} {j}: {error}");
                }
                at(&point);
                state.effects.normals.fill(0.0);
                transport.locate(&mut state, &mut room);
                let mut both = state.effects.normals.iter().zip(&point[count..]);
                assert!(both.all(|(found, given)| (found - given).abs() < 1e-9));
                Ok(())
            });
            checked.unwrap();
        });
    }
}
