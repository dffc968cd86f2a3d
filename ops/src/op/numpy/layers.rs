//! What MXNet 2.0 added to the layers and to the operators that it shares with 1.x.

use super::arrangement::concatenate;
use super::composite::Composite;
use super::prelude::*;
use crate::attributes::Unread;

fn has(unread: &Unread<'_>, key: &str, text: &str) -> bool {
    unread.pairs.iter().any(|pair| (pair.0, pair.1.trim()) == (key, text))
}

fn log_sigmoid(g: &mut Rule<'_>) -> Result<Slot> {
    let negated = g.apply(Unary::Negative, &[Input(0)])?;
    g.apply(op::Activation::new(op::ActType::SoftRelu), &[negated]).and_then(|soft| g.apply(Unary::Negative, &[soft]))
}

fn mish(g: &mut Rule<'_>) -> Result<Slot> {
    let soft = g.apply(op::Activation::new(op::ActType::SoftRelu), &[Input(0)])?;
    g.apply(Unary::Tanh, &[soft]).and_then(|gate| g.mul(Input(0), gate))
}

type Function = fn(&mut Rule<'_>) -> Result<Slot>;

/// Each is an operator, and an `act_type`.
const ACTIVATIONS: [(&str, Function, NumpyFunction); 2] =
    [("log_sigmoid", log_sigmoid, NumpyFunction::LogSigmoid), ("mish", mish, NumpyFunction::Mish)];

fn newer_activation(unread: &mut Unread<'_>) -> Result<Option<Op>> {
    let Some((_, record, function)) = ACTIVATIONS.into_iter().find(|(name, ..)| has(unread, "act_type", name)) else {
        return Ok(None);
    };
    Composite::parse("Activation", Form::Elementwise, unread, &|a| {
        a.get::<String>("act_type").and(steps_of(function.clone(), record))
    })
    .map(Some)
}

/// `dim=None` flattens the inputs, where in 1.x it would be the default.
fn flattening_concat(unread: &mut Unread<'_>) -> Result<Option<Op>> {
    let read = |a: &mut crate::custom::Attributes<'_, '_>| a.get::<isize>("dim").and(steps(|g| concatenate(g, None)));
    has(unread, "dim", "None").then(|| Composite::parse("Concat", Form::Variadic, unread, &read)).transpose()
}

fn register_masked_softmax(registry: &mut Registry, name: &'static str, log: bool) {
    registry.compose(&[name], Form::Takes(2), move |a| {
        // It only says whether MXNet subtracts the maximum first.
        a.get::<bool>("normalize")?;
        let temperature = a.get("temperature")?.filter(|&temperature: &f64| temperature != 1.0);
        ensure!(temperature.is_none_or(|temperature| temperature > 0.0), "its temperature must be positive");
        let softmax = op::Softmax::new().axis(a.or("axis", -1)?).temperature(temperature);
        let function = NumpyFunction::MaskedSoftmax { axis: softmax.axis, temperature, log };
        let (softmax, masked) = if log { (softmax.log(), f64::NEG_INFINITY) } else { (softmax, 0.0) };
        steps_of(function, move |g| {
            let mask = g.broadcast_to(Input(1), &g.shape(Input(0)))?;
            let y = g.or_else(mask, Input(0), f64::NEG_INFINITY).and_then(|x| g.apply(softmax.clone(), &[x]))?;
            // A row that is wholly masked has come out as NaN.
            g.or_else(mask, y, masked)
        })
    });
}

pub(super) fn register(registry: &mut Registry) {
    register_masked_softmax(registry, "masked_softmax", false);
    register_masked_softmax(registry, "masked_log_softmax", true);
    for (name, record, function) in ACTIVATIONS {
        registry.compose(&[name], Form::Elementwise, move |_| steps_of(function.clone(), record));
    }
    registry.extend("Activation", newer_activation);
    registry.extend("Concat", flattening_concat);
    registry.extend("Pooling", |unread| {
        // Only adaptive pooling, which shares its attributes, gives this a value.
        unread.pairs.retain(|&pair| pair != ("output_size", "None"));
        Ok(None)
    });
    for name in ["sort", "argsort"] {
        registry.extend(name, |unread| {
            unread.pairs.iter_mut().filter(|(key, _)| *key == "is_ascend_s").for_each(|(key, _)| *key = "is_ascend");
            Ok(None)
        });
    }
}
