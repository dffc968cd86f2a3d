//! Bilinear sampling of channels-first images at the points of a grid.
//!
//! A grid has a plane of x and then one of y, in which -1 and 1 are the first and the last pixel. Outside is zero.

use mxrs_base::number::Float;

use super::elementwise::for_chunks;
use super::rows::for_rows;

#[derive(Clone, Copy)]
pub struct Sampler {
    pub channels: usize,
    pub height: usize,
    pub width: usize,
    /// How many points each image's grid has.
    pub points: usize,
}

/// The four pixels around a point, row by row, and how far right and down from the first it lies.
#[derive(Clone, Copy)]
struct Cell<T> {
    corners: [Option<usize>; 4],
    right: T,
    down: T,
}

impl<T: Float> Cell<T> {
    fn weights(&self) -> [T; 4] {
        let Self { right, down, .. } = *self;
        let (left, up) = (T::one() - right, T::one() - down);
        [up * left, up * right, down * left, down * right]
    }

    /// The derivatives of the weights by x or by y, in pixels.
    fn slopes(&self, by_x: bool) -> [T; 4] {
        let Self { right, down, .. } = *self;
        let (left, up) = (T::one() - right, T::one() - down);
        if by_x { [-up, up, -down, down] } else { [-left, -right, left, right] }
    }

    fn mix(&self, plane: &[T], weights: [T; 4]) -> T {
        let term = |(corner, weight): (Option<usize>, T)| corner.map_or(T::zero(), |at| plane[at] * weight);
        self.corners.into_iter().zip(weights).map(term).fold(T::zero(), T::plus)
    }
}

/// How many pixels one unit of a grid is, along an axis of `len`.
pub fn pixels_per_unit<T: Float>(len: usize) -> T {
    T::from_f64((len - 1) as f64 / 2.0)
}

impl Sampler {
    fn cells<T: Float>(&self, grid: &[T]) -> Vec<Cell<T>> {
        let along = |unit: T, len: usize| {
            let at = (unit + T::one()) * pixels_per_unit(len);
            let inside = |step| usize::try_from(at.floor().as_i64().saturating_add(step)).ok().filter(|&at| at < len);
            ([inside(0), inside(1)], at - at.floor())
        };
        let cell = |(&x, &y): (&T, &T)| {
            let ((columns, right), (rows, down)) = (along(x, self.width), along(y, self.height));
            let corners = std::array::from_fn(|corner| Some(rows[corner / 2]? * self.width + columns[corner % 2]?));
            Cell { corners, right, down }
        };
        grid.iter().zip(&grid[self.points..]).map(cell).collect()
    }

    pub fn forward<T: Float>(&self, [x, grids]: [&[T]; 2], y: &mut [T]) {
        let (plane, points) = (self.height * self.width, self.points);
        for (image, (y, grid)) in y.chunks_mut(self.channels * points).zip(grids.chunks(2 * points)).enumerate() {
            let cells = self.cells(grid);
            for_rows(y, points, |channel, y| {
                let x = &x[(image * self.channels + channel) * plane..];
                y.iter_mut().zip(&cells).for_each(|(y, cell)| *y = cell.mix(x, cell.weights()));
            });
        }
    }

    pub fn backward<T: Float>(&self, [dy, x, grids]: [&[T]; 3], [dx, d_grids]: [&mut [T]; 2]) {
        let (channels, plane, points) = (self.channels, self.height * self.width, self.points);
        for (image, (dx, d_grid)) in dx.chunks_mut(channels * plane).zip(d_grids.chunks_mut(2 * points)).enumerate() {
            let cells = self.cells(&grids[image * 2 * points..][..2 * points]);
            let (dy, x) = (&dy[image * channels * points..], &x[image * channels * plane..]);
            for_rows(dx, plane, |channel, dx| {
                dx.fill(T::zero());
                for (cell, &dy) in cells.iter().zip(&dy[channel * points..]) {
                    for (corner, weight) in cell.corners.into_iter().zip(cell.weights()) {
                        corner.into_iter().for_each(|at| dx[at] = dx[at] + dy * weight);
                    }
                }
            });
            for (d_grid, (by_x, len)) in d_grid.chunks_mut(points).zip([(true, self.width), (false, self.height)]) {
                for_chunks(d_grid, |start, sums| {
                    sums.fill(T::zero());
                    for channel in 0..channels {
                        let (dy, x) = (&dy[channel * points + start..], &x[channel * plane..]);
                        for ((sum, cell), &dy) in sums.iter_mut().zip(&cells[start..]).zip(dy) {
                            *sum = *sum + dy * cell.mix(x, cell.slopes(by_x)) * pixels_per_unit(len);
                        }
                    }
                });
            }
        }
    }
}
