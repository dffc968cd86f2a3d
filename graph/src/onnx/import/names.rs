use std::collections::HashMap;

/// Hands out each name once.
#[derive(Default)]
pub(super) struct Names(HashMap<String, usize>);

impl Names {
    /// `wanted`, with a number after it if it has been taken.
    pub(super) fn unique(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while self.0.contains_key(&name) {
            let repeats = self.0.entry(wanted.into()).or_default();
            *repeats += 1;
            name = format!("{wanted}_{repeats}");
        }
        self.0.insert(name.clone(), 0);
        name
    }
}
