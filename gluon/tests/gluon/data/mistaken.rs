//! Every reader says what it was given in place of its file.

use std::fs;
use std::path::Path;

use image::ImageFormat;
use mxrs_gluon::data::{
    Cifar10, Color, IRHeader, ImageFolderDataset, ImageListDataset, ImageRecordDataset, Mnist, RecordWriter, Split,
    imread,
};
use mxrs_gluon::prelude::*;

use super::images::{encoded, put};
use crate::common::*;

type Reader = fn(&Path) -> Result<()>;

/// Each file of [`sound_files`], and a call that reads it.
const READERS: [(&str, Reader); 10] = [
    ("a.rec", |root| ImageRecordDataset::open(root.join("a.rec")).map(drop)),
    ("bare.rec", |root| ImageRecordDataset::open(root.join("bare.rec")).map(drop)),
    ("a.idx", |root| ImageRecordDataset::open(root.join("a.rec")).map(drop)),
    ("a.lst", |root| ImageListDataset::open(root.join("a.lst")).map(drop)),
    ("a-classes.txt", |root| ImageListDataset::open(root.join("a.lst")).map(drop)),
    ("cat/a.png", |root| imread(root.join("cat/a.png"), Color::Rgb).map(drop)),
    ("train-images-idx3-ubyte", |root| Mnist::open(root, Split::Train).map(drop)),
    ("train-labels-idx1-ubyte", |root| Mnist::open(root, Split::Train).map(drop)),
    ("test_batch.bin", |root| Cifar10::open(root, Split::Test).map(drop)),
    ("batches.meta.txt", |root| Cifar10::open(root, Split::Test).map(drop)),
];

fn sound_files() -> Result<tempfile::TempDir> {
    let (folder, image) = (tempfile::tempdir().unwrap(), encoded(1, ImageFormat::Png));
    let root = folder.path();
    let mut writer = RecordWriter::create(root.join("a.rec"))?;
    writer.write(0, &IRHeader::new(0.0, 0).pack(&image)?)?;
    writer.commit()?;
    fs::copy(root.join("a.rec"), root.join("bare.rec")).unwrap();
    put(root, "a.lst", "0\t0\tcat/a.png\n");
    put(root, "a-classes.txt", "<unk>\n[other]\n");
    put(root, "cat/a.png", image);
    put(root, "train-images-idx3-ubyte", [0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1, 9]);
    put(root, "train-labels-idx1-ubyte", [0, 0, 8, 1, 0, 0, 0, 1, 0]);
    put(root, "test_batch.bin", [0; 3073]);
    put(root, "batches.meta.txt", "name\n".repeat(10));
    Ok(folder)
}

#[test]
fn each_reader_tells_each_wrong_file() -> Result<()> {
    let tar = [&b"data/"[..], &[0; 252], b"ustar\x0000", &[0; 800]].concat();
    let wrong: [(&[u8], &str); 8] = [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html>\n<html></html>", "HTML page"),
        (b"PK\x03\x04\x14\0\0\0\x08\0", "zip archive"),
        (&tar, "tar archive"),
        (b"\x80\x03}q\x00K\x00cnumpy.core", "pickle"),
        (b"\x93NUMPY\x01\0v\0{'descr'", "NumPy"),
        (b"{\"0\": \"cat\"}", "JSON"),
    ];
    for (name, read) in READERS {
        let folder = sound_files()?;
        let (root, path) = (folder.path(), folder.path().join(name));
        read(root)?;
        let aside = path.with_added_extension("mxrs-previous");
        fs::rename(&path, &aside).unwrap();
        // Records need no index.
        if name != "a.idx" {
            assert_fails(read(root), &[name, "interrupted"]);
        }
        fs::create_dir(&path).unwrap();
        assert_fails(read(root), &[name, "directory"]);
        fs::remove_dir(&path).unwrap();
        for (bytes, what) in wrong {
            put(root, name, bytes);
            assert_fails(read(root), &[name, what]);
        }
    }
    Ok(())
}

#[test]
fn an_archive_is_told_in_place_of_a_folder_and_within_one() {
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "photos.tgz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03");
    for path in [folder.path(), &folder.path().join("photos.tgz")] {
        assert_fails(ImageFolderDataset::open(path), &["photos.tgz", "gzip archive"]);
    }
}
