//! What the scenarios share.

use anyhow::Result;
use mxrs_gluon::prelude::*;

/// Prints what was measured, and fails unless it is what must hold.
macro_rules! check {
    ($holds:expr, $($finding:tt)*) => {{
        let (holds, finding): (bool, _) = ($holds, format!($($finding)*));
        anyhow::ensure!(holds, "this does not hold: {finding}");
        println!("  {finding}");
    }};
}

pub(super) use check;

/// A zoo network whose signal neither dies nor explodes on its way through.
pub fn lively(name: &str, context: Context) -> Result<mxrs_zoo::Model> {
    let model = mxrs_zoo::get_model(name)?;
    model.initialize(init::Xavier::default().factor_type(init::FactorType::In).magnitude(4.0), context)?;
    Ok(model)
}
