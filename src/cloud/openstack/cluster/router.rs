//! The router and its interfaces. Clusters on one subnet share its router: each puts a tag of its
//! own on it, and it goes with the last of them.

use itertools::Itertools;
use reqwest::Method;
use serde_json::{Value, json};
use trowel_api::{UNKNOWN, json::text_at, v1::Difference};

use super::{CLOUD, Context, Part, named::Named};
use crate::{
    Kind, Result,
    kubermatic::missing,
    openstack::client::{Gateway, Identity, Network, Object, Port, Router, Subnet},
    pass::{Label, Step},
    resource::{Resource, Spec},
};

pub const FIELD: &str = "routerID";
const MANAGED: &str = "managed-by:kubermatic-kkp";
const USED_BY: &str = "cluster-id.k8c.io:";

pub fn named<'a>(cx: &'a Context<'a>) -> Named<'a, Router> {
    Named::new(cx, cx.input.cluster.default_name())
}

fn own_tag(cx: &Context<'_>) -> String {
    format!("{USED_BY}{}", cx.input.cluster.name())
}

/// The finalizer is not enough: the webhook lets `routerID` be changed to a router of the user's.
pub fn is_own(cx: &Context<'_>, router: &Router) -> bool {
    let is_kubermatics = router.tags.iter().any(|tag| tag == MANAGED) || router.name() == named(cx).name;
    cx.owns(Part::Router) && is_kubermatics && cx.session.is_in_project(router.identity())
}

/// The other clusters that use it.
pub fn sharers<'r>(cx: &Context<'_>, router: &'r Router) -> Vec<&'r str> {
    let clusters = router.tags.iter().filter_map(|tag| tag.strip_prefix(USED_BY));
    clusters.filter(|cluster| !["", cx.input.cluster.name()].contains(cluster)).collect()
}

/// That of the spec, and any that bears the cluster's name or tag.
pub async fn all_known(cx: &Context<'_>) -> Step<Vec<Router>> {
    let (named, tagged, id) = (named(cx), vec![("tags", own_tag(cx))], cx.input.ledger.field(FIELD));
    let found = futures::try_join!(cx.by_id::<Router>(&id), named.candidates(), cx.session.list::<Router>(&tagged));
    let (given, named, mut tagged) = cx.about::<Router, _>(&named.name, found)?;
    tagged.retain(|it| it.tags.contains(&own_tag(cx)));
    Ok(given.into_iter().chain(named).chain(tagged).unique_by(|it| it.id().to_owned()).collect())
}

pub async fn adopt(cx: &Context<'_>) -> Step<()> {
    if !cx.owns(Part::Router) && all_known(cx).await?.iter().any(|it| cx.has_made(it) || it.tags.contains(&own_tag(cx)))
    {
        cx.claim(Part::Router);
    }
    Ok(())
}

/// The router to use, and whether the cluster is to join those that share it. `None` if one is to be made.
pub async fn find(cx: &Context<'_>, subnets: &[&Subnet]) -> Step<Option<(Router, bool)>> {
    let (named, id) = (named(cx), cx.input.ledger.field(FIELD));
    // Even one that the spec names: before v2.28, that was all that a sharing cluster recorded.
    let joining = |router: Router| {
        let joins = router.tags.iter().any(|tag| tag == MANAGED) && cx.session.is_in_project(router.identity());
        Some((router, joins))
    };
    let lookup = async {
        if let Some(router) = cx.by_id::<Router>(&id).await? {
            return Ok(joining(router));
        }
        let mut attached = None;
        for subnet in subnets {
            attached = attached.or(interface(cx, subnet).await?.map(|port| port.device_id));
        }
        if !id.is_empty() && attached.as_ref() != Some(&id) && !cx.owns(Part::Router) {
            return Err(missing(CLOUD, FIELD));
        }
        let Some(attached) = attached else { return Ok(named.find().await?.map(|router| (router, false))) };
        // That of a shared subnet may be in a project that we cannot see into.
        let mut hidden = Router::default();
        hidden.identity.id.clone_from(&attached);
        Ok(joining(cx.by_id(&attached).await?.unwrap_or(hidden)))
    };
    cx.about::<Router, _>(if id.is_empty() { &named.name } else { &id }, lookup.await)
}

pub async fn ensure(cx: &Context<'_>, found: Option<Router>, pool: &Network) -> Step<Router> {
    let router = found.as_ref().map_or(named(cx), |found| Named::of(cx, found));
    match found {
        Some(found) if !is_own(cx, &found) => Ok(cx.input.pass.leave(&router, found)),
        _ => cx.input.pass.ensure(&router, &RouterSpec { cx, pool }).await,
    }
}

/// That of any router: a subnet has room for one.
pub async fn interface(cx: &Context<'_>, subnet: &Subnet) -> Result<Option<Port>> {
    let ports = cx.ports("network_id", &subnet.network_id).await?;
    Ok(ports.into_iter().find(|port| port.is_router_interface() && port.is_on(subnet.id())))
}

struct RouterSpec<'a> {
    cx: &'a Context<'a>,
    pool: &'a Network,
}

impl RouterSpec<'_> {
    /// The cluster's comes first, since a managed router with no user is anybody's to delete.
    fn lacking_tags(&self, found: Option<&Router>) -> Vec<String> {
        let tags = [own_tag(self.cx), MANAGED.to_owned()];
        tags.into_iter().filter(|tag| found.is_none_or(|router| !router.tags.contains(tag))).collect()
    }

    fn gateway(&self) -> Value {
        json!({"network_id": self.pool.id()})
    }
}

// A gateway to another pool stays, since floating IPs may hang on it.
impl Spec<Named<'_, Router>> for RouterSpec<'_> {
    fn diff(&self, found: Option<&Router>) -> Vec<Difference> {
        let gateway = Difference::between("gateway", "", self.pool.name())
            .filter(|_| found.is_none_or(|it| it.gateway.is_none()));
        let tags = self.lacking_tags(found).into_iter().filter_map(|tag| Difference::between("tag", "", tag));
        gateway.into_iter().chain(tags).collect()
    }

    async fn create(&self) -> Result<Router> {
        let (name, description, gateway) = (named(self.cx).name, self.cx.mark(), self.gateway());
        let fields =
            json!({"name": name, "description": description, "admin_state_up": true, "external_gateway_info": gateway});
        self.cx.session.create(fields).await
    }

    async fn update(&self, found: &Router) -> Result<Router> {
        // One at a time, since a whole list would replace those of other clusters.
        for tag in self.lacking_tags(Some(found)) {
            self.cx.session.about(found, Method::PUT, &["tags", &tag])?.send().await?;
        }
        match found.gateway {
            Some(_) => Ok(found.clone()),
            None => self.cx.session.update(found, json!({"external_gateway_info": self.gateway()})).await,
        }
    }

    fn planned(&self, found: Option<Router>) -> Router {
        let (identity, gateway) = (Identity::planned(&named(self.cx).name), Some(Gateway::default()));
        found.unwrap_or(Router { identity, gateway, ..Router::default() })
    }
}

/// The cluster's tag on a router that others use too.
pub struct Share<'a>(pub &'a Context<'a>, pub &'a Router);

impl Resource for Share<'_> {
    type Found = Router;

    fn label(&self) -> Label<'_> {
        Label { kind: "tag on the router", name: self.1.name() }
    }

    fn id(router: &Router) -> &str {
        router.id()
    }

    async fn find(&self) -> Result<Option<Router>> {
        Ok(self.0.by_id::<Router>(self.1.id()).await?.filter(|router| router.tags.contains(&own_tag(self.0))))
    }

    async fn delete(&self, router: &Router) -> Result<()> {
        self.0.session.about(router, Method::DELETE, &["tags", &own_tag(self.0)])?.send().await.map(drop)
    }
}

pub struct Interface<'a> {
    pub cx: &'a Context<'a>,
    pub router: &'a Router,
    pub subnet: &'a Subnet,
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
        interface(self.cx, self.subnet).await
    }

    async fn delete(&self, _: &Port) -> Result<()> {
        self.cx.session.change_interface(self.router, "remove_router_interface", self.subnet.id()).await.map(drop)
    }
}

impl Spec<Interface<'_>> for Interface<'_> {
    fn diff(&self, _: Option<&Port>) -> Vec<Difference> {
        Vec::new()
    }

    async fn create(&self) -> Result<Port> {
        let mut port = Port::default();
        match self.cx.session.change_interface(self.router, "add_router_interface", self.subnet.id()).await {
            Ok(reply) => port.identity.id = text_at(&reply, "/port_id").to_owned(),
            // It is attached, though policy hides the port from us.
            Err(error) if error.kind == Kind::Exists => {}
            Err(error) => return Err(error),
        }
        Ok(port)
    }

    fn planned(&self, found: Option<Port>) -> Port {
        found.unwrap_or(Port { identity: Identity::planned(UNKNOWN), ..Port::default() })
    }
}
