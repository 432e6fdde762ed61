//! What the FirewallDeployment should look like.
//!
//! FCM replaces the firewall's machine if the size, the image or the set of networks changes. Any
//! other change is made in place.

use std::net::{IpAddr, SocketAddr};

use serde_json::{Value, json};
use trowel_api::{
    json::{FieldError, text_at},
    patch,
    v1::Difference,
};
use trowel_cloud::{Kind, Result};

use super::{Access, FIELD, Site};
use crate::{
    client::{Machine, tag::CLUSTER},
    gardener::{
        firewall::{API_VERSION, DEPLOYMENT, FINALIZER, RECONCILE_ANNOTATION},
        version,
    },
};

/// FCM's webhooks act only on objects with this label.
const NAMESPACE_LABEL: &str = "gardener-shoot-namespace";
const NO_CONNECTION_ANNOTATION: &str = "firewall.metal-stack.io/no-controller-connection";

/// The fields of the firewall's spec that are ours. A `null` removes one; any that is not named
/// stays as found, such as the user data that FCM's webhook has filled in.
pub struct WantedFirewall<'a> {
    site: &'a Site<'a>,
    spec: Value,
}

impl<'a> Site<'a> {
    /// `running` is the spec of the firewall that exists, or `Null`. With no `ssh_key`, the present one stays.
    pub fn firewall(&'a self, network: &str, ssh_key: Option<&str>, running: &Value) -> Result<WantedFirewall<'a>> {
        let config = &self.firewall;
        let exporter = &self.offer.nftables_exporter;
        let controller = self.offer.controller(&config.controller_version);
        let controller = controller.map_err(|fault| Kind::Platform.because(wrong("controllerVersion", fault)))?;
        let limits =
            config.rate_limits.iter().map(|limit| json!({"networkID": limit.network, "rate": limit.rate_limit}));
        let null_if_empty = |text: &str| if text.is_empty() { Value::Null } else { json!(text) };
        let mut spec = json!({
            "size": required("size", &config.size)?,
            "image": self.image(running)?,
            "networks": Vec::from_iter(config.networks.iter().map(String::as_str).chain([network])),
            "rateLimits": Vec::from_iter(limits),
            "egressRules": config.egress_rules,
            "internalPrefixes": self.settings.firewall_internal_prefixes,
            "logAcceptedConnections": config.log_accepted_connections.then_some(true),
            "controllerVersion": controller.version,
            "controllerURL": null_if_empty(&controller.url),
            "nftablesExporterVersion": null_if_empty(&exporter.version),
            "nftablesExporterURL": null_if_empty(&exporter.url),
            "allowedNetworks": self.allowed_networks()?,
            "dnsServerAddress": null,
        });
        if let Some(key) = ssh_key {
            spec["sshPublicKeys"] = json!([key]);
        }
        if let Some(server) = self.isolation().and_then(|isolation| isolation.dns_servers.first()) {
            let unusable =
                || Kind::Platform.because(format!("the CloudProfile's DNS server {server:?} is not an address"));
            let (address, port) = dns_server(server).ok_or_else(unusable)?;
            spec["dnsServerAddress"] = json!(address);
            // FCM lets nobody change the port, so one that is not stated stays.
            if let Some(port) = port {
                spec["dnsPort"] = json!(port);
            }
        }
        Ok(WantedFirewall { site: self, spec })
    }

    /// The image to ask for. With automatic updates FCM chooses the patch level, so the present one stays.
    fn image<'i>(&'i self, running: &'i Value) -> Result<&'i str> {
        let wanted = required("image", &self.firewall.image)?;
        let current = text_at(running, "/image");
        if !self.firewall.auto_update_machine_image || current.is_empty() || current == wanted {
            return Ok(wanted);
        }
        match version::is_same_release(current, wanted) {
            Some(true) => Ok(current),
            Some(false) => Ok(wanted),
            None => {
                let cause = format!("{wanted:?} or the present {current:?} does not end in a version");
                Err(Kind::Platform.because(wrong("image", cause)))
            }
        }
    }

    /// A firewall cannot move, and FCM would replace it with one in a network that has no nodes.
    pub fn check_place(&self, running: &Value) -> Result<(), FieldError> {
        let places = [("project", &self.home.project), ("partition", &self.home.partition)];
        for (name, configured) in places {
            let actual = running[name].as_str().unwrap_or_default();
            if !actual.is_empty() && actual != configured {
                let cause = format!("is {configured:?}, but the cluster's firewall is in the {name} {actual:?}");
                return Err(FieldError::new(format!("{FIELD}.{name}ID"), cause));
            }
        }
        Ok(())
    }

    fn allowed_networks(&self) -> Result<Value> {
        let allowed = &self.offer.partition.network_isolation.allowed_networks;
        match self.access {
            // Without any, the nodes could not even pull an image.
            Access::Forbidden if allowed.egress.is_empty() => Err(Kind::Platform.because(format!(
                "networkAccessType is forbidden, but the partition {:?} has no networkIsolation.allowedNetworks.egress",
                self.home.partition
            ))),
            Access::Forbidden => Ok(json!(allowed)),
            _ => Ok(Value::Null),
        }
    }
}

impl WantedFirewall<'_> {
    /// The object to create. It describes the `running` firewall, if any, because FCM replaces a
    /// machine only when the deployment changes.
    pub fn deployment(&self, running: &Value) -> Value {
        let home = &self.site.home;
        let namespace = &self.site.worker.metadata.namespace;
        let bare = json!({
            "apiVersion": API_VERSION,
            "kind": "FirewallDeployment",
            "metadata": {"namespace": namespace, "name": DEPLOYMENT, "annotations": {RECONCILE_ANNOTATION: "true"}, "finalizers": [FINALIZER]},
            "spec": {"template": {"spec": {"partition": home.partition, "project": home.project}}},
        });
        let mut object = self.with_wanted_fields(bare);
        for field in ["size", "image", "networks"] {
            let is_wanted_image = field == "image" && is_same_image(text_at(&self.spec, "/image"), &running[field]);
            if !running[field].is_null() && !is_wanted_image {
                object["spec"]["template"]["spec"][field] = running[field].clone();
            }
        }
        patch::pruned(&object)
    }

    /// The patch for the live one, and the fields in it that replace the machine. `None` if nothing differs.
    pub fn update(&self, live: &Value) -> Option<(Value, Vec<Difference>)> {
        let mut merge = patch::between(live, &self.with_wanted_fields(live.clone()))?;
        patch::apply(&mut merge, &json!({"metadata": {"annotations": {RECONCILE_ANNOTATION: "true"}}}));
        Some((merge, causes_of_replacement(&live["spec"]["template"]["spec"], &self.spec)))
    }

    /// A Firewall for a machine that runs already. FCM finds the machine by the name.
    pub fn adopting(&self, machine: &Machine) -> Value {
        let mut spec = self.spec.clone();
        patch::apply(&mut spec, &machine.as_spec());
        // FCM's webhook would set the interval, but it does not select this object.
        spec["interval"] = json!("10s");
        let cannot_connect =
            version::parse(text_at(&spec, "/controllerVersion")).is_some_and(|version| version.major < 2);
        let metadata = json!({
            "namespace": self.site.worker.metadata.namespace,
            "name": machine.name(),
            "labels": {CLUSTER: self.site.owner.uid()},
            "annotations": {NO_CONNECTION_ANNOTATION: cannot_connect.then_some("true")},
        });
        patch::pruned(
            &json!({"apiVersion": API_VERSION, "kind": "Firewall", "metadata": metadata, "distance": 0, "spec": spec}),
        )
    }

    fn with_wanted_fields(&self, mut object: Value) -> Value {
        let cluster = json!({CLUSTER: self.site.owner.uid()});
        let spec = json!({
            "replicas": 1,
            "autoUpdate": {"machineImage": self.site.firewall.auto_update_machine_image},
            "selector": cluster,
            "template": {"metadata": {"labels": cluster}, "spec": self.spec},
        });
        let labels = json!({NAMESPACE_LABEL: self.site.worker.metadata.namespace});
        patch::apply(&mut object, &json!({"spec": {"selector": null}}));
        patch::apply(&mut object, &json!({"metadata": {"labels": labels}, "spec": spec}));
        object
    }
}

impl Machine {
    /// The fields of a Firewall's spec that were fixed when the machine was allocated.
    pub fn as_spec(&self) -> Value {
        json!({
            "size": self.size.id,
            "image": self.allocation.image.id,
            "partition": self.partition.id,
            "project": self.allocation.project,
            "sshPublicKeys": self.allocation.ssh_pub_keys,
        })
    }
}

/// Whether FCM replaces the machine when a firewall's spec changes in this way.
fn causes_of_replacement(before: &Value, after: &Value) -> Vec<Difference> {
    let causes = [
        Difference::between("firewall.size", text_at(before, "/size"), text_at(after, "/size")),
        Difference::between("firewall.image", text_at(before, "/image"), text_at(after, "/image")),
        Difference::between("firewall.networks", sorted_networks(before), sorted_networks(after)),
    ];
    causes.into_iter().flatten().collect()
}

fn sorted_networks(spec: &Value) -> String {
    let mut networks =
        Vec::from_iter(spec["networks"].as_array().into_iter().flatten().map(|network| text_at(network, "")));
    networks.sort();
    networks.join(", ")
}

/// Whether the CloudProfile offers the value is for admission to judge, since a Shoot may outlive the offer.
fn required<'a>(field: &str, value: &'a str) -> Result<&'a str, FieldError> {
    if value.is_empty() { Err(wrong(field, "is required".to_owned())) } else { Ok(value) }
}

/// A machine has the whole version of an image that was asked for without its patch level.
fn is_same_image(wanted: &str, current: &Value) -> bool {
    let rest = current.as_str().and_then(|current| current.strip_prefix(wanted));
    rest.is_some_and(|patch| patch.is_empty() || patch.starts_with('.'))
}

/// An IP or a name, with or without a port.
fn dns_server(text: &str) -> Option<(String, Option<u16>)> {
    if text.parse::<IpAddr>().is_ok() {
        return Some((text.to_owned(), None));
    }
    if let Ok(socket) = text.parse::<SocketAddr>() {
        return Some((socket.ip().to_string(), Some(socket.port())));
    }
    match text.split_once(':') {
        Some((name, port)) => Some((name.to_owned(), Some(port.parse().ok()?))),
        None => Some((text.to_owned(), None)),
    }
}

fn wrong(field: &str, cause: String) -> FieldError {
    FieldError::new(format!("{FIELD}.firewall.{field}"), cause)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_dns_server_of_either_family_keeps_its_whole_address(address: IpAddr, port: Option<u16>) {
            let text = port.map_or(address.to_string(), |port| SocketAddr::new(address, port).to_string());
            prop_assert_eq!(dns_server(&text), Some((address.to_string(), port)));
            prop_assert_eq!(dns_server("10.0.0.1:dns"), None);
        }
    }
}
