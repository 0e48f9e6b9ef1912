//! What Siding knows of Maximo's message codes.

use crate::model::RuleOutcome;

pub struct MaximoRule {
    pub name: &'static str,
    pub code: &'static str,
    pub outcome: RuleOutcome,
    /// A queue that gives fewer tries gives this many.
    pub least_tries: Option<u32>,
    /// The session's cookie must not be used again.
    pub refuses_login: bool,
    pub advice: &'static str,
}

pub const LOGIN_ADVICE: &str = "check the end point's url, and its api_key or username and password";

const fn outage(name: &'static str, code: &'static str, advice: &'static str) -> MaximoRule {
    MaximoRule { name, code, outcome: RuleOutcome::Unavailable, least_tries: None, refuses_login: false, advice }
}

const fn login(name: &'static str, code: &'static str) -> MaximoRule {
    MaximoRule { refuses_login: true, ..outage(name, code, LOGIN_ADVICE) }
}

pub const MAXIMO_RULES: &[MaximoRule] = &[
    login("maximo-api-key", "BMXAA9549E"),
    login("maximo-login", "BMXAA7901E"),
    login("maximo-password", "BMXAA0021E"),
    outage("maximo-no-access", "BMXAA9301E", "give the end point's user the right to the object structure"),
    outage("maximo-no-database", "BMXAA6395E", "Maximo cannot reach its database"),
    MaximoRule {
        name: "maximo-record-updated",
        code: "BMXAA8229W",
        outcome: RuleOutcome::Retry,
        least_tries: Some(20),
        refuses_login: false,
        advice: "Someone else saved the record at the same moment. This passes by itself.",
    },
];
