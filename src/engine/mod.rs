//! Pure decisions. Events and the time come in; actions and the next deadline go out.

mod schedule;

pub use schedule::Schedule;
