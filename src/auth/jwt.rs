//! Checks an ID token: its signature against the provider's keys, then whom it is from and for, and its time.

use anyhow::{Context as _, Result, bail, ensure};
use josekit::{
    JoseError,
    jwk::Jwk,
    jws::{self, JwsVerifier},
};
use serde_json::Value;

use crate::model::Timestamp;

/// How far the provider's clock may be from ours, in seconds.
const SKEW: f64 = 60.0;

pub(super) struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: &'a str,
    pub now: Timestamp,
}

/// Its claims. `keys` is the provider's JWK set.
fn signed_claims(token: &str, keys: &Value) -> Result<Value> {
    ensure!(token.split('.').count() == 3, "the ID token is not a signed JWT; turn its encryption off");
    let header = josekit::jwt::decode_header(token).context("the ID token cannot be read")?;
    let claim = |name| header.claim(name).and_then(Value::as_str);
    let verifier = verifier_for(claim("alg").unwrap_or_default())?;
    let mut keys =
        keys["keys"].as_array().into_iter().flatten().filter(|key| {
            claim("kid").is_none_or(|id| key["kid"] == id) && (key["use"].is_null() || key["use"] == "sig")
        });
    let signed = keys.find_map(|key| jws::deserialize_compact(token, &*verifier(&public_key(key)?).ok()?).ok());
    let (claims, _) = signed.context("none of the provider's keys signed the ID token")?;
    Ok(serde_json::from_slice(&claims)?)
}

/// The claims of the access token that came with an ID token, if it is a JWT about the same person from the same issuer.
pub(super) fn of_access_token(token: &str, keys: &Value, id_claims: &Value) -> Option<Value> {
    signed_claims(token, keys).ok().filter(|claims| ["iss", "sub"].iter().all(|name| claims[name] == id_claims[name]))
}

pub(super) fn verify(token: &str, keys: &Value, expected: &Expected) -> Result<Value> {
    let claims = signed_claims(token, keys)?;
    let (now, audience) = (expected.now.0 as f64 / 1000.0, &claims["aud"]);
    let is_ours = |party: &Value| party == expected.client_id;
    let for_us = audience.as_array().map_or(is_ours(audience), |parties| parties.iter().any(is_ours));
    ensure!(claims["iss"] == expected.issuer, "the ID token is from another issuer");
    ensure!(for_us && (claims["azp"].is_null() || is_ours(&claims["azp"])), "the ID token is for another client");
    ensure!(claims["nonce"] == expected.nonce, "the ID token belongs to another sign-in");
    ensure!(claims["sub"].as_str().is_some_and(|subject| !subject.is_empty()), "the ID token names no one");
    let has_begun = claims["nbf"].as_f64().is_none_or(|start| start <= now + SKEW);
    let has_ended = claims["exp"].as_f64().is_none_or(|end| end <= now - SKEW);
    ensure!(has_begun && !has_ended, "the ID token is not valid at this time; compare the two machines' clocks");
    Ok(claims)
}

type MakeVerifier = fn(&Jwk) -> Result<Box<dyn JwsVerifier>, JoseError>;

/// Only algorithms with a public key, so that no token can choose `none` or have a key taken for a shared secret.
fn verifier_for(algorithm: &str) -> Result<MakeVerifier> {
    macro_rules! among {
        ($($name:ident),*) => {
            match algorithm {
                $(stringify!($name) => Ok(|key| Ok(Box::new(jws::$name.verifier_from_jwk(key)?))),)*
                _ => bail!("the ID token is signed with {algorithm:?}; have the provider use RS256, PS256 or ES256"),
            }
        };
    }
    among!(RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, ES512)
}

/// Without the key's other members. The library would refuse a key for a padded thumbprint, or for having an id when
/// the token names none.
fn public_key(key: &Value) -> Option<Jwk> {
    let members = ["kty", "n", "e", "crv", "x", "y"].into_iter();
    let members = members.filter_map(|name| Some((name.to_owned(), key.get(name)?.clone())));
    Jwk::from_map(members.collect::<serde_json::Map<_, _>>()).ok()
}

#[cfg(test)]
mod tests {
    use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
    use openssl::{
        bn::{BigNum, BigNumContext},
        ec::{EcGroup, EcKey},
        ecdsa::EcdsaSig,
        hash::MessageDigest,
        nid::Nid,
        pkey::{PKey, Private},
        rsa::{Padding, Rsa},
        sign::{RsaPssSaltlen, Signer},
    };
    use serde_json::json;

    use super::*;

    const EXPECTED: Expected =
        Expected { issuer: "https://id.example", client_id: "siding", nonce: "n", now: Timestamp(1_000_000) };

    fn claims() -> Value {
        json!({"iss": "https://id.example", "aud": ["siding"], "nonce": "n", "sub": "7", "exp": 1100})
    }

    fn token(algorithm: &str, claims: &Value, sign: impl Fn(&[u8]) -> Vec<u8>) -> String {
        let signed = [&json!({"alg": algorithm}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
        format!("{signed}.{}", BASE64.encode(sign(signed.as_bytes())))
    }

    fn elliptic_key() -> (impl Fn(&[u8]) -> Vec<u8>, Value) {
        let key: EcKey<Private> = EcKey::generate(&EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap()).unwrap();
        let (mut x, mut y) = (BigNum::new().unwrap(), BigNum::new().unwrap());
        key.public_key().affine_coordinates(key.group(), &mut x, &mut y, &mut BigNumContext::new().unwrap()).unwrap();
        let sign = move |text: &[u8]| {
            let signature = EcdsaSig::sign(&openssl::sha::sha256(text), &key).unwrap();
            [signature.r(), signature.s()].map(|half| half.to_vec_padded(32).unwrap()).concat()
        };
        let [x, y] = [x, y].map(|coordinate| BASE64.encode(coordinate.to_vec_padded(32).unwrap()));
        (sign, json!({"keys": [{"kty": "EC", "crv": "P-256", "x": x, "y": y, "kid": "1", "x5t": "AA=="}]}))
    }

    #[test]
    fn a_token_needs_the_signature_of_one_of_the_providers_keys() {
        let ((sign, keys), (other, _)) = (elliptic_key(), elliptic_key());
        assert_eq!(verify(&token("ES256", &claims(), &sign), &keys, &EXPECTED).unwrap(), claims());
        let unsigned = token("none", &claims(), |_| Vec::new());
        let [zeros, short] = [64, 1].map(|length| token("ES256", &claims(), |_| vec![0; length]));
        let (foreign, shared) = (token("ES256", &claims(), other), token("HS256", &claims(), &sign));
        for refused in [foreign, shared, unsigned, zeros, short, "é.é".into(), "..".into(), "e30.é.".into()] {
            assert!(verify(&refused, &keys, &EXPECTED).is_err(), "{refused}");
        }
    }

    #[test]
    fn both_rsa_paddings_are_read_and_not_mixed_up() {
        let rsa = Rsa::generate(2048).unwrap();
        // A modulus may be published with a leading zero, as a signed number has.
        let moduli = [256, 257].map(|length| BASE64.encode(rsa.n().to_vec_padded(length).unwrap()));
        let sets = moduli.map(|n| json!({"keys": [{"kty": "RSA", "n": n, "e": BASE64.encode(rsa.e().to_vec())}]}));
        let key = PKey::from_rsa(rsa).unwrap();
        for (algorithm, pss) in [("RS256", false), ("PS256", true), ("RS256", true), ("PS256", false)] {
            let signed = token(algorithm, &claims(), |text| {
                let mut signer = Signer::new(MessageDigest::sha256(), &key).unwrap();
                if pss {
                    signer.set_rsa_padding(Padding::PKCS1_PSS).unwrap();
                    signer.set_rsa_pss_saltlen(RsaPssSaltlen::DIGEST_LENGTH).unwrap();
                }
                signer.sign_oneshot_to_vec(text).unwrap()
            });
            let accepted = sets.each_ref().map(|keys| verify(&signed, keys, &EXPECTED).is_ok());
            assert_eq!(accepted, [pss == (algorithm == "PS256"); 2], "{algorithm} {pss}");
        }
    }

    #[test]
    fn a_signed_token_is_refused_for_any_claim_that_is_wrong_or_missing() {
        let (sign, keys) = elliptic_key();
        let wrong = json!({"iss": "https://other.example", "aud": "other", "azp": "other", "nonce": "m", "sub": "",
            "exp": 900, "nbf": 1100});
        let missing = ["iss", "aud", "nonce", "sub", "exp"].map(|name| (name.to_owned(), Value::Null));
        for (name, value) in wrong.as_object().unwrap().clone().into_iter().chain(missing) {
            let mut claims = claims();
            claims[&name] = value;
            assert!(verify(&token("ES256", &claims, &sign), &keys, &EXPECTED).is_err(), "{claims}");
        }
    }
}
