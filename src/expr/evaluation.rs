//! What one evaluation remembers beside its values: its first fault, and where each text came from.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use minijinja::Value;
use parking_lot::Mutex;

use super::json::Json;

/// What a text stands for. Such a text is an ordinary string to every filter, and a changed copy has no origin.
#[derive(Clone, Debug)]
pub enum Origin {
    /// An element with `xsi:nil`.
    Nil,
    Raw(Json),
    /// The text spells these bytes.
    Binary(Bytes),
}

#[derive(Debug, Default)]
pub struct Evaluation {
    /// Some filters swallow a value's error, so the first one is kept here and fails the evaluation.
    pub fault: OnceLock<String>,
    /// By the address of the text, which the value beside the origin keeps from being used again.
    origins: Mutex<HashMap<usize, (Value, Origin)>>,
}

impl Evaluation {
    pub fn text(&self, text: &str, is_safe: bool, origin: Origin) -> Value {
        // Made from a `&str`, a short text would be stored inside the value and have no address of its own.
        let value = if is_safe { Value::from_safe_string(text.into()) } else { Arc::<str>::from(text).into() };
        self.origins.lock().extend(address(&value).map(|address| (address, (value.clone(), origin))));
        value
    }

    pub fn origin(&self, value: &Value) -> Option<Origin> {
        self.origins.lock().get(&address(value)?).map(|(_, origin)| origin.clone())
    }
}

fn address(value: &Value) -> Option<usize> {
    value.as_str().map(|text| text.as_ptr().addr())
}
