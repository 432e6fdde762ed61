//! What every step of a cluster on AWS works with, and the tags and finalizers that mark what is the cluster's.

use serde::Deserialize;
use trowel_actuator::kubermatic::Input;
use trowel_api::v1::Difference;
use trowel_cloud::{Error, Kind, Result, pass::Label};
use trowel_kubermatic::Cloud;

use super::login;
use crate::client::{Aws, List, Region, Session, Tag};

pub const CLOUD: Cloud = Cloud::Aws;

/// Each is followed by the cluster's name.
pub const OWNER_TAG: &str = "owned-by.kubermatic.k8c.io/";
pub const CLUSTER_TAG: &str = "kubernetes.io/cluster/";

/// The suffixes of the finalizers. Until v2.19 there was one for each resource.
pub const EVERYTHING: &str = "";
pub const LEGACY_GROUP: &str = "-security-group";
pub const LEGACY_PROFILE: &str = "-instance-profile";
pub const LEGACY_ROLE: &str = "-control-plane-role";
pub const LEGACY_TAGS: &str = "-tags";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    #[serde(rename = "disableIAMReconciling")]
    pub leaves_iam_alone: bool,
    /// The one role of a cluster from before 2020.
    pub role_name: String,
}

#[derive(Deserialize)]
struct Datacenter {
    region: String,
}

/// What every step works with.
pub struct Context<'a> {
    pub input: Input<'a>,
    pub session: Session<'a>,
    pub spec: Spec,
    pub owner_tag: String,
    /// Kubernetes' cloud provider finds the resources that it may use by this tag.
    pub cluster_tag: String,
    pub is_deleting: bool,
}

impl<'a> Context<'a> {
    pub fn open(aws: &'a Aws, input: Input<'a>) -> Result<Self> {
        let spec = input.cluster.spec(CLOUD)?;
        let Datacenter { region } = input.datacenter.spec(CLOUD)?;
        let malformed = || input.datacenter.fault(CLOUD, "region", format!("{region:?} is not a region's name"));
        let region = Region::new(&region).ok_or_else(malformed)?;
        Ok(Self {
            session: aws.session(login::read(input.credentials)?, region, input.pass)?,
            owner_tag: format!("{OWNER_TAG}{}", input.cluster.name()),
            cluster_tag: format!("{CLUSTER_TAG}{}", input.cluster.name()),
            is_deleting: false,
            input,
            spec,
        })
    }

    /// Whether IAM should have the resource that this field names. A deletion expects even one that is
    /// not named, since the last pass may have ended just after making it.
    pub fn expects_in_iam(&self, label: Label<'_>, field: &str) -> bool {
        let may_exist = self.is_deleting || !self.input.draft.field(field).is_empty();
        may_exist && !self.spec.leaves_iam_alone && !self.input.is_known_missing(label)
    }

    pub fn is_tagged(&self, tags: &List<Tag>) -> bool {
        tags.value(&self.owner_tag) == Some("")
    }

    /// The missing owner tag. `tags` is `None` for a resource that does not exist yet.
    pub fn owner_tag_difference(&self, tags: Option<&List<Tag>>) -> Option<Difference> {
        if tags.is_some_and(|tags| self.is_tagged(tags)) {
            return None;
        }
        Difference::between("tag", "", &self.owner_tag)
    }

    pub fn with_tag(&self, mut tags: List<Tag>) -> List<Tag> {
        tags.items.insert(0, Tag { key: self.owner_tag.clone(), value: String::new() });
        tags
    }

    /// The owner tag, as the parameters of an IAM request.
    pub fn tag_parameters(&self) -> [(&str, &str); 2] {
        [("Tags.member.1.Key", &self.owner_tag), ("Tags.member.1.Value", "")]
    }
}

/// AWS's reads lag behind its writes. So a write can find that what was just made is not there yet,
/// or that what a read did not show is there already. The next look decides.
pub fn wait_if_stale(error: Error) -> Error {
    if matches!(error.kind, Kind::Gone | Kind::Exists) { Error { kind: Kind::Waiting, ..error } } else { error }
}
