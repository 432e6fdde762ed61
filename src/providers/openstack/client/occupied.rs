//! The resources that ports keep from being deleted.

use trowel_cloud::Result;

use super::{Network, Object, Port, Router, SecurityGroup, Session, Subnet};

pub trait Occupied: Object + Clone {
    /// Narrows a list down to the ports that may hold it.
    fn port_filter(&self) -> (&'static str, &str);

    fn is_held_by(&self, port: &Port) -> bool;
}

impl Session<'_> {
    /// The ports that keep the resource from being deleted. Neutron's own are left out, since they go with it.
    pub async fn ports_holding(&self, resource: &impl Occupied) -> Result<Vec<Port>> {
        let (field, value) = resource.port_filter();
        let mut ports: Vec<Port> = self.list(&vec![(field, value.to_owned())]).await?;
        ports.retain(|port| resource.is_held_by(port) && !port.is_neutrons_own());
        Ok(ports)
    }
}

impl Occupied for Network {
    fn port_filter(&self) -> (&'static str, &str) {
        ("network_id", self.id())
    }

    fn is_held_by(&self, port: &Port) -> bool {
        port.network_id == self.id()
    }
}

impl Occupied for Subnet {
    fn port_filter(&self) -> (&'static str, &str) {
        ("network_id", &self.network_id)
    }

    fn is_held_by(&self, port: &Port) -> bool {
        port.is_on(self.id())
    }
}

impl Occupied for Router {
    fn port_filter(&self) -> (&'static str, &str) {
        ("device_id", self.id())
    }

    fn is_held_by(&self, port: &Port) -> bool {
        port.device_id == self.id()
    }
}

impl Occupied for SecurityGroup {
    fn port_filter(&self) -> (&'static str, &str) {
        ("security_groups", self.id())
    }

    fn is_held_by(&self, port: &Port) -> bool {
        port.security_groups.iter().any(|id| id == self.id())
    }
}
