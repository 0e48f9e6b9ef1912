//! Comparisons. None between unlike types, or with null or a missing value, is true by accident.

use std::cmp::Ordering;

use minijinja::{Error, State, Value};

use super::{
    evaluation::{Evaluation, Origin, charge, refusal},
    operand::{self, Operand, as_index, check_depth},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    NotIn,
}

/// In the order in which one answer outweighs another when lists are compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sameness {
    Different,
    /// Such as `"5"` and `5`. They are not equal, but to act on their being unequal would be an accident.
    OnlyInType,
    Same,
}

pub const OTHER_ORDER: &str = "two texts spell numbers, and have another order as numbers; convert them with `| float`";
const MIXED: &str = "one text is a number and another is not; to order them as text, add `| string`";
const ONLY_IN_TYPE: &str = "text is compared with the number or boolean that it spells; convert one side with `| float`, `| bool` or `| string`";

pub struct Comparer<'a, 't, 'e> {
    pub state: &'a State<'t, 'e>,
    pub evaluation: &'a Evaluation,
}

impl Comparer<'_, '_, '_> {
    pub fn holds(&self, left: &Value, comparison: Comparison, right: &Value) -> Result<bool, Error> {
        let differs = |sameness| match sameness {
            Sameness::OnlyInType => Err(refusal(ONLY_IN_TYPE)),
            _ => Ok(sameness == Sameness::Different),
        };
        let ordered = |is_wanted: fn(Ordering) -> bool| Ok(self.order(left, right, 0)?.is_some_and(is_wanted));
        match comparison {
            Comparison::Equal => Ok(self.sameness(left, right, 0)? == Sameness::Same),
            Comparison::Unequal => differs(self.sameness(left, right, 0)?),
            Comparison::In => Ok(self.find(left, right)? == Sameness::Same),
            Comparison::NotIn => differs(self.find(left, right)?),
            Comparison::Less => ordered(Ordering::is_lt),
            Comparison::AtMost => ordered(Ordering::is_le),
            Comparison::Greater => ordered(Ordering::is_gt),
            Comparison::AtLeast => ordered(Ordering::is_ge),
        }
    }

    /// What `raw()` gave is compared as its JSON value, unless the other side is text that may be meant as its spelling.
    fn as_compared(&self, value: &Value, other: &Value) -> Result<Value, Error> {
        let Some(Origin::Raw(json)) = self.evaluation.origin(value) else { return Ok(value.clone()) };
        let is_spelling = match (json.text().starts_with('"'), other.as_str()) {
            (true, Some(text)) => text.starts_with('"') && self.evaluation.origin(other).is_none(),
            (false, Some(_)) => !matches!(self.evaluation.origin(other), Some(Origin::Raw(_))),
            (_, None) => false,
        };
        Ok(if is_spelling { value.clone() } else { Evaluation::of(self.state)?.convert(&json) })
    }

    fn operands<'v>(&self, left: &'v Value, right: &'v Value, depth: usize) -> Result<[Operand<'v>; 2], Error> {
        check_depth(depth)?;
        charge(self.state, [left, right].map(|it| it.as_bytes().map_or(0, <[u8]>::len)).into_iter().sum())?;
        Ok([Operand::of(self.evaluation, left)?, Operand::of(self.evaluation, right)?])
    }

    fn sameness(&self, left: &Value, right: &Value, depth: usize) -> Result<Sameness, Error> {
        use Operand::*;
        let (left, right) = (&self.as_compared(left, right)?, &self.as_compared(right, left)?);
        let when = |is_alike: bool, sameness| if is_alike { sameness } else { Sameness::Different };
        let across = |text: &Operand, is_alike| {
            when(is_alike, if matches!(text, Untyped(_)) { Sameness::Same } else { Sameness::OnlyInType })
        };
        let is_same = match &self.operands(left, right, depth)? {
            [Null(_), Null(_)] => true,
            [Null(Some(spelling)), Text(text)] | [Text(text), Null(Some(spelling))] => spelling == text,
            [Bool(left), Bool(right)] => left == right,
            [Number(left), Number(right)] => left == right,
            [Bytes(left), Bytes(right)] => left == right,
            [left @ (Text(_) | Untyped(_)), right @ (Text(_) | Untyped(_))] => left.as_str() == right.as_str(),
            [Number(number), text @ (Text(_) | Untyped(_))] | [text @ (Text(_) | Untyped(_)), Number(number)] => {
                return Ok(across(text, text.spelled_number().as_ref() == Some(number)));
            }
            [Bool(truth), text @ (Text(_) | Untyped(_))] | [text @ (Text(_) | Untyped(_)), Bool(truth)] => {
                let spellings = if *truth { ["true", "1"] } else { ["false", "0"] };
                return Ok(across(text, text.as_str().is_some_and(|text| spellings.contains(&text))));
            }
            [Bool(truth), Number(number)] | [Number(number), Bool(truth)] => {
                if number.whole() == Some((*truth).into()) {
                    return Err(refusal(
                        "a boolean is compared with 0 or 1; convert one side with `| bool` or `| int`",
                    ));
                }
                false
            }
            [Time(time), other @ (Time(_) | Text(_) | Untyped(_))] | [other @ (Text(_) | Untyped(_)), Time(time)] => {
                time.compare(other.time()?).map_err(refusal)?.is_eq()
            }
            [List, List] => {
                let (left, right): (Vec<_>, Vec<_>) = (left.try_iter()?.collect(), right.try_iter()?.collect());
                charge(self.state, 32 * (left.len() + right.len()))?;
                let start = when(left.len() == right.len(), Sameness::Same);
                return (left.iter().zip(&right))
                    .try_fold(start, |all, (left, right)| Ok(all.min(self.sameness(left, right, depth + 1)?)));
            }
            [Object, Object] => {
                let member = |name| self.sameness(&left.get_item(&name)?, &right.get_item(&name)?, depth + 1);
                let start = when(left.len() == right.len(), Sameness::Same);
                return left.try_iter()?.try_fold(start, |all, name| Ok(all.min(member(name)?)));
            }
            _ => false,
        };
        Ok(when(is_same, Sameness::Same))
    }

    /// `None` if either is null or missing.
    fn order(&self, left: &Value, right: &Value, depth: usize) -> Result<Option<Ordering>, Error> {
        use Operand::*;
        let (left, right) = (&self.as_compared(left, right)?, &self.as_compared(right, left)?);
        Ok(Some(match &self.operands(left, right, depth)? {
            [left, right] if left.is_absent() || right.is_absent() => return Ok(None),
            // An empty element is how XML most often says that it has no number.
            [Untyped(""), Number(_) | Time(_)] | [Number(_) | Time(_), Untyped("")] => return Ok(None),
            [Bool(left), Bool(right)] => left.cmp(right),
            [Bytes(left), Bytes(right)] => left.cmp(right),
            [left @ (Text(_) | Untyped(_)), right @ (Text(_) | Untyped(_))] => {
                let (as_text, numbers) =
                    (left.as_str().cmp(&right.as_str()), (left.spelled_number(), right.spelled_number()));
                let (is_untyped, is_mixed) = (
                    matches!(left, Untyped(_)) || matches!(right, Untyped(_)),
                    numbers.0.is_some() != numbers.1.is_some(),
                );
                match numbers.0.zip(numbers.1).map(|(left, right)| left.cmp(&right)) {
                    None if is_mixed && (matches!(left, Untyped("")) || matches!(right, Untyped(""))) => {
                        return Ok(None);
                    }
                    None if is_mixed && is_untyped => return Err(refusal(MIXED)),
                    Some(as_numbers) if is_untyped => as_numbers,
                    Some(as_numbers) if as_numbers != as_text => {
                        return Err(refusal(OTHER_ORDER));
                    }
                    _ => as_text,
                }
            }
            [left @ Time(_), right] | [left, right @ Time(_)] => {
                left.time()?.compare(right.time()?).map_err(refusal)?
            }
            [left @ Number(_), right] | [left, right @ Number(_)] => left.number()?.cmp(&right.number()?),
            [List, List] => {
                let (left, right): (Vec<_>, Vec<_>) = (left.try_iter()?.collect(), right.try_iter()?.collect());
                charge(self.state, 32 * (left.len() + right.len()))?;
                let mut orders = left.iter().zip(&right).map(|(left, right)| self.order(left, right, depth + 1));
                let first_difference = orders.find(|order| !matches!(order, Ok(Some(Ordering::Equal))));
                return first_difference.unwrap_or(Ok(Some(left.len().cmp(&right.len()))));
            }
            [left, right] => return Err(refusal(format!("{} and {} have no order", left.noun(), right.noun()))),
        }))
    }

    /// The key under which `object` has `wanted`, which may be the number that it spells.
    pub fn key(&self, wanted: &Value, object: &Value) -> Result<Value, Error> {
        match self.nearest_key(wanted, object)? {
            (Sameness::OnlyInType, _) => Err(refusal(ONLY_IN_TYPE)),
            (_, key) => Ok(key),
        }
    }

    fn nearest_key(&self, wanted: &Value, object: &Value) -> Result<(Sameness, Value), Error> {
        let wanted = &self.as_compared(wanted, &Value::from(""))?;
        let mut best = (Sameness::Different, as_index(wanted));
        if !object.get_item(&best.1)?.is_undefined() {
            best.0 = Sameness::Same;
        } else if Operand::of(self.evaluation, wanted)?.spelled_number().is_some() {
            for key in object.try_iter()? {
                let sameness = self.sameness(wanted, &key, 0)?;
                if sameness > best.0 {
                    best = (sameness, key);
                }
            }
        }
        Ok(best)
    }

    fn find(&self, wanted: &Value, among: &Value) -> Result<Sameness, Error> {
        let among = &if wanted.as_str().is_some() { among.clone() } else { self.as_compared(among, wanted)? };
        let is_found = match &self.operands(wanted, among, 0)? {
            [_, Operand::List] => {
                let mut best = Sameness::Different;
                for item in among.try_iter()? {
                    best = best.max(self.sameness(wanted, &item, 0)?);
                    if best == Sameness::Same {
                        break;
                    }
                }
                return Ok(best);
            }
            [wanted, among] if wanted.is_absent() || among.is_absent() => false,
            [_, Operand::Object] => return Ok(self.nearest_key(wanted, among)?.0),
            [_, among] => {
                let text = among.as_str().ok_or_else(|| among.is_not("text, a list or an object"))?;
                text.contains(&*operand::text(self.evaluation, wanted)?)
            }
        };
        Ok(if is_found { Sameness::Same } else { Sameness::Different })
    }
}
