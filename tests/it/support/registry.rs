//! A real schema registry, started when a test first asks for it, and Confluent's Python client for it.

use std::{net::SocketAddr, process::Command, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{PATIENCE, Services, block_on, repository, run, within};

pub struct Registry {
    pub address: SocketAddr,
    services: Arc<Services>,
}

impl Registry {
    pub fn start(services: &Arc<Services>) -> Self {
        let exports = services.script(&["start", "registry"], b"").succeeds().stdout;
        Self { address: exports.trim().rsplit_once('=').unwrap().1.parse().unwrap(), services: services.clone() }
    }

    /// `address` is its own, or that of a proxy to it.
    pub fn url_at(address: SocketAddr) -> String {
        format!("http://{address}/apis/ccompat/v6")
    }

    /// The status and the answer.
    pub fn call(&self, path: &str, body: Option<Value>) -> (u16, Value) {
        let client = reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap();
        let url = format!("{}{path}", Self::url_at(self.address));
        let request = body.map_or(client.get(&url), |body| client.post(&url).json(&body));
        block_on(async {
            let response = request.send().await.unwrap();
            (response.status().as_u16(), response.json().await.unwrap())
        })
    }

    /// Gives the five bytes that a value of this schema starts with.
    pub fn register(&self, subject: &str, schema: &Value, references: Value) -> Vec<u8> {
        let body = json!({ "schema": schema.to_string(), "references": references });
        // Its in-memory database fails some of the registrations that come at once.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        let answer = within(PATIENCE, "the schema to be registered", || {
            let (status, answer) = self.call(&format!("/subjects/{subject}/versions"), Some(body.clone()));
            if status == 200 { Ok(answer) } else { Err(answer.to_string()) }
        });
        [&[0][..], &(answer["id"].as_u64().unwrap() as u32).to_be_bytes()].concat()
    }

    /// Runs `registry_client.py`, which says what the arguments are.
    pub fn python(&self, topic: &str, arguments: [&str; 2], input: &str) -> super::Output {
        let mut command = Command::new(repository("scripts/registry-client"));
        command.args([self.services.kafka(), &Self::url_at(self.address), topic]).args(arguments);
        run(&mut command, input.as_bytes()).succeeds()
    }
}
