//! Each write of a creation in turn is answered with 504, and carried out only after the next operation has had its chance.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use trowel_api::{
    Operation::{self, Delete, Migrate, Reconcile},
    call_loop::End,
};
use trowel_sandbox::{Fault, Request};

use super::{
    cluster::{Cluster, Variant},
    for_every_variant,
};
use crate::support::{
    assert_contains,
    faults::{Gate, reply},
    shoot::ssh_key,
    world::Replica,
};

for_every_variant!(a_write_that_lands_late_is_neither_doubled_nor_leaked);

/// A write that a gateway has given up on.
#[derive(Clone, Default)]
struct LateWrite {
    sent: CancellationToken,
    released: CancellationToken,
    landed: CancellationToken,
}

impl LateWrite {
    /// The first that `is_chosen`.
    fn arm(cluster: &Cluster, is_chosen: impl FnMut(&Request) -> bool + Send + 'static) -> Self {
        Self::arm_with_status(cluster, 504, is_chosen)
    }

    fn arm_with_status(
        cluster: &Cluster,
        status: u16,
        mut is_chosen: impl FnMut(&Request) -> bool + Send + 'static,
    ) -> Self {
        let late = Self::default();
        let write = late.clone();
        cluster.simulator().intercept(move |request| {
            if write.sent.is_cancelled() || !request.is_write() || !is_chosen(request) {
                return Fault::None;
            }
            write.sent.cancel();
            let write = write.clone();
            let delay = async move {
                write.released.cancelled().await;
                // The simulator acts before anything else runs on the test's one thread.
                write.landed.cancel();
            };
            Fault::ActLate(status, Box::pin(delay))
        });
        late
    }

    async fn land(&self) {
        self.released.cancel();
        self.landed.cancelled().await;
    }
}

async fn a_write_that_lands_late_is_neither_doubled_nor_leaked(variant: Variant) {
    let mut cluster = Cluster::new(variant).await;
    let empty = cluster.census().await;
    cluster.finish(Reconcile).await;
    let full = cluster.census().await;
    let writes = cluster.writes().len();
    assert!(writes >= 2 && full != empty && cluster.pending_creates() == 0);

    let mut cases = Vec::new();
    for nth in 0..writes {
        for shim_dies in [false, true] {
            cases.extend([Reconcile, Delete].map(|next| (nth, shim_dies, next)));
        }
    }
    let check = async |(nth, shim_dies, next): (usize, bool, Operation)| {
        let mut cluster = Cluster::new(variant).await;
        let mut numbers = 0..;
        let late = LateWrite::arm(&cluster, move |_| numbers.next() == Some(nth));
        while !late.sent.is_cancelled() {
            tokio::select! {
                biased;
                () = late.sent.cancelled(), if shim_dies => {}
                end = cluster.run(Reconcile) => assert!(late.sent.is_cancelled() || !matches!(end, End::Done)),
            }
        }
        let write = cluster.writes().remove(nth);

        let mut is_done = false;
        for _ in 0..4 {
            is_done = is_done || matches!(cluster.run(next).await, End::Done);
        }
        late.land().await;
        if !is_done {
            finish_although_some_were_never_sent(&mut cluster, next).await;
        }
        let expected = if next == Delete { &empty } else { &full };
        assert_eq!(&cluster.census().await, expected, "{write} lands late, during {next} (the shim dies: {shim_dies})");
    };
    stream::iter(cases).for_each_concurrent(12, check).await;
}

/// A shim that dies may have announced creates that were never sent. Three minutes pass for those.
async fn finish_although_some_were_never_sent(cluster: &mut Cluster, operation: Operation) {
    if matches!(cluster.run(operation).await, End::Done) {
        return;
    }
    let annotations = cluster.objects.subject["metadata"]["annotations"].as_object_mut();
    for (key, value) in annotations.into_iter().flatten() {
        if key.starts_with(trowel_api::PENDING_CREATE_PREFIX) {
            let mut create: Value = serde_json::from_str(value.as_str().unwrap()).unwrap();
            create["until"] = json!("2020-01-01T00:00:00Z");
            *value = json!(create.to_string());
        }
    }
    cluster.finish(operation).await;
}

fn is_network_create(request: &Request) -> bool {
    request.method == "POST" && request.path.ends_with("/networks")
}

#[track_caller]
fn assert_waits(end: End) {
    let End::Wait(wait) = end else { panic!("it does not wait") };
    assert_contains(wait.message, "network");
}

#[tokio::test]
async fn no_operation_ends_while_a_create_is_in_doubt_and_each_does_once_it_shows() {
    for next in [Reconcile, Delete] {
        let mut cluster = Cluster::new(Variant::OpenStack).await;
        let late = LateWrite::arm(&cluster, is_network_create);
        assert_waits(cluster.run(Reconcile).await);
        assert_waits(cluster.run(Migrate).await);
        assert_waits(cluster.run(next).await);
        assert_eq!(cluster.pending_creates(), 1);
        late.land().await;
        assert!(matches!(cluster.run(next).await, End::Done));
    }
}

#[tokio::test]
async fn a_create_stays_in_doubt_whichever_status_the_gateway_gives() {
    let is_create = |request: &Request| {
        is_network_create(request)
            || request.action() == "CreateSecurityGroup"
            || request.path.contains("/virtualNetworks/")
            || request.path.ends_with("/network/allocate")
    };
    let variants = [Variant::OpenStack, Variant::Metal, Variant::Kubermatic("aws"), Variant::Kubermatic("azure")];
    let check = async |(variant, status)| {
        let mut cluster = Cluster::new(variant).await;
        let empty = cluster.census().await;
        let late = LateWrite::arm_with_status(&cluster, status, is_create);
        while !late.sent.is_cancelled() {
            cluster.run(Reconcile).await;
        }
        // Far longer than these tests let a read be stale.
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        for _ in 0..8 {
            assert!(!matches!(cluster.run(Delete).await, End::Done), "{variant:?} after a {status}");
        }
        late.land().await;
        finish_although_some_were_never_sent(&mut cluster, Delete).await;
        assert_eq!(cluster.census().await, empty, "{variant:?} after a {status}");
    };
    let cases = variants.into_iter().flat_map(|variant| [202, 408, 500, 503].map(|status| (variant, status)));
    stream::iter(cases).for_each_concurrent(None, check).await;
}

#[tokio::test]
async fn a_create_that_never_lands_is_sent_again_after_the_limit() {
    let mut cluster = Cluster::new(Variant::OpenStack).await;
    cluster.service = Replica::start(json!({"lateWriteLimit": "300ms"})).await;
    let _never = LateWrite::arm(&cluster, is_network_create);
    cluster.finish(Reconcile).await;
    assert_eq!((cluster.census().await[0]["network"].as_u64(), cluster.pending_creates()), (Some(1), 0));
}

#[tokio::test]
async fn a_create_that_is_refused_leaves_nothing_in_doubt() {
    let mut cluster = Cluster::new(Variant::OpenStack).await;
    cluster
        .simulator()
        .intercept(|request| if is_network_create(request) { reply(429, &json!("")) } else { Fault::None });
    assert_waits(cluster.run(Reconcile).await);
    assert_eq!(cluster.pending_creates(), 0);
    assert!(matches!(cluster.run(Delete).await, End::Done));
}

#[tokio::test]
async fn a_shim_that_dies_with_no_create_under_way_costs_its_successor_no_wait() {
    let mut cluster = Cluster::new(Variant::OpenStack).await;
    let gate = Gate::default();
    let held = gate.clone();
    cluster.simulator().intercept(move |_| Fault::HoldReply(held.hold()));
    tokio::select! {
        () = gate.reached() => {}
        _ = cluster.run(Reconcile) => panic!("the cloud has not answered"),
    }
    cluster.simulator().clear_intercept();
    gate.open();
    assert!(matches!(cluster.run(Reconcile).await, End::Done));
}

async fn with_a_new_ssh_key() -> (Cluster, Value) {
    let mut cluster = Cluster::new(Variant::OpenStack).await;
    let empty = cluster.census().await;
    cluster.finish(Reconcile).await;
    cluster.objects.subject["spec"]["sshPublicKey"] = json!(BASE64_STANDARD.encode(ssh_key(2)));
    (cluster, empty)
}

#[tokio::test]
async fn a_deletion_of_the_former_key_pair_that_lands_late_spares_the_new_one() {
    let (mut cluster, _) = with_a_new_ssh_key().await;
    let late = LateWrite::arm(&cluster, |request| request.method == "DELETE");
    for _ in 0..3 {
        assert!(matches!(cluster.run(Reconcile).await, End::Wait(_)));
    }
    late.land().await;
    cluster.finish(Reconcile).await;
    assert_eq!(cluster.census().await[0]["key_pair"], 1);
}

#[tokio::test]
async fn a_key_pair_whose_replacement_lands_late_is_not_leaked() {
    let (mut cluster, empty) = with_a_new_ssh_key().await;
    let late = LateWrite::arm(&cluster, |request| request.method == "POST");
    for operation in [Reconcile, Delete] {
        assert!(matches!(cluster.run(operation).await, End::Wait(_)));
    }
    late.land().await;
    cluster.finish(Delete).await;
    assert_eq!(cluster.census().await, empty);
}

#[tokio::test]
async fn a_share_network_that_lands_after_it_was_switched_off_is_deleted() {
    let mut cluster = Cluster::new(Variant::OpenStack).await;
    let empty = cluster.census().await;
    cluster.finish(Reconcile).await;
    let late = LateWrite::arm(&cluster, |request| request.path.ends_with("/share-networks"));
    for enabled in [true, false] {
        cluster.objects.subject["spec"]["providerConfig"]["networks"]["shareNetwork"] = json!({"enabled": enabled});
        assert!(matches!(cluster.run(Reconcile).await, End::Wait(_)));
    }
    late.land().await;
    finish_although_some_were_never_sent(&mut cluster, Delete).await;
    assert_eq!(cluster.census().await, empty);
}

#[tokio::test]
async fn a_rule_for_pods_that_lands_after_the_overlay_is_back_is_removed() {
    let mut cluster = Cluster::new(Variant::OpenStack).await;
    cluster.finish(Reconcile).await;
    let full = cluster.census().await;
    let late = LateWrite::arm(&cluster, |request| request.path.ends_with("/security-group-rules"));
    for enabled in [false, true] {
        let networking = &mut cluster.context["spec"]["shoot"]["spec"]["networking"];
        networking["pods"] = json!("100.96.0.0/11");
        networking["providerConfig"] = json!({"overlay": {"enabled": enabled}});
        assert!(matches!(cluster.run(Reconcile).await, End::Wait(_)));
    }
    late.land().await;
    assert_ne!(cluster.census().await, full);
    finish_although_some_were_never_sent(&mut cluster, Reconcile).await;
    assert_eq!(cluster.census().await, full);
}
