//! Breaks a create or a delete at every one of its requests, in every way, and checks that the next
//! operation puts it right.

use futures::{StreamExt, stream};
use trowel_api::Operation::{self, Delete, Reconcile};

use crate::{
    infrastructure::PASSING,
    support::{
        faults::{Crash, Gate},
        kubermatic::Site,
    },
};

async fn prepare(key: &str, operation: Operation) -> (Site, Vec<String>) {
    let mut site = Site::simulated(key).await;
    let empty = site.dual_stack().census().await;
    if operation == Delete {
        site.reconcile().await;
    }
    site.simulator().take_requests();
    (site, empty)
}

async fn sweep(key: &str, operation: Operation, sequels: &[Operation]) {
    let (mut site, _) = prepare(key, Reconcile).await;
    let empty = site.census().await;
    let _ = site.reconcile().await;
    let full = site.census().await;
    let (mut site, _) = prepare(key, operation).await;
    site.run(operation).await.done();
    let requests = site.simulator().take_requests().len();
    assert!(requests >= 14 && full != empty);

    let cases = (0..requests)
        .flat_map(|at| Crash::ALL.into_iter().flat_map(move |crash| sequels.iter().map(move |it| (at, crash, *it))));
    let check = async |(at, crash, next): (usize, Crash, Operation)| {
        let (mut site, _) = prepare(key, operation).await;
        let gate = Gate::default();
        let reached = crash.arm(site.simulator(), at, &gate);
        // A caller that is killed stores nothing of that call.
        tokio::select! {
            () = gate.reached() => {}
            ran = site.run_once(operation) => {
                if let Some(failure) = ran.failure {
                    assert_eq!(failure.codes, [PASSING], "{crash:?} at {at}: {}", failure.message);
                }
            }
        }
        site.simulator().clear_intercept();
        gate.open();
        assert_eq!(site.run(next).await.failure, None, "{crash:?} at request {at}, then {next}");
        assert_eq!(
            &site.census().await,
            if next == Delete { &empty } else { &full },
            "{crash:?} at request {at}, then {next}"
        );
        assert_eq!(site.claims().is_empty(), next == Delete);
        site.service.shutdown.cancel();
        (at, reached())
    };
    // How many reads are shared depends on timing, so the last numbers do not always occur.
    let reached: Vec<(usize, bool)> = stream::iter(cases).map(check).buffer_unordered(24).collect().await;
    assert!(reached.iter().all(|(at, crashed)| *crashed || 4 * at >= 3 * requests), "{reached:?}");
}

#[tokio::test]
async fn creating_on_aws() {
    sweep("aws", Reconcile, &[Reconcile, Delete]).await;
}

#[tokio::test]
async fn creating_on_azure() {
    sweep("azure", Reconcile, &[Reconcile, Delete]).await;
}

#[tokio::test]
async fn creating_on_openstack() {
    sweep("openstack", Reconcile, &[Reconcile, Delete]).await;
}

#[tokio::test]
async fn deleting_on_aws() {
    sweep("aws", Delete, &[Delete]).await;
}

#[tokio::test]
async fn deleting_on_azure() {
    sweep("azure", Delete, &[Delete]).await;
}

#[tokio::test]
async fn deleting_on_openstack() {
    sweep("openstack", Delete, &[Delete]).await;
}
