//! Files as people save them, and the files that a configuration names.

use openssl::{
    asn1::Asn1Time,
    hash::MessageDigest,
    pkey::{PKey, Private},
    symm::Cipher,
    x509::X509,
};
use secrecy::ExposeSecret;

use super::{Folder, SMALLEST};

fn as_people_save(text: &str) -> [Vec<u8>; 6] {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.into(),
        text.replace('\n', "\r").into(),
        format!(" {}", text.replace('\n', " \t\n\n")).into(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ]
}

#[test]
fn marks_line_endings_and_stray_spaces_change_nothing() {
    let folder = Folder::new();
    let text = format!("{SMALLEST}[providers.kafka.properties]\nclient.id = '${{file:key}}'\n");
    let clean = folder.change("").unwrap();
    for (config, key) in as_people_save(&text).into_iter().zip(as_people_save("sécret\n")) {
        folder.write("key", key);
        let settings = folder.load(&[folder.write("queues.toml", config)]).unwrap();
        assert_eq!(format!("{:?}", settings.queues), format!("{:?}", clean.queues));
        assert_eq!(settings.providers["kafka"].properties["client.id"].expose_secret(), "sécret");
    }
}

#[test]
fn a_file_that_cannot_be_read_as_text_is_refused_with_the_cause() {
    let folder = Folder::new();
    for (content, cause) in [
        (b"a = 1\n# caf\xe9\n".to_vec(), "line 2 is not UTF-8"),
        (b"a\0=\0".to_vec(), "UTF-16 without a byte-order mark"),
        (b"\xff\xfea".to_vec(), "damaged UTF-16"),
        (vec![b' '; 2 << 20], "larger than 1MiB"),
        (Vec::new(), "has no queue"),
    ] {
        let errors = folder.load(&[folder.write("queues.toml", content)]).unwrap_err().to_string();
        assert!(errors.contains(cause) && errors.contains("queues.toml"), "{errors}");
    }
    let errors = folder.tidy(&folder.load(&[folder.root.path().join("absent.toml")]).unwrap_err());
    assert!(errors.starts_with("error: cannot read absent.toml: No such file"), "{errors}");
}

#[test]
fn a_secret_file_of_several_lines_is_refused() {
    let folder = Folder::new();
    folder.write("token", "old\nnew\n");
    assert!(folder.errors("auth.tokens.a = { token = '${file:token}', role = 'viewer' }").contains("must be one line"));
}

pub fn certificate(key: &PKey<Private>) -> Result<Vec<u8>, openssl::error::ErrorStack> {
    let mut builder = X509::builder()?;
    builder.set_pubkey(key)?;
    builder.set_not_before(&*Asn1Time::days_from_now(0)?)?;
    builder.set_not_after(&*Asn1Time::days_from_now(1)?)?;
    builder.sign(key, MessageDigest::null())?;
    builder.build().to_pem()
}

#[test]
fn tls_files_must_be_pem_and_belong_together() {
    let folder = Folder::new();
    let [key, other] = [(); 2].map(|()| PKey::generate_ed25519().unwrap());
    let cert = folder.write("cert.pem", certificate(&key).unwrap());
    folder.write("key.pem", key.private_key_to_pem_pkcs8().unwrap());
    folder.write("other.pem", other.private_key_to_pem_pkcs8().unwrap());
    folder.write("locked.pem", key.private_key_to_pem_pkcs8_passphrase(Cipher::aes_128_cbc(), b"secret").unwrap());
    let with = |files| format!("providers.kafka = {{ security_protocol = 'ssl', tls = {{ {files} }} }}");

    let settings = folder.change(&with("ca = 'cert.pem', cert = 'cert.pem', key = 'key.pem'")).unwrap();
    let tls = settings.providers["kafka"].tls.clone().unwrap();
    assert_eq!((tls.ca.unwrap(), tls.identity.unwrap().cert), (cert.clone(), cert));
    for (files, cause) in [
        ("ca = 'absent.pem'", "cannot be read"),
        ("ca = 'key.pem'", "must hold PEM certificates"),
        ("cert = 'cert.pem'", "only one of"),
        ("cert = 'cert.pem', key = 'other.pem'", "is not the key of `cert`"),
        ("cert = 'cert.pem', key = 'locked.pem'", "without a passphrase"),
    ] {
        let errors = folder.errors(&with(files));
        assert!(errors.contains(cause), "{errors}");
    }
}

#[test]
fn a_pem_file_from_windows_is_read_and_one_that_openssl_cannot_read_is_refused_with_the_cause() {
    let folder = Folder::new();
    let pem = String::from_utf8(certificate(&PKey::generate_ed25519().unwrap()).unwrap()).unwrap();
    let changes = "providers.kafka = { security_protocol = 'ssl', tls.ca = 'ca.pem' }";
    let [_, old_mac, _, little_endian, big_endian, windows] = as_people_save(&pem);
    folder.write("ca.pem", windows);
    folder.change(changes).unwrap();
    for content in [old_mac, little_endian, big_endian] {
        folder.write("ca.pem", content);
        assert!(folder.errors(changes).contains("save it as UTF-8, with LF or CRLF"));
    }
}
