//! Runs other programs and threads, and finds their files.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// The workspace's folder.
pub fn root() -> Result<&'static Path> {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no parent folder")
}

pub fn execute(command: &mut Command) -> Result<()> {
    let settings = command.get_envs().filter_map(|(name, value)| Some(format!("{}={:?}", name.display(), value?)));
    let words = [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.display().to_string());
    let line = settings.chain(words).collect::<Vec<_>>().join(" ");
    println!("\n$ {line}");
    let status = command.status().with_context(|| format!("`{line}` does not start"))?;
    ensure!(status.success(), "`{line}` failed: {status}");
    Ok(())
}

pub fn cargo(words: &str) -> Result<()> {
    execute(&mut cargo_command(words)?)
}

pub fn cargo_command(words: &str) -> Result<Command> {
    in_workspace(Command::new(env!("CARGO")), words)
}

pub fn nightly_cargo(words: &str) -> Result<Command> {
    in_workspace(Command::new("rustup"), &format!("run nightly cargo {words}"))
}

/// `cargo run` sets some variables for xtask. Build scripts watch them, so passing them on would rebuild their crates.
pub fn without_own_package(mut cargo: Command) -> Command {
    let describes_xtask = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(describes_xtask)) {
        cargo.env_remove(name);
    }
    cargo
}

/// `cargo run` puts the build's folders on the library path, where MXNet would take our `libmxnet` for its own.
pub fn with_real_mxnet(mut command: Command) -> Result<Command> {
    let (paths, target) = (std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default(), target_folder()?);
    let others = std::env::split_paths(&paths).filter(|path| !path.starts_with(&target));
    command.env("LD_LIBRARY_PATH", std::env::join_paths(others)?);
    Ok(command)
}

fn in_workspace(cargo: Command, words: &str) -> Result<Command> {
    let mut cargo = without_own_package(cargo);
    cargo.args(words.split(' ')).current_dir(root()?).env("RUSTDOCFLAGS", "-D warnings");
    Ok(cargo)
}

/// Builds the optimised `mxrs` command, and returns its path.
pub fn build_mxrs() -> Result<PathBuf> {
    // With the workspace's features, it shares the kernels that have been compiled for xtask.
    cargo("build --locked --release --workspace --bin mxrs")?;
    Ok(std::env::current_exe()?.with_file_name("mxrs"))
}

/// Where the build's products are.
pub fn target_folder() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.ancestors().nth(2).context("xtask is in no target folder")?.into())
}

/// An empty folder of this name among the build's products.
pub fn fresh_folder(name: &str) -> Result<PathBuf> {
    let folder = target_folder()?.join(name);
    if folder.exists() {
        std::fs::remove_dir_all(&folder)?;
    }
    std::fs::create_dir(&folder)?;
    Ok(folder)
}

/// The files of a folder that have this ending, in order.
pub fn files_in(folder: &Path, ending: &str) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let mut files = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|own| own == ending));
    files.sort();
    Ok(files)
}

/// What a thread gave. Its panic goes on here.
pub fn joined<T>(thread: std::thread::ScopedJoinHandle<'_, T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
