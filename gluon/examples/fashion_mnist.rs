//! Trains a network with a block of its own on Fashion-MNIST.
//!
//! `cargo run --release --example fashion_mnist FOLDER`, where the folder holds the data set's four files.

use mxrs_gluon::data::transforms::ToTensor;
use mxrs_gluon::prelude::*;

const EPOCHS: usize = 2;
const BATCH: usize = 64;

/// Two convolutions beside a shortcut, which together halve the image.
struct Residual {
    body: nn::Sequential,
    shortcut: nn::Conv2D,
}

children!(Residual { body, shortcut });

impl Residual {
    fn new(channels: usize) -> Self {
        let convolution = || nn::Conv2D::new(channels, 3).padding(1).use_bias(false);
        let body = nn::Sequential::new()
            .add(convolution())
            .add(nn::BatchNorm::new())
            .add(nn::Activation::relu())
            .add(convolution().strides(2))
            .add(nn::BatchNorm::new());
        Self { body, shortcut: nn::Conv2D::new(channels, 1).strides(2) }
    }
}

impl Block for Residual {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        self.body.forward(x).plus(self.shortcut.forward(x)).relu()
    }
}

fn main() -> Result<()> {
    let folder = std::env::args().nth(1).unwrap_or(".".into());
    let load =
        |split| Ok::<_, Error>(DataLoader::new(data::Mnist::open(&folder, split)?.transform_first(ToTensor), BATCH));
    let (training, test) = (load(data::Split::Train)?.shuffle(true), load(data::Split::Test)?);

    let (cpu, features) = (Context::cpu(0), nn::Sequential::new().add(Residual::new(32)).add(Residual::new(64)));
    let net = features.add(nn::Dropout::new(0.2)).add(nn::Dense::new(10)).hybridize();
    random::seed(1);
    net.initialize(init::Xavier::default(), cpu)?;
    println!("{}", net.summary(&[&NDArray::zeros([1, 1, 28, 28], cpu)?])?);

    let cosine = schedule::Cosine::new((EPOCHS * training.batches()) as u64).warmup_steps(100);
    let mut trainer = Trainer::new(net.parameters(), optim::Sgd::new(0.02).momentum(0.9)).schedule(cosine);
    let loss = loss::SoftmaxCrossEntropyLoss::new();
    for epoch in 1..=EPOCHS {
        for batch in &training {
            let (images, labels) = batch?;
            autograd::record(|| loss.forward(&net.forward(&images)?, &labels)).backward()?;
            trainer.step(images.shape()[0])?;
        }
        let mut accuracy = metric::Accuracy::new();
        for batch in &test {
            let (images, labels) = batch?;
            accuracy.update(&labels, &net.forward(&images)?)?;
        }
        println!("epoch {epoch}: test accuracy {:.4}", accuracy.get());
    }
    net.export("fashion", EPOCHS as u32)?;
    Ok(())
}
