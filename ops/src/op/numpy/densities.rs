//! The densities of distributions. The samples have the parameters' axes, and then any others.

use super::prelude::*;

/// The logarithm of a density, from the samples and the parameters.
type Logarithm = fn(&mut Rule<'_>, Slot, &[Slot]) -> Result<Slot>;

/// Each with its number of parameters.
const DENSITIES: [([&str; 2], usize, Logarithm); 7] = [
    (["_random_pdf_uniform", "random_pdf_uniform"], 2, uniform),
    (["_random_pdf_normal", "random_pdf_normal"], 2, normal),
    (["_random_pdf_gamma", "random_pdf_gamma"], 2, gamma),
    (["_random_pdf_exponential", "random_pdf_exponential"], 1, exponential),
    (["_random_pdf_poisson", "random_pdf_poisson"], 1, poisson),
    (["_random_pdf_negative_binomial", "random_pdf_negative_binomial"], 2, negative_binomial),
    (["_random_pdf_generalized_negative_binomial", "random_pdf_generalized_negative_binomial"], 2, by_dispersion),
];

/// `factor * log(x)`, which is zero where both are.
fn times_log(g: &mut Rule<'_>, factor: Slot, x: Slot) -> Result<Slot> {
    let are_zero =
        g.binary(Arithmetic::LogicalOr, factor, x).and_then(|either| g.apply(Unary::LogicalNot, &[either]))?;
    g.add(x, are_zero).and_then(|x| g.apply(Unary::Log, &[x])).and_then(|log| g.mul(factor, log))
}

fn total(g: &mut Rule<'_>, added: &[Slot], taken: &[Slot]) -> Result<Slot> {
    let sum = added[1..].iter().try_fold(added[0], |sum, &term| g.add(sum, term))?;
    taken.iter().try_fold(sum, |sum, &term| g.sub(sum, term))
}

fn log_factorial(g: &mut Rule<'_>, x: Slot) -> Result<Slot> {
    g.chain(x, &[ScalarKind::Plus.by(1.0).into(), Unary::Gammaln.into()])
}

fn less_one(g: &mut Rule<'_>, x: Slot) -> Result<Slot> {
    g.apply(ScalarKind::Minus.by(1.0), &[x])
}

/// No chance at all, unless the condition holds.
fn only_where(g: &mut Rule<'_>, is_outside: Slot, log: Slot) -> Result<Slot> {
    g.apply(Unary::LogicalNot, &[is_outside]).and_then(|is_inside| g.or_else(is_inside, log, f64::NEG_INFINITY))
}

fn from_zero_up(g: &mut Rule<'_>, x: Slot, log: Slot) -> Result<Slot> {
    g.apply(ScalarKind::Lesser.by(0.0), &[x]).and_then(|is_negative| only_where(g, is_negative, log))
}

fn uniform(g: &mut Rule<'_>, x: Slot, ends: &[Slot]) -> Result<Slot> {
    let log = g.sub(ends[1], ends[0]).and_then(|width| g.chain(width, &[Unary::Log.into(), Unary::Negative.into()]))?;
    let (below, above) = (g.binary(Arithmetic::Lesser, x, ends[0])?, g.binary(Arithmetic::Greater, x, ends[1])?);
    g.add(below, above).and_then(|is_outside| only_where(g, is_outside, log))
}

fn normal(g: &mut Rule<'_>, x: Slot, parameters: &[Slot]) -> Result<Slot> {
    let distance = g.sub(x, parameters[0]).and_then(|distance| g.div(distance, parameters[1]))?;
    let exponent = g.chain(distance, &[Unary::Square.into(), ScalarKind::Mul.by(-0.5).into()])?;
    let area = g.chain(parameters[1], &[ScalarKind::Mul.by(std::f64::consts::TAU.sqrt()).into(), Unary::Log.into()])?;
    g.sub(exponent, area)
}

/// As in MXNet, the second parameter is a rate, though its sampler's is a scale.
fn gamma(g: &mut Rule<'_>, x: Slot, parameters: &[Slot]) -> Result<Slot> {
    let (shape, rate) = (parameters[0], parameters[1]);
    let added = [times_log(g, shape, rate)?, less_one(g, shape).and_then(|power| times_log(g, power, x))?];
    let taken = [g.mul(rate, x)?, g.apply(Unary::Gammaln, &[shape])?];
    total(g, &added, &taken).and_then(|log| from_zero_up(g, x, log))
}

fn exponential(g: &mut Rule<'_>, x: Slot, rate: &[Slot]) -> Result<Slot> {
    let (start, decay) = (g.apply(Unary::Log, rate)?, g.mul(rate[0], x)?);
    g.sub(start, decay).and_then(|log| from_zero_up(g, x, log))
}

fn poisson(g: &mut Rule<'_>, x: Slot, mean: &[Slot]) -> Result<Slot> {
    let (power, factorial) = (times_log(g, x, mean[0])?, log_factorial(g, x)?);
    total(g, &[power], &[factorial, mean[0]]).and_then(|log| from_zero_up(g, x, log))
}

fn negative_binomial(g: &mut Rule<'_>, x: Slot, parameters: &[Slot]) -> Result<Slot> {
    let (limit, chance) = (parameters[0], parameters[1]);
    let (trials, rest) = (g.add(x, limit)?, g.apply(ScalarKind::RMinus.by(1.0), &[chance])?);
    let added = [g.apply(Unary::Gammaln, &[trials])?, times_log(g, limit, chance)?, times_log(g, x, rest)?];
    let taken = [log_factorial(g, x)?, g.apply(Unary::Gammaln, &[limit])?];
    total(g, &added, &taken).and_then(|log| from_zero_up(g, x, log))
}

/// The negative binomial, from its mean and its dispersion.
fn by_dispersion(g: &mut Rule<'_>, x: Slot, parameters: &[Slot]) -> Result<Slot> {
    let (limit, spread) = (g.apply(Unary::Reciprocal, &parameters[1..])?, g.mul(parameters[0], parameters[1])?);
    let chance = g.chain(spread, &[ScalarKind::Plus.by(1.0).into(), Unary::Reciprocal.into()])?;
    negative_binomial(g, x, &[limit, chance])
}

/// Each parameter with axes of length one in the place of the samples' own. The last `kept` axes are both's.
fn aligned(g: &mut Rule<'_>, kept: usize) -> Result<Vec<Slot>> {
    same_float(g.inputs())?;
    same_shape(&g.inputs()[1..])?;
    let (samples, own) = (g.shape(Input(0)), g.shape(Input(1)));
    let (first, last) = own.split_at(own.len().saturating_sub(kept));
    let fits = own.len() >= kept && samples.len() >= own.len() && samples.starts_with(first) && samples.ends_with(last);
    ensure!(fits, "samples of shape {samples} do not fit parameters of shape {own}");
    let shape = Shape::from([first, &vec![1; samples.len() - own.len()], last].concat());
    (1..g.inputs().len()).map(|input| g.reshape(Input(input), shape.clone())).collect()
}

fn dirichlet(g: &mut Rule<'_>) -> Result<Slot> {
    let (alpha, shape) = (aligned(g, 1)?[0], g.shape(Input(0)));
    let last = shape.len() - 1;
    let powers = less_one(g, alpha).and_then(|powers| times_log(g, powers, Input(0)))?;
    let terms = g.apply(Unary::Gammaln, &[alpha]).and_then(|each| g.sub(powers, each))?;
    let whole = g.sum(alpha, [last]).and_then(|sum| g.apply(Unary::Gammaln, &[sum]))?;
    let log = g.sum(terms, [last]).and_then(|sum| g.add(sum, whole))?;
    g.reshape(log, without_axes(&shape, |axis| axis == last))
}

pub(super) fn register(registry: &mut Registry) {
    let finish = |g: &mut Rule<'_>, log: Slot, is_log: bool| if is_log { Ok(log) } else { g.apply(Unary::Exp, &[log]) };
    for (names, parameters, logarithm) in DENSITIES {
        registry.compose(&names, Form::Takes(1 + parameters), move |a| {
            let is_log = a.or("is_log", false)?;
            steps(move |g| {
                aligned(g, 0).and_then(|all| logarithm(g, Input(0), &all)).and_then(|log| finish(g, log, is_log))
            })
        });
    }
    registry.compose(&["_random_pdf_dirichlet", "random_pdf_dirichlet"], Form::Takes(2), move |a| {
        let is_log = a.or("is_log", false)?;
        steps(move |g| dirichlet(g).and_then(|log| finish(g, log, is_log)))
    });
}
