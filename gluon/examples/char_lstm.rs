//! Trains an LSTM to predict the next character of a text, and then has it write some more.
//!
//! `cargo run --release -p mxrs-gluon --example char_lstm -- TEXT_FILE [EPOCHS]`

use std::collections::BTreeSet;

use mxrs_gluon::prelude::*;

const CPU: Context = Context::cpu(0);
const BATCH: usize = 32;
/// How many characters back a gradient reaches.
const STEPS: usize = 64;
const HIDDEN: usize = 256;

struct Model {
    embedding: nn::Embedding,
    lstm: rnn::Lstm,
    decoder: nn::Dense,
}

children!(Model { embedding, lstm, decoder });

impl Block for Model {
    /// From characters by step and item, and the states, to each next character's scores and the new states.
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let [characters, states @ ..] = expect_inputs::<3>(inputs)?;
        let (outputs, states) = self.lstm.unroll(&self.embedding.forward(characters)?, states, None)?;
        Ok([vec![self.decoder.forward(&outputs)?], states].concat())
    }
}

/// Gives the scores, and moves the states on.
fn predict(model: &Hybrid<Model>, characters: NDArray, states: &mut Vec<NDArray>) -> Result<NDArray> {
    let outputs = model.forward_many(&[&[characters][..], states].concat())?;
    // The next call goes on from these states, but its gradient stops at them.
    *states = outputs[1..].iter().map(NDArray::detach).collect::<Result<_>>()?;
    Ok(outputs[0].clone())
}

fn train(model: &Hybrid<Model>, text: &[i32], epochs: usize) -> Result<()> {
    // Each item of the batch reads its own long stretch of the text.
    let length = text.len() / BATCH;
    let columns = NDArray::from_slice(&text[..BATCH * length], [BATCH, length], CPU).transpose([1, 0])?;
    let loss = loss::SoftmaxCrossEntropyLoss::new().batch_axis(1);
    let mut trainer = Trainer::new(model.parameters(), optim::Adam::new(3e-3));
    for epoch in 1..=epochs {
        let (mut states, mut perplexity) = (model.block().lstm.begin_state(BATCH, CPU)?, metric::Perplexity::new());
        for start in (0..length - 1).step_by(STEPS) {
            let end = (start + STEPS).min(length - 1);
            let (characters, next) = (columns.at(start..end)?, columns.at(start + 1..end + 1)?);
            let scores = autograd::record(|| predict(model, characters, &mut states))?;
            autograd::record(|| loss.forward(&scores, &next)).backward()?;
            // The gradients are still sums over the batch.
            optim::clip_global_norm(&model.parameters(), BATCH as f64)?;
            trainer.step(BATCH)?;
            perplexity.update(&next, &scores.softmax(-1)?)?;
        }
        println!("epoch {epoch}: perplexity {:.2}", perplexity.get());
    }
    Ok(())
}

/// Draws each character from the model's prediction, and feeds it back in.
fn sample(model: &Hybrid<Model>, first: i32, count: usize) -> Result<Vec<i32>> {
    let (mut states, mut written) = (model.block().lstm.begin_state(1, CPU)?, vec![first]);
    for at in 0..count {
        let scores = predict(model, NDArray::from_slice(&written[at..], [1, 1], CPU)?, &mut states)?;
        // With Gumbel noise on the scores, the highest is a draw from their softmax.
        let noise = scores.uniform_like(0.0, 1.0).log().times(-1).log();
        written.push((scores - noise).argmax(-1).to_scalar::<f32>()? as i32);
    }
    Ok(written)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    const USAGE: &str = "usage: char_lstm TEXT_FILE [EPOCHS]";
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or(USAGE)?;
    let epochs = arguments.next().map_or(Ok(10), |epochs| epochs.parse()).or(Err(USAGE))?;
    let text = std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))?;

    let alphabet = Vec::from_iter(BTreeSet::from_iter(text.chars()));
    let text: Vec<_> = text.chars().map(|character| alphabet.partition_point(|&it| it < character) as i32).collect();
    if text.len() < 2 * BATCH {
        return Err(format!("{path}: the text must have at least {} characters", 2 * BATCH).into());
    }

    let model = Model {
        embedding: nn::Embedding::new(alphabet.len(), 64),
        lstm: rnn::Lstm::new(HIDDEN).num_layers(2).dropout(0.2),
        decoder: nn::Dense::new(alphabet.len()).flatten(false),
    };
    let model = model.hybridize();
    model.initialize(init::Xavier::default(), CPU)?;
    train(&model, &text, epochs)?;
    println!("{}", String::from_iter(sample(&model, text[0], 400)?.into_iter().map(|index| alphabet[index as usize])));
    Ok(())
}
