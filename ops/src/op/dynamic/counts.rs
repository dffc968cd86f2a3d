//! Operators that count values into bins.

use mxrs_storage::{View, heap};

use crate::call::numbers;
use crate::op::Take;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_npi_bincount"], Bincount::parse);
    registry.add(&["_histogram"], Histogram::parse);
}

attributes! {
    /// `_npi_bincount`: how often each whole number from zero up occurs in a vector.
    Bincount {
        optional {
            /// The least number of bins.
            minlength: usize = 0,
            /// Sums a second input in the place of ones.
            has_weights: bool = false,
        }
        inner { bins: Option<usize> }
    }
}

impl Bincount {
    fn bins_for(&self, values: &[f64]) -> Result<usize> {
        ensure!(values.iter().all(|&value| value >= 0.0), "its input must not be negative");
        Ok(values.iter().map(|&value| (value as usize).saturating_add(1)).fold(self.minlength, usize::max))
    }
}

impl Operator for Bincount {
    fn name(&self) -> &'static str {
        "_npi_bincount"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "weights"][..=usize::from(self.has_weights)])
    }

    fn properties(&self) -> Properties {
        Properties { decided_by: self.bins.is_none().then_some(0), ..Properties::MOVES }
    }

    fn settled(&self, values: View<'_>, _: &[&Spec]) -> Result<Op> {
        Ok(Self { bins: Some(self.bins_for(&numbers(values))?), ..*self }.into())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        ensure!(inputs[0].shape().len() == 1 && !inputs[0].dtype().is_float(), "it takes a vector of integers");
        same_shape(inputs)?;
        output([self.bins.unwrap_or(self.minlength.max(1))], inputs.get(1).map_or(DType::I64, |it| it.dtype()))
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let values = call.numbers(0);
        let (bins, weights) = (self.bins_for(&values)?, self.has_weights.then(|| call.numbers(1)));
        ensure!(self.bins == Some(bins), "its input has changed since its shapes were settled");
        let mut sums = heap::filled(0.0, bins)?;
        let amounts = weights.into_iter().flatten().chain(std::iter::repeat(1.0));
        values.iter().zip(amounts).for_each(|(&bin, amount)| sums[bin as usize] += amount);
        call.set(0, &sums);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![None, self.has_weights.then(|| g.apply(Take::new(), &[Head(0), Input(0)])).transpose()?])
    }
}

attributes! {
    /// `_histogram`: the number of elements in each bin, in int64, and the bins' edges. The last bin includes its
    /// upper edge.
    Histogram {
        optional {
            /// So many equal bins. Without it, the edges are a second input.
            bin_cnt: Option<usize> = None,
            /// The lowest and the highest edge of equal bins.
            range: Option<Vec<f64>> = None,
        }
    }
}

impl Operator for Histogram {
    fn name(&self) -> &'static str {
        "_histogram"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "bins"][..=usize::from(self.bin_cnt.is_none())]).with_output_count(2)
    }

    fn properties(&self) -> Properties {
        Properties::MOVES
    }

    fn check(&self) -> Result<()> {
        let has_range = matches!(self.range.as_deref(), Some([low, high]) if low <= high && (high - low).is_finite());
        ensure!(self.bin_cnt.is_none() || has_range, "a number of bins needs a range of two finite numbers, in order");
        Ok(())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let edges = self.bin_cnt.map_or_else(|| inputs[1].shape().clone(), |bins| [bins.saturating_add(1)].into());
        let [count @ (2..)] = edges[..] else { bail!("its bins must be a vector of at least two edges") };
        Ok(smallvec![Spec::new([count - 1], DType::I64)?, Spec::new(edges, inputs[0].dtype())?])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let bins = call.outputs[0].spec().size();
        let edges = match (self.bin_cnt, self.range.as_deref()) {
            (Some(_), Some(&[low, high])) => {
                let (low, high) = if low == high { (low - 0.5, high + 0.5) } else { (low, high) };
                (0..bins).map(|bin| low + bin as f64 * ((high - low) / bins as f64)).chain([high]).collect()
            }
            _ => call.numbers(1),
        };
        ensure!(edges.is_sorted(), "its edges must be in order");
        let values = call.numbers(0).into_iter().filter(|value| (edges[0]..=edges[bins]).contains(value));
        let counts = call.output::<i64>();
        counts.fill(0);
        values.for_each(|value| counts[edges[1..bins].partition_point(|&edge| edge <= value)] += 1);
        call.set(1, &edges);
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
