//! A remedy as the command line, the log and a notice give it.

use super::Remedy;

impl Remedy {
    /// What follows the explanation, with its punctuation.
    pub fn command(&self) -> String {
        match self {
            Self::ResumeQueue { queue } => format!("; to go on: siding queue resume {queue}"),
            Self::ResumeSource { source } => format!("; to go on: siding source resume {source}"),
            Self::ResumeEndpoint { endpoint } => format!("; to go on: siding endpoint resume {endpoint}"),
            Self::RepairMessage { id } => format!(". To free it: siding parked retry {id}, or edit or delete it"),
            Self::HoldNext { queue, partition } => {
                format!("; if it is the cause, set it aside: siding queue hold-next {queue} --partition {partition}")
            }
            Self::Seek { queue, partition, to } => {
                format!(": siding queue seek {queue} --partition {partition} --to {to}")
            }
            Self::ReviewParked { queue } => format!(". To see them: siding parked groups --queue {queue}"),
            Self::CreateTopic { .. } => ". To create it: siding topics create".into(),
            Self::ReviewErrors { queue, error_group } => {
                let filter = format!("--queue {queue} --error-group {error_group}");
                format!(
                    ". To see them: siding parked list {filter}. Once the cause is mended: siding parked retry {filter}"
                )
            }
            Self::CheckConnections => "; to look into it: siding check --connect".into(),
            Self::Reload => ". Once that is mended: siding reload".into(),
            Self::ChangeSetting { .. } => String::new(),
        }
    }
}
