//! Operators by the names that MXNet's files use.

use std::collections::HashMap;
use std::sync::Arc;

use mxrs_base::Result;

use crate::attributes::{Field, Unread};
use crate::operator::{Op, Ports, Role};

type Parser = dyn Fn(&'static str, &mut Unread<'_>) -> Result<Op> + Send + Sync;

/// Gives the operator itself, or changes the attributes and leaves them to the operator's own parser.
type Extension = fn(&mut Unread<'_>) -> Result<Option<Op>>;

/// A family's name, and the function that adds its operators.
pub(crate) type Family = (&'static str, fn(&mut Registry));

/// A built-in operator, as files and front ends name it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Schema {
    /// MXNet's name.
    pub name: &'static str,
    /// Its other and older names.
    pub aliases: Vec<&'static str>,
    /// The module of `ops/src/op` that holds it.
    pub family: &'static str,
    /// In MXNet's order of arguments.
    pub attributes: Vec<Field>,
    /// The inputs that it has with its defaults. One that takes any number of inputs names only the first.
    pub inputs: Vec<(&'static str, Role)>,
}

#[derive(Debug)]
struct Listed {
    name: &'static str,
    aliases: Vec<&'static str>,
    family: &'static str,
    order: &'static str,
}

#[derive(Default)]
pub(crate) struct Registry {
    parsers: HashMap<&'static str, Arc<Parser>>,
    extensions: HashMap<&'static str, Extension>,
    listed: Vec<Listed>,
    /// The family that is being added.
    family: &'static str,
}

impl Registry {
    pub(crate) fn of(families: &[Family]) -> Self {
        let mut registry = Self::default();
        for &(family, register) in families {
            registry.family = family;
            register(&mut registry);
        }
        registry
    }

    /// Every operator's schema, family by family.
    pub(crate) fn schemas(&self) -> impl Iterator<Item = Schema> {
        self.listed.iter().map(|listed| {
            let (mut attributes, example) = self.rehearse(listed.name);
            attributes
                .sort_by_key(|field| listed.order.split(' ').position(|key| key == field.name).unwrap_or(usize::MAX));
            let named = |ports: Ports<'_>| ports.inputs.iter().copied().zip(ports.roles()).collect();
            let inputs = example.map(|op| named(op.ports())).unwrap_or_default();
            Schema { name: listed.name, aliases: listed.aliases.clone(), family: listed.family, attributes, inputs }
        })
    }

    /// Whether it is built in, and has no attributes.
    pub(crate) fn is_bare(&self, name: &str) -> bool {
        self.has(name) && self.rehearse(name).0.is_empty()
    }

    /// What a parser asks for, and what it makes of examples.
    fn rehearse(&self, name: &str) -> (Vec<Field>, Option<Op>) {
        let mut unread = Unread::recording();
        let example = self.parsers.get_key_value(name).and_then(|(name, parse)| parse(name, &mut unread).ok());
        (unread.asked.unwrap_or_default(), example)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.parsers.contains_key(name)
    }

    /// Gives another name to an operator of an earlier family.
    pub(crate) fn alias(&mut self, alias: &'static str, name: &str) {
        self.listed(name).aliases.push(alias);
        self.parsers.insert(alias, self.parsers[name].clone());
    }

    /// Gives MXNet's order of an operator's attributes, where its parser reads them in another.
    pub(crate) fn order(&mut self, name: &str, keys: &'static str) {
        self.listed(name).order = keys;
    }

    fn listed(&mut self, name: &str) -> &mut Listed {
        let is_named = |listed: &&mut Listed| listed.name == name || listed.aliases.contains(&name);
        self.listed.iter_mut().find(is_named).expect("it has been added")
    }

    /// Adds an operator under its name and then its aliases.
    pub(crate) fn add<T: Into<Op>>(
        &mut self,
        names: &[&'static str],
        parse: impl Fn(&mut Unread<'_>) -> Result<T> + Send + Sync + 'static,
    ) {
        self.add_by_name(names, move |_, unread| Ok(parse(unread)?.into()));
    }

    /// Like [`add`](Self::add), for a parser that is told which of the names was used.
    pub(crate) fn add_by_name(
        &mut self,
        names: &[&'static str],
        parse: impl Fn(&'static str, &mut Unread<'_>) -> Result<Op> + Send + Sync + 'static,
    ) {
        self.insert(names, Arc::new(parse));
    }

    fn insert(&mut self, names: &[&'static str], parser: Arc<Parser>) {
        for name in names {
            let earlier = self.parsers.insert(name, parser.clone());
            debug_assert!(earlier.is_none(), "two operators are named {name}");
        }
        self.listed.push(Listed { name: names[0], aliases: names[1..].to_vec(), family: self.family, order: "" });
    }

    /// Has `extension` see a node first, for the attributes that a later MXNet gave another family's operator.
    pub(crate) fn extend(&mut self, name: &'static str, extension: Extension) {
        self.extensions.insert(name, extension);
    }

    /// `None` if no operator has the name.
    pub(crate) fn parse(&self, name: &str, unread: &mut Unread<'_>) -> Option<Result<Op>> {
        let (name, parse) = self.parsers.get_key_value(name)?;
        let extended = self.extensions.get(name).and_then(|extension| extension(unread).transpose());
        Some(extended.unwrap_or_else(|| parse(name, unread)))
    }
}
