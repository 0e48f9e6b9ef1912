//! What goes wrong in the simulated world.

use super::{
    scenario::{CALM, pick},
    target::Health,
    world::{Event, World},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Crash,
    Restart,
    Rebalance,
    /// A restart with another `order_by`, while the other nodes keep theirs for a time.
    Reconfiguration,
    /// SIGSTOP: Kafka gives its partitions away, and it wakes still believing in them.
    Freeze,
    /// It loses Kafka's news, but keeps working.
    Deafness,
    DatabaseCut,
    /// The database's replies are lost or late.
    DatabaseLossy,
    ClockJump,
    Target,
    Retention,
}

impl Fault {
    pub const ALL: [Self; 11] = [
        Self::Crash,
        Self::Restart,
        Self::Rebalance,
        Self::Reconfiguration,
        Self::Freeze,
        Self::Deafness,
        Self::DatabaseCut,
        Self::DatabaseLossy,
        Self::ClockJump,
        Self::Target,
        Self::Retention,
    ];
}

impl World {
    pub fn inject_fault(&mut self) {
        if self.now >= CALM || self.scenario.faults.is_empty() {
            (self.health, self.customer_health) = ([Health::Up; 2], Health::Up);
            return;
        }
        let (next, lasts) = (self.rng.u64(..2500), self.rng.u64(100..9000));
        self.after(next, Event::Fault);
        let (fault, partition) = (pick(&mut self.rng, &self.scenario.faults), self.rng.usize(..self.assigned.len()));
        let (index, until) = (self.assigned[partition], self.now + lasts);
        self.trace(format_args!("{fault:?} on node {index} or partition {partition} until {until}"));
        let node = &mut self.nodes[index];
        match fault {
            Fault::Crash if node.process.is_some() => {
                self.note("crash", true);
                self.exit(index, lasts / 4);
            }
            Fault::Crash | Fault::Rebalance => {}
            Fault::Restart => node.stopping = true,
            Fault::Reconfiguration => {
                let node = &mut self.nodes[self.rng.usize(..self.scenario.nodes)];
                (node.stopping, node.next_ordering) = (true, Some(self.store.ordering + 1));
            }
            Fault::Freeze => (node.frozen_until, node.deaf_until) = (until, until + 1000),
            Fault::Deafness => node.deaf_until = until,
            Fault::DatabaseCut => node.cut_until = until,
            Fault::DatabaseLossy => node.lossy_until = until,
            Fault::ClockJump => node.skew = pick(&mut self.rng, &[-20_000, -1500, 0, 1500, 20_000]),
            Fault::Target => {
                let health =
                    [Health::Up, Health::Up, Health::Away, Health::Hanging, Health::Throttling, Health::Broken];
                match pick(&mut self.rng, &health) {
                    health if self.rng.u8(..3) == 0 => self.customer_health = health,
                    health => self.health[self.rng.usize(..self.scenario.routes)] = health,
                }
            }
            Fault::Retention => {
                let old = self.scenario.logs[partition].iter().rfind(|message| message.produced + 6000 <= self.now);
                self.starts[partition] = old.map_or(0, |message| message.offset + 1);
            }
        }
        if matches!(fault, Fault::Crash | Fault::Restart | Fault::Rebalance | Fault::Freeze | Fault::Deafness) {
            self.assigned[partition] = self.rng.usize(..self.nodes.len());
        }
    }
}
