//! A stand-in for IBM Maximo Manage, written to its documented behaviour and never compared with a real one.
//!
//! ```text
//! let maximo = Maximo::behind(&scenario);   // the end point `maximo`, for enterprise services
//! maximo.refuse("BEDFORD", "BMXAA4153E", "BEDFORD is not a valid site.");
//! assert_eq!(maximo.await_applied(1)[0].destination, "SAP/MXASSETInterface");
//! ```

use std::{collections::HashSet, sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{PATIENCE, Reply, Request, Scenario, within};

/// A message that Maximo committed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applied {
    /// `SYSTEM/SERVICE` for an enterprise service, else the object structure.
    pub destination: String,
    pub body: String,
    /// False if an update would have deleted the children that it omits.
    pub merged: bool,
}

#[derive(Clone)]
struct Refusal {
    status: u16,
    code: String,
    message: String,
}

impl Refusal {
    fn new(status: u16, code: &str, text: &str) -> Self {
        Self { status, code: code.into(), message: format!("{code} - {text}") }
    }

    fn json(&self) -> Value {
        json!({ "Error": { "reasonCode": self.code, "message": self.message, "statusCode": self.status.to_string() } })
    }

    fn reply(&self) -> Reply {
        Reply::status(self.status).header("content-type", "application/json").body(self.json().to_string())
    }
}

#[derive(Default)]
struct State {
    applied: Vec<Applied>,
    transactions: HashSet<String>,
    rules: Vec<(String, Refusal)>,
    locked_out: bool,
    replies_to_lose: usize,
    /// The cookie of each session that is still valid.
    sessions: HashSet<String>,
    logins: usize,
    uses_ldap: bool,
    slow: Option<(String, Duration)>,
}

pub struct Maximo(Arc<Mutex<State>>);

impl Maximo {
    pub const API_KEY: &str = "double-api-key-0123";
    pub const USERNAME: &str = "mxintadm";
    pub const PASSWORD: &str = "double-password";

    /// Takes over the scenario's target, so that the promise checkers see its requests.
    pub fn behind(scenario: &Scenario) -> Self {
        let (url, key) = (scenario.target.url(), Self::API_KEY);
        scenario.configure(&format!("endpoints.maximo = {{ type = 'maximo', url = '{url}', api_key = '{key}' }}"));
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        scenario.target.answer(move |request| shared.lock().answer(request));
        Self(state)
    }

    /// A business rule: a message that holds `text` gets this error.
    pub fn refuse(&self, text: &str, code: &str, message: &str) {
        self.refuse_with(400, text, code, message);
    }

    /// The status is the REST API's. An enterprise service answers 500 to every error.
    pub fn refuse_with(&self, status: u16, text: &str, code: &str, message: &str) {
        self.0.lock().rules.push((text.into(), Refusal::new(status, code, message)));
    }

    /// While locked out, the REST API answers 400 and an enterprise service redirects to a login page.
    pub fn lock_out(&self, locked_out: bool) {
        self.0.lock().locked_out = locked_out;
    }

    pub fn refuse_nothing(&self) {
        self.0.lock().rules.clear();
    }

    /// From now on a user name is taken only as Basic authentication, and not as `maxauth`.
    pub fn use_ldap(&self) {
        self.0.lock().uses_ldap = true;
    }

    /// The requests that came with a user name and no valid session.
    pub fn logins(&self) -> usize {
        self.0.lock().logins
    }

    pub fn end_sessions(&self) {
        self.0.lock().sessions.clear();
    }

    /// A message that holds `text` is committed whether or not its sender waits this long for the answer.
    pub fn answer_late(&self, text: &str, delay: Duration) {
        self.0.lock().slow = Some((text.into(), delay));
    }

    /// Commits the next `count` requests, and hangs up instead of answering.
    pub fn lose_replies(&self, count: usize) {
        self.0.lock().replies_to_lose = count;
    }

    /// Waits for at least `count`.
    #[track_caller]
    pub fn await_applied(&self, count: usize) -> Vec<Applied> {
        within(PATIENCE, &format!("Maximo to commit {count} messages"), || {
            let applied = self.0.lock().applied.clone();
            if applied.len() >= count { Ok(applied) } else { Err(format!("it has {}", applied.len())) }
        })
    }
}

impl State {
    fn answer(&mut self, request: &Request) -> Reply {
        let login = BASE64_STANDARD.encode(format!("{}:{}", Maximo::USERNAME, Maximo::PASSWORD));
        let has_key = request.header("apikey") == Some(Maximo::API_KEY);
        let is_user = match self.uses_ldap {
            true => request.header("authorization") == Some(&format!("Basic {login}")),
            false => request.header("maxauth") == Some(&login),
        };
        let in_session =
            request.header("cookie").is_some_and(|all| all.split("; ").any(|it| self.sessions.contains(it)));
        let known = has_key || (is_user || in_session) && !request.path.starts_with("/maximo/api/");
        let (path, query) = request.path.split_once('?').unwrap_or((&request.path, ""));
        let mut reply = match (path.split('/').collect::<Vec<_>>().as_slice(), known && !self.locked_out) {
            _ if request.method != "POST" => Reply::status(405),
            (["", "meaweb", "es", _, _], false) => Reply::status(302).header("location", "/login"),
            (["", "meaweb", "es", system, service], true) => self.service(&format!("{system}/{service}"), request),
            (["", "maximo", "api", "os", _], false) => {
                Refusal::new(400, "BMXAA9549E", "The API key is invalid.").reply()
            }
            (["", "maximo", "oslc", "os", _], false) => Refusal::new(401, "BMXAA7901E", "You cannot log in.").reply(),
            (["", "maximo", "api" | "oslc", "os", structure], true) if query == "lean=1" => {
                self.rest(structure, request)
            }
            _ => Reply::status(404),
        };
        if known && is_user && !in_session && !self.locked_out {
            self.logins += 1;
            let cookie = format!("JSESSIONID=0000session{}:-1", self.logins);
            reply = reply.header("set-cookie", &format!("{cookie}; Path=/; HttpOnly"));
            self.sessions.insert(cookie);
        }
        if let Some((_, delay)) = self.slow.as_ref().filter(|(text, _)| request.text().contains(text)) {
            reply = reply.after(*delay);
        }
        if self.replies_to_lose == 0 {
            return reply;
        }
        self.replies_to_lose -= 1;
        Reply::hang_up()
    }

    fn service(&mut self, destination: &str, request: &Request) -> Reply {
        match self.apply(destination, request.text(), false) {
            Ok(()) => Reply::ok(),
            Err(refusal) => Reply::status(500).body(format!("Error 500: {}", refusal.message)),
        }
    }

    fn rest(&mut self, structure: &str, request: &Request) -> Reply {
        let transaction = request.header("transactionid");
        if transaction.is_some_and(|id| self.transactions.contains(id)) {
            let error = json!({ "message": "Duplicate transaction ID.", "reasonCode": null, "statusCode": "409" });
            return Reply::status(409).body(json!({ "Error": error }).to_string()).accepting(true);
        }
        let merged = request.header("patchtype") == Some("MERGE");
        let reply = match (request.header("x-method-override"), serde_json::from_slice(&request.body)) {
            (Some("SYNC"), Ok(Value::Object(_))) => match self.apply(structure, request.text(), merged) {
                Ok(()) => Reply::status(204),
                Err(refusal) => return refusal.reply(),
            },
            (Some("BULK"), Ok(Value::Array(items))) => {
                let results: Value = items.iter().map(|item| self.item(structure, item)).collect();
                Reply::ok().body(results.to_string())
            }
            _ => return Reply::status(400),
        };
        self.transactions.extend(transaction.map(String::from));
        reply
    }

    fn item(&mut self, structure: &str, item: &Value) -> Value {
        match self.apply(structure, item.to_string(), item["_action"] == "AddChange") {
            Ok(()) => json!({ "_responsemeta": { "status": "204" } }),
            Err(no) => json!({ "_responsemeta": { "status": no.status.to_string() }, "_responsedata": no.json() }),
        }
    }

    fn apply(&mut self, destination: &str, body: String, merged: bool) -> Result<(), Refusal> {
        if let Some((_, refusal)) = self.rules.iter().find(|(text, _)| body.contains(text)) {
            return Err(refusal.clone());
        }
        self.applied.push(Applied { destination: destination.into(), body, merged });
        Ok(())
    }
}
