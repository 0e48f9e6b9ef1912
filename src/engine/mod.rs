//! Pure decisions. Events and the time come in; actions and the next deadline go out. No payload is ever seen here.

mod gate;
mod offsets;
mod partition;
mod policy;
mod schedule;
mod timetable;
mod verdict;

pub use gate::{Gate, Limits, MaxInFlight, SharedGate};
pub use partition::{Action, Arrival, Decoding, Engine, Room, Slot};
pub use policy::{Batching, EndpointSlot, Policy};
pub use schedule::Schedule;
