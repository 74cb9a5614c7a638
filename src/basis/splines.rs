//! Splines on at least two knots, which are in order.

use std::sync::OnceLock;

use faer::Mat;

/// The knot that starts the piece for `x`. The first and the last piece go on for ever.
fn piece(knots: &[f64], x: f64) -> usize {
    knots[1..knots.len() - 1].partition_point(|&knot| knot <= x)
}

/// All but the first, which the intercept and the others would add up to.
pub struct BSplines {
    /// The two bounds are the first and the last.
    pub knots: Vec<f64>,
    pub degree: usize,
}

impl BSplines {
    pub(super) fn size(&self) -> usize {
        self.knots.len() - 2 + self.degree
    }

    /// Of values between the bounds, by Cox and de Boor's recurrence.
    pub(super) fn columns(&self, x: &[f64], of_slopes: bool) -> Mat<f64> {
        let (knots, last) = (&self.knots, self.knots.len() - 1);
        let (mut columns, mut values) =
            (Mat::zeros(x.len(), self.size()), vec![0.0; self.degree + 1]);
        for (row, &x) in x.iter().enumerate() {
            let first = piece(knots, x);
            values[0] = if of_slopes && self.degree == 0 { 0.0 } else { 1.0 };
            for degree in 1..=self.degree {
                let mut carried = 0.0;
                for (k, value) in values[..degree].iter_mut().enumerate() {
                    // Each bound counts as many knots.
                    let left = knots[(first + k + 1).saturating_sub(degree)];
                    let right = knots[(first + k + 1).min(last)];
                    let slope = *value / (right - left);
                    let [down, up] = match of_slopes && degree == self.degree {
                        true => [-(degree as f64), degree as f64],
                        false => [right - x, x - left],
                    };
                    *value = carried + slope * down;
                    carried = slope * up;
                }
                values[degree] = carried;
            }
            for (function, &value) in (first..).zip(&values).filter(|&(function, _)| function > 0) {
                columns[(row, function - 1)] = value;
            }
        }
        columns
    }
}

/// For each knot but the first, the natural cubic spline that is one there and zero at the others.
pub struct NaturalSplines {
    start: f64,
    span: f64,
    /// From zero to one.
    knots: Vec<f64>,
    bends: OnceLock<Mat<f64>>,
}

impl NaturalSplines {
    pub fn new(knots: &[f64]) -> Self {
        let (start, span) = (knots[0], knots[knots.len() - 1] - knots[0]);
        let knots = knots.iter().map(|knot| (knot - start) / span).collect();
        Self { start, span, knots, bends: OnceLock::new() }
    }

    /// A sixth of the second derivatives, by knots and by functions.
    fn solve_bends(&self) -> Mat<f64> {
        let last = self.size();
        let gaps: Vec<f64> = self.knots.windows(2).map(|pair| pair[1] - pair[0]).collect();
        // The slopes agree at the inner knots: a tridiagonal system, with these pivots.
        let mut pivots = vec![f64::INFINITY; last];
        for i in 1..last {
            pivots[i] = 2.0 * (gaps[i - 1] + gaps[i]) - gaps[i - 1].powi(2) / pivots[i - 1];
        }
        let mut bends = Mat::zeros(last + 1, last);
        for function in 0..last {
            let bends = bends.col_as_slice_mut(function);
            let height = |i: usize| f64::from(i == function + 1);
            let slope = |i: usize| (height(i + 1) - height(i)) / gaps[i];
            for i in 1..last {
                bends[i] = slope(i) - slope(i - 1) - gaps[i - 1] * bends[i - 1] / pivots[i - 1];
            }
            for i in (1..last).rev() {
                bends[i] = (bends[i] - gaps[i] * bends[i + 1]) / pivots[i];
            }
        }
        bends
    }

    pub(super) fn size(&self) -> usize {
        self.knots.len() - 1
    }

    /// They are straight beyond the knots.
    pub(super) fn columns(&self, x: &[f64], of_slopes: bool) -> Mat<f64> {
        // A value's piece, its nearness to that one's ends, and its multiples of their bends.
        let place = |x: &f64| {
            let t = (x - self.start) / self.span;
            let i = piece(&self.knots, t);
            let gap = self.knots[i + 1] - self.knots[i];
            let shares = [(self.knots[i + 1] - t) / gap, (t - self.knots[i]) / gap];
            if of_slopes {
                let rates = [-1.0, 1.0].map(|sign| sign / (gap * self.span));
                let cubic = |k: usize| match (0.0..=1.0).contains(&shares[k]) {
                    true => 3.0 * shares[k].powi(2),
                    // The cube of the nearer knot's share stays at one, and that knot has no bend.
                    false => 0.0,
                };
                return (i, rates, [0, 1].map(|k| (cubic(k) - 1.0) * rates[k] * gap * gap));
            }
            (i, shares, shares.map(|share| (share.clamp(0.0, 1.0).powi(3) - share) * gap * gap))
        };
        let bends = self.bends.get_or_init(|| self.solve_bends());
        let places: Vec<_> = x.iter().map(place).collect();
        let mut columns = Mat::from_fn(x.len(), self.size(), |row, function| {
            let (i, _, [left, right]) = places[row];
            left * bends[(i, function)] + right * bends[(i + 1, function)]
        });
        for (row, &(i, [left, right], _)) in places.iter().enumerate() {
            columns[(row, i)] += right;
            if i > 0 {
                columns[(row, i - 1)] += left;
            }
        }
        columns
    }
}
