//! A repair on what outlasts the cluster may land late too. The deletion waits for it.

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Reconcile},
    PENDING_CREATE_PREFIX,
    call_loop::End,
};
use trowel_sandbox::{Fault, Request};

use super::{aws::rights::with_kubermatics_rights, routers::on_the_users_subnet};
use crate::support::{
    aws::Aws,
    cloud::{Cloud, text},
    faults::Gate,
    kubermatic::Site,
};

/// `empty` is the census that the deletion must leave.
async fn assert_not_leaked(mut site: Site, empty: Vec<String>, is_late: fn(&Request) -> bool) {
    let gate = Gate::default();
    let mut unused = Some(gate.clone());
    site.simulator().intercept(move |request| {
        let gate = unused.take_if(|_| request.is_write() && is_late(request));
        gate.map_or(Fault::None, |gate| Fault::ActLate(504, gate.hold()))
    });
    for operation in [Reconcile, Delete] {
        if operation == Delete {
            site.amend(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
        }
        let mut continuation = None;
        for _ in 0..4 {
            let End::Wait(wait) = site.call(operation, false, continuation).await.end else {
                panic!("the {operation} does not wait");
            };
            continuation = wait.continuation;
        }
    }
    gate.open();
    tokio::task::yield_now().await;

    // The time for it runs out.
    let annotations = site.cluster["metadata"]["annotations"].as_object_mut().unwrap();
    annotations.retain(|key, _| !key.starts_with(PENDING_CREATE_PREFIX));
    site.delete().await;
    assert_eq!(site.census().await, empty);
}

/// Also returns the census from before.
async fn running_on_a_role_of_the_users(mut site: Site) -> (Site, Vec<String>) {
    let role = site.aws_role("theirs").await;
    let empty = site.census().await;
    site.set(json!({"roleARN": role})).run_once(Reconcile).await.done();
    (site, empty)
}

fn is_control_planes_policy(request: &Request) -> bool {
    request.action() == "PutRolePolicy" && request.body["RoleName"] == "theirs"
}

#[tokio::test]
async fn a_policy_on_the_users_role() {
    let (site, empty) = running_on_a_role_of_the_users(Site::simulated("aws").await).await;
    let document = crate::support::aws::allowing(&["s3:GetObject"]);
    let document = document.replace("s3:GetObject", &format!("x:y/kubernetes.io/cluster/{}", site.name()));
    let policy = [("RoleName", "theirs"), ("PolicyName", "kubernetes-control-plane"), ("PolicyDocument", &document)];
    site.aws().iam("PutRolePolicy", &policy).await;
    assert_not_leaked(site, empty, is_control_planes_policy).await;
}

#[tokio::test]
async fn a_policy_that_is_written_unread() {
    let (site, empty) = running_on_a_role_of_the_users(with_kubermatics_rights(Aws::simulated().await).await).await;
    assert_not_leaked(site, empty, is_control_planes_policy).await;
}

#[tokio::test]
async fn a_tag_on_the_users_subnet() {
    let mut site = Site::simulated("aws").await;
    let empty = site.census().await;
    site.reconcile().await;
    let subnet: Value = site.aws().ec2("DescribeSubnets", &[]).await["subnetSet"][0]["subnetId"].take();
    let tag = format!("kubernetes.io/cluster/{}", site.name());
    site.aws().ec2("DeleteTags", &[("ResourceId.1", &text(&subnet)), ("Tag.1.Key", &tag)]).await;
    assert_not_leaked(site, empty, |request| request.action() == "CreateTags").await;
}

#[tokio::test]
async fn a_tag_on_another_clusters_router() {
    let mut first = on_the_users_subnet(Cloud::simulated().await).await;
    let second = first.neighbour();
    first.reconcile().await;
    let alone = second.census().await;
    assert_not_leaked(second, alone, |request| request.path.contains("/tags/")).await;
}
