//! Checks the requests that are forms: those to EC2, IAM, STS and ELB.

use serde_json::{Value, json};
use trowel_sandbox::Request;

use super::{Model, Verdict, check_required, check_scalar, fields, location_name};

pub fn check(model: &Model, request: &Request) -> Verdict {
    let operation = model.operation(request.action())?;
    // `Filter.1.Name=x` becomes `{"Filter": {"1": {"Name": "x"}}}`.
    let mut tree = json!({});
    for (name, value) in fields(&request.body).filter(|(name, _)| !["Action", "Version"].contains(&name.as_str())) {
        let mut place = &mut tree;
        for part in name.split('.') {
            if place.is_string() {
                return Err(format!("{name} is part of something that has a value itself"));
            }
            place = &mut place[part];
        }
        *place = value.clone();
    }
    check_structure(model, model.shape(&operation["input"]), &tree, request.action())
}

fn check_value(model: &Model, shape: &Value, value: &Value, at: &str) -> Verdict {
    match (shape["type"].as_str(), value) {
        (Some("structure"), Value::Object(_)) => check_structure(model, shape, value, at),
        (Some("list"), Value::Object(_)) => check_list(model, shape, value, at),
        // Outside EC2, an empty list is sent as its name with no value.
        (Some("list"), Value::String(text)) if text.is_empty() && !model.is_ec2() => Ok(()),
        (_, Value::String(text)) => check_scalar(shape, text, at),
        _ => Err(format!("{at} has no parts")),
    }
}

fn check_structure(model: &Model, shape: &Value, value: &Value, at: &str) -> Verdict {
    let members = &shape["members"];
    for (name, field) in fields(value) {
        let known = fields(members).find(|(known, member)| parameter_name(model, known, member) == *name);
        let (_, member) = known.ok_or(format!("{at}.{name} is unknown"))?;
        check_value(model, model.shape(member), field, &format!("{at}.{name}"))?;
    }
    check_required(shape, at, |name| value.get(parameter_name(model, name, &members[name])).is_some())
}

/// EC2 writes `List.1`, and the others write `List.member.1`.
fn check_list(model: &Model, shape: &Value, value: &Value, at: &str) -> Verdict {
    let entries = match value.get("member") {
        _ if model.is_ec2() => value,
        Some(entries) if entries.is_object() && fields(value).count() == 1 => entries,
        _ => return Err(format!("{at} must list its entries under `member`")),
    };
    let count = fields(entries).count();
    if shape["max"].as_u64().is_some_and(|max| count as u64 > max) {
        return Err(format!("{at} has more than {} entries", shape["max"]));
    }
    (1..=count).try_for_each(|index| {
        let entry = entries.get(index.to_string()).ok_or(format!("{at} is not numbered from 1 without gaps"))?;
        check_value(model, model.shape(&shape["member"]), entry, &format!("{at}.{index}"))
    })
}

fn parameter_name(model: &Model, name: &str, member: &Value) -> String {
    let name = location_name(name, member);
    match member["queryName"].as_str() {
        _ if !model.is_ec2() => name.into(),
        Some(special) => special.into(),
        None => name[..1].to_uppercase() + &name[1..],
    }
}
