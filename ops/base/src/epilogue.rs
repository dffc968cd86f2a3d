//! The element-wise work that a kernel does as it reads its input, or before it stores its result.

use smallvec::SmallVec;

use crate::number::Float;

/// Keeps values between two bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Clamp<T = f64> {
    pub low: T,
    pub high: T,
    /// Whether a NaN becomes `low`. Otherwise it stays.
    pub drops_nan: bool,
}

impl<T: Copy> Clamp<T> {
    #[inline(always)]
    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Clamp<U> {
        Clamp { low: convert(self.low), high: convert(self.high), drops_nan: self.drops_nan }
    }
}

impl<T: Float> Clamp<T> {
    #[inline(always)]
    pub fn between(low: T, high: T) -> Self {
        Self { low, high, drops_nan: false }
    }

    /// The one that changes nothing.
    #[inline(always)]
    pub fn unbounded() -> Self {
        Self::between(T::neg_infinity(), T::infinity())
    }

    #[inline(always)]
    pub fn apply(self, x: T) -> T {
        if self.drops_nan && x.is_nan() { self.low } else { x.at_least(self.low).at_most(self.high) }
    }
}

/// A normalisation and a clamp that a kernel applies as it reads its first input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prologue {
    pub clamp: Option<Clamp>,
}

/// An activation that multiplies a value by a smooth step of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gating {
    Gelu,
    /// The step is the sigmoid.
    Silu,
}

/// One element-wise operation of an [`Epilogue`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PostOp {
    /// Adds another array, the residual.
    Add,
    /// Zeroes what is negative.
    Relu,
    /// The same, and a NaN too.
    ReluDroppingNan,
    /// Keeps values between bounds. Its gradient needs the value before it, which few kernels can compute again.
    Clip(f64, f64),
}

impl PostOp {
    fn clamp(self) -> Option<Clamp> {
        let relu = Clamp::between(0.0, f64::INFINITY);
        match self {
            Self::Add => None,
            Self::Relu => Some(relu),
            Self::ReluDroppingNan => Some(Clamp { drops_nan: true, ..relu }),
            Self::Clip(low, high) => Some(Clamp::between(low, high)),
        }
    }

    /// The values strictly between which a gradient passes. Only what is computed in f32 is fused.
    fn open(self) -> Option<(f32, f32)> {
        match self {
            Self::Add => None,
            Self::Relu | Self::ReluDroppingNan => Some((0.0, f32::INFINITY)),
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
        let fits = match next {
            PostOp::Add => self.is_empty(),
            // After another clamp, zero need not be the least value.
            PostOp::ReluDroppingNan => self.clamp().is_none(),
            PostOp::Relu | PostOp::Clip(..) => true,
        };
        fits.then(|| Self(self.0.iter().copied().chain([next]).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_residual(&self) -> bool {
        self.0.contains(&PostOp::Add)
    }

    /// The one clamp that does what all of its own do.
    pub fn clamp(&self) -> Option<Clamp> {
        self.0.iter().filter_map(|op| op.clamp()).reduce(|before, next| before.map(|bound| next.apply(bound)))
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
