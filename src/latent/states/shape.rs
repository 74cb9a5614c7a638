//! Where each parameter, and each sum of a pass, lies in its vector.

/// Which covariances are free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    Full,
    Tied,
    Diagonal,
    Spherical,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Gaussian(Structure),
    Poisson,
    Categorical,
}

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub states: usize,
    /// How many means a state has: one for each column, or a probability for each class.
    pub width: usize,
    pub kind: Kind,
    pub is_markov: bool,
}

/// A point in parts. The sums of a pass have the same parts, as noted.
#[derive(Clone, Copy)]
pub struct Parts<T> {
    /// Of the components or the first state. In sums, counts.
    pub weights: T,
    /// By rows. In sums, counts.
    pub transitions: T,
    /// By state. In sums, the totals of the values, less the point's means if they are Gaussian.
    pub means: T,
    /// The free matrices. In sums, the products of those deviations for each cell.
    pub covariances: T,
    /// The counts behind the weights and each row of transitions. In sums, the log-likelihood.
    pub totals: T,
    /// How many rows are behind each state's means, or behind each Poisson mean.
    pub sizes: T,
}

/// Some columns that are independent of the others, within one state.
#[derive(Clone, Copy)]
pub struct Cell {
    pub state: usize,
    pub first_column: usize,
    /// Where its means begin.
    pub start: usize,
    /// Which of the free matrices is its covariance.
    pub matrix: usize,
}

impl Shape {
    pub fn columns(&self) -> usize {
        if self.kind == Kind::Categorical { 1 } else { self.width }
    }

    /// How many free covariance matrices there are, and their size.
    pub fn matrices(&self) -> (usize, usize) {
        match self.kind {
            Kind::Gaussian(Structure::Full) => (self.states, self.width),
            Kind::Gaussian(Structure::Tied) => (1, self.width),
            Kind::Gaussian(Structure::Diagonal) => (self.states * self.width, 1),
            Kind::Gaussian(Structure::Spherical) => (self.states, 1),
            Kind::Poisson | Kind::Categorical => (0, 0),
        }
    }

    /// Those of one state of a Gaussian model.
    pub fn cells(&self, state: usize) -> impl Iterator<Item = Cell> + use<> {
        let Self { width, kind, .. } = *self;
        (0..width).step_by(self.matrices().1).map(move |first_column| {
            let start = state * width + first_column;
            let matrix = match kind {
                Kind::Gaussian(Structure::Tied) => 0,
                Kind::Gaussian(Structure::Diagonal) => start,
                _ => state,
            };
            Cell { state, first_column, start, matrix }
        })
    }

    pub fn all_cells(&self) -> impl Iterator<Item = Cell> {
        (0..self.states).flat_map(|state| self.cells(state))
    }

    fn lengths(&self) -> [usize; 6] {
        let (Self { states, width, .. }, (count, size)) = (*self, self.matrices());
        let rows = if self.is_markov { states } else { 0 };
        let sizes = if self.kind == Kind::Poisson { states * width } else { states };
        [states, rows * states, states * width, count * size * size, 1 + rows, sizes]
    }

    fn sum_lengths(&self) -> [usize; 6] {
        let [weights, transitions, means, _, _, sizes] = self.lengths();
        [weights, transitions, means, means * self.matrices().1, 1, sizes]
    }

    pub fn point_size(&self) -> usize {
        self.lengths().iter().sum()
    }

    /// A report is a point without its counts.
    pub fn report_size(&self) -> usize {
        self.lengths()[..4].iter().sum()
    }

    pub fn sums_size(&self) -> usize {
        self.sum_lengths().iter().sum()
    }

    /// Of a point or a report.
    pub fn parts<'a>(&self, point: &'a [f64]) -> Parts<&'a [f64]> {
        split(point, self.lengths())
    }

    pub fn parts_mut<'a>(&self, point: &'a mut [f64]) -> Parts<&'a mut [f64]> {
        split_mut(point, self.lengths())
    }

    pub fn sums<'a>(&self, sums: &'a [f64]) -> Parts<&'a [f64]> {
        split(sums, self.sum_lengths())
    }

    pub fn sums_mut<'a>(&self, sums: &'a mut [f64]) -> Parts<&'a mut [f64]> {
        split_mut(sums, self.sum_lengths())
    }

    /// The point whose state `k` is this one's state `order[k]`.
    pub fn reordered(&self, point: &[f64], order: &[usize]) -> Vec<f64> {
        let (parts, mut found) = (self.parts(point), Vec::with_capacity(point.len()));
        let by_state = |found: &mut Vec<f64>, values: &[f64]| {
            let each = values.len() / self.states;
            order.iter().for_each(|&k| found.extend_from_slice(&values[k * each..][..each]));
        };
        by_state(&mut found, parts.weights);
        for &from in order.iter().filter(|_| self.is_markov) {
            by_state(&mut found, &parts.transitions[from * self.states..][..self.states]);
        }
        by_state(&mut found, parts.means);
        match self.kind {
            Kind::Gaussian(Structure::Tied) => found.extend_from_slice(parts.covariances),
            _ => by_state(&mut found, parts.covariances),
        }
        if let Some((&first, rows)) = parts.totals.split_first() {
            found.push(first);
            by_state(&mut found, rows);
            by_state(&mut found, parts.sizes);
        }
        found
    }
}

impl<T> From<[T; 6]> for Parts<T> {
    fn from([weights, transitions, means, covariances, totals, sizes]: [T; 6]) -> Self {
        Self { weights, transitions, means, covariances, totals, sizes }
    }
}

impl Parts<&mut [f64]> {
    /// The weights, and then each row of transitions.
    pub fn simplexes(&mut self) -> impl Iterator<Item = &mut [f64]> {
        let states = self.weights.len();
        [&mut *self.weights].into_iter().chain(self.transitions.chunks_mut(states))
    }
}

fn split(mut values: &[f64], lengths: [usize; 6]) -> Parts<&[f64]> {
    lengths.map(|length| values.split_off(..length).unwrap_or_default()).into()
}

fn split_mut(mut values: &mut [f64], lengths: [usize; 6]) -> Parts<&mut [f64]> {
    lengths.map(|length| values.split_off_mut(..length).unwrap_or_default()).into()
}
