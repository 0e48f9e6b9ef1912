//! A notice in the shape that a webhook's service takes. It may quote a payload, so its words go only where that service
//! reads no markup, or are escaped for it.

use serde_json::{Value, json};

use super::wording::NoticeText;
use crate::{config::Style, model::Occasion};

/// Slack's limits for a header and for a section, in characters. The others allow more.
const TITLE_LIMIT: usize = 150;
const SUMMARY_LIMIT: usize = 3000;

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

fn cut(text: &str, limit: usize) -> String {
    if text.chars().count() <= limit { text.into() } else { text.chars().take(limit - 1).chain(['…']).collect() }
}

pub fn shaped(notice: &NoticeText, style: Style) -> Value {
    let NoticeText { key, service, occasion, link, alert, .. } = notice;
    let (title, summary) = (cut(&notice.title, TITLE_LIMIT), cut(&notice.summary, SUMMARY_LIMIT));
    let label =
        if matches!(occasion, Occasion::Opened | Occasion::Reminder) { "Fix it in Siding" } else { "Open Siding" };
    match style {
        // Some chat services show `text`, and would take `<…>` in it for a mention or a link.
        Style::Json => json!({
            "id": key, "event": occasion.as_str(), "service": service, "title": notice.title,
            "text": escaped(&format!("{}\n{}", notice.title, notice.body)), "url": link, "alert": alert,
        }),
        // A button would need an app that answers its click.
        Style::Slack => json!({
            "text": escaped(&title),
            "blocks": [
                { "type": "header", "text": { "type": "plain_text", "text": title, "emoji": false } },
                { "type": "section", "text": { "type": "plain_text", "text": summary, "emoji": false } },
                { "type": "section", "text": { "type": "mrkdwn", "text": format!("<{}|{label}>", escaped(link)) } },
            ],
        }),
        // A TextBlock would read Markdown.
        Style::Teams => {
            let block = |text: &str, weight: &str| json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": text, "weight": weight }] });
            let paragraphs = summary.split("\n\n").map(|paragraph| block(paragraph, "Default"));
            json!({ "type": "message", "attachments": [{
                "contentType": "application/vnd.microsoft.card.adaptive",
                "content": {
                    "$schema": "http://adaptivecards.io/schemas/adaptive-card.json", "type": "AdaptiveCard", "version": "1.4",
                    "body": Value::from_iter([block(&title, "Bolder")].into_iter().chain(paragraphs)),
                    "actions": [{ "type": "Action.OpenUrl", "title": label, "url": link }],
                },
            }] })
        }
        Style::GoogleChat => json!({
            "fallbackText": title,
            "cardsV2": [{ "cardId": "notice", "card": { "header": { "title": title }, "sections": [{ "widgets": [
                { "textParagraph": { "text": escaped(&summary).replace('\n', "<br>") } },
                { "buttonList": { "buttons": [{ "text": label, "onClick": { "openLink": { "url": link } } }] } },
            ] }] } }],
        }),
    }
}
