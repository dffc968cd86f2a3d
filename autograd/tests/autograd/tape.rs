//! Modes, and what the tape keeps and refuses.

use mxrs_autograd::{Context, DType, GradReq, NDArray, Result};
use mxrs_autograd::{is_recording, is_training, pause, predict_mode, record, train_mode};
use mxrs_storage::Pool;

use crate::common::*;

fn mode() -> (bool, bool) {
    (is_recording(), is_training())
}

#[test]
fn modes_nest_and_belong_to_their_thread() {
    assert_eq!([mode(), record(mode), train_mode(mode)], [(false, false), (true, true), (false, true)]);
    let nested = record(|| [predict_mode(mode), pause(mode), std::thread::spawn(mode).join().unwrap(), mode()]);
    assert_eq!(nested, [(true, false), (false, false), (false, false), (true, true)]);
}

#[test]
fn a_panic_ends_its_mode() {
    assert!(std::panic::catch_unwind(|| record(|| panic!("on purpose"))).is_err());
    assert_eq!(mode(), (false, false));
}

#[test]
fn backward_needs_a_record_and_a_fitting_head() -> Result<()> {
    let x = leaf(&[1.0, 2.0]);
    assert_fails(x.square()?.backward(), &["record()", "attach_grad"]);
    assert_fails(record(|| x.square())?.backward_with(&vector(&[1.0])), &["head", "(2,)", "(1,)"]);
    assert_fails(vector(&[1.0]).grad(), &["attach_grad"]);
    assert_fails(x.astype(DType::I32)?.attach_grad(GradReq::Write), &["int32", "gradient"]);
    Ok(())
}

#[test]
fn a_second_backward_fails_and_keeps_the_first_ones_gradient() {
    both_ways(|cache| {
        let x = leaf(&[3.0]);
        let y = record(|| call(cache, &x, NDArray::square)).unwrap();
        y.backward().unwrap();
        assert_fails(y.backward(), &["freed", "record again"]);
        assert_fails(record(|| &y + &x).unwrap().backward(), &["freed"]);
        assert_eq!(grad(&x), [6.0]);
    });
}

#[test]
fn a_detached_array_is_a_constant() {
    both_ways(|cache| {
        let x = leaf(&[3.0]);
        record(|| call(cache, &x, |x| x * x.square()?.detach()?)).unwrap().backward().unwrap();
        assert_eq!(grad(&x), [9.0]);
    });
}

#[test]
fn views_share_memory_and_pass_gradients() -> Result<()> {
    let x = leaf(&[1.0, 2.0, 3.0, 4.0]);
    let last_row = || x.reshape([2, 2])?.slice(1..2);
    last_row()?.fill(5.0)?;
    record(|| last_row()?.square())?.backward()?;
    assert_eq!([read(&x), grad(&x)], [[1.0, 2.0, 5.0, 5.0], [0.0, 0.0, 10.0, 10.0]]);
    Ok(())
}

#[test]
fn a_write_through_a_view_before_backward_is_refused() {
    both_ways(|cache| {
        let x = leaf(&[2.0, 2.0]);
        let y = record(|| call(cache, &x, NDArray::square)).unwrap();
        x.slice(0..1).unwrap().fill(10.0).unwrap();
        assert_fails(y.backward(), &["square", "overwritten"]);
        assert_eq!(grad(&x), [0.0, 0.0]);
    });
}

#[test]
fn a_write_to_what_no_gradient_reads_is_harmless() {
    both_ways(|cache| {
        let x = leaf(&[2.0]);
        let y = record(|| call(cache, &x, |x| (x + 1.0)?.square())).unwrap();
        x.fill(10.0).unwrap();
        y.backward().unwrap();
        assert_eq!(grad(&x), [6.0]);
    });
}

#[test]
fn a_write_in_place_is_not_recorded() {
    let x = leaf(&[2.0]);
    assert_fails(record(|| vector(&[0.0]).accumulate(&x)), &["in place", "pause()"]);
    record(|| pause(|| x.fill(1.0))).unwrap();
    assert_eq!(read(&x), [1.0]);
}

#[test]
fn a_gradient_can_be_the_next_head() {
    both_ways(|cache| {
        let x = leaf(&[1.0]);
        x.grad().unwrap().fill(10.0).unwrap();
        let y = record(|| call(cache, &x, |x| (x * 2.0)? + (x * 3.0)?)).unwrap();
        y.backward_with(&x.grad().unwrap()).unwrap();
        assert_eq!(grad(&x), [50.0]);
    });
}

#[test]
fn a_gradient_can_be_an_operand_of_the_next_pass() {
    both_ways(|cache| {
        let x = leaf(&[1.0]);
        let earlier = x.grad().unwrap();
        earlier.fill(10.0).unwrap();
        record(|| call(cache, &x, |x| (x * &earlier)? + x)).unwrap().backward().unwrap();
        assert_eq!(grad(&x), [11.0]);
    });
}

#[test]
fn gradients_cross_devices() -> Result<()> {
    let x = leaf(&[3.0]);
    let y = record(|| x.as_in_context(Context::cpu(1))?.square())?;
    y.backward()?;
    assert_eq!((y.context(), x.grad()?.context(), grad(&x)), (Context::cpu(1), CPU, vec![6.0]));
    assert_fails(&x + &y, &["cpu(0)", "cpu(1)", "as_in_context"]);
    Ok(())
}

#[test]
fn a_record_goes_with_its_arrays_or_with_backward() -> Result<()> {
    let context = Context::cpu(10);
    let x = NDArray::ones([256], context)?;
    x.attach_grad(GradReq::Write)?;
    let live = || {
        x.grad()?.wait()?;
        // Other tests make jobs fail on purpose.
        drop(mxrs_autograd::wait_all());
        Ok::<_, mxrs_autograd::Error>(Pool::of(context).stats().live)
    };
    let (idle, chain) = (live()?, || record(|| (0..10).try_fold(x.clone(), |y, _| y.tanh())));
    let y = chain()?;
    assert_eq!(live()?, idle + 10 * 1024);
    y.backward()?;
    assert_eq!(live()?, idle + 1024);
    drop((y, chain()?));
    assert_eq!(live()?, idle);
    Ok(())
}
