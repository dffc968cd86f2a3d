//! What holds for any photo.

use mxrs_photos::Photo;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_plain_photo_keeps_its_colour_at_any_size(
        [width, height, columns, rows] in prop::array::uniform4(1..24u32),
        colour in any::<[u8; 3]>(),
        is_bicubic in any::<bool>(),
    ) {
        let (levels, pixels) = (colour.repeat((width * height) as usize), (columns * rows) as usize);
        let (whole, mut scaled) = ([0.0, 0.0, width.into(), height.into()], vec![0; 3 * pixels]);
        Photo { levels: &levels, width, height, channels: 3 }.scale(whole, is_bicubic, [columns, rows], &mut scaled).unwrap();
        prop_assert_eq!(&scaled, &colour.repeat(pixels));

        let mut planes = Vec::new();
        Photo { levels: &scaled, width: columns, height: rows, channels: 3 }.append_planes(&[0.5; 3], &[2.0; 3], &mut planes);
        prop_assert_eq!(planes, colour.map(|level| vec![(f32::from(level) / 255.0 - 0.5) / 2.0; pixels]).concat());
    }

    #[test]
    fn a_png_gives_its_pixels_back(levels in prop::collection::vec(any::<u8>(), 12), channels in prop::sample::select(&[1, 3][..])) {
        let mut file = Vec::new();
        Photo { levels: &levels, width: 2, height: 6 / channels as u32, channels }.encode(None, &mut file).unwrap();
        prop_assert_eq!(image::load_from_memory(&file).unwrap().into_bytes(), levels);
    }
}
