//! The gamma distribution, Poisson's, and the mixtures of the two.
//!
//! Their methods try until a draw is accepted. Here a fixed number of tries are drawn side by side, and the first that
//! is accepted counts. All of them fail less than once in a billion draws.

use std::f64::consts::TAU;

use mxrs_ops::op::Distribution;

use super::prelude::*;

const GAMMA_TRIES: i64 = 8;
const POISSON_TRIES: i64 = 18;
/// From this mean on, Hörmann's method holds.
const LARGE_MEAN: f64 = 10.0;
/// Below it, a count is less than this.
const COUNTS: usize = 48;

/// The parameters are float64, in MXNet's order, and broadcast to `shape`.
pub(super) fn by_rejection<'g>(
    distribution: Distribution,
    parameters: &[Value<'g>],
    shape: Value<'g>,
) -> Result<Value<'g>> {
    Ok(match (distribution, parameters) {
        (Distribution::Gamma, &[alpha, scale]) => gamma(alpha, shape) * scale,
        (Distribution::Poisson, &[mean]) => poisson(mean, shape),
        (Distribution::NegativeBinomial, &[failures, p]) => {
            poisson(gamma(failures, shape) * (p.number(1.0) - p) / p, shape)
        }
        (Distribution::GeneralizedNegativeBinomial, &[mean, alpha]) => {
            let (is_spread, one) = (alpha.is("Greater", 0.0), alpha.number(1.0));
            let alpha = is_spread.choose(alpha, one);
            poisson(is_spread.choose(gamma(one / alpha, shape) * alpha, one) * mean, shape)
        }
        _ => bail!(""),
    })
}

/// `tries` along a first axis.
fn draws<'g>(op: &'static str, tries: i64, shape: Value<'g>) -> Value<'g> {
    shape.graph.numbers(&[0.0], &[], DType::F64).expand(Value::concat(&[shape.graph.ints(&[tries]), shape], 0)).map(op)
}

fn first_accepted<'g>(candidates: Value<'g>, are_accepted: Value<'g>) -> Value<'g> {
    let first = are_accepted.cast(DType::I32).map("ArgMax").set("axis", 0i64).typed(DType::I64);
    candidates.op("GatherElements", &[first]).set("axis", 0i64).squeeze(0)
}

/// By Marsaglia and Tsang's method, with a scale of one.
fn gamma<'g>(alpha: Value<'g>, shape: Value<'g>) -> Value<'g> {
    let is_small = alpha.is("Less", 1.0);
    let d = is_small.choose(alpha + 1.0, alpha) - 1.0 / 3.0;
    let x = draws("RandomNormalLike", GAMMA_TRIES, shape);
    let root = x / (d * 9.0).map("Sqrt") + 1.0;
    let cube = root * root * root;
    // The logarithm of a cube that is negative is no number, and so is not accepted.
    let bound = x * x * 0.5 + d * (cube.map("Log") - cube + 1.0);
    let drawn = first_accepted(d * cube, draws("RandomUniformLike", GAMMA_TRIES, shape).map("Log").is("Less", bound));
    let shrinking = (draws("RandomUniformLike", 1, shape).squeeze(0).map("Log") / alpha).map("Exp");
    is_small.choose(drawn * shrinking, drawn)
}

fn poisson<'g>(mean: Value<'g>, shape: Value<'g>) -> Value<'g> {
    let mean = mean.expand(shape);
    let (small, large) = (mean.clip(f64::MIN_POSITIVE, LARGE_MEAN), mean.binary("Max", LARGE_MEAN));
    mean.is("Less", LARGE_MEAN).choose(by_inversion(small, shape), by_transformed_rejection(large, shape))
}

/// Counts the partial sums of the probabilities that lie below a uniform draw.
fn by_inversion<'g>(mean: Value<'g>, shape: Value<'g>) -> Value<'g> {
    let table = |entry: &dyn Fn(usize) -> f64| {
        mean.graph.numbers(&Vec::from_iter((0..COUNTS).map(entry)), &[COUNTS as i64], DType::F64)
    };
    let (counts, log_factorials) = (table(&|k| k as f64), table(&|k| (1..=k).map(|it| (it as f64).ln()).sum()));
    let mean = mean.unsqueeze([-1]);
    let sums = (counts * mean.map("Log") - mean - log_factorials)
        .map("Exp")
        .op("CumSum", &[mean.graph.ints(&[-1]).squeeze(0)]);
    let drawn = draws("RandomUniformLike", 1, shape).squeeze(0).unsqueeze([-1]);
    sums.is("Less", drawn).cast(DType::F64).reduce("ReduceSum", [-1]).squeeze(-1)
}

/// Hörmann's method.
fn by_transformed_rejection<'g>(mean: Value<'g>, shape: Value<'g>) -> Value<'g> {
    let b = mean.map("Sqrt") * 2.53 + 0.931;
    let (a, height) = (b * 0.02483 - 0.059, b.number(1.1328) / (b - 3.4) + 1.1239);
    let (u, v) =
        (draws("RandomUniformLike", POISSON_TRIES, shape) - 0.5, draws("RandomUniformLike", POISSON_TRIES, shape));
    let margin = u.number(0.5) - u.map("Abs");
    let count = ((a * 2.0 / margin + b) * u + mean + 0.43).map("Floor");
    // By Stirling's series. A negative count gives no number, and so is not accepted.
    let next = count + 1.0;
    let series = (next.number(1.0 / 12.0) - next.number(1.0 / 360.0) / (next * next)) / next;
    let log_factorial = (next - 0.5) * next.map("Log") - next + series + 0.5 * TAU.ln();
    let bound = count * mean.map("Log") - mean - log_factorial;
    first_accepted(count, (v * height / (a / (margin * margin) + b)).map("Log").is("LessOrEqual", bound))
}
