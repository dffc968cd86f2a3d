//! Keeps compiled kernels and chosen algorithms on disk. A file that is missing or damaged is simply made again.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use mxrs_storage::folders;
use sha2::{Digest, Sha256};

const DIGEST_BYTES: usize = 32;
const MOST_FILES: usize = 4096;
const MOST_BYTES: u64 = 256 << 20;

fn path_of(key: &str) -> Option<PathBuf> {
    let name: String = Sha256::digest(key).iter().map(|byte| format!("{byte:02x}")).collect();
    Some(folders::cache()?.join("gpu").join(name))
}

/// What was kept under `key`.
pub(super) fn recall(key: &str) -> Option<Vec<u8>> {
    let path = path_of(key)?;
    let mut value = fs::read(&path).ok()?;
    let _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
    let digest = value.split_off(value.len().checked_sub(DIGEST_BYTES)?);
    (Sha256::digest(&value)[..] == digest).then_some(value)
}

/// A folder that cannot be written only costs time.
pub(super) fn keep(key: &str, value: &[u8]) {
    let write = || {
        let path = path_of(key)?;
        fs::create_dir_all(path.parent()?).ok()?;
        let mut file = mxrs_storage::file::Staged::create(&path).ok()?;
        file.write_all(&[value, &Sha256::digest(value)].concat()).ok()?;
        file.commit().ok()?;
        trim(path.parent()?, MOST_FILES, MOST_BYTES)
    };
    write();
}

/// Deletes the entries that have been unused longest, until the rest are within both bounds.
fn trim(folder: &Path, most_files: usize, most_bytes: u64) -> Option<()> {
    let is_entry = |name: &[u8]| name.len() == 2 * DIGEST_BYTES && name.iter().all(u8::is_ascii_hexdigit);
    let files = fs::read_dir(folder).ok()?.flatten().filter(|file| is_entry(file.file_name().as_encoded_bytes()));
    let describe = |file: fs::DirEntry| {
        let metadata = file.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len(), file.path()))
    };
    let (mut entries, mut bytes) = (files.filter_map(describe).collect::<Vec<_>>(), 0);
    entries.sort();
    for (newer, (_, len, path)) in entries.into_iter().rev().enumerate() {
        bytes += len;
        if newer >= most_files || bytes > most_bytes {
            let _ = fs::remove_file(path);
        }
    }
    Some(())
}

#[test]
fn the_entries_that_were_used_last_stay_and_so_do_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let names = ["a".repeat(64), "notes.txt".into(), "b".repeat(64), "c".repeat(64), "d".repeat(64)];
    for (name, seconds) in names.iter().zip([9, 1, 2, 3, 4]) {
        let mut file = File::create(folder.path().join(name)).unwrap();
        file.write_all(&[0; 10]).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds)).unwrap();
    }
    let left = |files, bytes| {
        trim(folder.path(), files, bytes).map(|()| names.clone().map(|name| folder.path().join(name).exists()))
    };
    assert_eq!(left(3, 100), Some([true, true, false, true, true]));
    assert_eq!(left(3, 25), Some([true, true, false, false, true]));
}
