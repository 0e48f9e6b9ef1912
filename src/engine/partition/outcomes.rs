//! Takes the outcome of a try to the gate, the run's counts and its messages.

use super::{Engine, Slot, stuck_time::StuckTime};
use crate::{
    engine::{
        gate::Ended,
        verdict::{self, Verdict},
    },
    model::{Blame, Mode, Now, Outcome, OutcomeKind, Ruling, Status, Stuck},
};

impl Engine {
    /// Call this just before the outcome of the message's try is handled.
    pub fn handle_ruling(&mut self, slot: Slot, ruling: Ruling) {
        if self.message(slot).is_some() {
            self.rulings.insert(slot, ruling);
        }
    }

    /// Returns how the outcome is counted, which differs where the engine puts the blame elsewhere.
    pub fn handle_outcome(&mut self, slot: Slot, outcome: Outcome, reason: &str, now: Now) -> OutcomeKind {
        let Some(message) = self.message(slot) else { return outcome.kind() };
        let (route, standing) = (self.routes.get(message.route).map(|(route, _)| route), message.standing.clone());
        let (outcome, firsts) = (verdict::given_history(outcome, &standing), u32::from(!message.known_bad));
        let hold_on_timeout = route.is_some_and(|route| route.hold_on_timeout);
        let gate = route.filter(|_| outcome.broke() && !hold_on_timeout).map(|route| route.gate.clone());
        let value = message.routing.isolated.clone();
        let delivered_at = gate.as_ref().map(|gate| gate.lock().deliveries(value.as_ref()).latest);
        let to_blame = delivered_at.is_some_and(|at| verdict::breaks_its_target(&standing, at));
        let judged = if to_blame { Outcome::Failed(Blame::Message) } else { outcome };
        let is_singled_out = self.is_singled_out(slot, outcome);
        let excused = self.end_request(slot, judged, (firsts, is_singled_out), reason, now);
        let too_often = outcome == Outcome::TimedOut
            && gate.is_some_and(|gate| {
                verdict::has_timed_out_too_often(&standing, gate.lock().is_down_for(value.as_ref()))
            });
        let verdict = if too_often { Verdict::Failed } else { verdict::judge(judged, excused, hold_on_timeout) };
        self.settle(slot, (outcome, is_singled_out), verdict, now)
    }

    /// The outcomes of a batch, in the order of sending; `whole` if the target gave one answer for all. Returns how
    /// each is counted, or nothing if the batch is split and so does not count at all.
    pub fn handle_batch(
        &mut self,
        outcomes: &[(Slot, Outcome)],
        whole: bool,
        reason: &str,
        now: Now,
    ) -> Vec<OutcomeKind> {
        let (first, first_outcome) = match *outcomes {
            [] => return Vec::new(),
            [(slot, outcome)] => return vec![self.handle_outcome(slot, outcome, reason, now)],
            [first, ..] => first,
        };
        let Some((message, (route, _))) =
            self.message(first).and_then(|first| Some((first, self.routes.get(first.route)?)))
        else {
            return Vec::new();
        };
        // A conflict answers the whole request, so the history of the first message stands for all.
        let first_outcome = verdict::given_history(first_outcome, &message.standing);
        let outcomes: Vec<_> =
            outcomes.iter().map(|&(slot, own)| (slot, if whole { first_outcome } else { own })).collect();
        let (atomic, hold_on_timeout) = (route.batch.is_some_and(|batching| batching.atomic), route.hold_on_timeout);
        // A rule must not decide on a message by an answer that may be about another.
        let is_ruled = outcomes.iter().any(|(slot, _)| self.rulings.contains_key(slot));
        let rejected = whole && (atomic || is_ruled) && matches!(first_outcome, Outcome::Failed(_) | Outcome::Invalid);
        // A message that breaks its target can be blamed only when sent alone.
        if rejected || (whole && first_outcome.broke()) {
            self.split.extend(outcomes.iter().map(|(slot, _)| (*slot, outcomes.len().div_ceil(2))));
        }
        if rejected {
            self.end_request(first, Outcome::Invalid, (0, false), reason, now);
            for (slot, _) in &outcomes {
                self.land(*slot);
                self.rulings.remove(slot);
                if let Slot::Record(offset) = slot {
                    self.window.offer(*offset);
                }
            }
            return Vec::new();
        }

        let overall = overall(&outcomes);
        let firsts =
            outcomes.iter().filter(|(slot, _)| self.message(*slot).is_some_and(|message| !message.known_bad)).count();
        let is_singled_out = self.is_singled_out(first, overall);
        let excused = self.end_request(first, overall, (firsts as u32, is_singled_out), reason, now);
        let settle = |&(slot, outcome): &(Slot, Outcome)| {
            // Behind a message that goes again, parking would put the later one first.
            let behind =
                matches!(slot, Slot::Record(offset) if outcome != Outcome::Delivered && !self.window.is_head(offset));
            self.settle(
                slot,
                (outcome, is_singled_out),
                if behind { Verdict::Again } else { verdict::judge(outcome, excused, hold_on_timeout) },
                now,
            )
        };
        outcomes.iter().map(settle).collect()
    }

    /// How often a target has refused the message. A timeout is no refusal, even one that uses a try.
    pub fn failures(&self, slot: Slot) -> u32 {
        self.message(slot).map_or(0, |message| message.standing.failures)
    }

    fn is_singled_out(&self, slot: Slot, outcome: Outcome) -> bool {
        let Some(message) = self.message(slot).filter(|_| outcome.is_setback()) else { return false };
        self.routes.get(message.route).is_some_and(|(route, _)| {
            verdict::is_singled_out(&message.standing, route.gate.lock().deliveries(message.routing.isolated.as_ref()))
        })
    }

    /// Ends the request that `slot` was in. True if a refusal is put down to the target.
    fn end_request(
        &mut self,
        slot: Slot,
        outcome: Outcome,
        (firsts, is_singled_out): (u32, bool),
        reason: &str,
        now: Now,
    ) -> bool {
        let Some((message, grant)) = self.message(slot).and_then(|it| Some((it, it.flight?))) else { return false };
        let (broke_before, was_set_back) = (message.standing.breaks > 0, message.standing.setbacks > 0);
        let ended = Ended { outcome, reason, firsts, broke_before, was_set_back, is_singled_out };
        let pass = self.routes.get(message.route).map(|(_, pass)| pass);
        let excused = pass.map(|pass| pass.finish(grant, message.routing.isolated.as_ref(), ended, now));
        self.in_flight.end_request(grant.is_probe());
        if excused.is_some() {
            self.busy_lanes.count_reply(now.uptime.saturating_sub(grant.began));
        }
        excused.unwrap_or(false)
    }

    fn land(&mut self, slot: Slot) {
        if self.message_mut(slot).and_then(|message| message.flight.take()).is_some() {
            self.in_flight.end_message(matches!(slot, Slot::Record(_)));
        }
    }

    fn settle(
        &mut self,
        slot: Slot,
        (outcome, is_singled_out): (Outcome, bool),
        verdict: Verdict,
        now: Now,
    ) -> OutcomeKind {
        self.land(slot);
        let ruling = self.rulings.remove(&slot).unwrap_or_default();
        let message = match slot {
            Slot::Record(offset) => self.window.get_mut(offset),
            Slot::Row(id) => self.rows.get_mut(&id),
        };
        let Some(message) = message else { return outcome.kind() };
        let was = message.standing.status;
        let verdict = verdict::overrule(verdict::count_doubt(outcome, verdict, &mut message.standing), &ruling);
        let was_refused = matches!(outcome, Outcome::Failed(_)) && verdict != Verdict::Again;
        message.standing.failures = message.standing.failures.saturating_add(was_refused.into());
        message.known_bad |= verdict != Verdict::Again;
        let retries = self.policy.retries_of(&message.routing);
        verdict::apply(verdict, &mut message.standing, (retries, &ruling), now.wall, &mut self.rng);
        let wait = verdict::count_setback(outcome, is_singled_out, &mut message.standing);
        if verdict == Verdict::Again && !wait.is_zero() {
            (message.standing.due_at, message.rests_until) = (now.wall + wait, Some(now.uptime + wait));
        }

        let (offset, lane, route) = (message.offset, message.lane, message.route);
        let own_stuck = self.memo.stuck.take_if(|stuck| stuck.offset == offset);
        let unavailable = matches!(verdict, Verdict::Again | Verdict::Excused);
        if unavailable {
            let since = own_stuck.map_or(*message.unavailable_since.get_or_insert(now.wall), |stuck| stuck.since);
            let parked = if let Slot::Row(id) = slot { Some(id) } else { None };
            let suspected = message.standing.breaks >= verdict::BREAKS_TO_FAIL;
            // A record that has been parked since is not tried before the next run, so nothing waits for that one.
            if !self.is_running(&self.runs.instance, now) {
                self.memo.stuck.take_if(|stuck| stuck.parked.is_none() && self.offsets.is_finished(stuck.offset));
            }
            let stuck = self.memo.stuck.get_or_insert(Stuck { offset, parked, since, suspected }).offset;
            // One that a former owner left stuck is not timed until this owner has had a try turned away.
            self.stuck_time =
                self.stuck_time.filter(|time| time.offset == stuck).or(Some(StuckTime::new(stuck, route)));
            if was == Status::Retry {
                self.runs.retry_cutoff = now.wall;
            }
        } else {
            self.split.remove(&slot);
            self.journal.pending.sent += 1;
            if let Some(run) =
                if was == Status::Retry { self.runs.retry.run_mut() } else { self.runs.instance.run_mut() }
            {
                match verdict {
                    Verdict::Delivered | Verdict::Resolved(Status::Delivered) => run.delivered += 1,
                    Verdict::Later => {}
                    _ => run.failed += 1,
                }
            }
        }

        if matches!(slot, Slot::Row(_)) {
            self.note_row_tried(lane, route, matches!(verdict, Verdict::Delivered | Verdict::Again), now);
        }
        match (slot, verdict) {
            (Slot::Record(offset), Verdict::Again) => self.window.offer(offset),
            (Slot::Record(offset), Verdict::Excused) if self.policy.mode == Mode::Sequential => {
                self.window.offer(offset)
            }
            (Slot::Record(offset), Verdict::Delivered) => {
                if self.policy.save_each {
                    self.window.await_saving(offset, self.journal.sequence + 1);
                }
                let kept = self.window.remove(offset, None).filter(|_| self.policy.saves_delivered);
                self.journal.pending.memory += kept.map_or(0, |message| message.memory);
                self.offsets.finish(offset);
            }
            _ => self.put_away(slot),
        }
        match verdict {
            Verdict::Delivered => outcome.kind(),
            Verdict::Resolved(Status::Delivered) => OutcomeKind::Delivered,
            Verdict::Again | Verdict::Excused | Verdict::Later => OutcomeKind::Unavailable,
            _ if outcome == Outcome::Invalid => OutcomeKind::Invalid,
            Verdict::Failed | Verdict::Hold | Verdict::Resolved(_) => OutcomeKind::Failed,
        }
    }
}

/// What the outcomes of a request's messages say of the target.
fn overall(outcomes: &[(Slot, Outcome)]) -> Outcome {
    let each = || outcomes.iter().map(|(_, outcome)| *outcome);
    let telling = each().find(|outcome| outcome.kind() == OutcomeKind::Unavailable);
    match telling.or(each().find(|outcome| *outcome == Outcome::Delivered)).unwrap_or(outcomes[0].1) {
        first @ Outcome::Failed(Blame::UnlessRepeated(_)) if each().any(|other| other != first) => {
            Outcome::Failed(Blame::Message)
        }
        outcome => outcome,
    }
}
