//! `siding rules`: the rules with their counts, and the rule that an error group offers.

use anyhow::{Context as _, Result};

use super::{
    Client,
    arguments::Paging,
    output::{self, brief, number, optional, relative, say, table},
};
use crate::model::{ErrorGroup, Filter, RuleStatus, variant_name};

pub async fn run(client: &Client, for_group: Option<String>, paging: &Paging) -> Result<()> {
    if let Some(id) = for_group {
        return offered(client, id, paging).await;
    }
    let page = client.list::<RuleStatus>(&["rules"], &[("", ""); 0], paging).await?;
    let row = |rule: &RuleStatus| {
        let outcome = rule.outcome.as_ref().map(variant_name);
        let effects = [
            (!rule.changes.is_empty()).then(|| "correct".into()),
            outcome,
            rule.assign.as_ref().map(|to| format!("assign to {to}")),
        ];
        [
            format!("{}{}", rule.name, if rule.built_in { " (built in)" } else { "" }),
            number(rule.matches),
            number(rule.open),
            optional(rule.last_matched_at.map(relative)),
            effects.into_iter().flatten().collect::<Vec<_>>().join(", "),
            brief(rule.error.as_deref().unwrap_or_default(), 80),
        ]
    };
    client.print_page(&page, "No rule applies to your queues.", |rules| {
        table(["RULE", ">MATCHES", ">OPEN", "LAST", "DOES", "ERROR"], rules.iter().map(row))
    })
}

async fn offered(client: &Client, id: String, paging: &Paging) -> Result<()> {
    let filter = Filter { error_group: Some(id.clone()), status: "all".parse().ok(), ..Filter::default() };
    let group = client.list::<ErrorGroup>(&["error-groups"], &filter, paging).await?.items.pop();
    let group = group
        .with_context(|| format!("no parked message is in the group {id:?}; `siding parked groups` lists them"))?;
    let toml = group.rule_toml.context(
        "the group offers no rule: its rule has been added already, its error has no fixed words, or its messages are a source's",
    )?;
    if client.json { output::json(&serde_json::json!({ "rule_toml": toml })) } else { say(toml.trim_end()) }
}
