//! Why a computation gave no answer. The Python layer words these for users.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Error {
    /// The caller asked the job to stop.
    Cancelled,
    /// The rows hold NaN, infinity or a negative weight, their sums overflow, or a search has no
    /// start of finite density.
    NotFinite,
    /// A user's function gave NaN, or an infinite density.
    NotANumber,
}

impl std::fmt::Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{self:?}")
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;
