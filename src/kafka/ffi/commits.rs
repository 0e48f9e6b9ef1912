//! A commit's metadata, in which another consumer may have put any bytes. rdkafka's own call panics on those.

use rdkafka::{TopicPartitionList, error::RDKafkaErrorCode as Code};

use super::objects::{bytes, checked};
use crate::model::Offset;

/// Each entry's offset and metadata, if it has a commit.
pub fn read(list: &TopicPartitionList) -> Result<Vec<Option<(Offset, String)>>, Code> {
    // SAFETY: `list` is borrowed, and owns as many entries as it counts.
    let read = |index| unsafe {
        let entry = &*(*list.ptr()).elems.add(index);
        let metadata = bytes(entry.metadata, entry.metadata_size).unwrap_or_default();
        let commit = (entry.offset >= 0).then(|| (entry.offset, String::from_utf8_lossy(metadata).into_owned()));
        checked(entry.err).map(|()| commit)
    };
    (0..list.count()).map(read).collect()
}
