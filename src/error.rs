//! Why a computation gave no answer. The Python layer words these for users.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Error {
    /// The caller asked the job to stop.
    Cancelled,
    /// The rows hold NaN, infinity or a negative weight, or their sums overflow.
    NotFinite,
}

pub type Result<T> = std::result::Result<T, Error>;
