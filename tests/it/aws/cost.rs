//! How many requests a pass makes, and how many of them wait for one another.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::sync::oneshot;
use trowel_api::Operation::Reconcile;
use trowel_sandbox::Fault;

use crate::support::aws::shoot::{AwsShoot, zone};

/// Holds each request until no other has come for a while, and then lets them all go. Returns the size of each batch.
async fn round_trips_of_a_reconcile(shoot: &mut AwsShoot) -> Vec<usize> {
    let held = Arc::<Mutex<Vec<oneshot::Sender<()>>>>::default();
    let arrivals = held.clone();
    shoot.aws.simulator().intercept(move |_| {
        let (release, released) = oneshot::channel();
        arrivals.lock().unwrap().push(release);
        Fault::HoldRequest(Box::pin(async { drop(released.await) }))
    });
    let mut batches = Vec::new();
    let release = async {
        let (mut seen, mut quiet_turns) = (0, 0);
        loop {
            // All runs on one thread, so turns of this loop are a measure that does not depend on the machine's load.
            tokio::time::sleep(Duration::from_millis(2)).await;
            let mut held = held.lock().unwrap();
            quiet_turns = if held.len() == seen { quiet_turns + 1 } else { 0 };
            if quiet_turns >= 100 && !held.is_empty() {
                batches.push(std::mem::take(&mut *held).len());
            }
            seen = held.len();
        }
    };
    tokio::select! {
        report = shoot.finish(Reconcile) => assert_eq!(report.unwrap().cloud_changes, []),
        () = release => {}
    }
    batches
}

#[tokio::test]
async fn an_unchanged_cluster_costs_at_most_sixteen_requests_in_two_round_trips_however_many_zones_it_has() {
    for zones in [1, 3] {
        let mut shoot = AwsShoot::simulated().await;
        shoot.zones(&Vec::from_iter((0..zones).map(zone))).reconcile().await;
        let batches = round_trips_of_a_reconcile(&mut shoot).await;
        assert!(batches.len() <= 2 && (1..=16).contains(&batches.iter().sum::<usize>()), "{batches:?}");
    }
}
