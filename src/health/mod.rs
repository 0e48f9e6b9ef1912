//! What operators are told: status, its causes, alerts and their notices.

pub mod alerts;
pub mod causes;
pub mod notices;
pub mod sources;
pub mod status;
