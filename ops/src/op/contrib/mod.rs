//! What GluonCV's, GluonNLP's and other published networks need beyond the other families.

mod deformed_columns;

super::declare::family! {
    correlation,
    deformable_convolution,
    straight_through,
}
