//! The contract for Neutron's ports.

use serde_json::json;

use super::{Neutron, assert_refused, each, id, with};
use crate::support::cloud::{Cloud, on_both_clouds};

on_both_clouds!(
    a_port_keeps_its_network_subnet_and_group_in_use,
    ports_are_found_by_device_network_address_and_group,
    an_address_is_given_out_once,
);

async fn a_port_keeps_its_network_subnet_and_group_in_use(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    let subnet = project.subnet(&network, "10.0.0.0/24").await;
    let group = project.create("security_group", json!({})).await;
    let port = json!({"network_id": network["id"], "security_groups": [group["id"]]});
    let port = project.create("port", port).await;

    assert_refused(project.try_delete("network", &network).await, 409, "NetworkInUse");
    assert_refused(project.try_delete("subnet", &subnet).await, 409, "SubnetInUse");
    assert_refused(project.try_delete("security_group", &group).await, 409, "SecurityGroupInUse");

    project.update("port", &id(&port), json!({"security_groups": []})).await;
    project.delete("security_group", &id(&group)).await;
    project.delete("port", &id(&port)).await;
    project.delete("subnet", &id(&subnet)).await;
}

async fn ports_are_found_by_device_network_address_and_group(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    let left = id(&project.subnet(&network, "10.0.0.0/24").await);
    let right = id(&project.subnet(&network, "10.1.0.0/24").await);
    let group = id(&project.create("security_group", json!({})).await);
    for (name, fixed_ip, more) in [
        ("a", json!({"subnet_id": left}), json!({"device_id": "vm", "security_groups": [group]})),
        ("b", json!({"ip_address": "10.1.0.7"}), json!({"device_owner": "compute:nova"})),
    ] {
        let port = json!({"name": name, "network_id": network["id"], "fixed_ips": [fixed_ip]});
        project.create("port", with(port, more)).await;
    }

    for (query, names) in [
        (format!("network_id={}", id(&network)), &["a", "b"][..]),
        ("device_id=vm".into(), &["a"]),
        ("device_owner=compute:nova".into(), &["b"]),
        (format!("security_groups={group}"), &["a"]),
        (format!("fixed_ips=subnet_id%3D{right}"), &["b"]),
        (format!("fixed_ips=subnet_id%3D{left}&fixed_ips=subnet_id%3D{right}"), &["a", "b"]),
        (format!("fixed_ips=subnet_id%3D{left}&fixed_ips=ip_address%3D10.1.0.7"), &[]),
    ] {
        let listed = project.get(&format!("ports?{query}")).await;
        assert_eq!(each(&listed.body["ports"], "name"), names, "{query}");
    }
    assert_refused(project.get(&format!("ports?fixed_ips={left}")).await, 400, "InvalidInput");
}

async fn an_address_is_given_out_once(cloud: Cloud) {
    let project = cloud.project().await;
    let network = project.network().await;
    project.subnet(&network, "10.0.0.0/30").await;
    let anywhere = json!({"network_id": network["id"]});
    let at = |address| with(anywhere.clone(), json!({"fixed_ips": [{"ip_address": address}]}));

    let port = project.create("port", anywhere.clone()).await;

    assert_eq!(each(&port["fixed_ips"], "ip_address"), ["10.0.0.2"]);
    assert_eq!(project.show("security_group", &json!({"id": port["security_groups"][0]})).await["name"], "default");
    assert_refused(project.try_create("port", at("10.0.0.2")).await, 409, "IpAddressAlreadyAllocated");
    assert_refused(project.try_create("port", at("10.9.0.2")).await, 400, "InvalidIpForNetwork");
    assert_refused(project.try_create("port", anywhere).await, 409, "IpAddressGenerationFailure");
}
