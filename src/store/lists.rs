//! Runs one statement for many rows of values. PostgreSQL gets them all in one round trip, so a commit takes the same
//! number of those however many partitions share it. SQLite has no round trips to save, and takes them in turn.

use std::fmt::Write as _;

use super::{
    connection::Connection,
    error::Result,
    row::Row,
    sql::{CLOCK, Dialect, ROWS_PER_INSERT, Rendered, Sql, Value},
};

/// A PostgreSQL insert ends with the row that crosses this.
const BYTES_PER_INSERT: usize = 8 << 20;

impl Connection {
    /// Runs statements that differ only in their values, and gives the rows of each. No two may write the same row.
    ///
    /// None is an INSERT. An UPDATE or a DELETE must have a WHERE, and no other before that one.
    pub async fn each(&mut self, statements: impl IntoIterator<Item = Sql>) -> Result<Vec<Vec<Row>>> {
        let statements: Vec<_> = statements.into_iter().collect();
        // On SQLite too, so that every test finds what only PostgreSQL would refuse.
        debug_assert!(statements.iter().all(|sql| !sql.text.starts_with("INSERT") && sql.text == statements[0].text));
        let mut answers = Vec::with_capacity(statements.len());
        if self.dialect == Dialect::Sqlite || statements.len() <= 1 {
            for statement in statements {
                answers.push(self.rows(statement).await?);
            }
            return Ok(answers);
        }
        answers.resize_with(statements.len(), Vec::new);
        let statement = joined(statements, self.known_time());
        for row in self.send(Some(statement)).await? {
            let number = usize::try_from(row.get::<i64>("list_number")? - 1).unwrap_or(usize::MAX);
            answers.get_mut(number).into_iter().zip([row]).for_each(|(rows, row)| rows.push(row));
        }
        Ok(answers)
    }

    /// `head` names the table and its columns, and `tail` follows the values. Ids rise in the order of `rows`.
    pub async fn insert<const N: usize>(
        &mut self,
        head: &'static str,
        rows: impl IntoIterator<Item = [Value; N]>,
        tail: &'static str,
    ) -> Result<Vec<Row>> {
        let (mut rows, mut returned) = (rows.into_iter().collect::<Vec<_>>().into_iter(), Vec::new());
        while rows.len() > 0 {
            if self.dialect == Dialect::Sqlite {
                let insert = Sql::new(head).values(rows.by_ref().take(ROWS_PER_INSERT)).push(tail);
                returned.extend(self.rows(insert).await?);
                continue;
            }
            let (mut columns, mut bytes) = (vec![Vec::new(); N], 0);
            while let Some(row) = (bytes < BYTES_PER_INSERT).then(|| rows.next()).flatten() {
                for (column, value) in columns.iter_mut().zip(row) {
                    bytes += value.blob().or(value.text().map(str::as_bytes)).map_or(8, <[u8]>::len);
                    column.push(value);
                }
            }
            let text = format!("{head} SELECT * FROM unnest({}) {tail}", numbered("$", N));
            let values = columns.into_iter().map(Value::Column).collect();
            returned.extend(self.send(Some(Rendered { text, values, cached: true })).await?);
        }
        Ok(returned)
    }
}

/// Such as `$1, $2, $3`.
fn numbered(prefix: &str, count: usize) -> String {
    (1..=count).map(|number| format!("{prefix}{number}")).collect::<Vec<_>>().join(", ")
}

/// One PostgreSQL statement that joins the common text to a list with a row of values for each of `statements`.
fn joined(statements: Vec<Sql>, now: Option<crate::model::Timestamp>) -> Rendered {
    let common = statements[0].text.clone();
    let mut columns = vec![Vec::with_capacity(statements.len()); statements[0].values.len()];
    for statement in statements {
        columns.iter_mut().zip(statement.values).for_each(|(column, value)| column.push(value.at(now)));
    }
    let mut pieces = common.split('?');
    let mut text = String::from(pieces.next().unwrap_or_default());
    for ((piece, column), number) in pieces.zip(&mut columns).zip(1..) {
        let _ = match column[0] {
            Value::Now(_) => write!(text, "({CLOCK} + each_row.c{number}){piece}"),
            // The planner would test every row of the table against a subquery that depends on the list.
            Value::Ints(_) if text.ends_with("IN (") => {
                text.truncate(text.len() - "IN (".len());
                write!(text, "= ANY(CAST(each_row.c{number} AS BIGINT[]){piece}")
            }
            Value::Ints(_) => write!(text, "SELECT unnest(CAST(each_row.c{number} AS BIGINT[])) AS value{piece}"),
            _ => write!(text, "each_row.c{number}{piece}"),
        };
        // PostgreSQL has no array of arrays of different lengths.
        for cell in column {
            if let Value::Ints(list) = cell {
                *cell = format!("{list:?}").replace('[', "{").replace(']', "}").into();
            }
        }
    }
    let (parameters, names) = (numbered("$", columns.len()), numbered("c", columns.len()));
    let list = format!("unnest({parameters}) WITH ORDINALITY AS each_row ({names}, list_number)");
    let text = if text.starts_with("SELECT") {
        format!("SELECT each_row.list_number, found.* FROM {list} CROSS JOIN LATERAL ({text}) AS found")
    } else {
        let join = if text.starts_with("DELETE") { "USING" } else { "FROM" };
        let text = text.replacen("WHERE", &format!("{join} {list} WHERE"), 1);
        text.replacen("RETURNING", "RETURNING each_row.list_number,", 1)
    };
    Rendered { text, values: columns.into_iter().map(Value::Column).collect(), cached: true }
}
