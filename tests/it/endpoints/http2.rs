//! An `http` end point with `http2`, behind nginx.

use std::{
    net::{TcpListener, TcpStream},
    process::Command,
};

use crate::support::*;

/// Passes requests on to the scenario's target, with the protocol that each came by. Gives its own URL.
fn nginx(scenario: &Scenario, offered: &str) -> (Reaped, String) {
    let program = scenario.services.script(&["program", "nginx"], b"").succeeds().stdout;
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let (certificate, key) = (scenario.services.tls_file("server.pem"), scenario.services.tls_file("server.key"));
    let settings = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; {} keepalive_requests 100;
           server {{ listen 127.0.0.1:{port} ssl {offered}; ssl_certificate {certificate}; ssl_certificate_key {key};
             location / {{ proxy_pass {}; proxy_set_header came-by $server_protocol; }} }} }}",
        folders.concat(),
        scenario.target.url(),
    );
    let mut command = Command::new(program.trim());
    command.arg("-p").arg(scenario.folder()).args(["-e", "nginx.log", "-c", &scenario.file("nginx.conf", settings)]);
    let process = Reaped(command.spawn().unwrap());
    eventually("nginx to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (process, format!("https://127.0.0.1:{port}/"))
}

#[test]
fn http2_is_used_only_when_both_sides_want_it_and_a_retired_connection_costs_no_try() {
    for (wanted, offered, expected) in
        [(true, "http2", "HTTP/2.0"), (true, "", "HTTP/1.1"), (false, "http2", "HTTP/1.1")]
    {
        let scenario = Scenario::new();
        let ((_nginx, url), authority) = (nginx(&scenario, offered), scenario.services.tls_file("ca.pem"));
        scenario.configure(&format!("[endpoints.target]\nurl = '{url}'\ntls.ca = '{authority}'\nhttp2 = {wanted}"));
        scenario.queue("orders", 2, "mode = 'continuous'\nmax_try_count = 1").send(numbered(600, 50));
        let siding = scenario.start();
        scenario.target.await_accepted(600);
        siding.await_no_lag("orders");
        let requests = scenario.target.requests();
        assert_eq!(requests.len(), 600);
        for request in requests {
            assert_eq!((request.header("came-by"), request.header("siding-try")), (Some(expected), Some("1")));
        }
    }
}

#[test]
fn http2_is_refused_with_the_reason_where_it_cannot_work() {
    for (keys, reason) in [
        ("", "needs an https:// `url`"),
        ("url = 'https://erp.example.com'\nproxy = 'https://proxy.example.com'", "does not work through an https://"),
        ("url = 'https://erp.example.com'\nheaders.Host = 'orders.example.com'", "clashes with the header `host`"),
    ] {
        let scenario = Scenario::new();
        scenario.queue_without_topic("orders", "mode = 'continuous'");
        scenario.configure(&format!("[endpoints.target]\nhttp2 = true\n{keys}"));
        let refused = run(&mut scenario.command(&["check"]), b"").stderr;
        assert!(refused.contains(&format!("`endpoints.target.http2` {reason}")), "{refused}");
    }
}
