//! Writes for people and for scripts. Users' text stays text: nothing in it can move a cursor or reorder a line.

use std::{
    fmt::{Display, Write as _},
    io::{self, IsTerminal as _, Write as _},
};

use anyhow::{Context as _, Result};
use comfy_table::{CellAlignment, presets};
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::model::{Timestamp, is_unsafe, roughly};
pub use crate::model::{optional, printable};

/// Whatever read the output has had enough, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct Closed;

pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        written => written.context("cannot write the output"),
    }
}

/// A result, on standard output. Each line is escaped.
pub fn say(text: impl Display) -> Result<()> {
    write(text.to_string().split('\n').map(|line| printable(line) + "\n").collect::<String>().as_bytes())
}

/// A remark, on standard error.
pub fn tell(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// Like [`printable`], but lines and tabs stay.
pub fn printable_block(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t") + "\n";
    text.lines().map(line).collect()
}

/// The start of `text`, for a table's cell.
pub fn brief(text: &str, characters: usize) -> String {
    let words: String =
        text.split_ascii_whitespace().flat_map(|word| word.chars().chain([' '])).take(characters + 2).collect();
    match words.trim_end().char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &words[..end]),
        None => words.trim_end().into(),
    }
}

/// JSON leaves some control and direction characters as they are. They occur only in strings, where `\u` means the same.
pub fn safe_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len() + 1);
    for c in json.chars() {
        let _ = if c != '\n' && is_unsafe(c) { write!(safe, "\\u{:04x}", u32::from(c)) } else { safe.write_char(c) };
    }
    safe + "\n"
}

pub fn json(value: &impl Serialize) -> Result<()> {
    write(safe_json(&serde_json::to_string_pretty(value)?).as_bytes())
}

/// A heading that starts with `>` is of a column of numbers. A column with nothing in it is left out.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let shown: Vec<_> = (0..N).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect();
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_header(shown.iter().map(|column| headings[*column].trim_start_matches('>')));
    for row in &rows {
        table.add_row(shown.iter().map(|column| printable(&row[*column])));
    }
    for (column, index) in table.column_iter_mut().zip(shown) {
        column.set_padding((0, 2));
        if headings[index].starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

pub fn number(count: impl TryInto<u64>) -> String {
    HumanCount(count.try_into().unwrap_or(0)).to_string()
}

pub fn messages(count: u64) -> String {
    format!("{} message{}", number(count), if count == 1 { "" } else { "s" })
}

/// `5m ago` or `in 30s`.
pub fn relative(time: Timestamp) -> String {
    let now = Timestamp::now();
    if time > now { format!("in {}", roughly(time.since(now))) } else { format!("{} ago", roughly(now.since(time))) }
}

/// To the second, in a form that `--since` takes.
pub fn moment(time: Timestamp) -> String {
    time.to_utc().to_rfc3339_opts(chrono::SecondsFormat::Secs, true)
}

/// In this machine's time zone, as people give the time of a retry.
pub fn local_time(time: Timestamp) -> String {
    time.to_utc().with_timezone(&chrono::Local).format("%a %Y-%m-%d %H:%M:%S %:z").to_string()
}

/// For a command that someone may paste into a shell.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.,:/@+".contains(c);
    if text.contains(is_unsafe) {
        let escape = |c: char| if is_plain(c) { c.into() } else { format!("\\U{:08x}", u32::from(c)) };
        format!("$'{}'", text.chars().map(escape).collect::<String>())
    } else if !text.is_empty() && text.chars().all(is_plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Drawn only on a terminal, and cleared when dropped.
pub fn progress(label: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} [{bar:40}] {human_pos}/{human_len}");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
    ProgressBar::new(total).with_style(style).with_message(label).with_finish(ProgressFinish::AndClear)
}

pub fn can_ask() -> bool {
    io::stdin().is_terminal()
}

/// Fails unless the answer is yes.
pub fn confirm(question: &str) -> Result<()> {
    let _ = write!(io::stderr(), "{} [y/N] ", printable(question));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context("cannot read the answer")?;
    anyhow::ensure!(["y", "yes"].contains(&&*answer.trim().to_lowercase()), "not confirmed; nothing was changed");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\u{1b}[2J\u{9b}31m\r\u{7}\u{7f}\u{202e}\u{2066}\0\n\té✓";

    #[test]
    fn control_and_direction_characters_are_spelt_out() {
        assert_eq!(printable(HOSTILE), r"a\u{1b}[2J\u{9b}31m\r\u{7}\u{7f}\u{202e}\u{2066}\u{0}\n\té✓");
        assert_eq!(printable_block("a\r\n\tb\u{1b}\rc"), "a\n\tb\\u{1b}\\rc\n");
    }

    #[test]
    fn safe_json_reads_back_as_the_same_value() {
        let json = safe_json(&serde_json::to_string_pretty(&[HOSTILE]).unwrap());
        assert!(!json.chars().any(|c| c != '\n' && is_unsafe(c)), "{json:?}");
        assert_eq!(serde_json::from_str::<[String; 1]>(&json).unwrap(), [HOSTILE]);
    }

    #[test]
    fn a_shell_reads_a_word_back_as_the_same_text() {
        for text in ["plain-1", "", "it's $(a) `b` \"c\" \\ * é", "a\n'b\u{1b}[2J"] {
            let script = format!("printf %s {}", shell_word(text));
            let output = std::process::Command::new("bash").args(["-c", &script]).output().unwrap();
            assert_eq!(output.stdout, text.as_bytes(), "{script}");
        }
    }

    #[test]
    fn a_brief_text_is_cut_only_when_it_is_too_long() {
        assert_eq!(brief("é é\n  é", 5), "é é é");
        assert_eq!(brief("é é é é", 5), "é é é…");
        assert_eq!(brief("éééééé", 5), "ééééé…");
    }
}
