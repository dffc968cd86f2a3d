//! Decoding, image folders and image records.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use image::codecs::png::PngEncoder;
use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, ImageEncoder, ImageFormat, Rgb, RgbImage, Rgba};
use mxrs_gluon::data::{Color, IRHeader, ImageFolderDataset, ImageRecordDataset, RecordWriter, imdecode};
use mxrs_gluon::prelude::*;
use proptest::prelude::*;

use super::{answers, assert_levels, corrupted, corruption, seeded, start};
use crate::common::*;

const FORMATS: [ImageFormat; 7] = {
    use ImageFormat::*;
    [Jpeg, Png, WebP, Bmp, Gif, Tiff, Pnm]
};

/// 16x8 pixels of one grey.
pub(super) fn encoded(level: u8, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    RgbImage::from_pixel(16, 8, Rgb([level; 3])).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

pub(super) fn put(root: &Path, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
    let path = root.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub(super) fn levels(dataset: &impl Dataset<Sample = (NDArray, NDArray)>) -> Vec<u8> {
    (0..dataset.len()).map(|index| dataset.get(index).unwrap().0.to_vec::<u8>().unwrap()[0]).collect()
}

#[test]
fn records_that_mxnet_wrote_give_its_images_and_labels() -> Result<()> {
    let (answers, records) = (answers(), ImageRecordDataset::open(fixture("data/images.rec"))?);
    let labels: [(&[usize], &[f32]); 5] =
        [(&[], &[1.0]), (&[3], &[0.5, 2.0, -3.0]), (&[], &[2.0]), (&[1], &[1.0]), (&[], &[0.0])];
    for (index, (shape, values)) in labels.into_iter().enumerate() {
        let (image, label) = records.get(index)?;
        assert_eq!((&label.shape()[..], &label.to_vec::<f32>()?[..]), (shape, values));
        // Two JPEG decoders may round differently.
        let tolerance = if matches!(index, 0 | 3) { 0.0 } else { 3.0 };
        assert_levels(&format!("rgb{index}"), &image, &answers[&format!("rgb{index}")], tolerance);
        let grey = records.clone().color(Color::Grey).get(index)?.0;
        assert_levels(&format!("grey{index}"), &grey, &answers[&format!("grey{index}")], tolerance.max(1.0));
    }
    assert_fails(records.labels(), &["images.rec", "record 1", "3 labels"]);
    assert_eq!(records.subset([0, 2, 3, 4])?.labels()?, [1, 2, 1, 0]);
    Ok(())
}

#[test]
fn every_format_decodes_whole_and_is_refused_when_cut() -> Result<()> {
    for format in FORMATS {
        let bytes = encoded(90, format);
        assert_eq!(imdecode(&bytes, Color::Rgb)?.to_vec::<u8>()?, [90; 16 * 8 * 3], "{format:?}");
        assert_eq!(imdecode(&bytes, Color::Grey)?.shape(), [8, 16, 1]);
        assert!(imdecode(&bytes[..bytes.len() / 2], Color::Rgb).is_err(), "{format:?}");
    }
    Ok(())
}

#[test]
fn every_depth_and_orientation_gives_upright_bytes() -> Result<()> {
    let level = |x: u32, y: u32, channel: u32| (x * 9001 + y * 20011 + channel * 4999) as u16;
    let deep = DynamicImage::from(ImageBuffer::from_fn(3, 2, |x, y| Rgba([0, 1, 2, 3].map(|c| level(x, y, c)))));
    let kinds: [DynamicImage; 4] = [deep.to_rgb8().into(), deep.to_luma8().into(), deep.to_luma_alpha16().into(), deep];
    for (mut image, code) in kinds.iter().flat_map(|image| (1..=8).map(|code| (image.clone(), code))) {
        let mut file = Vec::new();
        let mut encoder = PngEncoder::new(&mut file);
        let exif = [&b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0"[..], &[code], &[0; 7]].concat();
        encoder.set_exif_metadata(exif).unwrap();
        image.write_with_encoder(encoder).unwrap();
        image.apply_orientation(Orientation::from_exif(code).unwrap());
        let decoded = imdecode(&file, Color::Rgb)?;
        assert_eq!(decoded.shape(), [image.height() as usize, image.width() as usize, 3]);
        assert_eq!(decoded.to_vec::<u8>()?, *image.to_rgb8(), "{:?}, orientation {code}", image.color());
    }
    Ok(())
}

#[test]
fn of_face_records_only_the_images_are_samples() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("faces.rec");
    for (keys, has_two_labels) in [([0, 1, 2, 3, 4, 5], false), ([1, 2, 3, 0, 4, 5], true)] {
        let mut writer = RecordWriter::create(&path)?;
        for key in keys {
            let range = |start, end| IRHeader::with_labels([start, end], key).pack(&[]);
            let identity = (key / 3) as f32;
            let header =
                if has_two_labels { IRHeader::with_labels([identity, 1.0], key) } else { IRHeader::new(identity, key) };
            let record = match key {
                0 => range(4.0, 6.0),
                4 => range(1.0, 3.0),
                5 => range(3.0, 4.0),
                _ => header.pack(&encoded(key as u8, ImageFormat::Png)),
            };
            writer.write(key, &record?)?;
        }
        writer.commit()?;
        let indexed = ImageRecordDataset::open(&path)?;
        fs::remove_file(path.with_extension("idx")).unwrap();
        for faces in [indexed, ImageRecordDataset::open(&path)?] {
            assert_eq!((levels(&faces), faces.labels()?), (vec![1, 2, 3], vec![0, 0, 1]));
            assert_eq!((faces.get(2)?.1.to_scalar::<f32>()?, faces.header(2)?.id()), (1.0, 3));
        }
    }
    Ok(())
}

#[test]
fn a_jpeg_must_reach_its_own_end() {
    let whole = encoded(90, ImageFormat::Jpeg);
    let thumbnail = [0xFF, 0xE5, 0, 6, 0xFF, 0xDA, 0xFF, 0xD9];
    let photo = [&whole[..2], &thumbnail, &whole[2..]].concat();
    assert!(imdecode(&[&photo[..], b"what a camera appends"].concat(), Color::Rgb).is_ok());
    assert!((0..photo.len()).all(|len| imdecode(&photo[..len], Color::Rgb).is_err()));
    let size_at = whole.windows(2).position(|marker| marker == [0xFF, 0xC0]).unwrap() + 5;
    for (side, fault) in [(0x20, "cut off"), (0xFF, "limit of 512 MiB")] {
        let claims_more = [&whole[..size_at], &[side; 4], &whole[size_at + 4..]].concat();
        assert_fails(imdecode(&claims_more, Color::Rgb), &[fault]);
    }
}

#[test]
fn a_folder_is_read_as_people_keep_it() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let images = ["Zebra/b.PNG", "cat/10.jpg", "cat/9 a.png", "cat/more/a.png", "cat/no ending", "éléphant/a.dat"];
    (1..).zip(images).for_each(|(level, name)| put(root, name, encoded(level, ImageFormat::Png)));
    for stray in ["loose.png", "cat/._10.jpg", "cat/.hidden/a.png", "__MACOSX/cat/a.png", "cat/a.png.bak"] {
        put(root, stray, encoded(99, ImageFormat::Png));
    }
    ["cat/Thumbs.db", "cat/README.txt", ".DS_Store"].iter().for_each(|name| put(root, name, "BM is no bitmap here"));
    fs::create_dir(root.join("empty")).unwrap();
    let dataset = ImageFolderDataset::open(root)?;
    assert_eq!(dataset.class_names().unwrap(), ["Zebra", "cat", "empty", "éléphant"]);
    assert_eq!((levels(&dataset), dataset.labels()?), (vec![1, 2, 3, 4, 5, 6], vec![0, 1, 1, 1, 1, 3]));
    assert_eq!(dataset.get(5)?.1.to_scalar::<i32>()?, 3);
    assert_fails(ImageFolderDataset::open(root.join("Zebra")), &["Zebra", "in no class"]);
    assert_fails(ImageFolderDataset::open(root.join("empty")), &["no images"]);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn links_are_followed_but_not_round_in_circles() -> Result<()> {
    use std::os::unix::ffi::OsStrExt;
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), std::ffi::OsStr::from_bytes(b"root/caf\xE9/\xFF.png"), encoded(1, ImageFormat::Png));
    put(folder.path(), "elsewhere/a.png", encoded(2, ImageFormat::Png));
    for (link, target) in [
        ("root/dog", "../elsewhere"),
        ("root/itself", "."),
        ("elsewhere/again", "."),
        ("elsewhere/up", ".."),
        ("elsewhere/circle", "circle"),
        ("elsewhere/b.png", "a.png"),
    ] {
        std::os::unix::fs::symlink(target, folder.path().join(link)).unwrap();
    }
    let dataset = ImageFolderDataset::open(folder.path().join("root"))?;
    assert_eq!(dataset.class_names().unwrap(), ["caf\u{FFFD}", "dog"]);
    assert_eq!(levels(&dataset), [1, 2, 2]);
    Ok(())
}

#[test]
fn damaged_images_are_fatal_or_skipped_but_a_failing_transform_is_always_fatal() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let whole = encoded(1, ImageFormat::Jpeg);
    for (name, len) in [("a/0.jpg", whole.len()), ("a/1.jpg", whole.len() - 4), ("a/2.jpg", 0), ("a/3.jpg", 9)] {
        put(folder.path(), name, &whole[..len]);
    }
    let dataset = ImageFolderDataset::open(&folder)?;
    let loader = DataLoader::new(dataset.clone().transform_first(data::transforms::ToTensor), 2);
    assert_fails(start(&loader).next().unwrap(), &["1.jpg", "cut off"]);
    let loader = loader.skip_damaged(true);
    for _ in 0..2 {
        assert_eq!(start(&loader).map(|batch| batch.unwrap().1.shape()[0]).collect::<Vec<_>>(), [1]);
    }
    let skipped = loader.skipped();
    assert_eq!(skipped.iter().map(|sample| sample.index()).collect::<Vec<_>>(), [1, 2, 3]);
    assert!(skipped[1].name().ends_with("2.jpg") && skipped[1].message().contains("empty"));

    let reads_a_file = dataset.clone().transform_first(|_: &NDArray| data::imread("mask.png", Color::Grey));
    assert_fails(start(&DataLoader::new(reads_a_file, 2).skip_damaged(true)).next().unwrap(), &["mask.png", "0.jpg"]);
    let hopeless = DataLoader::new(dataset.subset(1..4)?, 2).skip_damaged(true);
    assert_fails(start(&hopeless).next().unwrap(), &["every sample is damaged", "1.jpg"]);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_corrupt_image_is_refused_or_decoded(format in 0..FORMATS.len(), corruption in corruption()) {
        match imdecode(&corrupted(encoded(90, FORMATS[format]), &corruption), Color::Rgb) {
            Ok(image) => prop_assert!(image.shape()[2] == 3 && image.spec().size() > 0),
            Err(error) => prop_assert!(!error.to_string().contains("panicked")),
        }
    }
}
