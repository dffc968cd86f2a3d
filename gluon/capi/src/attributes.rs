//! The texts that a front end gives an operator, a node or an iterator.

use std::collections::BTreeMap;

use mxrs_base::{Error, Result};
use mxrs_graph::{OLD_NOTES, is_note};
use mxrs_ops::operator::Attribute;

#[derive(Clone, Debug, Default)]
pub struct Attributes(BTreeMap<String, String>);

/// Writes `(np.int64(2), 3)`, which is how NumPy 2 prints a tuple of its numbers, as `(2, 3)`.
fn without_numpy_types(text: &str) -> String {
    let (mut plain, mut rest) = (String::new(), text);
    while let Some((before, call)) = rest.split_once("np.").filter(|_| text.starts_with(['(', '['])) {
        plain += before;
        let (name, after) =
            call.split_at(call.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(call.len()));
        let is_number = ["int", "uint", "float"].iter().any(|kind| name.starts_with(kind));
        let number = after.strip_prefix('(').and_then(|inside| inside.split_once(')')).filter(|_| is_number);
        rest = number.map_or(after, |(_, after)| after);
        match (name, number) {
            (_, Some((number, _))) => plain += number,
            ("True_" | "False_", _) => plain += name.trim_end_matches('_'),
            _ => plain.extend(["np.", name]),
        }
    }
    plain + rest
}

/// Front ends give some notes without the underscores that files have around them.
fn spelled_out(key: &str) -> String {
    if OLD_NOTES.contains(&key) { format!("__{key}__") } else { key.into() }
}

impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Attributes {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut attributes = Self::default();
        pairs.into_iter().for_each(|(key, text)| attributes.set(key.as_ref(), text.as_ref()));
        attributes
    }
}

impl Attributes {
    pub fn set(&mut self, key: &str, text: &str) {
        self.0.insert(spelled_out(key), without_numpy_types(text));
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).or_else(|| self.0.get(&spelled_out(key))).map(String::as_str)
    }

    /// As a file has them.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, text)| (key.as_str(), text.as_str()))
    }

    /// As a front end lists them, with some notes under both their names.
    pub fn listed(&self) -> impl Iterator<Item = (&str, &str)> {
        let short = OLD_NOTES.iter().filter_map(|&key| Some((key, self.text(key)?)));
        self.all().chain(short)
    }

    /// Those that are for the operator, and not about its node.
    pub fn own(&self) -> impl Iterator<Item = (&str, &str)> {
        self.all().filter(|(key, _)| !is_note(key))
    }

    /// `None` if it is missing or `None`.
    pub fn get<T: Attribute>(&self, key: &str) -> Result<Option<T>> {
        let Some(text) = self.0.get(key).map(|text| text.trim()).filter(|&text| text != "None") else {
            return Ok(None);
        };
        let wrong = || Error::Invalid(format!("attribute {key} is {text:?}, but must be {}", T::expected()));
        T::read(text).map(Some).ok_or_else(wrong)
    }

    pub fn or<T: Attribute>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.get(key)?.unwrap_or(default))
    }

    pub fn require<T: Attribute>(&self, key: &str) -> Result<T> {
        self.get(key)?.ok_or_else(|| Error::Invalid(format!("attribute {key} is missing")))
    }
}

#[test]
fn numpy_numbers_read_as_plain_ones() {
    assert_eq!(without_numpy_types("(np.int64(2), -1, np.float32(0.5), np.True_)"), "(2, -1, 0.5, True)");
    for text in ["np.int64(2)", "[\"np.load(x)\", {}]", "(np.", "(np.int64(2"] {
        assert_eq!(without_numpy_types(text), text);
    }
}
