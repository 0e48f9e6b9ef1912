//! Removes all that is stored about a person, and leaves a record that does not say whom.

use std::sync::Arc;

use super::{Error, Result, Session, tracking::named};
use crate::{
    auth::{Permission::Operate, digest},
    correction::Needle,
    health::status,
    model::{Action, Actor, EraseRequest, Erasure, SEARCH_LIMIT, Status, storable_text},
    store::{Audit, Chosen, Effect, ErasedValue, Holders},
};

/// In characters. A shorter text is in too much that is not the person's.
const SHORTEST_TEXT: usize = 4;
const LONGEST: usize = 1024;

fn erased_value(request: &EraseRequest) -> Result<ErasedValue> {
    let invalid = |fault: &str| Err(Error::Invalid(fault.into()));
    let (value, is_search) = match (request.text.as_deref().map(str::trim), request.search.as_deref().map(str::trim)) {
        (Some(text), None) if text.chars().count() >= SHORTEST_TEXT => (text, false),
        (Some(_), None) => {
            return invalid(&format!("text needs at least {SHORTEST_TEXT} characters; give a short value as search"));
        }
        (None, Some(search)) if !search.is_empty() => (search, true),
        _ => return invalid("give either text or search"),
    };
    let needle = Needle::new(value, is_search);
    if value.len() > LONGEST {
        return invalid(&format!("the value may have {LONGEST} bytes"));
    } else if request.note.as_ref().is_some_and(|note| needle.is_in(note)) {
        return invalid(
            "the note holds the value, and would keep it in the audit trail; give the request's number instead",
        );
    } else if request.open && request.selection.is_none() && !request.dry_run {
        return invalid("open messages are erased only with the selection of a preview, which names them");
    }
    let search = is_search.then(|| storable_text(value.as_bytes(), SEARCH_LIMIT));
    Ok(ErasedValue { search, is_in: Box::new(move |bytes| needle.is_in_bytes(bytes)) })
}

/// It is not stored, since it would let someone try values until one fits.
fn selection_of(request: &EraseRequest, holders: &Holders) -> String {
    let open = Vec::from_iter(holders.open.iter().map(|open| (open.id, open.revision)));
    let digest = digest(&format!("{:?}", (&request.text, &request.search, &holders.resolved, open, &holders.tracked)));
    crate::model::hex(&digest.as_bytes()[..12])
}

impl Session {
    /// A message that is being sent, or has been edited since, stays.
    async fn give_up(&self, holders: &Holders, actor: &Actor) -> Result<()> {
        let mut open = Vec::from_iter(&holders.open);
        // Newest first, or a deletion would let the next of its lane go.
        open.reverse();
        for run in open.chunk_by(|one, next| one.queue == next.queue).flat_map(|run| run.chunks(1000)) {
            let chosen =
                Vec::from_iter(run.iter().rev().map(|it| Chosen { revision: Some(it.revision), ..it.id.into() }));
            let mut audit = Audit::new(actor, "delete", Some(&run[0].queue), "open messages of an erasure".into());
            self.parts.store.perform(&Effect::Status(Action::Delete), &chosen, &Status::OPEN, &mut audit).await?;
        }
        Ok(())
    }

    pub async fn erase(&self, request: EraseRequest) -> Result<Erasure> {
        self.caller.may_everywhere(Operate)?;
        if self.parts.settings.queues.iter().any(|queue| queue.has_mask()) {
            self.caller.may_unmask("an erasure looks through masked values too")?;
        }
        let (value, actor, store) =
            (Arc::new(erased_value(&request)?), self.actor(request.note.clone())?, &self.parts.store);
        let _turn = self.ops.erasures.take().await?;
        let mut holders = store.holders(&value).await?;
        let selection = selection_of(&request, &holders);
        let mut remains =
            vec!["Kafka keeps its records until their topic's retention ends, and Browse shows them.".to_owned()];
        remains.extend(
            store.is_shared().then(|| "PostgreSQL keeps deleted rows until VACUUM FULL, and in its WAL.".into()),
        );
        remains.push("Backups, exports, logs and notices that were sent keep what they have.".into());
        let queues = status::of_queues(&self.parts, &Vec::from_iter(self.parts.queues.values().cloned())).await?;
        let unread = Vec::from_iter(queues.iter().filter(|queue| queue.lag != Some(0)).map(|queue| &*queue.name));
        remains.extend((!unread.is_empty()).then(|| {
            format!(
                "Messages of {} are still in Kafka and were not looked at. One that holds it will be delivered, and may be \
                 stored; erase again once they are read.",
                named(&unread)
            )
        }));
        if request.dry_run {
            let is_open = |id: &_| holders.open.iter().any(|open| Some(open.id) == *id);
            let all = holders.resolved.iter().copied().chain(holders.open.iter().map(|open| open.id)).collect();
            return Ok(Erasure {
                messages: holders.resolved.len() as u64,
                tracking_entries: holders.tracked.values().filter(|id| !is_open(id)).count() as u64,
                texts: store.erase_texts(&value, (&holders.resolved, &all), true).await?,
                open: holders.open,
                selection: Some(selection),
                remains,
            });
        } else if request.selection.as_ref().is_some_and(|previewed| *previewed != selection) {
            return Err(Error::Conflict(
                "other messages hold the value now, so nothing was erased; preview again".into(),
            ));
        }
        if request.open {
            self.give_up(&holders, &actor).await?;
        }
        let by = if request.text.is_some() { "a text" } else { "a search value" };
        let mut audit = Audit::new(&actor, "erase", None, format!("the messages that were found by {by}"));
        let (removed, tracking_entries) = store.erase_messages(&holders, &mut audit).await?;
        holders.open.retain(|open| !removed.contains(&open.id));
        // A message that was reopened since it was found.
        let reopened = Vec::from_iter(holders.resolved.difference(&removed).copied());
        holders.open.extend(store.parked_summaries(&reopened).await?.into_iter().map(Into::into));
        let spared = removed.iter().copied().chain(holders.open.iter().map(|open| open.id)).collect();
        let texts = store.erase_texts(&value, (&removed, &spared), false).await?;
        store.erase_previews().await?;
        store.overwrite_deleted().await.map_err(|error| {
            Error::Unavailable(format!(
                "the rows are erased, but their bytes may be left in the files: {error}; erase again"
            ))
        })?;
        Ok(Erasure {
            messages: removed.len() as u64,
            tracking_entries,
            texts,
            open: holders.open,
            selection: None,
            remains,
        })
    }
}
