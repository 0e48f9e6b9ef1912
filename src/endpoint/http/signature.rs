//! Signs a request as the Standard Webhooks specification says.

use base64::{Engine, prelude::BASE64_STANDARD};
use openssl::{
    error::ErrorStack,
    hash::MessageDigest,
    pkey::{PKey, Private},
};
use reqwest::header::HeaderMap;
use secrecy::{ExposeSecret, SecretSlice};

/// Several keys sign side by side while a receiver moves from one to the next.
pub struct Signer(Vec<PKey<Private>>);

impl Signer {
    pub fn new(keys: &[SecretSlice<u8>]) -> Result<Self, ErrorStack> {
        keys.iter().map(|key| PKey::hmac(key.expose_secret())).collect::<Result<_, _>>().map(Self)
    }

    pub fn sign(&self, headers: &mut HeaderMap, id: &str, seconds: i64, body: &[u8]) -> anyhow::Result<()> {
        // A full stop separates the signed parts, so the specification bars it from an id.
        let id = id.replace('.', "_");
        let mut signatures = Vec::new();
        for key in &self.0 {
            let mut signer = openssl::sign::Signer::new(MessageDigest::sha256(), key)?;
            signer.update(format!("{id}.{seconds}.").as_bytes())?;
            signer.update(body)?;
            signatures.push(format!("v1,{}", BASE64_STANDARD.encode(signer.sign_to_vec()?)));
        }
        headers.insert("webhook-id", id.try_into()?);
        headers.insert("webhook-timestamp", seconds.into());
        headers.insert("webhook-signature", signatures.join(" ").try_into()?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_specifications_test_vector_holds_beside_a_second_key() {
        let published = BASE64_STANDARD.decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let (signer, mut headers) = (Signer::new(&[published.into(), vec![7; 24].into()]).unwrap(), HeaderMap::new());
        signer.sign(&mut headers, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, br#"{"test": 2432232314}"#).unwrap();
        let (first, second) = headers["webhook-signature"].to_str().unwrap().split_once(' ').unwrap();
        assert_eq!(first, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
        assert!(second.starts_with("v1,") && second != first);
    }
}
