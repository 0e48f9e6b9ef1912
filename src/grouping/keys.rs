//! What the keys of a JSON or XML error say about the values under them. Letter case, `_` and `-` do not count.

use super::{passage::Role, vocabulary::is_among};

/// They tell one request from the next, or repeat the request.
const IGNORED: &str = "timestamp time date datetime instance nonce traceparent \
    traceid spanid requestid reqid correlationid transactionid activityid incidentid logid messageid \
    clientrequestid operationid conversationid sessionid debugid supportid trackingid host hostname node pod thread \
    lang language severity errorresolution request payload requestbody original originalmessage echo arguments \
    bindingfailure";
/// They hold sentences, or only other keys.
const OF_MESSAGES: &str = "error errors err message messages msg detail details title text description reason \
    defaultmessage errormessage errormessages errordescription errortext errordetail errordetails innererror cause \
    fault faultstring envelope body violations fielderrors invalidparams issues result results response data";
const OF_CODES: &str = "code codes errorcode errorcodes errcode errno errornumber errorno reasoncode statuscode \
    status httpstatus faultcode subcode errorsubcode resultcode returncode responsecode messagecode msgcode msgno \
    msgid messagenumber sqlstate sqlcode rc errorid errortype errorkey type";
const OF_NAMES: &str = "field fields fieldname property propertyref propertypath target pointer param parameter \
    attribute errorattrname column constraint loc name objectname";
const OF_VALUES: &str = "rejectedvalue invalidvalue attemptedvalue providedvalue actualvalue input actual given \
    provided received";

fn plain(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The label and the role of `text` under `keys`, or `None` if it says nothing about the cause.
pub fn read(keys: &[String], text: &str) -> Option<(String, Role)> {
    let plain: Vec<_> = keys.iter().map(|key| plain(key)).collect();
    let has = |list, at: usize| is_among(list, &plain[at]);
    let is_soap_header = plain.starts_with(&["envelope".into(), "header".into()]);
    // In {"errors": {"date": ["is required"]}} the key is that of a field.
    let is_sentence = !is_among("true false", text)
        && text.split(' ').any(|word| word.len() > 1 && word.chars().all(char::is_lowercase));
    let is_field = |at: usize| {
        is_sentence && !plain[at].ends_with("value") && at > 0 && is_among("errors fielderrors fields", &plain[at - 1])
    };
    if is_soap_header || (0..keys.len()).any(|at| has(IGNORED, at) && !is_field(at)) {
        return None;
    }
    // SOAP 1.2 and OData put a code, or a message, in a `value` below the key that says what it is.
    let is_wrapper = |at: usize| {
        at > 0 && plain[at] == "value" && (has(OF_CODES, at - 1) || is_among("message reason", &plain[at - 1]))
    };
    let telling = |at: &usize| !has(OF_MESSAGES, *at) && !is_wrapper(*at);
    let label: Vec<_> = (0..keys.len()).filter(telling).map(|at| &*keys[at]).collect();
    let role = match (0..keys.len()).rfind(|at| !is_wrapper(*at)) {
        Some(_) if (0..keys.len()).any(|at| has(OF_VALUES, at) && !is_field(at)) => Role::Value,
        Some(last) if plain[last] == "value" => Role::Other,
        Some(last) if has(OF_CODES, last) => Role::Code,
        Some(last) if is_among("number num no nr", &plain[last]) && last > 0 && has(OF_MESSAGES, last - 1) => {
            Role::Code
        }
        Some(last) if has(OF_NAMES, last) => Role::Name,
        Some(last) if !has(OF_MESSAGES, last) => Role::Other,
        _ => Role::Message,
    };
    Some((label.join("."), role))
}
