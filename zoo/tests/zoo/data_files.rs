//! The commands on data files that are wrong, left halfway, or too large for the memory.

use std::fs;

use image::{Rgb, RgbImage};

use crate::folder::{Folder, assert_has};

const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n";

fn with_classes() -> Folder {
    let folder = Folder::new();
    for class in ["a", "b"] {
        fs::create_dir_all(folder.path(&format!("photos/{class}"))).unwrap();
        folder.write(&format!("photos/{class}/1.png"), folder.read("green.png"));
    }
    folder
}

#[test]
fn records_that_a_killed_pack_left_are_told_however_they_are_named() {
    let folder = with_classes();
    fs::create_dir(folder.path("set")).unwrap();
    for part in ["val", "train"] {
        folder.mxrs("pack photos set/train", 0);
        folder.mxrs("pack photos set/val", 0);
        let [whole, aside] = [".rec", ".rec.mxrs-previous"].map(|ending| folder.path(&format!("set/{part}{ending}")));
        fs::rename(whole, aside).unwrap();
        for data in ["set/train.rec", "set/train.idx", "set/train", "set"] {
            let said = folder.mxrs(&format!("train tiny --data {data} --out run"), 1).stderr;
            assert_has(&said, &[&format!("{part}.rec"), "interrupted"]);
        }
    }
}

#[test]
fn a_pointer_is_told_wherever_it_is_given() {
    let folder = with_classes();
    ["a.tar", "a.lst", "a.txt", "photos/a/1.png"].iter().for_each(|name| folder.write(name, POINTER));
    for command in ["train tiny --out run --data a.tar", "pack a.lst out", "pack photos out"] {
        assert_has(&folder.mxrs(command, 1).stderr, &["Git LFS pointer"]);
    }
    // Its three lines would do for the names of the three classes.
    let said = folder.mxrs("predict tiny green.png --size 4 --mean 0 --std 1 --labels a.txt", 1).stderr;
    assert_has(&said, &["a.txt", "Git LFS pointer"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_photo_that_the_memory_cannot_hold_is_an_error_and_no_damage() {
    const STEP_KIB: usize = 3 << 10;
    let folder = with_classes();
    let pack = |list: &str, kib: usize| {
        let mut shell = std::process::Command::new("sh");
        let line =
            format!("ulimit -c 0; ulimit -v {kib}; exec \"$0\" pack {list} out{kib}{list} --threads 1 --skip-damaged");
        // Each further arena would take 64 MiB of addresses, or not, by chance.
        shell.args(["-c", &line, env!("CARGO_BIN_EXE_mxrs")]).env("MXRS_THREADS", "1").env("MALLOC_ARENA_MAX", "1");
        shell.current_dir(folder.path("")).output().unwrap()
    };
    folder.write("small.lst", "0\t0\tgreen.png\n");
    let limits = |from: usize| (from..1 << 20).step_by(STEP_KIB);
    let least = limits(STEP_KIB).find(|&kib| pack("small.lst", kib).status.success()).unwrap();
    let photo = RgbImage::from_fn(1600, 1200, |x, y| Rgb([(x / 200) as u8, (y / 200) as u8, 9]));
    for format in ["jpg", "png", "webp", "bmp", "gif", "tiff", "ppm"] {
        photo.save(folder.path(&format!("large.{format}"))).unwrap();
        let list = format!("{format}.lst");
        folder.write(&list, format!("0\t0\tlarge.{format}\n"));
        let is_enough = |&kib: &usize| {
            let output = pack(&list, kib);
            let (code, said) = (output.status.code(), String::from_utf8_lossy(&output.stderr));
            let is_refused = code == Some(1) && said.contains("bytes were asked for");
            assert!(is_refused || code == Some(0) && said.contains("0 skipped"), "{format} in {kib} KiB: {said}");
            !is_refused
        };
        assert!(limits(least).find(is_enough).is_some_and(|kib| kib > least), "{format}");
    }
}
