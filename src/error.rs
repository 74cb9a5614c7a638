//! Why a computation gave no answer. The Python layer words these for users.

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Error {
    /// The caller asked the job to stop.
    Cancelled,
    /// The rows hold NaN, infinity or a negative weight, their sums overflow, or a search has no
    /// start of finite density.
    NotFinite,
    /// A user's function gave NaN, or an infinite density.
    NotANumber,
    Refused(Refusal),
}

/// Why a model has no right answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Refusal {
    /// The coefficients are beyond float64.
    Overflow,
    /// A scale is wanted, and the line passes through every row.
    NoSpareRows,
    /// Under heavy tails, a line passes through so many rows that sigma vanishes.
    LikelihoodUnbounded,
    PosteriorCollapses,
    /// The columns fit every response, so this precision grows without bound.
    NoNoise {
        name: &'static str,
    },
    /// Every response is at one end of its range.
    OneClass {
        successes: bool,
    },
    Separation {
        columns: Vec<usize>,
        complete: bool,
    },
    /// The likelihood rises for ever as these move.
    Infinite {
        parameters: Vec<usize>,
    },
    /// Every row is censored, and all on one side.
    AllCensored,
    /// With the flat parameters these separate the rows, and their priors do not make up for it.
    ImproperBySeparation {
        parameters: Vec<usize>,
    },
    /// The data do not bound it: at all, or beside so many `flat` coefficients.
    ImproperAuxiliary {
        name: &'static str,
        flat: usize,
        is_level: bool,
    },
    NothingToSample,
    /// It would take a matrix of columns by columns, and they are too many.
    TooWide,
    NoMode,
    /// For the evidence.
    TooFewDraws,
    /// Clustered errors need two.
    OneCluster,
    /// The residuals have no scale to be measured in.
    ExactFit,
    /// These groups' variances cannot be told from each other, or from the noise's.
    Unidentified {
        groups: Vec<usize>,
        with_noise: bool,
    },
    /// The columns of one of its terms depend on each other.
    DependentEffects {
        group: usize,
    },
    /// The coefficients already span one of its columns.
    EffectsAreFixed {
        group: usize,
    },
    /// Each of its levels has only successes or only failures.
    PureLevels {
        group: usize,
    },
    /// The effects' sparse factor would be too large.
    TooCrossed,
    /// Too few of their draws could be kept.
    TooManyEffects,
    /// Only a Gaussian model's can be integrated out, under Normal priors on its coefficients.
    NotMarginal,
    /// These are an exact posterior's. The rows are too few to bound sigma under its prior.
    ImproperSigma,
    /// Sigma, or the scale of a Student-t prior, lies beyond the reach of the quadrature.
    DiffuseSigma,
    InterceptTooFar,
    PriorOverflow,
    VarianceOverflow,
    PosteriorOverflow,
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{self:?}")
    }
}

impl std::error::Error for Error {}

pub type Result<T> = std::result::Result<T, Error>;
