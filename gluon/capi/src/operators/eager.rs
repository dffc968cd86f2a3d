//! An operator that is a function of arrays, on the calling thread.

use mxrs_autograd::NDArray;
use mxrs_base::Result;
use mxrs_ops::Array;
use mxrs_storage::Context;

pub struct Call<'a> {
    pub context: Context,
    pub inputs: &'a [NDArray],
    /// The arrays that the results will be written to, if the caller has named any. It may write to them itself.
    pub targets: &'a [Array],
}

type Run = dyn Fn(&Call<'_>) -> Result<Vec<NDArray>> + Send + Sync;

pub struct Eager {
    pub inputs: usize,
    pub outputs: usize,
    /// Its first output has the shape of its first input less so many last axes. Otherwise inference knows nothing.
    pub dropped_axes: Option<usize>,
    pub run: Box<Run>,
}

impl Eager {
    pub fn new(
        inputs: usize,
        outputs: usize,
        run: impl Fn(&Call<'_>) -> Result<Vec<NDArray>> + Send + Sync + 'static,
    ) -> Self {
        Self { inputs, outputs, dropped_axes: None, run: Box::new(run) }
    }

    /// With one output.
    pub fn giving(inputs: usize, run: impl Fn(&Call<'_>) -> Result<NDArray> + Send + Sync + 'static) -> Self {
        Self::new(inputs, 1, move |call| Ok(vec![run(call)?]))
    }

    pub fn keeping_shape(self) -> Self {
        Self { dropped_axes: Some(0), ..self }
    }
}
