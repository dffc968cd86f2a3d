use std::fmt::Debug;

use mxrs_base::optimizer::Formula;
use mxrs_ops::{Array, Op, Result, op};
use mxrs_storage::{Context, DType};

use crate::cases::Case;
use crate::common::*;

#[track_caller]
fn assert_names(result: Result<impl Debug>, things: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(things.iter().all(|thing| message.contains(thing)), "{message:?} does not name all of {things:?}");
}

fn operator_name(text: &str) -> &str {
    text.split(' ').next().unwrap()
}

#[test]
fn wrong_attributes_are_named() {
    let cases = [
        ("Convolve", "does not have"),
        ("Convolution kernel=(3,3)", "num_filter is missing"),
        ("Convolution kernel=(3,x) num_filter=1", "kernel is \"(3,x)\""),
        ("Convolution kernel=(3,3) num_filter=-1", "num_filter is \"-1\""),
        ("Convolution kernel=(3,3) num_filter=1 stride=(0,1)", "stride (0, 1)"),
        ("Convolution kernel=(3,3) num_filter=1 pad=(1,)", "pad (1,)"),
        ("Convolution kernel=(3,3) num_filter=3 num_group=0", "0 groups"),
        ("Convolution kernel=(3,3,3,3) num_filter=1", "one, two or three axes"),
        ("Deconvolution kernel=(3,3) num_filter=1 target_shape=(4,)", "target_shape (4,)"),
        ("Pooling kernel=(2,) pool_type=lp", "p_value"),
        ("Pooling kernel=(2,2) pooling_convention=same", "one axis"),
        ("Pad mode=edge pad_width=(0,0,1,1,0,0,0,0)", "first two axes"),
        ("LRN nsize=4", "nsize 4"),
        ("Crop num_args=1", "h_w (0, 0)"),
        ("_contrib_BilinearResize2D scale_width=2", "both"),
        ("_contrib_SyncBatchNorm key=a output_mean_var=True", "output_mean_var"),
        ("log_softmax use_length=True", "use_length"),
        ("LayerNorm eps=-1", "eps -1"),
        ("Activation act_type=swish", "relu, sigmoid"),
        ("relu alpha=1", "no attribute \"alpha\""),
        ("Dropout p=NaN", "p NaN"),
        ("clip a_min=2 a_max=1", "a_min 2"),
        ("Cast dtype=complex64", "float32"),
        ("softmax temperature=0", "temperature"),
        ("pick axis=None", "axis"),
        ("_random_uniform shape=(1,) dtype=int32", "int32"),
        ("_random_normal shape=(1,) scale=-1", "scale -1"),
    ];
    for (text, thing) in cases {
        assert_names(try_parse(text), &[operator_name(text), thing]);
    }
    assert_names(Op::from(op::Dropout::new().p(2.0)).invoke(&[&full(&[1], 0.0)]), &["Dropout", "p 2"]);
}

#[test]
fn long_attributes_are_cut_short_in_errors() {
    let long = "x".repeat(10_000);
    for attribute in [("axis", long.as_str()), (long.as_str(), "1")] {
        assert!(Op::parse("sum", [attribute]).unwrap_err().to_string().len() < 200);
    }
}

#[test]
fn wrong_shapes_are_named() {
    let cases: &[(Case, &str)] = &[
        (("elemwise_add", &[&[2, 3], &[3]]), "(2, 3)"),
        (("elemwise_add", &[&[2]]), "2 inputs (lhs, rhs), not 1"),
        (("broadcast_mul", &[&[2, 3], &[2]]), "(2, 3) and (2,)"),
        (("FullyConnected num_hidden=4", &[&[2, 3], &[4, 2], &[4]]), "weight must have shape (4, 3), not (4, 2)"),
        (("Convolution kernel=(1,) num_filter=2", &[&[1, 3, 4], &[2, 3, 1], &[3]]), "bias must have shape (2,)"),
        (("Convolution kernel=(5,) num_filter=1 no_bias=1", &[&[1, 1, 4], &[1, 1, 5]]), "kernel (5,)"),
        (("Pooling kernel=(2,2)", &[&[1, 3, 4]]), "(1, 3, 4)"),
        (("Deconvolution kernel=(2,) num_filter=1 adj=(1,)", &[&[1, 1, 4], &[1, 1, 2]]), "adj 1"),
        (("Deconvolution kernel=(2,) num_filter=1 target_shape=(6,)", &[&[1, 1, 4], &[1, 1, 2]]), "only 5"),
        (("Pad mode=reflect pad_width=(0,0,0,0,2,0,0,0)", &[&[1, 1, 2, 2]]), "reflect 2"),
        (("Crop num_args=1 h_w=(2,2) offset=(0,1)", &[&[1, 1, 2, 2]]), "2 places from 1"),
        (("UpSampling scale=2 sample_type=nearest num_args=2", &[&[1, 1, 2, 2], &[1, 1, 3, 3]]), "(3, 3) to (4, 4)"),
        (("BilinearSampler", &[&[1, 1, 2, 2], &[1, 3, 2, 2]]), "two channels"),
        (("softmax use_length=True", &[&[2, 3], &[3]]), "length must have shape (2,)"),
        (("MAERegressionOutput", &[&[2, 3], &[2]]), "a label for each"),
        (("Pooling global_pool=True layout=NHWC", &[&[1, 3, 4]]), "layout NHWC"),
        (("GroupNorm num_groups=2", &[&[2, 4, 3], &[3], &[3]]), "gamma must have shape (2,)"),
        (("BatchNorm", &[&[2, 3], &[3], &[3], &[3], &[2]]), "moving_var"),
        (("Concat num_args=2", &[&[2, 3], &[3, 3]]), "(2, 3) and (3, 3)"),
        (("Reshape shape=(4,-1)", &[&[2, 3]]), "(4, -1)"),
        (("sum axis=-3", &[&[2, 3]]), "no axis -3"),
        (("transpose axes=(0,0)", &[&[2, 3]]), "[0, 0]"),
        (("slice_axis axis=1 begin=1 end=4", &[&[2, 3]]), "from 1 to 4"),
        (("pick", &[&[2, 3], &[1, 2]]), "index must have shape (2,)"),
        (("SoftmaxOutput", &[&[2, 3], &[3]]), "2 labels"),
    ];
    for ((text, shapes), thing) in cases {
        let inputs: Vec<_> = shapes.iter().map(|shape| full(shape, 0.0)).collect();
        assert_names(forward(&parse(text), &inputs), &[operator_name(text), thing]);
    }
}

#[test]
fn wrong_dtypes_are_named() {
    let [double, integer, truth] = [DType::F64, DType::I32, DType::Bool].map(|dtype| cast(&full(&[2], 1.0), dtype));
    assert_names(parse("elemwise_add").invoke(&[&double, &integer]), &["elemwise_add", "float64", "int32"]);
    assert_names(parse("exp").invoke(&[&integer]), &["exp", "int32"]);
    assert_names(parse("sum").invoke(&[&truth]), &["sum", "bool"]);
    let (repeat, inputs) = (parse("broadcast_to shape=(2,2)"), [truth.reshape([1, 2]).unwrap()]);
    let outputs = forward(&repeat, &inputs).unwrap();
    assert_names(backward(&repeat, &inputs, &outputs, &outputs), &["broadcast_to", "gradient", "bool"]);
    assert_names(double.to_vec::<f32>(), &["float64", "float32"]);
    assert_names(double.assign(&integer), &["float64", "int32"]);
}

#[test]
fn wrong_devices_are_named() {
    let here = full(&[2], 1.0);
    let there = here.copy_to(Context::cpu(1)).unwrap();
    assert_names(parse("elemwise_add").invoke(&[&here, &there]), &["elemwise_add", "rhs", "cpu(0)", "cpu(1)"]);
    assert_names(here.accumulate(&there), &["cpu(0)", "cpu(1)"]);
}

#[test]
fn wrong_views_and_writes_are_named() {
    let x = full(&[2, 3], 1.0);
    assert_names(x.reshape([4]), &["(2, 3)", "(4,)"]);
    assert_names(x.slice(1..3), &["(2, 3)", "1..3"]);
    assert_names(Array::empty([usize::MAX, 2], DType::F32, CPU), &["limit"]);
    assert_names(
        Op::from(op::OptimizerStep::new(Formula::Sgd { momentum: Some(0.9) }, 0.1)).invoke(&[&x, &x, &x]),
        &["one array twice"],
    );
}
