//! 200 clusters live their lives while everything around them fails. Afterwards nothing is leaked, doubled,
//! wrongly deleted or stuck, and no error has carried a code that fails a Shoot.
//!
//! `TROWEL_CHAOS_SEED` picks the faults, though not how they fall among the requests.
//! `TROWEL_CHAOS_ROUNDS` repeats it all with the seeds that follow.

mod aws;
mod fleet;
mod gardenlet;
mod weather;

use std::time::Duration;

use fleet::{Blow, Fleet};
use futures::{
    FutureExt,
    future::{join, join_all},
};
use gardenlet::{Fate, Gardenlet, Survivor};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Stage;
use crate::support::{cloud::text, inventory::one_of_each, world::World};

/// Each wave has a cluster in each of OpenStack's projects, and this many in AWS's one account.
const PROJECTS: usize = 17;
const ON_AWS: usize = 3;
/// Between two blows.
const BREATH: Duration = Duration::from_secs(3);
const RETRYABLE: &str = "ERR_RETRYABLE_INFRA_DEPENDENCIES";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kubernetes: run scripts/test"]
async fn nothing_is_leaked_doubled_lost_or_stuck() {
    let setting = |name| std::env::var(name).map_or(1, |text| text.parse::<u64>().expect("a number"));
    let first = setting("TROWEL_CHAOS_SEED");
    for seed in first..first + setting("TROWEL_CHAOS_ROUNDS") {
        println!("TROWEL_CHAOS_SEED={seed}");
        round(Stage::set().await, fastrand::Rng::with_seed(seed)).await;
    }
}

async fn round(Stage { seed, world, .. }: Stage, mut dice: fastrand::Rng) {
    let projects = join_all((0..PROJECTS).map(|_| project(&world))).await;
    let gardenlet = Gardenlet::start(&seed);
    let account = aws::Account::open(world.simulator()).await;
    let mut fleet = Fleet::start(&seed, &account.aws).await;
    let weather = weather::start(world.simulator(), dice.fork());
    let mut blows = Blow::ALL;
    dice.shuffle(&mut blows);

    // Each blow falls on a new wave of clusters.
    let waves = blows.map(|_| CancellationToken::new());
    let lives = projects.iter().enumerate().map(|(index, (project, _))| {
        join_all(Vec::from_iter(waves.iter().enumerate().map(|(wave, birth)| {
            let fate = Fate::ALL[dice.usize(..Fate::ALL.len())];
            let has_nodes = wave == index % waves.len();
            let life = gardenlet.live(project.neighbour().shoot, fate, has_nodes, dice.fork());
            birth.cancelled().then(|()| life)
        })))
    });
    let lives = join_all(Vec::from_iter(lives));
    let lives_on_aws = waves.iter().cycle().take(ON_AWS * waves.len()).map(|birth| {
        let life = gardenlet.live(account.shoot(), Fate::ALL[dice.usize(..Fate::ALL.len())], false, dice.fork());
        birth.cancelled().then(|()| life)
    });
    let lives = join(lives, join_all(Vec::from_iter(lives_on_aws)));
    let storm = async {
        for (wave, blow) in waves.iter().zip(blows) {
            fleet.tend_for(BREATH).await;
            wave.cancel();
            fleet.strike(blow).await;
        }
        fleet.tend_for(3 * BREATH).await;
        weather.clear();
        fleet.tend_for(Duration::from_secs(600)).await;
    };
    let (survivors, on_aws) = tokio::select! {
        survivors = lives => survivors,
        () = weather.keep_the_replica_behind() => unreachable!(),
        () = storm => panic!("stuck: {:#?}", gardenlet.unfinished()),
    };
    let logs = fleet.stop().await;

    for ((project, own_network), survivors) in projects.iter().zip(survivors) {
        check(project, own_network, &Vec::from_iter(survivors.into_iter().flatten())).await;
    }
    account.check(&Vec::from_iter(on_aws.into_iter().flatten())).await;
    let failures = Vec::from_iter(logs.lines().filter(|line| line.contains("codes=")));
    let is_passing = |line: &str| line.contains("codes=[]") || line.contains(&format!("codes=[{RETRYABLE:?}]"));
    assert_eq!(failures.iter().find(|line| !is_passing(line)), None);
    assert!(gardenlet.codes().iter().all(|code| code == RETRYABLE), "{:?}", gardenlet.codes());
    // Or the storm has missed.
    for sign in ["codes=", "broke off", "may still be carried out", "lost the leader's Lease"] {
        assert!(logs.contains(sign), "no log says {sign:?}");
    }
    assert_eq!(logs.lines().find(|line| line.contains("panicked")), None);
}

/// With a network of the user's own.
async fn project(world: &World) -> (World, Value) {
    let world = World::with(world.cloud.clone(), world.service.clone()).await;
    for kind in ["router", "security_group", "security_group_rule"] {
        world.project.set_quota(kind, -1).await;
    }
    let network = world.project.create("network", json!({"name": "theirs"})).await;
    (world, network["id"].clone())
}

/// The project holds what its surviving clusters were first given, and nothing else of Trowel's.
async fn check(world: &World, own_network: &Value, survivors: &[Survivor]) {
    for (kind, key) in
        [("network", "Network"), ("subnet", "Subnet"), ("router", "Router"), ("security_group", "SecurityGroup")]
    {
        let mut found = Vec::from_iter(world.project.list(kind).await.iter().map(|it| text(&it["id"])));
        let mut expected = Vec::from_iter(survivors.iter().map(|it| text(&it.first_state[key])));
        expected.extend((kind == "network").then(|| text(own_network)));
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{kind}s");
        assert!(survivors.iter().all(|it| it.last_state[key] == it.first_state[key]));
    }
    let counts = world.counts().await;
    for kind in ["port", "security_group_rule", "key_pair"] {
        assert_eq!(
            counts[kind].as_u64().unwrap_or(0),
            one_of_each()[kind].as_u64().unwrap() * survivors.len() as u64,
            "{kind}s"
        );
    }
    assert!(world.project.list("subnet").await.iter().all(|it| it["dns_nameservers"] == json!([gardenlet::NEW_DNS])));
    let groups = world.project.ok(trowel_sandbox::Service::Compute, "GET", "os-server-groups", Value::Null).await;
    assert_eq!(groups["server_groups"].as_array().unwrap().len(), survivors.iter().filter(|it| it.has_nodes).count());
}
