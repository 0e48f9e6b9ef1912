//! The faults, and what status may truly say during each.

use std::{thread::sleep, time::Instant};

use super::installation::{Installation, NODES};
use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    NodeKilled,
    NodeFrozen,
    BrokerRestarted,
    BrokerDead,
    BrokerFrozen,
    RollingRestart,
    KafkaCut,
    DatabaseRestarted,
    DatabaseFailover,
    DatabaseCut,
}

const OF_NODES: [Fault; 2] = [Fault::NodeKilled, Fault::NodeFrozen];
const OF_KAFKA: [Fault; 5] =
    [Fault::BrokerRestarted, Fault::BrokerDead, Fault::BrokerFrozen, Fault::RollingRestart, Fault::KafkaCut];
const OF_THE_DATABASE: [Fault; 3] = [Fault::DatabaseRestarted, Fault::DatabaseFailover, Fault::DatabaseCut];

/// What is put right only once Siding has shown that it works without.
pub enum Repair {
    None,
    Broker(String),
    Standby,
}

impl Fault {
    /// Each fault alone, and one pair of faults of different parts.
    pub fn deck(rng: &mut fastrand::Rng) -> Vec<Vec<Self>> {
        let mut parts: [&[Self]; 3] = [&OF_NODES, &OF_KAFKA, &OF_THE_DATABASE];
        let mut deck = Vec::from_iter(parts.concat().into_iter().map(|fault| vec![fault]));
        rng.shuffle(&mut parts);
        deck.push(parts[..2].iter().map(|faults| faults[rng.usize(..faults.len())]).collect());
        rng.shuffle(&mut deck);
        deck
    }

    pub fn explains(self, cause: &str) -> bool {
        match cause {
            // Any fault may move a partition, or keep its owner from renewing its lease.
            "joining" | "taking_over" => true,
            "owner_silent" => !OF_KAFKA.contains(&self),
            "kafka_unreachable" | "no_leader" | "leader_silent" | "kafka_error" => OF_KAFKA.contains(&self),
            "database_down" => OF_THE_DATABASE.contains(&self),
            _ => false,
        }
    }

    /// Returns when the fault has ended, or for one that lasts, when it has begun. `round` has all the faults that are
    /// caused at once. Only those that may take a partition from a node that cannot save earn an allowance of repeats.
    pub fn cause(self, site: &Installation, round: &[Self], rng: &mut fastrand::Rng) -> Repair {
        // From less than a lease to more than Kafka's session and a lease together.
        let (victim, span, silently) = (rng.usize(..NODES), millis(rng.u64(500..11_000)), rng.bool());
        let (node, broker, services) = (&site.nodes[victim], format!("broker-{}", victim + 1), &site.scenario.services);
        let cut = |proxies: &[Proxy]| {
            proxies.iter().for_each(if silently { Proxy::blackhole } else { Proxy::cut });
            sleep(span);
            proxies.iter().for_each(Proxy::mend);
        };
        match self {
            Self::NodeKilled => {
                node.siding.kill();
                sleep(span);
                node.siding.start();
            }
            Self::NodeFrozen => {
                node.siding.signal("STOP");
                site.allow_repeats();
                sleep(span);
                site.woken.lock().insert(format!("node-{victim}"), Instant::now());
                node.siding.signal("CONT");
            }
            Self::BrokerRestarted => {
                services.halt(&broker);
                Repair::Broker(broker).carry_out(site);
            }
            Self::BrokerDead => {
                services.halt(&broker);
                return Repair::Broker(broker);
            }
            Self::BrokerFrozen => {
                services.signal(&broker, "STOP");
                // The cluster gives a broker up after 9 s.
                sleep(span + seconds(4));
                services.signal(&broker, "CONT");
            }
            Self::RollingRestart => {
                for broker in ["broker-1", "broker-2", "broker-3"] {
                    services.signal(broker, "TERM");
                    Repair::Broker(broker.into()).carry_out(site);
                }
            }
            Self::KafkaCut => cut(&site.brokers),
            Self::DatabaseRestarted => {
                services.halt("postgres");
                sleep(span / 4);
                services.start("postgres");
            }
            Self::DatabaseFailover => {
                services.fail_over();
                return Repair::Standby;
            }
            Self::DatabaseCut => {
                // Alone, it ends before the node leaves its groups. A fault of Kafka may have them rebalance meanwhile.
                if round.iter().any(|fault| OF_KAFKA.contains(fault)) {
                    site.allow_repeats();
                }
                cut(&node.database);
            }
        }
        Repair::None
    }
}

impl Repair {
    pub fn carry_out(self, site: &Installation) {
        match self {
            Self::None => {}
            Self::Broker(name) => {
                site.scenario.services.start(&name);
                site.queues[0].topic.await_in_sync();
            }
            Self::Standby => drop(site.scenario.services.start("standby")),
        }
    }
}
