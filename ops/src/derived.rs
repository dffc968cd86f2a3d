//! What has been computed from an array and is kept with it, such as a weight in packed form.

use std::any::Any;
use std::sync::{Arc, Weak};

use mxrs_storage::Spec;

/// An array as it was when something was computed from it.
#[derive(PartialEq)]
pub(crate) struct Source {
    pub(crate) memory: usize,
    pub(crate) version: u64,
    pub(crate) offset: usize,
    pub(crate) spec: Spec,
}

struct Entry<T> {
    recipe: Box<dyn Any + Send + Sync>,
    /// The equal recipes that asked for this entry last.
    users: Vec<Weak<dyn Any + Send + Sync>>,
    sources: Vec<Source>,
    results: Vec<T>,
}

/// It has no limit, since a weight may be folded with any number of others. Its users bound it: each has one entry.
pub(crate) struct Derived<T>(Vec<Entry<T>>);

impl<T> Default for Derived<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Derived<T> {
    /// The results of an equal recipe on these sources. If there are none, it makes room for them.
    pub(crate) fn find<R: PartialEq + Send + Sync + 'static>(
        &mut self,
        recipe: &Arc<R>,
        sources: &[Source],
    ) -> Option<&[T]> {
        let is_this = |user: &Weak<_>| std::ptr::addr_eq(user.as_ptr(), Arc::as_ptr(recipe));
        let usual = self.0.iter().position(|entry| entry.sources == sources && entry.users.iter().any(is_this));
        if let Some(at) = usual {
            return Some(&self.0[at].results);
        }
        let fits = |entry: &Entry<T>| entry.sources == sources && entry.recipe.downcast_ref() == Some(&**recipe);
        let is_outdated =
            |old: &Source| sources.iter().any(|new| new.memory == old.memory && new.version != old.version);
        self.0.retain_mut(|entry| {
            entry.users.retain(|user| user.strong_count() > 0 && !is_this(user));
            fits(entry) || !(entry.users.is_empty() || entry.sources.iter().any(is_outdated))
        });
        let entry = self.0.iter_mut().find(|entry| fits(entry))?;
        entry.users.push(Arc::downgrade(recipe) as _);
        Some(&entry.results)
    }

    pub(crate) fn insert<R: Clone + Send + Sync + 'static>(
        &mut self,
        recipe: &Arc<R>,
        sources: Vec<Source>,
        results: Vec<T>,
    ) {
        let users = vec![Arc::downgrade(recipe) as _];
        self.0.push(Entry { recipe: Box::new(R::clone(recipe)), users, sources, results });
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }
}
