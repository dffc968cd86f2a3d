//! A small stand-in for CIFAR-10, in its own file format, whose classes can be learned.

use std::path::Path;

use anyhow::Result;
use mxrs_gluon::prelude::*;

/// Five files of these are five batches of 256 and, as in the real set, a last one of 80.
const IMAGES_PER_FILE: usize = 272;
const PLANE: usize = 32 * 32;

/// Each class is noise over a colour of its own.
pub(super) fn write(folder: &Path) -> Result<()> {
    for file in 1..=5 {
        let noise = NDArray::uniform(0.0, 128.0, [IMAGES_PER_FILE, 3 * PLANE], Context::cpu(0))?.to_vec::<f32>()?;
        let mut records = Vec::new();
        for (image, noise) in noise.chunks(3 * PLANE).enumerate() {
            let class = (image % 10) as u8;
            let colour = [class % 2 * 100, class / 2 % 3 * 60, class / 6 * 100];
            records.push(class);
            records.extend(noise.iter().enumerate().map(|(at, &noise)| colour[at / PLANE] + noise as u8));
        }
        std::fs::write(folder.join(format!("data_batch_{file}.bin")), records)?;
    }
    Ok(())
}
