//! Summaries of rows that merge, so that rows in memory are just the case of one partition.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::data::{Matrix, Rows};
use crate::error::Result;
use crate::runtime::Job;
use crate::statistics::{Statistics, accumulate};

#[derive(Clone, Copy)]
pub struct Partition<'a> {
    pub rows: Rows<'a>,
    /// A column for each grouping, with the number of each row's group if the row counts.
    pub groups: Option<Matrix<'a>>,
    /// What those numbers stand for, if other partitions may number the groups differently.
    pub labels: &'a [Vec<u8>],
}

impl<'a> Partition<'a> {
    pub fn of(rows: Rows<'a>) -> Self {
        Self { rows, groups: None, labels: &[] }
    }
}

pub trait Reduction: Serialize + DeserializeOwned {
    /// By which another process knows it.
    const NAME: &'static str;

    type Output: Serialize + DeserializeOwned + Send;

    /// If a sample of so many rows will do. That is one partition, so nothing is merged.
    fn sample(&self) -> Option<usize> {
        None
    }

    fn of(&self, partition: &Partition<'_>, job: &Job) -> Result<Self::Output>;

    fn merge(&self, first: Self::Output, second: Self::Output) -> Self::Output;
}

/// A [`Reduction`], for partitions that are elsewhere.
pub struct Message {
    pub name: &'static str,
    pub sample: Option<usize>,
    pub encoded: Vec<u8>,
}

#[allow(clippy::large_enum_variant, reason = "a call has just one")]
pub enum Dataset<'a> {
    Memory(Partition<'a>),
    Partitions(Ask<'a>),
}

/// Gives the encoded output of all the partitions.
pub type Ask<'a> = &'a (dyn Fn(Message) -> Result<Vec<u8>> + Sync);

pub fn reduce_remote<R: Reduction>(ask: Ask<'_>, reduction: &R) -> Result<R::Output> {
    let encoded = postcard::to_allocvec(reduction).expect("plain data always encode");
    let output = ask(Message { name: R::NAME, sample: reduction.sample(), encoded })?;
    Ok(postcard::from_bytes(&output).expect("the workers have this version"))
}

impl Dataset<'_> {
    pub fn reduce<R: Reduction>(&self, reduction: &R, job: &Job) -> Result<R::Output> {
        match self {
            Self::Memory(partition) => reduction.of(partition, job),
            Self::Partitions(ask) => reduce_remote(*ask, reduction),
        }
    }
}

/// The statistics of `rows` under other `weights`. Their count is of the rows that those stand for.
pub fn reweighted(
    rows: &Rows<'_>,
    weights: &[f64],
    intercept: bool,
    job: &Job,
) -> Result<Statistics> {
    let rows = Rows { weights: Some(Matrix::from_rows(weights, 1)), ..*rows };
    let mut statistics = accumulate(&rows, intercept, job)?.statistics;
    if rows.frequencies.is_some() {
        statistics.totals.count = rows.counted().map(|row| rows.frequency(row) as u64).sum();
    }
    Ok(statistics)
}
