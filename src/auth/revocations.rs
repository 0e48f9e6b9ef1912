//! Sign-ins that have ended, until the database has heard of it. This node refuses them from the first moment, so a
//! database that is away delays nothing here, and keeps none alive once it is back.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;

use super::grounds::admitted;
use crate::{
    config::{Part, Settings},
    store::{self, Store},
};

/// Anyone can post a cookie to the sign-out route.
const SIGN_OUT_LIMIT: usize = 10_000;

#[derive(Default)]
pub(super) struct Revocations {
    /// The digests of their cookies.
    signed_out: Mutex<BTreeSet<String>>,
    /// Each has been in force, and so has ended the sign-ins that it does not admit.
    configurations: Mutex<Vec<Arc<Settings>>>,
    saving: tokio::sync::Mutex<()>,
}

impl Revocations {
    /// False if too many are waiting for the database.
    pub fn add_sign_out(&self, digest: &str) -> bool {
        let mut signed_out = self.signed_out.lock();
        let has_room = signed_out.len() < SIGN_OUT_LIMIT;
        signed_out.extend(has_room.then(|| digest.to_owned()));
        has_room
    }

    pub fn add_configuration(&self, settings: Arc<Settings>) {
        let mut configurations = self.configurations.lock();
        configurations.retain(|other| other.fingerprint(Part::Auth) != settings.fingerprint(Part::Auth));
        configurations.push(settings);
    }

    pub fn has_sign_out(&self, digest: &str) -> bool {
        self.signed_out.lock().contains(digest)
    }

    pub fn admit(&self, name: &str, grounds: &str) -> bool {
        self.configurations.lock().iter().all(|settings| admitted(settings, name, grounds).is_some())
    }

    /// Each is forgotten only once the database has it.
    pub async fn save(&self, store: &Store) -> store::Result<()> {
        self.save_configurations(store).await?;
        let signed_out = self.signed_out.lock().clone();
        for digest in signed_out {
            store.close_session(&digest).await?;
            self.signed_out.lock().remove(&digest);
        }
        Ok(())
    }

    /// After this, no earlier configuration can end a new sign-in.
    pub async fn save_configurations(&self, store: &Store) -> store::Result<()> {
        let _alone = self.saving.lock().await;
        let configurations = self.configurations.lock().clone();
        if !configurations.is_empty() {
            let ends =
                |name: &str, grounds: &str| configurations.iter().any(|it| admitted(it, name, grounds).is_none());
            store.close_sessions_where(ends).await?;
            self.configurations.lock().retain(|waiting| !configurations.iter().any(|it| Arc::ptr_eq(it, waiting)));
        }
        Ok(())
    }
}
