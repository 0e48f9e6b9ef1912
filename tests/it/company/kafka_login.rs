//! OAUTHBEARER on a real broker, which checks each token's signature and ends a session when its token expires.

use std::time::{Duration, Instant, SystemTime};

use josekit::{
    jws::{JwsHeader, RS256},
    jwt::{self, JwtPayload},
};
use serde_json::json;

use super::{CONTINUOUS, await_reason, says, siding};
use crate::support::*;

const LIFE: Duration = Duration::from_secs(6);

fn token(key: &[u8], audience: &str, life: Duration) -> String {
    let (mut header, mut claims) = (JwsHeader::new(), JwtPayload::new());
    header.set_key_id("test");
    claims.set_subject("siding");
    claims.set_issuer("https://login.example.com");
    claims.set_audience(vec![audience]);
    // The broker counts whole seconds.
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    claims.set_claim("iat", Some(now.into())).unwrap();
    claims.set_claim("exp", Some((now + life.as_secs() + 1).into())).unwrap();
    jwt::encode_with_signer(&claims, &header, &RS256.signer_from_pem(key).unwrap()).unwrap()
}

/// With the key that the broker trusts.
fn scenario(oauth: &str) -> (Scenario, Vec<u8>) {
    let scenario = Scenario::new();
    scenario.configure(&format!(
        "[providers.kafka]\nbootstrap_servers = '{}'\nsecurity_protocol = 'SASL_PLAINTEXT'
         sasl_mechanism = 'OAUTHBEARER'\noauth = {oauth}",
        scenario.services.variable("KAFKA_OAUTH")
    ));
    let key = std::fs::read(scenario.services.tls_file("server.key")).unwrap();
    (scenario, key)
}

#[test]
fn delivery_outlasts_its_tokens_and_says_why_while_the_token_server_is_away() {
    let server = Target::start();
    let (scenario, key) = scenario(&format!(
        "{{ token_url = '{}/token', client_id = 'siding', client_secret = 'oauth-secret', scopes = ['a', 'b'], \
         extensions = {{ logicalCluster = 'lkc-1' }} }}",
        server.url()
    ));
    server.answer(move |request| {
        let asked = (request.header("authorization"), request.text());
        if asked != (Some("Basic c2lkaW5nOm9hdXRoLXNlY3JldA=="), "grant_type=client_credentials&scope=a+b".into()) {
            return Reply::status(400);
        }
        Reply::ok()
            .body(json!({ "access_token": token(&key, "kafka", LIFE), "expires_in": LIFE.as_secs() }).to_string())
    });
    let orders = scenario.queue("orders", 2, CONTINUOUS);
    let (node, began, mut sent) = (scenario.start(), Instant::now(), 0);
    while began.elapsed() < 3 * LIFE {
        sent += orders.send(numbered(10, 5)).len();
        scenario.target.await_accepted(sent);
        std::thread::sleep(millis(200));
    }
    // One for all of the provider's clients, every half of a token's life.
    let (asked, due) = (server.requests().len() as u64, began.elapsed().as_secs() / 3);
    assert!((3..=due + 3).contains(&asked), "{asked} tokens were fetched");

    server.listener.close();
    await_reason(&node, "orders", "cannot get an OAuth token: the token server at http://127.0.0.1");
    sent += orders.send(numbered(10, 5)).len();
    server.listener.open();
    scenario.target.await_accepted(sent);
    node.await_state("orders", 0, "running");
    says(&node.log(), &["Kafka's login is at risk", "token is renewed again"]);
    assert!(!node.log().contains("eyJ") && !node.log().contains("oauth-secret"));
}

#[test]
fn a_token_file_is_followed_and_serves_writing_too_and_a_wrong_token_is_named() {
    let (scenario, key) = scenario("{ token_file = 'token' }");
    scenario.unchecked();
    let orders = scenario.queue_without_topic("orders", CONTINUOUS);
    says(&siding(&scenario, &["topics", "create"]).exits(1).stdout, &["cannot get an OAuth token: cannot read"]);
    scenario.file("token", token(&key, "another", PATIENCE * 3));
    says(&siding(&scenario, &["topics", "create"]).exits(1).stdout, &["invalid_token", "check the provider's `oauth`"]);
    scenario.file("token", token(&key, "kafka", PATIENCE * 3) + "\r\n");
    siding(&scenario, &["topics", "create"]).succeeds();

    scenario.file("token", token(&key, "kafka", seconds(2)));
    let node = scenario.start();
    await_reason(&node, "orders", "whatever renews it has stopped");
    scenario.file("token", token(&key, "kafka", PATIENCE * 3));
    node.await_state("orders", 0, "running");
    node.call("POST", "/queues/orders/messages", None, "sent").is(201);
    scenario.target.await_accepted(1);
    assert_eq!(orders.topic.partitions(), 3);
}

/// Only MSK could take this token. That the broker reads it as one, and refuses it, shows the way there.
#[test]
fn a_token_for_aws_reaches_the_broker_and_missing_keys_are_named() {
    let (scenario, _) = scenario("{ aws_region = 'eu-west-1' }");
    scenario.queue("orders", 1, CONTINUOUS);
    scenario.unchecked();
    scenario.set_env("AWS_EC2_METADATA_DISABLED", "true");
    says(&siding(&scenario, &["topics", "list"]).exits(1).stdout, &["there are no keys for AWS"]);
    scenario.set_env("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE");
    scenario.set_env("AWS_SECRET_ACCESS_KEY", "not-a-key");
    says(&siding(&scenario, &["topics", "list"]).exits(1).stdout, &["invalid_token"]);
}
