//! Serves one model from many threads. They share its weights and its plan, and each call has memory of its own.
//!
//! `cargo run --release --example serve PREFIX IMAGE...`, with a checkpoint that `mxrs train` wrote.

use std::sync::atomic::{AtomicUsize, Ordering};

use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;
use mxrs_zoo::ClassifierInfo;

const THREADS: usize = 8;

fn classify(net: &impl Block, info: &ClassifierInfo, image: &str) -> Result<String> {
    let scores = net.forward(&info.preprocessing().load(image, Context::cpu(0))?).to_vec::<f32>()?;
    let best = (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
    Ok(info.class_names().and_then(|names| names.get(best).cloned()).unwrap_or(best.to_string()))
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (prefix, requests): (_, Vec<_>) = (arguments.next().unwrap_or("model".into()), arguments.collect());
    let (symbol, params) = Checkpoint::files_of(&prefix)?;
    let net = SymbolBlock::imports(symbol, &["data"], params, Context::cpu(0))?;
    let info = ClassifierInfo::load(&prefix)?;

    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                while let Some(image) = requests.get(next.fetch_add(1, Ordering::Relaxed)) {
                    // A request that fails leaves the others running.
                    match classify(&net, &info, image) {
                        Ok(class) => println!("{image}: {class}"),
                        Err(error) => eprintln!("{error}"),
                    }
                }
            });
        }
    });
    Ok(())
}
