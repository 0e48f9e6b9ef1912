//! What a notice says. An alert's message may quote a payload, so it goes only in the body, as one line of plain text.

use serde_json::json;

use crate::{
    config::{Service, Settings},
    model::{Alert, AlertKind, Occasion, Remedy, Timestamp, printable, roughly, variant_name},
};

pub struct NoticeText {
    pub key: String,
    pub title: String,
    pub body: String,
    service: String,
    occasion: Occasion,
    link: String,
    alert: Option<Alert>,
}

impl NoticeText {
    pub fn about(settings: &Settings, alert: &Alert, occasion: Occasion, key: &str) -> Self {
        let service = &settings.service;
        let (message, opened_at) = (printable(&alert.message), alert.opened_at);
        let lasted = roughly(alert.cleared_at.unwrap_or_else(Timestamp::now).since(opened_at));
        let (prefix, text) = match occasion {
            Occasion::Cleared => (
                "Cleared: ",
                format!("This has cleared, after {lasted}. There is nothing more to do.\n\nIt was: {message}"),
            ),
            Occasion::Reminder => ("Still open: ", format!("This is still open, after {lasted}.\n\n{message}")),
            Occasion::Opened | Occasion::Test => ("", message),
        };
        let (kind, link) = (variant_name(&alert.kind), service.link(&page(settings, alert)));
        Self {
            key: key.into(),
            title: printable(&format!("[{}] {prefix}{}: {}", service.name, alert.subject, kind.replace('_', " "))),
            body: format!("{text}\n\nConsole: {link}\nAlert {} ({kind}), opened at {opened_at}\n", alert.id),
            service: service.name.clone(),
            occasion,
            link,
            alert: Some(alert.clone()),
        }
    }

    pub fn test(service: &Service, actor: &str) -> Self {
        let (actor, link) = (printable(actor), service.link("/"));
        Self {
            key: format!("test.{:032x}", fastrand::u128(..)),
            title: format!("[{}] Test notice", service.name),
            body: format!(
                "{actor} asked {} for this test. Alerts will reach you in the same way.\n\nConsole: {link}\n",
                service.node
            ),
            service: service.name.clone(),
            occasion: Occasion::Test,
            link,
            alert: None,
        }
    }

    /// Chat services show `text`, and would take `<…>` in it for a mention or a link.
    pub fn json(&self) -> Vec<u8> {
        let Self { key, title, body, service, occasion, link, alert } = self;
        let text = format!("{title}\n{body}").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
        let event = occasion.as_str();
        json!({ "id": key, "event": event, "service": service, "title": title, "text": text, "url": link, "alert": alert })
            .to_string()
            .into_bytes()
    }
}

/// The console's page that has the button for what the alert advises. Names and groups need no escaping in a URL.
fn page(settings: &Settings, alert: &Alert) -> String {
    match (&alert.remedy, &alert.queue) {
        (Some(Remedy::RepairMessage { id }), _) => format!("/parked/{id}"),
        (Some(Remedy::ReviewErrors { queue, error_group }), _) => {
            format!("/parked?queue={queue}&error_group={error_group}")
        }
        (Some(Remedy::ReviewParked { queue }), _) => format!("/parked?queue={queue}"),
        (Some(Remedy::Reload), _) => "/nodes".into(),
        (_, Some(queue)) if settings.queue(queue).is_some() => format!("/queues/{queue}"),
        _ if alert.kind == AlertKind::EndpointDown => "/endpoints".into(),
        _ => "/".into(),
    }
}
