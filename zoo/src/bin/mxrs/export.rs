//! `mxrs export`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use mxrs_gluon::prelude::*;
use mxrs_zoo::Model;

use crate::options::Compute;
use crate::terminal::{self, printable};

/// Writes a network of the zoo as PREFIX-symbol.json and PREFIX-0000.params, with one input named data
#[derive(Args)]
pub struct Export {
    /// The network, such as resnet18_v1
    name: String,
    /// How the two files' paths begin
    prefix: PathBuf,
    /// Takes weights that have learned ImageNet, and not random ones
    #[arg(long, conflicts_with_all = ["params", "seed"])]
    pretrained: bool,
    /// Takes the weights that save_parameters or export wrote for this network
    #[arg(long, value_name = "FILE", conflicts_with = "seed")]
    params: Option<PathBuf>,
    /// The number of classes [default: that of the weights, or 1000]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    classes: Option<u32>,
    /// Fixes the random weights
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    compute: Compute,
}

impl Export {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let context = self.compute.start()?;
        let model = self.model(context)?;
        if let Some(wanted) = self.classes {
            let classes = model.classes();
            ensure!(classes == wanted as usize, "the weights are for {classes} classes, not for --classes {wanted}");
        }
        // A call settles the shapes that are open, and checks those that were loaded.
        let image = NDArray::zeros([1, 3, model.input_size(), model.input_size()], context)?;
        let net = model.hybridize();
        net.forward(&image).and_then(|scores| scores.wait()).with_context(|| match &self.params {
            Some(path) => format!("{} does not run with {}", self.name, path.display()),
            None => format!("{} does not run", self.name),
        })?;
        let (symbol, params) = net.export(&self.prefix, 0)?;
        Ok(writeln!(out, "{}\n{}", printable(symbol.display()), printable(params.display()))?)
    }

    fn model(&self, context: Context) -> Result<Model> {
        if self.pretrained {
            return Ok(terminal::pretrained(&self.name, context)?.model().clone());
        }
        if let Some(path) = &self.params {
            return Ok(Model::load(&self.name, path, context)?);
        }
        let model = match self.classes {
            Some(classes) => Model::new(&self.name, classes as usize)?,
            None => mxrs_zoo::get_model(&self.name)?,
        };
        random::seed(self.seed);
        model.initialize(init::Xavier::default(), context)?;
        Ok(model)
    }
}
