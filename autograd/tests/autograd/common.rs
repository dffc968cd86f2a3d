use mxrs_autograd::{CachedOp, Context, DType, GradReq, NDArray, Result};

pub const CPU: Context = Context::cpu(0);

/// Gives the test random numbers that those on other threads cannot disturb.
pub fn own_random_numbers() -> mxrs_base::random::Scope {
    mxrs_base::random::Scope::seeded(1)
}

pub fn vector(values: &[f64]) -> NDArray {
    NDArray::from_slice(values, [values.len()], CPU).unwrap()
}

/// A vector with a gradient.
pub fn leaf(values: &[f64]) -> NDArray {
    let array = vector(values);
    array.attach_grad(GradReq::Write).unwrap();
    array
}

pub fn read(array: &NDArray) -> Vec<f64> {
    array.astype(DType::F64).unwrap().to_vec().unwrap()
}

pub fn grad(array: &NDArray) -> Vec<f64> {
    read(&array.grad().unwrap())
}

/// Calls a function of one array: through the cache if there is one, and otherwise directly.
pub fn call(cache: Option<&CachedOp>, x: &NDArray, forward: impl Fn(&NDArray) -> Result<NDArray>) -> Result<NDArray> {
    let Some(cache) = cache else { return forward(x) };
    Ok(cache.call(std::slice::from_ref(x), |inputs| Ok(vec![forward(&inputs[0])?]))?.remove(0))
}

/// Runs a test without a cache, and then with one.
pub fn both_ways(test: impl Fn(Option<&CachedOp>)) {
    test(None);
    test(Some(&CachedOp::default()));
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("it should fail").to_string();
    println!("{message}");
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} should have {words:?}");
}
