//! The kernels that operators lower to, with epilogues, compute what the plain operators do.

use mxrs_base::epilogue::{Epilogue, PostOp};
use mxrs_base::geometry::Layout;
use mxrs_ops::kernel::{Conv, Norm};
use mxrs_ops::operator::Kernel;
use mxrs_ops::{Array, Op};
use mxrs_storage::DType;

use crate::cases::inputs_of;
use crate::common::*;
use crate::gradients::assert_gradients_are_derivatives;

const CONVOLUTION: &str = "Convolution kernel=(2,2) num_filter=5 pad=(1,0)";
const SHAPES: &[&[usize]] = &[&[2, 3, 3, 4], &[5, 3, 2, 2], &[5]];

fn to_channels_last(images: &Array) -> Array {
    call("transpose axes=(0,2,3,1)", &[images])
}

fn epilogue(post_ops: &[PostOp]) -> Epilogue {
    post_ops.iter().try_fold(Epilogue::default(), |epilogue, &next| epilogue.then(next)).unwrap()
}

fn norm_with(norm: &Op, post_ops: &[PostOp]) -> Op {
    let Some(Kernel::Norm(norm)) = norm.lower(&[]) else { panic!("{norm:?} is no normalisation") };
    Norm { epilogue: epilogue(post_ops), ..norm }.into()
}

#[test]
fn a_fused_convolution_equals_its_parts() {
    let (plain, _random) = (parse(CONVOLUTION), own_random_numbers());
    let mut inputs = inputs_of(&plain, SHAPES);
    let specs: Vec<_> = inputs.iter().map(Array::spec).collect();
    let Some(Kernel::Conv(mut conv)) = plain.lower(&specs) else { panic!("{plain:?} is no convolution") };
    conv.geometry.output_layout = Layout::ChannelsLast;
    conv.shape[1..].rotate_left(1);
    let y = to_channels_last(&forward(&plain, &inputs).unwrap()[0]);
    inputs.push(call("_plus_scalar scalar=0.001", &[&scattered(y.shape(), 7)]));
    let expected = call("relu", &[&call("elemwise_add", &[&y, &inputs[3]])]);
    let fused = Op::from(Conv { epilogue: epilogue(&[PostOp::Add, PostOp::Relu]), on_images: true, ..conv });
    assert_close("output", &read(&forward(&fused, &inputs).unwrap()[0]), &read(&expected), 1e-12);
    assert_gradients_are_derivatives(&fused, &inputs);
}

#[test]
fn a_fused_batch_norm_has_the_right_gradients() {
    let (norm, _random) = (parse("BatchNorm fix_gamma=False"), own_random_numbers());
    for fused in [
        norm_with(&norm, &[PostOp::Relu]),
        norm_with(&norm, &[PostOp::Add]),
        norm_with(&norm, &[PostOp::Add, PostOp::Relu]),
    ] {
        let shape = |name: &&str| if matches!(*name, "data" | "residual") { &[4, 3, 2][..] } else { &[3] };
        let shapes: Vec<_> = fused.ports().inputs.iter().map(shape).collect();
        assert_gradients_are_derivatives(&fused, &inputs_of(&fused, &shapes));
    }
}

#[test]
fn a_fused_batch_norm_takes_half_images_with_f32_weights() {
    let fused = norm_with(&parse("BatchNorm"), &[PostOp::Add, PostOp::Relu]);
    let wide = inputs_of(&fused, &[&[4, 3], &[3], &[3], &[4, 3], &[3], &[3]]);
    let narrow = |input: &Array| cast(input, if input.shape().len() == 2 { DType::F16 } else { DType::F32 });
    let y = forward(&fused, &wide.iter().map(narrow).collect::<Vec<_>>()).unwrap().remove(0);
    assert_eq!(y.dtype(), DType::F16);
    assert_close("output", &read(&y), &read(&forward(&fused, &wide).unwrap()[0]), 1e-3);
}
