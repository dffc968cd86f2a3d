use mxrs_base::geometry::dense;
use mxrs_cpu::elementwise::map;
use mxrs_cpu::memory::Workspace;
use mxrs_cpu::reduce::Reduction;
use mxrs_cpu::strided::{Walk, broadcast};

use crate::op::prelude::*;
use crate::op::{Reduce, ScalarKind, Unary};

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["L2Normalization"], L2Normalization::parse);
}

choice! {
    /// What an [`L2Normalization`] takes the norm over.
    L2Mode {
        /// All of each item of the batch.
        Instance = "instance",
        /// Axis 1.
        Channel = "channel",
        /// The axes after axis 1.
        Spatial = "spatial",
    }
}

attributes! {
    /// `L2Normalization`: divides by the Euclidean norm.
    L2Normalization {
        optional {
            /// Added to the sum of squares. The default is 1e-10.
            eps: f64 = 1e-10,
            /// The default is each instance.
            mode: L2Mode = L2Mode::Instance,
        }
    }
}

impl L2Normalization {
    fn axes(&self, shape: &Shape) -> std::ops::Range<usize> {
        match self.mode {
            L2Mode::Instance => 1..shape.len(),
            L2Mode::Channel => 1..2,
            L2Mode::Spatial => 2..shape.len(),
        }
    }

    fn forward<T: Float>(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (shape, context) = (call.shape(0), call.context);
        let summed: Vec<_> = (0..shape.len()).map(|axis| self.axes(shape).contains(&axis)).collect();
        let walk = Walk::new(shape, [&dense(shape), &broadcast(call.outputs[1].spec().shape(), shape.len())]);
        let measure = |x: &[T], y: &mut [T], norms: &mut [T], eps: f64| {
            map(x, y, |x| x * x);
            Reduction::new(shape, &summed).sum(y, norms, |sum: f64| (sum + eps).sqrt());
        };
        let (x, [y, norms]) = (call.input::<T>(0), call.outputs());
        measure(x, y, norms, self.eps);
        if !norms.iter().any(|norm| norm.is_infinite()) {
            walk.zip(x, norms, y, T::over);
            return Ok(());
        }
        // Where the squares overflow, smaller values in the same proportions take their place.
        let scales: Vec<_> =
            norms.iter().map(|it| T::from_f64(if it.is_infinite() { T::shrink() } else { 1.0 })).collect();
        let (mut shrunk, mut smaller) = (Workspace::new(context, x.len())?, norms.to_vec());
        walk.zip(x, &scales, &mut shrunk, T::times);
        measure(&shrunk, y, &mut smaller, 0.0);
        norms
            .iter_mut()
            .zip(smaller)
            .filter(|(norm, _)| norm.is_infinite())
            .for_each(|(norm, smaller)| *norm = smaller);
        walk.zip(&shrunk, norms, y, T::over);
        norms.iter_mut().zip(scales).for_each(|(norm, scale)| *norm = *norm / scale);
        Ok(())
    }
}

impl Operator for L2Normalization {
    fn name(&self) -> &'static str {
        "L2Normalization"
    }

    fn properties(&self) -> Properties {
        Properties { items: Items::ApartInData, ..Properties::NONE }
    }

    /// The norms are a hidden output.
    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let mut norms = inputs[0].shape().clone();
        let axes = self.axes(&norms);
        axis_of(axes.start as isize, &norms)?;
        norms[axes].fill(1);
        Ok(smallvec![inputs[0].clone(), Spec::new(norms, same_float(inputs)?)?])
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.forward::<T>(call))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (x, [y, norms]) = (&inputs[0], [&outputs[0], &outputs[1]]);
        let summed: Vec<_> = (0..x.shape().len()).map(|axis| self.axes(&x.shape()).contains(&axis)).collect();
        let totals = Map::over(x).read("x", x).fold(work, &summed, Total::Length, "x");
        let [scales, scaled] = [(); 2].map(|()| work.scratch(&norms.shape(), x.computed()));
        let map =
            Map::over(norms).totals(&totals).write("norm", norms).write("scale", &scales).write("scaled", &scaled);
        map.number("eps", self.eps)
            .run(work, "scale = total.scale(); scaled = total.scaled_root(1, eps); norm = scaled / scale;");
        let map = Map::over(y).read("x", x).read("scale", &scales).read("scaled", &scaled);
        map.write("y", y).run(work, "y = x * scale / scaled;");
        Ok(())
    }

    /// `(head - y * sum(head * y)) / norm`
    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let weighted = g.mul(Head(0), Output(0))?;
        let along = g.sum(weighted, self.axes(&g.shape(Input(0))))?;
        let parallel = g.mul(Output(0), along)?;
        let across = g.sub(Head(0), parallel)?;
        let axes: Vec<_> = self.axes(&g.shape(Input(0))).map(|axis| axis as isize).collect();
        let (total, plus) = (Reduce::sum().axis(axes).keepdims(true), ScalarKind::Plus.by(self.eps));
        let measure = vec![Unary::Square.into(), total.into(), plus.into(), Unary::Sqrt.into()];
        let norms = g.recalled(Output(1), Input(0), measure)?;
        Ok(vec![Some(g.div(across, norms)?)])
    }
}
