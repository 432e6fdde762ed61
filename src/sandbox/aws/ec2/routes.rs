//! Route tables and their routes. A table has one route for each destination.

use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use serde_json::{Value, json};

use super::blocks::blocks;
use super::gateways::attached_vpc;
use super::kinds::{ENDPOINT, INTERFACE, PREFIX_LIST, ROUTE_TABLE, VPC};
use super::validation::{has_dependencies, invalid_combination, invalid_value, parsed};
use super::{Region, tags};
use crate::aws::call::Call;
use crate::aws::form::Form;
use crate::aws::wire::{Outcome, bad_request};
use crate::json::Fields;

/// The parameter of each kind of target, and its field in a route.
const TARGETS: [(&str, &str); 7] = [
    ("GatewayId", "gatewayId"),
    ("NatGatewayId", "natGatewayId"),
    ("EgressOnlyInternetGatewayId", "egressOnlyInternetGatewayId"),
    ("NetworkInterfaceId", "networkInterfaceId"),
    ("InstanceId", "instanceId"),
    ("TransitGatewayId", "transitGatewayId"),
    ("VpcPeeringConnectionId", "vpcPeeringConnectionId"),
];

const IPV4: &str = "destinationCidrBlock";
const IPV6: &str = "destinationIpv6CidrBlock";

struct Destination {
    field: &'static str,
    value: String,
}

impl Destination {
    fn position_in(&self, table: &Value) -> Option<usize> {
        table.items("routeSet").iter().position(|route| route[self.field] == self.value)
    }
}

impl Region {
    pub(super) fn create_route_table(&mut self, call: &Call) -> Outcome<String> {
        let (vpc, _) = self.named(&VPC, call.form)?;
        Ok(self.add_route_table(vpc, &tags::specified(call.form, &ROUTE_TABLE)?))
    }

    pub(super) fn add_route_table(&mut self, vpc: &str, tags: &[Value]) -> String {
        let routes: Vec<_> = blocks(self.stored(vpc)).map(local_route).collect();
        self.add(&ROUTE_TABLE, json!({"vpcId": vpc, "routeSet": routes, "associationSet": [], "tagSet": tags}))
    }

    pub(super) fn delete_route_table(&mut self, form: &Form) -> Outcome {
        let (id, table) = self.named(&ROUTE_TABLE, form)?;
        if !table.items("associationSet").is_empty() {
            return Err(has_dependencies(&format!("routeTable '{id}'")));
        }
        for endpoint in self.ids(&ENDPOINT, |endpoint| endpoint.texts("routeTableIdSet").any(|table| table == id)) {
            self.leave_table(&endpoint, id);
        }
        self.resources.remove(id);
        Ok(Value::Null)
    }

    /// Even a route that is a black hole keeps its destination taken.
    pub(super) fn create_route(&mut self, form: &Form) -> Outcome {
        let (id, table) = self.named(&ROUTE_TABLE, form)?;
        let destination = self.destination(form)?;
        let route = self.requested_route(form, table, &destination)?;
        if destination.position_in(table).is_some() {
            let message = format!("The route identified by {} already exists.", destination.value);
            return Err(bad_request("RouteAlreadyExists", message));
        }
        self.edit_list(id, "routeSet", |routes| routes.push(route));
        Ok(Value::Null)
    }

    pub(super) fn replace_route(&mut self, form: &Form) -> Outcome {
        let (id, table) = self.named(&ROUTE_TABLE, form)?;
        let destination = self.destination(form)?;
        let route = self.requested_route(form, table, &destination)?;
        let Some(index) = destination.position_in(table) else {
            let value = destination.value;
            let message =
                format!("There is no route defined for '{value}' in the route table. Use CreateRoute instead.");
            return Err(invalid_value(message));
        };
        check_is_callers(&table["routeSet"][index])?;
        self.edit_list(id, "routeSet", |routes| routes[index] = route);
        Ok(Value::Null)
    }

    pub(super) fn delete_route(&mut self, form: &Form) -> Outcome {
        let (id, table) = self.named(&ROUTE_TABLE, form)?;
        let destination = self.destination(form)?;
        let Some(index) = destination.position_in(table) else {
            let message = format!("no route with destination {} in route table {id}", destination.value);
            return Err(bad_request("InvalidRoute.NotFound", message));
        };
        check_is_callers(&table["routeSet"][index])?;
        self.edit_list(id, "routeSet", |routes| drop(routes.remove(index)));
        Ok(Value::Null)
    }

    /// Marks the routes to a target that has come or gone.
    pub(super) fn set_route_state(&mut self, target: &str, vpc: &str, state: &str) {
        let leads_there = |route: &Value| TARGETS.iter().any(|(_, field)| route[field] == target);
        for table in self.ids(&ROUTE_TABLE, |table| table["vpcId"] == vpc) {
            self.edit_list(&table, "routeSet", |routes| {
                routes.iter_mut().filter(|route| leads_there(route)).for_each(|route| route["state"] = json!(state));
            });
        }
    }

    fn destination(&self, form: &Form) -> Outcome<Destination> {
        let ipv4 = parsed::<Ipv4Net>(form, "DestinationCidrBlock")?;
        let ipv6 = parsed::<Ipv6Net>(form, "DestinationIpv6CidrBlock")?;
        let (field, value) = match (ipv4, ipv6, form.get("DestinationPrefixListId")) {
            (Some(cidr), None, None) => (IPV4, cidr.trunc().to_string()),
            (None, Some(cidr), None) => (IPV6, cidr.trunc().to_string()),
            (None, None, Some(list)) => ("destinationPrefixListId", self.get(&PREFIX_LIST, list).map(|_| list.into())?),
            _ => return Err(invalid_combination("The request must contain exactly one destination.")),
        };
        Ok(Destination { field, value })
    }

    fn requested_route(&self, form: &Form, table: &Value, destination: &Destination) -> Outcome {
        let targets: Vec<_> = TARGETS.iter().filter_map(|&(name, field)| Some((field, form.get(name)?))).collect();
        let [(field, target)] = targets[..] else {
            return Err(invalid_combination("The request must contain exactly one target."));
        };
        let vpc = table.text("vpcId");
        if !self.is_target_in(field, target, vpc)? {
            let table = table.text("routeTableId");
            return Err(invalid_value(format!("route table {table} and {target} belong to different networks")));
        }
        let cidr = destination.value.parse::<IpNet>().ok();
        let is_local = cidr.is_some_and(|cidr| blocks(self.stored(vpc)).any(|block| block.contains(&cidr)));
        let is_possible = match field {
            "egressOnlyInternetGatewayId" => destination.field == IPV6 && !is_local,
            // The only IPv6 traffic that a NAT gateway takes is that of NAT64.
            "natGatewayId" => destination.field != IPV6 || destination.value == "64:ff9b::/96",
            "networkInterfaceId" | "instanceId" => true,
            _ => !is_local,
        };
        if !is_possible {
            return Err(invalid_value(format!("{target} cannot be the target for {}.", destination.value)));
        }
        Ok(json!({destination.field: destination.value, field: target, "state": "active", "origin": "CreateRoute"}))
    }

    /// An error if the target does not exist. Instances, transit gateways and peerings are not simulated, so any
    /// will do.
    fn is_target_in(&self, field: &str, id: &str, vpc: &str) -> Outcome<bool> {
        let find = |prefix: &str, code| {
            let target = self.resources.get(id).filter(|_| id.starts_with(prefix) && !self.young.hides(id));
            let is_alive = |target: &Value| !matches!(target.text("state"), "failed" | "deleting" | "deleted");
            let target = target.filter(|target| is_alive(target));
            target.ok_or_else(|| bad_request(code, format!("The gateway ID '{id}' does not exist")))
        };
        Ok(match field {
            "gatewayId" => attached_vpc(find("igw-", "InvalidGatewayID.NotFound")?) == Some(vpc),
            "egressOnlyInternetGatewayId" => attached_vpc(find("eigw-", "InvalidGatewayID.NotFound")?) == Some(vpc),
            "natGatewayId" => find("nat-", "InvalidNatGatewayID.NotFound")?.text("vpcId") == vpc,
            "networkInterfaceId" => self.get(&INTERFACE, id)?["vpcId"] == vpc,
            _ => true,
        })
    }
}

pub fn local_route(cidr: IpNet) -> Value {
    let field = if cidr.addr().is_ipv4() { IPV4 } else { IPV6 };
    json!({field: cidr.to_string(), "gatewayId": "local", "state": "active", "origin": "CreateRouteTable"})
}

/// Local routes belong to the VPC, and an endpoint's routes to the endpoint.
fn check_is_callers(route: &Value) -> Outcome<()> {
    let gateway = route.text("gatewayId");
    if gateway == "local" || gateway.starts_with(ENDPOINT.prefix) {
        return Err(invalid_value(format!("cannot change or remove the route to {gateway}")));
    }
    Ok(())
}
