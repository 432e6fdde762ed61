//! Reads AWS's XML replies, as a tree or as JSON.

use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use serde_json::{Value, json};

/// An empty list looks like an empty string in XML. These names are lists, as is every name that ends in `Set`.
const LISTS: &str = "securityGroupInfo ipPermissions ipPermissionsEgress ipRanges ipv6Ranges groups prefixListIds \
    unsuccessful Tags Roles InstanceProfiles PolicyNames AttachedPolicies LoadBalancerDescriptions LoadBalancers \
    LoadBalancerArns TargetGroups Listeners SecurityGroups";

#[derive(Default)]
pub struct Element {
    pub name: String,
    pub text: String,
    pub children: Vec<Element>,
}

/// An object whose one field is the root element.
pub fn to_json(xml: &str) -> Value {
    Element::document(xml).to_json()
}

impl Element {
    /// An element with no name, whose one child is the root.
    pub fn document(xml: &str) -> Element {
        let mut reader = Reader::from_str(xml);
        reader.config_mut().expand_empty_elements = true;
        Element::read(&mut reader, String::new(), xml)
    }

    pub fn child(&self, name: &str) -> Option<&Element> {
        self.children.iter().find(|child| child.name == name)
    }

    fn read(reader: &mut Reader<&[u8]>, name: String, xml: &str) -> Element {
        let mut element = Element { name, ..Element::default() };
        loop {
            match reader.read_event().unwrap_or_else(|error| panic!("{error}: {xml}")) {
                Event::Start(start) => {
                    element.children.push(Element::read(reader, start.local_name().to_string(), xml))
                }
                Event::Text(part) => element.text += &part.xml10_content(),
                Event::GeneralRef(entity) => {
                    element.text += &unescape(&format!("&{};", entity.xml10_content())).unwrap()
                }
                Event::End(_) | Event::Eof => return element,
                _ => {}
            }
        }
    }

    fn to_json(&self) -> Value {
        match self.children.first().map(|child| child.name.as_str()) {
            Some("item" | "member") => self.children.iter().map(Element::to_json).collect(),
            Some(_) => self.children.iter().map(|child| (child.name.clone(), child.to_json())).collect(),
            None if self.name.ends_with("Set") || LISTS.split(' ').any(|list| list == self.name) => json!([]),
            None => self.text.as_str().into(),
        }
    }
}
