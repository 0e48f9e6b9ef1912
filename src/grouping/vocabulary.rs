//! The English words and the shapes by which a value is told from a name or a code, where the payload does not say.

use std::sync::LazyLock;

use regex::Regex;

const LONGEST_KNOWN: usize = 20;

/// `list` has its words in lower case, with a space between them.
pub fn is_among(list: &str, word: &str) -> bool {
    let is_edge = |at: usize| list.as_bytes().get(at).is_none_or(|byte| *byte == b' ');
    let is_whole = |(at, found): (usize, &str)| is_edge(at.wrapping_sub(1)) && is_edge(at + found.len());
    (1..=LONGEST_KNOWN).contains(&word.len())
        && !word.contains(' ')
        && list.match_indices(&word.to_ascii_lowercase()).any(is_whole)
}

/// What follows one of these names a part of the target, and so tells causes apart.
pub const BEFORE_NAMES: &str = "column columns relation table view constraint index field fields property properties \
    attribute element parameter param argument header member function procedure trigger schema class object entity \
    structure domain relationship action operation method system interface point processor queue topic path enum \
    sequence policy role permission scope rule";
/// What one of these follows is such a name too.
pub const AFTER_NAMES: &str = "field column property attribute element parameter header table constraint domain";
/// What follows one of these identifies a thing that messages are about.
pub const THINGS: &str = "site asset location vendor supplier customer user username person employee plant org \
    organization organisation storeroom warehouse item material product part sku company currency country account \
    order invoice contract project craft labor meter ticket receipt shipment partner center centre unit bin lot batch \
    document record tenant email department po wo pr";
/// What is quoted after one of these is a value.
pub const BEFORE_VALUES: &str = "value values string input literal text token character got received given was id \
    date time timestamp number numeric integer int decimal boolean uuid status";
/// What follows one of these is an id, whatever it looks like.
pub const BEFORE_IDS: &str = "id ref reference requestid traceid correlationid request_id trace_id correlation_id \
    request-id guid uuid nonce";
/// A number or a short word with digits that follows one of these is a code.
pub const BEFORE_CODES: &str = "error err errorcode error_code errcode errno sqlstate sqlcode sqlerrmc http status \
    statuscode reasoncode rc hresult fault returned responded replied answered said";
/// So is what follows "code" or "number" after one of these. A company code or an order number is a value.
pub const KINDS_OF_CODE: &str = "error status reason return result response fault exit sql with message failed";
/// A word such as `VAL0007` is a code after one of these, or if it starts with one of the next.
pub const BEFORE_CODE_WORDS: &str = "with because reason violation violates check failure exception failed rejected";
pub const CODE_PREFIXES: &str = "e err error val app api sys bus biz auth db sql warn";
/// What follows one of these is what a value should have been, until one of the next.
pub const BEFORE_CHOICES: &str = "be expected allowed accepted permitted one";
pub const AFTER_CHOICES: &str = "but got was found received not actual for in to";
/// A length in brackets after one of these tells one column from another.
pub const SIZED_TYPES: &str = "varying varchar varchar2 nvarchar char character numeric decimal number bit";
/// A small number after one of these is a position or a limit, even if the payload has the same.
pub const BEFORE_LIMITS: &str = "than least most between and exceed exceeds max maximum min minimum length line row \
    column position index offset count of after";
/// In Maximo's messages, capitals after one of these name an object or an attribute.
pub const BEFORE_MAXIMO_NAMES: &str = "processing on for record";
/// What a message is locked or changed by is a user.
pub const BEFORE_BY: &str = "locked held edited updated changed modified processed owned reserved blocked";
/// A sentence with one of these may name a field that the payload lacks.
pub const OF_ABSENCE: &str = "required missing mandatory blank empty null";
/// The start of an id such as `WO-1003`, and never of a code.
pub const ID_PREFIXES: &str = "wo po pr so sr inv ord order req id ref tx txn doc inc msg job item sku cust a";
/// With a digit after it, one of these is a machine or an account, where `address2` is a field.
pub const NUMBERED: &str = "node pod host server worker thread user app web instance replica broker shard site";

/// They hold a sentence together, so a payload that has one as a value is a coincidence.
pub const GRAMMAR: &str = "a an the is are was were be been not no non of for in on at to by with from and or as it \
    its this that has have had does do did can cannot must may should will if than but all any error errors http json \
    xml sql api url id valid invalid required missing found failed exists exist null true false";
/// Of those, the ones that errors have in capitals too.
pub const ACRONYMS: &str = "a is not null and or error http json xml sql api url id invalid failed";
/// As [`GRAMMAR`], unless it is in capitals or quoted.
pub const PROSE: &str = "unknown none empty blank new open closed locked active inactive blocked expired duplicate \
    allowed denied rejected refused bad request server client internal service message status type value field name \
    number date time line code key data input string text update create delete insert add change save read write \
    validation failure exception warning already other another default period quantity price amount work purchase";

/// Error codes that are known by their shape: those of Maximo and other IBM products, Oracle, Db2, Microsoft, PostgREST
/// and XML Schema.
pub static CODE: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = [
        "[A-Z]{4,5}[0-9]{4}[EWI]",
        "(?:ORA|PLS|TNS)-[0-9]{4,5}",
        "SQL[0-9]{4,5}[NWC]",
        "(?:AADSTS|PGRST)[0-9]{3,7}",
        "0x8[0-9A-Fa-f]{7}",
        r"cvc-[a-zA-Z-]+(?:\.[0-9a-z]{1,2})*",
        r"HTTP(?: Error| Status)? [1-5][0-9]{2}(?:\.[0-9]{1,2})?",
    ];
    Regex::new(&format!(r"(?-u:\b)(?:{})(?-u:\b)", shapes.join("|"))).expect("the pattern is valid")
});

/// A decimal, a date, a version or an address.
pub static DOTTED_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u:\b)[0-9]+(?:[./,][0-9]+)+(?-u:\b)").expect("the pattern is valid"));

/// Times and addresses, whose words vary as their digits do.
pub static TIME_OR_ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let month = "(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?|\
                 Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)";
    let day = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?";
    let clock = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?(?: ?[AaPp][Mm])?(?:Z| ?[+-][0-9]{2}:?[0-9]{2}| (?:UTC|GMT|[A-Z]{1,2}[SDE]T))?";
    let shapes = [
        format!("{day}(?:[0-9]{{1,2}}(?:st|nd|rd|th)? )?{month}\\.? [0-9]{{1,4}}(?:st|nd|rd|th)?(?:, [0-9]{{4}})?"),
        format!("(?i:{month})-[0-9]{{2,4}}"),
        format!("(?:[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}[T ])?{clock}"),
        "[A-Za-z0-9._%+-]+@[A-Za-z0-9-]+(?:\\.[A-Za-z0-9-]+)+".into(),
        "[0-9a-fA-F]{1,4}(?::[0-9a-fA-F]{0,4}){3,7}".into(),
    ];
    let query = r#"\?[A-Za-z_$][A-Za-z0-9_.-]*=[^ "'<>]*"#;
    Regex::new(&format!(r"(?-u:\b)(?:{})(?-u:\b)|{query}", shapes.join("|"))).expect("the pattern is valid")
});

pub fn has_digit(word: &str) -> bool {
    word.chars().any(char::is_numeric)
}

pub fn is_capitals(word: &str) -> bool {
    word.chars().any(char::is_uppercase) && !word.chars().any(char::is_lowercase)
}

/// Hexadecimal, or letters whose case changes as no name's does.
pub fn is_random(word: &str) -> bool {
    let is_hex = word.len() >= 8 && word.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    let humps = word.as_bytes().windows(2).filter(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    let letters = word.rsplit(['_', '-']).next().unwrap_or(word).len();
    is_hex
        || (letters >= 8
            && humps.count() * 4 >= letters
            && letters - word.matches(['a', 'e', 'i', 'o', 'u']).count().min(letters) > letters * 3 / 4)
}

/// The letters of a word such as `E1001`, `VAL-102` or `ERR_AUTH_17`, which may be a code.
pub fn code_prefix(word: &str) -> Option<&str> {
    let (prefix, rest) = word.split_at(word.find(|c: char| c.is_ascii_digit())?);
    let digits = rest.strip_suffix(|c: char| c.is_ascii_uppercase()).unwrap_or(rest);
    let fits = is_capitals(prefix) && (2..=6).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_digit());
    fits.then(|| prefix.trim_end_matches(['-', '_'])).filter(|prefix| !is_among(ID_PREFIXES, prefix))
}
