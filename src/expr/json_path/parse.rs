//! The grammar of RFC 9535. Outside a filter it also takes plain names that the RFC would have quoted or escaped, such
//! as `$.wo-num` and `$['DOMAIN\user']`, and an index with leading zeros.

use super::query::{Condition, Pattern, Query, Segment, Selector, Term, regex};
use crate::expr::{escape::quoted, json::Json};

const SYNTAX: &str = "a JSON path looks like $.order.lines[0].item, $['odd name'], $..wonum or $.lines[?@.qty > 0]";
pub const MOST_SEGMENTS: usize = 32;
const DEEPEST_FILTER: usize = 16;
const LARGEST_INDEX: u64 = (1 << 53) - 1;
const SPACE: [char; 4] = [' ', '\t', '\n', '\r'];

pub fn path(text: &str) -> Result<Vec<Segment>, String> {
    let text = text.trim();
    let mut parser = Parser { rest: text, depth: 0, segments: 0, cause: None };
    let parsed = parser.expect("$").and_then(|()| parser.segments()).filter(|_| parser.rest.is_empty());
    parsed.ok_or_else(|| {
        let place = text[..text.len() - parser.rest.len()].chars().count() + 1;
        parser.cause.unwrap_or_else(|| format!("{SYNTAX}; this one goes wrong at character {place}"))
    })
}

struct Parser<'a> {
    rest: &'a str,
    /// Of filters, brackets and functions.
    depth: usize,
    segments: usize,
    /// Why it failed, if there is more to say than where.
    cause: Option<String>,
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.take(token).then_some(())
    }

    fn skip_space(&mut self) -> &mut Self {
        self.rest = self.rest.trim_start_matches(SPACE);
        self
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> String {
        let (taken, rest) = self.rest.split_at(self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken.into()
    }

    fn refuse<T>(&mut self, cause: impl Into<String>) -> Option<T> {
        self.cause = Some(cause.into());
        None
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        if self.depth == DEEPEST_FILTER {
            return self.refuse(format!("a JSON path's filter nests more than {DEEPEST_FILTER} deep"));
        }
        self.depth += 1;
        let parsed = parse(self.skip_space());
        self.depth -= 1;
        parsed
    }

    fn segments(&mut self) -> Option<Vec<Segment>> {
        let (mut segments, outer) = (Vec::new(), self.segments);
        while self.rest.trim_start_matches(SPACE).starts_with(['.', '[']) {
            self.segments += 1;
            if self.segments > MOST_SEGMENTS {
                return self.refuse(format!("a JSON path may have {MOST_SEGMENTS} steps"));
            }
            let descends = self.skip_space().take("..");
            let selectors = match self.take("[") {
                true => self.selectors()?,
                false => vec![(descends || self.take(".")).then(|| self.shorthand())??],
            };
            segments.push(Segment { descends, selectors });
        }
        self.segments = outer;
        Some(segments)
    }

    fn shorthand(&mut self) -> Option<Selector> {
        let name = match self.depth {
            0 => self.take_while(|c| !".[]()'\",".contains(c) && !SPACE.contains(&c)),
            _ if self.rest.starts_with('*') => return self.expect("*").map(|()| Selector::Any),
            _ if self.rest.starts_with(|c: char| c.is_ascii_digit()) => return None,
            _ => self.take_while(|c| c.is_ascii_alphanumeric() || c == '_' || !c.is_ascii()),
        };
        (!name.is_empty()).then(|| if name == "*" { Selector::Any } else { Selector::Name(name) })
    }

    fn selectors(&mut self) -> Option<Vec<Selector>> {
        let mut selectors = vec![self.skip_space().selector()?];
        while self.skip_space().take(",") {
            selectors.push(self.skip_space().selector()?);
        }
        self.expect("]").map(|()| selectors)
    }

    fn selector(&mut self) -> Option<Selector> {
        if self.rest.starts_with(['\'', '"']) {
            return self.string().or_else(|| self.unescaped_name()).map(Selector::Name);
        } else if self.take("*") {
            return Some(Selector::Any);
        } else if self.take("?") {
            return self.nested(Self::any).map(Selector::Filter);
        }
        let is_lone_index = self.depth == 0 && self.rest.split([']', ',']).next().is_some_and(|it| !it.contains(':'));
        let start = self.integer(is_lone_index)?;
        if !self.skip_space().take(":") {
            return start.map(Selector::Index);
        }
        let end = self.skip_space().integer(false)?;
        let step = if self.skip_space().take(":") { self.skip_space().integer(false)? } else { None };
        Some(Selector::Slice { start, end, step: step.unwrap_or(1) })
    }

    /// `Some(None)` if there is none here.
    fn integer(&mut self, is_lenient: bool) -> Option<Option<i64>> {
        let digits = self.take_while(|c| c.is_ascii_digit() || c == '-' || c == '+');
        let is_valid = |it: &i64| it.unsigned_abs() <= LARGEST_INDEX && (is_lenient || it.to_string() == digits);
        if digits.is_empty() { Some(None) } else { digits.parse().ok().filter(is_valid).map(Some) }
    }

    /// Takes nothing if it fails.
    fn string(&mut self) -> Option<String> {
        let mut characters = self.rest.chars();
        let (quote, mut json) = (characters.next()?, String::from('"'));
        loop {
            match characters.next()? {
                end if end == quote => break,
                '"' => json += "\\\"",
                '\\' => match characters.next()? {
                    '\'' if quote == '\'' => json.push('\''),
                    '"' if quote == '\'' => return None,
                    escaped => json.extend(['\\', escaped]),
                },
                plain => json.push(plain),
            }
        }
        let text = serde_json::from_str(&(json + "\"")).ok()?;
        self.rest = characters.as_str();
        Some(text)
    }

    fn unescaped_name(&mut self) -> Option<String> {
        let (name, rest) = self.rest[1..].split_once(&self.rest[..1]).filter(|_| self.depth == 0)?;
        self.rest = rest;
        Some(name.into())
    }

    fn any(&mut self) -> Option<Condition> {
        self.joined("||", |parser| parser.joined("&&", Self::basic).map(Condition::All)).map(Condition::Any)
    }

    fn joined(&mut self, operator: &str, part: fn(&mut Self) -> Option<Condition>) -> Option<Vec<Condition>> {
        let mut parts = vec![part(self)?];
        while self.skip_space().take(operator) {
            parts.push(part(self.skip_space())?);
        }
        Some(parts)
    }

    fn basic(&mut self) -> Option<Condition> {
        if self.take("!") {
            return self.skip_space().test().map(|test| Condition::Not(test.into()));
        } else if ["(", "match(", "search("].iter().any(|start| self.rest.starts_with(start)) {
            return self.test();
        }
        let left = match self.rest.starts_with(['@', '$']) {
            true => match self.query()? {
                query if self.skip_space().rest.starts_with(['=', '!', '<', '>']) => self.singular(query)?,
                query => return Some(Condition::Exists(query)),
            },
            false => self.term()?,
        };
        let operator = ["==", "!=", "<=", ">=", "<", ">"].into_iter().find(|it| self.skip_space().take(it))?;
        let (right, or_equal) = (self.skip_space().term()?, operator.ends_with('='));
        Some(match operator {
            "==" => Condition::Equal(left, right),
            "!=" => Condition::Not(Condition::Equal(left, right).into()),
            "<" | "<=" => Condition::Less { left, right, or_equal },
            _ => Condition::Less { left: right, right: left, or_equal },
        })
    }

    fn test(&mut self) -> Option<Condition> {
        let is_whole = self.rest.starts_with('m');
        let test = if self.take("(") {
            self.nested(Self::any)?
        } else if self.take("match(") || self.take("search(") {
            let text = self.nested(Self::term)?;
            self.skip_space().expect(",")?;
            let pattern = match self.nested(Self::term)? {
                Term::Literal(json) if json.text().starts_with('"') => match regex(&json.unquoted().ok()?, is_whole) {
                    Ok(regex) => Pattern::Literal(regex),
                    Err(cause) => return self.refuse(cause),
                },
                term => Pattern::InPayload { term, is_whole },
            };
            Condition::Matches { text, pattern }
        } else {
            return self.query().map(Condition::Exists);
        };
        self.skip_space().expect(")").map(|()| test)
    }

    fn query(&mut self) -> Option<Query> {
        let is_from_root = self.take("$");
        (is_from_root || self.take("@")).then_some(())?;
        Some(Query { is_from_root, segments: self.segments()? })
    }

    fn singular(&mut self, query: Query) -> Option<Term> {
        let is_one =
            |it: &Segment| !it.descends && matches!(it.selectors[..], [Selector::Name(_) | Selector::Index(_)]);
        match query.segments.iter().all(is_one) {
            true => Some(Term::Only(query)),
            false => self.refuse("in a JSON path's filter, only a path of names and indexes has a value to compare"),
        }
    }

    fn term(&mut self) -> Option<Term> {
        let function = if self.take("length(") {
            Term::Length(self.nested(Self::term)?.into())
        } else if self.take("count(") {
            Term::Count(self.nested(Self::query)?)
        } else if self.take("value(") {
            Term::Only(self.nested(Self::query)?)
        } else if self.rest.starts_with(['@', '$']) {
            return self.query().and_then(|query| self.singular(query));
        } else if self.rest.starts_with(['\'', '"']) {
            return Json::parse(&quoted(&self.string()?)).ok().map(Term::Literal);
        } else {
            let literal = self.take_while(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
            return Json::parse(&literal).ok().map(Term::Literal);
        };
        self.skip_space().expect(")").map(|()| function)
    }
}
