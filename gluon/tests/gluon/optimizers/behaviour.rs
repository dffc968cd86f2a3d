//! Large, narrow, vanishing and failed gradients, bad settings, and clipping by norm.

use super::*;

#[test]
fn a_large_weight_moves_as_its_repeated_part_does() {
    // Neither a whole number of tasks nor of vectors. Both norms grow alike, so their ratio stays.
    let repeated = |part: &NDArray| NDArray::concat(&[part; 151], 0);
    each_optimizer(|make| {
        let (small, large) = (Scales::new(&waves([131], 1)), Scales::new(&repeated(&waves([131], 1))?));
        let mut trainers = [&small, &large].map(|net| Trainer::new(net.parameters(), make()));
        for phase in [7, 8] {
            small.step(&mut trainers[0], &waves([131], phase))?;
            large.step(&mut trainers[1], &repeated(&waves([131], phase))?)?;
        }
        assert_close("weights", &weights(&large), &repeated(&weights(&small))?, 1e-6);
        Ok(())
    });
}

#[test]
fn other_data_types_follow_float32() {
    each_optimizer(|make| {
        let after = |dtype| {
            let net = Scales::new(&waves([9], 1).astype(DType::F16)?.astype(dtype)?);
            let mut trainer = Trainer::new(net.parameters(), make());
            for phase in 20..25 {
                net.step(&mut trainer, &waves([9], phase).astype(DType::F16)?.astype(dtype)?)?;
            }
            net.weight.data()
        };
        assert_close("float64", &after(DType::F64)?, &after(DType::F32)?, 1e-6);
        assert_eq!(read(&after(DType::F16)?), read(&after(DType::F32)?.astype(DType::F16)?));
        Ok(())
    });
}

#[test]
fn small_steps_add_up_in_float16_and_a_write_to_the_weight_holds() -> Result<()> {
    let half = |value| NDArray::full([1], value, DType::F16, CPU);
    let net = Scales::new(&half(2048.0)?);
    let mut trainer = Trainer::new(net.parameters(), Sgd::new(0.25));
    let seen: Vec<_> = (0..8).map(|_| net.step(&mut trainer, &half(-1.0)?)).collect::<Result<_>>()?;
    assert_eq!([&seen[0], &seen[7]], [&[2048.0], &[2050.0]]);
    net.weight.set_data(&half(3.0)?)?;
    assert_eq!(net.step(&mut trainer, &half(-1.0)?)?, [3.25]);
    Ok(())
}

#[test]
fn vanishing_gradients_and_rates_leave_neither_nan_nor_denormals() {
    each_optimizer(|make| {
        let net = Scales::new(&vector(&[0.0, 0.0, 1.0]).astype(DType::F32)?);
        let mut trainer = Trainer::new(net.parameters(), make()).schedule(schedule::Cosine::new(3));
        for _ in 0..5 {
            net.step(&mut trainer, &vector(&[0.0, 2e-38, 1e-20]).astype(DType::F32)?)?;
        }
        let arrays = trainer.to_arrays()?.into_iter().map(|(_, array)| array).chain([net.weight.data()?]);
        for array in arrays.filter(|array| array.dtype() == DType::F32) {
            let values = array.to_vec::<f32>()?;
            assert!(values.iter().all(|value| *value == 0.0 || value.is_normal()), "{values:?}");
        }
        Ok(())
    });
}

/// It has the shape of `like`, and holds a failure.
pub fn failed(like: &NDArray) -> Result<NDArray> {
    let scores = NDArray::zeros([1, 1], CPU)?;
    scores.attach_grad(GradReq::Write)?;
    let no_class = NDArray::ones([1], CPU)?;
    autograd::record(|| scores.apply(op::SoftmaxOutput::new(), &[&no_class]))?.backward()?;
    like * scores.grad()?.sum()?.astype(like.dtype())?
}

#[test]
fn a_failed_gradient_leaves_the_weight_and_its_states_good() {
    let _turn = waiting_turn();
    each_optimizer(|make| {
        for dtype in [DType::F32, DType::F16] {
            let (net, grad) = (Scales::new(&waves([4], 1).astype(dtype)?), waves([4], 9).astype(dtype)?);
            let mut trainer = Trainer::new(net.parameters(), make());
            let before = net.step(&mut trainer, &grad)?;
            assert_eq!(net.step(&mut trainer, &failed(&grad)?)?, before);
            assert_fails(clip_global_norm(&net.parameters(), 1.0), &["label 1"]);
            trainer.to_arrays()?.iter().try_for_each(|(_, array)| array.wait())?;
            assert!(net.step(&mut trainer, &grad)?.iter().all(|value| value.is_finite()));
        }
        Ok(())
    });
}

#[test]
fn bad_settings_are_refused_and_the_gradient_is_kept() -> Result<()> {
    assert_fails(create("adamm", Options::new()), &["\"adamm\"", "sgd, nag, adam", "lars"]);
    assert_fails(create("sgd", Options::new().momentum(9.0)), &["momentum of sgd is 9"]);
    assert_fails(create("adam", Options::new().learning_rate(f64::NAN)), &["learning rate", "NaN"]);
    assert_fails(create("adam", Options::new().clip_gradient(0.0)), &["clip_gradient"]);
    assert_fails(create("lamb", Options::new().wd(-1.0)), &["wd of lamb"]);

    let net = Scales::new(&vector(&[1.0]));
    assert_fails(
        net.step(&mut Trainer::new(net.parameters(), Adam::default().beta1(1.0)), &vector(&[4.0])),
        &["beta1"],
    );
    let mut trainer = Trainer::new(net.parameters(), create("sgd", Options::new().learning_rate(0.5))?);
    trainer.step(8)?;
    assert_eq!(values(&net, "weight"), [0.75]);
    Ok(())
}

#[test]
fn clipping_scales_all_arrays_alike_and_only_down() -> Result<()> {
    let arrays = [vector(&[3.0, 0.0]), NDArray::full([2, 2], -2.0, DType::F16, Context::cpu(1))?, vector(&[])];
    assert_eq!(clip_global_norm(&arrays, 6.0)?, 5.0);
    assert_eq!(read(&arrays[0]), [3.0, 0.0]);
    assert_eq!(clip_global_norm(&arrays, 2.5)?, 5.0);
    assert_close("the first", &arrays[0], &vector(&[1.5, 0.0]), 1e-8);
    assert_eq!(read(&arrays[1]), [-1.0; 4]);

    let huge = vec![NDArray::full([4], 2f64.powi(100), DType::F32, CPU)?];
    assert_eq!((clip_global_norm(&huge, 2.0)?, read(&huge[0])), (2f64.powi(101), vec![1.0; 4]));
    for bad in [f64::NAN, f64::INFINITY] {
        let arrays = [vector(&[7.0]), vector(&[bad])];
        assert_fails(clip_global_norm(&arrays, 1.0), &["norm is", &bad.to_string()]);
        assert_eq!(read(&arrays[0]), [7.0]);
    }
    assert_fails(clip_global_norm(&arrays, -1.0), &["-1"]);
    assert_fails(clip_global_norm(&arrays[..0], 1.0), &["no gradients"]);
    Ok(())
}

#[test]
fn a_step_takes_the_clipped_gradients_of_the_parameters_that_have_one() -> Result<()> {
    let net = layers();
    net.parameters().get("0.bias")?.set_grad_req(GradReq::Null)?;
    let (before, mut trainer) = (weights(&net), Trainer::new(net.parameters(), Sgd::new(1.0)));
    autograd::record(|| net.forward(&waves([5, 4], 3)))?.backward()?;
    assert!(clip_global_norm(&net.parameters(), 0.5)? > 5.0);
    trainer.step(1)?;
    assert_close("the step's norm", &(weights(&net) - before)?.square()?.sum()?.sqrt()?, &vector(&[0.5]), 1e-6);
    Ok(())
}

#[test]
fn no_optimizers_step_depends_on_the_other_weights() {
    each_optimizer(|make| {
        let [alone, among, other] = [0; 3].map(|_| Scales::new(&waves([4], 1)));
        let both = Parameters::new().with("a", &other).with("b", &among);
        let (mut single, mut shared) = (Trainer::new(alone.parameters(), make()), Trainer::new(both, make()));
        for step in 0..4 {
            autograd::record(|| other.forward(&waves([4], 50 + step)))?.backward()?;
            assert_eq!(among.step(&mut shared, &waves([4], step))?, alone.step(&mut single, &waves([4], step))?);
        }
        Ok(())
    });
}

#[test]
fn adadelta_takes_a_rate_however_it_is_given() -> Result<()> {
    let first_step = |make: &dyn Fn(Parameters) -> Trainer| {
        let scales = Scales::new(&vector(&[0.0]));
        scales.step(&mut make(scales.parameters()), &vector(&[1.0])).unwrap()[0]
    };
    let whole = first_step(&|it| Trainer::new(it, AdaDelta::new()));
    assert!((whole + (1e-5f64 / (0.1 + 1e-5)).sqrt()).abs() < 1e-12);
    let by_name = || create("adadelta", Options::new().learning_rate(0.25)).unwrap();
    for quarter in [
        first_step(&|it| Trainer::new(it, AdaDelta::new().with_learning_rate(0.25))),
        first_step(&|it| Trainer::new(it, by_name())),
        first_step(&|it| Trainer::new(it, AdaDelta::new()).schedule(|base: f64, _: u64| base / 4.0)),
    ] {
        assert_eq!(quarter, whole / 4.0);
    }
    Ok(())
}
