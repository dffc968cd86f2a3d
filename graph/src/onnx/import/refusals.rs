//! Gathers all that stands in the way of an import into one error.

use std::collections::BTreeMap;
use std::fmt::Display;

use mxrs_base::{bail, some_of};
use mxrs_ops::Result;

const MOST_SHOWN: usize = 40;

/// The nodes' names, by their operator and its fault.
#[derive(Default)]
pub(super) struct Refusals(BTreeMap<(String, String), Vec<String>>);

impl Refusals {
    pub(super) fn add(&mut self, op_type: &str, node: &str, reason: impl Display) {
        self.0.entry((op_type.into(), reason.to_string())).or_default().push(node.into());
    }

    pub(super) fn into_result(self) -> Result<()> {
        let line = |((op_type, reason), nodes): (&(String, String), &Vec<String>)| {
            format!("{} in {}: {reason}", op_type.escape_debug(), some_of(nodes))
        };
        let lines = Vec::from_iter(self.0.iter().take(MOST_SHOWN).map(line)).join(". ");
        match self.0.len() {
            0 => Ok(()),
            1..=MOST_SHOWN => bail!("these nodes cannot be imported. {lines}"),
            all => bail!("these nodes cannot be imported. {lines}. There are {} more reasons", all - MOST_SHOWN),
        }
    }
}
