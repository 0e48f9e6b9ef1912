//! `siding hash-password`. The password is never an argument, which other users and the shell's history would see.

use std::{
    io::{IsTerminal as _, Read as _, stdin},
    process::{Command, ExitCode, Stdio},
};

use anyhow::{Context as _, Result, ensure};

use super::{Usage, output};
use crate::{
    auth::{PASSWORD_LIMIT, hash_password},
    model::without_utf8_mark,
};

const SHORTEST: usize = 8;

pub fn run() -> Result<ExitCode> {
    let password = if stdin().is_terminal() {
        let password = ask("Password: ")?;
        ensure!(password == ask("Again: ")?, Usage("the two passwords differ; nothing was hashed".into()));
        password
    } else {
        let mut piped = Vec::new();
        stdin()
            .take(PASSWORD_LIMIT as u64 + "\u{feff}\r\n".len() as u64 + 1)
            .read_to_end(&mut piped)
            .context("cannot read the password")?;
        piped
    };
    let fits = |text: &&str| {
        text.chars().count() >= SHORTEST && text.len() <= PASSWORD_LIMIT && !text.contains(char::is_control)
    };
    let password = str::from_utf8(without_utf8_mark(&password)).ok();
    let password = password.map(|text| text.trim_end_matches(['\r', '\n'])).filter(fits);
    let rule = format!(
        "a password is one line of UTF-8, with at least {SHORTEST} characters and at most {PASSWORD_LIMIT} bytes"
    );
    output::write(format!("{}\n", hash_password(password.ok_or(Usage(rule))?)?).as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

/// Through the shell, whose trap gives the terminal its echo back even after Ctrl-C.
fn ask(prompt: &str) -> Result<Vec<u8>> {
    let script = r#"trap 'stty echo; echo >&2' EXIT; trap 'exit 1' INT
        stty -echo && printf %s "$0" >&2 && IFS= read -r line && printf %s "$line""#;
    let asked =
        Command::new("sh").args(["-c", script, prompt]).stdin(Stdio::inherit()).stderr(Stdio::inherit()).output();
    let asked = asked.ok().filter(|asked| asked.status.success());
    Ok(asked.context("no password was read; type one, or pipe it in")?.stdout)
}
