//! The tape and the cached plans, through the public interface.

mod cached;
mod common;
mod control;
mod expressions;
mod integers;
mod numpy;
mod options;
mod parity;
mod sparse;
mod tape;
mod views;
