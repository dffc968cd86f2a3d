use super::deformed_columns::DeformedColumns;
use crate::op::prelude::*;
use crate::op::recipe;
use crate::op::{ConvLayout, Convolution};

pub(super) fn register(registry: &mut Registry) {
    for (names, modulated) in NAMES.into_iter().zip([false, true]) {
        registry.add_by_name(&names, move |name, unread| {
            Ok(DeformableConvolution {
                modulated,
                newer_name: name == names[1],
                ..DeformableConvolution::parse(unread)?
            }
            .into())
        });
    }
    registry.order(
        "_contrib_DeformableConvolution",
        "kernel stride dilate pad num_filter num_group num_deformable_group workspace no_bias \
         layout",
    );
    registry.order(
        "_contrib_ModulatedDeformableConvolution",
        "kernel stride dilate pad num_filter num_group num_deformable_group workspace no_bias \
         im2col_step layout",
    );
}

/// Without a mask and with one; then MXNet 2.0's names, which it reads in the place of those.
const NAMES: [[&str; 2]; 2] = [
    ["_contrib_DeformableConvolution", "_npx_deformable_convolution"],
    ["_contrib_ModulatedDeformableConvolution", "_npx_modulated_deformable_convolution"],
];

attributes! {
    /// `_contrib_DeformableConvolution`: a convolution of NCHW images whose taps move by the input `offset`.
    ///
    /// That has, at each pixel of the output, a row and a column for each tap of each deformable group.
    DeformableConvolution {
        required { kernel: Vec<usize>, num_filter: usize }
        optional {
            /// The default is 1.
            stride: Vec<usize> = Vec::new(),
            /// The distance between taps. The default is 1.
            dilate: Vec<usize> = Vec::new(),
            /// On both sides. The default is 0.
            pad: Vec<usize> = Vec::new(),
            /// Parts the channels and the filters into groups that see only each other. The default is 1.
            num_group: usize = 1,
            /// Parts the channels into groups that each have their own offsets. The default is 1.
            num_deformable_group: usize = 1,
            /// Leaves out the bias.
            no_bias: bool = false,
            /// The order of the axes. The channels come first in any case.
            layout: Option<ConvLayout> = None,
        }
        ignored { "workspace", "im2col_step" }
        inner {
            /// Whether a mask follows the offsets.
            pub modulated: bool,
            newer_name: bool,
        }
    }
}

impl DeformableConvolution {
    /// Makes it `_contrib_ModulatedDeformableConvolution`, which weighs each tap by a third input, `mask`.
    pub fn modulated(self) -> Self {
        Self { modulated: true, ..self }
    }

    /// What it is when nothing moves.
    fn rigid(&self) -> Convolution {
        let window = Convolution::new(self.kernel.clone(), self.num_filter).stride(self.stride.clone());
        let window = window.dilate(self.dilate.clone()).pad(self.pad.clone()).layout(self.layout);
        window.num_group(self.num_group).no_bias(self.no_bias)
    }

    fn taps(&self) -> usize {
        self.kernel.iter().product()
    }
}

impl Recipe for DeformableConvolution {
    /// Samples what each tap reads into a channel of its own, and mixes those with a 1x1 convolution.
    fn steps(&self, g: &mut Rule<'_>) -> Result<Slot> {
        let pair = |values: &[usize], default| values.try_into().unwrap_or([default; 2]);
        let sample = DeformedColumns {
            kernel: pair(&self.kernel, 1),
            stride: pair(&self.stride, 1),
            dilate: pair(&self.dilate, 1),
            pad: pair(&self.pad, 0),
            groups: self.num_deformable_group,
            fades: self.modulated,
        };
        let mut columns = g.apply(sample, &[Input(0), Input(1)])?;
        let (shape, weight) = (g.shape(columns), 2 + usize::from(self.modulated));
        if self.modulated {
            let (sets, len) = (shape[0] * self.num_deformable_group, self.taps() * shape[2] * shape[3]);
            let channels = g.shape(Input(0))[1] / self.num_deformable_group;
            let mask = g.reshape(Input(2), [sets, 1, len].into())?;
            let weighed = g.reshape(columns, [sets, channels, len].into()).and_then(|all| g.mul(all, mask))?;
            columns = g.reshape(weighed, shape.clone())?;
        }
        let filters = g.reshape(Input(weight), [self.num_filter, shape[1] / self.num_group, 1, 1].into())?;
        let mix = Convolution::new(vec![1, 1], self.num_filter).num_group(self.num_group).no_bias(self.no_bias);
        g.apply(mix, &[columns, filters, Input(weight + 1)][..if self.no_bias { 2 } else { 3 }])
    }
}

impl Operator for DeformableConvolution {
    fn name(&self) -> &'static str {
        NAMES[usize::from(self.modulated)][usize::from(self.newer_name)]
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new({
            let names: &[_] = if self.modulated {
                &["data", "offset", "mask", "weight", "bias"]
            } else {
                &["data", "offset", "weight", "bias"]
            };
            &names[..names.len() - usize::from(self.no_bias)]
        })
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::Apart, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        ensure!(self.kernel.len() == 2, "its kernel must have two axes, not {}", self.kernel.len());
        ensure!(self.layout.is_none_or(|layout| layout == ConvLayout::Nchw), "its layout must be NCHW");
        self.rigid().check()
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        let (weights, groups) = (self.rigid().weight_shapes(data)?, self.num_deformable_group);
        let specs = [data].into_iter().chain(&weights).map(|shape| Spec::new(shape, DType::F32));
        let specs: Vec<_> = specs.collect::<Result<_, _>>()?;
        let output = self.rigid().infer(&specs.iter().collect::<Vec<_>>())?[0].shape().clone();
        ensure!(data[1].is_multiple_of(groups), "its {} channels do not part into {groups} deformable groups", data[1]);
        let for_each_tap = |count: usize| [data[0], (count * groups).saturating_mul(self.taps()), output[2], output[3]];
        let moves = [2].into_iter().chain(self.modulated.then_some(1)).map(|count| for_each_tap(count).into());
        Ok(moves.chain(weights).collect())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_float(inputs)?;
        items_not_empty(inputs[0].shape(), 0..1)?;
        check_weights(self, inputs)?;
        recipe::infer(self, inputs)
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::Recipe(self))
    }
}
