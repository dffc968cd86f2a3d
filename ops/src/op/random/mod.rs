//! Arrays of random numbers. Each element depends only on the call's stream and its own place, not on the threads.

mod distribution;
mod draws;

pub use distribution::Distribution;

super::declare::family! {
    choosing,
    multinomial,
    plain,
    samplers,
}
