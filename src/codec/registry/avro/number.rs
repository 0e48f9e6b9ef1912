//! Decimal numbers as their digits. A conversion that would change one fails.

use std::{fmt::LowerExp, str::FromStr};

use num_bigint::{BigInt, Sign};

/// Changing base takes time in the square of the length.
pub const DIGITS_LIMIT: usize = 1000;
/// As many as [`DIGITS_LIMIT`] digits need.
pub const BYTES_LIMIT: usize = 416;

pub struct Number {
    negative: bool,
    /// With no zero in front, and so empty for zero.
    digits: String,
    /// How many of them follow the point.
    pub scale: i64,
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > 2 * DIGITS_LIMIT {
            return None;
        }
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let unsigned = mantissa.strip_prefix('-').unwrap_or(mantissa);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = format!("{whole}{fraction}");
        if whole.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
            return None;
        }
        let scale = fraction.len() as i64 - i64::from(exponent.parse::<i32>().ok()?);
        Some(Self { negative: unsigned != mantissa, digits: digits.trim_start_matches('0').into(), scale })
    }

    fn significant(&self) -> &str {
        self.digits.trim_end_matches('0')
    }

    /// Its value in units of that decimal place, if that is whole and has no more than `precision` digits.
    pub fn unscaled(&self, scale: i64, precision: usize) -> Option<BigInt> {
        let significant = self.significant();
        if significant.is_empty() {
            return Some(BigInt::ZERO);
        }
        let zeros = usize::try_from((self.digits.len() - significant.len()) as i64 + scale - self.scale).ok()?;
        if significant.len() + zeros > precision.min(DIGITS_LIMIT) {
            return None;
        }
        format!("{}{significant}{}", if self.negative { "-" } else { "" }, "0".repeat(zeros)).parse().ok()
    }
}

/// `1.0` and `1e3` are whole too.
pub fn whole(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| Number::parse(text)?.unscaled(0, 19)?.try_into().ok())
}

/// Whether the nearest float prints as the same number: at its shortest, or with as many digits as were written.
pub fn is_exactly<F: FromStr + LowerExp>(text: &str) -> bool {
    let (Ok(float), Some(written)) = (text.parse::<F>(), Number::parse(text)) else { return false };
    let same = |printed: String| Number::parse(&printed).is_some_and(|it| it.significant() == written.significant());
    let places = written.significant().len().saturating_sub(1);
    same(format!("{float:e}")) || same(format!("{float:.places$e}"))
}

/// A JSON number with `scale` decimal places, from two's complement.
pub fn show(bytes: &[u8], scale: i64) -> String {
    let unscaled = BigInt::from_signed_bytes_be(bytes);
    let (sign, digits) = (if unscaled.sign() == Sign::Minus { "-" } else { "" }, unscaled.magnitude().to_string());
    match usize::try_from(scale) {
        Ok(0) => format!("{sign}{digits}"),
        Ok(places @ ..=DIGITS_LIMIT) => {
            let padded = format!("{digits:0>width$}", width = places + 1);
            let (whole, fraction) = padded.split_at(padded.len() - places);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{sign}{digits}e{}", -i128::from(scale)),
    }
}
