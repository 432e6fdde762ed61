//! The rights that a call needs.
//!
//! A policy's `Resource` is evaluated for roles and instance profiles. For other resources it always matches.

use super::call::Call;
use super::iam::Iam;
use super::policy;
use super::wire::{Api, Outcome, Refusal};
use crate::json::Fields;

pub fn authorize(call: &Call, iam: &Iam) -> Outcome<()> {
    // No policy can forbid a caller to ask who it is.
    if call.api == Api::Sts && call.action == "GetCallerIdentity" {
        return Ok(());
    }
    let policies = iam.policies_of(&call.key.holder);
    let require = |action: &str, resource: Option<&str>| {
        let is_allowed = policy::permits(&policies, &format!("{}:{action}", call.api.name()), resource);
        if is_allowed { Ok(()) } else { Err(denial(call, action)) }
    };
    let role = call.form.get("RoleName").map(|name| iam.role_arn(call, name));
    let profile = call.form.get("InstanceProfileName").map(|name| iam.profile_arn(call, name));
    require(call.action, profile.as_deref().or(role.as_deref()).or(call.form.get("RoleArn")))?;
    if call.action == "AddRoleToInstanceProfile" {
        require("PassRole", role.as_deref())?;
    }
    tagging_action(call).map_or(Ok(()), |action| require(action, None))
}

/// Creating something with tags also needs the right to tag it.
fn tagging_action(call: &Call) -> Option<&'static str> {
    let has = |list| call.form.list(list).next().is_some();
    match call.api {
        Api::Ec2 => has("TagSpecification").then_some("CreateTags"),
        Api::ClassicElb | Api::Elb => has("Tags.member").then_some("AddTags").filter(|_| call.action != "RemoveTags"),
        Api::Efs => (!call.request.body.items("Tags").is_empty()).then_some("TagResource"),
        Api::Iam | Api::Sts => None,
    }
}

pub fn denial(call: &Call, action: &str) -> Refusal {
    let code = match call.api {
        Api::Ec2 => "UnauthorizedOperation",
        Api::Efs => "AccessDeniedException",
        _ => "AccessDenied",
    };
    let caller = call.caller();
    let service = call.api.name();
    Refusal::new(403, code, format!("User: {caller} is not authorized to perform: {service}:{action}"))
}
