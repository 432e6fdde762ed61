//! IAM roles, and the control plane's in particular.
//!
//! Its policy names the cluster. So on a role of the user's, which other clusters may share, each
//! cluster has a policy of its own.

use serde_json::Value;
use trowel_api::{
    UNKNOWN,
    v1::{Blocker, Difference},
};

use super::{CLOUD, Context, LEGACY_PROFILE, LEGACY_ROLE, policies, policy::Policy};
use crate::{
    Kind, Result,
    aws::client::{self, One, Parameters, Service, parameters},
    kubermatic::missing,
    pass::{Label, Step},
    resource::{Resource, Spec},
};

const FIELD: &str = "roleARN";
const POLICY: &str = "kubernetes-control-plane";

pub async fn ensure_control_plane(cx: &Context<'_>) -> Step<()> {
    let (pass, role) = (cx.input.pass, Role::control_plane(cx));
    let (found, policy) = match pass.find(&role).await? {
        None if role.name != default_name(cx) => return Err(pass.stop_step(role.label(), missing(CLOUD, FIELD))),
        Some(found) if !role.is_own(&found) => (pass.leave(&role, found), role.guest_policy().await?),
        _ => (pass.ensure(&role, &role).await?, Policy::new(cx, &role.name, POLICY)),
    };
    policy.ensure(policies::control_plane(&cx.session.region, cx.input.cluster.name())).await?;
    // The webhook lets a bare name become its ARN, and nothing else change.
    if !cx.input.ledger.field(FIELD).starts_with("arn:") {
        cx.input.ledger.write(FIELD, &found.arn);
    }
    Ok(())
}

pub async fn remove_control_plane(cx: &Context<'_>) -> Step<()> {
    let (pass, role) = (cx.input.pass, Role::control_plane(cx));
    match pass.find(&role).await? {
        Some(found) if !role.is_own(&found) => pass.find_and_remove(&role.guest_policy().await?).await,
        found => pass.remove(&role, found.as_ref()).await,
    }
}

/// The second numbered migration: the cluster's one role becomes its control plane's.
pub async fn record_arn(cx: &Context<'_>) -> Step<()> {
    if !cx.spec.role_name.is_empty() && cx.input.ledger.field(FIELD).is_empty() {
        let role = Role { cx, name: cx.spec.role_name.clone(), vouched: false };
        let lookup = async { role.find().await?.ok_or_else(|| missing(CLOUD, "roleName")) };
        cx.input.ledger.write(FIELD, &cx.input.pass.read(role.label(), lookup, Role::id).await?.arn);
    }
    Ok(())
}

fn names_cluster(policy: Option<Value>, cluster: &str) -> bool {
    policy.is_some_and(|policy| policy.to_string().contains(&format!("/kubernetes.io/cluster/{cluster}\"")))
}

fn default_name(cx: &Context<'_>) -> String {
    format!("{}-control-plane", cx.input.cluster.default_name())
}

pub struct Role<'a> {
    pub cx: &'a Context<'a>,
    pub name: String,
    /// It is the cluster's own even without the tag.
    pub vouched: bool,
}

impl<'a> Role<'a> {
    pub fn control_plane(cx: &'a Context<'a>) -> Self {
        let (ledger, default) = (cx.input.ledger, default_name(cx));
        // An ARN, or before v2.25 a bare name.
        let named = ledger.field(FIELD).rsplit('/').next().unwrap_or_default().to_owned();
        let name = if named.is_empty() { default.clone() } else { named };
        let vouched =
            (name == default && ledger.owns(LEGACY_ROLE)) || (name == cx.spec.role_name && ledger.owns(LEGACY_PROFILE));
        Self { cx, name, vouched }
    }

    pub fn is_own(&self, found: &client::Role) -> bool {
        self.vouched || self.cx.is_tagged(&found.tags)
    }

    /// The cluster's policy on a role of the user's. Kubermatic may have put it under the common name.
    async fn guest_policy(&self) -> Step<Policy<'_>> {
        let (cx, cluster) = (self.cx, self.cx.input.cluster.name());
        let (own, common) =
            (Policy::new(cx, &self.name, &format!("{POLICY}-{cluster}")), Policy::new(cx, &self.name, POLICY));
        if cx.input.pass.find(&own).await?.is_some() {
            return Ok(own);
        }
        Ok(if names_cluster(cx.input.pass.find(&common).await?, cluster) { common } else { own })
    }

    fn parameters(&self, more: &[(&str, &str)]) -> Parameters {
        parameters([("RoleName", self.name.as_str())].into_iter().chain(more.iter().copied()))
    }

    /// What is gone already is no reason to stop.
    async fn strip(&self, action: &str, key: &str, value: &str) -> Result<()> {
        match self.cx.session.write(Service::Iam, action, self.parameters(&[(key, value)])).await {
            Err(error) if error.kind != Kind::Gone => Err(error),
            _ => Ok(()),
        }
    }
}

impl Resource for Role<'_> {
    type Found = client::Role;

    fn label(&self) -> Label<'_> {
        Label { kind: "role", name: &self.name }
    }

    fn id(found: &client::Role) -> &str {
        &found.arn
    }

    async fn find(&self) -> Result<Option<client::Role>> {
        self.cx.session.get("GetRole", self.parameters(&[])).await
    }

    // IAM deletes no role that has a policy.
    async fn delete(&self, _: &client::Role) -> Result<()> {
        let session = &self.cx.session;
        let (inline, attached): (Vec<String>, Vec<One<String>>) = futures::try_join!(
            session.list(Service::Iam, "ListRolePolicies", self.parameters(&[])),
            session.list(Service::Iam, "ListAttachedRolePolicies", self.parameters(&[]))
        )?;
        let mut blockers = Vec::new();
        for name in &inline {
            let guest = name.strip_prefix(POLICY).and_then(|rest| rest.strip_prefix('-'));
            if let Some(guest) = guest.filter(|guest| *guest != self.cx.input.cluster.name())
                && names_cluster(Policy::new(self.cx, &self.name, name).find().await?, guest)
            {
                blockers.push(Blocker::new("policy", name, format!("cluster {guest}")));
            }
        }
        if !blockers.is_empty() {
            return Err(Kind::Blocked.because("other clusters use it").with_blockers(blockers));
        }
        for name in &inline {
            self.strip("DeleteRolePolicy", "PolicyName", name).await?;
        }
        for arn in &attached {
            self.strip("DetachRolePolicy", "PolicyArn", &arn.it).await?;
        }
        session.write(Service::Iam, "DeleteRole", self.parameters(&[])).await.map(drop)
    }
}

// Whom it trusts is never repaired: users add their own principals there.
impl Spec<Role<'_>> for Role<'_> {
    fn diff(&self, found: Option<&client::Role>) -> Vec<Difference> {
        self.cx.lacking_tag(found.map(|it| &it.tags)).into_iter().collect()
    }

    async fn create(&self) -> Result<client::Role> {
        let session = &self.cx.session;
        let trust = policies::trust(&session.region, &session.identity().await?.account).to_string();
        let [key, value] = self.cx.tag_parameters();
        let asked = self.parameters(&[("AssumeRolePolicyDocument", &trust), key, value]);
        Ok(self.planned(Some(session.create(Service::Iam, "CreateRole", asked).await?)))
    }

    async fn update(&self, found: &client::Role) -> Result<client::Role> {
        self.cx.session.write(Service::Iam, "TagRole", self.parameters(&self.cx.tag_parameters())).await?;
        Ok(self.planned(Some(found.clone())))
    }

    fn planned(&self, found: Option<client::Role>) -> client::Role {
        let role = found.unwrap_or(client::Role { arn: UNKNOWN.to_owned(), ..Default::default() });
        client::Role { tags: self.cx.with_tag(role.tags), ..role }
    }
}
