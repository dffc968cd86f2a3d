//! Operators that make evenly spaced numbers.

use mxrs_cpu::elementwise::for_chunks;

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_arange"], Arange::parse);
    registry.add(&["_contrib_arange_like"], ArangeLike::parse);
    registry.add(&["_linspace"], Linspace::parse);
    registry.order("_arange", "start stop step repeat infer_range ctx dtype");
    registry.order("_contrib_arange_like", "start step repeat ctx axis");
}

/// The numbers `start + step * i`, each `repeat` times.
#[derive(Debug)]
struct Progression {
    start: f64,
    step: f64,
    repeat: usize,
    /// The last number, where rounding must not change it.
    last: Option<f64>,
    spec: Spec,
}

impl Progression {
    /// For integers, MXNet drops the fractions of the start and the step first.
    fn of(start: f64, step: f64, repeat: usize, spec: Spec) -> Self {
        let [start, step] = [start, step].map(|value| if spec.dtype().is_float() { value } else { value.trunc() });
        Self { start, step, repeat, last: None, spec }
    }

    fn fill<T: Number>(&self, y: &mut [T]) {
        let value = |index: usize| (self.start + self.step * index as f64).convert();
        for_chunks(y, |start, y| {
            if self.repeat == 1 {
                return (start..).zip(y).for_each(|(index, y)| *y = value(index));
            }
            let (first, rest) = y.split_at_mut(y.len().min(self.repeat - start % self.repeat));
            let runs = [first].into_iter().chain(rest.chunks_mut(self.repeat));
            (start / self.repeat..).zip(runs).for_each(|(index, run)| run.fill(value(index)));
        });
        if let (Some(last), [.., y]) = (self.last, y) {
            *y = last.convert();
        }
    }
}

impl Attributes for Progression {}

impl Operator for Progression {
    fn name(&self) -> &'static str {
        "_mxrs_progression"
    }

    fn infer(&self, _: &[&Spec]) -> Result<Specs> {
        ensure!(self.repeat > 0, "its repeat must not be zero");
        output(self.spec.shape(), number_dtype(self.spec.dtype())?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        with_number!(self.spec.dtype(), T => self.fill::<T>(call.output()));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, _: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let y = outputs[0].flat();
        let map =
            Map::new(&y.shape(), DType::F64).write("y", &y).position("index", &y.shape()).whole("repeat", self.repeat);
        let map = map.numbers([("start", self.start), ("step", self.step), ("last", self.last.unwrap_or_default())]);
        map.whole("last_at", y.size() - usize::from(self.last.is_some()))
            .run(work, "y = convert<decltype(y)>(index == last_at ? last : start + step * T(index / repeat));");
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(Vec::new())
    }
}

attributes! {
    /// `_arange`: the numbers from `start` up to but not including `stop`.
    Arange {
        required { start: f64 }
        optional {
            /// Without it, the numbers run from zero to `start`.
            stop: Option<f64> = None,
            /// The default is 1.
            step: f64 = 1.0,
            /// How many times each number comes. The default is 1.
            repeat: usize = 1,
            /// MXNet would take the end from a later operator's shape. That is refused.
            infer_range: bool = false,
            /// The default is float32.
            dtype: DType = DType::F32,
        }
        ignored { "ctx" }
    }
}

impl Arange {
    fn resolved(&self) -> Result<Progression> {
        ensure!(self.stop.is_some() || !self.infer_range, "infer_range is not supported; give a stop");
        let ((start, stop), step) = (self.stop.map_or((0.0, self.start), |stop| (self.start, stop)), self.step);
        let count = ((stop - start) / step).ceil();
        ensure!(
            count >= 0.0 && count.is_finite() && step.is_finite(),
            "steps of {step} do not lead from {start} to {stop}"
        );
        let spec = Spec::new([(count as usize).saturating_mul(self.repeat)], self.dtype)?;
        Ok(Progression::of(start, step, self.repeat, spec))
    }
}

impl Operator for Arange {
    fn name(&self) -> &'static str {
        "_arange"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&[])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved()?.into())
    }
}

attributes! {
    /// `_contrib_arange_like`: evenly spaced numbers in the input's shape and data type.
    ArangeLike {
        optional {
            /// The default is 0.
            start: f64 = 0.0,
            /// The default is 1.
            step: f64 = 1.0,
            /// How many times each number comes. The default is 1.
            repeat: usize = 1,
            /// Gives a vector as long as this axis instead.
            axis: Option<isize> = None,
        }
        ignored { "ctx" }
    }
}

impl ArangeLike {
    fn resolved(&self, data: &Spec) -> Result<Progression> {
        let shape =
            if self.axis.is_some() { [along(self.axis, data.shape())?.count].into() } else { data.shape().clone() };
        Ok(Progression::of(self.start, self.step, self.repeat, Spec::new(shape, data.dtype())?))
    }
}

impl Operator for ArangeLike {
    fn name(&self) -> &'static str {
        "_contrib_arange_like"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["data"]).with_role(0, Role::Shape)
    }

    fn definition(&self, inputs: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved(inputs[0])?.into())
    }
}

attributes! {
    /// `_linspace`: `num` evenly spaced numbers from `start` to `stop`.
    Linspace {
        required { start: f64, stop: f64, num: usize }
        optional {
            /// Makes `stop` the last number, and not the one after that. The default is true.
            endpoint: bool = true,
            /// The default is float32.
            dtype: DType = DType::F32,
        }
        ignored { "ctx" }
    }
}

impl Linspace {
    fn resolved(&self) -> Result<Progression> {
        let step = (self.stop - self.start) / self.num.saturating_sub(self.endpoint.into()).max(1) as f64;
        let last = self.endpoint.then_some(self.stop).filter(|_| self.num > 1);
        Ok(Progression { start: self.start, step, repeat: 1, last, spec: Spec::new([self.num], self.dtype)? })
    }
}

impl Operator for Linspace {
    fn name(&self) -> &'static str {
        "_linspace"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&[])
    }

    fn definition(&self, _: &[&Spec]) -> Result<Definition<'_>> {
        Ok(self.resolved()?.into())
    }
}
