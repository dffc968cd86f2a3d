//! The likelihood of self-exciting point processes.

use super::lengths::lengths;
use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_contrib_hawkesll"], HawkesLikelihood::parse);
}

const INPUTS: [&str; 8] = ["lda", "alpha", "beta", "state", "lags", "marks", "valid_length", "max_time"];
/// The inputs that have gradients.
const CONTINUOUS: [usize; 6] = [0, 1, 2, 3, 4, 7];

attributes! {
    /// `_contrib_hawkesll`: for each item, the log-likelihood of its events, and the memory of each mark at `max_time`.
    ///
    /// A mark's intensity is `lda + alpha * beta * memory`. Its memory starts as `state`, decays at the rate `beta`,
    /// and gains one with each of its events. An event comes its lag after the one before.
    HawkesLikelihood {}
}

/// The time from one of a mark's events to the next. The first starts at zero, and the last ends at `max_time`.
struct Interval {
    mark: usize,
    /// The events at its ends.
    from: Option<usize>,
    to: Option<usize>,
    length: f64,
    /// At its start.
    memory: f64,
    /// The share of that which is left at its end.
    decay: f64,
}

/// The inputs.
struct Processes {
    values: [Vec<f64>; 8],
    counts: Vec<usize>,
    marks: usize,
    steps: usize,
}

impl Processes {
    fn of(call: &Call<'_, '_>) -> Result<Self> {
        let (marks, steps) = (call.shape(0)[1], call.shape(4)[1]);
        let counts = lengths(INPUTS[6], call, 6, steps)?;
        Ok(Self { values: std::array::from_fn(|input| call.numbers(input)), counts, marks, steps })
    }

    /// An item's, in the order of their ends.
    fn intervals(&self, item: usize) -> Result<Vec<Interval>> {
        let [_, _, beta, state, lags, marks, _, max_time] = &self.values;
        let mut last: Vec<_> = state[item * self.marks..][..self.marks].iter().map(|&it| (None, 0.0, it)).collect();
        let (mut intervals, mut now) = (Vec::new(), 0.0);
        let mut close = |mark: usize, to: Option<usize>, time: f64| {
            let (from, start, memory) = last[mark];
            let decay = (-beta[mark] * (time - start)).exp();
            intervals.push(Interval { mark, from, to, length: time - start, memory, decay });
            last[mark] = (to, time, 1.0 + memory * decay);
        };
        for event in 0..self.counts[item] {
            let mark = marks[item * self.steps + event];
            ensure!((0.0..self.marks as f64).contains(&mark), "mark {mark} is not one of the {} marks", self.marks);
            now += lags[item * self.steps + event];
            close(mark as usize, Some(event), now);
        }
        (0..self.marks).for_each(|mark| close(mark, None, max_time[item]));
        Ok(intervals)
    }

    /// `lda`, `alpha` and `beta`.
    fn rates(&self, item: usize, mark: usize) -> [f64; 3] {
        [self.values[0][item * self.marks + mark], self.values[1][mark], self.values[2][mark]]
    }
}

impl Operator for HawkesLikelihood {
    fn name(&self) -> &'static str {
        "_contrib_hawkesll"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&INPUTS).with_outputs(&["output", "out_state"]).with_role(5, Role::Indices)
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let dtype = same_float(&CONTINUOUS.map(|input| inputs[input]))?;
        let (&[items, marks], &[_, steps]) = (&inputs[0].shape()[..], &inputs[4].shape()[..]) else {
            bail!("its lda and its lags must be matrices, with a row for each item")
        };
        let shapes: [&[usize]; 7] =
            [&[marks], &[marks], &[items, marks], &[items, steps], &[items, steps], &[items], &[items]];
        for ((input, name), shape) in inputs.iter().zip(INPUTS).skip(1).zip(shapes) {
            ensure!(input.shape()[..] == *shape, "its {name} must have shape {}", Shape::from(shape));
        }
        Ok(smallvec![Spec::new([items], dtype)?, inputs[3].clone()])
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let processes = Processes::of(&call)?;
        let (mut likelihoods, mut memories) = (vec![0.0; processes.counts.len()], Vec::new());
        for (item, likelihood) in likelihoods.iter_mut().enumerate() {
            for Interval { mark, to, length, memory, decay, .. } in processes.intervals(item)? {
                let [base, alpha, beta] = processes.rates(item, mark);
                *likelihood -= base * length + alpha * memory * (1.0 - decay);
                match to {
                    Some(_) => *likelihood += (base + alpha * beta * memory * decay).ln(),
                    None => memories.push(memory * decay),
                }
            }
        }
        call.set(0, &likelihoods);
        call.set(1, &memories);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let operands: Vec<_> = (0..INPUTS.len()).map(Input).chain([Head(0), Head(1)]).collect();
        let mut gradients = g.apply_many(HawkesGradient, &operands)?.into_iter();
        Ok((0..INPUTS.len()).map(|input| CONTINUOUS.contains(&input).then(|| gradients.next()).flatten()).collect())
    }
}

#[derive(Debug)]
struct HawkesGradient;

impl Attributes for HawkesGradient {}

impl Operator for HawkesGradient {
    fn name(&self) -> &'static str {
        "_mxrs_hawkes_gradient"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&INPUTS).with_input_count(INPUTS.len() + 2).with_output_count(CONTINUOUS.len())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        Ok(CONTINUOUS.iter().map(|&input| inputs[input].clone()).collect())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let processes = Processes::of(&call)?;
        let mut gradients = CONTINUOUS.map(|input| vec![0.0; processes.values[input].len()]);
        gradients[3] = call.numbers(9);
        let [of_base, of_alpha, of_beta, of_memory, of_lags, of_end] = &mut gradients;
        for (item, head) in call.numbers(8).into_iter().enumerate() {
            let of_times = &mut of_lags[item * processes.steps..][..processes.steps];
            for Interval { mark, from, to, length, memory, decay } in processes.intervals(item)?.into_iter().rev() {
                let ([base, alpha, beta], at) = (processes.rates(item, mark), item * processes.marks + mark);
                let left = memory * decay;
                let of_intensity = to.map_or(0.0, |_| head / (base + alpha * beta * left));
                let of_left = of_memory[at] + head * alpha + of_intensity * alpha * beta;
                of_base[at] += of_intensity - head * length;
                of_alpha[mark] += of_intensity * beta * left - head * (memory - left);
                of_beta[mark] += (of_intensity * alpha - of_left * length) * left;
                of_memory[at] = of_left * decay - head * alpha;
                let of_length = -head * base - of_left * left * beta;
                *to.map_or(&mut of_end[item], |event| &mut of_times[event]) += of_length;
                from.into_iter().for_each(|event| of_times[event] -= of_length);
            }
            // A lag delays all the events after it too.
            (1..of_times.len()).rev().for_each(|event| of_times[event - 1] += of_times[event]);
        }
        gradients.iter().enumerate().for_each(|(output, values)| call.set(output, values));
        Ok(())
    }
}
