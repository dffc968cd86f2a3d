use mxrs_base::epilogue::Epilogue;

use crate::attributes::Unread;
use crate::kernel::Norm;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_SyncBatchNorm"], BatchNorm::parse_synchronised);
    registry
        .add(&["_contrib_BatchNormWithReLU"], |unread| Ok(BatchNorm { has_relu: true, ..BatchNorm::parse(unread)? }));
    registry.add(&["BatchNorm", "BatchNorm_v1", "CuDNNBatchNorm"], BatchNorm::parse);
    registry.order("_contrib_SyncBatchNorm", "eps momentum fix_gamma use_global_stats output_mean_var ndev key");
}

attributes! {
    /// `BatchNorm`, on the inputs `data`, `gamma`, `beta`, `moving_mean` and `moving_var`.
    ///
    /// In training it normalises by the batch's statistics, and moves the last two inputs towards them.
    BatchNorm {
        optional {
            /// Added to the variance. The default is 0.001.
            eps: f64 = 1e-3,
            /// The share of the moving statistics that a step keeps. The default is 0.9.
            momentum: f64 = 0.9,
            /// Takes gamma to be one. The default is true.
            fix_gamma: bool = true,
            /// Uses the moving statistics in training too.
            use_global_stats: bool = false,
            /// Also gives the mean and, as MXNet does, the reciprocal of the deviation. They pass no gradient back.
            output_mean_var: bool = false,
            /// The channels' axis. The default is 1.
            axis: isize = 1,
        }
        ignored { "cudnn_off", "min_calib_range", "max_calib_range" }
        inner {
            /// Whether a ReLU follows, as in `_contrib_BatchNormWithReLU`.
            pub has_relu: bool,
        }
    }
}

impl BatchNorm {
    /// `_contrib_SyncBatchNorm`. A batch is on one device, so there is nothing to synchronise.
    pub(super) fn parse_synchronised(unread: &mut Unread<'_>) -> Result<Self> {
        unread.ignore(&["key", "ndev"]);
        let norm = Self::parse(unread)?;
        // Its third output would be the variance itself.
        ensure!(!norm.output_mean_var, "its output_mean_var is not supported");
        Ok(norm)
    }

    fn norm(&self) -> Norm {
        Norm {
            axis: self.axis,
            eps: self.eps,
            fix_gamma: self.fix_gamma,
            momentum: (!self.use_global_stats).then_some(self.momentum),
            shows_statistics: self.output_mean_var,
            epilogue: if self.has_relu { PostOp::Relu.into() } else { Epilogue::default() },
            gives_constants: false,
        }
    }
}

impl Operator for BatchNorm {
    fn name(&self) -> &'static str {
        if self.has_relu { "_contrib_BatchNormWithReLU" } else { "BatchNorm" }
    }

    fn ports(&self) -> Ports<'_> {
        self.norm().own_ports()
    }

    fn properties(&self) -> Properties {
        Properties { weight_type: WeightType::Widened, ..Properties::LAYER }
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        self.norm().weight_shapes(data)
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.norm().into())
    }

    fn variant(&self, variant: Variant) -> Option<Op> {
        match variant {
            Variant::Inference => (!self.use_global_stats).then(|| self.clone().use_global_stats(true).into()),
            _ => None,
        }
    }
}
