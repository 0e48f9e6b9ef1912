//! What the commands take, saved as people save it. `src/config/tests/files.rs` does the same for the configuration.

use argon2::{Argon2, PasswordHash, PasswordVerifier as _};

use crate::support::*;

const LINES: [&str; 3] = [r#"{"site": "Köln 🚂"}"#, "  fixed width  ", "a segment\rand another"];

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(bytes).collect()
}

#[test]
fn lines_are_the_same_messages_however_their_file_was_saved_and_a_doubtful_file_sends_none() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, "mode = 'continuous'\nactive = false");
    let siding = scenario.start();
    let send = |input: &[u8]| run(&mut siding.client(&["send", "orders", "--lines"]), input);
    let windows = format!("\u{feff}{}\r\n", LINES.join("\r\n"));
    let files = [
        LINES.join("\n").into_bytes(),
        format!("\n \n{}\n\t\n", LINES.join("\n  \r\n")).into(),
        LINES.map(|line| format!("\u{feff}{line}\r\n")).concat().into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        windows.clone().into(),
        format!("{windows}\u{1a}").into(),
    ];
    for file in &files {
        assert_eq!(send(file).succeeds().stdout, "Sent 3 messages to orders.\n");
    }

    let cut_short = &files[3][..files[3].len() - 3];
    for (file, cause) in [
        (cut_short, "line 3 is damaged UTF-16LE"),
        (&utf16(&LINES.join("\n"), u16::to_le_bytes), "UTF-16"),
        (b"first\rsecond\r", "line 1 has carriage returns"),
        (b"first\rsecond\r\n", "line 1 has carriage returns"),
    ] {
        let stderr = send(file).exits(2).stderr;
        assert!(stderr.contains(cause), "{stderr}");
    }
    assert!(
        siding.call("POST", "/queues/orders/messages/lines", None, files[3].clone()).is(400).text().contains("UTF-16")
    );
    assert_eq!(column(&siding.list("/queues/orders/messages", ""), "payload"), LINES.repeat(files.len()));
}

#[test]
fn a_whole_file_is_routed_as_the_clean_one_is_and_arrives_byte_for_byte() {
    let scenario = Scenario::new();
    scenario.configure("processors.by_site.routes = [{ when = \"json.site == 'Köln'\", endpoint = 'target' }]");
    scenario.queue("orders", 1, "mode = 'sequential'\nprocessor = 'by_site'");
    scenario.unchecked();
    let siding = scenario.start();
    let windows = "\u{feff} {\r\n  \"site\": \"Köln\" \r\n}\r\n\r\n";
    let files = [r#"{"site":"Köln"}"#.into(), windows.into(), utf16(windows, u16::to_le_bytes)];
    for file in &files {
        siding.cli(&["send", "orders", &scenario.file("order.json", file)]).succeeds();
    }
    scenario.target.await_accepted(files.len());
    assert_eq!(Vec::from_iter(scenario.target.requests().into_iter().map(|request| request.body)), files);
}

#[test]
fn a_piped_password_is_hashed_without_its_files_mark_and_line_ending() {
    let hash = run(binary().arg("hash-password"), "\u{feff}correct horse\r\n".as_bytes()).succeeds().stdout;
    Argon2::default().verify_password(b"correct horse", &PasswordHash::new(hash.trim()).unwrap()).unwrap();
}
