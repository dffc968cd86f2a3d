//! Names for the nodes of one trace.

use std::collections::HashMap;

/// How many nodes have asked for each name.
#[derive(Default)]
pub(super) struct Names(HashMap<String, usize>);

impl Names {
    /// Takes `name` as it is, and says whether it was free.
    pub(super) fn reserve(&mut self, name: &str) -> bool {
        self.0.insert(name.into(), 1).is_none()
    }

    /// `wanted`, with a number after it if it is taken or if it must be `numbered`.
    pub(super) fn unique(&mut self, wanted: &str, numbered: bool) -> String {
        loop {
            let count = self.0.entry(wanted.into()).or_default();
            *count += 1;
            if *count == 1 && !numbered {
                return wanted.into();
            }
            let name = format!("{wanted}{}", *count - 1);
            if !self.0.contains_key(&name) {
                self.reserve(&name);
                return name;
            }
        }
    }
}
