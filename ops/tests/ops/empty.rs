//! An empty batch goes through every operator.

use mxrs_ops::{Array, Op};
use mxrs_storage::{DType, Shape};

use crate::cases;
use crate::common::*;

/// The calls whose first input does not start with a batch: an extreme is taken over that axis, an attribute names
/// places along it, or it holds something else, such as an image's rows.
const WITHOUT_A_BATCH: &[&str] = &[
    "broadcast_sub",
    "min axis=(0,2) keepdims=True",
    "argmin keepdims=True",
    "topk axis=None k=5 ret_typ=mask",
    "dot transpose_a=True transpose_b=True",
    "_contrib_MultiBoxTarget negative_mining_ratio=1 overlap_threshold=0.3",
    "broadcast_to shape=(2,0,4)",
    "broadcast_axis axis=(0,2) size=(2,3)",
    "broadcast_like lhs_axes=(0,) rhs_axes=(-1,)",
    "diag k=1 axis1=0 axis2=2",
    "diag k=-2",
    "_ravel_multi_index shape=(-1,4)",
    "_linalg_trmm rightside=True transpose=True lower=False",
    "_linalg_trsm rightside=True",
    "_linalg_trsm rightside=True transpose=True",
    "_npi_pad pad_width=[[1,0],[2,1]] mode=reflect",
    "_npi_pad pad_width=[[3,0],[2,1]] mode=edge",
    "_image_normalize mean=(0.1,0.2) std=2",
    "_image_crop x=1 y=0 width=2 height=1",
];

/// Those operators with a batch.
const WITH_ONE: &[cases::Case] = &[
    ("broadcast_sub", &[&[4], &[0, 3, 4]]),
    ("min axis=2", &[&[0, 3, 4]]),
    ("argmin axis=1", &[&[0, 3, 4]]),
    ("topk k=2 ret_typ=mask", &[&[0, 3, 4]]),
    ("dot transpose_a=True transpose_b=True", &[&[3, 0], &[2, 4, 3]]),
    ("_contrib_MultiBoxTarget", &[&[1, 7, 4], &[0, 2, 5], &[0, 3, 7]]),
    ("broadcast_to shape=(0,3,4)", &[&[0, 3, 1]]),
    ("broadcast_axis axis=2 size=3", &[&[0, 3, 1]]),
    ("broadcast_like", &[&[1, 3], &[0, 3]]),
    ("diag k=1 axis1=1 axis2=2", &[&[0, 3, 4]]),
    ("_ravel_multi_index shape=(-1,4)", &[&[2, 0]]),
    ("_linalg_trmm rightside=True", &[&[0, 3, 3], &[0, 2, 3]]),
    ("_linalg_trsm rightside=True", &[&[0, 3, 3], &[0, 2, 3]]),
    ("_npi_pad pad_width=[[0,0],[2,1]] mode=reflect", &[&[0, 4]]),
    ("_npi_pad pad_width=[[0,0],[2,1]] mode=edge", &[&[0, 4]]),
    ("_image_normalize mean=(0.1,0.2) std=2", &[&[0, 2, 3, 4]]),
    ("_image_crop x=1 y=0 width=2 height=1", &[&[0, 2, 3, 4]]),
];

/// The ways in which the inputs could hold an empty batch: each has one empty axis or none, and the first has one.
fn candidates(op: &Op, shapes: &[&[usize]]) -> Vec<Vec<Vec<usize>>> {
    let is_by_steps = ["RNN", "CTCLoss", "Sequence", "_contrib_interleaved"].iter().any(|it| op.name().starts_with(it));
    let emptied = |shape: &[usize], axis: usize| [&shape[..axis], &[0], &shape[axis + 1..]].concat();
    let is_batch_first = op.attributes().contains(&("axis", "1".into()));
    let first = vec![vec![emptied(shapes[0], usize::from(is_by_steps && !is_batch_first))]];
    shapes[1..].iter().fold(first, |all, shape| {
        let forms = || [shape.to_vec()].into_iter().chain((0..shape.len().min(2)).map(|axis| emptied(shape, axis)));
        all.iter().flat_map(|before| forms().map(move |form| [&before[..], &[form]].concat())).collect()
    })
}

#[test]
fn every_operator_takes_an_empty_batch_in_both_directions() {
    let (_random, mut refused) = (own_random_numbers(), Vec::new());
    for (text, shapes) in cases::all().into_iter().filter(|(_, shapes)| shapes.first().is_some_and(|it| !it.is_empty()))
    {
        for op in [true, false].map(|training| parse(text).in_mode(training)) {
            let usual = cases::inputs_of(&parse(text), shapes);
            let run = |shapes: Vec<Vec<usize>>| {
                let input = |(shape, usual): (Vec<usize>, &Array)| match Shape::from(shape) {
                    shape if shape == *usual.shape() => cast(usual, DType::F32),
                    shape => Array::empty(shape, DType::F32, CPU).unwrap(),
                };
                let inputs: Vec<_> = shapes.into_iter().zip(&usual).map(input).collect();
                let outputs = forward(&op, &inputs).ok()?;
                outputs.iter().try_for_each(Array::wait).ok().map(|()| (inputs, outputs))
            };
            let Some((inputs, outputs)) = candidates(&op, shapes).into_iter().rev().find_map(run) else {
                refused.push(text);
                continue;
            };
            for (input, usual) in inputs.iter().zip(&usual).filter(|(input, _)| input.spec().size() > 0) {
                assert_eq!(read(input), read(&cast(usual, DType::F32)), "{text} changes a state");
            }
            let heads: Vec<_> = outputs.iter().map(|output| cast(&full(output.shape(), 1.0), output.dtype())).collect();
            for (gradient, input) in backward(&op, &inputs, &outputs, &heads).unwrap().iter().zip(&inputs) {
                let Some(gradient) = gradient else { continue };
                assert_eq!(gradient.spec(), input.spec(), "{text}");
                let values = read(gradient);
                assert!(outputs[0].spec().size() > 0 || values.iter().all(|&value| value == 0.0), "{text}: {values:?}");
            }
        }
    }
    refused.dedup();
    assert_eq!(refused, WITHOUT_A_BATCH);
}

#[test]
fn so_do_those_whose_batch_lies_elsewhere() {
    for (text, shapes) in WITH_ONE {
        let (op, inputs) = (parse(text), shapes.iter().map(|shape| full(shape, 0.5)).collect::<Vec<_>>());
        let outputs = forward(&op, &inputs).unwrap();
        assert!(read(&outputs[0]).is_empty(), "{text}");
        let gradients = backward(&op, &inputs, &outputs, &outputs).unwrap();
        assert!(gradients.iter().flatten().flat_map(read).all(|value| value == 0.0), "{text}");
    }
}

#[test]
fn an_empty_batch_keeps_the_other_axes() {
    for (text, shape) in [
        ("Reshape shape=(0,-1)", &[0, 24][..]),
        ("Reshape shape=(0,-4,2,-1,-1)", &[0, 2, 1, 12]),
        ("Reshape shape=(-3,-1)", &[0, 12]),
        ("Reshape shape=(-1,6)", &[0, 6]),
        ("Flatten", &[0, 24]),
        ("Pooling kernel=(2,2)", &[0, 2, 2, 3]),
        ("argmax axis=1", &[0, 3, 4]),
    ] {
        assert_eq!(call(text, &[&full(&[0, 2, 3, 4], 0.0)]).shape()[..], *shape, "{text}");
    }
    assert_eq!(read(&call("softmax_cross_entropy", &[&full(&[0, 3], 0.0), &full(&[0], 0.0)])), [0.0]);
}

#[test]
fn so_do_those_for_quantised_inference() {
    let end = cast(&full(&[1], 1.0), DType::F32);
    for (text, dtype) in [
        ("_contrib_quantize", DType::F32),
        ("_contrib_quantize_v2", DType::F32),
        ("_contrib_dequantize", DType::I8),
        ("_contrib_requantize", DType::I32),
        ("_mxrs_round_to_int8", DType::F32),
        ("_mxrs_round_to_int8 range=(-0.5,0.8)", DType::F32),
    ] {
        let (op, data) = (parse(text), Array::empty([0, 3], dtype, CPU).unwrap());
        let outputs = forward(&op, &[data, end.clone(), end.clone()][..op.ports().input_count]).unwrap();
        assert!(read(&outputs[0]).is_empty() && outputs.iter().all(|output| output.wait().is_ok()), "{text}");
    }
}
