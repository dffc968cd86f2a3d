//! The element-wise work that a kernel does as it reads its input, or before it stores its result.

use smallvec::SmallVec;

use crate::number::Number;

/// A normalisation and a clamp that a kernel applies as it reads its first input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prologue {
    pub clamp: Option<(f64, f64)>,
}

/// One element-wise operation of an [`Epilogue`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PostOp {
    /// Adds another array, the residual.
    Add,
    /// Zeroes what is negative.
    Relu,
    /// Keeps values between bounds. Its gradient needs the value before it, which few kernels can compute again.
    Clip(f64, f64),
}

impl PostOp {
    fn bounds(self) -> Option<(f64, f64)> {
        match self {
            Self::Add => None,
            Self::Relu => Some((0.0, f64::INFINITY)),
            Self::Clip(low, high) => Some((low, high)),
        }
    }

    /// The values strictly between which a gradient passes. Only what is computed in f32 is fused.
    fn open(self) -> Option<(f32, f32)> {
        match self {
            Self::Add => None,
            Self::Relu => Some((0.0, f32::INFINITY)),
            Self::Clip(low, high) => Some(((low as f32).next_down(), (high as f32).next_up())),
        }
    }
}

/// What a kernel does to each result before it stores it, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Epilogue(SmallVec<[PostOp; 2]>);

impl From<PostOp> for Epilogue {
    fn from(only: PostOp) -> Self {
        Self(smallvec::smallvec![only])
    }
}

impl Epilogue {
    /// With one more operation, if the kernels can do that: they add once, and then clamp.
    pub fn then(&self, next: PostOp) -> Option<Self> {
        (next != PostOp::Add || self.is_empty()).then(|| Self(self.0.iter().copied().chain([next]).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_residual(&self) -> bool {
        self.0.contains(&PostOp::Add)
    }

    /// The one clamp that does what all of its own do.
    pub fn clamp(&self) -> Option<(f64, f64)> {
        self.0.iter().filter_map(|op| op.bounds()).fold(None, |before, (low, high)| {
            let (least, most) = before.unwrap_or((f64::NEG_INFINITY, f64::INFINITY));
            Some((least.at_least(low).at_most(high), most.at_least(low).at_most(high)))
        })
    }

    /// The values strictly between which a gradient passes the clamp.
    pub fn open(&self) -> Option<(f32, f32)> {
        self.0.iter().filter_map(|op| op.open()).reduce(|a, b| (a.0.max(b.0), a.1.min(b.1)))
    }

    /// Whether the output tells where a gradient passes, as it does with a ReLU or no clamp at all.
    pub fn output_gates(&self) -> bool {
        self.open().is_none() || self.open() == PostOp::Relu.open()
    }
}
