//! Draws classes by their probabilities.

use mxrs_cpu::elementwise::map;

use super::draws::fill;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_sample_multinomial", "sample_multinomial"], SampleMultinomial::parse);
}

attributes! {
    /// `_sample_multinomial`: class numbers, drawn by the probabilities along the input's last axis.
    ///
    /// Probabilities count in proportion to their row's sum. A negative one, or a row of zeros, fails the work.
    SampleMultinomial {
        optional {
            /// The shape of what is drawn from each row. The default is one number.
            shape: Vec<usize> = Vec::new(),
            /// Also gives the logarithm of each drawn class's entry, which has a gradient.
            get_prob: bool = false,
            /// The class numbers' data type. The default is int32.
            dtype: DType = DType::I32,
        }
    }
}

/// The length of a row, and how many draws come from each.
fn classes_and_run(probabilities: &Shape, draws: usize) -> (usize, usize) {
    let classes = probabilities[probabilities.len() - 1];
    (classes, draws / (probabilities.size() / classes))
}

fn running_sums<T: Number>(probabilities: &[T], classes: usize) -> Result<Vec<f64>> {
    let mut sums = Vec::with_capacity(probabilities.len());
    for (index, row) in probabilities.chunks(classes).enumerate() {
        let mut sum = 0.0;
        for probability in row.iter().map(|value| value.as_f64()) {
            ensure!(probability >= 0.0, "row {index} holds {probability}, which is no probability");
            sum += probability;
            sums.push(sum);
        }
        ensure!(sum.is_normal(), "the probabilities of row {index} add up to {sum}");
    }
    Ok(sums)
}

impl Operator for SampleMultinomial {
    fn name(&self) -> &'static str {
        "_sample_multinomial"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_outputs(if self.get_prob { &["output0", "output1"] } else { &["output"] })
    }

    fn properties(&self) -> Properties {
        Properties { is_random: true, ..Properties::NONE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let (dtype, Some((&classes @ 1.., rows))) = (same_float(inputs)?, inputs[0].shape().split_last()) else {
            bail!("its input needs a last axis with at least one class");
        };
        holds_indices(self.dtype, classes)?;
        let shape = if rows.is_empty() && self.shape.is_empty() { vec![1] } else { [rows, &self.shape].concat() };
        let dtypes = [self.dtype, dtype].into_iter().take(self.ports().output_count);
        dtypes.map(|dtype| Ok(Spec::new(&shape[..], dtype)?)).collect()
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let count = call.outputs[0].spec().size();
        let (classes, run) = classes_and_run(call.shape(0), count);
        let sums = with_float!(call.dtype(), T => running_sums(call.input::<T>(0), classes))?;
        let mut places = mxrs_cpu::memory::Workspace::<usize>::new(call.context, count)?;
        fill(call.random, &mut places, |index, draws| {
            let start = index / run * classes;
            let (row, point) = (&sums[start..][..classes], sums[start + classes - 1] * draws.fraction());
            start + row.partition_point(|&sum| sum < point)
        });
        with_number!(self.dtype, T => map(&places, call.output(), |place| T::from_i64((place % classes) as i64)));
        if let [_, logs] = call.outputs {
            with_float!(logs.spec().dtype(), T => {
                let probabilities = bytemuck::cast_slice::<_, T>(call.inputs[0].bytes());
                map(&places, bytemuck::cast_slice_mut(logs.bytes()), |place| probabilities[place].ln())
            });
        }
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let back = || g.apply(MultinomialGradient, &[Head(1), Input(0), Output(0)]);
        Ok(vec![self.get_prob.then(back).transpose()?])
    }
}

/// The gradient of the drawn classes' logarithms.
#[derive(Debug)]
struct MultinomialGradient;

impl Attributes for MultinomialGradient {}

impl Operator for MultinomialGradient {
    fn name(&self) -> &'static str {
        "_mxrs_multinomial_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["head", "data", "drawn"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(&inputs[1..])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (classes, run) = classes_and_run(call.shape(1), call.shape(0).size());
        let places: Vec<_> = with_number!(call.inputs[2].dtype(), T => {
            let place = |(index, class): (usize, &T)| index / run * classes + class.as_i64() as usize;
            call.input::<T>(2).iter().enumerate().map(place).collect()
        });
        with_float!(call.dtype(), T => {
            let (head, probabilities, dx) = (call.input::<T>(0), call.input::<T>(1), call.output::<T>());
            dx.fill(0.0);
            head.iter().zip(places).for_each(|(head, place)| dx[place] += head / probabilities[place]);
        });
        Ok(())
    }
}
