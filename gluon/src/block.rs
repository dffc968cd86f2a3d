use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;

use mxrs_autograd::internal::Call;
use mxrs_autograd::{DType, NDArray, Result};
use mxrs_base::{bail, ensure};

use crate::children::Children;
use crate::devices::Contexts;
use crate::hybrid::Hybrid;
use crate::init::Initializer;
use crate::loading::LoadOptions;
use crate::parameters::Parameters;
use crate::summary::Summary;

thread_local! {
    /// The address and type of the block whose default `forward_many` is calling its `forward`.
    static DELEGATING: Cell<Option<(usize, &'static str)>> = const { Cell::new(None) };
}

fn identity<B: ?Sized>(block: &B) -> (usize, &'static str) {
    (std::ptr::from_ref(block).addr(), std::any::type_name::<B>())
}

/// A layer or a network. Write [`forward`](Self::forward) or, for several inputs or outputs,
/// [`forward_many`](Self::forward_many), and list the fields with [`children!`](crate::children).
pub trait Block: Children + Send + Sync {
    /// Computes the output. The same code runs, is recorded and is hybridized.
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        // The two defaults would call each other for ever.
        let own = identity(self);
        ensure!(DELEGATING.take() != Some(own), "{} implements neither forward nor forward_many", own.1);
        let _call = Call::begin();
        only(self.forward_many(std::slice::from_ref(x))?)
    }

    /// [`forward`](Self::forward) for blocks with several inputs or outputs. See also [`expect_inputs`].
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let [x] = expect_inputs(inputs)?;
        DELEGATING.set(Some(identity(self)));
        let _call = Call::begin();
        Ok(vec![self.forward(x)?])
    }

    /// What an export calls the inputs. Otherwise one is `data`, and several are `data0`, `data1` and so on.
    fn input_names(&self) -> Option<&[String]> {
        None
    }

    /// Its own parameters and its children's.
    fn parameters(&self) -> Parameters {
        Parameters::of(self)
    }

    /// See [`Parameters::initialize`].
    fn initialize(&self, initializer: impl Initializer, contexts: impl Into<Contexts>) -> Result<()>
    where
        Self: Sized,
    {
        self.parameters().initialize(initializer, contexts)
    }

    /// See [`Parameters::reset_ctx`].
    fn reset_ctx(&self, contexts: impl Into<Contexts>) -> Result<()>
    where
        Self: Sized,
    {
        self.parameters().reset_ctx(contexts)
    }

    /// See [`Parameters::cast`].
    fn cast(&self, dtype: DType) -> Result<()> {
        self.parameters().cast(dtype)
    }

    /// Runs it on these inputs in predict mode, and lists its layers with their outputs and parameters.
    fn summary(&self, inputs: &[&NDArray]) -> Result<Summary> {
        Summary::of(&self.parameters(), inputs, &|inputs| self.forward_many(inputs))
    }

    /// See [`Parameters::save`].
    fn save_parameters(&self, path: impl AsRef<Path>) -> Result<()>
    where
        Self: Sized,
    {
        self.parameters().save(path)
    }

    /// See [`Parameters::load`].
    fn load_parameters(&self, path: impl AsRef<Path>, contexts: impl Into<Contexts>) -> Result<()>
    where
        Self: Sized,
    {
        self.parameters().load(path, contexts, LoadOptions::new())
    }

    /// Makes it run as a compiled plan, which is faster, takes less memory, and can be exported.
    fn hybridize(self) -> Hybrid<Self>
    where
        Self: Sized,
    {
        Hybrid::new(self)
    }
}

/// The inputs of a block that takes exactly `N`: `let [left, right] = expect_inputs(inputs)?;`
pub fn expect_inputs<const N: usize>(inputs: &[NDArray]) -> Result<&[NDArray; N]> {
    let needed = || if N == 1 { "one input".into() } else { format!("{N} inputs") };
    inputs.try_into().or_else(|_| bail!("the block takes {}, not {}", needed(), inputs.len()))
}

/// The output of a block that is expected to have one.
pub(crate) fn only(mut outputs: Vec<NDArray>) -> Result<NDArray> {
    match outputs.len() {
        1 => Ok(outputs.remove(0)),
        count => bail!("the block has {count} outputs; call forward_many"),
    }
}

impl<B: Block> Block for Hybrid<B> {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        self.call(inputs, |inputs| self.block().forward_many(inputs))
    }

    fn input_names(&self) -> Option<&[String]> {
        self.block().input_names()
    }
}

/// `None` gives its inputs, as a residual unit without a shortcut layer does.
impl<B: Block> Block for Option<B> {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        self.as_ref().map_or_else(|| Ok(inputs.to_vec()), |block| block.forward_many(inputs))
    }

    fn input_names(&self) -> Option<&[String]> {
        self.as_ref()?.input_names()
    }
}

macro_rules! through_pointer {
    ($($pointer:ident),*) => {$(
        impl<B: Block + ?Sized> Block for $pointer<B> {
            fn forward(&self, x: &NDArray) -> Result<NDArray> {
                let _call = Call::begin();
                (**self).forward(x)
            }

            fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
                let _call = Call::begin();
                (**self).forward_many(inputs)
            }

            fn input_names(&self) -> Option<&[String]> {
                (**self).input_names()
            }
        }
    )*};
}

through_pointer!(Box, Arc);
