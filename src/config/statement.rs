//! One SQL statement, split at its `$1`, `$2`… It is read only far enough to tell them from strings and comments.

#[derive(Clone, Debug)]
pub struct Statement {
    /// Each stretch of text, and the number that follows it. Comments are left out.
    pieces: Vec<(String, usize)>,
    tail: String,
    uses: Vec<usize>,
    verb: String,
    limits_rows: bool,
    orders_rows: bool,
    takes_range: bool,
}

const VERBS: &[&str] = &["INSERT", "UPDATE", "DELETE", "MERGE", "REPLACE", "WITH", "SELECT", "CALL"];

impl Statement {
    pub fn parse(source: &str) -> Result<Self, String> {
        let (mut pieces, mut text, mut rest, mut ended) = (Vec::new(), String::new(), source, false);
        let (mut depth, mut limits_rows, mut orders_rows) = (0, false, false);
        while !rest.is_empty() {
            let length = token_length(rest).ok_or("a quote or a comment in it is never closed")?;
            let token;
            (token, rest) = rest.split_at(length);
            depth += i32::from(token == "(") - i32::from(token == ")");
            limits_rows |= depth == 0 && ["LIMIT", "FETCH"].iter().any(|word| word.eq_ignore_ascii_case(token));
            orders_rows |= token.eq_ignore_ascii_case("ORDER");
            match token.strip_prefix('$').and_then(|digits| digits.parse::<usize>().ok()) {
                _ if token.starts_with("--") || token.starts_with("/*") => text.push(' '),
                _ if token.trim().is_empty() => text += token,
                _ if token == ";" => ended = true,
                _ if ended => return Err("write one statement; WITH, a trigger or a function can do several".into()),
                Some(0) => return Err("parameters count from $1".into()),
                Some(number) => pieces.push((std::mem::take(&mut text), number)),
                None => text += token,
            }
        }
        let start = pieces.first().map_or(&text, |(start, _)| start).trim_start();
        let verb = start.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default().to_ascii_uppercase();
        if !VERBS.contains(&verb.as_str()) {
            return Err(format!("it must start with one of {}", VERBS.join(", ")));
        }
        let mut uses: Vec<usize> = pieces.iter().map(|(_, number)| *number).collect();
        uses.sort_unstable();
        uses.dedup();
        let takes_range = pieces.iter().any(|(text, _)| ["<", "<="].iter().any(|sign| text.trim_end().ends_with(sign)));
        Ok(Self { pieces, tail: text.trim_end().into(), uses, verb, limits_rows, orders_rows, takes_range })
    }

    /// The numbers of its parameters, rising. There may be gaps.
    pub fn uses(&self) -> &[usize] {
        &self.uses
    }

    pub fn is_call(&self) -> bool {
        self.verb == "CALL"
    }

    pub fn is_query(&self) -> bool {
        self.verb == "SELECT" || self.verb == "WITH"
    }

    /// Whether it has a `LIMIT` or a `FETCH` outside any parentheses.
    pub fn limits_rows(&self) -> bool {
        self.limits_rows
    }

    pub fn orders_rows(&self) -> bool {
        self.orders_rows
    }

    /// Whether it asks for what is less than a parameter.
    pub fn takes_range(&self) -> bool {
        self.takes_range
    }

    /// The place in [`Self::uses`] of each parameter, as often as it is written and in that order.
    pub fn places(&self) -> impl Iterator<Item = usize> {
        self.pieces.iter().map(|(_, number)| self.uses.partition_point(|used| used < number))
    }

    /// Its text, with each parameter spelt by `spell` from its place in [`Self::uses`].
    pub fn with(&self, spell: impl Fn(usize) -> String) -> String {
        let pieces = self.pieces.iter().zip(self.places()).map(|((text, _), place)| text.clone() + &spell(place));
        pieces.collect::<String>() + &self.tail
    }
}

/// `None` if it is not closed.
fn token_length(text: &str) -> Option<usize> {
    let run =
        |from: usize, within: fn(char) -> bool| text[from..].find(|c| !within(c)).map_or(text.len(), |n| from + n);
    let through = |from: usize, closing: &str| text[from..].find(closing).map(|at| from + at + closing.len());
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    match text.as_bytes() {
        [b'-', b'-', ..] => through(2, "\n").or(Some(text.len())),
        [b'/', b'*', ..] => through(2, "*/"),
        [b'\'' | b'"' | b'`', ..] => through(1, &text[..1]),
        [b'e' | b'E', b'\'', ..] => {
            let mut bytes = text.bytes().enumerate().skip(2).peekable();
            loop {
                match bytes.next()? {
                    (_, b'\\') => drop(bytes.next()),
                    (at, b'\'') if bytes.next_if(|(_, next)| *next == b'\'').is_none() => return Some(at + 1),
                    _ => {}
                }
            }
        }
        [b'$', b'0'..=b'9', ..] => Some(run(1, |c| c.is_ascii_digit())),
        [b'$', ..] => match run(1, is_letter) {
            tag if text[tag..].starts_with('$') => through(tag + 1, &text[..=tag]),
            name => Some(name),
        },
        _ if text.starts_with(is_letter) => Some(run(0, |c| c.is_alphanumeric() || c == '_' || c == '$')),
        _ => text.chars().next().map(char::len_utf8),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_real_parameters_are_found_and_gaps_in_their_numbers_close() {
        let inert = r#"'$1; it''s', E'\'$2''\'', "a$3", a$4, $x$ $5; $x$, $$ $6 $$"#;
        let statement = Statement::parse(&format!("/* $8 */select $12, {inert}, $7, $12; -- $9")).unwrap();
        assert_eq!(statement.uses(), [7, 12]);
        assert_eq!(statement.with(|place| format!("?{place}")), format!(" select ?1, {inert}, ?0, ?1"));
    }

    #[test]
    fn what_could_end_the_transaction_is_refused() {
        for source in ["COMMIT", "DELETE FROM a; COMMIT", "SELECT 'a", "SELECT $é$", "SELECT /*", "SELECT $0", ""] {
            assert!(Statement::parse(source).is_err(), "{source}");
        }
    }
}
