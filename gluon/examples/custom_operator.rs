//! An operator of one's own: in a block, on the tape and in a plan, and in a symbol file as MXNet's `Custom`.

use mxrs_gluon::custom::{Backward, CustomOp, Forward};
use mxrs_gluon::graph;
use mxrs_gluon::prelude::*;

/// Moves every value towards zero by a threshold.
struct Shrink {
    threshold: f32,
}

impl CustomOp for Shrink {
    fn forward(&self, pass: Forward<'_, '_>) -> Result<()> {
        let (x, y) = (pass.inputs[0].values::<f32>()?, pass.outputs[0].values::<f32>()?);
        for (y, x) in y.iter_mut().zip(x) {
            *y = x - x.clamp(-self.threshold, self.threshold);
        }
        Ok(())
    }

    fn backward(&self, pass: Backward<'_, '_>) -> Result<()> {
        let (y, dy) = (pass.outputs[0].values::<f32>()?, pass.output_gradients[0].values::<f32>()?);
        for ((dx, &y), &dy) in pass.input_gradients[0].values::<f32>()?.iter_mut().zip(y).zip(dy) {
            *dx = if y == 0.0 { 0.0 } else { dy };
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    custom::register("shrink", |attributes| {
        Ok(Shrink { threshold: attributes.get("threshold")?.map_or(0.5, f32::abs) })
    })?;
    let cpu = Context::cpu(0);
    let x = NDArray::from_slice(&[-3.0f32, 0.25, 2.0], [3], cpu)?;
    x.attach_grad(GradReq::Write)?;

    let shrink = Op::parse("shrink", [("threshold", "1")])?;
    let layer = nn::Lambda::new(move |x| x.apply(&shrink, &[]));
    for block in [&layer as &dyn Block, &layer.clone().hybridize()] {
        let y = autograd::record(|| block.forward(&x))?;
        y.backward()?;
        assert_eq!((y.to_vec::<f32>()?, x.grad()?.to_vec::<f32>()?), (vec![-2.0, 0.0, 1.0], vec![1.0, 0.0, 1.0]));
    }

    // What MXNet writes for `mx.sym.Custom(data, op_type="shrink")`.
    let symbol = Symbol::from_json(
        r#"{"nodes": [{"op": "null", "name": "data", "inputs": []},
                      {"op": "Custom", "name": "shrunk", "attrs": {"op_type": "shrink"}, "inputs": [[0, 0, 0]]}],
            "heads": [[1, 0, 0]]}"#,
    )?;
    let bindings = graph::Bindings::new().arguments([("data".to_owned(), x.array()?.clone())]);
    let outputs = symbol.bind(cpu, bindings)?.forward(false)?;
    assert_eq!(outputs[0].to_vec::<f32>()?, [-2.5, 0.0, 1.5]);
    print!("{}", symbol.to_json());
    Ok(())
}
