//! Checks the requests and replies of EFS, which is REST with JSON.

use serde_json::{Value, json};
use trowel_sandbox::Request;

use super::{Model, Verdict, check_required, check_scalar, fields, location_name};

pub fn check_request(model: &Model, request: &Request) -> Verdict {
    let operation = find_operation(model, &request.method, &request.path)?;
    let action = operation["name"].as_str().unwrap();
    let input = model.shape(&operation["input"]);
    let members = &input["members"];
    let mut present = Vec::new();

    let slots = operation["http"]["requestUri"].as_str().unwrap().split('/').zip(request.path.split('/'));
    let in_path = slots.filter_map(|(slot, value)| Some((slot.strip_prefix('{')?.strip_suffix('}')?, value)));
    let in_path = in_path.map(|(name, value)| ("uri", name.into(), value.into()));
    let in_query =
        url::form_urlencoded::parse(request.query.as_bytes()).map(|(name, value)| ("querystring", name, value));
    for (location, name, value) in in_path.chain(in_query) {
        let known = fields(members).find(|(known, it)| it["location"] == location && location_name(known, it) == name);
        let (known, member) = known.ok_or(format!("{action}.{name} is unknown"))?;
        // A list is sent by repeating its name.
        let shape = model.shape(member);
        let shape = if shape["type"] == "list" { model.shape(&shape["member"]) } else { shape };
        check_scalar(shape, &value, &format!("{action}.{name}"))?;
        present.push(known.as_str());
    }

    if !request.text.is_empty() && !request.body.is_object() {
        return Err("the body is no JSON object".into());
    }
    check_fields(model, input, &request.body, action)?;
    check_required(input, action, |name| present.contains(&name) || request.body.get(name).is_some())
}

pub fn check_reply(model: &Model, method: &str, path: &str, status: u16, body: &str) -> Verdict {
    let operation = find_operation(model, method, path.split('?').next().unwrap())?;
    let body =
        if body.is_empty() { json!({}) } else { serde_json::from_str(body).map_err(|error| error.to_string())? };
    if status >= 400 {
        return model.check_error(operation, status, body["ErrorCode"].as_str().ok_or("there is no code")?);
    }
    if operation["http"]["responseCode"] != status {
        return Err(format!("the status is not {}", operation["http"]["responseCode"]));
    }
    let output = model.shape(&operation["output"]);
    check_fields(model, output, &body, "body")?;
    check_required(output, "body", |name| body.get(name).is_some())
}

fn find_operation<'a>(model: &'a Model, method: &str, path: &str) -> Result<&'a Value, String> {
    let fills = |(slot, segment): (&str, &str)| slot == segment || (slot.starts_with('{') && !segment.is_empty());
    let is_it = |operation: &&Value| {
        let slots = operation["http"]["requestUri"].as_str().unwrap().split('/');
        operation["http"]["method"] == method
            && slots.clone().count() == path.split('/').count()
            && slots.zip(path.split('/')).all(fills)
    };
    fields(&model.0["operations"]).map(|(_, operation)| operation).find(is_it).ok_or("the call is unknown".into())
}

fn check_fields(model: &Model, shape: &Value, object: &Value, at: &str) -> Verdict {
    fields(object).try_for_each(|(name, field)| {
        let member = shape["members"].get(name).filter(|member| member["location"].is_null());
        let member = member.ok_or(format!("{at}.{name} is unknown"))?;
        check_value(model, model.shape(member), field, &format!("{at}.{name}"))
    })
}

fn check_value(model: &Model, shape: &Value, value: &Value, at: &str) -> Verdict {
    match (shape["type"].as_str().unwrap_or_default(), value) {
        ("structure", Value::Object(_)) => {
            check_fields(model, shape, value, at)?;
            check_required(shape, at, |name| value.get(name).is_some())
        }
        ("list", Value::Array(list)) => {
            list.iter().try_for_each(|item| check_value(model, model.shape(&shape["member"]), item, &format!("{at}[]")))
        }
        ("string", Value::String(text)) => check_scalar(shape, text, at),
        ("integer" | "long" | "double", Value::Number(number)) => check_scalar(shape, &number.to_string(), at),
        // A time is a number of seconds since 1970.
        ("timestamp", Value::Number(_)) | ("boolean", Value::Bool(_)) => Ok(()),
        (kind, _) => Err(format!("{at} is no {kind}")),
    }
}
