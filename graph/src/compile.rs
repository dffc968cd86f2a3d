//! Hands a symbol's nodes to the planner.

use mxrs_ops::{Error, Result};
use mxrs_plan::{Builder, Plan, PlanInput, PlanOptions};

use crate::symbol::Symbol;

impl Symbol {
    /// A plan whose `inputs` are the [variables](Self::variables).
    ///
    /// The first `effects` outputs are not the plan's. Their nodes run in that order, each if it has effects or is read.
    pub fn compile(&self, effects: usize, inputs: &[PlanInput], options: PlanOptions) -> Result<Plan> {
        let build = |builder: &mut Builder| {
            let mut values = builder.inputs();
            let variable =
                |name: &str| values.next().ok_or_else(|| Error::Invalid(format!("no array is given for {name:?}")));
            Ok(self.evaluate(variable, |name, op, inputs| builder.push(name, op, inputs))?.split_off(effects))
        };
        Plan::compile(&build, inputs, options)
    }
}
