use mxrs_ops::custom::{self, Backward, CustomOp, Forward, Shape, Spec};
use mxrs_ops::{Error, Op, Result};
use mxrs_storage::DType;

use crate::common::*;
use crate::gradients::assert_gradients_are_derivatives;

/// `factor * data * weight`, and the sum of `data`.
struct Weigh(f64);

impl CustomOp for Weigh {
    fn input_names(&self) -> &[&'static str] {
        &["data", "weight"]
    }

    fn output_names(&self) -> &[&'static str] {
        &["product", "sum"]
    }

    fn weight_shapes(&self, data: &Shape) -> Result<Vec<Shape>> {
        Ok(vec![data.clone()])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Vec<Spec>> {
        Ok(vec![inputs[0].clone(), Spec::new([1], DType::F64)?])
    }

    fn forward(&self, pass: Forward<'_, '_>) -> Result<()> {
        let (x, w) = (pass.inputs[0].values::<f64>()?, pass.inputs[1].values::<f64>()?);
        for at in 0..x.len() {
            pass.outputs[0].values::<f64>()?[at] = self.0 * x[at] * w[at];
            pass.outputs[1].values::<f64>()?[0] += x[at];
        }
        Ok(())
    }

    fn backward(&self, pass: Backward<'_, '_>) -> Result<()> {
        let (x, w) = (pass.inputs[0].values::<f64>()?, pass.inputs[1].values::<f64>()?);
        let (product, sum) = (pass.output_gradients[0].values::<f64>()?, pass.output_gradients[1].values::<f64>()?);
        for at in 0..x.len() {
            pass.input_gradients[0].values::<f64>()?[at] = self.0 * w[at] * product[at] + sum[0];
            pass.input_gradients[1].values::<f64>()?[at] = self.0 * x[at] * product[at];
        }
        Ok(())
    }
}

fn weigh(attributes: &mut custom::Attributes<'_, '_>) -> Result<Weigh> {
    Ok(Weigh(attributes.get("factor")?.unwrap_or(1.0)))
}

#[test]
fn an_operator_runs_and_is_written_back_in_both_spellings() {
    let _random = own_random_numbers();
    custom::register("weigh", weigh).unwrap();
    let inputs = [vector(&[1.0, 2.0]), vector(&[3.0, 5.0])];
    for text in ["weigh factor=2e0", "Custom op_type=weigh factor=2e0"] {
        let op = parse(text);
        let outputs: Vec<_> = forward(&op, &inputs).unwrap().iter().map(read).collect();
        assert_eq!(outputs, [vec![6.0, 20.0], vec![3.0]]);
        assert_gradients_are_derivatives(&op, &inputs);
        let written: String = op.attributes().iter().map(|(key, value)| format!(" {key}={value}")).collect();
        assert_eq!(op.name().to_owned() + &written, text);
    }
    for (text, reason) in [("factor=x", "attribute factor is \"x\""), ("size=2", "it has no attribute \"size\"")] {
        let error = try_parse(&format!("Custom op_type=weigh {text}")).unwrap_err().to_string();
        assert!(error.starts_with(&format!("weigh: {reason}")), "{error}");
    }
    let error = forward(&parse("weigh"), &[vector(&[1.0]), inputs[1].clone()]).unwrap_err().to_string();
    assert!(error.starts_with("weigh: its weight must have shape (1,)"), "{error}");
}

#[test]
fn a_missing_custom_operator_goes_by_its_op_type() {
    let error = try_parse("Custom op_type=absent size=3").unwrap_err();
    assert!(matches!(&error, Error::UnknownOperators(names) if names == &["absent"]), "{error}");
    assert!(error.to_string().contains("custom::register"), "{error}");
    assert_eq!(try_parse("Custom").unwrap_err().to_string(), "Custom: attribute op_type is missing");
}

#[test]
fn a_name_is_taken_once_and_a_built_in_one_never() {
    for name in ["Convolution", "_Plus", "Custom", "null", "_mxrs_with_shape", ""] {
        assert!(custom::register(name, weigh).is_err(), "{name}");
    }
    let racers: Vec<_> = (0..4).map(|_| std::thread::spawn(|| custom::register("raced", weigh).is_ok())).collect();
    assert_eq!(racers.into_iter().map(|racer| usize::from(racer.join().unwrap())).sum::<usize>(), 1);

    custom::register_op_type("softmax", weigh).unwrap();
    assert_eq!([parse("softmax").ports().input_count, parse("Custom op_type=softmax").ports().input_count], [1, 2]);
}

/// Gives its mode, unless it fails in the way that it is told to.
struct Faulty(String);

impl CustomOp for Faulty {
    fn output_names(&self) -> &[&'static str] {
        if self.0 == "names" { &["y", "y"] } else { &["y"] }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Vec<Spec>> {
        assert!(self.0 != "infer", "in infer");
        Ok(vec![inputs[0].clone(); if self.0 == "count" { 2 } else { 1 }])
    }

    fn forward(&self, pass: Forward<'_, '_>) -> Result<()> {
        assert!(self.0 != "forward", "in forward");
        pass.outputs[0].values::<f32>()?[0] = f32::from(pass.training);
        Ok(())
    }
}

#[test]
fn faults_of_the_users_code_are_errors_that_name_it() {
    custom::register("faulty", |attributes| {
        let fault: String = attributes.require("fault")?;
        assert!(fault != "make", "in make");
        Ok(Faulty(fault))
    })
    .unwrap();
    let make = |fault| Op::parse("Custom", [("op_type", "faulty"), ("fault", fault)]);
    let run = |fault, dtype| -> Result<Vec<f32>> {
        let (op, inputs) = (make(fault)?, [cast(&vector(&[1.0]), dtype)]);
        let outputs = forward(&op, &inputs)?;
        cast(&outputs[0], DType::F32).to_vec::<f32>()?;
        backward(&op, &inputs, &outputs, &inputs)?[0].as_ref().unwrap().to_vec()
    };
    for (fault, dtype, reason) in [
        ("make", DType::F32, "it panicked: in make"),
        ("names", DType::F32, "must differ"),
        ("infer", DType::F32, "it panicked: in infer"),
        ("count", DType::F32, "infer gives 2 outputs"),
        ("forward", DType::F32, "it panicked: in forward"),
        ("none", DType::F64, "float64"),
        ("none", DType::F32, "it has no gradient"),
    ] {
        let error = run(fault, dtype).unwrap_err().to_string();
        assert!(error.contains("faulty: ") && error.contains(reason), "{error}");
    }
    for training in [false, true] {
        let half = cast(&vector(&[5.0, 5.0]), DType::F16);
        let outputs = make("none").unwrap().in_mode(training).invoke(&[&half]).unwrap();
        assert_eq!(read(&outputs[0]), [f64::from(training), 0.0]);
    }
}

#[test]
fn the_listing_gives_names_aliases_and_families() {
    let listed = mxrs_ops::op::schemas().find(|listed| listed.name == "Pooling").unwrap();
    assert_eq!((&listed.aliases[..], listed.family), (&["Pooling_v1"][..], "layer"));
}
