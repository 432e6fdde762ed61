//! Whether IAM's policies and quotas allow what a dry run has planned.
//!
//! EC2's own `DryRun` is not used: a server that ignored it would create the resource.

use std::collections::BTreeSet;

use trowel_api::v1::{CloudChange, cloud_change::Action};
use trowel_cloud::{Result, preflight::created};

use super::{context::Context, role::Role};
use crate::client::{Evaluation, List, Service, Tag, parameters};

pub async fn check(cx: &Context<'_>) {
    let pass = cx.input.pass;
    let plan = cx.input.pass.plan();
    if plan.is_empty() || cx.spec.leaves_iam_alone {
        return;
    }
    pass.check_rights(&pass.foresee("the credentials' rights", denied(cx, &plan).await).unwrap_or_default());

    let new_roles = created(&plan, "role");
    let new_profiles = created(&plan, "instance profile");
    if new_roles == 0 && new_profiles == 0 {
        return;
    }
    let listed = cx.session.list::<Tag>(Service::Iam, "GetAccountSummary", Vec::new()).await;
    let Some(items) = pass.foresee("IAM's quota", listed) else { return };
    let summary = List { items };
    for (what, key, needed) in [("roles", "Roles", new_roles), ("instance profiles", "InstanceProfiles", new_profiles)]
    {
        let used = summary.value(key).and_then(|count| count.parse().ok()).unwrap_or(0);
        let limit = summary.value(&format!("{key}Quota")).and_then(|count| count.parse().ok());
        pass.check_quota(what, needed, used, limit);
    }
}

/// The actions of the plan that IAM's simulator allows on none of the resources.
async fn denied(cx: &Context<'_>, plan: &[CloudChange]) -> Result<Vec<String>> {
    let actor = cx.session.actor().await?;
    if actor.ends_with(":root") {
        return Ok(Vec::new());
    }
    let mut denied = Vec::from_iter(BTreeSet::from_iter(plan.iter().flat_map(actions)).into_iter().copied());
    for resource in resources(cx, &actor) {
        if !denied.is_empty() {
            let mut asked = parameters([("PolicySourceArn", actor.as_str()), ("ResourceArns.member.1", &resource)]);
            asked.extend(
                (1..).zip(&denied).map(|(n, action)| (format!("ActionNames.member.{n}"), (*action).to_owned())),
            );
            let results: Vec<Evaluation> = cx.session.list(Service::Iam, "SimulatePrincipalPolicy", asked).await?;
            denied
                .retain(|action| results.iter().any(|result| result.eval_action_name == *action && is_denial(result)));
        }
    }
    Ok(denied.into_iter().map(str::to_owned).collect())
}

/// The ARNs to simulate: the wildcard first, and then the cluster's own resources, since a strict policy allows an
/// action on those alone.
fn resources(cx: &Context<'_>, actor: &str) -> [String; 5] {
    let partition = actor.split(':').nth(1).unwrap_or_default();
    let account = actor.split(':').nth(4).unwrap_or_default();
    let iam = format!("arn:{partition}:iam::{account}");
    let name = cx.input.cluster.default_name();
    [
        "*".to_owned(),
        format!("{iam}:role/{name}-worker"),
        format!("{iam}:role/{}", Role::control_plane(cx).name),
        format!("{iam}:instance-profile/{}", cx.input.name_in("instanceProfileName")),
        format!("arn:{partition}:ec2:{}:{account}:security-group/*", cx.session.region.name),
    ]
}

/// A policy with a condition, such as on the region, cannot be judged without a real request. For an
/// organisation's policy, the simulator does not even say that there is one.
fn is_denial(result: &Evaluation) -> bool {
    result.eval_decision != "allowed"
        && result.missing_context_values.items.is_empty()
        && result.organizations_decision_detail.as_ref().is_none_or(|decision| decision.allowed_by_organizations)
}

fn actions(change: &CloudChange) -> &'static [&'static str] {
    match (change.kind.as_str(), change.action() == Action::Create) {
        ("security group", true) => &["ec2:CreateSecurityGroup", "ec2:CreateTags", "ec2:AuthorizeSecurityGroupIngress"],
        ("security group", false) => &["ec2:AuthorizeSecurityGroupIngress", "ec2:RevokeSecurityGroupIngress"],
        ("role", true) => &["iam:CreateRole", "iam:TagRole"],
        ("role", false) => &["iam:TagRole"],
        ("instance profile", true) => {
            &["iam:CreateInstanceProfile", "iam:TagInstanceProfile", "iam:AddRoleToInstanceProfile", "iam:PassRole"]
        }
        ("instance profile", false) => &["iam:TagInstanceProfile", "iam:AddRoleToInstanceProfile", "iam:PassRole"],
        ("policy", _) => &["iam:PutRolePolicy"],
        _ => &["ec2:CreateTags"],
    }
}
