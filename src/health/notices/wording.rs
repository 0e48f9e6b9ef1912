//! What a notice says. An alert's message may quote a payload, so it goes only in the body, as one line of plain text.

use url::form_urlencoded;

use crate::{
    config::{Service, Settings},
    health::causes::clause,
    model::{Alert, AlertKind, Occasion, Remedy, Share, Timestamp, printable, roughly, variant_name},
};

pub struct NoticeText {
    pub key: String,
    pub title: String,
    pub body: String,
    /// The body without its link.
    pub summary: String,
    pub service: String,
    pub occasion: Occasion,
    pub link: String,
    pub alert: Option<Alert>,
}

impl NoticeText {
    pub fn about(settings: &Settings, (alert, share): (&Alert, Option<&Share>), occasion: Occasion, key: &str) -> Self {
        let (service, alert) = (&settings.service, &narrowed(alert, share));
        let (message, opened_at) = (printable(&alert.message), alert.opened_at);
        let lasted = roughly(alert.cleared_at.unwrap_or_else(Timestamp::now).since(opened_at));
        let (prefix, text) = match occasion {
            Occasion::Cleared if share.is_some() => (
                "Cleared: ",
                format!("After {lasted}, none of your messages is part of this any more.\n\nIt was: {message}"),
            ),
            Occasion::Cleared => (
                "Cleared: ",
                format!("This has cleared, after {lasted}. There is nothing more to do.\n\nIt was: {message}"),
            ),
            Occasion::Reminder => ("Still open: ", format!("This is still open, after {lasted}.\n\n{message}")),
            Occasion::Opened | Occasion::Test => ("", message),
        };
        let (kind, link) = (variant_name(&alert.kind), service.link(&page(settings, alert, share)));
        Self {
            key: key.into(),
            title: printable(&format!("[{}] {prefix}{}: {}", service.name, alert.subject, kind.replace('_', " "))),
            body: format!("{text}\n\nConsole: {link}\nAlert {} ({kind}), opened at {opened_at}\n", alert.id),
            summary: text,
            service: service.name.clone(),
            occasion,
            link,
            alert: Some(alert.clone()),
        }
    }

    pub fn test(service: &Service, actor: &str) -> Self {
        let (actor, link) = (printable(actor), service.link("/"));
        let summary = format!("{actor} asked {} for this test. Alerts will reach you in the same way.", service.node);
        Self {
            key: format!("test.{:032x}", fastrand::u128(..)),
            title: format!("[{}] Test notice", service.name),
            body: format!("{summary}\n\nConsole: {link}\n"),
            summary,
            service: service.name.clone(),
            occasion: Occasion::Test,
            link,
            alert: None,
        }
    }
}

/// An alert about many messages quotes one, and that must be one of the recipient's own.
fn narrowed(alert: &Alert, share: Option<&Share>) -> Alert {
    let is_about_many = matches!(alert.kind, AlertKind::MessagesHeld | AlertKind::MessagesFailing);
    let Some((Share { count, example, error, .. }, queue)) = share.filter(|_| is_about_many).zip(alert.queue.as_ref())
    else {
        return alert.clone();
    };
    let (noun, error) =
        (if *count == 1 { "message" } else { "messages" }, clause(error.as_deref().unwrap_or_default()));
    let explanation = format!("{queue} has {count} failed {noun} of yours, such as parked message {example}: {error}");
    let message = format!("{explanation}. To see it: siding parked show {example}");
    Alert { message, explanation: Some(explanation), ..alert.clone() }
}

/// The console's page that has the button for what the alert advises. Names and groups need no escaping in a URL.
fn page(settings: &Settings, alert: &Alert, share: Option<&Share>) -> String {
    let parked = |query: String| {
        let filter = share.iter().flat_map(|share| &share.filter);
        format!("/parked?{}", form_urlencoded::Serializer::for_suffix(query, 0).extend_pairs(filter).finish())
    };
    match (&alert.remedy, &alert.queue) {
        (Some(Remedy::RepairMessage { id }), _) => format!("/parked/{id}"),
        (Some(Remedy::ReviewErrors { queue, error_group }), _) => {
            parked(format!("queue={queue}&error_group={error_group}"))
        }
        (Some(Remedy::ReviewParked { queue }), _) => parked(format!("queue={queue}")),
        (Some(Remedy::Reload), _) => "/nodes".into(),
        _ if alert.kind == AlertKind::InterfaceSilent => "/systems".into(),
        (_, Some(queue)) if settings.queue(queue).is_some() => format!("/queues/{queue}"),
        _ if alert.kind == AlertKind::EndpointDown => "/endpoints".into(),
        _ => "/".into(),
    }
}
