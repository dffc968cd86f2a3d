//! Runs operators into arrays that exist, as MXNet's `out=` does.

use std::sync::OnceLock;

use mxrs_base::number::{typed, typed_mut, with_size};
use mxrs_base::random::Stream;
use mxrs_base::{Result, ensure};
use mxrs_cpu::tensor::selection;
use mxrs_engine::{Access, parallel_chunks};
use mxrs_storage::{Buffer, Context, Spec, View, ViewMut};
use smallvec::SmallVec;

use crate::array::Array;
use crate::call::Call;
use crate::launch::Launch;
use crate::op::{Slice, SliceAssign};
use crate::operator::Op;

/// The elements that an operator in place takes at a time. Their copy stays in the core's cache.
const PIECE: usize = 16 << 10;

impl Op {
    /// Like [`invoke_on`](Self::invoke_on), but writes to `outputs`, which may be among the inputs.
    ///
    /// An element-wise operator then works in place, and takes no memory of the array's size.
    pub fn invoke_into(&self, context: Context, inputs: &[&Array], outputs: &[&Array]) -> Result<()> {
        if let Some(settled) = self.settled(inputs)? {
            return settled.invoke_into(context, inputs, outputs);
        }
        self.check_devices(context, inputs.iter().map(|array| array.context()))?;
        let specs: SmallVec<[_; 4]> = inputs.iter().map(|array| array.spec()).collect();
        let (results, count) = (self.outputs(&specs)?, self.ports().output_count);
        ensure!(outputs.len() == count, "{} gives {count} outputs, not {}", self.name(), outputs.len());
        for (result, output) in results.iter().zip(outputs) {
            let fits = result == output.spec() && output.context() == context;
            ensure!(fits, "{} gives {result} on {context}, which cannot be written to {output:?}", self.name());
        }
        if self.properties().is_reshape {
            return outputs[0].assign(&inputs[0].reshape(results[0].shape())?);
        }
        if let [output] = outputs
            && self.can_overwrite(inputs, &specs, output)
        {
            return self.push_in_place(inputs, output);
        }
        let hidden = results.into_iter().skip(count).map(|spec| Array::allocate(spec, context));
        let outputs: Vec<_> = outputs.iter().map(|&output| Ok(output.clone())).chain(hidden).collect::<Result<_>>()?;
        self.push(context, inputs, &outputs, Access::Amend)
    }

    fn can_overwrite(&self, inputs: &[&Array], specs: &[&Spec], output: &Array) -> bool {
        let takes_pieces = || {
            let piece = Spec::new([PIECE], output.dtype());
            piece.is_ok_and(|piece| self.outputs(&vec![&piece; inputs.len()]).is_ok_and(|all| all[..] == [piece]))
        };
        output.spec().size() > PIECE
            && !output.context().is_gpu()
            && !self.has_effects()
            && specs.iter().all(|spec| *spec == output.spec())
            && inputs.iter().any(|input| input.coincides_with(output))
            && (self.properties().is_elementwise || self.expression(specs).is_some())
            && takes_pieces()
    }

    fn push_in_place(&self, inputs: &[&Array], output: &Array) -> Result<()> {
        let (mut launch, mut reads) = (Launch::new(self.name()), 0..);
        // The place of each input among the job's reads, unless it is the output.
        let mut place = |input: &&Array| {
            (!input.coincides_with(output)).then(|| {
                launch.read(input);
                reads.next().unwrap_or_default()
            })
        };
        let places: Vec<_> = inputs.iter().map(&mut place).collect();
        launch.write(output, Access::Update);
        let (op, context, dtype) = (self.clone(), output.context(), output.dtype());
        launch.push(move |reads, writes| {
            let run = |start: usize, piece: &mut [u8]| {
                let (spec, mut old) =
                    (Spec::new([piece.len() / dtype.size()], dtype)?, Buffer::new(context, piece.len())?);
                old.copy_from_slice(piece);
                let bytes =
                    |place: &Option<usize>| place.map_or(&old[..], |at| &reads[at].bytes()[start..][..old.len()]);
                let inputs: Vec<_> =
                    places.iter().map(|place| View::new(&spec, bytes(place))).collect::<Result<_, _>>()?;
                let outputs = &mut [ViewMut::new(&spec, piece)?];
                op.execute(None, Call { context, inputs: &inputs, outputs, random: Stream::default() })
            };
            let (failure, bytes) = (OnceLock::new(), PIECE * dtype.size());
            parallel_chunks(writes[0].bytes(), bytes, |index, piece| {
                if let Err(error) = run(index * bytes, piece) {
                    failure.get_or_init(|| error);
                }
            });
            failure.into_inner().map_or(Ok(()), Err)
        })
    }
}

impl Array {
    /// Overwrites the elements that `slice` picks with `values`, which have their shape. The others are not touched.
    pub fn assign_slice(&self, slice: &Slice, values: &Self) -> Result<()> {
        let op = Op::from(SliceAssign::new(slice.begin.clone(), slice.end.clone()).step(slice.step.clone()));
        if self.context().is_gpu() {
            return op.invoke_into(self.context(), &[self, values], &[self]);
        }
        op.check_devices(self.context(), [self.context(), values.context()].into_iter())?;
        op.outputs(&[self.spec(), values.spec()])?;
        let ((places, _), mut launch) = (slice.select(self.shape())?, Launch::new(op.name()));
        launch.read(values);
        launch.write(self, Access::Update);
        launch.push(move |reads, writes| {
            let (values, all) = (reads[0], writes[0].bytes());
            with_size!(values.dtype(), T => selection::put::<T>(&places, typed(values.bytes()), typed_mut(all)));
            Ok(())
        })
    }
}
