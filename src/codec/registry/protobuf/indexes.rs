//! The numbers after a schema's id that say which of its messages this is: how many there are, and then the place of each
//! enclosing message, as zigzag varints. A lone 0 stands for the first message.

use prost::encoding::{decode_varint, encode_varint};

/// More than the levels that a schema may have.
const MOST: usize = 100;

/// With the bytes that follow them.
pub fn read(mut bytes: &[u8]) -> Result<(Vec<usize>, &[u8]), String> {
    let mut next = || {
        let number = decode_varint(&mut bytes).ok().filter(|number| number % 2 == 0)?;
        usize::try_from(number / 2).ok()
    };
    let indexes = match next() {
        Some(0) => Some(vec![0]),
        Some(count @ ..=MOST) => (0..count).map(|_| next()).collect(),
        _ => None,
    };
    Ok((indexes.ok_or("the numbers that name its message type are damaged or missing")?, bytes))
}

pub fn write(indexes: &[usize], bytes: &mut Vec<u8>) {
    let indexes = if indexes == [0] { &[] } else { indexes };
    [indexes.len()].iter().chain(indexes).for_each(|number| encode_varint(*number as u64 * 2, bytes));
}
