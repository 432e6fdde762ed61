//! Lists: filters, field selection and paging.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::attributes::boolean;
use super::errors::{bad_request, invalid_input, malformed};
use super::kind::{Kind, Names};
use super::store::Neutron;
use crate::json::{Fields, pick, plain};
use crate::openstack::call::{Call, Caller};
use crate::reply::{Outcome, Reply};

const COMMON_FILTERS: Names = Names("id project_id tenant_id description revision_number tags");
const NOT_FILTERS: Names = Names("fields limit marker");

impl Neutron {
    pub(super) fn list(&mut self, kind: Kind, call: &Call, caller: &Caller) -> Outcome {
        let filters = filters(kind, call)?;
        if let Some(limit) = call.parameter("limit").filter(|limit| limit.parse::<usize>().is_err()) {
            let reason = format!("Limit must be an integer 0 or greater and not '{limit}'");
            return Err(bad_request("limit", reason));
        }
        if kind == Kind::SecurityGroup {
            self.default_security_group(&caller.project_id)?;
        }
        let size = call.page_size();
        let after = match (size, call.parameter("marker")) {
            (Some(_), Some(marker)) => self.find(kind, caller, marker)?.id(),
            _ => "",
        };
        let conditions = Vec::from_iter(filters.iter().map(|(name, values)| (*name, values.as_slice())));
        let page: Vec<_> = (self.candidates(kind, &conditions))
            .filter(|found| found.id() > after && self.is_visible(kind, caller, found))
            .filter(|found| filters.iter().all(|(name, values)| matches(found, name, values)))
            .take(size.unwrap_or(usize::MAX))
            .collect();

        let shown: Value = page.iter().map(|found| select(call, self.show(kind, found))).collect();
        let mut body = json!({kind.plural(): shown});
        if let Some(size) = size {
            body[format!("{}_links", kind.plural())] = links(call, &page, size);
        }
        Ok(Reply::ok(body))
    }
}

/// Cuts a resource down to the `fields` that the query names, if it names any.
pub fn select(call: &Call, resource: Value) -> Value {
    match call.parameters("fields").as_slice() {
        [] => resource,
        names => pick(&resource, names),
    }
}

fn filters<'a>(kind: Kind, call: &'a Call) -> Outcome<BTreeMap<&'a str, Vec<&'a str>>> {
    let mut filters = BTreeMap::<_, Vec<_>>::new();
    for (name, value) in call.query.iter().filter(|(name, _)| !NOT_FILTERS.has(name)) {
        if !COMMON_FILTERS.has(name) && !kind.schema().filters.has(name) {
            return Err(malformed(format!("['{name}'] is invalid attribute for filtering")));
        }
        if name == "fixed_ips" && !value.contains('=') {
            return Err(invalid_input(format!("'{value}' is not of the form <key>=[value]")));
        }
        filters.entry(name.as_str()).or_default().push(value.as_str());
    }
    Ok(filters)
}

/// A filter that is repeated matches any of its values.
fn matches(resource: &Value, name: &str, values: &[&str]) -> bool {
    if name == "fixed_ips" {
        return resource.items(name).iter().any(|fixed_ip| matches_fixed_ip(fixed_ip, values));
    }
    values.iter().any(|&value| match &resource[name] {
        Value::Bool(flag) => boolean(value) == Some(*flag),
        Value::Array(items) => items.iter().any(|item| item == value),
        Value::Null => false,
        scalar => plain(scalar) == value,
    })
}

/// Terms look like `subnet_id=…`. Each key that is named must match one of its values.
fn matches_fixed_ip(fixed_ip: &Value, terms: &[&str]) -> bool {
    let terms = terms.iter().filter_map(|term| term.split_once('='));
    ["subnet_id", "ip_address"].into_iter().all(|key| {
        let mut wanted = terms.clone().filter(|&(name, _)| name == key).peekable();
        wanted.peek().is_none() || wanted.any(|(_, value)| fixed_ip[key] == value)
    })
}

/// A full page links to a next page, even when that page will be empty.
fn links(call: &Call, page: &[&Value], size: usize) -> Value {
    let limit = size.to_string();
    let link = |rel, marker: Option<&&Value>, extra: &[(&str, &str)]| {
        let mut query: Vec<_> = (call.query.iter())
            .map(|(name, value)| (name.as_str(), value.as_str()))
            .filter(|&(name, _)| name != "limit" && name != "marker")
            .collect();
        query.push(("limit", &limit));
        query.extend(marker.map(|marker| ("marker", marker.id())));
        call.page_link(rel, &[&query, extra].concat())
    };
    let next = (page.len() == size).then(|| link("next", page.last(), &[]));
    next.into_iter().chain([link("previous", page.first(), &[("page_reverse", "True")])]).collect()
}
