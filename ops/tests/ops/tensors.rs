//! Corners of array arithmetic, indexing and ordering, and arrays that take several tasks.

use mxrs_ops::operator::Variant;
use mxrs_ops::{Array, op};
use mxrs_storage::DType;

use crate::common::*;

const NAN: f64 = f64::NAN;
const INFINITY: f64 = f64::INFINITY;

/// An operator, its inputs, and its first output's shape and values.
type Answer<'a> = (&'a str, &'a [&'a Array], &'a [usize], &'a [f64]);

fn assert_answers(answers: &[Answer<'_>]) {
    for &(text, inputs, shape, expected) in answers {
        let y = call(text, inputs);
        assert_eq!(format!("{:?} {:?}", &y.shape()[..], read(&y)), format!("{shape:?} {expected:?}"), "{text}");
    }
}

#[test]
fn corners_are_as_in_mxnet() {
    let (v, m, x) = (vector(&[3., 1., 3., 2., 1.]), array(&[3., 1., 3., 2., 1., 5.], &[2, 3]), counting(&[2, 3, 4]));
    let (holed, indices) = (vector(&[1., NAN, 3., NAN, 0.]), vector(&[-1., 7., 1.7, -1.7]));
    assert_answers(&[
        ("rint", &[&vector(&[0.5, 1.5, 2.5, -0.5, -1.5])], &[5], &[0., 1., 2., -1., -2.]),
        ("_mod_scalar scalar=0", &[&vector(&[1., -1.])], &[2], &[0., 0.]),
        ("gammaln", &[&vector(&[-1., 0.])], &[2], &[INFINITY, INFINITY]),
        ("max", &[&holed], &[1], &[NAN]),
        ("argmin axis=0", &[&holed], &[1], &[1.]),
        ("argmax keepdims=True", &[&x], &[1, 1, 1], &[23.]),
        ("argsort is_ascend=False", &[&v], &[5], &[0., 2., 3., 1., 4.]),
        ("argsort axis=None", &[&m], &[6], &[1., 4., 3., 0., 2., 5.]),
        ("topk k=0", &[&v], &[5], &[0., 2., 3., 1., 4.]),
        ("topk axis=None k=2 ret_typ=mask", &[&m], &[2, 3], &[1., 0., 0., 0., 0., 1.]),
        ("cumsum", &[&m], &[6], &[3., 4., 7., 9., 10., 15.]),
        ("cumsum axis=1 dtype=int32", &[&call("_div_scalar scalar=2", &[&m])], &[2, 3], &[1., 1., 2., 1., 1., 3.]),
        ("dot", &[&v, &v], &[1], &[24.]),
        ("dot transpose_a=True", &[&m, &vector(&[1., 2.])], &[3], &[7., 3., 13.]),
        ("slice begin=9 end=-9 step=-1", &[&v], &[5], &[1., 2., 3., 1., 3.]),
        ("slice begin=3 end=-1 step=-1", &[&v], &[0], &[]),
        ("diag k=1 axis1=2 axis2=0", &[&x], &[3, 1], &[12., 16., 20.]),
        ("_split_v2 indices=() sections=3 axis=0", &[&counting(&[7])], &[3], &[0., 1., 2.]),
        ("take mode=wrap", &[&v, &indices], &[4], &[1., 3., 1., 1.]),
        ("one_hot depth=2", &[&vector(&[-1., 1.7, 9., -0.5])], &[4, 2], &[0., 0., 0., 1., 0., 0., 1., 0.]),
        ("gather_nd", &[&m, &array(&[-1., -1.], &[2, 1])], &[1], &[5.]),
        ("scatter_nd shape=3", &[&vector(&[1., 2.]), &array(&[1., 1.], &[1, 2])], &[3], &[0., 2., 0.]),
        ("_contrib_arange_like axis=-1 repeat=2", &[&m], &[3], &[0., 0., 1.]),
        ("_arange start=0.5 stop=4 step=1.5 dtype=int32", &[], &[3], &[0., 1., 2.]),
        ("_linspace start=0 stop=5 num=4 dtype=int32", &[], &[4], &[0., 1., 3., 5.]),
        ("_eye N=3 M=2 k=-1", &[], &[3, 2], &[0., 0., 1., 0., 0., 1.]),
    ]);
}

#[test]
fn nans_and_integers_have_their_place() {
    let holed = vector(&[1., NAN, -INFINITY, 0., -0., INFINITY]);
    let [a, b] = [[7., -7., 2., -1.], [-2., 2., 10., -3.]].map(|values| cast(&vector(&values), DType::I32));
    assert_answers(&[
        ("argsort", &[&holed], &[6], &[2., 3., 4., 0., 5., 1.]),
        ("nansum", &[&vector(&[1., NAN, 3.])], &[1], &[4.]),
        ("nanprod", &[&vector(&[2., NAN, 3.])], &[1], &[6.]),
        ("_maximum", &[&vector(&[1., NAN]), &vector(&[NAN, 1.])], &[2], &[NAN, NAN]),
        ("where", &[&holed, &full(&[6], 1.), &full(&[6], 2.)], &[6], &[1., 1., 1., 2., 2., 1.]),
        ("erfinv", &[&vector(&[-1., 0., 1., 2.])], &[4], &[-INFINITY, 0., INFINITY, NAN]),
        ("_mod", &[&a, &b], &[4], &[-1., 1., 2., -1.]),
        ("_power", &[&a, &b], &[4], &[0., 49., 1024., -1.]),
        ("floor", &[&a], &[4], &[7., -7., 2., -1.]),
        ("min", &[&a], &[1], &[-7.]),
        ("sort", &[&a], &[4], &[-7., -1., 2., 7.]),
        ("dot", &[&full(&[2, 0], 1.), &full(&[0, 1], 1.)], &[2, 1], &[0., 0.]),
    ]);
}

#[test]
fn erfinv_undoes_erf() {
    let x = vector(&[1e-150, 1e-9, -0.01, 0.4, -0.6, 1.5, 2.5]);
    let ratios = call("elemwise_div", &[&call("erfinv", &[&call("erf", &[&x])]), &x]);
    assert_close("erfinv", &read(&ratios), &[1.0; 7], 1e-13);
}

#[test]
fn slopes_at_zero_are_finite() {
    let (zeros, powers) = (full(&[2], 0.0), vector(&[0., 2.]));
    assert_eq!(slope(&parse("prod"), &[vector(&[0., 2., 3.])]), [6., 0., 0.]);
    assert_eq!(slope(&parse("norm"), std::slice::from_ref(&zeros)), [0., 0.]);
    assert_eq!(slope(&parse("_hypot"), &[zeros.clone(), zeros.clone()]), [0., 0.]);
    assert_eq!(slope(&parse("_power"), &[zeros, powers]), [0., 0.]);
}

#[test]
fn mixed_precision_converts_only_f16_and_f32() {
    let inputs = [DType::F16, DType::F32, DType::I32].map(|dtype| cast(&vector(&[1.]), dtype));
    let dtypes = |text, inputs| forward(&parse(text), inputs).unwrap().iter().map(Array::dtype).collect::<Vec<_>>();
    assert_eq!(dtypes("amp_multicast num_outputs=3", &inputs), [DType::F32, DType::F32, DType::I32]);
    assert_eq!(dtypes("amp_multicast num_outputs=3 cast_narrow=True", &inputs), [DType::F16, DType::F16, DType::I32]);
    assert_eq!(dtypes("amp_cast dtype=float16", &inputs[2..]), [DType::I32]);
}

#[test]
fn mistakes_are_named() {
    let (m, bytes) = (counting(&[2, 3]), cast(&counting(&[300]), DType::U8));
    let cases: [(&str, &[&Array], &str); 10] = [
        ("pick mode=raise", &[&m, &vector(&[0., 3.])], "index 3 is none of the 3 classes"),
        ("pick mode=raise", &[&m, &vector(&[0.5, 0.])], "index 0.5 is none of the 3 classes"),
        ("take mode=raise", &[&m, &vector(&[NAN])], "index NaN is none of the 2 classes"),
        ("gather_nd", &[&m, &array(&[0., -4.], &[2, 1])], "axis 1 has length 3, and no index -4"),
        ("argmax", &[&bytes], "uint8 cannot hold the indices of 300 elements"),
        ("topk k=4", &[&m], "cannot choose 4 of 3"),
        ("dot", &[&m, &m], "axes of lengths 3 and 2"),
        ("split num_outputs=2", &[&m], "length 3 has no 2 equal parts"),
        ("squeeze axis=0", &[&m], "axis 0 has length 2, not 1"),
        ("_arange start=3 stop=0", &[], "steps of 1 do not lead from 3 to 0"),
    ];
    for (text, inputs, expected) in cases {
        let op = parse(text);
        let error = op.invoke(inputs).and_then(|outputs| outputs[0].wait()).unwrap_err().to_string();
        assert!(error.contains(op.name()) && error.contains(expected), "{error}");
    }
}

#[test]
fn files_hold_a_raising_pick_as_a_clipping_one() {
    let op = mxrs_ops::Op::from(op::Pick::new().axis(1).mode(op::PickMode::Raise));
    assert_eq!(op.variant(Variant::ForFile).unwrap().attributes(), [("axis", "1".to_string())]);
}

/// The elements of each line along `axis`, by a way that shares no kernel with what is tested.
fn lines(x: &Array, axis: usize) -> Vec<Vec<f64>> {
    let (values, len, inner) = (read(x), x.shape()[axis], x.shape()[axis + 1..].iter().product::<usize>());
    let line = |at: usize| (0..len).map(|index| values[(at / inner * len + index) * inner + at % inner]).collect();
    (0..values.len() / len).map(line).collect()
}

#[test]
fn long_and_wide_arrays_give_what_each_line_does() {
    type Reference = fn(&[f64]) -> Vec<f64>;
    fn ranking(line: &[f64]) -> Vec<f64> {
        let mut order: Vec<_> = (0..line.len()).collect();
        order.sort_by(|&a, &b| line[b].total_cmp(&line[a]));
        order.into_iter().map(|index| index as f64).collect()
    }
    let references: [(&str, Reference); 7] = [
        ("sum keepdims=True", |line| vec![line.iter().sum()]),
        ("max keepdims=True", |line| vec![line.iter().copied().fold(-INFINITY, f64::max)]),
        ("argmax keepdims=True", |line| ranking(line)[..1].to_vec()),
        ("topk k=2", |line| ranking(line)[..2].to_vec()),
        ("reverse", |line| line.iter().rev().copied().collect()),
        ("repeat repeats=2", |line| line.iter().flat_map(|&x| [x, x]).collect()),
        ("cumsum", |line| line.iter().scan(0.0, |sum, x| Some(*sum + x).inspect(|next| *sum = *next)).collect()),
    ];
    for (shape, axis) in [(&[40_000][..], 0), (&[900, 37], 1), (&[2, 30, 601], 1), (&[11_000, 3], 0)] {
        let x = scattered(shape, 1);
        for (text, reference) in references {
            let expected: Vec<_> = lines(&x, axis).iter().map(|line| reference(line)).collect();
            assert!(lines(&call(&format!("{text} axis={axis}"), &[&x]), axis) == expected, "{text} of {shape:?}");
        }
    }
}

#[test]
fn large_gradients_go_back_to_where_the_elements_came_from() {
    let (x, indices) = (counting(&[3, 250, 120]), vector(&[7., 100., 7., 0.]));
    let cases: [(&str, &[&Array]); 5] = [
        ("slice begin=(None,240,1) end=(None,3,None) step=(None,-2,1)", &[&x]),
        ("slice begin=(None,None,None) end=(None,None,None) step=(-1,1,3)", &[&x]),
        ("SwapAxis dim1=1 dim2=2", &[&x]),
        ("take axis=1", &[&x, &indices]),
        ("take axis=2", &[&x, &indices]),
    ];
    for (text, inputs) in cases {
        let (op, inputs) = (parse(text), inputs.iter().copied().cloned().collect::<Vec<_>>());
        let outputs = forward(&op, &inputs).unwrap();
        let mut expected = vec![0.0; x.spec().size()];
        read(&outputs[0]).into_iter().for_each(|place| expected[place as usize] += place);
        assert!(read(backward(&op, &inputs, &outputs, &outputs).unwrap()[0].as_ref().unwrap()) == expected, "{text}");
    }
}
