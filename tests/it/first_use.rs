//! What a new user runs first: the demo, `init`, and `check` on a file with mistakes in it.

use std::time::Instant;

use serde_json::Value;

use crate::support::*;

fn demo() -> Siding {
    let demo = || {
        let mut command = binary();
        command.args(["demo", "--listen", "127.0.0.1:0"]);
        command
    };
    Siding::launch(demo, || ())
}

#[test]
fn the_demo_browses_from_a_time_and_rewinds_to_one() {
    let siding = demo();
    siding.await_api("/queues/sqin", |queue| queue["partitions"][0]["next_offset"].as_i64() >= Some(3));
    siding.cli(&["queue", "pause", "sqin"]).succeeds();
    let time = siding.list("/queues/sqin/messages", "from=earliest")[1]["timestamp"].take();
    assert_eq!(siding.list("/queues/sqin/messages", &format!("from={}", text(&time)))[0]["offset"], 1);
    assert!(siding.list("/queues/sqin/messages", "from=2999-01-01T00:00:00Z").len() < 2);
    let moved = siding.cli(&["queue", "seek", "sqin", "--to", text(&time), "--json"]).json();
    assert!(
        moved["partitions"][0]["to"] == 1 && moved["skipped"] == 0 && moved["replayed"].as_i64() >= Some(2),
        "{moved}"
    );
    siding.cli(&["queue", "resume", "sqin"]).succeeds();
    siding.await_api("/tracking?search=WO1001&queue=sqin", |page| {
        page["items"].as_array().unwrap().iter().filter(|message| message["offset"] == 1).count() == 2
    });
    siding.stop();
}

#[test]
fn the_demos_monday_has_three_causes_and_each_has_its_cure() {
    let siding = demo();
    let count = |text: &str| {
        let groups = siding.list("/error-groups", &format!("interface=MXPO&status=hold&text={text}"));
        Vec::from_iter(groups.iter().map(|group| group["count"].as_i64().unwrap()))
    };
    for held in (500..=3000).step_by(500) {
        siding.await_api("/queues/cqin", |queue| queue["parked"]["hold"].as_i64() >= Some(held));
    }
    eventually("they are on hold", || (count("BEDFROD"), count("financial")) == (vec![3000], vec![50]));
    assert!(text(&siding.list("/parked", "text=financial")[0]["error"]).contains("at 06:00"));
    let locked = || siding.list("/parked", "status=all&text=BMXAA8229W");
    eventually("the 400 have failed", || locked().len() == 400);

    let welcome = siding.log();
    let command = welcome.lines().find(|line| line.contains("--set")).unwrap();
    run(
        std::process::Command::new("sh").args(["-c", &format!("{command} --yes")]).env("SIDING_URL", siding.url()),
        b"",
    )
    .succeeds();
    eventually("only the 50 are left", || {
        siding.cli(&["parked", "retry", "--text", "BMXAA8229W", "--status", "hold", "--yes"]);
        siding.get("/parked?interface=MXPO&limit=51")["items"].as_array().unwrap().len() == 50
    });
    assert!(locked().iter().all(|message| message["status"] == "delivered"));
    assert_eq!(siding.list("/tracking", "search=PO40001")[0]["status"], "delivered");
    siding.stop();
}

#[test]
fn the_demo_holds_a_message_within_ten_seconds_and_an_edit_repairs_it() {
    let (began, siding) = (Instant::now(), demo());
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

#[test]
fn init_writes_a_file_that_passes_check_with_or_without_its_optional_lines_and_never_overwrites() {
    for (init, queue) in [(&["init"][..], "orders"), (&["init", "--maximo"], "sqout")] {
        let folder = tempfile::tempdir().unwrap();
        let siding = |arguments: &[&str]| run(binary().current_dir(&folder).args(arguments), b"");
        siding(init).succeeds();
        assert!(siding(&["check"]).succeeds().stdout.contains(queue));

        let path = folder.path().join("queues.toml");
        let written = std::fs::read_to_string(&path).unwrap();
        let optional = |line: &str| line.strip_prefix("# ").is_some_and(|rest| rest.split(' ').nth(1) == Some("="));
        let lines = written.lines().map(|line| if optional(line) { &line[2..] } else { line });
        let edited = lines.collect::<Vec<_>>().join("\n");
        std::fs::write(&path, &edited).unwrap();
        assert!(siding(&["check"]).exits(2).stderr.contains("KAFKA_PASSWORD"));
        let secrets = ["KAFKA_USERNAME", "KAFKA_PASSWORD", "ERP_TOKEN", "EXTSYS1_PASSWORD"].map(|name| (name, name));
        run(binary().current_dir(&folder).envs(secrets).arg("check"), b"").succeeds();

        assert!(siding(init).exits(1).stderr.contains("queues.toml exists"));
        std::os::unix::fs::symlink("elsewhere.toml", folder.path().join("link.toml")).unwrap();
        siding(&[init, &["-c", "link.toml"]].concat()).exits(1);
        siding(&[init, &["-c", "other.toml"]].concat()).succeeds();
        assert_eq!(std::fs::read_to_string(folder.path().join("other.toml")).unwrap(), written);
        assert_eq!(std::fs::read_to_string(path).unwrap(), edited);
    }
}

#[test]
fn the_file_that_init_writes_delivers_a_message_from_a_real_topic() {
    let scenario = Scenario::new();
    let topic = &scenario.queue_without_topic("orders", "").topic.name;
    let name = &scenario.name;
    let local = format!("service = {{ name = '{name}', listen = '127.0.0.1:0' }}\nqueues.orders.topic = '{topic}'");
    scenario.file("local.toml", local);
    let (folder, kafka) = (scenario.folder().to_owned(), scenario.services.kafka().to_owned());
    run(binary().current_dir(&folder).arg("init"), b"").succeeds();
    let command = move |arguments: &[&str]| {
        let mut command = binary();
        command.current_dir(&folder).env("KAFKA_BOOTSTRAP_SERVERS", &kafka).args(arguments);
        command.args(["-c", "queues.toml", "-c", "local.toml"]);
        command
    };
    run(&mut command(&["topics", "create"]), b"").succeeds();
    eventually("the topic is there", || run(&mut command(&["check", "--connect"]), b"").code == Some(0));
    let siding = scenario.start_with(move || command(&["serve"]));
    run(&mut siding.client(&["send", "orders", "--key", "PO-1"]), br#"{"po": "PO-1"}"#).succeeds();
    eventually("the message is a file in the outbox", || {
        let files = std::fs::read_dir(scenario.folder().join("outbox")).into_iter().flatten().flatten();
        let mut files = files.map(|file| file.path()).filter(|path| path.extension() == Some("json".as_ref()));
        files.any(|path| std::fs::read(path).unwrap() == br#"{"po": "PO-1"}"#)
    });
}

#[test]
fn the_version_the_schema_and_completions_need_no_configuration() {
    let folder = tempfile::tempdir().unwrap();
    let siding = |arguments: &[&str]| run(binary().current_dir(&folder).args(arguments), b"").succeeds();
    assert_eq!(siding(&["--version"]).stdout, concat!("siding ", env!("CARGO_PKG_VERSION"), "\n"));
    jsonschema::meta::validate(&siding(&["schema"]).json()).unwrap();
    for shell in ["zsh", "fish", "powershell", "elvish"] {
        assert!(siding(&["completions", shell]).stdout.contains("hold-next"), "{shell}");
    }
    let press_tab = "COMP_WORDS=(siding queue ho); COMP_CWORD=2; _siding siding ho queue; echo \"${COMPREPLY[@]}\"";
    let script = siding(&["completions", "bash"]).stdout + press_tab;
    assert_eq!(run(&mut std::process::Command::new("bash"), script.as_bytes()).succeeds().stdout, "hold-next\n");
}
