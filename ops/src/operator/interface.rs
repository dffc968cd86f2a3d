//! The trait, and the answers in which an operator names others.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use mxrs_base::Result;
use mxrs_base::epilogue::{Gating, PostOp};
use mxrs_base::geometry::Channels;
use mxrs_cpu::tensor::product::Products;
use mxrs_cuda::{Expression, Tensor, Work};
use mxrs_storage::{Shape, Spec, View};
use smallvec::SmallVec;

use super::ports::Ports;
use super::properties::Properties;
use crate::attributes::Attributes;
use crate::call::Call;
use crate::kernel::{
    Conv, ConvWeightGradient, Fused, Norm, NormGradient, Pool, Recurrence, Round, RoundedWeights, Scale, Select,
};

/// The shapes and data types of an operator's outputs.
pub type Specs = SmallVec<[Spec; 1]>;

/// One operator with its attributes set.
///
/// It either has a [`definition`](Self::definition), from which all the methods after that follow, or writes
/// [`infer`](Self::infer) and [`run`](Self::run) itself. As it stands, it does what it does in training.
pub trait Operator: Attributes + Any + fmt::Debug + Send + Sync {
    /// MXNet's name. Operators that no file holds have names that start with `_mxrs_`.
    fn name(&self) -> &'static str;

    /// Its inputs and outputs.
    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"])
    }

    /// What may be assumed of it.
    fn properties(&self) -> Properties {
        Properties::NONE
    }

    /// Refuses attributes that no inputs could make right.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The shapes of the inputs after the first, for when they are not given. Empty if they do not follow from the
    /// first's.
    fn weight_shapes(&self, _data: &Shape) -> Result<Vec<Shape>> {
        Ok(Vec::new())
    }

    /// What takes its place for some purpose, if that differs.
    fn variant(&self, _variant: Variant) -> Option<Op> {
        None
    }

    /// The operator with its shapes known, given the values of the input that they are
    /// [`decided_by`](Properties::decided_by).
    fn settled(&self, _values: View<'_>, _inputs: &[&Spec]) -> Result<Op> {
        mxrs_base::bail!("its shapes do not depend on values")
    }

    /// What it comes to for these inputs.
    fn definition(&self, _inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(if self.properties().is_reshape { Definition::View } else { Definition::Primitive })
    }

    /// The outputs. The attributes and the number of inputs have been checked.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        self.definition(inputs)?.infer(inputs)
    }

    /// Fills the outputs, from inputs that [`infer`](Self::infer) accepted.
    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        self.definition(&call.specs())?.run(call)
    }

    /// The gradient of each input, in other operators. `None`, or a short list, is a gradient that is zero.
    fn gradient(&self, rule: &mut Rule<'_>) -> Result<Slots> {
        self.definition(rule.inputs)?.gradient(rule)
    }

    /// Floating-point operations, for the operators that are bound by them.
    fn flops(&self, inputs: &[&Spec]) -> f64 {
        self.definition(inputs).map_or(0.0, |definition| definition.flops(inputs))
    }

    /// The first output as C++, if each element follows from those of the inputs that broadcast to it.
    fn expression(&self, inputs: &[&Spec]) -> Option<Expression> {
        self.definition(inputs).ok()?.expression(inputs)
    }

    /// What [`run`](Self::run) does, on a GPU. Without this, a definition or an expression, it runs through the host.
    fn gpu(&self, work: &mut Work, _inputs: &[Tensor], _outputs: &[Tensor]) -> Result<()> {
        work.go_by_definition()
    }

    /// What a plan may lay out, fold and fuse in its place.
    fn lower(&self, inputs: &[&Spec]) -> Option<Kernel> {
        self.definition(inputs).ok()?.lower(inputs)
    }
}

/// An operator with its attributes, cheap to clone. Make one from anything in [`op`](crate::op), or by name.
#[derive(Clone)]
pub struct Op(pub(crate) Arc<dyn Operator>);

impl<T: Operator> From<T> for Op {
    fn from(operator: T) -> Self {
        Self(Arc::new(operator))
    }
}

/// A purpose for which an operator may be another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Variant {
    /// What runs outside training.
    Inference,
    /// If that differs: one that a symbol file can hold, and that runs as in training in both modes.
    AlwaysTraining,
    /// For a loss head, whose last input is a label: the one that gives the same output without it.
    Unlabelled,
    /// What a symbol file holds, if MXNet cannot read it as it is. Further inputs become variables.
    ForFile,
    /// What MXNet's own programs get, which may count on a tolerance that hides faults elsewhere.
    Tolerant,
}

/// What an operator comes to, once its inputs are known.
pub enum Definition<'a> {
    /// Its own methods do the work.
    Primitive,
    /// The output has the first input's very bytes, so a plan need not copy them.
    View,
    /// Another operator does the work, on the same inputs.
    Other(Op),
    /// Steps in other operators. A plan takes them in its place, and can then fuse them.
    Recipe(&'a dyn Recipe),
}

impl<T: Into<Op>> From<T> for Definition<'_> {
    fn from(other: T) -> Self {
        Self::Other(other.into())
    }
}

/// Steps from an operator's inputs to its output. They may depend on the inputs' shapes and data types.
pub trait Recipe {
    /// Records the steps, and returns the output.
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot>;

    /// The same for an operator that may have further outputs. A plan keeps such a one as a single step.
    fn outputs(&self, g: &mut Rule<'_>) -> Result<SmallVec<[Slot; 3]>> {
        Ok(smallvec::smallvec![self.steps(g)?])
    }
}

/// What the passes of a plan know. They match on it and set its fields, and each struct is an operator again.
#[allow(clippy::large_enum_variant, reason = "it lives only while a pass looks at one step")]
pub enum Kernel {
    /// A convolution, its transpose or a dense layer.
    Conv(Conv),
    /// The gradient of that one's weights.
    ConvWeightGradient(ConvWeightGradient),
    /// A batch normalisation.
    Norm(Norm),
    /// Its gradient.
    NormGradient(NormGradient),
    /// A normalisation whose constants have been prepared.
    Scale(Scale),
    /// Pooling.
    Pool(Pool),
    /// It joins its inputs along this axis.
    Concat(usize),
    /// It sums or averages each of these channels.
    ChannelSum(Channels),
    /// What an epilogue can do too.
    Pointwise(PostOp),
    /// It gives one value throughout.
    Constant(f64),
    /// It multiplies by a number, and then adds one.
    Affine(f64, f64),
    /// The sum of two arrays whose shapes broadcast.
    Add,
    /// Their product.
    Multiply,
    /// It takes its second input's elements where the first's are not zero, and the third's elsewhere.
    Where,
    /// It copies some of its first input's elements.
    Select(Select),
    /// It adds its second input's rows to the rows of a table of zeros that its first input names.
    SpreadRows,
    /// Stacked recurrent layers.
    Rnn(Recurrence),
    /// A batch of matrix products.
    Products(Products),
    /// A plain softmax along the last axis, with this temperature. A second input has its lengths.
    Softmax(f64),
    /// What a layer on packed weights can do in the place of an epilogue.
    Gating(Gating),
    /// Its result can be stored as bytes.
    Round(Round),
    /// A layer can multiply by them as integers.
    Int8Weights(RoundedWeights),
    /// Element-wise operators that have become one, on a GPU.
    Fused(Fused),
    /// Any other operator on images that can have their channels last.
    Images(ChannelsLast),
}

/// An operator that gives NHWC in place of NCHW.
pub struct ChannelsLast {
    /// The operator.
    pub op: Op,
    /// How many of its first inputs it reads as NHWC. It reads the others as they were.
    pub images: usize,
    /// Whether it gains enough to be worth transposing those.
    pub is_faster: bool,
}

impl Kernel {
    /// [`Kernel::Images`] of an operator that is as fast in either layout.
    pub(crate) fn images(op: impl Into<Op>, images: usize) -> Self {
        Self::Images(ChannelsLast { op: op.into(), images, is_faster: false })
    }
}

/// A value that a rule can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// An input of the forward operator.
    Input(usize),
    /// One of its outputs.
    Output(usize),
    /// The gradient that arrives at one of its visible outputs.
    Head(usize),
    /// A result of the rule's own steps.
    Result(usize),
}

impl Slot {
    /// Its number, if it is a result of the rule's own steps.
    pub(crate) fn result(self) -> Option<usize> {
        if let Self::Result(index) = self { Some(index) } else { None }
    }
}

/// The gradient of each input.
pub type Slots = Vec<Option<Slot>>;

/// An operator on some values. A list of these is a gradient rule, a recipe, a plan and a GPU's routine.
#[derive(Clone, Debug)]
pub struct Step<Value, Origin = ()> {
    /// What it does.
    pub op: Op,
    /// What it takes.
    pub inputs: SmallVec<[Value; 3]>,
    /// What it gives, hidden outputs included.
    pub outputs: SmallVec<[Value; 3]>,
    /// What errors and profiles call it.
    pub origin: Origin,
}

impl<Value, Origin> Step<Value, Origin> {
    /// The inputs that it only reads, and those that it changes.
    pub fn split_inputs(&self) -> (&[Value], &[Value]) {
        self.inputs.split_at(self.inputs.len() - self.op.ports().updated_count)
    }
}

/// Records a gradient rule.
pub struct Rule<'a> {
    pub(crate) inputs: &'a [&'a Spec],
    pub(crate) outputs: &'a [&'a Spec],
    /// Whether each input's gradient is wanted. Empty if all are.
    pub(crate) wanted: &'a [bool],
    pub(crate) results: Vec<Spec>,
    pub(crate) steps: Vec<Step<Slot>>,
}

/// A recipe's steps for certain inputs. A plan takes them in the operator's place, and can then fuse them.
#[derive(Debug)]
pub struct Expansion {
    pub(crate) steps: Vec<Step<Slot>>,
    pub(crate) inputs: usize,
    pub(crate) result: usize,
}
