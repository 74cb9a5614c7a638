//! The Normal distribution of one level's effects, given all that comes after it.
//!
//! The rows give a precision `W` and a linear term `h`, both over `noise` squared. The effects are
//! `u = noise r s`, where `s` is standard Normal under the prior. With `C C' = I + r'W r`,
//! `s = C^-T (C^-1 r'h / noise + z)` for a standard Normal `z`. This is the centred form where the
//! rows say much, and the non-centred form where they say little.

use super::number::{Number, cholesky, sum};

/// Matrices are stored by rows.
pub struct Level<'a, T> {
    pub k: usize,
    /// `W`, which the caller fills.
    pub precision: &'a mut [T],
    /// `W r`.
    scaled: &'a mut [T],
    /// `C`, with the reciprocals on its diagonal.
    lower: &'a mut [T],
    pub inverse: &'a mut [T],
    /// `r C^-T`.
    pub root: &'a mut [T],
    spare: &'a mut [T],
    /// `C^-1 r'h / noise`, and that plus `z`.
    mean: &'a mut [T],
    moved: &'a mut [T],
}

pub const fn room(k: usize) -> usize {
    6 * k * k + 2 * k
}

/// Runs `$body` with a [`Level`] of `$k` columns. For the commonest sizes that stays in registers.
macro_rules! with_level {
    ($level:ident: $number:ty, $k:expr => $body:expr) => {{
        use $crate::mixed::posterior::level::{Level, room};
        let zero = <$number>::from(0.0);
        match $k {
            1 => with_level!(@ $level, 1, [zero; room(1)], $body),
            2 => with_level!(@ $level, 2, [zero; room(2)], $body),
            k => with_level!(@ $level, k, vec![zero; room(k)], $body),
        }
    }};
    (@ $level:ident, $k:expr, $room:expr, $body:expr) => {{
        let mut room = $room;
        let mut $level = Level::new($k, &mut room);
        $body
    }};
}
pub(super) use with_level;

impl<'a, T: Number> Level<'a, T> {
    #[inline(always)]
    pub fn new(k: usize, room: &'a mut [T]) -> Self {
        let (precision, room) = room.split_at_mut(k * k);
        let (scaled, room) = room.split_at_mut(k * k);
        let (lower, room) = room.split_at_mut(k * k);
        let (inverse, room) = room.split_at_mut(k * k);
        let (root, room) = room.split_at_mut(k * k);
        let (spare, room) = room.split_at_mut(k * k);
        let (mean, moved) = room.split_at_mut(k);
        Self { k, precision, scaled, lower, inverse, root, spare, mean, moved }
    }

    #[inline(always)]
    pub fn factorise(&mut self, r: &[T]) {
        let (k, r) = (self.k, &r[..self.k * self.k]);
        for a in 0..k {
            for b in 0..k {
                self.scaled[a * k + b] =
                    sum!(c in 0..k => self.precision[a * k + c] * r[c * k + b]);
            }
        }
        for a in 0..k {
            for b in 0..=a {
                self.lower[a * k + b] = sum!(c in 0..k => r[c * k + a] * self.scaled[c * k + b]);
            }
            self.lower[a * k + a] += 1.0.into();
        }
        cholesky(self.lower, k, k);
        for a in 0..k {
            self.inverse[a * k + a] = self.lower[a * k + a];
            for b in 0..a {
                let known: T = sum!(c in b..a => self.lower[a * k + c] * self.inverse[c * k + b]);
                self.inverse[a * k + b] = (T::from(0.0) - known) * self.lower[a * k + a];
            }
        }
        for a in 0..k {
            for b in 0..k {
                self.root[a * k + b] =
                    sum!(c in 0..b + 1 => r[a * k + c] * self.inverse[b * k + c]);
            }
        }
    }

    /// `over_noise` is the reciprocal of the noise.
    #[inline(always)]
    pub fn condition(&mut self, h: &[T], over_noise: T) {
        let k = self.k;
        for a in 0..k {
            let along: T = sum!(c in 0..k => self.root[c * k + a] * h[c]);
            self.mean[a] = along * over_noise;
        }
    }

    /// Writes `s` and `u`.
    #[inline(always)]
    pub fn place(&mut self, z: &[T], noise: T, spherical: &mut [T], effects: &mut [T]) {
        let k = self.k;
        for a in 0..k {
            self.moved[a] = self.mean[a] + z[a];
        }
        for a in 0..k {
            spherical[a] = sum!(c in a..k => self.inverse[c * k + a] * self.moved[c]);
            let along: T = sum!(c in 0..k => self.root[a * k + c] * self.moved[c]);
            effects[a] = along * noise;
        }
    }
}

/// Derivatives of a log density that pass through one level.
pub struct Slopes<'a> {
    /// By `u`. It becomes that by `h`.
    pub effects: &'a mut [f64],
    pub normals: &'a mut [f64],
    /// These two are added to: by `r`, and by the noise's logarithm at a fixed `r`.
    pub factor: &'a mut [f64],
    pub log_noise: &'a mut f64,
}

impl Level<'_, f64> {
    /// The inverse of [`Self::place`].
    #[inline(always)]
    pub fn locate(&self, spherical: &[f64], z: &mut [f64]) {
        let k = self.k;
        for a in 0..k {
            let later: f64 = sum!(c in a + 1..k => self.lower[c * k + a] * spherical[c]);
            z[a] = spherical[a] / self.lower[a * k + a] + later - self.mean[a];
        }
    }

    /// Differentiates in reverse, once conditioned. It adds the terms of the prior on `s` and of
    /// the Jacobian, `-s's / 2 - ln det C`.
    #[inline(always)]
    pub fn pull_back(
        &mut self,
        r: &[f64],
        [h, z, s]: [&[f64]; 3],
        [noise, over_noise]: [f64; 2],
        slopes: Slopes<'_>,
    ) {
        let (k, r) = (self.k, &r[..self.k * self.k]);
        let Slopes { effects, normals, factor, log_noise } = slopes;
        for a in 0..k {
            let along: f64 = sum!(c in 0..k => r[c * k + a] * effects[c]);
            self.moved[a] = noise * along - s[a];
            *log_noise += noise * along * s[a];
        }
        for a in 0..k {
            normals[a] = sum!(c in 0..a + 1 => self.inverse[a * k + c] * self.moved[c]);
            *log_noise -= self.mean[a] * normals[a];
        }
        // The derivative through Cholesky's factorisation (Murray, 2016), in whitened terms.
        for a in 0..k {
            for b in 0..=a {
                let moved = self.mean[a] + z[a];
                let entry = -moved * normals[b] - normals[a] * self.mean[b] - f64::from(a == b);
                (self.spare[a * k + b], self.spare[b * k + a]) = (entry, entry);
            }
        }
        for a in 0..k {
            for b in 0..k {
                self.lower[a * k + b] =
                    sum!(c in b..k => self.spare[a * k + c] * self.inverse[c * k + b]);
            }
        }
        for a in 0..k {
            for b in 0..k {
                self.spare[a * k + b] =
                    sum!(c in a..k => self.inverse[c * k + a] * self.lower[c * k + b]);
            }
        }
        for b in 0..k {
            let by_term: f64 = sum!(c in b..k => self.inverse[c * k + b] * normals[c]);
            for a in 0..k {
                let bent: f64 = sum!(c in 0..k => self.scaled[a * k + c] * self.spare[c * k + b]);
                factor[a * k + b] += bent + noise * effects[a] * s[b] + h[a] * by_term * over_noise;
            }
        }
        for a in 0..k {
            let along: f64 = sum!(c in 0..k => self.root[a * k + c] * normals[c]);
            effects[a] = along * over_noise;
        }
    }
}
