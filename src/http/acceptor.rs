//! The listener's certificate, from `service.tls`.

use openssl::pkey::PKey;
use tokio_native_tls::{TlsAcceptor, native_tls};

use crate::config::TlsIdentity;

pub fn acceptor(TlsIdentity { cert, key }: &TlsIdentity) -> anyhow::Result<TlsAcceptor> {
    let build = || {
        // The configuration takes a key in any PEM form, and the library only in PKCS #8.
        let key = PKey::private_key_from_pem(&std::fs::read(key)?)?.private_key_to_pem_pkcs8()?;
        let identity = native_tls::Identity::from_pkcs8(&std::fs::read(cert)?, &key)?;
        anyhow::Ok(
            native_tls::TlsAcceptor::builder(identity)
                .min_protocol_version(Some(native_tls::Protocol::Tlsv12))
                .build()?,
        )
    };
    Ok(build()?.into())
}
