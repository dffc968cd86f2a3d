//! NumPy's functions that MXNet's own arrays lack.

use mxrs_ops::operator::Attribute;
use mxrs_ops::{Op, Result, op};

use crate::ndarray::NDArray;

impl NDArray {
    /// The products of the matrices in the last two axes. The other axes are broadcast, and a vector is one matrix.
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        self.apply(Op::parse("_npi_matmul", [])?, &[other])
    }

    /// Sums of products in Einstein's notation, such as `"bij,bjk->bik"`.
    pub fn einsum(subscripts: &str, arrays: &[&Self]) -> Result<Self> {
        let count = arrays.len().to_string();
        Self::of_all(Op::parse("_npi_einsum", [("num_args", &*count), ("subscripts", subscripts)])?, arrays)
    }

    /// A copy with zeros above a diagonal of its last two axes. That lies `k` above the main one.
    pub fn tril(&self, k: isize) -> Result<Self> {
        self.apply(Op::parse("_npi_tril", [("k", &*k.to_string())])?, &[])
    }

    /// The same with zeros below the diagonal.
    pub fn triu(&self, k: isize) -> Result<Self> {
        self.apply(Op::parse("_npi_triu", [("k", &*k.to_string())])?, &[])
    }

    /// A copy with so many of `value` before and after each axis.
    pub fn pad(&self, widths: impl IntoIterator<Item = (usize, usize)>, value: f64) -> Result<Self> {
        mxrs_ops::integers::check_filling(self.dtype(), value)?;
        let pairs: Vec<_> = widths.into_iter().map(|(before, after)| format!("({before}, {after})")).collect();
        let attributes = [("pad_width", &*format!("({})", pairs.join(", "))), ("constant_value", &*value.write())];
        self.apply(Op::parse("_npi_pad", attributes)?, &[])
    }

    /// One where an element is a NaN, and zero elsewhere.
    pub fn isnan(&self) -> Result<Self> {
        self.not_equal(self)
    }

    /// The variance of all the elements, with shape `(1,)`. It divides by their number.
    pub fn var(&self) -> Result<Self> {
        self.reshape([-1])?.var_axes([0])
    }

    /// The variances along some axes.
    pub fn var_axes(&self, axes: impl Into<Vec<isize>>) -> Result<Self> {
        self.in_at_least_f32(|x| {
            let mean = op::Reduce::mean().axis(axes.into());
            (x - x.apply(mean.clone().keepdims(true), &[]))?.square()?.apply(mean, &[])
        })
    }

    /// `log(sum(exp(x)))` along an axis, which does not overflow.
    pub fn logsumexp(&self, axis: isize) -> Result<Self> {
        self.in_at_least_f32(|x| {
            let most = x.detach()?.apply(op::Reduce::max().axis(vec![axis]).keepdims(true), &[])?;
            // An infinite one would be taken from itself.
            let shift = most.abs()?.lesser(f64::INFINITY)?.select(&most, &most.zeros_like()?)?;
            (x - &shift)?.exp()?.sum_axes([axis])?.log() + shift.sum_axes([axis])?
        })
    }

    fn in_at_least_f32(&self, formula: impl FnOnce(&Self) -> Result<Self>) -> Result<Self> {
        let x = self.in_floats()?;
        if x.dtype().is_half() { formula(&x.astype(x.dtype().widened())?)?.astype(x.dtype()) } else { formula(&x) }
    }
}

/// Those whose shapes depend on values wait for them. A hybridized block does too, and plans what follows for each
/// shape.
impl NDArray {
    /// The rows for which `mask`, a vector, is not zero.
    pub fn boolean_mask(&self, mask: &Self) -> Result<Self> {
        self.apply(op::BooleanMask::new(), &[mask])
    }

    /// A row of coordinates for each element that is not zero, in int64.
    pub fn nonzero(&self) -> Result<Self> {
        self.apply(op::Nonzero::new(), &[])
    }

    /// The distinct elements, in ascending order. [`op::Unique`] also counts them.
    pub fn unique(&self) -> Result<Self> {
        self.apply(op::Unique::new(), &[])
    }
}
