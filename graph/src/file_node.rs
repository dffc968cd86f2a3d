//! A node as a symbol file of any age has it.

use std::collections::{BTreeMap, HashSet};

use mxrs_engine::fork::Lazy;
use mxrs_ops::op::{self, Absent, Field};
use mxrs_ops::{Op, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::symbol::is_note;

/// Before MXNet 0.9 these notes had no underscores around them, and could name an input, as in `weight_lr_mult`.
pub const OLD_NOTES: [&str; 6] =
    ["ctx_group", "lr_mult", "wd_mult", "force_mirroring", "mirror_stage", "profiler_scope"];

#[derive(Clone, Deserialize)]
#[serde(expecting = "a node")]
pub(crate) struct FileNode {
    pub(crate) op: String,
    pub(crate) name: String,
    #[serde(default)]
    pub(crate) inputs: Vec<Vec<usize>>,
    /// Until 0.8 the operator's attributes, with the user's own under `attr`.
    pub(crate) param: Option<BTreeMap<String, Value>>,
    /// Both kinds until 1.0.
    pub(crate) attr: Option<BTreeMap<String, Value>>,
    pub(crate) attrs: Option<BTreeMap<String, Value>>,
    #[serde(default)]
    pub(crate) subgraphs: Vec<Subgraph>,
}

/// The graph that a fused node stands for, or one inside a loop or a branch.
#[derive(Clone, Deserialize)]
pub(crate) struct Subgraph {
    pub(crate) nodes: Vec<FileNode>,
    pub(crate) heads: Vec<Vec<usize>>,
}

const COUNT: &str = "num_args";

/// The names of the operators that must be told how many inputs they have.
static VARIADIC: Lazy<HashSet<&str>> = Lazy::new(|| {
    let needs_count = |field: &Field| field.name == COUNT && field.absent == Absent::Refused;
    let variadic = op::schemas().filter(|schema| schema.attributes.iter().any(needs_count));
    variadic.flat_map(|schema| schema.aliases.into_iter().chain([schema.name])).collect()
});

type Texts = BTreeMap<String, String>;

impl FileNode {
    pub(crate) fn new(
        op: &str,
        name: String,
        own: impl IntoIterator<Item = (String, String)>,
        inputs: Vec<Vec<usize>>,
    ) -> Self {
        let attrs = Some(own.into_iter().map(|(key, text)| (key, text.into())).collect());
        Self { op: op.into(), name, inputs, param: None, attr: None, attrs, subgraphs: Vec::new() }
    }

    /// The operator's attributes, and the notes.
    pub(crate) fn attributes(&self) -> (Texts, Texts) {
        let (mut own, mut notes) = (Texts::new(), Texts::new());
        for (map, for_operator) in [(&self.param, true), (&self.attr, self.param.is_none()), (&self.attrs, true)] {
            for (key, value) in map.iter().flatten() {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                if is_note(key) {
                    notes.insert(key.clone(), text);
                } else if OLD_NOTES.iter().any(|note| key.ends_with(note)) {
                    notes.insert(format!("__{key}__"), text);
                } else if for_operator {
                    own.insert(key.clone(), text);
                }
            }
        }
        (own, notes)
    }

    /// Its operator, with these attributes.
    pub(crate) fn parse_operator(&self, mut own: Texts) -> Result<Op> {
        // Some front ends leave the count of a variadic operator's inputs out.
        if !own.contains_key(COUNT) && VARIADIC.contains(self.op.as_str()) {
            own.insert(COUNT.into(), self.inputs.len().to_string());
        }
        let own = own.iter().map(|(key, text)| (key.as_str(), text.as_str()));
        Op::parse_node(&self.op, own).map_err(|error| error.in_node(&self.name))
    }
}
