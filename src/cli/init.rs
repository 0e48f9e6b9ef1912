//! `siding init`: a starting configuration that passes `siding check` as it stands. It replaces nothing.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write as _},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, bail};

use super::{Usage, config_files, from_maximo, output::say};
use crate::node;

const PLAIN: &str = include_str!("starters/plain.toml");
const MAXIMO: &str = include_str!("starters/maximo.toml");

pub fn run(files: &[PathBuf], maximo: bool, from_maximo: Option<&Path>) -> Result<()> {
    let [path] = &config_files(files)[..] else {
        return Err(Usage("init writes one file; give --config once".into()).into());
    };
    let converted = from_maximo.map(from_maximo::convert).transpose()?;
    let starter = if maximo { MAXIMO } else { PLAIN };
    let cannot_write = || format!("cannot write {}", path.display());
    let mut file = match File::create_new(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists, and is left as it is; to write another file: siding init --config FILE", path.display())
        }
        created => created.with_context(cannot_write)?,
    };
    // Half a file would stand in the way of a second attempt.
    let written = file.write_all(converted.as_ref().map_or(starter, |converted| &converted.toml).as_bytes());
    written.inspect_err(|_| drop(fs::remove_file(path))).with_context(cannot_write)?;

    if let Some(converted) = converted {
        say(format!("Wrote {}, with every queue inactive.\n{}", path.display(), converted.summary))?;
        return Ok(node::load(std::slice::from_ref(path)).map(drop)?);
    }
    let steps = match maximo {
        true => {
            "  siding check --connect   # tries the brokers and the topics\n  \
                 siding serve             # delivers nothing until you make a queue active"
        }
        false => {
            "  siding topics create     # makes the topic, if it is missing\n  \
                  siding check --connect   # tries the brokers and the topic\n  \
                  siding serve"
        }
    };
    let flag = if files.is_empty() { "" } else { ", with the same --config" };
    say(format!("Wrote {}. Put your brokers and topics in it, and then{flag}:\n\n{steps}", path.display()))
}
