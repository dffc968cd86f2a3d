//! The operators that MXNet has for sparse arrays. Inside a graph every array is dense, and so are theirs.

use mxrs_cpu::elementwise::map;
use mxrs_storage::{Buffer, StorageType, View};

use super::math::Reduce;
use crate::attributes::{Attribute, Kind};
use crate::op::prelude::*;

/// Each is another name for the operator without `_sparse_`.
#[rustfmt::skip]
const ALIASES: &[&str] = &[
    "_sparse_ElementWiseSum", "_sparse_Embedding", "_sparse_FullyConnected", "_sparse_LinearRegressionOutput",
    "_sparse_LogisticRegressionOutput", "_sparse_MAERegressionOutput", "_sparse_abs", "_sparse_add_n", "_sparse_arccos",
    "_sparse_arccosh", "_sparse_arcsin", "_sparse_arcsinh", "_sparse_arctan", "_sparse_arctanh", "_sparse_broadcast_add",
    "_sparse_broadcast_div", "_sparse_broadcast_minus", "_sparse_broadcast_mul", "_sparse_broadcast_plus",
    "_sparse_broadcast_sub", "_sparse_cast_storage", "_sparse_cbrt", "_sparse_ceil", "_sparse_clip", "_sparse_concat",
    "_sparse_cos", "_sparse_cosh", "_sparse_degrees", "_sparse_dot", "_sparse_elemwise_add", "_sparse_elemwise_div",
    "_sparse_elemwise_mul", "_sparse_elemwise_sub", "_sparse_exp", "_sparse_expm1", "_sparse_fix", "_sparse_floor",
    "_sparse_gamma", "_sparse_gammaln", "_sparse_log", "_sparse_log10", "_sparse_log1p", "_sparse_log2",
    "_sparse_make_loss", "_sparse_mean", "_sparse_negative", "_sparse_norm", "_sparse_radians", "_sparse_relu",
    "_sparse_rint", "_sparse_round", "_sparse_rsqrt", "_sparse_sigmoid", "_sparse_sign", "_sparse_sin", "_sparse_sinh",
    "_sparse_slice", "_sparse_sqrt", "_sparse_square", "_sparse_stop_gradient", "_sparse_sum", "_sparse_tan",
    "_sparse_tanh", "_sparse_trunc", "_sparse_where", "_sparse_zeros_like",
];

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["cast_storage"], CastStorage::parse);
    registry.add(&["_sparse_retain"], Retain::parse);
    registry.add(&["_square_sum"], |unread| Reduce::parse(unread).map(SquareSum));
    ALIASES.iter().for_each(|alias| registry.alias(alias, alias.trim_start_matches("_sparse_")));
}

impl Attribute for StorageType {
    fn expected() -> String {
        "one of default, row_sparse, csr".into()
    }

    fn kind() -> Kind {
        Kind::Choice(vec!["default", "row_sparse", "csr"])
    }

    fn read(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn write(&self) -> String {
        self.name().into()
    }
}

attributes! {
    /// `cast_storage`: the same values.
    CastStorage {
        required { stype: StorageType }
    }
}

impl Operator for CastStorage {
    fn name(&self) -> &'static str {
        "cast_storage"
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::ELEMENTWISE }
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(Definition::View)
    }
}

attributes! {
    /// `_sparse_retain`: keeps the rows that the indices name, and makes the others zero.
    Retain {}
}

impl Operator for Retain {
    fn name(&self) -> &'static str {
        "_sparse_retain"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "indices"])
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::NONE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        axis_of(0, inputs[0].shape())?;
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (x, height) = (call.input::<u8>(0), call.shape(0)[0]);
        let rows: Vec<_> =
            with_stored!(call.inputs[1].dtype(), T => call.input::<T>(1).iter().map(|row| row.as_i64()).collect());
        let (y, row_bytes) = (call.output::<u8>(), x.len() / height);
        y.fill(0);
        for row in rows.into_iter().filter_map(|row| usize::try_from(row).ok()).filter(|&row| row < height) {
            y[row * row_bytes..][..row_bytes].copy_from_slice(&x[row * row_bytes..][..row_bytes]);
        }
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(Self::new(), &[Head(0), Input(1)])?)])
    }
}

/// `_square_sum`: a `sum` of the squares.
#[derive(Debug)]
pub struct SquareSum(pub Reduce);

impl Attributes for SquareSum {
    fn attributes(&self) -> Vec<(&'static str, String)> {
        self.0.attributes()
    }
}

impl Operator for SquareSum {
    fn name(&self) -> &'static str {
        "_square_sum"
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_float(inputs)?;
        self.0.infer(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let spec = call.inputs[0].spec();
        let mut squares = Buffer::new(call.context, spec.bytes())?;
        if spec.size() > 0 {
            with_float!(call.dtype(), T => map(call.input::<T>(0), bytemuck::cast_slice_mut(&mut squares), |x| x * x));
        }
        self.0.run(Call { inputs: &[View::new(spec, &squares)?], ..call })
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let kept = self.0.clone().keepdims(true).infer(g.inputs())?;
        let head = g.reshape(Head(0), kept[0].shape().clone())?;
        let twice = g.scale(head, 2.0)?;
        Ok(vec![Some(g.mul(twice, Input(0))?)])
    }
}
