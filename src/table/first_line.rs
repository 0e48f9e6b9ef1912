//! The first line of a Maximo flat file: `SYSTEM,INTERFACE,ACTION,LANGUAGE`.

use super::rows::trimmed;

/// Those that spreadsheet programs write, and that are looked for unless `separator` is set.
pub const SEPARATORS: [u8; 4] = *b",;\t|";
const ACTIONS: [&str; 5] = ["Add", "AddChange", "Change", "Delete", "Replace"];

#[derive(Debug, PartialEq, Eq)]
pub struct FirstLine {
    pub system: String,
    pub interface: String,
    pub action: Option<&'static str>,
    pub language: Option<String>,
}

/// As Maximo spells it.
pub fn action(text: &str) -> Result<Option<&'static str>, String> {
    match ACTIONS.into_iter().find(|action| action.eq_ignore_ascii_case(text)) {
        None if !text.is_empty() => Err(format!("{text:?} is not one of the actions {}", ACTIONS.join(", "))),
        action => Ok(action),
    }
}

impl FirstLine {
    /// `None` for what can only be a title. A spreadsheet may have padded the line, or quoted it whole.
    pub fn parse(text: &str, separator: Option<u8>) -> Option<Result<Self, String>> {
        let is_separator = |c: char| SEPARATORS.iter().chain(&separator).any(|it| char::from(*it) == c);
        let mut cells = Vec::from_iter(text.split(is_separator).map(|it| trimmed(trimmed(it).trim_matches('"'))));
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if cells.len() < 2 || cells.iter().any(|cell| cell.contains(char::is_whitespace)) {
            return None;
        } else if cells.len() > 4 {
            return Some(Err("it has more than four cells".into()));
        } else if cells[..2].contains(&"") {
            return Some(Err("it names no system or no interface".into()));
        }
        Some(action(cells.get(2).unwrap_or(&"")).map(|action| Self {
            system: cells[0].into(),
            interface: cells[1].into(),
            action,
            language: cells.get(3).map(|language| (*language).into()),
        }))
    }

    /// Only what reads back the same is written.
    pub fn text(&self, separator: u8) -> Result<String, String> {
        let Self { system, interface, action, language } = self;
        let cells = [&**system, &**interface, action.unwrap_or_default(), language.as_deref().unwrap_or_default()];
        let text = cells.join(&char::from(separator).to_string());
        match Self::parse(&text, Some(separator)) {
            Some(Ok(read)) if read == *self => Ok(text),
            _ => Err("its system, interface or language has a space, a quote or a separator in it".into()),
        }
    }
}
