//! Rows that indices choose.

use mxrs_base::geometry::Channels;
use mxrs_base::number::Number;
use mxrs_engine::parallel_chunks;

use crate::elementwise::{CHUNK, for_chunks};
use crate::tensor::gather::{gather, scatter_sum};

/// The same rows of each of several tables.
pub struct Lookup {
    /// `outer` tables, of `count` rows with `inner` elements.
    pub tables: Channels,
    pub rows: Vec<usize>,
}

impl Lookup {
    /// One element for each of `indices`, which run along the same `lines` as the array, `chosen` to a line.
    pub fn along(lines: Channels, chosen: usize, mut indices: Vec<usize>) -> Self {
        let Channels { outer, count, inner } = lines;
        for (slab, indices) in indices.chunks_mut((chosen * inner).max(1)).enumerate() {
            for row in indices.chunks_mut(inner) {
                row.iter_mut()
                    .enumerate()
                    .for_each(|(column, index)| *index = (slab * count + *index) * inner + column);
            }
        }
        Self { tables: Channels { outer: 1, count: outer * count * inner, inner: 1 }, rows: indices }
    }

    /// Calls `body` on each table's part of `x` and of `y`, in parallel. `y` has elements.
    fn for_tables<T: Send + Sync>(&self, x: &[T], y: &mut [T], body: &(dyn Fn(&[T], &mut [T]) + Sync)) {
        let (x_len, y_len) = (x.len() / self.tables.outer, y.len() / self.tables.outer);
        let per_task = CHUNK.div_ceil(y_len);
        parallel_chunks(y, per_task * y_len, |task, y| {
            (task * per_task..).zip(y.chunks_mut(y_len)).for_each(|(table, y)| body(&x[table * x_len..][..x_len], y));
        });
    }

    pub fn gather<T: Copy + Default + Send + Sync>(&self, tables: &[T], y: &mut [T]) {
        self.for_tables(tables, y, &|table, y| match self.tables.inner {
            1 => for_chunks(y, |start, y| y.iter_mut().zip(&self.rows[start..]).for_each(|(y, &row)| *y = table[row])),
            width => gather((table, y), width, T::default(), |at| Some(self.rows[at])),
        });
    }

    /// The opposite of [`gather`](Self::gather), which adds up what goes to one row.
    pub fn scatter_sum<T: Number>(&self, x: &[T], tables: &mut [T]) {
        self.for_tables(x, tables, &|x, table| scatter_sum((x, table), self.tables.inner, &self.rows));
    }

    /// The same for one table, where the last to go to a row stays.
    pub fn scatter<T: Copy + Default + Send + Sync>(&self, x: &[T], table: &mut [T]) {
        let width = self.tables.inner;
        for_chunks(table, |_, part| part.fill(T::default()));
        x.chunks(width).zip(&self.rows).for_each(|(x, row)| table[row * width..][..width].copy_from_slice(x));
    }
}
