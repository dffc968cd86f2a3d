use mxrs_base::geometry::dense;
use mxrs_cpu::random::fill_randomly;
use mxrs_cpu::strided::{Walk, broadcast};

use crate::op::Identity;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["Dropout"], Dropout::parse);
}

choice! {
    /// When a [`Dropout`] drops.
    DropoutMode { Training = "training", Always = "always" }
}

attributes! {
    /// `Dropout`: in training, zeroes random elements and scales the others up to keep the mean.
    Dropout {
        optional {
            /// The share that is dropped. The default is 0.5.
            p: f64 = 0.5,
            /// The default is in training only.
            mode: DropoutMode = DropoutMode::Training,
            /// Axes along which one draw is shared.
            axes: Vec<isize> = Vec::new(),
        }
        ignored { "cudnn_off" }
    }
}

impl Operator for Dropout {
    fn name(&self) -> &'static str {
        "Dropout"
    }

    fn properties(&self) -> Properties {
        Properties { is_random: true, ..Properties::LAYER }
    }

    fn check(&self) -> Result<()> {
        ensure!((0.0..=1.0).contains(&self.p), "its p {} must be from 0 to 1", self.p);
        Ok(())
    }

    /// The mask is a hidden output.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let mut mask = inputs[0].shape().clone();
        for &axis in &self.axes {
            let axis = axis_of(axis, &mask)?;
            mask[axis] = 1;
        }
        Ok(smallvec![inputs[0].clone(), Spec::new(mask, same_float(inputs)?)?])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (shape, stream) = (call.shape(0), call.random);
        let walk = Walk::new(shape, [&dense(shape), &broadcast(call.outputs[1].spec().shape(), shape.len())]);
        with_float!(call.dtype(), T => {
            let (x, kept) = (call.input::<T>(0), T::from_f64(1.0 / (1.0 - self.p)));
            let [y, mask] = call.outputs();
            fill_randomly(stream, mask, |uniform| uniform.map(|u| if u < self.p { 0.0 } else { kept }));
            walk.zip(x, mask, y, T::times);
        });
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (y, mask) = (&outputs[0], &outputs[1]);
        let (map, draw) = Map::over(mask).write("mask", mask).dropping(self.p, &mask.shape());
        let scaling = |map: Map| map.read("x", &inputs[0]).write("y", y);
        if mask.size() == y.size() {
            scaling(map).run(work, &format!("{draw} y = x * mask;"));
        } else {
            map.run(work, draw);
            scaling(Map::over(y)).read("mask", mask).run(work, "y = x * mask;");
        }
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.mul(Head(0), Output(1))?)])
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        match variant {
            Variant::Inference => (self.mode == DropoutMode::Training).then(|| Identity::new().into()),
            Variant::AlwaysTraining => Some(self.clone().mode(DropoutMode::Always).into()),
            _ => None,
        }
    }
}
