//! `Debug` for the types that hold a user's trait objects or closures, which need not have it themselves.

use std::fmt;

use crate::block::Block;
use crate::children::Visitor;
use crate::data::{self, Dataset};
use crate::hybrid::Hybrid;
use crate::symbol_block::SymbolBlock;
use crate::trainer::Trainer;
use crate::{init, metric, nn, rnn};

/// Shows each type's name, and what the function tells of it.
macro_rules! show {
    ($details:ident: $($($path:ident)::+ $(<$($generic:ident $(: $bound:path)?),*>)?),* $(,)?) => {$(
        impl$(<$($generic $(: $bound)?),*>)? fmt::Debug for $($path)::+$(<$($generic),*>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut shown = f.debug_struct([$(stringify!($path)),+].last().unwrap_or(&""));
                $details(self, &mut shown);
                shown.finish_non_exhaustive()
            }
        }
    )*};
}

fn parameters(block: &impl Block, shown: &mut fmt::DebugStruct<'_, '_>) {
    for (name, parameter) in block.parameters().iter() {
        shown.field(&name.escape_debug().to_string(), parameter);
    }
}

fn length(dataset: &impl Dataset, shown: &mut fmt::DebugStruct<'_, '_>) {
    shown.field("len", &dataset.len());
}

fn nothing<T>(_: &T, _: &mut fmt::DebugStruct<'_, '_>) {}

show!(parameters:
    Hybrid<B: Block>, SymbolBlock, nn::Sequential, nn::Concatenate, nn::Prefixed<B: Block>,
    rnn::SequentialCell, rnn::BidirectionalCell, rnn::ResidualCell, rnn::ZoneoutCell,
);
show!(length: data::Mnist, data::Cifar10, data::Cifar100, data::RecordFileDataset, data::Subset<D: Dataset>);
#[cfg(feature = "image")]
show!(length: data::ImageFolderDataset, data::ImageListDataset, data::ImageRecordDataset);
show!(nothing:
    data::Transformed<D, F>, data::TransformedFirst<D, T>, data::DataLoader<B>, data::Batches<B>,
    data::BatchSampler, data::transforms::Compose, init::Mixed, metric::Composite, Trainer, Visitor,
);
