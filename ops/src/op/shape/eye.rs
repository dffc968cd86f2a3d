use crate::attributes::{Attribute, Unread};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_eye"], Eye::parse);
    registry.order("_eye", "N M k ctx dtype");
}

/// `_eye`: a matrix with ones on a diagonal, and zeros elsewhere.
#[derive(Clone, Debug)]
#[must_use]
pub struct Eye {
    rows: usize,
    columns: usize,
    k: isize,
    dtype: DType,
}

impl Eye {
    /// The float32 matrix with ones on its main diagonal. It is square if `columns` is 0.
    pub fn new(rows: usize, columns: usize) -> Self {
        Self { rows, columns: if columns == 0 { rows } else { columns }, k: 0, dtype: DType::F32 }
    }

    /// How far the diagonal lies above the main one.
    pub fn k(self, k: isize) -> Self {
        Self { k, ..self }
    }

    /// The data type.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// Written out, since MXNet's names for the lengths are capitals.
    pub(super) fn parse(unread: &mut Unread<'_>) -> Result<Self> {
        unread.ignore(&["ctx"]);
        let eye = Self::new(unread.require("N")?, unread.or("M", 0)?);
        Ok(eye.k(unread.or("k", 0)?).dtype(unread.or("dtype", DType::F32)?))
    }
}

impl Attributes for Eye {
    fn attributes(&self) -> Vec<(&'static str, String)> {
        vec![
            ("N", self.rows.write()),
            ("M", self.columns.write()),
            ("k", self.k.write()),
            ("dtype", self.dtype.write()),
        ]
    }
}

impl Operator for Eye {
    fn name(&self) -> &'static str {
        "_eye"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&[])
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        output([self.rows, self.columns], self.dtype)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        super::full::fill(0.0, &mut call);
        let diagonal = (self.k.min(0).unsigned_abs()..self.rows).zip(self.k.max(0).unsigned_abs()..self.columns);
        with_number!(self.dtype, T => {
            let y = call.output();
            diagonal.for_each(|(row, column)| y[row * self.columns + column] = T::from_i64(1));
        });
        Ok(())
    }
}
