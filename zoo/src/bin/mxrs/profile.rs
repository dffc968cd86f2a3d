//! Shows what the engine's profiler recorded.

use std::collections::HashMap;
use std::fmt::Write as _;
use std::path::Path;

use anyhow::{Context as _, Result};
use mxrs_engine::Span;
use mxrs_gluon::storage::file::Staged;
use serde_json::json;

/// Writes the format that `chrome://tracing` and Perfetto open.
pub fn write_trace(path: &Path, spans: &[Span]) -> Result<()> {
    let event = |span: &Span| {
        let [start, length] = [span.start, span.duration].map(|time| time.as_secs_f64() * 1e6);
        json!({"name": span.name, "cat": span.kind, "ph": "X", "ts": start, "dur": length, "pid": 0, "tid": span.thread, "args": {"flops": span.flops}})
    };
    let mut file = Staged::create(path)?;
    let trace = json!({"traceEvents": spans.iter().map(event).collect::<Vec<_>>()});
    serde_json::to_writer(&mut file, &trace).with_context(|| path.display().to_string())?;
    Ok(file.commit()?)
}

#[derive(Default)]
struct Total {
    seconds: f64,
    flops: f64,
}

/// The time of one call by layer, in the order in which they ran, and then by operator.
pub fn table(spans: &[Span], calls: usize) -> String {
    let by_layer = totals(spans, |span| format!("{:<40} {}", span.name.escape_debug().to_string(), span.kind));
    let mut by_operator = totals(spans, |span| span.kind.into());
    by_operator.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
    let mut text = String::new();
    for (title, rows) in [("layer", by_layer), ("operator", by_operator)] {
        let _ = writeln!(text, "{:>9} {:>8}  {title}", "ms", "GFLOP/s");
        for (label, Total { seconds, flops }) in rows {
            let rate = if flops > 0.0 { format!("{:.0}", flops / seconds / 1e9) } else { String::new() };
            let _ = writeln!(text, "{:>9.3} {rate:>8}  {label}", seconds * 1e3 / calls as f64);
        }
        text.push('\n');
    }
    text
}

fn totals(spans: &[Span], label: impl Fn(&Span) -> String) -> Vec<(String, Total)> {
    let (mut rows, mut positions) = (Vec::<(String, Total)>::new(), HashMap::new());
    for span in spans {
        let at = *positions.entry(label(span)).or_insert_with_key(|label| {
            rows.push((label.clone(), Total::default()));
            rows.len() - 1
        });
        rows[at].1.seconds += span.duration.as_secs_f64();
        rows[at].1.flops += span.flops;
    }
    rows
}
