//! What has happened but is not saved yet, and the lease that saving earns. It is what bounds repeats after a crash.

use std::time::Duration;

use crate::model::{Cursor, Loss, Now, Offset, OwnerState, Park, ParkedId, Report, Settlement, Uptime};

/// What a set of changes keeps waiting.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// Messages that were sent, and would be sent again after a crash.
    pub sent: usize,
    pub parks: u64,
    pub park_bytes: u64,
    pub memory: u64,
}

#[derive(Debug, Default)]
pub struct Journal {
    pub parks: Vec<Park>,
    pub settlements: Vec<Settlement>,
    pub held: Option<Offset>,
    pub losses: Vec<Loss>,
    pub pending: Load,
    pub under_way: Option<UnderWay>,
    /// The number of the latest checkpoint to leave.
    pub sequence: i64,
    /// What it said.
    pub written: Option<(Cursor, OwnerState, Report)>,
    pub left_at: Option<Now>,
    /// When the latest confirmed checkpoint left.
    pub confirmed_at: Option<Now>,
    /// When the node's latest renewal left.
    pub renewed_at: Option<Now>,
    /// How long the latest confirmed checkpoint took. `None` until the clock has been seen after its reply.
    pub took: Option<Duration>,
}

#[derive(Debug)]
pub struct UnderWay {
    pub load: Load,
    /// It parks or settles rows, so what is known of the rows is out of date.
    pub changes_rows: bool,
    pub release: bool,
    /// How much longer than usual its claims last.
    pub delay: Duration,
}

impl Journal {
    pub fn unsaved(&self) -> Load {
        let (a, b) = (self.pending, self.under_way.as_ref().map(|under_way| under_way.load).unwrap_or_default());
        Load {
            sent: a.sent + b.sent,
            parks: a.parks + b.parks,
            park_bytes: a.park_bytes + b.park_bytes,
            memory: a.memory + b.memory,
        }
    }

    /// Whether the store's last word on the parked rows still stands.
    pub fn rows_are_settled(&self) -> bool {
        self.parks.is_empty()
            && self.settlements.is_empty()
            && self.under_way.as_ref().is_none_or(|under_way| !under_way.changes_rows)
    }

    pub fn settles(&self, id: ParkedId) -> bool {
        self.settlements.iter().any(|settlement| settlement.id == id)
    }

    /// Both clocks must agree, because the steady one stops while a virtual machine is suspended.
    pub fn holds_lease(&self, lease: Duration, now: Now) -> bool {
        let holds = |from: Now| now.uptime < from.uptime + lease && now.wall < from.wall + lease;
        self.confirmed_at.is_some_and(|confirmed| holds(confirmed) || self.renewed_at.is_some_and(holds))
    }

    pub fn lease_ends(&self, lease: Duration) -> Option<Uptime> {
        self.confirmed_at.into_iter().chain(self.renewed_at).map(|from| from.uptime + lease).max()
    }

    pub fn time_latest_checkpoint(&mut self, now: Now) {
        self.took = self.took.or(self.confirmed_at.map(|left_at| now.uptime.saturating_sub(left_at.uptime)));
    }

    /// What a slow database may add to the time that claimed rows take to come.
    pub fn expected_delay(&self) -> Duration {
        const NOTICEABLE: Duration = Duration::from_secs(1);
        const LONGEST: Duration = Duration::from_secs(30);
        self.took.filter(|took| *took >= NOTICEABLE).map_or(Duration::ZERO, |took| LONGEST.min(2 * took))
    }
}
