//! Metrics. The answers are those of `fixtures/metrics/make.py`.

use std::collections::HashMap;

use mxrs_gluon::metric::*;
use mxrs_gluon::prelude::*;

use crate::common::*;

/// Each case is a name, the labels and the predictions.
fn cases() -> Vec<(&'static str, Box<dyn Metric>)> {
    vec![
        ("accuracy classes chances", Box::new(Accuracy::new())),
        ("accuracy classes guesses", Box::new(Accuracy::new())),
        ("accuracy pixels maps", Box::new(Accuracy::new())),
        ("accuracy words sentences", Box::new(Accuracy::new().axis(2))),
        ("top classes chances", Box::new(TopKAccuracy::new(3))),
        ("f1 bits either", Box::new(F1::new().average(Average::Macro))),
        ("f1_micro bits either", Box::new(F1::new())),
        ("mcc bits either", Box::new(Mcc::new().average(Average::Macro))),
        ("mcc_micro bits either", Box::new(Mcc::new())),
        ("mae targets estimates", Box::new(Mae::new().average(Average::Macro))),
        ("mae classes column", Box::new(Mae::new().average(Average::Macro))),
        ("mse targets estimates", Box::new(Mse::new().average(Average::Macro))),
        ("rmse targets estimates", Box::new(Rmse::new().average(Average::Macro))),
        ("entropy classes chances", Box::new(CrossEntropy::new())),
        ("nll classes chances", Box::new(NegativeLogLikelihood::new().eps(0.01))),
        ("perplexity classes chances", Box::new(Perplexity::new())),
        ("perplexity padded tokens", Box::new(Perplexity::new().ignore_label(Some(-1)))),
        ("pearson targets estimates", Box::new(PearsonCorrelation::new().average(Average::Macro))),
        ("pearson_micro targets estimates", Box::new(PearsonCorrelation::new())),
        ("loss classes estimates", Box::new(Loss::new())),
    ]
}

#[test]
fn names_and_values_agree_after_each_batch_with_labels_of_any_type() -> Result<()> {
    let answers: HashMap<_, _> = autograd::load(fixture("metrics/answers.params"))?.into_iter().collect();
    for (case, mut metric) in cases() {
        let (words, expected): (Vec<_>, _) =
            (case.split(' ').collect(), &answers[&format!("{case}/{}", metric.name())]);
        let dtypes: &[_] = match words[1] {
            "targets" => &[DType::F32, DType::F64],
            "bits" => &[DType::Bool, DType::U8],
            _ => &[DType::F32, DType::F16, DType::I8, DType::I32, DType::I64],
        };
        for &dtype in dtypes {
            assert!(metric.get().is_nan(), "{case}");
            let mut values = Vec::new();
            for batch in 0..3 {
                let [labels, predictions] = [1, 2].map(|word| &answers[&format!("{}/{batch}", words[word])]);
                metric.update(&labels.astype(dtype)?.as_in_context(Context::cpu(1))?, predictions)?;
                metric.update(&labels.slice(0..0)?, &predictions.slice(0..0)?)?;
                if metric.name() != "loss" {
                    assert_fails(metric.update(&labels.slice(0..3)?, predictions), &["do not fit"]);
                }
                values.push(metric.get());
            }
            assert_close(case, &NDArray::from_slice(&values, [3], CPU)?, expected, 1e-6);
            metric.reset();
        }
    }
    Ok(())
}

fn rows<const N: usize>(values: &[[f32; N]]) -> NDArray {
    NDArray::from_slice(values.as_flattened(), [values.len(), N], CPU).unwrap()
}

#[test]
fn labels_that_are_no_class_are_refused_and_not_counted() {
    let scores = rows(&[[0.9, 0.1], [0.2, 0.8]]);
    let of_classes = ["accuracy classes chances", "top", "f1", "mcc", "entropy", "nll", "perplexity"];
    for (_, mut metric) in cases().into_iter().filter(|(case, _)| of_classes.iter().any(|it| case.starts_with(it))) {
        for label in [2.0, -2.0, 0.5, f32::NAN, f32::INFINITY] {
            let result = metric.update(&rows(&[[0.0], [label]]), &scores);
            assert_fails(result, &[metric.name(), &format!("label {label}"), "2 classes"]);
        }
        assert!(metric.get().is_nan());
    }
}

#[test]
fn predictions_of_the_wrong_kind_are_refused() {
    let labels = rows(&[[0.0], [1.0]]);
    assert_fails(Accuracy::new().update(&labels, &rows(&[[0.2], [0.9]])), &["class numbers", "0.2"]);
    assert_fails(Accuracy::new().axis(-3).update(&labels, &scattered([2, 3])), &["no axis -3"]);
    assert_fails(Accuracy::new().update(&scattered([3, 2]), &scattered([2, 4, 3])), &["(3, 2)", "(2, 4, 3)"]);
    assert_fails(TopKAccuracy::new(0).update(&labels, &scattered([2, 3])), &["top_k"]);
    assert_fails(F1::new().update(&labels, &scattered([2, 3])), &["two classes"]);
    assert_fails(Perplexity::new().update(&labels, &rows(&[[-2.0, 1.0]; 2])), &["-2", "softmax"]);
    assert_fails(Mae::new().update(&labels, &scattered([2, 3])), &["(2, 1)", "(2, 3)"]);
}

#[test]
fn ties_go_to_the_first_class_and_nan_is_never_right() -> Result<()> {
    let labels = rows(&[[0.0], [1.0], [2.0], [0.0]]);
    let scores = rows(&[[0.5; 3], [0.5; 3], [0.5; 3], [f32::NAN; 3]]);
    let tops = [2, 9].map(TopKAccuracy::new).into_iter().fold(Composite::new().add(Accuracy::new()), Composite::add);
    let mut metrics = tops.add(Perplexity::new().named("ppl"));
    metrics.update(&labels, &scores)?;
    assert_eq!(metrics.get()[..3], [("accuracy", 0.25), ("top_k_accuracy_2", 0.5), ("top_k_accuracy_9", 0.75)]);
    assert!(matches!(metrics.get()[3], ("ppl", value) if value.is_nan()));
    Ok(())
}

#[test]
fn no_metric_depends_on_how_the_items_are_cut_into_batches() -> Result<()> {
    let (classes, chances) = (scattered([9]).greater(0.0)?, scattered([9, 2]).softmax(1)?);
    let of_classes = Composite::new().add(Accuracy::new()).add(TopKAccuracy::new(1)).add(F1::new()).add(Mcc::new());
    let of_chances = Composite::new().add(CrossEntropy::new()).add(NegativeLogLikelihood::new()).add(Perplexity::new());
    let of_errors = Composite::new().add(Mae::new()).add(Mse::new()).add(Rmse::new());
    for (mut metrics, labels) in [
        (of_classes, classes.clone()),
        (of_chances.add(Loss::new()), classes),
        (of_errors.add(PearsonCorrelation::new()), scattered([9, 2])),
    ] {
        metrics.update(&labels, &chances)?;
        let whole: Vec<_> = metrics.get().into_iter().map(|(_, value)| value).collect();
        metrics.reset();
        for part in [0..6, 6..6, 6..8, 8..9] {
            metrics.update(&labels.slice(part.clone())?, &chances.slice(part)?)?;
        }
        for ((name, value), whole) in metrics.get().into_iter().zip(whole) {
            assert!((value - whole).abs() < 1e-12, "{name} is {value} in parts, and {whole} as a whole");
        }
    }
    Ok(())
}

#[test]
fn a_users_metric_joins_a_composite() -> Result<()> {
    struct Items(usize);
    impl Metric for Items {
        fn name(&self) -> &str {
            "items"
        }
        fn update(&mut self, labels: &NDArray, _: &NDArray) -> Result<()> {
            self.0 += labels.shape()[0];
            Ok(())
        }
        fn get(&self) -> f64 {
            self.0 as f64
        }
        fn reset(&mut self) {
            self.0 = 0;
        }
    }
    let (mut metrics, losses) = (Composite::new().add(Items(7)).add(Loss::new()), rows(&[[1.0], [4.0]]));
    metrics.reset();
    metrics.update(&losses, &losses)?;
    assert_eq!(metrics.get(), [("items", 2.0), ("loss", 2.5)]);
    Ok(())
}
