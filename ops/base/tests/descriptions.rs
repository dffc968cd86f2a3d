//! The descriptions of problems agree with what they describe, worked out the long way.

use mxrs_base::epilogue::{Epilogue, PostOp};
use mxrs_base::geometry::{Axis, Selection};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn clamps() -> impl Strategy<Value = PostOp> {
    prop_oneof![
        Just(PostOp::Relu),
        Just(PostOp::ReluDroppingNan),
        (-4..4i32, 0..5i32).prop_map(|(low, len)| PostOp::Clip(low.into(), (low + len).into()))
    ]
}

/// The inputs that a window reads, with `None` in the padding.
fn window(axis: &Axis, output: usize) -> Vec<Option<usize>> {
    let read = |tap| (output * axis.stride).checked_add_signed(axis.offset(tap)).filter(|&at| at < axis.input);
    (0..axis.kernel).map(read).collect()
}

/// Where a selection reads, in order.
fn places(selection: &Selection) -> Vec<usize> {
    selection.axes.iter().fold(vec![selection.first], |starts, &(len, stride)| {
        let line = |start: usize| (0..len).map(move |at| start.wrapping_add_signed(at as isize * stride));
        starts.into_iter().flat_map(line).collect()
    })
}

/// Any part of an array of 48 elements, in any shape and order. `keeps_all` leaves none out.
fn any_selection(keeps_all: bool) -> impl Strategy<Value = Selection> {
    let shape = prop::sample::select(&[[2, 4, 6], [8, 1, 6], [3, 4, 4], [2, 12, 2]][..]).prop_map(Vec::from);
    let cut = (0..3usize, 0..3usize, 1..3usize);
    (shape.prop_shuffle(), Just(vec![0, 1, 2]).prop_shuffle(), cut).prop_map(
        move |(shape, order, (axis, begin, step))| {
            let mut selection = Selection::whole(&shape);
            if !keeps_all && begin < shape[axis] {
                selection.narrow(axis, begin, (shape[axis] - begin).div_ceil(step), step as isize);
            }
            selection.permuted(&order)
        },
    )
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn two_selections_as_one_read_what_they_do_in_turn(first in any_selection(true), next in any_selection(false)) {
        match first.then(&next) {
            Some(both) => prop_assert_eq!(places(&both), Vec::from_iter(places(&next).iter().map(|&at| places(&first)[at]))),
            None => prop_assert!(!first.is_whole(48)),
        }
    }

    #[test]
    fn one_clamp_does_what_an_epilogue_does(
        post_ops in prop::collection::vec(clamps(), 1..4),
        x in prop_oneof![4 => -9.0..9.0f64, 1 => Just(f64::NAN)],
    ) {
        let epilogue = post_ops.iter().try_fold(Epilogue::default(), |before, &next| before.then(next));
        prop_assert_eq!(epilogue.is_none(), post_ops[1..].contains(&PostOp::ReluDroppingNan));
        let Some(epilogue) = epilogue else { return Ok(()) };
        let (expected, passes) = post_ops.iter().fold((x, true), |(x, passes), post_op| match *post_op {
            PostOp::Clip(low, high) => (x.clamp(low, high), passes && (low..=high).contains(&x)),
            PostOp::Relu if x.is_nan() => (x, false),
            _ => (x.max(0.0), passes && x > 0.0),
        });
        let (clamped, (least, most)) = (epilogue.clamp().unwrap().apply(x), epilogue.open().unwrap());
        prop_assert!(clamped == expected || (clamped.is_nan() && expected.is_nan()), "{clamped} for {expected}");
        prop_assert_eq!(least < x as f32 && (x as f32) < most, passes);
        prop_assert_eq!(epilogue.then(PostOp::Add), None);
    }

    #[test]
    fn a_part_of_an_axis_reads_what_the_whole_does(
        (input, kernel, stride, pad, dilate) in (7..20usize, 1..4usize, 1..4usize, 0..5usize, 1..4usize),
        ends in any::<[prop::sample::Index; 2]>(),
    ) {
        let axis = Axis { input, output: 0, kernel, stride, pad, dilate };
        let axis = Axis { output: (input + 2 * pad - axis.extent()) / stride + 1, ..axis };
        let [a, b] = ends.map(|end| end.index(axis.output));
        let outputs = a.min(b)..a.max(b) + 1;
        let expected: Vec<_> = outputs.clone().flat_map(|output| window(&axis, output)).collect();
        match axis.part(&outputs) {
            None => prop_assert!(expected.iter().all(Option::is_none)),
            Some((part, inputs)) => {
                let read = (0..part.output).flat_map(|output| window(&part, output));
                prop_assert_eq!(Vec::from_iter(read.map(|at| Some(at? + inputs.start))), expected);
            }
        }
    }

    #[test]
    fn a_selection_is_whole_if_it_takes_everything_in_order(
        shape in [1..4usize, 1..4usize, 1..4usize],
        order in Just([0, 1, 2]).prop_shuffle(),
        reversed in 0..6usize,
    ) {
        let mut selection = Selection::whole(&shape).permuted(&order);
        if reversed < 3 {
            selection.reverse(reversed);
        }
        let offsets = selection.axes.iter().fold(vec![selection.first as isize], |outer, &(len, step)| {
            outer.iter().flat_map(|start| (0..len as isize).map(move |index| start + index * step)).collect()
        });
        prop_assert_eq!(selection.is_whole(offsets.len()), offsets.iter().copied().eq(0..offsets.len() as isize));
    }
}
