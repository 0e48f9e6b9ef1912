//! The only user of rdkafka. Every call has a time limit, and a client that keeps failing is replaced.

mod admin;
mod browse;
mod client;
mod commits;
mod connector;
mod count;
mod diagnosis;
mod error;
mod fetch_size;
mod fetchers;
mod ffi;
mod member;
mod mock;
mod producer;
mod provider;
mod questions;
mod reader;
mod times;
mod topic;
mod transactions;

pub use admin::TopicPlan;
pub use commits::Commit;
pub use connector::check_properties;
pub use count::{Count, Offsets};
pub use error::{Error, Result};
pub use fetch_size::FetchSize;
pub use member::{Assignment, Member, PendingCommits};
pub use mock::MockBroker;
pub use producer::{Producer, RECORD_OVERHEAD};
pub use provider::Provider;
pub use questions::{Description, Leader, Watermarks};
pub use reader::{Polled, Reader};
pub use topic::Topic;
pub use transactions::Transactions;
