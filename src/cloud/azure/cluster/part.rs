//! The six resources of a cluster: where each lives, and how any of them is written and awaited.

use std::time::Duration;

use itertools::Itertools;
use parking_lot::Mutex;
use serde_json::{Value, json};
use trowel_api::{
    json::text_at,
    v1::{Blocker, Difference},
};

use super::Context;
use crate::{
    Error, Kind, Result,
    azure::client::{Accepted, Address, under_way},
    pass::Label,
    resource::{Resource, Spec},
};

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
        self.cx.input.ledger.owns(self.part.claim())
    }

    fn address(&self) -> Result<Address> {
        const NETWORK: (&str, &str) = ("Microsoft.Network", "2022-01-01");
        let (cx, name) = (self.cx, self.name.as_str());
        let (group, vnet) = (cx.input.name_in(Part::ResourceGroup.field()), cx.input.name_in(Part::Vnet.field()));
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

    /// Hands the operation on to the next call, which alone can learn why it failed.
    fn note(&self, accepted: Accepted) -> Value {
        if let Some(operation) = accepted.operation {
            self.cx.input.pass.remember(&self.label().to_string(), &operation);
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

    async fn find(&self) -> Result<Option<Value>> {
        self.cx.session.get(&self.address()?).await
    }

    async fn delete(&self, found: &Value) -> Result<()> {
        idle(found)?;
        match self.cx.session.delete(&self.address()?).await {
            Err(error) if error.kind == Kind::Blocked => Err(error.with_blockers(users(self.part, found))),
            accepted => accepted.map(|accepted| drop(self.note(accepted))),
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
}

impl Shape<'_> {
    async fn put(&self, mut body: Value) -> Result<Value> {
        (self.mend)(&mut body);
        Ok(self.item.note(self.item.cx.session.put(&self.item.address()?, &body).await?))
    }
}

impl Spec<Item<'_>> for Shape<'_> {
    fn diff(&self, found: Option<&Value>) -> Vec<Difference> {
        let mut body = found.unwrap_or(&self.fresh).clone();
        let before = match (found, state(&body)) {
            (None, _) => Difference::between("location", "", text_at(&body, "/location")),
            (_, state @ ("Failed" | "Canceled")) => Difference::between("provisioningState", state, "Succeeded"),
            _ => None,
        };
        before.into_iter().chain((self.mend)(&mut body)).collect()
    }

    async fn create(&self) -> Result<Value> {
        self.put(self.fresh.clone()).await
    }

    async fn update(&self, found: &Value) -> Result<Value> {
        idle(found)?;
        self.put(found.clone()).await
    }

    fn planned(&self, found: Option<Value>) -> Value {
        found.unwrap_or_else(|| json!({"id": self.item.address().ok().map(|address| address.id)}))
    }

    fn check(&self, found: &Value) -> Result<()> {
        self.item.settled().and_then(|()| idle(found))
    }
}

fn state(resource: &Value) -> &str {
    text_at(resource, "/properties/provisioningState")
}

fn idle(resource: &Value) -> Result<()> {
    if matches!(state(resource), "" | "Succeeded" | "Failed" | "Canceled") { Ok(()) } else { Err(under_way()) }
}

/// What the resource itself says that it is used by.
fn users(part: Part, resource: &Value) -> Vec<Blocker> {
    let lists = [
        ("subnets", "subnet"),
        ("ipConfigurations", "IP configuration"),
        ("networkInterfaces", "network interface"),
        ("virtualMachines", "virtual machine"),
    ];
    let listed = |(list, kind): (&str, &'static str)| {
        let users = resource["properties"][list].as_array().into_iter().flatten();
        // An ID goes on, after the provider, with the type and the name of the resource that it is part of.
        let owner = |id: &str| id.split('/').skip(7).take(2).join(" ");
        users.map(|user| text_at(user, "/id")).map(move |id| Blocker::new(kind, id, owner(id)))
    };
    // A virtual network's subnets are its children, and only some of them may be in use.
    lists.into_iter().filter(|_| part != Part::Vnet).flat_map(listed).collect()
}
