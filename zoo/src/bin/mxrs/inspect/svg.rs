//! Draws a graph from top to bottom, without its weights.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context as _, Result};
use mxrs_gluon::graph::{Inferred, Unsupported};
use mxrs_gluon::prelude::*;
use mxrs_gluon::storage::file::Staged;

use super::placement::{Cell, place};
use crate::terminal::printable;

const WIDTH: usize = 230;
const HEIGHT: usize = 52;
const LINE: usize = 14;
const GAP: usize = 24;
const LONGEST_LINE: usize = 32;

struct Node {
    name: String,
    /// `None` for an input.
    operator: Option<String>,
    is_supported: bool,
    is_output: bool,
    inputs: Vec<usize>,
}

impl Node {
    fn colour(&self) -> &'static str {
        match self.operator.as_deref() {
            _ if !self.is_supported => "#f4a6a6",
            None => "#d9f0d3",
            Some("Convolution" | "Deconvolution" | "FullyConnected" | "Embedding" | "RNN") => "#fdd9b5",
            Some("BatchNorm" | "LayerNorm") => "#e0dcf0",
            Some("Pooling") => "#cfe4f5",
            _ => "#f0f0f0",
        }
    }
}

pub fn write(path: &Path, symbol: &Symbol, inputs: &[String], inferred: Option<&Inferred>) -> Result<()> {
    let nodes = nodes(symbol, inputs)?;
    let mut file = Staged::create(path)?;
    draw(&mut file, &nodes, inferred).with_context(|| path.display().to_string())?;
    Ok(file.commit()?)
}

fn nodes(symbol: &Symbol, inputs: &[String]) -> Result<Vec<Node>> {
    let mut nodes = Vec::<Node>::new();
    let mut add = |name: &str, operator: Option<&str>, is_supported, inputs: Vec<usize>| {
        let (name, operator) = (name.into(), operator.map(str::to_owned));
        nodes.push(Node { name, operator, is_supported, is_output: false, inputs });
        nodes.len() - 1
    };
    let drawn: HashMap<_, _> = inputs.iter().map(|name| (name.as_str(), add(name, None, true, Vec::new()))).collect();
    let outputs = symbol.evaluate(
        |name| Ok(drawn.get(name).copied()),
        |name, op, inputs| {
            let mut seen = HashSet::new();
            let inputs = inputs.iter().flatten().copied().filter(|&input| seen.insert(input)).collect();
            let missing = Unsupported::name_of(op);
            Ok(vec![Some(add(name, missing.or(Some(op.name())), missing.is_none(), inputs)); op.ports().output_count])
        },
    )?;
    outputs.into_iter().flatten().for_each(|output| nodes[output].is_output = true);
    Ok(nodes)
}

fn corner(cell: Cell) -> (usize, usize) {
    (GAP + cell.column * (WIDTH + GAP), GAP + cell.row * (HEIGHT + GAP))
}

fn draw(out: &mut impl Write, nodes: &[Node], inferred: Option<&Inferred>) -> io::Result<()> {
    let cells = place(&nodes.iter().map(|node| &node.inputs[..]).collect::<Vec<_>>());
    let width = cells.iter().map(|&cell| corner(cell).0).max().unwrap_or(0) + WIDTH + GAP;
    let height = cells.iter().map(|&cell| corner(cell).1).max().unwrap_or(0) + HEIGHT + GAP;
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11" text-anchor="middle">"#
    )?;
    writeln!(out, r#"<rect width="100%" height="100%" fill="white"/>"#)?;
    for (node, &cell) in nodes.iter().zip(&cells) {
        for &input in &node.inputs {
            writeln!(out, r#"<path d="{}" fill="none" stroke="dimgray"/>"#, edge(cells[input], cell))?;
        }
    }
    // The layers were inferred in the order of these nodes.
    let mut layers = inferred.iter().flat_map(|inferred| &inferred.layers);
    for (node, &cell) in nodes.iter().zip(&cells) {
        let spec = match node.operator {
            None => inferred.and_then(|it| Some(&it.arguments.iter().find(|(name, _)| *name == node.name)?.1)),
            Some(_) => layers.next().and_then(|layer| layer.outputs.first()),
        };
        let operator = node.operator.as_deref().unwrap_or("input");
        let shape = spec.map(|spec| spec.shape().to_string());
        let ((x, y), middle, colour) = (corner(cell), WIDTH / 2, node.colour());
        let border = if node.is_output { r#"stroke="black" stroke-width="3""# } else { r#"stroke="gray""# };
        writeln!(out, r#"<g transform="translate({x} {y})"><title>{}</title>"#, escape(&node.name))?;
        writeln!(out, r#"<rect width="{WIDTH}" height="{HEIGHT}" rx="6" fill="{colour}" {border}/>"#)?;
        let lines =
            [(operator, "bold"), (&node.name, "normal")].into_iter().chain(shape.as_deref().zip(Some("normal")));
        let first = HEIGHT / 2 + 4 - (lines.clone().count() - 1) * LINE / 2;
        for ((text, weight), y) in lines.zip((first..).step_by(LINE)) {
            writeln!(out, r#"<text x="{middle}" y="{y}" font-weight="{weight}">{}</text>"#, escape(&shortened(text)))?;
        }
        writeln!(out, "</g>")?;
    }
    writeln!(out, "</svg>")
}

/// It runs down the column that it starts in, and bends over in the last gap.
fn edge(from: Cell, to: Cell) -> String {
    let ((from_x, from_y), (to_x, to_y)) = (corner(from), corner(to));
    let (start, end, bend) = (from_x + WIDTH / 2, to_x + WIDTH / 2, to_y - GAP / 2);
    format!("M{start} {}V{}C{start} {bend} {end} {bend} {end} {to_y}", from_y + HEIGHT, to_y - GAP)
}

/// The end of a long name, which is the part that tells layers apart.
fn shortened(name: &str) -> String {
    match name.chars().count() {
        0..=LONGEST_LINE => name.into(),
        length => std::iter::once('…').chain(name.chars().skip(length + 1 - LONGEST_LINE)).collect(),
    }
}

fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
