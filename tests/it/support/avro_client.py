"""Confluent's own client, as the other party on an Avro topic.

KAFKA REGISTRY TOPIC read COUNT    prints each record's key and value, as Python's own types show them
KAFKA REGISTRY TOPIC write SCHEMA  writes one record for each Python expression on standard input. A value in a
                                   union can name its branch, as (NAME, VALUE)
"""

import datetime
import decimal
import json
import sys
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

kafka, url, topic, action, argument = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
context = SerializationContext(topic, MessageField.VALUE)


def read(count: int) -> None:
    consumer = Consumer({"bootstrap.servers": kafka, "group.id": str(uuid.uuid4())})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    decode = AvroDeserializer(registry)
    records = [
        {"key": repr(record.key()), "value": decode(record.value(), context)}
        for record in consumer.consume(count, timeout=90)
    ]
    print(json.dumps(records, default=repr))


def write(schema: str) -> None:
    producer = Producer({"bootstrap.servers": kafka})
    encode = AvroSerializer(registry, schema)
    names = {"datetime": datetime, "Decimal": decimal.Decimal, "UUID": uuid.UUID}
    for line in sys.stdin:
        key, value = eval(line, names)
        producer.produce(topic, encode(value, context), key)
    if producer.flush(90):
        sys.exit("Kafka did not take every record")


if action == "read":
    read(int(argument))
else:
    write(argument)
