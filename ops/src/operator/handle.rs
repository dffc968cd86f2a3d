//! What everything else asks of an [`Op`].

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use mxrs_base::{Result, ensure};
use mxrs_cuda::Expression;
use mxrs_storage::{Shape, Spec};

use super::interface::{Expansion, Kernel, Op, Operator, Specs, Variant};
use super::ports::Ports;
use super::properties::Properties;

impl From<&Op> for Op {
    fn from(op: &Op) -> Self {
        op.clone()
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Op {
    /// MXNet's name for the operator.
    pub fn name(&self) -> &'static str {
        self.0.name()
    }

    /// The operator as its own type, whose fields are its attributes: `op.downcast::<op::Pooling>()?.kernel`.
    pub fn downcast<T: Operator>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
    }

    /// Whether it has this type.
    pub fn is<T: Operator>(&self) -> bool {
        self.downcast::<T>().is_some()
    }

    /// The attributes as files spell them: those that are required or differ from MXNet's default.
    pub fn attributes(&self) -> Vec<(&'static str, String)> {
        self.0.attributes()
    }

    /// Its inputs and outputs.
    pub fn ports(&self) -> Ports<'_> {
        self.0.ports()
    }

    /// What may be assumed of it.
    pub fn properties(&self) -> Properties {
        self.0.properties()
    }

    /// Refuses attributes that no inputs could make right.
    pub fn check(&self) -> Result<()> {
        self.0.check()
    }

    /// The shapes of the inputs after the first. Empty if they do not follow from the first's.
    pub fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        self.0.weight_shapes(data)
    }

    /// Checks everything about the inputs, and gives every output, hidden ones included.
    pub fn outputs(&self, inputs: &[&Spec]) -> Result<Specs> {
        let checked = || {
            self.check()?;
            let (Ports { inputs: names, input_count: needed, .. }, given) = (self.ports(), inputs.len());
            ensure!(needed == given, "it takes {needed} inputs ({}), not {given}", names.join(", "));
            self.0.infer(inputs)
        };
        checked().map_err(|error| error.in_operator(self.name(), inputs))
    }

    /// The operator as it runs in training, or outside it.
    pub fn in_mode(&self, training: bool) -> Self {
        if training { self.clone() } else { self.variant(Variant::Inference).unwrap_or_else(|| self.clone()) }
    }

    /// The operator with the behaviour of one mode in both, if a symbol file can say that.
    pub fn in_mode_for_good(&self, training: bool) -> Option<Self> {
        match self.variant(Variant::Inference) {
            None => Some(self.clone()),
            Some(_) if training => self.variant(Variant::AlwaysTraining),
            predicting => predicting.filter(|_| !self.properties().is_opaque),
        }
    }

    /// What takes its place for some purpose, if that differs.
    pub fn variant(&self, variant: Variant) -> Option<Self> {
        self.0.variant(variant)
    }

    /// Whether running it does more than give outputs that follow from its inputs. A plan runs such an operator in
    /// every call, and in the program's order, even if nothing reads it.
    pub fn has_effects(&self) -> bool {
        let Properties { is_random, is_opaque, .. } = self.properties();
        is_random || is_opaque || self.ports().updated_count > 0
    }

    /// Whether the two are known to give the same outputs for the same inputs.
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.equals(&*other.0)
    }

    /// Whether the output has the first input's very bytes.
    pub fn is_view(&self, inputs: &[&Spec]) -> bool {
        self.0.definition(inputs).is_ok_and(|definition| definition.is_view(inputs))
    }

    /// The steps in other operators that it stands for, as most of MXNet 2.0's do.
    pub fn expansion(&self, inputs: &[&Spec]) -> Option<Expansion> {
        self.0.definition(inputs).ok()?.expansion(inputs)
    }

    /// Floating-point operations, for the operators that are bound by them.
    pub fn flops(&self, inputs: &[&Spec]) -> f64 {
        self.0.flops(inputs)
    }

    /// The first output as C++, if each element follows from those of the inputs that broadcast to it.
    pub fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        self.0.expression(inputs)
    }

    /// What a plan may lay out, fold and fuse in its place.
    pub fn lower(&self, inputs: &[&Spec]) -> Option<Kernel> {
        self.0.lower(inputs)
    }
}
