//! A user's program: the engine alone, as a small build tool.
//!
//! It was written against release 0.1.0, and must go on compiling and passing unchanged.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use mxrs_engine::{Access, Engine, Error, Job, Var, parallel_chunks};

/// Files by name. Each has a variable, so a step waits for the steps that write its sources.
struct Build {
    engine: Engine,
    vars: HashMap<&'static str, Var>,
    files: Arc<Mutex<HashMap<&'static str, String>>>,
}

impl Build {
    fn step(
        &mut self,
        target: &'static str,
        sources: &'static [&'static str],
        rule: fn(String) -> Result<String, String>,
    ) {
        let files = self.files.clone();
        let mut job = Job::new(format!("make {target}"), move || {
            let text = sources.iter().map(|source| files.lock().unwrap()[source].clone()).collect();
            let made = rule(text)?;
            files.lock().unwrap().insert(target, made);
            Ok(())
        });
        for source in sources {
            job = job.uses(&self.vars[source], Access::Read);
        }
        self.engine.push(job.uses(self.vars.entry(target).or_default(), Access::Write));
    }

    fn read(&self, name: &str) -> mxrs_engine::Result<String> {
        self.engine.read([&self.vars[name]], || self.files.lock().unwrap()[name].clone())
    }
}

fn shout(text: String) -> Result<String, String> {
    let mut bytes = text.into_bytes();
    parallel_chunks(&mut bytes, 2, |_, chunk| chunk.make_ascii_uppercase());
    String::from_utf8(bytes).map_err(|error| error.to_string())
}

#[test]
fn main() -> mxrs_engine::Result<()> {
    let engine = Engine::builder().threads(3).max_pending_jobs(4).build()?;
    let mut build = Build { engine, vars: HashMap::new(), files: Arc::default() };
    build.step("a.c", &[], |_| Ok("one ".into()));
    build.step("b.c", &[], |_| Err("no such file".into()));
    build.step("a.o", &["a.c"], shout);
    build.step("b.o", &["b.c"], shout);
    build.step("program", &["a.o", "b.o"], Ok);

    // The failure reaches all that depends on it, and nothing else.
    let Err(Error::Job(failure)) = build.read("program") else { panic!("the program was built") };
    assert_eq!((failure.job(), failure.message()), ("make b.c", "no such file"));
    assert_eq!(build.read("a.o")?, "ONE ");

    build.step("b.c", &[], |_| Ok("two".into()));
    build.step("b.o", &["b.c"], shout);
    build.step("program", &["a.o", "b.o"], Ok);
    assert_eq!(build.read("program")?, "ONE TWO");
    build.engine.wait_all()
}
