//! A large CSV file, and what `exactly_once` costs each source and the `kafka` end point.

use std::{
    fs::File,
    io::{BufWriter, Write as _},
};

use anyhow::Result;
use sqlx::{AssertSqlSafe, Connection as _, PgConnection};

use crate::{
    bridge::Broker,
    inflow::{Inflow, rate_into_kafka},
    report::Goal,
    rounds::Bench,
    spread::median,
    topic::{SIZE, Topic, unique},
};

const ROUNDS: usize = 3;
const CSV_HEADER: &str = "WONUM,SITEID,DESCRIPTION,STATUS,ASSETNUM,LOCATION,ESTLABHRS,TARGSTARTDATE";

fn csv_row(number: u64) -> String {
    format!(
        "WO{number:08},BEDFORD,\"Replace the seal of pump {number}, and test it\",APPR,11430,BR430,2.50,2030-01-01T08:00:00"
    )
}

impl Bench {
    pub async fn csv(&mut self) -> Result<()> {
        let keys = "file_format = 'csv'";
        let rows = |count| [CSV_HEADER.into()].into_iter().chain((0..count).map(csv_row));
        let small = self.folder(keys, rows(100_000), 100_000).await?;
        let large = self.folder(keys, rows(1_000_000), 1_000_000).await?;
        self.report.find("csv: a million rows, seconds", large.seconds, Goal::AtMost(30.0));
        self.report.find("csv: a million rows, peak MB", large.peak_megabytes, Goal::None);
        let growth = large.peak_megabytes / small.peak_megabytes;
        self.report.find("csv: peak memory against 100,000 rows", growth, Goal::AtMost(1.2));
        Ok(())
    }

    pub async fn exactly_once(&mut self) -> Result<()> {
        let broker = Broker::start()?;
        // The broker's JVM warms up, and so do Kafka's transactions.
        broker.siding(&self.brokers, true).await?;
        self.compare("amqp", async |bench, once| broker.siding(&bench.brokers, once).await).await?;
        broker.halt()?;
        self.compare("folder", async |bench, once| {
            let lines = (0..500_000).map(|number| format!("{number:x<SIZE$}"));
            Ok(bench.folder(&format!("lines = true\nexactly_once = {once}"), lines, 500_000).await?.rate)
        })
        .await?;
        self.compare("table", async |bench, once| bench.table(once, 200_000).await).await?;
        let topic = Topic::filled(&self.brokers, 1, 200_000).await?;
        self.compare("kafka end point", async |bench, once| {
            let config = format!(
                "queues.q = {{ topic = '{}', mode = 'continuous', concurrency = 64, endpoint = 'out' }}\n\
                 [endpoints.out]\ntype = 'kafka'\nexactly_once = {once}",
                topic.name
            );
            Ok(rate_into_kafka(&bench.brokers, &config, topic.messages).await?.rate)
        })
        .await
    }

    async fn compare(&mut self, what: &str, rate: impl AsyncFn(&Self, bool) -> Result<f64>) -> Result<()> {
        let (mut plain, mut once) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            plain.push(rate(self, false).await?);
            once.push(rate(self, true).await?);
        }
        let (plain, once) = (median(plain), median(once));
        self.report.find(&format!("exactly once, {what}: plain messages a second"), plain, Goal::None);
        self.report.find(&format!("exactly once, {what}: messages a second"), once, Goal::None);
        self.report.find(&format!("exactly once, {what}: rate against plain"), once / plain, Goal::AtLeast(0.7));
        Ok(())
    }

    async fn folder(&self, keys: &str, mut lines: impl Iterator<Item = String>, messages: u64) -> Result<Inflow> {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let mut file = BufWriter::new(File::create(folder.path().join("rows"))?);
        lines.try_for_each(|line| writeln!(file, "{line}"))?;
        file.into_inner()?.sync_all()?;
        let path = folder.path().display();
        let config = format!("[sources.drop]\ntype = 'directory'\ndirectory = '{path}'\nmin_age = '0s'\n{keys}");
        rate_into_kafka(&self.brokers, &config, messages).await
    }

    async fn table(&self, exactly_once: bool, rows: u64) -> Result<f64> {
        let url = format!("{}/postgres", std::env::var("SIDING_TEST_POSTGRES")?);
        let (mut link, table) = (PgConnection::connect(&url).await?, unique("outbox").replace('-', "_"));
        let fill = format!(
            "CREATE TABLE {table} (id bigint PRIMARY KEY, body text); \
             INSERT INTO {table} SELECT n, rpad(n::text, {SIZE}, 'x') FROM generate_series(1, {rows}) n; ANALYZE {table}"
        );
        sqlx::raw_sql(AssertSqlSafe(fill)).execute(&mut link).await?;
        let config = format!(
            "[sources.outbox]\ntype = 'sql'\nurl = '{url}'\nquery = 'SELECT * FROM {table} ORDER BY id'\npayload = 'body'\n\
             done_statement = 'DELETE FROM {table} WHERE id = $1'\nparameters = ['id']\nexactly_once = {exactly_once}"
        );
        let inflow = rate_into_kafka(&self.brokers, &config, rows).await?;
        sqlx::raw_sql(AssertSqlSafe(format!("DROP TABLE {table}"))).execute(&mut link).await?;
        Ok(inflow.rate)
    }
}
