//! Fine-tunes a pretrained ResNet-18 on a folder of images for each class. Twenty images a class will do.
//!
//! `cargo run --release --example fine_tune FOLDER`, and then `mxrs predict ./tuned photo.jpg`.

use mxrs_gluon::data::LastBatch;
use mxrs_gluon::prelude::*;
use mxrs_zoo::ClassifierInfo;

const EPOCHS: u32 = 20;
/// Small, so that few images still make enough steps.
const BATCH_SIZE: usize = 16;
const CALIBRATION_BATCHES: usize = 32;

fn main() -> Result<()> {
    random::seed(0);
    let images = data::ImageFolderDataset::open(std::env::args().nth(1).unwrap_or(".".into()))?;
    let classes = images.class_names().unwrap_or_default().to_vec();
    // The images come class by class, so this holds out a tenth of each.
    let (held_out, training): (Vec<_>, Vec<_>) = (0..images.len()).partition(|index| index % 10 == 5);
    let (held_out, training) = (images.clone().subset(held_out)?, images.subset(training)?);

    let cpu = Context::cpu(0);
    let pretrained = mxrs_zoo::pretrained("resnet18_v1", cpu)?;
    let model = pretrained.model().with_classes(classes.len())?;
    model.initialize(init::Xavier::default(), cpu)?;
    let net = model.hybridize();

    let prepare = pretrained.preprocessing();
    let batch_size = BATCH_SIZE.min(training.len());
    // A last batch of one or two images would upset BatchNorm.
    let training = DataLoader::new(training.transform_first(prepare), batch_size).last_batch(LastBatch::Discard);
    let training = training.shuffle(true).skip_damaged(true);
    let held_out = DataLoader::new(held_out.transform_first(prepare), batch_size).skip_damaged(true);

    let cosine = schedule::Cosine::new(u64::from(EPOCHS) * training.batches() as u64);
    let mut trainer = Trainer::new(net.parameters(), optim::Adam::new(1e-3)).schedule(cosine);
    let loss = loss::SoftmaxCrossEntropyLoss::new();
    for epoch in 1..=EPOCHS {
        let mut mean_loss = 0.0;
        for batch in &training {
            let (images, labels) = batch?;
            let losses = autograd::record(|| loss.forward(&net.forward(&images)?, &labels))?;
            losses.backward()?;
            trainer.step(images.shape()[0])?;
            mean_loss += losses.mean().to_scalar::<f32>()? / training.batches() as f32;
        }
        println!("epoch {epoch}: loss {mean_loss:.4}");
    }

    // BatchNorm's moving statistics lag behind the weights, and after so few steps are still partly ImageNet's.
    mxrs_gluon::recalibrate(&net, (&training).into_iter().take(CALIBRATION_BATCHES).map(|batch| Ok(batch?.0)))?;
    net.export("tuned", EPOCHS)?;
    ClassifierInfo::new(pretrained.preprocessing()).with_class_names(classes).save("tuned")?;

    let mut accuracy = metric::Accuracy::new();
    for batch in &held_out {
        let (images, labels) = batch?;
        accuracy.update(&labels, &net.forward(&images)?)?;
    }
    [training.skipped(), held_out.skipped()].concat().iter().for_each(|it| eprintln!("skipped {}", it.message()));
    println!("held-out accuracy {:.3}", accuracy.get());
    Ok(())
}
