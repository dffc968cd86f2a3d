//! Operators that write into arrays which exist.

use mxrs_ops::{Array, Op, op};
use mxrs_storage::Context;
use proptest::prelude::*;

use crate::common::*;

fn copy(array: &Array) -> Array {
    array.copy_to(Context::default()).unwrap()
}

const OPERATORS: &[&str] =
    &["broadcast_add", "elemwise_mul", "_plus_scalar scalar=2", "tanh", "softmax", "reverse axis=0"];

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn writing_over_an_input_gives_what_a_new_array_gets(
        text in prop::sample::select(OPERATORS),
        len in prop_oneof![1..50usize, 16_380..50_000usize],
        target in 0..3usize,
    ) {
        let op = parse(text);
        // The last is no input, but overlaps both.
        let memory = scattered(&[2 * len], 0);
        let arrays = [0, len, len / 2].map(|start| memory.slice(start..start + len).unwrap());
        let inputs: Vec<_> = arrays.iter().take(op.ports().input_count).collect();
        let (expected, mut whole) = (read(&op.invoke(&inputs).unwrap()[0]), read(&memory));
        op.invoke_into(Context::default(), &inputs, &[&arrays[target]]).unwrap();
        whole[[0, len, len / 2][target]..][..len].copy_from_slice(&expected);
        prop_assert_eq!(read(&memory), whole);
    }

    #[test]
    fn assigning_a_slice_in_place_gives_what_the_operator_gives(
        ranges in prop::collection::vec((prop::option::of(-6..6isize), prop::option::of(-6..6isize), -3..4isize), 1..4),
    ) {
        let (begin, end): (Vec<_>, Vec<_>) = ranges.iter().map(|range| (range.0, range.1)).unzip();
        let step: Vec<_> = ranges.iter().map(|range| Some(range.2).filter(|&step| step != 0)).collect();
        let (array, slice) = (counting(&[4, 5, 3]), op::Slice::new(begin.clone(), end.clone()).step(step.clone()));
        let values = scattered(Op::from(slice.clone()).invoke(&[&array]).unwrap()[0].shape(), 1);
        let expected = Op::from(op::SliceAssign::new(begin, end).step(step)).invoke(&[&copy(&array), &values]).unwrap();
        array.assign_slice(&slice, &values).unwrap();
        prop_assert_eq!(read(&array), read(&expected[0]));
    }
}

#[test]
fn a_target_of_another_shape_is_refused_and_left_as_it_was() {
    let target = full(&[2], 7.0);
    let error = parse("relu").invoke_into(Context::default(), &[&full(&[3], 1.0)], &[&target]).unwrap_err();
    assert!(error.to_string().contains("cannot be written to"), "{error}");
    assert_eq!(read(&target), [7.0; 2]);
}
