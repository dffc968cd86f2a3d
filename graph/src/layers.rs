//! Finds an inner layer by its name.

use mxrs_base::{bail, ensure};
use mxrs_ops::Result;

use crate::symbol::{Entry, Symbol};

const SUGGESTIONS: usize = 5;

/// Names that contain `wanted` come first, from the end of the graph, and then those spelled most like it.
fn nearest(wanted: &str, entries: &[Entry]) -> Vec<String> {
    let wanted = format!("{:.256}", wanted.trim_end_matches("_output").to_lowercase());
    let layers = entries.iter().rev().filter(|entry| entry.node.op.is_some() && entry.output == 0);
    let likeness = |name: &str| {
        let name = format!("{name:.256}").to_lowercase();
        let tail = name.char_indices().rev().take(wanted.len() + 4).last().map_or("", |(at, _)| &name[at..]);
        let spelling = strsim::jaro_winkler(&wanted, &name).max(strsim::jaro(&wanted, tail));
        if name == wanted {
            3.0
        } else if name.contains(&wanted) {
            2.0
        } else {
            spelling
        }
    };
    let mut ranked: Vec<_> = layers.map(|entry| (likeness(&entry.node.name), &entry.node.name)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let least = ranked.first().map_or(0.0, |best| best.0 - 0.15);
    ranked.iter().take(SUGGESTIONS).filter(|near| near.0 >= least).map(|(_, name)| format!("{name:?}")).collect()
}

impl Symbol {
    /// The graph up to an inner layer, named as its node is (`fc1`) or as its output is (`fc1_output`).
    pub fn layer(&self, name: &str) -> Result<Self> {
        let internals = self.internals();
        let entries = internals.entries_named(name);
        if entries.is_empty() {
            match nearest(name, &internals.entries).join(", ") {
                near if near.is_empty() => bail!("the graph has no layer named {name:?}"),
                near => bail!("the graph has no layer named {name:?}; the nearest names are {near}"),
            }
        }
        ensure!(entries.len() == 1, "{} layers are named {name:?}; pick one from internals()", entries.len());
        Ok(Self { entries })
    }
}
