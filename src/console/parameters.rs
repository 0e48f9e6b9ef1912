//! Checks the query of a page's address. A condition that a page left out would show, and let its reader act on, more
//! than the sender of the address meant.

use std::collections::BTreeSet;

use url::form_urlencoded;

/// In characters, of a name that is quoted.
const NAME_SHOWN: usize = 60;
const FAULTS_SHOWN: usize = 10;

pub(super) struct Misfit {
    /// A sentence for each parameter.
    pub faults: Vec<String>,
    /// The query without them.
    pub rest: String,
}

pub(super) fn check(query: &str, known: &[String]) -> Result<(), Misfit> {
    let (mut seen, mut faults, mut rest) =
        (BTreeSet::new(), Vec::new(), form_urlencoded::Serializer::new(String::new()));
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let shown = String::from_iter(name.chars().take(NAME_SHOWN));
        if !known.iter().any(|known| *known == name) {
            let takes = if known.is_empty() { "none".into() } else { known.join(", ") };
            let is_near = |known: &&String| strsim::damerau_levenshtein(&shown.to_lowercase(), known) <= 1;
            let hint =
                known.iter().find(is_near).map_or(format!("It takes {takes}."), |near| format!("Is “{near}” meant?"));
            faults.push(format!("This page does not know the parameter “{shown}”. {hint}"));
        } else if value.is_empty() {
            faults.push(format!("The parameter “{shown}” has no value."));
        } else if !seen.insert(name.clone()) {
            faults.push(format!("The parameter “{shown}” is given more than once."));
        } else {
            rest.append_pair(&name, &value);
        }
    }
    faults.dedup();
    faults.truncate(FAULTS_SHOWN);
    if faults.is_empty() { Ok(()) } else { Err(Misfit { faults, rest: rest.finish() }) }
}

#[cfg(test)]
mod tests {
    use super::check;

    #[test]
    fn a_parameter_that_is_unknown_empty_or_repeated_is_named_and_the_others_are_kept() {
        let known = ["queue".to_owned(), "text".to_owned()];
        for sound in ["", "&", "queue=a&text=b%26c&", "%71ueue=a"] {
            assert!(check(sound, &known).is_ok(), "{sound}");
        }
        for (query, fault) in [
            ("text=a+b&Queu=x", "“Queu”. Is “queue” meant?"),
            ("site&text=a+b", "“site”. It takes queue, text."),
            ("queue=&text=a+b", "“queue” has no value."),
            ("text=a+b&text=c&text=d", "“text” is given more than once."),
        ] {
            let misfit = check(query, &known).unwrap_err();
            assert!(matches!(&misfit.faults[..], [only] if only.ends_with(fault)), "{:?}", misfit.faults);
            assert_eq!(misfit.rest, "text=a+b");
        }
    }
}
