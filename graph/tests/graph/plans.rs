//! What compiling saves, and that it never serves stale weights.

use mxrs_graph::{Array, DType, PlanStats, Spec, Symbol};
use mxrs_plan::{PlanInput, PlanOptions};

use crate::common::*;

const IMAGES: [usize; 4] = [2, 8, 6, 6];

fn conv(name: &str, x: &Symbol) -> Symbol {
    node(name, "Convolution kernel=(3,3) pad=(1,1) num_filter=8", &[x])
}

fn residual_unit() -> Symbol {
    let stem = conv("stem", &var("data"));
    let norm = node("bn", "BatchNorm fix_gamma=False", &[&conv("conv", &stem)]);
    node("relu", "relu", &[&node("add", "elemwise_add", &[&norm, &stem])])
}

fn stats(symbol: &Symbol, training: bool) -> PlanStats {
    let wanted = if training { symbol.list_arguments() } else { Vec::new() };
    bind(symbol, &arrays_for(symbol, IMAGES, DType::F32), &wanted).plan_stats(training).unwrap()
}

#[test]
fn inference_folds_norm_sum_and_clamps_into_the_convolution() {
    let bare = stats(&conv("conv", &conv("stem", &var("data"))), false);
    let clipped = stats(&node("six", "clip a_min=0 a_max=6", &[&residual_unit()]), false);
    assert_eq!((clipped.forward_steps, clipped.backward_steps), (bare.forward_steps, 0));
}

#[test]
fn training_runs_norm_sum_and_relu_as_one_step() {
    let bare = stats(&conv("conv", &conv("stem", &var("data"))), true);
    assert_eq!(stats(&residual_unit(), true).forward_steps, bare.forward_steps + 1);
}

#[test]
fn an_inference_arena_does_not_grow_with_depth() {
    let chain = |depth| (0..depth).fold(var("data"), |x, at| conv(&format!("conv{at}"), &x));
    let (short, long) = (stats(&chain(3), false), stats(&chain(30), false));
    assert_eq!((long.arena_bytes, long.live_bytes), (short.arena_bytes, short.arena_bytes));
}

#[test]
fn a_write_to_any_weight_or_statistic_reaches_the_next_call() {
    let symbol = node("fc", "FullyConnected num_hidden=4", &[&residual_unit()]);
    let arrays = arrays_for(&symbol, IMAGES, DType::F32);
    let mut executor = bind(&symbol, &arrays, &[]);
    for (name, array) in &arrays {
        let before = executor.forward(false).unwrap();
        array.slice(0..1).unwrap().fill(0.75).unwrap();
        let after = executor.forward(false).unwrap();
        assert_ne!(read(&after[0]), read(&before[0]), "{name}");
        assert_agree(&after, &one_by_one(&symbol, &arrays, false));
    }
}

#[test]
fn inference_sees_the_statistics_that_training_moved() {
    let symbol = residual_unit();
    let arrays = arrays_for(&symbol, IMAGES, DType::F32);
    let mut executor = bind(&symbol, &arrays, &[]);
    let [before, _, after] = [false, true, false].map(|training| executor.forward(training).unwrap());
    assert_ne!(read(&after[0]), read(&before[0]));
    assert_agree(&after, &one_by_one(&symbol, &arrays, false));
}

#[test]
fn training_does_not_store_a_norm_that_only_convolutions_read() {
    let unit = |x: Symbol, at| {
        let norm = node(&format!("bn{at}"), "BatchNorm", &[&conv(&format!("conv{at}"), &x)]);
        node(&format!("relu{at}"), "relu", &[&norm])
    };
    let [short, long] = [2, 12].map(|depth| stats(&(0..depth).fold(var("data"), unit), true).live_bytes);
    let image_bytes = IMAGES.iter().product::<usize>() * size_of::<f32>();
    assert!(long - short < 12 * image_bytes, "ten more units should keep one image each");
}

#[test]
fn a_concatenation_of_convolutions_is_no_step() {
    let stem = conv("stem", &var("data"));
    let joined = node("join", "Concat num_args=2", &[&conv("left", &stem), &conv("right", &stem)]);
    assert_eq!(stats(&joined, false).forward_steps, stats(&stem, false).forward_steps + 2);
}

#[test]
fn pixels_that_a_strided_convolution_skips_are_not_computed() {
    let wide = node("wide", "Convolution kernel=(3,3) pad=(1,1) num_filter=64", &[&var("data")]);
    let down = node("down", "Convolution kernel=(1,1) stride=(2,2) num_filter=2", &[&node("relu", "relu", &[&wide])]);
    assert!(stats(&down, false).live_bytes < stats(&wide, false).live_bytes / 3);
}

#[test]
fn a_large_image_between_two_steps_is_never_whole() {
    let threads = mxrs_engine::Engine::global().unwrap().threads();
    let wide = node("wide", "Convolution kernel=(3,3) pad=(1,1) num_filter=64", &[&var("data")]);
    let pooled = node("pool", "Pooling kernel=(2,2) stride=(2,2)", &[&wide]);
    let arrays = arrays_for(&pooled, [threads, 3, 100, 40], DType::F32);
    let whole_bytes = threads * 64 * 100 * 40 * size_of::<f32>();
    assert!(bind(&pooled, &arrays, &[]).plan_stats(false).unwrap().live_bytes <= whole_bytes / 4);
}

#[test]
fn a_single_pass_keeps_no_copy_of_a_large_dense_layer() {
    let symbol = node("fc", "FullyConnected num_hidden=4096 no_bias=1", &[&var("data")]);
    let input = |rows| PlanInput { spec: Spec::new([rows, 25_088], DType::F32).unwrap(), wants_gradient: false };
    let options = PlanOptions { packs_in_passing: true, ..PlanOptions::default() };
    assert!(symbol.compile(0, &[input(1), input(4096)], options).unwrap().stats().arena_bytes < 1 << 20);
}

/// The gradients of the variables of a network that is wide enough for several backward jobs, after each pass.
///
/// `twin` is added to a weight, so that its gradient is a copy of one that an earlier job wrote.
fn wide_gradients(wanted: &[&str], passes: usize, in_place: bool) -> (usize, Vec<Vec<Option<Array>>>) {
    let dense = |name: &str, inputs: &[&Symbol]| node(name, "FullyConnected num_hidden=288 no_bias=1", inputs);
    let first = node("relu", "relu", &[&dense("first", &[&var("data"), &var("tied")])]);
    let second = dense("second", &[&first, &node("sum", "elemwise_add", &[&var("weight"), &var("twin")])]);
    let symbol = dense("last", &[&dense("third", &[&second, &var("tied")]), &var("last_weight")]);
    let names = symbol.list_arguments();
    let drawn = |rows: usize, seed| array(&scattered(&[rows, 288].into(), seed), &[rows, 288].into(), DType::F32);
    let arrays: Vec<_> = (0..names.len()).map(|at| drawn(if at == 0 { 2 } else { 288 }, at)).collect();
    let input = |(name, array): (&String, &Array)| PlanInput {
        spec: array.spec().clone(),
        wants_gradient: wanted.contains(&name.as_str()),
    };
    let inputs: Vec<_> = names.iter().zip(&arrays).map(input).collect();
    let plan = symbol.compile(0, &inputs, PlanOptions { training: true, ..PlanOptions::default() }).unwrap();
    let saved = plan.forward(&arrays.iter().collect::<Vec<_>>()).unwrap().1.unwrap();
    let targets: Vec<_> = arrays.iter().map(|array| in_place.then(|| array.clone())).collect();
    let pass = |pass| {
        let gradients = saved.backward(&[drawn(2, 9)], &targets, pass < passes).unwrap();
        gradients.into_iter().map(|gradient| gradient.map(|it| it.into_dense().unwrap())).collect()
    };
    (plan.stats().backward_jobs, (1..=passes).map(pass).collect())
}

#[test]
fn a_backward_pass_in_several_jobs_gives_what_one_job_does() {
    let names = ["data", "tied", "weight", "twin", "last_weight"];
    let (jobs, repeated) = wide_gradients(&names, 3, false);
    assert!(jobs > 2, "{jobs}");
    let (_, in_place) = wide_gradients(&names, 1, true);
    for (at, name) in names.into_iter().enumerate() {
        let (jobs, alone) = wide_gradients(&[name], 1, false);
        assert_eq!(jobs, 1);
        repeated.iter().chain(&in_place).for_each(|gradients| assert_agree(&gradients[at], &alone[0][at]));
    }
}

#[test]
fn planning_takes_no_memory_for_the_weights_that_a_symbol_only_claims() {
    let enlarged = node("up", "UpSampling scale=65537 sample_type=bilinear num_filter=1 num_args=2", &[&var("data")]);
    let arguments = enlarged.infer_shape([("data", [1, 1, 2, 2])]).unwrap().arguments;
    assert!(arguments[1].1.bytes() > 1 << 35);
    let inputs: Vec<_> =
        arguments.into_iter().map(|(_, spec)| mxrs_plan::PlanInput { spec, wants_gradient: false }).collect();
    enlarged.compile(0, &inputs, Default::default()).unwrap();
}

#[test]
fn a_factor_for_each_channel_joins_the_weights_before_it() {
    for (shape, steps) in [([1, 6], 1), ([6, 1], 2)] {
        let layer = node("layer", "FullyConnected num_hidden=6", &[&var("data")]);
        let symbol = node("scaled", "broadcast_mul", &[&var("factors"), &layer]);
        let mut arrays = arrays_for(&layer, [6, 5, 1, 1], DType::F32);
        let factors = Array::from_slice(&[0.5f32, -1.0, 2.0, 0.0, 3.0, 0.25], shape, Default::default()).unwrap();
        arrays.insert("factors".into(), factors);
        let mut executor = bind(&symbol, &arrays, &[]);
        assert_agree(&executor.forward(false).unwrap(), &one_by_one(&symbol, &arrays, false));
        assert_eq!(executor.plan_stats(false).unwrap().forward_steps, steps);
    }
}

#[test]
fn a_convolution_applies_the_excitation_of_a_large_image_as_it_reads() {
    let wide = node("wide", "Convolution num_filter=32 kernel=(1,1)", &[&var("data")]);
    let squeezed = node("squeezed", "Pooling global_pool=True pool_type=avg", &[&wide]);
    let excited = node("excited", "broadcast_mul", &[&node("gate", "sigmoid", &[&squeezed]), &wide]);
    let symbol = node("narrow", "Convolution num_filter=2 kernel=(3,3) pad=(1,1)", &[&excited]);
    let arrays = arrays_for(&symbol, [1, 2, 160, 160], DType::F32);
    let mut executor = bind(&symbol, &arrays, &[]);
    assert_agree(&executor.forward(false).unwrap(), &one_by_one(&symbol, &arrays, false));
    assert!(executor.plan_stats(false).unwrap().arena_bytes < 2 * 4 * 32 * 160 * 160);
}

#[test]
fn a_convolutions_image_is_blown_up_with_its_channels_last() {
    let symbol = node("large", "_contrib_BilinearResize2D height=97 width=83", &[&conv("conv", &var("data"))]);
    let arrays = arrays_for(&symbol, IMAGES, DType::F32);
    assert_agree(&bind(&symbol, &arrays, &[]).forward(false).unwrap(), &one_by_one(&symbol, &arrays, false));
}

#[test]
fn a_gelu_joins_the_packed_layer_before_it() {
    for (layer, steps) in [
        ("FullyConnected num_hidden=19", 1),
        ("Convolution num_filter=5 kernel=(2,2)", 2),
        ("Convolution num_filter=3 kernel=(2,2) num_group=3", 2),
    ] {
        let symbol = node("gelu", "LeakyReLU act_type=gelu", &[&node("layer", layer, &[&var("data")])]);
        let arrays = arrays_for(&symbol, [7, 3, 5, 4], DType::F32);
        let mut executor = bind(&symbol, &arrays, &[]);
        assert_agree(&executor.forward(false).unwrap(), &one_by_one(&symbol, &arrays, false));
        assert_eq!(executor.plan_stats(false).unwrap().forward_steps, steps, "{layer}");
    }
}

#[test]
fn a_residual_joins_a_dense_layer_through_a_view() {
    let rows = node("rows", "reshape shape=(-1,6)", &[&var("data")]);
    let layer = node("layer", "FullyConnected num_hidden=6", &[&rows]);
    for (shape, steps) in [("(2,8,6,6)", 1), ("(2,8,4,9)", 2)] {
        let view = |name: &str, x: &Symbol| node(name, &format!("reshape shape={shape}"), &[x]);
        let symbol = node("sum", "elemwise_add", &[&view("before", &var("data")), &view("after", &layer)]);
        let arrays = arrays_for(&symbol, IMAGES, DType::F32);
        let mut executor = bind(&symbol, &arrays, &[]);
        assert_agree(&executor.forward(false).unwrap(), &one_by_one(&symbol, &arrays, false));
        assert_eq!(executor.plan_stats(false).unwrap().forward_steps, steps);
    }
}

#[test]
fn element_wise_steps_on_large_arrays_are_one_pass() {
    let (data, number) = (var("data"), node("number", "mean", &[&var("data")]));
    let soft = node("soft", "Activation act_type=softrelu", &[&node("moved", "broadcast_sub", &[&data, &number])]);
    let mish = node("mish", "broadcast_mul", &[&data, &node("squashed", "tanh", &[&soft])]);
    let symbol = Symbol::group([&node("halved", "_mul_scalar scalar=0.5", &[&mish]), &soft]);
    // The last piece is a part of one, and a whole one.
    for shape in [[1, 3, 151, 150], [1, 1, 256, 256]] {
        let arrays = arrays_for(&symbol, shape, DType::F32);
        let (mut executor, expected) = (bind(&symbol, &arrays, &[]), one_by_one(&symbol, &arrays, false));
        assert_agree(&executor.forward(false).unwrap(), &expected);
        let PlanStats { forward_steps, arena_bytes, .. } = executor.plan_stats(false).unwrap();
        assert!(forward_steps == 2 && arena_bytes < 1024, "{forward_steps} steps in {arena_bytes} bytes");

        // In f64 the steps stay apart.
        let [fused, apart] = [DType::F32, DType::F64].map(|dtype| {
            let mut executor = bind(&symbol, &arrays_for(&symbol, shape, dtype), &["data".to_owned()]);
            executor.forward(true).unwrap();
            executor.backward(&[]).unwrap();
            (executor.gradient("data").unwrap().clone(), executor.plan_stats(true).unwrap().backward_steps)
        });
        assert_agree([&fused.0], [&apart.0]);
        assert!(fused.1 < apart.1);
    }
}
