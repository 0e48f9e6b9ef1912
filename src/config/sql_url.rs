//! The URL of a database that a `sql` source reads or a `sql` end point writes.

use std::{fmt, path::PathBuf};

use secrecy::{ExposeSecret as _, SecretString};
use url::Url;

use super::{
    credentials,
    database::{self, Database},
    reader::{Kind, Value, kinds::*},
};

#[derive(Clone, Debug)]
pub enum SqlUrl {
    Postgres(SecretString),
    /// MariaDB too.
    MySql(SecretString),
    Sqlite(PathBuf),
}

/// With no login and no options.
impl fmt::Display for SqlUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(f, "sqlite://{}", path.display()),
            Self::Postgres(url) | Self::MySql(url) => match Url::parse(url.expose_secret()) {
                Ok(url) => {
                    let address = &url[url::Position::BeforeHost..url::Position::AfterPath];
                    write!(f, "{}://{address}", url.scheme())
                }
                Err(_) => f.write_str("a database"),
            },
        }
    }
}

pub fn sql_url() -> Kind<Option<SqlUrl>> {
    text(read).hidden().required("\"postgres://USER:PASSWORD@HOST/DATABASE\"")
}

fn read(value: &Value) -> Option<SqlUrl> {
    let scheme = value.text()?.split(':').next().unwrap_or_default().to_ascii_lowercase();
    if !["postgres", "postgresql", "sqlite"].contains(&&*scheme) {
        return value.parse(|text| match &*scheme {
            "mysql" | "mariadb" => match credentials::url(value, text)? {
                url if url.path().len() > 1 => Ok(SqlUrl::MySql(url.as_str().into())),
                _ => Err("name the database, as in mysql://USER:PASSWORD@HOST/DATABASE".into()),
            },
            _ => Err("write sqlite://FILE, or postgres:// or mysql:// and USER:PASSWORD@HOST/DATABASE; \
                      Oracle, Db2 and SQL Server are not supported"
                .into()),
        });
    }
    match database::read(value)? {
        Database::Sqlite(path) => Some(SqlUrl::Sqlite(path)),
        Database::Postgres(mut hosts) => {
            if hosts.len() > 1 {
                value.reject("names several hosts", "it takes one; give an address that follows the primary");
            }
            hosts.pop().map(SqlUrl::Postgres)
        }
    }
}
