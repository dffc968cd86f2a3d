//! What the operators that look elements up by an array of indices share.

use mxrs_base::number::typed;
use mxrs_cpu::tensor::lookup::Lookup;
use mxrs_cuda::kernels::lookup::{Choice, Resolve};
use mxrs_storage::View;

use crate::op::prelude::*;

choice! {
    /// What [`Pick`](super::Pick) and [`Take`](super::Take) do with an index that is out of range.
    PickMode {
        Clip = "clip",
        Wrap = "wrap",
        /// The work fails, as it does for an index that is not a whole number. Symbol files hold this as `clip` for
        /// `pick`, where MXNet lacks it.
        Raise = "raise",
    }
}

/// Indices of any data type. Fractions are dropped, and a NaN is out of every range.
pub(super) fn whole_numbers(indices: &View<'_>) -> Vec<i64> {
    with_stored!(indices.dtype(), T => {
        let whole = |index: &T| if index.is_not_a_number() { i64::MIN } else { index.as_i64() };
        typed(indices.bytes()).iter().map(whole).collect()
    })
}

fn no_class(index: impl std::fmt::Display, count: usize) -> String {
    format!("index {index} is none of the {count} classes, which are the whole numbers from 0 to {}", count as i64 - 1)
}

impl Resolve for PickMode {
    fn resolving(self, map: Map, indices: &Tensor, count: usize) -> (Map, &'static str) {
        let (map, is_single) = (map.read("index", indices).whole("count", count), indices.computed() == DType::F32);
        let complaint =
            move |index: f64| if is_single { no_class(index as f32, count) } else { no_class(index, count) };
        match self {
            Self::Clip => (map, "clipped_index(index, count)"),
            Self::Wrap => (map, "wrapped_index(index, count)"),
            Self::Raise => (map.checking(complaint), "checked_index(index, count, fault)"),
        }
    }
}

impl PickMode {
    /// The indices, brought within `0..count`.
    pub(super) fn resolve(self, indices: &View<'_>, count: usize) -> Result<Vec<usize>> {
        let last = count as i64 - 1;
        if self == Self::Raise {
            let is_class = |index: f64| (0.0..count as f64).contains(&index) && index.fract() == 0.0;
            let wrong = with_stored!(indices.dtype(), T => {
                typed::<T>(indices.bytes()).iter().find(|index| !is_class(index.as_f64())).map(T::to_string)
            });
            if let Some(index) = wrong {
                bail!("{}", no_class(index, count));
            }
        }
        let within = |index: i64| match self {
            Self::Wrap if !(0..=last).contains(&index) => index.rem_euclid(count as i64),
            _ => index.clamp(0, last),
        };
        Ok(whole_numbers(indices).into_iter().map(|index| within(index) as usize).collect())
    }
}

/// An operator whose output is the elements of its first input that its second chooses.
pub(crate) trait Indexing: Operator + Clone {
    /// The output's shape.
    fn chosen(&self, data: &Shape, indices: &Shape) -> Result<Shape>;

    /// What the indices choose among, and what becomes of those that are out of range. An operator with other rules
    /// has none, and a [`lookup`](Self::lookup) of its own.
    fn choice(&self, _data: &Shape) -> Result<Option<(Choice, PickMode)>> {
        Ok(None)
    }

    /// There is at least one index, and `data` has elements.
    fn lookup(&self, data: &Shape, indices: &View<'_>) -> Result<Lookup> {
        let Some(choice) = self.choice(data)? else { bail!("it cannot look its indices up") };
        Ok(match choice {
            (Choice::Rows(tables), mode) => Lookup { tables, rows: mode.resolve(indices, tables.count)? },
            (Choice::Elements(lines), mode) => {
                Lookup::along(lines, indices.spec().size() / lines.population(), mode.resolve(indices, lines.count)?)
            }
        })
    }
}

/// The operator that an [`Indexing`] comes to.
#[derive(Debug)]
pub(super) struct Gather<I>(pub(super) I);

impl<I> Attributes for Gather<I> {}

impl<I: Indexing> Operator for Gather<I> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let shape = self.0.chosen(inputs[0].shape(), inputs[1].shape())?;
        if shape.size() > 0 {
            not_empty(inputs[0].shape())?;
        }
        output(shape, inputs[0].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let lookup = self.0.lookup(call.shape(0), &call.inputs[1])?;
        with_size!(call.dtype(), T => lookup.gather(call.input::<T>(0), call.output()));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let Some((choice, mode)) = self.0.choice(&inputs[0].shape())? else { return work.go_through_host() };
        choice.gather(work, mode, [&inputs[0], &inputs[1]], &outputs[0]);
        Ok(())
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        put_back(&self.0, g, Input(1))
    }
}

/// The gradient of the first input, if the first output is what `op` chooses from it by `indices`.
pub(crate) fn put_back(op: &impl Indexing, g: &mut Rule<'_>, indices: Slot) -> Result<Slots> {
    if g.spec(Head(0)).size() == 0 {
        return Ok(Vec::new());
    }
    Ok(vec![Some(g.apply(PutBack { op: op.clone(), shape: g.shape(Input(0)) }, &[Head(0), indices])?)])
}

/// Adds chosen elements back into their places among zeros.
#[derive(Debug)]
struct PutBack<I> {
    op: I,
    shape: Shape,
}

impl<I> Attributes for PutBack<I> {}

impl<I: Indexing> Operator for PutBack<I> {
    fn name(&self) -> &'static str {
        "_mxrs_put_back"
    }

    fn ports(&self) -> Ports<'_> {
        Ports::new(&["head", "indices"])
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        output(&self.shape, inputs[0].dtype())
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let lookup = self.op.lookup(&self.shape, &call.inputs[1])?;
        with_number!(call.dtype(), T => lookup.scatter_sum(call.input::<T>(0), call.output()));
        Ok(())
    }

    fn gpu(&self, work: &mut Work, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let Some((choice, mode)) = self.op.choice(&self.shape)? else { return work.go_through_host() };
        choice.scatter_sum(work, mode, [&inputs[0], &inputs[1]], &outputs[0])
    }

    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        Ok(vec![Some(g.apply(self.op.clone(), &[Head(0), Input(1)])?)])
    }
}
