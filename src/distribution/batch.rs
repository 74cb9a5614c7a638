//! Arrays of distributions, whose parameters and arguments broadcast as NumPy's do.
//!
//! Work that entries share is done once: a standard form is made once for all its arguments, and its
//! quantiles are found once for all its locations and scales.

use std::array::from_fn;
use std::sync::{Arc, OnceLock};

use super::named::{Affine, Placement, Standard};
use super::{Boxed, Contrast, Declaration, Operation, Univariate};
use crate::error::Result;
use crate::runtime::Job;

/// Between checks for cancellation, in multiplications.
const SPAN_COST: usize = 1 << 19;
/// More standard forms than this are made again for each argument, to bound the memory.
const MAX_KEPT_FORMS: usize = 1 << 16;
/// Of a contrast of two truncated Normals.
const MAX_PARAMETERS: usize = 8;

/// An array in row-major order.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    pub shape: &'a [usize],
    pub data: &'a [f64],
}

const UNUSED: Values<'_> = Values { shape: &[], data: &[f64::NAN] };

#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    LogDensity,
    Cdf,
    Quantile,
    /// The two ends, along a new last axis, for a level.
    Densest,
    /// The mean of `max(X - x, 0)`.
    Excess,
    Mean,
    Sd,
    Mode,
    TailPower,
}

pub struct Batch<'a> {
    standard: Arc<dyn Standard>,
    shapes: &'a [Values<'a>],
    placement: Placement,
    /// The first and the last of the other parameters.
    places: [Values<'a>; 2],
    /// About how many multiplications a value of the distribution function takes.
    cost: usize,
}

impl<'a> Batch<'a> {
    pub fn named(declaration: Declaration, parameters: &'a [Values<'a>]) -> Self {
        let Declaration { shapes, placement, standard } = declaration;
        let (shapes, rest) = parameters.split_at(shapes);
        let places = [rest.first(), rest.last()].map(|one| *one.unwrap_or(&UNUSED));
        let cost = if shapes.is_empty() { 16 } else { 256 };
        Self { standard, shapes, placement, places, cost }
    }

    /// The parameters are those of the first variable, and then those of the second.
    pub fn contrast(
        operation: Operation,
        [first, second]: [Declaration; 2],
        parameters: &'a [Values<'a>],
    ) -> Self {
        let standard = Arc::new(move |values: &[f64]| {
            let (own, others) = values.split_at(first.parameters());
            Contrast::new(operation, first.with(own), second.with(others))
        });
        let (placement, places) = (Placement::Fixed, [UNUSED; 2]);
        Self { standard, shapes: parameters, placement, places, cost: 1 << 16 }
    }

    /// The arrays beside the argument that the answers vary with.
    fn places(&self, question: Question) -> [Values<'a>; 2] {
        if question == Question::TailPower { [UNUSED; 2] } else { self.places }
    }

    /// Of the answers, or none if the arrays do not broadcast together.
    pub fn shape(&self, question: Question, argument: Values<'_>) -> Option<Vec<usize>> {
        let places = self.places(question);
        let arrays = self.shapes.iter().chain(&places).map(|one| one.shape);
        let mut shape = broadcast(arrays.chain([argument.shape]))?;
        if question == Question::Densest {
            shape.push(2);
        }
        Some(shape)
    }

    /// Of one answer.
    pub fn cost(&self, question: Question) -> usize {
        match question {
            Question::Densest => 32 * self.cost,
            Question::Quantile | Question::Excess => 4 * self.cost,
            _ => self.cost,
        }
    }

    /// Fills `output`, which has the [shape](Self::shape) of the answers.
    pub fn answer(
        &self,
        question: Question,
        argument: Values<'_>,
        output: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        let [first, last] = self.places(question);
        let forms = broadcast(self.shapes.iter().map(|one| one.shape)).expect("the shapes fit");
        let count = forms.iter().product();
        let pass = Pass {
            batch: self,
            forms,
            count,
            argument,
            first,
            last,
            cost: self.cost(question),
            job,
        };
        let affine = |[i, j]: [usize; 2]| self.placement.affine(first.data[i], last.data[j]);
        let at = |z: [f64; 1], place| z.map(|z| affine(place).at(z));
        let is_single = pass.count == 1 && first.data.len() == 1 && last.data.len() == 1;
        match question {
            Question::LogDensity | Question::Cdf | Question::Quantile
                if is_single && !affine([0, 0]).is_point() =>
            {
                pass.of_single(question, affine([0, 0]), output)
            }
            Question::LogDensity => {
                let is_shared = last.data.len() == 1 && !first.data.is_empty();
                let shared = is_shared.then(|| affine([0, 0]).log_scale());
                pass.each(output, |form, x, place| {
                    let affine = affine(place);
                    affine.log_density(form, x, shared.unwrap_or_else(|| affine.log_scale()))
                })
            }
            Question::Cdf => {
                pass.each(output, |form, x, place| form.tails(affine(place).standardised(x))[0])
            }
            Question::Excess => pass.each(output, |form, x, place| {
                affine(place).stretched(form.excesses(affine(place).standardised(x))[1])
            }),
            Question::TailPower => pass.each(output, |form, _, _| form.tail_power()),
            Question::Quantile => pass.placed(output, |form, p| [form.quantile([p, 1.0 - p])], at),
            Question::Mean => {
                pass.moments(output, |p| self.standard.mean(p), |z, place| affine(place).at(z))
            }
            Question::Mode => pass.placed(output, |form, _| [form.mode()], at),
            Question::Sd => {
                pass.moments(output, |p| self.standard.sd(p), |z, place| affine(place).stretched(z))
            }
            Question::Densest => pass.placed(
                output,
                |form, level| form.densest(level),
                |ends, place| ends.map(|z| affine(place).at(z)),
            ),
        }
    }
}

/// One question's pass over a batch.
#[derive(Clone)]
struct Pass<'a> {
    batch: &'a Batch<'a>,
    /// The shape of the array of standard forms.
    forms: Vec<usize>,
    count: usize,
    argument: Values<'a>,
    first: Values<'a>,
    last: Values<'a>,
    cost: usize,
    job: &'a Job,
}

impl Pass<'_> {
    fn form(&self, index: usize) -> Boxed {
        self.with_parameters(index, |values| self.batch.standard.boxed(values))
    }

    #[inline]
    fn with_parameters<T>(&self, index: usize, make: impl Fn(&[f64]) -> T) -> T {
        let (mut values, shapes) = ([0.0; MAX_PARAMETERS], self.batch.shapes);
        for (value, one) in values.iter_mut().zip(shapes) {
            *value = match one.data {
                [only] => *only,
                all if all.len() == self.count => all[index],
                some => some[position(one.shape, &self.forms, index)],
            };
        }
        make(&values[..shapes.len()])
    }

    /// One distribution takes whole slices of its arguments.
    fn of_single(&self, question: Question, affine: Affine, output: &mut [f64]) -> Result<()> {
        let (form, span) = (self.form(0), (SPAN_COST / self.cost).max(1));
        let mut spans: Vec<_> =
            output.chunks_mut(span).zip(self.argument.data.chunks(span)).collect();
        self.job.each(&mut spans, |_, (values, arguments)| {
            values.copy_from_slice(arguments);
            if question == Question::Quantile {
                form.quantiles(values);
                values.iter_mut().for_each(|z| *z = affine.at(*z));
                return Ok(());
            }
            values.iter_mut().for_each(|x| *x = affine.standardised(*x));
            if question == Question::Cdf {
                form.cdfs(values);
            } else {
                form.log_densities(values);
                let log_scale = affine.log_scale();
                values.iter_mut().for_each(|value| *value -= log_scale);
            }
            Ok(())
        })
    }

    /// `answer` takes a standard form, an argument, and the positions of the other parameters.
    fn each<T: Send>(
        &self,
        output: &mut [T],
        answer: impl Fn(&dyn Univariate, f64, [usize; 2]) -> T + Sync,
    ) -> Result<()> {
        let shapes = [&self.forms, self.argument.shape, self.first.shape, self.last.shape];
        let (count, arguments) = (self.count, self.argument.data);
        if count >= output.len() || count > MAX_KEPT_FORMS {
            return fill(output, shapes, self.cost, self.job, |[form, x, i, j]| {
                answer(&*self.form(form), arguments[x], [i, j])
            });
        }
        let forms: Vec<OnceLock<Boxed>> = (0..count).map(|_| OnceLock::new()).collect();
        fill(output, shapes, self.cost, self.job, |[form, x, i, j]| {
            answer(&**forms[form].get_or_init(|| self.form(form)), arguments[x], [i, j])
        })
    }

    /// A `moment` of each standard form's parameters, moved into `place`.
    fn moments(
        &self,
        output: &mut [f64],
        moment: impl Fn(&[f64]) -> f64 + Sync,
        place: impl Fn(f64, [usize; 2]) -> f64 + Sync,
    ) -> Result<()> {
        let shared = (self.count == 1).then(|| self.with_parameters(0, &moment));
        let shapes = [&self.forms, self.argument.shape, self.first.shape, self.last.shape];
        fill(output, shapes, self.cost, self.job, |[form, _, i, j]| {
            place(shared.unwrap_or_else(|| self.with_parameters(form, &moment)), [i, j])
        })
    }

    /// For answers that are those of the `standard` form, moved into `place`.
    fn placed<const N: usize>(
        &self,
        output: &mut [f64],
        standard: impl Fn(&dyn Univariate, f64) -> [f64; N] + Sync,
        place: impl Fn([f64; N], [usize; 2]) -> [f64; N] + Sync,
    ) -> Result<()> {
        let output = output.as_chunks_mut().0;
        let shape = broadcast([&self.forms, self.argument.shape]).expect("the shapes fit");
        let count = shape.iter().product();
        if count >= output.len() {
            return self.each(output, |form, x, at| place(standard(form, x), at));
        }
        let mut shared = vec![[0.0; N]; count];
        Pass { first: UNUSED, last: UNUSED, ..self.clone() }
            .each(&mut shared, |form, x, _| standard(form, x))?;
        let shapes = [&shape, self.first.shape, self.last.shape];
        fill(output, shapes, 1, self.job, |[z, i, j]| place(shared[z], [i, j]))
    }
}

fn broadcast<'a>(shapes: impl IntoIterator<Item = &'a [usize]>) -> Option<Vec<usize>> {
    let mut whole = Vec::new();
    for shape in shapes {
        while whole.len() < shape.len() {
            whole.insert(0, 1);
        }
        for (whole, &own) in whole.iter_mut().rev().zip(shape.iter().rev()) {
            if *whole == 1 {
                *whole = own;
            } else if own != 1 && own != *whole {
                return None;
            }
        }
    }
    Some(whole)
}

/// Where an array of the shape `own` holds the entry `index` of the `whole` that it broadcasts to.
fn position(own: &[usize], whole: &[usize], mut index: usize) -> usize {
    let (mut found, mut stride) = (0, 1);
    for (&own, &whole) in own.iter().rev().zip(whole.iter().rev()) {
        if own > 1 {
            found += index % whole * stride;
        }
        (index, stride) = (index / whole, stride * own);
    }
    found
}

/// Each entry of `output` is `answer` of its positions in arrays of these `shapes`.
fn fill<T: Send, const N: usize>(
    output: &mut [T],
    shapes: [&[usize]; N],
    cost: usize,
    job: &Job,
    answer: impl Fn([usize; N]) -> T + Sync,
) -> Result<()> {
    let whole = broadcast(shapes).expect("the shapes fit");
    // Along the last axis that is longer than one, each position either stays or rises by one.
    let axis = whole.iter().rev().position(|&length| length > 1).unwrap_or(0);
    let length_of = |shape: &[usize]| *shape.iter().rev().nth(axis).unwrap_or(&1);
    let (row, steps) = (length_of(&whole), shapes.map(|shape| usize::from(length_of(shape) > 1)));
    let span = (SPAN_COST / cost).max(1);
    job.each(&mut output.chunks_mut(span).collect::<Vec<_>>(), |number, output| {
        let mut done = 0;
        while done < output.len() {
            let index = number * span + done;
            let starts = shapes.map(|shape| position(shape, &whole, index));
            let count = (row - index % row).min(output.len() - done);
            for (k, entry) in output[done..done + count].iter_mut().enumerate() {
                *entry = answer(from_fn(|array| starts[array] + k * steps[array]));
            }
            done += count;
        }
        Ok(())
    })
}
