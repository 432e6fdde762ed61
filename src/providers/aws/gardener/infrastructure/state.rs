//! Reads `status.state` in every format that the Go extension has written, and writes today's.

use serde_json::{Value, json};
use trowel_actuator::infrastructure::{
    StoredState, Terraformer,
    stored::{TerraformFile, entries, terraformers_file, unknown},
};
use trowel_api::json::text_at;
use trowel_cloud::{Result, State};

use super::{config::Purpose, keys};
use crate::gardener::API_VERSION;

/// Each key, with the address of the Terraform resource and the attribute that hold its value.
const SOURCES: [(&str, &str, &str); 12] = [
    (keys::VPC, "aws_vpc.vpc", "id"),
    (keys::DHCP_OPTIONS, "aws_vpc_dhcp_options.vpc_dhcp_options", "id"),
    (keys::DEFAULT_GROUP, "aws_default_security_group.default", "id"),
    (keys::NODES_GROUP, "aws_security_group.nodes", "id"),
    (keys::INTERNET_GATEWAY, "aws_internet_gateway.igw", "id"),
    (keys::EGRESS_ONLY_GATEWAY, "aws_egress_only_internet_gateway.egw", "id"),
    (keys::PUBLIC_TABLE, "aws_route_table.routetable_main", "id"),
    (keys::SERVICE_RANGE, "aws_ec2_subnet_cidr_reservation.service-range", "cidr_block"),
    (keys::ROLE, "aws_iam_role.nodes", "name"),
    (keys::ROLE_ARN, "aws_iam_role.nodes", "arn"),
    (keys::PROFILE, "aws_iam_instance_profile.nodes", "name"),
    (keys::KEY_PAIR, "aws_key_pair.nodes", "key_name"),
];

/// `status` is the Infrastructure's. Fails only for a format that we do not know, which must then be left as it is.
pub fn open(status: &Value, terraformer: Terraformer<'_>) -> Result<StoredState> {
    let stored = &status["state"];
    let mut opened = StoredState::default();
    let mut files = vec![terraformer.state_file.as_bytes().to_vec()];
    let is_from_terraform = match text_at(stored, "/kind") {
        _ if stored.is_null() || *stored == json!({}) => terraformer.was_here,
        "InfrastructureState" | "FlowState" if stored["apiVersion"] == API_VERSION => {
            opened.state = entries(stored)?;
            terraformer.was_here && !opened.state.contains_key(keys::VPC)
        }
        "" if stored["encoding"].is_string() => {
            files.push(terraformers_file(stored)?);
            true
        }
        kind => {
            return Err(unknown(format!(
                "has the kind {kind:?} and the apiVersion {:?}",
                text_at(stored, "/apiVersion")
            )));
        }
    };
    if is_from_terraform {
        for file in TerraformFile::read_all(&files, &mut opened.warnings)? {
            import(&file, &mut opened.state);
        }
        opened.state.insert(keys::FROM_TERRAFORM.to_owned(), "true".to_owned());
        opened.has_news = true;
    }
    if !opened.state.keys().any(|key| key != keys::FROM_TERRAFORM) {
        fall_back_on(status, &mut opened.state);
    }
    Ok(opened)
}

pub fn write(state: &State) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "InfrastructureState", "data": state})
}

pub fn may_come_from_terraformer(stored: &Value) -> bool {
    stored["kind"] != "InfrastructureState"
        || stored["data"][keys::VPC].is_null()
        || !stored["data"][keys::FROM_TERRAFORM].is_null()
}

/// A key that is known already, as from an earlier file or an earlier entry for the same zone, keeps its value.
fn import(file: &TerraformFile, state: &mut State) {
    let mut add = |key: &str, value: &Value| {
        if let Some(value) = value.as_str().filter(|value| !value.is_empty()) {
            state.entry(key.to_owned()).or_insert_with(|| value.to_owned());
        }
    };
    add(keys::VPC, file.output("vpc_id"));
    for (key, address, attribute) in SOURCES {
        add(key, &file.attributes(address)[attribute]);
    }
    let mut zones = Vec::new();
    for address in file.addresses() {
        if let Some(name) = address.strip_prefix("aws_vpc_endpoint.vpc_gwep_") {
            add(&format!("{}{name}", keys::ENDPOINTS), &file.attributes(&address)["id"]);
        }
        let number = address.strip_prefix("aws_subnet.nodes_z").and_then(|number| number.parse::<u32>().ok());
        zones.extend(number.zip(file.attributes(&address)["availability_zone"].as_str()));
    }
    zones.sort();
    let mut seen = Vec::new();
    for (number, zone) in zones {
        if seen.contains(&zone) {
            continue;
        }
        seen.push(zone);
        add(&keys::of_zone(zone, keys::SUFFIX), &json!(format!("z{number}")));
        for (last_part, address) in [
            (Purpose::Workers.key(), "aws_subnet.nodes"),
            (Purpose::Internal.key(), "aws_subnet.private_utility"),
            (Purpose::Public.key(), "aws_subnet.public_utility"),
            (keys::ADDRESS, "aws_eip.eip_natgw"),
            (keys::NAT_GATEWAY, "aws_nat_gateway.natgw"),
            (keys::ZONE_TABLE, "aws_route_table.routetable_private_utility"),
        ] {
            add(&keys::of_zone(zone, last_part), &file.attributes(&format!("{address}_z{number}"))["id"]);
        }
    }
}

/// If the state is lost, the last status still says which account and VPC the cluster is in, and where its Services are.
fn fall_back_on(status: &Value, state: &mut State) {
    let services = status["networking"]["services"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let service_range = services.into_iter().find(|range| range.ends_with("/108")).unwrap_or_default();
    let vpc = text_at(status, "/providerStatus/vpc/id");
    let role = text_at(status, "/providerStatus/iam/roles/0/arn");
    for (key, value) in [(keys::VPC, vpc), (keys::ROLE_ARN, role), (keys::SERVICE_RANGE, service_range)] {
        if !value.is_empty() {
            state.insert(key.to_owned(), value.to_owned());
        }
    }
}
