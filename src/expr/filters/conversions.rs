//! `default`, `bool`, base64, and JSON inside a string.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
    prelude::BASE64_STANDARD,
};
use minijinja::{Environment, Error, State, Value, value::Rest};

use crate::expr::{
    evaluation::{Evaluation, Origin, refusal},
    json::Json,
    operand::{self, Operand},
};

pub fn add_to(environment: &mut Environment) {
    environment.add_filter("default", default);
    environment.add_filter("d", default);
    environment.add_filter("bool", bool);
    environment.add_filter("b64encode", b64encode);
    environment.add_filter("b64decode", b64decode);
    environment.add_filter("parse_json", parse_json);
    environment.add_filter("json_string", json_string);
}

fn default(state: &State, value: &Value, arguments: Rest<Value>) -> Result<Value, Error> {
    let evaluation = Evaluation::of(state)?;
    let is_absent = Operand::of(&evaluation, value).is_ok_and(|operand| operand.is_absent());
    let is_unwanted = arguments.get(1).is_some_and(Value::is_true) && !evaluation.is_true(value);
    minijinja::filters::default(state, if is_absent || is_unwanted { &Value::UNDEFINED } else { value }, arguments)
}

fn bool(state: &State, value: &Value) -> Result<bool, Error> {
    let evaluation = Evaluation::of(state)?;
    let value = &evaluation.behind_raw(value).unwrap_or_else(|| value.clone());
    let operand = Operand::of(&evaluation, value)?;
    if operand.is_absent() {
        return Err(operand.is_not("a boolean"));
    }
    let Some(text) = operand.as_str().map(str::trim) else { return Ok(value.is_true()) };
    let says_no = ["", "false", "f", "no", "n", "off"].iter().any(|word| text.eq_ignore_ascii_case(word));
    Ok(!says_no && !operand.spelled_number().is_some_and(|number| number.is_zero()))
}

fn b64encode(state: &State, value: &Value) -> Result<String, Error> {
    let evaluation = Evaluation::of(state)?;
    Ok(match Operand::of(&evaluation, value)? {
        Operand::Bytes(bytes) => BASE64_STANDARD.encode(bytes),
        _ => BASE64_STANDARD.encode(&*operand::text(&evaluation, value)?),
    })
}

/// Takes both alphabets, with or without padding and line breaks.
fn b64decode(state: &State, value: &Value) -> Result<Value, Error> {
    const ANY_PADDING: GeneralPurposeConfig =
        GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let evaluation = Evaluation::of(state)?;
    let operand = Operand::of(&evaluation, value)?;
    let text = operand.as_str().ok_or_else(|| operand.is_not("text"))?.replace(char::is_whitespace, "");
    let alphabet = if text.contains(['-', '_']) { &alphabet::URL_SAFE } else { &alphabet::STANDARD };
    let bytes = GeneralPurpose::new(alphabet, ANY_PADDING).decode(text).map_err(|_| refusal("a text is not base64"))?;
    Ok(match str::from_utf8(&bytes) {
        // PostgreSQL would take such a text for the hexadecimal spelling of other bytes.
        Ok(text) if text.starts_with("\\x") => evaluation.text(text, Origin::Binary(bytes.clone().into())),
        Ok(text) => text.into(),
        Err(_) => Value::from_bytes(bytes),
    })
}

fn parse_json(state: &State, value: &Value) -> Result<Value, Error> {
    let evaluation = Evaluation::of(state)?;
    let operand = Operand::of(&evaluation, value)?;
    let json = Json::parse(operand.as_str().ok_or_else(|| operand.is_not("text"))?);
    Ok(evaluation.convert(&json.map_err(|cause| refusal(format!("a text is not JSON: {cause}")))?))
}

fn json_string(state: &State, value: &Value) -> Result<String, Error> {
    operand::json(&*Evaluation::of(state)?, value)
}
