#![no_main]
siding_fuzz::target!(FRAMES);
