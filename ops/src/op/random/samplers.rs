//! The three forms in which each distribution is drawn.

use super::draws::fill;
use super::{Distribution, RandomNormal, RandomUniform};
use crate::attributes::{Attribute, Unread};
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    for &distribution in Distribution::ALL {
        let names = distribution.names();
        if !matches!(distribution, Distribution::Uniform | Distribution::Normal) {
            registry.add(&names.random, move |unread| {
                let (parameters, shape) = (parameters(distribution, unread)?, unread.require("shape")?);
                unread.ignore(&["ctx"]);
                Ok(Random::new(distribution, &parameters, shape, unread.or("dtype", DType::F32)?))
            });
        }
        registry.add(&[names.like], move |unread| Ok(Random::like(distribution, &parameters(distribution, unread)?)));
        registry.add(&names.sample, move |unread| {
            let sample = Sample::new(distribution).shape(unread.take("shape")?.unwrap_or_default());
            Ok(sample.dtype(unread.or("dtype", DType::F32)?))
        });
    }
}

fn parameters(distribution: Distribution, unread: &mut Unread<'_>) -> Result<Vec<f64>> {
    distribution.names().attributes.iter().map(|&(key, default)| unread.or(key, default)).collect()
}

fn floats(shape: impl Into<Shape>, dtype: DType) -> Result<Specs> {
    ensure!(dtype.is_float(), "it draws floating-point numbers, not {dtype}");
    output(shape, dtype)
}

/// Fills the output, in equal runs for each set of parameters.
fn draw(distribution: Distribution, parameters: &[[f64; 2]], mut call: Call<'_, '_>) {
    let (stream, spec) = (call.random, call.outputs[0].spec().clone());
    let run = spec.size() / parameters.len();
    mxrs_base::with_stored_float!(spec.dtype(), T => {
        fill(stream, call.output::<T>(), |index, draws| distribution.draw(parameters[index / run], draws))
    });
}

/// `_random_gamma`, `_random_gamma_like` and their kin: values from one distribution.
#[derive(Clone, Debug)]
pub struct Random {
    /// What it draws from.
    pub distribution: Distribution,
    /// The distribution's, in MXNet's order.
    pub parameters: Vec<f64>,
    /// `None` to follow the input.
    output: Option<(Vec<usize>, DType)>,
}

impl Random {
    /// The operator without inputs.
    pub fn new(distribution: Distribution, parameters: &[f64], shape: Vec<usize>, dtype: DType) -> Self {
        Self { output: Some((shape, dtype)), ..Self::like(distribution, parameters) }
    }

    /// The operator that draws in the shape and data type of its input.
    pub fn like(distribution: Distribution, parameters: &[f64]) -> Self {
        Self { distribution, parameters: parameters.to_vec(), output: None }
    }

    fn pair(&self) -> [f64; 2] {
        [0, 1].map(|index| self.parameters.get(index).copied().unwrap_or_default())
    }
}

impl Attributes for Random {
    fn attributes(&self) -> Vec<(&'static str, String)> {
        // MXNet reads `k` as an integer.
        let text = |key, value: &f64| if key == "k" { value.to_string() } else { value.write() };
        let parameters = self.distribution.names().attributes.iter().zip(&self.parameters);
        let output = self.output.iter().flat_map(|(shape, dtype)| [("shape", shape.write()), ("dtype", dtype.write())]);
        parameters.map(|(&(key, _), value)| (key, text(key, value))).chain(output).collect()
    }
}

impl Random {
    /// The operator that does the same, for the two distributions that have one of their own.
    fn plain(&self, shape: &Shape, dtype: DType) -> Option<Op> {
        let ([a, b], shape) = (self.pair(), shape.to_vec());
        match self.distribution {
            Distribution::Uniform => Some(RandomUniform::new(shape).low(a).high(b).dtype(dtype).into()),
            Distribution::Normal => Some(RandomNormal::new(shape).loc(a).scale(b).dtype(dtype).into()),
            _ => None,
        }
    }
}

impl Operator for Random {
    fn name(&self) -> &'static str {
        let names = self.distribution.names();
        if self.output.is_some() { names.random[0] } else { names.like }
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(if self.output.is_some() { &[] } else { &["data"] })
    }

    fn properties(&self) -> Properties {
        Properties { is_random: true, takes_half: true, ..Properties::NONE }
    }

    fn check(&self) -> Result<()> {
        let (needed, given, [first, _]) = (self.distribution.names().inputs, self.parameters.len(), self.pair());
        ensure!(needed.len() == given, "it takes the parameters {}, and was given {given}", needed.join(" and "));
        ensure!(needed[0] != "k" || first.fract() == 0.0, "its k is {first}, but must be a whole number");
        self.distribution.check(self.pair())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        match &self.output {
            Some((shape, dtype)) => floats(&shape[..], *dtype),
            None => floats(inputs[0].shape(), inputs[0].dtype()),
        }
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        if let Some(plain) = self.plain(call.outputs[0].spec().shape(), call.outputs[0].spec().dtype()) {
            return plain.0.run(call);
        }
        draw(self.distribution, &[self.pair()], call);
        Ok(())
    }

    fn gpu(&self, work: &mut Work, _: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let Some(plain) = self.plain(&outputs[0].shape(), outputs[0].dtype()) else { return work.go_through_host() };
        work.include(&*plain.0, &[], outputs)
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}

/// `_sample_gamma` and its kin: values from a distribution for each element of the inputs, which are its parameters.
///
/// Parameters that the distribution cannot have fail the work. As in MXNet, no gradient reaches them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sample {
    /// What it draws from.
    pub distribution: Distribution,
    shape: Vec<usize>,
    dtype: DType,
}

impl Sample {
    /// One float32 value from each.
    pub fn new(distribution: Distribution) -> Self {
        Self { distribution, shape: Vec::new(), dtype: DType::F32 }
    }

    /// The shape of what is drawn from each, which comes after the inputs' own axes.
    pub fn shape(self, shape: Vec<usize>) -> Self {
        Self { shape, ..self }
    }

    /// The output's data type.
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }
}

impl Attributes for Sample {
    fn attributes(&self) -> Vec<(&'static str, String)> {
        vec![("shape", self.shape.write()), ("dtype", self.dtype.write())]
    }
}

impl Operator for Sample {
    fn name(&self) -> &'static str {
        self.distribution.names().sample[0]
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(self.distribution.names().inputs)
    }

    fn properties(&self) -> Properties {
        Properties { is_random: true, takes_half: true, ..Properties::NONE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        same_shape(inputs)?;
        same_number(inputs)?;
        floats(&[&inputs[0].shape()[..], &self.shape].concat()[..], self.dtype)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let mut parameters = vec![[0.0; 2]; call.shape(0).size()];
        for input in 0..call.inputs.len() {
            with_stored!(call.dtype(), T => {
                parameters.iter_mut().zip(call.input::<T>(input)).for_each(|(pair, value)| pair[input] = value.as_f64())
            });
        }
        parameters.iter().try_for_each(|&pair| self.distribution.check(pair))?;
        draw(self.distribution, &parameters, call);
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}
