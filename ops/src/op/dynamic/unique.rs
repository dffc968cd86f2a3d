use mxrs_base::geometry::Channels;
use mxrs_base::number::typed;
use mxrs_storage::View;

use crate::op::prelude::*;

pub(super) fn register(registry: &mut Registry) {
    registry.add(&["_npi_unique"], Unique::parse);
}

attributes! {
    /// `_npi_unique`: the distinct elements, or slices along an axis, in order. Its further outputs are int64.
    Unique {
        optional {
            /// Also gives where each first stands.
            return_index: bool = false,
            /// Also gives which of them each of the input's is.
            return_inverse: bool = false,
            /// Also gives how often each occurs.
            return_counts: bool = false,
            /// The default takes the elements of the flattened input.
            axis: Option<isize> = None,
        }
        inner { count: Option<usize> }
    }
}

/// An integer that sorts as the value does. A float64 could not tell all integers apart.
fn key<T: Number>(value: T, is_float: bool) -> i64 {
    let bits = (value.as_f64() + 0.0).to_bits().cast_signed();
    match is_float {
        false => value.as_i64(),
        true if value.is_not_a_number() => i64::MAX,
        true if bits < 0 => bits ^ i64::MAX,
        true => bits,
    }
}

impl Unique {
    /// The positions along the axis, with equal slices together and in ascending order.
    fn groups(&self, x: View<'_>) -> Result<Vec<Vec<usize>>> {
        let (Channels { outer, count, inner }, is_float) = (along(self.axis, x.shape())?, x.dtype().is_float());
        let keys: Vec<_> =
            with_stored!(x.dtype(), T => typed::<T>(x.bytes()).iter().map(|&it| key(it, is_float)).collect());
        let keys = &keys;
        let slice = |at: usize| (0..outer).flat_map(move |slab| &keys[(slab * count + at) * inner..][..inner]);
        let mut order = Vec::from_iter(0..count);
        order.sort_by(|&a, &b| slice(a).cmp(slice(b)));
        Ok(order.chunk_by(|&a, &b| slice(a).eq(slice(b))).map(<[_]>::to_vec).collect())
    }

    /// Of the first places, the inverse and the counts, those that users see. The first places follow for the gradient.
    fn shown<T: Clone>(&self, all: [T; 3]) -> Vec<T> {
        let (firsts, wanted) = (all[0].clone(), [self.return_index, self.return_inverse, self.return_counts]);
        all.into_iter().zip(wanted).filter_map(|(it, is)| is.then_some(it)).chain([firsts]).collect()
    }
}

impl Operator for Unique {
    fn name(&self) -> &'static str {
        "_npi_unique"
    }

    fn ports(&self) -> Ports<'_> {
        let ports = Ports::new(&["data"]);
        match self.shown([(); 3]).len() {
            1 => ports,
            count => ports.with_output_count(count),
        }
    }

    fn properties(&self) -> Properties {
        Properties { decided_by: self.count.is_none().then_some(0), ..Properties::MOVES }
    }

    fn settled(&self, values: View<'_>, _: &[&Spec]) -> Result<Op> {
        Ok(Self { count: Some(self.groups(values)?.len()), ..*self }.into())
    }

    fn infer(&self, inputs: &[&Spec]) -> Result<Specs> {
        let mut shape = if self.axis.is_some() { inputs[0].shape().clone() } else { [inputs[0].size()].into() };
        let axis = axis_of(self.axis.unwrap_or(0), &shape)?;
        let (len, count) = (shape[axis], self.count.unwrap_or(shape[axis]));
        shape[axis] = count;
        let places = self.shown([count, len, count]).into_iter().map(|len| Spec::new([len], DType::I64));
        Ok([Spec::new(shape, inputs[0].dtype())].into_iter().chain(places).collect::<Result<_, _>>()?)
    }

    fn run(&self, mut call: Call<'_, '_>) -> Result<()> {
        let (x, groups) = (call.inputs[0], self.groups(call.inputs[0])?);
        ensure!(self.count == Some(groups.len()), "its input has changed since its shapes were settled");
        let Channels { outer, count, inner } = along(self.axis, x.shape())?;
        let (bytes, mut inverse) = (inner * x.dtype().size(), vec![0.0; count]);
        let sources = (0..outer).flat_map(|slab| groups.iter().map(move |members| (slab * count + members[0]) * bytes));
        for (y, source) in call.output::<u8>().chunks_mut(bytes.max(1)).zip(sources) {
            y.copy_from_slice(&x.bytes()[source..][..bytes]);
        }
        for (group, members) in groups.iter().enumerate() {
            members.iter().for_each(|&member| inverse[member] = group as f64);
        }
        let each = |of: fn(&[usize]) -> usize| groups.iter().map(|members| of(members) as f64).collect::<Vec<_>>();
        for (output, values) in (1..).zip(self.shown([each(|members| members[0]), inverse, each(<[_]>::len)])) {
            call.set(output, &values);
        }
        Ok(())
    }

    /// The first of equal elements takes the gradient.
    fn gradient(&self, g: &mut Rule<'_>) -> Result<Slots> {
        let x = if self.axis.is_some() { Input(0) } else { g.flattened(Input(0))? };
        let axis = axis_of(self.axis.unwrap_or(0), &g.shape(x))?;
        let y = g.picked(x, Output(self.ports().output_count), axis)?;
        g.back_through_steps(&[y])
    }
}
