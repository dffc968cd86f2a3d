//! Losses. The answers are those of `fixtures/losses/make.py`.

use std::collections::HashMap;
use std::sync::Arc;

use mxrs_gluon::loss::*;
use mxrs_gluon::prelude::*;

use crate::common::*;

type Answers = HashMap<String, NDArray>;

/// Each case is a name and the inputs.
fn cases(answers: &Answers) -> Vec<(&'static str, Arc<dyn Block>)> {
    macro_rules! cases {
        ($($case:literal: $loss:expr,)*) => { vec![$(($case, Arc::new($loss) as Arc<dyn Block>)),*] };
    }
    macro_rules! tuned {
        ($loss:ident) => {
            $loss::new().weight(0.7).batch_axis(1)
        };
    }
    let favouring = tuned!(SigmoidBinaryCrossEntropyLoss).pos_weight(Some(answers["by_class"].clone()));
    let by_step = CtcLoss::new().layout(Layout::Tnc).label_layout(LabelLayout::Tn);
    cases! {
        "l1 scores flat": L1Loss::new(),
        "l1 scores others by_item": tuned!(L1Loss),
        "l2 scores counts": L2Loss::new(),
        "l2 single column": L2Loss::new(),
        "l2 scores others by_element": tuned!(L2Loss),
        "huber scores others": HuberLoss::new(),
        "huber scores others by_item": tuned!(HuberLoss).rho(2.5),
        "sigmoid scores bits": SigmoidBinaryCrossEntropyLoss::new(),
        "sigmoid scores chances by_item by_class": favouring.clone(),
        "sigmoid chances bits": SigmoidBinaryCrossEntropyLoss::new().from_sigmoid(true),
        "sigmoid chances bits by_item by_class": favouring.from_sigmoid(true),
        "softmax scores classes": SoftmaxCrossEntropyLoss::new(),
        "softmax scores sides by_item": tuned!(SoftmaxCrossEntropyLoss).axis(1).batch_axis(2),
        "softmax scores shares by_item": tuned!(SoftmaxCrossEntropyLoss).sparse_label(false).from_logits(true),
        "kl scores shares": KlDivLoss::new(),
        "kl scores chances by_element": tuned!(KlDivLoss).from_logits(false).axis(1),
        "hinge scores signs": HingeLoss::new(),
        "hinge scores signs by_item": tuned!(HingeLoss).margin(0.4),
        "squared_hinge scores signs": SquaredHingeLoss::new(),
        "squared_hinge scores signs by_item": tuned!(SquaredHingeLoss).margin(0.4),
        "logistic scores signs": LogisticLoss::new(),
        "logistic scores bits by_item": tuned!(LogisticLoss).label_format(LabelFormat::Binary),
        "triplet scores others thirds": TripletLoss::new(),
        "triplet others scores thirds": tuned!(TripletLoss).margin(30.0),
        "poisson scores counts": PoissonNllLoss::new().per_item(false),
        "poisson chances counts by_item": tuned!(PoissonNllLoss).from_logits(false).compute_full(true).per_item(false),
        "cosine rows other_rows kinship": CosineEmbeddingLoss::new(),
        "cosine rows other_rows kinship column": CosineEmbeddingLoss::new().margin(-0.8).weight(0.7),
        "ctc speech words": CtcLoss::new(),
        "ctc speech words steps": CtcLoss::new(),
        "ctc speech_by_step words_by_position steps lengths each": by_step.weight(0.7),
    }
}

fn each_case(test: impl Fn(&str, Arc<dyn Block>, Vec<NDArray>, &Answers) -> Result<()>) {
    let answers: Answers = autograd::load(fixture("losses/answers.params")).unwrap().into_iter().collect();
    for (case, loss) in cases(&answers) {
        // Gluon takes `pos_weight` as an input.
        let names = case.split(' ').skip(1).filter(|name| *name != "by_class");
        let inputs = names.map(|name| answers[name].detach().unwrap()).collect();
        test(case, loss, inputs, &answers).unwrap_or_else(|error| panic!("{case}: {error}"));
    }
}

fn check_with_gradients(case: &str, loss: &dyn Block, inputs: &[NDArray], answers: &Answers) -> Result<()> {
    let expected = &answers[&format!("{case}/grads")];
    let learned = &inputs[..expected.shape()[0] / inputs[0].shape()[0]];
    learned.iter().try_for_each(|input| input.attach_grad(GradReq::Write))?;
    let losses = autograd::record(|| loss.forward_many(inputs))?.remove(0);
    autograd::record(|| losses.square())?.backward()?;
    assert_close(case, &losses, &answers[case], 2e-6);
    let grads: Vec<_> = learned.iter().map(NDArray::grad).collect::<Result<_>>()?;
    assert_close(case, &NDArray::concat(&grads.iter().collect::<Vec<_>>(), 0)?, expected, 1e-5);
    Ok(())
}

#[test]
fn values_and_gradients_agree_as_they_are_hybridized_and_exported() {
    let folder = tempfile::tempdir().unwrap();
    each_case(|case, loss, inputs, answers| {
        check_with_gradients(case, &loss, &inputs, answers)?;
        // Its batch is not along the first axis, which is the one that an export varies.
        let hybrid = loss.hybridize().fixed_batch(case.contains("by_step"));
        check_with_gradients(case, &hybrid, &inputs, answers)?;
        let (symbol, params) = hybrid.export(folder.path().join("loss"), 0)?;
        let names = &["data0", "data1", "data2", "data3", "data4"][..inputs.len()];
        check_with_gradients(case, &SymbolBlock::imports(symbol, names, params, CPU)?, &inputs, answers)
    });
}

#[test]
fn predictions_of_other_data_types_give_losses_of_their_own() {
    each_case(|case, loss, mut inputs, answers| {
        for (dtype, tolerance) in [(DType::F64, 2e-6), (DType::F16, 2e-3)] {
            inputs[0] = inputs[0].astype(dtype)?;
            let losses = loss.forward_many(&inputs)?.remove(0);
            assert_eq!(losses.dtype(), dtype);
            assert_close(case, &losses, &answers[case], tolerance);
        }
        Ok(())
    });
}

#[test]
fn arrays_that_do_not_fit_are_refused() {
    each_case(|_, loss, inputs, _| {
        for wrong in 1..inputs.len() {
            let mut inputs = inputs.clone();
            inputs[wrong] = scattered([7]);
            assert_fails(loss.forward_many(&inputs), &["(7,)"]);
        }
        assert_fails(loss.forward(&inputs[0]), &["takes", "not 1"]);
        Ok(())
    });
    let (x, whole) = (scattered([3, 4]), scattered([3, 4]).astype(DType::I32).unwrap());
    assert_fails(L2Loss::new().forward(&x, &scattered([3])), &["labels", "(3,)", "(3, 4)"]);
    assert_fails(L2Loss::new().forward(&whole, &x), &["predictions", "int32"]);
    assert_fails(L2Loss::new().forward_weighted(&x, &x, &scattered([4])), &["sample weights", "(4,)", "(3, 4)"]);
    assert_fails(L2Loss::new().batch_axis(2).forward(&x, &x), &["axis 2"]);
    assert_fails(HuberLoss::new().rho(0.0).forward(&x, &x), &["rho"]);
    assert_fails(
        SigmoidBinaryCrossEntropyLoss::new().pos_weight(Some(scattered([3]))).forward(&x, &x),
        &["pos_weight"],
    );
}

fn column(values: &[f32]) -> NDArray {
    NDArray::from_slice(values, [values.len(), 1], CPU).unwrap()
}

#[test]
fn a_weight_for_each_item_may_be_a_vector_or_a_column() -> Result<()> {
    let (x, labels, weights) = (scattered([3, 4]), column(&[0.0, 3.0, 1.0]), column(&[2.0, 0.0, 3.0]));
    let (softmax, triplet, flat) = (SoftmaxCrossEntropyLoss::new(), TripletLoss::new(), weights.reshape([3])?);
    for weights in [&weights, &flat] {
        let expected = (softmax.forward(&x, &labels)? * &flat)?;
        assert_close("softmax", &softmax.forward_weighted(&x, &labels, weights)?, &expected, 0.0);
        assert_close("triplet", &triplet.forward_weighted(&x, &x, &x, weights)?, &flat, 0.0);
    }
    Ok(())
}

#[test]
fn zeros_and_extremes_give_the_true_values_and_slopes() -> Result<()> {
    let (scores, labels) = (column(&[0.0, 0.0, 1e4, -1e4]), column(&[0.0, 1.0, 0.0, 0.0]));
    scores.attach_grad(GradReq::Write)?;
    let losses = autograd::record(|| SigmoidBinaryCrossEntropyLoss::new().forward(&scores, &labels))?;
    losses.backward()?;
    assert_close("losses", &losses.slice(0..2)?, &NDArray::full([2], 2f64.ln(), DType::F32, CPU)?, 1e-6);
    assert_eq!(read(&losses)[2..], [1e4, 0.0]);
    assert_close("slopes", &scores.grad()?, &column(&[0.5, -0.5, 1.0, 0.0]), 1e-6);

    let zeros = NDArray::full([2, 3], 0.0, DType::F16, CPU)?;
    assert_eq!(read(&SigmoidBinaryCrossEntropyLoss::new().from_sigmoid(true).forward(&zeros, &zeros)?), [0.0; 2]);
    assert_eq!(read(&PoissonNllLoss::new().compute_full(true).forward(&zeros, &zeros)?), [1.0; 2]);
    zeros.attach_grad(GradReq::Write)?;
    let losses = autograd::record(|| CosineEmbeddingLoss::new().forward(&zeros, &zeros, &column(&[1.0, -1.0])))?;
    losses.backward()?;
    assert_eq!((read(&losses), read(&zeros.grad()?)), (vec![1.0, 0.0], vec![0.0; 6]));
    Ok(())
}

/// A network that ends in a loss of its user's own, beside a built-in one.
struct Scored {
    dense: nn::Dense,
}

children!(Scored { dense });

impl Block for Scored {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let (scores, labels) = (self.dense.forward(&inputs[0])?, &inputs[1]);
        let first = scores.slice_axis(1, 0, Some(1))?;
        let quartic = (conform(labels, &first)? - first)?.power(4.0)?;
        let own = Weighting::new().weight(0.5).sum(&quartic, Some(labels))?;
        Ok(vec![(own + SoftmaxCrossEntropyLoss::new().forward(&scores, labels)?)?])
    }
}

#[test]
fn a_users_loss_trains_and_a_label_that_is_no_class_changes_no_weight() {
    let _turn = waiting_turn();
    let make = || initialized(Scored { dense: nn::Dense::new(3).weight_initializer(init::Zero) });
    both_ways(make, |net| {
        let mut trainer = Trainer::new(net.parameters(), optim::Sgd::new(0.01));
        let mut step = |label: f32| {
            let losses = autograd::record(|| net.forward_many(&[scattered([2, 4]), column(&[0.0, label])]))?.remove(0);
            losses.backward()?;
            trainer.step(2)?;
            losses.to_vec::<f32>()
        };
        let first = step(2.0)?[1];
        assert!((first - 16.0 - 3f32.ln()).abs() < 1e-5 && step(2.0)?[1] < first);
        let before = all_values(net);
        for label in [3.0, -1.0, 0.5, f32::NAN] {
            assert_fails(step(label), &[&label.to_string(), "3 classes"]);
        }
        assert_eq!(all_values(net), before);
        Ok(())
    });
    let losses = CtcLoss::new().forward(&scattered([1, 4, 3]), &column(&[2.0])).unwrap();
    assert_fails(losses.wait(), &["holds 2"]);
}

#[test]
fn the_poisson_loss_of_an_item_does_not_depend_on_its_batch() -> Result<()> {
    let (scores, counts) = (scattered([3, 2]), NDArray::from_slice(&[0, 1, 2, 3, 4, 5], [3, 2], CPU)?);
    let each = read(&scores).into_iter().zip(read(&counts)).map(|(score, count)| score.exp() - count * score);
    let means: Vec<_> = each.collect::<Vec<_>>().chunks(2).map(|item| (item[0] + item[1]) / 2.0).collect();
    assert_close(
        "losses",
        &PoissonNllLoss::new().forward(&scores, &counts)?,
        &NDArray::from_slice(&means, [3], CPU)?,
        1e-6,
    );
    Ok(())
}
