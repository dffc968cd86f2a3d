//! The names and the arguments of all MXNet's operators. A front end makes a function of each, also of one that mxrs
//! lacks, which then fails by name when it is called.

use std::collections::BTreeMap;

use mxrs_base::{Error, Result};
use mxrs_engine::fork::Lazy;

#[derive(Debug)]
pub struct Signature {
    pub name: &'static str,
    aliases: Vec<&'static str>,
    /// The last starts with `*` if there can be any number of it.
    pub inputs: Vec<&'static str>,
    pub attributes: Vec<&'static str>,
    /// The attribute that says how many inputs there are.
    pub counter: Option<&'static str>,
}

/// Those that mxrs's quantised graphs have.
const OWN: [&str; 2] =
    ["_mxrs_round_to_int8 : data : range axis", "_mxrs_int8_weights : data scale min_range max_range : form paired"];

static ALL: Lazy<Vec<Signature>> = Lazy::new(|| {
    let read = |line: &'static str| {
        let mut fields = line.split(':').map(|field| field.split_whitespace().collect::<Vec<_>>());
        let [aliases, inputs, attributes, counter] = std::array::from_fn(|_| fields.next().unwrap_or_default());
        Signature { name: aliases[0], aliases, inputs, attributes, counter: counter.first().copied() }
    };
    include_str!("signatures.txt").lines().filter(|line| !line.starts_with('#')).chain(OWN).map(read).collect()
});

static BY_NAME: Lazy<BTreeMap<&str, &Signature>> =
    Lazy::new(|| ALL.iter().flat_map(|one| one.aliases.iter().map(move |&alias| (alias, one))).collect());

impl Signature {
    /// Aliases included.
    pub fn names() -> impl Iterator<Item = &'static str> {
        BY_NAME.keys().copied()
    }

    pub fn named(name: &str) -> Result<&'static Self> {
        BY_NAME.get(name).copied().ok_or_else(|| Error::Invalid(format!("MXNet 1.9.1 has no operator {name:?}")))
    }

    pub fn is_variadic(&self) -> bool {
        self.inputs.last().is_some_and(|input| input.starts_with('*'))
    }

    /// Each argument's name, and its type as far as a front end looks at that.
    pub fn arguments(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let input = |name: &&'static str| {
            name.strip_prefix('*').map_or((*name, "NDArray-or-Symbol"), |name| (name, "NDArray-or-Symbol[]"))
        };
        self.inputs.iter().map(input).chain(self.attributes.iter().map(|&name| (name, "attribute")))
    }
}
