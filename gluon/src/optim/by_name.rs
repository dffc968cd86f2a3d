//! Optimizers by MXNet's names, for command lines and files of settings.

use mxrs_autograd::Result;
use mxrs_base::bail;

use super::{
    AdaDelta, AdaGrad, Adam, AdamW, Adamax, Ftml, Ftrl, GroupAdaGrad, Lamb, Lars, Nadam, Nag, Optimizer, RmsProp, Sgd,
    Signum,
};

/// The settings that [`create`] takes. What is not set keeps that optimizer's default.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Options {
    learning_rate: Option<f64>,
    wd: f64,
    clip_gradient: Option<f64>,
    momentum: Option<f64>,
}

impl Options {
    /// All the defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The learning rate.
    pub fn learning_rate(self, learning_rate: impl Into<Option<f64>>) -> Self {
        Self { learning_rate: learning_rate.into(), ..self }
    }

    /// Weight decay.
    pub fn wd(self, wd: f64) -> Self {
        Self { wd, ..self }
    }

    /// Bounds the size of each element of the gradient.
    pub fn clip_gradient(self, bound: impl Into<Option<f64>>) -> Self {
        Self { clip_gradient: bound.into(), ..self }
    }

    /// The momentum of SGD, NAG, Signum and LARS. The others pass it over.
    pub fn momentum(self, momentum: impl Into<Option<f64>>) -> Self {
        Self { momentum: momentum.into(), ..self }
    }
}

type Make = fn(Options) -> Box<dyn Optimizer>;

/// Lists each optimizer with the optional settings that it has.
macro_rules! table {
    ($($type:ident: $($setting:ident)*;)*) => {
        &[$(($type::NAME, |options| {
            let mut made = $type::default();
            $(if let Some(value) = options.$setting {
                table!(made, $setting, value);
            })*
            Box::new(made.wd(options.wd).clip_gradient(options.clip_gradient))
        })),*]
    };
    ($made:ident, learning_rate, $value:ident) => { $made.common.learning_rate = $value };
    ($made:ident, momentum, $value:ident) => { $made = $made.momentum($value) };
}

const ALL: &[(&str, Make)] = table! {
    Sgd: learning_rate momentum;
    Nag: learning_rate momentum;
    Adam: learning_rate;
    AdamW: learning_rate;
    AdaGrad: learning_rate;
    AdaDelta: learning_rate;
    RmsProp: learning_rate;
    Adamax: learning_rate;
    Nadam: learning_rate;
    Ftrl: learning_rate;
    Ftml: learning_rate;
    GroupAdaGrad: learning_rate;
    Signum: learning_rate momentum;
    Lamb: learning_rate;
    Lars: learning_rate momentum;
};

/// The names that [`create`] knows.
pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|(name, _)| *name)
}

/// The optimizer that MXNet knows by this name, in any case. Its settings have been checked.
pub fn create(name: &str, options: Options) -> Result<Box<dyn Optimizer>> {
    let Some((_, make)) = ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) else {
        bail!("there is no optimizer {name:?}; there are {}", names().collect::<Vec<_>>().join(", "));
    };
    let optimizer = make(options);
    optimizer.check()?;
    super::declare::NOT_NEGATIVE.check(optimizer.name(), "learning rate", optimizer.learning_rate())?;
    Ok(optimizer)
}
