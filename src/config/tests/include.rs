//! `include`

use super::{Folder, SMALLEST};
use crate::config::{Database, FileSet, Problems, Settings};

const ROUTED: &str = "[queues.routed]\ntopic = 'r'\nmode = 'continuous'\nprocessor = 'p'\n";

fn queue(name: &str) -> String {
    format!("[queues.{name}]\ntopic = 't'\nmode = 'continuous'\nendpoint = 'erp'\n")
}

fn including(folder: &Folder, patterns: &str) -> Result<Settings, Problems> {
    folder.load(&[folder.write("queues.toml", format!("include = {patterns}\n{SMALLEST}"))])
}

fn names(settings: &Settings) -> Vec<&str> {
    settings.queues.iter().map(|queue| &*queue.name).collect()
}

#[test]
fn files_add_in_name_order_and_each_only_once() {
    let folder = Folder::new().with("TEAMS", "teams");
    for (file, name) in [("teams/b.toml", "b"), ("teams/a.toml", "a"), ("teams/c.TOML", "c"), ("teams/x/d.toml", "d")] {
        folder.write(file, queue(name));
    }
    for ignored in ["teams/.#a.toml", "teams/a.toml~", "teams/..data/a.toml", "teams/folder.toml/notes"] {
        folder.write(ignored, "not TOML");
    }
    for patterns in [
        "['teams/*.toml', 'teams/*/*.toml']",
        "'${TEAMS}/**/*.toml'",
        "'teams/a.toml, ./teams/**/*.toml, *.toml'",
        r"['teams\*.toml', 'teams\x\d.toml']",
    ] {
        assert_eq!(names(&including(&folder, patterns).unwrap()), ["orders", "a", "b", "c", "d"], "{patterns}");
    }
}

#[test]
fn the_routes_of_one_processor_are_appended_and_paths_start_at_their_own_file() {
    let folder = Folder::new();
    let route = |name| format!("[[processors.p.routes]]\nsystem = '{name}'\ntemplate_file = 't'\nendpoint = 'erp'\n");
    for team in ["b", "a"] {
        folder.write(&format!("{team}/routes.toml"), route(team));
        folder.write(&format!("{team}/t"), team);
    }
    folder.write("t", "main");
    folder.write("c/routes.toml", "service.database = 'sqlite://c.db'");
    let main = format!("include = '*/routes.toml'\nservice.name = 'x'\n{SMALLEST}{ROUTED}{}", route("main"));
    let settings = folder.load(&[folder.write("queues.toml", main)]).unwrap();
    let templates = settings.queues[1].processor.routes.iter().map(|route| route.template.as_deref().unwrap());
    assert_eq!(templates.collect::<Vec<_>>(), ["main", "a", "b"]);
    assert!(settings.service.database.is_same(&Database::Sqlite(folder.root.path().join("c/c.db"))));
    assert_eq!(settings.warnings(), [""; 0]);
}

#[test]
fn an_included_file_overrides_nothing_and_a_later_named_file_overrides_it() {
    let folder = Folder::new();
    folder.write("d/a.toml", format!("service.name = 'a'\n{}", queue("a")));
    folder.write("d/b.toml", "service.name = 'b'\nendpoints.erp.timeout = '1s'\nqueues.a.active = false");
    let lines = folder.tidy(&including(&folder, "'d/*'").unwrap_err().lines().join("\n"));
    assert_eq!(
        lines.replace("; rename or remove one of the two", ""),
        "d/b.toml:1: `service.name` is defined twice; the first is at d/a.toml:1\n\
         d/b.toml:2: `endpoints.erp` is defined twice; the first is at queues.toml:11\n\
         d/b.toml:3: `queues.a` is defined twice; the first is at d/a.toml:2"
    );
    let settings = folder.load(&["queues.toml", "d/b.toml"].map(|name| folder.root.path().join(name))).unwrap();
    assert!(settings.service.name == "b" && !settings.queues[1].instance.active);
}

#[test]
fn what_cannot_be_included_is_refused_with_the_cause() {
    let folder = Folder::new();
    folder.write("nested.toml", "include = 'x.toml'");
    folder.write("latin.toml", b"# caf\xe9");
    folder.write("wrong.toml", "\nqueue.a = 1");
    for (patterns, cause) in [
        ("'absent.toml'", "queues.toml:1: `include` names absent.toml, which cannot be read: No such file"),
        ("'unmounted/*.toml'", "queues.toml:1: `include` cannot be followed: cannot list unmounted/: No such file"),
        ("'a**b'", "queues.toml:1: `include` cannot be followed: recursive wildcards"),
        ("'${UNSET}'", "queues.toml:1: `include` needs the environment variable UNSET"),
        ("{ a = 1 }", "queues.toml:1: `include` must be a list"),
        ("'latin.toml'", "queues.toml:1: `include` names latin.toml, which cannot be read: line 1 is not UTF-8"),
        ("'nested.toml'", "nested.toml:1: `include` is in an included file"),
        ("'wrong.toml'", "wrong.toml:2: `queue` is not a known key"),
    ] {
        let lines = folder.tidy(&including(&folder, patterns).unwrap_err().lines().join("\n"));
        assert!(lines.starts_with(cause) && !lines.contains('\n'), "{lines}");
    }
}

#[test]
fn a_file_that_appears_or_goes_is_a_change_of_the_configuration() {
    let folder = Folder::new();
    folder.write("d/README", "");
    let running = including(&folder, "'d/*.toml'").unwrap();
    assert!(running.warnings()[0].contains("matches no file"));
    let added = folder.write("d/a.toml", queue("a"));
    assert!(running.files().have_changed(FileSet::Configuration));
    assert_eq!(names(&folder.reload(&running, FileSet::Secrets).unwrap()), ["orders"]);
    let running = folder.reload(&running, FileSet::Configuration).unwrap();
    assert_eq!(names(&running), ["orders", "a"]);
    std::fs::remove_file(added).unwrap();
    assert!(running.files().have_changed(FileSet::Configuration));
    assert_eq!(names(&folder.reload(&running, FileSet::Secrets).unwrap()), ["orders", "a"]);
}
