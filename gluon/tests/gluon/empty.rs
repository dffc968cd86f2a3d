//! An empty batch, as a detector's second stage gets when nothing is found, goes through layers and losses.

use mxrs_gluon::prelude::*;
use mxrs_gluon::rnn::RecurrentCell;

use crate::common::*;

#[test]
fn it_gives_empty_scores_and_clears_the_gradients() {
    both_ways(
        || initialized(network()),
        |net| {
            let loss = loss::SoftmaxCrossEntropyLoss::new();
            let backward = |x: &NDArray| {
                let labels = NDArray::zeros([x.shape()[0]], CPU)?;
                let losses = autograd::record(|| loss.forward(&net.forward(x)?, &labels))?;
                losses.backward().map(|()| losses)
            };
            backward(&images())?;
            let (before, nothing) = (all_values(net), images().slice(0..0)?);
            assert_eq!(backward(&nothing)?.shape()[..], [0]);
            assert_eq!(net.forward(&nothing)?.shape()[..], [0, 5]);
            let gradients: Vec<_> = net.parameters().iter().filter_map(|(_, it)| it.grad().ok()).collect();
            assert!(!gradients.is_empty() && gradients.iter().flat_map(read).all(|value| value == 0.0));
            assert_eq!(all_values(net), before);
            Ok(())
        },
    );
}

#[test]
fn each_loss_gives_no_value() -> Result<()> {
    let (scores, labels) = (NDArray::zeros([0, 3], CPU)?, NDArray::zeros([0], CPU)?);
    for losses in [
        loss::L1Loss::new().forward(&scores, &scores),
        loss::L2Loss::new().forward(&scores, &scores),
        loss::HuberLoss::new().forward(&scores, &scores),
        loss::HingeLoss::new().forward(&scores, &scores),
        loss::KlDivLoss::new().forward(&scores, &scores),
        loss::PoissonNllLoss::new().forward(&scores, &scores),
        loss::SigmoidBinaryCrossEntropyLoss::new().forward(&scores, &scores),
        loss::TripletLoss::new().forward(&scores, &scores, &scores),
        loss::CosineEmbeddingLoss::new().forward(&scores, &scores, &labels),
        loss::CtcLoss::new().forward(&NDArray::zeros([0, 5, 3], CPU)?, &scores),
    ] {
        let losses = losses?;
        assert_eq!((losses.shape()[0], read(&losses).len()), (0, 0));
    }
    Ok(())
}

#[test]
fn recurrent_layers_and_cells_keep_their_steps() -> Result<()> {
    let x = NDArray::zeros([4, 0, 3], CPU)?;
    assert_eq!(initialized(rnn::Lstm::new(2)).forward(&x)?.shape()[..], [4, 0, 2]);
    let cell = rnn::GruCell::new(2);
    cell.initialize(Scattered(0), CPU)?;
    let (outputs, _) = cell.unroll(&x, rnn::Layout::Tnc, &[], None)?;
    assert_eq!((&outputs.shape()[..], read(&outputs).len()), (&[4, 0, 2][..], 0));
    Ok(())
}
