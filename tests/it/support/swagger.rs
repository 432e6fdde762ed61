//! Checks traffic against metal-api's Swagger document. Without the document, every check passes and the test is
//! reported as left out, which under `CI=true` fails it.

use serde_json::Value;
use trowel_sandbox::{Request, Service};

use super::{read_json, upstream_data};

/// The document requires these fields, but the Go extension and FCM leave them unset, and the server accepts that.
const OPTIONAL_IN_PRACTICE: [(&str, &str); 2] =
    [("v1.IPUpdateRequest", "type"), ("v1.MachineUpdateRequest", "description")];

thread_local! {
    // A test has a thread to itself, so each that needs the document is reported, and only once.
    static DOCUMENT: Option<Value> = upstream_data("metal/metal-api.json").map(read_json);
}

/// Requests to other services than metal-api pass.
#[track_caller]
pub fn check_request(request: &Request) {
    if request.service == Service::Metal {
        let Request { method, path, body, .. } = request;
        assert_eq!(request_flaw(method, path, body), None, "{method} {path} {body}");
    }
}

#[track_caller]
pub fn check_reply(method: &str, path: &str, status: u16, body: &Value) {
    assert_eq!(reply_flaw(method, path, status, body), None, "{method} {path}: {status} {body}");
}

pub fn request_flaw(method: &str, path: &str, body: &Value) -> Option<String> {
    flaw(method, path, |document, operation| {
        match items(&operation["parameters"]).iter().find(|parameter| parameter["in"] == "body") {
            Some(parameter) => conform(document, &parameter["schema"], body, "body"),
            None if body.is_null() => Ok(()),
            None => Err("the call takes no body".into()),
        }
    })
}

pub fn reply_flaw(method: &str, path: &str, status: u16, body: &Value) -> Option<String> {
    flaw(method, path, |document, operation| {
        let replies = &operation["responses"];
        let default = if status >= 400 { replies.get("default") } else { None };
        let reply = replies.get(status.to_string()).or(default);
        conform(document, &reply.ok_or(format!("status {status} is unknown"))?["schema"], body, "body")
    })
}

fn flaw(method: &str, path: &str, check: impl Fn(&Value, &Value) -> Result<(), String>) -> Option<String> {
    DOCUMENT.with(|document| {
        let document = document.as_ref()?;
        let calls = document["paths"].as_object().unwrap().iter().filter(|(template, _)| fits(template, path));
        let calls = calls.filter_map(|(template, methods)| Some((template, methods.get(method.to_lowercase())?)));
        match calls.min_by_key(|(template, _)| template.matches('{').count()) {
            Some((_, operation)) => check(document, operation).err(),
            None => Some("the call is unknown".into()),
        }
    })
}

fn fits(template: &str, path: &str) -> bool {
    let fills = |(slot, segment): (&str, &str)| slot == segment || (slot.starts_with('{') && !segment.is_empty());
    template.split('/').count() == path.split('/').count() && template.split('/').zip(path.split('/')).all(fills)
}

fn conform(document: &Value, schema: &Value, value: &Value, at: &str) -> Result<(), String> {
    let definition = schema["$ref"].as_str().and_then(|reference| reference.strip_prefix("#/definitions/"));
    let schema = definition.map_or(schema, |name| &document["definitions"][name]);
    let kind = schema["type"].as_str().unwrap_or("object");
    match (kind, value) {
        _ if schema["enum"].is_array() && !items(&schema["enum"]).contains(value) => {
            Err(format!("{at} is none of {}", schema["enum"]))
        }
        ("string", Value::String(text)) if schema["format"] == "date-time" => {
            text.parse::<jiff::Timestamp>().map(drop).map_err(|_| format!("{at} is no time"))
        }
        ("string", Value::String(_)) | ("boolean", Value::Bool(_)) | ("number", Value::Number(_)) => Ok(()),
        ("integer", Value::Number(number)) if !number.is_f64() => Ok(()),
        ("array", Value::Array(list)) => {
            list.iter().try_for_each(|item| conform(document, &schema["items"], item, &format!("{at}[]")))
        }
        ("object", Value::Object(fields)) => {
            let mut required = items(&schema["required"]).iter().filter_map(Value::as_str);
            let is_excused = |name| OPTIONAL_IN_PRACTICE.contains(&(definition.unwrap_or_default(), name));
            if let Some(name) = required.find(|&name| value[name].is_null() && !is_excused(name)) {
                return Err(format!("{at}.{name} is missing"));
            }
            fields.iter().try_for_each(|(name, field)| {
                let known = schema["properties"].get(name).or(schema.get("additionalProperties"));
                let known = known.ok_or(format!("{at}.{name} is unknown"))?;
                // Go writes `null` for an unset pointer, list or map, which Swagger 2 cannot say.
                if field.is_null() { Ok(()) } else { conform(document, known, field, &format!("{at}.{name}")) }
            })
        }
        _ => Err(format!("{at} is no {kind}")),
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
