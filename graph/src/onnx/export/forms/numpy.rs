//! Those of MXNet 2.0's operators that ONNX has itself, or whose steps change with the batch size.
//!
//! The others are translated through their steps.

use std::collections::BTreeSet;

use mxrs_ops::op::NumpyFunction;
use mxrs_ops::operator::Attribute;

use super::prelude::*;
use super::shape::pads;

pub(super) fn add(forms: &mut Forms) {
    forms.add(numpy);
}

fn numpy<'g>(n: &Node<'_, 'g>, op: &op::Composite) -> Result<Value<'g>> {
    let Some(function) = op.function() else {
        ensure!(n.op.properties().is_reshape, "");
        return n.fit(n.data());
    };
    match *function {
        NumpyFunction::Mish if n.data().dtype.is_float() => Ok(n.data().map("Mish")),
        NumpyFunction::LogSigmoid => Ok(n.data().wide().map("Neg").map("Softplus").map("Neg")),
        NumpyFunction::MaskedSoftmax { axis, temperature, log } => {
            let (function, masked) = if log { ("LogSoftmax", f64::NEG_INFINITY) } else { ("Softmax", 0.0) };
            let (x, mask) =
                (temperature.map_or(n.data().wide(), |temperature| n.data().wide() / temperature), n.inputs[1]);
            Ok(mask.choose(mask.choose(x, f64::NEG_INFINITY).map(function).set("axis", n.axis(axis)), masked))
        }
        NumpyFunction::BroadcastTo => Ok(n.data().expand(n.output_shape()?)),
        NumpyFunction::FullLike(value) => Ok(number(n, value).expand(n.output_shape()?)),
        NumpyFunction::Where { then, otherwise } => {
            let operand =
                |given: Option<f64>, input| given.map_or_else(|| promoted(n, input), |value| number(n, value));
            Ok(n.data().choose(operand(then, 1), operand(otherwise, n.inputs.len() - 1)))
        }
        NumpyFunction::Triangle { upper, k } => {
            let x = if n.rank(0) == 1 { n.data().expand(n.output_shape()?) } else { n.data() };
            Ok(x.wide().op("Trilu", &[n.graph.ints(&[k as i64]).squeeze(0)]).set("upper", upper))
        }
        NumpyFunction::Pad { ref widths, mode, value } if n.rank(0) > 0 => {
            Ok(n.data().wide().op("Pad", &[pads(n, widths), n.scalar(value)]).set("mode", mode.write().as_str()))
        }
        NumpyFunction::Matmul => Ok(promoted(n, 0).op("MatMul", &[promoted(n, 1)])),
        NumpyFunction::Dot => match (n.rank(0), n.rank(1)) {
            (0, _) | (_, 0) => Ok(promoted(n, 0) * promoted(n, 1)),
            (_, 1 | 2) => Ok(promoted(n, 0).op("MatMul", &[promoted(n, 1)])),
            _ => tensordot(n, &[-1], &[-2]),
        },
        NumpyFunction::Tensordot([ref left, ref right]) => tensordot(n, left, right),
        NumpyFunction::Einsum(ref subscripts) => einsum(n, subscripts),
        _ => bail!(""),
    }
}

/// An input in the output's data type.
fn promoted<'g>(n: &Node<'_, 'g>, input: usize) -> Value<'g> {
    n.inputs[input].cast(n.output().dtype).wide()
}

fn number<'g>(n: &Node<'_, 'g>, value: f64) -> Value<'g> {
    n.graph.numbers(&[value], &[], n.output().dtype).wide()
}

fn tensordot<'g>(n: &Node<'_, 'g>, left: &[isize], right: &[isize]) -> Result<Value<'g>> {
    ensure!(n.rank(0) + n.rank(1) <= 26, "with more axes than there are letters");
    let first: Vec<_> = ('a'..='z').take(n.shape(0).len()).collect();
    let mut second: Vec<_> = ('a'..='z').skip(first.len()).take(n.shape(1).len()).collect();
    for (left, right) in left.iter().zip(right) {
        second[right.rem_euclid(n.rank(1) as isize) as usize] = first[left.rem_euclid(n.rank(0) as isize) as usize];
    }
    let kept = first.iter().chain(&second).filter(|letter| first.contains(letter) != second.contains(letter));
    einsum(n, &format!("{},{}->{}", String::from_iter(&first), String::from_iter(&second), String::from_iter(kept)))
}

/// ONNX takes only small letters. The new ones keep the order, from which an output that is left out follows.
fn einsum<'g>(n: &Node<'_, 'g>, subscripts: &str) -> Result<Value<'g>> {
    let letters: BTreeSet<_> = subscripts.chars().filter(char::is_ascii_alphabetic).collect();
    ensure!(letters.len() <= 26 && (0..n.inputs.len()).all(|input| n.rank(input) > 0), "with these subscripts");
    let renamed = |old: char| letters.iter().zip('a'..='z').find(|(letter, _)| **letter == old).map_or(old, |it| it.1);
    // It also wants every `...` to stand for as many axes.
    let terms: Vec<_> = subscripts.split(['-', ',']).take(n.inputs.len()).collect();
    let dots = |input: usize| Some((terms[input].find('.')? as i64, n.rank(input) + 3 - terms[input].len() as i64));
    let most = (0..terms.len()).filter_map(dots).map(|(_, count)| count).max().unwrap_or(0);
    let added = |input| dots(input).map_or(0..0, |(at, count)| at..at + most - count);
    let operands: Vec<_> = (0..terms.len()).map(|input| promoted(n, input).unsqueeze(added(input))).collect();
    Ok(operands[0]
        .op("Einsum", &operands[1..])
        .set("equation", subscripts.chars().map(renamed).collect::<String>().as_str()))
}
