//! Every TOML example in README.md and docs/ is a configuration that loads, or a sound part of one.

use std::fs;

use super::{
    Folder,
    contract::{PASSWORD_HASH, repository},
    schema::objections,
};

/// What is said of a part because the rest of the configuration is not there.
const OF_A_PART: &[&str] = &[
    "has no ",
    "names none of the",
    "needs an address for the provider",
    "needs one way to log in",
    "needs either a `queue` or a `topic`",
    "lets other machines",
];
/// The files that an example names are the reader's own.
const OF_A_FILE: [&str; 2] = ["cannot be read", "cannot be followed: cannot list"];

/// Each with the number of its first line.
fn examples(page: &str) -> Vec<(usize, String)> {
    let (mut lines, mut found) = (page.lines().map(str::trim_start).zip(1..), Vec::new());
    while let Some((_, fence)) = lines.find(|(line, _)| line.to_lowercase().starts_with("```toml")) {
        let inside = lines.by_ref().map(|(line, _)| line).take_while(|line| !line.starts_with("```"));
        found.push((fence + 1, inside.flat_map(|line| [line, "\n"]).collect()));
    }
    found
}

fn with_required_variables(example: &str) -> Folder {
    let names = example.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    names.fold(Folder::new(), |folder, name| match name {
        _ if name.contains("DATABASE") => folder.with(name, "postgres://localhost/siding"),
        "SMTP_URL" => folder.with(name, "smtp://localhost"),
        _ if name.ends_with("URL") => folder.with(name, "https://localhost/"),
        _ if name.ends_with("SERVERS") => folder.with(name, "localhost:9092"),
        _ if name.ends_with("HASH") => folder.with(name, PASSWORD_HASH),
        _ => folder.with(name, name),
    })
}

fn mistakes(example: &str) -> Vec<String> {
    let table: toml::Table = match example.parse() {
        Ok(table) => table,
        Err(error) => return vec![error.to_string()],
    };
    let has = |section| table.contains_key(section);
    let is_whole = has("providers") && if has("queues") { has("endpoints") } else { has("sources") };
    let folder = with_required_variables(example);
    let errors = folder.load(&[folder.write("example.toml", example)]).err().map(|problems| problems.to_string());
    let titles = errors.iter().flat_map(|text| text.lines()).filter(|line| line.starts_with("error: "));
    let is_excused = |title: &str| {
        OF_A_FILE.iter().any(|fault| title.contains(fault))
            || !is_whole && OF_A_PART.iter().any(|fault| title.contains(fault))
    };
    // The schema also judges a table without its `type`, which the reader gives up on.
    titles.filter(|title| !is_excused(title)).map(String::from).chain(objections(example)).collect()
}

#[test]
fn every_example_in_the_manual_is_sound() {
    let pages = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.chain([repository().join("README.md")]).filter(|page| page.extension() == Some("md".as_ref()));
    let (mut count, mut found) = (0, Vec::new());
    for page in pages {
        for (line, example) in examples(&fs::read_to_string(&page).unwrap()) {
            found.extend(mistakes(&example).iter().map(|mistake| format!("{}:{line}: {mistake}", page.display())));
            count += 1;
        }
    }
    assert!(count > 20, "only {count} examples were found");
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn a_mistake_in_an_example_is_found() {
    let page = "1. In a list:\n   ```toml\n   [queues.a]\n   max_run = '5m'\n   ```\n";
    assert_eq!(examples(page), [(3, "[queues.a]\nmax_run = '5m'\n".to_owned())]);
    assert_eq!(mistakes(&examples(page)[0].1), [""; 0]);
    for wrong in [
        "[queues.a",
        "queues.a.max_run = 'soon'",
        "queues.a = { mode = 'sequential', concurrency = 2 }",
        "endpoints.a.timout = '5s'",
        &super::SMALLEST.replace("endpoint = \"erp\"", "endpoint = \"crm\""),
    ] {
        assert!(!mistakes(wrong).is_empty(), "{wrong}");
    }
}
