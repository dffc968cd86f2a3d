//! What all the operators that copy a [`Selection`] of their first input share: the kernel and the gradient.

use mxrs_base::geometry::Selection;
use mxrs_cpu::tensor::selection;

pub(super) use crate::kernel::Select;
use crate::op::prelude::*;

/// The elements, and the shape that they are given.
pub(super) type Selected = Result<(Selection, Shape)>;

/// The elements in the shape of their own loops.
pub(super) fn as_it_is(selection: Selection) -> Selected {
    let shape = selection.shape();
    Ok((selection, shape))
}

impl Select {
    pub(super) fn define<'a>((selection, shape): (Selection, Shape)) -> Definition<'a> {
        Self(selection, shape).into()
    }
}

impl Attributes for Select {}

impl Operator for Select {
    fn name(&self) -> &'static str {
        "_mxrs_select"
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(if self.0.is_whole(inputs[0].size()) { Definition::View } else { Definition::Primitive })
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.1, inputs[0].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (walk, is_all) = (selection::walk(&self.0), call.outputs[0].spec().size() == call.inputs[0].spec().size());
        let stack = match walk.axes[..] {
            [(columns, [1]), (rows, [step])] => (step == columns).then_some((rows, columns)),
            [(_, [size]), (columns, [1]), (rows, [step])] => {
                (step == columns && size == rows * columns).then_some((rows, columns))
            }
            _ => None,
        };
        // A stack of matrices, as between NCHW and NHWC.
        match stack.filter(|_| is_all && call.dtype() == DType::F32) {
            Some(matrix) => mxrs_cpu::for_f32()?.transpose(call.input(0), matrix, call.output()),
            None => with_size!(call.dtype(), T => selection::gather(&self.0, call.input::<T>(0), call.output())),
        }
        Ok(())
    }

    fn lower(&self, _: &[&Spec]) -> Option<Kernel> {
        Some(Kernel::Select(Self(self.0.clone(), self.1.clone())))
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        work.copy(&inputs[0].selected(&self.0), &outputs[0].reshaped(&self.0.shape()));
        Ok(())
    }

    /// Adds up what was repeated, puts that in its old order, and spreads it among zeros if some were left out.
    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let (mut selection, shape) = (self.0.clone(), g.shape(Input(0)));
        if g.spec(Head(0)).size() == 0 {
            return Ok(Vec::new());
        }
        selection.axes.retain(|&(len, _)| len > 1);
        let mut head = Head(0);
        if selection.axes.iter().any(|&(_, stride)| stride == 0) {
            head = g.reshape(head, selection.shape())?;
            head = g.sum(head, (0..selection.axes.len()).filter(|&axis| selection.axes[axis].1 == 0))?;
            selection.axes.retain(|&(_, stride)| stride != 0);
        }
        let ((sorting, places), size) = (selection.sorted(), g.spec(head).size());
        if !sorting.is_whole(size) {
            let shape = if size == shape.size() { shape.clone() } else { sorting.shape() };
            head = g.apply(Self(sorting, shape), &[head])?;
        }
        Ok(vec![Some(if size == shape.size() {
            g.reshape(head, shape)?
        } else {
            g.apply(Spread(places, shape), &[head])?
        })])
    }
}

/// Puts elements in ascending places of an array of zeros, which has this shape.
#[derive(Debug)]
pub(crate) struct Spread(pub(crate) Selection, pub(crate) Shape);

impl Attributes for Spread {}

impl Operator for Spread {
    fn name(&self) -> &'static str {
        "_mxrs_spread"
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.1, inputs[0].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_size!(call.dtype(), T => selection::spread(&self.0, call.input::<T>(0), call.output()));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        work.fill(&outputs[0], 0.0);
        work.copy(&inputs[0].reshaped(&self.0.shape()), &outputs[0].selected(&self.0));
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(Select(self.0.clone(), g.shape(Input(0))), &[Head(0)])?)])
    }
}
