//! Two clusters, served by two replicas, write to the tags of one IP at the same time.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use tokio::{join, time::sleep};
use trowel_api::Operation::{Delete, Reconcile};

use super::{CONFIGURATION, service_tag};
use crate::support::{
    faults::Gate,
    metal::{CLUSTER, EGRESS_IP, UID, metal_config},
    nodes::Nodes,
    world::Replica,
};

const OTHER: &str = "other-uid";
const LATENCY: Duration = Duration::from_millis(30);

async fn neighbours() -> (Nodes, Nodes) {
    let first = Nodes::metal().await;
    first.world.simulator().configure(|options| options.latency = LATENCY);
    let second = first.metal_neighbour(OTHER).await;
    (first, second)
}

/// One for each round, since the second cluster may be at any point of its pass when the first writes.
fn head_starts() -> impl Iterator<Item = Duration> {
    (0..10).map(|round| LATENCY * round / 4)
}

fn egress_tags(uid: &str) -> Value {
    json!([format!("{CLUSTER}/egress={uid}")])
}

/// Returns the address.
fn share_an_ip(nodes: &Nodes, uids: &[&str]) -> String {
    let tags = Vec::from_iter(uids.iter().map(|uid| service_tag(uid, "web")));
    nodes.allocate_ip("ephemeral", &Vec::from_iter(tags.iter().map(String::as_str)))
}

#[tokio::test]
async fn an_ip_is_freed_when_all_its_clusters_are_deleted_together() {
    let round = async |head_start| {
        let (mut first, mut second) = neighbours().await;
        let mut third = first.metal_neighbour("third-uid").await;
        let of_two = share_an_ip(&first, &[UID, OTHER]);
        let of_three = share_an_ip(&first, &[UID, OTHER, "third-uid"]);
        let with_a_survivor = share_an_ip(&first, &[UID, OTHER, "survivor"]);
        let later = async {
            sleep(head_start).await;
            second.finish_infrastructure(Delete).await
        };
        let results = join!(first.finish_infrastructure(Delete), later, third.finish_infrastructure(Delete));
        assert_eq!(results, (Ok(()), Ok(()), Ok(())));
        assert_eq!([first.tags(&of_two), first.tags(&of_three)], [Value::Null, Value::Null]);
        assert_eq!(first.tags(&with_a_survivor), json!([service_tag("survivor", "web")]));
    };
    join_all(head_starts().map(round)).await;
}

#[tokio::test]
async fn of_two_clusters_that_name_the_same_egress_ips_exactly_one_gets_them() {
    let round = async |head_start| {
        let (mut first, mut second) = neighbours().await;
        let another = first.allocate_ip("static", &[]);
        let rules = |ips| json!({"firewall": {"egressRules": [{"networkID": "internet", "ips": ips}]}});
        first.config(rules([EGRESS_IP, &another]));
        second.config(rules([&another, EGRESS_IP]));
        let later = async {
            sleep(head_start).await;
            second.finish_infrastructure(Reconcile).await
        };
        let (winner, failure) = match join!(first.finish_infrastructure(Reconcile), later) {
            (Ok(()), Err(failure)) => (UID, failure),
            (Err(failure), Ok(())) => (OTHER, failure),
            results => panic!("{results:?}"),
        };
        assert!(failure.codes == [CONFIGURATION] && failure.message.contains("it is in use"), "{failure:?}");
        assert_eq!([first.tags(EGRESS_IP), first.tags(&another)], [egress_tags(winner), egress_tags(winner)]);
    };
    join_all(head_starts().map(round)).await;
}

#[tokio::test]
async fn exactly_one_claim_succeeds_even_if_reads_lag() {
    let round = async |head_start| {
        let (mut first, mut second) = neighbours().await;
        for nodes in [&mut first, &mut second] {
            nodes.world.service = Replica::start(json!({"staleReadLimit": "4s", "metal": metal_config()})).await;
            nodes.config(json!({"firewall": {"egressRules": null}})).finish_infrastructure(Reconcile).await.unwrap();
            nodes.config(json!({"firewall": {"egressRules": [{"networkID": "internet", "ips": [EGRESS_IP]}]}}));
        }
        first.world.simulator().configure(|options| options.read_lag = Duration::from_millis(3500));
        let later = async {
            sleep(head_start).await;
            second.finish_infrastructure(Reconcile).await
        };
        let winner = match join!(first.finish_infrastructure(Reconcile), later) {
            (Ok(()), Err(_)) => UID,
            (Err(_), Ok(())) => OTHER,
            results => panic!("{results:?}"),
        };
        assert_eq!(first.tags(EGRESS_IP), egress_tags(winner));
    };
    join_all([0, 1000, 2000, 3000].map(Duration::from_millis).map(round)).await;
}

#[tokio::test]
async fn a_slow_claim_does_not_take_the_ip_from_a_cluster_that_has_succeeded_meanwhile() {
    let (mut slow, mut quick) = neighbours().await;
    let gate = Gate::before_creating(slow.world.simulator(), "/ip");
    let meanwhile = async {
        gate.reached().await;
        quick.finish_infrastructure(Reconcile).await.unwrap();
        gate.open();
    };
    let (result, ()) = join!(slow.finish_infrastructure(Reconcile), meanwhile);
    assert_eq!((result.unwrap_err().codes, slow.tags(EGRESS_IP)), (vec![CONFIGURATION.to_owned()], egress_tags(OTHER)));
}

#[tokio::test]
async fn a_slow_release_does_not_bring_back_the_tag_of_a_cluster_that_has_gone_meanwhile() {
    let (mut slow, mut quick) = neighbours().await;
    let address = share_an_ip(&slow, &[UID, OTHER]);
    let gate = Gate::before_creating(slow.world.simulator(), "/ip");
    let meanwhile = async {
        gate.reached().await;
        quick.finish_infrastructure(Delete).await.unwrap();
        gate.open();
    };
    join!(slow.finish_infrastructure(Delete), meanwhile).0.unwrap();
    assert_eq!(slow.tags(&address), Value::Null);
}
