//! `grad`, `retain_graph`, gradients of gradients, and users' own functions.

use mxrs_autograd::{Backward, CachedOp, Function, GradReq, NDArray, Op, Result, is_recording, op, record};

use crate::common::*;

#[test]
fn grad_returns_gradients_and_leaves_attached_ones_alone() -> Result<()> {
    both_ways(|cache| {
        let (x, w) = (leaf(&[1.0, 2.0]), leaf(&[5.0, 7.0]));
        let y = record(|| call(cache, &x, NDArray::square)? * &w).unwrap();
        let gradients = mxrs_autograd::grad(&y, &[&w, &x, &w]).unwrap();
        assert_eq!(gradients.iter().map(read).collect::<Vec<_>>(), [[1.0, 4.0], [10.0, 28.0], [1.0, 4.0]]);
        assert_eq!([grad(&x), grad(&w)], [[0.0, 0.0]; 2]);
        assert_fails(y.backward(), &["freed", "retain_graph"]);
    });
    Ok(())
}

#[test]
fn grad_takes_an_inner_array_and_frees_only_what_follows_it() -> Result<()> {
    let x = leaf(&[3.0]);
    let inner = record(|| x.square())?;
    let y = record(|| (&inner * &inner)? + &inner)?;
    assert_eq!(read(&mxrs_autograd::grad(&y, &[&inner])?[0]), [19.0]);
    inner.backward()?;
    assert_eq!(grad(&x), [6.0]);
    Ok(())
}

#[test]
fn returned_gradients_are_arrays_of_their_own() -> Result<()> {
    let (a, b, head) = (leaf(&[1.0]), leaf(&[1.0]), vector(&[4.0]));
    let gradients = Backward::with_heads(&[(&record(|| &a + &b)?, &head)]).grad(&[&a, &b])?;
    gradients[0].fill(0.0)?;
    assert_eq!([read(&gradients[1]), read(&head)], [[4.0]; 2]);
    Ok(())
}

#[test]
fn grad_names_a_variable_that_it_cannot_reach() -> Result<()> {
    let (x, unused) = (leaf(&[3.0]), leaf(&[1.0]));
    let y = record(|| x.square())?;
    assert_fails(mxrs_autograd::grad(&y, &[&x, &unused]), &["not computed from variable 1"]);
    assert_fails(mxrs_autograd::grad(&y, &[&vector(&[1.0])]), &["variable 0", "attach_grad"]);
    assert_fails(Backward::of(&y).create_graph(true).run(), &["call grad"]);
    let blocked = record(|| x.apply(op::BlockGrad::new(), &[]))?;
    assert_eq!(read(&mxrs_autograd::grad(&blocked, &[&x])?[0]), [0.0]);
    Ok(())
}

#[test]
fn a_retained_record_gives_the_same_gradient_again() {
    let _random = own_random_numbers();
    both_ways(|cache| {
        let x = leaf(&(0..200).map(|at| f64::from(at) / 100.0 - 1.0).collect::<Vec<_>>());
        let forward = |x: &NDArray| x.tanh()?.apply(op::Dropout::new(), &[])?.exp()?.square()?.sigmoid()? * x;
        let y = record(|| call(cache, &x, forward)).unwrap();
        let passes = [true, true, false].map(|retain| {
            x.grad().unwrap().fill(f64::NAN).unwrap();
            Backward::of(&y).retain_graph(retain).run().unwrap();
            grad(&x)
        });
        assert_eq!([&passes[0], &passes[1]], [&passes[2]; 2]);
        assert_fails(y.backward(), &["freed"]);
    });
}

#[test]
fn several_outputs_add_their_gradients() -> Result<()> {
    let x = leaf(&[3.0]);
    let (square, triple) = (record(|| x.square())?, record(|| &x * 3.0)?);
    Backward::of(&square).and(&triple).run()?;
    assert_eq!(grad(&x), [9.0]);
    Ok(())
}

fn matrix(shape: &[usize], seed: usize, shift: (usize, f64)) -> NDArray {
    let value = |at: usize| 0.45 + ((at * 7 + seed * 3) as f64).sin() * 0.9 + if at == shift.0 { shift.1 } else { 0.0 };
    let array = NDArray::from_slice(&(0..shape.iter().product()).map(value).collect::<Vec<_>>(), shape, CPU).unwrap();
    array.attach_grad(GradReq::Write).unwrap();
    array
}

/// Checks the gradient of the squared size of `forward`'s gradients against finite differences.
fn assert_second_order(name: &str, shapes: &[&[usize]], forward: impl Fn(&[&NDArray]) -> Result<NDArray>) {
    let penalty = |changed: usize, shift: (usize, f64)| -> Result<_> {
        let input =
            |(index, shape): (usize, &&[usize])| matrix(shape, index, if index == changed { shift } else { (0, 0.0) });
        let inputs: Vec<_> = shapes.iter().enumerate().map(input).collect();
        let variables: Vec<_> = inputs.iter().collect();
        let penalty = record(|| {
            let gradients = Backward::of(&forward(&variables)?.sigmoid()?).create_graph(true).grad(&variables)?;
            gradients.iter().try_fold(vector(&[0.0]), |sum, gradient| sum + gradient.square()?.sum()?)
        })?;
        Ok((penalty, inputs))
    };
    let (total, inputs) = penalty(0, (0, 0.0)).unwrap_or_else(|error| panic!("{name}: {error}"));
    total.backward().unwrap_or_else(|error| panic!("{name}: {error}"));
    for (index, input) in inputs.iter().enumerate() {
        for (at, found) in grad(input).into_iter().enumerate() {
            let [up, down] = [1e-6, -1e-6].map(|step| read(&penalty(index, (at, step)).unwrap().0)[0]);
            let expected = (up - down) / 2e-6;
            assert!((found - expected).abs() < 1e-6 * expected.abs().max(1.0), "{name}: {found} is not {expected}");
        }
    }
}

fn parse(text: &str) -> Op {
    let mut words = text.split(' ');
    Op::parse(words.next().unwrap(), words.map(|word| word.split_once('=').unwrap())).unwrap()
}

#[test]
fn second_order_gradients_equal_finite_differences() {
    const ONE: &[&[usize]] = &[&[2, 3]];
    let cases: &[(&str, &[&[usize]])] = &[
        ("exp", ONE),
        ("tanh", ONE),
        ("relu", ONE),
        ("abs", ONE),
        ("square", ONE),
        ("softsign", ONE),
        ("_rdiv_scalar scalar=0.1", ONE),
        ("clip a_min=0 a_max=1", ONE),
        ("Activation act_type=softrelu", ONE),
        ("softmax", ONE),
        ("log_softmax", ONE),
        ("mean axis=0", ONE),
        ("transpose", ONE),
        ("Flatten", &[&[2, 2, 2]]),
        ("LeakyReLU slope=0.1", ONE),
        ("LeakyReLU act_type=elu", ONE),
        ("LeakyReLU act_type=selu", ONE),
        ("LeakyReLU act_type=gelu", ONE),
        ("LeakyReLU act_type=prelu", &[&[2, 3], &[3]]),
        ("FullyConnected num_hidden=2", &[&[2, 3], &[2, 3], &[2]]),
        ("FullyConnected num_hidden=2 flatten=False no_bias=True", &[&[2, 2, 3], &[2, 3]]),
        ("Convolution kernel=(2,2) num_filter=2 stride=(2,1)", &[&[1, 2, 3, 2], &[2, 2, 2, 2], &[2]]),
        ("broadcast_mul", &[&[2, 3], &[1, 3]]),
        ("broadcast_div", &[&[2, 3], &[2, 1]]),
    ];
    for (text, shapes) in cases {
        assert_second_order(text, shapes, |inputs| inputs[0].apply(parse(text), &inputs[1..]));
    }
}

#[test]
fn a_third_derivative_and_a_constant_one() -> Result<()> {
    let x = leaf(&[2.0]);
    let mut y = record(|| x.square()? * &x)?;
    for expected in [12.0, 12.0, 6.0, 0.0, 0.0] {
        y = Backward::of(&y).create_graph(true).grad(&[&x])?.remove(0);
        assert_eq!(read(&y), [expected]);
    }
    Ok(())
}

#[test]
fn a_second_order_gradient_that_is_missing_is_an_error() -> Result<()> {
    let (x, grid) = (matrix(&[1, 1, 2, 2], 0, (0, 0.0)), matrix(&[1, 2, 2, 2], 1, (0, 0.0)).detach()?);
    both_ways(|cache| {
        let y = record(|| call(cache, &x, |x| x.apply(op::BilinearSampler::new(), &[&grid])?.exp())).unwrap();
        let slope = Backward::of(&y).create_graph(true).grad(&[&x]).unwrap().remove(0);
        assert_fails(slope.backward(), &["gradient"]);
    });
    Ok(())
}

/// Gives `a * b` and `exp(a)`.
struct ProductAndExp;

impl Function for ProductAndExp {
    fn forward(&self, inputs: &[NDArray], saved: &mut Vec<NDArray>) -> Result<Vec<NDArray>> {
        assert!(!is_recording());
        let exp = inputs[0].exp()?;
        saved.extend([inputs[0].clone(), inputs[1].clone(), exp.clone()]);
        Ok(vec![(&inputs[0] * &inputs[1])?, exp])
    }

    fn backward(&self, heads: &[NDArray], saved: &[NDArray]) -> Result<Vec<Option<NDArray>>> {
        let first = ((&heads[0] * &saved[1])? + (&heads[1] * &saved[2])?)?;
        Ok(vec![Some(first), Some((&heads[0] * &saved[0])?)])
    }
}

/// Passes its input on, and gives whatever it holds as the gradients.
struct Claims(Vec<Option<NDArray>>);

impl Function for Claims {
    fn forward(&self, inputs: &[NDArray], _: &mut Vec<NDArray>) -> Result<Vec<NDArray>> {
        Ok(inputs.to_vec())
    }

    fn backward(&self, _: &[NDArray], _: &[NDArray]) -> Result<Vec<Option<NDArray>>> {
        Ok(self.0.clone())
    }
}

#[test]
fn a_function_uses_its_own_backward() -> Result<()> {
    let (a, b) = (leaf(&[0.0]), leaf(&[5.0]));
    record(|| ProductAndExp.call(&[&a, &b]))?[0].backward()?;
    assert_eq!([grad(&a), grad(&b)], [[5.0], [0.0]]);
    for (claim, expected) in [(Some(vector(&[7.0])), 14.0), (None, 0.0)] {
        record(|| Claims(vec![claim]).call(&[&(&a * 2.0)?]))?[0].backward()?;
        assert_eq!(grad(&a), [expected]);
    }
    assert_second_order("function", &[&[3], &[3]], |inputs| {
        let outputs = ProductAndExp.call(inputs)?;
        &outputs[0] - &outputs[1]
    });
    Ok(())
}

#[test]
fn a_function_is_checked() -> Result<()> {
    let x = leaf(&[1.0]);
    assert_fails(record(|| Claims(Vec::new()).call(&[&x]))?[0].backward(), &["Claims", "0 gradients for 1 inputs"]);
    let wrong_shape = Claims(vec![Some(vector(&[1.0, 2.0]))]);
    assert_fails(record(|| wrong_shape.call(&[&x]))?[0].backward(), &["Claims", "(2,)", "input 0"]);
    let outputs = record(|| ProductAndExp.call(&[&x, &x]))?;
    x.fill(2.0)?;
    assert_fails(outputs[0].backward(), &["ProductAndExp", "overwritten"]);

    let cache = CachedOp::default();
    let hybridized = || call(Some(&cache), &x, |x| Ok(ProductAndExp.call(&[x, x])?.remove(0)));
    assert_eq!(read(&hybridized()?), [4.0]);
    assert_fails(record(hybridized), &["ProductAndExp", "hybridized"]);
    Ok(())
}
