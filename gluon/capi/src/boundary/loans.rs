//! Results that the caller reads but does not free.
//!
//! Each lasts until this thread makes another loan of its type from the same line of code, and so at least until the
//! next call of the same function.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::panic::Location;

use super::pointers::{List, Text};

thread_local! {
    static LOANS: RefCell<BTreeMap<(usize, TypeId), Box<dyn Any>>> = RefCell::default();
}

#[track_caller]
fn keep<T: 'static>(owner: T) {
    let place = (std::ptr::from_ref(Location::caller()).addr(), TypeId::of::<T>());
    LOANS.with_borrow_mut(|loans| loans.insert(place, Box::new(owner)));
}

fn terminated(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

#[track_caller]
pub fn lend<T: 'static>(items: Vec<T>) -> List<T> {
    let list = List(items.as_ptr());
    keep(items);
    list
}

#[track_caller]
pub fn lend_lists<T: 'static>(lists: Vec<Vec<T>>) -> List<List<T>> {
    let pointers = lend(lists.iter().map(|list| List(list.as_ptr())).collect());
    keep(lists);
    pointers
}

#[track_caller]
pub fn lend_text(text: &str) -> Text {
    Text(lend(terminated(text).into_bytes_with_nul()).0.cast())
}

#[track_caller]
pub fn lend_texts(texts: impl IntoIterator<Item = impl AsRef<str>>) -> List<Text> {
    List(lend_lists(texts.into_iter().map(|text| terminated(text.as_ref()).into_bytes_with_nul()).collect()).0.cast())
}
