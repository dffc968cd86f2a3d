//! A bound executor runs backward after a forward pass in inference mode.

use std::collections::HashMap;

use anyhow::Result;
use mxrs_gluon::graph::{Array, Bindings, Checkpoint, Executor, Spec};
use mxrs_gluon::prelude::*;

use super::common::{check, lively};
use super::options::Repro;
use crate::measure::{are_telling, relative_error};

const INPUT: [usize; 4] = [1, 3, 32, 32];
const REPETITIONS: usize = 100;
/// MXNet 1.9.1's output in inference mode when every array is ones.
const MXNET_F64_OUTPUT: f64 = 2.229_278_163_728_454e50;

type Arrays = HashMap<String, Array>;

pub(super) fn run(options: &Repro) -> Result<()> {
    let (context, folder) = (options.ctx, tempfile::tempdir()?);
    let net = lively("resnet18_v1", context)?.hybridize();
    net.forward(&NDArray::ones(INPUT, context)?)?;
    let (symbol_file, params_file) = net.export(folder.path().join("resnet18"), 0)?;
    let symbol = Symbol::load(symbol_file)?;

    let inferred = symbol.infer_shape([("data", INPUT)])?;
    let counts = (symbol.list_arguments().len(), symbol.list_auxiliary_states().len());
    check!(counts == (63, 40), "{} arguments and {} auxiliary states", counts.0, counts.1);
    let specs = [inferred.arguments, inferred.auxiliary_states].concat();

    as_reported(&symbol, &specs, context)?;
    let mut drawn = Arrays::new();
    for (name, array) in Checkpoint::load_arrays(params_file)? {
        // The export's biases and statistics are constants, behind which a wrong gradient could hide.
        let varied =
            if array.shape().len() == 1 { NDArray::uniform(0.2, 1.0, array.shape(), context)? } else { array.into() };
        drawn.insert(name, varied.as_in_context(context)?.array()?.clone());
    }
    drawn.insert("data".into(), NDArray::normal(0.0, 1.0, INPUT, context)?.array()?.clone());
    with_drawn_weights(&symbol, &specs, &drawn, context)
}

/// As in the report, each of the three maps holds every name, and the gradients are fresh and unwritten.
fn bind(symbol: &Symbol, arrays: &Arrays, context: Context) -> Result<Executor> {
    let fresh =
        |(name, array): (&String, &Array)| Ok((name.clone(), Array::empty(array.shape(), array.dtype(), context)?));
    let gradients: Arrays = arrays.iter().map(fresh).collect::<Result<_>>()?;
    Ok(symbol.bind(
        context,
        Bindings::new().arguments(arrays.clone()).gradients(gradients).auxiliary_states(arrays.clone()),
    )?)
}

fn as_reported(symbol: &Symbol, specs: &[(String, Spec)], context: Context) -> Result<()> {
    let ones = |dtype| -> Result<Arrays> {
        specs.iter().map(|(name, spec)| Ok((name.clone(), Array::full(spec.shape(), 1.0, dtype, context)?))).collect()
    };
    let mut executor = bind(symbol, &ones(DType::F32)?, context)?;
    executor.argument("data")?.assign(NDArray::normal(0.0, 1.0, INPUT, context)?.array()?)?;
    let output = executor.forward(false)?.remove(0);
    executor.backward(&[NDArray::normal(0.0, 1.0, output.shape(), context)?.array()?])?;
    wait_all()?;
    check!(
        output.to_vec::<f32>()?.iter().all(|value| !value.is_finite()),
        "the run as reported ends cleanly, and overflows f32"
    );

    let wide = bind(symbol, &ones(DType::F64)?, context)?.forward(false)?[0].to_vec::<f64>()?[0];
    check!((wide / MXNET_F64_OUTPUT - 1.0).abs() < 1e-9, "in f64, an input of ones gives {wide:.6e}, as in MXNet");
    let training = executor.forward(true)?[0].to_vec::<f32>()?;
    check!(training.iter().all(|&value| value == 1537.0), "in training mode the output is {}", training[0]);
    Ok(())
}

fn with_drawn_weights(symbol: &Symbol, specs: &[(String, Spec)], arrays: &Arrays, context: Context) -> Result<()> {
    let (mut executor, arguments) = (bind(symbol, arrays, context)?, symbol.list_arguments());
    let head = NDArray::normal(0.0, 1.0, [1, 1000], context)?;
    let mut repeat = || -> Result<Vec<Array>> {
        let gradients: Vec<_> =
            arguments.iter().map(|name| executor.gradient(name).cloned()).collect::<Result<_, _>>()?;
        gradients.iter().try_for_each(|gradient| gradient.fill(f64::NAN))?;
        let outputs = executor.forward(false)?;
        executor.backward(&[head.array()?])?;
        Ok([outputs, gradients].concat())
    };
    let first: Vec<_> = repeat()?.iter().map(|array| array.copy_to(context)).collect::<Result<_, _>>()?;
    let mut identical = 1;
    for _ in 1..REPETITIONS {
        let same =
            |(a, b): (&Array, &Array)| Array::read_all(&[a, b], |views| Ok(views[0].bytes() == views[1].bytes()));
        identical += usize::from(
            repeat()?.iter().zip(&first).map(same).collect::<Result<Vec<_>, _>>()?.iter().all(|&same| same),
        );
    }
    let planned: Vec<Vec<f32>> = first.iter().map(Array::to_vec).collect::<Result<_, _>>()?;
    let finite = planned.iter().all(|values| are_telling(values));
    check!(
        identical == REPETITIONS && finite,
        "{identical} of {REPETITIONS} runs over NaN-filled gradients give the same finite bits"
    );

    let leaves: HashMap<_, _> =
        specs.iter().map(|(name, _)| (name.as_str(), NDArray::from(arrays[name].clone()))).collect();
    arguments.iter().try_for_each(|name| leaves[name.as_str()].attach_grad(GradReq::Write))?;
    let forward = || autograd::evaluate(symbol, context, |name| Ok(leaves[name].clone()));
    let output = autograd::record(|| autograd::predict_mode(forward))?.remove(0);
    output.backward_with(&head)?;
    let mut worst = relative_error(&planned[0], &output.to_vec()?);
    for (name, planned) in arguments.iter().zip(&planned[1..]) {
        let error = relative_error(planned, &leaves[name.as_str()].grad()?.to_vec()?);
        worst = if error > worst || error.is_nan() { error } else { worst };
    }
    check!(worst < 1e-4, "the output and all 63 gradients agree with the imperative run within {worst:.1e}");
    Ok(())
}
