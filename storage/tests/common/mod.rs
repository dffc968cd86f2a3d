#![allow(dead_code, reason = "each test binary uses a part of this")]

use std::fs;
use std::path::{Path, PathBuf};

use mxrs_storage::{Error, HostArray, Result, Spec, file};
use proptest::test_runner::{Config, RngSeed};

pub const ENDINGS: [&str; 4] = ["params", "npy", "npz", "safetensors"];

pub type Arrays = Vec<(String, HostArray)>;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0x112), failure_persistence: None, ..Config::default() }
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn load_bytes(bytes: &[u8]) -> Result<Arrays> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file::load(&file)
}

pub fn saved_bytes(ending: &str, arrays: &[(String, HostArray)]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("arrays").with_extension(ending);
    file::save(&path, arrays.iter().map(|(name, array)| (name.as_str(), array.view()))).unwrap();
    fs::read(path).unwrap()
}

pub fn contents(arrays: &[(String, HostArray)]) -> Vec<(&str, &Spec, &[u8])> {
    arrays.iter().map(|(name, array)| (name.as_str(), array.spec(), array.view().bytes())).collect()
}

pub fn names(arrays: &[(String, HostArray)]) -> Vec<&str> {
    arrays.iter().map(|(name, _)| name.as_str()).collect()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    match result {
        Err(Error::File { reason, .. }) => assert!(reason.contains(words), "{reason:?} lacks {words:?}"),
        other => panic!("expected a file error with {words:?}, got {other:?}"),
    }
}

/// Builds a `.params` file field by field.
pub struct Params(pub Vec<u8>);

impl Params {
    pub const V1: i32 = 0xF993_FAC8u32.cast_signed();
    pub const V2: i32 = Self::V1 + 1;
    pub const V3: i32 = Self::V1 + 2;

    pub fn of(count: i64) -> Self {
        Self(Vec::new()).longs(&[0x112, 0, count])
    }

    pub fn ints(self, values: &[i32]) -> Self {
        self.raw(bytemuck::cast_slice(values))
    }

    pub fn longs(self, values: &[i64]) -> Self {
        self.raw(bytemuck::cast_slice(values))
    }

    pub fn floats(self, values: &[f32]) -> Self {
        self.raw(bytemuck::cast_slice(values))
    }

    pub fn shape(self, lengths: &[i64]) -> Self {
        self.ints(&[lengths.len() as i32]).longs(lengths)
    }

    pub fn on_cpu(self, dtype_code: i32) -> Self {
        self.ints(&[1, 0, dtype_code])
    }

    pub fn raw(mut self, bytes: &[u8]) -> Self {
        self.0.extend(bytes);
        self
    }

    pub fn load_named(self, names: &[&str]) -> Result<Arrays> {
        let start = self.longs(&[names.len() as i64]);
        load_bytes(&names.iter().fold(start, |file, name| file.longs(&[name.len() as i64]).raw(name.as_bytes())).0)
    }

    pub fn load(self) -> Result<Arrays> {
        self.load_named(&[])
    }
}

pub fn npy(dictionary: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(dictionary.len() as u16).to_le_bytes()[..], dictionary.as_bytes(), data].concat()
}

pub fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}
