//! Writes, for each family of operators, the lines that export and register its files. A new file then needs only
//! its `mod` line.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src/op");
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    for family in fs::read_dir("src/op")? {
        let folder = family?.path();
        if let Some(name) = folder.file_name().filter(|_| folder.is_dir()) {
            fs::write(Path::new(&out).join(name).with_extension("rs"), lines_for(&folder)?)?;
        }
    }
    Ok(())
}

fn lines_for(family: &Path) -> io::Result<String> {
    let (mut exports, mut calls) = (String::new(), String::new());
    for line in fs::read_to_string(family.join("mod.rs"))?.lines() {
        let Some(file) = line.strip_prefix("mod ").and_then(|rest| rest.strip_suffix(';')) else { continue };
        if fs::read_to_string(family.join(file).with_extension("rs"))?.contains("pub(super) fn register(") {
            exports += &format!("#[allow(unused_imports)]\npub use {file}::*;\n");
            calls += &format!("    {file}::register(registry);\n");
        }
    }
    Ok(format!("{exports}\npub(super) fn register(registry: &mut crate::registry::Registry) {{\n{calls}}}\n"))
}
