//! Finding all that a cluster owns in EC2.

use trowel_cloud::{Pass, Result, State, StepResult, pass::Label};

use super::Network;
use crate::{
    client::{
        Address, DhcpOptions, EgressOnlyGateway, InternetGateway, NatGateway, Object, Placed, RouteTable,
        SecurityGroup, Subnet, Vpc, VpcEndpoint,
    },
    gardener::infrastructure::{
        context::Context, keys, nat::address_name, supplied::Supplied, users_subnets::is_shared, zones,
    },
};

#[derive(Default)]
pub struct Holdings {
    pub vpcs: Vec<Vpc>,
    pub dhcp_options: Vec<DhcpOptions>,
    pub internet_gateways: Vec<InternetGateway>,
    pub egress_only_gateways: Vec<EgressOnlyGateway>,
    pub endpoints: Vec<VpcEndpoint>,
    /// The nodes' group, and those that Kubernetes has made for load balancers.
    pub groups: Vec<SecurityGroup>,
    pub network: Network,
    /// The user's, with the cluster's tag.
    pub shared_subnets: Vec<Subnet>,
    pub shared_tables: Vec<RouteTable>,
    /// Those that were the cluster's until the user named them. With its tag, a prune would release them.
    pub users_addresses: Vec<Address>,
    /// The IDs of the VPCs in which the cluster has anything.
    pub scope: Vec<String>,
    pub is_of_prune: bool,
}

/// The objects that have the cluster's tag, and those that the state names.
struct Search<'a> {
    cx: &'a Context<'a>,
    supplied: &'a Supplied,
    state: State,
}

impl Holdings {
    pub async fn read(cx: &Context<'_>, supplied: &Supplied) -> StepResult<Self> {
        let search = Search { cx, supplied, state: cx.pass.recall_all() };
        let mut holdings = search.run().await?;
        // A cluster of the same name in another VPC is another landscape's.
        let scope = holdings
            .vpcs
            .iter()
            .map(|vpc| vpc.id.clone())
            .chain(supplied.vpc.clone())
            .chain(search.state.get(keys::VPC).cloned());
        holdings.limit_to(scope.collect());
        if cx.may_have_unrecorded && cx.check_account().await.is_ok() {
            holdings.remember(cx);
        }
        Ok(holdings)
    }

    /// For a cluster of which only the name is known.
    pub async fn everywhere(cx: &Context<'_>) -> StepResult<Self> {
        let mut holdings = Search { cx, supplied: &Supplied::default(), state: State::new() }.run().await?;
        let of_subnets = holdings.network.subnets.iter().chain(&holdings.shared_subnets).map(Placed::vpc);
        let vpcs =
            of_subnets.chain(holdings.groups.iter().map(Placed::vpc)).chain(holdings.vpcs.iter().map(Placed::vpc));
        holdings.scope = vpcs.map(str::to_owned).collect();
        holdings.is_of_prune = true;
        Ok(holdings)
    }

    pub fn is_empty(&self) -> bool {
        self.scope.is_empty()
            && self.dhcp_options.is_empty()
            && self.internet_gateways.is_empty()
            && self.network.addresses.is_empty()
    }

    /// Spares the deletion's later calls the search.
    fn remember(&self, cx: &Context<'_>) {
        fn ids<T: Object>(objects: &[T]) -> Vec<&str> {
            objects.iter().map(T::id).collect()
        }
        let Network { tables, gateways, addresses, subnets } = &self.network;
        let of_vpc =
            [ids(&self.vpcs), ids(&self.dhcp_options), ids(&self.internet_gateways), ids(&self.egress_only_gateways)];
        let of_zones = [ids(&self.endpoints), ids(tables), ids(gateways), ids(addresses), ids(subnets)];
        for id in [of_vpc.concat(), of_zones.concat()].concat() {
            cx.pass.remember(&format!("{}{id}", keys::FOUND), id);
        }
        if let Some(group) = self.groups.iter().find(|group| group.name == cx.named("nodes")) {
            cx.pass.remember(keys::NODES_GROUP, &group.id);
        }
        cx.pass.remember(keys::SEARCHED, "true");
    }

    fn limit_to(&mut self, scope: Vec<String>) {
        fn keep<T: Placed>(objects: &mut Vec<T>, scope: &[String]) {
            objects.retain(|object| object.vpc().is_empty() || scope.iter().any(|vpc| vpc == object.vpc()));
        }
        keep(&mut self.internet_gateways, &scope);
        keep(&mut self.egress_only_gateways, &scope);
        keep(&mut self.endpoints, &scope);
        keep(&mut self.groups, &scope);
        keep(&mut self.network.tables, &scope);
        keep(&mut self.network.gateways, &scope);
        keep(&mut self.network.subnets, &scope);
        keep(&mut self.shared_subnets, &scope);
        keep(&mut self.shared_tables, &scope);
        self.scope = scope;
    }
}

impl Search<'_> {
    async fn run(&self) -> StepResult<Holdings> {
        let Self { cx, supplied, .. } = self;
        let (of_vpc, of_zones) = (supplied.has_own_vpc, supplied.has_own_subnets);
        let is_named = |name: &str| name == cx.name;
        let (
            vpcs,
            dhcp_options,
            internet_gateways,
            egress_only_gateways,
            endpoints,
            groups,
            tables,
            gateways,
            subnets,
            addresses,
        ) = futures::join!(
            self.own("vpc-", of_vpc, |it: &Vpc| is_named(it.name())),
            self.own("dopt-", of_vpc, |it: &DhcpOptions| is_named(it.name())),
            self.own("igw-", of_vpc, |it: &InternetGateway| is_named(it.name())),
            self.own("eigw-", of_vpc, |it: &EgressOnlyGateway| is_named(it.name())),
            self.own("vpce-", of_zones, |it: &VpcEndpoint| it.name().starts_with(&cx.named("gw-"))),
            self.groups(),
            self.own("rtb-", of_zones, |it: &RouteTable| is_named(it.name())
                || it.name().starts_with(&cx.named("private-"))),
            self.own("nat-", of_zones, |it: &NatGateway| is_own_gateway(cx, it)),
            self.own("subnet-", of_zones, |it: &Subnet| zones::subnet_number(cx, it.name()).is_some()),
            self.own("eipalloc-", of_zones, |it: &Address| zones::number_in(cx, it.name(), "eip-natgw").is_some()),
        );
        let mut network = Network { tables: tables?, gateways: gateways?, addresses: addresses?, subnets: subnets? };
        self.spare_former_addresses(&mut network);
        let may_share = supplied.vpc.is_some() && !of_zones;
        let (shared_subnets, shared_tables) = futures::join!(
            tagged(cx, may_share, |subnet: &Subnet| is_shared(cx, subnet)),
            tagged(cx, may_share, |table: &RouteTable| is_shared(cx, table)),
        );
        let mut holdings = Holdings {
            vpcs: vpcs?,
            dhcp_options: dhcp_options?,
            internet_gateways: internet_gateways?,
            egress_only_gateways: egress_only_gateways?,
            endpoints: endpoints?,
            groups: groups?,
            network,
            shared_subnets: shared_subnets?,
            shared_tables: shared_tables?,
            users_addresses: tagged(cx, false, |it: &Address| supplied.mentions(&it.id) && cx.owns(&it.tags)).await?,
            ..Holdings::default()
        };
        // What belongs to the user's VPC is the user's, whatever its tags say.
        if supplied.vpc.is_some() {
            (holdings.vpcs, holdings.dhcp_options) = (Vec::new(), Vec::new());
            (holdings.internet_gateways, holdings.egress_only_gateways) = (Vec::new(), Vec::new());
        }
        Ok(holdings)
    }

    /// The state also has the IDs of the user's resources, so it counts only if the configuration says that this
    /// kind is the cluster's own.
    async fn own<T: Placed>(
        &self,
        id_prefix: &str,
        state_counts: bool,
        has_own_name: impl Fn(&T) -> bool,
    ) -> StepResult<Vec<T>> {
        let cx = self.cx;
        let ids = Vec::from_iter(self.state.values().filter(|id| state_counts && id.starts_with(id_prefix)));
        let is_own = |it: &T| ids.iter().any(|id| *id == it.id()) || (cx.owns(it.tags()) && has_own_name(it));
        let mut found = tagged(cx, cx.may_have_unrecorded, is_own).await?;
        found.iter().for_each(|it| cx.note_listed(it.id()));
        let unlisted = ids.iter().filter(|id| found.iter().all(|it| it.id() != id.as_str()));
        for untagged in futures::future::join_all(Vec::from_iter(unlisted.map(|id| recorded(cx, id)))).await {
            found.extend(untagged?);
        }
        for gone in found.iter().filter(|it| !it.is_alive() && !it.is_being_deleted()) {
            cx.forget_id(gone.id());
        }
        found.retain(|it| {
            (it.is_alive() || it.is_being_deleted()) && !self.supplied.mentions(it.id()) && !is_shared(cx, it)
        });
        Ok(found)
    }

    async fn groups(&self) -> StepResult<Vec<SecurityGroup>> {
        let cx = self.cx;
        let is_nodes = |group: &SecurityGroup| group.name == cx.named("nodes");
        // Kubernetes writes `owned`, so `1` on a group of another name is the user's doing.
        let is_kubernetes =
            |group: &SecurityGroup| group.tags.value(&cx.cluster_tag) == Some("owned") && group.name != "default";
        let mut groups = self.own("sg-", false, |group| is_nodes(group) || is_kubernetes(group)).await?;
        if let Some(id) = self.state.get(keys::NODES_GROUP)
            && !self.supplied.mentions(id)
            && groups.iter().all(|group| group.id != *id)
        {
            groups.extend(recorded(cx, id).await?.filter(is_nodes));
        }
        Ok(groups)
    }

    /// A user who names a zone's managed address takes it over, tags and all. So where a zone has an address of the
    /// user's, only the state can tell that another one is still the cluster's.
    fn spare_former_addresses(&self, network: &mut Network) {
        let suffixes = zones::known_suffixes(self.cx, &network.subnets);
        let of_users_zones = self.supplied.zones_with_address.iter().filter_map(|zone| suffixes.get(zone));
        let doubtful = Vec::from_iter(of_users_zones.map(|suffix| address_name(self.cx, suffix)));
        network.addresses.retain(|address| {
            let is_ours =
                self.state.values().any(|id| *id == address.id) || doubtful.iter().all(|name| name != address.name());
            if !is_ours {
                self.cx.pass.warn(format!(
                    "the elastic IP {} has the cluster's tags but may be the user's, so it stays",
                    address.id
                ));
            }
            is_ours
        });
    }
}

/// Whether the state cannot say what the cluster has. A zone's suffix is the first key to come, and stays to the end.
pub fn is_state_lost(pass: &Pass<'_>) -> bool {
    !pass.recall_all().keys().any(|key| key.ends_with(keys::SUFFIX) || key == keys::SEARCHED)
}

/// If any `are_expected`, an empty list is read again, since one stale read would leave them all behind.
async fn tagged<T: Object>(cx: &Context<'_>, are_expected: bool, is_wanted: impl Fn(&T) -> bool) -> StepResult<Vec<T>> {
    let label = Label { kind: T::KIND, name: &format!("with the tag of {}", cx.name) };
    let look = || async {
        let mut all: Vec<T> = cx.tagged().await?;
        all.retain(&is_wanted);
        Ok((!all.is_empty()).then_some(all))
    };
    let found = if are_expected { cx.pass.look_until_sure(label, look).await } else { look().await };
    Ok(cx.pass.about(label, found)?.unwrap_or_default())
}

/// Reads a resource that the state names, and forgets it if it is surely gone.
pub async fn recorded<T: Object>(cx: &Context<'_>, id: &str) -> StepResult<Option<T>> {
    let label = Label { kind: T::KIND, name: id };
    let look = || async {
        let found: Option<T> = cx.by_id(id).await?;
        cx.allow_for_lag(id, found.is_some()).map(|()| found)
    };
    let found = cx.pass.about(label, cx.pass.look_until_sure(label, look).await)?;
    // In another account, nothing would be found.
    if found.is_none() && cx.check_account().await.is_ok() {
        cx.forget_id(id);
    }
    Ok(found)
}

pub fn is_own_gateway(cx: &Context<'_>, gateway: &NatGateway) -> bool {
    cx.owns(&gateway.tags) && zones::number_in(cx, gateway.name(), "natgw").is_some()
}

/// The filters that find the network interfaces in the cluster's own VPC, subnets and groups.
pub async fn own_places(cx: &Context<'_>) -> Result<Vec<(&'static str, String)>> {
    async fn of<T: Object>(cx: &Context<'_>) -> Result<Vec<(&'static str, String)>> {
        let own = cx.tagged::<T>().await?.into_iter().filter(|object| cx.owns(object.tags()));
        Ok(own.map(|object| (T::ID_FILTER, object.id().to_owned())).collect())
    }
    let (vpcs, subnets, groups) = futures::try_join!(of::<Vpc>(cx), of::<Subnet>(cx), of::<SecurityGroup>(cx))?;
    Ok([vpcs, subnets, groups].concat())
}
