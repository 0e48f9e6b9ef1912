//! `forward_headers` with patterns.

use super::held_errors;
use crate::support::*;

#[test]
fn a_pattern_forwards_each_matching_header_once_and_none_that_steers_the_request() {
    for (patterns, others) in [("['ce_*', 'ce_id', '*_ID']", None), ("['*']", Some("kept back"))] {
        let scenario = Scenario::new();
        scenario
            .configure(&format!("endpoints.target = {{ forward_headers = {patterns}, headers.ce_source = 'ours' }}"));
        let headers = [
            ("ce_id", "1"),
            ("CE_Type", "made"),
            ("ce_source", "theirs"),
            ("ce_id", "2"),
            ("other", "kept back"),
            ("Host", "elsewhere"),
            ("authorization", "Bearer theirs"),
            ("content-length", "1"),
            ("siding-tombstone", "true"),
        ];
        let event = headers.into_iter().fold(Record::new("event"), |record, (name, value)| record.header(name, value));
        scenario.queue("events", 1, "mode = 'continuous'").send([event, Record::new("odd").header("ce_a b", "1")]);
        let errors = held_errors(&scenario.start(), 1);
        assert!(errors[0].contains(r#""ce_a b", and HTTP allows no such name"#), "{errors:?}");

        scenario.target.await_accepted(1);
        let request = scenario.target.requests().remove(0);
        let all = |name| Vec::from_iter(request.headers.get_all(name).iter().map(|value| value.to_str().unwrap()));
        assert_eq!(["ce_id", "ce_type", "ce_source"].map(all), [&["1", "2"][..], &["made"], &["ours"]]);
        assert_eq!(
            ["other", "authorization", "siding-tombstone"].map(|name| request.header(name)),
            [others, None, None]
        );
        assert_eq!((all("host"), request.text()), (vec![&scenario.target.url()["http://".len()..]], "event".into()));
    }
}
