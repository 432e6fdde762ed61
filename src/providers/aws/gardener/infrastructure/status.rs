//! The Infrastructure's status. The Go extension's other controllers read it strictly, so it has no field of Trowel's.

use serde_json::{Value, json};
use trowel_cloud::Pass;

use super::{config::Config, keys, users_subnets::InUse};
use crate::{client::NatGateway, gardener::API_VERSION};

/// What a reconcile has found or made. A text is empty if the cluster has no such thing.
pub struct Built {
    pub vpc: String,
    pub ipv6_block: Option<String>,
    pub service_range: Option<String>,
    pub subnets: Vec<InUse>,
    pub gateways: Vec<NatGateway>,
    pub group: String,
    pub file_system: String,
    pub profile: String,
    /// Its ARN.
    pub role: String,
    pub key_pair: String,
}

impl Built {
    /// The fields of the status. It also completes the state. `stored` is the status as it is now.
    pub fn finish(&self, config: &Config, pass: &Pass<'_>, stored: &Value) -> Value {
        let addresses =
            self.gateways.iter().flat_map(|gateway| gateway.public_ips().next()).map(|ip| json!(format!("{ip}/32")));
        let mut egress = in_stored_order(addresses.collect(), &stored["egressCIDRs"]);
        let joined = Vec::from_iter(egress.iter().filter_map(Value::as_str)).join(",");
        pass.remember_or_forget(keys::EGRESS_RANGES, Some(joined.as_str()).filter(|joined| !joined.is_empty()));
        for key in pass.recall_all().keys().filter(|key| key.starts_with(keys::CREATED)) {
            pass.forget(key);
        }

        let block = self.ipv6_block.as_ref().filter(|_| self.service_range.is_some());
        egress.extend(block.map(|block| json!(block)));
        let ranges = |first: Option<&String>, stated: &Option<String>| {
            let mut all = Vec::from_iter(first.into_iter().chain(stated).cloned());
            // gardenlet copies an IPv6-only Shoot's ranges from this status into its spec.
            all.dedup();
            (!all.is_empty()).then_some(all)
        };
        let networking = json!({
            "nodes": ranges(block, &config.networking.nodes),
            "pods": ranges(block, &config.networking.pods),
            "services": ranges(self.service_range.as_ref(), &config.networking.services),
        });
        json!({
            "providerStatus": self.provider_status(&stored["providerStatus"]),
            "egressCIDRs": (!egress.is_empty()).then_some(egress),
            "networking": trowel_api::patch::pruned(&networking),
        })
    }

    fn provider_status(&self, stored: &Value) -> Value {
        let subnets = self.subnets.iter();
        let subnets = subnets.map(|(purpose, subnet)| json!({"purpose": purpose.in_status(), "id": subnet.id, "zone": subnet.availability_zone}));
        let mut status = json!({
            "apiVersion": API_VERSION,
            "kind": "InfrastructureStatus",
            "ec2": {"keyName": self.key_pair},
            "iam": {
                "instanceProfiles": [{"purpose": "nodes", "name": self.profile}],
                "roles": [{"purpose": "nodes", "arn": self.role}],
            },
            "vpc": {
                "id": self.vpc,
                "subnets": in_stored_order(subnets.collect(), &stored["vpc"]["subnets"]),
                "securityGroups": [{"purpose": "nodes", "id": self.group}],
            },
        });
        // A Go extension that did not write this field is too old to know it, and would fail on it.
        if !stored.is_object() || stored.get("elasticFileSystem").is_some() || !self.file_system.is_empty() {
            status["elasticFileSystem"] = json!({"ID": self.file_system});
        }
        status
    }
}

/// The Go extension's order is random. Keeping it spares a takeover a change that means nothing.
fn in_stored_order(mut items: Vec<Value>, stored: &Value) -> Vec<Value> {
    items.sort_by_key(|item| {
        stored.as_array().and_then(|all| all.iter().position(|known| known == item)).unwrap_or(usize::MAX)
    });
    items
}
