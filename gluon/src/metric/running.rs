//! How the built-in metrics add their batches up.

use mxrs_autograd::{Error, Result};

/// How a metric combines batches. The names are MXNet's, and have nothing to do with classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Average {
    /// The mean of each batch's own value, whatever its size.
    Macro,
    /// The value of all the items as one batch.
    Micro,
}

/// What a metric needs to know of any number of items.
pub(super) trait Tally: Copy + Default {
    fn count(&self) -> f64;
    fn merge(&mut self, other: Self);
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Mean {
    sum: f64,
    count: f64,
}

impl Mean {
    pub(super) fn value(self) -> f64 {
        self.sum / self.count
    }
}

impl FromIterator<f64> for Mean {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        values.into_iter().fold(Self::default(), |mean, value| Self { sum: mean.sum + value, count: mean.count + 1.0 })
    }
}

impl Tally for Mean {
    fn count(&self) -> f64 {
        self.count
    }

    fn merge(&mut self, other: Self) {
        *self = Self { sum: self.sum + other.sum, count: self.count + other.count };
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Running<T> {
    of_items: T,
    of_batches: Mean,
}

impl<T: Tally> Running<T> {
    pub(super) fn add(&mut self, name: &str, batch: Result<T>, value: fn(T) -> f64) -> Result<()> {
        let batch = batch.map_err(|error| match error {
            Error::Invalid(reason) => Error::Invalid(format!("metric {name}: {reason}")),
            other => other,
        })?;
        if batch.count() > 0.0 {
            self.of_items.merge(batch);
            self.of_batches.merge([value(batch)].into_iter().collect());
        }
        Ok(())
    }

    pub(super) fn get(&self, average: Average, value: fn(T) -> f64) -> f64 {
        let pools = average == Average::Micro && self.of_items.count() > 0.0;
        if pools { value(self.of_items) } else { self.of_batches.value() }
    }
}

/// Declares a metric by MXNet's name, its [`Tally`], the function from that to its value, and
/// its settings. It then needs a method `tally`, of the labels and the predictions.
macro_rules! metric {
    (
        $(#[$doc:meta])*
        $type:ident($($argument:ident: $argument_type:ty)?) = $name:expr, $tally:ty => $value:expr;
        $($(#[$setting_doc:meta])* $setting:ident: $setting_type:ty = $default:expr,)*
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $type {
            name: String,
            average: super::Average,
            running: super::running::Running<$tally>,
            $($argument: $argument_type,)?
            $($setting: $setting_type,)*
        }

        super::running::default_unless!($type $($argument)?);

        impl $type {
            /// With no batches yet.
            pub fn new($($argument: $argument_type)?) -> Self {
                let (name, average) = ($name.into(), super::Average::Micro);
                Self { name, average, running: Default::default(), $($argument,)? $($setting: $default,)* }
            }

            /// Gives it another name.
            pub fn named(self, name: impl Into<String>) -> Self {
                Self { name: name.into(), ..self }
            }

            /// How batches combine. The default is `Micro`, which does not depend on how the items were cut into them.
            pub fn average(self, average: super::Average) -> Self {
                Self { average, ..self }
            }

            $(
                $(#[$setting_doc])*
                #[doc = concat!("The default is `", stringify!($default), "`.")]
                pub fn $setting(self, $setting: $setting_type) -> Self {
                    Self { $setting, ..self }
                }
            )*
        }

        impl super::Metric for $type {
            fn name(&self) -> &str {
                &self.name
            }

            fn update(&mut self, labels: &NDArray, predictions: &NDArray) -> Result<()> {
                self.running.add(&self.name, self.tally(labels, predictions), $value)
            }

            fn get(&self) -> f64 {
                self.running.get(self.average, $value)
            }

            fn reset(&mut self) {
                self.running = Default::default();
            }
        }
    };
}

/// Implements `Default` for a metric whose `new` takes no argument.
macro_rules! default_unless {
    ($type:ident $argument:ident) => {};
    ($type:ident) => {
        impl Default for $type {
            fn default() -> Self {
                Self::new()
            }
        }
    };
}

pub(super) use {default_unless, metric};
