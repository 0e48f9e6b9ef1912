//! Keeps from a caller what they may not see of parked messages: masked values, and for a monitor all content.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;

use super::{Error, Result, Session, compute, correcting::load};
use crate::{
    auth::{Caller, Permission::Read},
    codec::Decodable,
    correction::{MaskedValues, Needle},
    grouping::general_cause,
    model::{
        Actor, AuditEntry, Content, Filter, Header, MASKED, ParkedDetail, ParkedId, ParkedMessage, QueueName,
        text_and_base64,
    },
    processor::{Masked, Masks},
    store::Search,
};

/// The payloads that are read together end with the one that crosses this.
const CHUNK_BYTES: u64 = 4 << 20;
/// How many messages with masks one search reads.
const MOST_SEARCHED: usize = 50_000;

/// A message's present revision, with the masked values of that and of the original.
pub(super) struct Inspected<'a> {
    pub masked: Masked<'a>,
    pub values: MaskedValues,
}

impl<'a> Inspected<'a> {
    /// The present revision is the last of `records`.
    pub fn of(masks: &'a Masks, records: &'a [Decodable]) -> Option<Self> {
        let (masked, earlier) = records.split_last().map(|(last, earlier)| (masks.over(last), earlier))?;
        let mut values = masked.values();
        earlier.iter().for_each(|record| values.extend(masks.over(record).values()));
        Some(Self { masked, values })
    }

    /// Bytes that hold no masked value stay as they are.
    pub fn hide(&self, bytes: Bytes) -> Bytes {
        let text = String::from_utf8_lossy(&bytes).into_owned();
        if self.values.is_in(&text) { self.values.hide(text).into() } else { bytes }
    }

    pub fn content(&self) -> Content {
        let shown = |Header { name, value }: &Header| {
            let hide = |value| if self.masked.mask.hides_header(name) { MASKED.into() } else { self.hide(value) };
            Header { name: name.clone(), value: value.clone().map(hide) }
        };
        let headers = Vec::from_iter(self.masked.record.headers.iter().map(shown));
        Content::new(&headers, self.masked.shown_payload().as_deref())
    }

    fn hide_in(&self, message: &mut ParkedMessage) {
        let key = self.masked.record.key.clone().map(|key| (self.hide(key.clone()), key));
        if let Some((shown, _)) = key.filter(|(shown, key)| shown != key) {
            (message.key, message.key_base64) = text_and_base64(Some(&shown[..shown.len().min(1024)]));
        }
        let ParkedMessage { business_key, error, note, .. } = message;
        [business_key, error, note].into_iter().for_each(|text| self.values.hide_in_place(text));
    }
}

fn hide_keys(message: &mut ParkedMessage) {
    (message.key_base64, message.note) = (None, None);
    [&mut message.key, &mut message.business_key].into_iter().flatten().for_each(|key| *key = MASKED.into());
}

/// An error may quote a reply.
fn leave_the_cause(message: &mut ParkedMessage) {
    (message.key, message.key_base64, message.business_key, message.note) = Default::default();
    message.cause = message.cause.as_deref().map(general_cause);
    message.error = message.error.as_ref().and(message.cause.clone());
}

/// What an action was done to may quote a filter or a correction, and a note may say anything.
pub(super) fn leave_the_facts(target: &mut String, note: &mut Option<String>) {
    if let Some(start) = [" with ", ": ", " in "].iter().filter_map(|lead| target.find(lead)).min() {
        target.truncate(start);
    }
    *note = None;
}

impl Session {
    /// `None` if nothing of this queue or source is masked for the caller.
    pub(super) fn masks_of(&self, queue: &str) -> Option<&Arc<Masks>> {
        self.parts.masks(queue).filter(|_| !self.caller.is_unmasked())
    }

    /// Gives each message with what `look` makes of it. That is `None` if nothing of it is masked for the caller, or if it
    /// is gone or lacks its schema; its keys are then hidden.
    pub(super) async fn inspect<T: Send + 'static>(
        &self,
        mut messages: Vec<ParkedMessage>,
        look: impl Fn(&ParkedMessage, &Inspected) -> T + Send + Sync + 'static,
    ) -> Result<Vec<(ParkedMessage, Option<T>)>> {
        if !messages.iter().any(|message| self.masks_of(&message.queue).is_some()) {
            return Ok(messages.into_iter().map(|message| (message, None)).collect());
        }
        let (look, mut all, mut is_registry_away) = (Arc::new(look), Vec::new(), false);
        while !messages.is_empty() {
            let mut bytes = 0;
            let has_room = |message: &&ParkedMessage| (bytes < CHUNK_BYTES, bytes += message.size).0;
            let count = messages.iter().take_while(has_room).count();
            let chunk = messages.drain(..count).map(|it| (self.masks_of(&it.queue).cloned(), it, Vec::new()));
            let mut chunk = Vec::from_iter(chunk);
            let ids = Vec::from_iter(chunk.iter().filter(|(masks, ..)| masks.is_some()).map(|(_, it, _)| it.id));
            for (id, record) in self.parts.store.first_and_present(&ids).await? {
                let Some((_, message, records)) = chunk.iter_mut().find(|(_, it, _)| it.id == id) else { continue };
                let codec = self.codec_of(&message.queue)?;
                let loaded =
                    if is_registry_away { codec.try_load(record).ok() } else { load(&*codec, record).await.ok() };
                is_registry_away |= loaded.is_none();
                records.push(loaded);
            }
            let look = look.clone();
            let inspect = move |(masks, mut message, records): (Option<Arc<Masks>>, _, Vec<Option<Decodable>>)| {
                let Some(masks) = masks else { return (message, None) };
                let records: Vec<_> = records.into_iter().collect::<Option<_>>().unwrap_or_default();
                let inspected = Inspected::of(&masks, &records);
                match &inspected {
                    Some(inspected) => inspected.hide_in(&mut message),
                    None => hide_keys(&mut message),
                }
                let seen = inspected.map(|inspected| look(&message, &inspected));
                (message, seen)
            };
            all.extend(compute(move || Vec::from_iter(chunk.into_iter().map(inspect))).await?);
        }
        Ok(all)
    }

    /// As the caller may see them.
    pub(super) async fn shown(&self, mut messages: Vec<ParkedMessage>) -> Result<Vec<ParkedMessage>> {
        if !self.caller.reads() {
            messages.iter_mut().for_each(leave_the_cause);
            return Ok(messages);
        }
        Ok(self.inspect(messages, |_, _| ()).await?.into_iter().map(|(message, _)| message).collect())
    }

    pub(super) async fn shown_one(&self, message: ParkedMessage) -> Result<ParkedMessage> {
        Ok(self.shown(vec![message]).await?.remove(0))
    }

    pub(super) async fn shown_detail(&self, mut detail: ParkedDetail) -> Result<ParkedDetail> {
        if !self.caller.reads() {
            leave_the_cause(&mut detail.message);
            (detail.headers, detail.error_fields) = Default::default();
            detail.error_name = detail.error_name.as_deref().map(general_cause);
            detail.revisions.iter_mut().for_each(|revision| revision.note = None);
            detail.audit.iter_mut().for_each(|entry| leave_the_facts(&mut entry.target, &mut entry.note));
            for attempt in &mut detail.history {
                (attempt.error, attempt.reply) = (None, None);
                attempt.rule.iter_mut().for_each(|rule| rule.fault = None);
            }
            return Ok(detail);
        } else if self.masks_of(&detail.message.queue).is_none() {
            return Ok(detail);
        }
        let (message, id) = (detail.message.clone(), detail.message.id);
        let hide = move |message: &ParkedMessage, inspected: &Inspected| {
            let (mut detail, values) = (ParkedDetail { message: message.clone(), ..detail.clone() }, &inspected.values);
            detail.headers = inspected.content().headers;
            detail.error_fields.retain(|field| !values.is_in(&field.value));
            let tries = detail.history.iter_mut().flat_map(|it| [&mut it.error, &mut it.reply]);
            let notes = detail.revisions.iter_mut().map(|revision| &mut revision.note);
            tries.chain(notes).chain([&mut detail.error_name]).for_each(|text| values.hide_in_place(text));
            for AuditEntry { target, note, .. } in &mut detail.audit {
                *target = values.hide(std::mem::take(target));
                values.hide_in_place(note);
            }
            detail
        };
        self.inspect(vec![message], hide).await?.pop().and_then(|(_, detail)| detail).ok_or_else(|| unmaskable(id))
    }

    /// Looks for the filter's `text` and `key` in what the caller is shown. Every message with a mask is read, whatever
    /// is looked for, so that not even the time taken tells of a hidden value.
    pub(super) async fn searched_as_shown(&self, search: Search) -> Result<Search> {
        let Filter { text, key, .. } = search.filter.clone();
        if text.is_none() && key.is_none() {
            return Ok(search);
        }
        self.caller.may(Read)?;
        let queues: Vec<QueueName> = search.queues.iter().filter(|it| self.masks_of(it).is_some()).cloned().collect();
        if queues.is_empty() {
            return Ok(search);
        }
        let filter = Filter { text: None, key: None, ..search.filter.clone() };
        let (all, _turn) =
            (Search { queues: queues.clone(), filter, ..search.clone() }, self.ops.searches.take().await?);
        let ids = self.parts.store.parked_ids(&all, MOST_SEARCHED + 1).await?;
        let (ids, mut found) = (Vec::from_iter(ids.into_values().flatten()), Vec::new());
        if ids.len() > MOST_SEARCHED {
            return Err(Error::Invalid(format!(
                "a search by text or key can read {MOST_SEARCHED} messages that have a mask; narrow it by queue, system, \
                 interface or time"
            )));
        }
        let needle = Arc::new(
            text.map(|text| Needle::new(Some(text.trim()).filter(|it| !it.is_empty()).unwrap_or(&text), false)),
        );
        for chunk in ids.chunks(500) {
            let (needle, key) = (needle.clone(), key.clone());
            let matches = move |message: &ParkedMessage, inspected: &Inspected| {
                let mut texts = [&message.key, &message.business_key, &message.error].into_iter().flatten();
                let in_payload =
                    |needle: &Needle| inspected.masked.shown_payload().is_some_and(|it| needle.is_in_bytes(&it));
                (key.is_none() || key == message.key)
                    && needle.as_ref().as_ref().is_none_or(|it| texts.any(|text| it.is_in(text)) || in_payload(it))
            };
            for (message, matches) in self.inspect(self.parts.store.parked_summaries(chunk).await?, matches).await? {
                found.extend((matches == Some(true)).then_some(message.id));
            }
        }
        Ok(Search { searched: Some((queues, found)), ..search })
    }

    /// Whether what the caller types may be a masked value, which the audit trail must then not show to others.
    pub(super) fn may_type_masked_values(&self) -> bool {
        self.caller.is_unmasked() && self.parts.settings.queues.iter().any(|queue| queue.has_mask())
    }

    /// For an action on these messages. Its note is stored without their masked values, since others will read it.
    pub(super) async fn actor_on(&self, ids: &[ParkedId], note: Option<String>) -> Result<Actor> {
        let mut actor = self.actor(note)?;
        if actor.note.is_some() && self.may_type_masked_values() {
            let (masked, note) =
                (Self { caller: Caller::local(None), ..self.clone() }, Arc::new(Mutex::new(actor.note)));
            let (messages, shared) = (self.parts.store.parked_summaries(ids).await?, note.clone());
            masked.inspect(messages, move |_, inspected| inspected.values.hide_in_place(&mut shared.lock())).await?;
            actor.note = note.lock().take();
        }
        Ok(actor)
    }

    /// For the audit trail.
    pub(super) fn described(&self, filter: &Filter) -> String {
        let hide = |text: &Option<String>| {
            text.clone().map(|it| if self.may_type_masked_values() { MASKED.into() } else { it })
        };
        Filter { text: hide(&filter.text), key: hide(&filter.key), ..filter.clone() }.to_string()
    }
}

pub(super) fn unmaskable(id: ParkedId) -> Error {
    Error::Unavailable(format!(
        "message {id} cannot be masked just now, since it is gone or its schema registry is away"
    ))
}
