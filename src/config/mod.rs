//! Text in, checked settings out.

mod secrets;
mod settings;

pub use secrets::Secrets;
pub use settings::*;
