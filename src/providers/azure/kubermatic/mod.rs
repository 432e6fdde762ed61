//! A Kubermatic Cluster on Azure.
//!
//! ```text
//! resource group ─┬─ virtual network ─┬─ subnet
//!                 ├─ route table ─────┘
//!                 ├─ security group
//!                 └─ availability set
//! ```
//!
//! As with Kubermatic, a finalizer decides whether a resource is deleted, and the tag whether it is repaired.

mod availability_set;
mod blockers;
mod login;
mod network;
mod part;
mod preflight;
mod provider;
mod rules;
mod survey;

use futures::{future::join_all, join};
use part::{Item, Mend, Part, Shape};
pub use provider::Clusters;
use serde::Deserialize;
use serde_json::{Value, json};
use trowel_actuator::kubermatic::{
    Input, KNOWN_MISSING, NodePortRules,
    location::{ASKED_FOR_NOTE, Level, Location},
    missing,
};
use trowel_api::{json::text_at, patch};
use trowel_cloud::{
    Kind, Result,
    pass::{StepResult, all},
    resource::Resource,
};
use trowel_kubermatic::{Cloud, Networking, annotation::AZURE_SUBSCRIPTION};

use crate::client::{Azure, Ending, Session};

const CLOUD: Cloud = Cloud::Azure;
const AS_IT_IS: Mend<'static> = &|_| Vec::new();

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    vnet_resource_group: String,
    assign_availability_set: Option<bool>,
}

#[derive(Deserialize)]
struct Datacenter {
    location: String,
}

/// What every step works with.
struct Context<'a> {
    input: Input<'a>,
    session: Session<'a>,
    spec: Spec,
    /// As Azure spells it in its replies.
    location: String,
    is_deleting: bool,
}

pub async fn reconcile(azure: &Azure, input: Input<'_>) -> StepResult<()> {
    let networking = &input.networking(CLOUD)?;
    let cx = &Context::open(azure, input).await?;
    let converged = Box::pin(converge(cx, networking)).await;
    Box::pin(async { join!(preflight::check(cx), survey::search(cx)) }).await;
    converged
}

async fn converge(cx: &Context<'_>, networking: &Networking) -> StepResult<()> {
    let input = cx.input;
    input.migration(1, allow_icmp(cx)).await?;
    input.migration(2, async { Ok(()) }).await?;
    claim(cx, networking).await?;
    input.write_ahead()?;

    cx.ensure(Part::ResourceGroup, json!({}), AS_IT_IS).await?;
    let network = async {
        let address_space = |vnet: &mut Value| network::mend_vnet(vnet, &networking.families);
        let (vnet, table) =
            join!(cx.ensure(Part::Vnet, json!({}), &address_space), cx.ensure(Part::RouteTable, json!({}), AS_IT_IS));
        let _ = vnet?;
        let table = table?;
        let mend = |subnet: &mut Value| network::mend_subnet(subnet, &networking.families, text_at(&table, "/id"));
        cx.ensure(Part::Subnet, json!({}), &mend).await.map(drop)
    };
    let set = async {
        if cx.wants(Part::AvailabilitySet) {
            cx.ensure(Part::AvailabilitySet, availability_set::fresh(&cx.location), AS_IT_IS).await?;
        }
        Ok(())
    };
    let (network, group, set) = join!(network, cx.ensure_security_group(networking), set);
    network.and(group).and(set)
}

pub async fn delete(azure: &Azure, input: Input<'_>) -> StepResult<()> {
    let cx = &Context { is_deleting: true, ..Context::open(azure, input).await? };
    if input.is_manifest() {
        look_for_all(cx).await?.iter().for_each(|(item, found)| adopt(cx, item, *found));
    } else {
        // All at once, since making sure that one is gone takes a while.
        let own = Part::ALL.map(|part| Item::new(cx, part)).into_iter().filter(Item::is_own);
        let found = join_all(own.map(|item| async move { look(cx, &item).await })).await;
        let found: Vec<Option<Value>> = found.into_iter().collect::<StepResult<_>>()?;
        if found.len() >= 2 {
            input.pass.check(cx.subscription().check_before_deleting(found.iter().any(Option::is_some)))?;
        }
    }
    // The subnet holds the route table, and the security group too if somebody has attached that.
    let network = async {
        cx.remove(Part::Subnet).await?;
        all([Part::SecurityGroup, Part::RouteTable, Part::Vnet].map(|part| cx.remove(part)).into()).await
    };
    let (network, set) = join!(network, cx.remove(Part::AvailabilitySet));
    network.and(set)?;
    // With all that Kubernetes has left in it.
    cx.remove(Part::ResourceGroup).await
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Missing,
    Tagged,
    Untagged,
}

async fn look(cx: &Context<'_>, item: &Item<'_>) -> StepResult<Option<Value>> {
    let found = cx.input.pass.find(item).await?;
    if found.is_none() {
        cx.input.note_missing(item.label());
    } else {
        cx.input.forget_missing(item.label());
    }
    Ok(found)
}

async fn look_for_all<'a>(cx: &'a Context<'a>) -> StepResult<Vec<(Item<'a>, Found)>> {
    let classify = |part| async move {
        let item = Item::new(cx, part);
        let found = match look(cx, &item).await? {
            None => Found::Missing,
            Some(found) if cx.is_tagged(part, &found).await? => Found::Tagged,
            Some(_) => Found::Untagged,
        };
        Ok((item, found))
    };
    join_all(Part::ALL.into_iter().filter(|part| cx.wants(*part)).map(classify)).await.into_iter().collect()
}

/// Claims what is missing or tagged, and writes down every name. If one thing is wrong, it does neither.
async fn claim(cx: &Context<'_>, networking: &Networking) -> StepResult<()> {
    let Input { pass, draft, .. } = cx.input;
    let items = look_for_all(cx).await?;
    // A new cluster has its claims before it has any resource, and only the note tells it from one that has run.
    let has_run = items.iter().filter(|(item, _)| item.is_own()).count() >= 2 && cx.subscription().can_be_noted();
    if has_run && items.iter().all(|(_, found)| *found == Found::Missing) {
        pass.check(cx.subscription().check_when_all_is_missing())?;
    }
    for (item, _) in items.iter().filter(|(_, found)| *found == Found::Missing) {
        pass.about(item.label(), check_may_be_made(cx, item, networking).await)?;
    }
    for (item, found) in &items {
        match found {
            Found::Missing => draft.claim(item.part.claim()),
            _ => adopt(cx, item, *found),
        }
        draft.write(item.part.field(), &item.name);
    }
    cx.subscription().note();
    Ok(())
}

async fn check_may_be_made(cx: &Context<'_>, item: &Item<'_>, networking: &Networking) -> Result<()> {
    // Of all that the user can name, Kubermatic lets only the availability set be missing.
    let is_named = item.name != cx.input.cluster.default_name();
    if is_named && !item.is_own() && item.part != Part::AvailabilitySet {
        return Err(missing(CLOUD, item.part.field()));
    }
    if item.part == Part::Vnet && cx.lacks_vnet_group().await? {
        let name = &cx.spec.vnet_resource_group;
        return Err(missing(CLOUD, "vnetResourceGroup").context(format_args!("resource group {name}")));
    }
    // This is checked before the name is stored, since that can never be changed.
    if item.part == Part::Subnet
        && !item.is_own()
        && let Some(vnet) = Item::new(cx, Part::Vnet).find().await?
        && vnet["tags"]["cluster"] != cx.input.cluster.name()
        && !network::has_room_for_subnet(&vnet, &networking.families)
    {
        return Err(Kind::Blocked
            .because("the user's virtual network has no such subnet, and no room for one with the default ranges")
            .advice("make it there, or name another in spec.cloud.azure.subnet")
            .about("spec.cloud.azure.subnet"));
    }
    Ok(())
}

/// A group that the user has named is never adopted, tag or not: all that is in it would go with it.
fn adopt(cx: &Context<'_>, item: &Item<'_>, found: Found) {
    // A manifest has no finalizers, and may spell out the name that it was given.
    let has_default_name = cx.is_deleting && item.name == cx.input.cluster.default_name();
    let is_named = !cx.input.draft.field(item.part.field()).is_empty() && !has_default_name;
    if found == Found::Tagged && !(is_named && matches!(item.part, Part::ResourceGroup | Part::RouteTable)) {
        cx.input.draft.claim(item.part.claim());
    }
}

/// The first numbered migration. As in 2020, it is for the user's group too.
async fn allow_icmp(cx: &Context<'_>) -> StepResult<()> {
    let pass = cx.input.pass;
    let item = &Item::new(cx, Part::SecurityGroup);
    if cx.input.draft.field(item.part.field()).is_empty() {
        return Ok(());
    }
    let fresh =
        pass.find(item).await?.ok_or_else(|| pass.stop_step(item.label(), missing(CLOUD, item.part.field())))?;
    pass.ensure(item, &Shape { item, fresh, mend: &rules::allow_icmp, node_ports: None }).await.map(drop)
}

impl<'a> Context<'a> {
    /// Stops while an operation of the call before is still running, or if it has failed.
    async fn open(azure: &'a Azure, input: Input<'a>) -> StepResult<Self> {
        let pass = input.pass;
        let Datacenter { location } = pass.check(input.datacenter.spec(CLOUD))?;
        let spec = pass.check(input.cluster.spec(CLOUD))?;
        let location = location.to_lowercase().replace(' ', "");
        let principal = pass.check(login::read(input.credentials))?;
        let session = pass.check(azure.session(principal, &location, pass).await)?;
        let cx = Self { input, session, spec, location, is_deleting: false };
        pass.check(cx.subscription().check())?;
        let operations = pass.recall_all().into_iter().filter(|(key, _)| key != KNOWN_MISSING && key != ASKED_FOR_NOTE);
        all(operations.map(|(key, operation)| cx.follow(key, operation)).collect()).await?;
        Ok(cx)
    }

    async fn follow(&self, key: String, operation: String) -> StepResult<()> {
        let pass = self.input.pass;
        let ending = pass.check(self.session.follow(&operation).await.map_err(|error| error.context(&key)))?;
        pass.forget(&key);
        let deleted = Part::ALL.into_iter().find(|part| Item::new(self, *part).deletion_key() == key);
        match (ending, deleted) {
            (Ending::Failed(error), Some(_)) => Err(pass.stop(blockers::add_to(self, error).await.context(&key))),
            (Ending::Failed(error), None) => Err(pass.stop(error.context(&key))),
            // That is better proof than any read, which may be stale.
            (Ending::Succeeded, Some(part)) => {
                self.release(&Item::new(self, part));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn subscription(&self) -> Location<'_> {
        let current = self.session.subscription();
        Location { input: self.input, annotation: AZURE_SUBSCRIPTION, level: Level::Subscription, current }
    }

    fn wants(&self, part: Part) -> bool {
        part != Part::AvailabilitySet || self.spec.assign_availability_set != Some(false)
    }

    /// A subnet has no tags, and goes by those of its virtual network.
    async fn is_tagged(&self, part: Part, found: &Value) -> StepResult<bool> {
        let vnet = if part == Part::Subnet { self.input.pass.find(&Item::new(self, Part::Vnet)).await? } else { None };
        Ok(vnet.as_ref().unwrap_or(found)["tags"]["cluster"] == self.input.cluster.name())
    }

    /// Two new clusters that name the same availability set both claim it. The tag of the later write decides.
    fn is_anothers(&self, part: Part, found: &Value) -> bool {
        let tagged_for = found["tags"]["cluster"].as_str();
        let is_named = self.input.name_in(part.field()) != self.input.cluster.default_name();
        part == Part::AvailabilitySet
            && is_named
            && tagged_for.is_some_and(|cluster| cluster != self.input.cluster.name())
    }

    async fn lacks_vnet_group(&self) -> Result<bool> {
        let mut group = Item::new(self, Part::ResourceGroup);
        if ["", &group.name].iter().any(|name| name.eq_ignore_ascii_case(&self.spec.vnet_resource_group)) {
            return Ok(false);
        }
        group.name.clone_from(&self.spec.vnet_resource_group);
        Ok(group.find().await?.is_none())
    }

    async fn ensure(&self, part: Part, fresh: Value, mend: Mend<'_>) -> StepResult<Value> {
        self.ensure_with_rules(part, fresh, mend, None).await
    }

    async fn ensure_security_group(&self, networking: &Networking) -> StepResult<()> {
        let node_ports = NodePortRules::new(self.input.pass, networking);
        let mend = |group: &mut Value| rules::mend(group, networking);
        self.ensure_with_rules(Part::SecurityGroup, json!({}), &mend, Some(&node_ports)).await?;
        node_ports.are_in_place();
        Ok(())
    }

    async fn ensure_with_rules(
        &self,
        part: Part,
        mut fresh: Value,
        mend: Mend<'_>,
        node_ports: Option<&NodePortRules<'_>>,
    ) -> StepResult<Value> {
        let pass = self.input.pass;
        let item = &Item::new(self, part);
        let mend = match (pass.find(item).await?, item.is_own()) {
            (Some(found), false) => return Ok(pass.leave(item, found)),
            (None, false) => return Err(pass.stop_step(item.label(), missing(CLOUD, part.field()))),
            (Some(mut found), true) if !self.is_tagged(part, &found).await? => {
                if !mend(&mut found).is_empty() {
                    let label = item.label();
                    let cluster = self.input.cluster.name();
                    pass.warn(format!(
                        "{label} is not as the spec asks, and stays so until it has the tag cluster={cluster} again"
                    ));
                }
                AS_IT_IS
            }
            _ => mend,
        };
        if part != Part::Subnet {
            patch::apply(
                &mut fresh,
                &json!({"location": self.location, "tags": {"cluster": self.input.cluster.name()}}),
            );
        }
        pass.ensure(item, &Shape { item, fresh, mend, node_ports }).await
    }

    async fn remove(&self, part: Part) -> StepResult<()> {
        let item = Item::new(self, part);
        if item.is_own() {
            let found = self.input.pass.find(&item).await?;
            if part == Part::ResourceGroup && found.is_some() && self.input.pass.is_dry_run() {
                blockers::warn_of_contents(self, &item).await;
            }
            if !found.as_ref().is_some_and(|found| self.is_anothers(part, found)) {
                self.input.pass.remove(&item, found.as_ref()).await?;
            }
            self.release(&item);
        }
        Ok(())
    }

    fn release(&self, gone: &Item<'_>) {
        self.input.draft.release(gone.part.claim());
        self.input.note_missing(gone.label());
    }
}
