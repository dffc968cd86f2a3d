//! `mxrs export`

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::prelude::*;
use mxrs_zoo::{ClassifierInfo, Model};

use crate::options::Compute;
use crate::outputs::{Group, Outputs, commit_group};
use crate::side_file::info_beside;
use crate::terminal::{self, printable, report};

/// Writes a network of the zoo as PREFIX-symbol.json and PREFIX-0000.params, with one input named data
#[derive(Args)]
pub struct Export {
    /// The network, such as resnet18_v1
    name: String,
    /// How the files' paths begin
    prefix: PathBuf,
    /// Takes weights that have learned ImageNet, and not random ones, and writes their PREFIX-classifier.json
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
        let beside = info_beside(self.params.as_slice())?;
        let outputs = Outputs::default().reading(&self.params);
        let _claim = outputs.claim_checkpoint(&self.prefix, 0, self.pretrained || beside.is_some())?;
        let (model, info) = if self.pretrained { self.pretrained(context)? } else { (self.model(context)?, beside) };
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
        let (symbol, params) = Checkpoint::paths_of(&self.prefix, 0);
        // Class names are downloaded, so an earlier export of the same weights may differ in having them.
        let earlier = ClassifierInfo::load(&self.prefix).ok().filter(|_| self.pretrained && params.exists());
        let new_info = info.as_ref().filter(|it| earlier.is_none_or(|old| old.preprocessing() != it.preprocessing()));
        let mut staged = Vec::from_iter(new_info.map(|info| info.stage(&self.prefix)).transpose()?);
        staged.extend(net.to_checkpoint()?.stage(&symbol, &params, &BTreeMap::new())?);
        commit_group(Group::Model, staged)?;
        let mut written = [symbol, params].into_iter().chain(info.map(|_| ClassifierInfo::path_of(&self.prefix)));
        Ok(written.try_for_each(|path| writeln!(out, "{}", printable(path.display())))?)
    }

    fn pretrained(&self, context: Context) -> Result<(Model, Option<ClassifierInfo>)> {
        let pretrained = terminal::pretrained(&self.name, context)?;
        let mut info = ClassifierInfo::new(pretrained.preprocessing());
        match pretrained.class_names() {
            Ok(names) => info = info.with_class_names(names),
            Err(error) => report(format_args!("the classes get no names: {error}")),
        }
        Ok((pretrained.model().clone(), Some(info)))
    }

    fn model(&self, context: Context) -> Result<Model> {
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
