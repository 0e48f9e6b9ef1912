//! The table of `siding parked groups`: each cause, with its most common values.

use super::output::{brief, number, printable, relative, table};
use crate::model::{ErrorGroup, ErrorVariable};

const VALUES_SHOWN: usize = 5;

pub fn listing(groups: &[ErrorGroup]) -> String {
    table(["GROUP", ">COUNT", "QUEUE", "FIRST", "LAST", "CAUSE"], groups.iter().flat_map(rows))
}

/// The group's own, and below that one for each variable part and for its rule.
fn rows(group: &ErrorGroup) -> Vec<[String; 6]> {
    let (first, last) = (relative(group.first_at), relative(group.last_at));
    let own = [group.id.clone(), number(group.count), group.queues.join(","), first, last, group.name.clone()];
    let is_sample = !group.variables.is_empty() && group.counted < group.count.cast_unsigned();
    let sample = is_sample.then(|| format!("(values of {} of the newest messages)", number(group.counted)));
    let advice = group.advice.as_ref().map(|advice| format!(": {}", brief(advice, 200))).unwrap_or_default();
    let rule = group.rule.as_ref().map(|rule| format!("rule {rule}{advice}"));
    let below = group.variables.iter().map(values).chain(sample).chain(rule).map(|line| {
        let mut row = <[String; 6]>::default();
        row[5] = format!("  {line}");
        row
    });
    [own].into_iter().chain(below).collect()
}

fn values(ErrorVariable { name, values, distinct, .. }: &ErrorVariable) -> String {
    let shown = values.iter().take(VALUES_SHOWN).map(|it| format!("{} ({})", brief(&it.value, 40), number(it.count)));
    let others = distinct.saturating_sub(VALUES_SHOWN as u64);
    let all: Vec<_> = shown.chain((others > 0).then(|| format!("and {} more", number(others)))).collect();
    format!("{}: {}", printable(name.as_deref().unwrap_or("values")), all.join(", "))
}
