//! Keys whose value may depend on the time of the week. Their zone is set once `[service]` has been read.

use super::reader::{Kind, Shape, Value};
use crate::model::{Weekly, Window};

/// `KEY = VALUE`, or `KEY = { "MON-FRI 08:00-18:00" = VALUE, default = VALUE }`. With no default, other times have none.
pub fn by_time<T: 'static>(kind: fn() -> Kind<Option<T>>) -> Kind<Option<Weekly<Option<T>>>> {
    let shape = Shape::Either(vec![kind().into_shape(), kind().into_shape().named()]);
    Kind::new(shape, move |value| {
        if !value.is_table() {
            return kind().read(value).map(|always| Some(always).into());
        }
        let mut weekly = Weekly::default();
        for (key, entry) in value.entries() {
            match key.parse::<Window>() {
                _ if key.eq_ignore_ascii_case("default") => weekly.otherwise = kind().read(&entry),
                Ok(window) => weekly.windows.push((window, kind().read(&entry))),
                Err(hint) => entry.reject_key("is neither `default` nor a time of the week", hint),
            }
        }
        Some(weekly)
    })
}

/// True within any of a list of windows.
pub fn windows() -> Kind<Weekly<bool>> {
    Kind::new(Shape::Text.list(), |value: &Value| {
        let window = |item: &Value| item.parse(str::parse::<Window>).map(|window| (window, true));
        // The commas in one string are between its days.
        let windows = if value.is_list() { value.list(window) } else { window(value).map(|one| vec![one]) };
        Weekly { windows: windows.unwrap_or_default(), ..Weekly::default() }
    })
}
