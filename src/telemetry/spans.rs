//! Makes a span of each try and exports it over OTLP/HTTP. A try never waits for the collector: spans that do not fit
//! in the queue, or that the collector does not take, are dropped.

use std::time::{Duration, Instant};

use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value::Value},
    resource::v1::Resource,
    trace::v1::{self as otlp, span::SpanKind, status::StatusCode},
};
use parking_lot::Mutex;
use prost::Message as _;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    config::{Service, Webhook},
    model::{EndpointName, LogDebouncer, MessageId, Record, TraceContext, Try},
    telemetry::post::Post,
};

const QUEUE_LIMIT: usize = 8192;
const BATCH: usize = 1024;
const EXPORT_EVERY: Duration = Duration::from_secs(1);
const EXPORT_LIMIT: Duration = Duration::from_secs(10);

/// A message's place in a trace.
pub struct Trace {
    /// What the target of its next try is given as the parent.
    pub context: TraceContext,
    /// The message and the span that sent it, if its tries are exported. If not, a target must not be told of them.
    own: Option<(MessageId, Option<u64>)>,
}

impl Trace {
    /// When spans are exported, a message that brings no trace gets one made from its id, which its retries share.
    pub fn of(record: &Record, id: &MessageId, exported: bool) -> Option<Box<Self>> {
        let (context, parent) = match TraceContext::of(record) {
            Some(context) if exported && context.flags & TraceContext::SAMPLED != 0 => {
                let parent = context.span_id;
                (TraceContext { span_id: fastrand::u64(1..), ..context }, Some(parent))
            }
            Some(context) => return Some(Box::new(Self { context, own: None })),
            None if exported => {
                let digest = openssl::sha::sha256(id.to_string().as_bytes());
                let trace_id = u128::from_be_bytes(std::array::from_fn(|index| digest[index]));
                (
                    TraceContext { trace_id, span_id: fastrand::u64(1..), flags: TraceContext::SAMPLED, state: None },
                    None,
                )
            }
            None => return None,
        };
        Some(Box::new(Self { context, own: Some((id.clone(), parent)) }))
    }

    /// The span of the try that has just ended. The next try has another.
    pub fn end_try(&mut self, endpoint: Option<&EndpointName>, attempt: &Try) -> Option<Span> {
        let ((id, parent), context) = (self.own.clone()?, self.context.clone());
        self.context.span_id = fastrand::u64(1..);
        Some(Span { context, parent, id, endpoint: endpoint.cloned(), attempt: Try { reply: None, ..attempt.clone() } })
    }
}

pub struct Span {
    context: TraceContext,
    parent: Option<u64>,
    id: MessageId,
    endpoint: Option<EndpointName>,
    attempt: Try,
}

pub struct Spans {
    collector: Post,
    /// With the number that were dropped since the log last said so.
    waiting: Mutex<(Vec<Span>, usize)>,
    filled: Notify,
}

impl Spans {
    /// `None` without `otlp_url`.
    pub fn new(service: &Service) -> anyhow::Result<Option<Self>> {
        let Some(url) = service.otlp_url.clone() else { return Ok(None) };
        let collector = Post::new(
            &Webhook { url, token: None, tls: service.otlp_tls.clone(), proxy: None },
            &service.otlp_headers,
        )?;
        Ok(Some(Self { collector, waiting: Mutex::default(), filled: Notify::new() }))
    }

    pub fn add(&self, span: Span) {
        let (waiting, dropped) = &mut *self.waiting.lock();
        if waiting.len() == QUEUE_LIMIT {
            *dropped += 1;
            return;
        }
        waiting.push(span);
        if waiting.len() == BATCH {
            self.filled.notify_one();
        }
    }
}

/// Exports until `stop`, and then what is left.
pub async fn export(spans: &Spans, service: &Service, stop: &CancellationToken) {
    let (mut fault, mut stopping) = (LogDebouncer::default(), false);
    while !stopping {
        tokio::select! {
            () = stop.cancelled() => stopping = true,
            () = spans.filled.notified() => {}
            () = sleep(EXPORT_EVERY) => {}
        }
        let (waiting, dropped) = std::mem::take(&mut *spans.waiting.lock());
        let mut error = (dropped > 0).then(|| "the collector takes them more slowly than they are made".to_owned());
        for batch in waiting.chunks(BATCH) {
            let body = request(service, batch).encode_to_vec();
            let sent = timeout(EXPORT_LIMIT, spans.collector.send("application/x-protobuf", None, body)).await;
            if let Err(cause) = sent.unwrap_or_else(|_| Err("the collector did not answer".into())) {
                error = Some(cause);
                break;
            }
        }
        match error {
            Some(error) if fault.failed(Instant::now()) => {
                tracing::warn!(error, "spans are being dropped; check otlp_url")
            }
            None if !waiting.is_empty() && fault.succeeded(Instant::now()).is_some() => {
                tracing::info!("spans are no longer being dropped");
            }
            _ => {}
        }
    }
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() }
}

fn text(key: &str, value: impl ToString) -> KeyValue {
    attribute(key, Value::StringValue(value.to_string()))
}

fn request(service: &Service, batch: &[Span]) -> ExportTraceServiceRequest {
    let version = env!("CARGO_PKG_VERSION");
    let attributes = vec![
        text("service.name", &service.name),
        text("service.instance.id", &service.node),
        text("service.version", version),
    ];
    let scope = InstrumentationScope { name: "siding".into(), version: version.into(), ..Default::default() };
    let spans =
        otlp::ScopeSpans { scope: Some(scope), spans: batch.iter().map(encode).collect(), ..Default::default() };
    let resource = Some(Resource { attributes, ..Resource::default() });
    ExportTraceServiceRequest {
        resource_spans: vec![otlp::ResourceSpans { resource, scope_spans: vec![spans], ..Default::default() }],
    }
}

fn encode(Span { context, parent, id, endpoint, attempt }: &Span) -> otlp::Span {
    let mut attributes = vec![
        text("messaging.system", "kafka"),
        text("messaging.operation.name", "process"),
        text("messaging.message.id", id),
        text("messaging.destination.partition.id", id.instance.partition),
        attribute("messaging.kafka.offset", Value::IntValue(id.offset)),
        text("siding.queue", &id.instance.queue),
        attribute("siding.revision", Value::IntValue(attempt.revision.into())),
        text("siding.outcome", attempt.outcome.as_str()),
    ];
    attributes.extend(endpoint.as_ref().map(|endpoint| text("siding.endpoint", endpoint)));
    let nanos = |millis: i64| millis.max(0).cast_unsigned().saturating_mul(1_000_000);
    otlp::Span {
        trace_id: context.trace_id.to_be_bytes().into(),
        span_id: context.span_id.to_be_bytes().into(),
        parent_span_id: parent.map(|parent| parent.to_be_bytes().into()).unwrap_or_default(),
        trace_state: String::from_utf8_lossy(context.state.as_deref().unwrap_or_default()).into(),
        flags: context.flags.into(),
        name: format!("process {}", id.instance.queue),
        kind: SpanKind::Consumer.into(),
        start_time_unix_nano: nanos(attempt.started_at.0),
        end_time_unix_nano: nanos(attempt.started_at.0.saturating_add(attempt.duration_ms)),
        attributes,
        status: attempt.error.clone().map(|message| otlp::Status { message, code: StatusCode::Error.into() }),
        ..Default::default()
    }
}
