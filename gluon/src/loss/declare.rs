//! The methods that all losses share.

/// Declares a loss by the arrays that it takes after the predictions, and its own settings.
///
/// It then needs a method `formula`, of the predictions, those arrays and the sample weights.
macro_rules! loss {
    (
        $(#[$doc:meta])*
        $type:ident($first:ident, $($input:ident),+) $(along $batch_axis:ident)? { $($settings:tt)* }
    ) => {
        declare::settings! { $(#[$doc])* $type { $($settings)* } }

        impl $type {
            $(
                /// The axis of the items. The default is the first.
                pub fn $batch_axis(mut self, axis: isize) -> Self {
                    self.weighting = self.weighting.batch_axis(axis);
                    self
                }
            )?

            /// The loss of each item.
            pub fn forward(&self, $first: &NDArray, $($input: &NDArray),+) -> Result<NDArray> {
                super::weighting::widened($first, |$first| self.formula($first, $($input,)+ None))
            }

            /// The same with sample weights, whose shape [`Weighting`](super::Weighting) explains.
            pub fn forward_weighted(
                &self,
                $first: &NDArray,
                $($input: &NDArray,)+
                sample_weight: &NDArray,
            ) -> Result<NDArray> {
                super::weighting::widened($first, |$first| self.formula($first, $($input,)+ Some(sample_weight)))
            }
        }

        impl crate::Block for $type {
            fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
                Ok(vec![match inputs {
                    [$first, $($input),+] => self.forward($first, $($input),+)?,
                    [$first, $($input,)+ weights] => self.forward_weighted($first, $($input,)+ weights)?,
                    _ => mxrs_base::bail!(
                        "{} takes {} and perhaps sample weights, not {} arrays",
                        stringify!($type),
                        stringify!($first, $($input),+),
                        inputs.len()
                    ),
                }])
            }
        }
    };
}

/// Declares a loss's struct, with a builder method for each setting.
macro_rules! settings {
    (
        $(#[$doc:meta])*
        $type:ident { $($(#[$setting_doc:meta])* $setting:ident: $setting_type:ty = $default:expr,)* }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        pub struct $type {
            weighting: super::Weighting,
            $($setting: $setting_type,)*
        }

        crate::children!($type {}, own forward);

        impl Default for $type {
            fn default() -> Self {
                Self::new()
            }
        }

        #[allow(clippy::wrong_self_convention, reason = "Gluon's names")]
        impl $type {
            /// With Gluon's defaults.
            pub fn new() -> Self {
                Self { weighting: super::Weighting::new(), $($setting: $default,)* }
            }

            /// Multiplies the whole loss.
            pub fn weight(mut self, weight: f64) -> Self {
                self.weighting = self.weighting.weight(weight);
                self
            }

            $(
                $(#[$setting_doc])*
                #[doc = concat!("The default is `", stringify!($default), "`.")]
                pub fn $setting(mut self, $setting: $setting_type) -> Self {
                    self.$setting = $setting;
                    self
                }
            )*
        }
    };
}

pub(super) use {loss, settings};
