//! Properties that hold for any graph.

use std::sync::{Mutex, PoisonError};

use mxrs_graph::{Array, DType, GradReq, Symbol};
use mxrs_ops::random;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::common::*;

/// Every value has this shape, so any step can read any other.
const IMAGES: [usize; 4] = [2, 3, 4, 4];

#[derive(Clone, Copy, Debug)]
enum Kind {
    Conv,
    Depthwise,
    Dense,
    Norm,
    ConvNormAddRelu,
    View,
    AddPerChannel,
    Gate,
    JoinAndCut,
    Unary(&'static str),
    Binary(&'static str),
}

const KINDS: &[Kind] = &[
    Kind::Conv,
    Kind::Conv,
    Kind::Depthwise,
    Kind::Dense,
    Kind::Norm,
    Kind::Norm,
    Kind::ConvNormAddRelu,
    Kind::View,
    Kind::AddPerChannel,
    Kind::Gate,
    Kind::JoinAndCut,
    Kind::Unary("relu"),
    Kind::Unary("Activation act_type=relu"),
    Kind::Unary("tanh"),
    Kind::Unary("_copy"),
    Kind::Unary("clip a_min=-0.3 a_max=0.6"),
    Kind::Unary("Dropout p=0.25"),
    Kind::Unary("_mul_scalar scalar=-0.75"),
    Kind::Unary("softmax axis=1"),
    Kind::Unary("transpose axes=(0,1,3,2)"),
    Kind::Unary("Pooling kernel=(3,3) pad=(1,1)"),
    Kind::Unary("Pooling kernel=(3,3) pad=(1,1) pool_type=avg"),
    Kind::Binary("elemwise_add"),
    Kind::Binary("broadcast_add"),
    Kind::Binary("elemwise_mul"),
];

/// Operands and outputs are counted back from the newest value. Steps of one `set` share their weights.
#[derive(Clone, Debug)]
struct Recipe {
    steps: Vec<(Kind, usize, usize, u8)>,
    more_outputs: Vec<usize>,
}

fn recipes() -> impl Strategy<Value = Recipe> {
    let step = (select(KINDS), select(&[0, 0, 0, 1, 2][..]), 0..5usize, 0..2u8);
    (prop::collection::vec(step, 1..12), prop::collection::vec(0..12usize, 0..3))
        .prop_map(|(steps, more_outputs)| Recipe { steps, more_outputs })
}

fn step(kind: Kind, name: &str, a: &Symbol, b: &Symbol, set: u8) -> Symbol {
    let weighted = |operator: &str, x: &Symbol, weights: &[&str]| {
        let weights: Vec<_> = weights.iter().map(|weight| var(&format!("set{set}_{weight}"))).collect();
        node(name, operator, &[x].into_iter().chain(&weights).collect::<Vec<_>>())
    };
    let conv = |x| weighted("Convolution kernel=(3,3) pad=(1,1) num_filter=3", x, &["conv_weight", "conv_bias"]);
    let norm = |x: &Symbol| weighted("BatchNorm fix_gamma=False eps=0.1", x, &["gamma", "beta", "mean", "var"]);
    let as_images = |x: Symbol| node(name, "Reshape shape=(0,3,4,4)", &[&x]);
    match kind {
        Kind::Conv => conv(a),
        Kind::Depthwise => {
            weighted("Convolution kernel=(3,3) pad=(1,1) num_filter=3 num_group=3 no_bias=1", a, &["depth_weight"])
        }
        Kind::Dense => as_images(weighted("FullyConnected num_hidden=48", a, &["dense_weight", "dense_bias"])),
        Kind::Norm => norm(a),
        Kind::ConvNormAddRelu => node(name, "relu", &[&node(name, "elemwise_add", &[b, &norm(&conv(a))])]),
        Kind::View => as_images(node(name, "Flatten", &[a])),
        Kind::AddPerChannel => {
            node(name, "broadcast_add", &[a, &var("offset").with_attr("__shape__", "(1, 3, 1, 1)").unwrap()])
        }
        Kind::Gate => node(name, "broadcast_mul", &[a, &node(name, "Pooling global_pool=1 pool_type=avg", &[b])]),
        Kind::JoinAndCut => node(name, "slice_axis axis=1 begin=2 end=5", &[&node(name, "Concat num_args=2", &[a, b])]),
        Kind::Unary(operator) => node(name, operator, &[a]),
        Kind::Binary(operator) => node(name, operator, &[a, b]),
    }
}

impl Recipe {
    fn symbol(&self) -> Symbol {
        let mut values = vec![var("data")];
        let back = |values: &[Symbol], steps: usize| values[values.len() - 1 - steps % values.len()].clone();
        for (at, &(kind, a, b, set)) in self.steps.iter().enumerate() {
            values.push(step(kind, &format!("step{at}"), &back(&values, a), &back(&values, b), set));
        }
        Symbol::group(&[0].iter().chain(&self.more_outputs).map(|&steps| back(&values, steps)).collect::<Vec<_>>())
    }
}

/// The process has one random stream, so whatever may draw takes its turn.
fn with_same_draws<R>(body: impl FnOnce() -> R) -> R {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    random::seed(3);
    body()
}

fn heads_for(outputs: &[Array]) -> Vec<Array> {
    let head = |(at, like): (usize, &Array)| array(&scattered(like.shape(), 50 + at), like.shape(), like.dtype());
    outputs.iter().enumerate().map(head).collect()
}

fn planned_gradients(symbol: &Symbol, dtype: DType, wanted: &[String], training: bool) -> Vec<Array> {
    let mut executor = bind(symbol, &arrays_for(symbol, IMAGES, dtype), wanted);
    let heads = heads_for(&with_same_draws(|| executor.forward(training)).unwrap());
    executor.backward(&heads.iter().collect::<Vec<_>>()).unwrap();
    wanted.iter().map(|name| executor.gradient(name).unwrap().clone()).collect()
}

/// The arguments whose bit is set, and the last one.
fn some_arguments(symbol: &Symbol, mask: u32) -> Vec<String> {
    let all = symbol.list_arguments().into_iter().rev().enumerate();
    all.filter(|(at, _)| (mask | 1) >> at & 1 == 1).map(|(_, name)| name).collect()
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

/// Replacements for a text or for a number.
fn odd_values(is_text: bool) -> Vec<Value> {
    let texts = "|0|1|2|-1|7|None|nan|()|(0,)|(0,0)|(1,1,1)|(-1,-1)|(-4,)|(9,9)|18446744073709551615|\
        (4294967296,4294967296)|(9223372036854775807,2)|-9223372036854775808|null|data|set0_mean|BatchNorm|Concat|\
        Flatten|Pooling|SoftmaxOutput|elemwise_add|sum";
    if is_text {
        return texts.split('|').map(Value::from).collect();
    }
    (0..12).map(Value::from).chain([json!(-1), json!(u64::MAX), json!(null), json!([])]).collect()
}

/// Takes a file as far as it goes. An error at any stage is a good answer.
fn load_and_run(text: &str) -> mxrs_graph::Result<()> {
    let symbol = Symbol::from_json(text)?;
    assert_eq!(Symbol::from_json(&symbol.to_json()).unwrap().to_json(), symbol.to_json());
    let inferred = symbol.infer_shape([("data", IMAGES)])?;
    let arguments = inferred.arguments.iter().map(|(_, spec)| spec);
    if arguments.chain(inferred.layers.iter().flat_map(|layer| &layer.outputs)).any(|spec| spec.bytes() > 1 << 20) {
        return Ok(());
    }
    let mut executor = symbol.simple_bind(CPU, [("data", IMAGES)], GradReq::Write)?;
    let outputs = with_same_draws(|| executor.forward(true))?;
    assert!(outputs.iter().map(Array::spec).eq(&inferred.outputs));
    executor.backward(&[])?;
    outputs.iter().try_for_each(Array::wait)?;
    executor.gradient("data")?.wait()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_plan_equals_its_operators_one_by_one(recipe in recipes(), training: bool, learns: bool) {
        let symbol = recipe.symbol();
        let planned = arrays_for(&symbol, IMAGES, DType::F32);
        let stepped = copies(&planned);
        let mut executor = bind(&symbol, &planned, &if learns { symbol.list_arguments() } else { Vec::new() });
        // The second call finds a used arena, packed weights and moved statistics.
        for _ in 0..2 {
            let outputs = with_same_draws(|| executor.forward(training)).unwrap();
            assert_agree(&outputs, &with_same_draws(|| one_by_one(&symbol, &stepped, training)));
            assert_agree(planned.values(), stepped.values());
        }
    }

    #[test]
    fn gradients_equal_finite_differences(recipe in recipes(), training: bool, mask: u32) {
        let symbol = recipe.symbol();
        let (arrays, wanted) = (arrays_for(&symbol, IMAGES, DType::F64), some_arguments(&symbol, mask));
        for (name, gradient) in wanted.iter().zip(planned_gradients(&symbol, DType::F64, &wanted, training)) {
            let direction = scattered(gradient.shape(), 99);
            let loss = |distance: f64| -> f64 {
                let moved: Vec<_> = read(&arrays[name]).iter().zip(&direction).map(|(x, d)| x + distance * d).collect();
                let mut arrays = copies(&arrays);
                arrays.insert(name.clone(), array(&moved, gradient.shape(), DType::F64));
                let outputs = with_same_draws(|| one_by_one(&symbol, &arrays, training));
                outputs.iter().zip(heads_for(&outputs)).map(|(output, head)| dot(&read(output), &read(&head))).sum()
            };
            let (slope, measured) = (dot(&read(&gradient), &direction), (loss(1e-7) - loss(-1e-7)) / 2e-7);
            prop_assert!((slope - measured).abs() < 1e-5 * measured.abs().max(1.0), "{name}: {slope}, not {measured}");
        }
    }

    /// Only float32 plans are laid out and fused, so finite differences in float64 do not reach those passes.
    #[test]
    fn fused_gradients_equal_plain_ones(recipe in recipes(), training: bool, mask: u32) {
        let symbol = recipe.symbol();
        let wanted = some_arguments(&symbol, mask);
        let [fused, plain] = [DType::F32, DType::F64].map(|dtype| planned_gradients(&symbol, dtype, &wanted, training));
        assert_agree(&fused, &plain);
    }

    #[test]
    fn json_keeps_the_bytes_and_the_meaning(recipe in recipes()) {
        let symbol = recipe.symbol();
        let loaded = Symbol::from_json(&symbol.to_json()).unwrap();
        prop_assert_eq!(loaded.to_json(), symbol.to_json());
        let arrays = arrays_for(&symbol, IMAGES, DType::F32);
        assert_agree(&one_by_one(&loaded, &arrays, false), &one_by_one(&symbol, &arrays, false));
    }

    #[test]
    fn json_that_is_cut_off_is_refused(recipe in recipes(), end: Index) {
        let text = recipe.symbol().to_json();
        assert_fails(Symbol::from_json(&text[..end.index(text.trim_end().len())]), &["cut off"]);
    }
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn mutated_json_never_panics(recipe in recipes(), edits in prop::collection::vec(any::<(Index, Index)>(), 1..3)) {
        let mut file: Value = serde_json::from_str(&recipe.symbol().to_json()).unwrap();
        for (place, replacement) in edits {
            let mut leaves = leaves(&mut file);
            let leaf = place.get_mut(&mut leaves);
            **leaf = replacement.get(&odd_values(leaf.is_string())).clone();
        }
        // The engine turns a kernel's panic into an error.
        if let Err(error) = load_and_run(&file.to_string()) {
            prop_assert!(!matches!(error, mxrs_graph::Error::Engine(_)), "{error}");
        }
    }
}
