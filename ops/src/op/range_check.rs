//! The check that keeps a bad index or an overflow from passing unnoticed. It appears in no symbol file.

use std::ops::RangeInclusive;

use super::prelude::*;

/// A copy of its input. The work fails unless each element is a whole number within a range.
#[derive(Clone, Debug)]
pub struct RangeCheck {
    range: RangeInclusive<i64>,
    /// What an error calls an element.
    noun: &'static str,
    /// What it says of one that is outside.
    complaint: String,
}

impl RangeCheck {
    /// An error then reads as the `noun`, the value and the `complaint`.
    pub fn new(range: RangeInclusive<i64>, noun: &'static str, complaint: String) -> Self {
        Self { range, noun, complaint }
    }

    fn admits<T: Number>(&self, value: T) -> bool {
        self.range.contains(&value.as_i64()) && value.as_i64() as f64 == value.as_f64()
    }

    fn refusal(&self, value: impl std::fmt::Display) -> String {
        format!("{} {value} {}", self.noun, self.complaint)
    }
}

impl Attributes for RangeCheck {}

impl Operator for RangeCheck {
    fn name(&self) -> &'static str {
        "_mxrs_range_check"
    }

    fn properties(&self) -> Properties {
        Properties { takes_half: true, ..Properties::NONE }
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        like_first(inputs)
    }

    fn run(&self, call: Call<'_, '_>) -> Result<()> {
        let outside = with_stored!(call.dtype(), T => {
            call.input::<T>(0).iter().find(|&&value| !self.admits(value)).map(T::to_string)
        });
        if let Some(value) = outside {
            bail!("{}", self.refusal(value));
        }
        Definition::View.run(call)
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (x, y, check) = (inputs[0].flat(), outputs[0].flat(), self.clone());
        // A negative bound keeps its bits on the way to the kernel.
        let [low, high] = [self.range.start(), self.range.end()].map(|&bound| bound as usize);
        let map = Map::over(&y).read("x", &x).write("y", &y).whole("low", low).whole("high", high);
        map.checking(move |value| check.refusal(value)).run(
            work,
            "y = x; if (whole(x) < low || whole(x) > high || double(whole(x)) != double(x)) report(fault, double(x));",
        );
        Ok(())
    }

    fn gradient(&self, _: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(Head(0))])
    }
}
