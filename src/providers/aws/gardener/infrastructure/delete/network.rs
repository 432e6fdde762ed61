//! Deleting EC2's objects, and the zones' resources in their order.

use futures::join;
use serde::Deserialize;
use trowel_api::v1::cloud_change::Action;
use trowel_cloud::{
    Error, Kind, Result, StepResult,
    pass::{Label, all},
    resource::Resource,
};

use super::blockers;
use crate::{
    client::{self, Address, List, NatGateway, Object, Placed, RouteTable, Service, Subnet, parameters},
    gardener::infrastructure::context::{Context, difference},
};

/// The resources of some or all zones.
#[derive(Default)]
pub struct Network {
    pub tables: Vec<RouteTable>,
    pub gateways: Vec<NatGateway>,
    pub addresses: Vec<Address>,
    pub subnets: Vec<Subnet>,
}

/// An object that has been found, and is to go.
struct Existing<'a, T> {
    cx: &'a Context<'a>,
    object: &'a T,
}

/// Endpoints are deleted in batches, so a failure comes with the status 200.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Batch {
    unsuccessful: List<Failure>,
}

#[derive(Deserialize)]
struct Failure {
    error: Refusal,
}

#[derive(Deserialize)]
struct Refusal {
    code: String,
}

impl Network {
    /// The subnets go last, once `workloads` have left them. `after_gateways` runs beside them.
    pub async fn remove(
        &self,
        cx: &Context<'_>,
        workloads: impl Future<Output = StepResult<()>>,
        after_gateways: impl Future<Output = StepResult<()>>,
    ) -> StepResult<()> {
        let tables = all(Vec::from_iter(self.tables.iter().map(|table| self.remove_table(cx, table))));
        let gateways = remove_all(cx, &self.gateways);
        let (tables, gateways, workloads) = join!(tables, gateways, workloads);
        gateways?;
        let subnets = async {
            workloads?;
            let (subnets, rest) = join!(remove_all(cx, &self.subnets), after_gateways);
            subnets.and(rest)
        };
        let (addresses, subnets) = join!(remove_all(cx, &self.addresses), subnets);
        tables.and(addresses).and(subnets)
    }

    /// Somebody else's subnet keeps its table, and so blocks it.
    async fn remove_table(&self, cx: &Context<'_>, table: &RouteTable) -> StepResult<()> {
        self.disassociate_from(cx, table).await?;
        remove(cx, table).await
    }

    pub async fn disassociate_from(&self, cx: &Context<'_>, table: &RouteTable) -> StepResult<()> {
        all(Vec::from_iter(self.subnets.iter().map(|subnet| disassociate(cx, table, subnet)))).await
    }
}

async fn disassociate(cx: &Context<'_>, table: &RouteTable, subnet: &Subnet) -> StepResult<()> {
    let Some(association) = table.association_of(&subnet.id) else { return Ok(()) };
    let write = async {
        let asked = parameters([("AssociationId", association.id.as_str())]);
        match cx.session.change(Service::Ec2, "DisassociateRouteTable", asked).await {
            Err(error) if error.kind != Kind::Gone => Err(error),
            _ => Ok(()),
        }
    };
    let label = Label { kind: "route table association of", name: subnet.name() };
    cx.adjust(label, Action::Delete, &association.id, vec![difference("route table", table.name(), "")], write).await?;
    cx.forget_id(&association.id);
    Ok(())
}

pub async fn remove_all<T: Placed>(cx: &Context<'_>, objects: &[T]) -> StepResult<()> {
    all(Vec::from_iter(objects.iter().map(|object| remove(cx, object)))).await
}

pub async fn remove<T: Placed>(cx: &Context<'_>, object: &T) -> StepResult<()> {
    let existing = Existing { cx, object };
    if object.is_being_deleted() && !cx.pass.is_dry_run() {
        return Err(cx.pass.stop_step(existing.label(), being_deleted(object)));
    }
    cx.pass.remove(&existing, Some(object)).await
}

/// For an address that a NAT gateway holds, or has just let go of, EC2 answers `AuthFailure`. The same keys have just
/// listed that address, so they are not the cause.
fn is_held_address<T: Object>(error: &Error) -> bool {
    T::RESOURCE_TYPE == Address::RESOURCE_TYPE && error.kind == Kind::Unauthenticated
}

fn being_deleted(object: &impl Object) -> Error {
    Kind::Waiting.because(format!("AWS is deleting {}", object.id()))
}

impl<T: Placed> Resource for Existing<'_, T> {
    type Found = T;

    fn label(&self) -> Label<'_> {
        Label { kind: T::KIND, name: if self.object.name().is_empty() { self.object.id() } else { self.object.name() } }
    }

    fn id(found: &T) -> &str {
        found.id()
    }

    async fn find(&self) -> Result<Option<T>> {
        Ok(self.cx.by_id(self.object.id()).await?.filter(T::is_alive))
    }

    async fn delete(&self, found: &T) -> Result<()> {
        let reply =
            match self.cx.session.change(Service::Ec2, T::DELETE, parameters([(T::ID_PARAMETER, found.id())])).await {
                Err(error) if error.kind == Kind::Blocked || is_held_address::<T>(&error) => {
                    return Err(blockers::explain(self.cx, T::ID_FILTER, found.id(), error).await);
                }
                reply => reply?,
            };
        let batch: Batch = client::decode(Service::Ec2, T::DELETE, &reply).unwrap_or_default();
        match batch.unsuccessful.items.first() {
            Some(Failure { error }) if !error.code.ends_with("NotFound") => {
                Err(Kind::Unavailable
                    .because(format!("EC2 answered {}", trowel_api::text::printable(&error.code, 100))))
            }
            _ => Ok(()),
        }
    }

    fn record(&self, found: Option<&T>) {
        if found.is_none() {
            self.cx.forget_id(self.object.id());
        }
    }

    async fn confirm_gone(&self) -> Result<()> {
        if T::RESOURCE_TYPE != NatGateway::RESOURCE_TYPE {
            return Ok(());
        }
        let found: Option<T> = self.cx.reread(self.object.id()).await?;
        found.filter(|it| it.is_alive() || it.is_being_deleted()).map_or(Ok(()), |it| Err(being_deleted(&it)))
    }
}
