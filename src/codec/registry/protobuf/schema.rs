//! Compiles a `.proto` file with its imports, and finds its messages by name or by place.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use prost::Message as _;
use prost_reflect::{FileDescriptor, MessageDescriptor, prost_types::FileDescriptorProto};
use protox::{
    Compiler,
    file::{File, FileResolver, GoogleFileResolver},
};

use super::shared_types;

const OWN_NAME: &str = "the-schema.proto";

pub struct Schema {
    file: FileDescriptor,
    /// Whether the types behind its `map` fields are implied. Confluent's clients differ on whether those have a place.
    has_implied_types: bool,
    /// The message to write, unless a header names another.
    message: Option<String>,
}

/// Nothing is read from the disk.
struct Imports(Vec<(String, String)>);

/// Some clients register a compiled file, in base64, and some registries give it back so.
fn compiled(text: &str) -> Option<FileDescriptorProto> {
    FileDescriptorProto::decode(&BASE64_STANDARD.decode(text.trim()).ok()?[..]).ok()
}

impl FileResolver for Imports {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        if let Ok(file) = GoogleFileResolver::new().open_file(name) {
            return Ok(file);
        }
        let own = self.0.iter().find(|(own, _)| own == name).map(|(_, text)| text.clone());
        let text = own.or_else(|| shared_types::source(name)).ok_or_else(|| protox::Error::file_not_found(name))?;
        match compiled(&text) {
            Some(file) => Ok(File::from_file_descriptor_proto(FileDescriptorProto { name: Some(name.into()), ..file })),
            None => File::from_source(name, &text),
        }
    }
}

impl Schema {
    /// The last of `texts`. The others are its imports, by name.
    pub fn parse(mut texts: Vec<(String, String)>, message: Option<String>) -> Result<Self, String> {
        let (name, own) = texts.last_mut().ok_or("it is empty")?;
        *name = OWN_NAME.into();
        let has_implied_types = compiled(own).is_none() && !own.contains("map_entry");
        let mut compiler = Compiler::with_file_resolver(Imports(texts));
        // Only this form of the error has the line.
        compiler.open_file(OWN_NAME).map_err(|error| format!("{error:?}").replace(&format!("{OWN_NAME}:"), "line "))?;
        let file = compiler.descriptor_pool().get_file_by_name(OWN_NAME).ok_or("it is empty")?;
        if file.messages().next().is_none() {
            return Err("it defines no message".into());
        }
        Ok(Self { file, has_implied_types, message })
    }

    pub fn at(&self, indexes: &[usize]) -> Result<MessageDescriptor, String> {
        let follow = |counts_maps: bool| {
            let (first, rest) = indexes.split_first()?;
            let inner = |outer: MessageDescriptor, index: &usize| {
                outer.child_messages().filter(|inner| counts_maps || !inner.is_map_entry()).nth(*index)
            };
            rest.iter().try_fold(self.file.messages().nth(*first)?, inner).filter(|found| !found.is_map_entry())
        };
        match (follow(true), follow(!self.has_implied_types)) {
            (Some(one), Some(other)) if one != other => Err(format!(
                "its type could be {} or {}, since clients count a nested message that follows a map field differently; \
                 in the schema, put nested messages before map fields",
                one.full_name(),
                other.full_name()
            )),
            (one, other) => one.or(other).ok_or_else(|| format!("the schema has no message at the place {indexes:?}")),
        }
    }

    /// With its indexes.
    pub fn named(&self, name: Option<&str>) -> Result<(MessageDescriptor, Vec<usize>), String> {
        let Some(name) = name.or(self.message.as_deref()) else { return Ok((self.at(&[0])?, vec![0])) };
        let kind = self.file.parent_pool().get_message_by_name(name).filter(|kind| kind.parent_file() == self.file);
        let kind = kind.ok_or_else(|| {
            let known = Vec::from_iter(self.file.messages().take(20).map(|kind| kind.full_name().to_owned()));
            format!("the schema has no message {name}; it has {}", known.join(", "))
        })?;
        let place = |kind: MessageDescriptor| match kind.parent_message() {
            Some(outer) => outer.child_messages().position(|inner| inner == kind),
            None => self.file.messages().position(|other| other == kind),
        };
        let mut indexes =
            Vec::from_iter(std::iter::successors(Some(kind), MessageDescriptor::parent_message).filter_map(place));
        indexes.reverse();
        Ok((self.at(&indexes)?, indexes))
    }
}
