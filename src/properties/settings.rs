//! What people type: settings, schedules, durations, times, ids, globs and statements.

use std::{io::Write, time::Duration};

use super::{Property, two_parts};
use crate::{
    config::{self, Problems, Settings, Statement},
    engine::Schedule,
    grouping::Words,
    model::{Glob, Header, MessageId, Record, Statuses, Timestamp, TraceContext, format_duration, parse_duration},
};

/// Expansion, sizes, rates, addresses and the placing of an error, reached as a configuration file reaches them.
pub const CONFIG: Property = Property {
    check: |input| {
        let text = String::from_utf8_lossy(input);
        // An input must not name a file of this machine.
        if text.to_ascii_lowercase().contains("file") {
            return false;
        }
        let value = toml::Value::from(&*text);
        let keys = ["max_message_size", "topic", "schedule", "start"].map(|key| format!("queues.q.{key}"));
        let keys = keys.into_iter().chain(["url", "rate_limit", "timeout"].map(|key| format!("endpoints.e.{key}")));
        let loads =
            |change: String| load(&change).map_err(|problems| assert!(!problems.to_string().is_empty())).is_ok();
        keys.map(|key| format!("{key} = {value}")).chain([text.to_string()]).filter(|it| loads(it.clone())).count() > 0
    },
    samples: &[
        b"1.5MiB",
        b"${SIDING_UNSET:-${SIDING_UNSET_TOO:-10 MB}}",
        b"http://localhost:${SIDING_UNSET:-80}/a/{{ key }}?b=$${c}",
        b"5/10s",
        b"1m 30s",
        b"[queues.q]\nmax_try_count = 3 # \xc3\xa9\norder_by = [{ json = '$.a' }, { header = \"b\" }]",
    ],
};

/// The smallest configuration, with `change` as a second file.
pub(super) fn load(change: &str) -> Result<Settings, Problems> {
    let smallest = "providers.kafka.bootstrap_servers = 'localhost:9092'
        endpoints.e = { type = 'http', url = 'http://localhost/' }
        queues.q = { topic = 't', mode = 'continuous', endpoint = 'e' }";
    let files = [smallest, change].map(|text| {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file
    });
    config::load(&files.each_ref().map(|file| file.path().into()), crate::expr::check)
}

pub const SCHEDULE: Property = Property {
    check: |input| {
        let parsed = Schedule::parse(&String::from_utf8_lossy(input), chrono_tz::Europe::Berlin);
        let Ok(schedule) = parsed else { return false };
        // An hour before the clocks go forward, and before they go back.
        for start in ["2030-03-31T00:00:00Z", "2030-10-27T00:00:00Z"] {
            let mut before: Timestamp = start.parse().unwrap();
            for firing in schedule.firings_after(before).take(3) {
                assert!(firing > before);
                assert_eq!(schedule.next_after(firing - Duration::from_millis(1)), Some(firing));
                before = firing;
            }
        }
        true
    },
    samples: &[
        b"30s,*,*,*,*,*,*,*,*,*",
        b"1h,*,0,*,*,*,*,*,*,*",
        b"7d,0,30,2,*,*,*,*,*,*",
        b"*/5 1-3 * * MON-FRI",
        b"90s",
    ],
};

pub const WORDS: Property = Property {
    check: |input| {
        let (text, rest) = two_parts(input);
        assert_eq!(Words::diagnosis(text).cause.group.len(), 12);
        let statuses = text.parse::<Statuses>().inspect(|statuses| assert!(!statuses.as_slice().is_empty())).is_ok();
        let id = MessageId::parse(text)
            .inspect(|id| assert_eq!(MessageId::parse(&id.idempotency_key(2)).as_ref(), Some(id)));
        let time = text
            .parse::<Timestamp>()
            .map(|time| assert_eq!(time.to_string().parse(), Ok(Timestamp::from(time.to_utc()))));
        let matched = glob(text, &String::from_utf8_lossy(rest));
        duration(text) | trace(text) | statement(text) | matched | statuses | id.is_some() | time.is_ok()
    },
    samples: &[
        b"1d 2h 30m 500ms",
        b"retry, Hold,open",
        b"cq-in-5f3a-2-77-r1",
        b"2030-01-31T08:00:00.5+01:00",
        b"MX*o?\xc3\xa9*\nmxPOr\xc3\x89s",
        b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01",
        b"INSERT INTO \"t$1\" /* $2 */ VALUES ($3, E'\\'$4', $a$ $5 $a$, $1); -- $6",
    ],
};

fn duration(text: &str) -> bool {
    let Ok(duration) = parse_duration(text) else { return false };
    assert_eq!(parse_duration(&format_duration(duration)).map(|again| again.as_millis()), Ok(duration.as_millis()));
    true
}

fn trace(text: &str) -> bool {
    let of = |text: String| {
        TraceContext::of(&Record { headers: vec![Header::new("traceparent", text)], ..Record::default() })
    };
    let Some(written) = of(text.into()).map(|context| context.traceparent()) else { return false };
    assert_eq!(text.trim()[2..55], written[2..]);
    true
}

fn statement(text: &str) -> bool {
    let Ok(statement) = Statement::parse(text) else { return false };
    let again = Statement::parse(&statement.with(|place| format!("${}", statement.uses()[place]))).unwrap();
    assert_eq!(again.uses(), statement.uses());
    true
}

/// Against a table of which starts of the text each start of the pattern matches.
fn glob(pattern: &str, text: &str) -> bool {
    let letters: Vec<char> = text.chars().flat_map(char::to_lowercase).collect();
    let mut matches: Vec<bool> = (0..=letters.len()).map(|length| length == 0).collect();
    for wanted in pattern.chars().flat_map(char::to_lowercase) {
        let shortest = matches.iter().position(|matches| *matches);
        let longer = |length: usize| match wanted {
            '*' => shortest.is_some_and(|shortest| shortest <= length),
            _ => length > 0 && matches[length - 1] && (wanted == '?' || wanted == letters[length - 1]),
        };
        matches = (0..=letters.len()).map(longer).collect();
    }
    assert_eq!(Glob::new(pattern).matches(text), matches[letters.len()]);
    matches[letters.len()]
}
