//! Chooses the shapes at which a model is imported, and finds out which lengths its graph then leaves open.

use std::collections::BTreeMap;

use mxrs_base::{bail, ensure};
use mxrs_ops::{Array, Error, Result};
use mxrs_storage::{Shape, Spec};

use super::assemble::{Fixed, assemble};
use super::draft::Draft;
use super::general::generalise;
use super::model::{Model, OnnxInput};
use crate::analysis::{other_lengths, outputs_by_item};
use crate::checkpoint::Checkpoint;

/// An input's place, and one of its axes.
type Axis = (usize, usize);
/// What is tried for an open axis of an image and of anything else, if no shape is given. The batch is one.
const GUESSES: [[usize; 2]; 3] = [[224, 32], [256, 16], [1, 1]];
/// Other lengths are tried until the drafts have taken so many bytes, and so many more for each of the model's own.
/// Each draft is within a limit, but a small file can have any number of open axes.
const TRIAL_BYTES: (usize, usize) = (1 << 29, 32);

/// A model, with the values of its tensors as far as they are at hand.
#[derive(Clone, Copy)]
pub(super) struct Importer<'a> {
    pub(super) model: &'a Model,
    pub(super) arrays: &'a [Option<Array>],
}

fn misfit(input: &OnnxInput, shape: &Shape) -> Error {
    Error::Invalid(format!("the input {:?} takes {input}, not shape {shape}", input.name))
}

/// The shape with the batch that the model declares.
fn as_declared(input: &OnnxInput, shape: &Shape) -> Result<Shape> {
    let Some(declared) = &input.shape else { return Ok(shape.clone()) };
    let mut others = declared.iter().zip(shape.iter()).skip(1);
    if declared.len() != shape.len() || !others.all(|(declared, len)| declared.is_none_or(|it| it == *len)) {
        return Err(misfit(input, shape));
    }
    Ok(declared.iter().zip(shape.iter()).map(|(declared, &len)| declared.unwrap_or(len)).collect())
}

fn with_length(shapes: &[Shape], axes: &[Axis], len: usize) -> Vec<Shape> {
    let mut shapes = shapes.to_vec();
    axes.iter().for_each(|&(input, axis)| shapes[input][axis] = len);
    shapes
}

impl Importer<'_> {
    /// What is given for each input.
    pub(super) fn in_order<T>(self, given: impl IntoIterator<Item = (String, T)>) -> Result<Vec<Option<T>>> {
        let mut ordered = Vec::from_iter(self.model.inputs.iter().map(|_| None));
        for (name, value) in given {
            let Some(at) = self.model.inputs.iter().position(|input| input.name == name) else {
                bail!("the model has no input {name:?}; it takes {}", mxrs_base::some_of(&self.model.body.inputs));
            };
            ensure!(ordered[at].replace(value).is_none(), "input {name:?} is named twice");
        }
        Ok(ordered)
    }

    fn draft(self, shapes: &[Shape], values: &[Option<Array>], spent: &mut usize) -> Result<Draft> {
        let input = |(at, (input, shape)): (usize, (&OnnxInput, &Shape))| {
            Ok((Spec::new(shape, input.dtype)?, values.get(at).cloned().flatten()))
        };
        let inputs: Vec<_> = self.model.inputs.iter().zip(shapes).enumerate().map(input).collect::<Result<_>>()?;
        Draft::new(self.model, self.arrays, &inputs, spent)
    }

    /// A checkpoint that takes these shapes, and need take no others. Where `values` are read, it holds only for those.
    pub(super) fn exactly(self, shapes: &[Option<Shape>], values: &[Option<Array>]) -> Result<Checkpoint> {
        let fits = |(input, shape): (&OnnxInput, &Option<Shape>)| {
            shape.as_ref().is_some_and(|shape| as_declared(input, shape).is_ok_and(|declared| declared == *shape))
        };
        if !self.model.inputs.iter().zip(shapes).all(fits) {
            return self.openly(shapes);
        }
        let shapes = Vec::from_iter(shapes.iter().flatten().cloned());
        self.assembled(&[&self.draft(&shapes, values, &mut 0)?], None, &fixed(&shapes, &[]))
    }

    /// A checkpoint that takes these shapes, and others where the same graph does.
    pub(super) fn openly(self, given: &[Option<Shape>]) -> Result<Checkpoint> {
        let stored = self.model.tensors.iter().fold(0usize, |sum, tensor| sum.saturating_add(tensor.spec.bytes()));
        let (mut spent, allowance) = (0, stored.saturating_mul(TRIAL_BYTES.1).saturating_add(TRIAL_BYTES.0));
        let (shapes, first) = self.first_draft(given, &mut spent)?;
        let (mut drafts, mut open, mut far) = (vec![first], Vec::new(), shapes.clone());
        for axes in self.open_axes(&shapes) {
            let (before, len) = (drafts.len(), shapes[axes[0].0][axes[0].1]);
            let mut agrees = true;
            // The first is also tried beside other lengths of the axes that are already open.
            let together = (!open.is_empty()).then(|| with_length(&far, &axes, len.saturating_mul(3)));
            for shapes in together.into_iter().chain(other_lengths(len).map(|len| with_length(&shapes, &axes, len))) {
                if spent > allowance {
                    agrees = false;
                    break;
                }
                drafts.extend(self.draft(&shapes, &[], &mut spent).ok());
                agrees = generalise(&Vec::from_iter(&drafts), None).is_some();
                if !agrees {
                    break;
                }
            }
            if agrees && drafts.len() > before + 1 {
                far = with_length(&far, &axes, len.saturating_mul(2));
                open.extend(axes);
            } else {
                drafts.truncate(before);
            }
        }
        let drafts = Vec::from_iter(&drafts);
        let any_batch = self.for_any_batch(&drafts, &shapes, &open);
        let checkpoint = any_batch.map_or_else(|| self.assembled(&drafts, None, &fixed(&shapes, &open)), Ok)?;
        let limits = checkpoint.symbol.limits();
        for (input, shape) in self.model.inputs.iter().zip(given).filter_map(|(it, shape)| Some((it, shape.as_ref()?)))
        {
            limits.check_shape(&input.name, shape).map_err(|_| misfit(input, shape))?;
        }
        Ok(checkpoint)
    }

    fn assembled(self, drafts: &[&Draft], batch: Option<usize>, fixed: &Fixed) -> Result<Checkpoint> {
        let Some(general) = generalise(drafts, batch) else { bail!("its graph is not the same at every size") };
        assemble(self.model, drafts[0], &general, fixed)
    }

    /// Exporters fix the batch unless they are told otherwise. A graph that keeps its items apart can take any.
    fn for_any_batch(self, drafts: &[&Draft], shapes: &[Shape], open: &[Axis]) -> Option<Checkpoint> {
        let declared = |input: &OnnxInput| *input.shape.as_ref()?.first().filter(|_| input.axis_names.len() > 1)?;
        let batch = declared(self.model.inputs.first()?).filter(|&batch| batch > 0)?;
        self.model.inputs.iter().all(|input| declared(input) == Some(batch)).then_some(())?;
        let axes = Vec::from_iter((0..shapes.len()).map(|input| (input, 0)));
        let checkpoint = self.assembled(drafts, Some(batch), &fixed(shapes, &[open, &axes].concat())).ok()?;
        let sizes = [batch, batch.checked_mul(2)?, batch.checked_mul(3)? + 1];
        let infer = |&size: &usize| {
            let names = self.model.inputs.iter().map(|input| &input.name);
            let mut known: Vec<_> = names.cloned().zip(with_length(shapes, &axes, size)).collect();
            known.extend(checkpoint.arrays.iter().map(|(name, array)| (name.clone(), array.shape().clone())));
            checkpoint.symbol.infer_shape(known).ok()
        };
        let inferred: Vec<_> = sizes.iter().map(infer).collect::<Option<_>>()?;
        outputs_by_item(&checkpoint.symbol, &sizes, &inferred)?
            .iter()
            .all(|&is_by_item| is_by_item)
            .then_some(checkpoint)
    }

    /// The axes that the model leaves open, with those together that it names alike and that have one length.
    ///
    /// Without a name, the place of an axis counts as one.
    fn open_axes(self, shapes: &[Shape]) -> Vec<Vec<Axis>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (at, (input, shape)) in self.model.inputs.iter().zip(shapes).enumerate() {
            for axis in (0..shape.len()).filter(|&axis| input.shape.as_ref().is_none_or(|it| it[axis].is_none())) {
                let name = input.axis_names.get(axis).filter(|name| !name.is_empty());
                groups.entry((name.ok_or(axis), shape[axis])).or_default().push((at, axis));
            }
        }
        let mut groups: Vec<_> = groups.into_values().filter(|axes| shapes[axes[0].0][axes[0].1] > 0).collect();
        groups.sort_by_key(|axes| (axes[0].1, axes[0].0));
        groups
    }

    /// At the given shapes, with guesses for the others.
    fn first_draft(self, given: &[Option<Shape>], spent: &mut usize) -> Result<(Vec<Shape>, Draft)> {
        let (inputs, mut named) = (|| self.model.inputs.iter().zip(given), BTreeMap::new());
        for (input, shape) in inputs().filter_map(|(input, shape)| Some((input, shape.as_ref()?))) {
            named.extend(input.axis_names.iter().zip(shape.iter().copied()).filter(|(name, _)| !name.is_empty()));
        }
        let shapes_for = |[of_image, of_other]: [usize; 2]| {
            let shape = |(input, given): (&OnnxInput, &Option<Shape>)| match (given, &input.shape) {
                (Some(given), _) => as_declared(input, given),
                (None, None) => bail!("the model does not say what shape {:?} has; give it", input.name),
                (None, Some(declared)) => {
                    let has_channels_last = declared.last().is_some_and(|len| matches!(len, Some(1 | 3)));
                    let guess = |axis: usize| match (axis, declared.len()) {
                        (0, _) => 1,
                        (1, 4) if !has_channels_last => 3,
                        (_, 4) => of_image,
                        _ => of_other,
                    };
                    let len = |axis: usize| declared[axis].or(named.get(&input.axis_names[axis]).copied());
                    Ok((0..declared.len()).map(|axis| len(axis).unwrap_or(guess(axis))).collect())
                }
            };
            inputs().map(shape).collect::<Result<Vec<_>>>()
        };
        let mut tries: Vec<_> = GUESSES.into_iter().map(shapes_for).collect::<Result<_>>()?;
        tries.dedup();
        let error = match self.draft(&tries[0], &[], spent) {
            Ok(draft) => return Ok((tries.swap_remove(0), draft)),
            Err(error) if tries.len() == 1 => return Err(error),
            Err(error) => error,
        };
        let other = tries[1..].iter().find_map(|shapes| Some((shapes.clone(), self.draft(shapes, &[], spent).ok()?)));
        let shown = Vec::from_iter(tries[0].iter().map(Shape::to_string)).join(", ");
        other.map_or_else(|| bail!("give the inputs' shapes, since with a guess of {shown} {error}"), Ok)
    }
}

fn fixed(shapes: &[Shape], open: &[Axis]) -> Fixed {
    let lengths = |(input, shape): (usize, &Shape)| {
        shape.iter().enumerate().map(|(axis, &len)| (!open.contains(&(input, axis))).then_some(len)).collect()
    };
    shapes.iter().enumerate().map(lengths).collect()
}
