//! Operators that put rows into a table. They appear in no symbol file.

use mxrs_base::geometry::Channels;
use mxrs_cpu::tensor::gather::scatter_sum;
use mxrs_cuda::kernels::lookup::Choice;

use super::prelude::*;
use super::{PickMode, Take};

/// The rows that the first input names. An index that is out of range takes the nearest.
pub(crate) fn named_rows(call: &Call<'_, '_>, rows: usize) -> Vec<usize> {
    call.numbers(0).into_iter().map(|index| (index as usize).min(rows - 1)).collect()
}

/// The shape of a row of `values`, which has one for each of the `indices`.
fn row_of<'a>(indices: &Spec, values: &'a Spec) -> Result<&'a [usize]> {
    let Some(row) = values.shape().strip_prefix(&indices.shape()[..]) else { bail!("it needs a row for each index") };
    Ok(row)
}

/// A table of so many rows of zeros, to which each row of the second input is added where the first says.
///
/// It is the gradient of a lookup. A backward pass that ends with it keeps its inputs as [`Rows`](crate::Rows).
#[derive(Clone, Copy, Debug)]
pub struct SpreadRows(pub usize);

impl Attributes for SpreadRows {}

impl Operator for SpreadRows {
    fn name(&self) -> &'static str {
        "_mxrs_spread_rows"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["indices", "rows"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output([&[self.0], row_of(inputs[0], inputs[1])?].concat(), inputs[1].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (rows, width) = (named_rows(&call, self.0), call.outputs[0].spec().size() / self.0);
        with_number!(call.inputs[1].dtype(), T => scatter_sum((call.input::<T>(1), call.output()), width, &rows));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let table = Channels { outer: 1, count: self.0, inner: outputs[0].size() / self.0 };
        Choice::Rows(table).scatter_sum(work, PickMode::Clip, [&inputs[1], &inputs[0]], &outputs[0])
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![None, Some(g.apply(Take::new(), &[Head(0), Input(0)])?)])
    }

    /// Sums in 16 bits would lose what the wider sums of a whole table keep.
    fn lower(&self, inputs: &[&Spec]) -> Option<Kernel> {
        matches!(inputs[1].dtype(), DType::F32 | DType::F64).then_some(Kernel::SpreadRows)
    }
}

/// Changes some rows of its third input in place, and does not touch the others. The inputs before are
/// [`SpreadRows`]'s.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteRows {
    /// Each row is added.
    Add,
    /// Each row takes the place of the table's.
    Set,
}

impl Attributes for WriteRows {}

impl Operator for WriteRows {
    fn name(&self) -> &'static str {
        "_mxrs_write_rows"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["indices", "rows", "table"]).with_updated_count(1).with_outputs(&[])
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_dtype(&inputs[1..])?;
        let row = row_of(inputs[0], inputs[1])?;
        ensure!(inputs[2].shape().get(1..) == Some(row), "its rows must have the shape of the table's");
        Ok(Specs::new())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let table = call.outputs[0].spec();
        let (rows, width) = (named_rows(&call, table.shape()[0]), table.size() / table.shape()[0]);
        with_stored!(table.dtype(), T => {
            let (values, table) = (call.input::<T>(1), call.output::<T>());
            for (values, row) in values.chunks(width).zip(rows) {
                let row = &mut table[row * width..][..width];
                match self {
                    Self::Add => row.iter_mut().zip(values).for_each(|(sum, &value)| *sum = sum.plus(value)),
                    Self::Set => row.copy_from_slice(values),
                }
            }
        });
        Ok(())
    }
}
