//! The normalisations that use no statistics of the batch.

use mxrs_base::geometry::{Channels, Layout};
use mxrs_cpu::layout::{Stored, through_channels_last};
use mxrs_cpu::row_norm::RowNorm;
use mxrs_cuda::kernels::row_norm;

use super::sliding::check_groups;
use crate::op::prelude::*;
use crate::op::standard::Standard;
use crate::op::{Arithmetic, Binary, Full};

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
    /// Whether those and the deviations are outputs.
    is_shown: bool,
}

impl LayerNorm {
    fn rows(&self, data: &Shape) -> Result<Rows> {
        let (axis, mut statistics) = (axis_of(self.axis, data)?, data.clone());
        ensure!(std::mem::replace(&mut statistics[axis], 1) > 0, "axis {axis} is empty");
        Ok(Rows {
            channels: Channels::around(data, axis),
            eps: self.eps,
            groups: None,
            statistics,
            is_shown: self.output_mean_var,
        })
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
        Ok(Rows {
            channels,
            eps: self.eps,
            groups: Some(groups),
            statistics: [batch, groups].into(),
            is_shown: self.output_mean_var,
        })
    }
}

impl GroupNorm {
    fn is_scaled_by_channel(&self, inputs: &[&Spec]) -> bool {
        let Some(&channels) = inputs[0].shape().get(1) else { return false };
        let fits = |weight: &&Spec| weight.shape() == [channels];
        channels != self.num_groups && inputs[1..].iter().all(fits) && !self.output_mean_var
    }
}

/// For weights that are for each channel.
impl Recipe for GroupNorm {
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let (shape, dtype) = (g.shape(Input(0)), g.spec(Input(0)).dtype());
        let [ones, zeros] = [1.0, 0.0].map(|value| g.apply(Full::new(vec![self.num_groups], value).dtype(dtype), &[]));
        let mut y = g.apply(self.clone(), &[Input(0), ones?, zeros?])?;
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
    fn launch<T: Float, const N: usize>(
        &self,
        kernels: &'static dyn Kernels<T>,
        mut call: Call<'_, '_>,
        kernel: impl FnOnce(&'static dyn Kernels<T>, &RowNorm, [&[T]; 3], [&mut [T]; 3]),
    ) -> Result<()> {
        let Channels { outer, count, .. } = self.channels;
        let norm = RowNorm { len: count, eps: self.eps, by_element: self.groups.is_none() };
        let (context, inputs, [first, second, third]) =
            (call.context, [0, 1, 2].map(|at| call.input(at)), call.outputs());
        let sources = std::array::from_fn::<_, N, _>(|at| Stored::new(Layout::ChannelsFirst, inputs[at]));
        through_channels_last(
            kernels,
            context,
            (outer, count),
            sources,
            Stored::new(Layout::ChannelsFirst, first),
            |rows, first| {
                let inputs = std::array::from_fn(|at| rows.get(at).copied().unwrap_or(inputs[at]));
                kernel(kernels, &norm, inputs, [first, second, third]);
                Ok(())
            },
        )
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

fn output_names(shows_statistics: bool) -> &'static [&'static str] {
    if shows_statistics { &["output", "mean", "std"] } else { &["output"] }
}

fn check_eps(eps: f64) -> Result<()> {
    ensure!(eps >= 0.0, "its eps {eps} must not be negative");
    Ok(())
}

impl Operator for LayerNorm {
    fn name(&self) -> &'static str {
        "LayerNorm"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "gamma", "beta"]).with_outputs(output_names(self.output_mean_var))
    }

    fn properties(&self) -> Properties {
        Properties { is_proportional: true, items: Items::ApartUnlessAlong(self.axis), ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        check_eps(self.eps)
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        self.rows(data)?.weight_shapes(data)
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.rows(inputs[0].shape())?.into())
    }
}

impl Operator for GroupNorm {
    fn name(&self) -> &'static str {
        "GroupNorm"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "gamma", "beta"]).with_outputs(output_names(self.output_mean_var))
    }

    fn properties(&self) -> Properties {
        Properties::LAYER
    }

    fn check(&self) -> Result<()> {
        check_eps(self.eps)
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        self.rows(data)?.weight_shapes(data)
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        if self.is_scaled_by_channel(inputs) {
            return Ok(Definition::Recipe(self));
        }
        Ok(self.rows(inputs[0].shape())?.into())
    }
}

impl Operator for InstanceNorm {
    fn name(&self) -> &'static str {
        "InstanceNorm"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "gamma", "beta"])
    }

    fn properties(&self) -> Properties {
        Properties::LAYER
    }

    fn check(&self) -> Result<()> {
        check_eps(self.eps)
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        self.rows(data)?.weight_shapes(data)
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.rows(inputs[0].shape())?.into())
    }
}

impl Attributes for Rows {}

impl Operator for Rows {
    fn name(&self) -> &'static str {
        "_mxrs_row_norm"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "gamma", "beta"]).with_outputs(output_names(self.is_shown))
    }

    fn weight_shapes(&self, _: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![[self.groups.unwrap_or(self.channels.count)].into(); 2])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        check_weights(self, inputs)?;
        // f16 and bf16 may have weights of f32, as in BatchNorm.
        let mixed = same_float(&inputs[1..])? == DType::F32 && inputs[0].dtype().is_half();
        let statistics = Spec::new(&self.statistics, if mixed { inputs[0].dtype() } else { same_float(inputs)? })?;
        Ok([inputs[0].clone(), statistics.clone(), statistics]
            .into_iter()
            .take(output_names(self.is_shown).len())
            .collect())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_kernels!(call.dtype(), kernels => self.launch::<_, 1>(kernels, call, Kernels::normalise_rows))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        self.on_gpu().forward(work, inputs, outputs);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let mut results = g.apply_many(RowNormGradient(self.clone()), &[Head(0), Input(0), Input(1)])?;
        if self.is_shown {
            let more = self.through_statistics(g)?;
            results[0] = g.apply(Binary::broadcast(Arithmetic::Add), &[results[0], more])?;
        }
        Ok(results.into_iter().map(Some).collect())
    }
}

#[derive(Debug)]
struct RowNormGradient(Rows);

impl Attributes for RowNormGradient {}

impl Operator for RowNormGradient {
    fn name(&self) -> &'static str {
        "_mxrs_row_norm_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["head", "data", "gamma"]).with_output_count(3)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok([1, 2, 2].into_iter().map(|at| inputs[at].clone()).collect())
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_kernels!(call.dtype(), kernels => self.0.launch::<_, 2>(kernels, call, Kernels::normalise_rows_backward))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        self.0.on_gpu().backward(work, inputs, outputs);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let Channels { outer, count, inner } = self.0.channels;
        let (shape, axis) =
            self.0.groups.map_or(([outer, count, inner], 1), |groups| ([outer / groups, groups, count], 2));
        let (head, x) = (g.widened(Input(0), shape)?, g.widened(Input(1), shape)?);
        let gamma = g.widened(Input(2), [1, shape[1], 1])?;
        let gradients =
            Standard::along(g, x, &[axis], self.0.eps)?.gradients(g, head, gamma, Some(&[axis]), &[0, 2])?;
        g.back_through_norm(gradients)
    }
}
