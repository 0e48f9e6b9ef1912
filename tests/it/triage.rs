//! An operator's work on parked messages, through the command line.

use std::{collections::BTreeSet, process::Stdio};

use serde_json::{Value, json};

use crate::support::*;

/// Refuses a body that starts with `bad`, and echoes it.
pub fn refuse_bad(request: &Request) -> Reply {
    if request.body.starts_with(b"bad") { Reply::status(422).body(request.body.clone()) } else { Reply::ok() }
}

pub const ONE_TRY: &str = "mode = 'continuous'\nmax_try_count = 1";

/// Runs a command line whose arguments hold no spaces.
#[track_caller]
pub fn sh(siding: &Siding, line: &str) -> Output {
    siding.cli(&line.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn answer(output: Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap()
}

#[test]
fn mondays_forty_thousand_errors_are_cleared_from_the_command_line() {
    let scenario = Scenario::new();
    let cqin = scenario.queue("cqin", 3, ONE_TRY);
    let sqout = scenario.queue("sqout", 1, "mode = 'sequential'\nmax_try_count = 1");
    let target = |site_is_known: bool| {
        move |request: &Request| match request.text().split_once(' ').unwrap() {
            ("site", n) if !site_is_known => Reply::status(400).body(format!("BMXAA4153E site of WO-{n} is not valid")),
            ("period", n) if !site_is_known => Reply::status(422).body(format!("the period of entry {n} is closed")),
            ("test", n) => Reply::status(409).body(format!("asset TEST-{n} does not exist")),
            ("typo", _) => Reply::status(400).body("no such vendor"),
            _ => Reply::ok(),
        }
    };
    scenario.target.stop_recording();
    scenario.target.answer(target(false));
    let kind = |n| {
        if n % 40 < 30 {
            "site"
        } else if n % 40 < 39 {
            "period"
        } else {
            "test"
        }
    };
    cqin.send((0..40_000).map(|n| Record::keyed(format!("WO-{n}"), format!("{} {n}", kind(n)))));
    sqout.send(["typo 1", "order 2", "order 3"].map(Record::new));
    let siding = scenario.start();
    let held = |queue: &Value| {
        queue["partitions"].as_array().unwrap().iter().map(|it| it["parked"]["hold"].as_i64().unwrap()).sum::<i64>()
    };
    within(PATIENCE * 4, "the weekend's errors", || {
        let status = sh(&siding, "status --json").json();
        let counts = [held(&status["queues"][0]), held(&status["queues"][1])];
        if counts == [40_000, 1] { Ok(()) } else { Err(format!("{counts:?}")) }
    });

    let status = sh(&siding, "status").succeeds().stdout;
    for told in ["sqout-0: blocked", "no such vendor", "30,000 in cqin", "siding parked groups"] {
        assert!(status.contains(told), "{told}: {status}");
    }
    let blocker = sh(&siding, "status --json").json()["queues"][1]["partitions"][0]["blocked_by"].to_string();
    let fixed = scenario.file("fixed", "order 1");
    let edited = siding.cli(&["parked", "edit", &blocker, &fixed, "--retry", "--wait"]).succeeds();
    assert!(edited.stdout.contains("1 delivered"), "{edited:?}");
    scenario.target.await_accepted(3);

    let groups = sh(&siding, "parked groups --queue cqin --json").json()["items"].take();
    let counts: Vec<_> = groups.as_array().unwrap().iter().map(|group| &group["count"]).collect();
    assert_eq!(counts, [30_000, 9_000, 1_000]);
    let [site, period, test] = [0, 1, 2].map(|rank| format!("--error-group {}", groups[rank]["id"].as_str().unwrap()));
    let outcome = |output| {
        ["count", "delivered", "failed"].map({
            let report = answer(output);
            move |field| report[field].as_i64().unwrap()
        })
    };
    let ten = format!("parked retry {site} --limit 10 --yes --wait --json");
    assert_eq!(outcome(sh(&siding, &ten).exits(1)), [10, 0, 10]);
    scenario.target.answer(target(true));
    assert_eq!(outcome(sh(&siding, &ten).succeeds()), [10, 10, 0]);
    assert_eq!(sh(&siding, &format!("parked retry {site} --dry-run --json")).json()["count"], 29_990);
    assert!(sh(&siding, &format!("parked retry {site}")).exits(2).stderr.contains("29,990 messages"));
    for (group, count) in [(site, 29_990), (period, 9_000)] {
        assert_eq!(
            outcome(sh(&siding, &format!("parked retry {group} --yes --wait --json")).succeeds()),
            [count, count, 0]
        );
    }

    let exported = sh(&siding, &format!("parked export {test} --format jsonl")).succeeds().stdout;
    let payloads: BTreeSet<_> =
        exported.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["payload"].to_string()).collect();
    assert_eq!(payloads.len(), 1000);
    assert_eq!(
        sh(&siding, &format!("parked delete {test} --yes --note test-data")).succeeds().stdout,
        "Deleted 1,000 messages.\n"
    );
    eventually("all is well", || sh(&siding, "status").stdout.contains("Nothing needs attention."));
    assert_eq!(scenario.target.accepted_count(), 39_003);
    let audit = sh(&siding, "audit --queue cqin --json").json()["items"].take();
    let entries: Vec<_> =
        audit.as_array().unwrap().iter().map(|it| json!([it["action"], it["count"], it["note"]])).collect();
    let retries = [9000, 29_990, 10, 10].map(|count| json!(["retry", count, null]));
    assert_eq!(
        entries,
        [&[json!(["delete", 1000, "test-data"]), json!(["export", 1000, null])], &retries[..]].concat()
    );
}

#[test]
fn a_retry_behind_a_held_message_waits_and_the_wait_ends_saying_so() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.answer(refuse_bad);
    orders.send(["bad", "second", "third"].map(|value| Record::keyed("a", value)));
    let siding = scenario.start();
    let [first, second, _] = [0, 1, 2].map(|offset| id(&siding.await_parked("", 3)[offset]));
    siding.await_parked("status=hold", 1);
    assert!(sh(&siding, &format!("parked retry {second}")).exits(1).stderr.contains("status waiting"));
    sh(&siding, &format!("parked hold {second}")).succeeds();
    let waited = sh(&siding, &format!("parked retry {second} --wait")).exits(1).stdout;
    assert!(waited.contains("0 delivered, 0 failed again, 1 still behind"), "{waited}");
    assert!(sh(&siding, &format!("parked show {second}")).stdout.contains(&format!("Behind     message {first}")));
    assert!(scenario.target.accepted().is_empty());

    // With its end point paused nothing can move, and the wait must still end.
    sh(&siding, "endpoint pause target").succeeds();
    siding.await_state("orders", 0, "paused");
    let stalled = answer(sh(&siding, &format!("parked retry {first} --wait --timeout 1s --json")).exits(1));
    assert_eq!(stalled["pending"], 1);
    sh(&siding, &format!("parked delete {first}")).succeeds();
    sh(&siding, "endpoint resume target").succeeds();
    scenario.target.await_accepted(2);
    assert_eq!(scenario.target.accepted(), ["second", "third"]);
}

#[test]
fn a_bulk_delete_leaves_waiting_messages_unless_it_names_them_and_reopen_undoes_it() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.answer(refuse_bad);
    orders.send(["bad 1", "bad 2", "bad 3", "bad 4"].map(|value| Record::keyed("a", value)));
    let siding = scenario.start();
    siding.await_parked("status=waiting", 3);
    for refused in [
        "parked delete --yes",
        "parked delete --limit 1 --yes",
        "parked delete --text= --yes",
        "parked delete 1 --queue orders",
    ] {
        sh(&siding, refused).exits(2);
    }
    assert_eq!(sh(&siding, "parked delete --queue orders --yes --json").json()["count"], 1);
    siding.await_parked("status=hold", 1);
    assert_eq!(sh(&siding, "parked delete --status waiting --yes --json").json()["count"], 2);
    assert_eq!(sh(&siding, "parked reopen --queue orders --yes --json").json()["count"], 3);
    siding.await_parked("status=hold", 4);
}

#[test]
fn the_editor_changes_only_what_the_operator_did_and_a_refused_save_keeps_their_text() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.answer(refuse_bad);
    orders.send([Record::new(b"bad \xff\r\n 1.50".to_vec())]);
    let siding = scenario.start();
    let id = id(&siding.await_parked("status=hold", 1)[0]);
    let edit = |script: &str, flags: &[&str]| {
        let mut command = siding.client(&[&["parked", "edit", &id], flags].concat());
        let editor = format!("sh {}", scenario.file("editor", script));
        run(command.env("EDITOR", editor).env("TMPDIR", scenario.folder()), b"")
    };
    let payload = |revision: u32| siding.call("GET", &format!("/parked/{id}/payload?revision={revision}"), None, "");

    assert!(edit("echo >> $1", &[]).succeeds().stdout.contains("unchanged"));
    edit("exit 1", &[]).exits(1);
    payload(1).is(404);

    let rival = format!("printf 'bad rival\\377' | {} parked edit {id} -", env!("CARGO_BIN_EXE_siding"));
    let refused = edit(&format!("{rival}; printf mine > $1"), &[]).exits(1).stderr;
    assert!(refused.contains("is at revision 1"), "{refused}");
    assert_eq!(std::fs::read(refused.trim_end().rsplit(' ').next().unwrap()).unwrap(), b"mine");

    edit("LC_ALL=C sed -i s/bad/good/ $1; echo >> $1", &["--retry", "--wait"]).succeeds();
    assert_eq!(scenario.target.requests().pop().unwrap().body, &b"good rival\xff"[..]);
    assert_eq!(payload(0).body, &b"bad \xff\r\n 1.50"[..]);
    let history = siding.get(&format!("/parked/{id}"))["history"].take();
    assert_eq!(history.as_array().unwrap().iter().map(|attempt| &attempt["revision"]).collect::<Vec<_>>(), [0, 2]);
}

#[test]
fn escapes_and_formulas_stay_text_in_the_terminal_and_in_csv() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, "mode = 'sequential'\nmax_try_count = 1");
    let hostile = "=cmd|' /C calc'!A0\u{1b}]0;title\u{7}\u{9b}2J\u{202e}<script>\r";
    scenario.target.answer(move |_| Reply::status(400).body(hostile));
    orders.send([Record::keyed(hostile, hostile).header(hostile, hostile)]);
    let siding = scenario.start();
    let id = id(&siding.await_parked("status=hold", 1)[0]);
    siding.cli(&["queue", "run", "orders", "--note", hostile]).succeeds();
    let show = format!("parked show {id}");
    for line in
        ["status", "parked list", "parked groups", &show, "parked export", "queue browse orders --from 0", "audit"]
    {
        for line in [line.to_owned(), format!("{line} --json")] {
            let shown = sh(&siding, &line).succeeds().stdout;
            assert!(shown.contains("=cmd"), "{line}: {shown}");
            assert!(!shown.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{line}: {shown:?}");
        }
    }
    let exported = sh(&siding, "parked export").stdout;
    let cells = csv::Reader::from_reader(exported.as_bytes()).records().next().unwrap().unwrap();
    assert_eq!(cells.iter().filter(|cell| cell.starts_with("'=cmd")).count(), 2, "{cells:?}");
    assert!(!cells.iter().any(|cell| cell.starts_with('=')));
    assert_eq!(sh(&siding, "parked export --json").json()["payload"], hostile);
    assert_eq!(sh(&siding, &format!("{show} --payload")).stdout, hostile);

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let unread = siding.client(&["parked", "export"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((unread.status.code(), &*unread.stderr), (Some(0), &b""[..]));
}

#[test]
fn a_client_finds_the_service_by_the_configuration_and_says_where_it_looked() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, ONE_TRY);
    let siding = scenario.start();
    let listen = siding.url().replace("http://", "");
    let file =
        scenario.file("own.toml", format!("service.listen = '{listen}'\nproviders.kafka.password = '${{UNSET}}'"));
    let status = || run(binary().args(["status", "-c", &file]), b"");
    assert!(status().succeeds().stdout.contains("orders-0"));

    let elsewhere = run(binary().args(["status", "--url", &scenario.target.url()]), b"").exits(1).stderr;
    assert!(elsewhere.contains("not as Siding would"), "{elsewhere}");
    scenario.target.listener.close();
    scenario.file("own.toml", format!("service.listen = '{}'", scenario.target.listener.address));
    let told = status().exits(1).stderr;
    assert!(told.contains(&scenario.target.url()) && told.contains("own.toml"), "{told}");
    run(binary().args(["status", "-c", "missing.toml"]), b"").exits(2);
}
