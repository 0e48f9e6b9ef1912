//! `tls` and `proxy`, for whatever Siding calls over HTTP.

use secrecy::SecretString;
use url::Url;

use super::{
    credentials,
    reader::{keys, kinds::*},
    tls::{Tls, tls},
};

keys! {
    pub struct Keys {
        /// The certificates to trust, and one to show.
        tls: Tls = tls(),
        /// The URL of an HTTP proxy. The environment's proxy variables are ignored.
        proxy: Option<Url> = text(credentials::http_url).hidden(),
    }
}

impl Keys<'_> {
    pub fn to(self, url: Option<&Url>) -> (Tls, Option<SecretString>) {
        self.tls.refuse_if_unencrypted(url.is_some_and(|url| url.scheme() == "http"), "start the `url` with https://");
        (self.tls.value, self.proxy.value.map(|url| url.as_str().into()))
    }
}
