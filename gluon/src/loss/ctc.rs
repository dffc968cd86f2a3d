//! The loss for labels that are not aligned with their sequences.

use mxrs_autograd::{NDArray, Result, op};
use mxrs_base::bail;

use super::declare::settings;
use super::weighting::{cast, widened};
use crate::Block;
use crate::rnn::Layout;

/// The axes of a [`CtcLoss`]'s labels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LabelLayout {
    /// Item, position.
    Nt,
    /// Position, item.
    Tn,
}

settings! {
    /// Connectionist temporal classification, of scores before the softmax.
    ///
    /// The last symbol is the blank. Labels count from 0, and are padded with -1 unless their lengths are given. One
    /// that is no symbol fails the loss. As a block it takes the arrays of [`forward_with`](Self::forward_with), in
    /// that order, and may do without the last ones.
    CtcLoss {
        /// The predictions' axes.
        layout: Layout = Layout::Ntc,
        /// The labels' axes.
        label_layout: LabelLayout = LabelLayout::Nt,
    }
}

impl CtcLoss {
    /// The loss of each item.
    pub fn forward(&self, predictions: &NDArray, labels: &NDArray) -> Result<NDArray> {
        self.forward_with(predictions, labels, None, None, None)
    }

    /// The same with a weight for each item.
    pub fn forward_weighted(
        &self,
        predictions: &NDArray,
        labels: &NDArray,
        sample_weight: &NDArray,
    ) -> Result<NDArray> {
        self.forward_with(predictions, labels, None, None, Some(sample_weight))
    }

    /// The same with any of these for each item: its number of steps, its label's length, and its weight.
    pub fn forward_with(
        &self,
        predictions: &NDArray,
        labels: &NDArray,
        pred_lengths: Option<&NDArray>,
        label_lengths: Option<&NDArray>,
        sample_weight: Option<&NDArray>,
    ) -> Result<NDArray> {
        let ctc = op::CtcLoss::new()
            .blank_label(op::BlankLabel::Last)
            .use_data_lengths(pred_lengths.is_some())
            .use_label_lengths(label_lengths.is_some());
        let swapped_if = |swap, array: &NDArray| if swap { array.swapaxes(0, 1) } else { Ok(array.clone()) };
        widened(predictions, |predictions| {
            let labels = swapped_if(self.label_layout == LabelLayout::Tn, labels)?;
            // MXNet, which may read an export, takes them only in the predictions' data type.
            let others = [Some(&labels), pred_lengths, label_lengths].into_iter().flatten();
            let others: Vec<_> = others.map(|array| cast(array, predictions.dtype())).collect::<Result<_>>()?;
            let by_step = swapped_if(self.layout == Layout::Ntc, predictions)?;
            self.weighting.apply(&by_step.apply(ctc, &others.iter().collect::<Vec<_>>())?, sample_weight)
        })
    }
}

impl Block for CtcLoss {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        match inputs {
            [predictions, labels, rest @ ..] if rest.len() <= 3 => {
                Ok(vec![self.forward_with(predictions, labels, rest.first(), rest.get(1), rest.get(2))?])
            }
            _ => bail!("CtcLoss takes from two to five arrays, not {}", inputs.len()),
        }
    }
}
