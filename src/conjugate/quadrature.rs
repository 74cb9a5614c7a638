//! Integrates a one-dimensional density that may be very narrow, heavy-tailed or bimodal.

use std::array::from_fn;
use std::sync::LazyLock;

use super::bracket::{Bracket, MAX_STEPS};
use super::gauss::Rule;
use super::{largest, log_sum_exp, position_of_largest, probabilities};
use crate::error::{Error, Result};
use crate::numeric::dot;

const ORDER: usize = 16;
/// A panel is integrated to rounding error once it is this narrow and this level in log density.
const WIDEST_PANEL: f64 = 2.0;
const STEEPEST_PANEL: f64 = 8.0;
/// Log densities this far below the peak are dropped.
pub const NEGLIGIBLE: f64 = 36.0;
const MAX_ROUNDS: usize = 26;
const MAX_PANELS: usize = 1000;
const FLOOR: f64 = -1e200;

static LEGENDRE: LazyLock<Rule> = LazyLock::new(|| Rule::legendre(ORDER));

/// Takes values at the nodes, times their weights, to half the Legendre coefficients.
static TO_SERIES: LazyLock<[[f64; ORDER]; ORDER]> = LazyLock::new(|| {
    from_fn(|n| from_fn(|node| (n as f64 + 0.5) * polynomials(LEGENDRE.nodes[node])[n]))
});

/// Legendre's, from degree zero on.
fn polynomials(x: f64) -> [f64; ORDER + 1] {
    let mut values = [x; ORDER + 1];
    values[0] = 1.0;
    for n in 1..ORDER {
        let share = n as f64 / (n + 1) as f64;
        values[n + 1] = (1.0 + share) * x * values[n] - share * values[n - 1];
    }
    values
}

#[derive(Clone, Copy)]
struct Panel {
    start: f64,
    width: f64,
    log_values: [f64; ORDER],
}

impl Panel {
    fn new(start: f64, width: f64) -> Self {
        Self { start, width, log_values: [0.0; ORDER] }
    }

    /// The point at `local`, which runs from -1 to 1.
    fn at(&self, local: f64) -> f64 {
        self.start + self.width * 0.5 * (local + 1.0)
    }

    fn nodes(&self) -> [f64; ORDER] {
        from_fn(|node| self.at(LEGENDRE.nodes[node]))
    }

    /// The highest value after tilting, and how high a concave function could rise near it.
    fn peak(&self, tilt: f64) -> (f64, f64) {
        let nodes = self.nodes();
        let values: [f64; ORDER] = from_fn(|node| self.log_values[node] + tilt * nodes[node]);
        let best = position_of_largest(values.into_iter());
        let beside = values[best.saturating_sub(1)].min(values[(best + 1).min(ORDER - 1)]);
        let reach = if best == 0 || best == ORDER - 1 { 0.3 } else { 1.0 };
        (values[best], values[best] + reach * (values[best] - beside))
    }

    /// Whether it is too wide, too steep, or not yet a polynomial in its log density.
    fn is_rough(&self) -> bool {
        let (high, low) = (largest(self.log_values), -largest(self.log_values.map(|v| -v)));
        let weighted: [f64; ORDER] =
            from_fn(|node| 2.0 * LEGENDRE.weights[node] * self.log_values[node]);
        let last = largest(TO_SERIES[ORDER - 2..].iter().map(|row| dot(row, &weighted).abs()));
        // The rounding noise of a log-likelihood grows with its size, and no split removes it.
        let uneven = last > 1e-8 + 1e-13 * high.max(-low);
        self.width > WIDEST_PANEL || high - low > STEEPEST_PANEL || uneven
    }
}

/// Gauss-Legendre panels, in increasing order, that hold all the mass that matters.
pub struct Quadrature {
    panels: Vec<Panel>,
    /// Each panel's density as a Legendre series, and the probability before it.
    series: Vec<([f64; ORDER], f64)>,
    pub rule: Rule,
    pub log_integral: f64,
}

impl Quadrature {
    /// Splits the panels between `edges` until they resolve the density. They also resolve it
    /// times `exp(tilt * x)`, for moments that rest on its tail.
    pub fn new(log_density: &dyn Fn(f64) -> f64, edges: &[f64], tilt: f64) -> Result<Self> {
        let mut fresh: Vec<Panel> =
            edges.windows(2).map(|e| Panel::new(e[0], e[1] - e[0])).collect();
        let mut panels = Vec::new();
        for round in 1..=MAX_ROUNDS {
            for panel in &mut fresh {
                panel.log_values = panel.nodes().map(|x| log_density(x).max(FLOOR));
            }
            panels.append(&mut fresh);
            let tops =
                [0.0, tilt].map(|tilt| (tilt, largest(panels.iter().map(|p| p.peak(tilt).0))));
            panels.retain(|p| tops.iter().any(|&(tilt, top)| p.peak(tilt).1 >= top - NEGLIGIBLE));
            if round == MAX_ROUNDS || panels.len() > MAX_PANELS {
                break;
            }
            for Panel { start, width, .. } in panels.extract_if(.., |panel| panel.is_rough()) {
                fresh.extend(
                    [0.0, 0.25, 0.5, 0.75].map(|at| Panel::new(start + at * width, width / 4.0)),
                );
            }
            if fresh.is_empty() {
                break;
            }
        }
        panels.sort_by(|left, right| left.start.total_cmp(&right.start));
        Self::of_panels(panels)
    }

    fn of_panels(panels: Vec<Panel>) -> Result<Self> {
        let log_masses: Vec<f64> = panels
            .iter()
            .flat_map(|p| {
                (0..ORDER).map(|n| p.log_values[n] + (p.width * LEGENDRE.weights[n]).ln())
            })
            .collect();
        let log_integral = log_sum_exp(log_masses.iter().copied());
        if !log_integral.is_finite() {
            return Err(Error::NotFinite);
        }
        let nodes = panels.iter().flat_map(Panel::nodes).collect();
        let rule = Rule { nodes, weights: probabilities(log_masses.into_iter()) };
        let (mut series, mut before) = (Vec::new(), 0.0);
        for masses in rule.weights.chunks(ORDER) {
            series.push((from_fn(|n| dot(&TO_SERIES[n], masses)), before));
            before += masses.iter().sum::<f64>();
        }
        Ok(Self { panels, series, rule, log_integral })
    }

    /// Few nodes that integrate smooth functions as well as all of them do, if the density is narrow.
    pub fn compressed(&self) -> Rule {
        let (nodes, (_, sd)) = (&self.rule.nodes, self.rule.mean_and_sd());
        let wide = sd > 0.12 || nodes[nodes.len() - 1] - nodes[0] > 40.0 * sd;
        if wide { self.rule.clone() } else { self.rule.gauss(ORDER) }
    }

    /// The distribution function at a place in a panel, and its slope by that place.
    fn within(&self, panel: usize, local: f64) -> (f64, f64) {
        let ((series, before), values) = (&self.series[panel], polynomials(local));
        let higher =
            (1..ORDER).map(|n| series[n] * (values[n + 1] - values[n - 1]) / (2 * n + 1) as f64);
        (before + series[0] * (local + 1.0) + higher.sum::<f64>(), dot(series, &values))
    }

    pub fn cdf(&self, x: f64) -> f64 {
        let index = self.panels.partition_point(|panel| panel.start <= x).saturating_sub(1);
        let Panel { start, width, .. } = self.panels[index];
        self.within(index, (2.0 * (x - start) / width - 1.0).clamp(-1.0, 1.0)).0.clamp(0.0, 1.0)
    }

    pub fn quantile(&self, probability: f64) -> f64 {
        let index = self.series.partition_point(|one| one.1 < probability).saturating_sub(1);
        let (mut bracket, mut local) = (Bracket::new(-1.0, 1.0), 0.0);
        for _ in 0..MAX_STEPS {
            let (cdf, slope) = self.within(index, local);
            let (step, before) = ((probability - cdf) / slope, local);
            local = bracket.next(local, cdf - probability, step);
            if step.abs() < 1e-8 && local == before + step || (local - before).abs() < 1e-15 {
                break;
            }
        }
        self.panels[index].at(local)
    }
}

/// Where between the outer edges a function is highest, and its value there. It may have several peaks.
pub fn maximise(function: &dyn Fn(f64) -> f64, edges: &[f64]) -> Result<(f64, f64)> {
    let mut points = [&Quadrature::new(function, edges, 0.0)?.rule.nodes[..], edges].concat();
    points.sort_by(f64::total_cmp);
    let mut peak = (0.0, 0.0);
    for _ in 0..12 {
        let values: Vec<f64> = points.iter().map(|&x| function(x)).collect();
        let best = position_of_largest(values.iter().copied());
        peak = (points[best], values[best].max(FLOOR));
        points =
            spaced(points[best.saturating_sub(1)], points[(best + 1).min(points.len() - 1)], 17);
    }
    Ok(peak)
}

/// `count` points at equal steps, from `low` to `high`.
pub fn spaced(low: f64, high: f64, count: usize) -> Vec<f64> {
    let step = (high - low) / (count - 1) as f64;
    (0..count - 1).map(|index| low + step * index as f64).chain([high]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_logistic_density_has_its_closed_forms() {
        let (centre, scale) = (0.3, 1e-4);
        let density = |x: f64| {
            let distance = ((x - centre) / scale).abs();
            -distance - 2.0 * (-distance).exp().ln_1p()
        };
        let found = Quadrature::new(&density, &[-50.0, 0.0, 70.0], 0.0).unwrap();
        assert!((found.log_integral - scale.ln()).abs() < 1e-11);
        for probability in [1e-6_f64, 0.2, 0.5, 0.999] {
            let x = centre + scale * (probability / (1.0 - probability)).ln();
            assert!((found.cdf(x) - probability).abs() < 1e-10);
            assert!((found.quantile(probability) - x).abs() < 1e-7 * scale);
        }
    }

    #[test]
    fn the_higher_of_two_peaks_is_found() {
        let function = |x: f64| (-(x + 2.0).powi(2)).max(0.1 - 900.0 * (x - 3.0).powi(2));
        let (x, height) = maximise(&function, &spaced(-8.0, 8.0, 5)).unwrap();
        assert!((x - 3.0).abs() < 1e-8 && (height - 0.1).abs() < 1e-14);
    }
}
