//! The six resources of a cluster: where each lives, and how any of them is written and awaited.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use trowel_actuator::kubermatic::NodePortRules;
use trowel_api::{json::text_at, v1::Difference};
use trowel_cloud::{
    Error, Kind, Result,
    pass::Label,
    resource::{Resource, Spec},
};

use super::{Context, blockers};
use crate::client::{Accepted, Address, State, under_way};

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    ResourceGroup,
    Vnet,
    RouteTable,
    Subnet,
    SecurityGroup,
    AvailabilitySet,
}

impl Part {
    pub const ALL: [Self; 6] =
        [Self::ResourceGroup, Self::Vnet, Self::RouteTable, Self::Subnet, Self::SecurityGroup, Self::AvailabilitySet];

    /// By the `type` of a resource in a list.
    pub fn of(resource: &Value) -> Option<Self> {
        Self::ALL.into_iter().find(|part| part.r#type().eq_ignore_ascii_case(text_at(resource, "/type")))
    }

    pub fn kind(self) -> &'static str {
        self.names()[0]
    }

    /// As in a resource's `type`, and in the names of rights.
    pub fn r#type(self) -> &'static str {
        match self {
            Self::ResourceGroup => "Microsoft.Resources/subscriptions/resourceGroups",
            Self::Vnet => "Microsoft.Network/virtualNetworks",
            Self::RouteTable => "Microsoft.Network/routeTables",
            Self::Subnet => "Microsoft.Network/virtualNetworks/subnets",
            Self::SecurityGroup => "Microsoft.Network/networkSecurityGroups",
            Self::AvailabilitySet => "Microsoft.Compute/availabilitySets",
        }
    }

    /// Its name for people, its field in the spec, and the suffix of its finalizer.
    fn names(self) -> [&'static str; 3] {
        match self {
            Self::ResourceGroup => ["resource group", "resourceGroup", "-resource-group"],
            Self::Vnet => ["virtual network", "vnet", "-vnet"],
            Self::RouteTable => ["route table", "routeTable", "-route-table"],
            Self::Subnet => ["subnet", "subnet", "-subnet"],
            Self::SecurityGroup => ["security group", "securityGroup", "-security-group"],
            Self::AvailabilitySet => ["availability set", "availabilitySet", "-availability-set"],
        }
    }

    pub fn field(self) -> &'static str {
        self.names()[1]
    }

    pub fn claim(self) -> &'static str {
        self.names()[2]
    }
}

/// One part of this cluster.
pub struct Item<'a> {
    cx: &'a Context<'a>,
    pub part: Part,
    pub name: String,
    /// What this pass has started, and when Azure suggests looking at it.
    started: Mutex<Option<Option<Duration>>>,
}

impl<'a> Item<'a> {
    pub fn new(cx: &'a Context<'a>, part: Part) -> Self {
        Self { cx, part, name: cx.input.name_in(part.field()), started: Mutex::default() }
    }

    pub fn is_own(&self) -> bool {
        self.cx.input.draft.owns(self.part.claim())
    }

    pub fn address(&self) -> Result<Address> {
        const NETWORK: (&str, &str) = ("Microsoft.Network", "2022-01-01");
        let cx = self.cx;
        let name = self.name.as_str();
        let group = cx.input.name_in(Part::ResourceGroup.field());
        let vnet = cx.input.name_in(Part::Vnet.field());
        let vnet_group = if cx.spec.vnet_resource_group.is_empty() { &group } else { &cx.spec.vnet_resource_group };
        let (group, (provider, api_version), path) = match self.part {
            Part::ResourceGroup => return cx.session.address(&["resourceGroups", name], "2021-04-01"),
            Part::Vnet => (vnet_group, NETWORK, vec!["virtualNetworks", name]),
            Part::Subnet => (vnet_group, NETWORK, vec!["virtualNetworks", &vnet, "subnets", name]),
            Part::RouteTable => (&group, NETWORK, vec!["routeTables", name]),
            Part::SecurityGroup => (&group, NETWORK, vec!["networkSecurityGroups", name]),
            Part::AvailabilitySet => (&group, ("Microsoft.Compute", "2022-03-01"), vec!["availabilitySets", name]),
        };
        cx.session.address(&[vec!["resourceGroups", group, "providers", provider], path].concat(), api_version)
    }

    /// The key of its deletion in the pass's state. That of any other operation is its label.
    pub fn deletion_key(&self) -> String {
        format!("deletion of {}", self.label())
    }

    /// Hands the operation on to the next call, which alone can learn why it failed.
    fn note(&self, key: &str, accepted: Accepted) -> Value {
        if let Some(operation) = accepted.operation {
            self.cx.input.pass.remember(key, &operation);
            *self.started.lock() = Some(accepted.retry_after);
        }
        accepted.body
    }

    fn settled(&self) -> Result<()> {
        self.started.lock().map_or(Ok(()), |retry_after| Err(Error { retry_after, ..under_way() }))
    }
}

impl Resource for Item<'_> {
    type Found = Value;

    fn label(&self) -> Label<'_> {
        Label { kind: self.part.kind(), name: &self.name }
    }

    // Its ID is only its name again, at length.
    fn id(_: &Value) -> &str {
        ""
    }

    fn is_expected(&self) -> bool {
        let input = self.cx.input;
        let may_exist = self.cx.is_deleting || !input.draft.field(self.part.field()).is_empty();
        may_exist && !input.is_known_missing(self.label())
    }

    async fn find(&self) -> Result<Option<Value>> {
        self.cx.session.get(&self.address()?).await
    }

    async fn delete(&self, found: &Value) -> Result<()> {
        idle(found)?;
        let deletion = async {
            let of_another_cluster = || async { Ok(blockers::of_other_clusters(self.cx, self, found).await?.pop()) };
            // Azure deletes a group with all that is in it, and its list of that is known to lag.
            let another_clusters = if self.part == Part::ResourceGroup {
                let label = Label { kind: "contents of resource group", name: &self.name };
                Box::pin(self.cx.input.pass.look_until_sure(label, of_another_cluster)).await?
            } else {
                of_another_cluster().await?
            };
            if another_clusters.is_some() {
                return Err(Kind::Blocked.because("other clusters have resources in it"));
            }
            self.cx.session.delete(&self.address()?).await
        };
        match deletion.await {
            Ok(accepted) => {
                self.note(&self.deletion_key(), accepted);
                Ok(())
            }
            Err(error) => Err(Box::pin(blockers::add_to(self.cx, error)).await),
        }
    }

    async fn confirm_gone(&self) -> Result<()> {
        self.settled()
    }
}

/// Brings a resource's body in line, and says what it has changed. All else in the body stays.
pub type Mend<'a> = &'a (dyn Fn(&mut Value) -> Vec<Difference> + Sync);

pub struct Shape<'a> {
    pub item: &'a Item<'a>,
    /// The body of a new one, before it is mended.
    pub fresh: Value,
    pub mend: Mend<'a>,
    /// For the security group, if `mend` writes them.
    pub node_ports: Option<&'a NodePortRules<'a>>,
}

impl Shape<'_> {
    async fn put(&self, mut body: Value) -> Result<Value> {
        (self.mend)(&mut body);
        let accepted = self.item.cx.session.put(&self.item.address()?, &body).await?;
        Ok(self.item.note(&self.item.label().to_string(), accepted))
    }
}

impl Spec<Item<'_>> for Shape<'_> {
    fn diff(&self, found: Option<&Value>) -> Vec<Difference> {
        let mut body = found.unwrap_or(&self.fresh).clone();
        let before = match (found, State::of_resource(&body)) {
            (None, _) => Difference::between("location", "", text_at(&body, "/location")),
            (_, State::Failed | State::Canceled) => {
                Difference::between("provisioningState", text_at(&body, "/properties/provisioningState"), "Succeeded")
            }
            _ => None,
        };
        before.into_iter().chain((self.mend)(&mut body)).collect()
    }

    async fn create(&self) -> Result<Value> {
        self.item.cx.input.forget_missing(self.item.label());
        match self.put(self.fresh.clone()).await {
            // What it belongs in has just been read or made, and this part of Azure has yet to hear of it.
            Err(error) if error.kind == Kind::Gone => Err(Error { kind: Kind::Waiting, ..error }),
            result => result,
        }
    }

    async fn update(&self, found: &Value) -> Result<Value> {
        idle(found)?;
        let write = self.put(found.clone());
        let are_visible = || async {
            let found = self.item.find().await?;
            Ok(found.is_some_and(|mut group| (self.mend)(&mut group).is_empty()))
        };
        match self.node_ports {
            Some(node_ports) => node_ports.add(write, are_visible).await,
            None => write.await,
        }
    }

    fn planned(&self, found: Option<Value>) -> Value {
        found.unwrap_or_else(|| json!({"id": self.item.address().ok().map(|address| address.id)}))
    }

    fn check(&self, found: &Value) -> Result<()> {
        self.item.settled().and_then(|()| idle(found))
    }
}

fn idle(resource: &Value) -> Result<()> {
    if State::of_resource(resource) == State::Running { Err(under_way()) } else { Ok(()) }
}
