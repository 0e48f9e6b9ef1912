//! What a queue would do with a sample, for `siding route` and `siding test`.

use serde::Serialize;

use crate::{
    codec::Decodable,
    config::{Queue, Settings},
    endpoint::Endpoint,
    http::Clients,
    model::{EndpointName, Record},
    processor::{Disposition, Processor},
};

#[derive(Default, Serialize)]
pub struct Report {
    pub system: Option<String>,
    pub interface: Option<String>,
    /// What `order_by`'s selectors give.
    pub lane: Option<String>,
    /// Why they give nothing.
    pub lane_error: Option<String>,
    /// Counts from 1.
    pub route: Option<usize>,
    /// `send`, `skip` or `invalid`.
    outcome: &'static str,
    pub endpoint: Option<EndpointName>,
    pub request: Option<String>,
    pub error: Option<String>,
}

impl Report {
    /// `record` is what the queue's codec made of `given`. It comes back with the key that it would be sent with.
    pub fn of(
        (settings, clients): (&Settings, &Clients),
        queue: &Queue,
        processor: &Processor,
        given: &Record,
        record: Decodable,
    ) -> (Self, Decodable) {
        // A whole value is as another producer wrote it, key and all.
        let is_whole = record.is_wrapped() && record.record().value == given.value;
        let (id, record) = (processor.sample_id(), if is_whole { record } else { processor.keyed(record) });

        let routed = processor.process(&id, 0, &record, |to, message| {
            let endpoint =
                Endpoint::new(&settings.endpoints[&processor.endpoints()[to.endpoint]], &settings.secrets, clients);
            let endpoint = endpoint.map_err(|error| format!("{error:#}"))?;
            let variant = queue.processor.routes[to.route].request.as_ref().map(|request| endpoint.vary(request));
            let variant = variant.transpose().map_err(|error| format!("{error:#}"))?;
            Ok(endpoint.describe(&endpoint.prepare(message, variant.as_ref())?))
        });
        let selected = processor.selected(&id, &record);
        let report = Report {
            system: routed.system,
            interface: routed.interface,
            lane: selected.clone().and_then(Result::ok).map(|value| String::from_utf8_lossy(&value).into()),
            lane_error: selected.and_then(Result::err),
            route: routed.route.map(|index| index + 1),
            endpoint: routed.disposition.endpoint().map(|index| processor.endpoints()[index].clone()),
            ..Report::default()
        };
        let report = match routed.disposition {
            Disposition::Send(_, request) => Report { outcome: "send", request: Some(request), ..report },
            Disposition::Skip => Report { outcome: "skip", ..report },
            Disposition::Invalid(reason) => {
                Report { outcome: "invalid", error: Some(settings.secrets.redact(reason)), ..report }
            }
        };
        (report, record)
    }

    /// All but the request. `held` says what becomes of an invalid message.
    pub fn lines(&self, processor: Option<&str>, held: &str) -> Vec<String> {
        let outcome = match (&self.endpoint, &self.error) {
            (Some(endpoint), _) => format!("sent to end point {endpoint}"),
            (None, Some(error)) => format!("{held}: {error}"),
            (None, None) => "skipped".into(),
        };
        let lane = self.lane_error.as_ref().map(|reason| format!("none, so it keeps no order: {reason}"));
        let labelled = [
            ("System", self.system.clone()),
            ("Interface", self.interface.clone()),
            ("Lane", self.lane.clone().or(lane)),
            ("Route", self.route.zip(processor).map(|(route, name)| format!("{route} of processor {name}"))),
            ("Outcome", Some(outcome)),
        ];
        let line =
            |(label, value): (&str, Option<String>)| Some(format!("{label:10} {}", super::output::printable(&value?)));
        labelled.into_iter().filter_map(line).collect()
    }
}
