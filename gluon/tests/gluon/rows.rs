//! Tables of which a step reads a few rows.

use mxrs_gluon::prelude::*;

use crate::common::*;

const BATCHES: [[f32; 3]; 3] = [[1.0, 1.0, 4.0], [0.0, 2.0, 1.0], [3.0, 3.0, 3.0]];

/// The table after a step on each batch, and before the first.
fn history(net: &dyn Block, optimizer: impl optim::Optimizer + 'static) -> Result<Vec<Vec<f64>>> {
    let mut trainer = Trainer::new(net.parameters(), optimizer);
    let mut tables = all_values(net);
    for batch in BATCHES {
        autograd::record(|| net.forward(&NDArray::from_slice(&batch, [3], CPU)?)?.square())?.backward()?;
        trainer.step(1)?;
        tables.extend(all_values(net));
    }
    Ok(tables)
}

#[test]
fn by_default_a_step_is_that_of_a_dense_gradient() {
    for (momentum, wd) in [(0.0, 0.0), (0.9, 0.0), (0.0, 0.1)] {
        both_ways(
            || initialized(nn::Embedding::new(6, 1)),
            |net| {
                let tables = history(net, optim::Sgd::new(0.1).momentum(momentum).wd(wd))?;
                let (mut table, mut velocity) = (tables[0].clone(), [0.0; 6]);
                for (batch, actual) in BATCHES.iter().zip(&tables[1..]) {
                    for row in 0..6 {
                        let uses = batch.iter().filter(|&&index| index == row as f32).count() as f64;
                        velocity[row] = momentum * velocity[row] - 0.1 * (2.0 * uses + wd) * table[row];
                        table[row] += velocity[row];
                        assert!((table[row] - actual[row]).abs() < 1e-6, "{table:?} is not {actual:?}");
                    }
                }
                Ok(())
            },
        );
    }
}

#[test]
fn on_request_only_the_rows_that_were_read_move() {
    let check = |tables: Vec<Vec<f64>>| {
        for (batch, pair) in BATCHES.iter().zip(tables.windows(2)) {
            (0..6).for_each(|row| assert_eq!(pair[0][row] != pair[1][row], batch.contains(&(row as f32))));
        }
    };
    let make = || initialized(nn::Embedding::new(6, 1).sparse_grad(true));
    both_ways(make, |net| history(net, optim::Sgd::new(0.1).momentum(0.9).wd(0.1)).map(check));
    both_ways(make, |net| history(net, optim::Adam::new(0.1).wd(0.1)).map(check));
}

#[test]
fn a_store_pulls_only_the_rows_that_are_asked_for() -> Result<()> {
    let replicas = [NDArray::ones([3, 1], CPU)?, NDArray::zeros([3, 1], Context::cpu(1))?];
    KVStore::local().row_sparse_pull(&replicas, &NDArray::from_slice(&[2, 0, 2], [3], CPU)?)?;
    assert_eq!(read(&replicas[1]), [1.0, 0.0, 1.0]);
    Ok(())
}
