//! One model for each of many small segments of a table, in parallel.
//!
//! Only a regular segment is answered here: one whose own call would neither warn nor fail. Python
//! takes each of the others through the ordinary stages, which explain it.

mod exact;
mod fit;
mod order;
mod predict;
mod rows;
mod sweep;

pub use exact::{ExactPosteriors, SigmaChoice};
pub use fit::Fits;
pub use order::{Sort, take_rows};
pub use predict::predict;

use crate::data::{Matrix, Rows};
use crate::distribution::{Declaration, Named};
use crate::error::Result;
use crate::numeric::Double;
use crate::runtime::Job;
use rows::Segment;

/// A segment whose cross-products take more multiplications is left to its own call, which has all
/// the threads and can be interrupted.
const MAX_COST: usize = 1 << 21;
/// Enough that segments of unequal sizes are shared out evenly.
const TASKS_WANTED: usize = 64;
const MAX_TASK: usize = 256;

/// A parameter's estimate, its error, the two ends of its interval, and any p-value.
pub type Summary = [f64; 5];

/// Where one segment's answer goes.
pub struct Answer<'a> {
    /// The constant and the coefficients.
    pub coefficients: &'a mut [Double],
    pub summaries: &'a mut [Summary],
}

pub trait Estimator: Sync {
    /// What one thread keeps from segment to segment.
    type Scratch: Default;

    /// How many parameters have a [`Summary`].
    fn parameters(&self) -> usize;

    /// Fills in the `answer`, and gives how many rows count, if the segment is regular.
    fn estimate(
        &self,
        segment: &mut Segment<'_>,
        answer: Answer<'_>,
        scratch: &mut Self::Scratch,
        job: &Job,
    ) -> Result<Option<u64>>;
}

/// Every segment's part of each, end to end.
pub struct Answers {
    /// How many rows count, or zero for a segment that is not regular.
    pub counts: Vec<u64>,
    /// For a segment that is not, a hash that those which lack the same levels share.
    pub patterns: Vec<u64>,
    pub coefficients: Vec<Double>,
    pub summaries: Vec<Summary>,
}

/// The answers for the rows between each pair of neighbouring `bounds`.
pub fn estimate_each(
    estimator: &impl Estimator,
    rows: &Rows<'_>,
    clusters: Option<Matrix<'_>>,
    bounds: &[usize],
    job: &Job,
) -> Result<Answers> {
    let (count, columns) = (bounds.len() - 1, rows.predictors());
    let (length, parameters) = (1 + columns, estimator.parameters());
    let mut answers = Answers {
        counts: vec![0; count],
        patterns: vec![0; count],
        coefficients: vec![Double::ZERO; count * length],
        summaries: vec![[f64::NAN; 5]; count * parameters],
    };
    let step = (count / TASKS_WANTED).clamp(1, MAX_TASK);
    let mut tasks: Vec<_> = (answers.counts.chunks_mut(step))
        .zip(answers.patterns.chunks_mut(step))
        .zip(answers.coefficients.chunks_mut(step * length))
        .zip(answers.summaries.chunks_mut(step * parameters))
        .collect();
    job.begin("segments", count);
    job.each(&mut tasks, |task, (((counts, patterns), coefficients), summaries)| {
        let (mut segment, mut scratch) = (Segment::new(*rows, clusters), Default::default());
        let own_job = Job::sequential();
        for (k, ends) in bounds[task * step..].windows(2).take(step).enumerate() {
            job.check()?;
            if (ends[1] - ends[0] + columns) * (columns + 2).pow(2) > MAX_COST {
                continue;
            }
            segment.range = ends[0]..ends[1];
            let answer = Answer {
                coefficients: &mut coefficients[k * length..][..length],
                summaries: &mut summaries[k * parameters..][..parameters],
            };
            match estimator.estimate(&mut segment, answer, &mut scratch, &own_job) {
                Ok(Some(count)) => counts[k] = count,
                Ok(None) | Err(_) => patterns[k] = rows::pattern(&segment.alone().rows, &own_job),
            }
        }
        job.advance(counts.len());
        Ok(())
    })?;
    Ok(answers)
}

fn named(name: &str, parameters: &[f64]) -> Named {
    Declaration::named(name).expect("it is in the table").with(parameters)
}

/// The standard Student-t distribution, which at infinite `freedom` is Normal.
fn student(freedom: f64) -> Named {
    match freedom {
        f64::INFINITY => named("normal", &[0.0, 1.0]),
        _ => named("student_t", &[freedom, 0.0, 1.0]),
    }
}
