//! The network that is trained.

use anyhow::{Context as _, Result};
use mxrs_gluon::Stateless;
use mxrs_gluon::graph::Checkpoint;
use mxrs_gluon::graph::analysis::{Squashing, classifier_input, dtype_of, squashing};
use mxrs_gluon::init::Initializer;
use mxrs_gluon::prelude::*;
use mxrs_zoo::Preprocessing;

/// A classifier up to its softmax, and the whole graph that its checkpoints hold.
pub struct Network {
    net: Hybrid<Stateless>,
    symbol: Symbol,
    dtype: DType,
    context: Context,
}

/// Xavier's, or zeros for a vector, which is a bias under another name.
fn first_values(shape: &Shape, dtype: DType, context: Context) -> mxrs_gluon::Result<NDArray> {
    let initializer: &dyn Initializer = if shape.len() > 1 { &init::Xavier::default() } else { &init::Zero };
    initializer.initialize(shape, dtype, context)
}

impl Network {
    /// Draws the weights that are missing.
    pub fn new(
        checkpoint: Checkpoint,
        preprocessing: &Preprocessing,
        context: Context,
        precision: Precision,
    ) -> Result<Self> {
        let (input, scores) = (classifier_input(&checkpoint)?, scores_of(&checkpoint)?);
        let without_copies = Checkpoint::new(checkpoint.symbol.clone(), checkpoint.arrays.clone());
        let block = Stateless::new(without_copies, |_, inputs| SymbolBlock::new(&scores, inputs))?;
        for (name, parameter) in block.parameters().iter() {
            if let Some(array) = checkpoint.arrays.get(name) {
                let array = NDArray::from(array.clone()).as_in_context(context)?;
                parameter.set_data(&array).with_context(|| format!("parameter {name:?}"))?;
            }
        }
        block.initialize(first_values, context)?;
        let (net, dtype) = (block.hybridize().precision(precision), dtype_of(&scores, &input));
        let network = Self { net, symbol: checkpoint.symbol, dtype, context };
        network.scores(&NDArray::zeros([&[1], &preprocessing.shape()[..]].concat(), context)?)?.wait()?;
        Ok(network)
    }

    pub fn parameters(&self) -> Parameters {
        self.net.parameters()
    }

    /// Whether it has a BatchNorm.
    pub fn keeps_statistics(&self) -> bool {
        !self.net.block().block.symbol().list_auxiliary_states().is_empty()
    }

    /// A row of float32 scores for each image.
    pub fn scores(&self, images: &NDArray) -> mxrs_gluon::Result<NDArray> {
        let conform = |array: NDArray, dtype| if array.dtype() == dtype { Ok(array) } else { array.astype(dtype) };
        let images = conform(images.as_in_context(self.context)?, self.dtype)?;
        conform(self.net.forward(&images)?.flatten()?, DType::F32)
    }

    /// It shares the weights' memory.
    pub fn checkpoint(&self) -> Result<Checkpoint> {
        let array = |(name, parameter): (&str, &Parameter)| Ok((name.to_owned(), parameter.data()?.array()?.clone()));
        let arrays: Vec<_> = self.parameters().iter().map(array).collect::<Result<_>>()?;
        Ok(Checkpoint::new(self.symbol.clone(), arrays))
    }
}

/// The graph that gives scores for a loss to take.
pub fn scores_of(checkpoint: &Checkpoint) -> Result<Symbol> {
    match squashing(&checkpoint.symbol)? {
        Some((Squashing::Sigmoid, _)) => anyhow::bail!(
            "the model ends in a sigmoid, and not in scores for a softmax; give the layer before it with --layer"
        ),
        Some((Squashing::Softmax, scores)) => Ok(scores),
        None => Ok(checkpoint.symbol.clone()),
    }
}
