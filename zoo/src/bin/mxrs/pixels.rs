//! How a model wants its pixels scaled, which no symbol file says.

use std::collections::BTreeMap;

use clap::ValueEnum;
use mxrs_gluon::autograd::Op;
use mxrs_gluon::graph::op::{Arithmetic, NumpyFunction};
use mxrs_gluon::graph::{Array, Checkpoint};
use mxrs_gluon::prelude::*;
use mxrs_zoo::Preprocessing;

/// The usual choices.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Pixels {
    /// 0 to 1, less ImageNet's mean and over its deviation, as for Gluon's and GluonCV's classifiers
    Imagenet,
    /// 0 to 255, as for the ResNets of MXNet's Module API and for InsightFace
    Raw,
    /// 0 to 255, less ImageNet's mean, as for models that came from Caffe
    #[value(alias = "centered")]
    Centred,
    /// 0 to 1, as after ToTensor
    Unit,
    /// -1 to 1
    Signed,
}

impl Pixels {
    pub const CHOICES: &str = "--pixels imagenet (Gluon's classifiers), raw (0 to 255), centred (0 to 255 less \
                               ImageNet's mean), unit (0 to 1) or signed (-1 to 1)";

    pub fn scale(self, preprocessing: Preprocessing) -> Preprocessing {
        let (imagenet, level) = (Preprocessing::new(1), [1.0 / 255.0; 3]);
        let (mean, std) = match self {
            Self::Imagenet => (imagenet.mean(), imagenet.std()),
            Self::Raw => ([0.0; 3], level),
            Self::Centred => (imagenet.mean(), level),
            Self::Unit => ([0.0; 3], [1.0; 3]),
            Self::Signed => ([0.5; 3], [0.5; 3]),
        };
        preprocessing.with_normalization(mean, std)
    }

    /// What a graph shows by normalising its input before anything else reads it.
    pub fn shown_by(checkpoint: &Checkpoint, input: &str) -> Option<Self> {
        let mut shown = Vec::new();
        let variable = |name: &str| match name == input {
            true => Ok(Value::Scaled(Scaling { factor: 1.0, offset: 0.0 })),
            false => Ok(Value::Stored(name.into())),
        };
        let outputs = checkpoint.symbol.evaluate(variable, |_, op, inputs| {
            let number = |at: usize| inputs.get(at)?.mean(&checkpoint.arrays);
            let next = match inputs {
                [first, ..] if only_moves(op) => Some(first.clone()),
                [Value::Scaled(scaling), ..] => scaling.then(op, number(1)).map(Value::Scaled),
                _ => None,
            };
            for input in inputs.iter().filter(|_| next.is_none()) {
                if let Value::Scaled(scaling) = input {
                    shown.push(scaling.shows().or_else(|| scaling.shows_with(op, number(3))));
                }
            }
            Ok(vec![next.unwrap_or(Value::Other); op.ports().output_count])
        });
        for output in outputs.ok()? {
            if let Value::Scaled(scaling) = output {
                shown.push(scaling.shows());
            }
        }
        shown.dedup();
        if let [only] = shown[..] { only } else { None }
    }
}

#[derive(Clone)]
enum Value {
    Scaled(Scaling),
    /// A variable, by its name.
    Stored(String),
    Other,
}

impl Value {
    fn mean(&self, arrays: &BTreeMap<String, Array>) -> Option<f64> {
        let Self::Stored(name) = self else { return None };
        NDArray::from(arrays.get(name)?.clone()).astype(DType::F64).and_then(|it| it.mean()?.to_scalar()).ok()
    }
}

fn numpy_function(op: &Op) -> Option<&NumpyFunction> {
    op.downcast::<op::Composite>()?.function()
}

fn only_moves(op: &Op) -> bool {
    let copies = op.is::<op::Identity>() || op.is::<op::BlockGrad>() || op.is::<op::Cast>() || op.is::<op::AmpCast>();
    let reorders = op.is::<op::Reverse>() || op.is::<op::SwapAxis>() || op.is::<op::Transpose>();
    op.properties().is_reshape || copies || reorders || numpy_function(op) == Some(&NumpyFunction::Transpose)
}

/// What an operator does to its first input, and with which number. `operand` stands for its second input.
fn arithmetic(op: &Op, operand: Option<f64>) -> Option<(Arithmetic, f64)> {
    let with_number = |kind: op::ScalarKind, number| (!kind.is_reversed()).then(|| (kind.arithmetic(), number));
    match numpy_function(op) {
        Some(&NumpyFunction::Binary(kind)) => Some((kind, operand?)),
        Some(&NumpyFunction::Scalar(kind, number)) => with_number(kind, number),
        Some(NumpyFunction::ToTensor) => Some((Arithmetic::Div, 255.0)),
        _ => match op.downcast::<op::Scalar>() {
            Some(scalar) => with_number(scalar.kind, scalar.scalar),
            None => Some((op.downcast::<op::Binary>()?.kind, operand?)),
        },
    }
}

/// The input times `factor`, plus `offset`, on average over the channels.
#[derive(Clone, Copy)]
struct Scaling {
    factor: f64,
    offset: f64,
}

impl Scaling {
    /// With one more step of arithmetic. `operand` is the mean of its second input, if that is stored.
    fn then(self, op: &Op, operand: Option<f64>) -> Option<Self> {
        let (Self { factor, offset }, (kind, number)) = (self, arithmetic(op, operand)?);
        let times = |number: f64| Self { factor: factor * number, offset: offset * number };
        Some(match kind {
            Arithmetic::Add => Self { factor, offset: offset + number },
            Arithmetic::Sub => Self { factor, offset: offset - number },
            Arithmetic::Mul => times(number),
            Arithmetic::Div => times(1.0 / number),
            _ => return None,
        })
    }

    /// The pixels that it centres, or that it brings down to about one.
    fn shows(self) -> Option<Pixels> {
        let centre = -self.offset / self.factor;
        if is_mean_level(centre) || (centre == 0.0 && (1.0 / 256.0..=1.0 / 127.0).contains(&self.factor)) {
            Some(Pixels::Raw)
        } else {
            (self.factor >= 1.0 && is_mean_level(255.0 * centre)).then_some(Pixels::Unit)
        }
    }

    /// The same where a layer that normalises comes next. `moving_mean` is that of a BatchNorm.
    ///
    /// Gluon's ResNets begin with a BatchNorm too, but learned on scaled pixels. A small mean fits several scalings.
    fn shows_with(self, op: &Op, moving_mean: Option<f64>) -> Option<Pixels> {
        let takes_raw = op.is::<op::InstanceNorm>()
            || (op.is::<op::BatchNorm>() && is_mean_level((moving_mean? - self.offset) / self.factor));
        takes_raw.then_some(Pixels::Raw)
    }
}

/// Whether images can have this mean out of 255, and no other usual scaling gives it.
fn is_mean_level(level: f64) -> bool {
    (25.0..=255.0).contains(&level)
}
