//! `queues`, `systems` and `unmasked`, which limit a token, a user or a role from an OpenID provider.

use super::reader::{Shape, Value, keys, kinds::*};
use crate::model::{Glob, QueueName};

/// `None` is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    pub queues: Option<Vec<QueueName>>,
    /// Names, in which `*` and `?` are wildcards.
    pub systems: Option<Vec<String>>,
    pub unmasked: bool,
}

keys! {
    pub struct Keys {
        /// The only queues that may be used. * and ? are wildcards.
        queues = later(Shape::Text.list()),
        /// The only external systems whose messages may be sent or seen. * and ? are wildcards.
        systems: Option<Vec<String>> = non_empty_list(line()),
        /// Sees the values that `mask` hides.
        unmasked: bool = boolean().or("false"),
    }
}

impl Keys<'_> {
    pub fn among(self, queues: &[&str]) -> Scope {
        let matching = |item: &Value| {
            let pattern = Glob::new(&item.line()?);
            if pattern.literal().is_some() {
                return Some(vec![item.reference("queues", queues)?.into()]);
            }
            let found =
                Vec::from_iter(queues.iter().filter(|name| pattern.matches(name)).map(|name| QueueName::from(*name)));
            if found.is_empty() {
                item.warn("has a pattern that matches no queue", "it gives nothing until there is such a queue");
            }
            Some(found)
        };
        let queues = self.queues.non_empty_list(matching).map(|found| found.concat());
        Scope { queues, systems: self.systems.value, unmasked: self.unmasked.value }
    }
}

fn covers<T: PartialEq>(wide: &Option<Vec<T>>, narrow: &Option<Vec<T>>) -> bool {
    wide.as_ref().is_none_or(|wide| narrow.as_ref().is_some_and(|narrow| narrow.iter().all(|it| wide.contains(it))))
}

fn both<T: PartialEq + Clone>(one: &Option<Vec<T>>, other: &Option<Vec<T>>) -> Option<Vec<T>> {
    let (one, other) = one.as_ref().zip(other.as_ref())?;
    Some(one.iter().chain(other.iter().filter(|it| !one.contains(it))).cloned().collect())
}

impl Scope {
    /// All that either allows. Where no scope says just that, it is `self`, so that nothing is allowed that neither does.
    pub fn or(self, other: &Self) -> Self {
        let (queues, systems) = (covers(&other.queues, &self.queues), covers(&other.systems, &self.systems));
        let are_same =
            (queues && covers(&self.queues, &other.queues), systems && covers(&self.systems, &other.systems));
        if queues && systems || are_same.0 || are_same.1 {
            let (queues, systems) = (both(&self.queues, &other.queues), both(&self.systems, &other.systems));
            let unmasks_all =
                |one: &Self| one.unmasked && covers(&one.queues, &queues) && covers(&one.systems, &systems);
            let unmasked = self.unmasked && other.unmasked || unmasks_all(&self) || unmasks_all(other);
            return Self { queues, systems, unmasked };
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_scopes_together_allow_nothing_that_neither_does() {
        let lists = [None, Some(&["a"][..]), Some(&["b"]), Some(&["a", "b"])];
        let scope = |queues: Option<&[&str]>, systems: Option<&[&str]>, unmasked| Scope {
            unmasked,
            queues: queues.map(|names| names.iter().map(|name| (*name).into()).collect()),
            systems: systems.map(|names| names.iter().map(|name| (*name).into()).collect()),
        };
        let limits = lists.into_iter().flat_map(|queues| lists.map(|systems| (queues, systems)));
        let all =
            Vec::from_iter(limits.flat_map(|(queues, systems)| [false, true].map(|it| scope(queues, systems, it))));
        for (one, other) in all.iter().flat_map(|one| all.iter().map(move |other| (one, other))) {
            let joined = one.clone().or(other);
            for (queue, system) in
                ["a", "b", "c"].into_iter().flat_map(|queue| ["a", "b", "c"].map(|system| (queue, system)))
            {
                let pair = scope(Some(&[queue]), Some(&[system]), false);
                let allows = |it: &Scope| covers(&it.queues, &pair.queues) && covers(&it.systems, &pair.systems);
                assert!(allows(one) <= allows(&joined) && allows(&joined) <= (allows(one) || allows(other)));
                let unmasks = |it: &Scope| it.unmasked && allows(it);
                assert!(unmasks(&joined) <= (unmasks(one) || unmasks(other)));
                if one.queues == other.queues || one.systems == other.systems {
                    assert_eq!(allows(&joined), allows(one) || allows(other));
                }
            }
        }
    }
}
