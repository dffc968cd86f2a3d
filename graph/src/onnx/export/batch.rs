//! Finds the batch axis of each input, which MXNet's files seldom name.

use std::collections::BTreeMap;

use mxrs_ops::Result;
use mxrs_storage::Spec;

use super::lengths::{Symbolic, layouts};
use super::options::variable;
use crate::flat::Flat;
use crate::symbol::Symbol;

/// How many ways of placing the batch in the inputs after the first are tried.
const MOST_TRIES: usize = 32;

/// `variables` holds the `inputs` and the weights. It is an error if the graph takes only one batch size.
pub(super) fn guess(
    symbol: &Symbol,
    inputs: &[(String, Spec)],
    variables: &[(String, Spec)],
) -> Result<Option<Symbolic>> {
    let Some(((first, spec), others)) = inputs.split_first().filter(|((_, spec), _)| !spec.shape().is_empty()) else {
        return Ok(None);
    };
    let flat = Flat::new(symbol);
    let recurrent: Vec<_> = (0..flat.nodes.len())
        .filter(|&at| flat.nodes[at].node.op.as_ref().is_some_and(|op| op.is::<mxrs_ops::op::Rnn>()))
        .collect();
    // Gives the first placing that works, and whether the recurrent layers take it as their batch.
    let along = |axis: usize| {
        let works = |mut axes: Vec<_>| {
            axes.insert(0, (first.clone(), axis));
            let batch = [Symbolic { name: "batch".into(), axes }];
            let layouts = layouts(symbol, variables, &batch)?;
            let [batch] = batch;
            Ok((batch, recurrent.iter().all(|&at| layouts[at][0].shape[1].fixed().is_none())))
        };
        let mut outcomes = placings(others, axis, spec.shape()[axis]).into_iter().map(works);
        let likeliest: Result<_> = outcomes.next().expect("leaving every input out is a placing");
        likeliest.or_else(|error| outcomes.find_map(Result::ok).ok_or(error))
    };

    let declared = variable(symbol, first).and_then(|variable| variable.attr("__layout__")?.find('N'));
    let declared = declared.filter(|&axis| axis < spec.shape().len());
    let mut found = along(declared.unwrap_or(0));
    // Recurrent networks often have time first.
    if declared.is_none() && !recurrent.is_empty() && spec.shape().len() > 1 && !matches!(found, Ok((_, true))) {
        found = along(1).ok().filter(|&(_, fits)| fits).map_or(found, Ok);
    }
    Ok(Some(found?.0))
}

/// The ways to pick an axis of length `len`, or none, from each input, the likeliest first.
fn placings(inputs: &[(String, Spec)], likely: usize, len: usize) -> Vec<Vec<(String, usize)>> {
    let choices = |spec: &Spec| {
        let axes = (0..spec.shape().len()).filter(|&axis| spec.shape()[axis] == len);
        let mut choices: Vec<_> = axes.map(Some).chain([None]).collect();
        choices.sort_by_key(|&axis| (axis != Some(likely), axis != Some(0), axis.is_some()));
        (spec.shape().len(), choices)
    };
    // Inputs that look alike, as the states of many layers do, first move together.
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    inputs.iter().for_each(|(name, spec)| alike.entry(choices(spec)).or_default().push(name));
    let together = combinations(alike.into_iter().map(|((_, choices), names)| (names, choices)));
    [together, combinations(inputs.iter().map(|(name, spec)| (vec![name], choices(spec).1)))].concat()
}

/// Each way to give each group of inputs one of its choices.
fn combinations<'a>(groups: impl Iterator<Item = (Vec<&'a String>, Vec<Option<usize>>)>) -> Vec<Vec<(String, usize)>> {
    groups.fold(vec![Vec::new()], |earlier, (names, choices)| {
        let places = |axis: &Option<usize>| names.iter().filter_map(|&name| Some((name.clone(), (*axis)?))).collect();
        let picks: Vec<Vec<_>> = choices.iter().map(places).collect();
        let extended = earlier.iter().flat_map(|axes| picks.iter().map(move |pick| [&axes[..], pick].concat()));
        extended.take(MOST_TRIES).collect()
    })
}
