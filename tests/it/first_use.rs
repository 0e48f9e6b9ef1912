//! What a new user runs first: the demo, and `check` on a file with mistakes in it.

use std::time::Instant;

use serde_json::Value;

use crate::support::*;

#[test]
fn the_demo_holds_a_message_within_ten_seconds_and_an_edit_repairs_it() {
    let began = Instant::now();
    let demo = || {
        let mut command = binary();
        command.args(["demo", "--listen", "127.0.0.1:0"]);
        command
    };
    let siding = Siding::launch(demo, || ());
    let held =
        siding.await_api("/parked?queue=cqin&status=hold", |page| !page["items"][0].is_null())["items"][0].take();
    assert!(began.elapsed() < seconds(10), "it took {:?}", began.elapsed());
    assert!(siding.log().contains("in memory") && siding.log().contains(&format!("parked edit {}", id(&held))));
    assert_eq!(column(&siding.list("/queues", ""), "name"), ["cqin", "sqin", "cqout", "sqout"]);

    assert!(text(&held["error"]).contains("Use one of BEDFORD"), "{held}");
    let mut order: Value = siding.cli(&["parked", "show", &id(&held), "--payload"]).json();
    order["siteid"] = "BEDFORD".into();
    run(&mut siding.client(&["parked", "edit", &id(&held), "-", "--retry"]), order.to_string().as_bytes()).succeeds();
    siding.await_api(&format!("/parked/{}", id(&held)), |row| row["status"] == "delivered");
    siding.await_parked(&format!("queue=cqin&key={}", text(&held["key"])), 0);
    siding.stop();
}

#[test]
fn check_and_serve_report_every_mistake_at_once_with_its_line_and_a_hint() {
    let folder = tempfile::tempdir().unwrap();
    let lines = [
        "[providers.kafka]",
        "bootstrap_servers = '127.0.0.1:9'",
        "[queues.orders]",
        "topic = '${NO_SUCH_VARIABLE}'",
        "mode = 'sequental'",
        "endpoint = 'erp'",
        "max_try_cont = 2",
        "[endpoints.erp]",
        "type = 'http'",
        "url = 'http://127.0.0.1:9'",
    ];
    std::fs::write(folder.path().join("queues.toml"), lines.join("\n")).unwrap();
    for command in ["check", "serve"] {
        let output = run(binary().current_dir(&folder).arg(command), b"").exits(2);
        for expected in ["toml:4:", "NO_SUCH_VARIABLE", "toml:5:", "`sequential`", "toml:7:", "`max_try_count`"] {
            assert!(output.stderr.contains(expected), "no {expected} in:\n{}", output.stderr);
        }
        assert_eq!(output.stdout, "");
    }
}

#[test]
fn check_accepts_the_shipped_configuration_once_it_has_its_secrets() {
    let mut check = binary();
    check.arg("check").env("SIDING_CONFIG", repository("queues.toml"));
    assert!(run(&mut check, b"").exits(2).stderr.contains("KAFKA_PASSWORD"));
    let output = run(check.envs([("KAFKA_USERNAME", "someone"), ("KAFKA_PASSWORD", "something")]), b"").succeeds();
    assert!(["cqin", "sqin", "cqout", "sqout"].iter().all(|queue| output.stdout.contains(queue)), "{output:?}");
}

#[test]
fn check_connect_names_a_missing_topic_and_warns_of_a_sequential_one_with_several_partitions() {
    let scenario = Scenario::new();
    scenario.queue("ledger", 2, "mode = 'sequential'");
    let check = || run(&mut scenario.command(&["check", "--connect"]), b"");
    assert!(check().succeeds().stdout.contains("warning  ledger: it is sequential"));
    let missing = scenario.queue_without_topic("missing", "mode = 'continuous'");
    let stdout = check().exits(1).stdout;
    assert!(stdout.lines().any(|line| line.starts_with("failed") && line.contains(&missing.topic.name)), "{stdout}");
}
