//! Loads configurations from real files, with an environment of the test's own.

mod changes;
mod contract;
mod files;
mod include;
mod manual;
mod mistakes;
mod routing;
mod schema;
mod secrecy;
mod values;
mod warnings;

use std::{ffi::OsString, fs, path::PathBuf};

use tempfile::TempDir;

use super::{FileSet, Http, Problems, Settings, Target, load::load_in};

const SMALLEST: &str = r#"
[providers.kafka]
bootstrap_servers = "localhost:9092"

[queues.orders]
topic = "orders"
mode = "continuous"
endpoint = "erp"

[endpoints.erp]
type = "http"
url = "http://localhost:9000/orders"
"#;

struct Folder {
    root: TempDir,
    variables: Vec<(String, String)>,
}

impl Folder {
    fn new() -> Self {
        Self { root: TempDir::new().unwrap(), variables: Vec::new() }
    }

    fn with(mut self, variable: &str, value: &str) -> Self {
        self.variables.push((variable.into(), value.into()));
        self
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    fn load(&self, files: &[PathBuf]) -> Result<Settings, Problems> {
        load_in(files, &|name| self.variable(name), crate::expr::check, None, None)
    }

    fn reload(&self, running: &Settings, afresh: FileSet) -> Result<Settings, Problems> {
        load_in(&running.paths, &|name| self.variable(name), crate::expr::check, Some((running, afresh)), None)
    }

    fn variable(&self, name: &str) -> Option<OsString> {
        self.variables.iter().find(|(known, _)| known == name).map(|(_, value)| value.into())
    }

    /// The smallest configuration, with `changes` as a second file.
    fn change(&self, changes: &str) -> Result<Settings, Problems> {
        self.load(&[self.write("queues.toml", SMALLEST), self.write("local.toml", changes)])
    }

    #[track_caller]
    fn errors(&self, changes: &str) -> String {
        self.tidy(&self.change(changes).expect_err(changes))
    }

    fn tidy(&self, text: &dyn std::fmt::Display) -> String {
        text.to_string().replace(&format!("{}/", self.root.path().display()), "")
    }
}

#[track_caller]
fn changed(changes: &str) -> Settings {
    Folder::new().change(changes).unwrap()
}

fn erp(settings: &Settings) -> &Http {
    let Target::Http(http) = &settings.endpoints["erp"].target else { panic!("erp is an http end point") };
    http
}
