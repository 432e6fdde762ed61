//! What every step of a pass needs, and the reads and writes that they have in common.

use std::time::Duration;

use jiff::Timestamp;
use trowel_actuator::infrastructure::Input;
use trowel_api::{
    UNKNOWN,
    v1::{Difference, cloud_change::Action, progress},
};
use trowel_cloud::{Error, Kind, Pass, Result, StepResult, pass::Label};

use super::{config::IgnoredTags, keys, login::Credentials};
use crate::client::{Aws, List, Object, Parameters, Placed, Region, Service, Session, Tag, account_of};

pub const CLUSTER_TAG: &str = "kubernetes.io/cluster/";
/// AWS advises to allow this long for a new resource to show everywhere.
const LONGEST_LAG: Duration = Duration::from_secs(300);

pub struct Context<'a> {
    pub pass: &'a Pass<'a>,
    pub session: Session<'a>,
    /// The Infrastructure's namespace, with which every name begins.
    pub name: &'a str,
    /// The key of the tag that says whose a resource is.
    pub cluster_tag: String,
    pub ignored_tags: IgnoredTags,
    /// Goes into every client token, so that a resource which is asked for anew gets a new one.
    pub revision: String,
    /// Whether the VPC goes with the cluster, so that nothing in it can stay behind.
    pub has_own_vpc: bool,
    /// Whether the Shoot should have resources although the state is lost, so that one "not there" is not believed.
    pub may_have_unrecorded: bool,
    now: Timestamp,
}

impl<'a> Context<'a> {
    pub fn open(cloud: &'a Aws, input: &Input<'a>, pass: &'a Pass<'a>, now: Timestamp) -> Result<Self> {
        let (metadata, spec) = (&input.infrastructure.metadata, &input.infrastructure.spec);
        let region = Region::new(&spec.region);
        let region =
            region.ok_or_else(|| Kind::Configuration.in_field("spec.region", "is not the name of a region"))?;
        Ok(Self {
            pass,
            session: cloud.session(Credentials::of(input.credentials).login()?, region, pass)?,
            name: &metadata.namespace,
            cluster_tag: format!("{CLUSTER_TAG}{}", metadata.namespace),
            ignored_tags: IgnoredTags::default(),
            revision: format!("{} {}", metadata.uid, metadata.generation),
            has_own_vpc: spec.provider_config["networks"]["vpc"]["id"].is_null(),
            may_have_unrecorded: input.cluster.is_past_creation() && pass.recall(keys::NODES_GROUP).is_none(),
            now,
        })
    }

    pub fn named(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name)
    }

    pub fn owns(&self, tags: &List<Tag>) -> bool {
        tags.value(&self.cluster_tag).is_some_and(means_owned)
    }

    /// The region's objects that have the cluster's tag, with any value.
    pub async fn tagged<T: Object>(&self) -> Result<Vec<T>> {
        let mut all: Vec<T> = self.session.describe(T::DESCRIBE, &[("tag-key", &self.cluster_tag)]).await?;
        all.retain(|object| object.tags().value(&self.cluster_tag).is_some());
        Ok(all)
    }

    /// Everybody's objects in a VPC.
    pub async fn within<T: Placed>(&self, vpc: &str) -> Result<Vec<T>> {
        if vpc == UNKNOWN {
            return Ok(Vec::new());
        }
        let filter = match T::RESOURCE_TYPE {
            "egress-only-internet-gateway" => None,
            "internet-gateway" => Some(("attachment.vpc-id", vpc)),
            _ => Some(("vpc-id", vpc)),
        };
        let mut all: Vec<T> = self.session.describe(T::DESCRIBE, filter.as_slice()).await?;
        all.retain(|object| object.vpc() == vpc);
        Ok(all)
    }

    /// With a filter, because EC2 fails a request that names an unknown ID.
    pub async fn by_id<T: Object>(&self, id: &str) -> Result<Option<T>> {
        let filter = Some((T::ID_FILTER, id)).filter(|_| !T::ID_FILTER.is_empty());
        let all: Vec<T> = self.session.describe(T::DESCRIBE, filter.as_slice()).await?;
        Ok(all.into_iter().find(|object| object.id() == id))
    }

    /// Reads the object again, past what the pass has read before.
    pub async fn reread<T: Object>(&self, id: &str) -> Result<Option<T>> {
        let asked = crate::client::parameters([(&*format!("{}.1", T::ID_PARAMETER), id)]);
        match self.session.list_afresh::<T>(Service::Ec2, T::DESCRIBE, asked).await {
            Err(error) if error.kind == Kind::Gone => Ok(None),
            all => Ok(all?.into_iter().find(|object| object.id() == id)),
        }
    }

    pub fn note_created(&self, id: &str) {
        self.pass.remember(&format!("{}{id}", keys::CREATED), &format!("{:.0}", self.now));
    }

    /// Fails with [`Kind::Waiting`] if a resource that no list shows is so young that it must still appear.
    pub fn allow_for_lag(&self, id: &str, is_listed: bool) -> Result<()> {
        let key = format!("{}{id}", keys::CREATED);
        let created = self.pass.recall(&key).and_then(|time| time.parse::<Timestamp>().ok());
        let is_young = created.and_then(|time| time.checked_add(LONGEST_LAG).ok()).is_some_and(|end| self.now < end);
        if is_young && !is_listed {
            return Err(Kind::Waiting.because(format!("AWS has created {id}, and does not list it yet")));
        }
        self.note_listed(id);
        Ok(())
    }

    pub fn note_listed(&self, id: &str) {
        self.pass.forget(&format!("{}{id}", keys::CREATED));
    }

    /// A write of a reconcile. EC2's servers learn of a change one after another, so a refusal that contradicts what
    /// the pass has read or written is a reason to look again later.
    pub async fn write(&self, service: Service, action: &str, asked: Parameters) -> Result<String> {
        self.session.change(service, action, asked).await.map_err(as_lag)
    }

    /// Makes a change that is no resource with an ID of its own, such as a route or an attribute. It is shown in a
    /// plan and recorded like any other. Nothing is sent if there are no differences.
    pub async fn adjust(
        &self,
        label: Label<'_>,
        action: Action,
        id: &str,
        differences: Vec<Difference>,
        writes: impl Future<Output = Result<()>>,
    ) -> StepResult<()> {
        if differences.is_empty() {
            return Ok(());
        }
        let (verb, _, past) = action.words();
        let mut message = format!("would {verb}");
        if !self.pass.is_dry_run() {
            self.pass.about(label, self.pass.recording(label, action, id, &differences, writes).await)?;
            past.clone_into(&mut message);
        }
        self.pass.note(label, action, id, differences);
        self.pass.show(label, progress::State::Changed, &message, if id == UNKNOWN { "" } else { id });
        Ok(())
    }

    /// In another account a reconcile would build everything again, and a deletion would end with all of it in place.
    pub async fn check_account(&self) -> Result<()> {
        let role = self.pass.recall(keys::ROLE_ARN).unwrap_or_default();
        let Some(own) = account_of(&role) else { return Ok(()) };
        match account_of(&self.session.actor().await?).filter(|current| *current != own) {
            Some(current) => Err(Kind::Configuration
                .because(format!("the cluster is in the account {own}, but the credentials are for {current}"))
                .advice("correct the credentials")),
            None => Ok(()),
        }
    }

    /// Removes every key of the state that has this value.
    pub fn forget_id(&self, id: &str) {
        for (key, _) in self.pass.recall_all().iter().filter(|(_, value)| *value == id) {
            self.pass.forget(key);
        }
        self.note_listed(id);
    }
}

/// Terraform and releases before v1.73 wrote `1`. The user's own resources have `shared`.
pub fn means_owned(value: &str) -> bool {
    matches!(value, "owned" | "1")
}

pub fn as_lag(error: Error) -> Error {
    if matches!(error.kind, Kind::Gone | Kind::Exists) { Kind::Waiting.because(error.message) } else { error }
}

/// For a field that is new, or that goes.
pub fn difference(field: &str, before: &str, after: &str) -> Difference {
    Difference { field: field.to_owned(), before: before.to_owned(), after: after.to_owned() }
}
