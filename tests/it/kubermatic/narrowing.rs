//! Node ports that are opened and narrowed again do not stay open, however late the cloud shows or makes the rule.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;
use trowel_api::{Operation::Reconcile, call_loop::End};
use trowel_sandbox::Fault;

use crate::support::{
    eventually,
    faults::Gate,
    kubermatic::{CLOUDS, Site},
    world::Replica,
};

const EVERYBODY: &str = "0.0.0.0/0";
const OFFICE: &str = "192.0.2.0/24";

async fn open_to_the_office(key: &str) -> Site {
    let mut site = Site::simulated(key).await;
    site.node_ports_from(&[OFFICE]).reconcile().await;
    let aws = site.simulator().aws_url();
    let azure = site.simulator().azure_url();
    let settings = json!({
        "aws": {"ec2": aws, "iam": aws, "sts": aws},
        "azure": {"resourceManager": azure, "login": azure},
        "staleReadLimit": "4s",
        "lateWriteLimit": "2s",
    });
    site.service = Replica::start(settings).await;
    site
}

async fn finish(site: &mut Site) {
    let mut continuation = None;
    eventually("the end of the pass", async || match site.call(Reconcile, false, continuation.take()).await.end {
        End::Done => Ok(()),
        End::Wait(wait) => {
            continuation = wait.continuation;
            Err(wait.message)
        }
        End::Failure(failure) => Err(failure.message),
    })
    .await;
}

#[tokio::test]
async fn sources_that_are_narrowed_within_the_read_lag_are_shut() {
    let check = async |key| {
        let mut site = open_to_the_office(key).await;
        let narrow = site.census().await;
        site.simulator().configure(|options| options.read_lag = Duration::from_secs(2));
        site.node_ports_from(&[OFFICE, EVERYBODY]).call(Reconcile, false, None).await;
        finish(site.node_ports_from(&[OFFICE])).await;
        site.simulator().configure(|options| options.read_lag = Duration::ZERO);
        assert_eq!(site.census().await, narrow, "{key}");
    };
    join_all(CLOUDS.map(check)).await;
}

#[tokio::test]
async fn a_rule_that_lands_after_the_sources_were_narrowed_is_removed() {
    let check = async |key| {
        let mut site = open_to_the_office(key).await;
        let narrow = site.census().await;
        let gate = Gate::default();
        let mut unused = Some(gate.clone());
        site.simulator().intercept(move |request| {
            unused.take_if(|_| request.is_write()).map_or(Fault::None, |gate| Fault::ActLate(504, gate.hold()))
        });
        site.node_ports_from(&[OFFICE, EVERYBODY]).call(Reconcile, false, None).await;
        let end = site.node_ports_from(&[OFFICE]).call(Reconcile, false, None).await.end;
        assert!(matches!(end, End::Wait(_)), "{key}: the pass ends while the wide rule may still be made");

        gate.open();
        eventually("the late rule", async || (site.census().await != narrow).then_some(()).ok_or_else(String::new))
            .await;
        finish(&mut site).await;
        assert_eq!(site.census().await, narrow, "{key}");
    };
    join_all(CLOUDS.map(check)).await;
}

#[tokio::test]
async fn more_sources_than_any_cloud_takes_are_refused_at_once() {
    let sources = Vec::from_iter((0..4001).map(|n| format!("10.{}.{}.0/24", n / 256, n % 256)));
    let mut site = Site::simulated("azure").await;
    site.node_ports_from(&Vec::from_iter(sources.iter().map(String::as_str)));
    site.fails(crate::infrastructure::CONFIGURATION, "cidrBlocks: has more than 4000 ranges").await;
    assert!(site.writes().is_empty());
}
