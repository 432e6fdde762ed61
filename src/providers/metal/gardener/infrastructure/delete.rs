//! Deleting an Infrastructure: firewalls that nobody else will free, then IPs, then networks.

use futures::try_join;
use serde_json::json;
use trowel_actuator::infrastructure::Input;
use trowel_api::json::FieldError;
use trowel_cloud::{
    Error, Kind, Result,
    pass::{Label, StepResult},
};

use super::{
    address::goes_with_the_cluster,
    firewall::{self, RecordedFirewalls},
    ip,
    network::{self, StatedRange},
};
use crate::{
    client::{Api, Ip, Machine, Network},
    gardener::config::Firewall,
};

/// What metal-api lists of a cluster.
struct Listed {
    networks: Vec<Network>,
    /// The user's network with the nodes' range, if the cluster has none of its own.
    users_network: Option<Network>,
    /// All of the project's IPs, since metal-api cannot search by the start of a tag.
    ips: Vec<Ip>,
    firewalls: Vec<Machine>,
}

/// `managed` are the names of the Firewall objects that still exist.
pub async fn delete(api: &Api<'_>, input: &Input<'_>, managed: &[&str]) -> StepResult<()> {
    let pass = api.pass;
    let name = super::cluster_name(input);
    let stated = StatedRange::read(api, input.cluster).filter(StatedRange::is_cidr);
    let recorded = RecordedFirewalls::of(input.infrastructure);
    // A deletion goes ahead even if the firewall's configuration is broken.
    let config = Firewall::read(api.home.field, &input.infrastructure.spec.provider_config).unwrap_or_default();
    let label = Label { kind: "resources of", name };
    let read = || Listed::read(api, stated.as_ref());
    let listed =
        pass.about(label, api.read_until(label, read, |listed| listed.is_credible(&recorded, &config)).await)?;

    // FCM never frees a machine that no Firewall stands for.
    let is_abandoned = |machine: &&Machine| recorded.has(machine) && !managed.contains(&machine.name());
    let (abandoned, others): (Vec<_>, Vec<_>) = listed.firewalls.iter().partition(is_abandoned);
    if !others.is_empty() {
        let error = pass.about(label, blocked(api, &listed, &others).await)?;
        // In a dry run of the whole cluster's deletion, the Worker has not really gone.
        if !pass.is_dry_run() {
            return Err(pass.stop(error));
        }
        pass.warn(error.to_string());
    }
    for machine in abandoned {
        firewall::free(api, machine).await?;
    }
    // An IP may lie in the node network.
    ip::release(api, &listed.ips).await?;
    if !pass.is_dry_run() {
        pass.about(label, ip::check_none_was_missed(api, label, &listed.ips).await)?;
    }
    network::free_all(api, name, &listed.networks).await
}

impl Listed {
    async fn read(api: &Api<'_>, stated: Option<&StatedRange>) -> Result<Self> {
        let (networks, ips, firewalls) = try_join!(api.own_networks(), api.ips(json!({})), api.firewalls())?;
        let mut listed = Self { networks, users_network: None, ips, firewalls };
        if !listed.networks.is_empty() {
            return Ok(listed);
        }
        let Some(stated) = stated else { return Ok(listed) };

        let elsewhere = api.own_network_anywhere(&stated.range).await?;
        if let Some(network) = elsewhere.filter(|network| network.project != api.home.project) {
            let configured = &api.home.project;
            let actual = &network.project;
            let cause = format!("is {configured:?}, but the cluster's network {} is in {actual:?}", network.id);
            return Err(FieldError::new(format!("{}.projectID", api.home.field), cause).into());
        }
        let with_range = api.networks(json!({"prefixes": [stated.range]})).await?;
        listed.users_network =
            with_range.into_iter().find(|network| network.has(&stated.range) && !network.is_of(api.owner));
        Ok(listed)
    }

    /// Whether every search has found what the cluster should have, so that none seems to be stale.
    fn is_credible(&self, recorded: &RecordedFirewalls<'_>, config: &Firewall) -> bool {
        let is_tagged = |address: &String| self.ips.iter().any(|ip| ip.address == *address && !ip.tags.is_empty());
        if self.ips.is_empty() || !config.egress_rules.iter().flat_map(|rule| &rule.ips).all(is_tagged) {
            return false;
        }
        // A stale search for firewalls does no harm then, since metal-api frees no network in which one has an IP.
        if !self.networks.is_empty() {
            return true;
        }
        self.users_network.is_some() && (recorded.is_empty() || !self.firewalls.is_empty())
    }
}

/// Names the firewalls, and with them whatever else would keep the networks from being freed.
async fn blocked(api: &Api<'_>, listed: &Listed, firewalls: &[&Machine]) -> Result<Error> {
    let mut blockers = Vec::from_iter(firewalls.iter().map(|machine| machine.blocker()));
    for network in &listed.networks {
        let ips = api.ips_in(network).await?;
        let staying = ips.iter().filter(|ip| !goes_with_the_cluster(api, ip));
        blockers.extend(staying.map(|ip| network::blocker(api, ip)));
    }
    let error =
        Kind::Unavailable.because("the cluster still has a firewall; delete its Worker, or else free the machine");
    Ok(error.with_blockers(blockers))
}
