//! Which fields of a message are hidden: those of its queue's `mask`, and of each route that may take it.

use std::sync::Arc;

use bytes::Bytes;

use crate::{
    codec::{Decodable, Decoded},
    config::Queue,
    correction::{Mask, MaskedField, MaskedValues},
    model::Record,
};

pub struct Masks {
    queue: Arc<Queue>,
    /// In the order of [`Queue::masks`].
    fields: Vec<Vec<MaskedField>>,
}

/// One message with its mask.
pub struct Masked<'a> {
    pub mask: Mask<'a>,
    /// `Err` has the value, if the payload cannot be taken out of that.
    pub payload: Result<Option<Bytes>, Bytes>,
    pub content_type: Option<String>,
    pub record: &'a Record,
}

impl Masks {
    /// `None` if the queue has none.
    pub fn new(queue: &Arc<Queue>) -> Result<Option<Arc<Self>>, String> {
        let fields = queue.masks().map(MaskedField::compile).collect::<Result<_, _>>()?;
        Ok(queue.has_mask().then(|| Arc::new(Self { queue: queue.clone(), fields })))
    }

    /// No `when` is judged, since an edit could change its answer. A message that names no system and no interface, as
    /// one that a source has parked may not, gets every route's.
    pub fn of(&self, system: Option<&str>, interface: Option<&str>) -> Mask<'_> {
        let (mut fields, is_named) = (Vec::from_iter(&self.fields[0]), system.or(interface).is_some());
        for (route, own) in self.queue.processor.routes.iter().zip(&self.fields[1..]) {
            if !is_named || route.address.matches(system, interface) {
                fields.extend(own);
                if is_named && route.when.is_none() {
                    return Mask(fields);
                }
            }
        }
        // No route is sure to take it, perhaps for a misspelt name.
        Mask(self.fields.iter().flatten().collect())
    }

    pub fn over<'a>(&'a self, record: &'a Decodable) -> Masked<'a> {
        let Decoded { payload, system, interface, content_type, .. } = record.decode();
        let payload = payload.map_err(|_| record.record().value.clone().unwrap_or_default());
        let mask = self.of(system.as_deref(), interface.as_deref());
        Masked { mask, payload, content_type, record: record.record() }
    }
}

impl Masked<'_> {
    pub fn values(&self) -> MaskedValues {
        let payload = self.payload.as_ref().map_or_else(|value| Some(&**value), Option::as_deref);
        self.mask.values(payload.unwrap_or_default(), self.content_type.as_deref(), &self.record.headers)
    }

    /// `None` for a tombstone.
    pub fn shown_payload(&self) -> Option<Bytes> {
        match self.payload.clone() {
            Ok(payload) => Some(self.mask.hide(payload?, self.content_type.as_deref())),
            Err(value) => Some(self.mask.hide_whole(value)),
        }
    }

    pub fn is_hidden_whole(&self) -> bool {
        match &self.payload {
            Ok(payload) => {
                self.mask.is_hidden_whole(payload.as_deref().unwrap_or_default(), self.content_type.as_deref())
            }
            Err(_) => !self.mask.0.is_empty(),
        }
    }

    /// See [`Mask::restore`].
    pub fn restore(&self, edit: Bytes, keeps_all: bool) -> Result<Bytes, String> {
        match &self.payload {
            Ok(Some(payload)) => self.mask.restore(payload, edit, self.content_type.as_deref(), keeps_all),
            _ => Ok(edit),
        }
    }
}
