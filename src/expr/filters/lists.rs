//! The filters that order, group, add up or join a list, with exact numbers and no order between unlike types.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::discriminant,
    sync::Arc,
};

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, State, Value,
    value::{Enumerator, Kwargs, Object, ObjectRepr},
};

use crate::expr::{
    compare::OTHER_ORDER,
    evaluation::{Evaluation, charge, refusal},
    number::Number,
    operand::{self, Operand, check_depth},
    time::Time,
};

pub fn add_to(environment: &mut Environment) {
    environment.add_filter("sort", sort);
    environment.add_filter("dictsort", dictsort);
    environment.add_filter("min", |state: &State, list: &Value, named: Kwargs| extreme(state, list, &named, false));
    environment.add_filter("max", |state: &State, list: &Value, named: Kwargs| extreme(state, list, &named, true));
    environment.add_filter("unique", unique);
    environment.add_filter("groupby", groupby);
    environment.add_filter("sum", sum);
    environment.add_filter("join", join);
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Absent,
    Bool(bool),
    Number(Number),
    Time(Time),
    Text(String),
    Bytes(Vec<u8>),
    List(Vec<Key>),
    Object(Vec<(Key, Key)>),
}

struct Keys<'a, 't, 'e> {
    state: &'a State<'t, 'e>,
    evaluation: Arc<Evaluation>,
    keeps_case: bool,
    /// Texts are ordered as text even if they spell numbers.
    as_text: bool,
}

impl<'a, 't, 'e> Keys<'a, 't, 'e> {
    /// Takes the last of the filter's named arguments.
    fn new(state: &'a State<'t, 'e>, named: &Kwargs) -> Result<Self, Error> {
        let (keeps_case, as_text) = (flag(named, "case_sensitive")?, flag(named, "as_text")?);
        named.assert_all_used()?;
        Ok(Self { state, evaluation: Evaluation::of(state)?, keeps_case, as_text })
    }

    fn of(&self, value: &Value, depth: usize) -> Result<Key, Error> {
        check_depth(depth)?;
        // For the comparisons that sorting will take.
        charge(self.state, 256 + value.as_bytes().map_or(0, <[u8]>::len))?;
        let value = &self.evaluation.behind_raw(value).unwrap_or_else(|| value.clone());
        let inner = |value: &Value| self.of(value, depth + 1);
        let text = |text: &str| Key::Text(if self.keeps_case { text.into() } else { text.to_lowercase() });
        Ok(match Operand::of(&self.evaluation, value)? {
            Operand::Missing | Operand::Null(_) => Key::Absent,
            Operand::Bool(truth) => Key::Bool(truth),
            Operand::Number(number) => Key::Number(number),
            Operand::Time(time) => Key::Time(time),
            Operand::Text(it) => text(&it),
            Operand::Untyped(it) => text(it),
            Operand::Bytes(bytes) => Key::Bytes(bytes.into()),
            Operand::List => Key::List(value.try_iter()?.map(|item| inner(&item)).collect::<Result<_, _>>()?),
            Operand::Object => {
                let members = value.try_iter()?.map(|name| Ok((inner(&name)?, inner(&value.get_item(&name)?)?)));
                Key::Object(members.collect::<Result<BTreeMap<_, _>, Error>>()?.into_iter().collect())
            }
        })
    }

    /// Keys of one type, or absent. Untyped texts are numbers if all of them can be.
    fn to_order(&self, values: &[Value]) -> Result<Vec<Key>, Error> {
        let as_number = |value| match Operand::of(&self.evaluation, value).ok()? {
            Operand::Missing | Operand::Null(_) | Operand::Untyped("") => Some(Key::Absent),
            operand => operand.number().ok().map(Key::Number),
        };
        let keys = values.iter().map(|value| self.of(value, 0)).collect::<Result<_, _>>()?;
        let numbers = values.iter().map(as_number).collect::<Option<_>>();
        let keys: Vec<Key> = numbers.filter(|_| !self.as_text).unwrap_or(keys);
        let present: Vec<&Key> = keys.iter().filter(|key| **key != Key::Absent).collect();
        for pair in present.windows(2) {
            if let [Key::Time(one), Key::Time(other)] = pair {
                one.compare(*other).map_err(refusal)?;
            } else if discriminant(pair[0]) != discriminant(pair[1]) {
                return Err(refusal("the items are of different types, so they have no order"));
            }
        }
        if !self.as_text {
            self.check_texts(values, &keys)?;
        }
        Ok(keys)
    }

    /// What `<` would refuse to order is not sorted either.
    fn check_texts(&self, values: &[Value], keys: &[Key]) -> Result<(), Error> {
        let (mut numbers, mut has_words, mut has_untyped) = (BTreeMap::new(), false, false);
        for (value, key) in
            values.iter().zip(keys).filter(|(_, key)| matches!(key, Key::Text(text) if !text.is_empty()))
        {
            let operand = Operand::of(&self.evaluation, value)?;
            has_untyped |= matches!(operand, Operand::Untyped(_));
            match operand.spelled_number() {
                Some(number) => drop(numbers.insert(key, number)),
                None => has_words = true,
            }
        }
        if has_untyped && has_words && !numbers.is_empty() {
            return Err(refusal("one text is a number and another is not; to order them as text, pass `as_text=true`"));
        }
        match numbers.values().is_sorted() {
            true => Ok(()),
            false => Err(refusal(format!("{OTHER_ORDER}, or pass `as_text=true`"))),
        }
    }
}

fn flag(named: &Kwargs, name: &str) -> Result<bool, Error> {
    Ok(named.get::<Option<bool>>(name)?.unwrap_or(false))
}

fn items(state: &State, list: &Value) -> Result<Vec<Value>, Error> {
    list.try_iter()?.map(|item| charge(state, 0).map(|()| item)).collect()
}

/// Of each item, what a path such as `part.0.name` leads to.
fn column(items: &[Value], path: Option<&str>) -> Vec<Value> {
    let member = |value: Value, name: &str| {
        name.parse().map_or_else(|_| value.get_attr(name), |index| value.get_item_by_index(index)).unwrap_or_default()
    };
    items.iter().map(|item| path.into_iter().flat_map(|path| path.split('.')).fold(item.clone(), member)).collect()
}

fn sorted(items: Vec<Value>, columns: &[Vec<Key>], is_reversed: bool) -> Value {
    let mut rows: Vec<(usize, Value)> = items.into_iter().enumerate().collect();
    let key = |row: usize| columns.iter().map(move |column| &column[row]);
    rows.sort_by(|(a, _), (b, _)| if is_reversed { key(*b).cmp(key(*a)) } else { key(*a).cmp(key(*b)) });
    rows.into_iter().map(|(_, item)| item).collect()
}

fn sort(state: &State, list: &Value, named: Kwargs) -> Result<Value, Error> {
    let (paths, is_reversed) = (named.get::<Option<&str>>("attribute")?, flag(&named, "reverse")?);
    let (keys, items) = (Keys::new(state, &named)?, items(state, list)?);
    let paths = paths.map_or(vec![None], |paths| paths.split(',').map(|path| Some(path.trim())).collect());
    let columns = paths.into_iter().map(|path| keys.to_order(&column(&items, path))).collect::<Result<Vec<_>, _>>()?;
    Ok(sorted(items, &columns, is_reversed))
}

fn dictsort(state: &State, object: &Value, named: Kwargs) -> Result<Value, Error> {
    let by = if named.get::<Option<&str>>("by")? == Some("value") { "1" } else { "0" };
    let (is_reversed, pairs) = (flag(&named, "reverse")?, items(state, &minijinja::filters::items(object)?)?);
    let mut keys = Keys::new(state, &named)?;
    // The names of members cannot be converted.
    keys.as_text |=
        by == "0" && pairs.iter().all(|pair| pair.get_item_by_index(0).is_ok_and(|it| it.as_str().is_some()));
    let keys = keys.to_order(&column(&pairs, Some(by)))?;
    Ok(sorted(pairs, &[keys], is_reversed))
}

fn extreme(state: &State, list: &Value, named: &Kwargs, is_greatest: bool) -> Result<Value, Error> {
    let items = items(state, list)?;
    let values = column(&items, named.get("attribute")?);
    let keys = Keys::new(state, named)?.to_order(&values)?;
    if let Some(absent) = keys.iter().position(|key| *key == Key::Absent) {
        return Err(match Operand::of(&*Evaluation::of(state)?, &values[absent])? {
            operand if operand.is_absent() => operand.is_not("a number"),
            _ => Error::new(ErrorKind::UndefinedError, "an element is empty; leave such ones out with `| select`"),
        });
    }
    let best = keys.iter().zip(items).min_by(|(a, _), (b, _)| if is_greatest { b.cmp(a) } else { a.cmp(b) });
    Ok(best.map_or(Value::UNDEFINED, |(_, item)| item))
}

fn unique(state: &State, list: &Value, named: Kwargs) -> Result<Value, Error> {
    let items = items(state, list)?;
    let values = column(&items, named.get("attribute")?);
    let (keys, mut seen, mut kept) = (Keys::new(state, &named)?, BTreeSet::new(), Vec::new());
    for (item, value) in items.into_iter().zip(&values) {
        if seen.insert(keys.of(value, 0)?) {
            kept.push(item);
        }
    }
    Ok(kept.into())
}

#[derive(Debug)]
struct Group {
    grouper: Value,
    list: Value,
}

impl Object for Group {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Seq
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match (key.as_usize(), key.as_str()) {
            (Some(0), _) | (_, Some("grouper")) => Some(self.grouper.clone()),
            (Some(1), _) | (_, Some("list")) => Some(self.list.clone()),
            _ => None,
        }
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Seq(2)
    }
}

fn groupby(state: &State, list: &Value, path: Option<&str>, named: Kwargs) -> Result<Value, Error> {
    let path = path.map_or_else(|| named.get("attribute"), Ok)?;
    let default = named.get::<Option<Value>>("default")?.unwrap_or_default();
    let (keys, items) = (Keys::new(state, &named)?, items(state, list)?);
    let mut groups = BTreeMap::<Key, (Value, Vec<Value>)>::new();
    for (value, item) in column(&items, Some(path)).into_iter().zip(items) {
        let grouper = if value.is_undefined() { default.clone() } else { value };
        groups.entry(keys.of(&grouper, 0)?).or_insert((grouper, Vec::new())).1.push(item);
    }
    let groupers: Vec<Value> = groups.values().map(|(grouper, _)| grouper.clone()).collect();
    let groups = groups.into_values().map(|(grouper, list)| Value::from_object(Group { grouper, list: list.into() }));
    // Groups need no order, so those that have none stay in that of their text.
    Ok(sorted(groups.collect(), &Vec::from_iter(keys.to_order(&groupers).ok()), false))
}

fn sum(state: &State, list: &Value, path: Option<&str>, start: Option<Value>, named: Kwargs) -> Result<Value, Error> {
    let (path, start) = (path.or(named.get("attribute")?), start.or(named.get("start")?));
    named.assert_all_used()?;
    let (evaluation, values) = (Evaluation::of(state)?, column(&items(state, list)?, path));
    if let Some(start) = start.as_ref().filter(|start| matches!(Operand::of(&evaluation, start), Ok(Operand::List))) {
        let lists = [start].into_iter().chain(&values).map(|list| match Operand::of(&evaluation, list)? {
            Operand::List => items(state, list),
            other => Err(other.is_not("a list")),
        });
        return Ok(lists.collect::<Result<Vec<_>, _>>()?.concat().into());
    }
    let add = |total: Number, value| match Operand::of(&evaluation, value)? {
        Operand::Bool(truth) => total.plus(&i64::from(truth).into()).map_err(refusal),
        operand => total.plus(&operand.number()?).map_err(refusal),
    };
    start.iter().chain(&values).try_fold(Number::from(0), add).map(Number::into_value)
}

fn join(
    state: &mut State,
    list: &Value,
    between: Option<Value>,
    path: Option<&str>,
    named: Kwargs,
) -> Result<Value, Error> {
    let (between, path) = (between.or(named.get("d")?).unwrap_or("".into()), path.or(named.get("attribute")?));
    named.assert_all_used()?;
    let (evaluation, mut values) = (Evaluation::of(state)?, column(&items(state, list)?, path));
    // Beside text that is already escaped, each item is printed as it would be alone.
    let is_escaped = |value: &Value| value.is_safe() && evaluation.origin(value).is_none();
    if matches!(state.auto_escape(), AutoEscape::None) || !values.iter().chain([&between]).any(is_escaped) {
        for value in &mut values {
            *value = Value::from(&*operand::text(&evaluation, value)?);
        }
    }
    let between = if between.is_safe() { between } else { Value::from(&*operand::text(&evaluation, &between)?) };
    Value::from_function(minijinja::filters::join).call(state, &[values.into(), between])
}
