//! The manual's OpenID example on a real Keycloak, whose realm has only its users, their roles and the client.

use std::collections::BTreeMap;

use reqwest::{Client, redirect::Policy};

use super::{CONTINUOUS, says};
use crate::support::*;

const PUBLIC: &str = "https://apps.example.com";

fn cookies(headers: &reqwest::header::HeaderMap) -> String {
    let pairs =
        headers.get_all("set-cookie").iter().filter_map(|line| line.to_str().ok()?.split(';').next()?.split_once('='));
    let pairs = BTreeMap::from_iter(pairs.filter(|(_, value)| !value.is_empty()));
    Vec::from_iter(pairs.iter().map(|(name, value)| format!("{name}={value}"))).join("; ")
}

/// Does what a browser would, and gives Siding's last answer.
fn sign_in(node: &Siding, user: &str, password: &str) -> Response {
    let begun = node.request("GET", "/siding/sign-in/oidc", &[], "").is(303);
    let browser = Client::builder().no_proxy().redirect(Policy::none()).timeout(PATIENCE).build().unwrap();
    let back = block_on(async {
        let page = browser.get(begun.headers["location"].to_str().unwrap()).send().await.unwrap();
        let (jar, page) = (cookies(page.headers()), page.text().await.unwrap());
        let action = page.split_once(" action=\"").unwrap_or_else(|| panic!("{page}")).1.split('"').next().unwrap();
        let form =
            browser.post(action.replace("&amp;", "&")).header("content-type", "application/x-www-form-urlencoded");
        let answer =
            form.header("cookie", jar).body(format!("username={user}&password={password}")).send().await.unwrap();
        answer.headers()["location"].to_str().unwrap().to_owned()
    });
    node.request("GET", back.strip_prefix(PUBLIC).unwrap(), &[("cookie", &cookies(&begun.headers))], "")
}

#[test]
fn realm_roles_let_people_in_within_their_limits_and_the_log_says_why_others_are_refused() {
    let scenario = Scenario::new();
    let exports = scenario.services.script(&["start", "keycloak"], b"").succeeds().stdout;
    let issuer = format!("http://{}/realms/plant", exports.trim().rsplit_once('=').unwrap().1);
    let password = scenario.services.variable("PASSWORD");
    scenario.configure(&format!(
        "service.public_url = '{PUBLIC}/siding'
         auth.tokens.test = {{ token = 'a-token-for-tests', role = 'operator' }}
         [auth.oidc]
         issuer = '{issuer}'\nclient_id = 'siding'\nclient_secret = '{password}'\nrole_claim = 'realm_access.roles'
         roles.integration-admins = 'operator'
         roles.helpdesk = 'viewer'
         roles.finance = {{ role = 'operator', queues = ['gl*'], systems = ['SAP_*'] }}"
    ));
    scenario.target.answer(|_| Reply::status(400));
    for queue in ["gl-in", "orders"] {
        let of = |system: &str| Record::new(format!("{queue} {system}")).header("system", system);
        scenario.queue(queue, 1, CONTINUOUS).send(["sap_fi", "SAPXFI", "GIS"].map(of));
    }
    // It builds itself at its first start, which takes a minute of one core.
    let client = Client::builder().no_proxy().build().unwrap();
    within(5 * PATIENCE, "Keycloak to answer", || {
        let answer = block_on(async { client.get(&issuer).send().await });
        answer.and_then(reqwest::Response::error_for_status).map(drop).map_err(|error| error.to_string())
    });
    let node = scenario.start();
    node.use_token("a-token-for-tests");
    let parked = node.await_parked("status=hold", 6);
    let id_of = |queue: &str, system: &str| {
        id(parked.iter().find(|it| it["queue"] == queue && it["system"] == system).unwrap())
    };

    for (user, sees, may_retry) in
        [("admin-1", 6, [true; 3]), ("finance-1", 1, [true, false, false]), ("finance-2", 6, [true, false, false])]
    {
        let answer = sign_in(&node, user, password).is(303);
        assert_eq!(answer.headers["location"], "/siding/");
        let cookie = cookies(&answer.headers);
        let headers = [("cookie", &*cookie), ("origin", PUBLIC), ("content-type", "application/json")];
        let listed = node.request("GET", "/siding/api/v1/parked?status=all", &headers, "").is(200).json();
        assert_eq!(listed["items"].as_array().unwrap().len(), sees, "{user}");
        let retries = |(queue, system)| {
            let answer =
                node.request("POST", &format!("/api/v1/parked/{}/retry", id_of(queue, system)), &headers, "{}");
            assert!([200, 403, 404].contains(&answer.status), "{}", answer.text());
            node.await_parked("status=hold", 6);
            answer.status == 200
        };
        assert_eq!([("gl-in", "sap_fi"), ("gl-in", "SAPXFI"), ("orders", "sap_fi")].map(retries), may_retry, "{user}");
    }
    says(&sign_in(&node, "canteen-1", password).is(403).text(), &["canteen-1 has no role here"]);
    says(&node.log(), &["a single sign-on was refused", "listed in auth.oidc.roles; it has [canteen]"]);

    scenario.unset("auth.oidc.roles");
    scenario.configure("[auth.oidc]\nrole_claim = 'email'\nroles = { 'canteen-1@example.com' = 'viewer', 'admin-1@example.com' = 'viewer' }");
    node.restart();
    sign_in(&node, "admin-1", password).is(303);
    says(&sign_in(&node, "canteen-1", password).is(403).text(), &["e-mail address is verified"]);
    scenario.services.script(&["halt", "keycloak"], b"").succeeds();
}
