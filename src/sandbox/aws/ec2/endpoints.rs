//! Gateway endpoints. An endpoint puts a route to its service's prefix list in each of its route tables.

use serde_json::{Value, json};

use super::kinds::{ENDPOINT, PREFIX_LIST, ROUTE_TABLE, VPC};
use super::validation::{invalid_value, one_of};
use super::{Region, UNSHOWN, tags};
use crate::aws::call::Call;
use crate::aws::form::{Form, missing};
use crate::aws::wire::{Outcome, bad_request};
use crate::json::{Fields, now};

const ADDRESS_TYPES: [&str; 3] = ["ipv4", "dualstack", "ipv6"];

impl Region {
    /// One for each service that has gateway endpoints.
    pub(super) fn add_prefix_lists(&mut self) {
        for (service, cidr) in [("s3", "192.0.2.0/25"), ("dynamodb", "192.0.2.128/25")] {
            let name = format!("com.amazonaws.{}.{service}", self.name);
            self.add(&PREFIX_LIST, json!({"prefixListName": name, "cidrSet": [cidr]}));
        }
    }

    pub(super) fn create_endpoint(&mut self, call: &Call) -> Outcome<String> {
        let form = call.form;
        let (vpc, _) = self.named(&VPC, form)?;
        let service = form.required("ServiceName")?;
        one_of(form, "VpcEndpointType", &["Gateway"])?;
        let address_type = one_of(form, "IpAddressType", &ADDRESS_TYPES)?.unwrap_or("ipv4");
        let unknown =
            || bad_request("InvalidServiceName", format!("The Vpc Endpoint Service '{service}' does not exist"));
        let list = self.all(&PREFIX_LIST).find(|list| list["prefixListName"] == service).ok_or_else(unknown)?;
        let endpoint = json!({
            "vpcId": vpc, "serviceName": service, "serviceRegion": self.name, "vpcEndpointType": "Gateway",
            "ipAddressType": address_type, "state": "available", "routeTableIdSet": [], "privateDnsEnabled": false,
            "requesterManaged": false, "creationTimestamp": now(".000Z"), "tagSet": tags::specified(form, &ENDPOINT)?,
            UNSHOWN: {"prefixListId": list["prefixListId"]},
        });
        let tables = form.texts("RouteTableId");
        tables.iter().try_for_each(|table| self.check_table_for(&endpoint, table))?;
        let id = self.add(&ENDPOINT, endpoint);
        tables.iter().for_each(|table| self.join_table(&id, table));
        Ok(id)
    }

    pub(super) fn modify_endpoint(&mut self, form: &Form) -> Outcome {
        let (id, endpoint) = self.named(&ENDPOINT, form)?;
        let address_type = one_of(form, "IpAddressType", &ADDRESS_TYPES)?;
        let added = form.texts("AddRouteTableId");
        let removed = form.texts("RemoveRouteTableId");
        added.iter().try_for_each(|table| self.check_table_for(endpoint, table))?;
        removed.iter().try_for_each(|table| self.get(&ROUTE_TABLE, table).map(drop))?;
        removed.iter().for_each(|table| self.leave_table(id, table));
        added.iter().for_each(|table| self.join_table(id, table));
        if let Some(address_type) = address_type {
            self.update(id, json!({"ipAddressType": address_type}));
        }
        Ok(Value::Null)
    }

    /// Unlike other actions, it succeeds as a whole and lists what it could not do.
    pub(super) fn delete_endpoints(&mut self, form: &Form) -> Outcome {
        let ids = form.texts("VpcEndpointId");
        ids.first().ok_or_else(|| missing("VpcEndpointId"))?;
        let mut unsuccessful = Vec::new();
        for id in ids {
            let Ok(endpoint) = self.get(&ENDPOINT, id) else {
                let message = format!("The Vpc Endpoint Id '{id}' does not exist");
                let error = json!({"code": "InvalidVpcEndpoint.NotFound", "message": message});
                unsuccessful.push(json!({"resourceId": id, "error": error}));
                continue;
            };
            let tables: Vec<_> = endpoint.texts("routeTableIdSet").map(String::from).collect();
            tables.iter().for_each(|table| self.leave_table(id, table));
            self.resources.remove(id);
        }
        Ok(json!({"unsuccessful": unsuccessful}))
    }

    /// A table must be in the endpoint's VPC, and can lead to only one endpoint of a service.
    fn check_table_for(&self, endpoint: &Value, id: &str) -> Outcome<()> {
        let table = self.get(&ROUTE_TABLE, id)?;
        if table["vpcId"] != endpoint["vpcId"] {
            return Err(invalid_value(format!("route table {id} and the endpoint belong to different networks")));
        }
        let list = endpoint[UNSHOWN].text("prefixListId");
        let is_rival =
            |route: &Value| route["destinationPrefixListId"] == list && route["gatewayId"] != endpoint["vpcEndpointId"];
        if table.items("routeSet").iter().any(is_rival) {
            let message = format!("route table {id} already has a route with destination-prefix-list-id {list}");
            return Err(bad_request("RouteAlreadyExists", message));
        }
        Ok(())
    }

    fn join_table(&mut self, id: &str, table: &str) {
        let endpoint = self.stored(id);
        if endpoint.texts("routeTableIdSet").any(|joined| joined == table) {
            return;
        }
        let route = json!({
            "destinationPrefixListId": endpoint[UNSHOWN]["prefixListId"], "gatewayId": id,
            "state": "active", "origin": "CreateRoute",
        });
        self.edit_list(table, "routeSet", |routes| routes.push(route));
        self.edit_list(id, "routeTableIdSet", |tables| tables.push(json!(table)));
    }

    pub(super) fn leave_table(&mut self, id: &str, table: &str) {
        self.edit_list(table, "routeSet", |routes| routes.retain(|route| route["gatewayId"] != id));
        self.edit_list(id, "routeTableIdSet", |tables| tables.retain(|joined| joined != table));
    }
}
