//! Gradients that are zero but for some rows. They are written to a dense array at the cost of those rows, and the
//! array remembers which they are, so that what reads it can pass over the rest.

use mxrs_base::random::Stream;
use mxrs_base::{Result, ensure};
use mxrs_engine::Access;
use mxrs_storage::{Spec, View, ViewMut};

use crate::array::Array;
use crate::call::Call;
use crate::launch::Launch;
use crate::op::{self, WriteRows, named_rows};
use crate::operator::Op;

/// A table of zeros, to which rows are added.
#[derive(Clone, Debug)]
pub struct Rows {
    table: Spec,
    /// Each is the inputs of a [`SpreadRows`](op::SpreadRows).
    parts: Vec<[Array; 2]>,
}

/// What a backward pass gives for one array.
#[derive(Clone, Debug)]
pub enum Delta<T = Array> {
    /// All of it.
    Dense(T),
    /// Its rows that are not zero.
    Rows(Rows),
}

impl<T: From<Array>> Delta<T> {
    /// All of it.
    pub fn into_dense(self) -> Result<T> {
        match self {
            Self::Dense(array) => Ok(array),
            Self::Rows(rows) => rows.to_dense().map(T::from),
        }
    }
}

impl Delta {
    /// With a dense array as another type.
    pub fn map_dense<T: From<Array>>(self) -> Delta<T> {
        match self {
            Self::Dense(array) => Delta::Dense(array.into()),
            Self::Rows(rows) => Delta::Rows(rows),
        }
    }
}

impl Rows {
    /// Each of the `parts`, of which there is one at least, is indices and a row for each.
    pub fn new(table: Spec, parts: Vec<[Array; 2]>) -> Self {
        Self { table, parts }
    }

    /// The whole table.
    pub fn to_dense(&self) -> Result<Array> {
        let spread =
            |[indices, rows]: &[Array; 2]| Op::from(op::SpreadRows(self.table.shape()[0])).invoke(&[indices, rows]);
        let sum = spread(&self.parts[0])?.remove(0);
        self.parts[1..].iter().try_for_each(|part| sum.accumulate(&spread(part)?[0])).map(|()| sum)
    }
}

impl Array {
    /// Overwrites the values. If this is how they were last written, it touches only the old rows and the new.
    pub fn assign_rows(&self, rows: &Rows) -> Result<()> {
        self.write_rows(rows, Access::Write)
    }

    /// Adds to the values, and touches only the rows that change.
    pub fn accumulate_rows(&self, rows: &Rows) -> Result<()> {
        self.write_rows(rows, Access::Update)
    }

    /// Overwrites the rows that `indices` name, and touches no others.
    pub fn set_rows(&self, indices: &Self, rows: &Self) -> Result<()> {
        match self.context().is_gpu() {
            true => Op::from(op::IndexCopy::new()).invoke_into(self.context(), &[self, indices, rows], &[self]),
            false => Op::from(WriteRows::Set).invoke(&[indices, rows, self]).map(drop),
        }
    }

    fn write_rows(&self, rows: &Rows, access: Access) -> Result<()> {
        ensure!(rows.table == *self.spec(), "rows of {} cannot be written to {}", rows.table, self.spec());
        let (context, replaces) = (self.context(), access == Access::Write);
        if context.is_gpu() || self.spec().size() == 0 {
            let dense = rows.to_dense()?;
            return if replaces { self.assign(&dense) } else { self.accumulate(&dense) };
        }
        let (support, mut launch) = (self.support().unwrap_or_default(), Launch::new("write rows"));
        rows.parts.iter().flatten().for_each(|array| launch.read(array));
        launch.write(self, access);
        let known = support.clone();
        launch.push(move |parts: &[View<'_>], table: &mut [ViewMut<'_>]| {
            let (count, mut touched) = (table[0].spec().shape()[0], known.rows().map(|rows| rows.to_vec()));
            let bytes = table[0].spec().bytes() / count;
            match touched.take_if(|_| replaces) {
                Some(old) => old.iter().for_each(|row| table[0].bytes()[row * bytes..][..bytes].fill(0)),
                None if replaces => table[0].bytes().fill(0),
                None => {}
            }
            touched = touched.or(replaces.then(Vec::new));
            for inputs in parts.chunks(2) {
                let call = Call { context, inputs, outputs: table, random: Stream::default() };
                touched.iter_mut().for_each(|touched| touched.extend(named_rows(&call, count)));
                Op::from(WriteRows::Add).run_any_dtype(call)?;
            }
            known.set(touched);
            Ok(())
        })?;
        self.set_support(support);
        Ok(())
    }
}
