//! People are told of each cause once, reminded while it lasts, and told when it clears.

use serde_json::{Value, json};

use crate::support::*;

const ONE_TRY: &str = "mode = 'continuous'\nmax_try_count = 1";

/// Refuses each message with its own body as the error.
fn refuse_with_body(scenario: &Scenario) {
    scenario.target.answer(|request| Reply::status(400).body(request.body.clone()));
}

#[track_caller]
fn notices(hook: &Target, count: usize) -> Vec<Value> {
    hook.await_accepted(count);
    hook.accepted().iter().map(|body| serde_json::from_str(body).unwrap()).collect()
}

#[test]
fn three_nodes_mail_once_for_ten_thousand_failures_and_again_for_a_new_kind() {
    let scenario = Scenario::new();
    scenario.use_postgres();
    let server = MailServer::start(&scenario.services);
    scenario.configure(&format!("{}clear_after = '0s'", server.recipient("ops", MAIL_PASSWORD)));
    scenario.configure("service.public_url = 'https://siding.example.com'");
    let orders = scenario.queue("orders", 3, ONE_TRY);
    refuse_with_body(&scenario);
    scenario.target.stop_recording();
    let nodes = [(); 3].map(|()| scenario.start());
    orders.send((0..10_000).map(|number| Record::new(format!("site {number} is unknown")).partition(number % 3)));
    nodes[0].await_api("/queues/orders", |queue| queue["parked"]["hold"] == 10_000);
    let first = server.await_mails(1).remove(0);
    assert_eq!(first["to"], json!(["ops@example.com"]));
    assert!(text(&first["headers"]["subject"]).ends_with("messages held"), "{first}");
    for part in [
        "is unknown",
        "siding parked retry --queue orders --error-group",
        "https://siding.example.com/parked?queue=orders&error_group=",
    ] {
        assert!(text(&first["body"]).contains(part), "{first}");
    }

    orders.send([Record::new("no asset\r\nBcc: other@example.com\r\n.\r\n<b>\x1b[2J")]);
    let second = server.await_mails(2).remove(1);
    assert!(text(&second["body"]).contains(r"no asset Bcc: other@example.com . <b>\u{1b}[2J"), "{second}");
    assert!(second["headers"]["bcc"].is_null() && second["to"] == first["to"], "{second}");
    assert!(text(&second["headers"]["content-type"]).starts_with("text/plain"), "{second}");
    assert_eq!(nodes[1].list("/alerts", "").len(), 2);

    let held = nodes[2].await_parked("text=asset", 1);
    nodes[2].cli(&["parked", "delete", &id(&held[0])]).succeeds();
    let third = server.await_mails(3).remove(2);
    assert!(text(&third["headers"]["subject"]).contains("Cleared") && text(&third["body"]).contains("no asset"));
    throughout(seconds(2), "nothing is sent twice", || server.mails().len() == 3);
}

#[test]
fn a_notice_outlasts_a_failing_server_and_a_restart_and_deliveries_never_wait_for_it() {
    let scenario = Scenario::new();
    let (hook, silent) = (scenario.webhook("chat", "token = 'hook-token'"), scenario.webhook("silent", ""));
    hook.answer(|_| Reply::status(503));
    silent.answer(|_| Reply::never());
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.reject("<!channel>");
    orders.send([Record::new("<!channel>")]);
    let siding = scenario.start();
    siding.await_api("/alerts", |alerts| text(&alerts["items"][0]["notice_error"]).contains("503"));
    assert!(siding.cli(&["alerts", "list"]).succeeds().stdout.contains("Not yet sent to chat"));
    eventually("the silent server is asked", || !silent.requests().is_empty());
    orders.send(numbered(50, 5));
    scenario.target.await_accepted(50);
    assert!(silent.requests()[0].ended.is_none());

    siding.stop();
    hook.answer(|_| Reply::ok());
    siding.start();
    let notice = notices(&hook, 1).remove(0);
    assert_eq!([&notice["event"], &notice["alert"]["kind"]], ["opened", "messages_held"]);
    assert!(
        text(&notice["text"]).contains("&lt;!channel&gt;") && text(&notice["alert"]["message"]).contains("<!channel>")
    );
    for request in hook.requests() {
        assert_eq!(request.header("idempotency-key"), notice["id"].as_str());
        assert_eq!(request.header("authorization"), Some("Bearer hook-token"));
    }
    siding.restart();
    // Notices leave in order, so a repeat of the first would come before this one.
    scenario.target.answer(|_| Reply::status(422).body("another fault"));
    orders.send([Record::new("later")]);
    let second = notices(&hook, 2).remove(1);
    assert!(text(&second["text"]).contains("another fault") && second["id"] != notice["id"], "{second}");
    assert!(!siding.log().contains("hook-secret") && !siding.log().contains("hook-token"));
}

#[test]
fn recipients_hear_of_their_own_queues_and_are_reminded() {
    let scenario = Scenario::new();
    let own = scenario.webhook("own", "queues = ['endless']\nremind_every = '1s'");
    let all = scenario.webhook("all", "");
    refuse_with_body(&scenario);
    scenario
        .queue("endless", 1, "mode = 'continuous'\nmax_try_count = 0\nretry_backoff = ['1h']")
        .send([Record::new("a")]);
    let ordered = scenario.queue("ordered", 1, "mode = 'sequential'\nmax_try_count = 1");
    ordered.send(["first fault", "second fault"].map(Record::new));
    let siding = scenario.start();

    let heard = notices(&own, 3);
    assert_eq!(column(&heard, "event")[..3], ["opened", "reminder", "reminder"]);
    assert!(heard.iter().all(|notice| notice["alert"]["kind"] == "messages_failing"), "{heard:?}");
    assert!(notices(&all, 2).iter().any(|notice| notice["alert"]["kind"] == "partition_blocked"));

    // The partition stays blocked throughout, but by another kind of error.
    siding.cli(&["parked", "delete", &id(&siding.await_parked("queue=ordered", 1)[0])]).succeeds();
    let again = notices(&all, 3).remove(2);
    assert!(again["event"] == "opened" && text(&again["text"]).contains("second fault"), "{again}");
}

on_both_databases!(a_recipient_of_one_system_or_assignee_hears_of_its_own_messages_and_no_others);

fn a_recipient_of_one_system_or_assignee_hears_of_its_own_messages_and_no_others(scenario: Scenario) {
    let [sap, finance, both] = [
        ("sap", "systems = ['S&P 1']"),
        ("finance", "assignees = ['finance']"),
        ("both", "assignees = ['finance']\nsystems = ['GIS']"),
    ]
    .map(|(name, keys)| scenario.webhook(name, &format!("{keys}\nclear_after = '0s'")));
    let all = scenario.webhook("all", "");
    scenario.target.answer(|request| Reply::status(400).body(format!("order {} is unknown", request.text())));
    let from = |system: &str, body: &str| Record::new(body).header("system", system);
    scenario.queue("orders", 1, ONE_TRY).send([from("GIS", "1001"), from("S&P 1", "2002"), from("S&P 1", "2003")]);
    scenario.queue("ledger", 1, "mode = 'sequential'\nmax_try_count = 1").send([from("HR", "3004")]);
    scenario.queue_without_topic("missing", ONE_TRY);
    let siding = scenario.start();
    let orders = siding.await_parked("queue=orders&status=hold", 3);
    all.await_accepted(3);

    let told = notices(&sap, 1).remove(0);
    assert!(told.to_string().contains("order 200") && !told.to_string().contains("order 1001"), "{told}");
    let (_, query) = text(&told["url"]).split_once("/parked?").unwrap();
    assert_eq!(siding.list("/parked", query).len(), 2);
    assert_eq!([finance.accepted_count(), both.accepted_count()], [0, 0]);

    let blocker = id(&siding.await_parked("queue=ledger", 1)[0]);
    siding.cli(&["parked", "assign", &blocker, "--to", "finance"]).succeeds();
    let told = notices(&finance, 1).remove(0);
    assert!(
        told["alert"]["kind"] == "partition_blocked" && text(&told["url"]).ends_with(&format!("/parked/{blocker}"))
    );
    siding.cli(&["parked", "assign", &id(&orders[0]), "--to", "finance"]).succeeds();
    assert!(text(&notices(&both, 1)[0]["text"]).contains("1 failed message of yours"));

    siding.cli(&["parked", "delete", &id(&orders[1]), &id(&orders[2])]).succeeds();
    assert_eq!(column(&notices(&sap, 2), "event"), ["opened", "cleared"]);
    let counts = || [&sap, &finance, &both, &all].map(Target::accepted_count);
    finance.await_accepted(2);
    throughout(seconds(3), "the alert stays open for the others", || counts() == [2, 2, 1, 3]);
}

on_both_databases!(a_recipient_of_one_rule_hears_only_of_the_errors_that_it_matched);

fn a_recipient_of_one_rule_hears_only_of_the_errors_that_it_matched(scenario: Scenario) {
    scenario.configure("rules = [{ name = 'period-closed', error = 'period', advice = 'Ask finance.' }]");
    let (finance, all) = (scenario.webhook("finance", "rules = ['period-closed']"), scenario.webhook("all", ""));
    scenario.target.answer(|request| Reply::status(400).body(format!("the {} is closed", request.text())));
    let orders = scenario.queue("orders", 1, ONE_TRY);
    orders.send([Record::new("site")]);
    let siding = scenario.start();
    all.await_accepted(1);
    throughout(seconds(2), "no error has matched the rule", || finance.accepted_count() == 0);

    orders.send([Record::new("period")]);
    let told = notices(&finance, 1).remove(0);
    assert!(told.to_string().contains("period is closed") && !told.to_string().contains("site is closed"), "{told}");
    assert_eq!(siding.list("/parked", text(&told["url"]).split_once("/parked?").unwrap().1).len(), 1);

    scenario.configure("alerts.finance.rules = ['period-closd']");
    let refused = run(&mut scenario.command(&["check"]), b"").stderr;
    assert!(refused.contains("names none of the rules") && refused.contains("period-closed"), "{refused}");
}

on_both_databases!(a_timed_retry_and_what_waits_behind_it_open_no_alert_and_status_says_when_it_is_due);

fn a_timed_retry_and_what_waits_behind_it_open_no_alert_and_status_says_when_it_is_due(scenario: Scenario) {
    scenario.target.reject("early");
    for (name, mode) in [("orders", "continuous"), ("ledger", "sequential")] {
        let queue = scenario.queue(name, 1, &format!("mode = '{mode}'\nmax_try_count = 0\nretry_backoff = ['1h']"));
        queue.send([Record::keyed("a", "early"), Record::keyed("a", "behind")]);
    }
    scenario.queue("limited", 1, ONE_TRY).send([Record::new("early")]);
    let siding = scenario.start();
    siding.await_api("/alerts", |alerts| alerts["items"].as_array().unwrap().len() == 3);
    let retry_in = |wait: std::time::Duration| {
        let at = (chrono::Utc::now() + wait).to_rfc3339_opts(chrono::SecondsFormat::Secs, true);
        siding.cli(&["parked", "retry", "--status", "retry,hold", "--at", &at, "--yes"]).succeeds();
        at
    };
    let at = retry_in(seconds(86_400));
    siding.await_api("/alerts", |alerts| alerts["items"] == json!([]));
    siding.restart();
    let partition = siding.await_state("ledger", 0, "blocked");
    assert!(partition["cause"] == "retry_timed" && text(&partition["retry_at"]).starts_with(&at[..19]), "{partition}");
    // Each queue joins its own group.
    ["orders", "limited"].iter().for_each(|queue| drop(siding.await_state(queue, 0, "running")));
    let status = siding.cli(&["status"]).succeeds().stdout;
    for part in
        ["Nothing needs attention.", &format!("orders: 1 message at {at}"), &format!("ledger-0 waits until {at}")]
    {
        assert!(status.contains(part), "{status}");
    }

    scenario.target.answer(|_| Reply::ok().after(seconds(3)));
    retry_in(seconds(3));
    eventually("all are delivered", || {
        assert_eq!(siding.list("/alerts", ""), [] as [Value; 0]);
        scenario.target.accepted_count() == 5
    });
    assert!(siding.get("/queues/orders")["timed_retries"].is_null());
}

#[test]
fn a_fault_that_returns_before_anyone_heard_it_had_cleared_is_the_same_alert() {
    let scenario = Scenario::new();
    let hook = scenario.webhook("chat", "clear_after = '1h'");
    refuse_with_body(&scenario);
    scenario.queue("orders", 1, ONE_TRY).send([Record::new("bad")]);
    let siding = scenario.start();
    let (alert, held) = (notices(&hook, 1)[0]["alert"]["id"].clone(), id(&siding.await_parked("", 1)[0]));
    siding.cli(&["parked", "delete", &held]).succeeds();
    siding.await_api("/alerts", |alerts| alerts["items"] == json!([]));
    siding.cli(&["parked", "reopen", &held]).succeeds();
    siding.await_api("/alerts", |alerts| alerts["items"][0]["id"] == alert);
    throughout(seconds(2), "it is not announced again", || hook.accepted_count() == 1);
}

#[test]
fn hundreds_of_kinds_of_error_make_a_bounded_number_of_alerts() {
    let scenario = Scenario::new();
    refuse_with_body(&scenario);
    let word = |number: u8| String::from_iter([number / 16, number % 16].map(|digit| char::from(b'g' + digit)));
    scenario.queue("orders", 1, ONE_TRY).send((0..=255).map(|number| Record::new(word(number))));
    let siding = scenario.start();
    siding.await_parked("status=hold", 256);
    siding.await_api("/alerts", |alerts| alerts.to_string().contains("too many kinds of error"));
    throughout(seconds(2), "there are fifty and one for the rest", || siding.list("/alerts", "all=true").len() == 51);
}

#[test]
fn a_lane_that_has_been_stopped_for_an_hour_is_named() {
    let scenario = Scenario::new();
    let database = scenario.use_postgres();
    scenario.target.reject("bad");
    scenario.queue("orders", 1, ONE_TRY).send([Record::keyed("a", "bad"), Record::keyed("a", "behind")]);
    let siding = scenario.start();
    siding.await_parked("status=waiting", 1);
    siding.await_api("/alerts", |alerts| alerts["items"][0]["kind"] == "messages_held");
    assert_eq!(siding.list("/alerts", "").len(), 1);
    sql(&database, "UPDATE parked SET parked_at = parked_at - 3600000");
    let alerts = siding.await_api("/alerts", |alerts| alerts["items"][0]["kind"] == "lane_stopped");
    let remedy = format!("siding parked retry {}", id(&siding.await_parked("status=hold", 1)[0]));
    assert!(text(&alerts["items"][0]["message"]).contains(&remedy), "{alerts}");
    let tomorrow = (chrono::Utc::now() + seconds(86_400)).to_rfc3339();
    siding.cli(&["parked", "retry", "--status", "hold", "--at", &tomorrow, "--yes"]).succeeds();
    siding.await_cleared("lane_stopped");
}

#[test]
fn a_single_run_sends_its_notices_before_it_exits() {
    let scenario = Scenario::new();
    let hook = scenario.webhook("chat", "");
    scenario.target.reject("bad");
    scenario.queue("orders", 1, ONE_TRY).send([Record::keyed("a", "bad"), Record::keyed("a", "behind")]);
    scenario.unchecked();
    run(&mut scenario.command(&["serve", "--once"]), b"").exits(3);
    assert_eq!(hook.accepted_count(), 1);
}

#[test]
fn a_test_notice_says_which_servers_took_it_and_shows_no_password() {
    let scenario = Scenario::new();
    let server = MailServer::start(&scenario.services);
    for (name, password) in [("good", MAIL_PASSWORD), ("wrong", "not-the-password"), ("untrusted", MAIL_PASSWORD)] {
        scenario.configure(&server.recipient(name, password));
    }
    scenario.unset("alerts.untrusted.tls");
    scenario.queue("orders", 1, ONE_TRY);
    let siding = scenario.start();
    let said = siding.cli(&["alerts", "test"]).exits(1).stdout;
    assert!(said.contains("535") && said.contains("certificate") && !said.contains("not-the-password"), "{said}");
    assert_eq!(column(&server.await_mails(1), "to"), [json!(["good@example.com"])]);
    siding.cli(&["alerts", "test", "good"]).succeeds();
    assert!(siding.cli(&["alerts", "test", "nobody"]).exits(1).stderr.contains("good, wrong, untrusted"));
}
