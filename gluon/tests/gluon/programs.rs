//! A plan is the program: it gives the same values, states and random numbers, in whatever order a block works.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once};

use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::Pool;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::common::*;

/// Doubles its input in training, and adds the number of its earlier calls.
struct Counting(AtomicUsize);

impl custom::CustomOp for Counting {
    fn forward(&self, pass: custom::Forward) -> Result<()> {
        let (scale, calls) = (if pass.training { 2.0 } else { 1.0 }, self.0.fetch_add(1, Ordering::Relaxed));
        let (x, y) = (pass.inputs[0].values::<f32>()?, pass.outputs[0].values::<f32>()?);
        y.iter_mut().zip(x).for_each(|(y, x)| *y = scale * x + calls as f32 / 64.0);
        Ok(())
    }

    fn backward(&self, pass: custom::Backward) -> Result<()> {
        let (dy, dx) = (pass.output_gradients[0].values::<f32>()?, pass.input_gradients[0].values::<f32>()?);
        dx.iter_mut().zip(dy).for_each(|(dx, dy)| *dx = dy * if pass.training { 2.0 } else { 1.0 });
        Ok(())
    }
}

fn counting() -> Op {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| custom::register("counting", |_| Ok(Counting(AtomicUsize::new(0)))).unwrap());
    Op::parse("counting", []).unwrap()
}

#[derive(Clone, Copy, Debug)]
enum Action {
    Conv,
    Norm,
    ConvNorm,
    Drop,
    Noise,
    Subtract,
    /// Adds a moving mean as it is now.
    ReadState,
    /// Adds a view of it that was taken before the first step.
    ReadEarlyView,
    Custom,
    CustomWeight,
    HostDraw,
    SeededDrop,
}

#[derive(Clone, Copy, Debug)]
enum Mode {
    Callers,
    Train,
    Predict,
    Pause,
}

const PLANNED: &[Action] = {
    use Action::*;
    &[Conv, Norm, Norm, ConvNorm, Drop, Drop, Noise, Subtract, Subtract, ReadState, ReadEarlyView, Custom, CustomWeight]
};
const MODES: &[Mode] = &[Mode::Callers, Mode::Callers, Mode::Callers, Mode::Train, Mode::Predict, Mode::Pause];

/// Operands are counted back from the newest value, and a step may use either of two layers of its kind.
type Step = (Action, Mode, [usize; 2], usize);

struct Program {
    convs: Vec<nn::Conv2D>,
    norms: Vec<nn::BatchNorm>,
    /// Each with its own custom operator, since jobs that share no array have no order.
    steps: Vec<(Step, Op)>,
}

children!(Program { convs, norms });

impl Program {
    /// One layer of each kind knows its shapes, and the other draws its weights in the first call.
    fn new(steps: &[Step]) -> Self {
        let (conv, norm) = (|| nn::Conv2D::new(4, 3).padding(1), || nn::BatchNorm::new().epsilon(0.1));
        let (convs, norms) = (vec![conv().in_channels(4), conv()], vec![norm().in_channels(4), norm()]);
        let program = Self { convs, norms, steps: steps.iter().map(|&step| (step, counting())).collect() };
        program.initialize(init::Xavier::new(), CPU).unwrap();
        program
    }

    fn mean(&self) -> Result<NDArray> {
        self.norms[0].parameters().get("running_mean").unwrap().data()?.reshape([1, 4, 1, 1])
    }

    fn act(&self, (action, layer): (Action, usize), custom: &Op, [a, b, early]: [&NDArray; 3]) -> Result<NDArray> {
        let drop = || nn::Dropout::new(0.25).forward(a);
        match action {
            Action::Conv => self.convs[layer].forward(a),
            Action::Norm => self.norms[layer].forward(a),
            Action::ConvNorm => self.norms[layer].forward(&self.convs[0].forward(a)?)?.relu(),
            Action::Drop => drop(),
            Action::Noise => NDArray::normal(0.0, 1.0, a.shape(), CPU)? + a,
            Action::Subtract => a - (b * 0.5)?,
            Action::ReadState => a + self.mean()?,
            Action::ReadEarlyView => a + early,
            Action::Custom => a.apply(custom, &[]),
            Action::CustomWeight => {
                let weight = self.convs[0].weight().data()?.apply(custom, &[])?;
                a.apply(op::Convolution::new([3, 3], 4).pad([1, 1]).no_bias(true), &[&weight])
            }
            Action::HostDraw => a * random::uniform(0.5, 1.5),
            Action::SeededDrop => random::with_seed(5, drop),
        }
    }
}

impl Block for Program {
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let (mut values, early) = (inputs.to_vec(), self.mean()?);
        for ((action, mode, operands, layer), custom) in &self.steps {
            let [a, b] = operands.map(|back| &values[values.len() - 1 - back % values.len()]);
            let act = || self.act((*action, *layer), custom, [a, b, &early]);
            values.push(match mode {
                Mode::Callers => act(),
                Mode::Train => autograd::train_mode(act),
                Mode::Predict => autograd::predict_mode(act),
                Mode::Pause => autograd::pause(act),
            }?);
        }
        // The newest value comes first, so that the outputs reach the steps in another order than the program's.
        Ok(vec![(&values[values.len() - 1] + &inputs[0])?, values[values.len() / 2].copy()?])
    }
}

/// The outputs, the gradients, the parameters and the next random number, after each of some calls in every mode.
fn observe(make: impl FnOnce() -> Box<dyn Block>, batch: usize) -> Result<Vec<NDArray>> {
    let _random = own_random_numbers();
    let (net, x, mut seen) = (make(), scattered([batch, 4, 5, 3]), Vec::new());
    x.attach_grad(GradReq::Write)?;
    for round in 0..5 {
        let call = || net.forward_many(std::slice::from_ref(&x));
        let outputs = match round % 3 {
            0 => autograd::train_mode(call)?,
            1 => call()?,
            _ => {
                let (loss, outputs) = autograd::record(|| call().and_then(|all| Ok(((&all[0] * &all[0])?, all))))?;
                loss.backward()?;
                outputs
            }
        };
        seen.extend(outputs);
        seen.extend([x.grad()?.copy()?, NDArray::normal(0.0, 1.0, [1], CPU)?]);
        for (_, parameter) in net.parameters().iter() {
            seen.extend(parameter.grad().into_iter().chain(parameter.data()).map(|array| array.copy().unwrap()));
        }
    }
    Ok(seen)
}

fn assert_same_hybridized(steps: &[Step], batch: usize) -> Result<()> {
    let plain = observe(|| Box::new(Program::new(steps)), batch)?;
    let hybrid = observe(|| Box::new(Program::new(steps).hybridize()), batch)?;
    assert_eq!(hybrid.len(), plain.len());
    // The largest array sets the scale for those that are zero but for rounding.
    let size = |array: &NDArray| read(array).into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap_or(0.0);
    let floor = 1e-2 * plain.iter().map(size).fold(1.0, f64::max);
    for (at, (hybrid, plain)) in hybrid.iter().zip(&plain).enumerate() {
        assert_eq!(hybrid.shape(), plain.shape());
        let error = size(&(hybrid - plain)?);
        assert!(error <= 1e-4 * (size(plain) + floor), "array {at} is off by {error}");
    }
    Ok(())
}

fn steps(actions: Vec<Action>) -> impl Strategy<Value = Vec<Step>> {
    let back = || select(&[0, 0, 1, 2, 3][..]);
    prop::collection::vec((select(actions), select(MODES), [back(), back()], 0..2usize), 1..9)
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_program_is_the_same_hybridized(steps in steps(PLANNED.into()), batch in select(&[2, 2, 2, 3, 0][..])) {
        assert_same_hybridized(&steps, batch)?;
    }

    #[test]
    fn so_is_one_that_draws_or_seeds_on_the_host(
        steps in steps(vec![Action::HostDraw, Action::SeededDrop, Action::Drop, Action::Conv, Action::Subtract]),
    ) {
        assert_same_hybridized(&steps, 2)?;
    }
}

#[test]
fn only_what_no_graph_can_do_runs_without_a_plan() -> Result<()> {
    let (_random, x) = (own_random_numbers(), scattered([2, 4, 5, 3]));
    for (actions, plans) in [(PLANNED, 1), (&[Action::HostDraw], 0), (&[Action::SeededDrop], 0)] {
        let steps: Vec<_> = actions.iter().map(|&action| (action, Mode::Train, [0, 1], 1)).collect();
        let net = Program::new(&steps).hybridize();
        net.forward_many(std::slice::from_ref(&x))?;
        assert_eq!(net.plans().len(), plans);
    }
    Ok(())
}

#[test]
fn a_record_that_a_block_begins_itself_is_kept() -> Result<()> {
    let (net, x) = (nn::Lambda::new(|x| autograd::record(|| x * 3.0)).hybridize(), NDArray::ones([1], CPU)?);
    x.attach_grad(GradReq::Write)?;
    net.forward(&x)?.backward()?;
    assert_eq!(read(&x.grad()?), [3.0]);
    Ok(())
}

#[test]
fn a_convolution_that_many_norms_share_is_packed_once_for_each() -> Result<()> {
    const USES: usize = 9;
    let (context, conv) = (Context::cpu(31), nn::Conv2D::new(32, 1).use_bias(false));
    let head = (0..USES).fold(nn::Sequential::new(), |net, _| net.add(conv.clone()).add(nn::BatchNorm::new()));
    let (net, x) = (head.hybridize(), NDArray::ones([1, 32, 1, 1], context)?);
    net.initialize(Scattered(0), context)?;
    net.block().forward(&x)?.wait()?;
    let live = || Pool::of(context).stats().live / (32 * 32 * 4);
    let before = live();
    // If a packing were dropped, it would be made again in every call. If an outdated one stayed, they would pile up.
    for round in 0..3 {
        net.parameters()
            .get("1.running_mean")
            .unwrap()
            .set_data(&(NDArray::ones([32], context)? * f64::from(round))?)?;
        assert_close("output", &net.forward(&x)?, &net.block().forward(&x)?, 1e-4);
        let _turn = waiting_turn();
        wait_all()?;
        assert_eq!(live() - before, USES);
    }
    Ok(())
}

/// Calls a layer in a scope of its own.
struct Scoped(Arc<dyn Block>, Mode);

impl mxrs_gluon::Children for Scoped {
    fn visit(&self, visitor: &mut mxrs_gluon::Visitor) {
        mxrs_gluon::Children::visit(&self.0, visitor);
    }
}

impl Block for Scoped {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        let call = || self.0.forward(x);
        x + match self.1 {
            Mode::Callers => call(),
            Mode::Train => autograd::train_mode(call),
            Mode::Predict => autograd::predict_mode(call),
            Mode::Pause => autograd::pause(call),
        }?
    }
}

fn exported(layer: impl Block + 'static, mode: Mode) -> Result<(Scoped, SymbolBlock)> {
    let layer: Arc<dyn Block> = Arc::new(layer);
    let net = initialized(Scoped(layer.clone(), mode)).hybridize();
    net.forward(&images())?;
    let folder = tempfile::tempdir()?;
    let (symbol, params) = net.export(folder.path().join("net"), 0)?;
    Ok((Scoped(layer, mode), SymbolBlock::imports(symbol, &["data"], params, CPU)?.block().clone()))
}

#[test]
fn an_export_keeps_the_modes_that_its_block_chooses() -> Result<()> {
    let noisy = || nn::Sequential::new().add(nn::Conv2D::new(4, 1)).add(nn::Dropout::new(0.5));
    let normed = || noisy().add(nn::BatchNorm::new().epsilon(0.1));
    let pairs = [Mode::Callers, Mode::Predict, Mode::Pause].map(|mode| exported(normed(), mode));
    for pair in pairs.into_iter().chain([exported(noisy(), Mode::Train)]) {
        let (block, file) = pair?;
        let [expected, actual] = [&block as &dyn Block, &file].map(|net| {
            let (_random, x) = (own_random_numbers(), images());
            x.attach_grad(GradReq::Write).unwrap();
            let (predicted, trained) = (net.forward(&x).unwrap(), autograd::record(|| net.forward(&x)).unwrap());
            trained.backward().unwrap();
            [predicted, trained, x.grad().unwrap()]
        });
        actual
            .iter()
            .zip(&expected)
            .for_each(|(it, expected)| assert_close(&format!("{:?}", block.1), it, expected, 1e-5));
    }
    Ok(())
}

#[test]
fn an_export_is_refused_where_a_file_cannot_say_what_the_block_does() {
    let custom = || nn::Lambda::new(|x| x.apply(counting(), &[]));
    assert_fails(exported(nn::BatchNorm::new(), Mode::Train).map(drop), &["batchnorm", "training mode", "train_mode"]);
    assert_fails(exported(custom(), Mode::Predict).map(drop), &["counting0", "predict_mode"]);
    assert_fails(exported(nn::Lambda::new(|x| x * random::uniform(0.0, 1.0)), Mode::Callers).map(drop), &["random"]);
}
