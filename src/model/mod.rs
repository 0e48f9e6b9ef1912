//! Plain types that every layer shares. Nothing here does I/O.

mod checkpoint;
mod cursor;
mod duration;
mod fault;
mod filter;
mod fingerprint;
mod glob;
mod names;
mod outcome;
mod parked;
mod rates;
mod record;
mod report;
mod status;
mod time;
mod triage;

pub use checkpoint::*;
pub use cursor::*;
pub use duration::*;
pub use fault::*;
pub use filter::*;
pub use fingerprint::*;
pub use glob::*;
pub use names::*;
pub use outcome::*;
pub use parked::*;
pub use rates::*;
pub use record::*;
pub use report::*;
pub use status::*;
pub use time::*;
pub use triage::*;
