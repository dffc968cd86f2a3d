//! The normalisations that use no statistics of the batch.

use super::sliding::check_groups;
use crate::cpu::channels::Channels;
use crate::cpu::layout::{Layout, through_channels_last};
use crate::cpu::row_norm::RowNorm;
use crate::cuda::kernels::row_norm;
use crate::op::prelude::*;
use crate::op::recipe::{self, Recipe};
use crate::op::{Arithmetic, Binary, Full};
use crate::operator::Expansion;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["GroupNorm"], GroupNorm::parse);
    registry.add(&["InstanceNorm"], InstanceNorm::parse);
    registry.add(&["LayerNorm"], LayerNorm::parse);
}

attributes! {
    /// `LayerNorm`: normalises along one axis, with a `gamma` and a `beta` for each place on it.
    LayerNorm {
        optional {
            /// The default is the last.
            axis: isize = -1,
            /// Added to the variance. The default is 1e-5.
            eps: f64 = 1e-5,
            /// Also gives the means and the deviations.
            output_mean_var: bool = false,
        }
    }
}

attributes! {
    /// `GroupNorm`: normalises groups of an image's channels. As in MXNet 1.x, a group has one `gamma` and one `beta`.
    /// It also takes them for each channel, as MXNet 2.0 has them.
    GroupNorm {
        optional {
            /// The default is 1.
            num_groups: usize = 1,
            /// Added to the variance. The default is 1e-5.
            eps: f64 = 1e-5,
            /// Also gives the means and the deviations.
            output_mean_var: bool = false,
        }
    }
}

attributes! {
    /// `InstanceNorm`: normalises each channel of each image, with a `gamma` and a `beta` for each channel.
    InstanceNorm {
        optional {
            /// Added to the variance. The default is 0.001.
            eps: f64 = 1e-3,
        }
    }
}

/// How a normalisation sees its input.
#[derive(Clone, Debug)]
struct Rows {
    /// Each set of channels is normalised by itself.
    channels: Channels,
    eps: f64,
    /// How many gammas the rows take in turn. Otherwise there is one for each of the channels.
    groups: Option<usize>,
    /// The shape of the means.
    statistics: Shape,
}

impl LayerNorm {
    fn rows(&self, data: &Shape) -> Result<Rows> {
        let (axis, mut statistics) = (axis_of(self.axis, data)?, data.clone());
        ensure!(std::mem::replace(&mut statistics[axis], 1) > 0, "axis {axis} is empty");
        Ok(Rows { channels: Channels::around(data, axis), eps: self.eps, groups: None, statistics })
    }
}

impl GroupNorm {
    fn rows(&self, data: &Shape) -> Result<Rows> {
        let (&[batch, channels, _, ..], groups) = (&data[..], self.num_groups) else {
            bail!("its input needs a batch axis, a channel axis and an image");
        };
        items_not_empty(data, 0..1)?;
        check_groups(channels, "channels", groups)?;
        let channels = Channels { outer: batch * groups, count: Shape::from(&data[1..]).size() / groups, inner: 1 };
        Ok(Rows { channels, eps: self.eps, groups: Some(groups), statistics: [batch, groups].into() })
    }
}

/// A [`GroupNorm`] whose weights are for each channel.
struct ScaledByChannel(GroupNorm);

impl ScaledByChannel {
    fn of(op: &dyn std::any::Any, inputs: &[&Spec]) -> Option<Self> {
        let (norm, &channels) = (op.downcast_ref::<GroupNorm>()?, inputs[0].shape().get(1)?);
        let by_channel = channels != norm.num_groups && inputs[1..].iter().all(|weight| weight.shape() == [channels]);
        (by_channel && !norm.output_mean_var).then(|| Self(norm.clone()))
    }
}

impl Recipe for ScaledByChannel {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let (shape, dtype) = (g.shape(Input(0)), g.spec(Input(0)).dtype());
        let [ones, zeros] =
            [1.0, 0.0].map(|value| g.apply(Full::new(vec![self.0.num_groups], value).dtype(dtype), &[]));
        let mut y = g.apply(self.0.clone(), &[Input(0), ones?, zeros?])?;
        for (weight, kind) in [(Input(1), Arithmetic::Mul), (Input(2), Arithmetic::Add)] {
            let weight =
                g.reshape(weight, (1..shape.len()).map(|axis| if axis == 1 { shape[1] } else { 1 }).collect())?;
            y = g.apply(Binary::broadcast(kind), &[y, weight])?;
        }
        Ok(y)
    }
}

impl InstanceNorm {
    fn rows(&self, data: &Shape) -> Result<Rows> {
        GroupNorm::new().num_groups(data.get(1).copied().unwrap_or(1)).eps(self.eps).rows(data)
    }
}

impl Rows {
    /// Runs a kernel on rows, which the first `N` inputs and the first output are transposed to if need be.
    fn launch<S: Simd, const N: usize>(
        &self,
        s: S,
        mut call: Call<'_, '_>,
        kernel: impl FnOnce(&RowNorm, S, [&[S::T]; 3], [&mut [S::T]; 3]),
    ) -> Result<()> {
        let Channels { outer, count, .. } = self.channels;
        let norm = RowNorm { len: count, eps: self.eps, by_element: self.groups.is_none() };
        let (context, inputs, [first, second, third]) =
            (call.context, [0, 1, 2].map(|at| call.input(at)), call.outputs());
        let sources = std::array::from_fn::<_, N, _>(|at| Layout::ChannelsFirst.of(inputs[at]));
        through_channels_last(s, context, (outer, count), sources, Layout::ChannelsFirst.of(first), |rows, first| {
            let inputs = std::array::from_fn(|at| rows.get(at).copied().unwrap_or(inputs[at]));
            kernel(&norm, s, inputs, [first, second, third]);
            Ok(())
        })
    }

    fn on_gpu(&self) -> row_norm::RowNorm {
        row_norm::RowNorm { channels: self.channels, eps: self.eps, groups: self.groups }
    }

    /// What the heads of the means and the deviations add to the input's gradient.
    fn through_statistics(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let Channels { outer, count, inner } = self.channels;
        let mut by_row = |slot| g.reshape(slot, [outer, 1, inner].into());
        let (mean, deviation) = (by_row(Output(1))?, by_row(Output(2))?);
        let (mean_head, deviation_head) = (by_row(Head(1))?, by_row(Head(2))?);
        let x = g.reshape(Input(0), [outer, count, inner].into())?;
        let (distance, factor) = (g.sub(x, mean)?, g.div(deviation_head, deviation)?);
        let spread = g.mul(distance, factor)?;
        let sum = g.apply(Binary::broadcast(Arithmetic::Add), &[spread, mean_head])?;
        let share = g.scale(sum, 1.0 / count as f64)?;
        g.reshape(share, g.shape(Input(0)))
    }
}

/// Makes a type with a method `rows` an operator. `$shown` says whether it gives its statistics.
macro_rules! row_norm {
    ($($name:ident: |$this:pat_param| $shown:expr;)*) => {$(
        impl Operator for $name {
            fn name(&self) -> &'static str {
                stringify!($name)
            }

            fn input_names(&self) -> &[&'static str] {
                &["data", "gamma", "beta"]
            }

            fn output_names(&self) -> &[&'static str] {
                let $this = self;
                if $shown { &["output", "mean", "std"] } else { &["output"] }
            }

            fn check(&self) -> Result<()> {
                ensure!(self.eps >= 0.0, "its eps {} must not be negative", self.eps);
                Ok(())
            }

            fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
                let rows = self.rows(data)?;
                Ok(vec![[rows.groups.unwrap_or(rows.channels.count)].into(); 2])
            }

            fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
                if let Some(steps) = ScaledByChannel::of(self, inputs) {
                    return recipe::infer(&steps, inputs);
                }
                check_weights(self, inputs)?;
                // f16 may have weights of f32, as in BatchNorm.
                let mixed = (inputs[0].dtype(), same_float(&inputs[1..])?) == (DType::F16, DType::F32);
                let dtype = if mixed { DType::F16 } else { same_float(inputs)? };
                let statistics = Spec::new(self.rows(inputs[0].shape())?.statistics, dtype)?;
                Ok([inputs[0].clone(), statistics.clone(), statistics].into_iter().take(self.output_count()).collect())
            }

            fn expansion(&self, inputs: &[&Spec]) -> Option<Expansion> {
                Expansion::of(&ScaledByChannel::of(self, inputs)?, inputs)
            }

            fn run(&self, call: Call<'_, '_>) -> Result<()> {
                if let Some(steps) = ScaledByChannel::of(self, &[0, 1, 2].map(|input| call.inputs[input].spec())) {
                    return recipe::run(&steps, call);
                }
                let rows = self.rows(call.shape(0))?;
                with_simd!(call.dtype(), s => rows.launch::<_, 1>(s, call, RowNorm::forward))
            }

            fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
                if self.expansion(&Tensor::specs(inputs)?.iter().collect::<Vec<_>>()).is_some() {
                    return work.go_by_definition();
                }
                self.rows(&inputs[0].shape())?.on_gpu().forward(work, inputs, outputs);
                Ok(())
            }

            fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
                if let Some(steps) = ScaledByChannel::of(self, g.inputs()) {
                    return recipe::gradient(&steps, g);
                }
                let rows = self.rows(&g.shape(Input(0)))?;
                let mut results = g.apply_many(RowNormGradient(rows.clone()), &[Head(0), Input(0), Input(1)])?;
                if self.output_count() > 1 {
                    let more = rows.through_statistics(g)?;
                    results[0] = g.apply(Binary::broadcast(Arithmetic::Add), &[results[0], more])?;
                }
                Ok(results.into_iter().map(Some).collect())
            }
        }
    )*};
}

row_norm! {
    LayerNorm: |norm| norm.output_mean_var;
    GroupNorm: |norm| norm.output_mean_var;
    InstanceNorm: |_| false;
}

#[derive(Debug)]
struct RowNormGradient(Rows);

impl Attributes for RowNormGradient {}

impl Operator for RowNormGradient {
    fn name(&self) -> &'static str {
        "_mxrs_row_norm_gradient"
    }

    fn input_names(&self) -> &[&'static str] {
        &["head", "data", "gamma"]
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok([1, 2, 2].into_iter().map(|at| inputs[at].clone()).collect())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_simd!(call.dtype(), s => self.0.launch::<_, 2>(s, call, RowNorm::backward))
    }

    fn kernels(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        self.0.on_gpu().backward(work, inputs, outputs);
        Ok(())
    }
}
