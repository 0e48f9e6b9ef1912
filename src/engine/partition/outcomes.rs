//! Takes the outcome of a try to the gate, the run's counts and the message.

use super::{Engine, Slot};
use crate::{
    engine::{
        gate::Ended,
        verdict::{self, Verdict},
    },
    model::{Mode, Now, Outcome, OutcomeKind, Status, Stuck},
};

impl Engine {
    /// Returns the outcome as it is counted, which differs where the blame lies elsewhere than it seems to.
    pub fn handle_outcome(&mut self, slot: Slot, outcome: Outcome, reason: &str, now: Now) -> OutcomeKind {
        let message = match slot {
            Slot::Record(offset) => self.window.get_mut(offset),
            Slot::Row(id) => self.rows.get_mut(&id),
        };
        let Some((probe, message)) = message.and_then(|message| Some((message.flight.take()?, message))) else {
            return outcome.kind();
        };
        self.in_flight -= 1;
        self.probes -= usize::from(probe);
        self.records_in_flight -= u64::from(matches!(slot, Slot::Record(_)));

        let broke = matches!(outcome, Outcome::Unavailable { broke: true, .. });
        let verdict = match self.routes.get(message.route) {
            None => verdict::judge(outcome, false, false),
            Some((route, pass)) => {
                let to_blame =
                    broke && verdict::breaks_its_target(&message.standing, route.gate.lock().last_delivery());
                let outcome =
                    if to_blame && !route.hold_on_timeout { Outcome::Failed { suspect: false } } else { outcome };
                let excused = pass.finish(&Ended { outcome, reason, probe, first: !message.known_bad }, now);
                verdict::judge(outcome, excused, route.hold_on_timeout)
            }
        };
        let was = message.standing.status;
        message.standing.breaks = if broke { message.standing.breaks.saturating_add(1) } else { 0 };
        message.known_bad |= verdict != Verdict::Again;
        verdict::apply(verdict, &mut message.standing, &self.policy, now.wall, &mut self.rng);

        let offset = message.offset;
        let own_stuck = self.memo.stuck.take_if(|stuck| stuck.offset == offset);
        let unavailable = matches!(verdict, Verdict::Again | Verdict::Excused);
        if unavailable {
            let since = own_stuck.map_or(*message.unavailable_since.get_or_insert(now.wall), |stuck| stuck.since);
            let parked = if let Slot::Row(id) = slot { Some(id) } else { None };
            let suspected = message.standing.breaks >= verdict::BREAKS_TO_FAIL;
            self.memo.stuck.get_or_insert(Stuck { offset, parked, since, suspected });
            if was == Status::Retry {
                self.retry_cutoff = now.wall;
            }
        } else if let Some(run) = if was == Status::Retry { self.retry.run_mut() } else { self.instance.run_mut() } {
            *if verdict == Verdict::Delivered { &mut run.delivered } else { &mut run.failed } += 1;
        }

        match (slot, verdict) {
            (Slot::Record(offset), Verdict::Again) => self.window.offer(offset),
            (Slot::Record(offset), Verdict::Excused) if self.policy.mode == Mode::Sequential => {
                self.window.offer(offset)
            }
            (Slot::Record(offset), Verdict::Delivered) => {
                self.window.remove(offset, None);
                self.offsets.finish(offset);
            }
            _ => self.put_away(slot),
        }
        self.journal.pending.sent += usize::from(!unavailable);
        match verdict {
            Verdict::Delivered => outcome.kind(),
            Verdict::Hold if outcome == Outcome::Invalid => OutcomeKind::Invalid,
            Verdict::Failed | Verdict::Hold => OutcomeKind::Failed,
            Verdict::Again | Verdict::Excused => OutcomeKind::Unavailable,
        }
    }
}
