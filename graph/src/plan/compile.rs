//! The passes, in their order.

use std::sync::Arc;

use mxrs_ops::{Op, Result};
use mxrs_storage::Spec;

use super::fuse::fuse_stages;
use super::gradient::{Backward, differentiate};
use super::layout::store_channels_last;
use super::prepack::prepack;
use super::program::Program;
use super::schedule::{Outside, Schedule, schedule};
use crate::symbol::Symbol;

/// A step that prepares weights. Its result is kept with them for as long as they do not change.
pub(super) struct Pack {
    pub(super) op: Op,
    pub(super) recipe: Arc<str>,
    pub(super) inputs: Vec<usize>,
}

pub(super) struct Compiled {
    pub(super) inputs: Vec<Spec>,
    pub(super) outputs: Vec<Spec>,
    pub(super) packs: Vec<Pack>,
    pub(super) schedule: Schedule,
    /// Whether each input gets a gradient, if any was wanted.
    pub(super) reaches: Option<Vec<bool>>,
}

pub(super) fn compile(symbol: &Symbol, inputs: Vec<Spec>, wanted: &[bool], training: bool) -> Result<Compiled> {
    let differentiable = wanted.contains(&true);
    let mut program = Program::lower(symbol, inputs.clone(), training)?;
    store_channels_last(&mut program)?;
    let packs = if differentiable { Vec::new() } else { prepack(&mut program)? };
    fuse_stages(&mut program, 0, &[], differentiable);

    let split = program.steps.len();
    let Backward { heads, gradients } = if differentiable {
        differentiate(&mut program, wanted)?
    } else {
        Backward { heads: Vec::new(), gradients: Vec::new() }
    };
    fuse_stages(&mut program, split, &gradients.iter().flatten().copied().collect::<Vec<_>>(), false);

    let mut given: Vec<_> = (0..program.input_count).map(|input| (input, Outside::Input(input))).collect();
    given.extend(
        packs.iter().flat_map(|pack| &pack.outputs).enumerate().map(|(index, &value)| (value, Outside::Packed(index))),
    );
    given.extend(heads.iter().enumerate().map(|(index, &value)| (value, Outside::Head(index))));
    let pack = |step: super::program::Step| Pack {
        recipe: format!("{:?}", step.op).into(),
        op: step.op,
        inputs: step.inputs.to_vec(),
    };
    Ok(Compiled {
        inputs,
        outputs: program.outputs.iter().map(|&output| program.specs[output].clone()).collect(),
        packs: packs.into_iter().map(pack).collect(),
        reaches: differentiable.then(|| gradients.iter().map(Option::is_some).collect()),
        schedule: schedule(program, split, given, &gradients)?,
    })
}
