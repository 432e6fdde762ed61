//! A Worker on metal-stack: the firewall comes before the machines, and goes after them.

mod firewall;
mod leave;
mod pin;
mod state;

use serde_json::{Value, json};
use trowel_api::{json::text_at, v1::Query};
use trowel_cloud::{
    Kind, Pass, State,
    metal::worker::{self as metal, Line, Site},
};
use trowel_gardener::{firewall::CLASS_SECRET_LABEL, worker::Pool};

use super::{
    objects::Ask,
    provider::{Provider, Quirks},
    step::{Flow, POLL, Step},
    wanted::{Naming, Wanted},
};
use crate::{Shared, fcm::Fcm, line};

/// The phase of any wait for FCM.
const FIREWALL: &str = "firewall";

pub struct Metal<'a> {
    shared: &'a Shared,
    line: &'a line::Line,
    /// The node network's ID, once it has been looked up.
    network: String,
}

impl<'a> Metal<'a> {
    pub fn new(shared: &'a Shared, line: &'a line::Line) -> Self {
        Self { shared, line, network: String::new() }
    }

    fn pass(&self, step: &Step<'_>) -> Pass<'a> {
        Pass::new(self.line, step.call.dry_run, State::new())
    }
}

impl Provider for Metal<'_> {
    const QUIRKS: &'static Quirks = &Quirks {
        identity_keys: &metal::IDENTITY_KEYS,
        endpoint_keys: &[],
        class_secret_label: Some(CLASS_SECRET_LABEL),
        failures: metal::FAILURES,
        rolling_fields: &[("machineType", "/providerSpec/size"), ("machineImage", "/providerSpec/image")],
    };

    fn queries(&self, step: &Step<'_>, applying: bool) -> Vec<Query> {
        let mut queries = Vec::from(state::queries(step));
        if applying {
            queries.extend([step.seen.query(Ask::Credentials), firewall::ssh_keys(step)]);
            if firewall::begins_a_request(step) {
                queries.push(Fcm::of(step.call).controller_query());
            }
        }
        queries
    }

    fn follow(&self, step: &mut Step<'_>) {
        state::save(step);
    }

    fn wanted<'p>(&self, step: &Step<'p>, pools: &'p [Pool], naming: Naming<'p>) -> Flow<Vec<Wanted<'p>>> {
        let mut blueprints = site(step)?.blueprints(pools, &self.network, step.seen.credentials())?;
        for blueprint in &mut blueprints {
            blueprint.pinned_hash = pin::hash(step, blueprint, naming)?;
        }
        Ok(naming.name_all(blueprints))
    }

    async fn look_up(&mut self, step: &mut Step<'_>) -> Flow {
        step.need([state::infrastructure_query(step), step.seen.query(Ask::Credentials)])?;
        let recorded =
            Some(text_at(state::infrastructure(step), "/status/nodesCIDR")).filter(|range| !range.is_empty());
        let unknown = || {
            Kind::Platform
                .because("neither the Shoot's spec.networking.nodes nor the Infrastructure's status.nodesCIDR is set")
        };
        let range = step.cluster().node_range().or(recorded).ok_or_else(unknown)?;
        let line = Line { cloud: &self.shared.metal, credentials: step.credentials()?, pass: &self.pass(step) };
        let found = site(step)?.node_network(&line, range, step.call.now).await;
        self.network = step.answer(found)?;
        Ok(())
    }

    async fn prepare<'p>(&mut self, step: &mut Step<'_>, pools: &'p [Pool], _: Naming<'p>) -> Flow {
        let site = site(step)?;
        if let Some(live) = Fcm::of(step.call).deployment() {
            site.check_place(&live["spec"]["template"]["spec"])?;
        }
        // The firewall runs on in hibernation, but FCM does not.
        if !step.cluster().is_hibernated() {
            let line = Line { cloud: &self.shared.metal, credentials: step.credentials()?, pass: &self.pass(step) };
            firewall::ensure(step, &site, &line, &self.network).await?;
        }
        step.set_status(json!({"providerStatus": site.images(pools)?.status()}));
        Ok(())
    }

    async fn delete(&mut self, step: &mut Step<'_>) -> Flow {
        leave::delete(step)
    }

    fn let_go(&self, step: &mut Step<'_>) -> Flow {
        leave::let_go(step)
    }
}

fn site<'a>(step: &Step<'a>) -> Flow<Site<'a>> {
    Ok(Site::read(&step.call.subject, step.cluster(), &step.settings.metal)?)
}

fn wait_for_fcm(step: &Step<'_>, to: &str, leaving: &[&Value]) -> Flow {
    let idle = if Fcm::of(step.call).is_down() { "; it has no ready replica" } else { "" };
    step.wait_for_removal(
        FIREWALL,
        &format!("waiting for firewall-controller-manager to {to}{idle}"),
        POLL,
        leaving.iter().copied(),
    )
}
