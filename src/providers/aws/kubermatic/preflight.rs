//! Whether IAM's policies and quotas allow what a dry run has planned.

use trowel_api::v1::{CloudChange, cloud_change::Action};
use trowel_cloud::{Result, preflight::created};

use super::{context::Context, role::Role};
use crate::client::{List, Service, Tag};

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

async fn denied(cx: &Context<'_>, plan: &[CloudChange]) -> Result<Vec<String>> {
    let resources = |prefix: &dyn Fn(&str, &str) -> String| {
        let iam = prefix("iam", "");
        vec![
            format!("{iam}:role/{}-worker", cx.input.cluster.default_name()),
            format!("{iam}:role/{}", Role::control_plane(cx).name),
            format!("{iam}:instance-profile/{}", cx.input.name_in("instanceProfileName")),
            format!("{}:security-group/*", prefix("ec2", &cx.session.region.name)),
        ]
    };
    cx.session.denied(Vec::from_iter(plan.iter().flat_map(actions).copied()), resources).await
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
