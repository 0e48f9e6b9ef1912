//! The part of JSONPath that names a value: members, indexes, wildcards and descent.

use super::json::{Json, Members};

const SYNTAX: &str = "a JSON path looks like $.order.lines[0].item, $['odd name'], $.*[*] or $..wonum";
const MOST_STEPS: usize = 32;

#[derive(Debug)]
pub struct JsonPath(Vec<Step>);

#[derive(Debug)]
enum Step {
    Member(String),
    /// A negative one counts from the end.
    Index(isize),
    Any,
    /// `..`, which may be used once so that a search stays linear.
    Descend,
}

impl JsonPath {
    pub fn parse(path: &str) -> Result<Self, String> {
        let mut rest = path.trim().strip_prefix('$').ok_or(SYNTAX)?;
        let mut steps = Vec::new();
        while !rest.is_empty() {
            if let Some(after) = rest.strip_prefix("..") {
                if steps.iter().any(|step| matches!(step, Step::Descend)) {
                    return Err("a JSON path may use .. once".into());
                }
                steps.push(Step::Descend);
                rest = if after.starts_with('[') { after } else { &rest[1..] };
            }
            let (step, after) = step(rest).filter(|_| steps.len() < MOST_STEPS).ok_or(SYNTAX)?;
            steps.push(step);
            rest = after;
        }
        Ok(Self(steps))
    }

    pub fn first<'a>(&self, root: &'a Json) -> Result<Option<&'a Json>, String> {
        find(&self.0, root)
    }
}

fn step(text: &str) -> Option<(Step, &str)> {
    if let Some(text) = text.strip_prefix('.') {
        let (name, rest) = text.split_at(text.find(['.', '[']).unwrap_or(text.len()));
        return match name {
            "*" => Some((Step::Any, rest)),
            _ if name.is_empty() || name.contains([' ', '(', ']', '\'', '"', ',']) => None,
            _ => Some((Step::Member(name.into()), rest)),
        };
    }
    let text = text.strip_prefix('[')?.trim_start();
    if let Some(quote) = text.chars().next().filter(|first| matches!(first, '\'' | '"')) {
        let (name, rest) = text[1..].split_once(quote)?;
        return Some((Step::Member(name.into()), rest.trim_start().strip_prefix(']')?));
    }
    let (inside, rest) = text.split_once(']')?;
    Some((if inside.trim() == "*" { Step::Any } else { Step::Index(inside.trim().parse().ok()?) }, rest))
}

fn find<'a>(steps: &[Step], value: &'a Json) -> Result<Option<&'a Json>, String> {
    let Some((step, rest)) = steps.split_first() else { return Ok(Some(value)) };
    let members = value.members()?;
    let in_any = |steps| members.values().into_iter().find_map(|child| find(steps, child).transpose()).transpose();
    let child = match (step, members) {
        (Step::Member(name), _) => members.named(name),
        (Step::Index(index @ 0..), Members::Array(items)) => items.get(index.unsigned_abs()),
        (Step::Index(index), Members::Array(items)) => items.iter().nth_back(index.unsigned_abs() - 1),
        (Step::Index(_), _) => None,
        (Step::Any, _) => return in_any(rest),
        (Step::Descend, _) => return find(rest, value)?.map_or_else(|| in_any(steps), |found| Ok(Some(found))),
    };
    child.map_or(Ok(None), |child| find(rest, child))
}
