//! A cluster of any provider, with the test playing a shim that can die at any moment.

use std::time::Duration;

use serde_json::{Value, json};
use tonic::Code;
use trowel_api::{
    Actuator, Operation, PENDING_CREATE_PREFIX,
    call_loop::{CallLoop, End, Error},
    memory::Memory,
    patch,
    v1::Continuation,
};
use trowel_sandbox::{Service::Share, Simulator};

use crate::{
    infrastructure::PASSING,
    support::{
        aws::{
            Aws,
            shoot::{AwsShoot, Setup},
        },
        eventually,
        kubermatic::Site,
        metal::EGRESS_IP,
        nodes::Nodes,
        world::{Replica, World},
    },
};

#[derive(Clone, Copy, Debug)]
pub enum Variant {
    OpenStack,
    OpenStackWithPoolsAndShares,
    OpenStackInUsersNetwork,
    Metal,
    Aws(Setup),
    Kubermatic(&'static str),
}

enum Cloud {
    OpenStack(Box<World>),
    Metal(Box<Nodes>),
    Aws(Box<Aws>),
    Kubermatic(Box<Site>),
}

pub struct Cluster {
    cloud: Cloud,
    actuator: Actuator,
    /// Gardener's Cluster, or Kubermatic's Seed.
    pub context: Value,
    pub objects: Memory,
    pub service: Replica,
    continuation: Option<Continuation>,
}

impl Cluster {
    /// With nothing in the cloud yet.
    pub async fn new(variant: Variant) -> Self {
        match variant {
            Variant::Kubermatic(key) => {
                let site = Site::simulated(key).await;
                let objects = Memory::new(site.cluster.clone(), [site.secret.clone()]);
                let context = site.seed.clone();
                let service = site.service.clone();
                Self::of(Cloud::Kubermatic(Box::new(site)), Actuator::Cluster, context, objects, service)
            }
            Variant::Metal => {
                let nodes = Nodes::metal().await;
                let shoot = &nodes.world.shoot;
                let objects = Memory::new(shoot.infrastructure.clone(), [shoot.secret.clone()]);
                let context = shoot.cluster.clone();
                let service = nodes.world.service.clone();
                Self::of(Cloud::Metal(Box::new(nodes)), Actuator::Infrastructure, context, objects, service)
            }
            Variant::Aws(setup) => {
                let AwsShoot { aws, cluster, objects, service, .. } = AwsShoot::set_up(setup).await;
                Self::of(Cloud::Aws(Box::new(aws)), Actuator::Infrastructure, cluster, objects, service)
            }
            Variant::OpenStack => Self::on_openstack(World::simulated().await),
            Variant::OpenStackInUsersNetwork => {
                let mut world = World::simulated().await;
                world.supply_router_and_network().await;
                Self::on_openstack(world)
            }
            Variant::OpenStackWithPoolsAndShares => {
                let mut world = World::simulated().await;
                world.use_subnet_pools().await;
                world.shoot.config(json!({"networks": {"shareNetwork": {"enabled": true}}}));
                Self::on_openstack(world)
            }
        }
    }

    pub fn on_openstack(world: World) -> Self {
        let objects = Memory::new(world.shoot.infrastructure.clone(), [world.shoot.secret.clone()]);
        let context = world.shoot.cluster.clone();
        let service = world.service.clone();
        Self::of(Cloud::OpenStack(Box::new(world)), Actuator::Infrastructure, context, objects, service)
    }

    fn of(cloud: Cloud, actuator: Actuator, context: Value, objects: Memory, service: Replica) -> Self {
        Self { cloud, actuator, context, objects, service, continuation: None }
    }

    pub fn simulator(&self) -> &Simulator {
        match &self.cloud {
            Cloud::OpenStack(world) => world.simulator(),
            Cloud::Metal(nodes) => nodes.world.simulator(),
            Cloud::Aws(aws) => aws.simulator(),
            Cloud::Kubermatic(site) => site.simulator(),
        }
    }

    /// What is in the cloud, in a form that is the same for any two clusters of one variant.
    pub async fn census(&self) -> Value {
        match &self.cloud {
            Cloud::OpenStack(world) => {
                let shares = world.project.ok(Share, "GET", "share-networks/detail", Value::Null).await;
                json!([world.counts().await, shares["share_networks"].as_array().unwrap().len()])
            }
            Cloud::Metal(nodes) => json!([nodes.networks().len(), nodes.tags(EGRESS_IP)]),
            Cloud::Aws(aws) => aws.census().await,
            Cloud::Kubermatic(site) => json!(site.census().await),
        }
    }

    /// Since the last look at the simulator's requests.
    pub fn writes(&self) -> Vec<String> {
        let writes = self.simulator().take_requests().into_iter().filter(|request| request.is_write());
        writes.map(|write| format!("{} {} {}", write.method, write.path, write.action())).collect()
    }

    pub fn pending_creates(&self) -> usize {
        let annotations = self.objects.subject["metadata"]["annotations"].as_object().into_iter().flatten();
        annotations.filter(|(key, _)| key.starts_with(PENDING_CREATE_PREFIX)).count()
    }

    /// One run, up to its first wait. Nothing that happens here is the user's fault, so no failure may say so.
    pub async fn run(&mut self, operation: Operation) -> End {
        if operation == Operation::Delete {
            patch::apply(
                &mut self.objects.subject,
                &json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}),
            );
        }
        // Taken, since a shim that dies loses it.
        let continuation = self.continuation.take();
        loop {
            let step = CallLoop::new(self.actuator, operation, Some(&self.context));
            let step = CallLoop { continuation: continuation.clone(), ..step };
            let end = match step.run(&self.service.client, &mut self.objects, drop).await {
                // The call of a shim that has died is still running.
                Err(Error::Refused(status)) if status.code() == Code::Aborted => {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                    continue;
                }
                report => report.unwrap().end,
            };
            match &end {
                End::Wait(wait) => self.continuation = wait.continuation.clone(),
                End::Failure(failure) => assert!(failure.codes.iter().all(|code| code == PASSING), "{failure:?}"),
                End::Done => {}
            }
            return end;
        }
    }

    /// Through its waits and passing faults.
    pub async fn finish(&mut self, operation: Operation) {
        eventually("the operation's end", async || match self.run(operation).await {
            End::Done => Ok(()),
            End::Wait(wait) => Err(wait.message),
            End::Failure(failure) => Err(failure.message),
        })
        .await;
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.service.shutdown.cancel();
    }
}
