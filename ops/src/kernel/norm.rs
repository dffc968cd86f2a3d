//! Batch normalisation.

use mxrs_base::epilogue::Epilogue;

/// Its inputs are the data, gamma, beta, any residual, and the moving mean and variance.
///
/// The statistics that it used are further outputs, so its gradient is right in either mode.
#[derive(Clone, Debug)]
pub struct Norm {
    /// The channels' axis.
    pub axis: isize,
    /// Added to the variance.
    pub eps: f64,
    /// Whether it takes gamma to be one.
    pub fix_gamma: bool,
    /// If it normalises by the batch's statistics: the share of the moving ones that it keeps.
    pub momentum: Option<f64>,
    /// Whether users see the statistics.
    pub shows_statistics: bool,
    /// What it does after normalising.
    pub epilogue: Epilogue,
    /// Whether its readers normalise in their prologues. Its first output is then the constants that they need.
    pub gives_constants: bool,
}

impl Norm {
    /// Which input the epilogue adds.
    pub fn residual_input(&self) -> Option<usize> {
        self.epilogue.has_residual().then_some(3)
    }

    /// Whether the channels come last among so many axes.
    pub fn is_along_last_of(&self, rank: usize) -> bool {
        self.axis == -1 || self.axis + 1 == rank as isize
    }
}

/// Gives the gradients of a [`Norm`]'s data, gamma and beta, and of a residual that lies behind a ReLU.
#[derive(Clone, Debug)]
pub struct NormGradient {
    /// The forward pass.
    pub norm: Norm,
    /// Whether its last input is added to the data's gradient.
    pub has_addend: bool,
}

/// What is left of a [`Norm`] by moving statistics when it is folded into weights or constants.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Folding {
    /// Added to the variance.
    pub eps: f64,
    /// Whether gamma is taken to be one.
    pub fix_gamma: bool,
}

/// Normalises along the last axis. Its inputs are the data, its [`ScaleConstants`] and any residual.
#[derive(Clone, Debug, Default)]
pub struct Scale {
    /// What it does after normalising.
    pub epilogue: Epilogue,
}

impl Scale {
    /// Which input has the constants.
    pub const CONSTANTS_INPUT: usize = 1;
    /// Which input the epilogue adds, if it does.
    pub const RESIDUAL_INPUT: usize = 2;
}

/// From a [`Norm`]'s four weights, the means, the scales and the betas, one after the other and without denormals.
#[derive(Debug, PartialEq)]
pub struct ScaleConstants(pub Folding);
