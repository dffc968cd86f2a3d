//! Two products with a softmax between them, which a plan makes one step.

use mxrs_graph::{Array, DType, Precision, Symbol};

use crate::common::*;

/// Compares with a graph that also outputs the `chances`, and so cannot be fused. Returns the bytes that each keeps.
fn assert_learns_as_unfused(symbol: &Symbol, chances: &Symbol, arrays: &Arrays) -> [usize; 2] {
    let unfused = Symbol::group([symbol, &node("shown", "BlockGrad", &[chances])]);
    let [(actual, fused_bytes), (expected, unfused_bytes)] = [symbol, &unfused].map(|symbol| {
        let mut executor = bind(symbol, arrays, &["data".to_owned()]);
        // Not in training mode, where a dropout would draw other numbers each time.
        let outputs = executor.forward(false).unwrap();
        let heads = Vec::from_iter(outputs.iter().map(|it| array(&scattered(it.shape(), 9), it.shape(), DType::F32)));
        executor.backward(&Vec::from_iter(&heads)).unwrap();
        let results = [outputs[0].clone(), executor.gradient("data").unwrap().clone()];
        (results, executor.plan_stats(false).unwrap().arena_bytes)
    });
    assert_agree(&actual, &expected);
    [fused_bytes, unfused_bytes]
}

/// Self-attention over the data, and its softmax. `adjusted` makes that from the scores.
fn attention(adjusted: impl Fn(&Symbol) -> Symbol) -> (Symbol, Symbol) {
    let data = var("data");
    let chances = adjusted(&node("scores", "batch_dot transpose_b=True", &[&data, &node("keys", "sin", &[&data])]));
    (node("mixed", "batch_dot", &[&chances, &node("values", "cos", &[&data])]), chances)
}

#[test]
fn attention_is_one_step_that_never_stores_all_its_scores() {
    for (shape, softmax) in [([2, 3, 50, 5], "softmax"), ([1, 1, 333, 17], "softmin temperature=3")] {
        let data = var("data");
        let scores = node("scores", "batch_dot transpose_b=True", &[&data, &node("keys", "sin", &[&data])]);
        let chances = node("dropped", "Dropout", &[&node("chances", softmax, &[&scores])]);
        let symbol = node("mixed", "batch_dot", &[&chances, &node("values", "cos", &[&data])]);
        let arrays = arrays_for(&symbol, shape, DType::F32);
        let mut executor = bind(&symbol, &arrays, &[]);
        assert_agree(&executor.forward(false).unwrap(), &one_by_one(&symbol, &arrays, false));
        assert_eq!(executor.plan_stats(false).unwrap().forward_steps, 3);
        assert_learns_as_unfused(&symbol, &chances, &arrays);

        let with_scores = Symbol::group([&symbol, &chances]);
        assert_agree(
            &bind(&with_scores, &arrays, &[]).forward(false).unwrap(),
            &one_by_one(&with_scores, &arrays, false),
        );
    }
}

#[test]
fn attention_finds_its_heads_where_a_layer_left_them() {
    for (order, batch_axis) in [("(0,2,1,3)", 0), ("(1,2,0,3)", 1)] {
        let heads = |part: usize, name: &str| {
            let slice = format!("slice_axis axis=2 begin={} end={}", 12 * part, 12 * part + 12);
            let own = node(&format!("{name}_part"), &slice, &[&var("data")]);
            let apart = node(&format!("{name}_apart"), "reshape shape=(0,0,3,4)", &[&own]);
            node(name, &format!("transpose axes={order}"), &[&apart])
        };
        let queries = node("scaled", "_mul_scalar scalar=0.5", &[&heads(0, "queries")]);
        let keys = node("turned", "transpose axes=(0,1,3,2)", &[&heads(1, "keys")]);
        let chances = node("chances", "softmax", &[&node("scores", "batch_dot", &[&queries, &keys])]);
        let mixed = node("mixed", "batch_dot", &[&chances, &heads(2, "values")]);
        let symbol = node("joined", ["transpose axes=(0,2,1,3)", "transpose axes=(2,0,1,3)"][batch_axis], &[&mixed]);
        let arrays = arrays_for(&symbol, [[2, 21, 36, 1], [21, 2, 36, 1]][batch_axis], DType::F32);
        let mut executor = bind(&symbol, &arrays, &[]);
        assert_agree(&executor.forward(false).unwrap(), &one_by_one(&symbol, &arrays, false));
        assert_eq!(executor.plan_stats(false).unwrap().forward_steps, 1);
        assert_learns_as_unfused(&symbol, &chances, &arrays);
    }
}

#[test]
fn attention_takes_its_masks_in() {
    let (data, all_scores) = (var("data"), 4 * 2 * 3 * 50 * 50);
    let scores = node("scores", "batch_dot transpose_b=True", &[&data, &node("keys", "sin", &[&data])]);
    // Zeros and ones: by item and key, and by query and key.
    let corner = |name: &str, end: &str| {
        let corner = node(&format!("{name}_corner"), &format!("slice begin=(0,0,0,0) end={end}"), &[&data]);
        node(name, "_greater_scalar scalar=0", &[&corner])
    };
    let by_key = node("by_key", "reshape shape=(2,1,1,50)", &[&corner("padding", "(2,1,50,1)")]);
    let column = node("column", "reshape shape=(50,1)", &[&corner("some", "(1,1,50,1)")]);
    let by_query = node("by_query", "dot transpose_b=True", &[&column, &column]);
    let spread = node("spread", "broadcast_like", &[&by_key, &scores]);
    let low = node("low", "_mul_scalar scalar=-1e18", &[&node("ones", "ones_like", &[&scores])]);
    let softmax = |scores: Symbol| node("chances", "softmax", &[&scores]);
    let added = node("added", "broadcast_add", &[&by_query, &node("scaled", "_div_scalar scalar=3", &[&scores])]);
    for (chances, is_fused) in [
        (softmax(node("both", "broadcast_add", &[&added, &by_key])), true),
        (softmax(node("hidden", "where", &[&spread, &low, &scores])), true),
        (node("kept", "broadcast_mul", &[&softmax(node("seen", "where", &[&spread, &scores, &low])), &spread]), true),
        (softmax(node("by_row", "broadcast_mul", &[&scores, &column])), false),
        (softmax(node("chosen", "where", &[&spread, &scores, &spread])), false),
    ] {
        let symbol = node("mixed", "batch_dot", &[&chances, &node("values", "cos", &[&data])]);
        let arrays = arrays_for(&symbol, [2, 3, 50, 5], DType::F32);
        let mut executor = bind(&symbol, &arrays, &[]);
        assert_agree(&executor.forward(false).unwrap(), &one_by_one(&symbol, &arrays, false));
        assert_eq!(executor.plan_stats(false).unwrap().arena_bytes < all_scores, is_fused);
        assert_learns_as_unfused(&symbol, &chances, &arrays);
    }
}

#[test]
fn training_keeps_no_scores_either() {
    let heads = mxrs_engine::Engine::global().unwrap().threads();
    let (symbol, chances) = attention(|scores| node("chances", "softmax", &[scores]));
    let arrays = arrays_for(&symbol, [1, heads, 200, 4], DType::F32);
    let [fused, unfused] = assert_learns_as_unfused(&symbol, &chances, &arrays);
    assert!(fused < 4 * heads * 200 * 200 && 4 * heads * 200 * 200 < unfused, "{fused} and {unfused}");
}

#[test]
fn a_softmax_with_lengths_is_fused_too() {
    let lengths = node("lengths", "_arange start=0 stop=60 repeat=5 dtype=int32", &[]);
    let lengths = node("by_query", "reshape shape=(2,3,50)", &[&lengths]);
    let (symbol, chances) = attention(|scores| node("chances", "softmax use_length=True", &[scores, &lengths]));
    let arrays = arrays_for(&symbol, [2, 3, 50, 5], DType::F32);
    let mut executor = bind(&symbol, &arrays, &[]);
    assert_agree(&executor.forward(false).unwrap(), &one_by_one(&symbol, &arrays, false));
    assert!(executor.plan_stats(false).unwrap().arena_bytes < 4 * 2 * 3 * 50 * 50);
    assert_learns_as_unfused(&symbol, &chances, &arrays);
}

#[test]
fn in_bfloat16_it_stays_near_its_answers() {
    let (symbol, _) = attention(|scores| node("chances", "softmax", &[scores]));
    let arrays = arrays_for(&symbol, [2, 3, 51, 7], DType::F32);
    let near: Array = bind(&symbol, &arrays, &[]).precision(Precision::BF16).forward(false).unwrap().remove(0);
    let exact = read(&one_by_one(&symbol, &arrays, false)[0]);
    assert!(read(&near).iter().zip(exact).all(|(near, exact)| (near - exact).abs() < 0.01));
}
