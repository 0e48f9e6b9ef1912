//! What the engine knows of a record or a parked row that it is working on.

use crate::{
    engine::gate::Grant,
    model::{Lane, Offset, Routing, Standing, Timestamp, Uptime},
};

#[derive(Debug)]
pub(super) struct Message {
    pub offset: Offset,
    pub lane: Option<Lane>,
    /// An index into `routes`, or their number for a message with no end point.
    pub route: usize,
    pub size: u64,
    pub memory: u64,
    pub routing: Routing,
    pub timestamp: Option<Timestamp>,
    pub revision: u32,
    pub standing: Standing,
    /// When it was read, or when its claim was expected to come.
    pub arrived: Uptime,
    /// Set while a try is under way.
    pub flight: Option<Grant>,
    /// A record is not offered before this.
    pub rests_until: Option<Uptime>,
    pub unavailable_since: Option<Timestamp>,
    /// It has failed or probed, so it says nothing new about its end point.
    pub known_bad: bool,
}
