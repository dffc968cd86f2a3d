//! Whatever the attributes and shapes, a call returns an error or gives its outputs.

use mxrs_ops::{Array, Op};
use mxrs_storage::{DType, Spec};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::cases;
use crate::common::*;

const HUGE: &[usize] = &[0, 1, 3, 1 << 20, 1 << 31, 1 << 44];

const SPELLINGS: &[&str] = &[
    "0",
    "1",
    "2",
    "-1",
    "-2",
    "5",
    "None",
    "True",
    "False",
    "()",
    "(0,)",
    "(0,0)",
    "(1,1)",
    "(2,1)",
    "(7,9)",
    "(-1,-1)",
    "(-4,-1,1,-2)",
    "(-3,-2)",
    "(1,0,2)",
    "NaN",
    "inf",
    "-inf",
    "1e-320",
    "1e300",
    "",
    "(",
    "é",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "(1048577,1)",
    "(4294967296,4294967296)",
    "(18446744073709551615,18446744073709551615)",
];

/// A known call, with some of its attributes replaced. `None` if that is refused.
fn any_operator() -> impl Strategy<Value = (Option<Op>, &'static [&'static [usize]])> {
    let edits = vec((any::<Index>(), select(SPELLINGS)), 0..3);
    (select(cases::all()), edits, any::<bool>()).prop_map(|((text, shapes), edits, training)| {
        let op = parse(text);
        let mut attributes = op.attributes();
        for (which, spelling) in edits.iter().take(attributes.len()) {
            which.get_mut(&mut attributes).1 = spelling.to_string();
        }
        let edited = Op::parse(op.name(), attributes.iter().map(|(key, value)| (*key, value.as_str())));
        (edited.ok().map(|op| op.in_mode(training)), shapes)
    })
}

/// The inputs' specs. The later ones follow from the first where they can, so that many calls get past the checks.
fn specs_for(op: &Op, known: &[&[usize]], first: Option<Vec<usize>>, dtype: DType) -> Option<Vec<Spec>> {
    let mut shapes: Vec<_> = known.iter().map(|&shape| first.as_deref().unwrap_or(shape).into()).collect();
    if let Some((data, rest)) = shapes.split_first_mut() {
        Spec::new(&*data, dtype).ok()?;
        rest.iter_mut().zip(op.weight_shapes(data).ok()?).for_each(|(shape, weight)| *shape = weight);
    }
    shapes.into_iter().map(|shape| Spec::new(shape, dtype).ok()).collect()
}

fn any_dtype() -> impl Strategy<Value = DType> {
    prop_oneof![Just(DType::F32), select(DType::ALL)]
}

proptest! {
    #![proptest_config(seeded(20_000))]

    #[test]
    fn an_accepted_call_runs_in_both_directions(
        (op, known) in any_operator(), first in proptest::option::of(vec(0..4usize, 0..5)), dtype in any_dtype(),
    ) {
        let Some(op) = op else { return Ok(()) };
        let Some(specs) = specs_for(&op, known, first, dtype) else { return Ok(()) };
        let zeros = |spec: &Spec| Array::full(spec.shape(), 0.0, spec.dtype(), CPU).unwrap();
        let (inputs, _random) = (specs.iter().map(zeros).collect::<Vec<_>>(), own_random_numbers());
        let factorises = ["_linalg_inverse", "_linalg_potrf", "_linalg_potri", "_npi_cholesky"].contains(&op.name());
        let is_linalg = factorises || op.name().starts_with("_linalg_");
        match forward(&op, &inputs) {
            Err(error) => prop_assert!(error.to_string().starts_with(op.name()), "{error}"),
            Ok(outputs) if inputs.is_empty() || is_linalg && specs[0].size() == 0 => outputs[0].wait()?,
            // A matrix of zeros has no inverse and no Cholesky factor.
            Ok(outputs) if factorises => {
                let error = outputs[0].wait().unwrap_err();
                prop_assert!(error.to_string().contains("matrix 0 is"), "{error}");
            }
            Ok(outputs) => {
                outputs.iter().try_for_each(Array::wait)?;
                let gradients = backward(&op, &inputs, &outputs, &outputs.iter().map(|it| zeros(it.spec())).collect::<Vec<_>>());
                // Truth values cannot be summed, as the gradient of a broadcast would.
                if let (Err(error), DType::Bool) = (&gradients, dtype) {
                    prop_assert!(error.to_string().starts_with(op.name()), "{error}");
                    return Ok(());
                }
                for (gradient, spec) in gradients?.iter().zip(&specs) {
                    let Some(gradient) = gradient else { continue };
                    prop_assert_eq!(gradient.spec(), spec);
                    gradient.wait()?;
                }
            }
        }
    }

    #[test]
    fn huge_shapes_are_inferred_or_refused(
        (op, known) in any_operator(), first in vec(select(HUGE), 0..5), dtype in any_dtype(),
    ) {
        let Some(op) = op else { return Ok(()) };
        let Some(specs) = specs_for(&op, known, Some(first), dtype) else { return Ok(()) };
        let inputs: Vec<_> = specs.iter().collect();
        let gradient = op.outputs(&inputs).and_then(|outputs| {
            op.differentiate(&inputs, &outputs.iter().collect::<Vec<_>>(), &vec![true; inputs.len()])
        });
        if let Err(error) = gradient {
            prop_assert!(error.to_string().starts_with(op.name()), "{error}");
        }
    }
}
