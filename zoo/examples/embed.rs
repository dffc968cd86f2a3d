//! Embeds sentences with all-MiniLM-L6-v2, and prints how like the first each one is.
//!
//! `cargo run --release --features tokenizers --example embed FOLDER SENTENCE...`, where the folder holds
//! `model.safetensors` and `tokenizer.json` of Hugging Face's `sentence-transformers/all-MiniLM-L6-v2`.

use std::path::PathBuf;

use mxrs_gluon::LoadOptions;
use mxrs_gluon::prelude::*;
use tokenizers::{Encoding, PaddingParams, Tokenizer};

const CPU: Context = Context::cpu(0);
const UNITS: usize = 384;
const EPSILON: f64 = 1e-12;

struct Encoder {
    words: nn::Embedding,
    positions: Parameter,
    segments: Parameter,
    norm: nn::LayerNorm,
    layers: Vec<nn::TransformerLayer>,
}

children!(Encoder { words, positions, segments, norm, layers });

impl Block for Encoder {
    /// From tokens, and a mask that is zero for padding, to a vector of length one for each sentence.
    fn forward_many(&self, inputs: &[NDArray]) -> Result<Vec<NDArray>> {
        let [tokens, mask] = expect_inputs(inputs)?;
        let places = self.positions.data().at(..tokens.shape()[1]).plus(self.segments.data().at(0));
        let mut x = self.norm.forward(&self.words.forward(tokens).plus(places)?)?;
        for layer in &self.layers {
            x = layer.forward_many(&[x, mask.clone()])?.remove(0);
        }
        let sums = (x * mask.expand_dims(2)).sum_axes([1])?;
        Ok(vec![(&sums / sums.norm_axes([1]).expand_dims(1))?])
    }
}

fn rename(name: &str) -> String {
    const NAMES: [(&str, &str); 13] = [
        ("LayerNorm.weight", "LayerNorm.gamma"),
        ("LayerNorm.bias", "LayerNorm.beta"),
        ("embeddings.word_embeddings", "words"),
        ("embeddings.position_embeddings.weight", "positions"),
        ("embeddings.token_type_embeddings.weight", "segments"),
        ("embeddings.LayerNorm", "norm"),
        ("encoder.layer", "layers"),
        ("attention.self", "attention"),
        ("attention.output.dense", "attention.output"),
        ("attention.output.LayerNorm", "attention_norm"),
        ("intermediate.dense", "up"),
        ("output.dense", "down"),
        ("output.LayerNorm", "dense_norm"),
    ];
    NAMES.iter().fold(name.into(), |name, (theirs, ours)| name.replace(theirs, ours))
}

fn main() -> tokenizers::Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, _, ..] = &arguments[..] else { return Err("usage: embed FOLDER SENTENCE...".into()) };
    let (folder, sentences) = (PathBuf::from(folder), &arguments[1..]);

    let encoder = Encoder {
        words: nn::Embedding::new(30522, UNITS),
        positions: Parameter::new([512, UNITS]),
        segments: Parameter::new([2, UNITS]),
        norm: nn::LayerNorm::new().epsilon(EPSILON),
        layers: (0..6).map(|_| nn::TransformerLayer::new(UNITS, 12, 4 * UNITS).epsilon(EPSILON)).collect(),
    };
    // The file also has a pooling layer, which these embeddings do not use.
    let options = LoadOptions::new().rename(rename).ignore_extra(true);
    encoder.parameters().load(folder.join("model.safetensors"), CPU, options)?;

    let path = folder.join("tokenizer.json");
    let mut tokenizer = Tokenizer::from_file(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    let encodings = tokenizer.with_padding(Some(PaddingParams::default())).encode_batch(sentences.to_vec(), true)?;
    let stacked = |part: fn(&Encoding) -> &[u32]| {
        let values: Vec<_> = encodings.iter().flat_map(part).map(|&value| value as f32).collect();
        NDArray::from_slice(&values, [encodings.len(), encodings[0].len()], CPU)
    };
    let inputs = [stacked(Encoding::get_ids)?, stacked(Encoding::get_attention_mask)?];
    let embeddings = encoder.hybridize().forward_many(&inputs)?.remove(0);

    let cosines = embeddings.matmul(&embeddings.at(0)?).to_vec::<f32>()?;
    cosines.iter().zip(sentences).for_each(|(cosine, sentence)| println!("{cosine:7.4} {sentence}"));
    Ok(())
}
