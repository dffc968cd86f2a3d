use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use mxrs_gluon::prelude::*;

pub const CPU: Context = Context::cpu(0);

/// Gives the test random numbers that those on other threads cannot disturb.
pub fn own_random_numbers() -> mxrs_base::random::Scope {
    mxrs_base::random::Scope::seeded(1)
}

/// Fixed values between -0.5 and 0.5 that look random.
pub struct Scattered(pub usize);

impl init::Initializer for Scattered {
    fn initialize(&self, shape: &Shape, dtype: DType, context: Context) -> Result<NDArray> {
        let value = |at: usize| ((at + shape.size() + 1000 * self.0) as f64).powi(2).sin() / 2.0;
        NDArray::from_slice(&(0..shape.size()).map(value).collect::<Vec<_>>(), shape, context)?.astype(dtype)
    }
}

pub fn scattered(shape: impl Into<Shape>) -> NDArray {
    init::Initializer::initialize(&Scattered(9), &shape.into(), DType::F32, CPU).unwrap()
}

pub fn images() -> NDArray {
    scattered([3, 4, 6, 7])
}

pub fn initialized<B: Block>(block: B) -> B {
    block.initialize(Scattered(0), CPU).unwrap();
    block
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

struct Unit {
    body: nn::Sequential,
    shortcut: nn::Conv2D,
}

children!(Unit { body, shortcut });

impl Block for Unit {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        (self.body.forward(x)? + self.shortcut.forward(x)?)?.relu()
    }
}

/// The network of `fixtures/make.py`.
pub fn network() -> nn::Sequential {
    let body = nn::Sequential::new().add(nn::Conv2D::new(3, 3).padding(1).use_bias(false)).add(nn::BatchNorm::new());
    let stage = nn::Sequential::new().add(Unit { body, shortcut: nn::Conv2D::new(3, 1) });
    nn::Sequential::new()
        .add(nn::Conv2D::new(4, 3).activation(nn::ActType::Tanh))
        .add(nn::Prefixed::new("stage1_", stage))
        .add(nn::MaxPool2D::new(2))
        .add(nn::Dense::new(5))
}

/// Runs a test on a block as it is, and then on another like it that is hybridized.
pub fn both_ways<B: Block>(make: impl Fn() -> B, test: impl Fn(&dyn Block) -> Result<()>) {
    test(&make()).unwrap();
    test(&make().hybridize()).unwrap();
}

pub fn read(array: &NDArray) -> Vec<f64> {
    array.astype(DType::F64).unwrap().to_vec().unwrap()
}

pub fn values(block: &dyn Block, name: &str) -> Vec<f64> {
    read(&block.parameters().get(name).unwrap().data().unwrap())
}

pub fn all_values(block: &dyn Block) -> Vec<Vec<f64>> {
    block.parameters().iter().map(|(_, parameter)| read(&parameter.data().unwrap())).collect()
}

/// One step that shrinks the output.
pub fn train(block: &dyn Block, x: &NDArray) -> Result<()> {
    autograd::record(|| block.forward(x)?.square())?.backward()?;
    Trainer::new(block.parameters(), optim::Sgd::new(0.01).wd(0.1)).step(x.shape()[0])
}

/// The tolerance is relative to the largest expected value if that is above one.
#[track_caller]
pub fn assert_close(what: &str, actual: &NDArray, expected: &NDArray, tolerance: f64) {
    assert_eq!(actual.shape(), expected.shape(), "{what}");
    let scale = read(expected).into_iter().map(f64::abs).fold(1.0, f64::max);
    for (at, (actual, expected)) in read(actual).into_iter().zip(read(expected)).enumerate() {
        assert!((actual - expected).abs() <= tolerance * scale, "{what}: element {at} is {actual}, not {expected}");
    }
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("it should fail").to_string();
    println!("{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} should have {words:?}");
}

/// `wait_all` reports any job's failure, so a test that calls it, or that makes a job fail, holds this.
pub fn waiting_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    drop(wait_all());
    turn
}
