//! What tells a message from every other, so that it is known when it comes again.

use openssl::sha::Sha256;
use serde::{Deserialize, Serialize};

/// Marks are stored, so how one is made must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mark(u64, u64);

impl Mark {
    pub fn of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut digest = Sha256::new();
        for part in parts {
            digest.update(&(part.as_ref().len() as u64).to_be_bytes());
            digest.update(part.as_ref());
        }
        Self::from_bytes(digest.finish().as_chunks().0[0])
    }

    /// That of a place within what this one marks.
    pub fn at(self, place: u64) -> Self {
        Self(self.0, self.1.wrapping_add(place))
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        let number = u128::from_be_bytes(bytes);
        Self((number >> 64) as u64, number as u64)
    }

    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.0) << 64 | u128::from(self.1)).to_be_bytes()
    }
}
