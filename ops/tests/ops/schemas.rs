//! Each operator's schema says what its parser does, and has MXNet's arguments in MXNet's order.

use std::collections::HashMap;

use mxrs_ops::Op;
use mxrs_ops::op::{self, Absent, Kind, Schema};
use mxrs_ops::operator::Role;

/// From `mxnet_arguments.py`: each operator's name, and then its attributes.
const MXNET: &str = include_str!("mxnet_arguments.txt");

fn schema(name: &str) -> Schema {
    op::schemas().find(|schema| schema.name == name).unwrap()
}

#[test]
fn attributes_are_in_mxnets_order() {
    let mut listed: HashMap<_, _> = MXNET.lines().filter_map(|line| line.split_once(' ')).collect();
    // MXNet lists `_arange`'s for it.
    listed.remove("_linspace");
    let mut wrong = Vec::new();
    for Schema { name, aliases, attributes, .. } in op::schemas() {
        let Some(theirs) = [name].iter().chain(&aliases).find_map(|name| listed.get(name)) else { continue };
        let theirs: Vec<_> = theirs.split(' ').collect();
        // A later MXNet may have given it more.
        let ours: Vec<_> = attributes.iter().map(|field| field.name).collect();
        if !ours.starts_with(&theirs) {
            wrong.push(format!("{name}: {} | {}", theirs.join(" "), ours.join(" ")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_schema_has_types_defaults_and_roles() {
    let norm = schema("BatchNorm");
    let eps = &norm.attributes[0];
    assert_eq!((eps.name, &eps.kind, &eps.absent), ("eps", &Kind::Float, &Absent::Default("0.001".into())));
    assert_eq!(norm.inputs[..2], [("data", Role::Data), ("gamma", Role::Weight)]);
    assert_eq!(norm.inputs[4], ("moving_var", Role::State));
    let kernel = &schema("Convolution").attributes[0];
    assert_eq!((&kernel.kind, &kernel.absent), (&Kind::Tuple(Kind::Integer.into()), &Absent::Refused));
    assert_eq!(schema("Embedding").inputs[0], ("data", Role::Indices));
}

#[test]
fn giving_the_defaults_changes_nothing() {
    let mut tried = 0;
    for Schema { name, attributes, .. } in op::schemas() {
        let Ok(plain) = Op::parse(name, []) else { continue };
        let defaults = attributes.iter().filter_map(|field| match &field.absent {
            Absent::Default(text) => Some((field.name, text.as_str())),
            _ => None,
        });
        let spelled = Op::parse(name, defaults).unwrap();
        // These keep what they were given, to write it again.
        assert!(
            plain.is::<op::Composite>() || plain.is::<op::ImageColor>() || spelled.attributes() == plain.attributes(),
            "{spelled:?}"
        );
        tried += 1;
    }
    assert!(tried > 200, "{tried}");
}

#[test]
fn attributes_are_typed_fields() {
    let pooling = Op::parse("Pooling", [("kernel", "(2, 3)"), ("pool_type", "avg")]).unwrap();
    let typed = pooling.downcast::<op::Pooling>().unwrap();
    assert_eq!((&typed.kernel[..], typed.pool_type, typed.global_pool), (&[2, 3][..], op::PoolType::Avg, false));
    assert!(!pooling.is::<op::Convolution>());
}
