//! What an operator must say about itself, the handle through which everything else uses one, and the answers in
//! which an operator names others.

use std::any::Any;
use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

use mxrs_storage::{DType, Shape, Spec};
use smallvec::SmallVec;

use crate::attributes::Attributes;
use crate::call::Call;
use crate::cuda::{Expression, Tensor, Work};
use crate::error::Result;
use crate::rewrite::{Among, Prologue, Stage};
use crate::{bail, ensure};

/// The shapes and data types of an operator's outputs.
pub type Specs = SmallVec<[Spec; 1]>;

/// One operator with its attributes set.
///
/// As it stands, it does what it does in training. [`for_inference`](Self::for_inference) gives its other behaviour,
/// so nothing else needs to know the mode.
pub trait Operator: Attributes + Any + fmt::Debug + Send + Sync {
    /// MXNet's name. Operators that appear only in compiled plans have names that start with `_mxrs_`.
    fn name(&self) -> &'static str;

    /// MXNet's names for the inputs, from which missing weights are named.
    fn input_names(&self) -> &[&'static str] {
        &["data"]
    }

    /// How many inputs it takes.
    fn input_count(&self) -> usize {
        self.input_names().len()
    }

    /// How many of the last inputs are auxiliary states.
    fn state_count(&self) -> usize {
        0
    }

    /// How many of the last inputs it changes. [`run`](Self::run) gets those after the outputs.
    fn updated_count(&self) -> usize {
        0
    }

    /// The outputs that users see. [`infer`](Self::infer) may add more, for the gradient's sake.
    fn output_names(&self) -> &[&'static str] {
        &["output"]
    }

    /// How many outputs users see. An operator with any number of them gives this, and no names.
    fn output_count(&self) -> usize {
        self.output_names().len()
    }

    /// MXNet's name for one of the outputs that users see.
    fn output_name(&self, index: usize) -> String {
        let named = self.output_names().get(index).filter(|_| self.output_names().len() == self.output_count());
        named.map_or_else(|| format!("output{index}"), |name| name.to_string())
    }

    /// For a loss head, whose last input is a label: the operator that gives the same output without it.
    fn unlabelled(&self) -> Option<Op> {
        None
    }

    /// What a symbol file holds in its place, if MXNet cannot read it as it is. Further inputs become variables.
    fn for_file(&self) -> Option<Op> {
        None
    }

    /// The steps in other operators that it stands for, as most of MXNet 2.0's do. Their lengths are those of `inputs`.
    fn expansion(&self, _inputs: &[&Spec]) -> Option<Expansion> {
        None
    }

    /// Whether each element of the output depends only on the same element of inputs of the same shape.
    fn is_elementwise(&self) -> bool {
        false
    }

    /// Whether it only changes the shape. Users then get a view, through which they can write.
    fn is_reshape(&self) -> bool {
        false
    }

    /// Whether the output has the first input's very bytes, so that a plan need not copy them.
    fn is_view(&self, _inputs: &[&Spec]) -> bool {
        self.is_reshape()
    }

    /// Whether [`run`](Self::run) reads its random stream.
    fn is_random(&self) -> bool {
        false
    }

    /// Whether it runs a user's code, which may give other outputs for the same inputs, and may act on the world.
    fn is_opaque(&self) -> bool {
        false
    }

    /// Whether [`run`](Self::run) takes f16 as it is. Otherwise it gets and gives f32 in its place.
    fn takes_f16(&self) -> bool {
        false
    }

    /// Refuses attributes that no inputs could make right.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// The shapes of the inputs after the first, for when they are not given. Empty if they do not follow from the first's.
    fn weight_shapes(&self, _data: &Shape) -> Result<Vec<Shape>> {
        Ok(Vec::new())
    }

    /// The data type that the inputs after the first have unless they are given one.
    fn weight_dtype(&self, data: DType) -> DType {
        data
    }

    /// The outputs. The attributes and the number of inputs have been checked.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs>;

    /// Fills the outputs, from inputs that [`infer`](Self::infer) accepted.
    fn run(&self, call: Call<'_, '_>) -> Result<()>;

    /// The first output as C++, if each element follows from those of the inputs that broadcast to it.
    fn expression(&self, _inputs: &[&Spec]) -> Option<Expression> {
        None
    }

    /// What [`run`](Self::run) does, on a GPU. A view, an expression and an expansion need nothing more. Any other
    /// operator without this runs through the host. To use another operator's kernels, call `Work::include`.
    fn kernels(&self, work: &mut Work, _inputs: &[Tensor], _outputs: &[Tensor]) -> Result<()> {
        work.go_by_definition()
    }

    /// The gradient of each input, in other operators. `None`, or a short list, is a gradient that is zero.
    fn gradient(&self, _rule: &mut Rule<'_>) -> Result<Slots> {
        bail!("it has no gradient")
    }

    /// What runs in its place outside training, if that differs.
    fn for_inference(&self) -> Option<Op> {
        None
    }

    /// If it differs outside training: one that a symbol file can hold, and that never does.
    fn always_training(&self) -> Option<Op> {
        None
    }

    /// Floating-point operations, for the operators that are bound by them.
    fn flops(&self, _inputs: &[&Spec]) -> f64 {
        0.0
    }

    /// Whether it is linear, and does the same to each pixel of channels-first images by itself.
    fn mixes_only_channels(&self) -> bool {
        false
    }

    /// Whether it is linear, and does the same to each channel of channels-first images by itself.
    fn mixes_only_pixels(&self) -> bool {
        false
    }

    /// If all that its stride does is skip pixels of channels-first images: the operator without it, and the stride.
    fn without_stride(&self) -> Option<(Op, [usize; 2])> {
        None
    }

    /// How it would give only the pixels at a stride of its channels-first output.
    fn thinned(&self, inputs: &[&Spec], _stride: [usize; 2]) -> Option<Thinned> {
        let float_images = inputs.iter().all(|input| input.shape().len() == 4 && input.dtype().is_float());
        (self.is_elementwise() && !self.is_random() && float_images).then_some(Thinned::Inputs)
    }

    /// The same operator with a channels-last output. `arriving` says whether an input is already stored so.
    fn channels_last(&self, _inputs: &[&Spec], _arriving: bool) -> Option<ChannelsLast> {
        None
    }

    /// The same operator without the bias that is its last input, and the output's axis that the bias runs along.
    fn without_bias(&self, _inputs: &[&Spec]) -> Option<(Op, usize)> {
        None
    }

    /// What it would be as the last stage of the operator before it.
    fn as_stage(&self, _inputs: &[&Spec]) -> Option<Stage> {
        None
    }

    /// The same operator with one more stage. An addend becomes the last input that is not a state.
    ///
    /// If it is to be `differentiable`, it refuses a stage that it has no gradient with.
    fn with_stage(&self, _stage: Stage, _differentiable: bool) -> Option<Op> {
        None
    }

    /// The operator as two: one that prepares its weights once, and one that uses them.
    ///
    /// With `norm`, the operator that reads its output, the pair stands for both.
    fn prepacked(&self, _inputs: &[&Spec], _norm: Option<&Op>) -> Option<Prepacked> {
        None
    }

    /// What it would be as the first stage of the operators after it.
    ///
    /// The stage's constants are its second input, or else the first output of an operator that takes its place.
    fn as_prologue(&self, _inputs: &[&Spec]) -> Option<(Prologue, Option<Op>)> {
        None
    }

    /// The same operator with a first stage, whose constants become its last input.
    fn with_prologue(&self, _prologue: Prologue) -> Option<Op> {
        None
    }

    /// The same operator for an input that comes straight from `producer`, if that is less work. It takes no inputs.
    fn knowing(&self, _producer: &Op, _inputs: &[&Spec]) -> Option<Op> {
        None
    }

    /// The same operator without one of its inputs, which it finds in its output and overwrites; and which one.
    fn overwriting(&self) -> Option<(Op, usize)> {
        None
    }

    /// Whether it only joins its inputs along their last axis.
    fn joins_channels(&self, _inputs: &[&Spec]) -> bool {
        false
    }

    /// The same operator with wider images as its output, of which it writes only its own channels.
    fn writing_among(&self, _place: Among) -> Option<Op> {
        None
    }

    /// The same operator with wider images as its first input, of which it reads only its own channels.
    fn reading_among(&self, _place: Among) -> Option<Op> {
        None
    }

    /// The same operator for only some rows of one image of its output.
    fn banded(&self, _inputs: &[&Spec], _rows: &Range<usize>) -> Option<Banded> {
        None
    }
}

/// An operator with its attributes, cheap to clone. Make one from anything in [`op`](crate::op), or by name.
#[derive(Clone)]
pub struct Op(Arc<dyn Operator>);

impl<T: Operator> From<T> for Op {
    fn from(operator: T) -> Self {
        Self(Arc::new(operator))
    }
}

impl From<&Op> for Op {
    fn from(op: &Op) -> Self {
        op.clone()
    }
}

#[doc(hidden)]
impl Deref for Op {
    type Target = dyn Operator;

    fn deref(&self) -> &Self::Target {
        &*self.0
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

    /// The operator as it runs in training, or outside it.
    pub fn in_mode(&self, training: bool) -> Self {
        if training { self.clone() } else { self.for_inference().unwrap_or_else(|| self.clone()) }
    }

    /// The operator with the behaviour of one mode in both, if a symbol file can say that.
    #[doc(hidden)]
    pub fn in_mode_for_good(&self, training: bool) -> Option<Self> {
        match self.for_inference() {
            None => Some(self.clone()),
            Some(_) if training => self.always_training(),
            predicting => predicting.filter(|_| !self.is_opaque()),
        }
    }

    /// Whether running it does more than give outputs that follow from its inputs. A plan runs such an operator in
    /// every call, and in the program's order, even if nothing reads it.
    #[doc(hidden)]
    pub fn has_effects(&self) -> bool {
        self.is_random() || self.updated_count() > 0 || self.is_opaque()
    }

    /// Checks everything about the inputs, and gives every output, hidden ones included.
    #[doc(hidden)]
    pub fn outputs(&self, inputs: &[&Spec]) -> Result<Specs> {
        let checked = || {
            self.check()?;
            let (needed, given) = (self.input_count(), inputs.len());
            ensure!(needed == given, "it takes {needed} inputs ({}), not {given}", self.input_names().join(", "));
            self.infer(inputs)
        };
        checked().map_err(|error| error.in_operator(self.name(), inputs))
    }

    /// Whether the two are known to give the same outputs for the same inputs.
    #[doc(hidden)]
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.equals(&*other.0)
    }

    pub(crate) fn downcast<T: Operator>(&self) -> Option<&T> {
        (&*self.0 as &dyn Any).downcast_ref()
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

/// The gradient of each input.
pub type Slots = Vec<Option<Slot>>;

#[derive(Clone, Debug)]
pub(crate) struct Step {
    pub(crate) op: Op,
    pub(crate) operands: SmallVec<[Slot; 3]>,
    pub(crate) results: Range<usize>,
}

/// Records a gradient rule.
pub struct Rule<'a> {
    pub(crate) inputs: &'a [&'a Spec],
    pub(crate) outputs: &'a [&'a Spec],
    pub(crate) results: Vec<Spec>,
    pub(crate) steps: Vec<Step>,
}

/// A recipe's steps for certain inputs. A plan takes them in the operator's place, and can then fuse them.
#[derive(Debug)]
pub struct Expansion {
    pub(crate) steps: Vec<Step>,
    pub(crate) inputs: usize,
    pub(crate) result: usize,
}

/// An operator that writes NHWC.
pub struct ChannelsLast {
    /// The operator.
    pub op: Op,
    /// How many of its first inputs it reads as NHWC. It reads the others as they were.
    pub images: usize,
}

/// An operator in two halves.
pub struct Prepacked {
    /// Reads every input but the first, and then those of the folded normalisation.
    pub pack: Op,
    /// Reads the first input, and then the outputs of `pack`.
    pub run: Op,
    /// Whether the operator as it is packs a part of its weights at a time, and so needs less memory for one pass.
    pub is_leaner_whole: bool,
}

/// An operator that computes some rows of one channels-last image.
pub struct Banded {
    /// The operator. Its further images, such as a residual, have the rows of its output.
    pub op: Op,
    /// The rows of the first input that it takes.
    pub reads: Range<usize>,
    /// Whether that input has its channels first.
    pub planar: bool,
}

/// How an operator gives only every so many rows and columns of its output.
pub enum Thinned {
    /// It is given only those of its images, as each pixel depends on that pixel alone.
    Inputs,
    /// This takes its place.
    Strided(Op),
}
