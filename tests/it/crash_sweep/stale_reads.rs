//! The cloud answers reads from a replica that has not heard of the cluster yet.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Reconcile},
    call_loop::End,
};
use trowel_sandbox::{Fault, Request, Snapshot};

use super::{
    cluster::{Cluster, Variant},
    for_every_variant,
};
use crate::support::{aws::shoot::Setup, faults::reply, inventory::one_of_each, world::Replica};

for_every_variant!(
    a_running_cluster_gets_no_second_resource,
    a_deletion_leaves_nothing_behind,
    a_cluster_is_created_and_deleted_while_every_read_lags,
);

const READS: [fn(&Request) -> bool; 2] = [Request::is_list, Request::is_read];

/// Also returns what the cloud held before it, as a snapshot and as a census.
async fn running(variant: Variant) -> (Cluster, Snapshot, Value) {
    let mut cluster = Cluster::new(variant).await;
    let before = cluster.simulator().snapshot();
    let empty = cluster.census().await;
    cluster.finish(Reconcile).await;
    cluster.writes();
    (cluster, before, empty)
}

/// The first answer to each such question comes from the snapshot.
fn answer_stale_once(cluster: &Cluster, before: Snapshot, is_affected: fn(&Request) -> bool) {
    let mut asked = HashSet::new();
    cluster.simulator().intercept(move |request| {
        if is_affected(request) && asked.insert([&request.path, &request.query, &request.text].map(String::clone)) {
            Fault::Stale(before.clone())
        } else {
            Fault::None
        }
    });
}

async fn a_running_cluster_gets_no_second_resource(variant: Variant) {
    for is_affected in READS {
        let (mut cluster, before, _) = running(variant).await;
        let census = cluster.census().await;
        let object = cluster.objects.subject.clone();
        answer_stale_once(&cluster, before, is_affected);
        cluster.finish(Reconcile).await;
        // A tag that seems to be missing is set again, which changes nothing.
        let writes =
            cluster.writes().into_iter().filter(|write| !write.contains("CreateTags") && !write.contains("/v1/ip"));
        assert_eq!(Vec::from_iter(writes), [""; 0]);
        assert_eq!((cluster.census().await, &cluster.objects.subject), (census, &object));
    }
}

async fn a_deletion_leaves_nothing_behind(variant: Variant) {
    for is_affected in READS {
        for has_status in [true, false] {
            let (mut cluster, before, empty) = running(variant).await;
            if !has_status {
                cluster.objects.subject["status"] = Value::Null;
            }
            answer_stale_once(&cluster, before, is_affected);
            cluster.finish(Delete).await;
            assert_eq!(cluster.census().await, empty, "with a status: {has_status}");
        }
    }
}

async fn a_cluster_is_created_and_deleted_while_every_read_lags(variant: Variant) {
    let (reference, _, empty) = running(variant).await;
    let mut cluster = Cluster::new(variant).await;
    // The harness's limit for stale reads is 16 ms.
    cluster.simulator().configure(|options| options.read_lag = Duration::from_millis(14));
    for _ in 0..2 {
        cluster.finish(Reconcile).await;
        assert_eq!(cluster.census().await, reference.census().await);
    }
    cluster.finish(Delete).await;
    assert_eq!(cluster.census().await, empty);
}

#[tokio::test]
async fn a_running_shoot_that_has_lost_its_status_gets_no_second_resource() {
    let (mut cluster, before, _) = running(Variant::OpenStack).await;
    cluster.objects.subject["status"] = Value::Null;
    cluster.context["spec"]["shoot"]["status"] = json!({"lastOperation": {"type": "Reconcile", "state": "Processing"}});
    let mut times_asked = HashMap::<String, usize>::new();
    cluster.simulator().intercept(move |request| {
        let times = times_asked.entry(format!("{}?{}", request.path, request.query)).or_default();
        *times += 1;
        // Enough for the call that announces the creates, and for the one that would send them.
        if *times <= 2 { Fault::Stale(before.clone()) } else { Fault::None }
    });
    cluster.service = Replica::with_default_settings().await;
    cluster.finish(Reconcile).await;
    assert_eq!(cluster.census().await[0], one_of_each());
    assert_eq!(cluster.writes().iter().find(|write| write.starts_with("POST")), None);
}

#[tokio::test]
async fn a_running_shoot_on_aws_that_has_lost_its_status_gets_no_second_resource() {
    let (mut cluster, before, _) = running(Variant::Aws(Setup::Everything)).await;
    let census = cluster.census().await;
    cluster.objects.subject["status"] = Value::Null;
    cluster.context["spec"]["shoot"]["status"] = json!({"lastOperation": {"type": "Reconcile", "state": "Processing"}});
    answer_stale_once(&cluster, before, Request::is_read);
    cluster.finish(Reconcile).await;
    assert_eq!((cluster.writes(), cluster.census().await), (Vec::new(), census));
}

#[tokio::test]
async fn by_default_a_second_pass_right_after_the_first_doubles_nothing_that_takes_five_seconds_to_show() {
    let mut cluster = Cluster::new(Variant::OpenStack).await;
    cluster.service = Replica::with_default_settings().await;
    cluster.simulator().configure(|options| options.read_lag = Duration::from_secs(5));
    let mut refusal = Some(reply(503, &json!("")));
    cluster.simulator().intercept(move |request| {
        refusal
            .take_if(|_| request.method == "POST" && request.path.ends_with("/security-group-rules"))
            .unwrap_or(Fault::None)
    });
    assert!(matches!(cluster.run(Reconcile).await, End::Failure(_)));
    cluster.finish(Reconcile).await;
    assert_eq!(cluster.census().await[0], one_of_each());
}
