//! Passwords, as Argon2 hashes in the PHC format.

use argon2::{Argon2, PasswordHash, PasswordHasher as _, PasswordVerifier as _};

/// In bytes.
pub const PASSWORD_LIMIT: usize = 1024;

/// Argon2id with 19 MiB and two passes.
pub fn hash_password(password: &str) -> anyhow::Result<String> {
    let mut salt = [0; 16];
    openssl::rand::rand_bytes(&mut salt)?;
    let hash = Argon2::default().hash_password_with_salt(password.as_bytes(), &salt);
    Ok(hash.map_err(|error| anyhow::anyhow!("cannot hash the password: {error}"))?.to_string())
}

pub(super) fn matches(hash: &str, password: &str) -> bool {
    PasswordHash::new(hash).is_ok_and(|hash| Argon2::default().verify_password(password.as_bytes(), &hash).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_is_salted_and_fits_only_its_password() {
        let hash = hash_password("pässword ").unwrap();
        assert!(hash.starts_with("$argon2id$") && matches(&hash, "pässword "));
        assert!(!matches(&hash, "pässword") && !matches("", ""));
        assert_ne!(hash, hash_password("pässword ").unwrap());
    }
}
