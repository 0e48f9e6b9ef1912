//! Exact numbers. A decimal keeps its places. A quotient that does not end is printed rounded, and calculated with as a
//! fraction.

use std::{cmp::Ordering, fmt, sync::Arc};

use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use minijinja::{
    Value,
    value::{DynObject, Object, ObjectRepr},
};
use num_bigint::BigInt;

/// On each side of the point.
const MOST_DIGITS: i64 = 1000;
/// As many as IEEE 754's decimal128 has.
const QUOTIENT_DIGITS: i64 = 34;
/// A fraction with a larger denominator is dropped for its rounded value.
const DENOMINATOR_BITS: u64 = 512;

/// An integer if it has no places, and otherwise a decimal.
#[derive(Clone)]
pub struct Number(BigDecimal, Option<Arc<Fraction>>);

/// A numerator and a denominator.
type Fraction = (BigInt, BigInt);

type Calculated = Result<Number, String>;

impl Number {
    /// Digits with an optional sign, point and exponent, and nothing else.
    pub fn is_spelled_by(text: &str) -> bool {
        text.bytes().all(|byte| b"0123456789+-.eE".contains(&byte)) && text.parse::<f64>().is_ok()
    }

    pub fn parse(text: &str) -> Calculated {
        if !Self::is_spelled_by(text) {
            return Err("a text is not a number such as -1234.50".into());
        }
        let parsed = (text.len() as i64 <= 3 * MOST_DIGITS).then(|| text.parse().ok()).flatten();
        Self::new(parsed.ok_or_else(too_long)?, i64::from(text.contains(['.', 'e', 'E'])))
    }

    fn new(number: BigDecimal, fewest_places: i64) -> Calculated {
        let (scale, digits) = (number.fractional_digit_count(), number.digits() as i64);
        if scale.max(fewest_places) > MOST_DIGITS || digits.saturating_sub(scale) > MOST_DIGITS {
            return Err(too_long());
        }
        Ok(Self(if scale < fewest_places { number.with_scale(fewest_places) } else { number }, None))
    }

    pub fn of(value: &Value) -> Option<Self> {
        match value.as_i64() {
            Some(integer) if value.is_integer() => Some(integer.into()),
            _ if value.is_number() => Self::parse(&value.to_string()).ok(),
            _ => value.downcast_object_ref::<Self>().cloned(),
        }
    }

    /// An integer that MiniJinja can hold stays its own, so that it can index and count.
    pub fn into_value(self) -> Value {
        match self.whole().filter(|_| self.is_integer()) {
            Some(integer) => i64::try_from(integer).map_or_else(|_| integer.into(), Value::from),
            None => Value::from_object(self),
        }
    }

    pub fn is_integer(&self) -> bool {
        self.places() == 0
    }

    /// `2` and `2.00` alike.
    pub fn whole(&self) -> Option<i128> {
        self.0.is_integer().then(|| self.0.to_i128()).flatten()
    }

    pub fn is_zero(&self) -> bool {
        self.0.is_zero()
    }

    pub fn nearest_float(&self) -> f64 {
        self.to_string().parse().unwrap_or(f64::NAN)
    }

    fn places(&self) -> i64 {
        self.0.fractional_digit_count()
    }

    /// Both without their points, and the places that both then stand for.
    fn aligned(&self, other: &Self) -> (BigInt, BigInt, i64) {
        let places = self.places().max(other.places());
        let digits = |number: &Self| number.0.with_scale(places).into_bigint_and_exponent().0;
        (digits(self), digits(other), places)
    }

    pub fn plus(&self, other: &Self) -> Calculated {
        if let Some([(a, b), (c, d)]) = self.fractions(other) {
            return Self::of_fraction(a * &d + c * &b, b * d);
        }
        let (left, right, places) = self.aligned(other);
        Self::new(BigDecimal::new(left + right, places), 0)
    }

    pub fn negated(&self) -> Self {
        Self(-&self.0, self.1.as_ref().map(|fraction| Arc::new((-&fraction.0, fraction.1.clone()))))
    }

    pub fn absolute(&self) -> Self {
        if self.0.is_negative() { self.negated() } else { self.clone() }
    }

    pub fn times(&self, other: &Self) -> Calculated {
        if let Some([(a, b), (c, d)]) = self.fractions(other) {
            return Self::of_fraction(a * c, b * d);
        }
        let digits = self.0.as_bigint_and_exponent().0 * other.0.as_bigint_and_exponent().0;
        Self::new(BigDecimal::new(digits, self.places() + other.places()), 0)
    }

    pub fn divided_by(&self, other: &Self) -> Calculated {
        if let Some([(a, b), (c, d)]) = self.fractions(other) {
            return Self::of_fraction(a * d, b * c);
        }
        let (left, right, places) = self.aligned(other.as_divisor()?);
        let extra = QUOTIENT_DIGITS + 2 + other.0.digits() as i64 + places;
        let widened = &left * BigInt::from(10).pow(extra as u32);
        let quotient = BigDecimal::new(&widened / &right, extra);
        if (widened % &right).is_zero() {
            return Self::new(quotient.normalized(), (self.places() - other.places()).max(1));
        }
        let places = (extra + QUOTIENT_DIGITS - quotient.digits() as i64).max(1);
        let Self(rounded, _) = Self::new(quotient.with_scale_round(places, RoundingMode::HalfUp), 1)?;
        let (mut divisor, mut rest) = (left.clone(), right.clone());
        while !rest.is_zero() {
            (divisor, rest) = (rest.clone(), divisor % rest);
        }
        let fraction = (left / &divisor, right / divisor);
        Ok(Self(rounded, (fraction.1.bits() <= DENOMINATOR_BITS).then(|| fraction.into())))
    }

    fn of_fraction(numerator: BigInt, denominator: BigInt) -> Calculated {
        Self(numerator.into(), None).divided_by(&Self(denominator.into(), None))
    }

    /// Both as fractions, if either is one.
    fn fractions(&self, other: &Self) -> Option<[Fraction; 2]> {
        let decimal = |it: &Self| (it.0.as_bigint_and_exponent().0, BigInt::from(10).pow(it.places() as u32));
        let fraction = |it: &Self| it.1.as_deref().cloned().unwrap_or_else(|| decimal(it));
        (self.1.is_some() || other.1.is_some()).then(|| [self, other].map(fraction))
    }

    /// The quotient rounded down, and the remainder, which has the divisor's sign.
    pub fn floor_divided_by(&self, other: &Self) -> Result<(Self, Self), String> {
        if self.1.is_some() || other.1.is_some() {
            let quotient = self.divided_by(other)?.rounded(0, RoundingMode::Floor)?.into_decimal();
            return Ok((quotient.clone(), self.plus(&other.times(&quotient)?.negated())?));
        }
        let (left, right, places) = self.aligned(other.as_divisor()?);
        let (mut quotient, mut remainder) = (&left / &right, &left % &right);
        if !remainder.is_zero() && remainder.is_negative() != right.is_negative() {
            (quotient, remainder) = (quotient - 1, remainder + right);
        }
        Ok((Self::new(BigDecimal::new(quotient, 0), places.min(1))?, Self(BigDecimal::new(remainder, places), None)))
    }

    fn as_divisor(&self) -> Result<&Self, String> {
        if self.is_zero() { Err("a number is divided by zero".into()) } else { Ok(self) }
    }

    pub fn to_the_power(&self, exponent: &Self) -> Calculated {
        let Some(whole) = exponent.whole() else {
            let root = self.nearest_float().powf(exponent.nearest_float());
            return Self::parse(&format!("{root:e}")).map_err(|_| "a power has no finite result".into());
        };
        let count = u32::try_from(whole.unsigned_abs()).map_err(|_| too_long())?;
        if self.0.digits() * u64::from(count) > 4 * MOST_DIGITS as u64 {
            return Err(too_long());
        }
        let power = match self.1.as_deref() {
            Some((numerator, denominator)) => Self::of_fraction(numerator.pow(count), denominator.pow(count))?,
            None => {
                let digits = self.0.as_bigint_and_exponent().0.pow(count);
                Self::new(BigDecimal::new(digits, self.places() * i64::from(count)), exponent.places().min(1))?
            }
        };
        if whole < 0 { Self::from(1).divided_by(&power) } else { Ok(power) }
    }

    /// With exactly that many places, or with none if `places` is negative.
    pub fn rounded(&self, places: i64, mode: RoundingMode) -> Calculated {
        if places.unsigned_abs() > MOST_DIGITS as u64 {
            return Err(too_long());
        }
        Self::new(self.0.with_scale_round(places, mode), 0)
    }

    pub fn into_decimal(self) -> Self {
        if self.is_integer() { Self(self.0.with_scale(1), None) } else { self }
    }
}

fn too_long() -> String {
    format!("a number has over {MOST_DIGITS} digits, too many to calculate with; pass it on with raw('$.path')")
}

impl From<i64> for Number {
    fn from(integer: i64) -> Self {
        Self(integer.into(), None)
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Number {}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.write_plain_string(f)
    }
}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Object for Number {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        !self.is_zero()
    }

    fn custom_cmp(self: &Arc<Self>, other: &DynObject) -> Option<Ordering> {
        Some(self.0.cmp(&other.downcast_ref::<Self>()?.0))
    }
}
