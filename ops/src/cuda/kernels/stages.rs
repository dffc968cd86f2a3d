//! C++ for the steps that several kernels end with.

use crate::cuda::{Map, Tensor};
use crate::rewrite::Epilogue;

impl Epilogue {
    /// C++ that takes `value` through the stages. The others are the names of the residual and of the clamp's bounds.
    pub(crate) fn around(&self, value: &str, [residual, low, high]: [&str; 3]) -> String {
        let sum = if self.residual { format!("{value} + {residual}") } else { value.into() };
        if self.clamp.is_some() { format!("within<T>({sum}, {low}, {high})") } else { sum }
    }

    pub(crate) fn bounds(&self) -> [f64; 2] {
        self.clamp.unwrap_or_default().into()
    }

    /// Completes a map, and gives the code that sets its `y` from `value`.
    pub(crate) fn ending(&self, map: Map, value: &str, residual: Option<&Tensor>) -> (Map, String) {
        let [low, high] = self.bounds();
        let map = map.read_or("residual", residual, 0.0).numbers([("low", low), ("high", high)]);
        (map, format!("y = {};", self.around(value, ["residual", "low", "high"])))
    }
}

impl Map {
    /// The C++ `mask` is then zero with this chance, and otherwise what keeps the mean.
    pub(crate) fn dropping(self, chance: f64, mask: &[usize]) -> (Self, &'static str) {
        let threshold = (chance * 2f64.powi(32)).ceil() as usize;
        let map =
            self.random().position("draw", mask).whole("threshold", threshold).number("kept", 1.0 / (1.0 - chance));
        (map, "mask = random_bits(stream, draw) < threshold ? T(0) : kept;")
    }
}
