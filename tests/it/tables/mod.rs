//! The `sql` source, and the `sql` end point's `statements`, on each database. The recipes are the manual's own text.

mod sources;
mod targets;

use crate::support::*;

/// Configures the example in docs/tables.md that starts with `heading`.
fn use_recipe(scenario: &Scenario, heading: &str, database: &OtherDatabase) {
    let page = std::fs::read_to_string(repository("docs/tables.md")).unwrap();
    let example = page[page.find(heading).unwrap()..].split("```").next().unwrap();
    scenario.configure(example);
    scenario.set_env("ERP_DATABASE_URL", &database.url);
}
