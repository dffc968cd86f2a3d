//! Finds every shape and data type of a graph from those of its inputs.

use std::collections::HashMap;

use mxrs_base::bail;
use mxrs_ops::operator::{Attribute, Specs};
use mxrs_ops::{Error, Op, Result, op};
use mxrs_storage::{DType, Shape, Spec};
use smallvec::{SmallVec, smallvec};

use crate::control::{Control, Flow, Subgraph};
use crate::flat::{Flat, Port};
use crate::limits::{FIXED_SHAPE_NOTE, Limits};
use crate::symbol::{Node, Symbol};

/// The shape and data type of everything in a graph.
///
/// From an operator on whose shapes depend on values, such as `boolean_mask`, the lengths are those that follow if it
/// keeps everything. A node that could not take those gives `(0,)` here.
#[derive(Debug)]
#[non_exhaustive]
pub struct Inferred {
    /// In the order of [`Symbol::list_arguments`].
    pub arguments: Vec<(String, Spec)>,
    /// In the order of [`Symbol::list_auxiliary_states`].
    pub auxiliary_states: Vec<(String, Spec)>,
    /// In the order of [`Symbol::list_outputs`].
    pub outputs: Vec<Spec>,
    /// Each operator's node, in the order in which they run.
    pub layers: Vec<Layer>,
}

/// One operator's node.
#[derive(Debug)]
#[non_exhaustive]
pub struct Layer {
    /// The node's name.
    pub name: String,
    /// Its operator.
    pub op: Op,
    /// The names of the nodes that it reads.
    pub inputs: Vec<String>,
    /// What it gives.
    pub outputs: Vec<Spec>,
    /// The floating-point operations of a convolution or a dense layer, and zero for the others.
    pub flops: f64,
}

impl Symbol {
    /// Infers everything, weights included, from the shapes of some variables.
    ///
    /// Their data types are those that the graph declares, or else float32.
    pub fn infer_shape<S: Into<Shape>>(
        &self,
        shapes: impl IntoIterator<Item = (impl AsRef<str>, S)>,
    ) -> Result<Inferred> {
        self.infer_from(shapes.into_iter().map(|(name, shape)| (name, (shape.into(), None))))
    }

    /// Infers everything, weights included, from the shapes and data types of some variables.
    pub fn infer(&self, specs: impl IntoIterator<Item = (impl AsRef<str>, Spec)>) -> Result<Inferred> {
        self.infer_from(specs.into_iter().map(|(name, spec)| (name, (spec.shape().clone(), Some(spec.dtype())))))
    }

    /// [`infer`](Self::infer) for a search among shapes, which has no use for the reason of a failure.
    pub fn try_infer(&self, specs: impl IntoIterator<Item = (impl AsRef<str>, Spec)>) -> Option<Inferred> {
        self.solve(specs.into_iter().map(|(name, spec)| (name, (spec.shape().clone(), Some(spec.dtype()))))).ok()
    }

    pub(crate) fn infer_from(
        &self,
        given: impl Iterator<Item = (impl AsRef<str>, (Shape, Option<DType>))>,
    ) -> Result<Inferred> {
        let given: Vec<_> = given.collect();
        let solve = |symbol: &Self| symbol.solve(given.iter().map(|(name, spec)| (name, spec.clone())));
        solve(self).map_err(|error| self.suggest_old_pooling(error, |old| solve(old).is_ok()))
    }

    fn solve(&self, given: impl Iterator<Item = (impl AsRef<str>, (Shape, Option<DType>))>) -> Result<Inferred> {
        let flat = Flat::new(self);
        let mut solver =
            Solver { flat: &flat, specs: vec![None; flat.nodes.len()], is_unsettled: vec![false; flat.nodes.len()] };
        let positions: HashMap<_, _> =
            flat.variables().map(|(at, variable)| (variable.node.name.as_str(), at)).collect();
        let limits = Limits::of(&flat);
        for (name, (shape, dtype)) in given {
            limits.check_shape(name.as_ref(), &shape)?;
            let Some(&at) = positions.get(name.as_ref()) else {
                let mut first = self.list_arguments();
                first.truncate(5);
                bail!("the graph has no variable named {:?}; its first arguments are {first:?}", name.as_ref());
            };
            let dtype = dtype.or(declared_dtype(flat.nodes[at].node)).unwrap_or(DType::F32);
            solver.specs[at] = Some(smallvec![Spec::new(shape, dtype)?]);
        }
        let specs = solver.solve()?;

        let mut inferred = Inferred {
            arguments: Vec::new(),
            auxiliary_states: Vec::new(),
            outputs: flat.heads.iter().map(|port| specs[port.node][port.output].clone()).collect(),
            layers: Vec::new(),
        };
        for (flat_node, own) in flat.nodes.iter().zip(&specs) {
            let name = flat_node.node.name.clone();
            match &flat_node.node.op {
                None if flat_node.is_state => inferred.auxiliary_states.push((name, own[0].clone())),
                None => inferred.arguments.push((name, own[0].clone())),
                Some(op) => inferred.layers.push(Layer {
                    name,
                    op: op.clone(),
                    inputs: flat_node.node.inputs.iter().map(|entry| entry.node.name.clone()).collect(),
                    outputs: own[..op.ports().output_count].to_vec(),
                    flops: Some(flat_node.inputs.iter().map(|port| &specs[port.node][port.output]).collect::<Vec<_>>())
                        .filter(|_| own.iter().any(|output| output.size() > 0))
                        .map_or(0.0, |inputs| op.flops(&inputs)),
                }),
            }
        }
        Ok(inferred)
    }
}

impl Symbol {
    /// The data type that a variable declares.
    pub fn declared_dtype(&self) -> Option<DType> {
        declared_dtype(&self.entries.first()?.node)
    }

    /// The lengths that a variable declares, with `None` for one that it leaves open.
    pub fn declared_shape(&self) -> Option<Vec<Option<usize>>> {
        declared_lengths(&self.entries.first()?.node)
    }
}

/// A model that is all bfloat16 gets its weights as float32, and so takes its inputs as float32 too.
fn declared_dtype(node: &Node) -> Option<DType> {
    noted_dtype(node).map(|dtype| if dtype == DType::BF16 { DType::F32 } else { dtype })
}

pub(crate) fn noted_dtype(node: &Node) -> Option<DType> {
    DType::from_code(node.notes.get("__dtype__")?.parse().ok()?)
}

/// The declared lengths, with `None` for one that is left open, which MXNet writes as 0 and later as -1.
fn declared_lengths(node: &Node) -> Option<Vec<Option<usize>>> {
    let text = node.notes.get("__shape__").or(node.notes.get(FIXED_SHAPE_NOTE))?;
    let lengths = Vec::<isize>::read(text.trim()).filter(|lengths| !lengths.is_empty())?;
    Some(lengths.into_iter().map(|len| usize::try_from(len).ok().filter(|&len| len > 0)).collect())
}

/// The declared shape, unless it leaves a length open.
fn declared_shape(node: &Node) -> Option<Shape> {
    declared_lengths(node)?.into_iter().collect()
}

struct Solver<'a> {
    flat: &'a Flat<'a>,
    specs: Vec<Option<Specs>>,
    /// Whether each node's shapes depend on values.
    is_unsettled: Vec<bool>,
}

impl Solver<'_> {
    fn spec(&self, port: Port) -> Option<&Spec> {
        self.specs[port.node].as_ref().map(|specs| &specs[port.output])
    }

    /// Works through the nodes in order, and returns to one whenever an input of it becomes known.
    fn solve(mut self) -> Result<Vec<Specs>> {
        let nodes = &self.flat.nodes;
        let mut readers = vec![SmallVec::<[usize; 2]>::new(); nodes.len()];
        for (at, flat) in nodes.iter().enumerate() {
            flat.inputs.iter().for_each(|port| readers[port.node].push(at));
        }
        // What the inputs imply comes first. Declared shapes fill in only what is still open then, one at a time.
        let mut declared = self.flat.variables().filter_map(|(at, flat)| Some((at, declared_shape(flat.node)?)));
        let (mut pending, mut learned): (Vec<_>, _) = ((0..nodes.len()).rev().collect(), Vec::new());
        loop {
            while let Some(at) = pending.pop() {
                self.visit(at, &mut learned).map_err(|error| error.in_node(&nodes[at].node.name))?;
                pending.extend(learned.drain(..).flat_map(|known| readers[known].iter().rev()));
            }
            let Some((at, shape)) = declared.find(|(at, _)| self.specs[*at].is_none()) else { break };
            self.specs[at] = Some(smallvec![Spec::new(shape, declared_dtype(nodes[at].node).unwrap_or(DType::F32))?]);
            pending.extend(&readers[at]);
        }
        let open = self.flat.variables().find(|(at, _)| self.specs[*at].is_none()).map(|(_, flat)| &flat.node.name);
        match open {
            Some(name) => bail!("the shape of {name:?} does not follow from the shapes that were given; give it too"),
            None => {
                self.specs.into_iter().collect::<Option<_>>().ok_or_else(|| Error::Invalid("inference stalled".into()))
            }
        }
    }

    fn visit(&mut self, at: usize, learned: &mut Vec<usize>) -> Result<()> {
        let flat = &self.flat.nodes[at];
        let Some(op) = flat.node.op.as_ref().filter(|_| self.specs[at].is_none()) else { return Ok(()) };
        let is_guess = flat.inputs.iter().any(|port| self.is_unsettled[port.node]);
        if let Some(control) = op.downcast::<Control>() {
            self.look_inside(control, &flat.inputs, learned)?;
        }
        // Inputs of an element-wise operator are alike, so any of them tells the others.
        let telling = flat.inputs.iter().take(if op.properties().is_elementwise { usize::MAX } else { 1 });
        if flat.inputs.iter().any(|&port| self.spec(port).is_none())
            && let Some(data) = telling.filter_map(|&port| self.spec(port)).next().cloned()
        {
            let (skipped, shapes) = if op.properties().is_elementwise {
                (0, vec![data.shape().clone(); flat.inputs.len()])
            } else {
                (1, op.weight_shapes(data.shape()).map_err(|error| error.in_operator(op.name(), &[&data]))?)
            };
            for (&port, shape) in flat.inputs[skipped..].iter().zip(shapes) {
                self.learn(port, shape, op.properties().weight_type.given(data.dtype()), learned)?;
            }
        }
        let inputs: Option<Vec<_>> = flat.inputs.iter().map(|&port| self.spec(port)).collect();
        if let Some(inputs) = inputs {
            let outputs = match op.outputs(&inputs) {
                Err(_) if is_guess => smallvec![Spec::new([0], inputs[0].dtype())?; op.ports().output_count],
                outputs => outputs.map_err(|error| self.name_arrays(error, at))?,
            };
            (self.specs[at], self.is_unsettled[at]) = (Some(outputs), is_guess || op.properties().decided_by.is_some());
            learned.push(at);
        }
        Ok(())
    }

    /// Learns the inputs of a loop or a branch that follow inside it from the others.
    fn look_inside(&mut self, control: &Control, inputs: &[Port], learned: &mut Vec<usize>) -> Result<()> {
        let sequences = control.wiring().flow.sequences();
        for (Subgraph { symbol, .. }, reads) in control.subgraphs().iter().zip(&control.wiring().reads) {
            if reads.iter().all(|&input| self.spec(inputs[input]).is_some()) {
                continue;
            }
            let names: Vec<_> = symbol.variable_names(|_| true).into_iter().zip(reads.iter().copied()).collect();
            let given = names.iter().filter_map(|(name, input)| {
                let spec = self.spec(inputs[*input])?;
                let shape = if *input < sequences { Flow::row_of(spec.shape()) } else { spec.shape().clone() };
                Some((name, (shape, Some(spec.dtype()))))
            });
            let Ok(inside) = symbol.solve(given.collect::<Vec<_>>().into_iter()) else { continue };
            for (name, spec) in inside.arguments.iter().chain(&inside.auxiliary_states) {
                for (_, input) in names.iter().filter(|(own, input)| own == name && *input >= sequences) {
                    self.learn(inputs[*input], spec.shape().clone(), spec.dtype(), learned)?;
                }
            }
        }
        Ok(())
    }

    /// Gives a shape to the variable behind `port`, looking through `one_hot` and element-wise operators.
    fn learn(&mut self, mut port: Port, mut shape: Shape, dtype: DType, learned: &mut Vec<usize>) -> Result<()> {
        while self.specs[port.node].is_none() {
            let flat = &self.flat.nodes[port.node];
            match &flat.node.op {
                Some(op) if op.properties().is_elementwise || op.properties().keeps_shape => port = flat.inputs[0],
                Some(op) if op.is::<op::Concat>() && shape.len() == 1 => {
                    let mut parts = self.parts_of_vector(port.node, shape[0]).into_iter().flatten();
                    return parts.try_for_each(|(variable, shape)| self.learn(variable, shape, dtype, learned));
                }
                Some(op) if op.is::<op::OneHot>() && !shape.is_empty() => {
                    shape = shape[..shape.len() - 1].into();
                    port = flat.inputs[0];
                }
                Some(_) => break,
                None => {
                    let spec = Spec::new(&shape, declared_dtype(flat.node).unwrap_or(dtype))?;
                    self.specs[port.node] = Some(smallvec![spec]);
                    learned.push(port.node);
                }
            }
        }
        Ok(())
    }

    /// The shapes of the variables that a node joins into a vector of `len`, as Gluon does for a recurrent layer.
    ///
    /// Their declared shapes may each leave one length open, which is the same for all: the input's features.
    fn parts_of_vector(&self, concat: usize, len: usize) -> Option<Vec<(Port, Shape)>> {
        let (mut parts, mut fixed, mut per_feature) = (Vec::new(), 0usize, 0usize);
        for flattened in &self.flat.nodes[concat].inputs {
            let reshape = &self.flat.nodes[flattened.node];
            let &port = reshape
                .inputs
                .first()
                .filter(|_| reshape.node.op.as_ref().is_some_and(|op| op.properties().is_reshape))?;
            let variable = Some(self.flat.nodes[port.node].node).filter(|node| node.op.is_none())?;
            let known = self.spec(port).map(|spec| spec.shape().iter().copied().map(Some).collect());
            let lengths = known.or_else(|| declared_lengths(variable))?;
            let total = match lengths.iter().filter(|len| len.is_none()).count() {
                0 => &mut fixed,
                1 => &mut per_feature,
                _ => return None,
            };
            *total =
                total.checked_add(lengths.iter().flatten().try_fold(1usize, |size, &len| size.checked_mul(len))?)?;
            parts.push((port, lengths));
        }
        let features = len.checked_sub(fixed)?.checked_div(per_feature)?;
        let settled = |lengths: Vec<Option<usize>>| lengths.into_iter().map(|len| len.unwrap_or(features)).collect();
        Some(parts.into_iter().map(|(port, lengths)| (port, settled(lengths))).collect())
    }

    fn name_arrays(&self, mut error: Error, at: usize) -> Error {
        if let Error::Operator { reason, .. } = &mut error {
            let names: Vec<_> = self.flat.nodes[at].node.inputs.iter().take(8).map(|entry| entry.name()).collect();
            *reason += &format!(", named {names:?}");
        }
        error
    }
}
