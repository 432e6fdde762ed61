//! Everything in a project that bears a cluster's label or tag.

use serde_json::json;
use trowel_cloud::{
    inventory::{made_within, marked},
    pass::Label,
};

use crate::client::{
    Api,
    tag::{CLUSTER, cluster_in},
};

pub async fn search(api: &Api<'_>) {
    let search = async {
        let (networks, ips, firewalls) =
            futures::try_join!(api.networks(json!({})), api.ips(json!({})), api.firewalls_with(&[]))?;
        let tagged = |kind, name: &str, id: &str, tags: &[String]| {
            marked(Label { kind, name }, id, tags.iter().filter_map(|tag| cluster_in(tag))).map(made_within)
        };
        let networks = networks.iter().map(|network| {
            marked(Label { kind: "node network", name: &network.name }, &network.id, network.labels.get(CLUSTER))
        });
        let ips = ips.iter().map(|ip| tagged("IP", &ip.address, &ip.address, &ip.tags));
        let firewalls = firewalls.iter().map(|machine| tagged("firewall", machine.name(), &machine.id, &machine.tags));
        Ok(networks.chain(ips).chain(firewalls).flatten().collect())
    };
    api.pass.survey(async { Ok(api.scope()) }, Box::pin(search)).await;
}
