//! The forms that the cross-products take: whole, as a square root, or only their diagonal.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Root;
use crate::numeric::{Double, Triangle};

/// The most columns that the whole matrix may have, and the most rows of a [`Root`].
pub const MAX_SIDE: usize = 5000;

/// It dereferences to the whole matrix, which is empty in a [wide](Self::wide) form.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Gram {
    whole: Triangle<Double>,
    /// The reductions that travel between processes all give whole matrices.
    #[serde(skip)]
    wide: Option<Arc<Wide>>,
}

/// What stands in for a matrix that would be far larger.
#[derive(Debug)]
pub struct Wide {
    /// The diagonal.
    pub squares: Vec<f64>,
    /// Without one, the statistics are not sufficient.
    pub root: Option<Root>,
}

impl Gram {
    pub fn wide(&self) -> Option<&Wide> {
        self.wide.as_deref()
    }

    pub fn root(&self) -> Option<&Root> {
        self.wide()?.root.as_ref()
    }
}

impl From<Triangle<Double>> for Gram {
    fn from(whole: Triangle<Double>) -> Self {
        Self { whole, wide: None }
    }
}

impl From<Wide> for Gram {
    fn from(wide: Wide) -> Self {
        Self { whole: Triangle::zeros(0), wide: Some(Arc::new(wide)) }
    }
}

impl PartialEq for Gram {
    fn eq(&self, other: &Self) -> bool {
        let address = |gram: &Self| gram.wide.as_ref().map(Arc::as_ptr);
        self.whole == other.whole && address(self) == address(other)
    }
}

impl Deref for Gram {
    type Target = Triangle<Double>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.whole
    }
}

impl DerefMut for Gram {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.whole
    }
}
