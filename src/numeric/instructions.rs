//! The choice of instruction set, which `CREDIBLY_SIMD` may lower.

use std::sync::LazyLock;

use pulp::{Arch, WithSimd};

/// The best instruction set of this processor. It is for kernels such as the Gram matrix and the samplers' losses,
/// which do enough arithmetic on each value to gain from AVX-512.
#[inline]
pub fn widest() -> Arch {
    static CHOSEN: LazyLock<Arch> =
        LazyLock::new(|| match std::env::var("CREDIBLY_SIMD").as_deref() {
            Ok("scalar") => Arch::Scalar,
            Ok("avx2") => without_avx512(Arch::new()),
            _ => Arch::new(),
        });
    *CHOSEN
}

/// The instruction set of all other kernels, which may assume two or more vectors to a cache line.
#[inline]
pub fn arch() -> Narrow {
    Narrow(without_avx512(widest()))
}

#[inline]
fn without_avx512(arch: Arch) -> Arch {
    match arch {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(simd) => Arch::V3(*simd),
        other => other,
    }
}

pub struct Narrow(pub Arch);

impl Narrow {
    /// As [`Arch::dispatch`], which would also compile each kernel for AVX-512.
    #[inline(always)]
    pub fn dispatch<Op: WithSimd>(self, op: Op) -> Op::Output {
        #[cfg(target_arch = "x86_64")]
        return match self.0 {
            Arch::V3(simd) => pulp::Simd::vectorize(simd, op),
            _ => pulp::Simd::vectorize(pulp::Scalar, op),
        };
        #[cfg(not(target_arch = "x86_64"))]
        self.0.dispatch(op)
    }
}
