//! The optimizers' formulas, as data.

/// What one step does to each element, with every number that depends on the step already worked out.
///
/// The fields have the meanings of the settings of `mxrs_gluon::optim`. A formula keeps a momentum only if it has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Formula {
    Sgd { momentum: Option<f64> },
    Nag { momentum: f64 },
    Signum { momentum: Option<f64>, wd_lh: f64 },
    AdaGrad { eps: f64 },
    AdaDelta { rho: f64, epsilon: f64 },
    RmsProp { gamma1: f64, epsilon: f64, clip_weights: f64 },
    CenteredRmsProp { gamma1: f64, gamma2: f64, epsilon: f64, clip_weights: f64 },
    Ftrl { lamda1: f64, beta: f64 },
    Adam(Moments),
    AdamW(Moments),
    Adamax { beta1: f64, beta2: f64 },
    Nadam { moments: Moments, grad_scale: f64, mean_scale: f64, variance_scale: f64 },
    Lamb { moments: Moments, mean_scale: f64, variance_scale: f64, lower_bound: f64, upper_bound: f64 },
    Lars { momentum: Option<f64>, eta: f64, eps: f64 },
}

/// The settings of a moving mean and variance of the gradient.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moments {
    pub beta1: f64,
    pub beta2: f64,
    pub epsilon: f64,
}

impl Formula {
    /// How many arrays it keeps beside the weight.
    pub fn state_count(&self) -> usize {
        match self {
            Self::Sgd { momentum } | Self::Signum { momentum, .. } | Self::Lars { momentum, .. } => {
                usize::from(momentum.is_some())
            }
            Self::Nag { .. } | Self::AdaGrad { .. } | Self::RmsProp { .. } => 1,
            Self::AdaDelta { .. } | Self::Ftrl { .. } | Self::Adamax { .. } => 2,
            Self::Adam(_) | Self::AdamW(_) | Self::Nadam { .. } | Self::Lamb { .. } => 2,
            Self::CenteredRmsProp { .. } => 3,
        }
    }
}

/// The numbers that every formula takes.
#[derive(Clone, Copy, Debug)]
pub struct Rates {
    pub lr: f64,
    pub wd: f64,
    pub rescale: f64,
    pub clip: f64,
}
