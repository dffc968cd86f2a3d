//! Trains the network of MXNet's report 9343 on a data set of one's own, and exports it.

use mxrs_gluon::data::transforms::ToTensor;
use mxrs_gluon::prelude::*;

#[derive(Clone, Debug)]
struct Unit {
    body: nn::Sequential,
    shortcut: Option<nn::Conv2D>,
}

children!(Unit { body, shortcut });

impl Block for Unit {
    fn forward(&self, x: &NDArray) -> Result<NDArray> {
        self.body.forward(x)? + self.shortcut.forward(x)?
    }
}

fn unit(width: usize, stride: usize, project: bool) -> Unit {
    let mut body = nn::Sequential::new();
    for (channels, kernel, step) in [(width / 4, 1, 1), (width / 4, 3, stride), (width, 1, 1)] {
        let conv = nn::Conv2D::new(channels, kernel).strides(step).padding(kernel / 2);
        body = body.add(nn::BatchNorm::new()).add(nn::Activation::relu()).add(conv);
    }
    Unit { body, shortcut: project.then(|| nn::Conv2D::new(width, 1).strides(stride)) }
}

fn network() -> nn::Sequential {
    let units = [unit(64, 1, true), unit(128, 2, true), unit(128, 1, false), unit(256, 2, true), unit(256, 1, false)];
    let net = nn::Sequential::from_iter(units).add(nn::BatchNorm::new()).add(nn::Activation::relu());
    net.add(nn::GlobalAvgPool2D::new()).add(nn::Dense::new(10))
}

/// Noisy images, whose class is their brightest colour.
struct Colours;

impl Dataset for Colours {
    type Sample = (NDArray, i32);

    fn len(&self) -> usize {
        60
    }

    fn get(&self, index: usize) -> Result<Self::Sample> {
        let level = |at: usize| random::up_to(if at % 3 == index % 3 { 255 } else { 100 }) as u8;
        let pixels: Vec<_> = (0..8 * 8 * 3).map(level).collect();
        Ok((NDArray::from_slice(&pixels, [8, 8, 3], Context::cpu(0))?, index as i32 % 3))
    }
}

fn train() -> Result<()> {
    let cpu = Context::cpu(0);
    let net = network().hybridize();
    net.initialize(init::Xavier::new().magnitude(2.24), cpu)?;
    let mut trainer = Trainer::new(net.parameters(), optim::Adam::new(1e-3));
    let (loss, mut accuracy) = (loss::SoftmaxCrossEntropyLoss::new(), metric::Accuracy::new());
    let loader = DataLoader::new(Colours.transform_first(ToTensor), 16).shuffle(true);

    for epoch in 0..6 {
        accuracy.reset();
        for batch in &loader {
            let (x, y) = batch?;
            let scores = autograd::record(|| net.forward(&x))?;
            let losses = autograd::record(|| loss.forward(&scores, &y))?;
            losses.backward()?;
            trainer.step(x.shape()[0])?;
            accuracy.update(&y, &scores)?;
            println!("epoch {epoch}: loss {:.3}", losses.mean()?);
        }
    }
    assert!(accuracy.get() > 0.9);

    let folder = tempfile::tempdir()?;
    let (symbol, params) = net.export(folder.path().join("colours"), 6)?;
    let imported = SymbolBlock::imports(symbol, &["data"], params, cpu)?;
    let x = NDArray::uniform(0.0, 1.0, [2, 3, 8, 8], cpu)?;
    assert_eq!(imported.forward(&x)?.to_vec::<f32>()?, net.forward(&x)?.to_vec::<f32>()?);
    Ok(())
}

#[test]
fn main() -> Result<()> {
    random::with_seed(1, train)
}
