//! AWS and Azure with reads that are stale, and creates that land late.

use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::json;
use trowel_api::{
    Operation::{Delete, Reconcile},
    call_loop::End,
};
use trowel_sandbox::{Fault, Request, Snapshot};

use crate::support::{faults::Gate, kubermatic::Site, world::Replica};

async fn with_stale_read_limit(key: &str, limit: &str) -> Site {
    let mut site = Site::simulated(key).await;
    let aws = site.simulator().aws_url();
    let azure = site.simulator().azure_url();
    let settings = json!({
        "aws": {"ec2": aws, "iam": aws, "sts": aws},
        "azure": {"resourceManager": azure, "login": azure},
        "staleReadLimit": limit,
    });
    site.service = Replica::start(settings).await;
    site
}

/// `subject` is an action of AWS, a part of a path in Azure, or empty for anything.
fn is_about(request: &Request, subject: &str) -> bool {
    request.action() == subject || request.path.contains(subject)
}

/// For a moment, from the first such read on.
fn blind(site: &Site, subject: &'static str, before: Snapshot) {
    let mut since = None;
    site.simulator().intercept(move |request| {
        let is_affected = request.is_read() && is_about(request, subject);
        if is_affected && since.get_or_insert_with(Instant::now).elapsed() < Duration::from_millis(200) {
            return Fault::Stale(before.clone());
        }
        Fault::None
    });
}

async fn use_a_role_of_the_users(site: &mut Site) {
    let role = site.aws_role("theirs").await;
    site.set(json!({"roleARN": role}));
}

#[tokio::test]
async fn a_blind_read_replaces_nothing_and_ends_no_deletion() {
    let on_aws =
        ["", "DescribeSecurityGroups", "DescribeSubnets", "DescribeRouteTables", "GetRole", "GetInstanceProfile"];
    let on_azure = ["", "/networkSecurityGroups/", "/virtualNetworks/", "/availabilitySets/"];
    let check = async |(key, subject): (&str, &'static str)| {
        let mut site = with_stale_read_limit(key, "2s").await;
        let empty = site.census().await;
        let before = site.simulator().snapshot();
        site.reconcile().await;
        let whole = site.inventory().await;

        site.writes();
        blind(&site, subject, before.clone());
        site.run_once(Reconcile).await.done();
        // Setting a tag that is there already changes nothing.
        let writes = Vec::from_iter(site.writes().into_iter().filter(|write| write.action() != "CreateTags"));
        assert!(writes.is_empty(), "{key} {subject}: {writes:?}");
        assert_eq!(site.inventory().await, whole);

        blind(&site, subject, before);
        site.delete().await;
        assert_eq!(site.census().await, empty, "{key} {subject}");
    };
    let cases = on_aws.map(|it| ("aws", it)).into_iter().chain(on_azure.map(|it| ("azure", it)));
    join_all(cases.map(check)).await;
}

#[tokio::test]
async fn reads_that_lag_behind_every_write_fail_nothing_and_leak_nothing() {
    let check = async |(key, has_users_role): (&str, bool)| {
        let mut site = with_stale_read_limit(key, "2s").await;
        if has_users_role {
            use_a_role_of_the_users(&mut site).await;
        }
        let empty = site.census().await;
        site.simulator().configure(|options| options.read_lag = Duration::from_millis(200));
        for _ in 0..2 {
            site.run_once(Reconcile).await.done();
        }
        site.delete().await;
        site.simulator().configure(|options| options.read_lag = Duration::ZERO);
        assert_eq!(site.census().await, empty, "{key}");
    };
    join_all([("aws", false), ("aws", true), ("azure", false)].map(check)).await;
}

#[tokio::test]
async fn a_cloud_that_is_not_behind_is_never_waited_for() {
    for key in ["aws", "azure"] {
        let mut site = with_stale_read_limit(key, "1h").await;
        if key == "azure" {
            // A group of the cluster's own is always made sure to be empty before it is deleted.
            site.azure().put("resourceGroups/theirs", json!({"location": "westeurope"})).await;
            site.set(json!({"resourceGroup": "theirs"}));
        }
        let empty = site.census().await;
        let life = async {
            site.reconcile().await;
            site.delete().await;
        };
        tokio::time::timeout(Duration::from_secs(120), life).await.expect("nothing is looked for twice");
        assert_eq!(site.census().await, empty);
    }
}

#[tokio::test]
async fn a_deletion_waits_for_a_create_that_lands_late() {
    let on_aws = ["CreateSecurityGroup", "CreateRole", "CreateInstanceProfile", "CreateTags", "PutRolePolicy"];
    let on_azure = ["/resourceGroups/", "/virtualNetworks/", "/subnets/", "/routeTables/", "/availabilitySets/"];
    let check = async |(key, subject): (&str, &'static str)| {
        let mut site = Site::simulated(key).await;
        if subject == "PutRolePolicy" {
            use_a_role_of_the_users(&mut site).await;
        }
        let empty = site.census().await;
        let gate = Gate::default();
        let mut unused = Some(gate.clone());
        site.simulator().intercept(move |request| {
            let is_workers_policy = request.body["PolicyName"] == "kubernetes-worker";
            match unused.take_if(|_| request.is_write() && is_about(request, subject) && !is_workers_policy) {
                Some(gate) => Fault::ActLate(504, gate.hold()),
                None => Fault::None,
            }
        });
        for operation in [Reconcile, Delete] {
            if operation == Delete {
                site.amend(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
            }
            let mut continuation = None;
            for _ in 0..6 {
                let End::Wait(wait) = site.call(operation, false, continuation).await.end else {
                    panic!("{key} {subject}: the {operation} does not wait");
                };
                continuation = wait.continuation;
            }
        }
        assert!(!site.claims().is_empty());
        gate.open();
        site.delete().await;
        assert_eq!(site.census().await, empty, "{key} {subject}");
    };
    let cases = on_aws.map(|it| ("aws", it)).into_iter().chain(on_azure.map(|it| ("azure", it)));
    join_all(cases.map(check)).await;
}
