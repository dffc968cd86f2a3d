//! How a block lists what it holds, and the names that its parameters get from that.

use std::collections::HashMap;
use std::sync::Arc;

use crate::parameter::Parameter;

/// Something that holds parameters. [`children!`](crate::children) implements it from a list of fields.
pub trait Children {
    /// Shows each child to the visitor, in a fixed order.
    fn visit(&self, visitor: &mut Visitor);
}

/// Lists a block's fields that are blocks or parameters, or `Option`s or `Vec`s of them.
///
/// The fields' names become the parameters' names, as attributes' names do in Gluon. If the type is a
/// [`Block`](crate::Block), it also gets `forward` and `forward_many` as methods of its own. They mark where a call
/// begins and ends, so that a reload in another thread falls between two calls. A block that already has a method of
/// either name, beside those of the trait, leaves them out with `children!(Unit { body }, own forward)`.
/// Generic code and `&dyn Block` reach the trait's methods instead, so hand those a container, an `Arc` or a hybridized
/// block.
///
/// ```
/// # use mxrs_gluon::prelude::*;
/// struct Unit {
///     body: nn::Sequential,
///     shortcut: Option<nn::Conv2D>,
/// }
///
/// children!(Unit { body, shortcut });
/// ```
#[macro_export]
macro_rules! children {
    ($block:ty { $($field:ident),* $(,)? }, own forward) => {
        impl $crate::Children for $block {
            fn visit(&self, _visitor: &mut $crate::Visitor) {
                $(_visitor.child(stringify!($field), &self.$field);)*
            }
        }
    };
    ($block:ty { $($field:ident),* $(,)? }) => {
        $crate::children!($block { $($field),* }, own forward);

        // Without the lifetime, a type that is no block would be an error here.
        #[allow(dead_code)]
        impl $block
        where
            for<'any> Self: $crate::Block,
        {
            /// Computes the output, with all the weights as they are at one time.
            pub fn forward(&self, x: &$crate::autograd::NDArray) -> $crate::Result<$crate::autograd::NDArray> {
                let _call = $crate::autograd::internal::Call::begin();
                $crate::Block::forward(self, x)
            }

            /// The same for several inputs or outputs.
            pub fn forward_many(
                &self,
                inputs: &[$crate::autograd::NDArray],
            ) -> $crate::Result<::std::vec::Vec<$crate::autograd::NDArray>> {
                let _call = $crate::autograd::internal::Call::begin();
                $crate::Block::forward_many(self, inputs)
            }
        }
    };
}

/// A parameter under one of its names.
#[derive(Clone, Debug)]
pub(crate) struct Named {
    /// The path of fields to it, such as `features.0.weight`.
    pub(crate) name: String,
    /// What Gluon 1.x calls it in an exported file, less the network's own prefix: `stage1_conv0_weight`.
    pub(crate) flat_name: String,
    pub(crate) parameter: Parameter,
}

/// One of Gluon's name scopes, in which each kind of layer is counted.
#[derive(Default)]
struct Scope {
    prefix: String,
    counts: HashMap<&'static str, usize>,
}

/// Collects parameters.
#[derive(Default)]
pub struct Visitor {
    path: Vec<String>,
    scope: Scope,
    /// Whether the block being visited was given a prefix, which then stands in place of its counted one.
    prefixed: bool,
    found: Vec<Named>,
}

impl Visitor {
    pub(crate) fn collect(root: &(impl Children + ?Sized)) -> Vec<Named> {
        let mut visitor = Self::default();
        root.visit(&mut visitor);
        visitor.found
    }

    pub(crate) fn collect_under(name: &str, root: &(impl Children + ?Sized)) -> Vec<Named> {
        let mut visitor = Self::default();
        visitor.child(name, root);
        visitor.found
    }

    /// Visits a block or a parameter under `name`.
    pub fn child(&mut self, name: impl ToString, child: &(impl Children + ?Sized)) {
        self.prefixed = false;
        self.path.push(name.to_string());
        child.visit(self);
        self.path.pop();
    }

    /// Visits a layer's parameters in a scope such as `conv3_`.
    pub(crate) fn layer(&mut self, kind: &'static str, parameters: &[(&str, Option<&Parameter>)]) {
        self.in_layer(kind, |visitor| {
            parameters
                .iter()
                .filter_map(|&(name, parameter)| Some((name, parameter?)))
                .for_each(|(name, it)| visitor.child(name, it));
        });
    }

    /// Visits a parameter whose flat name does not end as its path does.
    pub(crate) fn renamed(&mut self, name: &str, flat_name: &str, parameter: &Parameter) {
        self.child(name, parameter);
        if let Some(named) = self.found.last_mut() {
            named.flat_name = format!("{}{flat_name}", self.scope.prefix);
        }
    }

    pub(crate) fn in_layer(&mut self, kind: &'static str, visit: impl FnOnce(&mut Self)) {
        let mut prefix = String::new();
        if !self.prefixed {
            let count = self.scope.counts.entry(kind).or_default();
            prefix = format!("{kind}{}_", std::mem::replace(count, *count + 1));
        }
        self.in_scope(&prefix, visit);
    }

    pub(crate) fn in_scope(&mut self, prefix: &str, visit: impl FnOnce(&mut Self)) {
        let inner = Scope { prefix: format!("{}{prefix}", self.scope.prefix), counts: HashMap::new() };
        let outer = std::mem::replace(&mut self.scope, inner);
        self.prefixed = true;
        visit(self);
        (self.scope, self.prefixed) = (outer, false);
    }
}

impl Children for Parameter {
    fn visit(&self, visitor: &mut Visitor) {
        let flat_name = format!("{}{}", visitor.scope.prefix, visitor.path.last().map_or("", String::as_str));
        visitor.found.push(Named { name: visitor.path.join("."), flat_name, parameter: self.clone() });
    }
}

impl<T: Children> Children for Option<T> {
    fn visit(&self, visitor: &mut Visitor) {
        self.iter().for_each(|child| child.visit(visitor));
    }
}

impl<T: Children> Children for Vec<T> {
    fn visit(&self, visitor: &mut Visitor) {
        self.iter().enumerate().for_each(|(index, child)| visitor.child(index, child));
    }
}

impl<T: Children + ?Sized> Children for Box<T> {
    fn visit(&self, visitor: &mut Visitor) {
        (**self).visit(visitor);
    }
}

impl<T: Children + ?Sized> Children for Arc<T> {
    fn visit(&self, visitor: &mut Visitor) {
        (**self).visit(visitor);
    }
}
