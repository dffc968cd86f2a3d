//! The product of a CSR matrix and a dense array.

use std::borrow::Cow;
use std::collections::BTreeSet;

use mxrs_base::number::Float;
use mxrs_base::{Result, bail, ensure};
use mxrs_engine::{parallel_chunks, parallelism};
use mxrs_storage::{Context, DType, HostArray, SparseHostArray, Spec, StorageType, bf16, f16};
use smallvec::smallvec;

use super::SparseArray;
use crate::attributes::Attributes;
use crate::call::Call;
use crate::op::{Indices, SpreadRows};
use crate::operator::{Op, Operator, Ports, Rule, Slot, Slots, Specs};

/// About how many multiplications are worth a task.
const TASK_WORK: usize = 32 << 10;

impl SparseArray {
    /// The operator that multiplies this matrix, or its transpose, by its one input. It has a gradient.
    #[doc(hidden)]
    pub fn dot_operator(&self, transposed: bool) -> Result<Op> {
        ensure!(self.spec().shape().len() == 2, "dot takes a sparse matrix, not {self:?}");
        let is_csr = self.0.stype() == StorageType::Csr;
        let matrix = if is_csr { self.clone() } else { self.0.to_sparse(StorageType::Csr)?.into() };
        Ok(SparseDot { matrix, transposed }.into())
    }

    /// A CSR matrix with only the columns that hold elements, and which those were.
    fn without_empty_columns(&self) -> Result<(Self, Vec<usize>)> {
        let (host, context) = (self.host(), Context::default());
        let columns = host.indices().values::<i64>()?;
        let kept = Vec::from_iter(BTreeSet::from_iter(columns.iter().map(|&column| column as usize)));
        let renumbered: Vec<_> =
            columns.iter().map(|&old| kept.partition_point(|&it| it < old as usize) as i64).collect();
        let (data, indices) = (host.data().to_owned(context)?, HostArray::from_slice(&renumbered, [columns.len()])?);
        let (rows, starts) = (self.spec().shape()[0], host.indptr().filter(|starts| !starts.bytes().is_empty()));
        let starts =
            starts.map_or_else(|| HostArray::zeros([rows + 1], DType::I64, context), |it| it.to_owned(context))?;
        Ok((SparseHostArray::csr(data, indices, starts, [rows, kept.len()])?.into(), kept))
    }
}

#[derive(Debug)]
struct SparseDot {
    matrix: SparseArray,
    transposed: bool,
}

impl SparseDot {
    /// Every sum runs in the order of the matrix's elements, so any number of threads gives the same bits.
    fn multiply<T: Float>(&self, values: &[T], mut call: Call<'_, '_>) -> Result<()> {
        let matrix = self.matrix.host();
        let columns = matrix.indices().values::<i64>()?;
        let starts = matrix.indptr().map_or(Ok(&[][..]), |indptr| indptr.values::<i64>())?;
        let (x, width) = (call.input::<T>(0), call.shape(0)[1..].iter().product::<usize>());
        let y = call.output::<T>();
        let row = |row: usize| {
            let held = starts.get(row..row + 2).map_or(0..0, |bounds| bounds[0] as usize..bounds[1] as usize);
            columns[held.clone()].iter().map(|&column| column as usize).zip(&values[held])
        };
        let add = |y: &mut [T], factor: T, from: usize| {
            y.iter_mut().zip(&x[from * width..][..width]).for_each(|(y, &x)| *y = *y + factor * x);
        };
        // In the transposed product a task looks through all the elements for those of its own rows.
        let tasks = values.len().saturating_mul(width).saturating_add(y.len()).div_ceil(TASK_WORK);
        let rows = (y.len() / width).div_ceil(if self.transposed { tasks.min(parallelism()) } else { tasks });
        parallel_chunks(y, rows * width, |task, y| {
            let own = task * rows..task * rows + y.len() / width;
            y.fill(T::zero());
            if self.transposed {
                for from in 0..starts.len().saturating_sub(1) {
                    for (to, &value) in row(from).filter(|(to, _)| own.contains(to)) {
                        add(&mut y[(to - own.start) * width..][..width], value, from);
                    }
                }
            } else {
                for (to, y) in own.zip(y.chunks_exact_mut(width)) {
                    row(to).for_each(|(from, &value)| add(y, value, from));
                }
            }
        });
        Ok(())
    }
}

impl Attributes for SparseDot {}

impl Operator for SparseDot {
    fn name(&self) -> &'static str {
        "_mxrs_sparse_dot"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["rhs"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (matrix, mut shape) = (self.matrix.spec(), inputs[0].shape().clone());
        ensure!(matrix.dtype().is_float(), "it takes floating-point numbers, but the sparse matrix is {matrix}");
        ensure!(inputs[0].dtype() == matrix.dtype(), "it cannot mix types, and the sparse matrix is {matrix}");
        let depth = matrix.shape()[usize::from(!self.transposed)];
        let Some(rows) = shape.first_mut().filter(|rows| **rows == depth) else {
            bail!("its dense input needs {depth} rows, since the sparse matrix is {matrix}");
        };
        *rows = matrix.shape()[usize::from(self.transposed)];
        Ok(smallvec![Spec::new(shape, matrix.dtype())?])
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let data = self.matrix.host().data();
        let values = match data.dtype() {
            DType::F64 => return self.multiply(data.values::<f64>()?, call),
            DType::F16 => data.values::<f16>()?.iter().map(|value| value.to_f32()).collect(),
            DType::BF16 => data.values::<bf16>()?.iter().map(|value| value.to_f32()).collect(),
            DType::F32 | DType::U8 | DType::I32 | DType::I8 | DType::I64 | DType::Bool => {
                Cow::Borrowed(data.values::<f32>()?)
            }
        };
        self.multiply(&values, call)
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        if self.transposed {
            return Ok(vec![Some(g.apply(Self { matrix: self.matrix.clone(), transposed: false }, &[Slot::Head(0)])?)]);
        }
        // Only the columns that hold elements have a part in the product.
        let (matrix, columns) = self.matrix.without_empty_columns()?;
        let rows = g.apply(Self { matrix, transposed: true }, &[Slot::Head(0)])?;
        let indices = g.apply(Indices::new(columns), &[])?;
        Ok(vec![Some(g.apply(SpreadRows(self.matrix.spec().shape()[1]), &[indices, rows])?)])
    }

    fn flops(&self, inputs: &[&Spec]) -> f64 {
        2.0 * self.matrix.host().data().spec().size() as f64 * inputs[0].shape()[1..].iter().product::<usize>() as f64
    }
}
