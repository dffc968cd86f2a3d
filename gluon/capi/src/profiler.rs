//! MXNet's profiler: the engine's spans and a program's own, as a trace for Chrome and as a table.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use mxrs_base::{Error, Result};
use mxrs_engine::Profile;
use mxrs_engine::fork::{Lazy, lock};
use mxrs_storage::file::Staged;
use serde_json::{Value, json};

use crate::attributes::Attributes;

struct Event {
    category: String,
    name: String,
    start: Duration,
    thread: usize,
    what: What,
}

enum What {
    Took(Duration),
    Count(i64),
    Marker,
}

#[derive(Default)]
struct State {
    file: Option<String>,
    dumps_when_stopped: bool,
    is_started: bool,
    /// With the time at which it began.
    running: Option<(Profile, Duration)>,
    events: Vec<Event>,
    /// How many of them the table leaves out.
    before_reset: usize,
}

static STATE: Lazy<Mutex<State>> = Lazy::new(Mutex::default);
static ORIGIN: Lazy<Instant> = Lazy::new(Instant::now);

pub fn configure(settings: &Attributes) -> Result<()> {
    let (file, dumps_when_stopped) = (settings.get("filename")?, settings.or("continuous_dump", false)?);
    let state = &mut *lock(&STATE);
    (state.file, state.dumps_when_stopped) = (file, dumps_when_stopped);
    Ok(())
}

/// Takes in what the engine has recorded so far, and goes on recording if `is_on`.
fn collect(is_on: impl FnOnce(&State) -> bool) {
    let state = &mut *lock(&STATE);
    let is_on = is_on(state);
    if let Some((profile, began)) = state.running.take() {
        state.events.extend(profile.finish().into_iter().map(|span| Event {
            category: "operator".into(),
            name: span.kind.into(),
            start: began + span.start,
            thread: span.thread,
            what: What::Took(span.duration),
        }));
    }
    state.running = is_on.then(|| (Profile::start(), ORIGIN.elapsed()));
}

pub fn set_started(is_started: bool) -> Result<()> {
    lock(&STATE).is_started = is_started;
    set_paused(false);
    let dumps = !is_started && lock(&STATE).dumps_when_stopped;
    if dumps { dump(false) } else { Ok(()) }
}

pub fn set_paused(is_paused: bool) {
    collect(|state| state.is_started && !is_paused);
}

/// Writes the trace. If the profile `is_finished`, it stops.
pub fn dump(is_finished: bool) -> Result<()> {
    collect(|state| state.running.is_some() && !is_finished);
    let (state, micros) = (lock(&STATE), |time: Duration| time.as_secs_f64() * 1e6);
    let entry = |Event { category, name, start, thread, what }: &Event| {
        let mut entry = match what {
            What::Took(duration) => json!({"ph": "X", "dur": micros(*duration)}),
            What::Count(count) => json!({"ph": "C", "args": {name: count}}),
            What::Marker => json!({"ph": "i"}),
        };
        let common = [
            ("name", json!(name)),
            ("cat", json!(category)),
            ("ts", json!(micros(*start))),
            ("pid", json!(0)),
            ("tid", json!(thread)),
        ];
        common.into_iter().for_each(|(key, value)| entry[key] = value);
        entry
    };
    let trace = json!({"traceEvents": state.events.iter().map(entry).collect::<Value>(), "displayTimeUnit": "ms"});
    let mut file = Staged::create(state.file.as_deref().unwrap_or("profile.json"))?;
    file.write_all(trace.to_string().as_bytes())?;
    Ok(file.commit()?)
}

/// The columns of the table, in the order of MXNet's numbers for sorting by them.
const COLUMNS: [&str; 5] = ["Total", "Avg", "Min", "Max", "Count"];

pub struct Table {
    pub is_json: bool,
    pub sort_by: usize,
    pub is_ascending: bool,
    pub resets: bool,
}

impl Table {
    /// Times in milliseconds, by category and name.
    pub fn write(&self) -> Result<String> {
        let column = COLUMNS
            .get(self.sort_by)
            .map(|_| self.sort_by)
            .ok_or_else(|| Error::Invalid("the profile has no such column".into()))?;
        collect(|state| state.running.is_some());
        let (state, mut times) = (&mut *lock(&STATE), BTreeMap::<_, BTreeMap<_, Vec<f64>>>::new());
        for Event { category, name, what, .. } in &state.events[state.before_reset..] {
            if let What::Took(duration) = what {
                times
                    .entry(category.clone())
                    .or_default()
                    .entry(name.clone())
                    .or_default()
                    .push(duration.as_secs_f64() * 1e3);
            }
        }
        state.before_reset = if self.resets { state.events.len() } else { state.before_reset };
        let section = |(category, by_name): (String, BTreeMap<String, Vec<f64>>)| {
            let figures = |(name, times): (String, Vec<f64>)| {
                let (total, count) = (times.iter().sum::<f64>(), times.len() as f64);
                (
                    name,
                    [
                        total,
                        total / count,
                        times.iter().copied().fold(f64::MAX, f64::min),
                        times.into_iter().fold(0.0, f64::max),
                        count,
                    ],
                )
            };
            let mut rows: Vec<_> = by_name.into_iter().map(figures).collect();
            rows.sort_by(|a, b| {
                if self.is_ascending {
                    a.1[column].total_cmp(&b.1[column])
                } else {
                    b.1[column].total_cmp(&a.1[column])
                }
            });
            if self.is_json { as_json(&category, &rows) } else { as_text(&category, &rows) }
        };
        let sections: Vec<_> = times.into_iter().map(section).collect();
        Ok(match self.is_json {
            true => format!(
                r#"{{"Time": {{{}}}, "Memory": {{}}, "Unit": {{"Time": "ms", "Memory": "kB"}}}}"#,
                sections.join(", ")
            ),
            false => format!("Profile statistics, in milliseconds\n{}", sections.concat()),
        })
    }
}

/// Written by hand, since the order of the keys is the order of the rows.
fn as_json(category: &str, rows: &[(String, [f64; 5])]) -> String {
    let row = |(name, [total, mean, least, most, count]): &(String, [f64; 5])| {
        format!(
            "{}: {}",
            json!(name),
            json!({"Count": *count as u64, "Total": total, "Min": least, "Max": most, "Avg": mean})
        )
    };
    format!("{}: {{{}}}", json!(category), rows.iter().map(row).collect::<Vec<_>>().join(", "))
}

fn as_text(category: &str, rows: &[(String, [f64; 5])]) -> String {
    let row = |(name, [total, mean, least, most, count]): &(String, [f64; 5])| {
        format!("{name:40}{total:14.4}{mean:14.4}{least:14.4}{most:14.4}{count:14}\n")
    };
    let titles: String = COLUMNS.iter().map(|title| format!("{title:>14}")).collect();
    format!("\n{category:40}{titles}\n{}", rows.iter().map(row).collect::<String>())
}

/// A domain, a task, a frame, an event or a counter of the program's.
pub struct Object {
    pub category: String,
    pub name: String,
    /// When it was last started, and its count.
    now: Mutex<(Duration, i64)>,
}

impl Object {
    pub fn new(category: &str, name: &str) -> Self {
        Self { category: category.into(), name: name.into(), now: Mutex::new((ORIGIN.elapsed(), 0)) }
    }

    fn record(&self, start: Duration, what: What) {
        let mut state = lock(&STATE);
        if state.running.is_some() {
            state.events.push(Event {
                category: self.category.clone(),
                name: self.name.clone(),
                start,
                thread: 0,
                what,
            });
        }
    }

    pub fn start(&self) {
        lock(&self.now).0 = ORIGIN.elapsed();
    }

    pub fn stop(&self) {
        let start = lock(&self.now).0;
        self.record(start, What::Took(ORIGIN.elapsed().saturating_sub(start)));
    }

    pub fn count(&self, change: impl FnOnce(i64) -> i64) {
        let count = &mut lock(&self.now).1;
        *count = change(*count);
        self.record(ORIGIN.elapsed(), What::Count(*count));
    }

    pub fn mark(&self) {
        self.record(ORIGIN.elapsed(), What::Marker);
    }
}

const CUSTOM_CATEGORY: &str = "Custom Operator";

thread_local! {
    /// While a profiled `CustomOp` runs on this thread: its name, and the time that it has spent calling operators.
    static CUSTOM: RefCell<Option<(String, Duration)>> = RefCell::default();
}

/// Runs a pass of a `CustomOp`, and records the time that it spends outside operators.
pub fn in_custom_operator<R>(name: impl FnOnce() -> String, pass: impl FnOnce() -> R) -> R {
    if lock(&STATE).running.is_none() {
        return pass();
    }
    let (outer, start) = (CUSTOM.replace(Some((name(), Duration::ZERO))), ORIGIN.elapsed());
    let outcome = pass();
    if let Some((name, calling)) = CUSTOM.replace(outer) {
        let own = ORIGIN.elapsed().saturating_sub(start + calling);
        Object::new(CUSTOM_CATEGORY, &format!("{name}::pure_python")).record(start, What::Took(own));
    }
    outcome
}

/// Calls an operator. If a profiled `CustomOp` does so, the time of the call is recorded under both names.
pub fn calling<R>(operator: &str, call: impl FnOnce() -> R) -> R {
    let Some((name, so_far)) = CUSTOM.with_borrow(Clone::clone) else { return call() };
    let (span, start) = (Object::new(CUSTOM_CATEGORY, &format!("{name}::{operator}")), ORIGIN.elapsed());
    let outcome = call();
    let took = ORIGIN.elapsed().saturating_sub(start);
    span.record(start, What::Took(took));
    CUSTOM.set(Some((name, so_far + took)));
    outcome
}
