//! Running a program to its end, and reading what it said.

use std::{
    fs::File,
    io::{Read, Seek, Write},
    process::{Child, Command},
};

use serde_json::Value;

use super::{PATIENCE, within};

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let stdout = self.succeeds().stdout;
        serde_json::from_str(&stdout).unwrap_or_else(|error| panic!("not JSON ({error}): {stdout}"))
    }
}

/// The built binary, or the one that `SIDING_BINARY` names, with none of the developer's own settings.
pub fn binary() -> Command {
    let mut command = Command::new(std::env::var_os("SIDING_BINARY").unwrap_or(env!("CARGO_BIN_EXE_siding").into()));
    command.env_clear().envs(["PATH", "TMPDIR"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    command
}

/// A child that does not outlive its test.
pub struct Reaped(pub Child);

impl Drop for Reaped {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Files stand in for pipes, which would fill up, or stay open in a daemon that the program leaves behind.
#[track_caller]
pub fn run(command: &mut Command, input: &[u8]) -> Output {
    let [mut stdin, stdout, stderr] = [(); 3].map(|()| tempfile::tempfile().unwrap());
    stdin.write_all(input).and_then(|()| stdin.rewind()).unwrap();
    let read = |mut file: &File| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    command.stdin(stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
    let mut child = Reaped(command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")));
    let status =
        within(PATIENCE * 2, &format!("{command:?} to end"), || child.0.try_wait().unwrap().ok_or_else(String::new));
    Output { code: status.code(), stdout: read(&stdout), stderr: read(&stderr) }
}
