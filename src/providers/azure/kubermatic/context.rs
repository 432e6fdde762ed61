//! What every step of a cluster on Azure works with, and where each of the cluster's resources lives.

use serde::Deserialize;
use serde_json::Value;
use trowel_actuator::kubermatic::{
    Input,
    location::{Level, Location},
};
use trowel_cloud::{Result, StepResult};
use trowel_kubermatic::{Cloud, annotation::AZURE_SUBSCRIPTION};

use super::{login, part::Part};
use crate::client::{Address, Azure, Session};

pub const CLOUD: Cloud = Cloud::Azure;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    pub vnet_resource_group: String,
    assign_availability_set: Option<bool>,
}

#[derive(Deserialize)]
struct Datacenter {
    location: String,
}

/// What every step works with.
pub struct Context<'a> {
    pub input: Input<'a>,
    pub session: Session<'a>,
    pub spec: Spec,
    /// As Azure spells it in its replies.
    pub location: String,
    pub is_deleting: bool,
}

impl<'a> Context<'a> {
    pub async fn log_in(azure: &'a Azure, input: Input<'a>) -> StepResult<Self> {
        let pass = input.pass;
        let Datacenter { location } = pass.check(input.datacenter.spec(CLOUD))?;
        let spec = pass.check(input.cluster.spec(CLOUD))?;
        let location = location.to_lowercase().replace(' ', "");
        let principal = pass.check(login::read(input.credentials))?;
        let session = pass.check(azure.session(principal, &location, pass).await)?;
        Ok(Self { input, session, spec, location, is_deleting: false })
    }

    pub fn subscription(&self) -> Location<'_> {
        let current = self.session.subscription();
        Location { input: self.input, annotation: AZURE_SUBSCRIPTION, level: Level::Subscription, current }
    }

    pub fn wants(&self, part: Part) -> bool {
        part != Part::AvailabilitySet || self.spec.assign_availability_set != Some(false)
    }

    /// The name that the spec gives the part, or else the cluster's default name.
    pub fn name_of(&self, part: Part) -> String {
        self.input.name_in(part.field())
    }

    /// Whether the Cluster has the part's finalizer.
    pub fn owns(&self, part: Part) -> bool {
        self.input.draft.owns(part.claim())
    }

    pub async fn find(&self, part: Part, name: &str) -> Result<Option<Value>> {
        self.session.get(&self.address(part, name)?).await
    }

    pub fn address(&self, part: Part, name: &str) -> Result<Address> {
        const NETWORK: (&str, &str) = ("Microsoft.Network", "2022-01-01");
        let group = self.name_of(Part::ResourceGroup);
        let vnet = self.name_of(Part::Vnet);
        let vnet_group = if self.spec.vnet_resource_group.is_empty() { &group } else { &self.spec.vnet_resource_group };
        let (group, (provider, api_version), path) = match part {
            Part::ResourceGroup => return self.session.address(&["resourceGroups", name], "2021-04-01"),
            Part::Vnet => (vnet_group, NETWORK, vec!["virtualNetworks", name]),
            Part::Subnet => (vnet_group, NETWORK, vec!["virtualNetworks", &vnet, "subnets", name]),
            Part::RouteTable => (&group, NETWORK, vec!["routeTables", name]),
            Part::SecurityGroup => (&group, NETWORK, vec!["networkSecurityGroups", name]),
            Part::AvailabilitySet => (&group, ("Microsoft.Compute", "2022-03-01"), vec!["availabilitySets", name]),
        };
        self.session.address(&[vec!["resourceGroups", group, "providers", provider], path].concat(), api_version)
    }
}
