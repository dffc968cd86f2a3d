//! Macros that declare operators and their attributes.

/// What a builder takes: also an array for a `Vec`, and the value itself for an `Option`.
macro_rules! given {
    ($plain:ident) => { $plain };
    ($holder:ident<$item:ty>) => { impl Into<$holder<$item>> };
}

/// Declares an operator's struct, with `new` for its required attributes and a builder method for each other one.
///
/// The attributes are its public fields. `ignored` ones are accepted and dropped.
/// `inner` fields are not attributes, and start at their default.
macro_rules! attributes {
    (
        $(#[$doc:meta])*
        $name:ident {
            $(required { $($required:ident: $required_type:ident $(<$required_item:ty>)?),* $(,)? })?
            $(optional { $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ident $(<$optional_item:ty>)? = $default:expr),* $(,)? })?
            $(ignored { $($ignored:literal),* $(,)? })?
            $(inner { $($(#[$inner_doc:meta])* $inner_visibility:vis $inner:ident: $inner_type:ty),* $(,)? })?
        }
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[must_use]
        #[non_exhaustive]
        pub struct $name {
            $($(#[doc = concat!("MXNet's `", stringify!($required), "`.")] pub $required: $required_type $(<$required_item>)?,)*)?
            $($($(#[$optional_doc])* pub $optional: $optional_type $(<$optional_item>)?,)*)?
            $($($(#[$inner_doc])* $inner_visibility $inner: $inner_type,)*)?
        }

        #[allow(clippy::new_without_default, clippy::useless_conversion)]
        impl $name {
            /// The operator, with MXNet's defaults for what is not given.
            pub fn new($($($required: $crate::op::declare::given!($required_type $(<$required_item>)?)),*)?) -> Self {
                Self { $($($required: $required.into(),)*)? $($($optional: $default,)*)? $($($inner: Default::default(),)*)? }
            }

            $($(
                $(#[$optional_doc])*
                pub fn $optional(mut self, $optional: $crate::op::declare::given!($optional_type $(<$optional_item>)?)) -> Self {
                    self.$optional = $optional.into();
                    self
                }
            )*)?

            #[allow(unused_variables, dead_code)]
            pub(crate) fn parse(unread: &mut $crate::attributes::Unread<'_>) -> $crate::Result<Self> {
                let operator = Self {
                    $($($required: unread.require(stringify!($required))?,)*)?
                    $($($optional: unread.or(stringify!($optional), $default)?,)*)?
                    $($($inner: Default::default(),)*)?
                };
                $(unread.ignore(&[$($ignored),*]);)?
                Ok(operator)
            }
        }

        impl $crate::attributes::Attributes for $name {
            #[allow(unused_mut)]
            fn attributes(&self) -> Vec<(&'static str, String)> {
                let mut all = vec![$($((stringify!($required), $crate::attributes::Attribute::write(&self.$required))),*)?];
                $($(
                    let default: $optional_type $(<$optional_item>)? = $default;
                    if self.$optional != default {
                        all.push((stringify!($optional), $crate::attributes::Attribute::write(&self.$optional)));
                    }
                )*)?
                all
            }

            #[allow(unused_variables)]
            fn equals(&self, other: &dyn std::any::Any) -> bool {
                other.downcast_ref::<Self>().is_some_and(|other| {
                    true $($(&& self.$required == other.$required)*)?
                        $($(&& self.$optional == other.$optional)*)?
                        $($(&& self.$inner == other.$inner)*)?
                })
            }
        }
    };
}

/// Declares an attribute that is one of a few words.
macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $word, "`.")] $(#[$variant_doc])* $variant,)*
        }

        impl $crate::attributes::Attribute for $name {
            fn expected() -> String {
                format!("one of {}", [$($word),*].join(", "))
            }

            fn kind() -> $crate::attributes::Kind {
                $crate::attributes::Kind::Choice(vec![$($word),*])
            }

            fn read(text: &str) -> Option<Self> {
                match text { $($word => Some(Self::$variant),)* _ => None }
            }

            fn write(&self) -> String {
                match self { $(Self::$variant => $word,)* }.into()
            }
        }
    };
}

pub(crate) use {attributes, choice, given};
