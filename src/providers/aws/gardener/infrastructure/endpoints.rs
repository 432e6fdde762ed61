//! Gateway endpoints, by which the nodes reach S3 and the like without the NAT gateways.

use trowel_api::v1::{Difference, cloud_change::Action};
use trowel_cloud::{StepResult, pass::Label};

use super::{
    config::Config,
    context::{Context, difference},
    keys,
    own::{Own, Rank},
};
use crate::client::{Object, RouteTable, Service, VpcEndpoint, parameters};

fn address_type(config: &Config) -> &'static str {
    match (config.has_ipv4, config.has_ipv6) {
        (true, true) => "dualstack",
        (false, _) => "ipv6",
        _ => "ipv4",
    }
}

pub async fn ensure(cx: &Context<'_>, config: &Config, vpc: &str, name: &str) -> StepResult<VpcEndpoint> {
    let service = &format!("com.amazonaws.{}.{name}", cx.session.region.name);
    Own::new(cx, cx.named(&format!("gw-{name}")), format!("{}{name}", keys::ENDPOINTS))
        .within(vpc)
        .only_if(|endpoint: &VpcEndpoint| endpoint.service_name == *service)
        .ranked(|endpoint| if endpoint.route_tables.items.is_empty() { Rank::Spare } else { Rank::Preferred })
        .with("VpcId", vpc)
        .showing("service", "ServiceName", service)
        .with("IpAddressType", address_type(config))
        .planning(VpcEndpoint { ip_address_type: address_type(config).to_owned(), ..VpcEndpoint::default() })
        .ensure()
        .await
}

/// Adds the endpoint to the zones' tables. It stays in any others.
pub async fn connect(
    cx: &Context<'_>,
    config: &Config,
    endpoint: &VpcEndpoint,
    tables: &[RouteTable],
) -> StepResult<()> {
    let mut asked = parameters([("VpcEndpointId", endpoint.id.as_str())]);
    let mut differences = Vec::new();
    for (n, table) in (1..).zip(tables.iter().filter(|table| !endpoint.route_tables.items.contains(&table.id))) {
        asked.push((format!("AddRouteTableId.{n}"), table.id.clone()));
        differences.push(difference("route table", "", table.name()));
    }
    let has = if endpoint.ip_address_type.is_empty() { "ipv4" } else { &endpoint.ip_address_type };
    // AWS cannot change an endpoint to or from IPv6 alone.
    if let Some(change) = Difference::between("address type", has, address_type(config))
        && has != "ipv6"
        && change.after != "ipv6"
    {
        asked.push(("IpAddressType".to_owned(), change.after.clone()));
        differences.push(change);
    }
    let write = async { cx.write(Service::Ec2, "ModifyVpcEndpoint", asked).await.map(drop) };
    cx.adjust(
        Label { kind: "settings of endpoint", name: endpoint.name() },
        Action::Update,
        &endpoint.id,
        differences,
        write,
    )
    .await
}
