//! Finds where encoded AMQP values begin and end, without decoding them. The library's decoder has no depth limit, so it
//! is given only what [`is_within`] has passed.

use bytes::Bytes;

const DESCRIBED: u8 = 0x00;

/// The bytes of a size or a count, for a format code that has them.
fn width(code: u8) -> usize {
    if code & 0x10 == 0 { 1 } else { 4 }
}

fn number(bytes: &[u8]) -> usize {
    bytes.iter().fold(0, |number, byte| number << 8 | usize::from(*byte))
}

/// Takes the first value off `input`. It goes by the stated sizes, so depth costs nothing.
pub fn split_value(input: &mut Bytes) -> Option<Bytes> {
    let (mut rest, mut wanted) = (&input[..], 1_usize);
    while wanted > 0 {
        let code = *rest.split_off_first()?;
        let size = match code >> 4 {
            // A descriptor and a value take its place.
            _ if code == DESCRIBED => {
                wanted += 1;
                continue;
            }
            0..4 => return None,
            4 => 0,
            class @ 5..=9 => 1 << (class - 5),
            _ => number(rest.split_off(..width(code))?),
        };
        rest.split_off(..size)?;
        wanted -= 1;
    }
    Some(input.split_to(input.len() - rest.len()))
}

/// The descriptor and the value of a described value.
pub fn described(value: &Bytes) -> Option<(Bytes, Bytes)> {
    let mut rest = value.starts_with(&[DESCRIBED]).then(|| value.slice(1..))?;
    Some((split_value(&mut rest)?, rest))
}

/// Whether a descriptor is this number or this name.
pub fn is_descriptor(descriptor: &[u8], code: u8, name: &str) -> bool {
    match descriptor {
        [0x53 | 0x80, bytes @ ..] => bytes.split_last().is_some_and(|(last, rest)| *last == code && number(rest) == 0),
        [0xa3, _, text @ ..] | [0xb3, _, _, _, _, text @ ..] => text == name.as_bytes(),
        _ => false,
    }
}

/// The items of a list, or the keys and values of a map. `None` unless they are as many and as long as it states.
pub fn items(value: &Bytes) -> Option<Vec<Bytes>> {
    let width = match *value.first()? {
        0x40 | 0x45 => return Some(Vec::new()),
        code @ (0xc0 | 0xc1 | 0xd0 | 0xd1) => width(code),
        _ => return None,
    };
    let (count, mut rest) = (number(value.get(1 + width..1 + 2 * width)?), value.slice(1 + 2 * width..));
    let items = (0..count).map(|_| split_value(&mut rest)).collect::<Option<_>>()?;
    rest.is_empty().then_some(items)
}

/// Whether a value is sound and has no more than `depth` levels inside it. An array may hold only plain values.
pub fn is_within(value: &Bytes, depth: usize) -> bool {
    let all_within = |parts: &[Bytes]| parts.iter().all(|part| is_within(part, depth - 1));
    match value.first() {
        Some(0x40..0xc0) => true,
        _ if depth == 0 => false,
        Some(&DESCRIBED) => described(value).is_some_and(|parts| all_within(&<[_; 2]>::from(parts))),
        Some(&code @ (0xe0 | 0xf0)) => value.get(1 + 2 * width(code)).is_none_or(|code| (0x40..0xc0).contains(code)),
        _ => items(value).is_some_and(|items| all_within(&items)),
    }
}

/// The encoding of a list of `items`.
pub fn list(items: Vec<Bytes>) -> Bytes {
    let size: usize = items.iter().map(Bytes::len).sum();
    let start = [&[0xd0][..], &(size as u32 + 4).to_be_bytes(), &(items.len() as u32).to_be_bytes()].concat();
    start.into_iter().chain(items.into_iter().flatten()).collect()
}

#[cfg(test)]
mod tests {
    use serde_amqp::{Value, described::Described, descriptor::Descriptor, primitives::Array};

    use super::*;

    fn any_value(rng: &mut fastrand::Rng, depth: usize) -> Value {
        match (depth, rng.u8(..3)) {
            (0, 0) => Value::Long(rng.i64(..) >> rng.u8(..64)),
            (0, 1) => "x".repeat(rng.usize(..300)).into(),
            (0, _) => Value::Uuid([7; 16].into()),
            (1, 0) => Value::Array(Array(vec![Value::Int(70_000); rng.usize(1..80)])),
            (_, 1) => Value::from(Described { descriptor: Descriptor::Code(9), value: any_value(rng, depth - 1) }),
            _ => Value::List(vec![Value::Null, any_value(rng, depth - 1), true.into()]),
        }
    }

    #[test]
    fn the_end_and_the_depth_of_what_the_library_encodes_are_found_and_damage_is_survived() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let depth = rng.usize(1..6);
            let value = Bytes::from(serde_amqp::to_vec(&any_value(&mut rng, depth)).unwrap());
            let mut input = Bytes::from([&value[..], b"\x40"].concat());
            assert_eq!((split_value(&mut input), &input[..]), (Some(value.clone()), &b"\x40"[..]));
            assert!(is_within(&value, depth) && !is_within(&value, depth - 1), "{value:?}");
            assert_eq!(split_value(&mut value.slice(..rng.usize(..value.len()))), None);

            let mut damaged = value.to_vec();
            damaged[rng.usize(..value.len().min(20))] = rng.u8(..);
            is_within(&damaged.into(), depth);
        }
    }
}
