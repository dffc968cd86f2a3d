//! The operators whose shapes depend on values, and those that edit arrays, against the same on vectors.

use std::collections::BTreeMap;

use mxrs_ops::Array;
use mxrs_storage::DType;
use proptest::collection::vec;
use proptest::prelude::*;

use crate::common::*;

fn small() -> impl Strategy<Value = Vec<f64>> {
    vec((0..5u8).prop_map(f64::from), 0..12)
}

fn longs(values: &[f64]) -> Array {
    cast(&vector(values), DType::I64)
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_mask_keeps_assigns_and_passes_back_where_it_is_set(mask in small()) {
        let inputs = [counting(&[mask.len()]), vector(&mask)];
        let places: Vec<_> = (0..mask.len()).filter(|&at| mask[at] != 0.0).map(|at| at as f64).collect();
        let where_set = |set: &dyn Fn(f64) -> f64, clear: &dyn Fn(f64) -> f64| {
            Vec::from_iter(mask.iter().enumerate().map(|(at, &it)| if it == 0.0 { clear } else { set }(at as f64)))
        };
        prop_assert_eq!(&read(&call("_npx_nonzero", &[&inputs[1]])), &places);
        prop_assert_eq!(&read(&call("_contrib_boolean_mask", &[&inputs[0], &inputs[1]])), &places);
        let settled = parse("_contrib_boolean_mask").settled(&inputs.each_ref()).unwrap().unwrap();
        prop_assert_eq!(slope(&settled, &inputs), where_set(&|_| 1.0, &|_| 0.0));
        let [data, mask] = [&inputs[0], &cast(&inputs[1], DType::Bool)];
        let filled = call("_npi_boolean_mask_assign_scalar value=-1", &[data, mask]);
        prop_assert_eq!(read(&filled), where_set(&|_| -1.0, &|at| at));
        let negated = call("_npi_boolean_mask_assign_tensor", &[data, mask, &call("negative", &[&vector(&places)])]);
        prop_assert_eq!(read(&negated), where_set(&|at| -at, &|at| at));
    }

    #[test]
    fn values_are_counted(values in small()) {
        let mut counts = BTreeMap::new();
        values.iter().for_each(|&value| *counts.entry(value as usize).or_insert(0.0) += 1.0);
        let op = parse("_npi_unique return_index=1 return_inverse=1 return_counts=1");
        let outputs: Vec<_> = forward(&op, &[vector(&values)]).unwrap().iter().map(read).collect();
        prop_assert_eq!(&outputs[0], &Vec::from_iter(counts.keys().map(|&key| key as f64)));
        let first = |value: &f64| values.iter().position(|it| it == value).unwrap() as f64;
        prop_assert_eq!(&outputs[1], &Vec::from_iter(outputs[0].iter().map(first)));
        prop_assert_eq!(&Vec::from_iter(outputs[2].iter().map(|&at| outputs[0][at as usize])), &values);
        prop_assert_eq!(&outputs[3], &Vec::from_iter(counts.values().copied()));

        let bins: Vec<_> = (0..5).map(|bin| counts.get(&bin).copied().unwrap_or(0.0)).collect();
        prop_assert_eq!(&read(&call("_npi_bincount minlength=5", &[&longs(&values)])), &bins);
        prop_assert_eq!(&read(&call("_histogram bin_cnt=5 range=(0,5)", &[&vector(&values)])), &bins);
        // The last bin holds its upper edge.
        let uneven = call("_histogram", &[&vector(&values), &vector(&[1.0, 2.5, 4.0])]);
        prop_assert_eq!(read(&uneven), [bins[1] + bins[2], bins[3] + bins[4]]);
    }

    #[test]
    fn elements_that_are_set_or_infinite_are_found(values in vec((0..4u8).prop_map(f64::from), 1..9)) {
        let (row, count) = (array(&values, &[1, values.len()]), values.iter().filter(|&&it| it != 0.0).count());
        prop_assert_eq!(read(&call("_contrib_getnnz", &[&row])), [count as f64]);
        let are_finite = call("multi_all_finite num_arrays=2", &[&row, &call("reciprocal", &[&row])]);
        prop_assert_eq!(read(&are_finite), [f64::from(count == values.len())]);
    }

    #[test]
    fn elements_are_deleted_and_inserted(places in small(), one in 0..5usize) {
        let (x, all) = (counting(&[5]), [0.0, 1.0, 2.0, 3.0, 4.0]);
        let rest: Vec<_> = all.into_iter().filter(|at| !places.contains(at)).collect();
        prop_assert_eq!(read(&call("_npi_delete", &[&x, &longs(&places)])), rest);
        let before = |at: f64| places.iter().filter(move |&&place| place == at).map(|_| -1.0).chain([at]);
        let longer: Vec<_> = all.into_iter().flat_map(before).collect();
        prop_assert_eq!(read(&call("_npi_insert_tensor val=-1", &[&x, &longs(&places)])), longer);
        let inserted = call(&format!("_npi_insert_scalar val=9 int_ind={one}"), &[&x]);
        prop_assert_eq!(read(&inserted), [&all[..one], &[9.0], &all[one..]].concat());
        let sliced = call(&format!("_npi_insert_slice val=9 start={one} stop={} step=1", one + 1), &[&x]);
        prop_assert_eq!(read(&sliced), read(&inserted));
        prop_assert_eq!(read(&call(&format!("_npi_delete int_ind={one}"), &[&inserted])), all);
    }
}
