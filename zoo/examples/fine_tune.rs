//! Fine-tunes a pretrained ResNet-18 on a folder of images for each class.
//!
//! `cargo run --release --example fine_tune FOLDER`, and then `mxrs predict ./tuned photo.jpg`.
//! The folder needs some hundreds of images, since BatchNorm's moving statistics take a few dozen steps to adapt.
//! `mxrs train` measures the statistics afresh, and works with fewer images.

use mxrs_gluon::data::transforms::{Compose, RandomFlipLeftRight};
use mxrs_gluon::prelude::*;
use mxrs_zoo::ClassifierInfo;

const EPOCHS: u32 = 3;

fn main() -> Result<()> {
    let images = data::ImageFolderDataset::open(std::env::args().nth(1).unwrap_or(".".into()))?;
    let classes = images.class_names().unwrap_or_default().to_vec();

    let cpu = Context::cpu(0);
    let pretrained = mxrs_zoo::pretrained("resnet18_v1", cpu)?;
    let model = pretrained.model().with_classes(classes.len())?;
    model.initialize(init::Xavier::default(), cpu)?;
    let net = model.hybridize();

    let prepare = Compose::new().add(RandomFlipLeftRight).add(pretrained.preprocessing());
    let loader = DataLoader::new(images.transform_first(prepare), 32).shuffle(true).skip_damaged(true);
    // As the rate falls to zero, BatchNorm's moving statistics catch up with the weights.
    let cosine = schedule::Cosine::new(u64::from(EPOCHS) * loader.batches() as u64);
    let mut trainer = Trainer::new(net.parameters(), optim::Adam::new(1e-3)).schedule(cosine);
    let loss = loss::SoftmaxCrossEntropyLoss::new();
    for epoch in 1..=EPOCHS {
        let mut accuracy = metric::Accuracy::new();
        for batch in &loader {
            let (images, labels) = batch?;
            let scores = autograd::record(|| net.forward(&images))?;
            autograd::record(|| loss.forward(&scores, &labels))?.backward()?;
            trainer.step(images.shape()[0])?;
            accuracy.update(&labels, &scores)?;
        }
        println!("epoch {epoch}: training accuracy {:.3}", accuracy.get());
    }
    loader.skipped().iter().for_each(|skipped| eprintln!("skipped {}", skipped.message()));

    net.export("tuned", EPOCHS)?;
    ClassifierInfo::new(pretrained.preprocessing()).with_class_names(classes).save("tuned")
}
