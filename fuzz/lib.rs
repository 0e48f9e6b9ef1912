//! Makes a fuzz target of a property in src/properties.

use std::{fs, path::Path};

#[macro_export]
macro_rules! target {
    ($property:ident) => {
        use siding::properties::$property as PROPERTY;

        libfuzzer_sys::fuzz_target!(
            init: $crate::write_samples(env!("CARGO_BIN_NAME"), PROPERTY.samples),
            |input: &[u8]| { (PROPERTY.check)(input); }
        );
    };
}

/// Into the folder where `cargo fuzz` keeps that target's inputs.
pub fn write_samples(target: &str, samples: &[&[u8]]) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for (number, sample) in samples.iter().enumerate() {
        fs::write(corpus.join(format!("sample-{number}")), sample).unwrap();
    }
}
