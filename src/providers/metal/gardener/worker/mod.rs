//! A Gardener Worker on metal-stack: its MachineClasses and its FirewallDeployment. It only ever
//! reads from metal-api.

mod class;
mod firewall;
mod hooks;

pub use class::{FAILURES, IDENTITY_KEYS, Images};
pub use firewall::WantedFirewall;
pub use hooks::Workers;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::{Map, Value};
use trowel_api::{UNKNOWN, json, v1::Secret};
use trowel_cloud::{Kind, Pass, Result, pass::Label};
use trowel_gardener::{Cluster, Extension};

use super::{
    ControllerConfig,
    config::Firewall,
    profile::{ControlPlane, Isolation, Offer},
};
use crate::client::{Api, CachedNetwork, Home, Machine, Metal, tag::Owner};

const FIELD: &str = "Shoot spec.provider.infrastructureConfig";
const CONTROL_PLANE: &str = "Shoot spec.provider.controlPlaneConfig";
/// For how long a node network's ID is not looked up again.
const NETWORK_LIFETIME: SignedDuration = SignedDuration::from_mins(15);

/// All that the Shoot, the CloudProfile and the operator say about a Worker, checked.
pub struct Site<'a> {
    worker: &'a Extension,
    settings: &'a ControllerConfig,
    owner: Owner<'a>,
    home: Home,
    firewall: Firewall,
    control_plane: ControlPlane<'a>,
    offer: Offer,
    access: Access,
}

/// The ControlPlaneConfig's `networkAccessType`.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Access {
    #[default]
    Baseline,
    Restricted,
    Forbidden,
}

/// The client and the credentials with which one call reaches metal-api.
pub struct MetalConnection<'a> {
    pub cloud: &'a Metal,
    pub credentials: &'a Secret,
    pub pass: &'a Pass<'a>,
}

impl<'a> Site<'a> {
    pub fn read(worker: &'a Extension, cluster: Cluster<'a>, settings: &'a ControllerConfig) -> Result<Self> {
        let config = &cluster.provider()["infrastructureConfig"];
        let home = Home::read(FIELD, config)?;
        let firewall = Firewall::read_strictly(FIELD, config)?;
        let control_plane = ControlPlane::of(cluster, &home)?;
        // Decoded whole, because taking what cannot be read for `baseline` would open the firewall.
        let stated: Option<Map<String, Value>> =
            json::decode(CONTROL_PLANE, &cluster.provider()["controlPlaneConfig"])?;
        let access = stated.unwrap_or_default().remove("networkAccessType").unwrap_or_default();
        let access: Option<Access> = json::decode(&format!("{CONTROL_PLANE}.networkAccessType"), &access)?;
        let owner = Owner::new(cluster.shoot_uid())?;
        let offer = control_plane.offer(&home)?;
        Ok(Self { worker, settings, owner, home, firewall, control_plane, offer, access: access.unwrap_or_default() })
    }

    /// The ID of the project's network with this range. Only a success is remembered.
    pub async fn node_network(&self, connection: &MetalConnection<'_>, range: &str, now: Timestamp) -> Result<String> {
        if range == UNKNOWN && connection.pass.is_dry_run() {
            return Ok(UNKNOWN.to_owned());
        }
        let api = self.api(connection)?;
        let project = &self.home.project;
        // The UID is in the key because the next cluster may get a freed range at once.
        let key =
            format!("{:?}", [self.control_plane.endpoint, &api.credentials.digest(), project, range, self.owner.uid()]);
        let remembered = connection.cloud.networks.lock().get(&key).cloned();
        if let Some(network) = remembered
            && now.duration_since(network.read_at).abs() < NETWORK_LIFETIME
        {
            return Ok(network.id);
        }
        let label = Label { kind: "node network", name: range };
        let found = connection.pass.look_until_sure(label, || api.network_with(range)).await;
        let found = found.map_err(|error| error.context(label))?;
        let missing = || {
            Kind::Configuration
                .because(format!("{FIELD}.projectID: {project:?} has no network with the prefix {range}"))
        };
        let id = found.ok_or_else(missing)?.id;
        connection.cloud.networks.lock().put(key, CachedNetwork { id: id.clone(), read_at: now });
        Ok(id)
    }

    /// The machines that bear the cluster's tag. An answer that lacks what is expected is not believed at once.
    pub async fn firewall_machines(
        &self,
        connection: &MetalConnection<'_>,
        is_as_expected: impl Fn(&[Machine]) -> bool,
    ) -> Result<Vec<Machine>> {
        let api = self.api(connection)?;
        let label = Label { kind: "firewalls of", name: &self.worker.metadata.name };
        let found = api.read_until(label, || api.firewalls(), |machines| is_as_expected(machines)).await;
        found.map_err(|error| error.context("firewalls"))
    }

    fn api<'l>(&'l self, connection: &MetalConnection<'l>) -> Result<Api<'l>> {
        connection.cloud.api(
            self.control_plane.url.clone(),
            &self.home,
            self.owner,
            connection.credentials,
            connection.pass,
        )
    }

    /// The partition's isolation settings, if the cluster is to use them.
    fn isolation(&self) -> Option<&Isolation> {
        (self.access != Access::Baseline).then_some(&self.offer.partition.network_isolation)
    }
}
