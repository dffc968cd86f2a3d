//! Networks with enough channels and pixels for the plan to fuse, thin, join, chain and overwrite.

use mxrs_graph::{Array, Checkpoint, DType, OnnxOptions, Predictor, Symbol};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::common::*;

#[derive(Clone, Copy, Debug)]
enum Unit {
    Conv(&'static str),
    Depthwise(&'static str),
    Deconv(&'static str),
    /// A convolution whose weight is computed from two variables.
    Joined,
    /// Pools two regions.
    Regions(&'static str),
    Plain(&'static str),
    /// A normalisation, and the operator after it.
    Norm(&'static str),
    /// Adds a convolution of the input to the input.
    Residual(&'static str),
    /// One convolution twice, with a normalisation for each.
    Shared(&'static str),
    /// Joins two convolutions of the input.
    Fire,
    /// Joins the input and what is computed from it.
    Dense,
    /// Joins an earlier value, if that is as large.
    Skip(usize),
    /// Adds two strided pointwise convolutions.
    Down,
}

const POINTWISE: &str = "kernel=(1,1) no_bias=1";
const SQUARE: &str = "kernel=(3,3) pad=(1,1)";
const UNITS: &[Unit] = &[
    Unit::Conv(POINTWISE),
    Unit::Conv(POINTWISE),
    Unit::Conv(SQUARE),
    Unit::Conv("kernel=(3,3) pad=(1,1) stride=(2,2)"),
    Unit::Conv("kernel=(1,1) stride=(2,3)"),
    Unit::Conv("kernel=(1,7) pad=(0,3)"),
    Unit::Conv("kernel=(2,1) pad=(3,0) dilate=(2,1) num_group=2"),
    // Padding that is wider than the filter gives rows that read no pixel.
    Unit::Conv("kernel=(1,1) pad=(1,1)"),
    Unit::Conv("kernel=(1,1) pad=(3,2) stride=(2,2)"),
    Unit::Conv("kernel=(3,3) pad=(4,3)"),
    Unit::Depthwise("kernel=(1,1) pad=(2,1)"),
    Unit::Depthwise("kernel=(3,3) pad=(4,4) stride=(2,1)"),
    Unit::Depthwise(SQUARE),
    Unit::Depthwise("kernel=(5,5) pad=(2,2) stride=(2,2)"),
    Unit::Deconv("kernel=(4,3) pad=(1,1) stride=(2,1) no_bias=0"),
    Unit::Deconv("kernel=(1,2) stride=(1,3) num_group=2"),
    Unit::Deconv(SQUARE),
    Unit::Joined,
    Unit::Regions("_contrib_ROIAlign pooled_size=(4,2) spatial_scale=1"),
    Unit::Regions("ROIPooling pooled_size=(2,2) spatial_scale=1"),
    Unit::Plain("relu"),
    Unit::Plain("_copy"),
    Unit::Plain("Pooling kernel=(3,3) pad=(1,1) stride=(2,2) pooling_convention=full pool_type=avg"),
    Unit::Plain("Pooling kernel=(3,3) pad=(1,1) stride=(2,2)"),
    Unit::Plain("Pooling kernel=(3,3) pad=(1,1) pool_type=avg count_include_pad=0"),
    Unit::Plain("Pooling kernel=(1,2) pad=(0,1) stride=(2,2) pool_type=avg"),
    Unit::Norm("relu"),
    Unit::Norm("clip a_min=-0.5 a_max=1"),
    Unit::Norm("_copy"),
    Unit::Residual(POINTWISE),
    Unit::Residual(SQUARE),
    Unit::Shared(POINTWISE),
    Unit::Shared(SQUARE),
    Unit::Fire,
    Unit::Dense,
    Unit::Dense,
    Unit::Skip(1),
    Unit::Skip(2),
    Unit::Down,
    Unit::Down,
];

struct Builder {
    data: [usize; 4],
    values: Vec<Symbol>,
    names: usize,
}

impl Builder {
    fn node(&mut self, operator: &str, inputs: &[&Symbol]) -> Symbol {
        self.names += 1;
        node(&format!("node{}", self.names), operator, inputs)
    }

    fn shape(&self, x: &Symbol) -> Vec<usize> {
        x.infer_shape([("data", self.data)]).unwrap().outputs[0].shape().to_vec()
    }

    fn conv(&mut self, window: &str, filters: usize, x: &Symbol) -> Symbol {
        self.node(&format!("Convolution num_filter={filters} {window}"), &[x])
    }

    fn norm(&mut self, then: &str, x: &Symbol) -> Symbol {
        let norm = self.node("BatchNorm fix_gamma=False eps=0.1", &[x]);
        self.node(then, &[&norm])
    }

    fn unit(&mut self, unit: Unit, filters: usize, x: &Symbol) -> Symbol {
        let channels = self.shape(x)[1];
        let (operator, [a, b]) = match unit {
            Unit::Conv(window) => return self.conv(window, filters, x),
            Unit::Depthwise(window) => return self.conv(&format!("{window} num_group={channels}"), channels, x),
            Unit::Deconv(window) => return self.node(&format!("Deconvolution num_filter={filters} {window}"), &[x]),
            Unit::Joined => {
                let halves = ["left", "right"].map(|side| {
                    let shape = format!("({}, {channels}, 1, 1)", filters / 2);
                    var(&format!("{side}{}_weight", self.names)).with_attr("__shape__", shape).unwrap()
                });
                let halves = [self.node("tanh", &[&halves[0]]), halves[1].clone()];
                let weight = self.node("Concat num_args=2 dim=0", &[&halves[0], &halves[1]]);
                return self.node(&format!("Convolution num_filter={filters} {POINTWISE}"), &[x, &weight]);
            }
            Unit::Regions(operator) => {
                // Each is 0, 1, 2, 3 and 4 in the images' data type, so it lies in the first image.
                let first = self.node("sum axis=(0,1,2,3)", &[x]);
                let ones = self.node("ones_like", &[&first]);
                let ones = self.node("tile reps=(2,5)", &[&ones]);
                let counts = self.node("_np_cumsum axis=1", &[&ones]);
                let regions = self.node("_minus_scalar scalar=1", &[&counts]);
                return self.node(operator, &[x, &regions]);
            }
            Unit::Plain(operator) => return self.node(operator, &[x]),
            Unit::Norm(then) => return self.norm(then, x),
            Unit::Residual(window) => {
                let inner = self.conv(window, filters, x);
                let inner = self.norm("relu", &inner);
                ("elemwise_add", [self.conv(POINTWISE, channels, &inner), x.clone()])
            }
            Unit::Shared(window) => {
                let weights = ["weight", "bias"].map(|role| var(&format!("shared{}_{role}", self.names)));
                let weights = &weights[..if window == POINTWISE { 1 } else { 2 }];
                return (0..2).fold(x.clone(), |x, _| {
                    let inputs: Vec<_> = [&x].into_iter().chain(weights).collect();
                    let y = self.node(&format!("Convolution num_filter={channels} {window}"), &inputs);
                    self.norm("relu", &y)
                });
            }
            Unit::Fire => ("Concat num_args=2", [POINTWISE, SQUARE].map(|window| self.conv(window, filters, x))),
            Unit::Dense => {
                let inner = self.norm("relu", x);
                let inner = self.conv(POINTWISE, filters, &inner);
                ("Concat num_args=2", [x.clone(), self.conv(SQUARE, 16, &inner)])
            }
            Unit::Skip(back) => {
                let earlier =
                    self.values.iter().rev().nth(back).filter(|earlier| self.shape(earlier)[2..] == self.shape(x)[2..]);
                ("Concat num_args=2", [x.clone(), earlier.unwrap_or(x).clone()])
            }
            Unit::Down => ("elemwise_add", [(); 2].map(|()| self.conv("kernel=(1,1) stride=(2,2)", filters, x))),
        };
        self.node(operator, &[&a, &b])
    }
}

/// `second_output` is counted back from the last value.
fn network(data: [usize; 4], units: &[(Unit, usize)], second_output: Option<usize>) -> Symbol {
    let mut builder = Builder { data, values: vec![var("data")], names: 0 };
    for &(unit, filters) in units {
        let x = builder.values[builder.values.len() - 1].clone();
        let y = builder.unit(unit, filters, &x);
        builder.values.push(y);
    }
    let outputs = [0].into_iter().chain(second_output).filter_map(|back| builder.values.iter().rev().nth(back));
    Symbol::group(outputs)
}

fn units(count: std::ops::Range<usize>) -> impl Strategy<Value = Vec<(Unit, usize)>> {
    prop::collection::vec((select(UNITS), select(&[6, 16, 20, 34][..])), count)
}

fn assert_planned_equals_stepped(symbol: &Symbol, data: [usize; 4], training: bool) {
    let planned = arrays_for(symbol, data, DType::F32);
    let expected = one_by_one(symbol, &copies(&planned), training);
    assert_agree(&bind(symbol, &copies(&planned), &[]).for_one_pass().forward(training).unwrap(), &expected);
    assert_agree(&bind(symbol, &planned, &[]).forward(training).unwrap(), &expected);
}

fn gradients(symbol: &Symbol, data: [usize; 4], dtype: DType, training: bool) -> Vec<Array> {
    let wanted = symbol.list_arguments();
    let mut executor = bind(symbol, &arrays_for(symbol, data, dtype), &wanted);
    let outputs = executor.forward(training).unwrap();
    let heads: Vec<_> = outputs.iter().map(|like| array(&scattered(like.shape(), 50), like.shape(), dtype)).collect();
    executor.backward(&heads.iter().collect::<Vec<_>>()).unwrap();
    wanted.iter().map(|name| executor.gradient(name).unwrap().clone()).collect()
}

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 200, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_plan_equals_its_operators_one_by_one(
        units in units(1..8), second_output in prop::option::weighted(0.2, 1..4usize), batch in 1..3usize,
        [height, width] in [1..14usize, 1..14], training in prop::bool::weighted(0.2),
    ) {
        let data = [batch, 4, height, width];
        assert_planned_equals_stepped(&network(data, &units, second_output), data, training);
    }

    #[test]
    fn an_export_imports_as_the_same_network_at_any_batch(
        units in units(1..6), [height, width] in [1..12usize, 1..12], batch in 1..4usize, is_fixed: bool,
    ) {
        let (data, folder) = ([batch, 4, height, width], tempfile::tempdir().unwrap());
        let (symbol, path) = (network(data, &units, None), folder.path().join("model.onnx"));
        let arrays = arrays_for(&symbol, data, DType::F32);
        let options = OnnxOptions::new().input("data", [if is_fixed { batch } else { 2 }, 4, height, width]);
        let options = if is_fixed { options.fixed_shapes() } else { options };
        Checkpoint::new(symbol.clone(), arrays.clone()).export_onnx(&path, &options).unwrap();
        let predictor = Predictor::new(Checkpoint::load_onnx(&path).unwrap(), [("data", data)], CPU).unwrap();
        assert_agree(&predictor.forward(&[&arrays["data"]]).unwrap(), &one_by_one(&symbol, &arrays, false));
    }

    #[test]
    fn fused_gradients_equal_plain_ones(units in units(1..6), [height, width] in [3..9usize, 3..9], training: bool) {
        let data = [2, 4, height, width];
        let symbol = network(data, &units, None);
        let [fused, plain] = [DType::F32, DType::F64].map(|dtype| gradients(&symbol, data, dtype, training));
        assert_agree(&fused, &plain);
    }

    #[test]
    fn an_empty_batch_gives_empty_outputs_and_gradients_of_zero(units in units(1..8), training: bool) {
        prop_assume!(!units.iter().any(|(unit, _)| matches!(unit, Unit::Regions(_))));
        let (data, symbol) = ([0, 4, 7, 6], network([1, 4, 7, 6], &units, None));
        let mut shape = symbol.infer_shape([("data", [1, 4, 7, 6])]).unwrap().outputs[0].shape().clone();
        shape[0] = 0;
        let (arrays, before) = (arrays_for(&symbol, data, DType::F32), arrays_for(&symbol, data, DType::F32));
        for outputs in [bind(&symbol, &arrays, &[]).forward(training).unwrap(), one_by_one(&symbol, &arrays, training)] {
            prop_assert_eq!(outputs[0].shape(), &shape);
            outputs[0].wait().unwrap();
        }
        prop_assert!(arrays.values().map(read).eq(before.values().map(read)));
        prop_assert!(gradients(&symbol, data, DType::F32, training).iter().flat_map(read).all(|value| value == 0.0));
    }
}

#[test]
fn bands_may_read_only_padding() {
    let windows = ["kernel=(1,1) pad=(1,1)", "kernel=(1,1) pad=(9,0) stride=(2,1)", "kernel=(2,2) pad=(5,2)"];
    for (window, side) in windows.into_iter().flat_map(|window| [(window, 96), (window, 161)]) {
        for unit in [Unit::Conv(window), Unit::Depthwise(window)] {
            let (data, units) =
                ([1, 3, side, side], [(Unit::Conv(SQUARE), 32), (unit, 32), (Unit::Conv(POINTWISE), 6)]);
            assert_planned_equals_stepped(&network(data, &units, None), data, false);
        }
    }
}

proptest! {
    #![proptest_config(seeded(80))]

    #[test]
    fn images_larger_than_the_cache_give_the_same_answers(
        units in units(2..5), batch in 1..4usize, [height, width] in [90..130usize, 40..70],
    ) {
        let data = [batch, 4, height, width];
        let units = [&[(Unit::Conv(SQUARE), 34)], &units[..]].concat();
        assert_planned_equals_stepped(&network(data, &units, None), data, false);
    }
}
