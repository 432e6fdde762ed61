//! The service's part in running a fleet: the record of changes, and pruning.

mod prune;
mod records;

use serde_json::Value;
use trowel_api::{
    Actuator, Operation,
    call_loop::{CallLoop, End},
    client::Client,
    memory::Memory,
    v1::{ChangeRecord, Failure},
};

use crate::support::{kubermatic::Site, nodes::Nodes, world::World};

/// The object of a call, with all that the call reads.
struct Caller {
    actuator: Actuator,
    service: Client,
    context: Value,
    objects: Memory,
}

impl Caller {
    fn of_shoot(world: &World) -> Self {
        let shoot = &world.shoot;
        Self {
            actuator: Actuator::Infrastructure,
            service: world.service.client.clone(),
            context: shoot.cluster.clone(),
            objects: Memory::new(shoot.infrastructure.clone(), [shoot.secret.clone()]),
        }
    }

    fn on_metal(nodes: &Nodes) -> Self {
        let objects = Memory::new(nodes.the("Infrastructure").clone(), nodes.seed.objects().cloned());
        Self { objects, ..Self::of_shoot(&nodes.world) }
    }

    fn of_site(site: &Site) -> Self {
        Self {
            actuator: Actuator::Cluster,
            service: site.service.client.clone(),
            context: site.seed.clone(),
            objects: Memory::new(site.cluster.clone(), [site.secret.clone()]),
        }
    }

    async fn run(&mut self, operation: Operation, pruned: Option<&str>) -> Result<Vec<ChangeRecord>, Failure> {
        let mut records = Vec::new();
        let mut continuation = None;
        for _ in 0..200 {
            let pruned = pruned.map(str::to_owned);
            let call =
                CallLoop { continuation, pruned, ..CallLoop::new(self.actuator, operation, Some(&self.context)) };
            let report = call.run(&self.service, &mut self.objects, drop).await.unwrap();
            records.extend(report.records);
            match report.end {
                End::Done => return Ok(records),
                End::Failure(failure) => return Err(failure),
                End::Wait(wait) => {
                    tokio::time::sleep(trowel_api::time::delay(wait.delay).min(std::time::Duration::from_millis(50)))
                        .await;
                    continuation = wait.continuation;
                }
            }
        }
        panic!("it waits for ever")
    }

    async fn prune(&mut self, gone: &str) -> Result<Vec<ChangeRecord>, Failure> {
        self.run(Operation::Delete, Some(gone)).await
    }
}
