//! The nodes' instance profile, and the role in it.

use trowel_api::{UNKNOWN, v1::Difference};
use trowel_cloud::{
    Error, Kind, Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};

use super::{
    context::{Context, LEGACY_PROFILE, wait_if_stale},
    policies,
    policy::Policy,
    role::Role,
};
use crate::client::{InstanceProfile, Parameters, Service, parameters};

const FIELD: &str = "instanceProfileName";

/// As with Kubermatic, a profile that is named and does not exist is made, and is then the cluster's own.
pub async fn ensure(cx: &Context<'_>) -> StepResult<()> {
    let pass = cx.input.pass;
    let profile = Profile::new(cx);
    match pass.find(&profile).await? {
        Some(found) if !profile.is_own(&found) => {
            pass.leave(&profile, found);
        }
        found => ensure_own(&profile, found).await?,
    }
    cx.input.draft.write(FIELD, &profile.name);
    Ok(())
}

async fn ensure_own(profile: &Profile<'_>, found: Option<InstanceProfile>) -> StepResult<()> {
    let cx = profile.cx;
    let pass = cx.input.pass;
    if found.is_none() && !cx.input.is_known_missing(profile.label()) {
        cx.input.note_missing(profile.label());
        cx.input.note_missing(profile.worker(true).label());
    }
    // A profile holds one role, and nodes that run with another one keep it.
    let worker = profile.worker(true);
    let held = found.iter().flat_map(|found| &found.roles.items).next();
    if held.is_none_or(|held| held.name == worker.name) {
        pass.ensure(&worker, &worker).await?;
        let document = policies::worker(&cx.session.region, cx.input.cluster.name());
        // The role gets its policy before it is put into the profile.
        Policy::new(cx, &worker.name, "kubernetes-worker").expected(held.is_some()).ensure(document).await?;
    }
    // Once its legacy finalizer is gone, only a tag says that this one is the cluster's.
    if let Some(old) = profile.old_role().filter(|old| old.is_own_without_tag)
        && pass.find(&old).await?.is_some()
    {
        pass.ensure(&old, &old).await?;
    }
    pass.ensure(profile, profile).await?;
    Ok(())
}

/// Whether a deletion is to look into IAM although `disableIAMReconciling` is set. A pass from before
/// that may have made something there, but the credentials need no longer reach it.
pub async fn may_be_left_over(cx: &Context<'_>) -> bool {
    let profile = Profile::new(cx);
    let role = Role::control_plane(cx);
    let default_name = cx.input.cluster.default_name();
    let has_default_name = cx.input.draft.field(FIELD) == default_name
        || cx.input.draft.field("roleARN").ends_with(&format!("{default_name}-control-plane"));
    match futures::try_join!(profile.find(), role.find()) {
        Ok(_) => true,
        Err(error) if error.kind == Kind::Unauthorized => false,
        // With other names, the cluster may never have had a way to IAM. A server's error shows that there is one.
        Err(error) => has_default_name || error.kind == Kind::Waiting || error.is_server_error,
    }
}

pub async fn remove(cx: &Context<'_>) -> StepResult<()> {
    let pass = cx.input.pass;
    let profile = Profile::new(cx);
    let found = pass.find(&profile).await?.filter(|found| profile.is_own(found));
    if found.is_none() {
        // The profile is the user's, or the look for it has already outlasted any stale read.
        cx.input.note_missing(profile.worker(false).label());
    }
    let worker = profile.worker(found.is_some() || cx.input.draft.owns(LEGACY_PROFILE));
    // Credentials that may not even read the workers' role cannot have made it.
    if !worker.is_own_without_tag && worker.find().await.is_err_and(|error| error.kind == Kind::Unauthorized) {
        return Ok(());
    }
    let roles = Vec::from_iter([worker].into_iter().chain(profile.old_role()));
    for held in found.iter().flat_map(|found| &found.roles.items) {
        pass.remove(&Membership { profile: &profile, role: &held.name }, Some(&())).await?;
    }
    // The profile goes last, since it may be the only proof that its role is the cluster's.
    for role in &roles {
        role.remove(pass.find(role).await?.filter(|found| role.is_own(found)).as_ref()).await?;
    }
    pass.remove(&profile, found.as_ref()).await?;
    cx.input.note_missing(profile.label());
    Ok(())
}

struct Profile<'a> {
    cx: &'a Context<'a>,
    name: String,
}

impl<'a> Profile<'a> {
    fn new(cx: &'a Context<'a>) -> Self {
        Self { cx, name: cx.input.name_in(FIELD) }
    }

    fn is_own(&self, found: &InstanceProfile) -> bool {
        self.cx.is_tagged(&found.tags) || self.cx.input.draft.owns(LEGACY_PROFILE)
    }

    /// The nodes' role. Kubermatic never tagged it for an older cluster, where it is the cluster's own if the profile
    /// is.
    fn worker(&self, is_own_without_tag: bool) -> Role<'a> {
        Role { cx: self.cx, name: format!("{}-worker", self.cx.input.cluster.default_name()), is_own_without_tag }
    }

    /// The role in `roleName`, unless that is the workers' or the control plane's role.
    fn old_role(&self) -> Option<Role<'a>> {
        let cx = self.cx;
        let name = self.cx.spec.role_name.clone();
        let is_other = !name.is_empty() && name != self.worker(false).name && name != Role::control_plane(cx).name;
        is_other.then(|| Role { cx, name, is_own_without_tag: cx.input.draft.owns(LEGACY_PROFILE) })
    }

    fn parameters(&self, more: &[(&str, &str)]) -> Parameters {
        parameters([("InstanceProfileName", self.name.as_str())].into_iter().chain(more.iter().copied()))
    }

    async fn write(&self, action: &str, more: &[(&str, &str)]) -> Result<()> {
        self.cx.session.write(Service::Iam, action, self.parameters(more)).await.map(drop)
    }
}

impl Resource for Profile<'_> {
    type Found = InstanceProfile;

    fn label(&self) -> Label<'_> {
        Label { kind: "instance profile", name: &self.name }
    }

    fn id(found: &InstanceProfile) -> &str {
        &found.arn
    }

    fn is_expected(&self) -> bool {
        self.cx.expects_in_iam(self.label(), FIELD)
    }

    async fn find(&self) -> Result<Option<InstanceProfile>> {
        self.cx.session.get("GetInstanceProfile", self.parameters(&[])).await
    }

    async fn delete(&self, _: &InstanceProfile) -> Result<()> {
        match self.write("DeleteInstanceProfile", &[]).await {
            // Only a role can be in the way, and IAM has yet to notice that it has been removed.
            Err(error) if error.kind == Kind::Blocked => Err(Error { kind: Kind::Waiting, ..error }),
            result => result,
        }
    }
}

impl Spec<Profile<'_>> for Profile<'_> {
    fn diff(&self, found: Option<&InstanceProfile>) -> Vec<Difference> {
        // Another cluster that names the same profile may have made it a moment ago.
        if found.is_some_and(|found| !self.is_own(found)) {
            return Vec::new();
        }
        let mut differences = Vec::from_iter(self.cx.owner_tag_difference(found.map(|found| &found.tags)));
        if found.is_none_or(|found| found.roles.items.is_empty()) {
            differences.extend(Difference::between("role", "", self.worker(true).name));
        }
        differences
    }

    async fn create(&self) -> Result<InstanceProfile> {
        self.cx.input.forget_missing(self.label());
        let asked = self.parameters(&self.cx.tag_parameters());
        let made: InstanceProfile =
            self.cx.session.create(Service::Iam, "CreateInstanceProfile", asked).await.map_err(wait_if_stale)?;
        Ok(InstanceProfile { tags: self.cx.with_tag(made.tags), ..made })
    }

    async fn update(&self, found: &InstanceProfile) -> Result<InstanceProfile> {
        if !self.cx.is_tagged(&found.tags) {
            self.write("TagInstanceProfile", &self.cx.tag_parameters()).await.map_err(wait_if_stale)?;
        }
        if found.roles.items.is_empty() {
            match self.write("AddRoleToInstanceProfile", &[("RoleName", &self.worker(true).name)]).await {
                // The limit is one role, so the profile has one already, which the read did not show yet.
                Err(error) if error.kind == Kind::Quota => {
                    return Err(Kind::Waiting.because("waiting for IAM to show its role"));
                }
                result => result.map_err(wait_if_stale)?,
            }
        }
        Ok(found.clone())
    }

    fn planned(&self, found: Option<InstanceProfile>) -> InstanceProfile {
        found.unwrap_or(InstanceProfile { arn: UNKNOWN.to_owned(), ..InstanceProfile::default() })
    }
}

/// A role's place in the profile, which keeps both from being deleted.
struct Membership<'a> {
    profile: &'a Profile<'a>,
    role: &'a str,
}

impl Resource for Membership<'_> {
    type Found = ();

    fn label(&self) -> Label<'_> {
        Label { kind: "role link", name: self.role }
    }

    fn id((): &()) -> &str {
        ""
    }

    async fn find(&self) -> Result<Option<()>> {
        let Some(profile) = self.profile.find().await? else { return Ok(None) };
        let holds_role = profile.roles.items.iter().any(|role| role.name == self.role);
        Ok(holds_role.then_some(()))
    }

    async fn delete(&self, (): &()) -> Result<()> {
        self.profile.write("RemoveRoleFromInstanceProfile", &[("RoleName", self.role)]).await
    }
}
