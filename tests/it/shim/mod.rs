//! `trowel shim` as a process, between a real API server and the service.

mod chaos;
mod conditions;
mod failures;
mod fleet;
mod isolation;
mod kubermatic;
mod leadership;
mod life;
mod memory;
mod metal;
mod operator;
mod periodic;
mod plan;
mod policy;
mod readiness;
mod requests;
mod restarts;
mod stale_drift;
mod takeover;
mod telemetry;
mod terraformer;
mod triggers;
mod unread_log;
mod upgrade;
mod workers;

use serde_json::Value;

use crate::support::{process::Daemon, seed::Seed, shoot::Shoot, world::World};

/// Turns each `async fn name(stage: Stage)` into a test.
macro_rules! on_stage {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test]
            #[ignore = "needs Kubernetes: run scripts/test"]
            async fn test() {
                super::$name($crate::shim::Stage::set().await).await;
            }
        }
    )*};
}
use on_stage;

/// An empty seed, and a cluster on the simulated cloud that is yet to be deployed.
struct Stage {
    seed: Seed,
    world: World,
    shoot: Shoot,
}

impl Stage {
    async fn set() -> Self {
        let seed = Seed::take().await;
        let world = World::simulated().await;
        Self { seed, shoot: world.shoot.clone(), world }
    }

    async fn shim(&self, flags: &[&str]) -> Daemon {
        self.seed.shim(&self.world.service.url, flags).await
    }

    /// Starts a shim, and has it create the cluster.
    async fn running(&self, flags: &[&str]) -> Daemon {
        let shim = self.shim(flags).await;
        self.seed.deploy(&self.shoot).await;
        self.seed.ready(&self.shoot).await;
        shim
    }

    async fn infrastructure(&self) -> Value {
        self.seed.get(&self.shoot.infrastructure).await
    }

    /// Takes another cluster through a whole creation. The shim works in the order of events, so
    /// whatever it was going to start for earlier ones, it has started by then.
    async fn let_the_shim_catch_up(&self) {
        let later = self.world.neighbour().shoot;
        self.seed.deploy(&later).await;
        self.seed.ready(&later).await;
        self.seed.destroy(&later).await;
    }
}
