//! Makes `docs/operator-table.md` from the registry, by trying each operator's test cases in every way.

#[allow(dead_code)]
#[path = "../../ops/tests/ops/cases/mod.rs"]
mod cases;
#[allow(dead_code)]
#[path = "../../ops/tests/ops/common.rs"]
mod common;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use mxrs_gluon::graph::{Checkpoint, OnnxOptions, Symbol};
use mxrs_ops::op::{Schema, schemas};
use mxrs_ops::operator::Slot;
use mxrs_ops::{Array, Op};
use mxrs_storage::{DType, Spec};

use crate::common::*;

const REGENERATE: &str = "MXRS_WRITE_DOCS=1 cargo test -p xtask --test operator_table";

const LEGEND: &str = "\
| Column | Meaning |
|---|---|
| Forward | `yes`: it runs on the CPU |
| Backward | `yes`: it has a gradient. `zero`: it passes none back. `no`: asking for one is an error. `-`: it has no inputs |
| ONNX | `yes`: it [exports](onnx.md). `partly`: some of its attributes have no ONNX form. `no`: it has none |
| GPU | `yes`: it has [kernels](gpu.md), and so has its gradient. `host`: it runs on copies in host memory. `partly`: some of its attributes do, or its gradient |
";

const PHOTO: &[&[usize]] = &[&[2, 2, 3]];

/// The operators that need whole numbers, and the input that holds them. All their inputs are ones.
const WHOLE: &[(&str, usize)] = &[("_contrib_hawkesll", 5), ("_npi_bincount", 0), ("_npi_insert_tensor", 1)];

/// For the operators that have no test case and cannot be called without attributes.
const MORE_CASES: &[cases::Case] = &[
    ("_contrib_SyncBatchNorm key=a", &[&[2, 3], &[3], &[3], &[3], &[3]]),
    ("_contrib_RROIAlign pooled_size=(2,2) spatial_scale=1", &[&[1, 2, 4, 4], &[1, 6]]),
    ("_contrib_boolean_mask", &[&[2, 3], &[2]]),
    ("_contrib_hawkesll", &[&[1, 2], &[2], &[2], &[1, 2], &[1, 3], &[1, 3], &[1], &[1]]),
    ("_cvcopyMakeBorder top=1 bot=1 left=1 right=1", PHOTO),
    ("_cvimresize w=3 h=3", PHOTO),
    ("_histogram bin_cnt=2 range=(0,1)", PHOTO),
    ("_image_adjust_lighting alpha=(1,1,1)", PHOTO),
    ("_image_random_brightness min_factor=0 max_factor=1", PHOTO),
    ("_image_random_color_jitter brightness=1 contrast=1 saturation=1 hue=0.5", PHOTO),
    ("_image_random_contrast min_factor=0 max_factor=1", PHOTO),
    ("_image_random_flip_left_right", PHOTO),
    ("_image_random_flip_top_bottom", PHOTO),
    ("_image_random_hue min_factor=0 max_factor=1", PHOTO),
    ("_image_random_lighting", PHOTO),
    ("_image_random_saturation min_factor=0 max_factor=1", PHOTO),
    ("_image_resize size=3", PHOTO),
    ("_image_to_tensor", PHOTO),
    ("_npi_bincount", &[&[3]]),
    ("_npi_boolean_mask_assign_scalar value=1", &[&[2, 3], &[2]]),
    ("_npi_boolean_mask_assign_tensor", &[&[2, 3], &[2], &[3]]),
    ("_npi_dsplit sections=3 indices=()", PHOTO),
    ("_npi_hsplit sections=2 indices=()", PHOTO),
    ("_npi_insert_slice val=1 start=0 stop=1 step=1", &[&[3]]),
    ("_npi_insert_tensor val=1", &[&[3], &[1]]),
    ("_npi_pinv", &[&[2, 3], &[]]),
    ("_sample_unique_zipfian range_max=9 shape=(1,2)", &[]),
    ("multi_lars eta=1 eps=1", &[&[2], &[2], &[2], &[2]]),
    ("WarpCTC label_length=1 input_length=2", &[&[2, 3], &[1]]),
    ("_npi_arange start=0 stop=3", &[]),
    ("_npi_bernoulli prob=0.5 size=[2]", &[]),
    ("_npi_blackman M=3", &[]),
    ("_npi_choice a=3 size=[2]", &[]),
    ("_npi_exponential scale=1 size=[2]", &[]),
    ("_npi_gamma shape=1 scale=1 size=[2]", &[]),
    ("_npi_gumbel loc=0 scale=1 size=[2]", &[]),
    ("_npi_hamming M=3", &[]),
    ("_npi_hanning M=3", &[]),
    ("_npi_indices dimensions=[2,3]", &[]),
    ("_npi_logistic loc=0 scale=1 size=[2]", &[]),
    ("_npi_logspace start=0 stop=1 num=3", &[]),
    ("_npi_multinomial n=3 pvals=[0.5,0.5]", &[]),
    ("_npi_normal_n loc=0 scale=1 size=[2]", &[]),
    ("_npi_pareto a=1 size=[2]", &[]),
    ("_npi_percentile q_scalar=30", &[&[5]]),
    ("_npi_powerd a=1 size=[2]", &[]),
    ("_npi_rayleigh scale=1 size=[2]", &[]),
    ("_npi_solve", &[&[2, 2], &[2]]),
    ("_npi_tensorinv ind=1", &[&[2, 2]]),
    ("_npi_tensorsolve", &[&[2, 2], &[2]]),
    ("_npi_uniform_n low=0 high=1 size=[2]", &[]),
    ("_npi_weibull a=1 size=[2]", &[]),
    ("_scatter_set_nd shape=[3]", &[&[3], &[2], &[1, 2]]),
    ("fill_element_0index", &[&[2, 3], &[2], &[2]]),
    ("_npi_concatenate num_args=2", &[&[2], &[3]]),
    ("_npi_hstack num_args=2", &[&[2], &[3]]),
    ("_npi_identity shape=[2,2]", &[]),
    ("_npi_linspace start=0 stop=1 num=3", &[]),
    ("_npi_normal loc=0 scale=1 size=[2]", &[]),
    ("_npi_ones shape=[2]", &[]),
    ("_npi_tensordot_int_axes axes=1", &[&[2, 3], &[3]]),
    ("_npi_tri N=2", &[]),
    ("_npi_where_rscalar scalar=1", &[&[2], &[2]]),
    ("_npi_where_scalar2 x=1 y=2", &[&[2]]),
    ("_npi_zeros shape=[2]", &[]),
];

/// Those that take exactly float32, or else this type as their first input, with the shapes of the others.
const QUANTIZED: &[(&str, DType, &[&[usize]])] = &[
    ("_contrib_quantize", DType::F32, &[&[1], &[1]]),
    ("_contrib_dequantize", DType::I8, &[&[1], &[1]]),
    ("_contrib_requantize", DType::I32, &[&[1], &[1]]),
    ("_mxrs_int8_weights form=scaled", DType::I8, &[&[2]]),
];

type Call = (Op, Vec<Array>);

/// The operator's cases, or else a call without attributes, on floats or on bools.
fn calls_of(listed: &Schema) -> Vec<Call> {
    let is_own = |name: &str| name == listed.name || listed.aliases.contains(&name);
    let all = cases::all().into_iter().chain(MORE_CASES.iter().copied());
    let own = all.filter(|(text, _)| text.split(' ').next().is_some_and(is_own));
    let mut calls: Vec<_> = own.map(|(text, shapes)| (parse(text), cases::inputs_of(&parse(text), shapes))).collect();
    for (&(_, at), (_, inputs)) in WHOLE.iter().filter(|(name, _)| is_own(name)).zip(&mut calls) {
        inputs.iter_mut().for_each(|input| *input = full(input.shape(), 1.0));
        inputs[at] = cast(&inputs[at], DType::I32);
    }
    for &(text, dtype, others) in QUANTIZED.iter().filter(|(text, ..)| text.split(' ').next().is_some_and(is_own)) {
        let others = others.iter().map(|shape| cast(&full(shape, 1.0), DType::F32));
        calls.push((parse(text), [cast(&full(&[2, 3], 1.0), dtype)].into_iter().chain(others).collect()));
    }
    if let (Ok(op), []) = (try_parse(listed.name), &calls[..]) {
        let plain = |dtype| (op.clone(), vec![cast(&full(&[2, 2], 0.5), dtype); op.ports().input_count]);
        calls.extend([DType::F32, DType::Bool].map(plain).into_iter().find(runs));
    }
    calls
}

fn runs((op, inputs): &Call) -> bool {
    forward(op, inputs)
        .is_ok_and(|outputs| outputs.iter().all(|output| cast(output, DType::F64).to_vec::<f64>().is_ok()))
}

/// Whether any input gets a gradient, unless there is no rule.
fn passes_back((op, inputs): &Call) -> Option<bool> {
    let specs: Vec<_> = inputs.iter().map(Array::spec).collect();
    let outputs = op.outputs(&specs).ok()?;
    let gradient = op.differentiate(&specs, &outputs.iter().collect::<Vec<_>>(), &vec![true; inputs.len()]).ok()?;
    Some((0..inputs.len()).any(|input| gradient.reaches(input)))
}

fn exports((op, inputs): &Call, folder: &Path) -> bool {
    let names: Vec<_> = (0..inputs.len()).map(|input| format!("x{input}")).collect();
    let variables: Vec<_> = names.iter().map(Symbol::variable).collect();
    let symbol = Symbol::apply("node", op, &variables.iter().collect::<Vec<_>>()).unwrap();
    let options = names.iter().zip(inputs).fold(OnnxOptions::new(), |options, (name, input)| {
        options.input(name, input.shape()).dtype(name, input.dtype())
    });
    let outcome = Checkpoint::new(symbol, []).export_onnx(folder.join("model.onnx"), &options);
    outcome.inspect_err(|error| assert!(error.to_string().contains("no ONNX form"), "{op:?}: {error}")).is_ok()
}

/// Whether each of the call and the steps of its gradient has kernels.
fn stays_on_gpu((op, inputs): &Call) -> Vec<bool> {
    fn work(op: &Op, inputs: &[Spec], stays: &mut Vec<bool>) -> mxrs_ops::Result<Vec<Spec>> {
        let inputs: Vec<_> = inputs.iter().collect();
        let outputs = op.outputs(&inputs)?.to_vec();
        let written: Vec<_> =
            outputs.iter().chain(inputs[inputs.len() - op.ports().updated_count..].iter().copied()).collect();
        stays.push(!op.gpu_work(&inputs, &written)?.needs_host());
        Ok(outputs)
    }
    let narrow =
        |input: &Array| Spec::new(input.shape(), if input.dtype().is_float() { DType::F32 } else { input.dtype() });
    let (inputs, mut stays) = (inputs.iter().map(narrow).collect::<Result<Vec<_>, _>>().unwrap(), Vec::new());
    let outputs = work(op, &inputs, &mut stays).unwrap();
    let fetch = |_: &mut _, slot| match slot {
        Slot::Input(index) => Ok(inputs[index].clone()),
        Slot::Output(index) | Slot::Head(index) => Ok(outputs[index].clone()),
        Slot::Result(_) => unreachable!("the steps make their own results"),
    };
    let gradient = op.differentiate(&Vec::from_iter(&inputs), &Vec::from_iter(&outputs), &vec![true; inputs.len()]);
    if let (Ok(gradient), true) = (gradient, stays[0]) {
        gradient.replay(&mut stays, fetch, |stays, op, operands| work(op, operands, stays)).unwrap();
    }
    stays
}

fn share(answers: impl Iterator<Item = bool>) -> &'static str {
    match Vec::from_iter(answers.collect::<BTreeSet<_>>())[..] {
        [true] => "yes",
        [false] => "no",
        _ => "partly",
    }
}

fn row(listed: &Schema, calls: &[Call], folder: &Path) -> String {
    let gradients: Vec<_> = calls.iter().map(passes_back).collect();
    let backward = match share(gradients.iter().map(Option::is_some)) {
        _ if calls.iter().all(|(_, inputs)| inputs.is_empty()) => "-",
        "yes" if !gradients.contains(&Some(true)) => "zero",
        other => other,
    };
    let aliases: Vec<_> = listed.aliases.iter().map(|alias| format!("`{alias}`")).collect();
    let (forward, onnx) = (share(calls.iter().map(runs)), share(calls.iter().map(|call| exports(call, folder))));
    let gpu = share(calls.iter().flat_map(stays_on_gpu)).replace("no", "host");
    format!("| `{}` | {} | {forward} | {backward} | {onnx} | {gpu} |\n", listed.name, aliases.join(", "))
}

fn table() -> String {
    let (folder, mut sorted) = (tempfile::tempdir().unwrap(), schemas().collect::<Vec<_>>());
    sorted.sort_by_key(|listed| (listed.family, listed.name.trim_start_matches('_').to_lowercase(), listed.name));
    let mut page = format!("# Operator table\n\nEvery built-in operator, as made by `{REGENERATE}`.\n\n{LEGEND}");
    let mut untried = Vec::new();
    for family in sorted.chunk_by(|a, b| a.family == b.family) {
        page += &format!("\n## {}\n\n| Operator | Aliases | Forward | Backward | ONNX | GPU |\n", family[0].family);
        page += "|---|---|---|---|---|---|\n";
        for listed in family {
            match &calls_of(listed)[..] {
                [] => untried.push(listed.name),
                calls => page += &row(listed, calls, folder.path()),
            }
        }
    }
    assert!(untried.is_empty(), "these operators need a case, in ops/tests/ops/cases or in MORE_CASES: {untried:?}");
    page
}

#[test]
fn the_operator_table_is_current() {
    let (path, current) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/operator-table.md"), table());
    if std::env::var_os("MXRS_WRITE_DOCS").is_some() {
        fs::write(&path, &current).unwrap();
    }
    let stored = fs::read_to_string(&path).unwrap_or_default();
    let changed: Vec<_> = current.lines().filter(|line| !stored.contains(line)).collect();
    assert!(
        stored.lines().eq(current.lines()),
        "docs/operator-table.md is stale; run `{REGENERATE}`. New: {changed:#?}"
    );
}
