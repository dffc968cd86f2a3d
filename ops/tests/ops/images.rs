//! The operators that change images.

use mxrs_storage::DType;
use proptest::prelude::*;

use crate::common::*;

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_flat_image_stays_flat_at_any_size(from in (1..9usize, 1..9usize), to in (1..9usize, 1..9usize), interp in 0..5) {
        let image = cast(&full(&[from.0, from.1, 3], 77.0), DType::U8);
        let texts = [format!("_image_resize size=({},{})", to.1, to.0), format!("_cvimresize w={} h={}", to.1, to.0)];
        for text in texts {
            let resized = call(&format!("{text} interp={interp}"), &[&image]);
            prop_assert_eq!(&resized.shape()[..], [to.0, to.1, 3]);
            prop_assert!(read(&resized).iter().all(|&level| level == 77.0));
        }
    }

    #[test]
    fn saturation_and_hue_leave_grey_alone(level in 0..255u8, factor in 0.1..1.0f64) {
        let (_random, grey) = (own_random_numbers(), cast(&full(&[2, 2, 3], level.into()), DType::F32));
        for name in ["saturation", "hue"] {
            let changed = call(&format!("_image_random_{name} min_factor=0 max_factor={factor}"), &[&grey]);
            assert_close(name, &read(&changed), &read(&grey), 1e-4);
        }
    }

    #[test]
    fn jitter_and_noise_do_nothing_only_without_strength(seed in 0..99usize) {
        let _random = own_random_numbers();
        let image = cast(&call("_mul_scalar scalar=200", &[&call("abs", &[&scattered(&[3, 2, 3], seed)])]), DType::F32);
        for text in ["color_jitter brightness=X contrast=X saturation=X hue=X", "lighting alpha_std=X"] {
            let [still, moved] = ["0", "0.4"].map(|it| call(&format!("_image_random_{}", text.replace('X', it)), &[&image]));
            prop_assert_eq!(read(&still), read(&image));
            prop_assert_ne!(read(&moved), read(&image));
        }
    }
}

#[test]
fn a_random_flip_goes_both_ways() {
    let (_random, image) = (own_random_numbers(), counting(&[2, 2, 1]));
    for (name, flipped) in [("left_right", [1.0, 0.0, 3.0, 2.0]), ("top_bottom", [2.0, 3.0, 0.0, 1.0])] {
        let drawn: Vec<_> = (0..40).map(|_| read(&call(&format!("_image_random_flip_{name}"), &[&image]))).collect();
        let count = |values: &[f64]| drawn.iter().filter(|it| *it == values).count();
        assert!((10..=30).contains(&count(&flipped)) && count(&flipped) + count(&read(&image)) == 40, "{drawn:?}");
    }
}

#[test]
fn a_border_has_its_value() {
    let framed = call("_cvcopyMakeBorder top=1 bot=0 left=0 right=1 value=7", &[&counting(&[1, 2, 1])]);
    assert_eq!(read(&framed), [7.0, 7.0, 7.0, 0.0, 1.0, 7.0]);
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn columns_and_channels_split_where_they_are_told(cut in 1..4usize) {
        let image = counting(&[2, 4, 4]);
        for (name, axis) in [("hsplit", 1), ("dsplit", 2)] {
            let op = parse(&format!("_npi_{name} indices=(0,{cut}) sections=0"));
            let parts = forward(&op, std::slice::from_ref(&image)).unwrap();
            prop_assert_eq!(parts[0].shape()[axis], cut);
            let joined = call(&format!("Concat num_args=2 dim={axis}"), &[&parts[0], &parts[1]]);
            prop_assert_eq!(read(&joined), read(&image));
        }
    }

    #[test]
    fn a_layer_with_its_channels_last_is_the_usual_one_transposed(seed in 0..99usize) {
        let last = |x: &mxrs_ops::Array| call("transpose axes=(0,2,3,1)", &[x]);
        let (x, weight) = (scattered(&[2, 3, 5, 4], seed), scattered(&[3, 3, 2, 3], seed + 1));
        for name in ["Convolution", "Deconvolution"] {
            let text = format!("{name} kernel=(2,3) num_filter=3 no_bias=True");
            let actual = call(&format!("{text} layout=NHWC"), &[&last(&x), &last(&weight)]);
            assert_close(name, &read(&actual), &read(&last(&call(&text, &[&x, &weight]))), 1e-12);
        }
    }
}
