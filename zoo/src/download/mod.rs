//! Fetches files of known content.

mod hub;
mod proxy;
mod repository;
mod transfer;

pub(crate) use self::hub::Hub;
pub(crate) use self::repository::fetch_from_repository;
pub(crate) use self::transfer::Pinned;
