//! A subnet's interface on the router, and the routes that Kubernetes leaves there.

use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde_json::{Value, json};
use trowel_api::{
    UNKNOWN,
    json::text_at,
    v1::{Difference, cloud_change::Action},
};
use trowel_cloud::{
    Kind, Result,
    pass::{Label, StepResult, all},
    resource::{Resource, Spec},
};

use super::{context::Context, in_use, keys, supplied};
use crate::client::{Filter, Identity, Object, Port, Router, Subnet};

/// How long a new interface is given to become `ACTIVE`. Some network back ends never say that it has.
const ACTIVATION_TIME: SignedDuration = SignedDuration::from_secs(60);

pub async fn attach(cx: &Context<'_>, router: &Router, subnet: &Subnet) -> StepResult<()> {
    let interface = Interface { cx, router, subnet };
    if !cx.supplied.mentions(subnet.id()) {
        if let Some(hidden) = interface.hidden() {
            if cx.pass.find(&interface).await?.is_none() {
                return keep_hidden(&interface, hidden).await;
            }
            cx.pass.forget(&interface.hidden_key());
        }
        return cx.pass.ensure(&interface, &interface).await.map(drop);
    }
    let missing = || Kind::Configuration.because("the user's subnet is not attached to the user's router; attach it");
    let lookup = async { cx.pass.look_until_sure(interface.label(), || interface.find()).await?.ok_or_else(missing) };
    cx.pass.read(interface.label(), lookup, Port::id).await?;
    Ok(())
}

/// Only Neutron's refusal to attach the subnet again can tell that a port which policy hides is still there.
async fn keep_hidden(interface: &Interface<'_>, mut port: Port) -> StepResult<()> {
    let pass = interface.cx.pass;
    port.identity.id.clear();
    if !pass.is_dry_run() {
        let attach = async {
            let attached = interface.change("add_router_interface").await;
            attached.inspect(|reply| pass.record_id(text_at(reply, "/port_id")))
        };
        match pass.recording(interface.label(), Action::Create, "", &[], attach).await {
            Ok(reply) => pass.note(interface.label(), Action::Create, text_at(&reply, "/port_id"), Vec::new()),
            Err(error) if error.kind == Kind::Exists => {}
            Err(error) => return Err(pass.stop_step(interface.label(), error)),
        }
    }
    pass.keep(interface, port, true);
    Ok(())
}

/// Other clusters may live on the user's subnets, so there only the routes to our pods are ours.
pub async fn remove_pod_routes(
    cx: &Context<'_>,
    router: &Router,
    subnets: &[Subnet],
    pods: &[String],
) -> StepResult<()> {
    let pods = pods.iter().filter_map(|cidr| cidr.parse().ok()).collect();
    let routes = Routes { cx, router, subnets: subnets.iter().collect(), destinations: Some(pods) };
    cx.pass.find_and_remove(&routes).await
}

pub async fn detach(cx: &Context<'_>, router: &Router, subnets: &[&Subnet]) -> StepResult<()> {
    let interfaces: Vec<_> = subnets.iter().map(|subnet| Interface { cx, router, subnet }).collect();
    let mut attached = Vec::new();
    for interface in &interfaces {
        if let Some(port) = cx.pass.find(interface).await?.or_else(|| interface.hidden()) {
            attached.push((interface, port));
        }
    }
    // If our subnet is not attached, any routes into its range belong to another cluster whose subnet is.
    let subnets = attached.iter().map(|(interface, _)| interface.subnet).collect();
    let routes = Routes { cx, router, subnets, destinations: None };
    cx.pass.remove(&routes, routes.among(router.clone()).as_ref()).await?;
    all(attached.iter().map(|(interface, port)| cx.pass.remove(*interface, Some(port))).collect()).await
}

pub fn ports_between(router_id: &str, network_id: &str) -> Filter {
    vec![("device_id", router_id.to_owned()), ("network_id", network_id.to_owned())]
}

struct Interface<'a> {
    cx: &'a Context<'a>,
    router: &'a Router,
    subnet: &'a Subnet,
}

impl Interface<'_> {
    /// A stand-in for the port, if Neutron has once said that it exists although no list shows it.
    fn hidden(&self) -> Option<Port> {
        self.cx.pass.recall(&self.hidden_key()).map(|_| self.planned(None))
    }

    fn hidden_key(&self) -> String {
        format!("{}{}", keys::HIDDEN_INTERFACE, self.subnet.id())
    }

    fn added_key(&self) -> String {
        format!("{}{}", keys::INTERFACE_ADDED, self.subnet.id())
    }

    fn is_starting(&self) -> bool {
        let added = self.cx.pass.recall(&self.added_key()).and_then(|time| time.parse::<Timestamp>().ok());
        added.is_some_and(|added| Timestamp::now().duration_since(added).abs() < ACTIVATION_TIME)
    }

    async fn change(&self, action: &str) -> Result<Value> {
        self.cx.session.change_interface(self.router, action, self.subnet.id()).await
    }
}

impl Resource for Interface<'_> {
    type Found = Port;

    fn label(&self) -> Label<'_> {
        Label { kind: "router interface", name: self.subnet.name() }
    }

    fn id(port: &Port) -> &str {
        port.id()
    }

    async fn find(&self) -> Result<Option<Port>> {
        let ports: Vec<Port> = self.cx.session.list(&ports_between(self.router.id(), &self.subnet.network_id)).await?;
        let joins = |port: &Port| port.device_id == self.router.id() && port.is_on(self.subnet.id());
        Ok(ports.into_iter().find(|port| port.is_router_interface() && joins(port)))
    }

    fn is_expected(&self) -> bool {
        self.cx.is_in_service(self.subnet.id())
            && self.hidden().is_none()
            && !self.cx.pass.has_created(self.router.id())
    }

    async fn delete(&self, _: &Port) -> Result<()> {
        match self.change("remove_router_interface").await {
            Err(error) if error.kind == Kind::Blocked => {
                Err(in_use::of_interface(self.cx, error, self.router, self.subnet).await)
            }
            result => result.map(drop),
        }
    }
}

impl Spec<Interface<'_>> for Interface<'_> {
    fn diff(&self, found: Option<&Port>) -> Vec<Difference> {
        let Some(is_up) = found.and_then(|port| port.admin_state_up) else { return Vec::new() };
        Difference::between("admin_state_up", is_up, true).into_iter().collect()
    }

    fn is_surely_missing(&self) -> bool {
        self.cx.pass.has_created(self.subnet.id())
    }

    fn is_safe_to_repeat(&self) -> bool {
        true
    }

    async fn create(&self) -> Result<Port> {
        let id = match self.change("add_router_interface").await {
            Ok(reply) => text_at(&reply, "/port_id").to_owned(),
            Err(error) if error.kind == Kind::Exists => String::new(),
            Err(error) => return Err(error),
        };
        // Neutron has said that it is attached, even if policy hides the port from us.
        let mut hidden = self.planned(None);
        hidden.identity.id = id;
        self.cx.pass.doubt_absence(self.label());
        let found = self.cx.pass.look_until_sure(self.label(), || self.find()).await?;
        self.cx.pass.remember_or_forget(&self.hidden_key(), found.is_none().then_some("true"));
        if found.as_ref().is_some_and(|port| port.status != "ACTIVE") {
            self.cx.pass.remember(&self.added_key(), &Timestamp::now().to_string());
        }
        Ok(found.unwrap_or(hidden))
    }

    async fn update(&self, port: &Port) -> Result<Port> {
        self.cx.session.update(port, json!({"admin_state_up": true})).await
    }

    fn planned(&self, found: Option<Port>) -> Port {
        let port = found.unwrap_or(Port { identity: Identity::planned(UNKNOWN), ..Port::default() });
        Port { status: "ACTIVE".to_owned(), ..port }
    }

    fn check(&self, port: &Port) -> Result<()> {
        let id = port.id();
        let status = &port.status;
        if status != "ACTIVE" && self.is_starting() {
            return Err(Kind::Waiting.because(format!("waiting for port {id} to become ACTIVE; it is {status}")));
        }
        self.cx.pass.forget(&self.added_key());
        if status == "ERROR" {
            self.cx.pass.warn(format!("{}: Neutron says that its port {id} is in ERROR", self.label()));
        }
        Ok(())
    }
}

/// The routes to the cluster's nodes. The router may be shared, so all others stay.
struct Routes<'a> {
    cx: &'a Context<'a>,
    router: &'a Router,
    subnets: Vec<&'a Subnet>,
    /// If this is set, only the routes into these ranges are the cluster's.
    destinations: Option<Vec<IpNet>>,
}

impl Routes<'_> {
    fn is_ours(&self, route: &Value) -> bool {
        let leads_into =
            |range: &IpNet| text_at(route, "/destination").parse().is_ok_and(|to: IpNet| range.contains(&to));
        self.subnets.iter().any(|subnet| subnet.contains(text_at(route, "/nexthop")))
            && self.destinations.as_ref().is_none_or(|ranges| ranges.iter().any(leads_into))
    }

    /// Returns the router if it has any of these routes.
    fn among(&self, router: Router) -> Option<Router> {
        router.routes.iter().any(|route| self.is_ours(route)).then_some(router)
    }
}

impl Resource for Routes<'_> {
    type Found = Router;

    fn label(&self) -> Label<'_> {
        Label { kind: "node routes", name: self.cx.name }
    }

    fn id(router: &Router) -> &str {
        router.id()
    }

    async fn find(&self) -> Result<Option<Router>> {
        Ok(supplied::router(self.cx, self.router.id()).await?.and_then(|router| self.among(router)))
    }

    async fn delete(&self, router: &Router) -> Result<()> {
        let others: Vec<_> = router.routes.iter().filter(|route| !self.is_ours(route)).collect();
        // The list is replaced whole, so a route that somebody has added since must stop the write.
        let request = self.cx.session.about(router, Method::PUT, &[])?.if_revision(router.revision_number);
        request.body(json!({"router": {"routes": others}})).send().await.map(drop)
    }
}
