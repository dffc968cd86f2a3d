use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use mxrs_autograd::internal::{Call, Change};
use mxrs_autograd::{Context, DType, Error, GradReq, NDArray, Result};
use mxrs_base::{ensure, some_of};

use crate::children::{Children, Named, Visitor};
use crate::devices::{Contexts, conform, replicate};
use crate::init::{Initializer, Mixed};
use crate::parameter::Parameter;

/// A block's parameters by name, in the order in which it lists them.
#[derive(Clone, Debug, Default)]
pub struct Parameters {
    /// A tied parameter is here under each of its names.
    pub(crate) named: Vec<Named>,
}

pub(crate) fn about(name: &str, error: Error) -> Error {
    match error {
        Error::Invalid(reason) => Error::Invalid(format!("parameter {name:?}: {reason}")),
        other => other,
    }
}

impl Parameters {
    /// None yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// These and a block's, or one more parameter, under `name`. This is how one trainer takes several blocks.
    #[must_use]
    pub fn with(mut self, name: &str, block: &(impl Children + ?Sized)) -> Self {
        self.named.extend(Visitor::collect_under(name, block));
        self
    }

    /// Those of a block, or of anything else that lists its [`children!`](crate::children).
    pub fn of(block: &(impl Children + ?Sized)) -> Self {
        Self { named: Visitor::collect(block) }
    }

    /// Each parameter once, under its first name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Parameter)> {
        let mut seen = HashSet::new();
        let unique = self.named.iter().filter(move |named| seen.insert(named.parameter.id()));
        unique.map(|named| (named.name.as_str(), &named.parameter))
    }

    /// How many there are. A tied one counts once.
    pub fn len(&self) -> usize {
        self.iter().count()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.named.is_empty()
    }

    /// The parameter with a name such as `features.0.weight`.
    pub fn get(&self, name: &str) -> Result<&Parameter> {
        self.named.iter().find(|named| named.name == name).map(|named| &named.parameter).ok_or_else(|| {
            let known = some_of(self.named.iter().map(|named| &named.name));
            Error::Invalid(format!("there is no parameter {name:?} among {known}"))
        })
    }

    /// Those whose name is `wanted`.
    #[must_use]
    pub fn select(&self, wanted: impl Fn(&str) -> bool) -> Self {
        Self { named: self.named.iter().filter(|named| wanted(&named.name)).cloned().collect() }
    }

    /// Those whose name starts with a match of a regular expression, as in Gluon's `collect_params(".*bias")`.
    ///
    /// Gluon 1.x's names, such as `stage1_conv0_weight`, count too.
    pub fn matching(&self, pattern: &str) -> Result<Self> {
        let invalid = |error| Error::Invalid(format!("{pattern:?} is no regular expression: {error}"));
        let regex = regex_lite::Regex::new(pattern).map_err(invalid)?;
        let starts = |name: &str| regex.find(name).is_some_and(|found| found.start() == 0);
        Ok(Self { named: self.named.iter().filter(|it| starts(&it.name) || starts(&it.flat_name)).cloned().collect() })
    }

    /// Waits for the calls that use any of them, and keeps new ones back while the result lives.
    pub(crate) fn change(&self) -> Change {
        Parameter::change(self.named.iter().map(|named| &named.parameter))
    }

    fn try_each(&self, mut act: impl FnMut(&Parameter) -> Result<()>) -> Result<()> {
        self.iter().try_for_each(|(name, parameter)| act(parameter).map_err(|error| about(name, error)))
    }

    /// Initialises those that have no values yet: now if their shape is known, and otherwise in their first call.
    ///
    /// On several devices, each gets a replica of the same values.
    pub fn initialize(&self, initializer: impl Initializer, contexts: impl Into<Contexts>) -> Result<()> {
        let (initializer, contexts): (Arc<dyn Initializer>, _) = (Arc::new(initializer), Contexts::checked(contexts)?);
        self.try_each(|parameter| parameter.initialize(&initializer, &contexts))
    }

    /// Makes each pattern's initializer the own one of the parameters that it matches, biases included, and then does
    /// as [`initialize`](Self::initialize). A pattern that matches nothing is an error.
    pub fn initialize_mixed(&self, mixed: &Mixed, contexts: impl Into<Contexts>) -> Result<()> {
        let matched = |(pattern, initializer): &(String, Arc<dyn Initializer>)| {
            let matched = self.matching(pattern)?;
            ensure!(!matched.is_empty(), "no parameter's name matches {pattern:?}");
            Ok((matched, initializer.clone()))
        };
        for (matched, initializer) in mixed.choices.iter().map(matched).collect::<Result<Vec<_>>>()?.iter().rev() {
            matched.iter().for_each(|(_, parameter)| drop(parameter.clone().initializer(initializer.clone())));
        }
        self.initialize(mixed.otherwise.clone(), contexts)
    }

    /// Like [`initialize`](Self::initialize), but also for those that have values, as Gluon's `force_reinit`.
    pub fn reinitialize(&self, initializer: impl Initializer, contexts: impl Into<Contexts>) -> Result<()> {
        let (initializer, contexts): (Arc<dyn Initializer>, _) = (Arc::new(initializer), Contexts::checked(contexts)?);
        let _change = self.change();
        self.try_each(|parameter| parameter.reinitialize(&initializer, &contexts))
    }

    /// Moves them to other devices. If that fails, none has moved.
    pub fn reset_ctx(&self, contexts: impl Into<Contexts>) -> Result<()> {
        self.convert(Parameter::dtype, Some(&Contexts::checked(contexts)?))
    }

    /// Converts them to another floating-point type. In float16, BatchNorm's stay float32, as in MXNet.
    pub fn cast(&self, dtype: DType) -> Result<()> {
        ensure!(dtype.is_float(), "parameters can be cast to a floating-point type, not to {dtype}");
        self.convert(|parameter| parameter.dtype_in(dtype), None)
    }

    fn convert(&self, dtype: impl Fn(&Parameter) -> DType, contexts: Option<&[Context]>) -> Result<()> {
        let _change = self.change();
        let converted = |(_, parameter): (_, &Parameter)| {
            let (own, dtype) = (parameter.list_ctx(), dtype(parameter));
            let contexts = contexts.unwrap_or(&own);
            let changing = parameter.stored().filter(|array| array.dtype() != dtype || contexts != own);
            changing.map(|array| replicate(&conform(&array, dtype, array.context())?, contexts)).transpose()
        };
        let arrays: Vec<_> = self.iter().map(converted).collect::<Result<_>>()?;
        for ((_, parameter), replicas) in self.iter().zip(arrays) {
            match replicas {
                Some(replicas) => parameter.replace(replicas)?,
                None => parameter.redirect(dtype(parameter), contexts),
            }
        }
        Ok(())
    }

    /// Sets what a backward pass does with their gradients. [`GradReq::Null`] freezes them.
    pub fn set_grad_req(&self, grad_req: GradReq) -> Result<()> {
        self.try_each(|parameter| parameter.set_grad_req(grad_req))
    }

    /// Sets each one's [`lr_mult`](Parameter::lr_mult).
    pub fn set_lr_mult(&self, factor: f64) {
        self.iter().for_each(|(_, parameter)| parameter.set_lr_mult(factor));
    }

    /// Sets each one's [`wd_mult`](Parameter::wd_mult).
    pub fn set_wd_mult(&self, factor: f64) {
        self.iter().for_each(|(_, parameter)| parameter.set_wd_mult(factor));
    }

    /// Zeroes their gradients, as [`GradReq::Add`] needs between steps.
    pub fn zero_grad(&self) -> Result<()> {
        let has_gradient =
            |parameter: &Parameter| parameter.grad_req() != GradReq::Null && parameter.dtype().is_float();
        self.try_each(|parameter| {
            parameter
                .replicas()
                .iter()
                .filter(|_| has_gradient(parameter))
                .try_for_each(|array| array.grad()?.fill(0.0))
        })
    }

    /// Writes them as Gluon's `save_parameters` does. A failure leaves an older file whole.
    ///
    /// One that has no values, because its layer is never called, is written as an empty array.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let _call = Call::begin();
        // Before the first call a layer has only its bias, and a file of those would look like a model.
        let mut weights = self.named.iter().filter(|named| named.name.ends_with("weight")).peekable();
        let never_called = weights.peek().is_some() && weights.all(|named| named.parameter.stored().is_none());
        let has_values = self.named.is_empty() || self.named.iter().any(|named| named.parameter.stored().is_some());
        ensure!(
            has_values && !never_called,
            "the weights have no values yet; initialize the block and call it once before saving"
        );
        let empty = NDArray::from_slice::<f32>(&[], [0], Context::default())?;
        let arrays = self.named.iter().map(|named| (&named.name, named.parameter.stored().unwrap_or(empty.clone())));
        mxrs_autograd::save(path, &arrays.collect::<Vec<_>>())
    }
}
