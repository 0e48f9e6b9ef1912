//! Makes a PostgreSQL session read times as psql's would.
//!
//! sqlx starts each session with a `TimeZone` and a `DateStyle` of its own, which outrank all that an administrator has
//! set and which `RESET` returns to. So what they replaced is looked up, and set again.

use sqlx::PgConnection;

/// What `ALTER ROLE` and `ALTER DATABASE` have set for this session, the one that wins first.
const OF_ROLE_AND_DATABASE: &str = "\
    SELECT setting FROM pg_db_role_setting, unnest(setconfig) AS setting \
    WHERE setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user)) \
      AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database())) \
    ORDER BY setrole = 0, setdatabase = 0";
const MAY_READ_FILES: &str = "\
    SELECT has_table_privilege('pg_file_settings', 'SELECT') \
       AND has_function_privilege('pg_show_all_file_settings()', 'EXECUTE')";
const OF_FILES: &str = "\
    SELECT name || '=' || setting FROM pg_file_settings WHERE name || setting IS NOT NULL AND error IS NULL \
    ORDER BY seqno DESC";

/// `options` are the URL's. Says what had to be assumed, if the server's own settings decide and may not be read.
pub async fn restore_time_settings(link: &mut PgConnection, options: &str) -> sqlx::Result<Option<String>> {
    let mut chosen = in_options(options);
    chosen.extend(sqlx::query_scalar::<_, String>(OF_ROLE_AND_DATABASE).fetch_all(&mut *link).await?);
    let may_read: bool = sqlx::query_scalar(MAY_READ_FILES).fetch_one(&mut *link).await?;
    let mut servers = if may_read { sqlx::query_scalar(OF_FILES).fetch_all(&mut *link).await? } else { Vec::new() };
    // Anyone may read this, and `initdb` gives the two zones one value.
    let log_zone: String = sqlx::query_scalar("SELECT current_setting('log_timezone')").fetch_one(&mut *link).await?;
    servers.push(format!("timezone={}", if may_read { "GMT" } else { &log_zone }));

    let mut assumed = Vec::new();
    for (name, stand_in) in [("timezone", log_zone.as_str()), ("datestyle", "ISO, MDY")] {
        // A `DateStyle` may give only the order of a date's parts, and then keeps the rest of the server's.
        for value in [&servers, &chosen].into_iter().filter_map(|settings| value_of(settings, name)) {
            sqlx::query("SELECT set_config($1, $2, false)").bind(name).bind(value).execute(&mut *link).await?;
        }
        if !may_read && value_of(&chosen, name).is_none() {
            assumed.push(format!("{name} = '{stand_in}'"));
        }
    }
    Ok((!assumed.is_empty()).then(|| assumed.join(" and ")))
}

fn value_of<'a>(settings: &'a [String], name: &str) -> Option<&'a str> {
    let mut pairs = settings.iter().filter_map(|setting| setting.split_once('='));
    pairs.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

/// Each `NAME=VALUE` of `-c NAME=VALUE --NAME=VALUE`, the last first. A backslash keeps a space in a value.
fn in_options(options: &str) -> Vec<String> {
    let protected = options.replace("\\ ", "\0");
    let settings =
        protected.split_whitespace().rev().map(|word| word.trim_start_matches("--").trim_start_matches("-c"));
    settings.map(|setting| setting.replace('\0', " ")).collect()
}
