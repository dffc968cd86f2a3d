use mxrs_cpu::sequence::ctc::{Alignments, Item};

use super::lengths::lengths;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["CTCLoss", "ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss"], CtcLoss::parse);
}

choice! {
    /// Which symbol of a [`CtcLoss`]'s alphabet is the blank.
    BlankLabel {
        /// Labels count from 1, and are padded with 0.
        First = "first",
        /// Labels count from 0, and are padded with -1.
        Last = "last",
    }
}

attributes! {
    /// `CTCLoss`: for each item, the negative log-likelihood of its label over all alignments with its sequence.
    ///
    /// The data are scores before the softmax, by step, item and symbol, and the labels are by item and position. An
    /// item whose label cannot be aligned, for having too few steps, has a loss and a gradient of zero.
    CtcLoss {
        optional {
            /// Takes each item's number of steps as an input.
            use_data_lengths: bool = false,
            /// Takes each label's length as the last input. Otherwise a label ends at its first padding.
            use_label_lengths: bool = false,
            /// The default is the first.
            blank_label: BlankLabel = BlankLabel::First,
        }
    }
}

impl CtcLoss {
    fn items(&self, call: &Call<'_, '_>) -> Result<Vec<Item>> {
        let ([steps, batch, alphabet], width) = ([0, 1, 2].map(|axis| call.shape(0)[axis]), call.shape(1)[1]);
        let (blank, padding, symbols) = match self.blank_label {
            BlankLabel::First => (0, 0.0, 1..=alphabet - 1),
            BlankLabel::Last => (alphabet - 1, -1.0, 0..=alphabet - 2),
        };
        let steps = if self.use_data_lengths { lengths("data_lengths", call, 2, steps)? } else { vec![steps; batch] };
        let widths = self
            .use_label_lengths
            .then(|| lengths("label_lengths", call, self.ports().input_count - 1, width))
            .transpose()?;
        let labels = call.numbers(1);
        let item = |(index, steps): (usize, usize)| {
            let label = &labels[index * width..][..width];
            let unpadded = || label.iter().take_while(|symbol| symbol.trunc() != padding).count();
            let mut states = vec![blank];
            for &symbol in &label[..widths.as_ref().map_or_else(unpadded, |widths| widths[index])] {
                let (first, last) = (symbols.start(), symbols.end());
                ensure!(
                    symbol >= 0.0 && symbols.contains(&(symbol as usize)),
                    "the label of item {index} holds {symbol}, but the symbols are {first} to {last}, the blank is \
                     {blank} and the padding is {padding}"
                );
                states.extend([symbol as usize, blank]);
            }
            Ok(Item { steps, states })
        };
        steps.into_iter().enumerate().map(item).collect()
    }
}

impl Operator for CtcLoss {
    fn name(&self) -> &'static str {
        "CTCLoss"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(match (self.use_data_lengths, self.use_label_lengths) {
            (true, true) => &["data", "label", "data_lengths", "label_lengths"],
            (true, false) => &["data", "label", "data_lengths"],
            (false, true) => &["data", "label", "label_lengths"],
            (false, false) => &["data", "label"],
        })
        .with_outputs(&["output0"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let [_, batch, alphabet] = inputs[0].shape()[..] else {
            bail!("its data must have three axes: steps, batch and alphabet")
        };
        ensure!(alphabet >= 2, "its alphabet must have a blank and at least one symbol");
        let by_item = matches!(inputs[1].shape()[..], [rows, _] if rows == batch);
        ensure!(by_item, "its label must have two axes, with a row for each of the {batch} items");
        for (lengths, name) in inputs.iter().zip(self.ports().inputs).skip(2) {
            ensure!(lengths.shape()[..] == [batch], "its {name} must have shape {}", Shape::from([batch]));
        }
        output([batch], same_float(&inputs[..1])?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (items, alphabet) = (&self.items(&call)?, call.shape(0)[2]);
        with_float!(call.dtype(), T => {
            Alignments { scores: call.input::<T>(0), alphabet, items }.loss(call.context, call.output())
        })
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let operands: Vec<_> = (0..self.ports().input_count).map(Input).chain([Head(0)]).collect();
        Ok(vec![Some(g.apply(CtcGradient(self.clone()), &operands)?)])
    }
}

/// Takes the loss's inputs, and then its head.
#[derive(Debug)]
struct CtcGradient(CtcLoss);

impl Attributes for CtcGradient {}

impl Operator for CtcGradient {
    fn name(&self) -> &'static str {
        "_mxrs_ctc_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_input_count(self.0.ports().input_count + 1)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (items, alphabet) = (&self.0.items(&call)?, call.shape(0)[2]);
        with_float!(call.dtype(), T => {
            let alignments = Alignments { scores: call.input::<T>(0), alphabet, items };
            alignments.gradient(call.context, call.input(self.0.ports().input_count), call.output())
        })
    }
}
