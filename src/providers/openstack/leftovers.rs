//! What bears the name of a cluster that is gone, and whether anything still uses it.

use futures::try_join;
use trowel_api::v1::Blocker;
use trowel_cloud::{Kind, Result};

use crate::client::{LoadBalancer, Network, Object, Port, Router, SecurityGroup, Session, Subnet};

/// The resources in the credentials' project that have one name.
pub struct Leftovers {
    pub networks: Vec<Network>,
    /// An IPv6 subnet has a suffix after the name.
    pub subnets: Vec<Subnet>,
    pub routers: Vec<Router>,
    pub security_groups: Vec<SecurityGroup>,
    /// The ports by which routers are attached to those subnets.
    pub interfaces: Vec<Port>,
    /// All else that is in those networks and subnets, or has one of those security groups.
    occupants: Vec<Port>,
}

impl Leftovers {
    pub async fn find(session: &Session<'_>, name: &str, subnet_suffixes: &[&str]) -> Result<Self> {
        let names = [name.to_owned()];
        let subnet_names = Vec::from_iter(subnet_suffixes.iter().map(|suffix| format!("{name}{suffix}")));
        let (networks, subnets, routers, security_groups): (Vec<Network>, Vec<Subnet>, _, Vec<SecurityGroup>) = try_join!(
            named(session, &names),
            named(session, &subnet_names),
            named(session, &names),
            named(session, &names)
        )?;
        // The name of one cluster's IPv6 subnet is also that of the IPv4 subnet of another, whose name is longer.
        let is_unmistakable = |subnet: &Subnet| !subnet.name().contains("-ipv6");
        let mut homes = Vec::from_iter(networks.iter().map(|network| network.id().to_owned()));
        homes.extend(subnets.iter().filter(|subnet| is_unmistakable(subnet)).map(|subnet| subnet.network_id.clone()));
        let subnets = Vec::from_iter(subnets.into_iter().filter(|subnet| homes.contains(&subnet.network_id)));

        let mut ports = Vec::new();
        for network in &networks {
            ports.extend(session.ports_holding(network).await?);
        }
        for subnet in &subnets {
            ports.extend(session.ports_holding(subnet).await?);
        }
        for group in &security_groups {
            ports.extend(session.ports_holding(group).await?);
        }
        let is_own_interface = |port: &Port| is_interface_on(port, &subnets);
        let (interfaces, occupants) = ports.into_iter().partition(is_own_interface);
        Ok(Self { networks, subnets, routers, security_groups, interfaces, occupants })
    }

    pub fn is_empty(&self) -> bool {
        self.networks.is_empty()
            && self.subnets.is_empty()
            && self.routers.is_empty()
            && self.security_groups.is_empty()
    }

    /// `is_shared` tells a router that other clusters use too, and that therefore stays. A load balancer for which
    /// `is_left_over` holds is no sign of life, since it serves nothing without the cluster's servers.
    pub async fn signs_of_life(
        &self,
        session: &Session<'_>,
        is_shared: impl Fn(&Router) -> bool,
        is_left_over: impl Fn(&LoadBalancer) -> bool,
    ) -> Result<Signs> {
        let mut ports = self.occupants.clone();
        for router in self.routers.iter().filter(|router| !is_shared(router)) {
            let on_router = session.ports_holding(router).await?;
            ports.extend(on_router.into_iter().filter(|port| !is_interface_on(port, &self.subnets)));
        }
        let mut balancers = Vec::new();
        for subnet in &self.subnets {
            let listed = session.load_balancers(&vec![("vip_subnet_id", subnet.id().to_owned())]).await?;
            balancers.extend(listed.into_iter().filter(|balancer| {
                balancer.vip_subnet_id.as_deref() == Some(subnet.id()) && balancer.provisioning_status != "DELETED"
            }));
        }

        let foreign = balancers.iter().filter(|balancer| !is_left_over(balancer));
        let mut signs = Signs { certain: foreign.map(Object::blocker).collect(), unexplained: Vec::new() };
        for port in ports {
            let is_of_a_listed_balancer = match port.balancer() {
                Some(id) => balancers.iter().any(|balancer| balancer.id() == id),
                None => !balancers.is_empty(),
            };
            if !port.is_octavias() && port.balancer().is_none() {
                signs.certain.push(port.as_blocker());
            } else if !is_of_a_listed_balancer {
                signs.unexplained.push(port.as_blocker());
            }
        }
        Ok(signs)
    }
}

pub struct Signs {
    pub certain: Vec<Blocker>,
    /// The ports of a load balancer that is not listed. It is another project's, or has just been deleted.
    unexplained: Vec<Blocker>,
}

impl Signs {
    /// A real run may itself have deleted the load balancer, so it waits for the unexplained ports to go.
    pub fn into_blockers(mut self, is_dry_run: bool) -> Result<Vec<Blocker>> {
        if self.certain.is_empty() && !self.unexplained.is_empty() && !is_dry_run {
            return Err(Kind::Waiting.because("waiting for Octavia to remove").with_blockers(self.unexplained));
        }
        self.certain.append(&mut self.unexplained);
        Ok(self.certain)
    }
}

fn is_interface_on(port: &Port, subnets: &[Subnet]) -> bool {
    port.is_router_interface() && subnets.iter().any(|subnet| port.is_on(subnet.id()))
}

pub async fn named<T: Object>(session: &Session<'_>, names: &[String]) -> Result<Vec<T>> {
    let mut found: Vec<T> = session.list(&names.iter().map(|name| ("name", name.clone())).collect()).await?;
    found.retain(|object| names.iter().any(|name| name == object.name()) && session.is_in_project(object.identity()));
    Ok(found)
}
