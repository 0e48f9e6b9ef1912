//! The figures, and how each stands against its target.

use std::fmt;

use serde::Serialize;

use crate::{
    rounds::{MEMORY, PER_CPU, RATE, Series},
    spread::Spread,
};

#[derive(Default, Serialize)]
pub struct Report {
    races: Vec<Race>,
    results: Vec<Finding>,
}

#[derive(Serialize)]
struct Race {
    workload: String,
    contender: String,
    messages_per_second: Spread,
    cpu_microseconds_per_message: Spread,
    peak_megabytes: Spread,
    idle_percent: Spread,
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
    #[serde(flatten)]
    value: Spread,
    target: Goal,
    met: Option<bool>,
}

impl Report {
    pub fn race(&mut self, workload: &str, contender: &str, series: &Series) {
        let race = Race {
            workload: workload.into(),
            contender: contender.into(),
            messages_per_second: series.spread(RATE),
            cpu_microseconds_per_message: series.spread(|figures| 1e6 / PER_CPU(figures)),
            peak_megabytes: series.spread(MEMORY),
            idle_percent: series.spread(|figures| figures.idle_percent),
        };
        eprintln!("{race}");
        self.races.push(race);
    }

    /// The median counts against the target.
    pub fn find(&mut self, what: &str, value: impl Into<Spread>, target: Goal) {
        let value = value.into();
        let met = match target {
            Goal::AtLeast(least) => Some(value.median >= least),
            Goal::AtMost(most) => Some(value.median <= most),
            Goal::None => None,
        };
        let finding = Finding { what: what.into(), value, target, met };
        eprintln!("{finding}");
        self.results.push(finding);
    }
}

impl fmt::Display for Race {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { workload, contender, messages_per_second: rate, cpu_microseconds_per_message: cpu, .. } = self;
        let (peak, idle) = (self.peak_megabytes.median, self.idle_percent.median);
        write!(f, "| {workload} | {contender} | {rate:.0} | {cpu:.1} | {peak:.0} | {idle:.0} |")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = match self.target {
            Goal::AtLeast(least) => format!("at least {least}"),
            Goal::AtMost(most) => format!("at most {most}"),
            Goal::None => String::new(),
        };
        let met = self.met.map_or("", |met| if met { "met" } else { "**missed**" });
        write!(f, "| {} | {} | {target} | {met} |", self.what, self.value)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Workload | Contender | Messages a second | CPU µs a message | Peak MB | Cores idle, % |")?;
        writeln!(f, "|---|---|--:|--:|--:|--:|")?;
        self.races.iter().try_for_each(|race| writeln!(f, "{race}"))?;
        writeln!(f, "\n| Result | Median (range) | Target | |\n|---|--:|---|---|")?;
        self.results.iter().try_for_each(|finding| writeln!(f, "{finding}"))
    }
}
