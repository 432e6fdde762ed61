//! The cluster's own router and its gateway to the floating pool.

use serde_json::{Value, json};
use trowel_api::{UNKNOWN, v1::Difference};
use trowel_cloud::{
    Kind, Result,
    pass::{Label, StepResult},
    resource::{Resource, Spec},
};

use super::{
    config::Config,
    context::Context,
    keys,
    own::{self, Own},
    pattern::FloatingSubnet,
};
use crate::client::{FixedIp, Gateway, Identity, Network, Object, Router, Subnet};

pub async fn ensure(cx: &Context<'_>, config: &Config, pool: &Network) -> StepResult<Router> {
    let own = Own::router(cx);
    let found = cx.pass.find(&own).await?;
    if found.is_none() {
        cx.pass.forget(keys::FROM_TERRAFORM);
    }
    let from_terraform = cx.pass.recall(keys::FROM_TERRAFORM).is_some();
    // Terraform never sent `false`, so its routers have SNAT although the profile says otherwise.
    let snat = config.snat.filter(|enabled| *enabled || !from_terraform);
    let mut spec = RouterSpec { cx, pool, snat, from_terraform, subnets: Vec::new() };

    // A router that has its address is not checked against the pattern, whose syntax has changed over time.
    if let Some(pattern) = &config.floating_subnet
        && spec.needs_address(found.as_ref())
    {
        spec.subnets = cx.pass.about(own.label(), floating_subnets(cx, pool, pattern).await)?;
        cx.pass.remember(keys::FLOATING_SUBNET_PATTERN, &pattern.text);
    }
    let router = cx.pass.ensure(&own, &spec).await?;
    if from_terraform && let Some(difference) = snat_difference(&router, config.snat) {
        let kept = difference.before;
        cx.pass.warn(format!("Terraform built the router, so it keeps enable_snat={kept} although useSNAT differs"));
    }
    Ok(router)
}

struct RouterSpec<'a> {
    cx: &'a Context<'a>,
    pool: &'a Network,
    snat: Option<bool>,
    /// Whether Terraform built the router. Its gateway then stays as it is, since live traffic depends on it.
    from_terraform: bool,
    /// The subnets that its address may come from, in order. If there are none, Neutron chooses.
    subnets: Vec<Subnet>,
}

impl RouterSpec<'_> {
    fn needs_address(&self, router: Option<&Router>) -> bool {
        match router.and_then(|router| router.gateway.as_ref()) {
            Some(gateway) if !gateway.external_fixed_ips.is_empty() => {
                gateway.network_id != self.pool.id() && !self.from_terraform
            }
            _ => true,
        }
    }

    fn snat_difference(&self, router: &Router) -> Option<Difference> {
        if self.from_terraform { None } else { snat_difference(router, self.snat) }
    }

    /// Stock policy reserves the optional fields for administrators, so none is sent unasked.
    fn gateway(&self, subnet: Option<&Subnet>) -> Value {
        let mut gateway = json!({"network_id": self.pool.id()});
        if let Some(snat) = self.snat {
            gateway["enable_snat"] = json!(snat);
        }
        if let Some(subnet) = subnet {
            gateway["external_fixed_ips"] = json!([{"subnet_id": subnet.id()}]);
        }
        gateway
    }

    /// Creates or updates the router with a new address, from the first subnet that has one free.
    async fn give_address(&self, router: Option<&Router>, mut fields: Value) -> Result<Router> {
        let mut subnets = self.subnets.iter().peekable();
        loop {
            fields["external_gateway_info"] = self.gateway(subnets.next());
            let result = match router {
                Some(router) => self.cx.session.update(router, fields.clone()).await,
                None => self.cx.session.create_marked(&self.cx.mark, fields.clone()).await,
            };
            match result {
                Err(error) if matches!(error.kind, Kind::Depleted | Kind::Gone) && subnets.peek().is_some() => {}
                // No particular address was asked for, so a taken one is Neutron's own race.
                Err(error) if error.is_address_taken => return Err(Kind::Unavailable.because(error.message)),
                result => return result,
            }
        }
    }
}

impl Spec<Own<'_, Router>> for RouterSpec<'_> {
    fn diff(&self, found: Option<&Router>) -> Vec<Difference> {
        let mut differences = Vec::new();
        if let Some(router) = found {
            differences.extend(Difference::between("name", router.name(), self.cx.name));
            differences.extend(Difference::between("admin_state_up", router.admin_state_up.unwrap_or(true), true));
        }
        if self.needs_address(found) {
            let before = found.and_then(|router| router.gateway.as_ref()).map_or("", |gateway| &gateway.network_id);
            differences.extend(Difference::between("gateway", before, self.pool.name()));
            differences.extend(self.snat.and_then(|snat| Difference::between("enable_snat", "", snat)));
        } else {
            differences.extend(found.and_then(|router| self.snat_difference(router)));
        }
        differences
    }

    async fn create(&self) -> Result<Router> {
        self.give_address(None, json!({"name": self.cx.name})).await
    }

    async fn update(&self, router: &Router) -> Result<Router> {
        let mut fields = json!({"name": self.cx.name});
        if router.admin_state_up == Some(false) {
            fields["admin_state_up"] = json!(true);
        }
        if self.needs_address(Some(router)) {
            return self.give_address(Some(router), fields).await;
        }
        if self.snat_difference(router).is_some() {
            // Neutron keeps the address when the network stays the same.
            fields["external_gateway_info"] = self.gateway(None);
        }
        self.cx.session.update(router, fields).await
    }

    fn planned(&self, found: Option<Router>) -> Router {
        let needs_address = self.needs_address(found.as_ref());
        let mut router = found.unwrap_or(Router { identity: Identity::planned(self.cx.name), ..Router::default() });
        if needs_address {
            let address = FixedIp { ip_address: UNKNOWN.to_owned(), ..FixedIp::default() };
            router.gateway = Some(Gateway { external_fixed_ips: vec![address], ..Gateway::default() });
        }
        router
    }

    fn check(&self, router: &Router) -> Result<()> {
        if router.external_addresses().is_empty() {
            return Err(Kind::Depleted.because("the floating pool gave it no address"));
        }
        Ok(())
    }
}

fn snat_difference(router: &Router, wanted: Option<bool>) -> Option<Difference> {
    Difference::between("enable_snat", router.gateway.as_ref()?.enable_snat?, wanted?)
}

async fn floating_subnets(cx: &Context<'_>, pool: &Network, pattern: &FloatingSubnet) -> Result<Vec<Subnet>> {
    let list = || async {
        let subnets: Vec<Subnet> = cx.session.list(&own::subnets_of(pool.id())).await?;
        Ok(if subnets.is_empty() { None } else { Some(subnets) })
    };
    let label = Label { kind: "subnets of floating pool", name: pool.name() };
    let mut subnets = cx.pass.look_until_sure(label, list).await?.unwrap_or_default();
    subnets.retain(|subnet| subnet.network_id == pool.id() && subnet.takes_gateways());
    pattern.select(subnets).await
}
