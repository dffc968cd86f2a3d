//! What the commands share in talking to a person.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::{ProgressBar, ProgressStyle};
use mxrs_gluon::prelude::*;
use mxrs_zoo::Pretrained;

static SILENT: AtomicBool = AtomicBool::new(false);

/// The text with its control characters spelled as in JSON, so that a name from a file cannot steer the terminal.
pub fn printable(text: impl Display) -> String {
    let mut shown = String::new();
    for character in text.to_string().chars() {
        let reorders_text = matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        // The last two are not allowed in XML.
        if character.is_control() || reorders_text || matches!(character, '\u{FFFE}' | '\u{FFFF}') {
            let _ = write!(shown, "\\u{:04x}", u32::from(character));
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Writes an error or a note to standard error.
pub fn report(message: impl Display) {
    if !is_silent() {
        // The library names its own remedy.
        let message = printable(message).replace("call Symbol::with_old_pooling", "give --old-pooling");
        let _ = io::stderr().write_all(format!("mxrs: {message}\n").as_bytes());
    }
}

/// Drops all later notes, errors and progress bars, as a rank must whose news another gives.
pub fn silence() {
    SILENT.store(true, Ordering::Relaxed);
}

fn is_silent() -> bool {
    SILENT.load(Ordering::Relaxed)
}

/// It shows only on a terminal.
pub fn progress_bar(len: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    if is_silent() { ProgressBar::hidden() } else { ProgressBar::new(len).with_style(style) }
}

/// Loads pretrained weights, with a progress bar if they must be downloaded.
pub fn pretrained(name: &str, context: Context) -> Result<Pretrained> {
    let mut bar = None;
    let loaded = mxrs_zoo::pretrained_with_progress(name, context, |done, total| {
        let start = || {
            report(format_args!("downloading the weights of {name} ({} MB)", total.div_ceil(1_000_000)));
            progress_bar(total, "{wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left")
        };
        bar.get_or_insert_with(start).set_position(done);
    });
    bar.iter().for_each(ProgressBar::finish_and_clear);
    loaded
}
