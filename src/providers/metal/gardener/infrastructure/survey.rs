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
        let networks = networks
            .iter()
            .map(|it| marked(Label { kind: "node network", name: &it.name }, &it.id, it.labels.get(CLUSTER)));
        let ips = ips.iter().map(|ip| tagged("IP", &ip.address, &ip.address, &ip.tags));
        let firewalls = firewalls.iter().map(|it| tagged("firewall", it.name(), &it.id, &it.tags));
        Ok(networks.chain(ips).chain(firewalls).flatten().collect())
    };
    api.pass.survey(async { Ok(api.scope()) }, Box::pin(search)).await;
}
