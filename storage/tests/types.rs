//! Contexts, data types, shapes and views.

mod common;

use mxrs_storage::{Context, DType, HostArray, Shape, Spec};
use proptest::collection::vec;
use proptest::prelude::*;

proptest! {
    #![proptest_config(common::seeded(256))]

    #[test]
    fn a_context_reads_back_from_both_spellings(id: u32, gpu: bool) {
        let (kind, context) = if gpu { ("gpu", Context::gpu(id)) } else { ("cpu", Context::cpu(id)) };
        prop_assert_eq!(context.to_string().parse::<Context>().unwrap(), context);
        prop_assert_eq!(format!("{kind}:{id}").parse::<Context>().unwrap(), context);
    }

    #[test]
    fn a_spec_counts_its_bytes_exactly_or_is_refused(
        lengths in vec(prop_oneof![0..5usize, 0..1usize << 24, any::<usize>()], 0..5),
    ) {
        let padded = lengths.iter().try_fold(8usize, |bytes, &length| bytes.checked_mul(length.max(1)));
        let spec = Spec::new(&lengths[..], DType::F64);
        prop_assert_eq!(spec.is_ok(), padded.is_some_and(|bytes| bytes <= Spec::MAX_BYTES));
        if let Ok(spec) = spec {
            prop_assert_eq!(spec.bytes(), 8 * lengths.iter().product::<usize>());
        }
    }
}

#[test]
fn a_context_without_a_number_is_the_first() {
    assert_eq!(" CPU ".parse::<Context>().unwrap(), Context::default());
    assert_eq!("gpu".parse::<Context>().unwrap(), Context::gpu(0));
}

#[test]
fn a_bad_context_is_quoted() {
    for text in ["", "tpu", "cuda:0", "cpu:", "cpu:-1", "cpu(1", "cpu1", "gpu:4294967296", "cpé"] {
        let error = text.parse::<Context>().unwrap_err().to_string();
        assert!(error.starts_with(&format!("{text:?} is not a device")), "{error}");
    }
}

#[test]
fn a_data_type_reads_back_from_its_name_and_code() {
    for &dtype in DType::ALL {
        assert_eq!(dtype.to_string().parse::<DType>().unwrap(), dtype);
        assert_eq!(DType::from_code(dtype.code()), Some(dtype));
    }
    assert_eq!(DType::from_code(-1), None);
    assert!("f32".parse::<DType>().unwrap_err().to_string().contains("float32, float64"));
}

#[test]
fn a_spec_stops_at_its_limits() {
    assert!(Spec::new([1; Spec::MAX_RANK], DType::U8).is_ok());
    assert!(Spec::new([1; Spec::MAX_RANK + 1], DType::U8).unwrap_err().to_string().contains("33 axes"));
    assert!(Spec::new([Spec::MAX_BYTES], DType::U8).is_ok());
    assert!(Spec::new([Spec::MAX_BYTES + 1], DType::U8).is_err());
    assert!(Spec::new([0, usize::MAX], DType::U8).is_err());
}

#[test]
fn shapes_print_as_in_python() {
    let printed = [Shape::default(), [2].into(), [2, 3].into()].map(|shape| shape.to_string());
    assert_eq!(printed, ["()", "(2,)", "(2, 3)"]);
}

#[test]
fn an_array_checks_its_length_and_type() {
    assert!(HostArray::from_slice(&[1i32, 2, 3], [2]).unwrap_err().to_string().contains("needs 2 values, but 3"));
    let array = HostArray::from_slice(&[1i32, 2], [2]).unwrap();
    assert_eq!(array.view().values::<i32>().unwrap(), [1, 2]);
    assert!(array.view().values::<f32>().unwrap_err().to_string().contains("cannot be read as float32"));
}

#[test]
fn a_watched_shape_notes_just_the_lengths_that_are_read() {
    let read = |body: fn(&Shape) -> usize| {
        let watched = mxrs_storage::WatchedSpec::new(&Spec::new([2, 3, 5, 7, 11], DType::F32).unwrap());
        (body(&watched.spec().shape().clone()), Vec::from_iter(watched.reads().map(|(axis, _)| axis)))
    };
    assert_eq!(read(|shape| shape.len()), (5, vec![]));
    assert_eq!(read(|shape| shape[1] * shape.last().unwrap()), (33, vec![1, 4]));
    assert_eq!(read(|shape| shape[2..4].iter().product()), (35, vec![2, 3]));
    assert_eq!(read(|shape| shape.get(9).map_or(0, |len| *len)), (0, vec![]));
    assert_eq!(read(|shape| shape.size()), (2310, vec![0, 1, 2, 3, 4]));
    assert_eq!(read(|shape| usize::from(*shape == [2, 3])), (0, vec![0, 1, 2, 3, 4]));
}
