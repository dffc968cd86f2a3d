//! The three passes of convolutions and of dense layers.

use mxrs_base::geometry::{Axis, Geometry, Layout};

use super::windows;
pub use crate::work::Pass;
use crate::work::{Convolution, Dispatch, THREADS, Template, blocks};
use crate::{Tensor, Work};

/// The arrays are the input, the weights and the output, or their gradients. `pass` says which one is written.
pub fn convolve(work: &mut Work, geometry: &Geometry, pass: Pass, arrays: [&Tensor; 3]) {
    let Geometry { filters, groups, depth, height, width, input_layout, output_layout, .. } = *geometry;
    let (batch, channels) = depth.map_or((geometry.batch, geometry.channels), |depth| {
        (geometry.batch / depth.output, geometry.channels / depth.kernel)
    });
    let axes: Vec<_> = depth.into_iter().chain([height, width]).collect();
    let stored_last = [input_layout == Layout::ChannelsLast, false, output_layout == Layout::ChannelsLast];
    let is_pointwise = axes.iter().all(|axis| *axis == Axis::pointwise(axis.input));
    if is_pointwise && groups == 1 && stored_last[0] && stored_last[2] {
        return multiply(work, (channels, filters), pass, arrays);
    }

    let (channels_last, dtype) = (stored_last.contains(&true), arrays[0].dtype());
    let problem = Convolution { pass, batch, channels, filters, groups, axes, channels_last, dtype, tf32: false };
    let written = match pass {
        Pass::Input => 0,
        Pass::Weights => 1,
        Pass::Output => 2,
    };
    // cuDNN wants all three in one layout, but users' weights and a network's first images have their channels first.
    let shapes = problem.shapes();
    let views = [0, 1, 2].map(|at| {
        let array = arrays[at].reshaped(&[shapes[at][0], shapes[at][1], shapes[at][2..].iter().product()]);
        if channels_last && !stored_last[at] { array.transposed() } else { array }
    });
    let dense = [0, 1, 2].map(|at| match at == written && !views[at].is_dense() {
        true => work.scratch(&views[at].shape(), dtype),
        false => work.packed(&views[at], dtype),
    });
    let direct = directly(&problem, &dense, dense[written].size());
    work.convolve(problem, dense.each_ref(), direct);
    if !views[written].is_dense() {
        work.copy(&dense[written], &views[written]);
    }
}

fn multiply(work: &mut Work, (channels, filters): (usize, usize), pass: Pass, [x, w, y]: [&Tensor; 3]) {
    let rows = x.size() / channels;
    let (x, w, y) = (x.reshaped(&[rows, channels]), w.reshaped(&[filters, channels]), y.reshaped(&[rows, filters]));
    match pass {
        Pass::Output => work.multiply([&x, &w.transposed()], 1.0, &y),
        Pass::Input => work.multiply([&y, &w], 1.0, &x),
        Pass::Weights => work.multiply([&y.transposed(), &x], 1.0, &w),
    }
}

/// The launch that computes `count` elements without cuDNN.
fn directly(problem: &Convolution, arrays: &[Tensor; 3], count: usize) -> Dispatch {
    let Convolution { batch, channels, filters, groups, ref axes, channels_last, dtype, .. } = *problem;
    let (entry, threads) = match problem.pass {
        Pass::Output => ("outputs", count),
        Pass::Input => ("inputs", count),
        Pass::Weights => ("weights", count.saturating_mul(THREADS)),
    };
    let largest = arrays.iter().map(Tensor::size).fold(0, usize::max);
    Dispatch::new(windows::kernel((Template::Convolution, entry), axes, channels_last, dtype, largest), blocks(threads))
        .with(windows::images(channels, axes, |axis| axis.input))
        .with(windows::images(channels / groups, axes, |axis| axis.kernel))
        .with(windows::images(filters, axes, |axis| axis.output))
        .with(windows::window(axes).chain([batch, filters / groups, count]))
        .with(arrays)
}
