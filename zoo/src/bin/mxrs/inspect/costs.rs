//! A model's parameters, operations and memory, layer by layer.

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use mxrs_gluon::graph::Inferred;
use mxrs_gluon::graph::analysis::Roles;
use mxrs_gluon::prelude::*;
use mxrs_plan::{PlanInput, PlanOptions};

use super::text::{count, field, flops, size, table};

pub fn write(out: &mut impl Write, symbol: &Symbol, inferred: &Inferred, roles: &Roles) -> Result<()> {
    let specs: HashMap<_, _> =
        inferred.arguments.iter().chain(&inferred.auxiliary_states).map(|(name, spec)| (name, spec)).collect();
    let weights: HashMap<_, _> = roles.weights.iter().filter_map(|name| Some((name, *specs.get(name)?))).collect();
    let arena = |training: bool| {
        let input = |variable: &Symbol| {
            let name = variable.list_outputs().concat();
            let is_learned = weights.get(&name).is_some_and(|spec| spec.dtype().is_float());
            PlanInput { spec: specs[&name].clone(), wants_gradient: training && is_learned }
        };
        let inputs: Vec<_> = symbol.variables().iter().map(input).collect();
        let plan = symbol.compile(0, &inputs, PlanOptions { training, ..PlanOptions::default() });
        plan.map_or_else(|error| format!("no plan ({error})"), |plan| size(plan.stats().arena_bytes).to_string())
    };
    field(out, "parameters", count(weights.values().map(|spec| spec.size())))?;
    field(out, "FLOPs", flops(inferred.layers.iter().map(|layer| layer.flops).sum()))?;
    let follows_values = |_: &str, op: &mxrs_gluon::autograd::Op, inputs: &[bool]| {
        Ok(vec![op.properties().decided_by.is_some() || inputs.contains(&true); op.ports().output_count])
    };
    let memory = match symbol.evaluate(|_| Ok(false), follows_values)?.contains(&true) {
        true => "not known, since a shape depends on values".into(),
        false => format!("{} for inference, {} for training, besides the weights", arena(false), arena(true)),
    };
    field(out, "memory", memory)?;
    writeln!(out)?;

    let rows = inferred.layers.iter().map(|layer| {
        let own: Vec<_> = layer.inputs.iter().filter_map(|name| Some(weights.get(name)?.size())).collect();
        [
            layer.name.clone(),
            layer.op.name().into(),
            layer.outputs.iter().map(|spec| spec.shape().to_string()).collect::<Vec<_>>().join(" "),
            if own.is_empty() { String::new() } else { count(own).to_string() },
            if layer.flops > 0.0 { flops(layer.flops) } else { String::new() },
        ]
    });
    table(out, ["layer", "operator", "output", "parameters", "FLOPs"], 3, rows)
}
