//! What a symbol file says about a parameter: in its variable's notes, and in its name.

use std::sync::Arc;

use mxrs_autograd::internal::GRAD_REQ_NOTE;
use mxrs_autograd::{DType, GradReq, Result, Shape, Symbol};
use mxrs_ops::operator::Attribute;
use serde_json::Value;

use crate::init::{self, FactorType, Initializer};
use crate::parameter::Parameter;

/// MXNet writes a length that is not known as 0, and later as -1.
fn declared_shape(variable: &Symbol) -> Option<Shape> {
    let lengths = Vec::<isize>::read(variable.attr("__shape__")?.trim()).filter(|lengths| !lengths.is_empty())?;
    Some(lengths.into_iter().map(|len| usize::try_from(len).unwrap_or(0)).collect::<Vec<_>>().into())
}

/// Reads `__init__`, which is a name such as `zeros`, or JSON such as `["normal", {"sigma": 0.01}]`.
fn declared_initializer(variable: &Symbol) -> Option<Arc<dyn Initializer>> {
    let text = variable.attr("__init__")?;
    let (kind, settings) = serde_json::from_str::<(String, Value)>(text).unwrap_or((text.into(), Value::Null));
    let number = |key: &str, default: f64| settings[key].as_f64().unwrap_or(default);
    let factor_type = match settings["factor_type"].as_str() {
        Some("in") => FactorType::In,
        Some("out") => FactorType::Out,
        _ => FactorType::Avg,
    };
    Some(match kind.to_ascii_lowercase().as_str() {
        "zero" | "zeros" => Arc::new(init::Zero),
        "one" | "ones" => Arc::new(init::One),
        "constant" => Arc::new(init::Constant::new(settings["value"].as_f64()?)),
        "uniform" => Arc::new(init::Uniform::new(number("scale", 0.07))),
        "normal" => Arc::new(init::Normal::new(number("sigma", 0.01))),
        "bilinear" => Arc::new(init::Bilinear),
        "lstmbias" => Arc::new(init::LstmBias::new(number("forget_bias", 1.0))),
        "msraprelu" => Arc::new(init::MsraPrelu::default().factor_type(factor_type).slope(number("slope", 0.25))),
        "orthogonal" => {
            let gaussian = settings["rand_type"] == "normal";
            Arc::new(init::Orthogonal::default().scale(number("scale", 1.414)).gaussian(gaussian))
        }
        "xavier" => {
            let xavier = init::Xavier::default().gaussian(settings["rnd_type"] == "gaussian");
            Arc::new(xavier.factor_type(factor_type).magnitude(number("magnitude", 3.0)))
        }
        _ => return None,
    })
}

/// The first values that go with the end of a name, for what the network's initializer is not meant for.
fn initializer_by_name(name: &str) -> Option<Arc<dyn Initializer>> {
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    Some(match () {
        () if ends_with(&["gamma", "_var"]) => Arc::new(init::One),
        () if ends_with(&["bias", "beta", "_mean"]) => Arc::new(init::Zero),
        () if ends_with(&["alpha"]) => Arc::new(init::Constant::new(0.25)),
        // A fused RNN's weights, in one vector.
        () if ends_with(&["parameters"]) => Arc::new(init::Uniform::default()),
        () => return None,
    })
}

pub(crate) fn parameter_for(variable: &Symbol, name: &str, is_state: bool, keeps_precision: bool) -> Result<Parameter> {
    let mut parameter = Parameter::with_shape(declared_shape(variable));
    if let Some(initializer) = declared_initializer(variable).or_else(|| initializer_by_name(name)) {
        parameter = parameter.initializer(initializer);
    }
    if keeps_precision {
        parameter = parameter.keeping_precision();
    }
    if is_state {
        parameter = parameter.state();
    }
    if let Some(dtype) = variable.attr("__dtype__").and_then(|code| DType::from_code(code.parse().ok()?)) {
        parameter.redirect(dtype, None);
    }
    let multiplier = |key| variable.attr(key).and_then(|text| text.parse().ok()).unwrap_or(1.0);
    parameter.set_lr_mult(multiplier("__lr_mult__"));
    parameter.set_wd_mult(multiplier("__wd_mult__"));
    if variable.attr(GRAD_REQ_NOTE) == Some("null") {
        parameter.set_grad_req(GradReq::Null)?;
    }
    Ok(parameter)
}
