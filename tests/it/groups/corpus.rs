//! The errors of `tests/fixtures/errors.toml`, each with the cause that it is labelled with.

use std::collections::{BTreeMap, BTreeSet};

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Cause {
    via: Option<String>,
    status: Option<u16>,
    #[serde(default)]
    replies: Vec<String>,
    payloads: Vec<String>,
    values: Vec<Vec<String>>,
}

#[derive(Clone)]
pub struct Case {
    pub cause: String,
    pub via: String,
    pub status: u16,
    pub reply: String,
    pub payload: String,
}

fn fill(template: &str, values: &[String], rng: &mut fastrand::Rng) -> String {
    let mut pieces = template.split('§');
    let start = pieces.next().unwrap().to_owned();
    pieces.fold(start, |text, piece| {
        let (hex, second) = (format!("{:032x}", rng.u128(..)), rng.u8(10..60));
        let fixed = [
            ("uuid", [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")),
            ("hex", hex[..16].into()),
            ("time", format!("2030-01-01T10:00:{second}.{}+00:00", rng.u16(100..1000))),
            ("n", rng.u32(1..1_000_000).to_string()),
            ("css", "h1, h2 {color:white;background-color:#525D76;} ".repeat(120)),
            ("long", "The request was understood but could not be carried out, so read the details. ".repeat(9)),
        ];
        let own = values.iter().zip(1..).map(|(value, number): (_, u8)| (number.to_string(), value.clone()));
        let mut all = fixed.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(own);
        text + &all.find_map(|(name, value)| Some(value + piece.strip_prefix(&name)?)).unwrap()
    })
}

pub fn cases(corpus: &str) -> Vec<Case> {
    let (mut rng, mut cases) = (fastrand::Rng::with_seed(1), Vec::new());
    for (name, cause) in toml::from_str::<BTreeMap<String, Cause>>(corpus).unwrap() {
        for (index, values) in cause.values.iter().enumerate() {
            let mut next =
                |list: &[String]| list.iter().cycle().nth(index).map(|template| fill(template, values, &mut rng));
            cases.push(Case {
                cause: name.clone(),
                via: cause.via.clone().unwrap_or("http".into()),
                status: cause.status.unwrap_or(400),
                reply: next(&cause.replies).unwrap_or_default(),
                payload: next(&cause.payloads).unwrap(),
            });
        }
    }
    cases
}

/// For each first of a pair that goes with more than one second, those seconds.
pub fn with_several<'a>(pairs: impl Iterator<Item = (&'a str, &'a str)>) -> BTreeMap<&'a str, BTreeSet<&'a str>> {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    pairs.for_each(|(first, second)| _ = all.entry(first).or_default().insert(second));
    all.retain(|_, seconds| seconds.len() > 1);
    all
}
