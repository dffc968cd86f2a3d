//! The factor that losses are scaled by, and how it changes.

/// The same as in MXNet's `contrib.amp`.
const HIGHEST_SCALE: f64 = 16_777_216.0;
const STEPS_TO_DOUBLE: f64 = 2000.0;

#[derive(Clone, Copy)]
pub(super) struct LossScale {
    pub(super) scale: f64,
    /// The steps since it last changed.
    pub(super) age: f64,
}

impl LossScale {
    pub(super) const FIRST: Self = Self { scale: 65_536.0, age: 0.0 };

    pub(super) fn is_valid(self) -> bool {
        (1.0..=HIGHEST_SCALE).contains(&self.scale) && (0.0..STEPS_TO_DOUBLE).contains(&self.age)
    }

    pub(super) fn after(self, overflowed: bool) -> Self {
        match self.age + 1.0 {
            _ if overflowed => Self { scale: (self.scale / 2.0).max(1.0), age: 0.0 },
            STEPS_TO_DOUBLE.. => Self { scale: (self.scale * 2.0).min(HIGHEST_SCALE), age: 0.0 },
            age => Self { age, ..self },
        }
    }
}

#[test]
fn the_scale_halves_at_once_and_doubles_slowly_within_its_bounds() {
    let after =
        |scale, steps, overflowed| (0..steps).fold(LossScale { scale, age: 0.0 }, |it, _| it.after(overflowed)).scale;
    assert_eq!(
        [after(8.0, 1999, false), after(8.0, 2000, false), after(HIGHEST_SCALE, 2000, false)],
        [8.0, 16.0, HIGHEST_SCALE]
    );
    assert_eq!([after(8.0, 1, true), after(8.0, 9, true)], [4.0, 1.0]);
}
