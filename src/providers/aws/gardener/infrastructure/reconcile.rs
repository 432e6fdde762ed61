//! The order of a reconcile's steps. Each begins as soon as what it needs is there.

use futures::{
    FutureExt,
    future::{BoxFuture, Shared, join_all},
    join,
};
use trowel_cloud::{
    StepResult,
    pass::{Label, all},
    resource::Resource,
};

use super::{
    config::{Config, Purpose, Zone},
    context::Context,
    endpoints, file_system,
    iam::{Nodes, NodesProfile, NodesRole},
    ipv6,
    key_pair::OwnKeyPair,
    keys, nat,
    routes::{self, ANY_IPV4, ANY_IPV6, NAT64, Via},
    security_group::{self, ZoneRange},
    status::Built,
    subnets, surplus,
    users_subnets::{self, InUse},
    validate::{self, UsersVpc},
    vpc, zones,
};
use crate::client::{
    Address, DhcpOptions, EgressOnlyGateway, InternetGateway, NatGateway, Object, RouteTable, SecurityGroup, Subnet,
    Vpc, VpcEndpoint,
};

/// A step that several others wait for.
type Step<'a, T> = Shared<BoxFuture<'a, StepResult<T>>>;

fn step<'a, T: Clone>(work: impl Future<Output = StepResult<T>> + Send + 'a) -> Step<'a, T> {
    work.boxed().shared()
}

/// What exists before the first write.
struct Start {
    own_vpc: Option<Vpc>,
    users_vpc: Option<UsersVpc>,
    users_subnets: Vec<InUse>,
    subnets: Vec<Subnet>,
    gateways: Vec<NatGateway>,
    suffixes: Vec<String>,
}

/// The VPC, as far as the zones need it. A gateway's ID is empty if there is no such gateway.
#[derive(Clone)]
struct Network<'a> {
    vpc: Step<'a, Vpc>,
    ipv6_block: Step<'a, Option<String>>,
    /// Done once it is attached.
    internet_gateway: Step<'a, String>,
    egress_only_gateway: Step<'a, String>,
}

pub async fn reconcile(cx: &Context<'_>, config: &Config, shoot_uid: &str) -> StepResult<Built> {
    let nodes = Nodes::of(cx);
    let key_pair = OwnKeyPair::new(cx, &config.ssh_public_key);
    announce_first_creates(cx, config, &[NodesRole(&nodes).label(), NodesProfile(&nodes).label(), key_pair.label()])?;
    let expected_vpc = config.vpc.id.clone().or(cx.pass.recall(keys::VPC));
    let (start, ..) = join!(
        Box::pin(read(cx, config)),
        Box::pin(read_ahead(cx, config, expected_vpc.as_deref())),
        nodes.read_ahead(),
        key_pair.find()
    );
    let start = &start?;

    let network = match &start.users_vpc {
        Some(users) => Network::of(users),
        None => Network::own(cx, config, start.own_vpc.as_ref()),
    };
    let subnets = step(ensure_subnets(cx, config, start, network.clone()));
    let group = step(ensure_group(cx, config, network.clone(), subnets.clone()));
    let file_system = async {
        let (id, subnets, group) = join!(file_system::ensure(cx, config, shoot_uid), subnets.clone(), group.clone());
        let id = id?;
        file_system::mount(cx, config, &id, &workers(&subnets?), &group?).await.map(|()| id)
    };
    let service_range = async {
        if config.has_ipv6 {
            ipv6::ensure_service_range(cx, workers(&subnets.clone().await?)).await.map(Some)
        } else {
            Ok(None)
        }
    };
    let (rest, gateways, file_system, service_range, role, key_pair) = join!(
        Box::pin(ensure_rest_of_vpc(cx, config, start, network.clone())),
        Box::pin(ensure_routing(cx, config, start, network.clone(), subnets.clone())),
        Box::pin(file_system),
        Box::pin(service_range),
        Box::pin(nodes.ensure(config)),
        Box::pin(key_pair.ensure()),
    );
    rest?;
    let mut built = Built {
        vpc: network.vpc.await?.id,
        ipv6_block: network.ipv6_block.await?,
        subnets: subnets.await?,
        group: group.await?,
        gateways: gateways?,
        file_system: file_system?,
        service_range: service_range?,
        profile: nodes.name.clone(),
        role: role?,
        key_pair: key_pair?,
    };
    let others = Box::pin(surplus::remove(cx, config, &built)).await?;
    built.gateways.extend(others);
    Ok(built)
}

/// A create is sent only by the call after the one that announces it, and that call reads everything anyway. So the first
/// call for a new Shoot reads nothing. An announcement that proves needless is withdrawn.
fn announce_first_creates(cx: &Context<'_>, config: &Config, outside_the_vpc: &[Label<'_>]) -> StepResult<()> {
    let pending = cx.pass.pending_creates();
    let of_vpc = [Vpc::KIND, DhcpOptions::KIND, InternetGateway::KIND].map(|kind| Label { kind, name: cx.name });
    let is_new = cx.has_own_vpc && !cx.may_have_unrecorded && cx.pass.recall_all().is_empty();
    if !is_new || cx.pass.is_dry_run() || pending.mentions(of_vpc[0]) || !pending.doubts().is_empty() {
        return Ok(());
    }
    let addresses = Vec::from_iter((0..config.zones.len()).map(|number| nat::address_name(cx, &format!("z{number}"))));
    let addresses = Vec::from_iter(addresses.iter().map(|name| Label { kind: Address::KIND, name }));
    cx.pass.check(pending.permit_all(&[&of_vpc, &addresses[..], outside_the_vpc].concat()))
}

/// Finds the VPC, and checks all that the user supplies.
async fn read(cx: &Context<'_>, config: &Config) -> StepResult<Start> {
    let addresses = config.zones.iter().filter(|_| !config.has_users_subnets());
    let addresses = addresses.filter_map(|zone| Some(validate::users_address(cx, zone, zone.address.as_ref()?)));
    let find = async {
        match &config.vpc.id {
            Some(id) => Ok((None, Some(validate::users_vpc(cx, config, id).await?))),
            None => Ok((vpc::find(cx, config).await?, None)),
        }
    };
    let (found, addresses) = join!(Box::pin(find), all(Vec::from_iter(addresses)));
    let (own_vpc, users_vpc) = found?;
    addresses?;

    let mut start = Start {
        own_vpc,
        users_vpc,
        users_subnets: Vec::new(),
        subnets: Vec::new(),
        gateways: Vec::new(),
        suffixes: Vec::new(),
    };
    if let Some(vpc) = config.vpc.id.clone().or(start.own_vpc.as_ref().map(|vpc| vpc.id.clone())) {
        let (subnets, gateways, ()) =
            join!(cx.within(&vpc), cx.within(&vpc), Box::pin(read_ahead(cx, config, Some(&vpc))));
        start.subnets = cx.pass.check(subnets)?;
        start.gateways = cx.pass.check(gateways)?;
        if let Some(group) = &config.nodes_group {
            validate::users_group(cx, &vpc, group).await?;
        }
        if config.has_users_subnets() {
            start.users_subnets = users_subnets::read(cx, config, &vpc).await?;
        }
    }
    start.suffixes = zones::assign_suffixes(cx, config.zones.iter().map(|zone| zone.name.as_str()), &start.subnets);
    validate::no_address_is_another_zones(cx, config, &start.suffixes).await?;
    Ok(start)
}

/// Asks for all that the steps will look up, so that a pass which finds nothing to do takes one round trip, however
/// many zones there are. An error comes up again in the step that needs the answer.
async fn read_ahead(cx: &Context<'_>, config: &Config, vpc: Option<&str>) {
    let mut reads = vec![cx.tagged::<Address>().map(drop).boxed()];
    if cx.has_own_vpc {
        reads.extend([cx.tagged::<DhcpOptions>().map(drop).boxed(), cx.tagged::<InternetGateway>().map(drop).boxed()]);
    }
    if let Some(vpc) = vpc {
        reads.extend([
            vpc::dns_attributes(cx, vpc).map(drop).boxed(),
            cx.within::<Subnet>(vpc).map(drop).boxed(),
            cx.within::<RouteTable>(vpc).map(drop).boxed(),
            cx.within::<NatGateway>(vpc).map(drop).boxed(),
            cx.within::<SecurityGroup>(vpc).map(drop).boxed(),
            cx.within::<VpcEndpoint>(vpc).map(drop).boxed(),
        ]);
        reads.extend(config.has_ipv6.then(|| cx.within::<EgressOnlyGateway>(vpc).map(drop).boxed()));
    }
    join_all(reads).await;
}

impl<'a> Network<'a> {
    fn of(users: &'a UsersVpc) -> Self {
        Self {
            vpc: step(async { Ok(users.vpc.clone()) }),
            ipv6_block: step(async { Ok(users.ipv6_block.clone()) }),
            internet_gateway: step(async { Ok(users.internet_gateway.clone()) }),
            egress_only_gateway: step(async { Ok(users.egress_only_gateway.clone()) }),
        }
    }

    fn own(cx: &'a Context<'a>, config: &'a Config, existing: Option<&'a Vpc>) -> Self {
        let vpc = step(vpc::ensure(cx, config));
        let [for_block, for_attachment, for_egress] = [(); 3].map(|()| vpc.clone());
        let internet_gateway = async move {
            let (gateway, vpc) = join!(vpc::ensure_internet_gateway(cx, existing), for_attachment);
            let gateway = gateway?;
            vpc::attach(cx, &gateway, &vpc?.id).await.map(|()| gateway.id)
        };
        let egress_only_gateway = async move {
            if config.has_ipv6 {
                Ok(vpc::ensure_egress_only_gateway(cx, &for_egress.await?.id).await?.id)
            } else {
                Ok(String::new())
            }
        };
        Self {
            vpc,
            ipv6_block: step(async move { vpc::ensure_ipv6_block(cx, config, &for_block.await?).await }),
            internet_gateway: step(internet_gateway),
            egress_only_gateway: step(egress_only_gateway),
        }
    }
}

/// What nothing else waits for.
async fn ensure_rest_of_vpc(cx: &Context<'_>, config: &Config, start: &Start, network: Network<'_>) -> StepResult<()> {
    if let Some(users) = &start.users_vpc {
        return users_subnets::ensure_tags(cx, config, &users.vpc.id, &start.users_subnets).await;
    }
    let dns = async {
        let (vpc, options) = join!(network.vpc.clone(), vpc::ensure_dhcp_options(cx, start.own_vpc.as_ref()));
        vpc::ensure_dns(cx, &vpc?, &options?).await
    };
    let default_group = async { security_group::empty_default_group(cx, &network.vpc.clone().await?.id).await };
    let (dns, default_group, internet, egress_only) =
        join!(dns, default_group, network.internet_gateway.clone(), network.egress_only_gateway.clone());
    dns.and(default_group).and(internet).and(egress_only).map(drop)
}

async fn ensure_subnets(
    cx: &Context<'_>,
    config: &Config,
    start: &Start,
    network: Network<'_>,
) -> StepResult<Vec<InUse>> {
    if config.has_users_subnets() {
        return Ok(start.users_subnets.clone());
    }
    let vpc = network.vpc.await?;
    let wanted = subnets::wanted(cx, config, &start.suffixes, network.ipv6_block.await?.as_deref(), &start.subnets);
    cx.pass.check(wanted.iter().try_for_each(|subnet| subnet.check(cx, config, &start.subnets)))?;
    let made = join_all(Vec::from_iter(wanted.iter().map(|subnet| subnet.ensure(cx, &vpc.id)))).await;
    wanted.iter().zip(made).map(|(wanted, subnet)| Ok((wanted.purpose, subnet?))).collect()
}

/// Returns the ID of the nodes' group.
async fn ensure_group(
    cx: &Context<'_>,
    config: &Config,
    network: Network<'_>,
    subnets: Step<'_, Vec<InUse>>,
) -> StepResult<String> {
    if let Some(id) = &config.nodes_group {
        return Ok(id.clone());
    }
    let vpc = network.vpc.await?;
    let (group, subnets) = join!(security_group::ensure_nodes_group(cx, &vpc.id), subnets);
    let group = group?;
    let ranges = ranges_for_rules(config, network.ipv6_block.await?.as_deref(), &subnets?);
    security_group::ensure_rules(cx, config, &vpc.id, &group, &ranges).await.map(|()| group.id)
}

fn ranges_for_rules(config: &Config, ipv6_block: Option<&str>, subnets: &[InUse]) -> Vec<ZoneRange> {
    let mut ranges = Vec::new();
    for (purpose, subnet) in subnets {
        let Some(zone) = config.zones.iter().find(|zone| zone.name == subnet.availability_zone) else { continue };
        let mut ipv6 = subnet.ipv6_blocks.taken().next().map(str::to_owned);
        // The Go extension is one range off here. These ports are open to all in any case, so the same rules spare
        // both sides a write when a cluster changes hands.
        if *purpose != Purpose::Workers && !config.has_users_subnets() {
            ipv6 = ipv6_block.and_then(|block| ipv6::nth(block, 64, 3 * zone.index + *purpose as usize + 1));
        }
        let ipv4 = Some(subnet.cidr_block.clone()).filter(|range| !range.is_empty());
        ranges.extend(ipv4.into_iter().chain(ipv6).map(|range| (*purpose, range)));
    }
    ranges
}

fn workers(subnets: &[InUse]) -> Vec<&Subnet> {
    subnets.iter().filter(|(purpose, _)| *purpose == Purpose::Workers).map(|(_, subnet)| subnet).collect()
}

/// The route tables, the endpoints and the NAT gateways, which it returns.
async fn ensure_routing<'a>(
    cx: &'a Context<'a>,
    config: &'a Config,
    start: &'a Start,
    network: Network<'a>,
    subnets: Step<'a, Vec<InUse>>,
) -> StepResult<Vec<NatGateway>> {
    if config.has_users_subnets() {
        return Ok(Vec::new());
    }
    let table = |name: String, key: String| {
        let vpc = network.vpc.clone();
        step(async move { routes::ensure_table(cx, &vpc.await?.id, &name, &key).await })
    };
    let public_table = table(cx.name.to_owned(), keys::PUBLIC_TABLE.to_owned());
    let of_zone =
        |zone: &Zone| table(cx.named(&format!("private-{}", zone.name)), keys::of_zone(&zone.name, keys::ZONE_TABLE));
    let tables = Vec::from_iter(config.zones.iter().map(of_zone));

    let public_routes = async {
        let (table, gateway, block) =
            join!(public_table.clone(), network.internet_gateway.clone(), network.ipv6_block.clone());
        let (table, gateway) = (&table?, &gateway?);
        let destinations = [ANY_IPV4].into_iter().chain(block?.map(|_| ANY_IPV6));
        all(Vec::from_iter(destinations.map(|to| routes::ensure_route(cx, table, to, Via::Internet, gateway)))).await
    };
    let endpoint = |name: &'a String| {
        let (vpc, tables) = (network.vpc.clone(), tables.clone());
        async move {
            let (endpoint, tables) =
                join!(async { endpoints::ensure(cx, config, &vpc.await?.id, name).await }, join_all(tables));
            endpoints::connect(cx, config, &endpoint?, &tables.into_iter().collect::<StepResult<Vec<_>>>()?).await
        }
    };
    let mut zones = Vec::new();
    for ((zone, suffix), table) in config.zones.iter().zip(&start.suffixes).zip(&tables) {
        let steps = ZoneSteps {
            network: network.clone(),
            subnets: subnets.clone(),
            public_table: public_table.clone(),
            table: table.clone(),
        };
        zones.push(ensure_zone(cx, zone, suffix, &start.gateways, steps).boxed());
    }
    let (public_routes, endpoints, gateways) =
        join!(public_routes, all(Vec::from_iter(config.vpc.gateway_endpoints.iter().map(endpoint))), join_all(zones));
    public_routes.and(endpoints)?;
    gateways.into_iter().collect()
}

struct ZoneSteps<'a> {
    network: Network<'a>,
    subnets: Step<'a, Vec<InUse>>,
    public_table: Step<'a, RouteTable>,
    table: Step<'a, RouteTable>,
}

impl ZoneSteps<'_> {
    async fn subnet(&self, zone: &Zone, wanted: Purpose) -> StepResult<Subnet> {
        let mut all = self.subnets.clone().await?.into_iter();
        let found = all.find(|(purpose, subnet)| *purpose == wanted && subnet.availability_zone == zone.name);
        Ok(found.map(|(_, subnet)| subnet).unwrap_or_default())
    }

    async fn associate(&self, cx: &Context<'_>, zone: &Zone, purpose: Purpose) -> StepResult<()> {
        let table = if purpose == Purpose::Public { &self.public_table } else { &self.table };
        let (table, subnet) = join!(table.clone(), self.subnet(zone, purpose));
        let key = keys::of_zone(&zone.name, purpose.association_key());
        routes::associate(cx, &self.network.vpc.clone().await?.id, &table?, &subnet?, &key).await
    }
}

async fn ensure_zone(
    cx: &Context<'_>,
    zone: &Zone,
    suffix: &str,
    listed: &[NatGateway],
    steps: ZoneSteps<'_>,
) -> StepResult<NatGateway> {
    let ZoneSteps { network, table, .. } = &steps;
    let gateway = async {
        // A NAT gateway fails if the VPC has no internet gateway yet.
        let (address, subnet, attached) = join!(
            nat::ensure_address(cx, zone, suffix, listed),
            steps.subnet(zone, Purpose::Public),
            network.internet_gateway.clone()
        );
        attached?;
        let gateway =
            nat::ensure_gateway(cx, zone, suffix, &network.vpc.clone().await?.id, &subnet?.id, &address?).await?;
        let (table, egress_only) = (&table.clone().await?, &network.egress_only_gateway.clone().await?);
        let mut wanted = vec![(ANY_IPV4, Via::Nat, &gateway.id)];
        if !egress_only.is_empty() {
            wanted.extend([(ANY_IPV6, Via::EgressOnly, egress_only), (NAT64, Via::Nat, &gateway.id)]);
        }
        all(Vec::from_iter(
            wanted.into_iter().map(|(to, via, target)| routes::ensure_route(cx, table, to, via, target)),
        ))
        .await?;
        Ok(gateway)
    };
    let (gateway, associated) =
        join!(gateway, all(Vec::from(Purpose::ALL.map(|purpose| steps.associate(cx, zone, purpose)))));
    associated.and(gateway)
}
