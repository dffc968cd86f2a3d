//! Pools before a pointwise convolution or after it, whichever is less work.

use mxrs_base::geometry::Layout;
use mxrs_ops::operator::Kernel;

use super::program::{Program, Step, Value, Values};
use super::strides::{is_pointwise, stride_of};

/// All that a linear step on NCHW images mixes.
#[derive(PartialEq)]
enum Mixing {
    Channels,
    Pixels,
}

fn mixing(program: &Program, step: &Step) -> Option<Mixing> {
    match program.kernel(step)? {
        Kernel::Conv(conv) if is_pointwise(&conv) && stride_of(&conv) == [1, 1] && !conv.has_bias => {
            Some(Mixing::Channels)
        }
        Kernel::Pool(pool) if pool.statistic.divisor().is_some() && pool.layout == Layout::ChannelsFirst => {
            Some(Mixing::Pixels)
        }
        _ => None,
    }
}

/// Swaps a linear pooling and a pointwise convolution that follow each other, where the other order is less work.
pub(super) fn pool_where_it_is_cheaper(program: &mut Program) {
    let (readers, producers) = (program.readers([]), program.producers());
    for at in 0..program.steps.len() {
        let second = &program.steps[at];
        let link = second.inputs.first().filter(|&&link| readers[link] == 1);
        let Some(before) = link.and_then(|&link| producers[link]) else { continue };
        let first = &program.steps[before];
        let commute = mixing(program, first).zip(mixing(program, second)).is_some_and(|(a, b)| a != b);
        // The second step moves up, so its weights must be there from the start.
        if !commute || second.inputs[1..].iter().any(|&weight| weight >= program.input_count) {
            continue;
        }
        let with_data =
            |step: &Step, data: Value| -> Values { [data].iter().chain(&step.inputs[1..]).copied().collect() };
        let (link, early) = (second.inputs[0], with_data(second, first.inputs[0]));
        let Ok(mut between) = second.op.outputs(&program.specs_of(&early)) else { continue };
        let mut late_specs = program.specs_of(&first.inputs);
        let now = first.op.flops(&late_specs) + second.op.flops(&program.specs_of(&second.inputs));
        late_specs[0] = &between[0];
        let swapped = second.op.flops(&program.specs_of(&early)) + first.op.flops(&late_specs);
        drop(late_specs);
        if swapped < now || (swapped == now && between[0].size() < program.specs[link].size()) {
            let early = Step { inputs: early, outputs: first.outputs.clone(), ..second.clone() };
            let late = Step { inputs: with_data(first, link), outputs: second.outputs.clone(), ..first.clone() };
            (program.steps[before], program.steps[at], program.specs[link]) = (early, late, between.swap_remove(0));
        }
    }
}
