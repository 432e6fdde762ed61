//! Measuring a message without decoding it. Its size says little: two bytes on the wire can take
//! hundreds in memory.

use std::sync::LazyLock;

use pbjson_types::{DescriptorProto, FileDescriptorProto, FileDescriptorSet};
use prost::{
    Message,
    encoding::{WireType, decode_key, decode_varint},
};
use tonic::Status;

use crate::{DESCRIPTORS, MAX_MESSAGE_PARTS, footprint};

/// How deep a message is measured, which is deeper than prost decodes.
const MAX_LEVELS: usize = 128;
/// A string or message in one of Trowel's own messages, with the room that its list or map leaves free.
const PART_BYTES: usize = 256;
/// The most memory that one byte of a message can take, once it is decoded.
const MAX_BYTES_PER_WIRE_BYTE: usize = 128;
/// A malformed message up to this length is left for prost to refuse.
const MAX_MALFORMED_BYTES: usize = 1 << 20;

/// A type of message.
struct Layout {
    name: String,
    role: Role,
    nested: Vec<Nested>,
}

/// What a type of message stands for in JSON.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Object,
    List,
    /// A value, or a key with its value. It lies inside the object's or the list's memory.
    Inline,
    NotJson,
}

/// A field that holds a message.
struct Nested {
    number: u32,
    /// The index of its type in [`Schema::layouts`].
    layout: usize,
    /// Whether it is a request's Infrastructure or Worker, which is copied once more as it is checked.
    is_subject: bool,
}

struct Schema {
    layouts: Vec<Layout>,
    /// Each method's path, with the index of its request's type.
    methods: Vec<(String, usize)>,
}

#[derive(Default)]
struct Tally {
    /// Strings and nested messages.
    parts: usize,
    /// The memory of the decoded message at worst, which is when prost has to decode its objects.
    decoded_bytes: usize,
    /// The memory of its objects, once they are converted to JSON.
    json_bytes: usize,
}

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let files = FileDescriptorSet::decode(DESCRIPTORS).expect("they were encoded by the build").file;
    Schema::new(&files)
});

impl Schema {
    fn new(files: &[FileDescriptorProto]) -> Self {
        let types: Vec<_> = files.iter().flat_map(|file| flatten(file.package(), &file.message_type)).collect();
        let index_of = |wanted: &str| types.iter().position(|(name, _)| name == wanted.trim_start_matches('.'));

        let mut layouts = Vec::new();
        for (name, message) in &types {
            let nested = message.field.iter().filter_map(|field| {
                let is_object = field.type_name() == ".google.protobuf.Struct";
                let is_subject = is_object && matches!(field.name(), "infrastructure" | "worker");
                Some(Nested { number: field.number().unsigned_abs(), layout: index_of(field.type_name())?, is_subject })
            });
            let role = match name.strip_prefix("google.protobuf.") {
                Some("Struct") => Role::Object,
                Some("ListValue") => Role::List,
                Some("Value" | "Struct.FieldsEntry") => Role::Inline,
                _ => Role::NotJson,
            };
            layouts.push(Layout { name: name.clone(), role, nested: nested.collect() });
        }

        let mut methods = Vec::new();
        for file in files {
            for service in &file.service {
                for method in &service.method {
                    let path = format!("/{}.{}/{}", file.package(), service.name(), method.name());
                    methods.extend(index_of(method.input_type()).map(|layout| (path, layout)));
                }
            }
        }
        Self { layouts, methods }
    }
}

/// Lists the message types with their full names, including nested types such as a map's entries.
fn flatten<'a>(scope: &str, messages: &'a [DescriptorProto]) -> Vec<(String, &'a DescriptorProto)> {
    let with_inner = |message: &'a DescriptorProto| {
        let name = format!("{scope}.{}", message.name());
        flatten(&name, &message.nested_type).into_iter().chain([(name, message)])
    };
    messages.iter().flat_map(with_inner).collect()
}

/// Refuses a message with too many parts. `name` is the full name of its type.
pub fn check(name: &str, message: &[u8]) -> Result<(), Status> {
    // A part takes two bytes or more.
    if message.len() <= 2 * MAX_MESSAGE_PARTS {
        return Ok(());
    }
    let layout = SCHEMA.layouts.iter().find(|layout| layout.name == name);
    match layout.and_then(|layout| Tally::of(layout, message)) {
        None => Err(Status::invalid_argument(format!("the message is not valid protobuf for {name}"))),
        Some(tally) => tally.check(),
    }
}

/// The memory that it takes to decode a request to the method at this path, and to convert its objects to JSON.
pub fn request_footprint(path: &str, message: &[u8]) -> Result<usize, Status> {
    // A request to no method is never decoded.
    let Some((_, index)) = SCHEMA.methods.iter().find(|(method, _)| method == path) else { return Ok(0) };
    let layout = &SCHEMA.layouts[*index];
    match Tally::of(layout, message) {
        Some(tally) => tally.check().map(|()| tally.decoded_bytes + tally.json_bytes),
        // prost says better what is wrong with it, but may decode most of it first.
        None if message.len() <= MAX_MALFORMED_BYTES => Ok(message.len() * MAX_BYTES_PER_WIRE_BYTE),
        None => Err(Status::invalid_argument(format!("the message is not valid protobuf for {}", layout.name))),
    }
}

impl Tally {
    /// `None` if the message is malformed.
    fn of(layout: &Layout, message: &[u8]) -> Option<Self> {
        let mut tally = Self::default();
        tally.add(layout, message, MAX_LEVELS)?;
        Some(tally)
    }

    fn check(&self) -> Result<(), Status> {
        if self.parts > MAX_MESSAGE_PARTS {
            return Err(Status::out_of_range(format!(
                "the message holds more than the limit of {MAX_MESSAGE_PARTS} strings and nested messages"
            )));
        }
        Ok(())
    }

    fn add(&mut self, layout: &Layout, mut message: &[u8], levels: usize) -> Option<()> {
        let mut children = 0;
        while !message.is_empty() && self.parts <= MAX_MESSAGE_PARTS && levels > 0 {
            let (number, wire_type) = decode_key(&mut message).ok()?;
            let length = match wire_type {
                WireType::LengthDelimited => decode_varint(&mut message).ok()?.try_into().ok()?,
                WireType::Varint => {
                    decode_varint(&mut message).ok()?;
                    0
                }
                WireType::SixtyFourBit => 8,
                WireType::ThirtyTwoBit => 4,
                WireType::StartGroup | WireType::EndGroup => return None,
            };
            let content = message.split_off(..length)?;
            if wire_type == WireType::LengthDelimited {
                children += 1;
                self.add_part(layout, number, content, levels)?;
            }
        }
        let value_bytes = size_of::<pbjson_types::Value>();
        match layout.role {
            Role::Object => {
                // A hash table keeps an eighth of its places free, and a byte to mark each.
                self.decoded_bytes += footprint::vector(children * 8 / 7, size_of::<String>() + value_bytes + 1);
                self.json_bytes += footprint::object(children);
            }
            Role::List => {
                self.decoded_bytes += footprint::vector(children, value_bytes);
                self.json_bytes += footprint::list(children);
            }
            Role::Inline => {}
            Role::NotJson => self.decoded_bytes += children * PART_BYTES,
        }
        Some(())
    }

    fn add_part(&mut self, parent: &Layout, number: u32, content: &[u8], levels: usize) -> Option<()> {
        self.parts += 1;
        let Some(field) = parent.nested.iter().find(|field| field.number == number) else {
            self.decoded_bytes += footprint::string(content.len());
            if parent.role == Role::Inline {
                self.json_bytes += footprint::string(content.len());
            }
            return Some(());
        };
        let json_before = self.json_bytes;
        self.add(&SCHEMA.layouts[field.layout], content, levels - 1)?;
        if field.is_subject {
            self.json_bytes += self.json_bytes - json_before;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::{
        json::{tests::objects, to_struct},
        v1::WorkerRequest,
    };

    const PATH: &str = "/trowel.v1.WorkerActuator/Reconcile";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_request_counts_its_cluster_once_and_its_subject_twice(worker in objects(), cluster in objects()) {
            let request = WorkerRequest {
                worker: Some(to_struct(&worker)),
                cluster: Some(to_struct(&cluster)),
                ..WorkerRequest::default()
            };
            let layout = SCHEMA.layouts.iter().find(|layout| layout.name == "trowel.v1.WorkerRequest").unwrap();
            let tally = Tally::of(layout, &request.encode_to_vec()).unwrap();
            prop_assert_eq!(tally.json_bytes, 2 * footprint::of_value(&worker) + footprint::of_value(&cluster));
            prop_assert!(request_footprint(PATH, &request.encode_to_vec()).unwrap() > tally.json_bytes);
        }

        #[test]
        fn any_short_message_can_be_measured(message in prop::collection::vec(0u8..60, 0..40)) {
            prop_assert!(request_footprint(PATH, &message).is_ok());
        }
    }
}
