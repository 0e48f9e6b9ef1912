//! Spells a value for the type of its PostgreSQL parameter, or refuses one that the server would misread.

use serde_json::value::RawValue;

use crate::{expr::Scalar, model::hex};

/// A parameter's type, through any domains.
#[derive(Clone, Debug, Default)]
pub struct Type {
    /// PostgreSQL's own name for the type, or for an array's elements. Empty if the server cannot tell.
    pub name: String,
    /// What separates the elements, if the type is an array.
    pub delimiter: Option<char>,
}

/// The value as a constant in SQL. The error says why the value does not suit the type.
pub fn constant(value: &Scalar, kind: &Type) -> Result<String, String> {
    let text = match (value, kind.delimiter) {
        (Scalar::List { json, items }, Some(delimiter)) => Some(array(json, items, &kind.name, delimiter)?.0),
        // Text may be in PostgreSQL's own notation for an array.
        (Scalar::Text(text), Some(_)) => Some(text.clone()),
        _ => text(value, &kind.name)?,
    };
    match text {
        Some(text) if text.contains('\0') => Err("it holds a NUL, which PostgreSQL's text cannot".into()),
        text => Ok(text.map_or_else(|| "NULL".into(), |text| quoted(&text))),
    }
}

/// No quote is left inside, so no setting of the server can make the text end early.
pub fn quoted(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\134").replace('\'', "\\047"))
}

fn text(value: &Scalar, kind: &str) -> Result<Option<String>, String> {
    let binary = |bytes: &[u8]| Ok(Some(format!("\\x{}", hex(bytes))));
    let text = match value {
        Scalar::Null => return Ok(None),
        Scalar::Bytes(bytes) | Scalar::Binary { bytes, .. } if kind == "bytea" => return binary(bytes),
        Scalar::Bytes(bytes) if kind.is_empty() => return binary(bytes),
        Scalar::Bytes(_) => return Err(format!("it is bytes that are not UTF-8, and its type is {kind}, not bytea")),
        Scalar::Text(text) | Scalar::List { json: text, .. } | Scalar::Binary { text, .. } => text.clone(),
        Scalar::Bool(truth) => truth.to_string(),
        Scalar::Integer(number) => number.to_string(),
        // Many writers of JSON spell a whole number as 1.0, which an integer column would refuse.
        Scalar::Decimal(digits) => match digits.split_once('.') {
            Some((whole, zeros)) if matches!(kind, "int2" | "int4" | "int8") && zeros.bytes().all(|it| it == b'0') => {
                whole.into()
            }
            _ => digits.clone(),
        },
    };
    let is_hex = || text.strip_prefix("\\x").is_some_and(|digits| digits.bytes().all(|it| it.is_ascii_hexdigit()));
    match kind {
        // The server would take any other backslash for an escape.
        "bytea" if !is_hex() => binary(text.as_bytes()),
        // The server reads 1700001105 as 5 November 170000.
        "date" | "timestamp" | "timestamptz" if text.len() > 8 && text.bytes().all(|it| it.is_ascii_digit()) => {
            Err(format!("a number is no {kind}; use to_timestamp() for seconds since 1970"))
        }
        _ => Ok(Some(text)),
    }
}

/// The array's text, and its length in each dimension.
fn array(json: &str, items: &[Scalar], kind: &str, delimiter: char) -> Result<(String, Vec<usize>), String> {
    // Only the list's JSON tells a string from an object's text.
    let as_json: Vec<&RawValue> = match kind {
        "json" | "jsonb" => serde_json::from_str(json).map_err(|error| error.to_string())?,
        _ => Vec::new(),
    };
    let element = |text: &str| (format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")), Vec::new());
    let (mut elements, mut inner) = (Vec::with_capacity(items.len()), None);
    for (index, item) in items.iter().enumerate() {
        let (spelt, shape) = match (item, as_json.get(index)) {
            (Scalar::List { json, items }, None) => array(json, items, kind, delimiter)?,
            (Scalar::Null, _) | (_, None) => text(item, kind)?.map_or(("NULL".into(), Vec::new()), |it| element(&it)),
            (_, Some(json)) => element(json.get()),
        };
        if shape.contains(&0) || *inner.get_or_insert_with(|| shape.clone()) != shape {
            return Err("its inner lists are empty or differ in length, which an array cannot hold".into());
        }
        elements.push(spelt);
    }
    let shape = [items.len()].into_iter().chain(inner.unwrap_or_default()).collect();
    Ok((format!("{{{}}}", elements.join(&delimiter.to_string())), shape))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constant_has_no_quote_or_backslash_of_the_values_own() {
        assert_eq!(quoted(r"it's \' $1; --"), r"E'it\047s \134\047 $1; --'");
        let bytea = Type { name: "bytea".into(), delimiter: None };
        assert_eq!(constant(&Scalar::Bytes(vec![0, 39]), &bytea).unwrap(), r"E'\134x0027'");
    }
}
