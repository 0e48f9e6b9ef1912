//! Checks an ID token: its signature against the provider's keys, then whom it is from and for, and its time.

use anyhow::{Context as _, Result, bail, ensure};
use base64::{Engine as _, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use openssl::{
    bn::BigNum,
    ec::{EcGroup, EcKey},
    ecdsa::EcdsaSig,
    hash::{MessageDigest, hash},
    nid::Nid,
    pkey::PKey,
    rsa::{Padding, Rsa},
    sign::Verifier,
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
pub(super) fn verify(token: &str, keys: &Value, expected: &Expected) -> Result<Value> {
    let [header, claims, signature] = token.split('.').collect::<Vec<_>>()[..] else {
        bail!("the ID token is not a signed JWT; turn its encryption off")
    };
    let signed = &token.as_bytes()[..header.len() + 1 + claims.len()];
    let json = |part| anyhow::Ok(serde_json::from_slice::<Value>(&BASE64.decode(part)?)?);
    let (header, claims, signature) = (json(header)?, json(claims)?, BASE64.decode(signature)?);

    let algorithm = header["alg"].as_str().unwrap_or_default();
    let (family, digest, curve) = match algorithm.split_at_checked(2) {
        Some((family @ ("RS" | "PS" | "ES"), "256")) => (family, MessageDigest::sha256(), Nid::X9_62_PRIME256V1),
        Some((family @ ("RS" | "PS" | "ES"), "384")) => (family, MessageDigest::sha384(), Nid::SECP384R1),
        Some((family @ ("RS" | "PS" | "ES"), "512")) => (family, MessageDigest::sha512(), Nid::SECP521R1),
        _ => bail!("the ID token is signed with {algorithm:?}; have the provider use RS256, PS256 or ES256"),
    };
    let made_it = |key: &Value| match family {
        "ES" => elliptic(key, curve, digest, signed, &signature),
        _ => rsa(key, family == "PS", digest, signed, &signature),
    };
    let mut keys = keys["keys"].as_array().into_iter().flatten().filter(|key| {
        (header["kid"].is_null() || key["kid"] == header["kid"]) && (key["use"].is_null() || key["use"] == "sig")
    });
    ensure!(keys.any(|key| made_it(key).unwrap_or(false)), "none of the provider's keys signed the ID token");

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

fn number(key: &Value, name: &str) -> Result<BigNum> {
    Ok(BigNum::from_slice(&BASE64.decode(key[name].as_str().context("a key of another type")?)?)?)
}

fn rsa(key: &Value, pss: bool, digest: MessageDigest, signed: &[u8], signature: &[u8]) -> Result<bool> {
    let key = PKey::from_rsa(Rsa::from_public_components(number(key, "n")?, number(key, "e")?)?)?;
    let mut verifier = Verifier::new(digest, &key)?;
    verifier.set_rsa_padding(if pss { Padding::PKCS1_PSS } else { Padding::PKCS1 })?;
    Ok(key.bits() >= 2048 && verifier.verify_oneshot(signature, signed)?)
}

fn elliptic(key: &Value, curve: Nid, digest: MessageDigest, signed: &[u8], signature: &[u8]) -> Result<bool> {
    let (group, x, y) = (EcGroup::from_curve_name(curve)?, number(key, "x")?, number(key, "y")?);
    let key = EcKey::from_public_key_affine_coordinates(&group, &x, &y)?;
    let (r, s) = signature.split_at(signature.len() / 2);
    let signature = EcdsaSig::from_private_components(BigNum::from_slice(r)?, BigNum::from_slice(s)?)?;
    Ok(signature.verify(&hash(digest, signed)?, &key)?)
}

#[cfg(test)]
mod tests {
    use openssl::{
        bn::BigNumContext,
        pkey::Private,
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
        (sign, json!({"keys": [{"x": BASE64.encode(x.to_vec()), "y": BASE64.encode(y.to_vec())}]}))
    }

    #[test]
    fn a_token_needs_the_signature_of_one_of_the_providers_keys() {
        let ((sign, keys), (other, _)) = (elliptic_key(), elliptic_key());
        assert_eq!(verify(&token("ES256", &claims(), &sign), &keys, &EXPECTED).unwrap(), claims());
        let unsigned = token("none", &claims(), |_| Vec::new());
        for refused in [token("ES256", &claims(), other), token("HS256", &claims(), &sign), unsigned, "é.é".into()] {
            assert!(verify(&refused, &keys, &EXPECTED).is_err(), "{refused}");
        }
    }

    #[test]
    fn both_rsa_paddings_are_read_and_not_mixed_up() {
        let rsa = Rsa::generate(2048).unwrap();
        let keys = json!({"keys": [{"n": BASE64.encode(rsa.n().to_vec()), "e": BASE64.encode(rsa.e().to_vec())}]});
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
            assert_eq!(verify(&signed, &keys, &EXPECTED).is_ok(), pss == (algorithm == "PS256"), "{algorithm} {pss}");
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
