//! The samplers of `mx.np.random`. A parameter is a number or an array, and a draw is a function of standard noise, so
//! gradients reach the parameters.

use super::composite::Steps;
use super::prelude::*;
use crate::attributes::Reader;
use crate::op::Distribution;

/// What a parameter may be.
#[derive(Clone, Copy)]
enum Range {
    Any,
    NotNegative,
    Positive,
    Probability,
}

impl Range {
    /// The comparisons that it must pass, and those in words.
    fn limits(self) -> (&'static [(ScalarKind, f64)], &'static str) {
        match self {
            Self::Any => (&[], ""),
            Self::NotNegative => (&[(ScalarKind::GreaterEqual, 0.0)], "must not be negative"),
            Self::Positive => (&[(ScalarKind::Greater, 0.0)], "must be positive"),
            Self::Probability => {
                (&[(ScalarKind::GreaterEqual, 0.0), (ScalarKind::LesserEqual, 1.0)], "must be from 0 to 1")
            }
        }
    }

    fn holds(self, value: f64) -> bool {
        match self {
            Self::Any => true,
            Self::NotNegative => value >= 0.0,
            Self::Positive => value > 0.0,
            Self::Probability => (0.0..=1.0).contains(&value),
        }
    }

    /// `x`, whose work fails if an element is outside.
    fn checked(self, g: &mut Rule<'_>, key: &str, x: Slot) -> Result<Slot> {
        let (limits, words) = self.limits();
        limits.iter().try_fold(x, |x, &(kind, limit)| {
            let passes = g.apply(kind.by(limit), &[x]).and_then(|truth| g.apply(op::BlockGrad::new(), &[truth]))?;
            let check = op::RangeCheck::new(1..=1, "a check gave", format!("since a sampler's {key} {words}"));
            g.apply(check, &[passes]).and_then(|ones| g.mul(x, ones))
        })
    }
}

/// Draws in a shape and a data type, for parameters that broadcast to those.
type Draw = fn(&mut Rule<'_>, &[Slot], &Spec) -> Result<Slot>;

struct Sampler {
    name: &'static str,
    keys: &'static [&'static str],
    ranges: &'static [Range],
    has_dtype: bool,
    draw: Draw,
}

fn noise(g: &mut Rule<'_>, distribution: Distribution, parameters: &[f64], like: &Spec) -> Result<Slot> {
    g.apply(op::Random::new(distribution, parameters, like.shape().to_vec(), like.dtype()), &[])
}

/// Standard exponential noise that is never zero, whose logarithm would be infinite.
fn waits(g: &mut Rule<'_>, like: &Spec) -> Result<Slot> {
    noise(g, Distribution::Exponential, &[1.0], like).and_then(|wait| g.apply(ScalarKind::Maximum.by(1e-30), &[wait]))
}

fn placed(g: &mut Rule<'_>, noise: Slot, [location, scale]: [Slot; 2]) -> Result<Slot> {
    g.mul(noise, scale).and_then(|scaled| g.apply(op::Binary::broadcast(Arithmetic::Add), &[location, scaled]))
}

fn through(g: &mut Rule<'_>, x: Slot, functions: &[Unary]) -> Result<Slot> {
    functions.iter().try_fold(x, |x, &function| g.apply(function, &[x]))
}

fn uniform(g: &mut Rule<'_>, p: &[Slot], like: &Spec) -> Result<Slot> {
    let (shares, width) = (noise(g, Distribution::Uniform, &[0.0, 1.0], like)?, g.sub(p[1], p[0])?);
    placed(g, shares, [p[0], width])
}

fn normal(g: &mut Rule<'_>, p: &[Slot], like: &Spec) -> Result<Slot> {
    noise(g, Distribution::Normal, &[0.0, 1.0], like).and_then(|noise| placed(g, noise, [p[0], p[1]]))
}

fn gamma(g: &mut Rule<'_>, p: &[Slot], like: &Spec) -> Result<Slot> {
    let shapes = g
        .broadcast_to(p[0], like.shape())
        .and_then(|all| g.flattened(all))
        .and_then(|all| g.apply(op::BlockGrad::new(), &[all]))?;
    let ones = g.apply(op::Like::Ones, &[shapes])?;
    let drawn = g.apply(op::Sample::new(Distribution::Gamma).dtype(like.dtype()), &[shapes, ones])?;
    g.reshape(drawn, like.shape().clone()).and_then(|drawn| g.mul(drawn, p[1]))
}

fn below(g: &mut Rule<'_>, probability: Slot, like: &Spec) -> Result<Slot> {
    noise(g, Distribution::Uniform, &[0.0, 1.0], like)
        .and_then(|u| g.apply(op::Binary::broadcast(Arithmetic::Lesser), &[u, probability]))
}

const SAMPLERS: &[Sampler] = {
    use Range::*;
    use Unary::{Exp, Expm1, Log, Negative, Sqrt};
    const fn sampler(
        name: &'static str,
        keys: &'static [&'static str],
        ranges: &'static [Range],
        has_dtype: bool,
        draw: Draw,
    ) -> Sampler {
        Sampler { name, keys, ranges, has_dtype, draw }
    }
    &[
        sampler("_npi_uniform", &["low", "high"], &[Any, Any], true, uniform),
        sampler("_npi_uniform_n", &["low", "high"], &[Any, Any], true, uniform),
        sampler("_npi_normal", &["loc", "scale"], &[Any, NotNegative], true, normal),
        sampler("_npi_normal_n", &["loc", "scale"], &[Any, NotNegative], true, normal),
        sampler("_npi_gamma", &["shape", "scale"], &[Positive, Positive], true, gamma),
        sampler("_npi_gumbel", &["loc", "scale"], &[Any, NotNegative], false, |g, p, like| {
            waits(g, like).and_then(|it| through(g, it, &[Log, Negative])).and_then(|it| placed(g, it, [p[0], p[1]]))
        }),
        sampler("_npi_logistic", &["loc", "scale"], &[Any, NotNegative], false, |g, p, like| {
            waits(g, like).and_then(|it| through(g, it, &[Expm1, Log])).and_then(|it| placed(g, it, [p[0], p[1]]))
        }),
        sampler("_npi_exponential", &["scale"], &[NotNegative], false, |g, p, like| {
            waits(g, like).and_then(|it| g.mul(it, p[0]))
        }),
        sampler("_npi_rayleigh", &["scale"], &[NotNegative], false, |g, p, like| {
            waits(g, like)
                .and_then(|it| g.scale(it, 2.0))
                .and_then(|it| through(g, it, &[Sqrt]))
                .and_then(|it| g.mul(it, p[0]))
        }),
        sampler("_npi_weibull", &["a"], &[Positive], false, |g, p, like| {
            waits(g, like)
                .and_then(|it| through(g, it, &[Log]))
                .and_then(|it| g.div(it, p[0]))
                .and_then(|it| through(g, it, &[Exp]))
        }),
        sampler("_npi_pareto", &["a"], &[Positive], false, |g, p, like| {
            waits(g, like).and_then(|it| g.div(it, p[0])).and_then(|it| through(g, it, &[Expm1]))
        }),
        sampler("_npi_powerd", &["a"], &[Positive], false, |g, p, like| {
            waits(g, like).and_then(|it| g.div(it, p[0])).and_then(|it| through(g, it, &[Negative, Exp]))
        }),
    ]
};

const BY_PROBABILITY: Sampler = Sampler {
    name: "_npi_bernoulli",
    keys: &["prob"],
    ranges: &[Range::Probability],
    has_dtype: true,
    draw: |g, p, like| below(g, p[0], like),
};
const BY_LOGIT: Sampler = Sampler {
    keys: &["logit"],
    ranges: &[Range::Any],
    draw: |g, p, like| g.apply(Unary::Sigmoid, p).and_then(|probability| below(g, probability, like)),
    ..BY_PROBABILITY
};

impl Sampler {
    fn read(&'static self, a: &mut Reader<'_, '_>) -> Result<Steps> {
        let numbers: Vec<Option<f64>> = self.keys.iter().map(|key| a.get(key)).collect::<Result<_>>()?;
        for ((key, range), number) in self.keys.iter().zip(self.ranges).zip(&numbers) {
            ensure!(number.is_none_or(|number| range.holds(number)), "its {key} {}", range.limits().1);
        }
        let size = a.get::<Vec<usize>>("size")?;
        a.get::<String>("ctx")?;
        let dtype = if self.has_dtype { a.or("dtype", DType::F32)? } else { DType::F32 };
        steps(move |g| {
            let shapes = g.inputs().iter().try_fold(Shape::from([]), |all, input| common_shape(&all, input.shape()))?;
            let shape: Shape = match &size {
                // These put their size before the parameters' shape.
                Some(size) if self.name.ends_with("_n") => [&size[..], &shapes].concat().into(),
                Some(size) => size[..].into(),
                None => shapes.clone(),
            };
            ensure!(
                common_shape(&shapes, &shape)? == shape,
                "its parameters of shape {shapes} do not fit size {shape}"
            );
            let like = Spec::new(shape, if dtype == DType::F64 { dtype } else { DType::F32 })?;
            let drawn = match (self.name, &numbers[..]) {
                ("_npi_uniform", &[Some(low), Some(high)]) if low <= high && dtype.is_float() => {
                    return noise(g, Distribution::Uniform, &[low, high], &Spec::new(like.shape(), dtype)?);
                }
                ("_npi_normal", &[Some(mean), Some(deviation)]) => {
                    noise(g, Distribution::Normal, &[mean, deviation], &like)?
                }
                _ => self
                    .parameters(g, &numbers, like.dtype())
                    .and_then(|parameters| (self.draw)(g, &parameters, &like))?,
            };
            g.as_type(drawn, dtype)
        })
    }

    fn parameters(&self, g: &mut Rule<'_>, numbers: &[Option<f64>], dtype: DType) -> Result<Vec<Slot>> {
        let mut inputs = (0..).map(Input);
        let parameter =
            |((number, key), range): ((&Option<f64>, &&str), &Range)| match number.ok_or_else(|| inputs.next()) {
                Ok(number) => g.filled(&[], number, dtype),
                Err(input) => g.as_type(input.unwrap_or(Input(0)), dtype).and_then(|x| range.checked(g, key, x)),
            };
        numbers.iter().zip(self.keys).zip(self.ranges).map(parameter).collect()
    }
}

/// Positions among `count`, with chances in proportion to `weights` if there are any.
fn choose(g: &mut Rule<'_>, count: usize, weights: Option<Slot>, shape: &Shape, replaces: bool) -> Result<Slot> {
    let wanted = shape.size();
    ensure!(weights.is_none_or(|it| g.shape(it) == [count]), "it needs one probability for each of {count} choices");
    ensure!(if replaces { count > 0 || wanted == 0 } else { wanted <= count }, "it cannot draw {wanted} of {count}");
    let drawn = match weights {
        _ if wanted == 0 => g.filled(&[0], 0.0, DType::I64)?,
        None if replaces => g.apply(op::RandomInt::new(0, count as isize, vec![wanted]).dtype(DType::I64), &[])?,
        Some(weights) if replaces => {
            let weights = g.as_type(weights, DType::F64).and_then(|it| g.apply(op::BlockGrad::new(), &[it]))?;
            let shares = g.sum(weights, [0]).and_then(|total| g.div(weights, total))?;
            g.apply(op::SampleMultinomial::new().shape(vec![wanted]), &[shares])?
        }
        // Each waits a time that is shorter the more it weighs, and the first to come are taken.
        _ => {
            let times = waits(g, &Spec::new([count], DType::F64)?)?;
            let times =
                weights.map_or(Ok(times), |it| g.as_type(it, DType::F64).and_then(|weights| g.div(times, weights)))?;
            g.apply(op::Argsort::new().dtype(DType::I64), &[times]).and_then(|order| g.part(order, 0, 0..wanted))?
        }
    };
    g.as_type(drawn, DType::I64).and_then(|drawn| g.reshape(drawn, shape.clone()))
}

/// How often each outcome comes in `trials`. The last has whatever chance the others leave.
fn multinomial(g: &mut Rule<'_>, chances: Slot, trials: usize, size: &[usize]) -> Result<Slot> {
    let [outcomes] = g.shape(chances)[..] else { bail!("its pvals must be a vector") };
    let (shape, runs): (Shape, _) = ([size, &[outcomes]].concat().into(), Shape::from(size).size());
    if shape.size() == 0 || trials == 0 {
        return g.filled(&shape, 0.0, DType::I64);
    }
    let others = g.as_type(chances, DType::F64).and_then(|all| g.part(all, 0, 0..outcomes - 1))?;
    let rest = g.sum(others, [0]).and_then(|sum| g.apply(ScalarKind::RMinus.by(1.0), &[sum]))?;
    let rest = g.apply(ScalarKind::Maximum.by(0.0), &[rest])?;
    let drawn =
        g.joined(&[others, rest], 0).and_then(|all| choose(g, outcomes, Some(all), &[runs, trials].into(), true))?;
    let marks = g.apply(op::OneHot::new(outcomes).dtype(DType::I64), &[drawn])?;
    g.sum(marks, [1]).and_then(|counts| g.reshape(counts, shape))
}

pub(super) fn register(registry: &mut Registry) {
    for sampler in SAMPLERS {
        registry.compose(&[sampler.name], Form::Draws(sampler.keys), move |a| sampler.read(a));
    }
    let count = |a: &mut Reader<'_, '_>| Ok(usize::from(a.get::<f64>("prob")?.or(a.get("logit")?).is_none()));
    registry.compose(&["_npi_bernoulli"], Form::Counted { count, is_random: true }, |a| {
        if a.or("is_logit", false)? { BY_LOGIT.read(a) } else { BY_PROBABILITY.read(a) }
    });
    let count = |a: &mut Reader<'_, '_>| {
        Ok(usize::from(a.get::<usize>("a")?.is_none()) + usize::from(a.or("weighted", false)?))
    };
    registry.compose(&["_npi_choice"], Form::Counted { count, is_random: true }, |a| {
        let (count, size) = (a.get::<usize>("a")?, a.get::<Vec<usize>>("size")?.unwrap_or_default());
        a.get::<String>("ctx")?;
        let (replaces, is_weighted) = (a.or("replace", true)?, a.or("weighted", false)?);
        steps(move |g| {
            let Some(count) = count.or_else(|| g.shape(Input(0)).first().copied()) else {
                bail!("it cannot choose from a scalar")
            };
            choose(g, count, is_weighted.then(|| Input(g.inputs().len() - 1)), &size[..].into(), replaces)
        })
    });
    let count = |a: &mut Reader<'_, '_>| Ok(usize::from(a.get::<Vec<f64>>("pvals")?.is_none()));
    registry.compose(&["_npi_multinomial"], Form::Counted { count, is_random: true }, |a| {
        let (trials, chances) = (a.require("n")?, a.get::<Vec<f64>>("pvals")?);
        let size = a.get::<Vec<usize>>("size")?.unwrap_or_default();
        let others: f64 = chances.iter().flatten().rev().skip(1).sum();
        ensure!(others <= 1.0 + 1e-12, "its pvals add up to more than 1");
        steps(move |g| {
            let mut each = vec![g.filled(&[0], 0.0, DType::F64)?];
            for &chance in chances.iter().flatten() {
                each.push(g.filled(&[1], chance, DType::F64)?);
            }
            let chances = if chances.is_some() { g.joined(&each, 0)? } else { Input(0) };
            multinomial(g, chances, trials, &size)
        })
    });
    registry.order("_npi_bernoulli", "prob logit size ctx dtype is_logit");
    registry.order("_npi_choice", "a size ctx replace weighted");
    registry.order("_npi_multinomial", "n pvals size");
}
