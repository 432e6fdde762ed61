//! OpenStack: a small client for Keystone, Neutron, Nova, Octavia and Manila, and the resources
//! that a Gardener or a Kubermatic cluster has there.

pub mod client;
pub mod gardener;

mod kubermatic;
mod leftovers;
mod preflight;
mod survey;

use std::{num::NonZeroUsize, sync::Arc};

use client::OpenStack;
use gardener::GoExtension;
use serde::Deserialize;
use trowel_actuator::Provider;
use trowel_cloud::Transport;

/// The section `openstack` of the service's settings.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "a map of settings")]
pub struct Settings {
    pub go_extension: GoExtension,
}

pub fn provider(settings: Settings, transport: Arc<Transport>, max_tokens: NonZeroUsize) -> Provider {
    let cloud = Arc::new(OpenStack::new(transport, max_tokens));
    let go_extension = settings.go_extension;
    Provider {
        infrastructure: Some(Box::new(gardener::infrastructure::Infrastructures {
            cloud: cloud.clone(),
            go_extension,
        })),
        worker: Some(Box::new(gardener::worker::Workers { cloud: cloud.clone(), go_extension })),
        cluster: Some(Box::new(kubermatic::Clusters { cloud })),
        other_cluster_name: |cluster, name| Some(gardener::worker::server_group::prefix(cluster, name)),
        ..Provider::named("openstack")
    }
}

/// The settings of every property test here.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() }
}
