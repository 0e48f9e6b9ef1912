//! External systems posting to Siding as they would to Maximo.

use base64::{Engine as _, prelude::BASE64_STANDARD as BASE64};

use crate::support::*;

const INBOUND: &str = "format = 'maximo'\ndirection = 'inbound'\nstart = 'earliest'\nendpoint = 'maximo'";
const TOKEN: &str = "sender-token-0123";
const ASSET: &str = r#"<SyncMXASSET xmlns="http://www.ibm.com/maximo"><MXASSETSet>
    <ASSET action="AddChange"><ASSETNUM>11430</ASSETNUM></ASSET></MXASSETSet></SyncMXASSET>"#;

fn inbound(scenario: &Scenario) -> Maximo {
    scenario.queue("cqin", 3, &format!("{INBOUND}\nmode = 'continuous'\norder_by.xml = '//ASSETNUM'"));
    scenario.queue("sqin", 1, &format!("{INBOUND}\nmode = 'sequential'\nmax_message_size = 1000"));
    scenario.configure(&format!(
        "auth.tokens.sap = {{ token = '{TOKEN}', role = 'sender', queues = ['cqin', 'sqin'] }}
         auth.tokens.ops = {{ token = 'viewer-token-0123', role = 'viewer' }}
         [sources.meaweb]
         type = 'esqueue'
         routes = [{{ system = 'SAP', interface = 'MXPO*', queue = 'sqin' }}, {{ system = 'SAP', queue = 'cqin' }}]"
    ));
    // The checkers know only of what a test produces itself.
    scenario.unchecked();
    Maximo::behind(scenario)
}

#[test]
fn xml_posted_with_each_of_maximos_logins_reaches_maximo_through_one_partition_of_cqin() {
    let scenario = Scenario::new();
    let maximo = inbound(&scenario);
    let siding = scenario.start();
    siding.use_token("viewer-token-0123");

    let login = BASE64.encode(format!("SAP:{TOKEN}"));
    let (basic, bearer, query) = (format!("Basic {login}"), format!("Bearer {TOKEN}"), format!("?apikey={TOKEN}"));
    let ways = [("apikey", TOKEN), ("maxauth", &login), ("authorization", &basic), ("authorization", &bearer)];
    let ways = ways.map(|header| (header, "")).into_iter().chain([(("accept", "*/*"), &*query)]);
    for (offset, (header, query)) in ways.enumerate() {
        let path = format!("/meaweb/esqueue/SAP/MXASSETInterface{query}");
        let sent = siding.request("POST", &path, &[header, ("content-type", "text/xml")], ASSET).is(200).json();
        assert_eq!(sent["offset"], offset);
    }
    let applied = maximo.await_applied(5);
    assert!(applied.iter().all(|one| one.destination == "SAP/MXASSETInterface" && one.body == ASSET), "{applied:?}");
    assert_eq!(scenario.target.requests()[0].header("content-type"), Some("text/xml"));
    assert_eq!(siding.list("/queues/cqin/messages", "from=earliest")[0]["key"], "11430");

    siding.request("POST", "/meaweb/esqueue/SAP/MXPOInterface", &[("apikey", TOKEN)], "<SyncMXPO/>").is(200);
    assert_eq!(maximo.await_applied(6)[5].destination, "SAP/MXPOInterface");
    assert_eq!(siding.list("/queues/sqin/messages", "from=earliest").len(), 1);
}

#[test]
fn a_post_that_cannot_be_queued_is_refused_with_its_own_status() {
    let scenario = Scenario::new();
    inbound(&scenario);
    let siding = scenario.start();
    let post = |system: &str, header, body: &str| {
        siding.request("POST", &format!("/meaweb/esqueue/{system}/MXPOInterface"), &[header], body.to_owned())
    };
    let asked = post("SAP", ("accept", "*/*"), ASSET).is(401);
    assert_eq!(asked.headers["www-authenticate"], "Basic realm=\"siding\"");
    post("SAP", ("apikey", "wrong"), ASSET).is(401);
    let another_user = BASE64.encode(format!("ops:{TOKEN}"));
    post("SAP", ("maxauth", &another_user), ASSET).is(401);
    post("SAP", ("apikey", "viewer-token-0123"), ASSET).is(403);
    post("OTHER", ("apikey", TOKEN), ASSET).is(404);
    post("SAP", ("apikey", TOKEN), "").is(400);
    post("SAP", ("apikey", TOKEN), &"x".repeat(1001)).is(413);
    siding.request("GET", "/api/v1/queues", &[("apikey", "viewer-token-0123")], "").is(401);
    assert_eq!(post("SAP", ("apikey", TOKEN), &"x".repeat(1000)).is(200).json()["offset"], 0);
}

#[test]
fn a_post_gets_503_while_kafka_is_away() {
    let scenario = Scenario::new();
    inbound(&scenario);
    let away = Target::start();
    let address = away.listener.address;
    scenario.configure(&format!(
        "providers.kafka = {{ bootstrap_servers = '{address}', properties = {{ 'message.timeout.ms' = 500 }} }}"
    ));
    let siding = scenario.start();
    siding.request("POST", "/meaweb/esqueue/SAP/MXASSETInterface", &[("apikey", TOKEN)], ASSET).is(503);
}
