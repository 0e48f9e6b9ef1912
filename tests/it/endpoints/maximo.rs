//! The `maximo` end point, against the stand-in.

use super::{await_down, held_errors, queue_to};
use crate::support::*;

fn asset(site: &str) -> Record {
    let body = format!("<SyncMXASSET><ASSET><SITEID>{site}</SITEID></ASSET></SyncMXASSET>");
    Record::new(body).header("system", "SAP").header("interface", "MXASSETInterface")
}

#[test]
fn business_errors_group_by_their_code_and_a_refused_login_is_an_outage() {
    let scenario = Scenario::new();
    let maximo = Maximo::behind(&scenario);
    scenario.unset("endpoints.maximo.api_key");
    let (user, password) = (Maximo::USERNAME, Maximo::PASSWORD);
    scenario
        .configure(&format!("endpoints.maximo = {{ username = '{user}', password = '{password}', down_after = 1 }}"));
    ["NORTH", "SOUTH"]
        .iter()
        .for_each(|site| maximo.refuse(site, "BMXAA4153E", &format!("{site} is not a valid site.")));
    let assets = queue_to(&scenario, "maximo", 1);
    assets.send([asset("NORTH"), asset("SOUTH"), Record::new("<nameless/>"), asset("BEDFORD")]);
    let siding = scenario.start();
    let (errors, held) = (held_errors(&siding, 3), siding.await_parked("status=hold", 3));
    assert_eq!(errors[0], "BMXAA4153E - NORTH is not a valid site.");
    assert_eq!(held[0]["error_group"], held[1]["error_group"]);
    assert!(errors[2].contains("no system or no interface"), "{errors:?}");
    assert_eq!(maximo.await_applied(1)[0].destination, "SAP/MXASSETInterface");

    maximo.lock_out(true);
    assets.send([asset("NASHUA")]);
    await_down(&siding, "maximo", "as if to log in");
    maximo.lock_out(false);
    assert!(maximo.await_applied(2)[1].body.contains("NASHUA"));
}

#[test]
fn a_repeat_to_the_rest_api_is_applied_once_and_any_other_conflict_fails() {
    let scenario = Scenario::new();
    let maximo = Maximo::behind(&scenario);
    scenario.configure("endpoints.maximo.object_structure = 'MXAPIASSET'");
    maximo.refuse_with(409, "taken", "BMXAA4129E", "An inventory transaction with that key already exists.");
    maximo.lock_out(true);
    let assets = scenario.queue("assets", 1, "mode = 'sequential'\nmax_try_count = 1\nendpoint = 'maximo'");
    assets.send([r#"{"assetnum":"1"}"#, r#"{"assetnum":"2"}"#].map(Record::new));
    let siding = scenario.start();
    await_down(&siding, "maximo", "BMXAA9549E");
    maximo.lock_out(false);
    maximo.await_applied(2);

    maximo.lose_replies(1);
    assets.send([r#"{"assetnum":"3"}"#, r#"{"assetnum":"taken"}"#].map(Record::new));
    assert!(held_errors(&siding, 1)[0].starts_with("BMXAA4129E - An inventory"));
    let statuses: Vec<_> = scenario.target.tries_of(r#"{"assetnum":"3"}"#).iter().map(|it| it.status).collect();
    assert_eq!(statuses, [None, Some(409)]);
    let applied = maximo.await_applied(3);
    assert!(applied.len() == 3 && applied.iter().all(|it| it.merged && it.destination == "MXAPIASSET"), "{applied:?}");
}

fn assets(count: usize) -> impl Iterator<Item = Record> {
    (0..count).map(|number| Record { key: Some(number.to_string().into()), ..asset(&format!("SITE{number}")) })
}

#[test]
fn a_fault_of_maximo_as_a_whole_is_an_outage_whatever_its_code() {
    // An unknown code costs `down_after` messages a try, and those that were in flight.
    for (code, most_held) in [("BMXAA9301E", 0), ("BMXAA6395E", 0), ("BMXZZ0001E", 20 + 16)] {
        let scenario = Scenario::new();
        let maximo = Maximo::behind(&scenario);
        maximo.refuse("", code, "Nothing works today.");
        queue_to(&scenario, "maximo", 1).send(assets(200));
        let siding = scenario.start();
        await_down(&siding, "maximo", code);
        let tried = scenario.target.requests().len();
        eventually("three more probes", || scenario.target.requests().len() >= tried + 3);
        maximo.refuse_nothing();
        maximo.await_applied(200 - most_held);
        scenario.verify();
        let held = siding.list("/parked", "status=hold").len();
        assert!(held <= most_held, "{code}: {held} are on hold");
        maximo.await_applied(200 - held);
    }
}

#[test]
fn one_code_that_names_another_value_for_each_message_is_no_outage() {
    let scenario = Scenario::new();
    let maximo = Maximo::behind(&scenario);
    (0..60).for_each(|n| maximo.refuse(&format!("SITE{n}<"), "BMXAA4153E", &format!("SITE{n} is not a valid site.")));
    queue_to(&scenario, "maximo", 1).send(assets(60));
    let siding = scenario.start();
    held_errors(&siding, 60);
    assert_eq!(scenario.target.requests().len(), 60);
}

#[test]
fn with_the_starters_settings_a_slow_call_is_applied_once_and_maximo_stays_up() {
    for file in ["maximo.toml", "src/cli/starters/maximo.toml"] {
        let settings: toml::Table = std::fs::read_to_string(repository(file)).unwrap().parse().unwrap();
        let on_timeout = &settings["endpoints"]["maximo"]["on_timeout"];
        let scenario = Scenario::new();
        let maximo = Maximo::behind(&scenario);
        scenario.configure(&format!("endpoints.maximo = {{ timeout = '2s', on_timeout = {on_timeout} }}"));
        maximo.answer_late("SLOW", seconds(30));
        let queue = scenario.queue("in", 1, "mode = 'continuous'\nendpoint = 'maximo'");
        queue.send([asset("SLOW")]);
        let siding = scenario.start();
        assert!(held_errors(&siding, 1)[0].contains("no reply within 2s"));
        let endpoints = siding.list("/endpoints", "");
        assert!(endpoints.iter().all(|endpoint| endpoint["state"] != "down"), "{endpoints:?}");
        queue.send([asset("QUICK")]);
        let applied = maximo.await_applied(2);
        assert!(applied.len() == 2 && applied[1].body.contains("QUICK"), "{applied:?}");
    }
}

#[test]
fn a_user_name_goes_to_the_oslc_route_and_logs_in_once_for_each_session() {
    for (login, structure) in
        [("maxauth", "object_structure = 'MXAPIASSET'"), ("basic", "object_structure = 'MXAPIASSET'"), ("maxauth", "")]
    {
        let scenario = Scenario::new();
        let maximo = Maximo::behind(&scenario);
        if login == "basic" {
            maximo.use_ldap();
        }
        scenario.unset("endpoints.maximo.api_key");
        let (user, password) = (Maximo::USERNAME, Maximo::PASSWORD);
        scenario.configure(&format!(
            "[endpoints.maximo]\nusername = '{user}'\npassword = '{password}'\nlogin = '{login}'\n{structure}"
        ));
        let queue = queue_to(&scenario, "maximo", 1);
        queue.send(assets(50).map(|asset| Record { value: Some(b"{}".into()), ..asset }));
        scenario.start();
        maximo.await_applied(50);
        assert_eq!(maximo.logins(), 1, "{login} {structure}");

        maximo.end_sessions();
        queue.send(assets(10).map(|asset| Record {
            key: Some(b"one lane".into()),
            value: Some(b"{}".into()),
            ..asset
        }));
        maximo.await_applied(60);
        assert_eq!((maximo.logins(), scenario.target.requests().len()), (2, 60), "{login} {structure}");
    }
}
