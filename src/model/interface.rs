//! The traffic of each external system's interfaces.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{EndpointName, ParkedCounts, QueueName, Tally, Timestamp};

/// One kind of message in one queue. A name that a message lacks is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InterfaceId {
    pub system: String,
    pub interface: String,
    pub queue: QueueName,
}

/// What has been seen of an interface over some time.
#[derive(Clone, Debug, Default)]
pub struct Traffic {
    pub read: u64,
    pub tries: Tally,
    pub last_read_at: Option<Timestamp>,
    pub last_delivered_at: Option<Timestamp>,
    /// That of its latest try.
    pub endpoint: Option<EndpointName>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct InterfaceStatus {
    pub system: String,
    pub interface: String,
    pub queue: QueueName,
    /// That of its latest try.
    pub endpoint: Option<EndpointName>,
    pub state: InterfaceState,
    /// Over the last half minute, on all nodes.
    pub delivered_per_second: f64,
    /// Its tries in the last hour.
    pub last_hour: Tally,
    pub parked: ParkedCounts,
    /// When Siding last read one of its messages.
    pub last_read_at: Option<Timestamp>,
    pub last_delivered_at: Option<Timestamp>,
}

impl InterfaceStatus {
    pub fn unseen(InterfaceId { system, interface, queue }: InterfaceId) -> Self {
        let (endpoint, delivered_per_second, last_hour, parked, last_read_at, last_delivered_at) = Default::default();
        let state = InterfaceState::Idle;
        Self {
            system,
            interface,
            queue,
            endpoint,
            state,
            delivered_per_second,
            last_hour,
            parked,
            last_read_at,
            last_delivered_at,
        }
    }
}

/// The first that applies. More may be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum InterfaceState {
    /// Its `interface_silent` alert is open.
    Silent,
    EndpointDown,
    /// Its queue or its end point is paused, or the end point is in a closed window.
    Paused,
    /// Some of its messages are on hold.
    Held,
    /// Some of its messages are being retried.
    Retrying,
    /// One was delivered in the last five minutes.
    Delivering,
    Idle,
}
