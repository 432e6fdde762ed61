//! For every provider, over seeded random drift: a plan writes nothing, applying does exactly what it
//! said, and a plan after that is empty.

use proptest::{
    sample::subsequence,
    strategy::{Strategy, ValueTree},
    test_runner::TestRunner,
};
use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Reconcile},
    UNKNOWN, names,
    plan::{Plan, sort_cloud_changes},
    v1::{CloudChange, cloud_change::Action},
};
use trowel_sandbox::Service::{Compute, Network};

use crate::{
    kubermatic::on_every_cloud,
    support::{
        aws::allowing,
        cloud::{Cloud, on_both_clouds, text},
        inventory::inventory,
        kubermatic::Site,
        merged,
        nodes::{Nodes, pool, server_group},
        shoot::ssh_key,
        world::World,
    },
};

on_both_clouds!(an_infrastructure_on_openstack);
on_every_cloud!(a_kubermatic_cluster);

/// All of the faults, and then random selections. Each keeps their order.
fn selections(faults: usize, on_simulator: bool) -> Vec<Vec<usize>> {
    let mut runner = TestRunner::deterministic();
    let all = Vec::from_iter(0..faults);
    let random = (0..if on_simulator { 12 } else { 2 })
        .map(|_| subsequence(all.clone(), 1..faults).new_tree(&mut runner).unwrap().current());
    [all.clone()].into_iter().chain(random).collect()
}

/// Change by change and field by field. What the plan could not know yet may be anything.
#[track_caller]
fn assert_as_planned<'a>(planned: &[CloudChange], done: impl IntoIterator<Item = &'a CloudChange>, faults: &[usize]) {
    let mut sorted = Vec::from_iter(done.into_iter().cloned());
    sort_cloud_changes(&mut sorted);
    let mut done = Vec::from_iter(&sorted);
    let mut planned = planned.to_vec();
    sort_cloud_changes(&mut planned);
    for change in &planned {
        let fits = |planned: &str, done: &str| planned == done || planned.contains(UNKNOWN);
        let is_it = |other: &&CloudChange| {
            (other.action, &other.kind, &other.name) == (change.action, &change.kind, &change.name)
                && fits(&change.id, &other.id)
                && other.differences.len() == change.differences.len()
                && change
                    .differences
                    .iter()
                    .zip(&other.differences)
                    .all(|(a, b)| a.field == b.field && fits(&a.before, &b.before) && fits(&a.after, &b.after))
        };
        let position = done.iter().position(is_it);
        done.remove(position.unwrap_or_else(|| panic!("with {faults:?}, {change:?} is not among {done:?}")));
    }
    assert!(done.is_empty(), "with {faults:?}, these were not planned: {done:?}");
}

async fn an_infrastructure_on_openstack(cloud: Cloud) {
    let mut world = World::on(cloud).await;
    world.reconcile().await;
    for (round, faults) in selections(8, world.cloud.try_simulator().is_some()).into_iter().enumerate() {
        let project = world.project.clone();
        let [router, subnet, group] = ["Router", "Subnet", "SecurityGroup"].map(|key| world.shoot.stored(key));
        for fault in &faults {
            match fault {
                0 => drop(project.update("router", &router, json!({"external_gateway_info": null})).await),
                1 => drop(project.update("subnet", &subnet, json!({"dns_nameservers": []})).await),
                2 => {
                    project
                        .delete("security_group_rule", &text(&project.list("security_group_rule").await[0]["id"]))
                        .await
                }
                3 => drop(world.shoot.ssh_key(&ssh_key(round as u8 + 2))),
                4 => {
                    drop(project.ok(Compute, "DELETE", &format!("os-keypairs/{}", world.shoot.name), Value::Null).await)
                }
                5 => project.delete("security_group", &group).await,
                6 => world.interface("remove", &router, &subnet).await,
                _ if faults.contains(&6) => project.delete("router", &router).await,
                _ => drop(project.update("router", &router, json!({"admin_state_up": false})).await),
            }
        }
        let before = inventory(&project).await;
        let plan = world.plan(Reconcile).await;
        assert!(plan.has_changes() && inventory(&project).await == before);
        assert_as_planned(&plan.cloud_changes, &world.reconcile().await.outcome.cloud_changes, &faults);
        let after = world.plan(Reconcile).await;
        assert!(!after.has_changes() && after.records.is_empty() && after.failure.is_none());
    }
    assert_as_planned(&world.plan(Delete).await.cloud_changes, &world.delete().await.outcome.cloud_changes, &[]);
}

/// Sorted, in the form of [`Nodes::writes`].
fn writes(plan: &Plan, cluster: &str) -> Vec<String> {
    let verb = |action: Action| action.words().0.replace("update", "patch");
    let mut writes = Vec::from_iter(
        plan.kubernetes_changes
            .iter()
            .map(|it| format!("{} {} {}", verb(it.action), it.kind, it.name.replace(&format!("{cluster}-"), ""))),
    );
    writes.sort();
    writes
}

/// Plans, applies and plans again.
async fn check_worker(nodes: &mut Nodes, faults: &[usize]) {
    let before = nodes.objects();
    let _ = nodes.world.writes();
    let plan = nodes.plan(Reconcile).await;
    assert!(nodes.objects() == before && nodes.world.writes().is_empty());
    let first = nodes.advance(Reconcile).await;
    // The old MachineSets are MCM's, and are only removed once it has emptied them.
    let mut done = nodes.reconcile().await;
    done.retain(|write| !write.starts_with("delete MachineSet") && !write.contains("status of"));
    done.sort();
    assert_eq!(done, writes(&plan, &nodes.world.shoot.name), "{faults:?}");
    assert_as_planned(&plan.cloud_changes, &first.outcome.cloud_changes, faults);
    assert!(!nodes.plan(Reconcile).await.has_changes(), "{faults:?}");
}

fn disturb_worker(nodes: &mut Nodes, fault: usize, round: usize) {
    let first = |kind| nodes.seed.of_kind(kind).next().unwrap().clone();
    let class = first("MachineClass");
    let deployment = first("MachineDeployment");
    match fault {
        0 => drop(nodes.edit("MachineClass", names(&class).1, json!({"provider": "other"}))),
        1 => drop(nodes.edit("MachineDeployment", names(&deployment).1, json!({"spec": {"minReadySeconds": 1}}))),
        2 => drop(nodes.edit("Secret", names(&class).1, json!({"data": {"userData": "AAAA"}}))),
        3 => drop(nodes.pool(json!({"minimum": 2 + round % 2 * 2, "maximum": 2 + round % 2 * 2}))),
        4 => drop(nodes.pool(json!({"labels": {"round": round.to_string()}}))),
        _ => drop(nodes.pool(json!({"nodeAgentSecretName": format!("agent-{}", round + 2)}))),
    }
}

#[tokio::test]
async fn a_worker_on_openstack() {
    let mut nodes = Nodes::running(&[pool("cpu", json!({})), pool("db", server_group("affinity"))]).await;
    for (round, faults) in selections(6, true).into_iter().enumerate() {
        for fault in faults.iter() {
            disturb_worker(&mut nodes, *fault, round);
        }
        check_worker(&mut nodes, &faults).await;
    }
}

#[tokio::test]
async fn a_cluster_on_metal() {
    let mut nodes = Nodes::running_on_metal().await;
    let addresses = [(); 2].map(|()| nodes.allocate_ip("static", &[]));
    for (round, faults) in selections(6, true).into_iter().enumerate() {
        let rules = json!([{"networkID": "internet", "ips": [addresses[round % 2]]}]);
        nodes.config(json!({"firewall": {"egressRules": rules}})).metal_requests();
        let mut infrastructure = nodes.seed.clone();
        infrastructure.subject = nodes.the("Infrastructure").clone();
        let step =
            trowel_api::call_loop::CallLoop { actuator: trowel_api::Actuator::Infrastructure, ..nodes.step(Reconcile) };
        let plan = Plan::of(step, &nodes.world.service.client, &infrastructure).await;
        assert!(!plan.cloud_changes.is_empty() && nodes.metal_writes() == 0);
        assert_as_planned(
            &plan.cloud_changes,
            &nodes.infrastructure(Reconcile).await.done().outcome.cloud_changes,
            &faults,
        );

        nodes.writes();
        for fault in faults.iter() {
            disturb_worker(&mut nodes, *fault, round);
        }
        check_worker(&mut nodes, &faults).await;
    }
}

async fn disturb_cluster(site: &mut Site, fault: usize, round: usize) {
    let name = site.default_name();
    let worker = format!("{name}-worker");
    let tag = format!("kubernetes.io/cluster/{}", site.name());
    let subnet = format!("{}/subnets/{name}", site.azure_path("virtualNetworks"));
    match (site.key, fault) {
        (_, 0) => drop(site.node_ports_from(&[&format!("10.{round}.0.0/16")])),
        (_, 1) => drop(site.amend(json!({"spec": {"componentsOverride": {"apiserver": {"nodePortRange": format!("{}-32767", 30001 + round)}}}}))),
        ("aws", 2) => drop(site.aws().ec2("DeleteTags", &[("ResourceId.1", &site.field("routeTableID")), ("Tag.1.Key", &tag)]).await),
        ("aws", 3) => {
            let policy = [("RoleName", &*worker), ("PolicyName", "kubernetes-worker"), ("PolicyDocument", &allowing(&["s3:*"]))];
            site.aws().iam("PutRolePolicy", &policy).await;
        }
        ("aws", _) => {
            site.aws().iam("RemoveRoleFromInstanceProfile", &[("InstanceProfileName", &name), ("RoleName", &worker)]).await;
            site.aws().iam("DeleteInstanceProfile", &[("InstanceProfileName", &name)]).await;
        }
        ("azure", 2) => site.azure().delete(&site.azure_path("availabilitySets")).await,
        ("azure", 3) => site.azure().delete(&site.azure_path("networkSecurityGroups")).await,
        ("azure", _) => {
            let unlinked = merged(site.azure().get(&subnet).await.unwrap(), json!({"properties": {"routeTable": null}}));
            site.azure().put(&subnet, unlinked).await;
            site.azure().delete(&site.azure_path("routeTables")).await;
        }
        (_, 2) => drop(site.project().update("router", &site.field("routerID"), json!({"external_gateway_info": null})).await),
        (_, 3) => site.project().delete("security_group", &text(&site.project().list("security_group").await[0]["id"])).await,
        _ => {
            let path = format!("routers/{}/remove_router_interface", site.field("routerID"));
            site.project().ok(Network, "PUT", &path, json!({"subnet_id": site.field("subnetID")})).await;
        }
    }
}

async fn a_kubermatic_cluster(mut site: Site) {
    site.reconcile().await;
    for (round, faults) in selections(5, site.try_simulator().is_some()).into_iter().enumerate() {
        for fault in &faults {
            disturb_cluster(&mut site, *fault, round).await;
        }
        let planned = site.plan(Reconcile).await.done().reports.remove(0).cloud_changes;
        assert!(!planned.is_empty());
        assert_as_planned(&planned, site.reconcile().await.reports.iter().flat_map(|it| &it.cloud_changes), &faults);
        let after = site.plan(Reconcile).await.done().reports.remove(0);
        assert!(after.cloud_changes.is_empty() && after.changes.is_empty());
    }
}
