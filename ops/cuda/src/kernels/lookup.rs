//! Elements and rows that indices choose.

use mxrs_base::Result;
use mxrs_base::geometry::Channels;
use mxrs_storage::DType;

use crate::work::{Dispatch, Kernel, THREADS, Template, blocks};
use crate::{Map, Tensor, Work};

/// About as many threads as a large GPU runs at once.
const SCATTERING_THREADS: usize = 1 << 16;
/// Each element looks through all the indices of its line, which for long lines is slower than the host.
const MOST_SEARCHED: usize = 4096;

/// Brings an index within the range of a table.
pub trait Resolve {
    /// Gives the map `index` and `count`, and returns the C++ of the index to use.
    fn resolving(self, map: Map, indices: &Tensor, count: usize) -> (Map, &'static str);
}

/// How indices go with `outer` tables, of `count` rows with `inner` elements.
#[derive(Clone, Copy)]
pub enum Choice {
    /// They choose the same rows of each table.
    Rows(Channels),
    /// They have the shape of the result, and each chooses along its own line.
    Elements(Channels),
}

impl Choice {
    /// The tables, and the indices in a shape that broadcasts to the result's three axes.
    fn laid_out(self, indices: &Tensor) -> (Channels, Tensor, usize) {
        match self {
            Self::Rows(tables) => (tables, indices.per_channel(), indices.size()),
            Self::Elements(lines) => {
                let count = indices.size() / lines.population();
                (lines, indices.by_channel(Channels { count, ..lines }), count)
            }
        }
    }

    pub fn gather(self, work: &mut Work, mode: impl Resolve, [x, indices]: [&Tensor; 2], y: &Tensor) {
        let (tables @ Channels { outer, count, inner }, indices, chosen) = self.laid_out(indices);
        let y = y.by_channel(Channels { count: chosen, ..tables });
        let map =
            Map::over(&y).write("y", &y).table("x", x).position("table", &[outer, 1, 1]).position("column", &[inner]);
        let (map, row) = mode.resolving(map.whole("inner", inner), &indices, count);
        map.run(work, &format!("y = widen(x[(table * count + {row}) * inner + column]);"));
    }

    /// The opposite of [`gather`](Self::gather), which adds up what goes to one place.
    pub fn scatter_sum(
        self,
        work: &mut Work,
        mode: impl Resolve,
        [x, indices]: [&Tensor; 2],
        y: &Tensor,
    ) -> Result<()> {
        if x.size() == 0 {
            work.fill(y, 0.0);
            return Ok(());
        }
        let (tables @ Channels { outer, count, inner }, indices, chosen) = self.laid_out(indices);
        let rows = work.scratch(&indices.shape(), DType::I64);
        let (map, row) = mode.resolving(Map::over(&rows).write("row", &rows), &indices, count);
        map.run(work, &format!("row = {row};"));
        if let Self::Elements(_) = self {
            if chosen > MOST_SEARCHED {
                return work.go_through_host();
            }
            let y = y.by_channel(tables);
            let map = Map::over(&y)
                .write("y", &y)
                .table("x", x)
                .table("rows", &rows)
                .whole("chosen", chosen)
                .whole("inner", inner);
            map.position("line", &[outer, 1, 1]).position("row", &[count, 1]).position("column", &[inner]).run(
                work,
                "y = 0;
                for (Whole at = line * chosen * inner + column; at < (line + 1) * chosen * inner; at += inner) {
                  if (rows[at] == row) y = plus(y, widen(x[at]));
                }",
            );
            return Ok(());
        }
        let is_narrow = y.dtype() != y.computed();
        let sums = if is_narrow { work.scratch(&y.shape(), y.computed()) } else { y.clone() };
        work.fill(&sums, 0.0);
        let lanes = inner.min(THREADS);
        let owners = (SCATTERING_THREADS / (outer * lanes)).clamp(1, count.min(chosen)).next_power_of_two();
        let threads = outer * owners * lanes;
        let kernel = Kernel::new(Template::Scatter, "scatter_sum", x.dtype(), threads).storing("S", x.dtype());
        work.dispatch(
            Dispatch::new(kernel, blocks(threads))
                .with([outer, count, inner, chosen, owners, lanes])
                .with([&rows, x, &sums]),
        );
        if is_narrow {
            work.copy(&sums, y);
        }
        Ok(())
    }
}
