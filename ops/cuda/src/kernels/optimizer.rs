//! Optimizer steps, with the formulas of `cpu/optimizer`.

use mxrs_base::optimizer::{Formula, Moments, Rates};
use mxrs_storage::DType;

use crate::{Map, Tensor, Total, Work};

/// The three forms of the gradient, of which each formula uses one.
const GRADIENTS: &str = "const T clipped = within(grad * rescale, -clip, clip), decayed = clipped + wd * w;
    const T bounded = within(grad * rescale + wd * w, -clip, clip);";
const MOMENTS: &str = "mean = beta1 * mean + rest1 * g; variance = beta2 * variance + rest2 * g * g;";
const LAMB_DIRECTION: &str = "mean_scale * (beta1 * mean + rest1 * clipped)
    / (sqrt(variance_scale * (beta2 * variance + rest2 * clipped * clipped)) + epsilon) + wd * w";

/// A formula in C++.
struct Code {
    states: &'static [&'static str],
    numbers: Vec<(&'static str, f64)>,
    text: String,
}

fn code<const N: usize>(states: &'static [&'static str], numbers: [(&'static str, f64); N], text: &str) -> Code {
    Code { states, numbers: numbers.into(), text: text.into() }
}

/// `gradient` is the form that the moments follow, and `change` what the weight then loses for each unit of the rate.
fn with_moments<const N: usize>(
    moments: Moments,
    more: [(&'static str, f64); N],
    gradient: &str,
    change: &str,
) -> Code {
    let Moments { beta1, beta2, epsilon } = moments;
    let own =
        [("beta1", beta1), ("rest1", 1.0 - beta1), ("beta2", beta2), ("rest2", 1.0 - beta2), ("epsilon", epsilon)];
    let text = format!("const T g = {gradient}; {MOMENTS} w -= lr * ({change});");
    Code { states: &["mean", "variance"], numbers: [&own[..], &more].concat(), text }
}

fn code_of(formula: Formula) -> Code {
    match formula {
        Formula::Sgd { momentum: None } | Formula::Lars { momentum: None, .. } => code(&[], [], "w -= lr * decayed;"),
        Formula::Sgd { momentum: Some(momentum) } | Formula::Lars { momentum: Some(momentum), .. } => code(
            &["velocity"],
            [("momentum", momentum)],
            "velocity = momentum * velocity - lr * decayed; w += velocity;",
        ),
        Formula::Nag { momentum } => code(
            &["velocity"],
            [("momentum", momentum)],
            "const T carried = momentum * velocity;
            w = w + momentum * (carried - lr * decayed) - lr * decayed;
            velocity = carried - lr * (clipped + wd * w);",
        ),
        Formula::Signum { momentum: None, wd_lh } => {
            code(&[], [("wd_lh", wd_lh)], "w = (1 - lr * (wd + wd_lh)) * w - lr * sign(grad * rescale);")
        }
        Formula::Signum { momentum: Some(momentum), wd_lh } => code(
            &["velocity"],
            [("kept", momentum), ("rest", 1.0 - momentum), ("wd_lh", wd_lh)],
            "velocity = kept * velocity - rest * decayed; w = (1 - lr * wd_lh) * w + lr * sign(velocity);",
        ),
        Formula::AdaGrad { eps } => code(
            &["history"],
            [("eps", eps)],
            "history += clipped * clipped; w -= lr * (clipped / sqrt(history + eps) + wd * w);",
        ),
        Formula::AdaDelta { rho, epsilon } => code(
            &["of_grads", "of_deltas"],
            [("kept", rho), ("rest", 1.0 - rho), ("epsilon", epsilon)],
            "of_grads = kept * of_grads + rest * clipped * clipped;
            const T delta = sqrt((of_deltas + epsilon) / (of_grads + epsilon)) * clipped;
            of_deltas = kept * of_deltas + rest * delta * delta;
            w -= lr * (delta + wd * w);",
        ),
        Formula::RmsProp { gamma1, epsilon, clip_weights } => code(
            &["square"],
            [("kept", gamma1), ("rest", 1.0 - gamma1), ("epsilon", epsilon), ("bound", clip_weights)],
            "square = kept * square + rest * bounded * bounded;
            w = within(w - lr * bounded / sqrt(square + epsilon), -bound, bound);",
        ),
        Formula::CenteredRmsProp { gamma1, gamma2, epsilon, clip_weights } => code(
            &["square", "mean", "delta"],
            [
                ("kept", gamma1),
                ("rest", 1.0 - gamma1),
                ("gamma2", gamma2),
                ("epsilon", epsilon),
                ("bound", clip_weights),
            ],
            "square = kept * square + rest * bounded * bounded;
            mean = kept * mean + rest * bounded;
            delta = gamma2 * delta - lr * bounded / sqrt(at_least(square - mean * mean, T(0)) + epsilon);
            w = within(w + delta, -bound, bound);",
        ),
        Formula::Ftrl { lamda1, beta } => code(
            &["z", "history"],
            [("lamda1", lamda1), ("beta", beta)],
            "if (lr != 0) {
              const T root_before = sqrt(history);
              history += clipped * clipped;
              z = z + clipped - (sqrt(history) - root_before) * w / lr;
              w = fabs(z) <= lamda1 ? T(0) : (sign(z) * lamda1 - z) / ((beta + sqrt(history)) / lr + wd);
            }",
        ),
        Formula::Adam(moments) => with_moments(moments, [], "bounded", "mean / (sqrt(variance) + epsilon)"),
        Formula::AdamW(moments) => with_moments(moments, [], "clipped", "mean / (sqrt(variance) + epsilon) + wd * w"),
        Formula::Adamax { beta1, beta2 } => code(
            &["mean", "peak"],
            [("kept", beta1), ("rest", 1.0 - beta1), ("beta2", beta2)],
            "mean = kept * mean + rest * bounded;
            peak = at_least(fabs(bounded), beta2 * peak);
            if (peak != 0) w -= lr * mean / peak;",
        ),
        Formula::Nadam { moments, grad_scale, mean_scale, variance_scale } => with_moments(
            moments,
            [("grad_scale", grad_scale), ("mean_scale", mean_scale), ("variance_scale", variance_scale)],
            "bounded",
            "(grad_scale * g + mean_scale * mean) / (sqrt(variance_scale * variance) + epsilon)",
        ),
        Formula::Lamb { moments, mean_scale, variance_scale, .. } => with_moments(
            moments,
            [("mean_scale", mean_scale), ("variance_scale", variance_scale)],
            "clipped",
            "mean_scale * mean / (sqrt(variance_scale * variance) + epsilon) + wd * w",
        ),
    }
}

/// Changes a weight and its states, which come after it in `arrays`.
pub fn step(work: &mut Work, formula: Formula, rates: Rates, grad: &Tensor, arrays: &[Tensor]) {
    let Code { states, numbers, text } = code_of(formula);
    let map = |dtype: DType, with_array: fn(Map, &str, &Tensor) -> Map| {
        let map = Map::new(&[grad.size()], dtype).read("grad", &grad.flat());
        let map =
            ["w"].iter().chain(states).zip(arrays).fold(map, |map, (name, array)| with_array(map, name, &array.flat()));
        let shared = [("wd", rates.wd), ("rescale", rates.rescale), ("clip", rates.clip)];
        shared.iter().chain(&numbers).fold(map, |map, &(name, value)| map.number(name, value))
    };
    // Two of them scale the rate by norms of the whole layer. Squares are summed in f64, where they cannot overflow.
    let layerwise = match formula {
        Formula::Lamb { lower_bound, upper_bound, .. } => Some((
            format!("w, [&] {{ {GRADIENTS} return {LAMB_DIRECTION}; }}()"),
            [lower_bound, upper_bound],
            "const T of_weight = within(sqrt(total.first), p, q), of_direction = sqrt(total.second);
            rate = of_weight == 0 || of_direction == 0 ? lr : lr * of_weight / of_direction;",
        )),
        Formula::Lars { eta, eps, .. } => Some((
            "w, grad * rescale".into(),
            [eta, eps],
            "const T of_weight = sqrt(total.first), of_grad = sqrt(total.second);
            rate = of_weight > 0 && of_grad > 0 ? lr * p * of_weight / (of_grad + wd * of_weight + q) : lr;",
        )),
        _ => None,
    };
    let rate = layerwise.map(|(terms, [p, q], code)| {
        let (totals, rate) = (
            map(DType::F64, Map::read).fold(work, &[true], Total::Squares, &terms),
            work.scratch(&[1], grad.computed()),
        );
        let map = Map::new(&[1], DType::F64).totals(&totals).write("rate", &rate);
        map.numbers([("lr", rates.lr), ("wd", rates.wd), ("p", p), ("q", q)]).run(work, code);
        rate
    });
    map(grad.dtype(), Map::update)
        .read_or("lr", rate.as_ref(), rates.lr)
        .run(work, &format!("{GRADIENTS}\n    {text}"));
}
