//! A record's trace goes on into each try.

use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, trace::v1::Span};
use prost::Message as _;

use crate::support::*;

const TRACE: &str = "0123456789abcdef0123456789abcdef";
const PARENT: &str = "00000000000000a1";

/// Each message fails once, is parked and is then delivered.
fn deliver(scenario: &Scenario) -> std::sync::Arc<Siding> {
    scenario.target.answer(|request| Reply::status(if request.header("siding-try") == Some("1") { 400 } else { 200 }));
    let traced = |body, flags| {
        Record::new(body).header("traceparent", format!("00-{TRACE}-{PARENT}-{flags}")).header("tracestate", "a=b")
    };
    let records = [traced("traced", "01"), traced("unsampled", "00"), Record::new("plain").header("traceparent", "x")];
    scenario.queue("orders", 1, "mode = 'continuous'\nretry_backoff = ['10ms']").send(records);
    let siding = scenario.start();
    scenario.target.await_accepted(3);
    siding
}

fn header_of_tries(scenario: &Scenario, body: &str, name: &str) -> Vec<String> {
    scenario.target.tries_of(body).iter().map(|request| request.header(name).unwrap_or("none").to_owned()).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn without_a_collector_the_records_own_context_is_passed_on() {
    let scenario = Scenario::new();
    deliver(&scenario);
    assert_eq!(header_of_tries(&scenario, "traced", "traceparent"), [&*format!("00-{TRACE}-{PARENT}-01"); 2]);
    assert_eq!(header_of_tries(&scenario, "traced", "tracestate"), ["a=b"; 2]);
    assert_eq!(header_of_tries(&scenario, "plain", "traceparent"), ["none"; 2]);
}

#[test]
fn each_try_is_a_span_between_the_sender_and_the_target_and_a_stop_flushes_them() {
    let (scenario, collector) = (Scenario::new(), Target::start());
    scenario.configure(&format!("service.otlp_url = '{}'", collector.url()));
    deliver(&scenario).stop();
    let mut spans: Vec<Span> = Vec::new();
    for request in collector.requests() {
        assert_eq!((&*request.path, request.header("content-type")), ("/v1/traces", Some("application/x-protobuf")));
        let resources = ExportTraceServiceRequest::decode(request.body).unwrap().resource_spans;
        spans.extend(resources.into_iter().flat_map(|resource| resource.scope_spans).flat_map(|scope| scope.spans));
    }
    let (traced, own): (Vec<_>, Vec<_>) = spans.iter().partition(|span| hex(&span.trace_id) == TRACE);
    for (spans, body, parent) in [(&traced, "traced", PARENT), (&own, "plain", "")] {
        let told = spans.iter().map(|span| format!("00-{}-{}-01", hex(&span.trace_id), hex(&span.span_id)));
        assert_eq!(header_of_tries(&scenario, body, "traceparent"), Vec::from_iter(told));
        assert!(spans[0].trace_id == spans[1].trace_id && spans[0].span_id != spans[1].span_id);
        assert!(spans.iter().all(|span| hex(&span.parent_span_id) == parent));
        assert!(spans[0].status.as_ref().unwrap().message.contains("400") && spans[1].status.is_none());
    }
    assert_eq!(header_of_tries(&scenario, "unsampled", "traceparent"), [&*format!("00-{TRACE}-{PARENT}-00"); 2]);
}

#[test]
fn a_collector_that_never_answers_holds_up_neither_deliveries_nor_a_stop() {
    let (scenario, collector) = (Scenario::new(), Target::start());
    collector.answer(|_| Reply::never());
    scenario.configure(&format!("service.otlp_url = '{}'", collector.url()));
    let siding = deliver(&scenario);
    eventually("the collector is asked", || !collector.requests().is_empty());
    siding.stop();
}
