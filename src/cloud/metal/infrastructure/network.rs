//! The node network. It is the cluster's only if it bears the cluster's label; any other is only read.

use ipnet::IpNet;
use serde_json::json;
use trowel_api::{
    UNKNOWN,
    v1::{Blocker, Difference, resource::Standing},
};
use trowel_gardener::Cluster;

use super::NODES_CIDR;
use crate::{
    Kind, Result,
    metal::{
        client::{Api, HAS_IPS, Ip, Network, allocation_fault},
        tag,
    },
    pass::{self, Label, Step},
    resource::{Resource, Spec},
};

struct OwnNetwork<'a> {
    api: &'a Api<'a>,
    name: &'a str,
    /// Which of several. `None`: the oldest.
    id: Option<&'a str>,
}

/// Whether the Shoot or the status states the nodes' range. Then its network must exist: another
/// would not have that range, and the nodes would not be in it.
pub async fn stated(api: &Api<'_>, name: &str, cluster: Cluster<'_>) -> Step<bool> {
    let (field, kind, range) = match (cluster.node_range(), api.pass.recall(NODES_CIDR)) {
        (Some(range), _) => ("Shoot spec.networking.nodes", Kind::Configuration, range.to_owned()),
        (None, Some(range)) => ("status.nodesCIDR", Kind::Blocked, range),
        (None, None) => return Ok(false),
    };
    let lookup = async {
        range.parse::<IpNet>().map_err(|_| kind.because(format!("{field}: {range:?} is not a CIDR")))?;
        let (config, project) = (api.home.field, &api.home.project);
        let missing =
            format!("{field}: the project {project:?} of {config}.projectID has no network with the prefix {range}");
        api.network_with(&range).await?.ok_or_else(|| kind.because(missing).absent())
    };
    let own = OwnNetwork { api, name, id: None };
    let found = api.pass.read(own.label(), lookup, OwnNetwork::id).await?;
    if found.is_of(api.owner) {
        api.pass.list(own.label(), Standing::Owned, &found.id);
    }
    api.pass.remember(NODES_CIDR, &range);
    Ok(true)
}

pub async fn ensure(api: &Api<'_>, name: &str) -> Step<()> {
    let own = OwnNetwork { api, name, id: None };
    api.pass.ensure(&own, &own).await.map(drop)
}

/// The Go extension allocates another network whenever a reply is lost, so there may be several.
pub async fn free_all(api: &Api<'_>, name: &str) -> Step<()> {
    let found = api.pass.about(OwnNetwork { api, name, id: None }.label(), api.own_networks().await)?;
    let free = async |network: &Network| {
        api.pass.remove(&OwnNetwork { api, name, id: Some(&network.id) }, Some(network)).await
    };
    pass::all(found.iter().map(free).collect()).await
}

impl OwnNetwork<'_> {
    /// The IPs that keep it from being freed, as far as they are the project's.
    async fn blockers(&self, network: &Network) -> Result<Vec<Blocker>> {
        let ips = self.api.ips(json!({"networkid": network.id})).await?;
        let blocker = |ip: Ip| {
            let machine = ip.tags.iter().find_map(|tag| tag::machine_in(tag));
            Blocker::new("IP", &ip.address, machine.map(|id| format!("machine {id}")).unwrap_or_default())
        };
        Ok(ips.into_iter().map(blocker).collect())
    }
}

impl Resource for OwnNetwork<'_> {
    type Found = Network;

    fn label(&self) -> Label<'_> {
        Label { kind: "node network", name: self.name }
    }

    fn id(network: &Network) -> &str {
        &network.id
    }

    async fn find(&self) -> Result<Option<Network>> {
        let mut found = self.api.own_networks().await?.into_iter().filter(|it| self.id.is_none_or(|id| it.id == id));
        let oldest = found.next();
        for spare in found {
            self.api
                .pass
                .warn(format!("the network {} is the cluster's too, but unused; it goes with the cluster", spare.id));
        }
        Ok(oldest)
    }

    async fn delete(&self, network: &Network) -> Result<()> {
        // metal-api frees one prefix after another, and never recovers from a refusal of the second.
        let (in_use, blockers) = (Kind::Unavailable.because("it still has IPs"), self.blockers(network).await?);
        if !blockers.is_empty() {
            return Err(in_use.with_blockers(blockers));
        }
        let freed = self.api.free_network(&network.id).await;
        freed.map_err(|error| if error.message.contains(HAS_IPS) { in_use } else { error })
    }

    /// The range outlives a deletion, since the Worker's deletion may still read it.
    fn record(&self, found: Option<&Network>) {
        if self.id.is_none() {
            self.api.pass.remember_or_forget(NODES_CIDR, found.and_then(Network::node_range));
        }
    }

    async fn undo_if_twin(&self, made: &Network) -> Result<bool> {
        let has_twin = self.api.own_networks().await?.iter().any(|other| other.id != made.id);
        if has_twin {
            self.api.take_back_network(&made.id).await?;
        }
        Ok(has_twin)
    }
}

impl Spec<OwnNetwork<'_>> for OwnNetwork<'_> {
    fn diff(&self, found: Option<&Network>) -> Vec<Difference> {
        let given = [("project", &self.api.home.project), ("partition", &self.api.home.partition)];
        given.iter().filter(|_| found.is_none()).filter_map(|(field, id)| Difference::between(field, "", id)).collect()
    }

    async fn create(&self) -> Result<Network> {
        self.api.allocate_network(self.name).await.map_err(|error| allocation_fault(error, self.api.home))
    }

    fn planned(&self, _: Option<Network>) -> Network {
        Network { id: UNKNOWN.to_owned(), prefixes: vec![UNKNOWN.to_owned()], ..Network::default() }
    }

    fn check(&self, found: &Network) -> Result<()> {
        found.node_range().map(drop).ok_or_else(|| Kind::Unavailable.because("it has no prefix"))
    }
}
