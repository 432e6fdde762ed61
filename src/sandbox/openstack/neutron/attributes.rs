//! What the API layer checks before a plugin sees a request: names, types and who may send what.

use serde_json::{Map, Value, json};
use uuid::Uuid;

use super::errors::{disallowed, invalid_attribute, invalid_input, malformed};
use super::kind::{Kind, Names};
use crate::json::plain;
use crate::openstack::call::Caller;
use crate::reply::Outcome;

const OWNER: Names = Names("project_id tenant_id");
const READ_ONLY: Names = Names("id status tags routes revision_number created_at updated_at");

/// The fields to create with: converted to their types, and with the owning project filled in.
pub fn for_create(kind: Kind, caller: &Caller, sent: &Value) -> Outcome<Value> {
    let schema = kind.schema();
    let owner = OWNER.iter().find_map(|name| sent[name].as_str()).unwrap_or(&caller.project_id);
    if owner != caller.project_id && !caller.is_admin {
        return Err(malformed(
            "Specifying 'project_id' or 'tenant_id' other than the authenticated project in \
             request requires admin or advsvc privileges",
        ));
    }
    if let Some(name) = schema.required.iter().find(|name| sent.get(name).is_none()) {
        return Err(malformed(format!("Failed to parse request. Required attribute '{name}' not specified")));
    }
    let mut fields = convert_all(sent, |name| {
        if [OWNER, schema.required, schema.fixed, schema.mutable].iter().any(|names| names.has(name)) {
            Ok(())
        } else if READ_ONLY.has(name) {
            Err(malformed(format!("Attribute '{name}' not allowed in POST")))
        } else {
            Err(malformed(format!("Unrecognized attribute(s) '{name}'")))
        }
    })?;
    check_admin_flags(kind, caller, &fields, "create")?;
    for name in OWNER.iter() {
        fields[name] = json!(owner);
    }
    Ok(fields)
}

pub fn for_update(kind: Kind, caller: &Caller, sent: &Value) -> Outcome<Value> {
    let schema = kind.schema();
    let changes = convert_all(sent, |name| {
        // Routes are the one attribute that can be updated but not created.
        if schema.mutable.has(name) || (kind == Kind::Router && name == "routes") {
            Ok(())
        } else if [OWNER, READ_ONLY, schema.required, schema.fixed].iter().any(|names| names.has(name)) {
            Err(malformed(format!("Cannot update read-only attribute {name}")))
        } else {
            Err(malformed(format!("Unrecognized attribute(s) '{name}'")))
        }
    })?;
    check_admin_flags(kind, caller, &changes, "update")?;
    Ok(changes)
}

fn check_admin_flags(kind: Kind, caller: &Caller, fields: &Value, verb: &str) -> Outcome<()> {
    match ["shared", "router:external"].into_iter().find(|&flag| fields[flag] == true) {
        Some(flag) if !caller.is_admin => {
            let rule = format!("rule:{verb}_{}", kind.singular());
            Err(disallowed(&format!("({rule} and {rule}:{flag})")))
        }
        _ => Ok(()),
    }
}

fn convert_all(sent: &Value, check_name: impl Fn(&str) -> Outcome<()>) -> Outcome<Value> {
    let mut fields = Map::new();
    for (name, value) in sent.as_object().into_iter().flatten() {
        check_name(name)?;
        fields.insert(name.clone(), convert(name, value)?);
    }
    Ok(fields.into())
}

/// An attribute has the same type in every kind that has it.
pub fn convert(name: &str, value: &Value) -> Outcome<Value> {
    let text = plain(value);
    let refuse = |reason: &str| invalid_attribute(name, format!("'{text}' {reason}"));
    let unconvertible = |reason: &str| invalid_input(format!("'{text}' {reason}"));
    match name {
        "name" | "description" | "device_id" | "device_owner" => match value.as_str() {
            None => Err(refuse("is not a valid string")),
            Some(text) if text.chars().count() > 255 => Err(refuse("exceeds maximum length of 255")),
            Some(_) => Ok(value.clone()),
        },
        "admin_state_up"
        | "shared"
        | "router:external"
        | "port_security_enabled"
        | "enable_dhcp"
        | "enable_snat"
        | "stateful" => boolean(&text).map(Value::from).ok_or_else(|| unconvertible("cannot be converted to boolean")),
        "port_range_min" | "port_range_max" | "subnetpool_id" if value.is_null() => Ok(Value::Null),
        "ip_version" | "mtu" | "prefixlen" | "default_prefixlen" | "min_prefixlen" | "max_prefixlen"
        | "port_range_min" | "port_range_max" => {
            text.parse::<u32>().map(Value::from).map_err(|_| unconvertible("is not an integer"))
        }
        "network_id" | "subnetpool_id" => {
            Uuid::parse_str(&text).map(|_| value.clone()).map_err(|_| refuse("is not a valid UUID"))
        }
        "dns_nameservers"
        | "host_routes"
        | "allocation_pools"
        | "prefixes"
        | "fixed_ips"
        | "external_fixed_ips"
        | "security_groups"
        | "allowed_address_pairs"
        | "routes"
        | "availability_zone_hints" => match value {
            Value::Null => Ok(json!([])),
            Value::Array(_) => Ok(value.clone()),
            _ => Err(refuse("is not a list")),
        },
        _ => Ok(value.clone()),
    }
}

pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}
