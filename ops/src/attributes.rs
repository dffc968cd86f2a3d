//! Operators' attributes: typed in memory, and text in MXNet's files.

use std::any::Any;

use mxrs_base::{Error, Result};
use mxrs_storage::DType;

/// A value that MXNet writes as text, in an operator's attribute.
pub trait Attribute: Sized {
    /// What the text should have been, for errors.
    fn expected() -> String;
    /// Its type, for a schema.
    fn kind() -> Kind;
    /// Reads every spelling that MXNet's front ends have written. The text is trimmed.
    fn read(text: &str) -> Option<Self>;
    /// Writes MXNet 1.9.1's spelling.
    fn write(&self) -> String;
}

/// The type of an attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// `True` or `False`.
    Bool,
    /// A whole number.
    Integer,
    /// Any number.
    Float,
    /// Any text.
    Text,
    /// One of these words.
    Choice(Vec<&'static str>),
    /// `None`, or that.
    Optional(Box<Kind>),
    /// Any number of those.
    Tuple(Box<Kind>),
}

impl Kind {
    /// A value that most operators take.
    fn example(&self) -> &'static str {
        match self {
            Self::Bool => "False",
            Self::Integer | Self::Float | Self::Text => "1",
            Self::Choice(words) => words[0],
            Self::Optional(kind) | Self::Tuple(kind) => kind.example(),
        }
    }
}

/// What an operator does about an attribute that is not given.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Absent {
    /// It fails.
    Refused,
    /// It takes this value, as files spell it.
    Default(String),
    /// Nothing: it accepts the attribute with any value, and has no use for it.
    Ignored,
}

/// One attribute in a [`Schema`](crate::op::Schema).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Field {
    /// MXNet's name.
    pub name: &'static str,
    /// Its type.
    pub kind: Kind,
    /// Its default.
    pub absent: Absent,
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
pub(crate) struct Unread<'a> {
    pub(crate) pairs: Vec<(&'a str, &'a str)>,
    /// What the operator has asked for, if that is all that it is read for. It is then given examples.
    pub(crate) asked: Option<Vec<Field>>,
}

impl<'a> Unread<'a> {
    pub(crate) fn new(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self { pairs: pairs.into_iter().collect(), asked: None }
    }

    /// For finding an operator's schema, which so cannot differ from what its parser does.
    pub(crate) fn recording() -> Self {
        Self { pairs: Vec::new(), asked: Some(Vec::new()) }
    }

    fn note(&mut self, name: &'static str, describe: &dyn Fn() -> (Kind, Absent)) {
        if let Some(asked) = self.asked.as_mut().filter(|asked| asked.iter().all(|field| field.name != name)) {
            let (kind, absent) = describe();
            asked.push(Field { name, kind, absent });
        }
    }

    /// Takes an attribute's text out.
    fn remove(&mut self, key: &str) -> Option<&'a str> {
        let &(_, text) = self.pairs.iter().rfind(|(name, _)| *name == key)?;
        self.pairs.retain(|(name, _)| *name != key);
        Some(text)
    }

    fn given<T: Attribute>(&mut self, key: &str) -> Result<Option<T>> {
        let Some(text) = self.remove(key) else { return Ok(None) };
        match T::read(text.trim()) {
            Some(value) => Ok(Some(value)),
            None if text.trim() == "None" => Ok(None),
            None => Err(Error::Invalid(format!("attribute {key} is {}, but must be {}", excerpt(text), T::expected()))),
        }
    }

    /// An attribute whose default is `None`.
    pub(crate) fn take<T: Attribute>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.note(key, &|| (Option::<T>::kind(), Absent::Default("None".into())));
        self.given(key)
    }

    pub(crate) fn or<T: Attribute>(&mut self, key: &'static str, default: T) -> Result<T> {
        self.note(key, &|| (T::kind(), Absent::Default(default.write())));
        Ok(self.given(key)?.unwrap_or(default))
    }

    pub(crate) fn require<T: Attribute>(&mut self, key: &'static str) -> Result<T> {
        self.note(key, &|| (T::kind(), Absent::Refused));
        let example = self.asked.as_ref().and_then(|_| T::read(T::kind().example()));
        self.given(key)?.or(example).ok_or_else(|| Error::Invalid(format!("attribute {key} is missing")))
    }

    pub(crate) fn ignore(&mut self, keys: &[&'static str]) {
        for key in keys {
            self.note(key, &|| (Kind::Text, Absent::Ignored));
            self.remove(key);
        }
    }

    /// Refuses the attributes that nothing has read.
    pub(crate) fn finish(&self) -> Result<()> {
        let unknown: Vec<_> = self.pairs.iter().map(|(key, _)| excerpt(key)).collect();
        mxrs_base::ensure!(unknown.is_empty(), "it has no attribute {}", unknown.join(" or "));
        Ok(())
    }
}

/// A node's attributes. One that the operator does not ask for is an error.
#[derive(Debug)]
pub struct Reader<'a, 'b> {
    pub(crate) unread: &'a mut Unread<'b>,
    read: Vec<(&'static str, &'b str)>,
}

impl<'a, 'b> Reader<'a, 'b> {
    pub(crate) fn new(unread: &'a mut Unread<'b>) -> Self {
        Self { unread, read: Vec::new() }
    }

    /// Those that were asked for, as they were written.
    pub(crate) fn into_texts(self) -> Vec<(&'static str, String)> {
        self.read.into_iter().map(|(key, text)| (key, text.trim().into())).collect()
    }

    /// An attribute, unless it is missing or `None`.
    ///
    /// `T` is `String`, `bool`, `usize`, `isize`, `i32`, `i64`, `f32`, `f64`, `DType` or, for a tuple, a `Vec` of one of them.
    pub fn get<T: Attribute>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.keep(key).take(key)
    }

    /// An attribute, or else its default.
    pub fn or<T: Attribute>(&mut self, key: &'static str, default: T) -> Result<T> {
        self.keep(key).or(key, default)
    }

    /// An attribute that must be there.
    pub fn require<T: Attribute>(&mut self, key: &'static str) -> Result<T> {
        self.keep(key).require(key)
    }

    /// Notes an attribute as it was written. One that is asked for again is put back first.
    fn keep(&mut self, key: &'static str) -> &mut Unread<'b> {
        let given = self.unread.pairs.iter().rfind(|(name, _)| *name == key).map(|&(_, text)| (key, text));
        match self.read.iter().find(|(name, _)| *name == key) {
            Some(&earlier) => self.unread.pairs.push(earlier),
            None => self.read.extend(given),
        }
        self.unread
    }
}

impl Attribute for bool {
    fn expected() -> String {
        "True or False".into()
    }

    fn kind() -> Kind {
        Kind::Bool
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
    ($($type:ty: $kind:ident $expected:literal),*) => {$(
        impl Attribute for $type {
            fn expected() -> String {
                $expected.into()
            }

            fn kind() -> Kind {
                Kind::$kind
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
    usize: Integer "a whole number that is not negative", isize: Integer "a whole number",
    i64: Integer "a whole number", i32: Integer "a whole number of 32 bits", f64: Float "a number", f32: Float "a number"
);

impl Attribute for String {
    fn expected() -> String {
        "any text".into()
    }

    fn kind() -> Kind {
        Kind::Text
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

    fn kind() -> Kind {
        Kind::Optional(T::kind().into())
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

    fn kind() -> Kind {
        Kind::Tuple(T::kind().into())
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

    fn kind() -> Kind {
        Kind::Choice(Self::ALL.iter().map(|dtype| dtype.name()).collect())
    }

    fn read(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    fn write(&self) -> String {
        self.name().into()
    }
}
