//! What every step works with: what the cluster owns, and how to look at the cloud.

use serde::Deserialize;
use trowel_actuator::kubermatic::{Input, blame};
use trowel_api::v1::{Difference, cloud_change::Action};
use trowel_cloud::{
    Error, Kind, Result,
    pass::{Label, StepResult},
};

use super::part::{CLOUD, Part};
use crate::client::{Access, Mark, Object, Occupied, OpenStack, Port, Session};

const MARK: &str = "Made for the Kubermatic cluster ";

#[derive(Deserialize)]
struct Datacenter {
    #[serde(rename = "authURL", alias = "auth_url")]
    auth_url: String,
    #[serde(default)]
    region: String,
}

pub struct Context<'a> {
    pub input: Input<'a>,
    pub session: Session<'a>,
    pub mark: Mark,
}

impl<'a> Context<'a> {
    pub async fn open(cloud: &OpenStack, input: Input<'a>) -> Result<Self> {
        let Datacenter { auth_url, region } = input.datacenter.spec(CLOUD).map_err(blame)?;
        let access = Access::for_cluster(&input, &auth_url, &region)?;
        let session = cloud.session(access, input.pass).await?;
        Ok(Self { input, session, mark: Mark::with_text(format!("{MARK}{}", input.cluster.name())) })
    }

    pub fn owns(&self, part: Part) -> bool {
        self.input.draft.owns(part.claim()) || (part.is_of_old_network() && self.input.draft.owns(Part::OLD_NETWORK))
    }

    pub fn claim(&self, part: Part) {
        if !self.owns(part) {
            self.input.draft.claim(part.claim());
        }
    }

    /// A field of `spec.cloud.openstack` as the Cluster has it, whatever this pass has learned.
    pub fn stored(&self, field: &str) -> &'a str {
        self.input.cluster.field(CLOUD, field).as_str().unwrap_or_default()
    }

    /// Whether the Cluster names or claims the part, so that a single read that misses it is not believed. A part that
    /// the last call found missing, and claimed for that reason, is not expected.
    pub fn expects(&self, part: Part) -> bool {
        let is_named = part.field().is_some_and(|field| !self.stored(field).is_empty());
        (is_named || self.owns(part)) && !self.input.is_known_missing(part.label())
    }

    pub fn has_made(&self, found: &impl Object) -> bool {
        self.mark.is_on(found)
    }

    /// The name of the other cluster that Trowel has made it for, if any.
    pub fn other_maker<'o>(&self, found: &'o impl Object) -> Option<&'o str> {
        let (_, cluster) = found.identity().description.split_once(MARK)?;
        if self.has_made(found) { None } else { Some(cluster) }
    }

    /// Stops the step about this resource if the result is an error.
    pub fn about<T: Object, R>(&self, name: &str, result: Result<R>) -> StepResult<R> {
        self.input.pass.about(Label { kind: T::KIND, name }, result)
    }

    /// Looks once or, if the resource is expected, as often as it takes to be sure. `name` is the name that it would
    /// be created under.
    pub async fn look<T: Object, Look>(
        &self,
        name: &str,
        is_expected: bool,
        look: impl Fn() -> Look,
    ) -> Result<Option<T>>
    where
        Look: Future<Output = Result<Option<T>>>,
    {
        let label = Label { kind: T::KIND, name };
        let pass = self.input.pass;
        let found = if is_expected { Box::pin(pass.look_until_sure(label, look)).await? } else { look().await? };
        if found.as_ref().is_some_and(|found| found.name() == name) {
            pass.pending_creates().resolve(label);
        }
        Ok(found)
    }

    pub async fn by_id<T: Object>(&self, id: &str) -> Result<Option<T>> {
        if id.is_empty() {
            return Ok(None);
        }
        let filter = vec![("id", id.to_owned())];
        if looks_like_id(id) {
            return self.session.find_by_id(&filter, id).await;
        }
        // Any other text of a user's must not become a path.
        Ok(self.session.list::<T>(&filter).await?.into_iter().find(|found| found.id() == id))
    }

    /// Kubermatic gets by without the right to list ports, so a refusal only hides them.
    pub async fn ports(&self, field: &'static str, value: &str) -> Result<Vec<Port>> {
        hidden_if_refused(self.session.list(&vec![(field, value.to_owned())]).await)
    }

    /// The ports that keep the resource from being deleted, other than those that are `leaving`.
    pub async fn occupants<T: Occupied>(&self, found: &T, leaving: &[&Port]) -> Result<Vec<Port>> {
        let mut ports = hidden_if_refused(self.session.ports_holding(found).await)?;
        // A dry run does not wait for Kubermatic to remove the nodes and the load balancers.
        if !self.input.cluster.occupants().is_empty() {
            ports.retain(|port| !port.is_of_server_or_balancer());
        }
        ports.retain(|port| leaving.iter().all(|other| other.id() != port.id()));
        Ok(ports)
    }

    /// Makes a write that Kubermatic would not make. The cluster works without it, so a refusal is only a warning.
    pub async fn optional_write<T: Object>(
        &self,
        found: &T,
        action: Action,
        differences: Vec<Difference>,
        write: impl Future<Output = Result<()>>,
    ) -> StepResult<()> {
        let label = Label { kind: T::KIND, name: found.name() };
        let pass = self.input.pass;
        let written = if pass.is_dry_run() {
            Ok(())
        } else {
            pass.recording(label, action, found.id(), &differences, write).await
        };
        match written {
            Ok(()) => pass.note(label, action, found.id(), differences),
            Err(error) if error.kind == Kind::Gone => {
                return Err(pass.stop_step(label, Kind::Waiting.because("it has just been deleted")));
            }
            Err(error) if error.kind == Kind::Waiting => return Err(pass.stop_step(label, error)),
            Err(error) => {
                let (verb, ..) = action.words();
                let error = error.context(format_args!("cannot {verb} it"));
                if !is_refusal(&error) {
                    return Err(pass.stop_step(label, error));
                }
                pass.warn(error.context(label).to_string());
            }
        }
        Ok(())
    }
}

pub fn looks_like_id(text: &str) -> bool {
    text.len() >= 32 && text.chars().all(|letter| letter.is_ascii_hexdigit() || letter == '-')
}

/// Whether the cloud will not do this, however often it is asked.
pub fn is_refusal(error: &Error) -> bool {
    let refusals =
        [Kind::Unauthorized, Kind::Configuration, Kind::Quota, Kind::Depleted, Kind::Blocked, Kind::Platform];
    refusals.contains(&error.kind) || error.is_unknown_path
}

fn hidden_if_refused(listed: Result<Vec<Port>>) -> Result<Vec<Port>> {
    match listed {
        Err(error) if error.kind == Kind::Unauthorized => Ok(Vec::new()),
        listed => listed,
    }
}
