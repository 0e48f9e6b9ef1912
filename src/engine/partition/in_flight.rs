//! Counts what is under way, and says whose turn is next.

#[derive(Debug, Default)]
pub struct InFlight {
    pub requests: usize,
    /// The requests that only test an end point that is down.
    pub probes: usize,
    pub messages: usize,
    /// The messages that are not parked, and so need room if they fail.
    pub records: u64,
}

impl InFlight {
    pub fn start_request(&mut self, is_probe: bool) {
        (self.requests, self.probes) = (self.requests + 1, self.probes + usize::from(is_probe));
    }

    pub fn end_request(&mut self, is_probe: bool) {
        (self.requests, self.probes) = (self.requests - 1, self.probes - usize::from(is_probe));
    }

    pub fn start_message(&mut self, is_record: bool) {
        (self.messages, self.records) = (self.messages + 1, self.records + u64::from(is_record));
    }

    pub fn end_message(&mut self, is_record: bool) {
        (self.messages, self.records) = (self.messages - 1, self.records - u64::from(is_record));
    }
}

/// Parked rows and live records take turns, and so do the routes.
#[derive(Debug, Default)]
pub struct Rotation {
    pub records_first: bool,
    pub next_route: usize,
}
