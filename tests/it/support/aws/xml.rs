//! Converts AWS's XML replies to JSON.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use serde_json::{Value, json};

/// An empty list looks like an empty string in XML. These names are lists, as is every name that ends in `Set`.
const LISTS: &str = "securityGroupInfo ipPermissions ipPermissionsEgress ipRanges ipv6Ranges groups prefixListIds \
    Tags Roles InstanceProfiles PolicyNames AttachedPolicies";

/// An object whose one field is the root element.
pub fn to_json(xml: &str) -> Value {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    content(&mut reader, "", xml)
}

fn content(reader: &mut Reader<&[u8]>, name: &str, xml: &str) -> Value {
    let mut children = Vec::new();
    let mut text = String::new();
    loop {
        match reader.read_event().unwrap_or_else(|error| panic!("{error}: {xml}")) {
            Event::Start(start) => {
                let name = start.local_name().to_string();
                children.push((name.clone(), content(reader, &name, xml)));
            }
            Event::Text(part) => text += &part.xml10_content(),
            Event::GeneralRef(entity) => text += &unescape(&format!("&{};", entity.xml10_content())).unwrap(),
            Event::End(_) | Event::Eof => break,
            _ => {}
        }
    }
    match children.first().map(|(name, _)| name.as_str()) {
        Some("item" | "member") => children.into_iter().map(|(_, item)| item).collect(),
        Some(_) => children.into_iter().collect(),
        None if name.ends_with("Set") || LISTS.split(' ').any(|list| list == name) => json!([]),
        None => text.into(),
    }
}
