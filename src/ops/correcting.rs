//! Applies a correction to stored messages, through their queue's format.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use utoipa::ToSchema;

use super::{Error, Page, Result, Session};
use crate::{
    auth::Permission::Read,
    codec::{self, Codec, Decodable},
    correction::{self, Correction},
    expr::readable,
    model::{Change, Field, Literal, OutcomeKind, ParkedId, QueueName, Record},
    processor::{Masked, Masks},
    store::{NewRevision, REVISION_LIMIT},
};

const DIFFERENCES_SHOWN: usize = 5;
/// In characters: of what differs, and of the text on either side of it.
const EXCERPT: (usize, usize) = (200, 30);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    /// Null where `before` and `after` are stretches of text, and not one field's values.
    pub path: Option<String>,
    pub before: String,
    pub after: String,
}

/// How a delivered message was mended, in a form that may fit the others of its error group.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Mended {
    /// Empty if it has not been edited since it last failed, or if the edit did more than change values.
    pub changes: Vec<Change>,
}

pub(super) enum Corrected {
    Changed(NewRevision, Vec<Difference>),
    Unchanged,
    /// Why it cannot be read or changed.
    Unreadable(String),
}

pub(super) fn compile(changes: &[Change]) -> Result<Arc<Correction>> {
    Correction::new(changes).map(Arc::new).map_err(Error::Invalid)
}

struct Corrector {
    codec: Arc<dyn Codec>,
    /// Those that hide something from the caller.
    masks: Option<Arc<Masks>>,
    limit: u64,
    /// How many more of the changed messages get their differences.
    shown: usize,
}

pub(super) async fn load(codec: &dyn Codec, record: Record) -> Result<Decodable> {
    match codec.try_load(record) {
        Ok(record) => Ok(record),
        Err(record) => Ok(codec.load(record).await?),
    }
}

/// With its content type. `None` for a tombstone, and for a payload that cannot be read.
pub(super) fn shown_payload(record: &Decodable, masks: Option<&Masks>) -> (Option<Bytes>, Option<String>) {
    let Some(masked) = masks.map(|masks| masks.over(record)) else {
        let decoded = record.decode();
        return (decoded.payload.ok().flatten(), decoded.content_type);
    };
    (masked.shown_payload(), masked.content_type)
}

impl Corrector {
    async fn correct(&mut self, record: Record, revision: u32, correction: &Correction) -> Result<Corrected> {
        let record = load(&*self.codec, record).await?;
        let decoded = record.decode();
        let (before, content_type) = match decoded.payload {
            Ok(Some(payload)) => (payload, decoded.content_type.as_deref()),
            Ok(None) => return Ok(Corrected::Unchanged),
            Err(problem) => return Ok(Corrected::Unreadable(problem)),
        };
        // It is applied to what the caller sees, so that neither its conditions nor its counts tell of a hidden value.
        let masked = self.masks.as_ref().map(|masks| masks.over(&record));
        let hide = |payload| masked.iter().fold(payload, |payload, it| it.mask.hide(payload, content_type));
        if masked.as_ref().is_some_and(Masked::is_hidden_whole) {
            return Ok(Corrected::Unreadable("its payload is masked whole".into()));
        }
        let before = hide(before);
        let restore = |after: Vec<u8>| masked.iter().try_fold(Bytes::from(after), |after, it| it.restore(after, true));
        let after = match correction.apply(&before, content_type).and_then(|after| after.map(restore).transpose()) {
            Ok(Some(after)) => after,
            Ok(None) => return Ok(Corrected::Unchanged),
            Err(problem) => return Ok(Corrected::Unreadable(problem)),
        };
        if after.len() as u64 > self.limit {
            let (length, limit) = (after.len(), self.limit);
            return Ok(Corrected::Unreadable(format!("it would have {length} bytes, and max_message_size is {limit}")));
        } else if revision >= REVISION_LIMIT {
            return Ok(Corrected::Unreadable(format!("it has been edited {REVISION_LIMIT} times, which is the limit")));
        }
        let revised = match self.codec.revise(record.record().clone(), after.clone()).await? {
            Ok(revised) => revised,
            Err(misfit) => {
                return Ok(Corrected::Unreadable(masked.iter().fold(misfit, |text, it| it.values().hide(text))));
            }
        };
        // The format has the last word: Avro rounds a number to its field's type.
        let unwrapped = revised.unwrapped();
        let mut shown = Vec::new();
        if let Some(fewer) = self.shown.checked_sub(1) {
            (self.shown, shown) =
                (fewer, differences(&before, &hide(unwrapped.clone().unwrap_or(after)), content_type));
        }
        Ok(Corrected::Changed(NewRevision { unwrapped, value: revised.into_record().value.unwrap_or_default() }, shown))
    }
}

impl Session {
    /// A source parks its messages raw.
    pub(super) fn codec_of(&self, queue: &str) -> Result<Arc<dyn Codec>> {
        let limit = self.size_limit(queue)?;
        let of_queue = self.parts.settings.queue(queue).map(|queue| self.parts.processor(queue).codec().clone());
        Ok(of_queue.unwrap_or_else(|| codec::raw(limit)))
    }

    /// What each correction makes of its message's present revision, with that revision's number. The first `shown`
    /// that change have their differences. A message that is gone has no answer. Pass a chunk of one queue, in order.
    pub(super) async fn correct(
        &self,
        queue: &QueueName,
        work: Vec<(ParkedId, Arc<Correction>)>,
        shown: usize,
    ) -> Result<HashMap<ParkedId, (u32, Corrected)>> {
        let masks = self.masks_of(queue).cloned();
        let mut corrector = Corrector { codec: self.codec_of(queue)?, masks, limit: self.size_limit(queue)?, shown };
        let records = self.parts.store.records(&Vec::from_iter(work.iter().map(|(id, _)| *id))).await?;
        let mut records: HashMap<_, _> = records.into_iter().map(|(id, revision, it)| (id, (revision, it))).collect();
        let (runtime, mut answers) = (Handle::current(), HashMap::with_capacity(work.len()));
        let all = async move {
            for (id, correction) in work {
                let Some((revision, record)) = records.remove(&id) else { continue };
                answers.insert(id, (revision, corrector.correct(record, revision, &correction).await?));
            }
            Ok(answers)
        };
        super::compute(move || runtime.block_on(all)).await?
    }

    /// The difference between the revision that last failed and the present one.
    pub async fn mended(&self, id: ParkedId) -> Result<Mended> {
        let message = self.message(Read, id).await?;
        let history = self.detail(id).await?.history;
        let failed = history.iter().rev().find(|it| matches!(it.outcome, OutcomeKind::Failed | OutcomeKind::Invalid));
        let Some(failed) = failed.filter(|failed| failed.revision < message.revision) else {
            return Ok(Mended::default());
        };
        let (codec, headers) = (self.codec_of(&message.queue)?, self.parts.store.headers(id).await?);
        let mut records = Vec::new();
        for revision in [failed.revision, message.revision] {
            let (value, _) = self.parts.store.revision(id, revision).await?.unwrap_or_default();
            records.push(load(&*codec, Record { headers: headers.clone(), ..Record::of(value) }).await?);
        }
        self.audit_payload(&message).await?;
        let masks = self.masks_of(&message.queue).cloned();
        let between = move || {
            let [(before, _), (after, content_type)] = [0, 1].map(|at| shown_payload(&records[at], masks.as_deref()));
            correction::between(&before?, &after?, content_type.as_deref())
        };
        let mut changes = super::compute(between).await?.unwrap_or_default();
        for change in &mut changes {
            // Set over a number, text makes the same number, and no reader of JSON rounds it.
            if let Change::Json { set: set @ Literal::Number(_), was: Some(was @ Literal::Number(_)), .. } = change {
                (*set, *was) = (set.text().into(), was.text().into());
            }
        }
        Ok(Mended { changes })
    }

    /// The values in a message's present payload, if that is JSON or XML.
    pub async fn fields(&self, id: ParkedId) -> Result<Page<Field>> {
        let message = self.message(Read, id).await?;
        let (codec, masks) = (self.codec_of(&message.queue)?, self.masks_of(&message.queue).cloned());
        self.audit_payload(&message).await?;
        let record = self.parts.store.records(&[id]).await?.pop().map(|(_, _, record)| record);
        let record = load(&*codec, record.unwrap_or_default()).await?;
        let fields = move || {
            let (payload, content_type) = shown_payload(&record, masks.as_deref());
            correction::fields(&payload.unwrap_or_default(), content_type.as_deref())
        };
        Ok(Page { items: super::compute(fields).await?, next: None })
    }
}

/// The fields whose values differ, or else the stretch of text from the first difference to the last.
fn differences(before: &[u8], after: &[u8], content_type: Option<&str>) -> Vec<Difference> {
    let (old, new) = (correction::fields(before, content_type), correction::fields(after, content_type));
    let mut found = Vec::new();
    if old.iter().map(|field| &field.path).eq(new.iter().map(|field| &field.path)) {
        let changed = old.into_iter().zip(new).filter(|(old, new)| (&old.value, old.kind) != (&new.value, new.kind));
        let changed =
            changed.map(|(old, new)| Difference { path: Some(old.path), before: old.value, after: new.value });
        found.extend(changed.take(DIFFERENCES_SHOWN));
    }
    if found.is_empty() {
        let (old, new) = (readable(before, content_type), readable(after, content_type));
        let same = |(a, b): &(char, char)| a == b;
        let start: usize = old.chars().zip(new.chars()).take_while(same).map(|(c, _)| c.len_utf8()).sum();
        let ends = old[start..].chars().rev().zip(new[start..].chars().rev());
        let end: usize = ends.take_while(same).map(|(c, _)| c.len_utf8()).sum();
        found.push(Difference { path: None, before: excerpt(&old, start, end), after: excerpt(&new, start, end) });
    }
    found
}

/// What lies between the first `start` and the last `end` bytes, with a little of those.
fn excerpt(text: &str, start: usize, end: usize) -> String {
    let (most, around) = EXCERPT;
    let from = text[..start].char_indices().rev().take(around).last().map_or(0, |(at, _)| at);
    let length = text[start..text.len() - end].chars().take(most).count() + around;
    let to = text[start..].char_indices().nth(length).map_or(text.len(), |(at, _)| start + at);
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", dots(from > 0), &text[from..to], dots(to < text.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_is_a_fields_values_or_else_a_short_stretch_of_text() {
        let shown = |before: &str, after: &str| {
            let found = differences(before.as_bytes(), after.as_bytes(), None);
            Vec::from_iter(found.into_iter().map(|it| (it.path, it.before, it.after)))
        };
        assert_eq!(shown(r#"{"a":1,"s":"X"}"#, r#"{"a":1,"s":"Y"}"#), [(Some("$.s".into()), "X".into(), "Y".into())]);
        assert_eq!(shown("aéa", "aééa"), [(None, "aéa".into(), "aééa".into())]);
        let (long, near) = ("é".repeat(1000), "é".repeat(30));
        let cut = |middle| format!("…{near}{middle}{near}…");
        assert_eq!(shown(&format!("{long}old{long}"), &format!("{long}NEW{long}")), [(None, cut("old"), cut("NEW"))]);
    }
}
