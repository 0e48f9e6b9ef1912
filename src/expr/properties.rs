//! What must hold for any path, template and payload. Each function is true if its input was accepted.

use serde_json::value::RawValue;

use super::{
    BodyTemplate, Expression, Message, json::Json, json_path::JsonPath, number::Number, time::Time, xml::Xml,
    xml_path::XmlPath,
};
use crate::model::{MessageId, QueueName, Record};

pub fn json_path(path: &str, payload: &str) -> bool {
    let (Ok(path), Ok(root)) = (JsonPath::parse(path), Json::parse(payload)) else { return false };
    let Ok(all) = path.all(&root) else { return false };
    let place = |json: &Json| json.start_in(&root).unwrap();
    assert_eq!(path.first(&root).unwrap().map(place), all.first().copied().map(place));
    all.iter().take(100).for_each(|found| assert_eq!(Json::parse(found.text()).unwrap().text(), found.text()));
    true
}

pub fn xml_path(path: &str, payload: &str) -> bool {
    let (Ok(path), Ok(xml)) = (XmlPath::parse(path), Xml::parse(payload)) else { return false };
    let all = path.elements(&xml, 0);
    assert!(all.is_sorted_by(|earlier, later| earlier < later));
    assert_eq!(path.first(&xml, 0), all.into_iter().find_map(|element| path.value(&xml, element)));
    true
}

pub fn template(source: &str, payload: &[u8]) -> bool {
    let id = MessageId { instance: QueueName::from("q").instance(0), generation: "g".into(), offset: 0 };
    let record = Record::default();
    let message = Message::new(&id, &record, Some(payload.to_vec().into()), None);
    let render = |content_type| BodyTemplate::compile(source, content_type)?.render(&message);
    let json = render(Some("application/json; charset=utf-8"));
    assert!(json.iter().all(|json| serde_json::from_slice::<&RawValue>(json).is_ok()));
    let csv = render(Some("text/csv; charset=latin1"));
    let expression = Expression::compile(source).map(|it| it.holds(&message).is_ok() | it.value(&message).is_ok());
    render(None).is_ok() | json.is_ok() | csv.is_ok() | (expression == Ok(true))
}

pub fn numbers(left: &str, right: &str) -> bool {
    let (Ok(left), Ok(right)) = (Number::parse(left), Number::parse(right)) else { return false };
    assert_eq!(Number::parse(&left.to_string()).unwrap().to_string(), left.to_string());
    if let Ok(sum) = left.plus(&right) {
        assert_eq!(sum.plus(&right.negated()).as_ref(), Ok(&left));
    }
    if let Ok(quotient) = left.times(&right).and_then(|product| product.divided_by(&right)) {
        assert_eq!(quotient, left);
    }
    if let Ok((quotient, remainder)) = left.floor_divided_by(&right) {
        assert!(remainder.absolute() < right.absolute());
        assert!(quotient.times(&right).and_then(|it| it.plus(&remainder)).ok().is_none_or(|again| again == left));
    }
    true
}

pub fn time(text: &str, format: &str) -> bool {
    let Ok(time) = Time::parse(text, Some(format).filter(|format| !format.is_empty())) else { return false };
    assert_eq!(Time::parse(&time.to_string(), None).map(|again| again.to_string()), Ok(time.to_string()));
    let _ = time.read_in(chrono_tz::Europe::Berlin).and_then(|it| it.format(Some(format), Some(chrono_tz::UTC)));
    true
}
