//! Lists come in pages.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Error, Result};

pub const PAGE_LIMIT: usize = 1000;
const DEFAULT_LIMIT: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The most items to return; 100 unless given.
    #[param(minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `after` for the next page. Null on the last.
    pub next: Option<String>,
}

impl Paging {
    pub(super) fn limit(&self) -> Result<usize> {
        match self.limit.unwrap_or(DEFAULT_LIMIT) {
            limit @ 1..=PAGE_LIMIT => Ok(limit),
            limit => Err(Error::Invalid(format!("limit is {limit}; it must be from 1 to {PAGE_LIMIT}"))),
        }
    }

    pub(super) fn after<T: FromStr>(&self) -> Result<Option<T>> {
        let unknown = |_| Error::Invalid("after must be the `next` of an earlier page of the same list".into());
        self.after.as_deref().map(|after| after.parse().map_err(unknown)).transpose()
    }

    /// For a list whose cursor is the number of items already seen.
    pub(super) fn skip(&self) -> Result<u64> {
        Ok(self.after::<u32>()?.map_or(0, u64::from))
    }

    /// One page of a short list that is wholly in memory. Unless a limit is given, it is all one page.
    pub(super) fn slice<T>(&self, all: Vec<T>) -> Result<Page<T>> {
        let (skip, limit) = (self.skip()?, if self.limit.is_some() { self.limit()? } else { PAGE_LIMIT });
        Ok(Page::counted(all.into_iter().skip(skip as usize).collect(), skip, limit))
    }
}

impl<T> Page<T> {
    /// `found` holds more than `limit` items if there is another page.
    pub(super) fn of<C: ToString>(mut found: Vec<T>, limit: usize, cursor: impl FnOnce(&T) -> C) -> Self {
        let more = found.len() > limit;
        found.truncate(limit);
        Self { next: found.last().filter(|_| more).map(|last| cursor(last).to_string()), items: found }
    }

    pub(super) fn counted(found: Vec<T>, skipped: u64, limit: usize) -> Self {
        Self::of(found, limit, |_| skipped + limit as u64)
    }
}
