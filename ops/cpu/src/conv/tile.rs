//! The tiles of Winograd's method, from which a convolution's own is chosen.

/// When the filter is transformed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Transform {
    /// As it is packed.
    Beforehand,
    /// A few channels at a time, by the task that needs them. That repeats work, but a filter that is too large for
    /// the cache is then read from memory at its own size, and not at up to four times that.
    InPassing,
}

/// The lengths of a tile and of the filter along one axis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Side {
    pub(super) pixels: usize,
    pub(super) taps: usize,
}

impl Side {
    /// The length of a patch.
    #[inline(always)]
    pub(super) const fn points(self) -> usize {
        self.pixels + self.taps - 1
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tile {
    pub(super) down: Side,
    pub(super) across: Side,
}

impl Tile {
    /// Eight points along both axes would save more, but round ten times as much.
    pub(super) const ALL: [Self; 7] = [
        Self::new([2, 2], [3, 3]),
        Self::new([4, 4], [3, 3]),
        Self::new([2, 2], [5, 5]),
        Self::new([1, 4], [1, 3]),
        Self::new([4, 1], [3, 1]),
        Self::new([1, 2], [1, 7]),
        Self::new([2, 1], [7, 1]),
    ];
    pub(super) const MOST_POINTS: usize = 36;

    const fn new(pixels: [usize; 2], taps: [usize; 2]) -> Self {
        Self { down: Side { pixels: pixels[0], taps: taps[0] }, across: Side { pixels: pixels[1], taps: taps[1] } }
    }

    /// The elements of a patch.
    #[inline(always)]
    pub(super) const fn points(self) -> usize {
        self.down.points() * self.across.points()
    }

    #[inline(always)]
    pub(super) const fn taps(self) -> usize {
        self.down.taps * self.across.taps
    }

    /// Tiles that are multiplied at once: enough to use each weight many times, and few enough to stay in the cache.
    pub(super) const fn most_in_block(self) -> usize {
        if self.points() < Self::MOST_POINTS { 150 } else { 66 }
    }
}

/// Evaluates `$body` with `$constant` as the index of `$tile` in [`Tile::ALL`].
macro_rules! with_tile {
    ($tile:expr, $constant:ident => $body:expr) => {
        with_tile!($tile, $constant => $body; 0 1 2 3 4 5 6)
    };
    ($tile:expr, $constant:ident => $body:expr; $($index:literal)*) => {
        match $tile {
            // Only f32 is ever chosen, and the test keeps f64's copies out of the build.
            _ if const { size_of::<S::T>() != 4 } => unreachable!("Winograd is for f32"),
            $(tile if tile == Tile::ALL[$index] => {
                const $constant: usize = $index;
                $body
            })*
            tile => unreachable!("{tile:?} is not among the tiles"),
        }
    };
}

pub(super) use with_tile;

/// How many tiles of so many `pixels` cover an axis. A dilated filter parts it into images that lie between each other,
/// and each of those has its own.
pub(super) fn tiles_along(len: usize, dilate: usize, pixels: usize) -> usize {
    dilate * len.div_ceil(dilate).div_ceil(pixels)
}
