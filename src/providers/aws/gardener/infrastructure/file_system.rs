//! The Elastic File System, and its mount targets in the workers' subnets.

use futures::{FutureExt, TryFutureExt};
use serde_json::json;
use trowel_api::{UNKNOWN, v1::Difference};
use trowel_cloud::{
    Error, Kind, Result, StepResult,
    pass::{Label, all},
    resource::{Resource, Spec},
};

use super::{
    config::{Config, FIELD},
    context::{Context, as_lag, difference},
    keys, tags,
};
use crate::client::{FileSystem, MountTarget, Placed, Subnet};

const MANAGED_TAG: &str = "managed-by-gardener";

pub struct OwnFileSystem<'a> {
    pub cx: &'a Context<'a>,
    /// The Shoot's UID, with which EFS refuses a second one.
    pub token: &'a str,
}

pub struct OwnMountTarget<'a> {
    pub cx: &'a Context<'a>,
    pub file_system: &'a str,
    pub subnet: &'a str,
    pub group: &'a str,
    pub address_type: &'static str,
}

/// Returns the ID of the cluster's file system or the user's, or an empty one.
pub async fn ensure(cx: &Context<'_>, config: &Config, shoot_uid: &str) -> StepResult<String> {
    match config.file_system.as_ref().map(|it| it.id.as_deref()) {
        Some(Some(id)) => {
            let field = format!("{FIELD}.elasticFileSystem.id");
            let missing = |error: Error| {
                if error.kind == Kind::Gone {
                    Kind::Configuration.in_field(&field, error.message).absent()
                } else {
                    error
                }
            };
            let lookup = async { cx.session.mount_targets(id).await.map(|_| id.to_owned()).map_err(missing) };
            cx.pass.read(Label { kind: "file system", name: id }, lookup, String::as_str).await
        }
        // With the user's subnets the Go extension makes none either.
        Some(None) if !config.has_users_subnets() => {
            let own = OwnFileSystem { cx, token: if shoot_uid.is_empty() { cx.name } else { shoot_uid } };
            Ok(cx.pass.ensure(&own, &own).boxed().await?.id)
        }
        _ => Ok(String::new()),
    }
}

pub async fn mount(
    cx: &Context<'_>,
    config: &Config,
    file_system: &str,
    workers: &[&Subnet],
    group: &str,
) -> StepResult<()> {
    if file_system.is_empty() {
        return Ok(());
    }
    if config.has_users_subnets() {
        // The mount targets are the user's too.
        for target in cx.pass.check(cx.session.mount_targets(file_system).await)? {
            cx.pass.remember(&format!("{}{file_system}_{}", keys::MOUNT_TARGETS, target.subnet_id), &target.id);
        }
        return Ok(());
    }
    if !cx.pass.has_created(file_system) {
        cx.pass.about(Label { kind: "file system", name: file_system }, check_room(cx, file_system, workers).await)?;
    }
    let address_type = match (config.has_ipv4, config.has_ipv6) {
        (true, true) => "DUAL_STACK",
        (false, _) => "IPV6_ONLY",
        _ => "IPV4_ONLY",
    };
    let wanted =
        workers.iter().map(|subnet| OwnMountTarget { cx, file_system, subnet: &subnet.id, group, address_type });
    let wanted = Vec::from_iter(wanted);
    all(Vec::from_iter(wanted.iter().map(|own| cx.pass.ensure(own, own).map_ok(drop).boxed()))).await
}

/// A file system has its mount targets in one VPC, and at most one in each zone.
async fn check_room(cx: &Context<'_>, file_system: &str, workers: &[&Subnet]) -> Result<()> {
    let mut targets = cx.session.mount_targets(file_system).await.map_err(as_lag)?;
    targets.retain(|it| !it.state.starts_with("delet") && workers.iter().all(|subnet| subnet.id != it.subnet_id));
    targets.retain(|it| workers.iter().any(|subnet| subnet.availability_zone == it.zone || subnet.vpc() != it.vpc_id));
    let blockers = Vec::from_iter(targets.iter().map(MountTarget::blocker));
    if blockers.is_empty() {
        Ok(())
    } else {
        Err(Kind::Blocked.because("it cannot be mounted beside").with_blockers(blockers))
    }
}

fn available(state: &str) -> Result<()> {
    match state {
        "available" | "updating" => Ok(()),
        "error" => Err(Kind::Unavailable.because("EFS reports an error in it")),
        _ => Err(Kind::Waiting.because(format!("it is {state}"))),
    }
}

async fn confirm_gone(cx: &Context<'_>, resource: &impl Resource) -> Result<()> {
    cx.pass.forget_reads();
    resource.find().await?.map_or(Ok(()), |_| Err(Kind::Waiting.because("it is being deleted")))
}

impl Resource for OwnFileSystem<'_> {
    type Found = FileSystem;

    fn label(&self) -> Label<'_> {
        Label { kind: "file system", name: self.cx.name }
    }

    fn id(found: &FileSystem) -> &str {
        &found.id
    }

    async fn find(&self) -> Result<Option<FileSystem>> {
        let is_tagged = |it: &FileSystem| {
            let tags = it.tags();
            self.cx.owns(&tags) && tags.value("Name") == Some(self.cx.name) && tags.value(MANAGED_TAG).is_some()
        };
        let mut all = self.cx.session.file_systems().await?;
        all.retain(|it| it.state != "deleted");
        let recorded = all.iter().find(|it| self.recorded().as_ref() == Some(&it.id));
        Ok(recorded.or_else(|| all.iter().find(|it| it.creation_token == self.token || is_tagged(it))).cloned())
    }

    async fn delete(&self, found: &FileSystem) -> Result<()> {
        if found.state == "deleting" {
            return Err(Kind::Waiting.because("it is being deleted"));
        }
        match self.cx.session.delete_in_efs("DeleteFileSystem", "file-systems", &found.id).await {
            // The caller has seen no mount target of anybody else's, so EFS is behind.
            Err(error) if error.kind == Kind::Blocked => Err(Kind::Waiting.because(error.message)),
            result => result,
        }
    }

    fn record(&self, found: Option<&FileSystem>) {
        self.cx.pass.remember_or_forget(keys::FILE_SYSTEM, found.map(Self::id));
    }

    fn recorded(&self) -> Option<String> {
        self.cx.pass.recall(keys::FILE_SYSTEM)
    }

    fn is_expected(&self) -> bool {
        self.recorded().is_some() || self.cx.may_have_unrecorded
    }

    async fn confirm_gone(&self) -> Result<()> {
        confirm_gone(self.cx, self).await
    }
}

impl Spec<Self> for OwnFileSystem<'_> {
    fn diff(&self, found: Option<&FileSystem>) -> Vec<Difference> {
        Vec::from_iter(found.is_none().then(|| difference("encrypted", "", "true")))
    }

    async fn create(&self) -> Result<FileSystem> {
        let mut tags = tags::of_new(self.cx, self.cx.name);
        tags.push((MANAGED_TAG.to_owned(), "true".to_owned()));
        let tags = Vec::from_iter(tags.iter().map(|(key, value)| json!({"Key": key, "Value": value})));
        let body = json!({"CreationToken": self.token, "Encrypted": true, "Tags": tags});
        self.cx.session.create_in_efs("CreateFileSystem", "file-systems", body).await.map_err(as_lag)
    }

    fn planned(&self, found: Option<FileSystem>) -> FileSystem {
        found.unwrap_or_else(|| FileSystem::planned(UNKNOWN))
    }

    fn check(&self, found: &FileSystem) -> Result<()> {
        available(&found.state)
    }
}

impl OwnMountTarget<'_> {
    fn key(&self) -> String {
        format!("{}{}_{}_{}", keys::MOUNT_TARGETS, self.file_system, self.subnet, self.group)
    }
}

impl Resource for OwnMountTarget<'_> {
    type Found = MountTarget;

    fn label(&self) -> Label<'_> {
        Label { kind: "mount target in", name: self.subnet }
    }

    fn id(found: &MountTarget) -> &str {
        &found.id
    }

    async fn find(&self) -> Result<Option<MountTarget>> {
        if self.file_system == UNKNOWN {
            return Ok(None);
        }
        let all = self.cx.session.mount_targets(self.file_system).await.map_err(as_lag)?;
        Ok(all.into_iter().find(|target| target.subnet_id == self.subnet && target.state != "deleted"))
    }

    async fn delete(&self, found: &MountTarget) -> Result<()> {
        if found.state == "deleting" {
            return Err(Kind::Waiting.because("it is being deleted"));
        }
        self.cx.session.delete_in_efs("DeleteMountTarget", "mount-targets", &found.id).await
    }

    fn record(&self, found: Option<&MountTarget>) {
        if let Some(found) = found {
            self.cx.forget_id(&found.id);
            self.cx.pass.remember(&self.key(), &found.id);
        }
    }

    fn recorded(&self) -> Option<String> {
        self.cx.pass.recall(&self.key())
    }

    async fn confirm_gone(&self) -> Result<()> {
        confirm_gone(self.cx, self).await
    }
}

impl Spec<Self> for OwnMountTarget<'_> {
    fn diff(&self, found: Option<&MountTarget>) -> Vec<Difference> {
        Vec::from_iter(found.is_none().then(|| difference("file system", "", self.file_system)))
    }

    fn is_safe_to_repeat(&self) -> bool {
        true
    }

    async fn create(&self) -> Result<MountTarget> {
        let body = json!({
            "FileSystemId": self.file_system,
            "SubnetId": self.subnet,
            "SecurityGroups": [self.group],
            "IpAddressType": self.address_type,
        });
        self.cx.session.create_in_efs("CreateMountTarget", "mount-targets", body).await.map_err(as_lag)
    }

    fn planned(&self, found: Option<MountTarget>) -> MountTarget {
        found.unwrap_or_else(|| MountTarget {
            id: UNKNOWN.to_owned(),
            state: "available".to_owned(),
            ..MountTarget::default()
        })
    }

    fn check(&self, found: &MountTarget) -> Result<()> {
        available(&found.state)
    }
}
