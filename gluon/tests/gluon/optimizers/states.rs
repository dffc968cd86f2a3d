//! Saving and restoring a trainer.

use super::*;

fn trainer_for(net: &dyn Block, optimizer: impl Optimizer) -> Trainer {
    Trainer::new(net.parameters(), optimizer).schedule(schedule::Poly::new(12).warmup_steps(2))
}

fn check_resuming(make: &dyn Fn() -> Box<dyn Optimizer>) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    for (dtype, name) in [(DType::F32, "a.states"), (DType::F16, "a.safetensors"), (DType::F64, "a.npz")] {
        let (unbroken, [states, params]) = (layers(), [name, "a.params"].map(|name| folder.path().join(name)));
        unbroken.parameters().cast(dtype)?;
        let mut trainer = trainer_for(&unbroken, make());
        trainer.set_learning_rate(0.07);
        run(&unbroken, &mut trainer, 0..3, 5)?;
        trainer.save_states(&states)?;
        unbroken.save_parameters(&params)?;
        run(&unbroken, &mut trainer, 3..6, 5)?;

        let resumed = bare_layers();
        resumed.parameters().cast(dtype)?;
        let mut trainer = trainer_for(&resumed, make());
        trainer.load_states(&states)?;
        // A state that was loaded and never used is saved whole too.
        trainer.save_states(&states)?;
        trainer.load_states(&states)?;
        assert_eq!(trainer.num_update(), 3);
        resumed.load_parameters(&params, Context::cpu(1))?;
        run(&resumed, &mut trainer, 3..6, 5)?;
        assert_eq!(all_values(&resumed), all_values(&unbroken));
    }
    Ok(())
}

#[test]
fn a_restored_trainer_continues_with_the_same_bits() {
    each_optimizer(check_resuming);
}

/// Scales each row's step by a count of its own, and every step by a number that shrinks.
struct ByRows;

impl Optimizer for ByRows {
    fn name(&self) -> &str {
        "by rows"
    }

    fn learning_rate(&self) -> f64 {
        1.0
    }

    fn states(&self, weight: &Shape) -> Vec<State> {
        let mut rows = vec![1; weight.len()];
        rows[0] = weight[0];
        vec![State::new("visits", &rows[..]).initial_value(2.0)]
    }

    fn scalars(&self) -> Vec<f64> {
        vec![1.0]
    }

    fn update(&self, update: Update<'_>) -> Result<()> {
        let (visits, rate) = (&update.states[0], update.learning_rate * update.rescale_grad * update.scalars[0]);
        update.subtract(&((update.grad / visits)? * rate)?)?;
        update.scalars[0] *= 0.75;
        visits.assign(&(visits + 1.0)?)
    }
}

#[test]
fn a_users_optimizer_steps_survives_a_failure_and_resumes() -> Result<()> {
    let _turn = waiting_turn();
    let (net, grad) = (Scales::new(&vector(&[0.0])), vector(&[-4.0]));
    let mut trainer = Trainer::new(net.parameters(), ByRows);
    assert_eq!([net.step(&mut trainer, &grad)?, net.step(&mut trainer, &grad)?], [[2.0], [3.0]]);
    assert_eq!(net.step(&mut trainer, &behaviour::failed(&grad)?)?, [3.0]);
    assert!(net.weight.grad()?.wait().is_err());
    let mut arrays = trainer.to_arrays()?;
    arrays.push(("trainer:scalars".into(), vector(&[1.0, 1.0])));
    assert_fails(trainer.load_arrays(&arrays), &["2 scalars"]);
    check_resuming(&|| Box::new(ByRows))
}

#[test]
fn arrays_are_a_snapshot_that_can_go_beside_others() -> Result<()> {
    let net = layers();
    let mut trainer = trainer_for(&net, Adam::new(0.1));
    run(&net, &mut trainer, 0..2, 1)?;
    let mut arrays = trainer.to_arrays()?;
    arrays.push(("epoch".into(), vector(&[4.0])));
    let mut again = || {
        trainer.load_arrays(&arrays)?;
        fill(&net)?;
        run(&net, &mut trainer, 2..4, 1).map(|()| all_values(&net))
    };
    assert_eq!(again()?, again()?);
    Ok(())
}

#[test]
fn a_state_that_does_not_fit_changes_nothing() -> Result<()> {
    let net = layers();
    let mut trainer = trainer_for(&net, Nadam::new(0.1));
    run(&net, &mut trainer, 0..1, 1)?;
    let old = trainer.to_arrays()?;
    run(&net, &mut trainer, 1..2, 1)?;
    let contents = |trainer: &Trainer| trainer.to_arrays().unwrap().iter().map(|(_, it)| read(it)).collect::<Vec<_>>();
    let (before, integers) = (contents(&trainer), |values: &[f64]| vector(values).astype(DType::I64).ok());

    for (missing, _) in &old {
        let rest: Vec<_> = old.iter().filter(|(name, _)| name != missing).cloned().collect();
        assert_fails(trainer.load_arrays(&rest), &[missing]);
    }
    let changes = [
        ("version", integers(&[2.0]), "newer"),
        ("version", Some(vector(&[1.0])), "float64"),
        ("updates", integers(&[0.0, -1.0]), "negative"),
        ("updates", integers(&[1.0]), "1 values"),
        ("shape:1.weight", integers(&[2.0, 4.0]), "(2, 4)"),
        ("state:1.weight:variance", Some(waves([3, 2], 0)), "(2, 3)"),
        ("state:1.bias:mean", integers(&[1.0, 2.0]), "floating-point"),
        ("master:1.bias", Some(waves([3], 0)), "(2,)"),
        ("steps:2.weight", integers(&[0.0]), "2.weight"),
    ];
    for (key, array, word) in changes {
        let key = format!("trainer:{key}");
        let changed = old.iter().filter(|(name, _)| *name != key).cloned().chain([(key.clone(), array.unwrap())]);
        assert_fails(trainer.load_arrays(&changed.collect::<Vec<_>>()), &[word]);
    }
    assert_fails(trainer.load_states(fixture("saved.params")), &["saved.params", "no trainer's state"]);
    assert_fails(trainer.load_states(fixture("optimizers/mxnet.states")), &["mxnet.states", "pickle"]);
    assert_eq!(contents(&trainer), before);
    assert_fails(trainer_for(&net, Adam::default()).load_arrays(&old), &["\"nadam\", not \"adam\""]);
    Ok(())
}

#[test]
fn a_state_for_other_shapes_is_refused_once_they_are_known() -> Result<()> {
    let (net, wider) = (layers(), initialized(bare_layers()));
    let [mut trainer, mut other] = [&net, &wider].map(|net| trainer_for(net, Sgd::new(0.1).momentum(0.9)));
    run(&net, &mut trainer, 0..1, 1)?;
    assert_fails(trainer_for(&net, Sgd::default()).load_arrays(&trainer.to_arrays()?), &["settings", "momentum"]);
    other.load_arrays(&trainer.to_arrays()?)?;
    autograd::record(|| wider.forward(&waves([1, 6], 0)))?.backward()?;
    let before = all_values(&wider);
    assert_fails(other.step(1), &["0.weight", "(3, 6)", "(3, 4)"]);
    assert_eq!(all_values(&wider), before);
    Ok(())
}

/// The file is what `save_states` wrote after three steps, when Nadam had a scalar. It must never be written again.
#[test]
fn a_file_of_version_1_still_opens() -> Result<()> {
    let (net, file) = (layers(), fixture("optimizers/version1.states"));
    let mut restored = trainer_for(&net, Nadam::default());
    restored.load_states(&file)?;
    let contents = |arrays: Vec<(String, NDArray)>| {
        HashMap::<_, _>::from_iter(arrays.into_iter().map(|(name, array)| (name, read(&array))))
    };
    let mut saved = contents(autograd::load(&file)?);
    assert!(saved.remove("trainer:scalars").is_some());
    assert_eq!(contents(restored.to_arrays()?), saved);
    run(&net, &mut restored, 3..6, 5)?;
    assert_eq!(restored.num_update(), 6);
    Ok(())
}
