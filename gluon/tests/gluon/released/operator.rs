//! Adds an operator, and uses it beside a built-in one: on arrays, in a plan and through a file.

use mxrs_gluon::prelude::*;

/// `x` to a whole power.
struct Power(i32);

impl custom::CustomOp for Power {
    fn forward(&self, pass: custom::Forward) -> Result<()> {
        let (x, y) = (pass.inputs[0].values::<f32>()?, pass.outputs[0].values::<f32>()?);
        y.iter_mut().zip(x).for_each(|(y, x)| *y = x.powi(self.0));
        Ok(())
    }

    fn backward(&self, pass: custom::Backward) -> Result<()> {
        let (x, dy) = (pass.inputs[0].values::<f32>()?, pass.output_gradients[0].values::<f32>()?);
        for ((dx, x), dy) in pass.input_gradients[0].values::<f32>()?.iter_mut().zip(x).zip(dy) {
            *dx = dy * self.0 as f32 * x.powi(self.0 - 1);
        }
        Ok(())
    }
}

#[test]
fn main() -> Result<()> {
    custom::register("whole_power", |attributes| match attributes.require("exponent")? {
        0 => Err(Error::other("the exponent must not be zero")),
        exponent => Ok(Power(exponent)),
    })?;
    assert!(Op::parse("whole_power", [("exponent", "0")]).unwrap_err().to_string().contains("must not be zero"));

    let cube = Op::parse("whole_power", [("exponent", "3")])?;
    let net = nn::Lambda::new(move |x| x.apply(&cube, &[])?.apply(op::Reduce::sum().axis([1]), &[])).hybridize();
    let x = NDArray::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [2, 2], Context::cpu(0))?;
    x.attach_grad(GradReq::Write)?;
    autograd::record(|| net.forward(&x))?.backward()?;
    assert_eq!(x.grad()?.to_vec::<f32>()?, [3.0, 12.0, 27.0, 48.0]);

    let symbol = Symbol::from_json(&net.to_checkpoint()?.symbol.to_json())?;
    assert_eq!(SymbolBlock::new(&symbol, &["data"])?.forward(&x)?.to_vec::<f32>()?, [9.0, 91.0]);
    Ok(())
}
