use super::boxes::{for_items, limit, match_greedily, ranked};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_bipartite_matching"], BipartiteMatching::parse);
    registry.order("_contrib_bipartite_matching", "is_ascend threshold topk");
}

attributes! {
    /// `_contrib_bipartite_matching`: pairs rows with columns of each matrix, taking the best free score each time.
    ///
    /// Only scores that are better than the threshold count. It gives each row's column and each column's row, or -1.
    BipartiteMatching {
        required { threshold: f64 }
        optional {
            /// Makes a lower score the better one.
            is_ascend: bool = false,
            /// If it is above zero, matching stops once there are more pairs than this: at one more, as in MXNet.
            topk: isize = -1,
        }
    }
}

impl BipartiteMatching {
    fn compute<T: Float>(&self, mut call: Call<'_, '_>) {
        let (shape, scores) = (call.shape(0), call.input::<T>(0));
        let (rows, columns) = (shape[shape.len() - 2], shape[shape.len() - 1]);
        let merit = |score: T| if self.is_ascend { -score } else { score };
        for_items(scores.len() / (rows * columns), call.outputs(), |item, [of_rows, of_columns]: [&mut [T]; 2]| {
            let scores = &scores[item * rows * columns..][..rows * columns];
            let good = (0..scores.len()).filter(|&cell| merit(scores[cell]) > merit(T::from_f64(self.threshold)));
            let pairs = match_greedily(ranked(good, usize::MAX, |cell| merit(scores[cell])), rows, columns);
            of_rows.fill(-T::one());
            of_columns.fill(-T::one());
            for (row, column) in pairs.take(limit(self.topk).saturating_add(1)) {
                (of_rows[row], of_columns[column]) = (T::from_f64(column as f64), T::from_f64(row as f64));
            }
        });
    }
}

impl Operator for BipartiteMatching {
    fn name(&self) -> &'static str {
        "_contrib_bipartite_matching"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_output_count(2)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let [ref batch @ .., rows, columns] = inputs[0].shape()[..] else {
            bail!("its data must have at least two axes")
        };
        items_not_empty(inputs[0].shape(), 0..batch.len())?;
        let dtype = same_float(inputs)?;
        Ok(smallvec![Spec::new([batch, &[rows]].concat(), dtype)?, Spec::new([batch, &[columns]].concat(), dtype)?])
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        with_float!(call.dtype(), T => self.compute::<T>(call));
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
