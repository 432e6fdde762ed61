//! The router. Clusters on one subnet share it: each puts a tag of its own on it, and it goes with the
//! last of them. Tags are an extension of Neutron, and a cluster runs without them.

use itertools::Itertools;
use reqwest::Method;
use serde_json::{Value, json};
use trowel_actuator::kubermatic::missing;
use trowel_api::v1::{Difference, cloud_change::Action};
use trowel_cloud::{
    Kind, Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};

use super::{
    context::{Context, is_refusal, looks_like_id},
    named::Named,
    part::{CLOUD, Part, ROUTER_FIELD},
};
use crate::client::{Gateway, Identity, Network, Object, Port, Router};

const MANAGED: &str = "managed-by:kubermatic-kkp";
const USED_BY: &str = "cluster-id.k8c.io:";

pub fn named<'a>(cx: &'a Context<'a>) -> Named<'a, Router> {
    Named::new(cx, cx.input.cluster.default_name())
}

fn own_tag(cx: &Context<'_>) -> String {
    format!("{USED_BY}{}", cx.input.cluster.name())
}

pub fn has_own_tag(cx: &Context<'_>, router: &Router) -> bool {
    router.tags.contains(&own_tag(cx))
}

/// Whether it is one that clusters may join.
pub fn is_shareable(cx: &Context<'_>, router: &Router) -> bool {
    router.tags.iter().any(|tag| tag == MANAGED) && cx.session.is_in_project(router.identity())
}

/// Whether the cluster has made it, in whichever project.
pub fn is_made_for_cluster(cx: &Context<'_>, router: &Router) -> bool {
    cx.owns(Part::Router) && (router.name() == named(cx).name || cx.has_made(router))
}

/// The finalizer is not enough: the webhook lets `routerID` be changed to a router of the user's.
pub fn is_own(cx: &Context<'_>, router: &Router) -> bool {
    let is_kubermatics = is_shareable(cx, router) || is_made_for_cluster(cx, router);
    cx.owns(Part::Router) && is_kubermatics && cx.session.is_in_project(router.identity())
}

/// The other clusters that use it.
pub fn sharers<'r>(cx: &Context<'_>, router: &'r Router) -> Vec<&'r str> {
    let clusters = router.tags.iter().filter_map(|tag| tag.strip_prefix(USED_BY));
    clusters.filter(|cluster| !["", cx.input.cluster.name()].contains(cluster)).collect()
}

/// The router that the spec names, and any that bears the cluster's name or tag.
pub async fn all_known(cx: &Context<'_>) -> Result<Vec<Router>> {
    let named = named(cx);
    let (given, named, tagged) = futures::try_join!(cx.by_id(cx.stored(ROUTER_FIELD)), named.candidates(), tagged(cx))?;
    Ok(given.into_iter().chain(named).chain(tagged).unique_by(|router: &Router| router.id().to_owned()).collect())
}

async fn tagged(cx: &Context<'_>) -> Result<Vec<Router>> {
    match cx.session.list::<Router>(&vec![("tags", own_tag(cx))]).await {
        // A Neutron without tags ignores the filter, or refuses it.
        Ok(routers) => Ok(routers.into_iter().filter(|router| has_own_tag(cx, router)).collect()),
        Err(error) if is_refusal(&error) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

pub async fn adopt(cx: &Context<'_>) -> StepResult<()> {
    if cx.owns(Part::Router) {
        return Ok(());
    }
    let known = cx.about::<Router, _>(&named(cx).name, all_known(cx).await)?;
    if known.iter().any(|router| cx.has_made(router) || has_own_tag(cx, router)) {
        cx.claim(Part::Router);
    }
    Ok(())
}

/// The router to use, given the interface that the cluster's subnets have. Returns `None` if one is to be made.
pub async fn find(cx: &Context<'_>, attached: Option<&Port>) -> StepResult<Option<Router>> {
    let named = named(cx);
    let id = cx.stored(ROUTER_FIELD);
    let is_expected = cx.expects(Part::Router);
    let lookup = async {
        if let Some(port) = attached.filter(|port| port.device_id == id) {
            return of_interface(cx, port).await.map(Some);
        }
        if let Some(router) = cx.look(&named.name, is_expected && !id.is_empty(), || cx.by_id(id)).await? {
            if let Some(port) = attached
                && let Some(winner) = winning_router(cx, &router, port).await?
            {
                return Ok(Some(winner));
            }
            return Ok(Some(router));
        }
        if !id.is_empty() && !looks_like_id(id) {
            return Err(missing(CLOUD, ROUTER_FIELD));
        }
        if !id.is_empty() && !cx.owns(Part::Router) {
            cx.input.pass.warn(format!(
                "the router {id} of spec.cloud.openstack.{ROUTER_FIELD} does not exist, and is replaced"
            ));
        }
        match attached {
            Some(port) => of_interface(cx, port).await.map(Some),
            None => cx.look(&named.name, is_expected, || named.find()).await,
        }
    };
    cx.about::<Router, _>(if id.is_empty() { &named.name } else { id }, lookup.await)
}

async fn of_interface(cx: &Context<'_>, port: &Port) -> Result<Router> {
    // The router of a shared subnet may be in a project that we cannot see into. Only its ID is known then.
    let is_expected = cx.owns(Part::Router) && cx.session.is_in_project(port.identity());
    let found = cx.look(&port.device_id, is_expected, || cx.by_id(&port.device_id)).await?;
    let mut hidden = Router::default();
    hidden.identity.id.clone_from(&port.device_id);
    Ok(found.unwrap_or(hidden))
}

/// Two clusters that come to a subnet together each make a router, and only one can attach it. This
/// returns the other's if ours has lost, and so serves nothing.
pub async fn winning_router(cx: &Context<'_>, ours: &Router, attached: &Port) -> Result<Option<Router>> {
    if !cx.has_made(ours) || attached.device_id.is_empty() || attached.device_id == ours.id() {
        return Ok(None);
    }
    let other = of_interface(cx, attached).await?;
    let is_unused = cx.occupants(ours, &[]).await?.is_empty() && sharers(cx, ours).is_empty();
    Ok((is_unused && is_shareable(cx, &other)).then_some(other))
}

pub async fn ensure(cx: &Context<'_>, found: Option<Router>, pool: &Network) -> StepResult<Router> {
    let pass = cx.input.pass;
    let Some(found) = found else { return pass.ensure(&named(cx), &NewRouter { cx, pool }).await };
    if !is_own(cx, &found) {
        return Ok(pass.leave(&Named::of(cx, &found), found));
    }
    let router = pass.keep(&Named::of(cx, &found), found, true);
    let tags = lacking_tags(cx, Some(&router));
    let own_tag = ClusterTag { cx, router: &router };
    if tags.is_empty() {
        pass.pending_creates().resolve(own_tag.label());
    } else if cx.about::<Router, _>(router.name(), has_tag_api(cx, &router).await)? {
        let write = async {
            let put = put_tags(cx, &router, &tags);
            // A tag on another cluster's router is tracked like a create. That router outlives this cluster, and a tag
            // that landed after this cluster's deletion would block the router's.
            if is_made_for_cluster(cx, &router) { put.await } else { pass.send_create(own_tag.label(), put).await }
        };
        cx.optional_write(&router, Action::Update, tag_differences(&tags), write).await?;
    }
    // A gateway to another pool stays, since floating IPs may depend on it.
    if router.gateway.is_none() {
        let write =
            async { cx.session.update(&router, json!({"external_gateway_info": gateway(pool)})).await.map(drop) };
        cx.optional_write(&router, Action::Update, gateway_difference(pool), write).await?;
    }
    named(cx).remove_duplicates(&router).await?;
    Ok(router)
}

/// This finds out with a read, so that a cloud without tags is not sent a write in every pass.
async fn has_tag_api(cx: &Context<'_>, router: &Router) -> Result<bool> {
    if !router.tags.is_empty() {
        return Ok(true);
    }
    match cx.session.get::<Value>(Router::SERVICE, &["routers", router.id(), "tags"], "tags").await {
        Ok(tags) => Ok(tags.is_some()),
        Err(error) if is_refusal(&error) => Ok(false),
        Err(error) => Err(error),
    }
}

/// The cluster's own tag comes first, since anybody may delete a managed router that no cluster has tagged.
fn lacking_tags(cx: &Context<'_>, found: Option<&Router>) -> Vec<String> {
    let tags = [own_tag(cx), MANAGED.to_owned()];
    tags.into_iter().filter(|tag| found.is_none_or(|router| !router.tags.contains(tag))).collect()
}

/// Adds the tags one at a time, since a whole list would replace those of other clusters.
async fn put_tags(cx: &Context<'_>, router: &Router, tags: &[String]) -> Result<()> {
    for tag in tags {
        cx.session.about(router, Method::PUT, &["tags", tag])?.send().await?;
    }
    Ok(())
}

fn tag_differences(tags: &[String]) -> Vec<Difference> {
    tags.iter().filter_map(|tag| Difference::between("tag", "", tag)).collect()
}

fn gateway(pool: &Network) -> Value {
    json!({"network_id": pool.id()})
}

fn gateway_difference(pool: &Network) -> Vec<Difference> {
    Difference::between("gateway", "", pool.name()).into_iter().collect()
}

struct NewRouter<'a> {
    cx: &'a Context<'a>,
    pool: &'a Network,
}

impl Spec<Named<'_, Router>> for NewRouter<'_> {
    fn diff(&self, found: Option<&Router>) -> Vec<Difference> {
        let mut differences = if found.is_none() { gateway_difference(self.pool) } else { Vec::new() };
        differences.extend(tag_differences(&lacking_tags(self.cx, found)));
        differences
    }

    async fn create(&self) -> Result<Router> {
        let fields =
            json!({"name": named(self.cx).name, "admin_state_up": true, "external_gateway_info": gateway(self.pool)});
        self.cx.session.create_marked(&self.cx.mark, fields).await
    }

    async fn update(&self, found: &Router) -> Result<Router> {
        match put_tags(self.cx, found, &lacking_tags(self.cx, Some(found))).await {
            Err(error) if is_refusal(&error) => {
                self.cx.input.pass.warn(format!("the router cannot be tagged, so no cluster can share it: {error}"));
            }
            result => result?,
        }
        Ok(found.clone())
    }

    fn planned(&self, found: Option<Router>) -> Router {
        let identity = Identity::planned(&named(self.cx).name);
        found.unwrap_or(Router { identity, gateway: Some(Gateway::default()), ..Router::default() })
    }
}

/// The cluster's tag on a router that stays.
pub struct ClusterTag<'a> {
    pub cx: &'a Context<'a>,
    pub router: &'a Router,
}

impl Resource for ClusterTag<'_> {
    type Found = Router;

    fn label(&self) -> Label<'_> {
        Label { kind: "tag on the router", name: self.router.name() }
    }

    fn id(router: &Router) -> &str {
        router.id()
    }

    async fn find(&self) -> Result<Option<Router>> {
        Ok(self.cx.by_id::<Router>(self.router.id()).await?.filter(|router| has_own_tag(self.cx, router)))
    }

    async fn delete(&self, router: &Router) -> Result<()> {
        match self.cx.session.about(router, Method::DELETE, &["tags", &own_tag(self.cx)])?.send().await {
            // An earlier pass has removed it, or the router has gone with another cluster.
            Err(error) if error.kind == Kind::Gone => Ok(()),
            result => result.map(drop),
        }
    }
}
