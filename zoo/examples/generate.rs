//! Continues a text with distilgpt2, and always takes the likeliest token.
//!
//! `cargo run --release --features tokenizers --example generate FOLDER TEXT [TOKENS]`, where the folder holds
//! `model.safetensors` and `tokenizer.json` of Hugging Face's `distilbert/distilgpt2`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use mxrs_gluon::LoadOptions;
use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;
use tokenizers::Tokenizer;

const CPU: Context = Context::cpu(0);
const UNITS: usize = 768;
const LAYERS: usize = 6;
const TOKENS: usize = 50257;
const POSITIONS: usize = 1024;

struct Gpt {
    wte: nn::Embedding,
    wpe: Parameter,
    h: Vec<nn::TransformerLayer>,
    ln_f: nn::LayerNorm,
    head: nn::Dense,
}

children!(Gpt { wte, wpe, h, ln_f, head });

impl Gpt {
    fn new() -> Self {
        // GPT-2's approximation of the GELU.
        let gelu = || nn::Lambda::new(|x| x * (x * x.square().times(0.071354816).plus(1.595769122)).sigmoid());
        let layer =
            |_| nn::TransformerLayer::new(UNITS, 12, 4 * UNITS).causal(true).norm_first(true).activation(gelu());
        let wte = nn::Embedding::new(TOKENS, UNITS);
        let head = nn::Dense::new(TOKENS).use_bias(false).with_weight(wte.weight());
        let (wpe, h) = (Parameter::new([POSITIONS, UNITS]), (0..LAYERS).map(layer).collect());
        Self { wte, wpe, h, ln_f: nn::LayerNorm::new(), head }
    }

    fn load(&self, path: &Path) -> Result<()> {
        let mut arrays = BTreeMap::new();
        for (name, array) in Checkpoint::load_arrays(path)? {
            // The file has its layers' outputs along the last axis, and queries, keys and values side by side.
            let array = NDArray::from(array);
            let is_transposed = name.contains(".c_") && name.ends_with("weight");
            let array = if is_transposed { array.transpose([1, 0])? } else { array };
            let parts = if name.contains("c_attn") { array.split(3, 0)? } else { vec![array] };
            for (part, role) in parts.iter().zip(["query", "key", "value"]) {
                // Each original then goes before the next is copied.
                part.wait()?;
                arrays.insert(name.replace("c_attn", role), part.array()?.clone());
            }
        }
        // The file also has each layer's causal mask.
        Parameters::of(self).load_arrays(arrays, CPU, LoadOptions::new().rename(rename).ignore_extra(true))
    }

    /// The likeliest token after the `new` ones, which follow those in the caches.
    fn next(&self, new: &[u32], caches: &mut [nn::KeyValueCache]) -> Result<u32> {
        let (start, tokens) = (caches[0].len(), Vec::from_iter(new.iter().map(|&token| token as i32)));
        let tokens = NDArray::from_slice(&tokens, [1, new.len()], CPU)?;
        let mut x = self.wte.forward(&tokens).plus(self.wpe.data().at(start..start + new.len()))?;
        for (layer, cache) in self.h.iter().zip(caches) {
            x = layer.step(&x, cache)?;
        }
        Ok(self.head.forward(&self.ln_f.forward(&x.at((.., -1))?)?).argmax(-1).to_scalar::<f32>()? as u32)
    }
}

fn rename(name: &str) -> String {
    const NAMES: [(&str, &str); 8] = [
        ("transformer.", ""),
        ("wpe.weight", "wpe"),
        ("ln_1", "attention_norm"),
        ("ln_2", "dense_norm"),
        ("attn.c_proj", "attn.output"),
        ("attn", "attention"),
        ("mlp.c_fc", "up"),
        ("mlp.c_proj", "down"),
    ];
    let name = if name.contains("ln_") { name.replace("weight", "gamma").replace("bias", "beta") } else { name.into() };
    NAMES.iter().fold(name, |name, (theirs, ours)| name.replace(theirs, ours))
}

fn main() -> tokenizers::Result<()> {
    const USAGE: &str = "usage: generate FOLDER TEXT [TOKENS]";
    let mut arguments = std::env::args().skip(1);
    let (folder, text) = (PathBuf::from(arguments.next().ok_or(USAGE)?), arguments.next().ok_or(USAGE)?);
    let count: usize = arguments.next().map_or(Ok(50), |count| count.parse()).or(Err(USAGE))?;

    let path = folder.join("tokenizer.json");
    let tokenizer = Tokenizer::from_file(&path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut tokens = tokenizer.encode(text, false)?.get_ids().to_vec();
    if tokens.is_empty() || count > POSITIONS.saturating_sub(tokens.len()) {
        return Err(format!("the text must not be empty, and may grow to {POSITIONS} tokens at most").into());
    }
    let gpt = Gpt::new();
    gpt.load(&folder.join("model.safetensors"))?;

    let (mut caches, start) = ([(); LAYERS].map(|()| nn::KeyValueCache::new()), Instant::now());
    for _ in 0..count {
        tokens.push(gpt.next(&tokens[caches[0].len()..], &mut caches)?);
    }
    eprintln!("{count} tokens in {:.0} ms", start.elapsed().as_secs_f64() * 1e3);
    println!("{}", tokenizer.decode(&tokens, false)?);
    Ok(())
}
