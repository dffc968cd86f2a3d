//! Trains ResNet-18 for an epoch on CIFAR-10, whose binary files are in the folder that is the first argument.

use mxrs_gluon::prelude::*;

fn main() -> Result<()> {
    let folder = std::env::args().nth(1).unwrap_or(".".into());
    let cifar = data::Cifar10::open(folder, data::Split::Train)?;
    let cifar = cifar.transform_first(data::transforms::ToTensor);

    let net = mxrs_zoo::Model::new("resnet18_v1", 10)?.hybridize();
    net.initialize(init::Xavier::default(), Context::cpu(0))?; // input sizes come from the first batch
    let mut trainer = Trainer::new(net.parameters(), optim::Adam::new(1e-3));
    let loss = loss::SoftmaxCrossEntropyLoss::new();

    for batch in DataLoader::new(cifar, 256).shuffle(true) {
        let (x, y) = batch?;
        let losses = autograd::record(|| loss.forward(&net.forward(&x)?, &y))?;
        losses.backward()?;
        trainer.step(x.shape()[0])?;
        println!("loss {:.3}", losses.mean().to_scalar::<f32>()?);
    }
    net.export("resnet18", 1)?; // opens in MXNet 1.9.1
    Ok(())
}
