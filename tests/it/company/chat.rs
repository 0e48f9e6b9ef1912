//! Notices for chat services, whose stand-ins take only what the vendors document; a mail server with OAuth; a collector
//! with a key.

use serde_json::{Value, json};
use tokio_native_tls::native_tls;

use super::{CONTINUOUS, says, siding};
use crate::support::*;

const ERROR: &str = "ask <!channel> [x](https://evil.example) & *b*";

fn has_only(object: &Value, names: &[&str]) -> bool {
    object.as_object().is_some_and(|fields| fields.keys().all(|name| names.contains(&&**name)))
}

/// Each gives the words that a reader would see as plain text, and the link; or `None` for what its service does not show.
type Reader = fn(&Value) -> Option<(String, String)>;

fn slack(post: &Value) -> Option<(String, String)> {
    let [title, words, link] = &post["blocks"].as_array()?[..] else { return None };
    let plain = |block: &Value, most| {
        let text = block["text"]["text"].as_str().filter(|text| (1..=most).contains(&text.chars().count()))?;
        (block["text"]["type"] == "plain_text").then(|| text.to_owned())
    };
    plain(title, 150).filter(|_| title["type"] == "header" && !text(&post["text"]).contains('<'))?;
    let link = link["text"]["text"].as_str()?.strip_prefix('<')?.split_once('|')?.0;
    Some((plain(words, 3000)?, link.replace("&amp;", "&")))
}

fn teams(post: &Value) -> Option<(String, String)> {
    let (attachment, card) = (&post["attachments"][0], &post["attachments"][0]["content"]);
    let is_card =
        attachment["contentType"] == "application/vnd.microsoft.card.adaptive" && card["type"] == "AdaptiveCard";
    let run = |block: &Value| {
        Some(block["inlines"][0]["text"].as_str().filter(|_| block["type"] == "RichTextBlock")?.to_owned())
    };
    let words = card["body"].as_array().filter(|_| is_card && post.to_string().len() < 28_000)?.iter().map(run);
    Some((words.collect::<Option<_>>()?, card["actions"][0]["url"].as_str()?.into()))
}

fn google_chat(post: &Value) -> Option<(String, String)> {
    let (card, widgets) = (&post["cardsV2"][0]["card"], &post["cardsV2"][0]["card"]["sections"][0]["widgets"]);
    let is_known =
        has_only(post, &["text", "cardsV2", "fallbackText", "thread"]) && has_only(card, &["header", "sections"]);
    let words = widgets[0]["textParagraph"]["text"].as_str().filter(|_| is_known)?.replace("<br>", "\n");
    let words = Some(words)
        .filter(|words| !words.contains('<'))?
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&");
    Some((words, widgets[1]["buttonList"]["buttons"][0]["onClick"]["openLink"]["url"].as_str()?.into()))
}

#[test]
fn each_chat_service_gets_its_own_shape_with_the_error_as_text_and_a_link_to_the_fix() {
    let scenario = Scenario::new();
    scenario.configure("service.public_url = 'https://apps.example.com/siding/'");
    let services =
        [("slack", slack as Reader), ("teams", teams), ("google-chat", google_chat)].map(|(style, reader)| {
            let hook = Target::start();
            scenario.configure(&format!(
                "alerts.{style} = {{ type = 'webhook', style = '{style}', url = '{}' }}",
                hook.url()
            ));
            (hook, reader)
        });
    scenario.target.answer(|_| Reply::status(400).body(format!("{ERROR} {}", "long ".repeat(800))));
    scenario.queue("orders", 1, CONTINUOUS).send([Record::new("x")]);
    scenario.start();
    for (hook, reader) in services {
        hook.await_accepted(1);
        let post = serde_json::from_str(&hook.accepted()[0]).unwrap();
        let (words, link) = reader(&post).unwrap_or_else(|| panic!("its service would not show {post:#}"));
        says(&words, &[ERROR]);
        assert!(link.starts_with("https://apps.example.com/siding/parked?queue=orders&error_group="), "{link}");
    }
}

#[test]
fn a_teams_address_without_its_style_is_warned_of() {
    let scenario = Scenario::new();
    scenario.queue("orders", 1, CONTINUOUS);
    scenario
        .configure("alerts.chat = { type = 'webhook', url = 'https://prod-1.westeurope.logic.azure.com/workflows/1' }");
    says(&siding(&scenario, &["check"]).succeeds().stdout, &["looks like a chat service", r#"style = "teams""#]);
    scenario.configure("alerts.chat.style = 'json'");
    assert!(!siding(&scenario, &["check"]).succeeds().stdout.contains("chat service"));
}

#[test]
fn mail_logs_in_with_a_token_and_a_refusal_of_either_server_is_shown() {
    let (scenario, tokens) = (Scenario::new(), Target::start());
    let server = MailServer::start(&scenario.services);
    scenario.queue("orders", 1, CONTINUOUS);
    scenario.configure(&format!(
        "{}oauth = {{ token_url = '{}', client_id = 'siding', client_secret = 'oauth-secret' }}",
        server.recipient("ops", "none").replace("siding:none@", "siding%40example.com@"),
        tokens.url()
    ));
    let node = scenario.start();
    let test = |status: u16, answer: Value| {
        tokens.answer(move |_| Reply::status(status).body(answer.to_string()));
        node.cli(&["alerts", "test"])
    };
    says(&test(401, json!({"error": "invalid_client"})).exits(1).stdout, &["token server", "401: invalid_client"]);
    says(&test(200, json!({"access_token": "another"})).exits(1).stdout, &["mail server", "535"]);
    test(200, json!({"access_token": MAIL_PASSWORD})).succeeds();
    server.await_mails(1);
}

#[test]
fn spans_go_with_their_headers_to_a_collector_with_an_authority_of_its_own() {
    let (scenario, collector) = (Scenario::new(), Target::start());
    let file = |name| std::fs::read(scenario.services.tls_file(name)).unwrap();
    let identity = native_tls::Identity::from_pkcs8(&file("server.pem"), &file("server.key")).unwrap();
    let tls = tokio_native_tls::TlsAcceptor::from(native_tls::TlsAcceptor::new(identity).unwrap());
    let behind = collector.listener.address;
    let front = Listener::start(0, move |stream| {
        let tls = tls.clone();
        Box::pin(async move {
            if let (Ok(mut near), Ok(mut far)) =
                (tls.accept(stream).await, tokio::net::TcpStream::connect(behind).await)
            {
                let _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
            }
        })
    });
    scenario.configure(&format!(
        "[service]\notlp_url = 'https://{}'\notlp_headers = {{ x-api-key = 'collector-key' }}\notlp_tls.ca = '{}'",
        front.address,
        scenario.services.tls_file("ca.pem")
    ));
    scenario.queue("orders", 1, CONTINUOUS).send([Record::new("x")]);
    scenario.start();
    collector.await_accepted(1);
    assert_eq!(collector.requests()[0].header("x-api-key"), Some("collector-key"));
}
