//! A user's program: the pool alone, for the frames of a video.
//!
//! It was written against release 0.1.0, and must go on compiling and passing unchanged.

use mxrs_storage::{Buffer, Context, DType, Error, HostArray, Pool};

#[test]
fn main() -> mxrs_storage::Result<()> {
    // Each context has a pool of its own.
    let video = Context::cpu(7);
    let pool = Pool::of(video);
    pool.set_cache_limit(64 << 20);

    for number in 0..100 {
        let mut frame = Buffer::new(video, 640 * 480)?;
        frame.fill(number);
        let mut brightness = HostArray::zeros([480, 640], DType::F32, video)?;
        for (level, &pixel) in brightness.values_mut::<f32>()?.iter_mut().zip(&frame[..]) {
            *level += f32::from(pixel) / 4.0;
        }
        assert_eq!(brightness.values::<f32>()?[1000], f32::from(number) / 4.0);
    }
    // All hundred frames took turns in the memory of one.
    let stats = pool.stats();
    assert_eq!((stats.live, stats.peak), (0, 5 * 640 * 480));
    assert!(stats.cached == stats.reserved && stats.reserved < 2 * stats.peak);

    pool.empty_cache();
    assert_eq!(pool.stats().reserved, 0);
    assert!(matches!(Buffer::new(video, 1 << 60), Err(Error::OutOfMemory { requested, .. }) if requested == 1 << 60));
    Ok(())
}
