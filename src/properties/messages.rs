//! What brokers, registries and folders send: AMQP, Avro, Maximo's envelopes and lines.

use std::{
    io::Cursor,
    sync::{Arc, LazyLock},
};

use bytes::Bytes;
use serde_json::value::RawValue;
use tokio::runtime::{Builder, Runtime};

use super::{Property, settings::load, two_parts};
use crate::{
    amqp,
    codec::{self, Codec, lines},
    http::Clients,
    model::Record,
};

/// The input is tried both as a whole message and as a body.
pub const AMQP: Property = Property {
    check: |input| {
        let message = amqp::Incoming::new(Bytes::copy_from_slice(input), "queue");
        if message.fault.is_none() {
            return message.body.is_none_or(|body| !message.is_encoded || amqp::decode_body(&body).is_ok());
        }
        assert_eq!(message.body.unwrap(), input);
        match amqp::decode_body(&Bytes::copy_from_slice(input)) {
            Ok((Some(json), true)) => drop(serde_json::from_slice::<&RawValue>(&json).unwrap()),
            Ok((bytes, _)) => assert!(input.ends_with(&bytes.unwrap_or_default())),
            Err(_) => return false,
        }
        true
    },
    samples: &[
        b"\0\x53\x70\xc0\x02\x01\x41\0\x53\x72\xc1\x05\x02\xa3\x01x\x45\0\x53\x73\xc0\x04\x01\xa1\x01i\0\x53\x75\xa0\x01a",
        b"\0\x53\x74\xc1\x06\x02\xa1\x01n\x54\x07\0\x53\x76\xc0\x02\x01\x40\0\xa3\x0famqp:footer:map\x40",
        b"\xa1\x02hi",
        b"\xc1\x0e\x04\xa1\x01a\x54\x07\xa3\x01b\xc0\x03\x02\x40\x41",
        b"\xe0\x0a\x02\x71\x00\x00\x00\x01\xff\xff\xff\xff",
        b"\xc0\x18\x03\x82\x3f\xb9\x99\x99\x99\x99\x99\x9a\x83\x00\x00\x01\x00\x00\x00\x00\x00\x73\x00\x00\x00\xe9",
    ],
};

/// A schema on the first line. The rest is tried both as a datum and as JSON.
pub const AVRO: Property = Property {
    check: |input| {
        let (schema, rest) = two_parts(input);
        codec::registry::avro::properties::check(schema, rest)
    },
    samples: &[
        b"{\"type\":\"map\",\"values\":[\"null\",\"long\",\"string\",\"double\"]}\n{\"a\":1,\"b\":\"x\",\"c\":null,\"d\":0.5}",
        b"{\"type\":\"array\",\"items\":{\"type\":\"long\",\"logicalType\":\"timestamp-micros\"}}\n\x04\x02\xfe\xff\x07\x00",
        b"{\"type\":\"bytes\",\"logicalType\":\"decimal\",\"precision\":9,\"scale\":2}\n-10.50",
        b"{\"type\":\"record\",\"name\":\"a.C\",\"fields\":[{\"name\":\"n\",\"type\":[\"null\",\"C\"],\"default\":null}]}\n{\"n\":{}}",
        b"[{\"type\":\"enum\",\"name\":\"E\",\"symbols\":[\"A\"]},{\"type\":\"fixed\",\"name\":\"F\",\"size\":2},\"float\"]\n\x02ab",
        b"{\"type\":\"int\",\"logicalType\":\"date\"}\n\"2030-01-31\"",
    ],
};

pub const ENVELOPE: Property = Property {
    check: |input| {
        static CODEC: LazyLock<(Runtime, Arc<dyn Codec>)> = LazyLock::new(|| {
            let keys = "format = 'maximo', direction = 'outbound', start = 'latest', max_message_size = 100000";
            let settings = load(&format!("queues.q = {{ {keys} }}")).unwrap();
            let codec = codec::for_queue(&settings.queues[0], &settings.secrets, &Clients::default()).unwrap();
            (Builder::new_current_thread().build().unwrap(), codec)
        });
        let ((runtime, codec), value) = (&*CODEC, Some(Bytes::copy_from_slice(input)));
        let original = runtime.block_on(codec.load(Record::of(value.clone()))).unwrap().decode();
        let Ok(payload) = original.payload else { return false };
        assert!(payload.unwrap().len() <= 100_000);
        let edited = runtime.block_on(codec.revise(Record::of(value), "<edited/>".into())).unwrap().unwrap().decode();
        assert_eq!((edited.payload, edited.system), (Ok(Some("<edited/>".into())), original.system));
        true
    },
    samples: &[
        br#"{"destination": "SAP", "INTERFACE": "MXPO", "compressed": "1", "payload": "eJyzCfe3MzQwMLTRBzIAFnYDMg=="}"#,
        br#"{"Compressed": true, "PAYLOAD": "H4sIAAAAAAACA7MJ97czNDAwtNEHMgB6lO9xDQAAAA==", "more": [1, {}]}"#,
        b"\xef\xbb\xbf{\"mimetype\": \"application/json\",\r\n \"payload\": \"e30\"}",
    ],
};

pub const FRAMES: Property = Property {
    check: amqp::properties::check,
    samples: &[
        b"\0\0\0\x18\x02\0\0\0\0\x53\x14\xc0\x04\x02\x43\x52\x07\0\x53\x77\xa1\x02hi",
        b"\0\x53\x70\xc0\x02\x01\x41\0\x53\x73\xc0\x04\x01\xa1\x01m\0\x53\x74\xc1\x06\x02\xa1\x01a\x54\x07\0\x53\x75\xa0\x02hi",
        b"\0\x53\x72\xc1\x05\x02\xa3\x01x\x45\0\x53\x76\xc0\x03\x02\x40\x41",
    ],
};

/// A file that is taken up again after any line, a stream and a request's body all give the same messages.
pub const LINES: Property = Property {
    check: |input| {
        let open = |at| lines::Reader::of_file(Cursor::new(input.to_vec()), at, 1 << 20);
        let all = |mut reader: lines::Reader| {
            let lines = std::iter::from_fn(|| Some((reader.next_line().unwrap()?.message, reader.position())));
            lines.collect::<Vec<_>>()
        };
        let from_stream = lines::Reader::of_stream(Cursor::new(input.to_vec()), 1 << 20).map(all).ok();
        assert_eq!(open(lines::Position::default()).map(all).ok(), from_stream);
        // A request may be one line of a file, so only a whole text is doubted for its carriage returns.
        assert!(from_stream.is_some() || lines::split(input).is_err() || input.contains(&b'\r'));
        let Some(whole) = from_stream else { return false };
        if let Some(((_, at), rest)) = whole[whole.len() / 2..].split_first() {
            assert_eq!(all(open(*at).unwrap()), rest);
        }
        if let Ok(split) = lines::split(input) {
            assert!(split.eq(whole.iter().map(|(message, _)| &message[..]).filter(|message| !message.is_empty())));
        }
        true
    },
    samples: &[
        b"\xef\xbb\xbfa\r\n \n{\"b\": 1}\nlast",
        b"\xff\xfea\0\r\0\n\0\xfc\0",
        b"\x1f\x8b\x08\0\0\0\0\0\x02\x03\xb3\x09\xf7\xb7\x33\x34\x30\x30\xb4\xd1\x07\x32\0\x7a\x94\xef\x71\x0d\0\0\0",
    ],
};
