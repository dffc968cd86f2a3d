//! Finds the shapes that a model's input can have, by trying them.

mod form;
mod sizes;

use mxrs_ops::operator::Role;
use mxrs_ops::{Op, op};
use mxrs_storage::{DType, Shape, Spec};

use self::form::Axis::{self, Batch, Channels, Features, Size};
use self::form::Form;
use self::sizes::{LARGEST, in_words};
use crate::analysis::fitting::{Fitting, Specs};
use crate::analysis::roles::{Roles, dtype_of};
use crate::checkpoint::Checkpoint;
use crate::infer::Inferred;

/// Trying every size on a graph with more outputs than this would take too long.
const MOST_OUTPUTS: usize = 20_000;
const MOST_FEATURES: usize = 8192;
/// A layout that gets through the first layer at fewer sizes than this may do so by coincidence.
const ENOUGH_SIZES: usize = 4;

/// The first layer with weights that an input reaches.
struct FirstLayer {
    kind: Kind,
    weight: Option<String>,
    /// The graph up to it.
    part: Fitting,
}

struct Search<'a> {
    input: &'a str,
    dtype: DType,
    others: &'a Specs,
    first: FirstLayer,
}

/// What the weights of a layer say about its input.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// With so many axes of its images, and so many groups.
    Convolution(usize, usize),
    Deconvolution(usize),
    /// Whether the weight's last axis is the features.
    Dense(bool),
    /// With so many rows.
    Embedding(usize),
    Recurrent,
}

impl Kind {
    fn of(op: &Op, has_stored_weight: bool) -> Option<Self> {
        (op.downcast::<op::Convolution>().map(|it| Self::Convolution(it.kernel.len(), it.num_group)))
            .or_else(|| Some(Self::Deconvolution(op.downcast::<op::Deconvolution>()?.kernel.len())))
            .or_else(|| op.is::<op::FullyConnected>().then_some(Self::Dense(true)))
            .or_else(|| Some(Self::Dense(op.downcast::<op::Dot>().filter(|_| has_stored_weight)?.transpose_b)))
            .or_else(|| Some(Self::Embedding(op.downcast::<op::Embedding>()?.input_dim)))
            .or_else(|| op.is::<op::Rnn>().then_some(Self::Recurrent))
    }
}

/// Also returns the lengths that the graph's reshapes start with, one of which may be a batch that it is fixed to.
fn first_layer(checkpoint: &Checkpoint, roles: &Roles, input: &str) -> Option<(FirstLayer, Vec<usize>)> {
    let (position, mut found, mut batches) = (std::cell::Cell::new(0), None, vec![1]);
    let variable = |name: &str| {
        position.set(position.get() + 1);
        Ok((name == input, Some(name.to_owned())))
    };
    let walked = checkpoint.symbol.evaluate(variable, |_, op, inputs| {
        let kind = Kind::of(op, inputs.get(1).is_some_and(|weight| weight.1.is_some()));
        if let Some(kind) = kind.filter(|_| inputs[0].0) {
            found.get_or_insert_with(|| (position.get(), kind, inputs[1].1.clone()));
        }
        let fixed = op.downcast::<op::Reshape>().and_then(|reshape| usize::try_from(*reshape.shape.first()?).ok());
        batches.extend(fixed.filter(|len| *len > 0 && batches.len() < 3 && !batches.contains(len)));
        let carries_input = inputs.iter().zip(op.ports().roles()).any(|(input, role)| input.0 && role != Role::Shape);
        position.set(position.get() + op.ports().output_count);
        Ok(vec![(kind.is_none() && carries_input, None); op.ports().output_count])
    });
    let (position, kind, weight) = walked.ok().and(found)?;
    let part = Fitting::new(checkpoint.symbol.internals().outputs().swap_remove(position), checkpoint, roles);
    Some((FirstLayer { kind, weight, part }, batches))
}

impl Search<'_> {
    fn infer(&self, graph: &Fitting, shape: Shape) -> Option<Inferred> {
        let mut inputs = self.others.clone();
        inputs.insert(self.input.into(), Spec::new(shape, self.dtype).ok()?);
        graph.try_infer(&inputs)
    }

    /// The layouts that the first layer suggests, the likeliest first.
    fn layouts(&self) -> Vec<Vec<Axis>> {
        let FirstLayer { kind, weight, part } = &self.first;
        let weight = weight.as_ref().and_then(|name| part.stored(name)).map(|spec| spec.shape());
        let depth = weight.and_then(|shape| match *kind {
            Kind::Dense(true) => shape.last().copied(),
            Kind::Deconvolution(_) | Kind::Dense(false) => shape.first().copied(),
            Kind::Recurrent => {
                (1..=MOST_FEATURES).find(|&features| self.infer(part, [1, 1, features].into()).is_some())
            }
            Kind::Convolution(_, groups) => shape.get(1)?.checked_mul(groups),
            Kind::Embedding(_) => None,
        });
        let images = |channels: &[usize], axes: usize| -> Vec<_> {
            let sizes = &vec![Size; axes][..];
            let both = |&len| [[&[Batch, Channels(len)], sizes].concat(), [&[Batch], sizes, &[Channels(len)]].concat()];
            channels.iter().flat_map(both).chain([[&[Batch], sizes].concat()]).collect()
        };
        let features = Features(depth.unwrap_or(1));
        let sequences = vec![vec![Batch, Size, features], vec![Size, Batch, features]];
        match *kind {
            Kind::Embedding(_) => vec![vec![Batch, Size], vec![Size, Batch]],
            Kind::Recurrent => sequences,
            Kind::Dense(_) => [vec![vec![Batch, features]], sequences, images(&[3, 1], 2)].concat(),
            Kind::Convolution(axes, _) | Kind::Deconvolution(axes) => images(&[depth.unwrap_or(3), 3, 1], axes),
        }
    }

    /// The shapes that the first layer's weight has for the first few sizes that it takes.
    fn first_weights(&self, form: &Form) -> Vec<Option<Spec>> {
        let weight = |inferred: Inferred| {
            let mut arguments = inferred.arguments.into_iter();
            arguments.find(|(name, _)| Some(name) == self.first.weight.as_ref()).map(|(_, spec)| spec)
        };
        let sizes = 1..=if form.rank_of_sizes() == 0 { ENOUGH_SIZES } else { LARGEST };
        sizes
            .filter_map(|size| self.infer(&self.first.part, form.shape(size, size)))
            .map(weight)
            .take(ENOUGH_SIZES)
            .collect()
    }

    /// The forms that get through the first layer.
    fn forms(&self, batches: &[usize]) -> Vec<Form> {
        let mut layouts = self.layouts();
        for at in (0..layouts.len()).rev() {
            if layouts[..at].contains(&layouts[at]) {
                layouts.remove(at);
            }
        }
        let batches = batches.iter().map(|&batch| (batch > 1).then_some(batch));
        let forms = batches.flat_map(|batch| layouts.iter().map(move |axes| Form { axes: axes.clone(), batch }));
        let rank = |form: Form| {
            let weights = self.first_weights(&form);
            let first = weights.first()?;
            weights.iter().all(|weight| weight == first).then_some((weights.len() < ENOUGH_SIZES, form))
        };
        let mut ranked: Vec<_> = forms.filter_map(rank).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        ranked.into_iter().map(|(_, form)| form).collect()
    }

    /// A recurrent layer runs along either axis of a sequence, and only one of them is meant.
    fn fits(&self, whole: &Fitting, form: &Form, size: usize) -> bool {
        let is_sequence =
            form.rank_of_sizes() == 1 && !matches!(self.first.kind, Kind::Convolution(..) | Kind::Deconvolution(_));
        self.infer(whole, form.shape(size, size)).is_some_and(|inferred| {
            let recurrent = inferred.layers.iter().find(|layer| is_sequence && layer.op.is::<op::Rnn>());
            recurrent.is_none_or(|layer| size == 1 || layer.outputs[0].shape()[0] != form.batch.unwrap_or(1))
        })
    }

    /// A form that fits with one item in its batch stands for any number, unless two do not fit.
    fn with_its_batch(&self, whole: &Fitting, form: &Form, height: usize, width: usize) -> Form {
        let pair = Form { batch: Some(2), ..form.clone() };
        let is_single = self.infer(whole, pair.shape(height, width)).is_none();
        Form { batch: form.batch.or(is_single.then_some(1)), ..form.clone() }
    }

    /// The first form that the whole graph takes, and its sizes in words.
    fn sizes(&self, whole: &Fitting, forms: &[Form]) -> Option<(Form, String)> {
        forms.iter().find_map(|form| {
            let noun = match form.rank_of_sizes() {
                0 => return self.fits(whole, form, 1).then(|| (self.with_its_batch(whole, form, 1, 1), String::new())),
                1 => "length",
                _ => "size",
            };
            let sizes: Vec<_> = (1..=LARGEST).filter(|&size| self.fits(whole, form, size)).collect();
            let words = || format!("; {}", in_words(noun, &sizes, |size| self.fits(whole, form, size)));
            let &largest = sizes.last().filter(|&&size| size > 1)?;
            Some((self.with_its_batch(whole, form, largest, largest), words()))
        })
    }

    /// The rectangle that is nearest to a square, among multiples of 8.
    fn oblong(&self, whole: &Fitting, forms: &[Form]) -> Option<(Form, String)> {
        let form = forms.first().filter(|form| form.rank_of_sizes() == 2)?;
        let mut sizes: Vec<_> =
            (1..=32).flat_map(|height| (1..=64).map(move |width| (8 * height, 8 * width))).collect();
        sizes.sort_by_key(|&(height, width)| (usize::abs_diff(height, width), std::cmp::Reverse(height)));
        let (height, width) =
            sizes.into_iter().find(|&(height, width)| self.infer(whole, form.shape(height, width)).is_some())?;
        Some((
            self.with_its_batch(whole, form, height, width),
            format!("; no square size, but {height} by {width} is one that fits"),
        ))
    }
}

/// What an input can be.
#[derive(Debug)]
pub struct Takes {
    /// Such as "float32 (N, 3, H, W), 3 channels; any size from 32".
    pub text: String,
    /// Whether those sizes fit only [with old pooling](crate::Symbol::with_old_pooling).
    pub needs_old_pooling: bool,
}

/// Says what an input takes.
///
/// The sizes are found only if `others` has every other input.
pub fn takes(checkpoint: &Checkpoint, roles: &Roles, input: &str, others: &Specs) -> Option<Takes> {
    let (first, batches) = first_layer(checkpoint, roles, input)?;
    let weight = first
        .weight
        .as_ref()
        .and_then(|name| first.part.stored(name))
        .filter(|_| !matches!(first.kind, Kind::Embedding(_)));
    let (declared, stored) = (dtype_of(&checkpoint.symbol, input), weight.map(Spec::dtype));
    let mut search = Search { input, dtype: declared, others, first };
    let mut forms = search.forms(&batches);
    if let Some(dtype) = stored.filter(|&dtype| forms.is_empty() && dtype != declared) {
        search.dtype = dtype;
        forms = search.forms(&batches);
    }

    let symbol = checkpoint.symbol.without_labels(|label| !others.contains_key(label)).ok()?;
    let is_runnable = symbol.evaluate(
        |_| Ok(true),
        |_, op, inputs| {
            Ok(vec![
                !inputs.contains(&false) && crate::json::Unsupported::name_of(op).is_none();
                op.ports().output_count
            ])
        },
    );
    let can_search = !is_runnable.ok()?.contains(&false)
        && roles.inputs.iter().all(|name| name == input || others.contains_key(name))
        && symbol.internals().list_outputs().len() <= MOST_OUTPUTS;
    let whole = |symbol| Fitting::new(symbol, checkpoint, roles);
    let mut needs_old_pooling = false;
    let with_old_pooling = || {
        let old = symbol.with_old_pooling().ok().filter(|old| old.to_json() != symbol.to_json())?;
        search.sizes(&whole(old), &forms).inspect(|_| needs_old_pooling = true)
    };
    let found = can_search.then(|| {
        let whole = whole(symbol.clone());
        search.sizes(&whole, &forms).or_else(with_old_pooling).or_else(|| search.oblong(&whole, &forms))
    });
    let (form, sizes) = match found {
        Some(Some(found)) => found,
        Some(None) => (forms.first()?.clone(), format!("; no size up to {LARGEST} was found to fit")),
        None => (forms.first()?.clone(), String::new()),
    };
    let takes_any_depth = !search.first_weights(&form.with_unusual_depth()).is_empty() && stored.is_none();
    let rows =
        if let Kind::Embedding(rows) = search.first.kind { format!(", indices below {rows}") } else { String::new() };
    Some(Takes { text: format!("{} {}{rows}{sizes}", search.dtype, form.in_words(takes_any_depth)), needs_old_pooling })
}
