//! The token for Amazon MSK's IAM: a URL for the action `kafka-cluster:Connect`, signed by Signature Version 4.

use std::time::Duration;

use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD};
use openssl::{error::ErrorStack, hash::MessageDigest, pkey::PKey, sha::sha256, sign::Signer};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::aws_credentials::Credentials;
use crate::model::{Timestamp, hex};

pub const LIFE: Duration = Duration::from_secs(900);
const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

fn hmac(key: Vec<u8>, text: &str) -> Result<Vec<u8>, ErrorStack> {
    let key = PKey::hmac(&key)?;
    Signer::new(MessageDigest::sha256(), &key)?.sign_oneshot_to_vec(text.as_bytes())
}

pub fn token(credentials: &Credentials, region: &str, now: Timestamp) -> Result<String, ErrorStack> {
    let (host, time) = (format!("kafka.{region}.amazonaws.com"), now.to_utc().format("%Y%m%dT%H%M%SZ").to_string());
    let scope = [&time[..8], region, "kafka-cluster", "aws4_request"];
    // In the order of their names, in which they are signed.
    let parameters = [
        ("Action", Some("kafka-cluster:Connect".to_owned())),
        ("X-Amz-Algorithm", Some(ALGORITHM.into())),
        ("X-Amz-Credential", Some(format!("{}/{}", credentials.key_id, scope.join("/")))),
        ("X-Amz-Date", Some(time.clone())),
        ("X-Amz-Expires", Some(LIFE.as_secs().to_string())),
        ("X-Amz-Security-Token", credentials.session.clone()),
        ("X-Amz-SignedHeaders", Some("host".into())),
    ];
    let pair =
        |(name, value): (&str, Option<String>)| Some(format!("{name}={}", utf8_percent_encode(&value?, RESERVED)));
    let query = Vec::from_iter(parameters.into_iter().filter_map(pair)).join("&");
    let request = format!("GET\n/\n{query}\nhost:{host}\n\nhost\n{}", hex(&sha256(b"")));
    let signed = format!("{ALGORITHM}\n{time}\n{}\n{}", scope.join("/"), hex(&sha256(request.as_bytes())));
    let key = scope.into_iter().try_fold(format!("AWS4{}", credentials.secret).into_bytes(), hmac)?;
    let (signature, version) = (hex(&hmac(key, &signed)?), env!("CARGO_PKG_VERSION"));
    let url = format!("https://{host}/?{query}&X-Amz-Signature={signature}&User-Agent=siding%2F{version}");
    Ok(BASE64_URL_SAFE_NO_PAD.encode(url))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    /// The values are what aws-msk-iam-sasl-signer-python 1.0.2 gives for the same keys and time.
    #[test]
    fn the_token_is_that_of_the_signer_from_aws() {
        let common = "https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect&X-Amz-Algorithm=AWS4-HMAC-SHA256\
            &X-Amz-Credential=AKIDEXAMPLE%2F20300131%2Feu-west-1%2Fkafka-cluster%2Faws4_request\
            &X-Amz-Date=20300131T080000Z&X-Amz-Expires=900&X-Amz-SignedHeaders=host";
        for (session, rest) in [
            (None, "X-Amz-Signature=04488bd1ef6ed62160145f53b8f70c1b3f9dddbcf8f1b3a8988d429a5477c882"),
            (
                Some("a+b/c= d~"),
                "X-Amz-Security-Token=a%2Bb%2Fc%3D%20d~\
                 &X-Amz-Signature=d130be07788348b8bd18fa554b1bf9aa3f1a7d1a1ed19a5321e7275df02b1af5",
            ),
        ] {
            let (key_id, secret) = ("AKIDEXAMPLE".into(), "not/a+real=key".into());
            let credentials = Credentials { key_id, secret, session: session.map(String::from), expires_at: None };
            let own = token(&credentials, "eu-west-1", "2030-01-31T08:00:00Z".parse().unwrap()).unwrap();
            let own = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(own).unwrap()).unwrap();
            let parts = |url: &str| {
                let pairs = url.split('&').filter_map(|pair| pair.split_once('='));
                BTreeMap::from_iter(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())))
            };
            let mut own = parts(&own);
            assert!(own.remove("User-Agent").is_some());
            assert_eq!(own, parts(&format!("{common}&{rest}")));
        }
    }
}
