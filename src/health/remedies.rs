//! A remedy as the command line, the log and a notice give it.

use crate::model::Remedy;

/// What follows the explanation, with its punctuation.
pub fn command(remedy: &Remedy) -> String {
    match remedy {
        Remedy::ResumeQueue { queue } => format!("; to go on: siding queue resume {queue}"),
        Remedy::ResumeSource { source } => format!("; to go on: siding source resume {source}"),
        Remedy::ResumeEndpoint { endpoint } => format!("; to go on: siding endpoint resume {endpoint}"),
        Remedy::RepairMessage { id } => format!(". To free it: siding parked retry {id}, or edit or delete it"),
        Remedy::HoldNext { queue, partition } => {
            format!("; if it is the cause, set it aside: siding queue hold-next {queue} --partition {partition}")
        }
        Remedy::Seek { queue, partition, to } => {
            format!(": siding queue seek {queue} --partition {partition} --to {to}")
        }
        Remedy::ReviewParked { queue } => format!(". To see them: siding parked groups --queue {queue}"),
        Remedy::CreateTopic { .. } => ". To create it: siding topics create".into(),
        Remedy::ChangeSetting { .. } => String::new(),
    }
}
