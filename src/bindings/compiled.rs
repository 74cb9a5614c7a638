//! Calls a user's C function, which needs no GIL.

use std::ffi::{c_int, c_long, c_void};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

/// The function and the user data of a `scipy.LowLevelCallable`.
pub struct Compiled {
    function: *mut c_void,
    data: Option<*mut c_void>,
    gradient: bool,
    _owner: Py<PyCapsule>,
}

// SAFETY: the pointers are only passed to the user's function, which is documented to be called
// from several threads unless `threads=1`. The capsule that keeps them alive is itself shareable.
unsafe impl Sync for Compiled {}

impl Compiled {
    pub fn new(capsule: &Bound<'_, PyCapsule>, gradient: bool) -> PyResult<Self> {
        // SAFETY: the name is read while the capsule is borrowed, and no Python code runs between.
        let name = capsule.name()?.map(|name| unsafe { name.as_cstr() }.to_owned());
        let mut signature = name.as_deref().unwrap_or_default().to_string_lossy().into_owned();
        // Where the two are one type, as on Windows, ctypes calls `int` by the name of `long`.
        if size_of::<c_long>() == size_of::<c_int>() {
            signature = signature.replace("(long,", "(int,");
        }
        let has_data = match (signature.as_str(), gradient) {
            ("double (int, double *)", false) | ("void (int, double *, double *)", true) => false,
            ("double (int, double *, void *)", false)
            | ("void (int, double *, double *, void *)", true) => true,
            _ => return Err(PyValueError::new_err("no such signature")),
        };
        let function = capsule.pointer_checked(name.as_deref())?.as_ptr();
        let data = has_data.then_some(capsule.context()?);
        Ok(Self { function, data, gradient, _owner: capsule.clone().unbind() })
    }

    /// The one value, or the gradient. The function gets a copy of the point, as it may write to it.
    pub fn call(&self, point: &[f64]) -> Vec<f64> {
        use std::mem::transmute;
        type Address = *mut c_void;
        type Value = unsafe extern "C" fn(c_int, *mut f64) -> f64;
        type ValueWithData = unsafe extern "C" fn(c_int, *mut f64, Address) -> f64;
        type Gradient = unsafe extern "C" fn(c_int, *mut f64, *mut f64);
        type GradientWithData = unsafe extern "C" fn(c_int, *mut f64, *mut f64, Address);

        let (mut point, mut output) =
            (point.to_vec(), vec![0.0; if self.gradient { point.len() } else { 1 }]);
        let (count, x, out) = (point.len() as c_int, point.as_mut_ptr(), output.as_mut_ptr());
        // SAFETY: by SciPy's convention the capsule's name is the function's signature, and `new`
        // has matched it with the type used here. Both buffers hold all that it may address.
        unsafe {
            match (self.gradient, self.data) {
                (false, None) => *out = transmute::<Address, Value>(self.function)(count, x),
                (false, Some(data)) => {
                    *out = transmute::<Address, ValueWithData>(self.function)(count, x, data)
                }
                (true, None) => transmute::<Address, Gradient>(self.function)(count, x, out),
                (true, Some(data)) => {
                    transmute::<Address, GradientWithData>(self.function)(count, x, out, data)
                }
            }
        }
        output
    }
}
