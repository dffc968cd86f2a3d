//! What a model has found in a photo, and how that is printed.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use crate::terminal::printable;

/// The classes' names, if they have any.
pub struct Names(pub Option<Vec<String>>);

impl Names {
    pub fn of(&self, class: usize) -> String {
        self.0.as_ref().and_then(|names| names.get(class).cloned()).unwrap_or_else(|| class.to_string())
    }
}

/// A value for each cell of a grid that is stretched over a photo or a box.
pub struct Map<T> {
    pub cells: Vec<T>,
    pub width: usize,
}

impl<T: Copy> Map<T> {
    /// At a point whose coordinates are shares of the whole.
    pub fn at(&self, x: f32, y: f32) -> T {
        let cell = |share: f32, count: usize| ((share * count as f32) as usize).min(count - 1);
        self.cells[cell(y, self.cells.len() / self.width) * self.width + cell(x, self.width)]
    }
}

pub struct Object {
    pub class: usize,
    pub score: f32,
    /// Left, top, right and bottom, in the photo's pixels.
    pub corners: [f32; 4],
    /// How likely each part of the box is to be the object.
    pub mask: Option<Map<f32>>,
}

pub enum Findings {
    /// Each with its probability, the likeliest first.
    Classes(Vec<(usize, f32)>),
    /// The likeliest first.
    Objects(Vec<Object>),
    /// The class of each part of the photo.
    Segments(Map<usize>),
}

/// Each class with its share of the photo, the largest first.
pub fn shares(map: &Map<usize>) -> Vec<(usize, f32)> {
    let mut counts = BTreeMap::<_, usize>::new();
    map.cells.iter().for_each(|&class| *counts.entry(class).or_default() += 1);
    let mut shares =
        Vec::from_iter(counts.into_iter().map(|(class, count)| (class, count as f32 / map.cells.len() as f32)));
    shares.sort_by(|a, b| b.1.total_cmp(&a.1));
    shares
}

impl Findings {
    pub fn write(&self, out: &mut impl Write, image: &Path, names: &Names) -> Result<()> {
        writeln!(out, "{}", printable(image.display()))?;
        let mut line = |&(class, share): &(usize, f32), more: &str| {
            writeln!(out, "{:>7.1}%  {class:>4}  {}{more}", 100.0 * share, printable(names.of(class)))
        };
        Ok(match self {
            Self::Classes(ranking) => ranking.iter().try_for_each(|it| line(it, "")),
            Self::Segments(map) => shares(map).iter().try_for_each(|it| line(it, "")),
            Self::Objects(objects) if objects.is_empty() => writeln!(out, "  no object scores above --threshold"),
            Self::Objects(objects) => objects.iter().try_for_each(|&Object { class, score, corners, .. }| {
                let [left, top, right, bottom] = corners;
                line(&(class, score), &format!("  ({left:.0}, {top:.0}) to ({right:.0}, {bottom:.0})"))
            }),
        }?)
    }

    pub fn write_json(&self, out: &mut impl Write, image: &Path, names: &Names) -> Result<()> {
        let entry =
            |key: &str, &(index, value): &(usize, f32)| json!({"index": index, "label": names.of(index), key: value});
        let object =
            |it: &Object| json!({"index": it.class, "label": names.of(it.class), "score": it.score, "box": it.corners});
        let (key, entries): (_, Vec<Value>) = match self {
            Self::Classes(ranking) => ("top", ranking.iter().map(|it| entry("probability", it)).collect()),
            Self::Segments(map) => ("segments", shares(map).iter().map(|it| entry("share", it)).collect()),
            Self::Objects(objects) => ("objects", objects.iter().map(object).collect()),
        };
        Ok(writeln!(out, "{}", printable(json!({"image": image.to_string_lossy(), key: entries})))?)
    }
}
