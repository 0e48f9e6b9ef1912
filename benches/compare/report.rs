//! The figures, and how each stands against its target.

use std::fmt;

use serde::Serialize;

use crate::race::Figures;

#[derive(Default, Serialize)]
pub struct Report {
    races: Vec<Race>,
    results: Vec<Finding>,
}

#[derive(Serialize)]
struct Race {
    workload: &'static str,
    contender: &'static str,
    #[serde(flatten)]
    figures: Figures,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    AtLeast(f64),
    AtMost(f64),
    None,
}

#[derive(Serialize)]
struct Finding {
    what: String,
    value: f64,
    target: Goal,
    met: Option<bool>,
}

impl Report {
    pub fn race(&mut self, workload: &'static str, contender: &'static str, figures: Figures) {
        let race = Race { workload, contender, figures };
        eprintln!("{race}");
        self.races.push(race);
    }

    pub fn find(&mut self, what: &str, value: f64, target: Goal) {
        let met = match target {
            Goal::AtLeast(least) => Some(value >= least),
            Goal::AtMost(most) => Some(value <= most),
            Goal::None => None,
        };
        let finding = Finding { what: what.into(), value, target, met };
        eprintln!("{finding}");
        self.results.push(finding);
    }
}

impl fmt::Display for Race {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Figures { messages_per_second: rate, messages_per_cpu_second: per_cpu, peak_megabytes: peak } =
            self.figures;
        write!(f, "| {} | {} | {rate:.0} | {per_cpu:.0} | {peak:.0} |", self.workload, self.contender)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = match self.target {
            Goal::AtLeast(least) => format!("at least {least}"),
            Goal::AtMost(most) => format!("at most {most}"),
            Goal::None => String::new(),
        };
        let (met, decimals) =
            (self.met.map_or("", |met| if met { "met" } else { "**missed**" }), if self.value < 100.0 { 2 } else { 0 });
        write!(f, "| {} | {:.decimals$} | {target} | {met} |", self.what, self.value)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "| Workload | Contender | Messages a second | Messages a CPU-second | Peak MB |\n|---|---|--:|--:|--:|"
        )?;
        self.races.iter().try_for_each(|race| writeln!(f, "{race}"))?;
        writeln!(f, "\n| Result | Value | Target | |\n|---|--:|---|---|")?;
        self.results.iter().try_for_each(|finding| writeln!(f, "{finding}"))
    }
}
