//! The node network. It is the cluster's only if it bears the cluster's label; any other is only read.

use ipnet::IpNet;
use trowel_api::{
    UNKNOWN,
    json::FieldError,
    v1::{Blocker, Difference},
};
use trowel_cloud::{
    Kind, Result,
    pass::{self, Label, StepResult},
    resource::{Resource, Spec},
};
use trowel_gardener::Cluster;

use crate::client::{Api, HAS_IPS, Ip, Network, allocation_fault, tag};

/// The one key of the pass's state, which is stored as this field of the status.
pub const NODES_CIDR: &str = "nodesCIDR";

/// The nodes' range, where the Shoot or the status states it. Its network must then exist: another
/// would not have that range, and the nodes would not be in it.
pub struct StatedRange {
    pub range: String,
    field: &'static str,
    /// The kind of error to report if no network has the range.
    kind: Kind,
}

pub struct OwnNetwork<'a> {
    pub api: &'a Api<'a>,
    pub name: &'a str,
    pub stated: Option<&'a StatedRange>,
    /// The cluster has run before, so it should have a network even if no range is stated.
    pub has_run: bool,
    /// The IDs of the other networks that the firewall joins. None of them is a duplicate, whatever its label.
    pub other_networks: &'a [String],
}

/// A network with the cluster's label, while the cluster is being deleted.
struct NetworkToFree<'a> {
    api: &'a Api<'a>,
    name: &'a str,
    id: &'a str,
}

pub fn label(name: &str) -> Label<'_> {
    Label { kind: "node network", name }
}

impl StatedRange {
    pub fn read(api: &Api<'_>, cluster: Cluster<'_>) -> Option<Self> {
        match cluster.node_range() {
            Some(range) => {
                Some(Self { range: range.to_owned(), field: "Shoot spec.networking.nodes", kind: Kind::Configuration })
            }
            None => {
                api.pass.recall(NODES_CIDR).map(|range| Self { range, field: "status.nodesCIDR", kind: Kind::Blocked })
            }
        }
    }

    pub fn is_cidr(&self) -> bool {
        self.range.parse::<IpNet>().is_ok()
    }

    async fn find(&self, api: &Api<'_>, name: &str) -> Result<Network> {
        let Self { range, field, kind } = self;
        if !self.is_cidr() {
            return Err(kind.because(format!("{field}: {range:?} is not a CIDR")));
        }
        // By its label first, since that search shows duplicates too.
        let look = || async {
            match api.own_networks().await?.into_iter().find(|network| network.has(range)) {
                Some(own) => Ok(Some(own)),
                None => api.network_with(range).await,
            }
        };
        let config = api.home.field;
        let Some(found) = api.pass.look_until_sure(Label { kind: "network with", name: range }, look).await? else {
            let project = &api.home.project;
            let cause = format!("the project {project:?} of {config}.projectID has no network with the prefix {range}");
            return Err(kind.because(format!("{field}: {cause}")).absent());
        };
        if found.is_of(api.owner) && !found.partition.is_empty() && found.partition != api.home.partition {
            let cause = format!("is {:?}, but the network of {name} is in {:?}", api.home.partition, found.partition);
            return Err(FieldError::new(format!("{config}.partitionID"), cause).into());
        }
        Ok(found)
    }
}

impl OwnNetwork<'_> {
    /// Fails if the stated range has no network. Returns whether the user has brought that network.
    pub async fn is_users_network(&self) -> StepResult<bool> {
        let Some(stated) = self.stated else { return Ok(false) };
        let pass = self.api.pass;
        let found = pass.about(self.label(), stated.find(self.api, self.name).await)?;
        pass.remember(NODES_CIDR, &stated.range);
        let is_users_network = !found.is_of(self.api.owner);
        if is_users_network {
            pass.leave(self, found);
        }
        Ok(is_users_network)
    }
}

/// The Go extension allocates another network whenever a reply is lost, so there may be several.
pub async fn free_all(api: &Api<'_>, name: &str, networks: &[Network]) -> StepResult<()> {
    let free =
        async |network: &Network| api.pass.remove(&NetworkToFree { api, name, id: &network.id }, Some(network)).await;
    pass::all(networks.iter().map(free).collect()).await
}

/// Names an IP that keeps a network from being freed, and what holds it.
pub fn blocker(api: &Api<'_>, ip: &Ip) -> Blocker {
    let machines = ip.tags.iter().filter_map(|tag| tag::machine_in(tag)).map(|id| format!("machine {id}"));
    let clusters = ip.tags.iter().filter_map(|tag| tag::cluster_in(tag)).filter(|uid| *uid != api.owner.uid());
    let mut holders: Vec<String> = machines.chain(clusters.map(|uid| format!("cluster {uid}"))).collect();
    holders.dedup();
    if ip.project != api.home.project {
        holders.push(format!("project {}", ip.project));
    }
    Blocker::new("IP", &ip.address, holders.join(", "))
}

async fn free(api: &Api<'_>, network: &Network) -> Result<()> {
    // metal-api frees one prefix after another, and never recovers from a refusal of the second.
    let in_use = Kind::Unavailable.because("it still has IPs");
    let ips = api.ips_in(network).await?;
    if !ips.is_empty() {
        return Err(in_use.with_blockers(ips.iter().map(|ip| blocker(api, ip)).collect()));
    }
    let freed = api.free_network(&network.id).await;
    freed.map_err(|error| if error.message.contains(HAS_IPS) { in_use } else { error })
}

/// It records nothing: the range outlives the network, since the Worker's deletion may still read it.
impl Resource for NetworkToFree<'_> {
    type Found = Network;

    fn label(&self) -> Label<'_> {
        label(self.name)
    }

    fn id(network: &Network) -> &str {
        &network.id
    }

    async fn find(&self) -> Result<Option<Network>> {
        Ok(self.api.own_networks().await?.into_iter().find(|network| network.id == self.id))
    }

    async fn delete(&self, network: &Network) -> Result<()> {
        free(self.api, network).await
    }
}

impl Resource for OwnNetwork<'_> {
    type Found = Network;

    fn label(&self) -> Label<'_> {
        label(self.name)
    }

    fn id(network: &Network) -> &str {
        &network.id
    }

    fn is_expected(&self) -> bool {
        self.stated.is_some() || self.has_run
    }

    async fn find(&self) -> Result<Option<Network>> {
        let is_it = |network: &Network| match self.stated {
            Some(stated) => network.has(&stated.range),
            None => !self.other_networks.contains(&network.id),
        };
        Ok(self.api.own_networks().await?.into_iter().find(is_it))
    }

    async fn duplicates(&self, kept: &Network) -> Result<Vec<Network>> {
        let mut others = self.api.own_networks().await?;
        others.retain(|network| network.id != kept.id && !self.other_networks.contains(&network.id));
        Ok(others)
    }

    async fn delete(&self, network: &Network) -> Result<()> {
        free(self.api, network).await
    }

    fn record(&self, found: Option<&Network>) {
        if self.stated.is_none() {
            self.api.pass.remember_or_forget(NODES_CIDR, found.and_then(Network::node_range));
        }
    }

    async fn undo_if_duplicate(&self, made: &Network) -> Result<bool> {
        let has_duplicate = !self.duplicates(made).await?.is_empty();
        if has_duplicate {
            self.api.take_back_network(&made.id).await?;
        }
        Ok(has_duplicate)
    }
}

impl Spec<OwnNetwork<'_>> for OwnNetwork<'_> {
    fn diff(&self, found: Option<&Network>) -> Vec<Difference> {
        if found.is_some() {
            return Vec::new();
        }
        let given = [("project", &self.api.home.project), ("partition", &self.api.home.partition)];
        given.iter().filter_map(|(field, id)| Difference::between(field, "", id)).collect()
    }

    async fn create(&self) -> Result<Network> {
        if self.stated.is_some() {
            return Err(Kind::Waiting.because("it was there a moment ago, and another would not have its range"));
        }
        self.api.allocate_network(self.name).await.map_err(|error| allocation_fault(error, self.api.home))
    }

    fn planned(&self, _: Option<Network>) -> Network {
        Network { id: UNKNOWN.to_owned(), prefixes: vec![UNKNOWN.to_owned()], ..Network::default() }
    }

    fn check(&self, found: &Network) -> Result<()> {
        if found.node_range().is_none() {
            return Err(Kind::Unavailable.because("it has no prefix"));
        }
        Ok(())
    }
}
