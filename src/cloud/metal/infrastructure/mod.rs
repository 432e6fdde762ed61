//! A Gardener Infrastructure on metal-stack: the node network, and the tags of the egress IPs.
//!
//! Everything is found by the Shoot's UID, in a label or a tag. `status.state` is not ours: it holds
//! the Worker's firewalls.

mod delete;
mod egress;
mod firewall;
mod ip;
mod network;
mod survey;
mod tags;

use futures::join;
use serde::Deserialize;
use serde_json::{Value, json};
use trowel_api::json::{self, text_at};
use trowel_gardener::{Requested, or_default};

use self::{
    egress::Egress,
    network::{OwnNetwork, Stated},
};
use super::{
    API_VERSION, Metal,
    client::Api,
    config::{Firewall, Home},
    profile::ControlPlane,
    tag::Owner,
};
use crate::{Error, Input, Pass, Result, pass::Step};

/// The one key of the pass's state, which is stored as this field of the status.
pub const NODES_CIDR: &str = "nodesCIDR";
const FIELD: &str = "spec.providerConfig";

/// Returns the `providerStatus`, or `None` if the pass has errors.
pub async fn reconcile(cloud: &Metal, input: &Input<'_>, pass: &Pass<'_>) -> Option<Value> {
    let steps = async {
        let home = pass.check(Home::read(FIELD, &input.infrastructure.spec.provider_config))?;
        let config = pass.check(Firewall::read(FIELD, &input.infrastructure.spec.provider_config))?;
        let api = pass.check(input.api(cloud, &home, pass))?;
        let before = &input.infrastructure.status;
        let provider_status = pass.check(status(&before.provider_status))?;
        let is_restore = input.infrastructure.requested() == Some(Requested::Restore);
        let stated = Stated::read(&api, input.cluster);
        let network = OwnNetwork {
            api: &api,
            name: input.cluster_name(),
            stated: stated.as_ref(),
            has_run: is_restore || !before.provider_status.is_null() || !before.state.is_null(),
            other_networks: &config.networks,
        };

        survey::search(&api).await;
        // Whatever can be wrong with the input is found before anything changes.
        let (is_brought, egress) = join!(network.is_brought(), Egress::read(&api, &config));
        let (is_brought, egress) = (is_brought?, egress?);
        if !is_brought {
            pass.ensure(&network, &network).await?;
        }
        egress.apply(&api).await?;
        Ok(provider_status)
    };
    let finished: Step<Value> = steps.await;
    finished.ok()
}

/// `managed` are the names of the Firewall objects that still exist.
pub async fn delete(cloud: &Metal, input: &Input<'_>, managed: &[&str], pass: &Pass<'_>) {
    let steps = async {
        let home = pass.check(Home::read(FIELD, &input.infrastructure.spec.provider_config))?;
        let api = pass.check(input.api(cloud, &home, pass))?;
        delete::delete(&api, input, managed).await
    };
    let _recorded: Step<()> = steps.await;
}

/// The ID of the firewall machine that the Infrastructure itself once allocated. Empty if none.
pub fn former_firewall(provider_status: &Value) -> &str {
    text_at(provider_status, "/firewall/machineID").rsplit('/').next().unwrap_or_default()
}

impl Input<'_> {
    /// That of its network too.
    fn cluster_name(&self) -> &str {
        self.cluster.shoot_name().unwrap_or(&self.infrastructure.metadata.name)
    }

    fn api<'a>(&'a self, cloud: &Metal, home: &'a Home, pass: &'a Pass<'a>) -> Result<Api<'a>> {
        cloud.api(&ControlPlane::of(self.cluster, home)?, (home, Owner::of(self.cluster)?), self.credentials, pass)
    }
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
