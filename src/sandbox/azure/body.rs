//! Turns the body of a PUT into the stored resource. Only the identity of the old resource is kept.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::errors::{bad_request, malformed};
use super::kind::{Kind, set_property};
use super::links::LINKS;
use crate::json::{Fields, new_uuid, overlay, pick};
use crate::reply::Outcome;

/// The body without its `null` fields.
pub fn decode(body: &Value) -> Outcome<Value> {
    let body = without_nulls(body);
    let is_string_map = |tags: &Value| tags.as_object().is_some_and(|tags| tags.values().all(Value::is_string));
    if !body.is_object() || !body.get("tags").is_none_or(is_string_map) {
        return Err(bad_request("InvalidRequestContent", "The request content could not be deserialized."));
    }
    Ok(body)
}

/// "West Europe" is `westeurope`.
pub fn location(body: &Value) -> Outcome<String> {
    match body.text("location").replace(' ', "").to_lowercase() {
        name if name.is_empty() => Err(bad_request("LocationRequired", "The location property is required.")),
        name if name.chars().all(|c| c.is_ascii_alphanumeric()) => Ok(name),
        name => Err(bad_request("LocationNotAvailableForResourceType", format!("The location '{name}' is unknown."))),
    }
}

pub fn resource(kind: Kind, id: &str, name: &str, body: &Value, old: Option<&Value>) -> Outcome<Value> {
    check_name(name)?;
    let identity = old.map_or_else(|| json!({"id": id, "name": name}), |old| pick(old, &["id", "name"]));
    let fields = json!({
        "type": kind.type_name(), "location": location(body)?, "properties": properties(kind.defaults(), body)?,
    });
    let given = match kind {
        Kind::AvailabilitySet => overlay(json!({"sku": {"name": "Classic"}}), &pick(body, &["tags", "sku"])),
        _ => pick(body, &["tags"]),
    };
    let mut resource = overlay(overlay(given, &identity), &fields);
    if let Some(collection) = kind.children() {
        let guid = old.map_or_else(new_uuid, |old| old["properties"].text("resourceGuid").into());
        let children = children(kind, &resource, &body["properties"][collection])?;
        set_property(&mut resource, "resourceGuid", guid.into());
        set_property(&mut resource, collection, children.into());
    }
    Ok(resource)
}

pub fn child(kind: Kind, parent: &Value, name: &str, body: &Value) -> Outcome<Value> {
    check_name(name)?;
    let collection = kind.children().unwrap_or_default();
    Ok(json!({
        "name": name,
        "id": format!("{}/{collection}/{name}", parent.id()),
        "type": format!("{}/{collection}", kind.type_name()),
        "properties": properties(kind.child_defaults(), body)?,
    }))
}

fn children(kind: Kind, parent: &Value, list: &Value) -> Outcome<Vec<Value>> {
    if !list.is_array() && !list.is_null() {
        return Err(malformed("Cannot parse the request."));
    }
    let mut names = HashSet::new();
    let mut children = Vec::new();
    for body in list.as_array().into_iter().flatten() {
        let name = body.text("name");
        if !names.insert(name.to_lowercase()) {
            let message = format!("Resource {} has two child resources with the same name ({name}).", parent.id());
            return Err(malformed(message));
        }
        children.push(child(kind, parent, name, body)?);
    }
    Ok(children)
}

/// Read-only properties are silently dropped, so a client may send back what it has read. All others are kept, whether
/// the sandbox knows them or not.
fn properties(defaults: Value, body: &Value) -> Outcome<Value> {
    let mut given = match &body["properties"] {
        Value::Null => Default::default(),
        Value::Object(given) => given.clone(),
        _ => return Err(malformed("Cannot parse the request.")),
    };
    given.retain(|name, _| {
        !["provisioningState", "resourceGuid", "defaultSecurityRules"].contains(&name.as_str())
            && LINKS.iter().all(|link| link.back != name)
    });
    Ok(overlay(defaults, &given.into()))
}

fn check_name(name: &str) -> Outcome<()> {
    let is_valid = name.len() <= 80
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !name.ends_with(['.', '-'])
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    if is_valid { Ok(()) } else { Err(bad_request("InvalidResourceName", format!("Resource name {name} is invalid."))) }
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(name, field)| (name, without_nulls(field)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => scalar.clone(),
    }
}
