//! The owner's writes to parked rows: new rows, and the outcomes of claimed ones.

use std::collections::{HashMap, HashSet};

use super::{
    connection::Connection,
    encoding::{encode_headers, json, ordinary_turn},
    error::{Error, Result},
    group_marks, lanes,
    row::Row,
    sql::{Sql, Value},
    submission::{Detail, Ruled, Submission, Writing},
};
use crate::model::{Diagnosis, HISTORY_LIMIT, Lane, Offset, ParkedId, Settlement, Standing, Status, Try, Turn};

fn has_failed(standing: &Standing) -> bool {
    matches!(standing.status, Status::Retry | Status::Hold)
}

fn last_error(tries: &[Try]) -> Option<&str> {
    tries.iter().rev().find_map(|attempt| attempt.error.as_deref())
}

/// The columns `error_group`, `error_name`, `error_values`, `rule` and `assignee`.
fn columns(diagnosis: Option<&Diagnosis>) -> [Value; 5] {
    [
        diagnosis.map(|it| &*it.cause.group).into(),
        diagnosis.map(|it| &*it.cause.name).into(),
        diagnosis.map(|it| json(&it.cause.values)).into(),
        diagnosis.and_then(|it| it.rule.as_deref()).into(),
        diagnosis.and_then(|it| it.assignee.as_deref()).into(),
    ]
}

/// Set if the diagnosis's rule has more to write than the row's own columns.
fn ruled(id: ParkedId, revision: u32, status: Status, diagnosis: Option<&Diagnosis>) -> Option<Ruled<'_>> {
    let (diagnosis, is_deleted) = (diagnosis?, status == Status::Deleted);
    (is_deleted || diagnosis.correction.is_some()).then_some(Ruled { id, revision, diagnosis, is_deleted })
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
            let (diagnosis, is_open) = (detail.diagnosis.as_deref(), standing.status.is_open());
            tally.moved(
                None,
                (standing.status, diagnosis.map(|it| it.cause.group.clone())),
                stored_bytes.cast_signed(),
            );
            let [group, name, values, rule, assignee] = columns(diagnosis);
            rows.push([
                (&instance.queue).into(),
                instance.partition.into(),
                (&*generation).into(),
                topic_id.as_deref().into(),
                park.offset.into(),
                park.lane.into(),
                (is_open && park.lane.is_none_or(|lane| headless.remove(&lane))).into(),
                standing.status.into(),
                ordinary_turn(standing.status).into(),
                standing.due_at.into(),
                standing.tries.into(),
                standing.breaks.into(),
                standing.failures.into(),
                standing.endpoint.as_deref().unwrap_or_default().into(),
                park.size.into(),
                stored_bytes.into(),
                (has_failed(standing) || !is_open).into(),
                now.into(),
                now.into(),
                group,
                error.into(),
                detail.system.as_deref().into(),
                detail.interface.as_deref().into(),
                detail.record.timestamp.into(),
                detail.record.key.clone().into(),
                encode_headers(&detail.record.headers).into(),
                detail.business_key.as_deref().into(),
                (!is_open).then_some(now).into(),
                name,
                values,
                rule,
                assignee,
                standing.setbacks.into(),
            ]);
        }
    }
    let insert =
        "INSERT INTO parked (queue, part, generation, topic_id, record_offset, lane, head, status, turn, due_at,
        tries, breaks, failures, endpoint, size, stored_bytes, kept, parked_at, updated_at, error_group, error, system,
        interface, record_time, record_key, headers, business_key, resolved_at, error_name, error_values, rule, assignee,
        setbacks)";
    let mut inserted = Vec::new();
    for row in tx.insert(insert, rows, "RETURNING id, queue, part, record_offset").await? {
        let (id, offset): (ParkedId, Offset) = (row.get("id")?, row.get("record_offset")?);
        let Ok(index) = instances.binary_search(&row.instance()?) else { continue };
        writings[index].parked.insert(offset, id);
        inserted.extend(writings[index].submission.details.get(&offset).map(|detail| (id, detail)));
    }
    for Writing { submission, parked, ruled: all, .. } in writings {
        let submission = *submission;
        all.extend(submission.checkpoint.parks.iter().filter_map(|park| {
            let diagnosis = submission.details.get(&park.offset)?.diagnosis.as_deref();
            ruled(*parked.get(&park.offset)?, 0, park.standing.status, diagnosis)
        }));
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

    let (mut removed, mut returned, mut errors, mut history) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    // Delivered, and deleted.
    let mut resolved = [Vec::new(), Vec::new()];
    let (mut all_freed, mut all_freed_urgently, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for Writing { submission, tally, ruled: all_ruled, .. } in writings {
        let (mut freed, mut freed_urgently, submission) = (Vec::new(), Vec::new(), *submission);
        for settlement in &submission.checkpoint.settlements {
            let Some(row) = rows.get(&settlement.id) else { continue };
            let tries = submission.tries.get(&settlement.id).map_or(&[][..], Vec::as_slice);
            let (was, status): (Status, _) = (row.get("status")?, settlement.standing.status);
            // Once a claim has run out, an operator's action stands over anything but the delivery of that revision.
            let is_same = was.is_open() && row.get::<u32>("revision")? == settlement.revision;
            let is_claimed = row.get::<Option<i64>>("claim")?.is_some();
            let is_resolved = is_same && (status == Status::Delivered || status == Status::Deleted && is_claimed);
            let group: Option<String> = row.get("error_group")?;
            let urgent = row.get::<Option<Turn>>("turn")? == Some(Turn::Urgent);
            // An outage does not replace the error that an operator is working from, unless it is why the row is held.
            let error = last_error(tries).filter(|_| used_a_try(tries) || status == Status::Hold);
            let diagnosis = submission.diagnoses.of_rows.get(&settlement.id).filter(|_| error.is_some());
            if is_resolved {
                if urgent { &mut freed_urgently } else { &mut freed }.extend(settlement.lane);
                tally.moved(Some((was, group)), (status, None), row.get("stored_bytes")?);
                // Only a rule resolves a row with an error.
                if !row.get::<bool>("kept")? && error.is_none() {
                    removed.push(settlement.id);
                    continue;
                }
                resolved[usize::from(status == Status::Deleted)].push(settlement.id);
            } else if is_claimed {
                let status = if status.is_open() { status } else { was };
                let next = diagnosis.map(|it| it.cause.group.clone()).or(group.clone());
                tally.moved(Some((was, group)), (status, next), 0);
                failed.extend(error.map(|_| settlement.id));
                returned.push(put_back(settlement, status, urgent && !used_a_try(tries)));
            }
            if is_resolved || is_claimed {
                errors.extend(error.map(|error| set_error(settlement.id, error, diagnosis)));
                all_ruled.extend(ruled(settlement.id, settlement.revision, status, diagnosis).filter(|_| is_same));
            }
            history.push((settlement.id, tries));
        }
        all_freed.push((&submission.instance, freed));
        all_freed_urgently.push((&submission.instance, freed_urgently));
    }

    tx.each(returned).await?;
    tx.each(errors).await?;
    group_marks::inherit(tx, &failed).await?;
    if !removed.is_empty() {
        tx.run(Sql::new("DELETE FROM parked WHERE id IN (?)").bind(&removed[..])).await?;
    }
    for (status, ids) in
        [Status::Delivered, Status::Deleted].into_iter().zip(resolved).filter(|(_, ids)| !ids.is_empty())
    {
        let resolve = Sql::new(
            "UPDATE parked SET status = ?, head = 0, turn = NULL, claim = NULL, claimed_until = NULL, kept = 1,
             tries = tries + 1, updated_at = ?, resolved_at = ? WHERE id IN (?)",
        );
        tx.run(resolve.bind(status).bind(Value::Now(0)).bind(Value::Now(0)).bind(&ids[..])).await?;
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

fn put_back(settlement: &Settlement, status: Status, urgent: bool) -> Sql {
    let Standing { tries: count, due_at, endpoint, breaks, failures, setbacks, .. } = &settlement.standing;
    Sql::new(
        "UPDATE parked SET status = ?, turn = ?, due_at = ?, tries = ?, breaks = ?, failures = ?, setbacks = ?, endpoint = ?,
         claim = NULL, claimed_until = NULL, kept = COALESCE(?, kept) WHERE id = ?",
    )
    .bind(status)
    .bind(ordinary_turn(status).map(|turn| if urgent { 0 } else { turn }))
    .bind(*due_at)
    .bind(*count)
    .bind(*breaks)
    .bind(*failures)
.bind(*setbacks)
    .bind(endpoint.as_deref().unwrap_or_default())
    .bind(has_failed(&settlement.standing).then_some(true))
    .bind(settlement.id)
}

/// A rule assigns a row that is nobody's, or whose error another rule had matched.
fn set_error(id: ParkedId, error: &str, diagnosis: Option<&Diagnosis>) -> Sql {
    let [group, name, values, rule, assignee] = columns(diagnosis);
    let sql = Sql::new(
        "UPDATE parked SET updated_at = ?, error = ?, error_group = COALESCE(?, error_group), error_name = ?,
         error_values = ?, assignee = CASE WHEN rule <> ? THEN COALESCE(?, assignee) ELSE COALESCE(assignee, ?) END,
         rule = ? WHERE id = ?",
    );
    let sql = sql.bind(Value::Now(0)).bind(error).bind(group).bind(name).bind(values);
    sql.bind(rule.clone()).bind(assignee.clone()).bind(assignee).bind(rule).bind(id)
}

async fn write_tries(tx: &mut Connection, history: Vec<(ParkedId, &[Try])>) -> Result<()> {
    let row = |id: ParkedId, attempt: &Try| -> [Value; 8] {
        [
            id.into(),
            attempt.started_at.into(),
            attempt.duration_ms.into(),
            attempt.outcome.as_str().into(),
            attempt.revision.into(),
            attempt.error.as_deref().into(),
            attempt.reply.as_deref().into(),
            attempt.rule.as_ref().map(json).into(),
        ]
    };
    let rows: Vec<_> = history.iter().flat_map(|(id, tries)| tries.iter().map(|attempt| row(*id, attempt))).collect();
    let insert = "INSERT INTO tries (parked_id, started_at, duration_ms, outcome, revision, error, reply, rule)";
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
