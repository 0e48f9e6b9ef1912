#![no_main]
siding_fuzz::target!(AVRO);
