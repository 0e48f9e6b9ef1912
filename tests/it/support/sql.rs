//! Reaching into a store behind Siding's back.

use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection};

use super::block_on;

/// Runs statements on a `sqlite://` or `postgres://` database. Gives the first column, which must be text.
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
    if url.starts_with("sqlite:") { with!(SqliteConnection) } else { with!(PgConnection) }
}
