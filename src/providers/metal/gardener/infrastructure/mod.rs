//! A Gardener Infrastructure on metal-stack: the node network, and the tags of the egress IPs.
//!
//! Everything is found by the Shoot's UID, in a label or a tag. `status.state` is not ours: it holds
//! the Worker's firewalls.

mod address;
mod delete;
mod egress;
mod firewall;
mod ip;
mod network;
mod provider;
mod prune;
mod survey;
mod tags;

use egress::Egress;
use futures::join;
use network::{OwnNetwork, StatedRange};
pub use provider::Infrastructures;
use serde::Deserialize;
use serde_json::{Value, json};
use trowel_actuator::infrastructure::Input;
use trowel_api::json::{self, or_default, text_at};
use trowel_cloud::{Error, Pass, Result, pass::StepResult};
use trowel_gardener::Requested;

use super::{API_VERSION, config::Firewall, profile::ControlPlane};
use crate::client::{Api, Home, Metal, tag::Owner};

const FIELD: &str = "spec.providerConfig";

/// Returns the `providerStatus`, or `None` if the pass has errors.
pub async fn reconcile(cloud: &Metal, input: &Input<'_>, pass: &Pass<'_>) -> Option<Value> {
    let steps = async {
        let home = pass.check(Home::read(FIELD, &input.infrastructure.spec.provider_config))?;
        let config = pass.check(Firewall::read(FIELD, &input.infrastructure.spec.provider_config))?;
        let api = pass.check(connect(cloud, input, &home, pass))?;
        let before = &input.infrastructure.status;
        let provider_status = pass.check(status(&before.provider_status))?;
        let is_restore = input.infrastructure.requested() == Some(Requested::Restore);
        let stated = StatedRange::read(&api, input.cluster);
        let network = OwnNetwork {
            api: &api,
            name: cluster_name(input),
            stated: stated.as_ref(),
            has_run: is_restore || !before.provider_status.is_null() || !before.state.is_null(),
            other_networks: &config.networks,
        };

        survey::search(&api).await;
        // Whatever can be wrong with the input is found before anything changes.
        let (is_users_network, egress) = join!(network.is_users_network(), Egress::read(&api, &config));
        let is_users_network = is_users_network?;
        let egress = egress?;
        if !is_users_network {
            pass.ensure(&network, &network).await?;
        }
        egress.apply(&api).await?;
        Ok(provider_status)
    };
    let finished: StepResult<Value> = steps.await;
    finished.ok()
}

/// `managed` are the names of the Firewall objects that still exist.
pub async fn delete(cloud: &Metal, input: &Input<'_>, managed: &[&str], pass: &Pass<'_>) {
    let steps = async {
        let home = pass.check(Home::read(FIELD, &input.infrastructure.spec.provider_config))?;
        let api = pass.check(connect(cloud, input, &home, pass))?;
        delete::delete(&api, input, managed).await
    };
    let _recorded: StepResult<()> = steps.await;
}

/// The ID of the firewall machine that the Infrastructure itself once allocated. Empty if none.
pub fn former_firewall(provider_status: &Value) -> &str {
    text_at(provider_status, "/firewall/machineID").rsplit('/').next().unwrap_or_default()
}

/// It is the name of the cluster's network too.
fn cluster_name<'a>(input: &Input<'a>) -> &'a str {
    input.cluster.shoot_name().unwrap_or(&input.infrastructure.metadata.name)
}

fn connect<'a>(cloud: &Metal, input: &Input<'a>, home: &'a Home, pass: &'a Pass<'a>) -> Result<Api<'a>> {
    let control_plane = ControlPlane::of(input.cluster, home)?;
    let owner = Owner::new(input.cluster.shoot_uid())?;
    cloud.api(control_plane.url, home, owner, input.credentials, pass)
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an InfrastructureStatus")]
struct Status {
    #[serde(deserialize_with = "or_default")]
    firewall: FormerFirewall,
}

/// Only older releases of the Go extension set these two fields, so they stay as found.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "a map")]
struct FormerFirewall {
    #[serde(rename = "machineID", deserialize_with = "or_default")]
    machine_id: String,
    succeeded: Option<bool>,
}

fn status(before: &Value) -> Result<Value> {
    let before: Option<Status> = json::decode("status.providerStatus", before).map_err(Error::platform)?;
    let former = before.unwrap_or_default().firewall;
    let mut firewall = json!({"machineID": former.machine_id});
    if let Some(succeeded) = former.succeeded {
        firewall["succeeded"] = json!(succeeded);
    }
    Ok(json!({"apiVersion": API_VERSION, "kind": "InfrastructureStatus", "firewall": firewall}))
}
