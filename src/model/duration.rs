//! Durations as people write them: `500ms`, `30s`, `1h 30m`, `7d`.

use std::time::Duration;

/// The error never repeats `text`, which may have come from a secret.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if text.split(|c: char| !c.is_ascii_alphabetic()).any(|unit| unit == "M") {
        return Err("`M` could mean months or minutes; write `m` for minutes, or count the days with `d`".into());
    }
    humantime::parse_duration(&text.trim().to_ascii_lowercase())
        .map_err(|_| "a duration is a number and a unit, such as 500ms, 30s, 5m, 2h or 7d".into())
}

/// Exact to the millisecond, and `parse_duration` reads it back.
pub fn format_duration(duration: Duration) -> String {
    let mut rest = duration.as_millis();
    let mut parts = Vec::new();
    for (length, unit) in [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s"), (1, "ms")] {
        if rest >= length {
            parts.push(format!("{}{unit}", rest / length));
            rest %= length;
        }
    }
    if parts.is_empty() { "0s".into() } else { parts.join(" ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spaces_and_letter_case_do_not_change_a_duration() {
        for text in ["90s", " 90 S ", "1m30s", "1m 30s", "1.5m", "90000MS"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_or_endless_duration_is_refused() {
        for text in ["", "30", "1M", "1h 5M", "-1s", "1,5s", "99999999999999999999d", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_formatted_duration_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..1000 {
            let bits = random.u32(0..45);
            let duration = Duration::from_millis(random.u64(0..1 << bits));
            assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
        }
    }
}
