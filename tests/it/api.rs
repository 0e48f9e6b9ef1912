//! The API's manners: problems for every refusal, races with one winner, and limits on size, time and number.

use std::{
    io::{Read, Write},
    net::TcpStream,
    thread,
};

use serde_json::json;

use crate::{support::*, triage::*};

#[test]
fn every_refusal_is_a_problem_that_names_its_cause() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 2, &format!("{ONE_TRY}\nmax_message_size = '1KiB'"));
    scenario.queue_without_topic("missing", ONE_TRY);
    scenario.target.answer(refuse_bad);
    orders.send([Record::new("bad <script>")]);
    let siding = scenario.start();
    siding.await_parked("status=hold", 1);
    let (large, huge) = ("x".repeat(1025), "x".repeat(5 << 20));
    for (request, body, status, cause) in [
        ("GET /nowhere", "", 404, "no such route"),
        ("DELETE /parked/1", "", 405, "Allow"),
        ("GET /queues/order", "", 404, "the queues are orders"),
        ("GET /queues/%FF", "", 400, "UTF-8"),
        ("GET /parked?queue=order", "", 404, "the queues are orders"),
        ("GET /parked/one", "", 400, "one"),
        ("GET /parked/2", "", 404, "no parked message 2"),
        ("GET /parked?limit=1001", "", 400, "1 to 1000"),
        ("GET /parked?limit=0", "", 400, "1 to 1000"),
        ("GET /parked?after=x", "", 400, "after"),
        ("GET /parked?stauts=hold", "", 400, "stauts"),
        ("GET /parked?status=held", "", 400, "\"held\" is not a status"),
        ("GET /parked?since=monday", "", 400, "since"),
        ("GET /parked/1/payload?revision=1", "", 404, "no revision 1"),
        ("POST /parked/1/reopen", "", 409, "status hold"),
        ("POST /parked/1/retry", "{", 400, "EOF"),
        ("POST /parked/1/retry", &huge, 413, "131072 bytes"),
        ("PUT /parked/1/payload", &large, 413, "max_message_size"),
        ("POST /parked/bulk", r#"{"action": "delete", "filter": {}}"#, 400, "filter is empty"),
        ("POST /parked/bulk", r#"{"action": "delete", "filter": {"queue": "orders", "txt": "a"}}"#, 400, "txt"),
        ("POST /parked/bulk?dry_run=true", r#"{"action": "delete", "filter": {"queue": "orders"}}"#, 400, "JSON body"),
        ("POST /queues/orders/pause", r#"{"partition": 2}"#, 404, "no partition 2"),
        ("POST /queues/orders/hold-next", "", 409, "name the partition"),
        ("POST /queues/orders/hold-next", r#"{"partition": 0}"#, 409, "nothing to hold"),
        ("POST /queues/orders/seek", r#"{"to": 0}"#, 400, "name the partition"),
        ("POST /queues/orders/seek", r#"{"to": 9, "partition": 0}"#, 409, "outside orders-0"),
        ("POST /queues/orders/seek", r#"{"to": "earliest"}"#, 409, "parked message 1"),
        ("POST /queues/orders/messages", &huge, 413, "max_message_size"),
        ("POST /queues/orders/messages?kye=a", "", 400, "kye"),
        ("POST /queues/orders/messages/lines", &format!("fits\n{large}"), 413, "1025 bytes"),
        ("POST /queues/missing/messages", "x", 503, "does not exist"),
        ("GET /queues/missing/messages", "", 503, "does not exist"),
        ("POST /endpoints/erp/pause", "", 404, "the end points are target"),
    ] {
        let (method, path) = request.split_once(' ').unwrap();
        let response = siding.call(method, path, None, body.to_owned());
        let problem = response.json();
        assert_eq!((response.status, &problem["status"]), (status, &json!(status)), "{request}: {problem}");
        assert_eq!(response.headers["content-type"], "application/problem+json", "{request}");
        assert!(problem["detail"].as_str().unwrap().contains(cause), "{request}: {problem}");
    }
    assert!(siding.list("/audit", "").is_empty());
    let payload = siding.call("GET", "/parked/1/payload", None, "").is(200).headers;
    assert_eq!([&payload["content-type"], &payload["x-content-type-options"]], ["application/octet-stream", "nosniff"]);
}

#[test]
fn of_two_operators_at_once_one_wins_and_the_other_is_told() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 1, ONE_TRY);
    scenario.target.answer(refuse_bad);
    orders.send((0..20).map(|_| Record::new("bad")));
    let siding = scenario.start();
    let both = |race: &(dyn Fn(usize) -> u16 + Sync)| {
        thread::scope(|scope| [0, 1].map(|side| scope.spawn(move || race(side))).map(|side| side.join().unwrap()))
    };
    for message in siding.await_parked("status=hold", 20) {
        let path = format!("/parked/{}", id(&message));
        let text = |side| format!("{path} by {side}");
        let edits = both(&|side| {
            siding.request("PUT", &format!("/api/v1{path}/payload"), &[("if-match", "\"0\"")], text(side)).status
        });
        assert!([[200, 412], [412, 200]].contains(&edits), "{edits:?}");
        let saved = text(usize::from(edits[1] == 200));

        let [retried, deleted] =
            both(&|side| siding.call("POST", &format!("{path}/{}", ["retry", "delete"][side]), None, "").status);
        let ended =
            siding.await_api(&path, |message| message["status"] == "delivered" || message["status"] == "deleted");
        let sent = scenario.target.tries_of(&saved).len();
        match deleted {
            200 => assert_eq!((&ended["status"], sent), (&json!("deleted"), 0)),
            _ => assert_eq!((retried, deleted, sent, &ended["history"][1]["revision"]), (200, 409, 1, &json!(1))),
        }
    }
}

#[test]
fn slow_and_surplus_clients_are_turned_away_and_the_service_carries_on() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, ONE_TRY);
    let siding = scenario.start();
    let open = |start: &str| {
        let mut stream = TcpStream::connect(siding.url().replace("http://", "")).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).and_then(|()| stream.write_all(start.as_bytes())).unwrap();
        stream
    };
    let answer = |mut stream: TcpStream| {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).map(|_| answer).unwrap()
    };
    assert!(
        answer(open(&format!("GET /healthz HTTP/1.1\r\nx: {}\r\n\r\n", "x".repeat(200_000))))
            .starts_with("HTTP/1.1 431")
    );
    let slow_body =
        open("POST /api/v1/queues/orders/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\nhalf");
    let slow_heads: Vec<_> = (0..256).map(|_| open("GET /healthz HT")).collect();
    let surplus = answer(open("GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n"));
    assert!(surplus.starts_with("HTTP/1.1 503") && surplus.contains("256 connections"), "{surplus}");
    assert!(answer(slow_body).starts_with("HTTP/1.1 408"));
    slow_heads.into_iter().for_each(|stream| assert!(!answer(stream).contains("200 OK")));
    assert_eq!(siding.await_api("/queues/orders", |queue| queue["lag"] == 0)["partitions"][0]["end_offset"], 0);
}
