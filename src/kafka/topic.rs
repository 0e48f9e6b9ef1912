//! One topic, for a single question: what it is, where its partitions start and end, and what its group committed.

use std::collections::{BTreeMap, HashMap};

use futures_util::future::join_all;

use super::{
    commits::Commit,
    error::{Error, Result},
    provider::Provider,
    questions::{Description, Leader, Watermarks},
};
use crate::model::{Offset, Partition};

#[derive(Clone)]
pub struct Topic {
    pub(super) provider: Provider,
    name: String,
    group_id: String,
}

impl Topic {
    pub fn new(provider: &Provider, name: &str, group_id: &str) -> Self {
        Self { provider: provider.clone(), name: name.into(), group_id: group_id.into() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    fn only<T>(&self, mut answers: Vec<Result<T>>) -> Result<T> {
        answers.pop().unwrap_or_else(|| Err(Error::NoTopic(self.name.clone())))
    }

    pub async fn describe(&self) -> Result<Description> {
        self.only(self.provider.describe(&[&self.name]).await?)
    }

    pub async fn config(&self) -> Result<HashMap<String, String>> {
        self.only(self.provider.configs(&[&self.name]).await?)
    }

    /// Asks each leader once about all of `partitions` that it has, and puts the answers in their order.
    pub(super) async fn ask_leaders<'a, T, Answers: Future<Output = Vec<Result<T>>>>(
        &'a self,
        partitions: &[Partition],
        ask: impl Fn(Leader, Vec<(&'a str, Partition)>) -> Answers,
    ) -> Result<Vec<T>> {
        let (leaders, mut led) = (self.describe().await?.leaders, HashMap::<_, (Vec<_>, Vec<_>)>::new());
        for (index, partition) in partitions.iter().enumerate() {
            let leader = usize::try_from(*partition).ok().and_then(|number| leaders.get(number)?.clone());
            let leader = leader.ok_or_else(|| Error::NoLeader(self.name.clone(), *partition))?;
            led.entry(leader).or_default().extend([(index, (&*self.name, *partition))]);
        }
        let (indexes, requests): (Vec<_>, Vec<_>) =
            led.into_iter().map(|(leader, (indexes, places))| (indexes, ask(leader, places))).unzip();
        let answers = indexes.into_iter().flatten().zip(join_all(requests).await.into_iter().flatten());
        BTreeMap::from_iter(answers).into_values().collect()
    }

    pub async fn watermarks(&self, partitions: &[Partition]) -> Result<Vec<Watermarks>> {
        self.ask_leaders(partitions, |leader, places| async move { self.provider.watermarks(&leader, &places).await })
            .await
    }

    pub async fn ends(&self, partitions: &[Partition]) -> Result<Vec<Offset>> {
        Ok(self.watermarks(partitions).await?.iter().map(|marks| marks.end).collect())
    }

    /// Where another consumer group has come to, in those of the topic's `count` partitions in which it has an offset.
    pub async fn offsets_of_group(&self, group: &str, count: Partition) -> Result<BTreeMap<Partition, Offset>> {
        let commits = self.provider.commits.of(group, &self.name, &Vec::from_iter(0..count)).await;
        let commits = commits.map_err(|error| match error {
            Error::Denied(_) => Error::Denied(format!("group {group}, on which `start` needs Describe")),
            other => other,
        })?;
        let offsets =
            BTreeMap::from_iter((0..).zip(commits).filter_map(|(partition, it)| Some((partition, it?.offset))));
        if offsets.is_empty() {
            return Err(Error::NoOffsets(group.into(), self.name.clone()));
        }
        Ok(offsets)
    }

    pub async fn committed(&self, partitions: &[Partition]) -> Result<Vec<Option<Commit>>> {
        self.provider.commits.of(&self.group_id, &self.name, partitions).await
    }
}
