//! Keeps configured secrets out of text that comes back from elsewhere, such as a reply that echoes a token.

use secrecy::{ExposeSecret, SecretString};

/// A shorter value would be found in innocent text, and blotting it out there would give it away.
const SHORTEST: usize = 6;

#[derive(Clone, Debug, Default)]
pub struct Secrets(Vec<SecretString>);

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST && self.0.iter().all(|known| known.expose_secret() != secret) {
            // The longest first, so that a secret within another does not leave the rest showing.
            let place = self.0.partition_point(|known| known.expose_secret().len() >= secret.len());
            self.0.insert(place, secret.into());
        }
    }

    pub fn add_all(&mut self, others: &Self) {
        others.0.iter().for_each(|secret| self.add(secret.expose_secret()));
    }

    pub fn redact(&self, text: String) -> String {
        self.0
            .iter()
            .map(ExposeSecret::expose_secret)
            .fold(text, |text, secret| if text.contains(secret) { text.replace(secret, "[secret]") } else { text })
    }
}
