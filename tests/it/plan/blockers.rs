//! A stuck deletion names what holds it, and who must act.

use serde_json::json;
use trowel_api::{
    Operation::Delete,
    call_loop::End,
    v1::{Blocker, blocker::Party},
};

use crate::{
    infrastructure::DEPENDENCIES,
    support::{
        assert_contains,
        cloud::{Cloud, on_both_clouds, text},
        kubermatic::Site,
        nodes::{Nodes, pool},
        world::World,
    },
};

on_both_clouds!(a_strangers_server_is_foreseen_and_then_named, a_live_kubermatic_clusters_nodes_do_not_block_its_plan);

async fn a_strangers_server_is_foreseen_and_then_named(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    let [network, group] = ["Network", "SecurityGroup"].map(|key| world.shoot.stored(key));
    let server = |id, groups| json!({"network_id": network, "device_owner": "compute:nova", "device_id": id, "security_groups": groups});
    let node = text(&world.project.create("port", server("node", json!([group]))).await["id"]);
    let port = text(&world.project.create("port", server("bastion", json!([]))).await["id"]);
    let named = format!("port {port} (compute:nova bastion) (to act: the owner of the cloud project)");
    assert_eq!(world.plan(Delete).await.warnings, [format!("the deletion would be held by: {named}")]);

    world.project.delete("port", &node).await;
    let failure = world.call(Delete).await.failed(DEPENDENCIES, &named);
    assert_eq!(failure.blockers, [Blocker::new("port", &port, "compute:nova bastion").up_to(Party::ProjectOwner)]);
}

async fn a_live_kubermatic_clusters_nodes_do_not_block_its_plan(cloud: Cloud) {
    let mut site = Site::on_openstack(cloud).await;
    let nodes = "kubermatic.k8c.io/delete-nodes";
    site.amend(json!({"metadata": {"finalizers": [nodes]}})).reconcile().await;
    let network = site.project().list("network").await.remove(0);
    site.project().create("port", json!({"network_id": network["id"], "device_owner": "compute:nova"})).await;
    assert_eq!(site.plan(Delete).await.done().cloud_changes().len(), 4);

    let End::Wait(wait) = site.call(Delete, false, None).await.end else { panic!("it does not wait") };
    assert_eq!(wait.blockers, [Blocker::new("finalizer", nodes, "for the nodes").up_to(Party::PlatformOperator)]);
    assert_contains(wait.message, format!("{nodes} (for the nodes) (to act: the platform's operator)"));
}

#[tokio::test]
async fn on_aws_interfaces_and_other_groups_are_named() {
    let mut site = Site::simulated("aws").await;
    site.reconcile().await;
    let aws = site.aws().clone();
    let own = site.field("securityGroupID");
    let theirs = site.aws_group("database").await;
    let rule =
        [("GroupId", &*theirs), ("IpPermissions.1.IpProtocol", "-1"), ("IpPermissions.1.Groups.1.GroupId", &own)];
    aws.ec2("AuthorizeSecurityGroupIngress", &rule).await;
    let subnet = text(&aws.ec2("DescribeSubnets", &[]).await["subnetSet"][0]["subnetId"]);
    let made = aws.ec2("CreateNetworkInterface", &[("SubnetId", &subnet), ("SecurityGroupId.1", &own)]).await;
    let expected = [
        ("network interface", &text(&made["networkInterface"]["networkInterfaceId"]), ""),
        ("security group", &theirs, "database"),
    ];
    let failure = site.run(Delete).await.failed(DEPENDENCIES, "(to act: the owner of the cloud project)");
    assert_eq!(
        failure.blockers,
        expected.map(|(kind, id, owner)| Blocker::new(kind, id, owner).up_to(Party::ProjectOwner))
    );
}

#[tokio::test]
async fn machines_that_their_controller_does_not_delete_are_named() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({"zones": ["a"], "minimum": 1}))]).await;
    let machine = text(&nodes.seed.of_kind("Machine").next().unwrap()["metadata"]["name"]);
    assert_eq!(nodes.advance(Delete).await.waiting("Machine: 1").blockers.len(), 3);
    let trowel_api::v1::outcome::Result::Failure(failure) =
        nodes.pass_time(301).advance(Delete).await.outcome.result.unwrap()
    else {
        panic!("it waits on")
    };
    assert_contains(&failure.message, format!("In the way: Machine {machine} (held by machine.sapcloud.io/"));
    assert_contains(&failure.message, "(to act: the platform's operator)");
    assert_eq!(
        Vec::from_iter(failure.blockers.iter().map(|it| &*it.kind)),
        ["Machine", "MachineSet", "MachineDeployment"]
    );
}
