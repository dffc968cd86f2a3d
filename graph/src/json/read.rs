use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use mxrs_base::{bail, ensure};
use mxrs_ops::{Error, Op, Result};
use serde::Deserialize;
use serde_json::Value;

use super::Unsupported;
use crate::control::{Control, Flow, Wiring};
use crate::file_node::{FileNode, OLD_NOTES};
use crate::legacy::{open_batch, pooling_v1, quantized};
use crate::symbol::{Entry, Node, Symbol};

const NODE_LIMIT: usize = 1_000_000;

#[derive(Deserialize)]
#[serde(expecting = "an object with nodes and heads")]
struct File {
    nodes: Vec<FileNode>,
    heads: Vec<Vec<usize>>,
    #[serde(default)]
    attrs: Value,
}

impl File {
    /// Whether 0 is a length like any other, and does not stand for one that is unknown.
    fn has_numpy_shapes(&self) -> bool {
        self.attrs["is_np_shape"][1] == 1
    }

    /// The subgraphs of a loop or a branch, as files of their own.
    fn subgraphs(&self, at: usize) -> impl Iterator<Item = Result<Self>> {
        let inner = self.nodes[at].subgraphs.iter().filter(move |_| Flow::subgraph_count(&self.nodes[at].op).is_some());
        inner.map(|inner| {
            prepare(Self { nodes: inner.nodes.clone(), heads: inner.heads.clone(), attrs: self.attrs.clone() })
        })
    }

    /// A loop or a branch, and the order in which it takes the node's inputs.
    fn control(&self, at: usize, own: &BTreeMap<String, String>, stand_ins: bool) -> Result<(Op, Vec<usize>)> {
        let FileNode { op, inputs, .. } = &self.nodes[at];
        let wiring = Wiring::parse(op, &|key| own.get(key).map(String::as_str))?;
        ensure!(
            wiring.input_count == inputs.len(),
            "its num_args does not count its subgraphs and its {} inputs",
            inputs.len()
        );
        let subgraphs = self.subgraphs(at).map(|inner| Ok(build(inner?, stand_ins)?.into()));
        Control::new(wiring, subgraphs.collect::<Result<_>>()?).map(|(control, order)| (control.into(), order))
    }

    /// How many of each node's outputs the file reads, within reason.
    fn outputs_read(&self) -> Vec<usize> {
        const MOST: usize = 64;
        let mut counts = vec![1; self.nodes.len()];
        for reference in self.nodes.iter().flat_map(|node| &node.inputs).chain(&self.heads) {
            if let [at, output, ..] = reference[..]
                && let Some(count) = counts.get_mut(at)
            {
                *count = output.saturating_add(1).clamp(*count, MOST);
            }
        }
        counts
    }
}

fn parse(text: &str) -> Result<File> {
    let file: File = serde_json::from_str(text).map_err(|error| {
        Error::Invalid(match error.classify() {
            serde_json::error::Category::Eof => format!("the JSON is cut off: {error}"),
            serde_json::error::Category::Data => format!("the JSON is not an MXNet symbol: {error:.200}"),
            _ => format!("the JSON is not valid: {error}"),
        })
    })?;
    prepare(file)
}

fn prepare(mut file: File) -> Result<File> {
    ensure!(file.nodes.len() <= NODE_LIMIT, "the graph has {} nodes, and the limit is {NODE_LIMIT}", file.nodes.len());
    ensure!(!file.heads.is_empty(), "the graph has no outputs");
    if file.nodes.iter().any(quantized::is_quantized_or_fused) {
        let order = order(&file)?;
        quantized::spell_out(&mut file.nodes, &order)?;
    }
    Ok(file)
}

/// A symbol file's graph as text, for a front end that keeps each node as it was written.
#[derive(Debug)]
pub struct Listing {
    /// Each after its inputs.
    pub nodes: Vec<ListedNode>,
    /// The place of each output's node, and which of its outputs it is.
    pub heads: Vec<[usize; 2]>,
    /// Whether 0 is a length like any other, and does not stand for one that is unknown.
    pub has_numpy_shapes: bool,
}

/// One node of a [`Listing`].
#[derive(Debug)]
pub struct ListedNode {
    /// `None` for a variable.
    pub op: Option<String>,
    /// Its name.
    pub name: String,
    /// The operator's attributes, and notes such as `__shape__`.
    pub attributes: BTreeMap<String, String>,
    /// As for [`Listing::heads`]. An old file leaves out states.
    pub inputs: Vec<[usize; 2]>,
    /// Those of a loop or a branch.
    pub subgraphs: Vec<Listing>,
}

impl Listing {
    /// Reads a symbol's JSON, as any MXNet wrote it. It checks the references, but not the operators.
    pub fn from_json(text: &str) -> Result<Self> {
        Self::of(parse(&mxrs_storage::file::decode(text.as_bytes()).0)?)
    }

    fn of(mut file: File) -> Result<Self> {
        pooling_v1::spell_out(&mut file.nodes);
        let (order, mut places) = (order(&file)?, vec![0; file.nodes.len()]);
        order.iter().enumerate().for_each(|(place, &at)| places[at] = place);
        let ports = |references: &[Vec<usize>]| references.iter().map(|it| [places[it[0]], it[1]]).collect();
        let listed = |&at: &usize| {
            let (node, (mut attributes, mut notes)) = (&file.nodes[at], file.nodes[at].attributes());
            let op = Some(node.op.clone()).filter(|op| op != "null");
            apply_notes_by_input(&mut notes, op.is_none().then_some(&node.name));
            attributes.append(&mut notes);
            let subgraphs = file.subgraphs(at).map(|inner| Self::of(inner?)).collect::<Result<_>>()?;
            Ok(ListedNode { op, name: node.name.clone(), attributes, inputs: ports(&node.inputs), subgraphs })
        };
        let nodes = order.iter().map(listed).collect::<Result<_>>()?;
        Ok(Self { nodes, heads: ports(&file.heads), has_numpy_shapes: file.has_numpy_shapes() })
    }
}

pub(super) fn symbol(text: &str, stand_ins: bool) -> Result<Symbol> {
    build(parse(text)?, stand_ins)
}

fn build(mut file: File, stand_ins: bool) -> Result<Symbol> {
    let (mut order, count) = (order(&file)?, file.nodes.len());
    if !file.has_numpy_shapes() {
        open_batch::settle(&mut file.nodes, &order);
    }
    pooling_v1::spell_out(&mut file.nodes);
    if file.nodes.len() > count {
        order = self::order(&file)?;
    }

    let mut parsed: Vec<_> = file.nodes.iter().map(|_| None).collect();
    let (mut unknown, mut first_error, mut reordered) = (BTreeSet::new(), None, Vec::new());
    let outputs_read = if stand_ins { file.outputs_read() } else { Vec::new() };
    for &at in &order {
        let (node, (own, notes)) = (&file.nodes[at], file.nodes[at].attributes());
        let op = match Flow::subgraph_count(&node.op) {
            None => (node.op != "null").then(|| node.parse_operator(own)).transpose(),
            Some(_) => {
                let control = file
                    .control(at, &own, stand_ins)
                    .map_err(|error| error.in_operator(&node.op, &[]).in_node(&node.name));
                control.map(|(op, order)| {
                    reordered.push((at, order.iter().map(|&input| node.inputs[input].clone()).collect()));
                    Some(op)
                })
            }
        };
        match op {
            Ok(op) => parsed[at] = Some((op, notes)),
            Err(Error::UnknownOperators(names)) if stand_ins => {
                let op = Unsupported { name: names.concat(), inputs: node.inputs.len(), outputs: outputs_read[at] };
                parsed[at] = Some((Some(op.into()), notes));
            }
            Err(Error::UnknownOperators(names)) => unknown.extend(names),
            Err(error) => first_error = first_error.or(Some(error)),
        }
    }
    if !unknown.is_empty() {
        return Err(Error::UnknownOperators(unknown.into_iter().collect()));
    }
    first_error.map_or(Ok(()), Err)?;
    reordered.into_iter().for_each(|(at, inputs)| file.nodes[at].inputs = inputs);

    let mut built: Vec<Option<Arc<Node>>> = vec![None; file.nodes.len()];
    let entries = |built: &[Option<Arc<Node>>], references: &[Vec<usize>], reader: &str| -> Result<Vec<Entry>> {
        let entry = |reference: &Vec<usize>| {
            let (name, output) = (&file.nodes[reference[0]].name, reference[1]);
            match &built[reference[0]] {
                Some(node) if output < node.output_count() => Ok(Entry { node: node.clone(), output }),
                _ => bail!("{reader} reads output {output} of node {name:?}, which has no such output"),
            }
        };
        references.iter().map(entry).collect()
    };
    for (at, (op, notes)) in order.into_iter().filter_map(|at| Some((at, parsed[at].take()?))) {
        let FileNode { name, inputs, .. } = &file.nodes[at];
        let mut node = match op {
            Some(op) => Node::operator(name, op, entries(&built, inputs, &format!("node {name:?}"))?)?,
            None => Node::variable(name.clone()),
        };
        node.notes = notes;
        apply_notes_by_input(&mut node.notes, node.op.is_none().then_some(name));
        built[at] = Some(node.into());
    }
    Ok(Symbol { entries: entries(&built, &file.heads, "a head")? })
}

/// `weight_lr_mult`, which old files copy onto all of an operator's variables, is the `lr_mult` of the weight alone.
fn apply_notes_by_input(notes: &mut BTreeMap<String, String>, variable: Option<&String>) {
    for (key, text) in notes.clone() {
        for note in OLD_NOTES {
            if let Some(input) = key.strip_suffix(&format!("_{note}__")).and_then(|key| key.strip_prefix("__")) {
                notes.remove(&key);
                if variable.is_some_and(|name| name.ends_with(&format!("_{input}"))) {
                    notes.insert(format!("__{note}__"), text.clone());
                }
            }
        }
    }
}

/// The nodes that the heads need, each after its inputs. It checks every reference on the way.
fn order(file: &File) -> Result<Vec<usize>> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        Open,
        Done,
    }
    let target = |reference: &[usize], reader: &dyn Fn() -> String| match *reference {
        [at, _] | [at, _, _] if at < file.nodes.len() => Ok((at, false)),
        [at, _] | [at, _, _] => bail!("{} reads node {at}, but there are only {} nodes", reader(), file.nodes.len()),
        _ => bail!("{} has an input of {} numbers, not two or three", reader(), reference.len()),
    };
    let (mut order, mut marks) = (Vec::new(), vec![Mark::New; file.nodes.len()]);
    let mut stack: Vec<_> =
        file.heads.iter().rev().map(|head| target(head, &|| "a head".into())).collect::<Result<_>>()?;
    while let Some((at, inputs_done)) = stack.pop() {
        let node = &file.nodes[at];
        if inputs_done {
            marks[at] = Mark::Done;
            order.push(at);
        } else if marks[at] != Mark::Done {
            ensure!(marks[at] == Mark::New, "node {:?} depends on itself: the graph has a cycle", node.name);
            ensure!(node.op != "null" || node.inputs.is_empty(), "variable {:?} has inputs", node.name);
            marks[at] = Mark::Open;
            stack.push((at, true));
            for input in node.inputs.iter().rev() {
                stack.push(target(input, &|| format!("node {:?}", node.name))?);
            }
        }
    }
    Ok(order)
}
