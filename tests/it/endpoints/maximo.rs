//! The `maximo` end point, against the stand-in.

use super::{await_down, held_errors, queue_to};
use crate::support::*;

fn asset(site: &str) -> Record {
    let body = format!("<SyncMXASSET><ASSET><SITEID>{site}</SITEID></ASSET></SyncMXASSET>");
    Record::new(body).header("system", "SAP").header("interface", "MXASSETInterface")
}

#[test]
fn business_errors_group_by_their_code_and_only_a_refused_login_is_an_outage() {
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
