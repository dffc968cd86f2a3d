use mxrs_base::geometry::Channels;
use mxrs_cpu::elementwise::map;
use mxrs_cpu::memory::Workspace;
use mxrs_cpu::softmax::Softmax as OnCpu;
use mxrs_cuda::kernels::softmax;

use crate::op::prelude::*;
use crate::op::{Cast, Unary};

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["log_softmax"], |unread| Softmax::parse(unread).map(Softmax::log));
    registry.add(&["softmax"], Softmax::parse);
    registry.add(&["SoftmaxActivation"], SoftmaxActivation::parse);
    registry.add(&["softmin"], |unread| Softmax::parse(unread).map(Softmax::min));
}

attributes! {
    /// `softmax`, `log_softmax` and `softmin`, along one axis.
    Softmax {
        optional {
            /// The default is the last.
            axis: isize = -1,
            /// Divides the input first.
            temperature: Option<f64> = None,
            /// The output's data type. The default is the input's.
            dtype: Option<DType> = None,
            /// Takes a second input, `length`, with how many elements of each softmax count. The others give zero.
            use_length: bool = false,
        }
        inner {
            /// Which of the three it is.
            pub form: SoftmaxForm,
        }
    }
}

/// The function of a [`Softmax`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SoftmaxForm {
    /// `softmax`
    #[default]
    Max,
    /// `log_softmax`
    Log,
    /// `softmin`
    Min,
}

impl Softmax {
    /// Makes it `log_softmax`.
    pub fn log(self) -> Self {
        Self { form: SoftmaxForm::Log, ..self }
    }

    /// Makes it `softmin`, the softmax of the negated input.
    pub fn min(self) -> Self {
        Self { form: SoftmaxForm::Min, ..self }
    }

    fn divisor(&self) -> f64 {
        self.temperature.unwrap_or(1.0) * if self.form == SoftmaxForm::Min { -1.0 } else { 1.0 }
    }

    /// Computes in the output's type.
    fn compute<T: Float>(&self, kernels: &dyn Kernels<T>, channels: Channels, mut call: Call<'_, '_>) -> Result<()> {
        let lengths = (call.inputs.len() > 1).then(|| call.counts(1));
        let (temperature, log) = (T::from_f64(self.divisor()), self.form == SoftmaxForm::Log);
        let softmax = OnCpu { channels, temperature, log, lengths: lengths.as_deref() };
        if call.dtype() == call.outputs[0].spec().dtype() {
            return kernels.softmax(call.context, &softmax, call.input(0), call.output());
        }
        let mut x = Workspace::new(call.context, call.shape(0).size())?;
        with_float!(call.dtype(), X => map(call.input::<X>(0), &mut x, X::convert));
        kernels.softmax(call.context, &softmax, &x, call.output())
    }
}

/// The plain softmax of the first input.
pub(super) fn run_softmax(call: Call<'_, '_>, channels: Channels) -> Result<()> {
    let call = Call { inputs: &call.inputs[..1], ..call };
    with_kernels!(call.dtype(), kernels => Softmax::new().compute(kernels, channels, call))
}

/// The same on a GPU.
pub(super) fn softmax_kernels(work: &mut Work, channels: Channels, x: &Tensor, y: &Tensor) -> Result<()> {
    softmax::Softmax { channels, temperature: 1.0, log: false, lengths: None }.compute(work, x, y);
    Ok(())
}

/// `y * (head - sum(head * y))`, for a softmax `y` over `axes`.
pub(super) fn softmax_gradient(g: &mut Rule<'_>, axes: std::ops::Range<usize>) -> Result<Slot> {
    let weighted = g.mul(Head(0), Output(0))?;
    let total = g.sum(weighted, axes)?;
    let excess = g.sub(Head(0), total)?;
    g.mul(Output(0), excess)
}

impl Operator for Softmax {
    fn name(&self) -> &'static str {
        match self.form {
            SoftmaxForm::Max => "softmax",
            SoftmaxForm::Log => "log_softmax",
            SoftmaxForm::Min => "softmin",
        }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(if self.use_length { &["data", "length"] } else { &["data"] })
    }

    fn properties(&self) -> Properties {
        Properties {
            weight_type: WeightType::Fixed(DType::I32),
            items: Items::ApartUnlessAlong(self.axis),
            ..Properties::NONE
        }
    }

    fn check(&self) -> Result<()> {
        ensure!(self.temperature != Some(0.0), "its temperature must not be zero");
        ensure!(!self.use_length || self.form == SoftmaxForm::Max, "only softmax has use_length");
        ensure!(self.dtype.is_none_or(DType::is_float), "its dtype must be a floating-point type");
        Ok(())
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        let axis = axis_of(self.axis, data)?;
        let lengths = if data.len() == 1 { [1].into() } else { [&data[..axis], &data[axis + 1..]].concat().into() };
        Ok(if self.use_length { vec![lengths] } else { Vec::new() })
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        output(inputs[0].shape(), self.dtype.unwrap_or(same_float(&inputs[..1])?))
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let channels = Channels::around(call.shape(0), axis_of(self.axis, call.shape(0))?);
        with_kernels!(call.outputs[0].spec().dtype(), kernels => self.compute(kernels, channels, call))
    }

    fn lower(&self, inputs: &[&Spec]) -> Option<Kernel> {
        let is_along_last = axis_of(self.axis, inputs[0].shape()).ok()? + 1 == inputs[0].shape().len();
        let is_plain = self.form != SoftmaxForm::Log && self.dtype.is_none();
        (is_along_last && is_plain).then(|| Kernel::Softmax(self.divisor()))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (channels, log) = (along(Some(self.axis), &inputs[0].shape())?, self.form == SoftmaxForm::Log);
        let kernel = softmax::Softmax { channels, temperature: self.divisor(), log, lengths: inputs.get(1) };
        kernel.compute(work, &inputs[0], &outputs[0]);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let axis = axis_of(self.axis, &g.shape(Input(0)))?;
        let gradient = if self.form == SoftmaxForm::Log {
            let (total, chances) = (g.sum(Head(0), [axis])?, g.apply(Unary::Exp, &[Output(0)])?);
            let shares = g.mul(chances, total)?;
            g.sub(Head(0), shares)?
        } else {
            softmax_gradient(g, axis..axis + 1)?
        };
        let (gradient, dtype) = (g.scale(gradient, self.divisor().recip())?, g.spec(Input(0)).dtype());
        Ok(vec![Some(if g.spec(gradient).dtype() == dtype {
            gradient
        } else {
            g.apply(Cast::new(dtype), &[gradient])?
        })])
    }
}

choice! {
    /// What a [`SoftmaxActivation`] normalises over.
    SoftmaxMode {
        /// The last axis.
        Instance = "instance",
        /// Axis 1.
        Channel = "channel",
    }
}

attributes! {
    /// `SoftmaxActivation`: the softmax of older models.
    SoftmaxActivation {
        optional {
            /// The default is instance.
            mode: SoftmaxMode = SoftmaxMode::Instance,
        }
    }
}

impl SoftmaxActivation {
    fn axes(&self, shape: &Shape) -> std::ops::Range<usize> {
        if self.mode == SoftmaxMode::Channel { 1..2 } else { shape.len() - 1..shape.len() }
    }
}

impl Operator for SoftmaxActivation {
    fn name(&self) -> &'static str {
        "SoftmaxActivation"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartInData, ..Properties::NONE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        axis_of(1, inputs[0].shape())?;
        same_float(inputs)?;
        like_first(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let channels = Channels::across(call.shape(0), self.axes(call.shape(0)));
        run_softmax(call, channels)
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let shape = inputs[0].shape();
        softmax_kernels(work, Channels::across(&shape, self.axes(&shape)), &inputs[0], &outputs[0])
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(softmax_gradient(g, self.axes(&g.shape(Input(0))))?)])
    }
}
