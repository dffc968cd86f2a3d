use std::fmt;
use std::sync::{Arc, Mutex};

use mxrs_autograd::internal::{Change, Variable, untraced};
use mxrs_autograd::{Context, DType, Error, GradReq, NDArray, Result, Shape};
use mxrs_base::ensure;
use mxrs_engine::fork::lock;

use crate::devices::{replicate, take_over};
use crate::init::Initializer;

/// A weight or a state of a block. Clones are the same parameter, which is how weights are tied.
///
/// It has a replica on each of its devices. The first is the one that is saved, and a trainer keeps the others like it.
#[derive(Clone)]
pub struct Parameter {
    variable: Variable,
    settings: Arc<Mutex<Settings>>,
}

struct Settings {
    /// A length of 0 is not known yet. `None` if not even the number of axes is.
    shape: Option<Shape>,
    dtype: DType,
    grad_req: GradReq,
    /// A state, such as a moving mean, never has a gradient.
    is_state: bool,
    /// Stays in f32 when the network is cast to f16 or bf16.
    keeps_precision: bool,
    has_sparse_grad: bool,
    lr_mult: f64,
    wd_mult: f64,
    own_initializer: Option<Arc<dyn Initializer>>,
    /// What `initialize` asked for, until the shape is known.
    deferred: Option<(Arc<dyn Initializer>, Vec<Context>)>,
}

impl Settings {
    fn known_shape(&self) -> Option<Shape> {
        self.shape.clone().filter(|shape| !shape.contains(&0))
    }

    fn check_shape(&self, shape: &Shape) -> Result<()> {
        let Some(own) = &self.shape else { return Ok(()) };
        let fits = own.len() == shape.len() && own.iter().zip(shape.iter()).all(|(own, len)| *own == 0 || own == len);
        ensure!(fits, "a parameter of shape {own} cannot take shape {shape}");
        Ok(())
    }

    fn store(&mut self, variable: &Variable, replicas: Vec<NDArray>) -> Result<()> {
        for array in &replicas {
            array.attach_grad(if array.dtype().is_float() { self.grad_req } else { GradReq::Null })?;
            (self.shape, self.dtype, self.deferred) = (Some(array.shape().clone()), array.dtype(), None);
        }
        variable.set(replicas);
        Ok(())
    }

    fn finish_deferred(&mut self, variable: &Variable, shape: &Shape) -> Result<()> {
        let Some((initializer, contexts)) = self.deferred.clone() else { return Ok(()) };
        self.check_shape(shape)?;
        let context = contexts[0];
        let array = initializer.initialize(shape, self.dtype, context)?;
        let fits = array.shape() == shape && array.dtype() == self.dtype && array.context() == context;
        ensure!(fits, "an initializer gave {array:?} for a parameter of {} {shape} on {context}", self.dtype);
        let values = array.array()?.clone();
        drop(array);
        self.store(variable, take_over(values, self.dtype, &contexts)?)
    }
}

impl Parameter {
    /// A float32 parameter. A length of 0 in its shape is settled by [`data_for`](Self::data_for) or by loading.
    pub fn new(shape: impl Into<Shape>) -> Self {
        Self::with_shape(Some(shape.into()))
    }

    pub(crate) fn with_shape(shape: Option<Shape>) -> Self {
        let settings = Settings {
            shape,
            dtype: DType::F32,
            grad_req: GradReq::Write,
            is_state: false,
            keeps_precision: false,
            has_sparse_grad: false,
            lr_mult: 1.0,
            wd_mult: 1.0,
            own_initializer: None,
            deferred: None,
        };
        Self { variable: Variable::new(), settings: Arc::new(Mutex::new(settings)) }
    }

    /// Gives it an initializer of its own, which goes before the one for the whole network.
    #[must_use]
    pub fn initializer(self, initializer: impl Initializer) -> Self {
        lock(&self.settings).own_initializer = Some(Arc::new(initializer));
        self
    }

    /// Makes it a state, which is saved with the weights but never has a gradient.
    #[must_use]
    pub fn state(self) -> Self {
        let mut settings = lock(&self.settings);
        (settings.is_state, settings.grad_req) = (true, GradReq::Null);
        drop(settings);
        self
    }

    pub(crate) fn keeping_precision(self) -> Self {
        lock(&self.settings).keeps_precision = true;
        self
    }

    /// Settles one length of a parameter that has no array yet.
    pub(crate) fn declare_length(&self, axis: usize, len: usize) {
        if let Some(shape) = lock(&self.settings).shape.as_mut().filter(|_| self.replicas().is_empty()) {
            shape[axis] = len;
        }
    }

    /// The array on its first device. Writing to it changes the parameter there.
    pub fn data(&self) -> Result<NDArray> {
        self.variable.get().ok_or_else(|| self.without_values())
    }

    /// The array on one of its devices. A block's `forward` asks for the one on its input's.
    pub fn data_on(&self, context: Context) -> Result<NDArray> {
        self.variable.get_on(context).ok_or_else(|| match self.stored() {
            None => self.without_values(),
            Some(_) => Error::Invalid(format!(
                "a parameter on {} is used on {context}; move the input with as_in_context, or the block with reset_ctx",
                self.devices()
            )),
        })
    }

    /// Like [`data_on`](Self::data_on). If its initialisation was waiting for a shape, it happens now, with this one.
    pub fn data_for(&self, shape: impl Into<Shape>, context: Context) -> Result<NDArray> {
        if let Some(array) = self.variable.get_on(context) {
            return Ok(array);
        }
        let finish = || lock(&self.settings).finish_deferred(&self.variable, &shape.into());
        untraced(|| mxrs_base::random::for_weights(finish))?;
        self.data_on(context)
    }

    /// The array on each of its devices.
    pub fn list_data(&self) -> Result<Vec<NDArray>> {
        self.hold();
        Some(self.replicas()).filter(|replicas| !replicas.is_empty()).ok_or_else(|| self.without_values())
    }

    fn without_values(&self) -> Error {
        Error::Invalid(match lock(&self.settings).deferred {
            Some(_) => "a parameter gets its shape from the first call of its block, which has not happened".into(),
            None => "a parameter has no values yet; call initialize or load_parameters first".into(),
        })
    }

    /// The gradient that the last backward pass left on its first device, where a trainer also puts the sum.
    pub fn grad(&self) -> Result<NDArray> {
        self.check_learns()?;
        self.data()?.grad()
    }

    /// The gradient on each of its devices.
    pub fn list_grad(&self) -> Result<Vec<NDArray>> {
        self.check_learns()?;
        self.list_data()?.iter().map(NDArray::grad).collect()
    }

    fn check_learns(&self) -> Result<()> {
        ensure!(self.grad_req() != GradReq::Null, "a parameter that is frozen, or is a state, has no gradient");
        Ok(())
    }

    /// Takes a copy of `array` as its values, on the devices where it is, or else on the array's.
    pub fn set_data(&self, array: &NDArray) -> Result<()> {
        let _change = Self::change([self]);
        self.check_shape(array.shape())?;
        if self.stored().is_some() {
            return untraced(|| self.replicas().iter().try_for_each(|own| own.assign(array)));
        }
        let contexts = Some(self.list_ctx()).filter(|contexts| !contexts.is_empty()).unwrap_or(vec![array.context()]);
        self.replace(replicate(&array.array()?.copy_to(contexts[0])?.into(), &contexts)?)
    }

    /// The shape, once all of it is known.
    pub fn shape(&self) -> Option<Shape> {
        lock(&self.settings).known_shape()
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        lock(&self.settings).dtype
    }

    /// The first of [`list_ctx`](Self::list_ctx).
    pub fn context(&self) -> Option<Context> {
        self.list_ctx().first().copied()
    }

    /// The devices that it is on, or will be on after its block's first call.
    pub fn list_ctx(&self) -> Vec<Context> {
        let settings = lock(&self.settings);
        match (self.replicas(), &settings.deferred) {
            (replicas, Some((_, contexts))) if replicas.is_empty() => contexts.clone(),
            (replicas, _) => replicas.iter().map(NDArray::context).collect(),
        }
    }

    fn devices(&self) -> String {
        self.list_ctx().iter().map(Context::to_string).collect::<Vec<_>>().join(" and ")
    }

    /// What a backward pass does with its gradient.
    pub fn grad_req(&self) -> GradReq {
        lock(&self.settings).grad_req
    }

    /// [`GradReq::Null`] freezes it. A state stays without a gradient.
    pub fn set_grad_req(&self, grad_req: GradReq) -> Result<()> {
        let mut settings = lock(&self.settings);
        if settings.is_state || settings.grad_req == grad_req {
            return Ok(());
        }
        settings.grad_req = grad_req;
        untraced(|| settings.store(&self.variable, self.replicas()))
    }

    /// Whether an optimizer leaves alone the rows whose gradient is zero.
    pub fn has_sparse_grad(&self) -> bool {
        lock(&self.settings).has_sparse_grad
    }

    /// Has the built-in optimizers leave alone the rows whose gradient is zero, and those rows' states, so that a step
    /// costs only the rows that were looked up. Those others then get no decay and no momentum, as with Gluon's
    /// `sparse_grad`. LAMB and LARS take the weight whole in any case.
    pub fn set_sparse_grad(&self, is_sparse: bool) {
        lock(&self.settings).has_sparse_grad = is_sparse;
    }

    /// What the trainer's learning rate is multiplied by for this parameter.
    pub fn lr_mult(&self) -> f64 {
        lock(&self.settings).lr_mult
    }

    /// Sets [`lr_mult`](Self::lr_mult).
    pub fn set_lr_mult(&self, factor: f64) {
        lock(&self.settings).lr_mult = factor;
    }

    /// What the trainer's weight decay is multiplied by for this parameter.
    pub fn wd_mult(&self) -> f64 {
        lock(&self.settings).wd_mult
    }

    /// Sets [`wd_mult`](Self::wd_mult).
    pub fn set_wd_mult(&self, factor: f64) {
        lock(&self.settings).wd_mult = factor;
    }

    pub(crate) fn id(&self) -> usize {
        self.variable.id()
    }

    /// Waits for the calls that use any of these, and keeps new ones back while the result lives.
    pub(crate) fn change<'a>(parameters: impl IntoIterator<Item = &'a Self>) -> Change {
        Variable::change(parameters.into_iter().map(|parameter| &parameter.variable))
    }

    /// Keeps other threads from changing it until the end of this thread's call.
    pub(crate) fn hold(&self) {
        self.variable.hold();
    }

    pub(crate) fn is_state(&self) -> bool {
        lock(&self.settings).is_state
    }

    /// The arrays themselves, even during a trace. There are none before it has values.
    pub(crate) fn replicas(&self) -> Vec<NDArray> {
        self.variable.replicas()
    }

    /// The first of the [`replicas`](Self::replicas).
    pub(crate) fn stored(&self) -> Option<NDArray> {
        self.variable.stored()
    }

    pub(crate) fn check_shape(&self, shape: &Shape) -> Result<()> {
        lock(&self.settings).check_shape(shape)
    }

    /// Takes the arrays themselves, which must be no other parameter's.
    pub(crate) fn replace(&self, replicas: Vec<NDArray>) -> Result<()> {
        untraced(|| lock(&self.settings).store(&self.variable, replicas))
    }

    pub(crate) fn initialize(&self, fallback: &Arc<dyn Initializer>, contexts: &[Context]) -> Result<()> {
        if self.stored().is_some() { Ok(()) } else { self.reinitialize(fallback, contexts) }
    }

    pub(crate) fn reinitialize(&self, fallback: &Arc<dyn Initializer>, contexts: &[Context]) -> Result<()> {
        let mut settings = lock(&self.settings);
        settings.deferred = Some((settings.own_initializer.as_ref().unwrap_or(fallback).clone(), contexts.into()));
        settings.known_shape().map_or(Ok(()), |shape| untraced(|| settings.finish_deferred(&self.variable, &shape)))
    }

    /// The data type that it has in a network of `dtype`.
    pub(crate) fn dtype_in(&self, dtype: DType) -> DType {
        let settings = lock(&self.settings);
        match dtype {
            _ if !settings.dtype.is_float() => settings.dtype,
            _ if settings.keeps_precision => dtype.widened(),
            _ => dtype,
        }
    }

    /// Says where and how a parameter without an array will be initialised.
    pub(crate) fn redirect(&self, dtype: DType, contexts: Option<&[Context]>) {
        let mut settings = lock(&self.settings);
        settings.dtype = dtype;
        if let (Some((_, pending)), Some(contexts)) = (&mut settings.deferred, contexts) {
            *pending = contexts.into();
        }
    }
}

impl fmt::Debug for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stored() {
            Some(array) => write!(f, "Parameter({} on {})", array.spec(), self.devices()),
            None => write!(f, "Parameter(uninitialised)"),
        }
    }
}
