//! Picks messages by the names of their system and interface.

/// `*` stands for any text and `?` for one character. Letter case is ignored.
#[derive(Clone, Debug)]
pub struct Glob(Vec<char>);

impl Glob {
    pub fn new(pattern: &str) -> Self {
        Self(folded(pattern))
    }

    /// The one name that it matches, in lower case, if it has no wildcard.
    pub fn literal(&self) -> Option<String> {
        (!self.0.iter().any(|it| matches!(it, '*' | '?'))).then(|| self.to_string())
    }

    pub fn matches(&self, text: &str) -> bool {
        let (pattern, text) = (&self.0, folded(text));
        let (mut at, mut next, mut star) = (0, 0, None);
        while next < text.len() {
            match (pattern.get(at), star) {
                (Some('*'), _) => (star, at) = (Some((at, next)), at + 1),
                (Some(wanted), _) if *wanted == '?' || *wanted == text[next] => (at, next) = (at + 1, next + 1),
                // The latest star takes one more character.
                (_, Some((place, taken))) => (star, at, next) = (Some((place, taken + 1)), place + 1, taken + 1),
                (_, None) => return false,
            }
        }
        pattern[at..].iter().all(|rest| *rest == '*')
    }
}

/// In lower case.
impl std::fmt::Display for Glob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&String::from_iter(&self.0))
    }
}

fn folded(text: &str) -> Vec<char> {
    text.chars().flat_map(char::to_lowercase).collect()
}

/// `None` matches every name. A message without a name is matched as if it were empty.
#[derive(Clone, Debug, Default)]
pub struct Address {
    pub system: Option<Glob>,
    pub interface: Option<Glob>,
}

impl Address {
    pub fn matches(&self, system: Option<&str>, interface: Option<&str>) -> bool {
        let fits =
            |glob: &Option<Glob>, name: Option<&str>| glob.as_ref().is_none_or(|it| it.matches(name.unwrap_or("")));
        fits(&self.system, system) && fits(&self.interface, interface)
    }

    /// False only if no message can match both.
    pub fn may_overlap(&self, other: &Self) -> bool {
        let excludes = |a: &Glob, b: &Glob| a.literal().is_some_and(|name| !b.matches(&name));
        let pairs = [(&self.system, &other.system), (&self.interface, &other.interface)];
        !pairs.iter().any(|pair| matches!(pair, (Some(a), Some(b)) if excludes(a, b) || excludes(b, a)))
    }

    pub fn matches_all(&self) -> bool {
        [&self.system, &self.interface].into_iter().flatten().all(|glob| glob.0.iter().all(|it| *it == '*'))
    }
}

#[cfg(test)]
mod tests {
    use super::Glob;

    #[test]
    fn a_glob_matches_whole_names_in_any_letter_case() {
        for (pattern, name) in [("MXPO*", "mxpoInterface"), ("*", ""), ("s?p", "SAP"), ("*a*b", "xaxbab"), ("É*", "é")]
        {
            assert!(Glob::new(pattern).matches(name), "{pattern} {name}");
        }
        for (pattern, name) in [("SAP", "SAP2"), ("SAP", "xSAP"), ("?", ""), ("*a*b", "xaxba"), ("a.c", "abc")] {
            assert!(!Glob::new(pattern).matches(name), "{pattern} {name}");
        }
    }
}
