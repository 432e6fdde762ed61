//! Request bodies as Go reads them: `null` is absence, unknown fields are ignored, a wrong type is
//! refused.

use serde_json::Value;

use super::errors::bad_request;
use crate::json::Fields;
use crate::reply::Outcome;

/// The body without its `null` fields.
pub fn decode(body: &Value) -> Outcome<Value> {
    let mut fields = body.as_object().cloned().ok_or_else(|| bad_request("the body is not a JSON object"))?;
    fields.retain(|_, value| !value.is_null());
    match fields.iter().find(|(name, value)| !has_its_type(name, value)) {
        Some((name, _)) => Err(bad_request(format!("json: cannot unmarshal the value of field {name}"))),
        None => Ok(fields.into()),
    }
}

/// A name has the same type in every call.
fn has_its_type(name: &str, value: &Value) -> bool {
    let list_of = |is: fn(&Value) -> bool| value.as_array().is_some_and(|items| items.iter().all(is));
    let map_of = |is: fn(&Value) -> bool| value.as_object().is_some_and(|fields| fields.values().all(is));
    match name {
        "id"
        | "name"
        | "description"
        | "hostname"
        | "type"
        | "user_data"
        | "addressfamily"
        | "ipaddress"
        | "networkprefix"
        | "allocationuuid"
        | "projectid"
        | "partitionid"
        | "networkid"
        | "parentnetworkid"
        | "machineid"
        | "sizeid"
        | "imageid"
        | "partition_id"
        | "allocation_name"
        | "allocation_project"
        | "allocation_hostname"
        | "allocation_image_id" => value.is_string(),
        "nat" | "shared" | "privatesuper" | "underlay" | "allocation_succeeded" => value.is_boolean(),
        "vrf" => value.is_i64(),
        "tags" | "prefixes" | "destinationprefixes" | "ssh_pub_keys" | "network_ids" => list_of(Value::is_string),
        "networks" => list_of(Value::is_object),
        "labels" => map_of(Value::is_string),
        "length" => map_of(|bits| bits.as_u64().is_some_and(|bits| bits <= u8::MAX.into())),
        _ => true,
    }
}

pub fn required<'a>(body: &'a Value, name: &str) -> Outcome<&'a str> {
    match body.text(name) {
        "" => Err(bad_request(format!("{name} should not be empty"))),
        text => Ok(text),
    }
}

/// Whether `entity` equals `query` in each of the named fields that the query has.
pub fn agrees(entity: &Value, query: &Value, names: &[&str]) -> bool {
    names.iter().all(|&name| query.get(name).is_none_or(|wanted| entity[name] == *wanted))
}

/// Whether the list `name` of `entity` has every item of the query's.
pub fn includes(entity: &Value, query: &Value, name: &str) -> bool {
    query.items(name).iter().all(|wanted| entity.items(name).contains(wanted))
}
