//! A symbol compiled for fixed shapes: laid out, fused, differentiated, and placed in an arena.

mod arena;
mod compile;
mod fuse;
mod gradient;
mod job;
mod layout;
mod prepack;
mod program;
mod run;
mod schedule;

pub use run::{Plan, PlanInput, PlanOptions, PlanStats, Saved};
