//! A Worker on metal-stack: the firewall comes before the machines, and goes after them.

mod firewall;
mod leave;
mod pin;
mod state;
mod wait;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;
use trowel_actuator::{
    GardenerCall,
    worker::{Flow, MachineQuery, Naming, Quirks, Stage, Wanted, WorkerContext, WorkerHooks, WorkerProvider},
};
use trowel_api::{json::text_at, v1::Query};
use trowel_cloud::Kind;
use trowel_gardener::worker::Pool;

use super::{FAILURES, IDENTITY_KEYS, MetalConnection, Site};
use crate::{
    client::Metal,
    gardener::{ControllerConfig, fcm::Fcm, firewall::CLASS_SECRET_LABEL},
};

const QUIRKS: Quirks = Quirks {
    identity_keys: &IDENTITY_KEYS,
    endpoint_keys: &[],
    class_secret_label: Some(CLASS_SECRET_LABEL),
    failures: FAILURES,
    rolling_fields: &[("machineType", "/providerSpec/size"), ("machineImage", "/providerSpec/image")],
    spread_rolling_fields: &[],
};

pub struct Workers {
    pub cloud: Arc<Metal>,
    pub config: ControllerConfig,
}

struct Hooks<'a> {
    cloud: &'a Metal,
    config: &'a ControllerConfig,
    /// The node network's ID, once it has been looked up.
    network: String,
}

impl WorkerProvider for Workers {
    fn quirks(&self) -> &'static Quirks {
        &QUIRKS
    }

    fn start<'a>(&'a self, _: &GardenerCall) -> Box<dyn WorkerHooks + 'a> {
        Box::new(Hooks { cloud: &self.cloud, config: &self.config, network: String::new() })
    }
}

#[async_trait]
impl WorkerHooks for Hooks<'_> {
    fn queries(&self, cx: &WorkerContext<'_>, stage: Stage) -> Vec<Query> {
        let mut queries = Vec::from(state::queries(cx));
        if stage.writes_objects() {
            queries.extend([cx.objects.query(MachineQuery::Credentials), firewall::ssh_keys(cx)]);
            if firewall::begins_a_request(cx) {
                queries.push(Fcm::of(cx.call).controller_query());
            }
        }
        queries
    }

    fn follow(&self, cx: &mut WorkerContext<'_>) {
        state::save(cx);
    }

    fn wanted<'p>(&self, cx: &WorkerContext<'p>, pools: &'p [Pool], naming: Naming<'p>) -> Flow<Vec<Wanted<'p>>> {
        let mut blueprints = site(cx, self.config)?.blueprints(pools, &self.network, cx.objects.credentials())?;
        for blueprint in &mut blueprints {
            blueprint.pinned_hash = pin::hash(cx, blueprint, naming)?;
        }
        Ok(naming.name_all(blueprints))
    }

    async fn look_up(&mut self, cx: &mut WorkerContext<'_>) -> Flow {
        cx.need([state::infrastructure_query(cx), cx.objects.query(MachineQuery::Credentials)])?;
        let recorded = Some(text_at(state::infrastructure(cx), "/status/nodesCIDR")).filter(|range| !range.is_empty());
        let unknown = || {
            Kind::Platform
                .because("neither the Shoot's spec.networking.nodes nor the Infrastructure's status.nodesCIDR is set")
        };
        let range = cx.cluster().node_range().or(recorded).ok_or_else(unknown)?;
        let connection = MetalConnection { cloud: self.cloud, credentials: cx.credentials()?, pass: &cx.pass() };
        let found = site(cx, self.config)?.node_network(&connection, range, cx.call.now).await;
        self.network = cx.answer(found)?;
        Ok(())
    }

    async fn prepare<'p>(&mut self, cx: &mut WorkerContext<'_>, pools: &'p [Pool], _: Naming<'p>) -> Flow {
        let site = site(cx, self.config)?;
        if let Some(live) = Fcm::of(cx.call).deployment() {
            site.check_place(&live["spec"]["template"]["spec"])?;
        }
        // The firewall runs on in hibernation, but FCM does not.
        if !cx.cluster().is_hibernated() {
            let connection = MetalConnection { cloud: self.cloud, credentials: cx.credentials()?, pass: &cx.pass() };
            firewall::ensure(cx, &site, &connection, &self.network).await?;
        }
        cx.set_status(json!({"providerStatus": site.images(pools)?.status()}));
        Ok(())
    }

    async fn delete(&mut self, cx: &mut WorkerContext<'_>) -> Flow {
        leave::delete(cx)
    }

    fn let_go(&self, cx: &mut WorkerContext<'_>) -> Flow {
        leave::let_go(cx)
    }
}

fn site<'a>(cx: &WorkerContext<'a>, config: &'a ControllerConfig) -> Flow<Site<'a>> {
    Ok(Site::read(&cx.call.subject, cx.cluster(), config)?)
}
