//! Operators' attributes: typed in memory, and text in MXNet's files.

use std::any::Any;

use mxrs_storage::DType;

use crate::error::{Error, Result};

/// A value that MXNet writes as text, in an operator's attribute.
pub trait Attribute: Sized {
    /// What the text should have been, for errors.
    fn expected() -> String;
    /// Reads every spelling that MXNet's front ends have written. The text is trimmed.
    fn read(text: &str) -> Option<Self>;
    /// Writes MXNet 1.9.1's spelling.
    fn write(&self) -> String;
}

/// An operator's attributes as text.
pub trait Attributes {
    /// Those that are required or differ from MXNet's default.
    fn attributes(&self) -> Vec<(&'static str, String)> {
        Vec::new()
    }

    /// Whether `other` is known to be the same operator. If in doubt it is not, and plans then share nothing of it.
    fn equals(&self, _other: &dyn Any) -> bool {
        false
    }
}

/// [`Attributes::equals`] for an operator whose fields are all that it is.
pub(crate) fn same_fields<T: PartialEq + 'static>(own: &T, other: &dyn Any) -> bool {
    other.downcast_ref() == Some(own)
}

/// The start of a text from a file, quoted for an error.
pub(crate) fn excerpt(text: &str) -> String {
    format!("{:?}", format!("{text:.80}"))
}

/// Attributes that are being read. What is left at the end is unknown to the operator.
#[derive(Debug)]
pub(crate) struct Unread<'a>(pub(crate) Vec<(&'a str, &'a str)>, bool);

impl<'a> Unread<'a> {
    pub(crate) fn new(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self(pairs.into_iter().collect(), false)
    }

    /// Whether the operator has looked for any attribute, given or not.
    pub(crate) fn was_asked(&self) -> bool {
        self.1
    }

    pub(crate) fn take<T: Attribute>(&mut self, key: &str) -> Result<Option<T>> {
        self.1 = true;
        let Some(&(_, text)) = self.0.iter().rfind(|(name, _)| *name == key) else { return Ok(None) };
        self.ignore(&[key]);
        match T::read(text.trim()) {
            Some(value) => Ok(Some(value)),
            None if text.trim() == "None" => Ok(None),
            None => Err(Error::Invalid(format!("attribute {key} is {}, but must be {}", excerpt(text), T::expected()))),
        }
    }

    pub(crate) fn require<T: Attribute>(&mut self, key: &str) -> Result<T> {
        self.take(key)?.ok_or_else(|| Error::Invalid(format!("attribute {key} is missing")))
    }

    pub(crate) fn ignore(&mut self, keys: &[&str]) {
        self.1 |= !keys.is_empty();
        self.0.retain(|(name, _)| !keys.contains(name));
    }

    /// Refuses the attributes that nothing has read.
    pub(crate) fn finish(&self) -> Result<()> {
        let unknown: Vec<_> = self.0.iter().map(|(key, _)| excerpt(key)).collect();
        crate::ensure!(unknown.is_empty(), "it has no attribute {}", unknown.join(" or "));
        Ok(())
    }
}

/// A node's attributes. One that the operator does not ask for is an error.
#[derive(Debug)]
pub struct Reader<'a, 'b> {
    pub(crate) unread: &'a mut Unread<'b>,
    read: Vec<(&'static str, String)>,
}

impl<'a, 'b> Reader<'a, 'b> {
    pub(crate) fn new(unread: &'a mut Unread<'b>) -> Self {
        Self { unread, read: Vec::new() }
    }

    /// Those that were asked for, as they were written.
    pub(crate) fn into_texts(self) -> Vec<(&'static str, String)> {
        self.read
    }

    /// An attribute, unless it is missing or `None`.
    ///
    /// `T` is `String`, `bool`, `usize`, `isize`, `i32`, `i64`, `f32`, `f64`, `DType` or, for a tuple, a `Vec` of one of them.
    pub fn get<T: Attribute>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.read.extend(self.unread.take(key)?.map(|text| (key, text)));
        Unread::new(self.read.iter().map(|(key, text)| (*key, text.as_str()))).take(key)
    }

    /// An attribute that must be there.
    pub fn require<T: Attribute>(&mut self, key: &'static str) -> Result<T> {
        self.get(key)?.map_or_else(|| crate::bail!("attribute {key} is missing"), Ok)
    }
}

impl Attribute for bool {
    fn expected() -> String {
        "True or False".into()
    }

    fn read(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        }
    }

    fn write(&self) -> String {
        if *self { "True" } else { "False" }.into()
    }
}

macro_rules! numbers {
    ($($type:ty: $expected:literal),*) => {$(
        impl Attribute for $type {
            fn expected() -> String {
                $expected.into()
            }

            fn read(text: &str) -> Option<Self> {
                // Python 2 wrote its long integers as `3L`.
                text.strip_suffix('L').unwrap_or(text).parse().ok()
            }

            fn write(&self) -> String {
                format!("{self:?}")
            }
        }
    )*};
}

numbers!(
    usize: "a whole number that is not negative", isize: "a whole number", i64: "a whole number",
    i32: "a whole number of 32 bits", f64: "a number", f32: "a number"
);

impl Attribute for String {
    fn expected() -> String {
        "any text".into()
    }

    fn read(text: &str) -> Option<Self> {
        Some(text.into())
    }

    fn write(&self) -> String {
        self.clone()
    }
}

impl<T: Attribute> Attribute for Option<T> {
    fn expected() -> String {
        format!("None or {}", T::expected())
    }

    fn read(text: &str) -> Option<Self> {
        if text == "None" { Some(None) } else { T::read(text).map(Some) }
    }

    fn write(&self) -> String {
        self.as_ref().map_or("None".into(), T::write)
    }
}

impl<T: Attribute> Attribute for Vec<T> {
    fn expected() -> String {
        format!("a tuple, each item {}", T::expected())
    }

    fn read(text: &str) -> Option<Self> {
        let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
        let items = inside('(', ')').or_else(|| inside('[', ']')).unwrap_or(text).trim();
        items.split_terminator(',').map(|item| T::read(item.trim())).collect()
    }

    fn write(&self) -> String {
        let items: Vec<_> = self.iter().map(T::write).collect();
        format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
    }
}

impl Attribute for DType {
    fn expected() -> String {
        format!("one of {}", Self::ALL.iter().map(|dtype| dtype.name()).collect::<Vec<_>>().join(", "))
    }

    fn read(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn write(&self) -> String {
        self.name().into()
    }
}
