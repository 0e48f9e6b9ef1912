//! PostgreSQL with a bundle of authorities and a key in PKCS#1, and behind PgBouncer.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    os::unix::fs::{MetadataExt as _, PermissionsExt as _},
    process::{Command, Stdio},
};

use super::{CONTINUOUS, says, siding};
use crate::support::*;

/// Its store and the target of its one queue are both at `url`.
fn use_for_both(scenario: &Scenario, url: &str) {
    scenario.configure(&format!(
        "service.database = '{url}'
         endpoints.rows = {{ type = 'sql', url = '{url}', statement = 'INSERT INTO bodies VALUES ($1)', parameters = ['body'] }}"
    ));
}

fn delivers(scenario: &Scenario, queue: &Queue, direct: &str) {
    says(
        &siding(scenario, &["check", "--connect"]).succeeds().stdout,
        &["ok       PostgreSQL", "ok       end point rows"],
    );
    queue.topic.produce(None, numbered(20, 5));
    let node = scenario.start();
    eventually("the rows", || sql(direct, "SELECT body FROM bodies").len() == 20);
    node.await_no_lag("orders");
    node.stop();
}

fn setup() -> (Scenario, std::sync::Arc<Queue>, String) {
    let scenario = Scenario::new();
    scenario.unchecked();
    let (queue, url) =
        (scenario.queue("orders", 2, &format!("{CONTINUOUS}\nendpoint = 'rows'")), scenario.use_postgres());
    sql(&url, "CREATE TABLE bodies (body text)");
    (scenario, queue, url)
}

#[test]
fn the_right_authority_is_found_in_a_bundle_and_an_older_key_logs_in() {
    let (scenario, queue, direct) = setup();
    let file = |name: &str| scenario.services.tls_file(name);
    let openssl = |arguments: &str| run(Command::new("openssl").args(arguments.split(' ')), b"").succeeds().stdout;
    let stranger = |name| {
        let key = scenario.file("stranger.key", "");
        openssl(&format!("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {key} -subj /CN={name}"))
    };
    let (first, last, own) = (stranger("first"), stranger("last"), fs::read_to_string(file("ca.pem")).unwrap());
    let key = openssl(&format!("rsa -traditional -in {}", file("client.key")));
    assert!(key.starts_with("-----BEGIN RSA PRIVATE KEY"));
    // It has no password, and logs in by its certificate.
    sql(&direct, "DO $$ BEGIN CREATE ROLE client LOGIN SUPERUSER; EXCEPTION WHEN duplicate_object THEN END $$");
    let url = format!(
        "postgres://client@localhost:{}?sslmode=verify-full&sslrootcert={}&sslcert={}&sslkey={}",
        direct.rsplit(':').next().unwrap(),
        scenario.file("bundle.pem", format!("{first}{last}")),
        file("client.pem"),
        scenario.file("client.key", key),
    );
    use_for_both(&scenario, &url);
    let refused = siding(&scenario, &["check", "--connect"]).exits(1).stdout;
    assert_eq!(refused.matches("from none of the authorities in sslrootcert").count(), 2, "{refused}");
    scenario.file("bundle.pem", format!("{first}{own}{last}"));
    delivers(&scenario, &queue, &direct);
}

/// With its defaults, but for where it listens and who may log in. It serves the database as `session` and as `pooled`.
fn pgbouncer(scenario: &Scenario, direct: &str) -> (Reaped, String) {
    let program = scenario.services.script(&["program", "pgbouncer"], b"").succeeds().stdout;
    let (server, password) = (direct.parse::<url::Url>().unwrap(), scenario.services.variable("PASSWORD"));
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let target = format!("host=127.0.0.1 port={} dbname={}", server.port().unwrap(), &server.path()[1..]);
    let users = scenario.file("users.txt", format!("\"siding\" \"{password}\"\n"));
    let settings = format!(
        "[databases]\nsession = {target}\npooled = {target} pool_mode=transaction\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_file = {users}\n"
    );
    let (settings, mut command) = (scenario.file("pgbouncer.ini", settings), Command::new(program.trim()));
    // It refuses to run as root.
    if scenario.folder().metadata().unwrap().uid() == 0 {
        fs::set_permissions(scenario.folder(), fs::Permissions::from_mode(0o755)).unwrap();
        [&users, &settings]
            .into_iter()
            .for_each(|file| fs::set_permissions(file, fs::Permissions::from_mode(0o644)).unwrap());
        command.args(["--user", "nobody"]);
    }
    let process = Reaped(command.arg(settings).stderr(Stdio::null()).spawn().unwrap());
    eventually("PgBouncer to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    (process, format!("postgres://siding:{password}@127.0.0.1:{port}"))
}

#[test]
fn pgbouncer_works_with_its_defaults_and_its_transaction_mode_is_named() {
    let (scenario, queue, direct) = setup();
    let (_process, url) = pgbouncer(&scenario, &direct);
    use_for_both(&scenario, &format!("{url}/pooled"));
    let refused = siding(&scenario, &["check", "--connect"]).exits(1).stdout;
    assert_eq!(refused.matches("a pooler in transaction mode").count(), 2, "{refused}");
    says(&siding(&scenario, &["serve"]).exits(1).stderr, &["pool_mode = session"]);
    use_for_both(&scenario, &format!("{url}/session"));
    delivers(&scenario, &queue, &direct);
}
