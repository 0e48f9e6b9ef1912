//! A place in a distributed trace, as W3C Trace Context spells it.

use bytes::Bytes;

use super::Record;

/// The least that the specification asks a hop to pass on.
const STATE_LIMIT: usize = 512;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceContext {
    pub trace_id: u128,
    pub span_id: u64,
    pub flags: u8,
    /// Printable ASCII.
    pub state: Option<Bytes>,
}

impl TraceContext {
    pub const SAMPLED: u8 = 1;

    /// A malformed `traceparent` counts as none: it is never the message's fault.
    pub fn of(record: &Record) -> Option<Self> {
        let mut fields = str::from_utf8(record.header("traceparent")?).ok()?.trim().split('-');
        let mut field = |digits: usize| {
            let is_hex =
                |text: &&str| text.len() == digits && text.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
            u128::from_str_radix(fields.next().filter(is_hex)?, 16).ok()
        };
        let (version, trace_id, span_id, flags) = (field(2)?, field(32)?, field(16)?, field(2)?);
        // Only a later version may add fields.
        if version == 0xff || trace_id == 0 || span_id == 0 || (version == 0 && fields.next().is_some()) {
            return None;
        }
        let fits = |state: &&Bytes| {
            (1..=STATE_LIMIT).contains(&state.len()) && state.iter().all(|c| (b' '..=b'~').contains(c))
        };
        let state = record.header("tracestate").filter(fits).cloned();
        Some(Self { trace_id, span_id: span_id.try_into().ok()?, flags: flags.try_into().ok()?, state })
    }

    pub fn traceparent(&self) -> String {
        format!("00-{:032x}-{:016x}-{:02x}", self.trace_id, self.span_id, self.flags)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Header;

    const PARENT: &str = "00-0123456789abcdef0123456789abcdef-00000000000000a1-01";

    fn context(parent: &str, state: &str) -> Option<TraceContext> {
        let header =
            |name: &'static str, value: &str| Header { name: name.into(), value: Some(value.to_owned().into()) };
        TraceContext::of(&Record {
            headers: vec![header("TraceParent", parent), header("tracestate", state)],
            ..Record::default()
        })
    }

    #[test]
    fn a_traceparent_reads_back_as_it_was_written_and_a_later_version_as_this_one() {
        assert_eq!(context(PARENT, "").unwrap().traceparent(), PARENT);
        assert_eq!(context(&format!("01{}-more", &PARENT[2..]), "").unwrap().traceparent(), PARENT);
    }

    #[test]
    fn a_malformed_traceparent_counts_as_none() {
        let changes =
            [("00-", "ff-"), ("a1-", "00-"), ("a1-", "A1-"), ("a1-", "1-"), ("-00", "-+0"), ("a1-01", "a1-01-x")];
        for (from, to) in changes.into_iter().chain([("0123456789abcdef", "0000000000000000"), ("a1-01", "a1")]) {
            assert_eq!(context(&PARENT.replace(from, to), "a=b"), None, "{to}");
        }
    }

    #[test]
    fn a_tracestate_that_no_header_could_carry_is_dropped() {
        let state = |state: &str| context(PARENT, state).unwrap().state;
        assert_eq!(state("a=b, c=d").unwrap(), "a=b, c=d");
        assert_eq!([state("a=b\r\nx: y"), state(&"a".repeat(513)), state("")], [None, None, None]);
    }
}
