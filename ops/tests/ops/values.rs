//! Forward values, where they follow from an operator's definition.

use mxrs_storage::DType;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::common::*;

fn coordinates(mut at: usize, shape: &[usize]) -> Vec<usize> {
    let mut all = vec![0; shape.len()];
    for (coordinate, len) in all.iter_mut().zip(shape).rev() {
        (*coordinate, at) = (at % len, at / len);
    }
    all
}

/// Along an axis of length one, every coordinate is the same place.
fn place(coordinates: &[usize], shape: &[usize]) -> usize {
    coordinates.iter().zip(shape).fold(0, |at, (coordinate, len)| at * len + coordinate % len)
}

fn tuple(values: impl IntoIterator<Item = usize>) -> String {
    format!("({})", values.into_iter().map(|value| format!("{value},")).collect::<String>())
}

/// A shape, at times large enough for several tasks, and the same with some axes collapsed to one.
fn any_shapes() -> impl Strategy<Value = (Vec<usize>, Vec<usize>)> {
    vec((prop_oneof![1..4usize, 12..19usize], any::<bool>()), 1..5)
        .prop_map(|axes| axes.into_iter().map(|(len, collapsed)| (len, if collapsed { 1 } else { len })).unzip())
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn sums_and_broadcasts_pair_the_right_elements((shape, small) in any_shapes()) {
        let x = counting(&shape);
        let partners: Vec<_> = (0..x.spec().size()).map(|at| place(&coordinates(at, &shape), &small)).collect();
        let differences: Vec<_> = partners.iter().enumerate().map(|(at, &partner)| partner as f64 - at as f64).collect();
        prop_assert_eq!(read(&call("broadcast_sub", &[&counting(&small), &x])), differences);
        let repeated = call(&format!("broadcast_to shape={}", tuple(shape.clone())), &[&counting(&small)]);
        prop_assert_eq!(read(&repeated), partners.iter().map(|&at| at as f64).collect::<Vec<_>>());

        let mut sums = vec![0.0; small.iter().product()];
        partners.iter().enumerate().for_each(|(at, &partner)| sums[partner] += at as f64);
        let axes = tuple((0..shape.len()).filter(|&axis| small[axis] == 1));
        for dtype in [DType::F64, DType::I64].into_iter().filter(|_| small.contains(&1)) {
            prop_assert_eq!(&read(&call(&format!("sum axis={axes}"), &[&cast(&x, dtype)])), &sums);
        }
    }

    #[test]
    fn transpose_moves_each_element((shape, _) in any_shapes(), order in Just(vec![0, 1, 2, 3]).prop_shuffle()) {
        let axes: Vec<usize> = order.into_iter().filter(|&axis| axis < shape.len()).collect();
        let moved: Vec<_> = axes.iter().map(|&axis| shape[axis]).collect();
        let mut expected = vec![0.0; shape.iter().product()];
        for at in 0..expected.len() {
            let from = coordinates(at, &shape);
            expected[place(&axes.iter().map(|&axis| from[axis]).collect::<Vec<_>>(), &moved)] = at as f64;
        }
        for dtype in [DType::F32, DType::I64] {
            let y = call(&format!("transpose axes={}", tuple(axes.clone())), &[&cast(&counting(&shape), dtype)]);
            prop_assert_eq!(&read(&y), &expected);
        }
    }

    #[test]
    fn slices_join_up_again((shape, _) in any_shapes(), axis in 0..4usize, cut in 0..20usize) {
        let (x, axis) = (counting(&shape), axis % shape.len());
        let cut = cut % (shape[axis] + 1);
        let front = call(&format!("slice_axis axis={axis} begin=0 end={cut}"), &[&x]);
        let back = call(&format!("slice_axis axis={axis} begin={cut} end=None"), &[&x]);
        let before_cut = (0..x.spec().size()).filter(|&at| coordinates(at, &shape)[axis] < cut);
        prop_assert_eq!(read(&front), before_cut.map(|at| at as f64).collect::<Vec<_>>());
        prop_assert_eq!(read(&call(&format!("Concat num_args=2 dim={axis}"), &[&front, &back])), read(&x));
    }
}

#[test]
fn a_nan_is_passed_on() {
    let texts = ["relu", "Activation act_type=relu", "clip a_min=0 a_max=6", "_maximum_scalar", "LeakyReLU", "sign"];
    for dtype in [DType::F16, DType::F32, DType::F64] {
        let x = cast(&array(&[9.0, f64::NAN, 1.0, 2.0], &[1, 1, 4]), dtype);
        let nans = |text| read(&call(text, &[&x])).iter().map(|value| value.is_nan()).collect::<Vec<_>>();
        texts.iter().for_each(|text| assert_eq!(nans(*text), [false, true, false, false], "{text}"));
        assert_eq!(nans("Pooling kernel=(2,)"), [true, true, false]);
    }
}

#[test]
fn exponentials_do_not_overflow() {
    let x = cast(&vector(&[-1000.0, 1000.0]), DType::F32);
    assert_eq!(read(&call("softmax", &[&x])), [0.0, 1.0]);
    assert_eq!(read(&call("softmax temperature=-1", &[&x])), [1.0, 0.0]);
    assert_eq!(read(&call("log_softmax", &[&x])), [-2000.0, 0.0]);
    assert_eq!(read(&call("sigmoid", &[&x])), [0.0, 1.0]);
    assert_eq!(read(&call("Activation act_type=softrelu", &[&x])), [0.0, 1000.0]);
}

#[test]
fn batch_norm_moves_its_statistics_in_training_only() {
    let norm = parse("BatchNorm fix_gamma=False eps=0 momentum=0.75");
    let inputs = [array(&[1.0, 5.0], &[2, 1]), vector(&[2.0]), vector(&[10.0]), vector(&[-1.0]), vector(&[16.0])];
    let run = |training| {
        let y = forward(&norm.in_mode(training), &inputs).unwrap().remove(0);
        [&y, &inputs[3], &inputs[4]].map(read).concat()
    };
    assert_eq!(run(false), [11.0, 13.0, -1.0, 16.0]);
    assert_eq!(run(true), [8.0, 12.0, 0.0, 13.0]);
}
