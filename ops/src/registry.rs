//! Operators by the names that MXNet's files use.

use std::collections::HashMap;
use std::sync::Arc;

use crate::attributes::Unread;
use crate::error::Result;
use crate::operator::Op;

type Parser = dyn Fn(&'static str, &mut Unread<'_>) -> Result<Op> + Send + Sync;

/// Gives the operator itself, or changes the attributes and leaves them to the operator's own parser.
type Extension = fn(&mut Unread<'_>) -> Result<Option<Op>>;

/// A family's name, and the function that adds its operators.
pub(crate) type Family = (&'static str, fn(&mut Registry));

/// A built-in operator, as files can name it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listed {
    /// MXNet's name.
    pub name: &'static str,
    /// Its other and older names.
    pub aliases: Vec<&'static str>,
    /// The module of `ops/src/op` that holds it.
    pub family: &'static str,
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

    pub(crate) fn listed(&self) -> &[Listed] {
        &self.listed
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.parsers.contains_key(name)
    }

    /// Gives another name to an operator of an earlier family.
    pub(crate) fn alias(&mut self, alias: &'static str, name: &str) {
        let is_named = |listed: &&mut Listed| listed.name == name || listed.aliases.contains(&name);
        self.listed.iter_mut().find(is_named).expect("its family comes first").aliases.push(alias);
        self.parsers.insert(alias, self.parsers[name].clone());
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
        let parser: Arc<Parser> = Arc::new(parse);
        for name in names {
            let earlier = self.parsers.insert(name, parser.clone());
            debug_assert!(earlier.is_none(), "two operators are named {name}");
        }
        self.listed.push(Listed { name: names[0], aliases: names[1..].to_vec(), family: self.family });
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
