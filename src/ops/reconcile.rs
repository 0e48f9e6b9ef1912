//! Says what became of each business number on a list.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use super::{Error, PAGE_LIMIT, Result, Session, compute, tracking::PeriodQuery};
use crate::{
    model::{
        Finding, Reconciled, Reconciliation, SEARCH_LIMIT, Timestamp, TrackedEntry, TrackedStatus, storable_text,
        variant_name,
    },
    store::{Period, TrackedScope},
    table::{NumberList, former_spellings, is_rounded},
};

/// How many values one pass through the period looks for.
const VALUES_PER_PASS: usize = 200_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReconcileQuery {
    /// The heading of the column with the numbers, or its number from 1. Needed if the file has several.
    pub column: Option<String>,
    pub queue: Option<String>,
    /// Only messages read at or after this time.
    pub since: Option<Timestamp>,
    /// Only messages read before this time.
    pub until: Option<Timestamp>,
}

/// The messages with one value.
struct Messages {
    /// One that is parked, or else the newest.
    telling: TrackedEntry,
    counts: BTreeMap<TrackedStatus, u64>,
}

fn folded(value: &str) -> String {
    storable_text(value.as_bytes(), SEARCH_LIMIT).to_lowercase()
}

fn reconciled(value: String, found: &HashMap<String, Messages>) -> Reconciled {
    let (id, at, receipt, by, parked_id, note) = Default::default();
    let none = Reconciled { value, status: Finding::NeverSeen, messages: 0, id, at, receipt, by, parked_id, note };
    let unclear = |note: String| Reconciled { status: Finding::Unclear, note: Some(note), ..none.clone() };
    let advice = "format the column as text, and enter the number again";
    let former = Vec::from_iter(former_spellings(&none.value).into_iter().filter(|it| found.contains_key(it)));
    let (Messages { telling, counts }, read_as) = match (found.get(&folded(&none.value)), &former[..]) {
        (Some(messages), _) => (messages, None),
        (None, []) if is_rounded(&none.value) => return unclear(format!("a spreadsheet has rounded it; {advice}")),
        (None, []) => return none,
        (None, [only]) => (&found[only], Some(format!("read as {only}"))),
        (None, several) => return unclear(format!("it may be {}; {advice}", several.join(" or "))),
    };
    let each = Vec::from_iter(counts.iter().map(|(status, count)| format!("{count} {}", variant_name(status))));
    let mixed = (counts.len() > 1).then(|| format!("of its messages: {}", each.join(", ")));
    let TrackedEntry { id, status, received_at, at, by, receipt, parked_id, .. } = telling.clone();
    Reconciled {
        status: status.into(),
        messages: counts.values().sum(),
        id: Some(id),
        at: at.or(Some(received_at)),
        receipt,
        by,
        parked_id,
        note: read_as.into_iter().chain(mixed).reduce(|all, next| format!("{all}; {next}")),
        ..none
    }
}

impl Session {
    /// Adds to `found` the messages that have any of `values`, by each such value in lower case.
    async fn find_all(
        &self,
        (scope, period): (&TrackedScope, &Period),
        values: HashSet<String>,
        found: &mut HashMap<String, Messages>,
    ) -> Result<()> {
        for values in Vec::from_iter(values).chunks(VALUES_PER_PASS) {
            let (wanted, mut after) = (HashSet::<&String>::from_iter(values), Some(0));
            while let Some(above) = after {
                let _turn = self.ops.searches.take().await?;
                let (page, next) =
                    self.parts.store.tracked_in((scope, period), Some(values), above, 10 * PAGE_LIMIT).await?;
                after = next;
                for mut entry in page.into_iter().map(|message| TrackedEntry::from(self.shown_tracked(scope, message)))
                {
                    let own =
                        HashSet::<String>::from_iter(std::mem::take(&mut entry.search).iter().map(|it| folded(it)));
                    for value in own.into_iter().filter(|value| wanted.contains(value)) {
                        let all = found
                            .entry(value)
                            .or_insert_with(|| Messages { telling: entry.clone(), counts: [].into() });
                        *all.counts.entry(entry.status).or_default() += 1;
                        if all.telling.status != TrackedStatus::Parked {
                            all.telling.clone_from(&entry);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    pub async fn reconcile(
        &self,
        file: Bytes,
        ReconcileQuery { column, queue, since, until }: ReconcileQuery,
    ) -> Result<Reconciliation> {
        let scope = self.tracked_scope(queue.as_deref()).await?;
        self.require_tracking(&scope, queue.as_deref())?;
        let gaps = self.tracking_gaps(PeriodQuery { queue, since, until }).await?;
        let list = compute(move || NumberList::read(&file, column.as_deref())).await?.map_err(Error::Invalid)?;
        let (period, mut found) = (Period { since, until, ..Period::default() }, HashMap::new());
        self.find_all(
            (&scope, &period),
            list.headings.iter().chain(&list.numbers).map(|it| folded(it)).collect(),
            &mut found,
        )
        .await?;
        let missing = list.numbers.iter().filter(|number| !found.contains_key(&folded(number)));
        let former = missing.flat_map(|number| former_spellings(number)).filter(|it| !found.contains_key(it)).collect();
        self.find_all((&scope, &period), former, &mut found).await?;

        let (mut numbers, headings): (Vec<_>, _) =
            list.headings.into_iter().partition(|it| found.contains_key(&folded(it)));
        numbers.extend(list.numbers);
        let (mut seen, mut counts) = (HashSet::new(), BTreeMap::new());
        let mut items =
            Vec::from_iter(numbers.into_iter().filter(|it| seen.insert(folded(it))).map(|it| reconciled(it, &found)));
        for item in items.iter_mut().filter(|item| item.status == Finding::NeverSeen && !scope.masked.is_empty()) {
            item.note = Some("unless it is a value that is masked for you".into());
        }
        items.iter().for_each(|item| *counts.entry(item.status).or_default() += 1);
        Ok(Reconciliation { items, counts, headings, gaps })
    }
}
