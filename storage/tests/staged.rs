//! Saving never harms an older file.

mod common;

use std::fs;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};

use common::assert_refused;
use mxrs_storage::HostArray;
use mxrs_storage::file::{self, Staged};
use tempfile::TempDir;

fn old_file(name: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    fs::write(&path, "old").unwrap();
    (folder, path)
}

fn staged_new(path: &Path) -> Staged {
    let mut staged = Staged::create(path).unwrap();
    staged.write_all(b"new").unwrap();
    staged
}

#[track_caller]
fn assert_alone(path: &Path, text: &str) {
    assert_eq!(fs::read_to_string(path).unwrap(), text);
    assert_eq!(fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);
}

#[test]
fn the_target_changes_only_at_the_commit() {
    let (_folder, path) = old_file("a");
    let mut staged = staged_new(&path);
    staged.rewind().unwrap();
    staged.write_all(b"f").unwrap();
    staged.flush().unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"old");
    staged.commit().unwrap();
    assert_alone(&path, "few");
}

#[test]
fn dropping_leaves_no_trace() {
    let (_folder, path) = old_file("a");
    drop(staged_new(&path));
    drop(staged_new(&path.with_file_name("b")));
    assert_alone(&path, "old");
}

#[test]
fn commit_all_replaces_every_target() {
    let ((_first_folder, first), (_second_folder, second)) = (old_file("a"), old_file("b"));
    file::commit_all(vec![staged_new(&first), staged_new(&second)]).unwrap();
    assert_alone(&first, "new");
    assert_alone(&second, "new");
}

#[test]
fn a_failed_save_leaves_the_old_file_whole() {
    let array = HostArray::from_slice(&[1u8], [1]).unwrap();
    let long_name = "n".repeat(4097);
    for (file_name, names, words) in [
        ("a.npy", &["a", "b"][..], "holds one array, not 2"),
        ("a.npy", &[], "holds one array, not 0"),
        ("a.params", &["a", "a"], "two arrays are named \"a\""),
        ("a.npz", &[&long_name], "the length of a name"),
        ("a.safetensors", &["__metadata__"], "reserves the name"),
    ] {
        let (_folder, path) = old_file(file_name);
        assert_refused(file::save(&path, names.iter().map(|&name| (name, array.view()))), words);
        assert_alone(&path, "old");
    }
}

#[test]
fn an_impossible_target_is_named() {
    let folder = tempfile::tempdir().unwrap();
    assert_refused(Staged::create(folder.path()), "is a directory");
    let path = folder.path().join("missing/a.params");
    let expected = format!("{}: the file cannot be written: its directory does not exist", path.display());
    assert_eq!(Staged::create(&path).unwrap_err().to_string(), expected);
}

#[test]
fn a_write_protected_file_is_neither_replaced_nor_removed() {
    let (_folder, path) = old_file("a");
    let mut permissions = fs::metadata(&path).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&path, permissions).unwrap();
    assert_refused(Staged::create(&path), "write-protected");
    let other = staged_new(&path.with_file_name("b"));
    assert_refused(file::commit_in_place_of(vec![other], vec![path.clone()]), "write-protected");
    assert_alone(&path, "old");
}

#[test]
fn a_save_clears_what_a_killed_process_left_and_spares_a_live_writer() {
    let (folder, path) = old_file("a");
    let (live, claim) = (staged_new(&path), file::Claim::take(&path).unwrap());
    for name in [".mxrs-AbC123.tmp", ".mxrs-b.lock", ".mxrs-notes"] {
        fs::write(folder.path().join(name), "left").unwrap();
    }
    staged_new(&path.with_file_name("b")).commit().unwrap();
    assert!(claim.is_some() && file::Claim::take(&path).unwrap().is_none());
    live.commit().unwrap();
    drop(claim);
    assert!(file::Claim::take(&path).unwrap().is_some());
    assert_eq!(contents(folder.path()), [".mxrs-notes=left", "a=new", "b=new"]);
}

#[test]
fn a_staged_file_knows_whether_it_changes_its_target() {
    for (text, is_same) in [("old", true), ("olD", false), ("older", false), ("", false)] {
        let (_folder, path) = old_file("a");
        let mut staged = Staged::create(&path).unwrap();
        staged.write_all(text.as_bytes()).unwrap();
        assert_eq!(staged.changes_nothing().unwrap(), is_same);
        staged.write_all(b"!").unwrap();
        staged.commit().unwrap();
        assert_alone(&path, &format!("{text}!"));
    }
}

#[cfg(unix)]
mod unix {
    use std::fs::{File, Permissions};
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};
    use std::process::Command;
    use std::thread;

    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    fn pipe(name: &str) -> (TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        (folder, path)
    }

    #[test]
    fn permissions_come_from_the_old_file_or_the_umask() {
        let (_folder, old) = old_file("a");
        let new = old.with_file_name("b");
        staged_new(&new).commit().unwrap();
        assert_eq!(mode(&new), mode(&old));

        fs::set_permissions(&old, Permissions::from_mode(0o660)).unwrap();
        staged_new(&old).commit().unwrap();
        assert_eq!(mode(&old), 0o660);
    }

    #[test]
    fn a_symlink_is_written_through_even_if_it_dangles() {
        let (folder, _) = old_file("present");
        for target in ["present", "absent"] {
            let link = folder.path().join(format!("link to {target}"));
            symlink(target, &link).unwrap();
            staged_new(&link).commit().unwrap();
            assert!(link.is_symlink());
            assert_eq!(fs::read(folder.path().join(target)).unwrap(), b"new");
        }
    }

    #[test]
    fn a_pipe_is_written_directly_in_every_format() {
        let arrays = file::load(common::fixture("plain.npy")).unwrap();
        for ending in common::ENDINGS {
            let (_folder, path) = pipe(&format!("a.{ending}"));
            let received = thread::scope(|scope| {
                let reader = scope.spawn(|| fs::read(&path).unwrap());
                file::save(&path, [("0", arrays[0].1.view())]).unwrap();
                reader.join().unwrap()
            });
            assert_eq!(received, common::saved_bytes(ending, &arrays));
            assert!(fs::metadata(&path).unwrap().file_type().is_fifo());
            assert_refused(file::load(&path), "not a regular file");
        }
    }

    #[test]
    fn a_write_that_fails_midway_fails_the_save() {
        let larger_than_a_pipe = HostArray::from_slice(&vec![0u8; 4 << 20], [4 << 20]).unwrap();
        for ending in common::ENDINGS {
            let (_folder, path) = pipe(&format!("a.{ending}"));
            thread::scope(|scope| {
                scope.spawn(|| drop(File::open(&path)));
                assert_refused(file::save(&path, [("a", larger_than_a_pipe.view())]), "cannot be written");
            });
        }
    }

    #[test]
    fn commit_all_renames_nothing_if_one_file_failed() {
        let ((_folder, path), (_pipe_folder, pipe)) = (old_file("a"), pipe("b"));
        let mut broken = thread::scope(|scope| {
            scope.spawn(|| drop(File::open(&pipe)));
            Staged::create(&pipe).unwrap()
        });
        let error = broken.write_all(&vec![0; 4 << 20]).unwrap_err();
        assert!(error.to_string().starts_with(pipe.to_str().unwrap()), "{error}");
        assert_refused(file::commit_all(vec![staged_new(&path), broken]), "an earlier write failed");
        assert_alone(&path, "old");
    }
}

/// Replaces `weights` and then the key, `graph`, and stops after so many of the two have arrived.
fn replacing(folder: &Path, arrivals: usize) -> file::Replacement {
    let [graph, weights, new] = ["graph", "weights", "new"].map(|name| folder.join(name));
    let mut replacement = file::Replacement::begin([graph.clone(), weights.clone()]).unwrap();
    for target in [weights, graph].iter().take(arrivals) {
        fs::write(&new, "new").unwrap();
        replacement.place(&new, target).unwrap();
    }
    replacement
}

/// Each file as `name=text`.
fn contents(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut all: Vec<_> =
        entries.map(|it| format!("{}={}", it.file_name().display(), fs::read_to_string(it.path()).unwrap())).collect();
    all.sort();
    all
}

#[test]
fn a_replacement_that_fails_is_undone() {
    for arrivals in 0..=2 {
        let (folder, graph) = old_file("graph");
        fs::write(graph.with_file_name("weights"), "old").unwrap();
        drop(replacing(folder.path(), arrivals));
        assert_eq!(contents(folder.path()), ["graph=old", "weights=old"]);
    }
}

#[test]
fn a_replacement_that_is_killed_again_and_again_keeps_the_old_files_and_is_noticed() {
    let (folder, graph) = old_file("graph");
    fs::write(graph.with_file_name("weights"), "old").unwrap();
    for arrivals in [0, 1, 1, 0] {
        std::mem::forget(replacing(folder.path(), arrivals));
        assert_refused(file::identify(&graph), "a save was interrupted");
        assert_eq!(contents(folder.path())[..2], ["graph.mxrs-previous=old", "weights.mxrs-previous=old"]);
    }
    replacing(folder.path(), 2).finish();
    assert_eq!(contents(folder.path()), ["graph=new", "weights=new"]);
}
