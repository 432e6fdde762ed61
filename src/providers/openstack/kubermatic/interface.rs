//! The link between a router and a subnet.

use trowel_api::{UNKNOWN, json::text_at, v1::Difference};
use trowel_cloud::{
    Kind, Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};
use trowel_kubermatic::Family;

use super::{context::Context, part::Part, router};
use crate::client::{Identity, Object, Port, Router, Subnet};

pub struct Interface<'a> {
    pub cx: &'a Context<'a>,
    pub router: &'a Router,
    pub subnet: &'a Subnet,
}

pub fn label(subnet_name: &str) -> Label<'_> {
    Label { kind: "router interface", name: subnet_name }
}

/// The subnet's interface, on whichever router. A subnet can have only one.
pub async fn of(cx: &Context<'_>, subnet: &Subnet) -> Result<Option<Port>> {
    let ports = cx.ports("network_id", &subnet.network_id).await?;
    Ok(ports.into_iter().find(|port| port.is_router_interface() && port.is_on(subnet.id())))
}

/// One look is not enough: a link of the user's that a stale read has missed would be claimed, and later removed.
pub async fn find(cx: &Context<'_>, family: Family, subnet: &Subnet) -> StepResult<Option<Port>> {
    let pass = cx.input.pass;
    let label = label(subnet.name());
    let found = if cx.input.is_known_missing(Part::Interface(family).label()) {
        of(cx, subnet).await
    } else {
        Box::pin(pass.look_until_sure(label, || of(cx, subnet))).await
    };
    pass.about(label, found)
}

/// Attaches one subnet after the other, so that if two clusters arrive together, one router gets both subnets.
pub async fn ensure_all(cx: &Context<'_>, router: &Router, subnets: &[(Family, Subnet)]) -> StepResult<()> {
    let pass = cx.input.pass;
    for (family, subnet) in subnets {
        let interface = Interface { cx, router, subnet };
        let wait = |reason| Err(pass.stop_step(interface.label(), Kind::Waiting.because(reason)));
        if !cx.owns(Part::Interface(*family)) {
            // Our tag is on the router by now. The last other cluster either sees it, or has detached already.
            if pass.find(&interface).await?.is_none() {
                return wait("another cluster has just removed it");
            }
            continue;
        }
        let port = pass.ensure(&interface, &interface).await?;
        if pass.about(interface.label(), router::winning_router(cx, router, &port).await)?.is_some() {
            return wait("another cluster's router was there first, and will be shared");
        }
    }
    Ok(())
}

impl Resource for Interface<'_> {
    type Found = Port;

    fn label(&self) -> Label<'_> {
        label(self.subnet.name())
    }

    fn id(port: &Port) -> &str {
        port.id()
    }

    async fn find(&self) -> Result<Option<Port>> {
        of(self.cx, self.subnet).await
    }

    async fn delete(&self, _: &Port) -> Result<()> {
        self.cx.session.change_interface(self.router, "remove_router_interface", self.subnet.id()).await.map(drop)
    }
}

impl Spec<Interface<'_>> for Interface<'_> {
    fn diff(&self, _: Option<&Port>) -> Vec<Difference> {
        Vec::new()
    }

    /// Neutron refuses a second one, and deletes neither the router nor the subnet while it is there.
    fn is_safe_to_repeat(&self) -> bool {
        router::is_own(self.cx, self.router) || self.cx.has_made(self.subnet)
    }

    async fn create(&self) -> Result<Port> {
        let mut port = Port::default();
        match self.cx.session.change_interface(self.router, "add_router_interface", self.subnet.id()).await {
            Ok(reply) => port.identity.id = text_at(&reply, "/port_id").to_owned(),
            // It is attached, though policy or a stale read hides the port from us.
            Err(error) if error.kind == Kind::Exists => {}
            Err(error) if error.kind == Kind::Gone => return Err(Kind::Waiting.because(error.message)),
            Err(error) => return Err(error),
        }
        Ok(port)
    }

    fn planned(&self, found: Option<Port>) -> Port {
        found.unwrap_or(Port { identity: Identity::planned(UNKNOWN), ..Port::default() })
    }
}
