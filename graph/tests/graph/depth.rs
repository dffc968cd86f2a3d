//! Nothing recurses over a graph, or takes quadratic time in its size.

use mxrs_graph::{Bindings, Symbol, op};

use crate::common::*;

const DEPTH: usize = 100_000;

#[test]
fn a_very_deep_graph_loads_runs_and_drops_on_a_small_stack() {
    let work = || {
        let add = op::Binary::elemwise(op::Arithmetic::Add);
        let chain = (0..DEPTH).fold(var("x"), |sum, _| Symbol::apply("add", add, &[&sum, &var("step")]).unwrap());
        let symbol = Symbol::from_json(&chain.to_json()).unwrap();
        assert_eq!(symbol.infer_shape([("x", [1])]).unwrap().layers.len(), DEPTH);
        assert_eq!(symbol.internals().list_outputs().len(), DEPTH + 2);

        let bindings = Bindings::new().arguments([("x", vector(&[0.0])), ("step", vector(&[2.0]))]);
        let mut executor = symbol.bind(CPU, bindings.gradients([("step", vector(&[0.0]))])).unwrap();
        assert_eq!(read(&executor.forward(true).unwrap()[0]), [2.0 * DEPTH as f64]);
        executor.backward(&[]).unwrap();
        assert_eq!(read(executor.gradient("step").unwrap()), [DEPTH as f64]);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}
