//! Signing in to the console, and TLS on the listener. What a person sees is tested in tests/browser.

use crate::{support::*, triage::ONE_TRY};

const PASSWORD: &str = "a long password";

fn add_user(scenario: &Scenario, password: &str) {
    let hash = run(binary().arg("hash-password"), password.as_bytes()).succeeds().stdout;
    scenario.configure(&format!("auth.users.ops = {{ password_hash = '{}', role = 'operator' }}", hash.trim()));
}

fn attempt(siding: &Siding, name: &str, password: &str) -> Response {
    siding.request("POST", "/sign-in", &[("origin", &siding.url())], format!("name={name}&password={password}"))
}

fn sign_in(siding: &Siding) -> String {
    cookie_of(attempt(siding, "OPS", PASSWORD))
}

fn cookie_of(response: Response) -> String {
    let response = response.is(303);
    let (cookie, attributes) = response.headers["set-cookie"].to_str().unwrap().split_once(';').unwrap();
    assert!(attributes.contains("HttpOnly") && attributes.contains("SameSite=Lax"));
    cookie.into()
}

/// Two nodes on one database.
fn cluster(scenario: &Scenario) -> [std::sync::Arc<Siding>; 2] {
    scenario.use_postgres();
    scenario.queue("orders", 2, ONE_TRY);
    add_user(scenario, PASSWORD);
    [scenario.start(), scenario.start()]
}

#[test]
fn a_sign_in_holds_on_every_node_until_it_is_ended_or_the_password_changes() {
    let scenario = Scenario::new();
    let [first, second] = cluster(&scenario);
    let read = |cookie: &str| second.request("GET", "/api/v1/queues", &[("cookie", cookie)], "").status;
    let (ended, kept) = (sign_in(&first), sign_in(&first));
    assert_eq!([read(&ended), read(&format!("{ended}0"))], [200, 401]);
    first.request("POST", "/sign-out", &[("cookie", &ended), ("origin", &first.url())], "").is(303);
    second.restart();
    assert_eq!([read(&ended), read(&kept)], [401, 200]);
    add_user(&scenario, "another password");
    second.restart();
    assert_eq!(read(&kept), 401);
    assert!(!first.log().contains(PASSWORD));
}

fn status_with(siding: &Siding, cookie: &str) -> u16 {
    siding.request("GET", "/api/v1/parked", &[("cookie", cookie)], "").status
}

#[test]
fn a_sign_in_that_a_restart_or_a_reload_ended_stays_ended_when_the_user_is_put_back() {
    const TOKEN: &str = "admin-0123456789abcdef";
    for is_shared in [false, true] {
        let scenario = Scenario::new();
        is_shared.then(|| scenario.use_postgres());
        scenario.queue("orders", 1, ONE_TRY);
        let hash = run(binary().arg("hash-password"), PASSWORD.as_bytes()).succeeds().stdout;
        let user = |name: &str| format!("auth.users.{name} = {{ password_hash = '{}', role = 'viewer' }}", hash.trim());
        scenario.configure(&format!("auth.tokens.admin = {{ token = '{TOKEN}', role = 'operator' }}"));
        ["ops", "other"].iter().for_each(|name| scenario.configure(&user(name)));
        let siding = scenario.start();
        siding.use_token(TOKEN);
        let other = cookie_of(attempt(&siding, "other", PASSWORD));
        let reload: &dyn Fn() = &|| {
            // Making a command writes the configuration.
            scenario.command(&[]);
            siding.post("/reload", serde_json::json!({})).is(200);
        };
        for apply in [reload, &|| siding.restart()] {
            let cookie = sign_in(&siding);
            assert_eq!(status_with(&siding, &cookie), 200);
            // No request comes between the two, as when a laptop is shut.
            scenario.unset("auth.users.ops");
            apply();
            scenario.configure(&user("ops"));
            apply();
            assert_eq!([status_with(&siding, &cookie), status_with(&siding, &other)], [401, 200]);
            siding.restart();
            assert_eq!([status_with(&siding, &cookie), status_with(&siding, &other)], [401, 200]);
        }
    }
}

#[test]
fn a_sign_out_while_the_database_is_silent_takes_the_cookie_and_reaches_every_node_later() {
    let scenario = Scenario::new();
    let mut url: url::Url = scenario.use_postgres().parse().unwrap();
    scenario.queue("orders", 1, ONE_TRY);
    add_user(&scenario, PASSWORD);
    let direct = scenario.start();
    let proxy = Proxy::to(url.socket_addrs(|| None).unwrap()[0]);
    url.set_port(Some(proxy.address().port())).unwrap();
    scenario.configure(&format!("service.database = '{url}'"));
    let cut_off = scenario.start();
    let cookie = sign_in(&cut_off);
    proxy.blackhole();
    let answer = cut_off.request("POST", "/sign-out", &[("cookie", &cookie), ("origin", &cut_off.url())], "").is(202);
    assert!(answer.headers["set-cookie"].to_str().unwrap().contains("-session=; Path=/; Max-Age=0"));
    assert_eq!([status_with(&cut_off, &cookie), status_with(&direct, &cookie)], [401, 200]);
    proxy.mend();
    eventually("the other node refuses it", || status_with(&direct, &cookie) == 401);
}

#[test]
fn a_cookie_counts_beside_a_proxys_login_and_only_for_the_user_whom_the_page_shows() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, ONE_TRY);
    add_user(&scenario, PASSWORD);
    let siding = scenario.start();
    let cookie = sign_in(&siding);
    let pause = |headers: &[_]| siding.request("POST", "/api/v1/queues/orders/pause", headers, "");
    let (cookie, own) = (("cookie", &*cookie), ("sec-fetch-site", "same-origin"));
    for login in ["Basic cHJveHk6c2VjcmV0", "Bearer a-proxys-own", "Negotiate YQ=="] {
        let login = ("authorization", login);
        assert_eq!(
            [&[login, cookie, own][..], &[login, cookie], &[login, own]].map(|it| pause(it).status),
            [200, 403, 401]
        );
    }
    pause(&[cookie, own, ("siding-shown-user", "%6Fps")]).is(200);
    assert!(pause(&[cookie, own, ("siding-shown-user", "other")]).is(401).text().contains("now signed in as ops"));
    assert!(pause(&[own, ("siding-shown-user", "ops")]).is(401).text().contains("your sign-in has ended"));
}

#[test]
fn a_refusal_is_a_page_for_a_browser_and_stays_json_for_a_program() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, ONE_TRY);
    let siding = scenario.start();
    for (path, status) in [("/api/v1/parked?status=held", 400), ("/api/v1/parked/7", 404), ("/parkd", 404)] {
        for (accept, media_type) in [
            ("text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", "text/html; charset=utf-8"),
            ("text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2", "application/problem+json"),
            ("*/*", "application/problem+json"),
        ] {
            assert_eq!(
                siding.request("GET", path, &[("accept", accept)], "").is(status).headers["content-type"],
                media_type
            );
        }
    }
}

#[test]
fn attempts_are_counted_over_all_nodes_and_alike_for_a_name_that_does_not_exist() {
    let scenario = Scenario::new();
    let nodes = cluster(&scenario);
    for name in ["ops", "nobody"] {
        for count in 0..10 {
            attempt(&nodes[count % 2], name, if name == "ops" { "wrong" } else { PASSWORD }).is(403);
        }
        assert!(attempt(&nodes[0], name, PASSWORD).is(429).headers.contains_key("retry-after"));
    }
}

#[test]
fn a_cookie_changes_nothing_for_a_request_from_another_site() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, ONE_TRY);
    add_user(&scenario, PASSWORD);
    let siding = scenario.start();
    let cookie = sign_in(&siding);
    let post = |path, sign| siding.request("POST", path, &[("cookie", &cookie), sign], "");
    for path in ["/api/v1/queues/orders/pause", "/sign-out", "/sign-in"] {
        for sign in [("origin", "https://example.com"), ("sec-fetch-site", "same-site"), ("accept", "*/*")] {
            assert!(!post(path, sign).is(403).text().contains("is wrong"));
        }
    }
    post("/api/v1/queues/orders/pause", ("sec-fetch-site", "same-origin")).is(200);
    let page = siding.request("GET", "/", &[("cookie", &cookie)], "").is(200);
    assert!(page.headers["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
}

#[test]
fn every_node_shows_the_same_sum_of_all_nodes_tries() {
    let scenario = Scenario::new();
    scenario.use_postgres();
    let queue = scenario.queue("orders", 2, ONE_TRY);
    let nodes = scenario.start_cluster(2, "orders");
    queue.send(numbered(20, 10).map(|record| record.partition(0)));
    queue.send(numbered(30, 10).map(|record| record.partition(1)));
    scenario.target.await_accepted(50);
    let series = r#"siding_tries_total{queue="orders",endpoint="target",outcome="delivered"}"#;
    let own = |node: &std::sync::Arc<Siding>| node.metric(series).unwrap_or_default();
    eventually("each node has made some of the tries", || {
        matches!([own(&nodes[0]), own(&nodes[1])], [20.0, 30.0] | [30.0, 20.0])
    });
    for node in nodes.iter() {
        node.await_api("/rates", |rates| {
            let minutes = rates["items"][0]["minutes"].as_array().unwrap();
            minutes.iter().filter_map(|minute| minute["delivered"].as_u64()).sum::<u64>() == 50
        });
    }
}

#[test]
fn with_tls_the_listener_speaks_only_https() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, ONE_TRY);
    let file = |name| scenario.services.tls_file(name);
    scenario.configure(&format!("service.tls = {{ cert = '{}', key = '{}' }}", file("server.pem"), file("server.key")));
    let siding = scenario.start();
    assert!(siding.url().starts_with("https://"));
    let status = |url: String| run(siding.client(&["status", "--url", &url]).env("SSL_CERT_FILE", file("ca.pem")), b"");
    assert!(status(siding.url()).succeeds().stdout.contains("orders"));
    status(siding.url().replace("https", "http")).exits(1);
}

#[test]
fn a_short_password_is_not_hashed_and_a_password_is_not_taken_for_a_hash() {
    assert!(run(binary().arg("hash-password"), b"short\n").exits(2).stderr.contains("at least 8"));
    let scenario = Scenario::new();
    scenario.queue_without_topic("orders", ONE_TRY);
    scenario.configure(&format!("auth.users.ops = {{ password_hash = '{PASSWORD}', role = 'operator' }}"));
    let errors = run(&mut scenario.command(&["check"]), b"").exits(2).stderr;
    assert!(errors.contains("siding hash-password") && !errors.contains(PASSWORD), "{errors}");
}
