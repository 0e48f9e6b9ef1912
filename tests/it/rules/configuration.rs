//! Writing rules: their mistakes, the rule that a group offers, a sample error, and a reload.

use serde_json::json;

use super::{ONE_TRY, refuse_as_told, reload};
use crate::support::*;

#[test]
fn each_mistake_in_a_rule_is_named() {
    let scenario = Scenario::new();
    scenario.queue_without_topic("orders", ONE_TRY);
    for (rules, named) in [
        ("{ name = 'a', outcome = 'hold' }", "must be a list of tables"),
        ("[{ outcome = 'hold' }]", "has no `name`"),
        ("[{ name = 'a', assign = 'x' }, { name = 'A', assign = 'y' }]", "the name of another rule"),
        ("[{ name = 'maximo-login', assign = 'x' }]", "a built-in one"),
        ("[{ name = 'a', outcome = 'delete' }]", "would apply to every error"),
        ("[{ name = 'a', error = ' * ', outcome = 'delete' }]", "has no text to look for"),
        ("[{ name = 'a', error = '', outcome = 'delete' }]", "is empty"),
        ("[{ name = 'a', error = 'x', outcome = 'deleted' }]", "did you mean"),
        ("[{ name = 'a', outcome = 'hold', max_try_count = 3 }]", "does nothing with this `outcome`"),
        ("[{ name = 'a', outcome = 'hold', queues = ['order'] }]", "names none of the queues"),
        ("[{ name = 'a', outcome = 'hold', endpoints = [] }]", "is empty"),
        ("[{ name = 'a', outcome = 'hold', when = 'json.' }]", "`rules.when` is not valid"),
        ("[{ name = 'a', changes = [{ json = '$.a' }] }]", "has no `set`"),
        ("[{ name = 'a', changes = [{ json = '$[', set = 1 }] }]", "`rules.changes.json` is not valid"),
        ("[{ name = 'a', changes = [{ json = '$.a', set = 2030-01-01 }] }]", "a string in quotes"),
        ("[{ name = 'a', changes = [{ json = '$.a', xml = '/a', set = 1 }] }]", "exactly one of"),
        ("[{ name = 'a', changes = [{ replace = '', with = 'a' }] }]", "give the text to find"),
        ("[{ name = 'a', changes = [{ replace = 'a', set = 'b' }] }]", "does not belong"),
    ] {
        scenario.configure(&format!("rules = {rules}"));
        let said = run(&mut scenario.command(&["check"]), b"").exits(2).stderr;
        assert!(said.contains(named), "{rules}: {said}");
    }
}

#[test]
fn the_rule_that_a_group_offers_keeps_any_text_as_text_and_a_reload_applies_it() {
    let scenario = Scenario::new();
    refuse_as_told(&scenario);
    let body = "400 \"quoted\" \\ ''' ${HOME} $${x} ${file:none} \u{1b}[2J \u{202e}\n[[rules]]\nname = é * #";
    scenario.queue("orders", 1, ONE_TRY).send([Record::new(body), Record::new("400 another")]);
    scenario.queue("other", 1, ONE_TRY);
    let siding = scenario.start();
    let group =
        siding.await_parked("status=hold", 2).iter().find(|row| row["offset"] == 0).unwrap()["error_group"].clone();
    let offered = siding.cli(&["rules", "--for-group", text(&group)]).succeeds().stdout;
    scenario.configure(&offered.replace("\"hold\"", "\"delete\""));
    let name = offered.lines().nth(1).unwrap().split('"').nth(1).unwrap();
    let changes = reload(&scenario, &siding);
    assert_eq!(
        (&changes["added"], &changes["changed"]),
        (&json!([format!("rules.{name}")]), &json!(["queues.orders"]))
    );
    siding.cli(&["parked", "retry", "--queue", "orders", "--yes"]).succeeds();
    assert_eq!(siding.await_parked("status=deleted", 1)[0]["offset"], 0);
    siding.await_parked("status=hold", 1);
    assert!(siding.cli(&["rules"]).succeeds().stdout.lines().nth(1).unwrap().starts_with(name));
    assert!(siding.cli(&["rules", "--for-group", text(&group)]).exits(1).stderr.contains("added already"));

    scenario.unset("rules");
    assert_eq!(reload(&scenario, &siding)["removed"], json!([format!("rules.{name}")]));
}

#[test]
fn route_tries_the_rules_on_a_sample_error() {
    let scenario = Scenario::new();
    scenario.queue_without_topic("orders", "mode = 'continuous'");
    scenario.configure(
        "rules = [{ name = 'xml', when = 'xml(\"/a\")', outcome = 'hold' },
                  { name = 'site', error = 'site * is not valid', assign = 'finance', changes = [{ json = '$.site', set = 'B' }] }]",
    );
    let route =
        |more: &[&str]| run(&mut scenario.command(&[&["route", "orders"], more].concat()), br#"{"site":"ZED"}"#);
    let said = route(&["--error", "Site ZED is not valid"]).succeeds().stdout;
    for line in
        ["Site ‹site› is not valid", "Rule       site", "corrected, and retried", r#"{"site":"B"}"#, "rule xml failed"]
    {
        assert!(said.contains(line), "{line}: {said}");
    }
    let failure = |error| route(&["--json", "--error", error]).json()["failure"].clone();
    assert_eq!((&failure("other")["rule"], &failure("other")["max_try_count"]), (&json!(null), &json!(5)));
    assert_eq!(failure("HTTP 400: BMXAA8229W - updated")["max_try_count"], 20);
}
