//! Which element each window of a max pooling has taken, for its second-order gradient.

use mxrs_base::geometry::{Axis, Layout};

use crate::kernel::Pool;
use crate::op::prelude::*;

/// From the data and the output: the flat place of each window's first maximum, or the data's size if it has none.
#[derive(Debug)]
pub(super) struct Winners(pub(super) Pool);

/// For each window in turn, the pixels in it.
fn windows(axes: &[Axis]) -> Vec<Vec<usize>> {
    axes.iter().fold(vec![vec![0]], |outer, axis| {
        let window = |pixels: &Vec<usize>, at: usize| {
            let taps = (0..axis.kernel).filter_map(|tap| (at * axis.stride).checked_add_signed(axis.offset(tap)));
            let taps = taps.filter(|&tap| tap < axis.input);
            pixels.iter().flat_map(|pixel| taps.clone().map(move |tap| pixel * axis.input + tap)).collect()
        };
        outer.iter().flat_map(|pixels| (0..axis.output).map(move |at| window(pixels, at))).collect()
    })
}

impl Attributes for Winners {}

impl Operator for Winners {
    fn name(&self) -> &'static str {
        "_mxrs_pooling_winners"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data", "output"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output([inputs[1].size()], DType::I64)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let Pool { axes, layout, shape, .. } = &self.0;
        let (windows, pixels) = (windows(axes), axes.iter().map(|axis| axis.input).product::<usize>());
        let inner = if *layout == Layout::ChannelsLast { shape[shape.len() - 1] } else { 1 };
        with_float!(call.dtype(), T => {
            let (x, y) = (call.input::<T>(0), call.input::<T>(1));
            for (at, winner) in call.output::<i64>().iter_mut().enumerate() {
                let (plane, window) = (at / inner / windows.len(), &windows[at / inner % windows.len()]);
                let mut places = window.iter().map(|pixel| (plane * pixels + pixel) * inner + at % inner);
                *winner = places.find(|&place| x[place] == y[at]).unwrap_or(x.len()) as i64;
            }
        });
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
