//! Ten steps of each optimizer against MXNet's.

use super::*;

#[track_caller]
fn check(case: &str, net: &dyn Block) {
    let files: &[_] = if case.contains("adamw") { &["answers.npz", "version2.npz"] } else { &["answers.npz"] };
    for file in files {
        assert_close(case, &weights(net), &answers(file)[case], 1e-5);
    }
}

#[test]
fn ten_steps_with_the_defaults_agree() -> Result<()> {
    assert_eq!(names().count(), 15);
    for name in names().filter(|name| *name != "groupadagrad") {
        let net = layers();
        run(&net, &mut Trainer::new(net.parameters(), create(&name.to_uppercase(), Options::new())?), 0..10, 1)?;
        check(&format!("default/{name}"), &net);
    }
    Ok(())
}

#[test]
fn ten_steps_with_every_setting_agree() -> Result<()> {
    macro_rules! tuned {
        ($($case:literal: $optimizer:expr,)*) => {
            [$(($case, Box::new($optimizer.wd(0.05).clip_gradient(0.3).rescale_grad(1.5)) as Box<dyn Optimizer>)),*]
        };
    }
    let rms_prop = RmsProp::new(0.1).gamma1(0.7).epsilon(0.01).clip_weights(0.6);
    let cases = tuned! {
        "sgd": Sgd::new(0.1).momentum(0.8),
        "sgd plain": Sgd::new(0.1),
        "nag": Nag::new(0.1).momentum(0.8),
        "signum": Signum::new(0.1).momentum(0.6).wd_lh(0.2),
        "signum plain": Signum::new(0.1).momentum(0.0),
        "adagrad": AdaGrad::new(0.1).eps(0.01),
        "adadelta": AdaDelta::new().with_learning_rate(0.1).rho(0.7).epsilon(0.001),
        "rmsprop": rms_prop,
        "rmsprop centered": rms_prop.gamma2(0.5).centered(true),
        "ftrl": Ftrl::new(0.1).lamda1(0.2).beta(0.3),
        "ftml": Ftml::new(0.1).beta1(0.7).beta2(0.9).epsilon(0.01),
        "adam": Adam::new(0.1).beta1(0.7).beta2(0.9).epsilon(0.01),
        "adam late": Adam::new(0.1),
        "adamw": AdamW::new(0.1).beta1(0.7).beta2(0.9).epsilon(0.01),
        "adamw biased": AdamW::new(0.1).beta1(0.7).beta2(0.9).correct_bias(false),
        "adamax": Adamax::new(0.1).beta1(0.7).beta2(0.9),
        "nadam": Nadam::new(0.1).beta1(0.7).beta2(0.9).epsilon(0.01).schedule_decay(0.5),
        "lamb": Lamb::new(0.1).beta1(0.7).beta2(0.9).epsilon(0.01).lower_bound(0.8).upper_bound(1.4),
        "lamb biased": Lamb::new(0.1).bias_correction(false),
        "lars": Lars::new(0.1).momentum(0.8).eta(0.5).eps(0.01),
        "lars uncorrected": Lars::new(0.1).momentum(0.8).eta(0.5).momentum_correction(false),
        "lars exempt": Lars::new(0.1).eta(0.5).exempt_biases(true),
    };
    for (case, optimizer) in cases {
        let (net, begin) = (layers(), if case == "adam late" { 3 } else { 0 });
        net.parameters().get("0.weight")?.set_lr_mult(0.5);
        net.parameters().get("1.weight")?.set_wd_mult(3.0);
        let schedule = schedule::Cosine::new(16).warmup_steps(3);
        let mut trainer = Trainer::new(net.parameters(), optimizer).schedule(schedule).begin_num_update(begin);
        run(&net, &mut trainer, 0..10, 5)?;
        assert_eq!(trainer.num_update(), begin + 10);
        check(&format!("tuned/{case}"), &net);
    }
    Ok(())
}

#[test]
fn ten_steps_with_a_sum_for_each_row_agree() -> Result<()> {
    let net = Scales::new(&waves([3, 4], 1));
    let mut trainer = Trainer::new(net.parameters(), GroupAdaGrad::new(0.1));
    (0..10).try_for_each(|step| net.step(&mut trainer, &waves([3, 4], 100 + step)).map(drop))?;
    assert_close("groupadagrad", &net.weight.data()?, &answers("answers.npz")["rows/groupadagrad"], 1e-5);
    Ok(())
}
