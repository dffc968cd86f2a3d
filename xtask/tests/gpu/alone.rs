//! Runs a test's body in a process of its own, for what happens only once in each or depends on its environment.

use std::process::Command;

use mxrs_ops::Result;

const CHILD: &str = "GPU_TEST_CASE";
const MARK: &str = "the outcome is: ";

/// Starts the running test again with `command`'s environment, and gives the outcome of its `body` there. A test may do
/// so for several cases, each with a name of its own. In the new process, the other cases give `None`.
pub fn alone(case: &str, prepare: impl FnOnce(&mut Command), body: impl FnOnce() -> Result<String>) -> Option<String> {
    if let Ok(own) = std::env::var(CHILD) {
        if own == case {
            println!("{MARK}{}", body().unwrap_or_else(|error| format!("error: {error}")));
        }
        return None;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap(), "--ignored", "--nocapture"]);
    prepare(&mut command);
    let output = command.env(CHILD, case).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    let outcome = said.lines().find_map(|line| Some(line.split_once(MARK)?.1)).filter(|_| output.status.success());
    Some(outcome.unwrap_or_else(|| panic!("{case}: {}: {said}", output.status)).into())
}
