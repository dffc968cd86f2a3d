//! The tuned kernels behind one table for each instruction set, so that they are compiled here and nowhere else.

use mxrs_base::geometry::rnn::{SAVED, Stack};
use mxrs_base::geometry::{Channels, Direction, Divisor, Geometry};
use mxrs_base::number::Float;
use mxrs_base::optimizer::{Formula, Rates};
use mxrs_base::random::Stream;
use mxrs_base::{Precision, Result};
use mxrs_storage::Context;

use crate::activation::{self, Curve};
use crate::attention::{self, Attention};
use crate::conv::{BoundEpilogue, Filter, Method, Operands, TapOrder};
use crate::layout::Transposes;
use crate::local_norm::LocalNorm;
use crate::norm::{Affine, Followed, Source};
use crate::pooling::Volume;
use crate::regions::Pooled;
use crate::row_norm::RowNorm;
use crate::sequence::rnn::{self, Given, Gradients, Results};
use crate::simd::{Isa, PortableF64, Simd};
use crate::softmax::Softmax;
use crate::tensor::product::Products;
use crate::{channels, conv, norm, optimizer, prelu};

/// The kernels for f32, in the [instruction set](crate::instruction_set) of this process.
pub fn for_f32() -> Result<&'static dyn Kernels<f32>> {
    Ok(match Isa::current()? {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512(s) => s,
        #[cfg(target_arch = "x86_64")]
        Isa::Avx2(s) => s,
        Isa::Portable(s) => s,
        #[cfg(all(test, target_arch = "x86_64"))]
        Isa::Portable16(s) => s,
    })
}

pub fn for_f64() -> &'static dyn Kernels<f64> {
    &PortableF64
}

/// Evaluates `$body` with `$kernels` as those for a floating-point `DType`.
#[macro_export]
macro_rules! with_kernels {
    ($dtype:expr, $kernels:ident => $body:expr) => {
        if $dtype == mxrs_storage::DType::F64 {
            let $kernels = $crate::for_f64();
            $body
        } else {
            let $kernels = $crate::for_f32()?;
            $body
        }
    };
}

/// What one instruction set does with elements of one type.
pub trait Kernels<T: Float>: Transposes<T> + Sync {
    /// Chooses how to convolve. `prepacked` says that the weights are packed once, and not in every pass.
    fn convolution_method(&self, geometry: &Geometry, precision: Precision, prepacked: bool) -> Method;

    /// Computes the output from the input, or the input's gradient from the output's.
    fn convolve(
        &self,
        context: Context,
        geometry: &Geometry,
        pass: (Direction, Method),
        operands: Operands<'_, T>,
        target: &mut [T],
    ) -> Result<()>;

    /// Computes the weights' gradient from the input and the output's gradient.
    fn weight_gradient(
        &self,
        context: Context,
        pass: (&Geometry, Method),
        x: Source<'_, T>,
        dy: &[T],
        dw: &mut [T],
    ) -> Result<()>;

    /// How many elements [`pack`](Self::pack) gives.
    fn packed_len(&self, filter: &Filter, method: Method, direction: Direction) -> usize;

    /// Packs weights, each filter times its `scale`. With an order of taps, they are for the backward-data pass.
    fn pack(
        &self,
        context: Context,
        packing: (&Filter, Method, Option<&TapOrder>),
        weights: &[T],
        scale: Option<&[T]>,
        packed: &mut [T],
    ) -> Result<()>;

    fn multiply(&self, context: Context, products: &Products, factors: [&[T]; 2], y: &mut [T]) -> Result<()>;

    /// The maximum if there is no divisor.
    fn pool(&self, context: Context, volume: &Volume, divisor: Option<Divisor>, x: &[T], y: &mut [T]) -> Result<()>;

    fn average_pool_backward(
        &self,
        context: Context,
        volume: &Volume,
        divisor: Divisor,
        dy: &[T],
        dx: &mut [T],
    ) -> Result<()>;

    /// `given` are `dy`, `x` and `y`.
    fn max_pool_backward(&self, context: Context, volume: &Volume, given: [&[T]; 3], dx: &mut [T]) -> Result<()>;

    /// The root of the sum of the squares, or of the `cubes`.
    fn norm_pool(&self, context: Context, volume: &Volume, cubes: bool, x: &[T], y: &mut [T]) -> Result<()>;

    /// `given` are `dy`, `x` and `y`.
    fn norm_pool_backward(
        &self,
        context: Context,
        volume: &Volume,
        cubes: bool,
        given: [&[T]; 3],
        dx: &mut [T],
    ) -> Result<()>;

    /// For channels-last images and output.
    fn pool_regions(&self, regions: &Pooled<T>, images: &[T], output: &mut [T]);

    fn channel_sums(&self, channels: Channels, x: &[T]) -> Vec<f64>;

    /// Each channel's mean and standard deviation.
    fn moments(&self, channels: Channels, x: &[T]) -> (Vec<f64>, Vec<f64>);

    fn normalise(&self, affine: &Affine<'_, T>, x: &[T], epilogue: BoundEpilogue<'_, T>, y: &mut [T]);

    /// Writes `dx` plus any addend, and returns the gradients of gamma and beta.
    ///
    /// `given` are `dy`, `x`, the mean and the reciprocal of the deviation, and then the addend.
    fn normalise_backward(
        &self,
        affine: &Affine<'_, T>,
        given: ([&[T]; 4], Option<&[T]>),
        followed: Followed<'_, T>,
        from_batch: bool,
        dx: &mut [T],
    ) -> [Vec<f64>; 2];

    /// From `x`, gamma and beta to `y`, the means and the deviations.
    fn normalise_rows(&self, norm: &RowNorm, inputs: [&[T]; 3], outputs: [&mut [T]; 3]);

    /// From `dy`, `x` and gamma to the gradients of `x`, gamma and beta.
    fn normalise_rows_backward(&self, norm: &RowNorm, inputs: [&[T]; 3], outputs: [&mut [T]; 3]);

    fn softmax(&self, context: Context, softmax: &Softmax<'_, T>, x: &[T], y: &mut [T]) -> Result<()>;

    fn attend(&self, context: Context, how: &Attention, given: attention::Given<'_, T>, y: &mut [T]) -> Result<()>;

    /// With `dy`, to the gradients of the three factors' arrays.
    fn attend_backward(
        &self,
        context: Context,
        how: &Attention,
        given: (attention::Given<'_, T>, &[T]),
        gradients: [&mut [T]; 3],
    ) -> Result<()>;

    /// Returns whether any norm has overflowed.
    fn local_norm(&self, how: LocalNorm, x: &[T], y: &mut [T]) -> bool;

    fn activate(&self, curve: Curve<'_, T>, x: &[T], y: &mut [T]);

    fn prelu(&self, channels: Channels, x: &[T], slopes: &[T], y: &mut [T]);

    /// `given` are `dy`, `x` and the slopes, whose gradient it returns.
    fn prelu_backward(&self, channels: Channels, given: [&[T]; 3], dx: &mut [T]) -> Vec<f64>;

    /// How many elements [`pack_rnn`](Self::pack_rnn) gives.
    fn packed_rnn_len(&self, stack: &Stack) -> usize;

    /// Packs the parameters for forward passes on sequences of any number and length.
    fn pack_rnn(&self, context: Context, stack: &Stack, parameters: &[T], packed: &mut [T]) -> Result<()>;

    fn rnn(
        &self,
        source: (Context, Stream),
        stack: &Stack,
        given: Given<'_, T>,
        states: [&[T]; 2],
        results: Results<'_, T>,
    ) -> Result<()>;

    fn rnn_backward(
        &self,
        context: Context,
        stack: &Stack,
        given: (Given<'_, T>, [&[T]; SAVED]),
        head: &[T],
        gradients: Gradients<'_, T>,
    ) -> Result<()>;

    /// Changes a weight and its states, which come after it in `arrays`.
    fn optimizer_step(&self, formula: Formula, rates: Rates, grad: &[T], arrays: [&mut [T]; 4]);

    fn sum_of_squares(&self, x: &[T]) -> f64;
}

impl<T: Float, S: Simd<T = T>> Kernels<T> for S {
    fn convolution_method(&self, geometry: &Geometry, precision: Precision, prepacked: bool) -> Method {
        Method::choose(*self, geometry, precision, prepacked)
    }

    fn convolve(
        &self,
        context: Context,
        geometry: &Geometry,
        pass: (Direction, Method),
        operands: Operands<'_, T>,
        target: &mut [T],
    ) -> Result<()> {
        conv::convolve(*self, context, geometry, pass, operands, target)
    }

    fn weight_gradient(
        &self,
        context: Context,
        pass: (&Geometry, Method),
        x: Source<'_, T>,
        dy: &[T],
        dw: &mut [T],
    ) -> Result<()> {
        conv::weight_gradient(*self, context, pass, (x, dy), dw)
    }

    fn packed_len(&self, filter: &Filter, method: Method, direction: Direction) -> usize {
        method.packed_filter(filter).packed_len::<S>(direction)
    }

    fn pack(
        &self,
        context: Context,
        packing: (&Filter, Method, Option<&TapOrder>),
        weights: &[T],
        scale: Option<&[T]>,
        packed: &mut [T],
    ) -> Result<()> {
        match packing {
            (filter, method, Some(order)) => {
                conv::pack_backward(*self, context, (filter, method, order), (weights, scale), packed)
            }
            (filter, method, None) => conv::pack(*self, context, (filter, method), (weights, scale), packed),
        }
    }

    fn multiply(&self, context: Context, products: &Products, factors: [&[T]; 2], y: &mut [T]) -> Result<()> {
        products.compute(*self, context, factors, y)
    }

    fn pool(&self, context: Context, volume: &Volume, divisor: Option<Divisor>, x: &[T], y: &mut [T]) -> Result<()> {
        volume.forward((*self, context), divisor, x, y)
    }

    fn average_pool_backward(
        &self,
        context: Context,
        volume: &Volume,
        divisor: Divisor,
        dy: &[T],
        dx: &mut [T],
    ) -> Result<()> {
        volume.average_backward((*self, context), divisor, dy, dx)
    }

    fn max_pool_backward(&self, context: Context, volume: &Volume, given: [&[T]; 3], dx: &mut [T]) -> Result<()> {
        volume.max_backward((*self, context), given, dx)
    }

    fn norm_pool(&self, context: Context, volume: &Volume, cubes: bool, x: &[T], y: &mut [T]) -> Result<()> {
        volume.norm((*self, context), cubes, x, y)
    }

    fn norm_pool_backward(
        &self,
        context: Context,
        volume: &Volume,
        cubes: bool,
        given: [&[T]; 3],
        dx: &mut [T],
    ) -> Result<()> {
        volume.norm_backward((*self, context), cubes, given, dx)
    }

    fn pool_regions(&self, regions: &Pooled<T>, images: &[T], output: &mut [T]) {
        regions.forward_channels_last(*self, images, output);
    }

    fn channel_sums(&self, channels: Channels, x: &[T]) -> Vec<f64> {
        channels::sums(*self, channels, x)
    }

    fn moments(&self, channels: Channels, x: &[T]) -> (Vec<f64>, Vec<f64>) {
        norm::moments(*self, channels, x)
    }

    fn normalise(&self, affine: &Affine<'_, T>, x: &[T], epilogue: BoundEpilogue<'_, T>, y: &mut [T]) {
        affine.forward(*self, x, epilogue, y);
    }

    fn normalise_backward(
        &self,
        affine: &Affine<'_, T>,
        given: ([&[T]; 4], Option<&[T]>),
        followed: Followed<'_, T>,
        from_batch: bool,
        dx: &mut [T],
    ) -> [Vec<f64>; 2] {
        affine.backward(*self, given, followed, from_batch, dx)
    }

    fn normalise_rows(&self, norm: &RowNorm, inputs: [&[T]; 3], outputs: [&mut [T]; 3]) {
        norm.forward(*self, inputs, outputs);
    }

    fn normalise_rows_backward(&self, norm: &RowNorm, inputs: [&[T]; 3], outputs: [&mut [T]; 3]) {
        norm.backward(*self, inputs, outputs);
    }

    fn softmax(&self, context: Context, softmax: &Softmax<'_, T>, x: &[T], y: &mut [T]) -> Result<()> {
        softmax.compute(*self, context, x, y)
    }

    fn attend(&self, context: Context, how: &Attention, given: attention::Given<'_, T>, y: &mut [T]) -> Result<()> {
        how.forward(*self, context, given, y)
    }

    fn attend_backward(
        &self,
        context: Context,
        how: &Attention,
        given: (attention::Given<'_, T>, &[T]),
        gradients: [&mut [T]; 3],
    ) -> Result<()> {
        how.backward(*self, context, given, gradients)
    }

    fn local_norm(&self, how: LocalNorm, x: &[T], y: &mut [T]) -> bool {
        how.forward(*self, x, y)
    }

    fn activate(&self, curve: Curve<'_, T>, x: &[T], y: &mut [T]) {
        activation::activate(*self, curve, x, y);
    }

    fn prelu(&self, channels: Channels, x: &[T], slopes: &[T], y: &mut [T]) {
        prelu::forward(*self, channels, [x, slopes], y);
    }

    fn prelu_backward(&self, channels: Channels, given: [&[T]; 3], dx: &mut [T]) -> Vec<f64> {
        prelu::backward(*self, channels, given, dx)
    }

    fn packed_rnn_len(&self, stack: &Stack) -> usize {
        rnn::packed_len::<S>(stack)
    }

    fn pack_rnn(&self, context: Context, stack: &Stack, parameters: &[T], packed: &mut [T]) -> Result<()> {
        rnn::pack(*self, context, stack, parameters, packed)
    }

    fn rnn(
        &self,
        source: (Context, Stream),
        stack: &Stack,
        given: Given<'_, T>,
        states: [&[T]; 2],
        results: Results<'_, T>,
    ) -> Result<()> {
        rnn::forward(*self, source, stack, (given, states), results)
    }

    fn rnn_backward(
        &self,
        context: Context,
        stack: &Stack,
        given: (Given<'_, T>, [&[T]; SAVED]),
        head: &[T],
        gradients: Gradients<'_, T>,
    ) -> Result<()> {
        rnn::backward(*self, context, stack, given, head, gradients)
    }

    fn optimizer_step(&self, formula: Formula, rates: Rates, grad: &[T], arrays: [&mut [T]; 4]) {
        optimizer::step(*self, formula, rates, grad, arrays);
    }

    fn sum_of_squares(&self, x: &[T]) -> f64 {
        optimizer::sums_of_squares(*self, [x], |x| x)[0]
    }
}
