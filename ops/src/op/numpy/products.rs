//! `einsum`, and the products that are special cases of it. All run as batched matrix products.

use std::collections::BTreeMap;

use super::prelude::*;

/// Names an axis. Axes of one label are walked together.
type Label = usize;

/// The labels of the axes that `...` stands for count down from here, so that they align at the right. Letters are
/// less.
const LAST_UNNAMED: Label = 255;

fn unnamed(count: usize) -> std::ops::RangeInclusive<Label> {
    LAST_UNNAMED + 1 - count..=LAST_UNNAMED
}

/// An array with a label for each axis.
struct Term {
    slot: Slot,
    labels: Vec<Label>,
}

impl Term {
    fn labels_where(&self, wanted: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(wanted).collect()
    }

    fn axis(&self, label: &Label) -> Option<usize> {
        self.labels.iter().position(|own| own == label)
    }

    fn lengths(&self, g: &Rule<'_>, labels: &[Label]) -> Shape {
        labels.iter().filter_map(|label| self.axis(label)).map(|axis| g.spec(self.slot).shape()[axis]).collect()
    }

    fn in_order(&self, g: &mut Rule<'_>, labels: &[Label]) -> Result<Slot> {
        g.permuted(self.slot, &labels.iter().filter_map(|label| self.axis(label)).collect::<Vec<_>>())
    }

    /// Takes the diagonal wherever a label comes twice.
    fn without_repeats(mut self, g: &mut Rule<'_>) -> Result<Self> {
        let repeat = |term: &Self| {
            let mut firsts = term.labels.iter().filter_map(|label| term.axis(label)).zip(0..);
            firsts.find(|(first, axis)| first != axis)
        };
        while let Some((first, second)) = repeat(&self) {
            self.slot = g.apply(op::Diag::new().axis1(first as isize).axis2(second as isize), &[self.slot])?;
            self.labels.remove(second);
            let label = self.labels.remove(first);
            self.labels.push(label);
        }
        Ok(self)
    }

    /// Sums over the other axes.
    fn keeping(self, g: &mut Rule<'_>, kept: impl Fn(&Label) -> bool) -> Result<Self> {
        let (labels, shape) = (self.labels_where(&kept), g.shape(self.slot));
        let sum = g.sum(self.slot, (0..shape.len()).filter(|&axis| !kept(&self.labels[axis]) && shape[axis] != 1))?;
        Ok(Self { slot: g.reshape(sum, self.lengths(g, &labels))?, labels })
    }

    /// As a stack of matrices, and whether they are transposed, which saves moving them.
    fn matrices(&self, g: &mut Rule<'_>, [stack, rows, columns]: [&[Label]; 3]) -> Result<(Slot, bool)> {
        let transposed = self.labels == [stack, columns, rows].concat();
        let groups = if transposed { [stack, columns, rows] } else { [stack, rows, columns] };
        let (x, shape) = (self.in_order(g, &groups.concat())?, groups.map(|group| self.lengths(g, group).size()));
        Ok((g.reshape(x, shape.into())?, transposed))
    }

    /// The product, summed over the labels that are not `needed`.
    fn times(self, g: &mut Rule<'_>, other: Self, needed: impl Fn(&Label) -> bool) -> Result<Self> {
        let a = self.keeping(g, |label| needed(label) || other.labels.contains(label))?;
        let b = other.keeping(g, |label| needed(label) || a.labels.contains(label))?;
        let stack = a.labels_where(|label| b.labels.contains(label) && needed(label));
        let summed = a.labels_where(|label| !needed(label));
        let rows = a.labels_where(|label| !b.labels.contains(label));
        let columns = b.labels_where(|label| !a.labels.contains(label));
        let (left, right) = (a.matrices(g, [&stack, &rows, &summed])?, b.matrices(g, [&stack, &summed, &columns])?);
        let product = g.apply(op::BatchDot::new().transpose_a(left.1).transpose_b(right.1), &[left.0, right.0])?;
        let shape = [&a.lengths(g, &stack)[..], &a.lengths(g, &rows), &b.lengths(g, &columns)].concat();
        Ok(Self { slot: g.reshape(product, shape.into())?, labels: [stack, rows, columns].concat() })
    }
}

/// Multiplies the inputs from left to right. An axis of length one broadcasts if it is in the output.
fn contract(g: &mut Rule<'_>, inputs: Vec<Vec<Label>>, output: &[Label]) -> Result<Slot> {
    let dtype = g.inputs().iter().map(|input| input.dtype()).fold(DType::Bool, promoted);
    let (mut lengths, mut last_use) = (BTreeMap::new(), BTreeMap::new());
    for (index, (labels, input)) in inputs.iter().zip(g.inputs()).enumerate() {
        for (&label, &len) in labels.iter().zip(input.shape().iter()) {
            let known = lengths.entry(label).or_insert(len);
            let broadcasts = output.contains(&label) && (*known == 1 || len == 1);
            ensure!(*known == len || broadcasts, "it cannot pair axes of lengths {known} and {len}");
            *known = if len == 1 { *known } else { len };
            last_use.insert(label, index);
        }
    }
    let mut product: Option<Term> = None;
    for (index, (labels, slot)) in inputs.into_iter().zip(g.promoted_inputs()?).enumerate() {
        // The products of integers are exact up to 2^53.
        let slot = if dtype.is_float() || g.inputs().len() == 1 { slot } else { g.as_type(slot, DType::F64)? };
        let term = Term { slot, labels }.without_repeats(g)?;
        let whole = term.labels_where(|label| term.lengths(g, &[*label]).size() == lengths[label]);
        let term = term.keeping(g, |label| whole.contains(label))?;
        let needed = |label: &Label| output.contains(label) || last_use[label] > index;
        product = Some(if let Some(product) = product { product.times(g, term, needed)? } else { term });
    }
    let product = product.expect("there is an input").keeping(g, |label| output.contains(label))?;
    let y = product.in_order(g, output)?;
    if g.dtype(y) == dtype {
        return Ok(y);
    }
    let exact = op::RangeCheck::new(-(1 << 53)..=1 << 53, "the sum", "is too large to be exact".into());
    let whole = g.apply(exact, &[y]).and_then(|y| g.as_type(y, DType::I64))?;
    g.as_type(whole, dtype)
}

fn einsum(g: &mut Rule<'_>, subscripts: &str) -> Result<Slot> {
    let (inputs, output) = subscripts.split_once("->").map_or((subscripts, None), |(from, to)| (from, Some(to)));
    let labels = |text: &str, dots: usize| -> Result<Vec<Label>> {
        let ((before, after), dots) = text.split_once("...").map_or(((text, ""), 0), |halves| (halves, dots));
        let valid = before.bytes().chain(after.bytes()).all(|letter| letter.is_ascii_alphabetic());
        ensure!(valid, "its subscripts must be letters, with at most one ... for each array");
        Ok(before.bytes().map(Label::from).chain(unnamed(dots)).chain(after.bytes().map(Label::from)).collect())
    };
    let (named, given) = (inputs.split(',').count(), g.inputs().len());
    ensure!(named == given, "its subscripts name {named} arrays, not {given}");
    let (mut terms, mut most_dots) = (Vec::new(), 0);
    for (text, input) in inputs.split(',').zip(g.inputs()) {
        let (rank, letters) = (input.shape().len(), text.replace("...", "").len());
        let term = labels(text, rank.saturating_sub(letters))?;
        ensure!(term.len() == rank, "its subscripts name {letters} axes of an array that has {rank}");
        most_dots = most_dots.max(rank - letters);
        terms.push(term);
    }
    let uses = |label: &Label| terms.iter().flatten().filter(|used| *used == label).count();
    let output = match output {
        Some(text) => labels(text, most_dots)?,
        None => unnamed(most_dots).chain((0..128).filter(|letter| uses(letter) == 1)).collect(),
    };
    let valid = output.iter().enumerate().all(|(at, label)| uses(label) > 0 && !output[..at].contains(label));
    ensure!(valid, "each letter of its output must come once, and be one of an input");
    contract(g, terms, &output)
}

fn ranks(g: &Rule<'_>) -> [usize; 2] {
    [0, 1].map(|input| g.inputs()[input].shape().len())
}

fn matmul(g: &mut Rule<'_>) -> Result<Slot> {
    match ranks(g) {
        [0, _] | [_, 0] => bail!("its inputs need at least one axis"),
        [1, 1] => einsum(g, "k,k"),
        [1, _] => einsum(g, "k,...kj"),
        [_, 1] => einsum(g, "...ik,k"),
        _ => einsum(g, "...ik,...kj"),
    }
}

/// Sums along each of the first input's `axes` and its partner among the second's.
fn tensordot(g: &mut Rule<'_>, axes: [&[isize]; 2]) -> Result<Slot> {
    ensure!(axes[0].len() == axes[1].len(), "it must sum as many axes of one input as of the other");
    let (mut terms, mut output) = (Vec::new(), Vec::new());
    for (index, (axes, input)) in axes.into_iter().zip(g.inputs()).enumerate() {
        let summed = named_axes(axes, input.shape())?;
        let mut labels: Vec<_> = (0..summed.len()).map(|axis| (index + 1) * Spec::MAX_RANK + axis).collect();
        output.extend(labels.iter().zip(summed).filter_map(|(label, summed)| (!summed).then_some(*label)));
        for (pair, &axis) in axes.iter().enumerate() {
            labels[axis_of(axis, input.shape())?] = pair;
        }
        terms.push(labels);
    }
    contract(g, terms, &output)
}

pub(super) fn register(registry: &mut Registry) {
    registry.compose(&["_npi_einsum"], Form::Variadic, |a| {
        a.get::<String>("optimize")?;
        let subscripts = a.require::<String>("subscripts")?.replace(' ', "");
        steps_of(NumpyFunction::Einsum(subscripts.clone()), move |g| einsum(g, &subscripts))
    });
    registry.compose(&["_npi_matmul"], Form::Takes(2), |_| steps_of(NumpyFunction::Matmul, matmul));
    registry.compose(&["_npi_dot", "_np_dot"], Form::Takes(2), |_| {
        steps_of(NumpyFunction::Dot, |g| match ranks(g) {
            [0, _] | [_, 0] => tensordot(g, [&[], &[]]),
            [_, 1] => tensordot(g, [&[-1], &[-1]]),
            _ => tensordot(g, [&[-1], &[-2]]),
        })
    });
    registry.compose(&["_npi_tensordot"], Form::Takes(2), |a| {
        let (left, right): (Vec<_>, Vec<_>) = (a.require("a_axes_summed")?, a.require("b_axes_summed")?);
        steps_of(NumpyFunction::Tensordot([left.clone(), right.clone()]), move |g| tensordot(g, [&left, &right]))
    });
    registry.compose(&["_npi_tensordot_int_axes"], Form::Takes(2), |a| {
        let count: isize = a.require("axes")?;
        ensure!((0..=Spec::MAX_RANK as isize).contains(&count), "it cannot sum along {count} axes");
        let (left, right): (Vec<_>, Vec<_>) = ((-count..0).collect(), (0..count).collect());
        steps_of(NumpyFunction::Tensordot([left.clone(), right.clone()]), move |g| tensordot(g, [&left, &right]))
    });
    registry.order("_npi_einsum", "num_args subscripts optimize");
}
