//! Whether IAM's policies and quotas allow what a dry run has planned.
//!
//! EC2's own `DryRun` is not used: a server that ignored it would create the resource.

use std::collections::BTreeSet;

use trowel_api::v1::{CloudChange, cloud_change::Action};

use super::Context;
use crate::{
    Result,
    aws::client::{Evaluation, List, Service, Tag, parameters},
    preflight::created,
};

pub async fn check(cx: &Context<'_>) {
    let (pass, plan) = (cx.input.pass, cx.input.pass.plan());
    if plan.is_empty() || cx.spec.leaves_iam_alone {
        return;
    }
    pass.check_rights(&pass.foresee("the credentials' rights", denied(cx, &plan).await).unwrap_or_default());

    let needs = [
        ("roles", "Roles", created(&plan, "role")),
        ("instance profiles", "InstanceProfiles", created(&plan, "instance profile")),
    ];
    if needs.iter().any(|(.., needed)| *needed > 0)
        && let Some(items) =
            pass.foresee("IAM's quota", cx.session.list::<Tag>(Service::Iam, "GetAccountSummary", Vec::new()).await)
    {
        let summary = List { items };
        for (what, key, needed) in needs {
            let used = summary.value(key).and_then(|it| it.parse().ok()).unwrap_or(0);
            pass.check_quota(what, needed, used, summary.value(&format!("{key}Quota")).and_then(|it| it.parse().ok()));
        }
    }
}

async fn denied(cx: &Context<'_>, plan: &[CloudChange]) -> Result<Vec<String>> {
    let actor = cx.session.actor().await?;
    if actor.ends_with(":root") {
        return Ok(Vec::new());
    }
    let mut asked = parameters([("PolicySourceArn", actor.as_str())]);
    let actions = BTreeSet::from_iter(plan.iter().flat_map(actions));
    asked.extend((1..).zip(actions).map(|(n, action)| (format!("ActionNames.member.{n}"), (*action).to_owned())));
    let evaluations: Vec<Evaluation> = cx.session.list(Service::Iam, "SimulatePrincipalPolicy", asked).await?;
    // A policy with a condition, such as on the region, cannot be judged without a real request.
    let is_denied = |it: &Evaluation| it.eval_decision != "allowed" && it.missing_context_values.items.is_empty();
    Ok(evaluations.into_iter().filter(is_denied).map(|it| it.eval_action_name).collect())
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
