//! Summaries of very many variables from running sums, so that their draws need not be kept.

/// In each chain. A batch of a usual chain is then several times its correlation time.
const BATCHES: usize = 20;

/// One chain's sums, about its first draw.
pub struct BatchMeans {
    /// The sums are in this, so that their squares stay in range.
    unit: f64,
    draws: usize,
    seen: usize,
    /// How many batches are complete, and how many draws each half has.
    batches: usize,
    counts: [usize; 2],
    first: Vec<f64>,
    batch: Vec<f64>,
    /// Of each batch's squared sum over its length.
    between: Vec<f64>,
    /// For each half of the chain: the sums, and the sums of squares.
    halves: [[Vec<f64>; 2]; 2],
}

#[derive(Clone, Copy)]
pub struct Summary {
    pub mean: f64,
    pub sd: f64,
    /// Of the split chains, with no ranks.
    pub r_hat: f64,
    /// For the mean.
    pub ess: f64,
}

impl BatchMeans {
    pub fn new(variables: usize, draws: usize, unit: f64) -> Self {
        let zeros = || vec![0.0; variables];
        let halves = [(); 2].map(|()| [zeros(), zeros()]);
        Self {
            unit,
            draws,
            seen: 0,
            batches: 0,
            counts: [0; 2],
            first: zeros(),
            batch: zeros(),
            between: zeros(),
            halves,
        }
    }

    pub fn add(&mut self, values: &[f64]) {
        if self.seen == 0 {
            self.first.copy_from_slice(values);
        }
        let (count, half) = (BATCHES.min(self.draws), 2 * self.batches / BATCHES.min(self.draws));
        let ([sums, squares], over) = (&mut self.halves[half], self.unit.recip());
        for ((sum, square), (value, first)) in
            self.batch.iter_mut().zip(squares).zip(values.iter().zip(&self.first))
        {
            let gap = (value - first) * over;
            (*sum, *square) = (*sum + gap, *square + gap * gap);
        }
        self.seen += 1;
        if self.seen == (self.batches + 1) * self.draws / count {
            let length = self.seen - self.counts[0] - self.counts[1];
            for ((own, sum), between) in self.batch.iter_mut().zip(sums).zip(&mut self.between) {
                (*sum, *between, *own) = (*sum + *own, *between + *own * *own / length as f64, 0.0);
            }
            (self.batches, self.counts[half]) = (self.batches + 1, self.counts[half] + length);
        }
    }

    /// For each variable of some equally long chains.
    pub fn summaries(chains: &[Self]) -> Vec<Summary> {
        let (draws, count) = (chains[0].draws as f64, chains.len() as f64);
        let (total, batches) = (draws * count, chains[0].batches as f64 * count);
        let summary = |j: usize| {
            let sum = |chain: &Self| chain.halves[0][0][j] + chain.halves[1][0][j];
            let mean = chains
                .iter()
                .map(|chain| chain.first[j] / chain.unit + sum(chain) / draws)
                .sum::<f64>()
                / count;
            let (mut within, mut of_halves, mut of_batches) = (0.0, 0.0, 0.0);
            for chain in chains {
                let gap = chain.first[j] / chain.unit - mean;
                for ([sums, squares], length) in
                    chain.halves.iter().zip(chain.counts.map(|own| own.max(1) as f64))
                {
                    within += squares[j] - sums[j] * sums[j] / length;
                    of_halves += length * (gap + sums[j] / length).powi(2);
                }
                of_batches += chain.between[j] + gap * (2.0 * sum(chain) + gap * draws);
            }
            let variance = (within + of_halves) / (total - 1.0);
            let whole = within / total + of_halves / (0.5 * draws) / (2.0 * count - 1.0);
            let r_hat = (whole / (within / (total - 2.0 * count))).sqrt();
            let ess = total * (variance * (batches - 1.0) / of_batches).min(total.log10());
            let [r_hat, ess] = if r_hat.is_finite() { [r_hat, ess] } else { [f64::INFINITY, 0.0] };
            Summary {
                mean: mean * chains[0].unit,
                sd: variance.sqrt() * chains[0].unit,
                r_hat,
                ess,
            }
        };
        (0..chains[0].first.len()).map(summary).collect()
    }
}
