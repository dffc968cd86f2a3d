//! Measuring BatchNorm's statistics afresh.

use mxrs_gluon::prelude::*;
use mxrs_gluon::recalibrate;

use crate::common::*;

fn column(values: &[f32]) -> Result<NDArray> {
    NDArray::from_slice(values, [values.len(), 1], CPU)
}

/// Their means are 2 and 8, and their variances 1 and 4.
fn batches() -> [Result<NDArray>; 2] {
    [column(&[1.0, 3.0]), column(&[6.0, 10.0, 6.0, 10.0])]
}

#[track_caller]
fn assert_statistics(block: &dyn Block, layer: &str, expected: [f64; 2]) {
    let actual = ["mean", "var"].map(|name| values(block, &format!("{layer}running_{name}"))[0]);
    assert!(actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-4), "{actual:?}");
}

#[test]
fn every_sample_counts_alike_whatever_the_momentum() -> Result<()> {
    for momentum in [0.0, 0.9, 0.99] {
        let make = || initialized(nn::BatchNorm::new().momentum(momentum));
        let (plain, hybrid) = (make(), make().hybridize());
        recalibrate(&plain, batches())?;
        autograd::record(|| recalibrate(&hybrid, batches()))?;
        assert_statistics(&plain, "", [6.0, 3.0]);
        assert_statistics(&hybrid, "", [6.0, 3.0]);
    }
    Ok(())
}

#[test]
fn frozen_statistics_stay_and_so_do_all_after_a_failure() -> Result<()> {
    let frozen = nn::BatchNorm::new().use_global_stats(true).epsilon(1e-9);
    let net = initialized(nn::Sequential::new().add(frozen).add(nn::BatchNorm::new())).hybridize();
    recalibrate(&net, batches())?;
    assert_fails(recalibrate(&net, [column(&[50.0, 70.0]), Err(Error::Invalid("no disk".into()))]), &["no disk"]);
    assert_fails(recalibrate(&net, []), &["no sample"]);
    assert_statistics(&net, "0.", [0.0, 1.0]);
    assert_statistics(&net, "1.", [6.0, 3.0]);
    Ok(())
}
