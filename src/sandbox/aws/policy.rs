//! Policies: whether one is well formed, and what it allows.
//!
//! Actions, resources, trusted principals and the external ID are evaluated. Other conditions always match.

use serde_json::Value;

use super::call::Call;
use super::wildcard::is_like;
use super::wire::{Outcome, bad_request};

#[derive(Clone)]
pub struct Policy {
    /// IAM returns the document exactly as it was sent.
    pub text: String,
    document: Value,
}

impl Policy {
    pub fn everything() -> Policy {
        let document = serde_json::json!({"Statement": {"Effect": "Allow", "Action": "*", "Resource": "*"}});
        Policy { text: document.to_string(), document }
    }

    /// Reads the request's policy on what an identity may do.
    pub fn permissions(call: &Call) -> Outcome<Policy> {
        Policy::parse(call.form.sized("PolicyDocument", 1..=131_072)?, "Resource", "Principal")
    }

    /// Reads a policy on who may assume a role.
    pub fn trust(call: &Call, parameter: &str) -> Outcome<Policy> {
        Policy::parse(call.form.sized(parameter, 1..=131_072)?, "Principal", "Resource")
    }

    fn parse(text: &str, needed: &str, prohibited: &str) -> Outcome<Policy> {
        let policy = Policy { text: text.into(), document: serde_json::from_str(text).unwrap_or_default() };
        let is_sound = |statement: &Value| {
            let has = |field: &str| !statement[field].is_null() || !statement[format!("Not{field}")].is_null();
            matches!(statement["Effect"].as_str(), Some("Allow" | "Deny"))
                && (has("Action") && has(needed) && !has(prohibited))
        };
        if policy.statements().is_empty() || !policy.statements().iter().all(is_sound) {
            return Err(bad_request("MalformedPolicyDocument", "Syntax errors in policy."));
        }
        Ok(policy)
    }

    /// IAM's quotas do not count whitespace.
    pub fn size(&self) -> usize {
        self.text.chars().filter(|c| !c.is_whitespace()).count()
    }

    /// Whether a caller known by any of `names` may assume the role.
    pub fn trusts(&self, names: &[&str], external_id: Option<&str>) -> bool {
        allows(self.statements().iter().filter(|statement| {
            let wanted_id = &statement["Condition"]["StringEquals"]["sts:ExternalId"];
            let mut principals = texts(&statement["Principal"]["AWS"]).chain(texts(&statement["Principal"]));
            covers(statement, "sts:AssumeRole")
                && principals.any(|principal| principal == "*" || names.contains(&principal))
                && (wanted_id.is_null() || texts(wanted_id).any(|id| Some(id) == external_id))
        }))
    }

    fn statements(&self) -> &[Value] {
        one_or_many(&self.document["Statement"])
    }
}

/// A resource of `None` matches every statement.
pub fn permits(policies: &[&Policy], action: &str, resource: Option<&str>) -> bool {
    let names_resource = |statement: &Value| {
        let Some(resource) = resource else { return true };
        let lists = |field| texts(&statement[field]).any(|pattern| is_like(resource, pattern));
        if statement["NotResource"].is_null() { lists("Resource") } else { !lists("NotResource") }
    };
    let statements = policies.iter().flat_map(|policy| policy.statements());
    allows(statements.filter(|statement| covers(statement, action) && names_resource(statement)))
}

/// Some statement must apply, and none that applies may deny.
fn allows<'a>(applying: impl Iterator<Item = &'a Value>) -> bool {
    let mut is_allowed = false;
    for statement in applying {
        if statement["Effect"] != "Allow" {
            return false;
        }
        is_allowed = true;
    }
    is_allowed
}

fn covers(statement: &Value, action: &str) -> bool {
    let lists =
        |field| texts(&statement[field]).any(|pattern| is_like(&action.to_lowercase(), &pattern.to_lowercase()));
    if statement["NotAction"].is_null() { lists("Action") } else { !lists("NotAction") }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    one_or_many(value).iter().filter_map(Value::as_str)
}
