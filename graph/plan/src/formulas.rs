//! Finds a GELU, a SiLU or a layer normalisation that a graph spells out in arithmetic, and makes one step of it.

use std::f64::consts::FRAC_1_SQRT_2;

use mxrs_ops::kernel::Silu;
use mxrs_ops::op::{self, Arithmetic, ScalarKind, Unary};
use mxrs_ops::operator::Kernel;
use mxrs_ops::{Op, Result};
use mxrs_storage::DType;

use super::program::{Program, Step, Value};

/// A GELU has two factors and a number, which may be multiplied in any order.
const DEEPEST_PRODUCT: usize = 3;

pub(super) fn name_formulas(program: &mut Program) -> Result<()> {
    let is_telling = |step: &Step| matches!(step.op.downcast(), Some(Unary::Erf | Unary::Sqrt | Unary::Rsqrt));
    if !program.steps.iter().any(is_telling) {
        return Ok(());
    }
    let matcher = Matcher { program, producers: &program.producers() };
    let found: Vec<_> = program.steps.iter().map(|step| matcher.formula(*step.outputs.first()?)).collect();
    for (step, found) in std::mem::take(&mut program.steps).into_iter().zip(found) {
        let Some((op, mut inputs)) = found else {
            program.steps.push(step);
            continue;
        };
        for weight in &mut inputs[1..] {
            if program.specs[*weight].shape().len() != 1 {
                *weight =
                    program.push(&step.origin, op::WithShape([program.specs[*weight].size()].into()), &[*weight])?[0];
            }
        }
        program.steps.push(Step { op, inputs: inputs.into(), ..step });
    }
    program.drop_unread_steps();
    Ok(())
}

/// For a plan on a CPU that needs no gradient.
pub(super) fn name_silus(program: &mut Program) {
    let matcher = Matcher { program, producers: &program.producers() };
    let found: Vec<_> = program.steps.iter().map(|step| matcher.silu(*step.outputs.first()?)).collect();
    if found.iter().any(Option::is_some) {
        for (step, x) in program.steps.iter_mut().zip(found).filter_map(|(step, x)| Some((step, x?))) {
            (step.op, step.inputs) = (Silu.into(), [x][..].into());
        }
        program.drop_unread_steps();
    }
}

/// Files have these numbers in float32.
fn is_about(number: f64, wanted: f64) -> bool {
    (number / wanted - 1.0).abs() < 2e-7
}

struct Matcher<'a> {
    program: &'a Program,
    producers: &'a [Option<usize>],
}

impl Matcher<'_> {
    fn formula(&self, y: Value) -> Option<(Op, Vec<Value>)> {
        let spec = Some(&self.program.specs[y]).filter(|spec| spec.dtype() == DType::F32 && spec.size() > 0)?;
        self.gelu(y).or_else(|| self.layer_norm(y)).filter(|(_, inputs)| self.program.specs[inputs[0]] == *spec)
    }

    fn step(&self, value: Value) -> Option<&Step> {
        Some(&self.program.steps[self.producers[value]?])
    }

    fn unary(&self, value: Value, function: Unary) -> Option<Value> {
        let own = |op: &Op| op.downcast().copied().or_else(|| op.downcast::<op::Activation>()?.unary());
        self.step(value).filter(|step| own(&step.op) == Some(function)).map(|step| step.inputs[0])
    }

    fn binary(&self, value: Value, kind: Arithmetic) -> Option<[Value; 2]> {
        let step =
            self.step(value).filter(|step| step.op.downcast::<op::Binary>().is_some_and(|it| it.kind == kind))?;
        Some([step.inputs[0], step.inputs[1]])
    }

    /// The operands in both orders.
    fn commuted(&self, value: Value, kind: Arithmetic) -> impl Iterator<Item = [Value; 2]> {
        self.binary(value, kind).into_iter().flat_map(|[a, b]| [[a, b], [b, a]])
    }

    /// The value as another times a number, plus one.
    fn affine(&self, value: Value) -> Option<(Value, f64, f64)> {
        let step = self.step(value).filter(|step| step.op.is::<op::Scalar>())?;
        let Kernel::Affine(scale, shift) = self.program.kernel(step)? else { return None };
        Some((step.inputs[0], scale, shift))
    }

    /// Each way to read a value as a number times one factor or two.
    fn products(&self, value: Value, depth: usize) -> Vec<(f64, Vec<Value>)> {
        let mut ways = vec![(1.0, vec![value])];
        if let Some((inner, scale, 0.0)) = self.affine(value).filter(|_| depth > 0) {
            ways.extend(self.products(inner, depth - 1).into_iter().map(|(number, factors)| (number * scale, factors)));
        } else if let Some([a, b]) = self.binary(value, Arithmetic::Mul).filter(|_| depth > 0) {
            let single = |side| Vec::from_iter(self.products(side, depth - 1).into_iter().filter(|it| it.1.len() == 1));
            for (left, right) in single(a).iter().flat_map(|left| single(b).into_iter().map(move |right| (left, right)))
            {
                ways.push((left.0 * right.0, vec![left.1[0], right.1[0]]));
            }
        }
        ways
    }

    fn gelu(&self, y: Value) -> Option<(Op, Vec<Value>)> {
        let is_gate = |number: f64, gate: Value, x: Value| {
            let (erf, scale, shift) = self.affine(gate)?;
            let (source, inner, offset) = self.affine(self.unary(erf, Unary::Erf)?)?;
            let fits = source == x && offset == 0.0 && is_about(inner, FRAC_1_SQRT_2);
            (fits && (scale, shift) == (1.0, 1.0) && is_about(number, 0.5)).then_some(x)
        };
        let x = self.products(y, DEEPEST_PRODUCT).into_iter().find_map(|(number, factors)| {
            let [a, b] = factors[..] else { return None };
            is_gate(number, a, b).or_else(|| is_gate(number, b, a))
        })?;
        Some((op::LeakyRelu::new().act_type(op::LeakyType::Gelu).into(), vec![x]))
    }

    fn silu(&self, y: Value) -> Option<Value> {
        let is_silu = |&[x, gate]: &[Value; 2]| self.unary(gate, Unary::Sigmoid) == Some(x);
        let [x, _] = self.commuted(y, Arithmetic::Mul).find(is_silu)?;
        (self.program.specs[x].dtype() == DType::F32).then_some(x)
    }

    /// What a value is the mean of, along the last axis and with that axis kept.
    fn mean_of_rows(&self, value: Value) -> Option<Value> {
        let step = self.step(value)?;
        step.op.downcast::<op::Reduce>().filter(|reduce| reduce.kind == op::ReduceKind::Mean)?;
        let [own, of] = [value, step.inputs[0]].map(|it| self.program.specs[it].shape().split_last());
        (own? == (&1, of?.1)).then_some(step.inputs[0])
    }

    /// The `x` of `x - mean(x)`.
    fn centred(&self, value: Value) -> Option<Value> {
        let [x, mean] = self.binary(value, Arithmetic::Sub)?;
        self.mean_of_rows(mean).filter(|&of| of == x)
    }

    fn squared(&self, value: Value) -> Option<Value> {
        let is_second_power = |it: &op::Scalar| it.kind == ScalarKind::Power && it.scalar == 2.0;
        let power = self.step(value).filter(|step| step.op.downcast().is_some_and(is_second_power));
        let product = self.binary(value, Arithmetic::Mul).filter(|[a, b]| a == b);
        self.unary(value, Unary::Square).or(power.map(|step| step.inputs[0])).or(product.map(|[a, _]| a))
    }

    /// The `x` and the `eps` of `(x - mean(x)) / sqrt(variance(x) + eps)`.
    fn standardised(&self, value: Value) -> Option<(Value, f64)> {
        let divided = self.binary(value, Arithmetic::Div).map(|operands| (operands, Unary::Sqrt));
        let mut forms = divided.into_iter().chain(self.commuted(value, Arithmetic::Mul).map(|it| (it, Unary::Rsqrt)));
        forms.find_map(|([distance, spread], root)| {
            let (x, (variance, scale, eps)) = (self.centred(distance)?, self.affine(self.unary(spread, root)?)?);
            (scale == 1.0 && eps > 0.0 && self.centred(self.squared(self.mean_of_rows(variance)?)?)? == x)
                .then_some((x, eps))
        })
    }

    fn layer_norm(&self, y: Value) -> Option<(Op, Vec<Value>)> {
        let specs = &self.program.specs;
        let is_row =
            |weight: Value| [specs[weight].shape().last(), specs[y].shape().last()] == [Some(&specs[weight].size()); 2];
        self.commuted(y, Arithmetic::Add).filter(|&[_, beta]| is_row(beta)).find_map(|[scaled, beta]| {
            self.commuted(scaled, Arithmetic::Mul).filter(|&[_, gamma]| is_row(gamma)).find_map(|[plain, gamma]| {
                let (x, eps) = self.standardised(plain)?;
                Some((op::LayerNorm::new().eps(eps).into(), vec![x, gamma, beta]))
            })
        })
    }
}
