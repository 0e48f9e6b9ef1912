//! Templates, authentication, signing, and replies whose status does not tell the whole story.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc,
    },
};

use base64::{Engine, prelude::BASE64_STANDARD};
use openssl::{
    hash::MessageDigest,
    pkey::PKey,
    sign::Signer,
    ssl::{SslAcceptor, SslFiletype, SslMethod, SslVerifyMode},
};

use super::{await_down, held_errors, queue_to};
use crate::support::*;

#[test]
fn a_value_fills_its_place_in_the_url_and_the_headers_or_its_message_is_held() {
    let scenario = Scenario::new();
    scenario.configure(&format!(
        "[endpoints.target]
         url = '{}/orders/{{{{ json.id }}}}?site={{{{ key }}}}'
         headers = {{ X-Order = 'no. {{{{ json.id }}}}' }}
         auth = {{ type = 'basic', username = 'ann', password = 'pass:word' }}",
        scenario.target.url()
    ));
    let bodies = [r#"{"id":"a/b c?\r\nd"}"#, r#"{"id":"../other"}"#, r#"{"id":""}"#, "{}"];
    queue_to(&scenario, "target", 1)
        .send(bodies.iter().zip(0..).map(|(body, n)| Record::keyed(format!("&{n}"), *body)));
    let errors = held_errors(&scenario.start(), 3);
    assert!(errors.iter().all(|error| error.contains("the URL cannot be made")), "{errors:?}");
    scenario.verify();
    let [request] = &scenario.target.requests()[..] else { panic!("only one can be sent") };
    assert_eq!(request.path, "/orders/a%2Fb%20c%3F%0D%0Ad?site=%260");
    assert_eq!(request.header("x-order"), Some("no. a/b c?%0D%0Ad"));
    assert_eq!(request.header("authorization"), Some("Basic YW5uOnBhc3M6d29yZA=="));
}

#[test]
fn one_oauth_token_serves_all_tries_until_it_is_refused_and_never_shows() {
    let (scenario, issuer, valid) = (Scenario::new(), Target::start(), Arc::new(AtomicUsize::new(1)));
    let mut issued = 0;
    issuer.answer(move |_| {
        issued += 1;
        Reply::ok()
            .body(format!(r#"{{"access_token":"fetched-token-{issued}","expires_in":"3600"}}"#))
            .after(millis(100))
    });
    let current = valid.clone();
    scenario.target.answer(move |request| match request.header("authorization").unwrap() {
        token if token != format!("Bearer fetched-token-{}", current.load(SeqCst)) => Reply::status(401),
        token if request.text() == "echo" => Reply::status(400).body(format!("you sent {token}")),
        _ => Reply::ok(),
    });
    scenario.configure(&format!(
        "endpoints.target.auth = {{ type = 'oauth2', token_url = '{}/token', client_id = 'siding', \
         client_secret = 'a secret+', scopes = ['read', 'write'] }}",
        issuer.url()
    ));
    let orders = queue_to(&scenario, "target", 2);
    orders.send(numbered(40, 40));
    let siding = scenario.start();
    scenario.target.await_accepted(40);
    let [fetch] = &issuer.requests()[..] else { panic!("one fetch should serve them all") };
    assert_eq!(fetch.text(), "grant_type=client_credentials&scope=read+write");
    assert_eq!(
        fetch.header("authorization").unwrap(),
        format!("Basic {}", BASE64_STANDARD.encode("siding:a+secret%2B"))
    );

    valid.store(2, SeqCst);
    orders.send(numbered(40, 40).chain([Record::new("echo")]));
    scenario.target.await_accepted(80);
    let held = siding.get(&format!("/parked/{}", id(&siding.await_parked("status=hold", 1)[0]))).to_string();
    assert_eq!(issuer.requests().len(), 2);
    assert!(held.contains("you sent Bearer [secret]") && !(held + &siding.log()).contains("fetched-token"));

    issuer.answer(|_| Reply::status(400).body(r#"{"error":"invalid_client"}"#));
    valid.store(3, SeqCst);
    orders.send([Record::new("later")]);
    await_down(&siding, "target", "cannot get an OAuth token: HTTP 400: invalid_client");
    issuer.answer(|_| Reply::ok().body(r#"{"access_token":"fetched-token-3","expires_in":0.001}"#));
    scenario.target.await_accepted(81);
    let fetches = issuer.requests().len();
    orders.send([Record::new("after expiry")]);
    scenario.target.await_accepted(82);
    assert_eq!((issuer.requests().len(), scenario.target.tries_of("after expiry").len()), (fetches + 1, 1));
}

#[test]
fn a_signed_request_with_a_bearer_token_goes_through_the_proxy() {
    let (scenario, behind, key) = (Scenario::new(), Target::start(), [9; 32]);
    scenario.configure(&format!(
        "[endpoints.target]
         url = '{}/hook'
         proxy = 'http://ann:proxy-password@{}'
         auth = {{ type = 'bearer', token = 'fixed-token' }}
         signing_secret = 'whsec_{}'",
        behind.url(),
        scenario.target.listener.address,
        BASE64_STANDARD.encode(key)
    ));
    queue_to(&scenario, "target", 1).send([Record::new("signed")]);
    scenario.start();
    scenario.verify();
    let request = &scenario.target.requests()[0];
    let header = |name| request.header(name).unwrap();
    assert_eq!((&request.path, behind.requests().len()), (&format!("{}/hook", behind.url()), 0));
    assert_eq!(header("proxy-authorization"), format!("Basic {}", BASE64_STANDARD.encode("ann:proxy-password")));
    assert_eq!((header("authorization"), header("webhook-id")), ("Bearer fixed-token", header("idempotency-key")));
    assert!((chrono::Utc::now().timestamp() - header("webhook-timestamp").parse::<i64>().unwrap()).abs() < 300);
    let (key, signed) =
        (PKey::hmac(&key).unwrap(), format!("{}.{}.signed", header("webhook-id"), header("webhook-timestamp")));
    let signature = Signer::new(MessageDigest::sha256(), &key).unwrap().sign_oneshot_to_vec(signed.as_bytes()).unwrap();
    assert_eq!(header("webhook-signature"), format!("v1,{}", BASE64_STANDARD.encode(signature)));
}

#[test]
fn a_target_that_demands_a_certificate_is_down_until_it_gets_one() {
    let scenario = Scenario::new();
    let file = |name| scenario.services.tls_file(name);
    let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
    acceptor.set_certificate_chain_file(file("server.pem")).unwrap();
    acceptor.set_private_key_file(file("server.key"), SslFiletype::PEM).unwrap();
    acceptor.set_ca_file(file("ca.pem")).unwrap();
    acceptor.set_verify(SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT);
    let (acceptor, listener, (served, seen)) =
        (acceptor.build(), TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let mut stream = listener.incoming().find_map(|stream| acceptor.accept(stream.ok()?).ok()).unwrap();
        let head: Vec<_> =
            BufReader::new(&mut stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        stream.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
        served.send(head).unwrap();
    });
    scenario.configure(&format!("endpoints.target = {{ url = 'https://{address}/', tls.ca = '{}' }}", file("ca.pem")));
    queue_to(&scenario, "target", 1).topic.produce(None, [Record::keyed("mutual", "")]);
    let siding = scenario.start();
    await_down(&siding, "target", &address.to_string());
    scenario.configure(&format!(
        "endpoints.target.tls = {{ cert = '{}', key = '{}' }}",
        file("client.pem"),
        file("client.key")
    ));
    siding.restart();
    assert!(seen.recv_timeout(PATIENCE).unwrap().contains(&"siding-key: mutual".into()));
}

#[test]
fn an_error_in_the_body_of_a_200_and_a_soap_fault_of_either_version_fail_with_their_text() {
    let scenario = Scenario::new();
    scenario.configure(
        "endpoints.target = { failed_when = 'reply.json.ok == false', error_text = 'reply.json.why', down_after = 1 }",
    );
    let soap =
        |fault| format!(r#"<s:Envelope xmlns:s="urn:soap"><s:Body><s:Fault>{fault}</s:Fault></s:Body></s:Envelope>"#);
    let old = soap("<faultcode>s:Client.Site</faultcode><faultstring>No site &lt;X&gt;</faultstring>");
    let new = soap("<s:Code><s:Value>s:Sender</s:Value></s:Code><s:Reason><s:Text>No asset</s:Text></s:Reason>");
    scenario.target.answer(move |request| match request.text().as_str() {
        "late" => Reply::ok()
            .body(format!(r#"{{"pad":"{}","ok":false,"why":"closed"}}"#, "x".repeat(200_000)))
            .accepting(false),
        "old" => Reply::status(500).body(old.clone()),
        "new" => Reply::ok().body(new.clone()).accepting(false),
        "fine" => Reply::ok().body(r#"{"ok":true}"#),
        "mention" => Reply::ok().body("<Asset><Fault><faultcode>7</faultcode></Fault></Asset>"),
        _ => Reply::status(204),
    });
    queue_to(&scenario, "target", 1).send(["late", "old", "new", "fine", "mention", "empty"].map(Record::new));
    assert_eq!(
        held_errors(&scenario.start(), 3),
        ["HTTP 200: closed", "HTTP 500: SOAP fault Client.Site: No site <X>", "HTTP 200: SOAP fault Sender: No asset"]
    );
    assert_eq!(scenario.verify().delivered, 3);
}
