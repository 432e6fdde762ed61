//! Counting a message's strings and nested messages without decoding it. Its size says little:
//! two bytes on the wire can take hundreds in memory.

use std::sync::LazyLock;

use pbjson_types::{DescriptorProto, FileDescriptorSet};
use prost::{
    Message,
    encoding::{WireType, decode_key, decode_varint},
};
use tonic::Status;

use crate::{DESCRIPTORS, MAX_MESSAGE_PARTS};

/// More than prost decodes.
const LEVELS: usize = 128;

/// A type of message.
struct Layout {
    name: String,
    /// The number of each field that holds a message, with the place of its type in [`LAYOUTS`].
    nested: Vec<(u32, usize)>,
}

static LAYOUTS: LazyLock<Vec<Layout>> = LazyLock::new(|| {
    let files = FileDescriptorSet::decode(DESCRIPTORS).expect("they were encoded by the build").file;
    let types: Vec<_> = files.iter().flat_map(|file| flatten(file.package(), &file.message_type)).collect();
    let place = |wanted: &str| types.iter().position(|(name, _)| name == wanted.trim_start_matches('.'));
    let layout = |(name, message): &(String, &DescriptorProto)| {
        let nested = message.field.iter().filter_map(|it| Some((it.number().unsigned_abs(), place(it.type_name())?)));
        Layout { name: name.clone(), nested: nested.collect() }
    };
    types.iter().map(layout).collect()
});

/// With their full names, and with those declared inside them, as a map's entries are.
fn flatten<'a>(scope: &str, messages: &'a [DescriptorProto]) -> Vec<(String, &'a DescriptorProto)> {
    let with_inner = |message: &'a DescriptorProto| {
        let name = format!("{scope}.{}", message.name());
        flatten(&name, &message.nested_type).into_iter().chain([(name, message)])
    };
    messages.iter().flat_map(with_inner).collect()
}

/// `name` is the full name of the message's type.
pub fn check(name: &str, message: &[u8]) -> Result<(), Status> {
    // A part takes two bytes or more.
    if message.len() <= 2 * MAX_MESSAGE_PARTS {
        return Ok(());
    }
    let mut parts = 0;
    match LAYOUTS.iter().find(|it| it.name == name).and_then(|it| count(it, message, LEVELS, &mut parts)) {
        None => Err(Status::invalid_argument(format!("the message is not valid protobuf for {name}"))),
        Some(()) if parts > MAX_MESSAGE_PARTS => Err(Status::out_of_range(format!(
            "the message holds more than the limit of {MAX_MESSAGE_PARTS} strings and nested messages"
        ))),
        Some(()) => Ok(()),
    }
}

/// `None` if the message is malformed.
fn count(layout: &Layout, mut message: &[u8], levels: usize, parts: &mut usize) -> Option<()> {
    while !message.is_empty() && *parts <= MAX_MESSAGE_PARTS && levels > 0 {
        let (number, wire_type) = decode_key(&mut message).ok()?;
        let length = match wire_type {
            WireType::LengthDelimited => decode_varint(&mut message).ok()?.try_into().ok()?,
            WireType::Varint => decode_varint(&mut message).ok().and(Some(0))?,
            WireType::SixtyFourBit => 8,
            WireType::ThirtyTwoBit => 4,
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        let content = message.split_off(..length)?;
        if wire_type == WireType::LengthDelimited {
            *parts += 1;
            if let Some((_, place)) = layout.nested.iter().find(|(nested, _)| *nested == number) {
                count(&LAYOUTS[*place], content, levels - 1, parts)?;
            }
        }
    }
    Some(())
}
