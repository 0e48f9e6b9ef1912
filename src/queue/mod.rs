//! A queue on this node: its topic, its place in its consumer group, and its partitions.

mod fault;
mod membership;
mod memory;
mod partition;
mod placement;
mod resources;
mod shadow;
mod shared_answer;
mod state;
mod supervisor;
mod target;
mod topic_monitor;
mod topic_state;

pub use fault::Fault;
pub use partition::clock;
pub use placement::{StartReason, first_offsets};
pub use resources::Resources;
pub use state::{InGroup, InStore, Queue};
pub use supervisor::supervise;
pub use target::Target;
pub use topic_monitor::{survey, watch_topics};
pub use topic_state::TopicState;
