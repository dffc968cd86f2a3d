//! The passes, in their order.

use mxrs_base::{Precision, ensure};
use mxrs_cuda::is_tf32_allowed;
use mxrs_ops::Result;
use mxrs_storage::{Context, DType, Spec};

use super::attention::fuse_attention;
use super::bias_gradient::zero_biases_before_norms;
use super::chain::chain_bands;
use super::elementwise::{fuse_chains, split_biases};
use super::formulas::{name_formulas, name_silus};
use super::fuse::{absorb_views, fuse_epilogues, fuse_gatings, fuse_prologues};
use super::gradient::{Backward, Wanted, differentiate};
use super::graph::Graph;
use super::in_place::write_in_place;
use super::join::join_in_place;
use super::layout::store_channels_last;
use super::levels::store_levels;
use super::pieces::run_in_pieces;
use super::pool_order::pool_where_it_is_cheaper;
use super::precision::set_precision;
use super::prepack::{Pack, Packing, pack_in_passing, prepack};
use super::program::Program;
use super::scales::{fold_scales, name_scales};
use super::schedule::{Outside, Schedule, schedule};
use super::strides::skip_unread_pixels;

/// The data types that the CPU's fused kernels take.
const TUNED: &[DType] = &[DType::F32];
/// Those that its images keep their channels last in.
const LAID_OUT: &[DType] = &[DType::F32, DType::BF16];

/// How a plan runs.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlanOptions {
    /// Where its arrays are.
    pub context: Context,
    /// The mode of its operators.
    pub training: bool,
    /// Whether it keeps an arena between calls, or gives it back to the pool. On a GPU it then also replays as a CUDA
    /// graph.
    pub static_alloc: bool,
    /// Packs each weight just before its use, in every call. For a single call that is quicker, and takes less memory.
    pub packs_in_passing: bool,
    /// Whether gradients pass through integers too, as integers. MXNet's do.
    pub differentiates_integers: bool,
    /// What its convolutions and dense layers multiply.
    pub precision: Precision,
}

/// What a plan is told about one of its inputs.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanInput {
    /// Its shape and data type.
    pub spec: Spec,
    /// Whether the backward pass computes its gradient.
    pub wants_gradient: bool,
}

pub(super) struct Compiled {
    pub(super) inputs: Vec<Spec>,
    pub(super) outputs: Vec<Spec>,
    pub(super) packs: Vec<Pack>,
    pub(super) schedule: Schedule,
    /// Whether each input gets a gradient, if any was wanted.
    pub(super) reaches: Option<Vec<bool>>,
    /// What the backward jobs write: a gradient like each input, and then indices and rows for each of `by_rows`.
    pub(super) gradients: Vec<Spec>,
    /// For each lookup in a table whose gradient comes by rows: the input that is that table.
    pub(super) by_rows: Vec<usize>,
}

pub(super) fn compile(graph: &Graph, inputs: &[PlanInput], options: PlanOptions) -> Result<Compiled> {
    let (inputs, wanted): (Vec<_>, Vec<_>) =
        inputs.iter().map(|input| (input.spec.clone(), input.wants_gradient)).unzip();
    let differentiable = wanted.contains(&true);
    let wanted = Wanted { inputs: &wanted, through_integers: options.differentiates_integers };
    let mut program = Program::new(graph, inputs.clone())?;
    name_formulas(&mut program)?;
    pool_where_it_is_cheaper(&mut program);
    let (mut packs, mut backward) = (Vec::new(), Backward::default());
    let split = if options.context.is_gpu() {
        ensure!(options.precision == Precision::F32, "the precision bf16 is for a CPU; a GPU has tf32 and float16");
        let split;
        (split, backward) = for_gpu(&mut program, wanted)?;
        split
    } else if differentiable {
        let split;
        (split, backward) = with_gradients(&mut program, wanted, options.precision)?;
        split
    } else {
        packs = without_gradients(&mut program, options)?;
        if options.packs_in_passing {
            pack_in_passing(&mut program, std::mem::take(&mut packs));
        }
        program.steps.len()
    };
    let Backward { heads, gradients, by_rows } = backward;
    let is_reached = |input: usize| gradients[input].is_some() || by_rows.contains(&input);
    let reaches = differentiable.then(|| (0..inputs.len()).map(is_reached).collect());
    let parts = gradients.iter().skip(inputs.len()).flatten().map(|&part| &program.specs[part]);
    let gradient_specs = inputs.iter().filter(|_| differentiable).chain(parts).cloned().collect();

    let mut given: Vec<_> = (0..program.input_count).map(|input| (input, Outside::Input(input))).collect();
    given.extend(
        packs.iter().flat_map(Packing::outputs).enumerate().map(|(index, &value)| (value, Outside::Packed(index))),
    );
    given.extend(heads.iter().enumerate().map(|(index, &value)| (value, Outside::Head(index))));
    let outputs = program.outputs.iter().map(|&output| program.specs[output].clone()).collect();
    let packs = packs.into_iter().map(|packing| packing.pack).collect();
    let mut schedule = schedule(program, split, given, &gradients)?;
    if options.context.is_gpu() {
        for segment in [&mut schedule.forward].into_iter().chain(&mut schedule.backward) {
            segment.job.prepare_for_gpu(segment.reads.len(), options.static_alloc)?;
        }
    }
    Ok(Compiled { inputs, outputs, packs, schedule, reaches, gradients: gradient_specs, by_rows })
}

/// Returns what packs the weights.
fn without_gradients(program: &mut Program, options: PlanOptions) -> Result<Vec<Packing>> {
    name_silus(program);
    fuse_attention(program, options.precision, None)?;
    skip_unread_pixels(program)?;
    set_precision(program, options.precision)?;
    store_channels_last(program, LAID_OUT)?;
    if !options.packs_in_passing {
        fold_scales(program)?;
    }
    let packs = prepack(program, options.packs_in_passing)?;
    absorb_views(program);
    fuse_epilogues(program, 0, &[], false, TUNED);
    program.drop_unread_steps();
    fuse_gatings(program);
    store_levels(program)?;
    name_scales(program)?;
    fuse_prologues(program, &[])?;
    program.drop_unread_steps();
    join_in_place(program);
    chain_bands(program)?;
    run_in_pieces(program, 0, &[])?;
    write_in_place(program, 0, &[]);
    Ok(packs)
}

/// Also returns where the backward pass starts.
fn with_gradients(program: &mut Program, wanted: Wanted<'_>, precision: Precision) -> Result<(usize, Backward)> {
    fuse_attention(program, precision, Some(wanted))?;
    set_precision(program, precision)?;
    store_channels_last(program, LAID_OUT)?;
    fuse_epilogues(program, 0, &[], true, TUNED);
    let split = program.steps.len();
    let backward = differentiate(program, wanted)?;
    let gradients: Vec<_> = backward.gradients.iter().flatten().copied().collect();
    zero_biases_before_norms(program, split);
    fuse_epilogues(program, split, &gradients, false, TUNED);
    fuse_prologues(program, &gradients)?;
    let split = run_in_pieces(program, split, &gradients)?;
    write_in_place(program, split, &gradients);
    Ok((split, backward))
}

/// Also returns where the backward pass starts.
fn for_gpu(program: &mut Program, wanted: Wanted<'_>) -> Result<(usize, Backward)> {
    const IN_F32: &[DType] = &[DType::F16, DType::F32];
    if !wanted.inputs.contains(&true) {
        skip_unread_pixels(program)?;
    }
    // Tensor cores want the channels last, and cuDNN's exact kernels want them first.
    store_channels_last(program, if is_tf32_allowed() { IN_F32 } else { &[DType::F16] })?;
    if !wanted.inputs.contains(&true) {
        split_biases(program)?;
        program.drop_unread_steps();
        fuse_chains(program, 0, &[]);
        write_in_place(program, 0, &[]);
        return Ok((program.steps.len(), Backward::default()));
    }
    fuse_epilogues(program, 0, &[], true, IN_F32);
    let split = program.steps.len();
    let backward = differentiate(program, wanted)?;
    let gradients: Vec<_> = backward.gradients.iter().flatten().copied().collect();
    zero_biases_before_norms(program, split);
    fuse_epilogues(program, split, &gradients, false, IN_F32);
    // Nothing is overwritten here, since a GPU's convolution cannot find its residual in its output.
    Ok((fuse_chains(program, split, &gradients), backward))
}
