//! The toolkit that sections read their keys with. It notes a mistake and carries on, so that one pass finds all.
//!
//! A value from a file is hidden in an error unless it was read as an ordinary one. A secret under a misspelt
//! key, or on a line that does not parse, is therefore hidden without anyone having to recognise it.

mod context;
mod document;
mod expand;
mod files;
mod hints;
mod include;
mod keys;
pub mod kinds;
mod layers;
mod problems;
mod reading;
mod schema;
mod secrets;
mod snippet;
mod stand_ins;
mod table;
pub mod units;
mod value;
mod written;

pub(super) use self::keys::keys;
pub use self::{
    context::{Check, SchemaLanguage, Syntax},
    expand::Environment,
    files::{Disk, FileSet, Files},
    hints::{did_you_mean, is_name_character, looks_secret},
    keys::{Field, Kind},
    problems::Problems,
    reading::read,
    schema::{Declaration, Declarations, Shape, json_schema},
    secrets::Secrets,
    table::{Named, Table},
    value::Value,
    written::{Fingerprint, Refusal, Written},
};
