//! IAM roles, and the control plane's in particular.

use trowel_actuator::kubermatic::missing;
use trowel_api::{
    UNKNOWN,
    v1::{Blocker, Difference},
};
use trowel_cloud::{
    Error, Kind, Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};

use super::{
    context::{CLOUD, Context, LEGACY_PROFILE, LEGACY_ROLE, OWNER_TAG, wait_if_stale},
    policies,
    policy::Policy,
    shared_policy::{self, Owner},
};
use crate::client::{self, InstanceProfile, One, Parameters, Service, account_of, parameters};

const FIELD: &str = "roleARN";

/// As with Kubermatic, a role that is named and does not exist is made, and is then the cluster's own.
pub async fn ensure_control_plane(cx: &Context<'_>) -> StepResult<()> {
    let pass = cx.input.pass;
    let role = Role::control_plane(cx);
    let found = match pass.find(&role).await? {
        Some(found) if !role.is_own(&found) => pass.leave(&role, found),
        Some(_) => pass.ensure(&role, &role).await?,
        None => {
            pass.about(role.label(), check_account(cx).await)?;
            pass.ensure(&role, &role).await?
        }
    };
    shared_policy::ensure(cx, &role.name, role.owner(&found)).await?;
    // The webhook lets a bare name become its ARN, and nothing else change.
    if !cx.input.draft.field(FIELD).starts_with("arn:") {
        cx.input.draft.write(FIELD, &found.arn);
    }
    Ok(())
}

/// Returns the role's name if it is not the cluster's own, and so stays.
pub async fn remove_control_plane(cx: &Context<'_>) -> StepResult<Option<String>> {
    let pass = cx.input.pass;
    let role = Role::control_plane(cx);
    match pass.find(&role).await? {
        Some(found) if !role.is_own(&found) => Ok(Some(role.name.clone())),
        found => role.remove(found.as_ref()).await.map(|()| None),
    }
}

/// The second numbered migration: the cluster's one role becomes its control plane's.
pub async fn record_arn(cx: &Context<'_>) -> StepResult<()> {
    if !cx.spec.role_name.is_empty() && cx.input.draft.field(FIELD).is_empty() {
        let role = Role { cx, name: cx.spec.role_name.clone(), is_own_without_tag: false };
        let lookup = async { role.find().await?.ok_or_else(|| missing(CLOUD, "roleName")) };
        cx.input.draft.write(FIELD, &cx.input.pass.read(role.label(), lookup, Role::id).await?.arn);
    }
    Ok(())
}

/// A role that is made here would not be the one that an ARN of another account names.
async fn check_account(cx: &Context<'_>) -> Result<()> {
    let arn = cx.input.draft.field(FIELD);
    if !arn.starts_with("arn:") {
        return Ok(());
    }
    let actor = cx.session.actor().await?;
    let account = account_of(&actor).unwrap_or_default();
    if arn.contains(&format!(":iam::{account}:role/")) {
        return Ok(());
    }
    Err(missing(CLOUD, FIELD)
        .advice(format!("it cannot be made, as that is not the ARN of a role in the credentials' account {account}")))
}

pub struct Role<'a> {
    pub cx: &'a Context<'a>,
    pub name: String,
    /// A legacy finalizer, or the instance profile, shows that it is the cluster's own.
    pub is_own_without_tag: bool,
}

impl<'a> Role<'a> {
    pub fn control_plane(cx: &'a Context<'a>) -> Self {
        let draft = cx.input.draft;
        let default = format!("{}-control-plane", cx.input.cluster.default_name());
        // An ARN, or before v2.25 a bare name.
        let named = draft.field(FIELD).rsplit('/').next().unwrap_or_default().to_owned();
        let name = if named.is_empty() { default.clone() } else { named };
        let is_own_without_tag =
            (name == default && draft.owns(LEGACY_ROLE)) || (name == cx.spec.role_name && draft.owns(LEGACY_PROFILE));
        Self { cx, name, is_own_without_tag }
    }

    pub fn is_own(&self, found: &client::Role) -> bool {
        self.is_own_without_tag || self.cx.is_tagged(&found.tags)
    }

    pub async fn remove(&self, found: Option<&client::Role>) -> StepResult<()> {
        self.cx.input.pass.remove(self, found).await?;
        self.cx.input.note_missing(self.label());
        Ok(())
    }

    fn owner(&self, found: &client::Role) -> Owner {
        if self.is_own(found) {
            Owner::ThisCluster
        } else if found.tags.items.iter().any(|tag| tag.key.starts_with(OWNER_TAG)) {
            Owner::AnotherCluster
        } else {
            Owner::User
        }
    }

    /// The path that gives a new role the very ARN that the spec names.
    fn path(&self) -> Option<String> {
        let arn = self.cx.input.draft.field(FIELD);
        let path = arn.split_once(":role")?.1.strip_suffix(&self.name)?;
        (path.len() > 1 && path.ends_with('/')).then(|| path.to_owned())
    }

    fn parameters(&self, more: &[(&str, &str)]) -> Parameters {
        parameters([("RoleName", self.name.as_str())].into_iter().chain(more.iter().copied()))
    }

    /// IAM deletes no role that has a policy.
    async fn remove_policies(&self) -> Result<()> {
        let session = &self.cx.session;
        let (inline, attached): (Vec<String>, Vec<One<String>>) = futures::try_join!(
            session.list(Service::Iam, "ListRolePolicies", self.parameters(&[])),
            session.list(Service::Iam, "ListAttachedRolePolicies", self.parameters(&[]))
        )?;
        for name in &inline {
            // The earlier list may have been stale. IAM then refuses to delete the role, and the next pass says why.
            if !shared_policy::may_be_another_clusters(self.cx, &self.name, name).await? {
                Policy::new(self.cx, &self.name, name).discard().await?;
            }
        }
        for arn in &attached {
            let detached =
                session.write(Service::Iam, "DetachRolePolicy", self.parameters(&[("PolicyArn", &arn.value)])).await;
            if let Err(error) = detached
                && error.kind != Kind::Gone
            {
                return Err(error);
            }
        }
        Ok(())
    }

    /// IAM says that something still hangs on the role. Unless that is somebody else's instance
    /// profile, it is what has just been removed, and IAM will catch up.
    async fn explain_conflict(&self, conflict: Error) -> Error {
        let session = &self.cx.session;
        let mut listed = session.list(Service::Iam, "ListInstanceProfilesForRole", self.parameters(&[])).await;
        if listed.is_err() {
            // Kubermatic's documented rights allow only the whole list.
            listed = session.list(Service::Iam, "ListInstanceProfiles", Vec::new()).await;
        }
        let mut profiles: Vec<InstanceProfile> = listed.unwrap_or_default();
        profiles.retain(|profile| profile.roles.items.iter().any(|role| role.name.eq_ignore_ascii_case(&self.name)));
        let blockers = profiles.iter().map(|profile| Blocker::new("instance profile", &profile.arn, &profile.name));
        let blockers = blockers.collect();
        let own_profile = self.cx.input.name_in("instanceProfileName");
        if profiles.iter().all(|profile| profile.name.eq_ignore_ascii_case(&own_profile)) {
            return Error { kind: Kind::Waiting, ..conflict };
        }
        conflict.advice("remove it from the instance profiles that hold it").with_blockers(blockers)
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

    fn is_expected(&self) -> bool {
        let is_control_planes = self.name == Role::control_plane(self.cx).name;
        self.cx.expects_in_iam(self.label(), if is_control_planes { FIELD } else { "instanceProfileName" })
    }

    async fn find(&self) -> Result<Option<client::Role>> {
        self.cx.session.get("GetRole", self.parameters(&[])).await
    }

    async fn delete(&self, _: &client::Role) -> Result<()> {
        let blockers = shared_policy::of_other_clusters(self.cx, &self.name).await?;
        if !blockers.is_empty() {
            return Err(Kind::Blocked.because("other clusters use it").with_blockers(blockers));
        }
        // IAM has just shown the role, so a read that denies it may be the stale one.
        self.remove_policies().await.map_err(wait_if_stale)?;
        match self.cx.session.write(Service::Iam, "DeleteRole", self.parameters(&[])).await {
            Err(error) if error.kind == Kind::Blocked => Err(self.explain_conflict(error).await),
            result => result.map(drop),
        }
    }
}

// Whom it trusts is never repaired: users add their own principals there.
impl Spec<Role<'_>> for Role<'_> {
    fn diff(&self, found: Option<&client::Role>) -> Vec<Difference> {
        // Another cluster that names the same role may have made it a moment ago.
        if found.is_some_and(|found| !self.is_own(found)) {
            return Vec::new();
        }
        self.cx.owner_tag_difference(found.map(|found| &found.tags)).into_iter().collect()
    }

    async fn create(&self) -> Result<client::Role> {
        self.cx.input.forget_missing(self.label());
        let session = &self.cx.session;
        let trust = policies::trust(&session.region, &session.identity().await?.account).to_string();
        let [key, value] = self.cx.tag_parameters();
        let mut asked = self.parameters(&[("AssumeRolePolicyDocument", &trust), key, value]);
        asked.extend(self.path().map(|path| ("Path".to_owned(), path)));
        let made = session.create(Service::Iam, "CreateRole", asked).await.map_err(wait_if_stale)?;
        Ok(self.planned(Some(made)))
    }

    async fn update(&self, found: &client::Role) -> Result<client::Role> {
        let asked = self.parameters(&self.cx.tag_parameters());
        self.cx.session.write(Service::Iam, "TagRole", asked).await.map_err(wait_if_stale)?;
        Ok(self.planned(Some(found.clone())))
    }

    fn planned(&self, found: Option<client::Role>) -> client::Role {
        let role = found.unwrap_or(client::Role { arn: UNKNOWN.to_owned(), ..Default::default() });
        client::Role { tags: self.cx.with_tag(role.tags), ..role }
    }
}
