//! Finds the step of Gluon's that each of MXNet's operators for optimizers names, and its arrays among the inputs.

use mxrs_autograd::{NDArray, op, pause};
use mxrs_base::optimizer::{Formula, Moments};
use mxrs_base::{Result, ensure};
use mxrs_gluon::optim::{Ftml, GroupAdaGrad, Lamb, Optimizer, Update};
use mxrs_ops::Op;
use mxrs_storage::DType;
use mxrs_storage::StorageType;

use super::eager::{Call, Eager};
use crate::attributes::Attributes;
use crate::tensor::numbers;

/// Whether it leaves alone the rows that a row-sparse gradient does not have, for inputs of these storage types.
pub fn is_lazy(name: &str, attributes: &Attributes, stypes: &[StorageType]) -> Result<bool> {
    let [weight, StorageType::RowSparse, states @ ..] = stypes else { return Ok(false) };
    let are_alike = states.iter().all(|state| state == weight);
    Ok(match name {
        "sgd_update" | "sgd_mom_update" | "adam_update" => are_alike && attributes.or("lazy_update", true)?,
        "ftrl_update" => are_alike && *weight == StorageType::RowSparse,
        _ => ["_sparse_adagrad_update", "_contrib_group_adagrad_update"].contains(&name),
    })
}

/// The inputs are `weights` times a weight, its gradient, its states and its float32 copy, and then the `shared` ones.
#[derive(Clone, Copy)]
struct Layout {
    weights: usize,
    states: usize,
    has_master: bool,
    shared: usize,
}

/// The arrays of one weight's step, which changes the weight and the states in place.
struct Step<'a> {
    index: usize,
    weight: &'a NDArray,
    gradient: &'a NDArray,
    states: &'a [NDArray],
    shared: &'a [NDArray],
}

fn overwrite(target: &NDArray, values: Result<NDArray>) -> Result<()> {
    target.array()?.assign(values?.array()?)
}

impl Layout {
    fn stepping(self, step: impl Fn(&Step<'_>) -> Result<()> + Send + Sync + 'static) -> Eager {
        let each = 2 + self.states + usize::from(self.has_master);
        let count = self.weights.saturating_mul(each);
        Eager::new(count.saturating_add(self.shared), self.weights, move |call| {
            let one = |(index, own): (usize, &[NDArray])| {
                let (old, states, shared) = (own[0].array()?, &own[2..2 + self.states], &call.inputs[count..]);
                let weight = NDArray::from(match call.targets.get(index) {
                    Some(target) if target.coincides_with(old) => old.clone(),
                    _ => old.copy_to(old.context())?,
                });
                if self.has_master {
                    let master = &own[each - 1];
                    step(&Step { index, weight: master, gradient: &own[1].astype(DType::F32)?, states, shared })?;
                    overwrite(&weight, master.astype(weight.dtype()))?;
                } else {
                    step(&Step { index, weight: &weight, gradient: &own[1], states, shared })?;
                }
                Ok(weight)
            };
            pause(|| call.inputs[..count].chunks(each).enumerate().map(one).collect())
        })
        .keeping_shape()
    }
}

/// What is done to a gradient before a formula sees it.
#[derive(Clone, Copy)]
struct Scaling {
    rescale: f64,
    clip: Option<f64>,
}

/// A bound that MXNet turns off with a negative number.
fn bound(a: &Attributes, key: &str) -> Result<Option<f64>> {
    Ok(a.get(key)?.filter(|&bound| bound >= 0.0))
}

impl Scaling {
    fn read(a: &Attributes) -> Result<Self> {
        Ok(Self { rescale: a.or("rescale_grad", 1.0)?, clip: bound(a, "clip_gradient")?.or(bound(a, "clip_grad")?) })
    }
}

impl Step<'_> {
    fn fused(&self, formula: Formula, [lr, wd]: [f64; 2], scaling: Scaling) -> Result<()> {
        let step = op::OptimizerStep::new(formula, lr).wd(wd).rescale_grad(scaling.rescale).clip_gradient(scaling.clip);
        let arrays = [self.gradient, self.weight].into_iter().chain(self.states).map(NDArray::array);
        Op::from(step.for_gradient(self.gradient.array()?)).invoke(&arrays.collect::<Result<Vec<_>>>()?).map(drop)
    }
}

fn moments(a: &Attributes, epsilon: f64) -> Result<Moments> {
    Ok(Moments { beta1: a.or("beta1", 0.9)?, beta2: a.or("beta2", 0.999)?, epsilon: a.or("epsilon", epsilon)? })
}

/// A number for each weight: the list under `many`, or the one number under `one`.
fn for_each(a: &Attributes, weights: usize, [one, many]: [&str; 2], default: Option<f64>) -> Result<Vec<f64>> {
    let numbers = match (a.get(many)?, default) {
        (Some(numbers), _) => numbers,
        (None, Some(default)) => vec![a.or(one, default)?],
        (None, None) => vec![a.require(one)?],
    };
    ensure!(numbers.len() == weights, "it has {} {many} for {weights} weights", numbers.len());
    Ok(numbers)
}

fn plain_formula(kind: &str, a: &Attributes) -> Result<Option<Formula>> {
    let (momentum, gamma1) = (|| a.or("momentum", 0.0), || a.or("gamma1", 0.95));
    let clip_weights = || bound(a, "clip_weights").map(|bound| bound.unwrap_or(f64::INFINITY));
    Ok(Some(match kind {
        "sgd" => Formula::Sgd { momentum: None },
        "sgd_mom" => Formula::Sgd { momentum: Some(momentum()?) },
        "nag_mom" => Formula::Nag { momentum: momentum()? },
        "signsgd" => Formula::Signum { momentum: None, wd_lh: 0.0 },
        "signum" => Formula::Signum { momentum: Some(momentum()?), wd_lh: a.or("wd_lh", 0.0)? },
        "adam" => Formula::Adam(moments(a, 1e-8)?),
        "sparse_adagrad" => Formula::AdaGrad { eps: a.or("epsilon", 1e-7)? },
        "ftrl" => Formula::Ftrl { lamda1: a.or("lamda1", 0.01)?, beta: a.or("beta", 1.0)? },
        "rmsprop" => {
            Formula::RmsProp { gamma1: gamma1()?, epsilon: a.or("epsilon", 1e-8)?, clip_weights: clip_weights()? }
        }
        "rmspropalex" => {
            let (gamma2, epsilon) = (a.or("gamma2", 0.9)?, a.or("epsilon", 1e-8)?);
            Formula::CenteredRmsProp { gamma1: gamma1()?, gamma2, epsilon, clip_weights: clip_weights()? }
        }
        _ => return Ok(None),
    }))
}

/// Its factor for the gradient is an array, and it does nothing if that is zero or not finite.
fn adamw(a: &Attributes, layout: Layout, scaling: Scaling) -> Result<Eager> {
    let each = |keys, default| for_each(a, layout.weights, keys, default);
    let (lrs, wds, etas) = (each(["lr", "lrs"], None)?, each(["wd", "wds"], Some(0.0))?, each(["eta", "etas"], None)?);
    let formula = Formula::AdamW(moments(a, 1e-8)?);
    Ok(Layout { states: 2, shared: 1, ..layout }.stepping(move |step| {
        let rescale: f64 = step.shared[0].astype(DType::F64)?.to_scalar()?;
        let [lr, decay] = [lrs[step.index], wds[step.index]].map(|rate| rate * etas[step.index]);
        match lr {
            _ if rescale == 0.0 || !rescale.is_finite() => Ok(()),
            0.0 => overwrite(step.weight, step.weight * (1.0 - decay))
                .and_then(|()| step.fused(formula, [0.0; 2], Scaling { rescale, ..scaling })),
            _ => step.fused(formula, [lr, decay / lr], Scaling { rescale, ..scaling }),
        }
    }))
}

/// What makes moving averages that started from zero unbiased after so many steps.
fn corrections(a: &Attributes, moments: Moments, steps: f64) -> Result<[f64; 2]> {
    let corrects = a.or("bias_correction", true)?;
    Ok([moments.beta1, moments.beta2].map(|beta| if corrects { 1.0 / (1.0 - beta.powf(steps)) } else { 1.0 }))
}

fn lamb(a: &Attributes, layout: Layout, scaling: Scaling) -> Result<Eager> {
    let each = |key| for_each(a, layout.weights, [key, key], None);
    let (lrs, wds, moments) = (each("learning_rates")?, each("wds")?, moments(a, 1e-6)?);
    let (lower_bound, upper_bound) =
        (bound(a, "lower_bound")?.unwrap_or(0.0), bound(a, "upper_bound")?.unwrap_or(f64::INFINITY));
    let scales: Vec<_> =
        each("step_count")?.into_iter().map(|steps| corrections(a, moments, steps)).collect::<Result<_>>()?;
    Ok(Layout { states: 2, ..layout }.stepping(move |step| {
        let [mean_scale, variance_scale] = scales[step.index];
        let formula = Formula::Lamb { moments, mean_scale, variance_scale, lower_bound, upper_bound };
        step.fused(formula, [lrs[step.index], wds[step.index]], scaling)
    }))
}

/// The first half of LAMB, which gives the direction and leaves the weight.
fn lamb_direction(a: &Attributes, has_master: bool, Scaling { rescale, clip }: Scaling) -> Result<Eager> {
    let (Moments { beta1, beta2, epsilon }, steps): (_, usize) = (moments(a, 1e-6)?, a.require("t")?);
    let lamb =
        Lamb::default().beta1(beta1).beta2(beta2).epsilon(epsilon).bias_correction(a.or("bias_correction", true)?);
    let lamb = lamb.wd(a.require("wd")?).rescale_grad(rescale).clip_gradient(clip);
    Ok(Eager::giving(4 + usize::from(has_master), move |Call { inputs, .. }| {
        let weight = &inputs[if has_master { 4 } else { 0 }];
        pause(|| {
            lamb.direction(&Update::of([weight, &inputs[1].astype(weight.dtype())?], &inputs[2..4], 0.0, steps as u64))
        })
    }))
}

/// An optimizer of Gluon's, with the rate and the number of steps that the attributes give.
fn of_gluon(
    a: &Attributes,
    layout: Layout,
    update: impl Fn(Update<'_>) -> Result<()> + Send + Sync + 'static,
) -> Result<Eager> {
    let (lr, steps): (f64, usize) = (a.require("lr")?, a.or("t", 1)?);
    Ok(layout.stepping(move |step| update(Update::of([step.weight, step.gradient], step.states, lr, steps as u64))))
}

pub fn find(name: &str, a: &Attributes) -> Result<Option<Eager>> {
    let Some((mut kind, phase)) = name.trim_start_matches('_').split_once("_update") else { return Ok(None) };
    let mut takes = |prefix: &str| kind.strip_prefix(prefix).map(|rest| kind = rest).is_some();
    let (rates_are_arrays, _, has_master) = (takes("preloaded_"), takes("multi_"), takes("mp_"));
    let weights = a.get("num_weights")?.or(a.get("num_tensors")?).unwrap_or(1);
    let (layout, scaling) = (Layout { weights, states: 0, has_master, shared: 0 }, Scaling::read(a)?);
    Ok(Some(match (kind, phase, plain_formula(kind, a)?) {
        (_, _, Some(formula)) if rates_are_arrays => Layout { states: formula.state_count(), shared: 2, ..layout }
            .stepping(move |step| {
                let (lrs, wds) = (numbers(&step.shared[0])?, numbers(&step.shared[1])?);
                ensure!(
                    lrs.len().min(wds.len()) >= weights,
                    "it needs a rate and a decay for each of {weights} weights"
                );
                step.fused(formula, [lrs[step.index], wds[step.index]], scaling)
            }),
        (_, _, Some(formula)) => {
            let (lrs, wds) =
                (for_each(a, weights, ["lr", "lrs"], None)?, for_each(a, weights, ["wd", "wds"], Some(0.0))?);
            let layout = Layout { states: formula.state_count(), ..layout };
            layout.stepping(move |step| step.fused(formula, [lrs[step.index], wds[step.index]], scaling))
        }
        ("adamw", ..) => adamw(a, layout, scaling)?,
        ("lamb", "_phase1", _) => lamb_direction(a, has_master, scaling)?,
        ("lamb", "_phase2", _) => {
            let lamb = Lamb::default().lower_bound(bound(a, "lower_bound")?).upper_bound(bound(a, "upper_bound")?);
            of_gluon(a, Layout { states: 2, ..layout }, move |update| lamb.advance(&update))?
        }
        ("lamb", ..) => lamb(a, layout, scaling)?,
        ("ftml", ..) => {
            let ftml =
                Ftml::default().beta1(a.or("beta1", 0.6)?).beta2(a.or("beta2", 0.999)?).epsilon(a.or("epsilon", 1e-8)?);
            let ftml = ftml.wd(a.or("wd", 0.0)?).rescale_grad(scaling.rescale).clip_gradient(scaling.clip);
            of_gluon(a, Layout { states: 3, ..layout }, move |update| ftml.update(update))?
        }
        ("contrib_group_adagrad", ..) => {
            let adagrad = GroupAdaGrad::default().eps(a.or("epsilon", 1e-5)?);
            let adagrad = adagrad.rescale_grad(scaling.rescale).clip_gradient(scaling.clip);
            of_gluon(a, Layout { states: 1, ..layout }, move |update| adagrad.update(update))?
        }
        _ => return Ok(None),
    }))
}
