//! Deleting the nodes' role, which an account's own rules may have attached other things to.

use serde::Deserialize;
use trowel_api::v1::{Blocker, cloud_change::Action};
use trowel_cloud::{Error, Kind, Result, StepResult, pass::Label};

use super::FORCE_DETACH;
use crate::{
    client::{InstanceProfile, Parameters, Service, parameters},
    gardener::infrastructure::{
        context::difference,
        iam::{Nodes, NodesPolicy, NodesProfile, NodesRole, membership},
        keys,
    },
};

#[derive(Deserialize)]
struct AttachedPolicy {
    #[serde(rename = "PolicyArn")]
    arn: String,
}

/// Something of somebody else's that keeps the role, and the request that takes it off.
struct Attachment {
    kind: &'static str,
    name: String,
    action: &'static str,
    asked: Parameters,
}

pub async fn remove_from_iam(nodes: &Nodes<'_>, may_detach: bool) -> StepResult<()> {
    let pass = nodes.cx.pass;
    let (own_role, own_profile, own_policy) = (NodesRole(nodes), NodesProfile(nodes), NodesPolicy(nodes));
    let (role, profile, policy) =
        futures::join!(pass.find(&own_role), pass.find_and_remove(&own_profile), pass.find_and_remove(&own_policy));
    let role = role?;
    profile.and(policy)?;
    // A role with another ARN is not the one that the cluster has made.
    if may_detach && role.as_ref().is_some_and(|role| pass.recall(keys::ROLE_ARN).is_none_or(|arn| arn == role.arn)) {
        for Attachment { kind, name, action, asked } in pass.check(attachments(nodes).await)? {
            let detach = async { nodes.cx.write(Service::Iam, action, asked).await.map(drop) };
            nodes
                .cx
                .adjust(
                    Label { kind: "role", name: &nodes.name },
                    Action::Update,
                    "",
                    vec![difference(kind, &name, "")],
                    detach,
                )
                .await?;
        }
    }
    pass.remove(&own_role, role.as_ref()).await
}

pub async fn explain_role(nodes: &Nodes<'_>, error: Error) -> Error {
    match attachments(nodes).await {
        // IAM has yet to notice that the role's own policy and profile have gone.
        Ok(all) if all.is_empty() => Kind::Waiting.because(error.message),
        Ok(all) => Kind::Blocked
            .because(format!("take these off it, or annotate the Shoot with {FORCE_DETACH}=true"))
            .with_blockers(all.iter().map(|it| Blocker::new(it.kind, &it.name, "")).collect()),
        Err(unlisted) => unlisted.context(error.message),
    }
}

async fn attachments(nodes: &Nodes<'_>) -> Result<Vec<Attachment>> {
    let (session, role) = (&nodes.cx.session, nodes.name.as_str());
    let (managed, inline, profiles) = futures::try_join!(
        session.list::<AttachedPolicy>(Service::Iam, "ListAttachedRolePolicies", nodes.asking(&["RoleName"])),
        session.list::<String>(Service::Iam, "ListRolePolicies", nodes.asking(&["RoleName"])),
        session.list::<InstanceProfile>(Service::Iam, "ListInstanceProfilesForRole", nodes.asking(&["RoleName"])),
    )?;
    let mut all = Vec::new();
    for AttachedPolicy { arn } in managed {
        let asked = parameters([("RoleName", role), ("PolicyArn", &arn)]);
        all.push(Attachment { kind: "attached policy", name: arn, action: "DetachRolePolicy", asked });
    }
    for name in inline.into_iter().filter(|name| name != role) {
        let asked = parameters([("RoleName", role), ("PolicyName", &name)]);
        all.push(Attachment { kind: "inline policy", name, action: "DeleteRolePolicy", asked });
    }
    for InstanceProfile { name, .. } in profiles.into_iter().filter(|profile| profile.name != role) {
        let asked = membership(&name, role);
        all.push(Attachment { kind: "instance profile", name, action: "RemoveRoleFromInstanceProfile", asked });
    }
    Ok(all)
}
