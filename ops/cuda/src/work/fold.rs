//! Generates the kernel that merges elements along some axes. A [`Map`] then makes results of its totals.

use mxrs_storage::DType;

use super::geometry::{FoldGrid, padded};
use super::kernel::c_type;
use super::map::{Generated, Map, Totals};
use super::{Dispatch, Template, Work};

/// The kinds of total in `totals.cuh`.
#[derive(Clone, Copy, Debug)]
pub enum Total {
    Sum,
    Product,
    Highest,
    Lowest,
    Squares,
    Weighted,
    Length,
    Moments,
    Exponentials,
    FirstHighest,
    FirstLowest,
}

impl Total {
    /// Its size, for numbers of this type.
    fn bytes(self, dtype: DType) -> usize {
        match self {
            Self::Sum | Self::Product | Self::Highest | Self::Lowest => dtype.size(),
            Self::Squares | Self::Weighted | Self::Length | Self::Exponentials => 2 * dtype.size(),
            Self::Moments => 4 * dtype.size(),
            Self::FirstHighest | Self::FirstLowest => 16,
        }
    }
}

impl Map {
    /// Merges the elements along the `folded` axes, in an order that only the shape decides. `terms` are the arguments
    /// that make the total of one element.
    pub fn fold(self, work: &mut Work, folded: &[bool], total: Total, terms: &str) -> Totals {
        let (operands, small) = (self.operand_count(), self.is_small());
        let [kept, merged] = [false, true]
            .map(|wanted| padded(self.loops(|axis| folded[axis] == wanted), if small { 2 } else { 1 }, operands));
        let in_rows = self.shape.iter().zip(folded).rfind(|(len, _)| **len != 1).is_none_or(|(_, folded)| *folded);
        let (kept_rank, result_count) = (kept.len(), kept.iter().map(|it| it.len).product());
        let (inner, bytes) = (if in_rows { kept_rank + merged.len() } else { kept_rank } - 1, total.bytes(self.dtype));
        let c_type = format!("{total:?}<{}>", c_type(self.dtype));

        let code = format!("lifted[lane] = Total::of({terms});");
        let generated = self.generate(work, Template::Fold, ([kept, merged].concat(), inner), &code);
        let Generated { kernel, parameters, body, lengths, arguments } = generated;
        let [items, members] = [&lengths[..kept_rank], &lengths[kept_rank..]].map(|lengths| lengths.iter().product());
        let FoldGrid { depth, blocks, parts } = FoldGrid::new(items, members, in_rows);
        let totals = Totals {
            parts: work.scratch(&[parts as usize, result_count, bytes], DType::U8),
            part_count: parts as usize,
            results: result_count,
            c_type,
        };
        let code = format!(
            "typedef {} Total;\nstatic_assert(sizeof(Total) == {bytes}, \"the totals have their room\");\n\
             KERNEL run(const Lengths lengths, const Share share, Total* parts{parameters}) {{\n  \
             fold(lengths, share, parts, [&](const Position& at_position, Total (&lifted)[LANES]) {{\n{body}  }});\n}}\n",
            totals.c_type
        );
        let kernel = kernel.define("KEPT", kept_rank).define("IN_ROWS", in_rows).with_code(code);
        let dispatch = Dispatch { grid: [blocks, parts], ..Dispatch::new(kernel, blocks) };
        if result_count > 0 {
            work.dispatch(dispatch.with(lengths).with([items, members, depth]).with([&totals.parts]).with(arguments));
        }
        totals
    }
}
