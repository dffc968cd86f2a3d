//! Finds an operator by its name, among the built-in ones and then among the users' own.

use mxrs_base::Result;

use crate::attributes::Unread;
use crate::custom;
use crate::op::BUILT_IN;
use crate::operator::Op;

impl Op {
    /// The operator that MXNet calls `name`, or that was [registered](custom::register) under it, with attributes as
    /// files spell them.
    pub fn parse<'a>(name: &str, attributes: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        Self::read(name, Unread::new(attributes), false)
    }

    /// [`parse`](Self::parse) for a file's node. MXNet never looks at what is given to an operator that has no
    /// attributes, so files have all sorts there.
    pub fn parse_node<'a>(name: &str, attributes: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<Self> {
        Self::read(name, Unread::new(attributes), true)
    }

    fn read(name: &str, mut unread: Unread<'_>, is_from_file: bool) -> Result<Self> {
        let checked =
            BUILT_IN.parse(name, &mut unread).unwrap_or_else(|| custom::parse(name, &mut unread)).and_then(|op| {
                unread
                    .finish()
                    .or_else(|error| if is_from_file && BUILT_IN.is_bare(name) { Ok(()) } else { Err(error) })?;
                op.check()?;
                Ok(op)
            });
        checked.map_err(|error| error.in_operator(name, &[]))
    }
}
