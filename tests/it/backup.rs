//! `siding backup`, and the restore that docs/operations.md describes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::fs::PermissionsExt as _,
};

use crate::support::*;

const KEYS: usize = 20;

/// The `n` of a record from [`numbered`].
fn number(body: &[u8]) -> usize {
    serde_json::from_slice::<serde_json::Value>(body).unwrap()["n"].as_u64().unwrap() as usize
}

#[test]
fn a_copy_taken_under_load_is_restored_and_drains_with_nothing_lost_or_out_of_order() {
    let scenario = Scenario::new();
    let orders = scenario.queue("orders", 2, "mode = 'continuous'\nmax_try_count = 1\ncheckpoint_interval = '5ms'");
    // Two keys stop at their first message, so rows are parked for as long as the load lasts.
    // The delay keeps a backlog, so that there is always work under way.
    scenario.target.answer(|request| Reply::status(if number(&request.body) < 2 { 400 } else { 200 }).after(millis(5)));
    let siding = scenario.start();
    let mut records = numbered(usize::MAX, KEYS);
    let mut sent = orders.send(records.by_ref().take(200)).len();
    siding.await_parked("", 20);

    let (report, accepted_meanwhile) = std::thread::scope(|scope| {
        let copying = scope.spawn(|| {
            scenario.target.await_accepted(1000);
            let before = scenario.target.accepted_count();
            let report = run(&mut scenario.command(&["backup", "copy.db", "--json"]), b"");
            (report, scenario.target.accepted_count() - before)
        });
        while !copying.is_finished() {
            sent += orders.send(records.by_ref().take(100)).len();
            // A backlog of any size would do, and a larger one only takes longer to drain.
            eventually("the backlog is short", || sent * 9 / 10 < scenario.target.accepted_count() + 500);
        }
        copying.join().unwrap()
    });
    assert!(accepted_meanwhile > 0, "nothing was delivered while the copy was made");
    let (report, copy) = (report.json(), scenario.folder().join("copy.db"));
    assert_eq!(report["bytes"], copy.metadata().unwrap().len());
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let in_copy = |query| sql(&format!("sqlite://{}", copy.display()), query).remove(0).parse::<usize>().unwrap();
    let parked = in_copy("SELECT CAST(count(*) AS TEXT) FROM parked WHERE resolved_at IS NULL");
    assert!(parked >= 20 && report["parked"] == parked, "{report} with {parked} rows");
    let read = in_copy("SELECT CAST(sum(next_offset) AS TEXT) FROM cursors");

    // The service goes on past the copy, undisturbed, and then its disk is lost.
    sent += orders.send(records.by_ref().take(400)).len();
    assert_eq!(scenario.verify().repeats, 0);
    siding.kill();
    for name in ["siding.db", "siding.db-wal", "siding.db-shm"] {
        fs::remove_file(scenario.folder().join(name)).unwrap();
    }
    fs::copy(&copy, scenario.folder().join("siding.db")).unwrap();
    let before_restore = scenario.target.requests().len();
    scenario.target.answer(|_| Reply::ok());
    siding.start();
    siding.await_parked("status=hold", 2);
    siding.cli(&["parked", "retry", "--status", "hold", "--yes", "--wait"]).succeeds();
    siding.await_drained("orders");

    let (requests, mut keys) = (scenario.target.requests(), BTreeMap::new());
    let accepted: BTreeSet<_> = requests.iter().filter(|it| it.accepted).map(|it| number(&it.body)).collect();
    assert_eq!(accepted, BTreeSet::from_iter(0..sent));
    for request in &requests {
        let key = request.header("idempotency-key");
        assert_eq!(*keys.entry(&request.body).or_insert(key), key, "a repeat has another idempotency key");
    }
    let again: Vec<_> = requests[before_restore..].iter().map(|request| number(&request.body)).collect();
    assert!((400..=parked + sent - read).contains(&again.len()), "{} of {sent}, read up to {read}", again.len());
    for key in 0..KEYS {
        let lane: Vec<_> = again.iter().filter(|n| *n % KEYS == key).collect();
        assert!(lane.windows(2).all(|pair| pair[0] + KEYS == *pair[1]), "{lane:?}");
    }
}

#[test]
fn a_backup_needs_no_service_and_no_secrets_and_replaces_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (path, fixture) = (|name| folder.path().join(name), repository("tests/fixtures/stores/0001_queues.db"));
    let backup = |to| run(binary().current_dir(&folder).args(["backup", to]), b"");
    fs::copy(repository("queues.toml"), path("queues.toml")).unwrap();
    assert!(backup("copy.db").exits(1).stderr.contains("no such database"));
    fs::write(path("siding.db"), "something else, and long enough to be read as a header".repeat(9)).unwrap();
    assert!(backup("copy.db").exits(1).stderr.contains("not a database"));

    fs::copy(&fixture, path("siding.db")).unwrap();
    assert!(backup("absent/copy.db").exits(1).stderr.contains("folder does not exist"));
    assert!(backup("siding.db").exits(1).stderr.contains("replaces nothing"));
    assert!(backup("copy.db").succeeds().stdout.ends_with("with 3 messages parked.\n"));
    assert!(backup("copy.db").exits(1).stderr.contains("replaces nothing"));
    // An older store is not migrated, so that a copy taken before an upgrade suits the older version.
    assert_eq!(fs::read(path("siding.db")).unwrap(), fs::read(fixture).unwrap());
    let names = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    assert_eq!(Vec::from_iter(BTreeSet::from_iter(names)), ["copy.db", "queues.toml", "siding.db"]);

    fs::write(path("queues.toml"), "service.database = 'postgres://localhost/siding'").unwrap();
    assert!(backup("other.db").exits(2).stderr.contains("pg_dump"));
}
