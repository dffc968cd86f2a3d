//! Binding, and what happens to gradients.

use mxrs_graph::{Array, Bindings, Context, DType, Executor, GradReq, Symbol};

use crate::common::*;

fn product() -> Symbol {
    node("product", "elemwise_mul", &[&var("a"), &var("b")])
}

fn operands() -> Bindings {
    Bindings::new().arguments([("a", vector(&[1.0, 2.0])), ("b", vector(&[3.0, 4.0]))])
}

fn gradients() -> [(&'static str, Array); 2] {
    ["a", "b"].map(|name| (name, vector(&[100.0, 100.0])))
}

fn learning(symbol: &Symbol) -> Executor {
    symbol.bind(CPU, operands().gradients(gradients())).unwrap()
}

#[test]
fn gradients_are_written_added_or_left_alone() {
    for (grad_req, expected) in
        [(GradReq::Write, [3.0, 4.0]), (GradReq::Add, [106.0, 108.0]), (GradReq::Null, [100.0; 2])]
    {
        let gradients = gradients();
        let bindings = operands().gradients(gradients.clone()).grad_req_for("a", grad_req);
        let mut executor = product().bind(CPU, bindings).unwrap();
        for _ in 0..2 {
            executor.forward(true).unwrap();
            executor.backward(&[]).unwrap();
        }
        assert_eq!(gradients.map(|(_, gradient)| read(&gradient)), [expected, [1.0, 2.0]], "{grad_req:?}");
    }
}

#[test]
fn a_blocked_gradient_is_zero() {
    let mut executor = learning(&node("sum", "elemwise_add", &[&var("a"), &node("stop", "BlockGrad", &[&var("b")])]));
    executor.forward(false).unwrap();
    executor.backward(&[&vector(&[5.0, 6.0])]).unwrap();
    assert_eq!(["a", "b"].map(|name| read(executor.gradient(name).unwrap())), [[5.0, 6.0], [0.0, 0.0]]);
}

#[test]
fn outputs_outlive_the_next_call() {
    let mut executor = Symbol::group([&product(), &var("a")]).bind(CPU, operands()).unwrap();
    let first = executor.forward(false).unwrap();
    executor.argument("a").unwrap().fill(0.0).unwrap();
    let second = executor.forward(false).unwrap();
    assert_eq!([&first[0], &first[1], &second[0]].map(read), [[3.0, 8.0], [1.0, 2.0], [0.0, 0.0]]);
}

#[test]
fn a_loss_head_predicts_without_its_label_but_does_not_learn() {
    let head = node("softmax", "SoftmaxOutput", &[&var("data")]);
    let data = || [("data", Array::full([1, 2], 3.0, DType::F32, CPU).unwrap())];
    let mut executor = head.bind(CPU, Bindings::new().arguments(data())).unwrap();
    assert_eq!(read(&executor.forward(false).unwrap()[0]), [0.5, 0.5]);
    assert_fails(head.bind(CPU, Bindings::new().arguments(data()).gradients(data())), &["softmax_label"]);
}

#[test]
fn binding_names_the_array_that_does_not_fit() {
    let bind = |bindings| product().bind(CPU, bindings);
    assert_fails(bind(Bindings::new().arguments([("a", vector(&[1.0]))])), &["no array", "\"b\""]);
    assert_fails(bind(operands().arguments([("b", vector(&[1.0]))])), &["product", "(1,)", "\"b\""]);
    assert_fails(bind(operands().gradients([("b", vector(&[1.0]))])), &["\"b\"", "gradient", "(1,)"]);
    assert_fails(product().bind(Context::cpu(1), operands()), &["\"a\"", "cpu(0)", "cpu(1)"]);
}

#[test]
fn each_backward_needs_its_own_forward_and_fitting_heads() {
    let mut executor = learning(&product());
    assert_fails(executor.backward(&[]), &["forward pass"]);
    executor.forward(true).unwrap();
    assert_fails(executor.backward(&[&vector(&[1.0])]), &["head 0", "(2,)", "(1,)"]);
    executor.backward(&[]).unwrap();
    assert_fails(executor.backward(&[]), &["forward pass"]);
    assert_fails(product().bind(CPU, operands()).unwrap().backward(&[]), &["without gradients"]);
}

#[test]
fn a_write_between_the_passes_is_refused() {
    let mut executor = learning(&product());
    executor.forward(true).unwrap();
    executor.argument("a").unwrap().fill(10.0).unwrap();
    assert_fails(executor.backward(&[]), &["product", "overwritten"]);
    assert_eq!(read(executor.gradient("b").unwrap()), [100.0, 100.0]);
}

#[test]
fn a_gradient_uses_a_statistic_as_it_was_before_its_update() {
    let scaled = node("scaled", "broadcast_mul", &[&var("data"), &var("bn_moving_mean")]);
    let both = Symbol::group([&scaled, &node("bn", "BatchNorm", &[&var("data")])]);
    let mut executor = both.simple_bind(CPU, [("data", [1, 2])], GradReq::Write).unwrap();
    executor.auxiliary_state("bn_moving_mean").unwrap().fill(2.0).unwrap();
    executor.forward(true).unwrap();
    let heads = [1.0, 0.0].map(|value| Array::full([1, 2], value, DType::F32, CPU).unwrap());
    executor.backward(&[&heads[0], &heads[1]]).unwrap();
    assert_eq!(read(executor.gradient("data").unwrap()), [2.0, 2.0]);
}
