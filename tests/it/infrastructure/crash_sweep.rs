//! A crash can come between a create and the storing of its ID. These tests break a create or a delete at every one
//! of its requests, in every way, and check that the next pass puts it right.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde_json::{Value, json};
use trowel_api::{
    Operation::{self, Delete, Reconcile},
    v1::{event::Kind, outcome},
};
use trowel_sandbox::Service::{LoadBalancer, Share};

use crate::support::{
    cloud::Cloud,
    faults::{Crash, Gate},
    world::{Replica, World},
};

/// What comes after the crash, and whether it finds what had been stored.
type Sequel = (Operation, bool);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Setup {
    Plain,
    /// Dual stack from pools, a share network and a floating subnet pattern.
    Everything,
    UsersRouterAndNetwork,
}

struct Sweep {
    setup: Setup,
    operation: Operation,
    service: Replica,
}

impl Sweep {
    async fn run(setup: Setup, operation: Operation, sequels: &[Sequel]) {
        let sweep = Self { setup, operation, service: Replica::start(json!({})).await };
        let (mut world, empty) = sweep.prepare().await;
        world.call(operation).await.done();
        let requests = world.simulator().take_requests().len();
        world.reconcile().await;
        let full = census(&world).await;
        assert!(requests >= 14 && full != empty);

        let cases = (0..requests)
            .flat_map(|at| Crash::ALL.into_iter().flat_map(move |crash| sequels.iter().map(move |s| (at, crash, *s))));
        let check = |(at, crash, (next, with_state)): (usize, Crash, Sequel)| {
            let sweep = &sweep;
            let full = &full;
            let empty = &empty;
            async move {
                let (mut world, _) = sweep.prepare().await;
                let crashed = sweep.crash(&mut world, at, crash).await;
                if !with_state {
                    world.shoot.set_status(Value::Null);
                }
                world.call(next).await.done();
                let expected = if next == Delete { empty } else { full };
                assert_eq!(
                    &census(&world).await,
                    expected,
                    "{crash:?} at request {at}, then {next} (state: {with_state})"
                );
                (at, crashed)
            }
        };
        // How many reads are shared depends on timing, so the last numbers do not always occur.
        let reached: Vec<(usize, bool)> = stream::iter(cases).map(check).buffer_unordered(24).collect().await;
        assert!(reached.iter().all(|(at, crashed)| *crashed || 4 * at >= 3 * requests), "{reached:?}");
    }

    /// Up to just before the operation. Also returns what was in the project before the cluster.
    async fn prepare(&self) -> (World, Value) {
        let mut world = World::with(Arc::new(Cloud::simulated().await), self.service.clone()).await;
        match self.setup {
            Setup::Plain => {}
            Setup::UsersRouterAndNetwork => drop(world.supply_router_and_network().await),
            Setup::Everything => {
                world.use_subnet_pools().await;
                world
                    .shoot
                    .config(json!({"floatingPoolSubnetName": "*-b", "networks": {"shareNetwork": {"enabled": true}}}));
            }
        }
        let empty = census(&world).await;
        if self.operation == Delete {
            world.reconcile().await;
            leave_what_kubernetes_leaves(&world).await;
        }
        world.simulator().take_requests();
        (world, empty)
    }

    /// Returns whether the operation got as far as that request.
    async fn crash(&self, world: &mut World, at: usize, crash: Crash) -> bool {
        let gate = Gate::default();
        let reached = crash.arm(world.simulator(), at, &gate);
        let mut events = self.service.open(self.operation, world.shoot.request()).await.unwrap();
        loop {
            let event = tokio::select! {
                () = gate.reached() => break,
                event = events.message() => event.unwrap().and_then(|event| event.kind),
            };
            match event {
                Some(Kind::Checkpoint(checkpoint)) => world.store(&checkpoint.changes),
                Some(Kind::Outcome(outcome)) => {
                    if let Some(outcome::Result::Failure(failure)) = &outcome.result {
                        assert_eq!(failure.codes, [super::PASSING], "{crash:?} at request {at}: {}", failure.message);
                    }
                    world.store(&outcome.changes);
                }
                Some(Kind::Progress(_) | Kind::Record(_)) => {}
                None => break,
            }
        }
        drop(events);
        world.simulator().clear_intercept();
        gate.open();
        reached()
    }
}

async fn leave_what_kubernetes_leaves(world: &World) {
    let [router, subnet] = ["Router", "Subnet"].map(|key| world.shoot.stored(key));
    let cidr = world.shoot.status()["providerStatus"]["networks"]["subnets"][0]["cidr"].as_str().unwrap();
    let node = format!("{}.5", cidr.rsplit_once('.').unwrap().0);
    world
        .project
        .update("router", &router, json!({"routes": [{"destination": "100.96.0.0/24", "nexthop": node}]}))
        .await;
    let balancer = json!({"name": format!("kube_service_{}_default_web", world.shoot.name), "vip_subnet_id": subnet});
    world.project.ok(LoadBalancer, "POST", "lbaas/loadbalancers", json!({"loadbalancer": balancer})).await;
}

async fn census(world: &World) -> Value {
    let shares = world.project.ok(Share, "GET", "share-networks/detail", Value::Null).await;
    json!([world.counts().await, shares["share_networks"].as_array().unwrap().len()])
}

const AFTER_CREATE: [Sequel; 4] = [(Reconcile, true), (Reconcile, false), (Delete, true), (Delete, false)];
const AFTER_DELETE: [Sequel; 2] = [(Delete, true), (Delete, false)];

#[tokio::test]
async fn creating_the_plain_cluster() {
    Sweep::run(Setup::Plain, Reconcile, &AFTER_CREATE).await;
}

#[tokio::test]
async fn creating_everything() {
    Sweep::run(Setup::Everything, Reconcile, &AFTER_CREATE).await;
}

#[tokio::test]
async fn creating_in_the_users_network() {
    Sweep::run(Setup::UsersRouterAndNetwork, Reconcile, &AFTER_CREATE).await;
}

#[tokio::test]
async fn deleting_the_plain_cluster() {
    Sweep::run(Setup::Plain, Delete, &AFTER_DELETE).await;
}

#[tokio::test]
async fn deleting_everything() {
    Sweep::run(Setup::Everything, Delete, &AFTER_DELETE).await;
}

#[tokio::test]
async fn deleting_in_the_users_network() {
    Sweep::run(Setup::UsersRouterAndNetwork, Delete, &AFTER_DELETE).await;
}
