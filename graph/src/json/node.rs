use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Deserialize)]
#[serde(expecting = "a node")]
pub(super) struct FileNode {
    pub(super) op: String,
    pub(super) name: String,
    #[serde(default)]
    pub(super) inputs: Vec<Vec<usize>>,
    /// Until 0.8 the operator's attributes, with the user's own under `attr`.
    pub(super) param: Option<BTreeMap<String, Value>>,
    /// Both kinds until 1.0.
    pub(super) attr: Option<BTreeMap<String, Value>>,
    pub(super) attrs: Option<BTreeMap<String, Value>>,
}
