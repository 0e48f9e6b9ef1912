//! The manual's links lead somewhere, and its lists are complete. `src/config/tests/manual.rs` checks its TOML.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::support::*;

fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

fn docs() -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension() == Some("md".as_ref()))
}

/// The lines outside blocks of code.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2).flat_map(str::lines)
}

/// What GitHub makes of each heading.
fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    prose(page).filter(|line| line.starts_with('#')).map(anchor).collect()
}

fn broken_links(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let links = prose(&text).flat_map(|line| line.split("](").skip(1)).filter_map(|rest| rest.split([')', ' ']).next());
    let resolves = |link: &str| {
        let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
        let target = if file.is_empty() { page.to_owned() } else { page.parent().unwrap().join(file) };
        let has_anchor = |text: String| anchors(&text).iter().any(|known| known == anchor);
        if anchor.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_anchor) }
    };
    links.filter(|link| !link.contains(':') && !resolves(link)).map(String::from).collect()
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading_that_exist() {
    let pages = docs().chain([repository("README.md")]);
    let broken: Vec<_> = pages.map(|page| (broken_links(&page), page)).filter(|(links, _)| !links.is_empty()).collect();
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn a_link_to_a_missing_file_or_heading_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let page = folder.path().join("a.md");
    let text = "# `[a.B]` c\n[1](a.md#ab-c) [2](#d) [3](b.md) [4](https://example.com)\n```sh\n# d\n[5](c.md)\n```\n";
    fs::write(&page, text).unwrap();
    assert_eq!(broken_links(&page), ["#d", "b.md"]);
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = read("README.md");
    for name in docs().map(|page| page.file_name().unwrap().to_str().unwrap().to_owned()) {
        assert!(readme.contains(&format!("](docs/{name})")), "add docs/{name} to the table in README.md");
    }
}

#[test]
fn the_command_line_page_names_every_command() {
    let (help, page) = (run(binary().arg("--help"), b"").succeeds().stdout, read("docs/cli.md"));
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed.filter_map(|line| line[2..].split(' ').next()).collect();
    assert!(commands.contains(&"serve"), "{help}");
    for command in commands.into_iter().filter(|command| !["", "help"].contains(command)) {
        assert!(page.contains(&format!("| `siding {command}")), "add `siding {command}` to docs/cli.md");
    }
}

#[test]
fn every_kind_of_alert_has_a_runbook() {
    let snapshot = read("src/api/snapshots/siding__api__openapi__tests__openapi.snap");
    let api: Value = serde_json::from_str(snapshot.split_once("\n---\n").unwrap().1).unwrap();
    let headings = anchors(&read("docs/operations.md"));
    for kind in api["components"]["schemas"]["AlertKind"]["enum"].as_array().unwrap() {
        assert!(headings.iter().any(|heading| heading == text(kind)), "add a heading for {kind} to docs/operations.md");
    }
}
