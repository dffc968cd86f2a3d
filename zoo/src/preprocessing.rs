/// How a photo becomes a network's input: scaled, cut to a square at its centre, and normalised.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Preprocessing {
    size: usize,
    shorter_side: usize,
    bicubic: bool,
    grey: bool,
    mean: [f32; 3],
    std: [f32; 3],
}

impl Preprocessing {
    /// Gluon's: a bilinear resize, of which the square takes seven eighths, and ImageNet's mean and deviation.
    pub fn new(size: usize) -> Self {
        Self {
            size,
            shorter_side: size.saturating_mul(8).div_ceil(7),
            bicubic: false,
            grey: false,
            mean: [0.485, 0.456, 0.406],
            std: [0.229, 0.224, 0.225],
        }
    }

    /// Scales the photo's shorter side to this length before the square is cut.
    pub fn with_shorter_side(self, shorter_side: usize) -> Self {
        Self { shorter_side, ..self }
    }

    /// Scales with a bicubic filter, and not a bilinear one.
    pub fn with_bicubic(self, bicubic: bool) -> Self {
        Self { bicubic, ..self }
    }

    /// Gives one channel of brightness, which the first mean and deviation normalise.
    pub fn with_grey(self, grey: bool) -> Self {
        Self { grey, ..self }
    }

    /// Subtracts `mean` from red, green and blue, which run from 0 to 1, and divides them by `std`.
    pub fn with_normalization(self, mean: [f32; 3], std: [f32; 3]) -> Self {
        Self { mean, std, ..self }
    }

    /// The height and width of the square.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The length to which the photo's shorter side is scaled.
    pub fn shorter_side(&self) -> usize {
        self.shorter_side
    }

    /// Whether the filter is bicubic.
    pub fn is_bicubic(&self) -> bool {
        self.bicubic
    }

    /// Whether there is one channel, and not three.
    pub fn is_grey(&self) -> bool {
        self.grey
    }

    /// What is subtracted from each channel.
    pub fn mean(&self) -> [f32; 3] {
        self.mean
    }

    /// What each channel is then divided by.
    pub fn std(&self) -> [f32; 3] {
        self.std
    }
}
