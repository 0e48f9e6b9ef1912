//! `tls = { ca, cert, key }`, the same wherever TLS is spoken. The files are opened here, so a wrong one has a line.

use std::path::PathBuf;

use encoding_rs::{Encoding, UTF_8};
use openssl::{
    pkey::{PKey, Private},
    x509::X509,
};

use super::reader::{Field, Kind, Shape, Value, keys, kinds::*};

/// PEM files. Without `ca`, the system's roots are trusted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    pub ca: Option<PathBuf>,
    pub identity: Option<TlsIdentity>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsIdentity {
    pub cert: PathBuf,
    pub key: PathBuf,
}

keys! {
    pub struct Keys {
        /// A PEM file of the certificates to trust, in place of the system's.
        ca: Option<(PathBuf, X509)> = text(|value| pem(value, certificate)),
        /// A PEM file with a certificate, then its chain.
        cert: Option<(PathBuf, X509)> = text(|value| pem(value, certificate)),
        /// A PEM file with its private key.
        key: Option<(PathBuf, PKey<Private>)> = text(|value| pem(value, private_key)).hidden(),
    }
}

pub fn tls() -> Kind<Tls> {
    Kind::new(Shape::Table(Keys::declarations), read)
}

impl Field<'_, Tls> {
    pub fn refuse_if_unencrypted(&self, is_unencrypted: bool, hint: &str) {
        if is_unencrypted && self.is_set() {
            self.reject_key("is set, but the connection is not encrypted", hint);
        }
    }
}

pub fn read(value: &Value) -> Tls {
    value.table(|table| {
        let Keys { ca, cert, key } = Keys::of(table);
        if cert.is_set() != key.is_set() {
            value.reject_key("has only one of `cert` and `key`", "a certificate needs its private key; give both");
        }
        let identity = cert.value.zip(key.value).map(|((cert, public), (path, private))| {
            if !public.public_key().is_ok_and(|public| public.public_eq(&private)) {
                key.at.reject("is not the key of `cert`", "the key must belong to the first certificate in that file");
            }
            TlsIdentity { cert, key: path }
        });
        Tls { ca: ca.value.map(|(path, _)| path), identity }
    })
}

fn pem<T>(value: &Value, parse: fn(&[u8]) -> Result<T, &'static str>) -> Option<(PathBuf, T)> {
    if value.text()?.contains("-----BEGIN") {
        value.reject("holds PEM text", "give the path of the file instead");
        return None;
    }
    let (path, bytes) = value.secret_file()?;
    // OpenSSL and librdkafka read the file themselves, so it cannot be converted for them.
    if Encoding::for_bom(&bytes).is_some_and(|(encoding, _)| encoding != UTF_8)
        || bytes.starts_with(b"-----BEGIN") && bytes.contains(&b'\r') && !bytes.contains(&b'\n')
    {
        value.reject("names a file in UTF-16, or with CR line endings", "save it as UTF-8, with LF or CRLF");
        return None;
    }
    let content = parse(&bytes).map_err(|hint| value.reject("names the wrong kind of file", hint)).ok()?;
    Some((path, content))
}

fn certificate(bytes: &[u8]) -> Result<X509, &'static str> {
    let first = X509::stack_from_pem(bytes).ok().and_then(|chain| chain.into_iter().next());
    first.ok_or("it must hold PEM certificates; convert a DER, PKCS#12 or JKS file with openssl or keytool")
}

fn private_key(bytes: &[u8]) -> Result<PKey<Private>, &'static str> {
    // Without a callback, OpenSSL would ask for a passphrase on the terminal.
    PKey::private_key_from_pem_callback(bytes, |_| Ok(0))
        .map_err(|_| "it must hold a PEM private key without a passphrase; `openssl pkey` writes one")
}
