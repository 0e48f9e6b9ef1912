//! What a partition has seen of its lanes and its replies, by which it judges whether to park a lane's overflow.

use std::{collections::BTreeMap, time::Duration};

use super::message::Message;
use crate::model::{Lane, Uptime};

/// Other lanes are being found while this share of the records that are read lead a lane.
const LEAST_OTHERS: f64 = 0.05;

#[derive(Debug, Default)]
pub struct BusyLanes {
    /// Parked lanes whose rows are being delivered, each with until when that is believed.
    pub moving: BTreeMap<Lane, Uptime>,
    /// The share of the latest records that led a lane as they came.
    others: f64,
    /// Records parked since other lanes were last being found.
    pub searched: u32,
    pub usual_reply: Duration,
}

impl BusyLanes {
    pub fn count_arrival(&mut self, leads_a_lane: bool) {
        self.others += (f64::from(u8::from(leads_a_lane)) - self.others) / 256.0;
        if self.finds_others() {
            self.searched = 0;
        }
    }

    pub fn finds_others(&self) -> bool {
        self.others >= LEAST_OTHERS
    }

    pub fn count_reply(&mut self, took: Duration) {
        self.usual_reply = if self.usual_reply.is_zero() { took } else { (self.usual_reply * 7 + took) / 8 };
    }

    /// Whether the message is behind rows that are being delivered, and so need not be parked.
    pub fn is_moving(&self, message: &Message) -> bool {
        message.lane.is_some_and(|lane| self.moving.contains_key(&lane))
    }
}
