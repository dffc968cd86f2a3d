//! Decides which arrays of a graph are rounded, and puts in the operators that do so.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use mxrs_ops::op::{self, Int8Weights, RoundToInt8, WeightForm};
use mxrs_ops::operator::Attribute;
use mxrs_ops::{Array, Op, Result};
use mxrs_storage::DType;

use crate::flat::{Flat, Port};
use crate::symbol::{Entry, Node, Symbol};

/// A node's place and one of its outputs.
pub(super) type Place = (usize, usize);

fn place(port: Port) -> Place {
    (port.node, port.output)
}

fn is_addition(op: &Op) -> bool {
    let of_numpy = op.downcast::<op::Composite>().and_then(op::Composite::function);
    op.downcast::<op::Binary>().is_some_and(|binary| binary.kind == op::Arithmetic::Add)
        || of_numpy == Some(&op::NumpyFunction::Binary(op::Arithmetic::Add))
}

/// Whether a plan can do it on levels, or as a part of the layer before it.
fn takes_levels(op: &Op) -> bool {
    is_addition(op) || op.is::<op::Concat>() || op.is::<op::Pooling>() || op.is::<op::BatchNorm>()
}

/// Which of a graph's convolutions and dense layers multiply as integers.
pub(super) struct Marks<'a> {
    pub(super) flat: &'a Flat<'a>,
    pub(super) layers: BTreeSet<usize>,
}

impl<'a> Marks<'a> {
    /// All that can. `is_stored` tells the variables that a checkpoint holds as float32.
    pub(super) fn all(
        flat: &'a Flat<'a>,
        is_stored: &dyn Fn(&str) -> bool,
        excludes: &dyn Fn(&str, &Op) -> bool,
    ) -> Self {
        let (mut is_constant, mut layers) = (Vec::<bool>::new(), BTreeSet::new());
        for (at, flat) in flat.nodes.iter().enumerate() {
            let Some(op) = &flat.node.op else {
                is_constant.push(is_stored(&flat.node.name));
                continue;
            };
            let constant: Vec<_> = flat.inputs.iter().map(|port| is_constant[port.node]).collect();
            let is_layer = op.is::<op::FullyConnected>()
                || op.downcast::<op::Convolution>().is_some_and(|it| it.kernel.len() == 2);
            if is_layer && constant[1..].iter().all(|&is| is) && !constant[0] && !excludes(&flat.node.name, op) {
                layers.insert(at);
            }
            is_constant.push(
                !constant.is_empty() && constant.iter().all(|&is| is) && !op.has_effects() && !op.is::<op::Cast>(),
            );
        }
        Self { flat, layers }
    }

    fn op(&self, at: usize) -> Option<&'a Op> {
        self.flat.nodes[at].node.op.as_ref()
    }

    fn is_convolution(&self, at: usize) -> bool {
        self.layers.contains(&at) && self.op(at).is_some_and(Op::is::<op::Convolution>)
    }

    /// Whether each node gives an int8 convolution's images, or what little steps make of those.
    fn follows_convolutions(&self) -> Vec<bool> {
        let mut follows = Vec::<bool>::new();
        for (at, flat) in self.flat.nodes.iter().enumerate() {
            let read =
                flat.inputs.iter().take(if self.op(at).is_some_and(Op::is::<op::BatchNorm>) { 1 } else { usize::MAX });
            let is_little = |op: &Op| takes_levels(op) || op.properties().is_elementwise || op.is::<op::Dropout>();
            follows.push(
                self.is_convolution(at)
                    || (self.op(at).is_some_and(is_little) && read.into_iter().all(|port| follows[port.node])),
            );
        }
        follows
    }

    /// What gets a calibrated range: the convolutions' data, and between them what waits for an addition or is joined.
    pub(super) fn calibrated(&self) -> BTreeSet<Place> {
        let (follows, mut places) = (self.follows_convolutions(), BTreeSet::new());
        for (at, flat) in self.flat.nodes.iter().enumerate() {
            match self.op(at) {
                _ if self.is_convolution(at) => places.insert(place(flat.inputs[0])),
                Some(op) if follows[at] && is_addition(op) => {
                    places.insert(place(flat.inputs[0]).min(place(flat.inputs[1])))
                }
                Some(op) if follows[at] && op.is::<op::Concat>() => places.insert((at, 0)),
                _ => false,
            };
        }
        places
    }

    /// The layers that no other comes after.
    pub(super) fn last_layers(&self) -> Vec<usize> {
        let mut leads_to_layer = vec![false; self.flat.nodes.len()];
        for (at, flat) in self.flat.nodes.iter().enumerate().rev() {
            let leads = leads_to_layer[at] || self.layers.contains(&at);
            flat.inputs.iter().for_each(|port| leads_to_layer[port.node] |= leads);
        }
        self.layers.iter().copied().filter(|&at| !leads_to_layer[at]).collect()
    }

    /// Replaces the arrays that only these layers and embeddings read by bytes, adds their scales, and returns the
    /// scales' names by the weights' places.
    pub(super) fn store_weights(
        &self,
        arrays: &mut BTreeMap<String, Array>,
        embeddings: &BTreeSet<usize>,
    ) -> Result<BTreeMap<usize, String>> {
        let mut is_needed_whole = vec![false; self.flat.nodes.len()];
        self.flat.heads.iter().for_each(|port| is_needed_whole[port.node] = true);
        for (at, flat) in self.flat.nodes.iter().enumerate() {
            for (index, port) in flat.inputs.iter().enumerate() {
                is_needed_whole[port.node] |= index != 1 || !(self.layers.contains(&at) || embeddings.contains(&at));
            }
        }
        let (mut scales, taken): (_, HashSet<_>) =
            (BTreeMap::new(), self.flat.nodes.iter().map(|it| &it.node.name).collect());
        for (at, flat) in self.flat.variables().filter(|&(at, _)| !is_needed_whole[at]) {
            let (name, mut of_scale) = (&flat.node.name, format!("{}_scale", flat.node.name));
            while taken.contains(&of_scale) {
                of_scale.push('_');
            }
            let [levels, scale] = weights(WeightForm::Float).round(&arrays[name])?;
            arrays.extend([(name.clone(), levels), (of_scale.clone(), scale)]);
            scales.insert(at, of_scale);
        }
        Ok(scales)
    }

    /// The graph with these layers in int8, as each output of each of its nodes.
    ///
    /// `range` gives the [calibrated](Self::calibrated) ones, or none if they are to be found as it runs. The weights
    /// that have `scales` are stored as bytes, with the shapes that `arrays` have.
    pub(super) fn rebuild(
        &self,
        range: &dyn Fn(Place) -> Vec<f64>,
        (scales, arrays): (&BTreeMap<usize, String>, &BTreeMap<String, Array>),
    ) -> Result<Vec<Vec<Entry>>> {
        let (calibrated, follows) = (self.calibrated(), self.follows_convolutions());
        let (mut built, mut made) = (Vec::<Vec<Entry>>::new(), Made::default());
        for (at, flat) in self.flat.nodes.iter().enumerate() {
            let (name, mut inputs) =
                (&flat.node.name, Vec::from_iter(flat.inputs.iter().map(|it| built[it.node][it.output].clone())));
            let Some(op) = self.op(at) else {
                built.push(vec![
                    scales
                        .get(&at)
                        .map_or(Entry { node: flat.node.clone(), output: 0 }, |_| stored(name, &arrays[name])),
                ]);
                continue;
            };
            for (index, (&port, input)) in flat.inputs.iter().zip(&mut inputs).enumerate() {
                let takes = (index == 0 && self.is_convolution(at)) || (takes_levels(op) && follows[port.node]);
                if takes && calibrated.contains(&place(port)) {
                    *input = made.once(
                        "int8",
                        RoundToInt8::new().range(range(place(port))).axis(1),
                        std::slice::from_ref(input),
                    )?;
                }
            }
            let scale =
                flat.inputs.get(1).and_then(|port| scales.get(&port.node)).map(|name| stored(name, &arrays[name]));
            if let Some((embedding, scale)) = op.downcast::<op::Embedding>().zip(scale.clone()) {
                built.push(vec![scaled_rows(name, embedding, [inputs[0].clone(), inputs[1].clone(), scale])?]);
                continue;
            }
            if self.layers.contains(&at) {
                let form = if scale.is_some() { WeightForm::Scaled } else { WeightForm::Float };
                inputs[1] =
                    made.once("values", weights(form), &Vec::from_iter([inputs[1].clone()].into_iter().chain(scale)))?;
                if let Some(dense) = op.downcast::<op::FullyConnected>() {
                    let rows = if dense.flatten {
                        made.once("rows", op::Flatten::new(), &inputs[..1])?
                    } else {
                        inputs[0].clone()
                    };
                    inputs[0] = made.once("int8_rows", RoundToInt8::new(), &[rows])?;
                }
            }
            built.push(flat.node.rebuilt(Some(op.clone()), inputs)?);
        }
        Ok(built)
    }
}

fn weights(form: WeightForm) -> Int8Weights {
    Int8Weights::new(form).paired(true)
}

/// A variable with the notes that tell a checkpoint's array from an input.
fn stored(name: &str, array: &Array) -> Entry {
    let (dtype, shape) = (array.dtype().code().to_string(), array.shape().to_vec().write());
    let notes = [("__dtype__", dtype), ("__shape__", shape), ("__lr_mult__", "0".into()), ("__wd_mult__", "0".into())];
    let mut node = Node::variable(name.into());
    node.notes = notes.map(|(key, text)| (key.into(), text)).into();
    Entry { node: node.into(), output: 0 }
}

fn applied(name: &str, op: impl Into<Op>, inputs: &[Entry]) -> Result<Entry> {
    Ok(Entry { node: Node::operator(name, op.into(), inputs.to_vec())?.into(), output: 0 })
}

/// An embedding that looks up bytes and their scales, so that it never makes floats of the whole table.
fn scaled_rows(name: &str, embedding: &op::Embedding, [indices, table, scales]: [Entry; 3]) -> Result<Entry> {
    let levels = applied(&format!("{name}_levels"), embedding.clone().dtype(DType::I8), &[indices.clone(), table])?;
    let levels = applied(&format!("{name}_floats"), op::Cast::new(DType::F32), &[levels])?;
    let scales = applied(&format!("{name}_column"), op::Reshape::new().shape(vec![-1, 1]), &[scales])?;
    let scales = applied(&format!("{name}_scales"), op::Embedding::new(embedding.input_dim, 1), &[indices, scales])?;
    applied(name, op::Binary::broadcast(op::Arithmetic::Mul), &[levels, scales])
}

/// The nodes that have been put in, so that all readers of an array share them.
#[derive(Default)]
struct Made(BTreeMap<(*const Node, usize, &'static str), Entry>);

impl Made {
    fn once(&mut self, ending: &'static str, op: impl Into<Op>, inputs: &[Entry]) -> Result<Entry> {
        let key = (Arc::as_ptr(&inputs[0].node), inputs[0].output, ending);
        let new = || applied(&format!("{}_{ending}", inputs[0].name()), op, inputs);
        let entry = self.0.remove(&key).map_or_else(new, Ok)?;
        Ok(self.0.entry(key).or_insert(entry).clone())
    }
}

impl Symbol {
    /// The graph with every layer in int8 that can be and that `excludes` does not name, for a front end that
    /// calibrates by itself. `is_stored` tells the float32 weights, which stay so in files.
    ///
    /// Each rounding finds its range as it runs, until it is given one.
    pub fn with_int8_layers(
        &self,
        is_stored: &dyn Fn(&str) -> bool,
        excludes: &dyn Fn(&str, &Op) -> bool,
    ) -> Result<Self> {
        let flat = Flat::new(self);
        let built =
            Marks::all(&flat, is_stored, excludes).rebuild(&|_| Vec::new(), (&BTreeMap::new(), &BTreeMap::new()))?;
        Ok(Self { entries: flat.heads.iter().map(|port| built[port.node][port.output].clone()).collect() })
    }
}
