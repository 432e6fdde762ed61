//! A Gardener Infrastructure on metal-stack: the node network, and the tags of the egress IPs.
//!
//! Everything is found by the Shoot's UID, in a label or a tag. `status.state` is not ours: it holds
//! the Worker's firewalls.

mod firewall;
mod ip;
mod network;
mod survey;

use futures::join;
use serde_json::{Value, json};
use trowel_api::json::text_at;

use super::{
    API_VERSION, Metal,
    client::Api,
    config::{Firewall, Home},
    profile::ControlPlane,
    tag::Owner,
};
use crate::{Input, Pass, Result, pass::Step};

/// The one key of the pass's state, which is stored as this field of the status.
pub const NODES_CIDR: &str = "nodesCIDR";
const FIELD: &str = "spec.providerConfig";

/// Returns the `providerStatus`, or `None` if the pass has errors.
pub async fn reconcile(cloud: &Metal, input: &Input<'_>, pass: &Pass<'_>) -> Option<Value> {
    let steps = async {
        let home = pass.check(Home::read(FIELD, &input.infrastructure.spec.provider_config))?;
        let config = pass.check(Firewall::read(FIELD, &input.infrastructure.spec.provider_config))?;
        let api = pass.check(input.api(cloud, &home, pass))?;
        let name = input.cluster.shoot_name().unwrap_or(&input.infrastructure.metadata.name);

        survey::search(&api).await;
        // Whatever can be wrong with the input is found before anything changes.
        let (stated, egress) = join!(network::stated(&api, name, input.cluster), ip::Egress::read(&api, &config));
        let (stated, egress) = (stated?, egress?);
        if !stated {
            network::ensure(&api, name).await?;
        }
        egress.apply(&api).await
    };
    let finished: Step<()> = steps.await;
    finished.ok().map(|()| status(&input.infrastructure.status.provider_status))
}

/// `managed` are the names of the Firewall objects that still exist.
pub async fn delete(cloud: &Metal, input: &Input<'_>, managed: &[&str], pass: &Pass<'_>) {
    let steps = async {
        let home = pass.check(Home::read(FIELD, &input.infrastructure.spec.provider_config))?;
        let api = pass.check(input.api(cloud, &home, pass))?;
        firewall::free_abandoned(&api, input.infrastructure, managed).await?;
        // An IP may lie in the node network.
        ip::release(&api).await?;
        network::free_all(&api, &input.infrastructure.metadata.name).await
    };
    let _recorded: Step<()> = steps.await;
}

/// The ID of the firewall machine that the Infrastructure itself once allocated. Empty if none.
pub fn former_firewall(provider_status: &Value) -> &str {
    text_at(provider_status, "/firewall/machineID").rsplit('/').next().unwrap_or_default()
}

impl Input<'_> {
    fn api<'a>(&'a self, cloud: &Metal, home: &'a Home, pass: &'a Pass<'a>) -> Result<Api<'a>> {
        cloud.api(&ControlPlane::of(self.cluster, home)?, (home, Owner::of(self.cluster)?), self.credentials, pass)
    }
}

/// Only older releases set these two fields, so they stay as found.
fn status(before: &Value) -> Value {
    let mut firewall = json!({"machineID": text_at(before, "/firewall/machineID")});
    if let Some(succeeded) = before["firewall"]["succeeded"].as_bool() {
        firewall["succeeded"] = json!(succeeded);
    }
    json!({"apiVersion": API_VERSION, "kind": "InfrastructureStatus", "firewall": firewall})
}
