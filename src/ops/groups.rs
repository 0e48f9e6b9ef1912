//! Error groups, each with its most common values and the rule that would match it.

use super::{Page, Paging, Result, Session};
use crate::{
    config::Settings,
    grouping::{common_values, fixed_parts, general_cause},
    model::{ErrorGroup, ErrorVariable, FieldSelector, Filter, toml_string},
    store::FoundGroup,
};

/// How many messages of all the groups on a page have their values counted.
const COUNTED_LIMIT: u64 = 20_000;
const WORDS_IN_NAME: usize = 4;

impl Session {
    pub async fn error_groups(&self, filter: Filter, paging: &Paging) -> Result<Page<ErrorGroup>> {
        let search = self.readable(filter).await?;
        let (skip, limit) = (paging.skip()?, paging.limit()?);
        let _turn = self.ops.searches.take().await?;
        let Page { items, next } =
            Page::counted(self.parts.store.error_groups(&search, skip, limit + 1).await?, skip, limit);
        let values = self.parts.store.error_values(&search, &items, COUNTED_LIMIT).await?;
        let settings = self.parts.settings.clone();
        let complete = move |(found, values): (FoundGroup, Vec<(String, u64)>)| {
            let mut group = found.group;
            group.counted = values.iter().map(|(_, count)| count).sum();
            group.variables = common_values(&values);
            group.advice = group.rule.as_deref().and_then(|name| settings.advice(name));
            group.rule_toml = rule_toml(&group, &settings);
            group
        };
        let mut items: Vec<_> = super::compute(move || items.into_iter().zip(values).map(complete).collect()).await?;
        self.parts.store.add_marks(&mut items).await?;
        for group in items.iter_mut().filter(|_| !self.caller.reads()) {
            group.name = general_cause(&group.name);
            (group.example, group.variables, group.rule_toml, group.marks.note) =
                (group.name.clone(), Vec::new(), None, None);
        }
        Ok(Page { items, next })
    }
}

/// `None` if rules do not apply to the group's messages, or if this rule has been added already.
fn rule_toml(group: &ErrorGroup, settings: &Settings) -> Option<String> {
    let parts = fixed_parts(&group.name);
    let words = parts.iter().flat_map(|part| part.split([' ', ':'])).filter(|word| *word != "HTTP");
    let words =
        words.filter(|word| (2..=12).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let words = words.filter(|word| word.starts_with(char::is_alphabetic)).take(WORDS_IN_NAME);
    let name = words.chain([group.id.get(..6)?]).collect::<Vec<_>>().join("-").to_lowercase();
    let queues = group.queues.iter().filter(|queue| settings.queue(queue).is_some());
    let queues: Vec<_> = queues.map(|queue| toml_string(queue)).collect();
    if parts.is_empty() || queues.is_empty() || settings.rule(&name).is_some() {
        return None;
    }
    // A target may give the members of its reply in any order.
    let passages = group.name.split('·').map(|passage| fixed_parts(passage).join(" * "));
    let passages = Vec::from_iter(passages.filter(|passage| !passage.is_empty()));
    let mut lines = vec![
        "[[rules]]".to_owned(),
        format!("name = {}", toml_string(&name)),
        format!("error = {}", toml_string(&passages.join(" · "))),
        format!("queues = [{}]", queues.join(", ")),
        "outcome = \"hold\"  # or retry, unavailable, delivered or delete".into(),
        "# assign = \"NAME\"".into(),
        "# advice = \"What to do about it.\"".into(),
    ];
    lines.extend(
        group
            .variables
            .iter()
            .find_map(change)
            .map(|change| format!("# changes = [{change}]  # with outcome = \"retry\"")),
    );
    Some(lines.join("\n") + "\n")
}

fn change(ErrorVariable { field, values, .. }: &ErrorVariable) -> Option<String> {
    let field = field.as_ref()?;
    let kind = if matches!(field, FieldSelector::Json(_)) { "json" } else { "xml" };
    Some(format!(
        "{{ {kind} = {}, was = {}, set = \"NEW\" }}",
        toml_string(field.path()),
        toml_string(&values.first()?.value)
    ))
}
