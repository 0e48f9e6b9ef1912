//! `siding init --from-maximo`: a configuration from Maximo's own settings, and a list of all that is not in it.

mod draft;
mod providers;
mod queues;
mod systems;
mod tables;

use std::path::Path;

use anyhow::Result;

use self::{draft::Draft, tables::Tables};

const INTRODUCTION: &str = "\
# Made from Maximo's settings. `siding check` names any mistake in this file, with its line.
#
# Every queue is inactive, because Maximo's cron tasks are still reading its topic. `siding serve --shadow` reads them
# all the same, and sends nothing. To take one over, deactivate its cron tasks, give `start` each partition's next
# offset, as in { 0 = 81234, 1 = 80977 }, and make the queue active.
";

const SERVICE: &str = r#"
[service]
# The console and the API. Any address that other machines can reach needs [auth.tokens.NAME].
listen = "127.0.0.1:8480"
database = "sqlite://siding.db"
# Set it to the zone of Maximo's servers, since schedules go by it.
time_zone = "UTC"
"#;

pub struct Converted {
    pub toml: String,
    /// For the terminal. The file has the same in its comments.
    pub summary: String,
}

pub fn convert(folder: &Path) -> Result<Converted> {
    let (tables, mut draft) = (Tables::read(folder)?, Draft::default());
    tables
        .missing()
        .for_each(|table| draft.leave_out(format!("all that {table} says, since the folder has no export of it")));
    let chosen = queues::choose(&tables, &mut draft)?;
    let providers = providers::write(&tables, chosen.iter().map(|queue| queue.row.get("PROVIDER")), &mut draft);
    queues::write(&tables, &chosen, &providers, &mut draft);
    systems::write(&tables, &chosen, &mut draft);
    draft.leave_out("where Maximo has come to in each partition; set `start` when you cut over".into());
    draft.leave_out("the errors in Message Reprocessing, and Message Tracking's settings and history".into());

    let variables: String = draft.variables.iter().map(|(name, what)| format!("\n  {name}: {what}")).collect();
    let left_out: String = draft.left_out.iter().map(|what| format!("\n  - {what}")).collect();
    let variables = if variables.is_empty() { variables } else { format!("\nSet these variables:{variables}\n") };
    let summary = format!("{variables}\nNot carried over:{left_out}");
    let comments: String = summary.lines().map(|line| format!("# {line}").trim_end().to_owned() + "\n").collect();
    let steps = "\n\nThen:\n  siding check --connect\n  siding serve --shadow\n  siding shadow report";
    Ok(Converted { toml: format!("{INTRODUCTION}{comments}{SERVICE}{}", draft.toml), summary: summary + steps })
}
