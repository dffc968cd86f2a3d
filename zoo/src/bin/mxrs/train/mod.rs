//! `mxrs train`

mod calibration;
mod epoch;
mod examples;
mod history;
mod model;
mod network;
mod plot;
mod ranks;
mod record;
mod settings;
pub mod sources;
mod store;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::Args;
use mxrs_gluon::prelude::*;
use mxrs_zoo::ClassifierInfo;

use self::epoch::{Diverged, Learner};
use self::examples::Examples;
use self::model::{Fitted, Start};
use self::network::Network;
use self::record::{Progress, Reading};
use self::settings::Settings;
use self::store::{Store, Stored};
use crate::classifier::{ImageOptions, zoo_name};
use crate::labels;
use crate::options::{Compute, GraphChanges, files_of};
use crate::outputs::Outputs;
use crate::terminal::report;

/// Trains or fine-tunes an image classifier, and writes a checkpoint after each epoch
#[derive(Args)]
pub struct Train {
    /// A network of the zoo, a symbol file, or the prefix of a checkpoint
    model: PathBuf,
    /// The weights, after a symbol file
    params: Option<PathBuf>,
    /// A folder of classes, of train and val folders, or of MNIST-format or CIFAR files; or a .rec or .lst file
    #[arg(long, value_name = "PATH")]
    data: PathBuf,
    /// The held-out images [default: the data's own val or test part, or else see --holdout]
    #[arg(long, value_name = "PATH", visible_aliases = ["val-data", "test"])]
    val: Option<PathBuf>,
    /// The folder that a list's paths start from [default: the list's own]
    #[arg(long, value_name = "FOLDER")]
    root: Option<PathBuf>,
    /// How the files' paths begin
    #[arg(long, value_name = "PREFIX")]
    out: PathBuf,
    /// Starts a network of the zoo from weights that have learned ImageNet
    #[arg(long)]
    pretrained: bool,
    /// Goes on from the last whole epoch at --out, with that run's options where none are given
    #[arg(long)]
    resume: bool,
    /// Replaces the earlier run at --out
    #[arg(long, conflicts_with = "resume")]
    overwrite: bool,
    /// Names and leaves out images that cannot be read, which otherwise stop the run
    #[arg(long)]
    skip_damaged: bool,
    /// The number of classes [default: a bare symbol's own, or else the data's]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(2..=10_000_000))]
    classes: Option<u32>,
    /// The classes' names, one on each line [default: the data's own]
    #[arg(long, value_name = "FILE")]
    labels: Option<PathBuf>,
    /// Whom the process trains with [default: mpi if mpirun or srun has started several, and otherwise local]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    kvstore: Option<ranks::Kind>,
    /// Prints a line of JSON for each epoch
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    changes: GraphChanges,
    #[command(flatten)]
    compute: Compute,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    images: ImageOptions,
}

impl Train {
    pub fn run(self, out: &mut impl Write) -> Result<()> {
        let (context, kvstore) = self.compute.start_as_rank(|| ranks::join(self.kvstore))?;
        self.run_as_rank(context, &kvstore, out).map_err(|error| ranks::fail(&kvstore, error))
    }

    /// Rank 0 alone looks at --out, and prints.
    fn run_as_rank(&self, context: Context, kvstore: &KVStore, out: &mut impl Write) -> Result<()> {
        self.compute.check()?;
        let (store, leads) = (Store::new(&self.out, self.outputs()), kvstore.rank() == 0);
        let _claim = leads.then(|| store.claim()).transpose()?;
        let earlier = if leads { self.earlier_run(&store)? } else { None };
        let (mut learner, info, mut progress) = match store.share(kvstore, earlier)? {
            Some(stored) => self.resume(stored, context, kvstore)?,
            None => self.begin(leads.then_some(&store), context, kvstore)?,
        };
        let epochs = progress.settings.epochs();
        if progress.epoch() >= epochs {
            report(format_args!("the run has had {} epochs already; give --epochs to go on", progress.epoch()));
            return if leads { store.remove_other_states(progress.epoch()) } else { Ok(()) };
        }
        let first = progress.epoch() + 1;
        for epoch in first..=epochs {
            progress.settings.seed_epoch(epoch);
            let (figures, pace) =
                learner.run_epoch(epoch, epochs).map_err(|error| with_advice(error, &store, epoch))?;
            if !leads {
                continue;
            }
            if epoch == first && context.is_gpu() && kvstore.num_workers() > 1 && !kvstore.uses_nccl() {
                report("the gradients go through host memory; NCCL is faster, and needs a GPU for each rank");
            }
            progress.history.push(figures.clone());
            store.save(&learner.network.checkpoint()?, &info, &learner.trainer, &progress)?;
            // A reader that has gone, such as `head`, must not end the run as if it were complete.
            figures
                .print(out, &pace, epochs, self.json)
                .map_err(|error| anyhow!("stopped after epoch {epoch}: {error}"))?;
        }
        report(format_args!("wrote {} and {}", store.params_of(epochs).display(), store.plot().display()));
        Ok(())
    }

    fn outputs(&self) -> Outputs {
        // A model that is not there is named when it is opened, and a resumed run does not open it.
        let is_files = self.params.is_some() || zoo_name(&self.model).is_none();
        let model = is_files.then(|| files_of(&self.model, self.params.as_deref()).ok()).flatten();
        let outputs = Outputs::default().reading(model.into_iter().flatten());
        outputs.reading([&self.data]).reading(&self.val).reading(&self.labels)
    }

    fn earlier_run(&self, store: &Store) -> Result<Option<Stored>> {
        match store.newest()? {
            Some((epoch, _)) if self.resume => {
                let stored = store.load()?;
                store.check_resuming(epoch)?;
                return Ok(stored);
            }
            Some((_, path)) if store.earlier_files()?.is_some() && !self.overwrite => {
                bail!("{} is there already; give --resume, --overwrite or another --out", path.display())
            }
            None if self.resume => report("there is no whole epoch to resume from, so the run starts afresh"),
            _ => {}
        }
        Ok(None)
    }

    fn reading(&self) -> Reading {
        Reading { val: self.val.clone(), root: self.root.clone(), skip_damaged: self.skip_damaged }
    }

    fn examples(&self, settings: &Settings, Reading { val, root, skip_damaged }: &Reading) -> Result<Examples> {
        Examples::open(&self.data, val.as_deref(), root.as_deref(), settings.holdout(), *skip_damaged)
    }

    /// `store` is that of the rank that writes.
    fn begin(
        &self,
        store: Option<&Store>,
        context: Context,
        kvstore: &KVStore,
    ) -> Result<(Learner, ClassifierInfo, Progress)> {
        let examples = self.examples(&self.settings, &self.reading())?;
        let open = || Start::open(&self.model, self.params.as_deref(), self.pretrained, &self.changes, &self.images);
        let start = ranks::one_first(kvstore, open)?;
        self.settings.seed_epoch(0);
        let optimizer = start.optimizer();
        let fitted = start.fit(&examples, &self.images, self.classes.map(|classes| classes as usize))?;
        let mut info = ClassifierInfo::new(fitted.preprocessing);
        if let Some(names) = self.class_names(&examples, &fitted)? {
            info = info.with_class_names(names);
        }
        store.map(|store| store.first_save(&fitted.checkpoint.symbol, &info)).transpose()?;
        let settings = optimizer.map_or(self.settings.clone(), |suited| self.settings.preferring(suited));
        let settings = if fitted.adapts { settings.for_fine_tuning() } else { settings };
        let progress = Progress::new(settings, self.reading(), examples.class_names().map(<[String]>::to_vec));
        Ok((self.learner(fitted, examples, &progress, context, kvstore)?, info, progress))
    }

    fn class_names(&self, examples: &Examples, fitted: &Fitted) -> Result<Option<Vec<String>>> {
        if let Some(path) = &self.labels {
            return labels::read(path, fitted.classes).map(Some);
        }
        // A bare symbol may have more outputs than the data has classes.
        let names = examples.class_names().or(fitted.class_names.as_deref());
        let name = |names: &[String], class: usize| names.get(class).cloned().unwrap_or(class.to_string());
        Ok(names.map(|names| (0..fitted.classes).map(|class| name(names, class)).collect()))
    }

    fn resume(
        &self,
        stored: Stored,
        context: Context,
        kvstore: &KVStore,
    ) -> Result<(Learner, ClassifierInfo, Progress)> {
        let Stored { checkpoint, info, mut progress, states } = stored;
        let (epoch, out) = (progress.epoch(), self.out.display());
        report(format_args!("resuming after epoch {epoch}, with the model at {out} whichever is named"));
        let has_new_holdout =
            self.settings.given_holdout().is_some_and(|it| Some(it) != progress.settings.given_holdout());
        let may_forget_val =
            progress.reading.is_none() && self.val.is_none() && self.settings.given_holdout().is_none();
        let reading = match progress.reading.take() {
            Some(earlier) if has_new_holdout => self.reading().resuming(&Reading { val: None, ..earlier }),
            Some(earlier) => self.reading().resuming(&earlier),
            None => self.reading(),
        };
        progress.settings = self.settings.resuming(&progress.settings)?;
        let examples = self.examples(&progress.settings, &reading);
        let examples =
            examples.with_context(|| format!("resuming with --data {}{}", self.data.display(), reading.describe()))?;
        progress.reading = Some(reading);
        let preprocessing = info.preprocessing();
        ensure!(
            self.images.adjust(preprocessing) == preprocessing,
            "a resumed run cannot prepare its images differently"
        );
        ensure!(
            examples.class_names() == progress.data_classes.as_deref(),
            "the data has other classes than the run at --out had"
        );
        let fitted = Fitted::as_it_is(checkpoint, preprocessing, &examples)?;
        ensure!(
            self.classes.is_none_or(|classes| classes as usize == fitted.classes),
            "a resumed run cannot have other --classes"
        );
        if let Some(path) = &self.labels {
            let names = labels::read(path, fitted.classes)?;
            ensure!(info.class_names() == Some(&names), "a resumed run cannot have other --labels");
        }
        let mut learner = self.learner(fitted, examples, &progress, context, kvstore)?;
        if let Some(last) = progress.history.last().filter(|_| may_forget_val) {
            ensure!(
                learner.reproduces(last)?,
                "the run at --out held out other images, and its record is too old to say which; give its --val again, \
                 or --holdout to go on with a share of the data"
            );
        }
        learner.trainer.load_arrays(&states).context("the run at --out cannot be resumed")?;
        Ok((learner, info, progress))
    }

    fn learner(
        &self,
        fitted: Fitted,
        examples: Examples,
        progress: &Progress,
        context: Context,
        kvstore: &KVStore,
    ) -> Result<Learner> {
        let Fitted { checkpoint, preprocessing, classes, .. } = fitted;
        let (settings, skip_damaged) =
            (&progress.settings, progress.reading.as_ref().is_some_and(|it| it.skip_damaged));
        ranks::check_alike(kvstore, &checkpoint.symbol, &preprocessing, &examples, settings)?;
        let ([channels, height, width], (training, held_out)) =
            (preprocessing.shape(), (examples.training.len(), examples.held_out.len()));
        report(format_args!(
            "training on {training} images of {classes} classes as {channels}x{height}x{width}, with {held_out} held out"
        ));
        let network = Network::new(checkpoint, &preprocessing, context, settings.precision()?)?;
        Learner::new(network, examples, preprocessing, settings, skip_damaged, kvstore)
    }
}

fn with_advice(error: anyhow::Error, store: &Store, epoch: u32) -> anyhow::Error {
    let advice = if error.is::<Diverged>() {
        "; try a lower --lr"
    } else if matches!(error.downcast_ref(), Some(Error::Storage(mxrs_gluon::storage::Error::File { .. }))) {
        "; --skip-damaged leaves such images out"
    } else {
        ""
    };
    let kept = if epoch > 1 {
        format!(". The last good checkpoint is {}", store.params_of(epoch - 1).display())
    } else {
        String::new()
    };
    anyhow!("{error:#}{advice}{kept}")
}
