"""Confluent's own client, as the other party on a topic.

KAFKA REGISTRY TOPIC read COUNT    prints each Avro record's key and value, as Python's own types show them
KAFKA REGISTRY TOPIC write SCHEMA  writes one Avro record for each Python expression on standard input. A value in a
                                   union can name its branch, as (NAME, VALUE)
KAFKA REGISTRY TOPIC run FOLDER    runs the Python on standard input, which can import each .proto file of the folder
"""

import datetime
import decimal
import json
import sys
import uuid
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

kafka, url, topic, action, argument = sys.argv[1:]
registry = SchemaRegistryClient({"url": url})
context = SerializationContext(topic, MessageField.VALUE)
key_context = SerializationContext(topic, MessageField.KEY)


def consume(count: int) -> list:
    consumer = Consumer({"bootstrap.servers": kafka, "group.id": str(uuid.uuid4())})
    consumer.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
    return consumer.consume(count, timeout=90)


def produce(records: list) -> None:
    producer = Producer({"bootstrap.servers": kafka})
    for key, value in records:
        producer.produce(topic, value, key)
    if producer.flush(90):
        sys.exit("Kafka did not take every record")


def read(count: int) -> None:
    decode = AvroDeserializer(registry)
    records = [{"key": repr(record.key()), "value": decode(record.value(), context)} for record in consume(count)]
    print(json.dumps(records, default=repr))


def write(schema: str) -> None:
    encode = AvroSerializer(registry, schema)
    names = {"datetime": datetime, "Decimal": decimal.Decimal, "UUID": uuid.UUID}
    produce([(key, encode(value, context)) for key, value in (eval(line, names) for line in sys.stdin)])


def run(folder: str) -> None:
    import grpc_tools.protoc

    included = Path(grpc_tools.__file__).parent / "_proto"
    for file in Path(folder).glob("*.proto"):
        if grpc_tools.protoc.main(["protoc", f"-I{folder}", f"-I{included}", f"--python_out={folder}", str(file)]):
            sys.exit(f"{file} does not compile")
    sys.path.append(folder)
    exec(sys.stdin.read(), globals())


if action == "read":
    read(int(argument))
elif action == "write":
    write(argument)
else:
    run(argument)
