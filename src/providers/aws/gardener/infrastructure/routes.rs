//! Route tables, their routes, and the subnets that use them.

use trowel_api::v1::{Difference, cloud_change::Action};
use trowel_cloud::{Kind, StepResult, pass::Label};

use super::{
    context::{Context, difference},
    own::{Own, Rank},
};
use crate::client::{self, Object, RouteTable, Service, Subnet, parameters};

pub const ANY_IPV4: &str = "0.0.0.0/0";
pub const ANY_IPV6: &str = "::/0";
/// Where DNS64 puts the IPv4 addresses.
pub const NAT64: &str = "64:ff9b::/96";

/// The kind of gateway that a route leads through.
#[derive(Clone, Copy)]
pub enum Via {
    Internet,
    Nat,
    EgressOnly,
}

pub async fn ensure_table(cx: &Context<'_>, vpc: &str, name: &str, key: &str) -> StepResult<RouteTable> {
    Own::new(cx, name, key)
        .within(vpc)
        .keeping_foreign_tags()
        .ranked(|table: &RouteTable| if table.associations.items.is_empty() { Rank::Spare } else { Rank::Preferred })
        .with("VpcId", vpc)
        .ensure()
        .await
}

/// Routes to other destinations are the user's or the route controller's, and stay.
pub async fn ensure_route(
    cx: &Context<'_>,
    table: &RouteTable,
    destination: &str,
    via: Via,
    target: &str,
) -> StepResult<()> {
    let existing = table.routes.items.iter().find(|route| route.leads_to(destination));
    // Replacing is one step, whereas deleting and creating would leave the zone without a route in between.
    let (action, request) =
        if existing.is_some() { (Action::Update, "ReplaceRoute") } else { (Action::Create, "CreateRoute") };
    let family = if destination == ANY_IPV4 { "DestinationCidrBlock" } else { "DestinationIpv6CidrBlock" };
    let via = match via {
        Via::Internet => "GatewayId",
        Via::Nat => "NatGatewayId",
        Via::EgressOnly => "EgressOnlyInternetGatewayId",
    };
    let asked = parameters([("RouteTableId", table.id.as_str()), (family, destination), (via, target)]);
    let write = async {
        match cx.write(Service::Ec2, request, asked).await {
            // No parameter is the user's, so this server has yet to learn of an attachment, or of a route.
            Err(error) if error.kind == Kind::Configuration => Err(Kind::Waiting.because(error.message)),
            result => result.map(drop),
        }
    };
    let differences =
        Vec::from_iter(Difference::between("target", existing.map_or("", |route| route.target()), target));
    let label = Label { kind: "route", name: &format!("{destination} in {}", table.name()) };
    cx.adjust(label, action, &table.id, differences, write).await
}

/// `key` is where the state has the association's ID.
pub async fn associate(cx: &Context<'_>, vpc: &str, table: &RouteTable, subnet: &Subnet, key: &str) -> StepResult<()> {
    let label = Label { kind: "route table association of", name: subnet.name() };
    if !cx.pass.has_created(&subnet.id) {
        if let Some(association) = table.association_of(&subnet.id) {
            cx.pass.remember(key, &association.id);
            return Ok(());
        }
        let tables: Vec<RouteTable> = cx.pass.about(label, cx.within(vpc).await)?;
        if let Some(other) =
            tables.iter().find(|other| other.id != table.id && other.association_of(&subnet.id).is_some())
        {
            // Somebody has chosen another way for its traffic, such as through a firewall.
            cx.pass.warn(format!(
                "the subnet {} is left with the route table {}, which is not its own",
                subnet.name(),
                other.id
            ));
            cx.pass.forget(key);
            return Ok(());
        }
    }
    let write = async {
        const ACTION: &str = "AssociateRouteTable";
        let asked = parameters([("RouteTableId", table.id.as_str()), ("SubnetId", &subnet.id)]);
        let id: String = client::one(Service::Ec2, ACTION, &cx.write(Service::Ec2, ACTION, asked).await?)?;
        cx.pass.remember(key, &id);
        Ok(())
    };
    cx.adjust(label, Action::Create, &subnet.id, vec![difference("route table", "", table.name())], write).await
}
