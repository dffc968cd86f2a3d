//! Serves a checkpoint that MXNet wrote, from several threads.

use mxrs_gluon::graph::{Checkpoint, Predictor};
use mxrs_gluon::prelude::*;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

#[test]
fn main() -> Result<()> {
    let cpu = Context::cpu(0);
    let recorded = Checkpoint::load_arrays(format!("{FIXTURES}/answers.params"))?;
    let [request, answer] = ["x", "network"].map(|name| NDArray::from(recorded[name].clone()));

    // A block takes any input size. A predictor takes one, in half the memory.
    let checkpoint = Checkpoint::load_epoch(format!("{FIXTURES}/exported"), 0)?;
    let block = SymbolBlock::from_checkpoint(checkpoint.clone(), &["data"], cpu)?.hybridize();
    let predictor = Predictor::new(checkpoint, [("data", request.shape())], cpu)?;

    let serve = || -> Result<()> {
        let predicted = predictor.forward(&[request.array()?])?.remove(0).into();
        for scores in [block.forward(&request)?, predicted] {
            assert!((scores - &answer)?.abs()?.max()?.to_scalar::<f32>()? < 1e-4);
        }
        // A bad request is an error for its sender alone.
        assert!(block.forward(&NDArray::ones([1, 7], cpu)?).is_err());
        Ok(())
    };
    std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(serve)).into_iter().try_for_each(|it| it.join().unwrap()))
}
