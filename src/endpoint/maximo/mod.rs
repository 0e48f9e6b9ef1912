//! The `maximo` end point: HTTP, with Maximo's ways of saying that something went wrong.

mod session;

use std::{collections::HashMap, time::Duration};

use reqwest::header::HeaderValue;
use serde::de::IgnoredAny;
use serde_json::Value;
use tokio::time::Instant;

use self::session::Session;
use super::{
    BatchResult, Delivery, TryResult, digest,
    http::{self, Draft, Read, Reply, batch::bare},
};
use crate::{
    config::{LOGIN_ADVICE, MAXIMO_RULES, Maximo},
    expr::Message,
    http::Clients,
    model::{Blame, Outcome},
};

const COMPARED_WORDS: usize = 100;
const BULK_REPLY_LIMIT: usize = 16 << 20;

pub struct Client {
    http: http::Client,
    rest: bool,
    bulk: bool,
    /// An API key needs none.
    session: Option<Session>,
}

impl Client {
    pub fn new(settings: &Maximo, timeout: Duration, bulk: bool, clients: &Clients) -> anyhow::Result<Self> {
        let http = http::Client::new(&settings.http, timeout, bulk, clients)?;
        Ok(Self { http, rest: settings.rest, bulk, session: settings.by_user_name.then(Session::default) })
    }

    pub fn prepare(&self, message: &Message) -> Result<http::Parts, String> {
        let body =
            message.body().ok_or("it is a tombstone, which Maximo cannot take; skip such messages in a route")?;
        if !self.rest && [&message.system, &message.interface].iter().any(|name| name.is_none()) {
            return Err("it names no system or no interface, so it has no enterprise service; give it those headers, \
                        or set the end point's object_structure"
                .into());
        }
        let request = self.http.prepare(message, None)?;
        if self.bulk && !(request.is_json && members(body).is_some()) {
            return Err(
                "only a JSON object can go in a BULK request; correct it, or remove the end point's batch".into()
            );
        }
        Ok(request)
    }

    fn draft(&self, delivery: &Delivery) -> Result<Draft, TryResult> {
        let mut draft = self.http.draft(delivery)?;
        // A digest, since Maximo keeps it in a column of limited width and a queue's name can be long.
        let id = HeaderValue::try_from(digest(&delivery.prepared.0.idempotency_key()));
        draft.headers.insert("transactionid", id.map_err(|error| TryResult::invalid(error.to_string()))?);
        if self.rest {
            draft.headers.insert("x-method-override", HeaderValue::from_static("SYNC"));
        }
        Ok(draft)
    }

    /// It has no `transactionid`: the 409 to a repeat would not say which items had failed.
    fn draft_bulk(&self, batch: &[Delivery]) -> Result<Draft, TryResult> {
        let mut draft = self.http.draft_batch(batch, bulk_item)?;
        draft.headers.insert("x-method-override", HeaderValue::from_static("BULK"));
        Ok(draft)
    }

    pub fn describe(&self, delivery: &Delivery) -> Result<String, TryResult> {
        self.http.show(if self.bulk { self.draft_bulk(std::slice::from_ref(delivery)) } else { self.draft(delivery) }?)
    }

    async fn send(&self, draft: Draft, read: Read, deadline: Instant) -> Result<Reply, TryResult> {
        let Some(session) = &self.session else { return self.http.send(draft, read, deadline).await };
        let reply = session.send(&self.http, draft, read, deadline).await?;
        // A cookie that has gone bad must not outlive its refusal.
        if reply.status == 401 || is_login_page(&reply) || reply.text().is_some_and(|text| refuses_login(&text)) {
            session.forget();
        }
        Ok(reply)
    }

    pub async fn deliver(&self, delivery: &Delivery, deadline: Instant) -> TryResult {
        match async { self.send(self.draft(delivery)?, Read::Start, deadline).await }.await {
            Ok(reply) if is_duplicate(reply.status.as_u16(), &reply.body) => {
                TryResult { reply: reply.text(), ..TryResult::DELIVERED }
            }
            Ok(reply) => self.try_result(&reply, &delivery.prepared.0.bytes()),
            Err(try_result) => try_result,
        }
    }

    pub async fn deliver_batch(&self, batch: &[Delivery], deadline: Instant) -> BatchResult {
        let read = Read::Whole { limit: BULK_REPLY_LIMIT };
        let reply = match async { self.send(self.draft_bulk(batch)?, read, deadline).await }.await {
            Ok(reply) => reply,
            Err(try_result) => return BatchResult::Whole(try_result),
        };
        let whole = self.try_result(&reply, &[]);
        if whole.outcome != Outcome::Delivered {
            return BatchResult::Whole(whole);
        }
        match serde_json::from_slice::<Vec<Value>>(&reply.body) {
            Ok(results) if results.len() == batch.len() => {
                BatchResult::Each(results.iter().zip(batch).map(bulk_result).collect())
            }
            _ => {
                let error = reply.error(Some("the reply to BULK does not hold one result for each item".into()));
                BatchResult::Whole(TryResult { reply: whole.reply, ..TryResult::unavailable(true, error) })
            }
        }
    }

    fn try_result(&self, reply: &Reply, payload: &[u8]) -> TryResult {
        let mut try_result = self.http.judge.try_result(reply);
        // Maximo does not read `Idempotency-Key`, so a conflict is with its own data.
        if matches!(try_result.outcome, Outcome::InProgress { .. }) {
            try_result.outcome = Outcome::Failed(Blame::Message);
        }
        if is_login_page(reply) {
            let error = reply.error(Some(format!("Maximo answered with a page, as if to log in; {LOGIN_ADVICE}")));
            return TryResult { reply: try_result.reply, ..TryResult::unavailable(false, error) };
        }
        if try_result.outcome == Outcome::Delivered {
            return try_result;
        }
        let said = serde_json::from_slice(&reply.body).ok().as_ref().and_then(error_message);
        let said = said.or_else(|| http::soap_fault(reply).map(|fault| fault.text)).or_else(|| reply.text());
        by_its_code(try_result, &said.unwrap_or_default(), payload)
    }
}

fn is_login_page(reply: &Reply) -> bool {
    let start = String::from_utf8_lossy(&reply.body[..reply.body.len().min(100)]).to_ascii_lowercase();
    let is_page = ["<html", "<!doctype html"].iter().any(|opening| start.trim_start().starts_with(opening));
    reply.status.is_redirection() || reply.status.is_success() && is_page
}

fn refuses_login(said: &str) -> bool {
    MAXIMO_RULES.iter().any(|rule| rule.refuses_login && said.contains(rule.code))
}

fn members(json: &[u8]) -> Option<HashMap<String, IgnoredAny>> {
    serde_json::from_slice(bare(json)).ok()
}

/// `AddChange` is to an item what SYNC with MERGE is to a request.
fn bulk_item(body: &mut Vec<u8>, delivery: &Delivery) -> Result<(), TryResult> {
    let payload = delivery.prepared.0.bytes();
    let (members, after_brace) = members(&payload).zip(bare(&payload).get(1..)).ok_or_else(TryResult::misrouted)?;
    body.extend(match members.len() {
        _ if members.contains_key("_action") => &b"{"[..],
        0 => br#"{"_action":"AddChange""#,
        _ => br#"{"_action":"AddChange","#,
    });
    body.extend_from_slice(after_brace);
    Ok(())
}

fn bulk_result((result, delivery): (&Value, &Delivery)) -> TryResult {
    let status = &result["_responsemeta"]["status"];
    let status = status.as_u64().or_else(|| status.as_str()?.parse().ok());
    let said = error_message(&result["_responsedata"]);
    if let Some(status @ 200..300) = status.filter(|_| said.is_none()) {
        return TryResult { reply: Some(result.to_string()), status: Some(status as u16), ..TryResult::DELIVERED };
    }
    let said = said.unwrap_or_else(|| result.to_string());
    let error = status.map_or_else(|| said.clone(), |status| format!("HTTP {status}: {said}"));
    by_its_code(
        TryResult { reply: Some(result.to_string()), ..TryResult::failed(error) },
        &said,
        &delivery.prepared.0.bytes(),
    )
}

/// The text of `{"Error": …}`, with its code in front.
fn error_message(reply: &Value) -> Option<String> {
    let error = reply.get("Error").filter(|error| error.is_object())?;
    let (code, message) = (error["reasonCode"].as_str().unwrap_or(""), error["message"].as_str().unwrap_or(""));
    Some(if message.starts_with(code) { message.into() } else { format!("{code} - {message}") })
}

/// A code shows that Maximo itself is answering, so the error starts with it. Rules say what each code means.
fn by_its_code(try_result: TryResult, said: &str, payload: &[u8]) -> TryResult {
    let is_code = |word: &str| {
        word.bytes().take(5).all(|byte| byte.is_ascii_uppercase())
            && word.bytes().skip(5).take(4).all(|byte| byte.is_ascii_digit())
    };
    let coded = said.match_indices("BMX").map(|(at, _)| &said[at..]).find(|rest| rest.get(..10).is_some_and(is_code));
    let Some(text) = coded else {
        let is_clear = try_result.outcome == Outcome::Failed(Blame::Message);
        return TryResult { outcome: if is_clear { refusal(said, payload) } else { try_result.outcome }, ..try_result };
    };
    // An enterprise service may go on with a stack trace, or the rest of a page.
    let text = text.split("\n\tat ").next().and_then(|text| text.split("</").next()).unwrap_or(text);
    match try_result.outcome {
        Outcome::Failed(_) => TryResult { outcome: refusal(text, payload), error: Some(text.into()), ..try_result },
        _ => TryResult { error: Some(text.into()), ..try_result },
    }
}

/// Errors count as the same if they differ only in words with digits that are not from the payload, such as a time.
fn refusal(said: &str, payload: &[u8]) -> Outcome {
    let payload = String::from_utf8_lossy(payload);
    let words = said.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    let counts =
        |word: &&str| !word.contains(|c: char| c.is_ascii_digit()) || word.starts_with("BMX") || payload.contains(word);
    Outcome::Failed(Blame::unless_repeated(&words.take(COMPARED_WORDS).filter(counts).collect::<String>()))
}

/// IBM documents the status and no code. Any other conflict fails, which can be put right; a wrong "delivered" cannot.
fn is_duplicate(status: u16, body: &[u8]) -> bool {
    // Only Maximo's own message counts in JSON, since a gateway's may carry a `transactionId` of its own.
    let said = match serde_json::from_slice(body) {
        Ok(json) => error_message(&json).unwrap_or_default(),
        Err(_) => String::from_utf8_lossy(body).into_owned(),
    };
    let letters = said.to_ascii_lowercase().replace([' ', '_', '-'], "");
    let has = |signs: &[&str]| signs.iter().any(|sign| letters.contains(sign));
    status == 409
        && (has(&["duplicatetransaction", "duplicaterequest"])
            || has(&["transactionid"]) && has(&["duplicate", "already"]))
}

#[cfg(test)]
mod tests {
    use super::{is_duplicate, refusal};

    #[test]
    fn errors_are_the_same_unless_their_code_their_words_or_a_value_of_the_payload_differs() {
        let first = refusal("BMXAA4214E - Asset A-17 failed at 08:00:01.", b"<ID>A-17</ID>");
        for (said, payload, same) in [
            ("BMXAA4214E - Asset A-17 failed at 08:00:02.", "<ID>A-17</ID>", true),
            ("BMXAA4214E - Asset A-18 failed at 08:00:01.", "<ID>A-18</ID>", false),
            ("BMXAA4215E - Asset A-17 failed at 08:00:01.", "<ID>A-17</ID>", false),
            ("BMXAA4214E - Meter A-17 failed at 08:00:01.", "<ID>A-17</ID>", false),
        ] {
            assert_eq!(refusal(said, payload.as_bytes()) == first, same, "{said}");
        }
    }

    #[test]
    fn only_a_conflict_that_speaks_of_a_repeat_counts_as_delivered() {
        for (status, body, delivered) in [
            (409, r#"{"Error": {"message": "Duplicate transaction ID."}}"#, true),
            (409, "The transaction id was already processed", true),
            (400, "Duplicate transaction ID.", false),
            (409, r#"{"error": "already locked", "transactionId": "7"}"#, false),
            (409, "record locked (transaction id 7)", false),
        ] {
            assert_eq!(is_duplicate(status, body.as_bytes()), delivered, "{body}");
        }
    }
}
