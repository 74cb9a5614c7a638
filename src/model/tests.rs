//! Models of several linear predictors, through the pass, the minimisers and the samplers.

use super::*;
use crate::data::{Matrix, Rows};
use crate::family::{self, Name};
use crate::layout::BlockName;
use crate::mcmc::{Choice, Options, sample_near};
use crate::numeric::{irregular, mean_and_sd};
use crate::optimize::{Status, newton};
use crate::reduction::{Message, Partition, Reduction};
use crate::regression::{Query, Remote, Source};
use crate::statistics::accumulate;

fn location_scale() -> Kind {
    let mut choice = named("gaussian");
    choice.varied = 1;
    Kind::Family(choice)
}

fn named(name: &str) -> family::Choice {
    let family = Name::ALL.iter().find(|one| one.declaration().name == name).unwrap();
    family.choices()[0]
}

fn categorical(classes: usize) -> Kind {
    let mut choice = named("categorical");
    choice.classes = classes;
    Kind::Family(choice)
}

#[derive(Clone)]
struct Record {
    x: Vec<f64>,
    y: f64,
    weight: f64,
    offset: f64,
    trials: f64,
}

impl Record {
    fn new(x: &[f64], y: f64, weight: f64) -> Self {
        Self { x: x.to_vec(), y, weight, offset: 0.0, trials: 1.0 }
    }
}

fn with_rows<T>(records: &[Record], work: impl FnOnce(Rows<'_>) -> T) -> T {
    let x: Vec<f64> = records.iter().flat_map(|record| record.x.clone()).collect();
    let column = |field: fn(&Record) -> f64| records.iter().map(field).collect::<Vec<_>>();
    let columns =
        [column(|r| r.y), column(|r| r.weight), column(|r| r.offset), column(|r| r.trials)];
    let [y, weights, offset, trials] = columns.each_ref().map(|one| Matrix::from_rows(one, 1));
    work(Rows {
        weights: Some(weights),
        offset: Some(offset),
        trials: Some(trials),
        ..Rows::new(Matrix::from_rows(&x, records[0].x.len()), y)
    })
}

/// With flat priors, and the intercepts at zero. The likelihood works in other units.
fn with_model<T>(kind: Kind, records: &[Record], work: impl FnOnce(&Model<'_>) -> T) -> T {
    with_rows(records, |rows| with_model_of(kind, records, &Source::of(rows), work))
}

fn with_model_of<T>(
    kind: Kind,
    records: &[Record],
    source: &Source<'_>,
    work: impl FnOnce(&Model<'_>) -> T,
) -> T {
    let columns = records[0].x.len();
    let statistics =
        with_rows(records, |rows| accumulate(&rows, true, &Job::sequential())).unwrap().statistics;
    let units = Standardisation {
        shift: [0.25, -0.5, 1.0][..columns].to_vec(),
        scale: [2.0, 0.5, 4.0][..columns].to_vec(),
        centre: 0.0,
        response_scale: 1.0,
    };
    let parameters = Layout::of(kind, columns).map(|block, index| Parameter {
        prior: Prior::ABSENT,
        unit: if let BlockName::Coefficients(_) = block.name { units.scale[index] } else { 1.0 },
        constraint: block.constraint,
    });
    let (likelihood, origin) = (source.likelihood(kind, &units), vec![0.0; columns]);
    work(&Model::new(&statistics, &units, likelihood, &origin, &parameters, &Joint::Independent))
}

fn assert_close(found: f64, expected: f64, tolerance: f64) {
    let allowed = tolerance * (1.0 + expected.abs());
    assert!((found - expected).abs() <= allowed, "{found}, not {expected}");
}

/// Checks Newton's method against each parameter's estimate and variance.
fn assert_estimates(model: &Model<'_>, expected: &[[f64; 2]]) {
    let outcome = newton(model, &vec![0.0; expected.len()], 1e-9, &Job::sequential()).unwrap();
    assert_eq!(outcome.status, Status::Converged);
    let inverse = outcome.curvature.unwrap().factor.inverse;
    for (j, &[estimate, variance]) in expected.iter().enumerate() {
        let [value, derivative, _] = model.parameters[j].value(outcome.point[j]);
        assert_close(value, estimate, 1e-9);
        assert_close(derivative * inverse.col(j).norm_l2(), variance.sqrt(), 1e-8);
    }
}

/// For each group, how many rows are in each class.
const TABLE: [[f64; 5]; 3] =
    [[30.0, 52.0, 18.0, 9.0, 40.0], [75.0, 21.0, 44.0, 60.0, 12.0], [16.0, 90.0, 37.0, 25.0, 33.0]];

/// A row for each cell, weighted by its count, with indicators of the later groups.
fn cells(classes: usize) -> Vec<Record> {
    let cell = |group: usize, class: usize| {
        Record::new(&[1, 2].map(|k| f64::from(group == k)), class as f64, TABLE[group][class])
    };
    (0..3).flat_map(|group| (0..classes).map(move |class| cell(group, class))).collect()
}

/// Each parameter's mean and variance, from those of the logarithms of independent cells.
fn contrasts(classes: usize, of_count: fn(f64) -> [f64; 2]) -> Vec<[f64; 2]> {
    let less = |a: [f64; 2], b: [f64; 2]| [a[0] - b[0], a[1] + b[1]];
    let log_odds =
        |group: usize, class: usize| less(of_count(TABLE[group][class]), of_count(TABLE[group][0]));
    let of_class = |class| {
        let first = log_odds(0, class);
        [first, less(log_odds(1, class), first), less(log_odds(2, class), first)]
    };
    (1..classes).flat_map(of_class).collect()
}

#[test]
fn a_saturated_multinomial_logit_gives_the_observed_log_odds() {
    for classes in [2, 3, 5] {
        let repeat =
            |cell: Record| vec![Record { weight: 1.0, ..cell.clone() }; cell.weight as usize];
        let expected = contrasts(classes, |count| [count.ln(), count.recip()]);
        for records in [cells(classes), cells(classes).into_iter().flat_map(repeat).collect()] {
            with_model(categorical(classes), &records, |model| assert_estimates(model, &expected));
        }
    }
}

/// Under flat priors on the log-odds, each group's probabilities are Dirichlet.
#[test]
fn samplers_find_the_multinomial_posterior() {
    // The logarithm of a Gamma variable: the digamma function less a constant, and the trigamma.
    let expected = contrasts(3, |count| {
        let sum = |power: i32| (1..count as i32).map(|k| f64::from(k).powi(-power)).sum::<f64>();
        [sum(1), std::f64::consts::PI.powi(2) / 6.0 - sum(2)]
    });
    let (job, size) = (&Job::sequential(), expected.len());
    let options = Options {
        chains: 4,
        draws: 1000,
        seed: 1,
        may_lengthen: false,
        has_walls: false,
        keeps_warm_up: false,
    };
    let posterior_options = PosteriorOptions {
        starts: vec![vec![0.0; size]],
        min_sigma: 0.0,
        heavy: Vec::new(),
        open_ended: Vec::new(),
        centre: 0.0,
        origin: vec![0.0; 2],
    };
    for choice in [Choice::Nuts, Choice::Independence] {
        let run = with_model(categorical(3), &cells(3), |model| {
            model.unconstrained(&posterior_options, job, |posterior| {
                sample_near(posterior.density, &posterior.fits, &|_| Ok(None), choice, options, job)
            })
        })
        .unwrap();
        assert_eq!(run.fault, None);
        for (j, &[mean, variance]) in expected.iter().enumerate() {
            let draws: Vec<f64> = run.draws[j..].iter().step_by(size).copied().collect();
            let (found, sd) = (mean_and_sd(&draws), variance.sqrt());
            assert!((found[0] - mean).abs() < 0.08 * sd, "{choice:?}: mean {j}");
            assert!((found[1] / sd - 1.0).abs() < 0.06, "{choice:?}: sd {j}");
        }
    }
}

#[test]
fn a_gaussian_with_a_predictor_of_its_sigma_gives_each_group_its_moments() {
    let (counts, sds) = ([120.0, 200.0], [0.5, 2.0]);
    let mut records = Vec::new();
    for (cell, mean) in [1.0, -2.0].into_iter().enumerate() {
        for sign in [-1.0, 1.0].into_iter().cycle().take(counts[cell] as usize) {
            records.push(Record::new(&[cell as f64], mean + sign * sds[cell], 1.0));
        }
    }
    let of_mean = |cell: usize| sds[cell] * sds[cell] / counts[cell];
    let of_log_sd = |cell: usize| 0.5 / counts[cell];
    let expected = [
        [1.0, of_mean(0)],
        [-3.0, of_mean(0) + of_mean(1)],
        [sds[0].ln(), of_log_sd(0)],
        [(sds[1] / sds[0]).ln(), of_log_sd(0) + of_log_sd(1)],
    ];
    with_model(location_scale(), &records, |model| assert_estimates(model, &expected));
}

/// Several blocks and a ragged end. Rows of weight zero may hold anything.
fn irregular_records() -> Vec<Record> {
    let record = |row: usize| Record {
        x: (0..3).map(|j| if row % 7 == 3 { f64::NAN } else { irregular(3 * row + j) }).collect(),
        y: (row * row % 11 % 4) as f64,
        weight: if row % 7 == 3 { 0.0 } else { 1.5 + irregular(row + 5) },
        offset: 0.3 * irregular(row + 11),
        trials: (1 + row % 3) as f64,
    };
    (0..587).map(record).collect()
}

fn irregular_points(model: &Model<'_>, count: usize) -> Vec<f64> {
    (0..count * model.layout.size()).map(|k| 0.3 * irregular(k + 2)).collect()
}

#[test]
fn losses_match_plain_sums() {
    let (records, job) = (irregular_records(), &Job::sequential());
    // Of one row and its linear predictors.
    type Loss = fn(&Record, &[f64]) -> f64;
    let families: [(Kind, Loss); 2] = [
        (categorical(4), |record, predictors| {
            let odds: Vec<f64> = [0.0].iter().chain(predictors).map(|log| log.exp()).collect();
            (odds.iter().sum::<f64>() / odds[record.y as usize]).ln()
        }),
        (location_scale(), |record, predictors| {
            let sigma = predictors[1].exp();
            0.5 * ((record.y - predictors[0]) / sigma).powi(2) + sigma.ln()
        }),
    ];
    for (kind, loss) in families {
        with_model(kind, &records, |model| {
            let (layout, points) = (model.layout, irregular_points(model, 7));
            let in_units = |point: &[f64]| model.in_units(point.to_vec());
            let batch: Vec<f64> = points.chunks(layout.size()).flat_map(in_units).collect();
            let batched = model.by_rows().unwrap().losses(&batch, job).unwrap();
            assert_eq!(batched.len(), 7);
            for (point, batched) in points.chunks(layout.size()).zip(batched) {
                let each = model.parameters.iter().zip(point);
                let values: Vec<f64> = each.map(|(one, &at)| one.value(at)[0]).collect();

                let of_row = |record: &Record| {
                    let mut predictors: Vec<f64> =
                        values.chunks(4).map(|own| own[0] + dot(&own[1..], &record.x)).collect();
                    predictors[0] += record.offset;
                    record.weight * loss(record, &predictors)
                };
                let expected = records.iter().filter(|one| one.weight > 0.0).map(of_row).sum();
                assert_close(batched, expected, 1e-13);
                for order in [Order::Gradient, Order::Hessian] {
                    assert_close(model.evaluate(point, order, job).unwrap().value, expected, 1e-13);
                }
            }
        });
    }
}

#[test]
fn derivatives_match_finite_differences() {
    const STEP: f64 = 1e-5;
    let (records, job) = (irregular_records(), &Job::sequential());
    for kind in [categorical(4), location_scale()] {
        with_model(kind, &records, |model| {
            let point = irregular_points(model, 1);
            let exact = [Order::Hessian, Order::PreciseHessian]
                .map(|order| model.evaluate(&point, order, job).unwrap());
            let rows: Vec<usize> = (0..records.len()).rev().collect();
            let gathered = model.batches().gradient(&rows, rows.len(), &point, None, job).unwrap();
            for i in 0..point.len() {
                let [below, above] = [-STEP, STEP].map(|step| {
                    let mut moved = point.clone();
                    moved[i] += step;
                    model.evaluate(&moved, Order::Gradient, job).unwrap()
                });
                let derivative = (above.value - below.value) / (2.0 * STEP);
                assert_close(gathered[i], derivative, 1e-6);
                for found in &exact {
                    assert_close(found.gradient[i], derivative, 1e-6);
                    for j in 0..point.len() {
                        let estimate = (above.gradient[j] - below.gradient[j]) / (2.0 * STEP);
                        assert_close(found.hessian[(i, j)].hi, estimate, 1e-6);
                    }
                }
            }
        });
    }
}

/// With no coefficients or offsets, every row has the same curvatures.
#[test]
fn a_rough_hessian_is_exact_where_the_rows_are_alike() {
    with_model(categorical(3), &cells(3), |model| {
        let [rough, exact] = [Order::RoughHessian, Order::Hessian].map(|order| {
            model.evaluate(&[0.4, 0.0, 0.0, -1.0, 0.0, 0.0], order, &Job::sequential()).unwrap()
        });
        for (i, j) in (0..6).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            assert_close(rough.hessian[(i, j)].hi, exact.hessian[(i, j)].hi, 1e-12);
        }
    });
}

#[test]
fn partitions_give_what_all_the_rows_do() {
    let (records, job) = (irregular_records(), &Job::sequential());
    let ask = |message: Message| {
        let query: Query = postcard::from_bytes(&message.encoded).unwrap();
        let answer = |part: &[Record]| with_rows(part, |rows| query.of(&Partition::of(rows), job));
        let both = query.merge(answer(&records[..301])?, answer(&records[301..])?);
        Ok(postcard::to_allocvec(&both).unwrap())
    };
    let partitions = Source::Partitions(Remote { ask: &ask, length: records.len() });
    for kind in [categorical(4), location_scale()] {
        let everything = |model: &Model<'_>| {
            let (point, points) = (irregular_points(model, 1), irregular_points(model, 5));
            let mut all = model.by_rows().unwrap().losses(&points, job).unwrap();
            for order in
                [Order::Gradient, Order::RoughHessian, Order::Hessian, Order::PreciseHessian]
            {
                let found = model.evaluate(&point, order, job).unwrap();
                all.push(found.value);
                all.extend(found.gradient);
                all.extend(found.hessian.packed().iter().map(|entry| entry.hi));
            }
            all
        };
        let whole = with_model(kind, &records, everything);
        let joined = with_model_of(kind, &records, &partitions, everything);
        assert_eq!(whole.len(), joined.len());
        joined.into_iter().zip(whole).for_each(|(found, whole)| assert_close(found, whole, 1e-11));
    }
}

#[test]
fn a_batch_of_zero_inflated_losses_equals_each_alone() {
    let (mut records, job) = (irregular_records(), &Job::sequential());
    // Only the first blocks are without weights.
    records[..512].iter_mut().for_each(|record| record.weight = record.weight.min(0.5) * 2.0);
    records.iter_mut().for_each(|record| record.trials = 1.0);
    for name in ["zero_inflated_poisson", "zero_inflated_negative_binomial"] {
        with_model(Kind::Family(named(name)), &records, |model| {
            for log_zero in [-0.01, -9.0, -30.0] {
                let mut point = irregular_points(model, 1);
                point[model.layout.auxiliary(0)] = log_zero;
                let batched = model.by_rows().unwrap().losses(&model.in_units(point.clone()), job);
                let alone = model.evaluate(&point, Order::Gradient, job).unwrap().value;
                assert_close(batched.unwrap()[0], alone, 1e-12);
            }
        });
    }
}

#[test]
fn a_batch_of_censored_losses_equals_each_alone() {
    let (mut records, job) = (irregular_records(), &Job::sequential());
    // Their trials are one, two and three, which stand for each kind of row.
    records.iter_mut().for_each(|record| record.y += 0.5);
    records[..300].iter_mut().for_each(|record| record.trials = record.trials.min(2.0));
    for name in ["gaussian", "weibull", "lognormal", "gamma"] {
        let mut choice = named(name);
        choice.censored = true;
        with_model(Kind::Family(choice), &records, |model| {
            let point = irregular_points(model, 1);
            let batched = model.by_rows().unwrap().losses(&model.in_units(point.clone()), job);
            let alone = model.evaluate(&point, Order::Gradient, job).unwrap().value;
            assert_close(batched.unwrap()[0], alone, 1e-12);
        });
    }
}
