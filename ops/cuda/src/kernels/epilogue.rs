//! C++ for the steps that several kernels end with.

use mxrs_base::epilogue::{Clamp, Epilogue};

use crate::{Map, Tensor};

/// C++ that takes `value` through an epilogue. The others are the names of the residual and of the clamp's bounds.
pub fn around(epilogue: &Epilogue, value: &str, [residual, low, high]: [&str; 3]) -> String {
    let sum = if epilogue.has_residual() { format!("{value} + {residual}") } else { value.into() };
    match epilogue.clamp() {
        Some(Clamp { drops_nan: true, .. }) => format!("at_most<T>(fmax(T({sum}), T({low})), {high})"),
        Some(_) => format!("within<T>({sum}, {low}, {high})"),
        None => sum,
    }
}

pub fn bounds(epilogue: &Epilogue) -> [f64; 2] {
    epilogue.clamp().map_or([0.0; 2], |clamp| [clamp.low, clamp.high])
}

/// Completes a map, and gives the code that sets its `y` from `value`.
pub fn ending(epilogue: &Epilogue, map: Map, value: &str, residual: Option<&Tensor>) -> (Map, String) {
    let [low, high] = bounds(epilogue);
    let map = map.read_or("residual", residual, 0.0).numbers([("low", low), ("high", high)]);
    (map, format!("y = {};", around(epilogue, value, ["residual", "low", "high"])))
}

impl Map {
    /// The C++ `mask` is then zero with this chance, and otherwise what keeps the mean.
    pub fn dropping(self, chance: f64, mask: &[usize]) -> (Self, &'static str) {
        let threshold = (chance * 2f64.powi(32)).ceil() as usize;
        let map =
            self.random().position("draw", mask).whole("threshold", threshold).number("kept", 1.0 / (1.0 - chance));
        (map, "mask = random_bits(stream, draw) < threshold ? T(0) : kept;")
    }
}
