//! What mxrs must ask of NVIDIA's libraries, since their defaults are otherwise.

use mxrs_engine::Profile;
use mxrs_gluon::prelude::*;

use crate::GPU;
use crate::common::CPU;

#[test]
#[ignore = "it needs a GPU"]
fn plain_convolutions_use_cudnn_in_every_pass() -> Result<()> {
    let profile = Profile::start();
    for (dtype, stride) in [(DType::F32, 1), (DType::F32, 2), (DType::F16, 1), (DType::F16, 2)] {
        let (net, x) =
            (nn::Conv2D::new(16, 3).strides(stride).padding(1), NDArray::full([2, 8, 12, 12], 1.0, dtype, GPU)?);
        net.initialize(init::One, GPU)?;
        net.cast(dtype)?;
        x.attach_grad(GradReq::Write)?;
        autograd::record(|| net.forward(&x))?.backward()?;
        x.grad()?.wait()?;
        net.parameters().get("weight")?.grad()?.wait()?;
    }
    let spans = profile.finish();
    assert!(spans.iter().filter(|span| span.kind.to_lowercase().contains("convolution")).count() >= 12, "{spans:?}");
    assert!(spans.iter().all(|span| !span.name.contains("without cuDNN")), "{spans:?}");
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn a_long_product_of_float16_is_summed_in_float32() -> Result<()> {
    // Each half of the sum is far beyond what float16 holds.
    const DEPTH: usize = 1 << 14;
    let mut row: Vec<f32> = (0..DEPTH).map(|at| if at < DEPTH / 2 { 256.0 } else { -256.0 }).collect();
    row[0] += 1.0;
    let row = NDArray::from_slice(&row, [1, DEPTH], GPU)?.astype(DType::F16)?;
    let product = row.dot(&NDArray::full([DEPTH, 8], 1.0, DType::F16, GPU)?)?;
    assert_eq!(product.astype(DType::F32)?.to_vec::<f32>()?, [1.0; 8]);
    Ok(())
}

#[test]
#[ignore = "it needs a GPU"]
fn a_fused_kernel_rounds_each_product_as_the_cpu_does() -> Result<()> {
    let x = NDArray::arange(0.1, 9.0, 0.137, CPU)?;
    let (squares, x) = (x.square()?.as_in_context(GPU)?, x.as_in_context(GPU)?);
    let net = nn::Lambda::new(move |x: &NDArray| (x.square()? - &squares)?.sqrt()).hybridize();
    assert_eq!(net.forward(&x)?.to_vec::<f32>()?, vec![0.0; x.shape()[0]]);
    assert_eq!(net.plans()[0].forward_steps, 1);
    Ok(())
}
