//! The owner's writes to parked rows: new rows, and the outcomes of claimed ones.

use std::collections::{HashMap, HashSet};

use super::{
    connection::Connection,
    encoding::{encode_headers, ordinary_turn},
    error::{Error, Result},
    group_marks, lanes,
    row::Row,
    sql::{Sql, Value},
    submission::{Detail, Submission, Writing},
};
use crate::model::{HISTORY_LIMIT, Lane, Offset, ParkedId, Settlement, Standing, Status, Try, Turn, error_group};

fn has_failed(standing: &Standing) -> bool {
    matches!(standing.status, Status::Retry | Status::Hold)
}

fn last_error(tries: &[Try]) -> Option<&str> {
    tries.iter().rev().find_map(|attempt| attempt.error.as_deref())
}

/// Notes the ids of the new rows in each writing.
pub(super) async fn park(tx: &mut Connection, writings: &mut [Writing<'_>]) -> Result<()> {
    let now = tx.now().await?;
    let touched = |Writing { submission: Submission { instance, checkpoint, .. }, .. }: &Writing<'_>| {
        (instance.clone(), Vec::from_iter(checkpoint.parks.iter().filter_map(|park| park.lane)))
    };
    let (instances, touched): (Vec<_>, Vec<_>) = writings.iter().map(touched).unzip();
    let headless = lanes::empty_among(tx, &Vec::from_iter(instances.iter().zip(touched))).await?;

    let mut rows = Vec::new();
    for (Writing { submission, generation, topic_id, tally, .. }, headless) in writings.iter_mut().zip(headless) {
        let (Submission { instance, checkpoint, details, .. }, mut headless) =
            (submission, HashSet::<Lane>::from_iter(headless));
        for park in &checkpoint.parks {
            let missing =
                || Error::Refused(format!("offset {} of {instance} was parked without its record", park.offset));
            let detail = details.get(&park.offset).ok_or_else(missing)?;
            let (standing, error) = (&park.standing, last_error(&detail.tries));
            let stored_bytes = park.size + detail.unwrapped.as_ref().map_or(0, |payload| payload.len() as u64);
            let group = error.map(error_group);
            tally.moved(None, (standing.status, group.clone()), stored_bytes.cast_signed());
            rows.push([
                (&instance.queue).into(),
                instance.partition.into(),
                generation.as_str().into(),
                topic_id.as_deref().into(),
                park.offset.into(),
                park.lane.into(),
                park.lane.is_none_or(|lane| headless.remove(&lane)).into(),
                standing.status.into(),
                ordinary_turn(standing.status).into(),
                standing.due_at.into(),
                standing.tries.into(),
                standing.breaks.into(),
                standing.failures.into(),
                standing.endpoint.as_deref().unwrap_or_default().into(),
                park.size.into(),
                stored_bytes.into(),
                has_failed(standing).into(),
                now.into(),
                now.into(),
                group.into(),
                error.into(),
                detail.system.as_deref().into(),
                detail.interface.as_deref().into(),
                detail.record.timestamp.into(),
                detail.record.key.clone().into(),
                encode_headers(&detail.record.headers).into(),
                detail.business_key.as_deref().into(),
            ]);
        }
    }
    let insert =
        "INSERT INTO parked (queue, part, generation, topic_id, record_offset, lane, head, status, turn, due_at,
        tries, breaks, failures, endpoint, size, stored_bytes, kept, parked_at, updated_at, error_group, error, system,
        interface, record_time, record_key, headers, business_key)";
    let mut inserted = Vec::new();
    for row in tx.insert(insert, rows, "RETURNING id, queue, part, record_offset").await? {
        let (id, offset): (ParkedId, Offset) = (row.get("id")?, row.get("record_offset")?);
        let Ok(index) = instances.binary_search(&row.instance()?) else { continue };
        writings[index].parked.insert(offset, id);
        inserted.extend(writings[index].submission.details.get(&offset).map(|detail| (id, detail)));
    }
    let revision = |(id, detail): &(ParkedId, &Detail)| -> [Value; 4] {
        [(*id).into(), 0.into(), detail.record.value.clone().into(), detail.unwrapped.clone().into()]
    };
    let revisions = Vec::from_iter(inserted.iter().map(revision));
    tx.insert("INSERT INTO revisions (parked_id, revision, value, unwrapped)", revisions, "").await?;
    let failed = inserted.iter().filter(|(_, detail)| !detail.tries.is_empty()).map(|(id, _)| *id);
    group_marks::inherit(tx, &Vec::from_iter(failed)).await?;
    write_tries(tx, inserted.iter().map(|(id, detail)| (*id, &detail.tries[..])).collect()).await
}

pub(super) async fn settle(tx: &mut Connection, writings: &mut [Writing<'_>]) -> Result<()> {
    let settlements = writings.iter().flat_map(|writing| &writing.submission.checkpoint.settlements);
    let ids: Vec<_> = settlements.map(|settlement| settlement.id).collect();
    if ids.is_empty() {
        return Ok(());
    }
    let current = Sql::new(
        "SELECT id, status, error_group, turn, claim, revision, kept, stored_bytes FROM parked WHERE id IN (?)",
    );
    let rows = tx.rows(current.bind(&ids[..])).await?;
    let rows: HashMap<ParkedId, &Row> = rows.iter().map(|row| Ok((row.get("id")?, row))).collect::<Result<_>>()?;

    let (mut removed, mut resolved, mut returned, mut history) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut all_freed, mut all_freed_urgently, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for Writing { submission, tally, .. } in writings {
        let (mut freed, mut freed_urgently, submission) = (Vec::new(), Vec::new(), *submission);
        for settlement in &submission.checkpoint.settlements {
            let Some(row) = rows.get(&settlement.id) else { continue };
            let tries = submission.tries.get(&settlement.id).map_or(&[][..], Vec::as_slice);
            let (was, status): (Status, _) = (row.get("status")?, settlement.standing.status);
            // Once a claim has run out, an operator's action stands over anything but the delivery of that revision.
            let delivered =
                status == Status::Delivered && was.is_open() && row.get::<u32>("revision")? == settlement.revision;
            let group: Option<String> = row.get("error_group")?;
            let urgent = row.get::<Option<Turn>>("turn")? == Some(Turn::Urgent);
            if delivered {
                if urgent { &mut freed_urgently } else { &mut freed }.extend(settlement.lane);
                tally.moved(Some((was, group)), (status, None), row.get("stored_bytes")?);
                if !row.get::<bool>("kept")? {
                    removed.push(settlement.id);
                    continue;
                }
                resolved.push(settlement.id);
            } else if row.get::<Option<i64>>("claim")?.is_some() {
                let status = if status.is_open() { status } else { was };
                // An outage does not replace the error that an operator is working from, unless it is why the row is held.
                let error = last_error(tries).filter(|_| used_a_try(tries) || status == Status::Hold);
                tally.moved(Some((was, group.clone())), (status, error.map(error_group).or(group)), 0);
                failed.extend(error.map(|_| settlement.id));
                returned.push(put_back(settlement, status, urgent && !used_a_try(tries), error));
            }
            history.push((settlement.id, tries));
        }
        all_freed.push((&submission.instance, freed));
        all_freed_urgently.push((&submission.instance, freed_urgently));
    }

    tx.each(returned).await?;
    group_marks::inherit(tx, &failed).await?;
    if !removed.is_empty() {
        tx.run(Sql::new("DELETE FROM parked WHERE id IN (?)").bind(&removed[..])).await?;
    }
    if !resolved.is_empty() {
        let resolve = Sql::new(
            "UPDATE parked SET status = 'delivered', head = 0, turn = NULL, claim = NULL, claimed_until = NULL,
             tries = tries + 1, updated_at = ?, resolved_at = ? WHERE id IN (?)",
        );
        tx.run(resolve.bind(Value::Now(0)).bind(Value::Now(0)).bind(&resolved[..])).await?;
    }
    lanes::promote(tx, &all_freed, false).await?;
    lanes::promote(tx, &all_freed_urgently, true).await?;
    let tried: Vec<_> = history.iter().filter(|(_, tries)| !tries.is_empty()).map(|(id, _)| *id).collect();
    write_tries(tx, history).await?;
    prune_history(tx, &tried).await
}

fn used_a_try(tries: &[Try]) -> bool {
    tries.iter().any(|attempt| attempt.outcome != crate::model::OutcomeKind::Unavailable)
}

fn put_back(settlement: &Settlement, status: Status, urgent: bool, error: Option<&str>) -> Sql {
    let Standing { tries: count, due_at, endpoint, breaks, failures, .. } = &settlement.standing;
    Sql::new(
        "UPDATE parked SET status = ?, turn = ?, due_at = ?, tries = ?, breaks = ?, failures = ?, endpoint = ?,
         claim = NULL, claimed_until = NULL, kept = COALESCE(?, kept),
         updated_at = CASE WHEN ? = 1 THEN ? ELSE updated_at END,
         error = COALESCE(?, error), error_group = COALESCE(?, error_group) WHERE id = ?",
    )
    .bind(status)
    .bind(ordinary_turn(status).map(|turn| if urgent { 0 } else { turn }))
    .bind(*due_at)
    .bind(*count)
    .bind(*breaks)
    .bind(*failures)
    .bind(endpoint.as_deref().unwrap_or_default())
    .bind(has_failed(&settlement.standing).then_some(true))
    .bind(error.is_some())
    .bind(Value::Now(0))
    .bind(error)
    .bind(error.map(error_group))
    .bind(settlement.id)
}

async fn write_tries(tx: &mut Connection, history: Vec<(ParkedId, &[Try])>) -> Result<()> {
    let row = |id: ParkedId, attempt: &Try| -> [Value; 7] {
        [
            id.into(),
            attempt.started_at.into(),
            attempt.duration_ms.into(),
            attempt.outcome.as_str().into(),
            attempt.revision.into(),
            attempt.error.as_deref().into(),
            attempt.reply.as_deref().into(),
        ]
    };
    let rows: Vec<_> = history.iter().flat_map(|(id, tries)| tries.iter().map(|attempt| row(*id, attempt))).collect();
    let insert = "INSERT INTO tries (parked_id, started_at, duration_ms, outcome, revision, error, reply)";
    tx.insert(insert, rows, "").await.map(drop)
}

async fn prune_history(tx: &mut Connection, ids: &[ParkedId]) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let sql = Sql::new(
        "DELETE FROM tries WHERE parked_id IN (?)
         AND id > (SELECT MIN(t.id) FROM tries t WHERE t.parked_id = tries.parked_id)
         AND id <= (SELECT t.id FROM tries t WHERE t.parked_id = tries.parked_id ORDER BY t.id DESC LIMIT 1 OFFSET ?)",
    );
    tx.run(sql.bind(ids).bind(HISTORY_LIMIT)).await
}
