//! mxrs's side of the measures in `bench/targets.py` that the `mxrs` command cannot take. Each prints a line of JSON.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Subcommand;
use mxrs_gluon::graph::op;
use mxrs_gluon::prelude::*;
use mxrs_plan::{PlanInput, PlanOptions};
use serde_json::json;

const ADDITIONS: usize = 100_000;
const REPEATS: usize = 5;
const CHANNELS: usize = 16;
const REQUESTS: usize = 64;

#[derive(Subcommand)]
pub enum Probe {
    /// A chain of 100,000 additions of 16-element arrays
    Additions,
    /// Reads a residual network's JSON, infers its shapes and plans it for inference and for training
    Planning { operators: usize },
    /// Serves an encoder of MiniLM's size at lengths from 4 to 512, each new or each with its plan at hand
    Lengths,
    /// Scores the token after some others with a decoder of distilgpt2's size, operator by operator and as a plan
    Imperative { tokens: usize },
    /// Takes one step of an LSTM with two layers of 512 units, in the same two ways
    ImperativeLstm,
}

impl Probe {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Additions => report(additions),
            Self::Planning { operators } => {
                let json = residual_network(operators)?.to_json();
                report(|| plan(&json))
            }
            Self::Lengths => lengths(),
            Self::Imperative { tokens } => both_ways(decoder(), [1, tokens, 768]),
            Self::ImperativeLstm => both_ways(rnn::Lstm::new(512).num_layers(2), [1, 1, 256]),
        }
    }
}

fn report(work: impl Fn() -> Result<()>) -> Result<()> {
    println!("{}", json!({"median_ms": median_ms(work)?}));
    Ok(())
}

fn median_ms(work: impl Fn() -> Result<()>) -> Result<f64> {
    let time = |_| {
        let start = Instant::now();
        work().map(|()| start.elapsed().as_secs_f64() * 1e3)
    };
    let mut times = (0..REPEATS).map(time).collect::<Result<Vec<_>>>()?;
    times.sort_by(f64::total_cmp);
    Ok(times[REPEATS / 2])
}

fn additions() -> Result<()> {
    let (mut total, one) = (NDArray::zeros([16], Context::cpu(0))?, NDArray::ones([16], Context::cpu(0))?);
    for _ in 0..ADDITIONS {
        total = (&total + &one)?;
    }
    ensure!(total.to_vec::<f32>()? == [ADDITIONS as f32; 16], "the sum is wrong");
    Ok(())
}

/// The two ways take turns at each length, so that a change in the machine's speed reaches both.
fn lengths() -> Result<()> {
    let (cpu, layer) = (Context::cpu(0), || nn::TransformerLayer::new(384, 12, 1536));
    let encoder = Arc::new((0..6).fold(nn::Sequential::new(), |net, _| net.add(layer())));
    encoder.initialize(init::Xavier::default(), cpu)?;
    let (serving, mut totals) = (encoder.clone().hybridize(), [0.0; 2]);
    // The stride shares no factor with the 509 lengths, so none comes twice.
    for len in (0..REQUESTS).map(|request| 4 + request * 197 % 509) {
        let (x, cached) = (NDArray::normal(0.0, 1.0, [1, len, 384], cpu)?, encoder.clone().hybridize());
        cached.forward(&x)?.wait()?;
        for (net, total) in [&serving, &cached].into_iter().zip(&mut totals) {
            let start = Instant::now();
            net.forward(&x)?.wait()?;
            *total += start.elapsed().as_secs_f64() * 1e3 / REQUESTS as f64;
        }
    }
    println!("{}", json!({"new_ms": totals[0], "cached_ms": totals[1]}));
    Ok(())
}

fn decoder() -> nn::Sequential {
    let layer = || nn::TransformerLayer::new(768, 12, 3072).causal(true).norm_first(true);
    let layers = (0..6).fold(nn::Sequential::new(), |net, _| net.add(layer()));
    let last = layers.add(nn::Lambda::new(|x| x.at((.., -1)))).add(nn::LayerNorm::new());
    last.add(nn::Dense::new(50257).use_bias(false))
}

fn both_ways(block: impl Block, shape: [usize; 3]) -> Result<()> {
    let (cpu, block) = (Context::cpu(0), Arc::new(block));
    block.initialize(init::Xavier::default(), cpu)?;
    let (x, planned) = (NDArray::normal(0.0, 1.0, shape, cpu)?, block.clone().hybridize());
    let imperative = median_ms(|| Ok(block.forward(&x)?.wait()?))?;
    let planned = median_ms(|| Ok(planned.forward(&x)?.wait()?))?;
    println!("{}", json!({"imperative_ms": imperative, "planned_ms": planned}));
    Ok(())
}

fn residual_network(operators: usize) -> Result<Symbol> {
    let unit = |x: Symbol, index: usize| {
        let convolution = op::Convolution::new(vec![3, 3], CHANNELS).pad(vec![1, 1]);
        let y = Symbol::apply(&format!("conv{index}"), convolution, &[&x])?;
        let y = Symbol::apply(&format!("norm{index}"), op::BatchNorm::new(), &[&y])?;
        let y = Symbol::apply(&format!("add{index}"), op::Binary::elemwise(op::Arithmetic::Add), &[&y, &x])?;
        Symbol::apply(&format!("relu{index}"), op::Activation::new(op::ActType::Relu), &[&y])
    };
    Ok((0..operators / 4).try_fold(Symbol::variable("data"), unit)?)
}

fn plan(json: &str) -> Result<()> {
    let symbol = Symbol::from_json(json)?;
    let inferred = symbol.infer_shape([("data", [1, CHANNELS, 8, 8])])?;
    let specs: std::collections::HashMap<_, _> =
        inferred.arguments.into_iter().chain(inferred.auxiliary_states).collect();
    for training in [false, true] {
        let input = |variable: &Symbol| PlanInput {
            spec: specs[&variable.list_outputs().concat()].clone(),
            wants_gradient: training,
        };
        let inputs: Vec<_> = symbol.variables().iter().map(input).collect();
        symbol.compile(0, &inputs, PlanOptions { training, ..PlanOptions::default() })?;
    }
    Ok(())
}
