//! Finds which lengths follow the symbolic axes, by inferring the graph's shapes at several sizes.

use std::collections::HashMap;

use mxrs_ops::{Error, Result};
use mxrs_storage::Spec;

use crate::analysis::open::{Sampled, other_lengths, resized};
use crate::flat::Flat;
use crate::symbol::Symbol;

/// Axes of the inputs that share one name, and so one length.
#[derive(Clone, Debug)]
pub(super) struct Symbolic {
    pub(super) name: String,
    /// Each an input's name and an axis.
    pub(super) axes: Vec<(String, usize)>,
}

/// The outputs of each node, in the order of [`Flat`].
type Specs = Vec<Vec<Spec>>;

fn infer(symbol: &Symbol, variables: &[(String, Spec)]) -> Result<Specs> {
    let inferred = symbol.infer(variables.iter().cloned())?;
    let variables: HashMap<_, _> = inferred.arguments.into_iter().chain(inferred.auxiliary_states).collect();
    let mut layers = inferred.layers.into_iter();
    let specs = |flat: &crate::flat::FlatNode<'_>| match flat.node.op {
        Some(_) => layers.next().map(|layer| layer.outputs).unwrap_or_default(),
        None => vec![variables[&flat.node.name].clone()],
    };
    Ok(Flat::new(symbol).nodes.iter().map(specs).collect())
}

impl Symbolic {
    /// The shapes when these axes have another length, provided that every value keeps its number of axes.
    fn probe(&self, symbol: &Symbol, variables: &[(String, Spec)], given: &Specs, len: usize) -> Result<Specs> {
        let mut variables = variables.to_vec();
        for (name, spec) in &mut variables {
            *spec = resized(spec, self.axes.iter().filter(|(input, _)| input == name).map(|&(_, axis)| (axis, len)))?;
        }
        let specs = infer(symbol, &variables)?;
        let same_ranks = |a: &[Spec], b: &[Spec]| a.iter().zip(b).all(|(a, b)| a.shape().len() == b.shape().len());
        match specs.iter().zip(given).position(|(a, b)| !same_ranks(a, b)) {
            Some(at) => {
                let flat = Flat::new(symbol);
                Err(Error::Invalid(format!("node {:?} gives another number of axes", flat.nodes[at].node.name)))
            }
            None => Ok(specs),
        }
    }

    fn given_length(&self, variables: &[(String, Spec)]) -> usize {
        let (input, axis) = &self.axes[0];
        variables.iter().find(|(name, _)| name == input).map_or(1, |(_, spec)| spec.shape()[*axis])
    }
}

/// The layout of each output of each node. It is an error if a symbolic axis can have only its given length.
pub(super) fn layouts(
    symbol: &Symbol,
    variables: &[(String, Spec)],
    symbolic: &[Symbolic],
) -> Result<Vec<Vec<Sampled>>> {
    let mut probes = vec![infer(symbol, variables)?];
    for axes in symbolic {
        let given = axes.given_length(variables);
        let (mut working, mut first_failure) = (0, None);
        for len in other_lengths(given) {
            match axes.probe(symbol, variables, &probes[0], len) {
                Ok(specs) => {
                    probes.push(specs);
                    working += usize::from(len > 1);
                }
                Err(error) => first_failure = first_failure.or(Some((len, error))),
            }
        }
        // A length of one, or the one other that it meets, may work only because it broadcasts.
        if let Some((len, error)) = first_failure.filter(|_| working < 2) {
            let name = &axes.name;
            return Err(Error::Invalid(format!("the graph works only when {name} is {given}; at {len}, {error}")));
        }
    }
    let layout = |node: usize, output: usize| Sampled::of(&Vec::from_iter(probes.iter().map(|it| &it[node][output])));
    let of_node = |(node, specs): (usize, &Vec<Spec>)| (0..specs.len()).map(|output| layout(node, output)).collect();
    Ok(probes[0].iter().enumerate().map(of_node).collect())
}
