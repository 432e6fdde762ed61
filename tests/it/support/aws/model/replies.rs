//! Checks the replies that are XML: those of EC2, IAM, STS and ELB.

use serde_json::Value;

use super::{Model, Verdict, check_required, check_scalar, fields, location_name};
use crate::support::aws::xml::Element;

/// Values that EC2 sends although its model's enumeration lacks them, by shape. The model itself names each of
/// them, in the description of the matching filter.
const SENT_IN_PRACTICE: [(&str, &str); 3] =
    [("AttachmentStatus", "available"), ("State", "available"), ("NetworkInterfaceType", "nat_gateway")];

pub fn check(model: &Model, action: &str, status: u16, body: &str) -> Verdict {
    let operation = model.operation(action)?;
    let mut document = Element::document(body);
    if status != 200 {
        let path: &[_] =
            if model.is_ec2() { &["Response", "Errors", "Error", "Code"] } else { &["ErrorResponse", "Error", "Code"] };
        let code = path.iter().try_fold(&document, |element, name| element.child(name)).ok_or("there is no code")?;
        return model.check_error(operation, status, &code.text);
    }
    let output = &operation["output"];
    let root = document.children.pop().filter(|root| root.name == format!("{action}Response"));
    let mut root = root.ok_or("the root has the wrong name")?;
    // The model leaves out the envelope: the request's ID, and the `return` that EC2 adds to many replies.
    root.children.retain(|child| !["requestId", "return", "ResponseMetadata"].contains(&child.name.as_str()));
    let result = match output["resultWrapper"].as_str() {
        Some(wrapper) => root.child(wrapper).ok_or(format!("{wrapper} is missing"))?,
        None => &root,
    };
    check_structure(model, model.shape(output), result, action)
}

fn check_element(model: &Model, member: &Value, element: &Element, at: &str) -> Verdict {
    let shape = model.shape(member);
    let kind = shape["type"].as_str().unwrap_or_default();
    let has_parts = ["structure", "list", "map"].contains(&kind);
    if (has_parts && !element.text.trim().is_empty()) || (!has_parts && !element.children.is_empty()) {
        return Err(format!("{at} is no {kind}"));
    }
    match kind {
        "structure" => check_structure(model, shape, element, at),
        "list" => element.children.iter().try_for_each(|entry| {
            if entry.name != location_name("member", &shape["member"]) {
                return Err(format!("{at}.{} is not how this list names its entries", entry.name));
            }
            check_element(model, &shape["member"], entry, &format!("{at}[]"))
        }),
        "map" => element.children.iter().try_for_each(|entry| {
            ["key", "value"].into_iter().try_for_each(|name| {
                let part = entry.child(name).filter(|_| entry.name == "entry");
                check_element(model, &shape[name], part.ok_or(format!("{at} has no entry.{name}"))?, at)
            })
        }),
        _ if SENT_IN_PRACTICE.iter().any(|(name, value)| member["shape"] == *name && element.text == *value) => Ok(()),
        _ => check_scalar(shape, &element.text, at),
    }
}

fn check_structure(model: &Model, shape: &Value, element: &Element, at: &str) -> Verdict {
    let members = &shape["members"];
    for child in &element.children {
        let at = format!("{at}.{}", child.name);
        let known = fields(members).find(|(name, member)| location_name(name, member) == child.name);
        check_element(model, known.ok_or(format!("{at} is unknown"))?.1, child, &at)?;
    }
    check_required(shape, at, |name| element.child(location_name(name, &members[name])).is_some())
}
