//! A pass of a convolution, as cuDNN wants it described.

use mxrs_base::geometry::Axis;
use mxrs_storage::DType;

/// Which of its three arrays a convolution gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pass {
    Output,
    Input,
    Weights,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Convolution {
    pub(crate) pass: Pass,
    pub(crate) batch: usize,
    pub(crate) channels: usize,
    pub(crate) filters: usize,
    pub(crate) groups: usize,
    /// Two or three.
    pub(crate) axes: Vec<Axis>,
    /// For all three arrays.
    pub(crate) channels_last: bool,
    pub(crate) dtype: DType,
    pub(crate) tf32: bool,
}

/// The arrays that cuDNN's descriptors are set from. Lengths are in the order NCHW, whatever the layout.
#[derive(Debug, PartialEq)]
pub struct Descriptors {
    /// Each is the lengths and the strides.
    pub(crate) input: [Vec<i32>; 2],
    pub(crate) output: [Vec<i32>; 2],
    pub(crate) filter: Vec<i32>,
    /// The pads, the strides and the dilations.
    pub(crate) window: [Vec<i32>; 3],
    pub(crate) groups: i32,
}

impl Convolution {
    /// The shapes of the input, the weights and the output, with the channels first.
    pub(crate) fn shapes(&self) -> [Vec<usize>; 3] {
        let shape =
            |first: [usize; 2], len: fn(&Axis) -> usize| first.into_iter().chain(self.axes.iter().map(len)).collect();
        [
            shape([self.batch, self.channels], |axis| axis.input),
            shape([self.filters, self.channels / self.groups], |axis| axis.kernel),
            shape([self.batch, self.filters], |axis| axis.output),
        ]
    }

    /// `None` if an array has more elements than cuDNN can count.
    pub(crate) fn descriptors(&self) -> Option<Descriptors> {
        let ints = |values: &[usize]| values.iter().map(|&value| i32::try_from(value).ok()).collect::<Option<Vec<_>>>();
        let tensor = |shape: &[usize]| {
            let (mut strides, mut size) = (vec![0; shape.len()], 1);
            let mut inner_first: Vec<_> = (1..shape.len()).rev().collect();
            inner_first.rotate_right(usize::from(self.channels_last));
            for axis in inner_first.into_iter().chain([0]) {
                (strides[axis], size) = (size, size * shape[axis]);
            }
            ints(&[size]).and(Some([ints(shape)?, ints(&strides)?]))
        };
        let along = |field: fn(&Axis) -> usize| ints(&self.axes.iter().map(field).collect::<Vec<_>>());
        let [input, filter, output] = self.shapes().map(|shape| tensor(&shape));
        let (window, [filter, _]) = ([along(|it| it.pad)?, along(|it| it.stride)?, along(|it| it.dilate)?], filter?);
        Some(Descriptors { input: input?, output: output?, filter, window, groups: self.groups.try_into().ok()? })
    }

    /// cuDNN's numbers for the algorithms that give the same bits each time, and that sum each window by itself.
    /// Its FFT and Winograd ones would spread a NaN or a huge value to other outputs.
    pub(crate) fn algorithms(&self) -> &'static [u8] {
        if self.pass == Pass::Output { &[1, 0, 2] } else { &[1] }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::seeded;

    fn axis() -> impl Strategy<Value = Axis> {
        (1..4usize, 1..4usize, 0..3usize, 1..3usize, 0..6usize).prop_map(|(kernel, stride, pad, dilate, spare)| {
            let input = (kernel - 1) * dilate + 1 + spare;
            Axis { input, output: (spare + 2 * pad) / stride + 1, kernel, stride, pad, dilate }
        })
    }

    fn problem(axes: Vec<Axis>, [batch, groups, channels, filters]: [usize; 4], channels_last: bool) -> Convolution {
        let (channels, filters) = (groups * channels, groups * filters);
        Convolution {
            pass: Pass::Output,
            batch,
            channels,
            filters,
            groups,
            axes,
            channels_last,
            dtype: DType::F32,
            tf32: false,
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn descriptors_meet_the_rules_of_cudnns_manual(
            axes in prop::collection::vec(axis(), 2..=3),
            sizes in [1..4usize, 1..4, 1..4, 1..4],
            channels_last: bool,
        ) {
            let Descriptors { input, output, filter, window: [pads, strides, dilations], groups } =
                problem(axes, sizes, channels_last).descriptors().unwrap();
            prop_assert_eq!((input[0][0], input[0][1], output[0][1]), (output[0][0], filter[1] * groups, filter[0]));
            for axis in 0..pads.len() {
                let reach = input[0][2 + axis] + 2 * pads[axis] - ((filter[2 + axis] - 1) * dilations[axis] + 1);
                prop_assert_eq!(output[0][2 + axis], 1 + reach / strides[axis]);
            }
            for [lengths, strides] in [input, output] {
                // Fully packed: from the innermost axis on, each stride is the product of the lengths so far.
                let mut order: Vec<_> = (0..lengths.len()).collect();
                order[1..].rotate_left(usize::from(channels_last));
                let mut size = 1;
                for axis in order.into_iter().rev() {
                    prop_assert_eq!(strides[axis], size);
                    size *= lengths[axis];
                }
            }
        }
    }

    #[test]
    fn an_array_of_two_to_the_31_elements_is_refused() {
        let with_batch = |batch| problem(vec![Axis::pointwise(1 << 10); 2], [batch, 1, 1, 1], false).descriptors();
        assert!(with_batch((1 << 11) - 1).is_some() && with_batch(1 << 11).is_none());
    }
}
