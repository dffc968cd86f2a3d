use mxrs_autograd::internal::Call;
use mxrs_autograd::{Chained, NDArray, Result, op};
use mxrs_base::{bail, ensure};

use super::per_channel::PerChannel;
use crate::block::Block;
use crate::children::{Children, Visitor};
use crate::parameter::Parameter;

/// Divides each row along the last axis by the root of its mean square, with a learned factor for each place on it.
#[derive(Clone, Debug)]
#[must_use]
pub struct RmsNorm {
    epsilon: f64,
    gamma: PerChannel,
}

impl Default for RmsNorm {
    fn default() -> Self {
        Self::new()
    }
}

impl RmsNorm {
    /// With factors that start at one.
    pub fn new() -> Self {
        Self { epsilon: 1e-6, gamma: PerChannel::new(1.0) }
    }

    /// Added to the mean square. The default is 1e-6.
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// The length of the last axis, which otherwise comes from the first call.
    pub fn in_channels(self, in_channels: usize) -> Self {
        self.gamma.declare_length(0, in_channels);
        self
    }

    /// The factor.
    pub fn gamma(&self) -> &Parameter {
        &self.gamma
    }
}

impl Children for RmsNorm {
    fn visit(&self, visitor: &mut Visitor) {
        visitor.layer("rmsnorm", &[("gamma", Some(self.gamma()))]);
    }
}

impl Block for RmsNorm {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        let (_call, shape) = (Call::begin(), x.spec_for_checks().shape());
        let Some(&len) = shape.last() else { bail!("RmsNorm needs an input with an axis") };
        let gamma = self.gamma.data_for([len], x.context())?;
        let factors = gamma.spec_for_checks().size();
        ensure!(factors == len, "RmsNorm has {factors} factors, but its input has shape {shape}");
        // A norm is summed in float64, so it holds where the squares would overflow.
        let wide = if x.dtype().is_half() { x.astype(x.dtype().widened())? } else { x.clone() };
        let root = wide.apply(op::Norm::new().axis(vec![-1]).keepdims(true), &[]).over((len as f64).sqrt());
        let normalised = &wide / root.apply(op::Scalar::new(op::ScalarKind::Hypot, self.epsilon.sqrt()), &[]);
        (if x.dtype().is_half() { normalised.astype(x.dtype()) } else { normalised }) * gamma
    }
}
