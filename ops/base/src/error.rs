use mxrs_storage::Spec;

/// The result of an mxrs call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Every crate from this one up returns it.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Memory, a device or a file.
    #[error(transparent)]
    Storage(#[from] mxrs_storage::Error),
    /// Work that failed after its call had returned.
    #[error(transparent)]
    Engine(#[from] mxrs_engine::Error),
    /// An operator cannot take these attributes or inputs.
    #[error("{operator}{}: {reason}", node.as_ref().map_or(String::new(), |node| format!(" (node {node:?})")))]
    #[non_exhaustive]
    Operator {
        /// MXNet's name for the operator.
        operator: String,
        /// The node's name, in a graph.
        node: Option<String>,
        /// What is wrong.
        reason: String,
    },
    /// Operators that mxrs does not have, each named once. A `Custom` node goes by its `op_type`.
    #[error("mxrs does not have these operators: {}; a program can add its own with custom::register", quoted(.0))]
    UnknownOperators(Vec<String>),
    /// Any other wrong argument or wrong use. The text names it.
    #[error("{0}")]
    Invalid(String),
    /// A program's own error, from a block, a data set, an operator or its `main`. See [`Error::other`].
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::other(error)
    }
}

const INPUTS_ARE: &str = "; its inputs are ";

fn quoted(names: &[String]) -> String {
    names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}

/// The message, so that `unwrap` and a `main` that returns the error are as readable as printing it.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

impl Error {
    /// An [`Error::Other`] of any error or text: `text.parse().map_err(Error::other)?`.
    pub fn other(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(error.into())
    }

    /// Names the operator that an error came from, and what it was given.
    pub fn in_operator(self, operator: &str, inputs: &[&Spec]) -> Self {
        let (Self::Invalid(mut reason) | Self::Storage(mxrs_storage::Error::Invalid(mut reason))) = self else {
            return self;
        };
        if !inputs.is_empty() {
            let inputs: Vec<_> = inputs.iter().take(8).map(ToString::to_string).collect();
            reason += &format!("{INPUTS_ARE}{}", inputs.join(", "));
        }
        Self::Operator { operator: operator.into(), node: None, reason }
    }

    /// Undoes [`in_operator`](Self::in_operator), for an operator that the user never called.
    pub fn without_operator(self) -> Self {
        let Self::Operator { reason, .. } = &self else { return self };
        Self::Invalid(reason.rsplit_once(INPUTS_ARE).map_or(&reason[..], |(cause, _)| cause).into())
    }

    /// Names the graph node that an operator's error came from.
    pub fn in_node(mut self, name: &str) -> Self {
        if let Self::Operator { node, .. } = &mut self {
            node.get_or_insert_with(|| name.into());
        }
        self
    }
}

/// Returns an [`Error::Invalid`] with a formatted message.
#[macro_export]
macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::Error::Invalid(format!($($message)*))) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::bail!($($message)*);
        }
    }};
}
