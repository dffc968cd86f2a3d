//! Lends a job's arrays to work that runs on the host.

use mxrs_base::Result;
use mxrs_engine::Access;
use mxrs_storage::{Context, View, ViewMut};
use smallvec::SmallVec;

use crate::array::Array;
use crate::transfer::{fetched, upload};

pub(super) fn on_host(
    reads: &[Array],
    writes: &[(Array, Access)],
    work: impl FnOnce(&[View<'_>], &mut [ViewMut<'_>]) -> Result<()>,
) -> Result<()> {
    let read_guards: SmallVec<[_; 4]> = reads.iter().map(Array::lock_shared).collect();
    let mut write_guards: SmallVec<[_; 2]> = writes.iter().map(|(array, _)| array.lock_exclusive()).collect();
    let (mut inputs, mut outputs) = (SmallVec::<[_; 4]>::new(), Vec::with_capacity(writes.len()));
    for (array, bytes) in reads.iter().zip(&read_guards) {
        inputs.push(View::new(array.spec(), &bytes[array.range()])?);
    }
    for ((array, _), bytes) in writes.iter().zip(&mut write_guards) {
        outputs.push(ViewMut::new(array.spec(), &mut bytes[array.range()])?);
    }
    work(&inputs, &mut outputs)
}

pub(super) fn through_host(
    reads: &[Array],
    writes: &[(Array, Access)],
    work: impl FnOnce(&[View<'_>], &mut [ViewMut<'_>]) -> Result<()>,
) -> Result<()> {
    let stand_in = |(array, access): &(Array, Access)| match access {
        Access::Write if array.context().is_gpu() => {
            Ok((Array::allocate(array.spec().clone(), Context::default())?, *access))
        }
        _ => Ok((fetched(array)?, *access)),
    };
    let stand_ins: Vec<_> = writes.iter().map(stand_in).collect::<Result<_>>()?;
    on_host(&reads.iter().map(fetched).collect::<Result<Vec<_>>>()?, &stand_ins, work)?;
    let on_gpus = writes.iter().zip(&stand_ins).filter(|((array, _), _)| array.context().is_gpu());
    on_gpus.into_iter().try_for_each(|((array, _), (stand_in, _))| upload(stand_in, array))
}
