//! A write to what NumPy would make a view reaches the source, or is refused.

use mxrs_autograd::{Op, Result, op};

use crate::common::*;

#[test]
fn a_write_through_a_view_reaches_the_source() -> Result<()> {
    let x = vector(&[0.0; 4]);
    x.reshape([2, 2])?.slice(1..2)?.squeeze(0)?.expand_dims(1)?.flatten()?.detach()?.fill(1.0)?;
    assert_eq!(read(&x), [0.0, 0.0, 1.0, 1.0]);
    Ok(())
}

#[test]
fn a_write_to_a_copy_of_a_part_is_refused() -> Result<()> {
    let x = vector(&[0.0; 4]).reshape([1, 2, 2])?;
    let by_name = |name, attributes: &[(&str, &str)]| x.apply(Op::parse(name, attributes.iter().copied())?, &[]);
    for copy in [
        x.slice_axis(1, 1, None)?,
        x.split(2, 2)?.remove(1),
        x.transpose([2, 1, 0])?,
        x.swapaxes(0, 1)?,
        x.reverse(-1)?,
        x.broadcast_to([3, 2, 2])?,
        x.broadcast_like(&x)?,
        x.apply(op::Slice::new([Some(0)], [Some(1)]), &[])?,
        by_name("_npi_flip", &[("axis", "(1,)")])?,
        by_name("_npi_moveaxis", &[("source", "(0,)"), ("destination", "(1,)")])?,
    ] {
        for target in [copy.clone(), copy.reshape([-1])?, copy.slice(0..1)?, copy.detach()?] {
            let ones = target.ones_like()?;
            for write in [target.fill(1.0), target.assign(&ones), target.accumulate(&ones)] {
                assert_fails(write, &["would not reach its source", "copy()"]);
            }
        }
        let own = copy.copy()?;
        own.fill(1.0)?;
        assert!(read(&own).iter().all(|&value| value == 1.0));
    }
    assert_eq!(read(&x), [0.0; 4]);
    Ok(())
}

#[test]
fn columns_are_written_with_slice_assign() -> Result<()> {
    let (cache, column) = (vector(&[0.0; 4]).reshape([2, 2])?, vector(&[1.0, 2.0]).reshape([2, 1])?);
    cache.assign(&cache.apply(op::SliceAssign::new([None, Some(1)], [None, Some(2)]), &[&column])?)?;
    assert_eq!(read(&cache), [0.0, 1.0, 0.0, 2.0]);
    Ok(())
}
