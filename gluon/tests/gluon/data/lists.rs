//! Image lists.

use image::ImageFormat;
use mxrs_gluon::data::ImageListDataset;
use mxrs_gluon::prelude::*;

use super::images::{encoded, levels, put};
use crate::common::*;

#[test]
fn a_list_is_read_however_it_was_saved() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "my cats/1 a.png", encoded(1, ImageFormat::Png));
    put(folder.path(), "é.png", encoded(2, ImageFormat::Png));
    let plain = "5\t1.000000\tmy cats/1 a.png\n6\t0\té.png\n";
    let utf16 = format!("\u{FEFF}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        plain.into(),
        format!("\u{FEFF}\r\n{}\u{1A}", plain.replace('\n', "\t\r\n\r\n")),
        plain.replace('\n', "\r").replace('/', "\\"),
        plain.replace('\t', "   "),
        plain.replace('é', "e\u{301}").replace('5', "50.00"),
        plain.replace('5', "5.000e+01"),
        plain.replace("é.png", "\"é.png\""),
    ];
    for bytes in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        put(folder.path(), "a.lst", bytes);
        let list = ImageListDataset::open(folder.path().join("a.lst"))?;
        assert_eq!((levels(&list), list.labels()?), (vec![1, 2], vec![1, 0]));
    }
    put(folder.path(), "lists/b.lst", "0\t1\t-2.5\té.png");
    let list = ImageListDataset::open(folder.path().join("lists/b.lst"))?;
    assert!(list.is_damaged(0));
    assert_eq!(list.root(folder.path()).get(0)?.1.to_vec::<f32>()?, [1.0, -2.5]);
    Ok(())
}

#[test]
fn a_bad_line_or_class_is_named() {
    let folder = tempfile::tempdir().unwrap();
    put(folder.path(), "a-classes.txt", "\u{FEFF}cat\r\n\r\ndog\r\n");
    for (line, fault) in [
        ("1\ta.png", "an id, one or more labels"),
        ("id\tlabel\tpath", "\"id\""),
        ("1\t0,5\ta.png", "\"0,5\""),
        ("1\t-1\ta.png", "whole number"),
        ("1\t0.5\ta.png", "whole number"),
        ("1\tnan\ta.png", "NaN"),
        ("1\t2\ta.png", "2 classes"),
    ] {
        put(folder.path(), "a.lst", format!("0\t1\ta.png\n\n{line}"));
        let labels = ImageListDataset::open(folder.path().join("a.lst")).and_then(|list| list.labels());
        assert_fails(labels, &["a.lst", "line 3", fault]);
    }
}
