//! A figure that was measured several times.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Serialize)]
pub struct Spread {
    #[serde(rename = "value")]
    pub median: f64,
    least: f64,
    most: f64,
}

pub fn median(values: Vec<f64>) -> f64 {
    Spread::from_iter(values).median
}

impl FromIterator<f64> for Spread {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut values = Vec::from_iter(values);
        values.sort_by(f64::total_cmp);
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Self { median, least: values[0], most: values[values.len() - 1] }
    }
}

impl From<f64> for Spread {
    fn from(value: f64) -> Self {
        Self::from_iter([value])
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { median, least, most } = self;
        let decimals = f.precision().unwrap_or(if *median < 100.0 { 2 } else { 0 });
        write!(f, "{median:.decimals$}")?;
        if least < most { write!(f, " ({least:.decimals$} to {most:.decimals$})") } else { Ok(()) }
    }
}
