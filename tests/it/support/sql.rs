//! Reaching into a store behind Siding's back, and another system's database of any kind.

use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection, Row, SqliteConnection};

use super::{Database, Scenario, block_on, unique};

/// Runs statements on a `sqlite://`, `postgres://` or `mysql://` database. Gives the first column, which must be text.
pub fn sql(url: &str, statements: &str) -> Vec<String> {
    let statements = sqlx::raw_sql(AssertSqlSafe(statements));
    macro_rules! with {
        ($connection:ty) => {
            block_on(async {
                let mut connection = <$connection>::connect(url).await.unwrap();
                let rows = statements.fetch_all(&mut connection).await.unwrap();
                connection.close().await.unwrap();
                rows.iter().map(|row| row.get(0)).collect()
            })
        };
    }
    match url.split(':').next() {
        Some("sqlite") => with!(SqliteConnection),
        Some("mysql") => with!(MySqlConnection),
        _ => with!(PgConnection),
    }
}

/// A fresh database, removed on drop.
pub struct OtherDatabase {
    pub url: String,
    _postgres: Option<Database>,
}

impl OtherDatabase {
    /// `kind` is `"postgres"`, `"mariadb"` or `"sqlite"`.
    pub fn new(scenario: &Scenario, kind: &str) -> Self {
        let postgres = (kind == "postgres").then(|| scenario.services.database());
        let url = match &postgres {
            Some(database) => database.url.clone(),
            None if kind == "sqlite" => format!("sqlite://{}", scenario.file(&unique("other"), "")),
            None => {
                let exports = scenario.services.script(&["start", kind], b"").succeeds().stdout;
                let (server, name) = (exports.trim().split_once('=').unwrap().1, unique("siding"));
                sql(server, &format!("CREATE DATABASE {name}"));
                format!("{server}/{name}")
            }
        };
        Self { url, _postgres: postgres }
    }

    pub fn run(&self, statements: &str) -> Vec<String> {
        sql(&self.url, statements)
    }

    /// `rows` is what follows FROM.
    pub fn count(&self, rows: &str) -> usize {
        self.run(&format!("SELECT concat(count(*), '') FROM {rows}"))[0].parse().unwrap()
    }
}

impl Drop for OtherDatabase {
    fn drop(&mut self) {
        if self.url.starts_with("mysql:") && !std::thread::panicking() {
            self.run(&format!("DROP DATABASE {}", self.url.rsplit('/').next().unwrap()));
        }
    }
}

/// Makes a test of `$test("postgres")`, and so on for each kind of [`OtherDatabase`].
macro_rules! on_each_database {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn postgres() {
                super::$test("postgres");
            }

            #[test]
            fn mariadb() {
                super::$test("mariadb");
            }

            #[test]
            fn sqlite() {
                super::$test("sqlite");
            }
        }
    )*};
}
pub(crate) use on_each_database;
