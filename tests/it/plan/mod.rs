//! Looking before touching: plans, their warnings, held pools, inventories and blockers.

mod blockers;
mod command_line;
mod drift;
pub mod garden;
mod inventory;
mod manifests;
mod pools;
mod preflight;
mod unrest;

use serde_json::Value;
use trowel_api::{Actuator, Operation, call_loop::CallLoop, memory::Memory, plan::Plan};

use crate::support::{
    kubermatic::Site,
    nodes::Nodes,
    process::{Ran, run, trowel},
    world::World,
};

impl World {
    async fn plan(&self, operation: Operation) -> Plan {
        let objects = Memory::new(self.shoot.infrastructure.clone(), [self.shoot.secret.clone()]);
        Plan::of(
            CallLoop::new(Actuator::Infrastructure, operation, Some(&self.shoot.cluster)),
            &self.service.client,
            &objects,
        )
        .await
    }

    pub fn objects(&self) -> Vec<Value> {
        [&self.shoot.infrastructure, &self.shoot.cluster, &self.shoot.secret].map(Value::clone).into()
    }
}

impl Nodes {
    /// Which must not fail.
    async fn plan(&self, operation: Operation) -> Plan {
        let plan = Plan::of(self.step(operation), &self.world.service.client, &self.seed).await;
        assert_eq!(plan.failure, None);
        plan
    }

    pub fn objects(&self) -> Vec<Value> {
        self.seed.objects().chain([&self.seed.subject, &self.world.shoot.cluster]).cloned().collect()
    }
}

impl Site {
    pub fn objects(&self) -> Vec<Value> {
        [&self.cluster, &self.seed, &self.secret].map(Value::clone).into()
    }
}

/// Runs a command on these objects, with this service.
pub async fn on_files(args: &[&str], service: &str, objects: &[Value]) -> Ran {
    let manifests: String = objects.iter().map(|object| format!("{object}\n")).collect();
    run(trowel(args).args(["--service", service, "-f", "-"]), &manifests).await
}
