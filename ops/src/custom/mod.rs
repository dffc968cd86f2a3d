//! Users' own operators.
//!
//! Implement [`CustomOp`] and [`register`] it. [`Op::parse`] and symbol files then find it under its name, and as the
//! `op_type` of MXNet's `Custom`, and it runs wherever a built-in operator does. A file gets it back in the form in
//! which it was made; MXNet itself reads only the `Custom` form.
//!
//! ```
//! use mxrs_ops::custom::{self, CustomOp, Forward};
//! use mxrs_ops::{Array, Op, Result};
//! use mxrs_storage::Context;
//!
//! struct Shift(f32);
//!
//! impl CustomOp for Shift {
//!     fn forward(&self, pass: Forward<'_, '_>) -> Result<()> {
//!         let (x, y) = (pass.inputs[0].values::<f32>()?, pass.outputs[0].values::<f32>()?);
//!         y.iter_mut().zip(x).for_each(|(y, x)| *y = x + self.0);
//!         Ok(())
//!     }
//! }
//!
//! custom::register("shift", |attributes| Ok(Shift(attributes.require("by")?)))?;
//! let x = Array::from_slice(&[1.0f32, 2.0], [2], Context::cpu(0))?;
//! for op in [Op::parse("shift", [("by", "3")])?, Op::parse("Custom", [("op_type", "shift"), ("by", "3")])?] {
//!     assert_eq!(op.invoke(&[&x])?[0].to_vec::<f32>()?, [4.0, 5.0]);
//! }
//! # Ok::<(), mxrs_ops::Error>(())
//! ```

mod adapter;
mod interface;

use std::collections::BTreeMap;
use std::sync::{Arc, RwLock};

use mxrs_base::{Error, Result, ensure};
use mxrs_engine::fork;

use self::adapter::{Adapter, guarded};
use self::interface::CUSTOM;
use crate::attributes::Unread;
use crate::op::BUILT_IN;
use crate::operator::Op;
pub use mxrs_storage::{Shape, Spec, View, ViewMut};

pub use self::interface::{Backward, CustomOp, Forward};
pub use crate::attributes::{Attribute, Reader as Attributes};

type Maker = dyn Fn(&mut Attributes<'_, '_>) -> Result<Arc<dyn CustomOp>> + Send + Sync;

static REGISTERED: RwLock<BTreeMap<&'static str, Arc<Maker>>> = RwLock::new(BTreeMap::new());

/// Adds an operator for the rest of the process. `make` gives it for each node's attributes.
///
/// It fails if a built-in or a registered operator has the name.
pub fn register<T: CustomOp>(
    name: &'static str,
    make: impl Fn(&mut Attributes<'_, '_>) -> Result<T> + Send + Sync + 'static,
) -> Result<()> {
    ensure!(
        !is_built_in(name) && name != "null" && !name.starts_with("_mxrs_"),
        "the operator name {name:?} is built in; for Custom nodes of that op_type, use custom::register_op_type"
    );
    register_op_type(name, make)
}

/// Like [`register`], but `op_type` may be a built-in name, such as `softmax`. Only `Custom` nodes then find it.
pub fn register_op_type<T: CustomOp>(
    op_type: &'static str,
    make: impl Fn(&mut Attributes<'_, '_>) -> Result<T> + Send + Sync + 'static,
) -> Result<()> {
    ensure!(!op_type.is_empty() && op_type.trim() == op_type, "an operator cannot be named {op_type:?}");
    let mut registered = fork::write(&REGISTERED);
    ensure!(!registered.contains_key(op_type), "an operator named {op_type:?} is already registered");
    registered.insert(op_type, Arc::new(move |attributes| Ok(Arc::new(make(attributes)?))));
    Ok(())
}

pub(crate) fn is_built_in(name: &str) -> bool {
    name == CUSTOM || BUILT_IN.has(name)
}

/// Reads a node whose operator is not built in.
pub(crate) fn parse(name: &str, unread: &mut Unread<'_>) -> Result<Op> {
    let op_type: String = if name == CUSTOM { unread.require("op_type")? } else { name.into() };
    let registered = fork::read(&REGISTERED);
    let Some((&op_type, make)) = registered.get_key_value(op_type.as_str()) else {
        return Err(Error::UnknownOperators(vec![op_type]));
    };
    // The user's code may itself register or parse.
    let make = make.clone();
    drop(registered);
    guarded(op_type, &[], || {
        let mut attributes = Attributes::new(unread);
        let op = make(&mut attributes)?;
        attributes.unread.finish()?;
        Ok(Adapter::new(op_type, name == CUSTOM, attributes.into_texts(), op)?.into())
    })
}
