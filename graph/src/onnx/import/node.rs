//! One ONNX node, as the function that imports it sees it.

use std::collections::BTreeMap;

use mxrs_base::{bail, ensure};
use mxrs_ops::{Error, Result};
use mxrs_storage::DType;

use super::graph::Graph;
use super::model::{Attribute, Body};
use super::tensor::dtype_of;
use super::value::Value;

/// No length in an attribute is greater, so that sums and products of two cannot overflow.
const LONGEST: i64 = i32::MAX as i64;

pub(super) type Attributes<'g> = BTreeMap<&'g str, &'g Attribute>;
/// Imports a graph that is an attribute of the node, on these inputs.
pub(super) type Inline<'a, 'g> = &'a dyn Fn(&'g Body, &[Value<'g>]) -> Result<Vec<Value<'g>>>;

pub(super) struct Node<'a, 'g> {
    pub(super) graph: &'g Graph<'g>,
    pub(super) opset: i64,
    pub(super) inputs: Vec<Option<Value<'g>>>,
    pub(super) attributes: Attributes<'g>,
    /// The names of its outputs, which are empty for those that are left out.
    pub(super) outputs: &'g [String],
    pub(super) inline: Inline<'a, 'g>,
}

pub(super) fn length(value: i64) -> Result<usize> {
    ensure!((0..=LONGEST).contains(&value), "a length must be from 0 to {LONGEST}, not {value}");
    Ok(value as usize)
}

pub(super) fn lengths(values: &[i64]) -> Result<Vec<usize>> {
    values.iter().copied().map(length).collect()
}

pub(super) fn required<T>(name: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::Invalid(format!("it lacks its {name}")))
}

impl<'g> Node<'_, 'g> {
    /// A tensor or a sequence.
    pub(super) fn anything(&self, at: usize) -> Result<Value<'g>> {
        required(&format!("input {at}"), self.inputs.get(at).copied().flatten())
    }

    pub(super) fn input(&self, at: usize) -> Result<Value<'g>> {
        let input = self.anything(at)?;
        ensure!(input.items().is_none(), "its input {at} must be a tensor, and is a sequence");
        Ok(input)
    }

    pub(super) fn optional(&self, at: usize) -> Option<Value<'g>> {
        self.inputs.get(at).copied().flatten()
    }

    pub(super) fn first<const N: usize>(&self) -> Result<[Value<'g>; N]> {
        let inputs: Vec<_> = (0..N).map(|at| self.input(at)).collect::<Result<_>>()?;
        Ok(std::array::from_fn(|at| inputs[at]))
    }

    /// There is at least one.
    pub(super) fn all(&self) -> Result<Vec<Value<'g>>> {
        (0..self.inputs.len().max(1)).map(|at| self.input(at)).collect()
    }

    pub(super) fn gives(&self, output: usize) -> bool {
        self.outputs.get(output).is_some_and(|name| !name.is_empty())
    }

    fn get<T>(&self, name: &str, kind: &str, read: impl Fn(&'g Attribute) -> Option<T>) -> Result<Option<T>> {
        let typed = |&attribute| read(attribute).map_or_else(|| bail!("its {name} must be {kind}"), Ok);
        self.attributes.get(name).map(typed).transpose()
    }

    pub(super) fn optional_int(&self, name: &str) -> Result<Option<i64>> {
        self.get(name, "an integer", |it| if let Attribute::Int(int) = it { Some(*int) } else { None })
    }

    pub(super) fn int(&self, name: &str, default: i64) -> Result<i64> {
        Ok(self.optional_int(name)?.unwrap_or(default))
    }

    pub(super) fn flag(&self, name: &str, default: bool) -> Result<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    /// A number of things, of which there is at least one.
    pub(super) fn count(&self, name: &str, default: impl Into<Option<i64>>) -> Result<usize> {
        let count = length(required(name, self.optional_int(name)?.or(default.into()))?)?;
        ensure!(count > 0, "its {name} must not be zero");
        Ok(count)
    }

    pub(super) fn dtype(&self, name: &str) -> Result<Option<DType>> {
        self.optional_int(name)?.filter(|&code| code != 0).map(dtype_of).transpose()
    }

    pub(super) fn optional_float(&self, name: &str) -> Result<Option<f64>> {
        self.get(name, "a float", |it| if let Attribute::Float(float) = it { Some(f64::from(*float)) } else { None })
    }

    pub(super) fn float(&self, name: &str, default: f32) -> Result<f64> {
        Ok(self.optional_float(name)?.unwrap_or(default.into()))
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<&'g str>> {
        self.get(name, "a string", |it| if let Attribute::Text(text) = it { Some(&text[..]) } else { None })
    }

    /// One of some words, of which the first is the default.
    pub(super) fn word(&self, name: &str, words: &[&'static str]) -> Result<&'static str> {
        let Some(text) = self.text(name)? else { return Ok(words[0]) };
        let found = words.iter().copied().find(|word| *word == text);
        found.map_or_else(|| bail!("its {name} must be one of {}, not {text:?}", words.join(", ")), Ok)
    }

    pub(super) fn ints(&self, name: &str) -> Result<Option<Vec<i64>>> {
        self.get(name, "integers", |it| if let Attribute::Ints(ints) = it { Some(ints.clone()) } else { None })
    }

    pub(super) fn floats(&self, name: &str) -> Result<Option<&'g [f32]>> {
        self.get(name, "floats", |it| if let Attribute::Floats(floats) = it { Some(&floats[..]) } else { None })
    }

    pub(super) fn texts(&self, name: &str) -> Result<Option<&'g [String]>> {
        self.get(name, "strings", |it| if let Attribute::Texts(texts) = it { Some(&texts[..]) } else { None })
    }

    pub(super) fn tensor(&self, name: &str) -> Result<Option<Value<'g>>> {
        let at = self.get(name, "a tensor", |it| if let Attribute::Tensor(at) = it { Some(*at) } else { None })?;
        at.map(|at| Ok(self.graph.value(self.graph.stored(at)?))).transpose()
    }

    pub(super) fn body(&self, name: &str) -> Result<&'g Body> {
        required(name, self.get(name, "a graph", |it| if let Attribute::Graph(body) = it { Some(body) } else { None })?)
    }

    /// What is an attribute in older opsets, and an input in newer ones.
    pub(super) fn list(&self, name: &str, input: usize) -> Result<Option<Vec<i64>>> {
        self.optional(input).map_or_else(|| self.ints(name), |list| list.ints().map(Some))
    }

    /// The axes of `x` that such a list names, each once.
    pub(super) fn axes(&self, rank: usize, input: usize) -> Result<Option<Vec<usize>>> {
        let Some(axes) = self.list("axes", input)? else { return Ok(None) };
        ensure!(axes.len() <= rank, "it names {} axes of {rank}", axes.len());
        let named: Vec<_> = axes.iter().map(|&axis| super::value::axis_among(axis, rank)).collect::<Result<_>>()?;
        let are_distinct = (1..named.len()).all(|at| !named[..at].contains(&named[at]));
        ensure!(are_distinct, "its axes {axes:?} name one axis twice");
        Ok(Some(named))
    }
}
