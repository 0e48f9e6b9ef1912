//! Turns an AMQP value into a payload: text and bytes as they are, and anything else as JSON.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use bytes::Bytes;
use serde_json::{Map, Value};

const DEPTH_LIMIT: usize = 64;
const VALUES_LIMIT: usize = 1_000_000;
const MALFORMED: &str = "it is not a well-formed AMQP value";

/// The payload, and whether it is JSON that was made here.
pub fn decode_body(encoded: &Bytes) -> Result<(Option<Bytes>, bool), String> {
    match encoded[..] {
        [0x40] => return Ok((None, false)),
        [0xa0 | 0xa1, _, ..] => return Ok((Some(encoded.slice(2..)), false)),
        [0xb0 | 0xb1, _, _, _, _, ..] => return Ok((Some(encoded.slice(5..)), false)),
        _ => {}
    }
    let json = Reader { rest: encoded, values: 0 }.value(None, 0);
    let json = json.map_err(|cause| format!("its body cannot become JSON: {cause}; edit it, or delete it"))?;
    Ok((Some(json.to_string().into()), true))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn uuid(bytes: &[u8; 16]) -> String {
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex(&bytes[part])).join("-")
}

struct Reader<'a> {
    rest: &'a [u8],
    values: usize,
}

impl<'a> Reader<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], &'static str> {
        self.rest.split_off(..count).ok_or(MALFORMED)
    }

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], &'static str> {
        self.take(N)?.try_into().map_err(|_| MALFORMED)
    }

    /// A size or a count: one byte or four, as the format code says.
    fn length(&mut self, code: u8) -> Result<usize, &'static str> {
        Ok(if code & 0x10 == 0 { self.fixed::<1>()?[0].into() } else { u32::from_be_bytes(self.fixed()?) as usize })
    }

    fn variable(&mut self, code: u8) -> Result<&'a [u8], &'static str> {
        let length = self.length(code)?;
        self.take(length)
    }

    /// The elements of an array share one format code, which is then `known`.
    fn value(&mut self, known: Option<u8>, depth: usize) -> Result<Value, &'static str> {
        self.values += 1;
        if depth > DEPTH_LIMIT {
            return Err("it is nested more than 64 deep");
        } else if self.values > VALUES_LIMIT {
            return Err("it has more than a million values");
        }
        let code = known.map_or_else(|| self.fixed().map(|[code]| code), Ok)?;
        let finite = |number: Value| Some(number).filter(Value::is_number).ok_or("it holds NaN or an infinity");
        Ok(match code {
            0x40 => Value::Null,
            0x41 | 0x42 => (code == 0x41).into(),
            0x56 => (self.fixed()? != [0]).into(),
            0x43 | 0x44 => 0.into(),
            0x50 | 0x52 | 0x53 => u8::from_be_bytes(self.fixed()?).into(),
            0x51 | 0x54 | 0x55 => i8::from_be_bytes(self.fixed()?).into(),
            0x60 => u16::from_be_bytes(self.fixed()?).into(),
            0x61 => i16::from_be_bytes(self.fixed()?).into(),
            0x70 => u32::from_be_bytes(self.fixed()?).into(),
            0x71 => i32::from_be_bytes(self.fixed()?).into(),
            0x80 => u64::from_be_bytes(self.fixed()?).into(),
            0x81 => i64::from_be_bytes(self.fixed()?).into(),
            // Through its text, since widening would make 0.1 into 0.10000000149011612.
            0x72 => finite(f32::from_be_bytes(self.fixed()?).to_string().parse().unwrap_or(f64::NAN).into())?,
            0x82 => finite(f64::from_be_bytes(self.fixed()?).into())?,
            0x73 => char::from_u32(u32::from_be_bytes(self.fixed()?)).ok_or(MALFORMED)?.to_string().into(),
            0x83 => {
                let time = i64::from_be_bytes(self.fixed()?);
                let time =
                    chrono::DateTime::from_timestamp_millis(time).ok_or("it holds a time beyond the calendar")?;
                time.to_rfc3339_opts(chrono::SecondsFormat::Millis, true).into()
            }
            0x98 => uuid(&self.fixed()?).into(),
            0xa0 | 0xb0 => BASE64_STANDARD.encode(self.variable(code)?).into(),
            0xa1 | 0xb1 | 0xa3 | 0xb3 => {
                str::from_utf8(self.variable(code)?).map_err(|_| "it holds text that is not UTF-8")?.into()
            }
            0x45 => Value::Array(Vec::new()),
            0xc0 | 0xd0 | 0xe0 | 0xf0 => self.items(code, depth)?.into(),
            0xc1 | 0xd1 => object(self.items(code, depth)?)?.into(),
            0x74 | 0x84 | 0x94 => return Err("it holds an AMQP decimal"),
            0x00 => return Err("it holds a described type"),
            _ => return Err(MALFORMED),
        })
    }

    fn items(&mut self, code: u8, depth: usize) -> Result<Vec<Value>, &'static str> {
        let (size, count) = (self.length(code)?, self.length(code)?);
        let shared = if code >= 0xe0 && count > 0 { Some(self.fixed::<1>()?[0]) } else { None };
        if code >= 0xe0 && count == 0 {
            // An empty array may still name the type of its elements.
            self.take(size.saturating_sub(if code == 0xe0 { 1 } else { 4 }))?;
        }
        (0..count).map(|_| self.value(shared, depth + 1)).collect()
    }
}

fn object(items: Vec<Value>) -> Result<Map<String, Value>, &'static str> {
    let (mut items, mut object) = (items.into_iter(), Map::new());
    while let Some(key) = items.next() {
        let key = match key {
            Value::String(text) => text,
            Value::Number(number) => number.to_string(),
            _ => return Err("it has a key that is neither text nor a number"),
        };
        if object.insert(key, items.next().ok_or(MALFORMED)?).is_some() {
            return Err("it has the same key twice");
        }
    }
    Ok(object)
}

#[cfg(test)]
mod tests {
    use serde_amqp::{Value as Amqp, primitives::*};

    use super::*;

    fn payload(value: Amqp) -> Result<String, String> {
        let (payload, _) = decode_body(&serde_amqp::to_vec(&value).unwrap().into())?;
        Ok(String::from_utf8(payload.unwrap().into()).unwrap())
    }

    fn sample() -> Amqp {
        let entries = [
            ("id", Amqp::Long(i64::MIN)),
            ("count", Amqp::Ulong(u64::MAX)),
            ("ratio", Amqp::Float(0.1.into())),
            ("at", Amqp::Timestamp((-1000).into())),
            ("raw", Amqp::Binary(vec![0, 255].into())),
            ("none", Amqp::Array(Array(Vec::new()))),
            ("sizes", Amqp::Array(Array(vec![Amqp::Int(-1), Amqp::Int(70_000)]))),
            ("more", Amqp::List(vec![Amqp::Null, true.into(), Amqp::Char('é'), Amqp::Uuid([0xab; 16].into())])),
        ];
        Amqp::Map(entries.into_iter().map(|(key, value)| (key.into(), value)).collect())
    }

    #[test]
    fn text_passes_unchanged_and_a_map_becomes_json_without_rounding() {
        for text in ["".to_owned(), "\"é\"".repeat(200)] {
            assert_eq!(payload(text.clone().into()), Ok(text));
        }
        let json = concat!(
            r#"{"id":-9223372036854775808,"count":18446744073709551615,"ratio":0.1,"at":"1969-12-31T23:59:59.000Z","#,
            r#""raw":"AP8=","none":[],"sizes":[-1,70000],"more":[null,true,"é","abababab-abab-abab-abab-abababababab"]}"#
        );
        assert_eq!(payload(sample()).unwrap(), json);
    }

    #[test]
    fn what_json_cannot_say_and_what_has_no_end_are_refused() {
        assert!(payload(Amqp::Double(f64::NAN.into())).unwrap_err().contains("NaN"));
        assert!(decode_body(&[0xc0, 255, 1].repeat(100_000).into()).unwrap_err().contains("nested"));
        let nulls = Bytes::from_static(&[0xf0, 0, 0, 0, 5, 255, 255, 255, 255, 0x40]);
        assert!(decode_body(&nulls).unwrap_err().contains("million"));
    }

    #[test]
    fn a_damaged_body_is_refused_or_is_still_json() {
        let (whole, mut random) = (serde_amqp::to_vec(&sample()).unwrap(), fastrand::Rng::with_seed(9));
        for length in 0..whole.len() {
            assert!(decode_body(&Bytes::copy_from_slice(&whole[..length])).is_err(), "{length}");
            let mut damaged = whole.clone();
            damaged[length] = random.u8(..);
            if let Ok((Some(json), true)) = decode_body(&damaged.into()) {
                serde_json::from_slice::<Value>(&json).unwrap();
            }
        }
    }
}
