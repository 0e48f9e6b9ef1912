//! A real SMTP server, which takes mail only after STARTTLS and a login.

use std::process::Command;

use serde_json::Value;
use tempfile::NamedTempFile;

use super::{PATIENCE, Reaped, Services, repository, within};

pub const MAIL_PASSWORD: &str = "mail-secret-1";

pub struct MailServer {
    _process: Reaped,
    output: NamedTempFile,
    port: u16,
    ca: String,
}

impl MailServer {
    pub fn start(services: &Services) -> Self {
        let (mut command, output) = (Command::new(repository("scripts/mail-server")), NamedTempFile::new().unwrap());
        command.args([&services.tls_file("server.pem"), &services.tls_file("server.key"), MAIL_PASSWORD]);
        let mut process = Reaped(command.stdout(output.reopen().unwrap()).spawn().unwrap());
        let port = within(PATIENCE * 2, "the mail server to listen", || {
            assert!(process.0.try_wait().unwrap().is_none(), "the mail server ended as it started");
            let said = std::fs::read_to_string(&output).unwrap();
            said.strip_suffix('\n').and_then(|port| port.parse().ok()).ok_or_else(|| said.clone())
        });
        Self { _process: process, output, port, ca: services.tls_file("ca.pem") }
    }

    /// A table `[alerts.NAME]` that writes to NAME@example.com.
    pub fn recipient(&self, name: &str, password: &str) -> String {
        let Self { port, ca, .. } = self;
        format!(
            "[alerts.{name}]\ntype = 'email'\nsmtp_url = 'smtp://siding:{password}@localhost:{port}'\ntls.ca = '{ca}'\n\
             from = 'Siding <siding@example.com>'\nto = ['{name}@example.com']\n"
        )
    }

    /// Each with `to`, `headers` and `body`.
    pub fn mails(&self) -> Vec<Value> {
        let output = std::fs::read_to_string(&self.output).unwrap();
        output.lines().skip(1).filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    #[track_caller]
    pub fn await_mails(&self, count: usize) -> Vec<Value> {
        within(PATIENCE, &format!("{count} mails"), || match self.mails() {
            mails if mails.len() == count => Ok(mails),
            mails => Err(format!("there are {mails:#?}")),
        })
    }
}
