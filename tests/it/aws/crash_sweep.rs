//! Breaks a create or a delete at every one of its requests, in every way, and checks that the next pass puts it right.

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use trowel_api::{
    Operation::{self, Delete, Reconcile},
    call_loop::End,
};

use crate::{
    infrastructure::PASSING,
    support::{
        aws::shoot::{AwsShoot, Setup},
        faults::{Crash, Gate},
        world::Replica,
    },
};

/// What comes after the crash, and whether it finds the status that had been stored.
type Sequel = (Operation, bool);

/// Up to just before the operation. Also returns what the account held before the cluster.
async fn prepare(setup: Setup, operation: Operation) -> (AwsShoot, Value) {
    let mut shoot = AwsShoot::set_up(setup).await;
    // No write lands late here, so a create that was announced and never sent need not be waited for.
    shoot.service.shutdown.cancel();
    shoot.service = Replica::start(json!({"aws": shoot.aws.endpoints(), "lateWriteLimit": "20ms"})).await;
    let empty = shoot.aws.census().await;
    if operation == Delete {
        shoot.finish(Reconcile).await.unwrap();
        shoot.leave_what_kubernetes_leaves().await;
    }
    shoot.requests();
    (shoot, empty)
}

/// Returns whether the operation got as far as that request.
async fn crash(shoot: &mut AwsShoot, operation: Operation, at: usize, crash: Crash) -> bool {
    let gate = Gate::default();
    let is_reached = crash.arm(shoot.aws.simulator(), at, &gate);
    while !is_reached() {
        tokio::select! {
            () = gate.reached() => {}
            report = shoot.run(operation) => match report.end {
                End::Done => break,
                End::Failure(failure) => assert_eq!(failure.codes, [PASSING], "{crash:?} at {at}: {}", failure.message),
                End::Wait(_) => {}
            },
        }
    }
    shoot.aws.simulator().clear_intercept();
    gate.open();
    is_reached()
}

/// Each write meets every kind of crash and every sequel, though not in every pairing. Reads take turns at them.
async fn sweep(setup: Setup, operation: Operation, sequels: &[Sequel]) {
    let (mut shoot, empty) = prepare(setup, operation).await;
    shoot.finish(operation).await.unwrap();
    let requests = shoot.requests();
    let after = shoot.aws.census().await;
    assert_eq!(after == empty, operation == Delete);

    let check = async |(at, kind): (usize, usize)| {
        let (next, has_status) = sequels[(at + kind) % sequels.len()];
        let case = format!("{:?} at request {at}, then {next} (status: {has_status})", Crash::ALL[kind]);
        let (mut shoot, _) = prepare(setup, operation).await;
        let has_crashed = crash(&mut shoot, operation, at, Crash::ALL[kind]).await;
        if !has_status {
            shoot.lose_status();
        }
        assert_eq!(shoot.finish(next).await.err(), None, "{case}");
        assert_eq!(&shoot.aws.census().await, if next == Delete { &empty } else { &after }, "{case}");
        shoot.service.shutdown.cancel();
        // How many reads are shared depends on timing, so the last numbers do not always occur.
        assert!(has_crashed || 4 * at >= 3 * requests.len(), "{case}");
    };
    let cases = (0..requests.len()).flat_map(|at| (0..Crash::ALL.len()).map(move |kind| (at, kind)));
    let cases = cases.filter(|(at, kind)| requests[*at].is_write() || at / sequels.len() % Crash::ALL.len() == *kind);
    stream::iter(cases).for_each_concurrent(12, check).await;
}

const AFTER_CREATE: [Sequel; 4] = [(Reconcile, true), (Reconcile, false), (Delete, true), (Delete, false)];

#[tokio::test]
async fn creating_everything() {
    sweep(Setup::Everything, Reconcile, &AFTER_CREATE).await;
}

#[tokio::test]
async fn creating_in_the_users_vpc() {
    sweep(Setup::UsersVpc, Reconcile, &AFTER_CREATE).await;
}

#[tokio::test]
async fn deleting_everything() {
    sweep(Setup::Everything, Delete, &[(Delete, true)]).await;
}

#[tokio::test]
async fn deleting_in_the_users_vpc() {
    sweep(Setup::UsersVpc, Delete, &[(Delete, true)]).await;
}
