//! The `Cluster`: gardenlet's snapshot of a Shoot and its CloudProfile.

mod shape;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use trowel_api::{
    json::{FieldError, or_default},
    pause,
};

use crate::{Version, maintenance};

/// It counts only on the Cluster itself, which is in the seed. The Shoot's own annotations are its owner's to write.
pub const PAUSE_ANNOTATION: &str = "trowel/paused";

/// A view of a Cluster object. Most of one is never read, so nothing is decoded up front.
#[derive(Clone, Copy)]
pub struct Cluster<'a>(pub &'a Value);

/// The Shoot's `spec.networking`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Networking {
    pub nodes: Option<String>,
    pub pods: Option<String>,
    pub services: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub ip_families: Vec<String>,
    provider_config: Value,
}

impl<'a> Cluster<'a> {
    pub fn networking(self) -> &'a Value {
        &self.shoot()["spec"]["networking"]
    }

    /// The Shoot's `spec.provider`.
    pub fn provider(self) -> &'a Value {
        &self.shoot()["spec"]["provider"]
    }

    /// gardenlet copies it from the Infrastructure's status, unless the user has set it.
    pub fn node_range(self) -> Option<&'a str> {
        non_empty_text(&self.networking()["nodes"])
    }

    pub fn shoot_name(self) -> Option<&'a str> {
        non_empty_text(&self.shoot()["metadata"]["name"])
    }

    /// An annotation of the Shoot.
    pub fn annotation(self, key: &str) -> Option<&'a str> {
        self.shoot()["metadata"]["annotations"][key].as_str()
    }

    /// Why the operator has paused the Shoot, if so.
    pub fn pause(self) -> Option<String> {
        pause::reason(&self.0["metadata"]["annotations"][PAUSE_ANNOTATION])
    }

    pub fn is_in_maintenance(self, now: Timestamp) -> bool {
        let time = |end: &str| self.shoot()["spec"]["maintenance"]["timeWindow"][end].as_str().unwrap_or_default();
        maintenance::is_open(time("begin"), time("end"), now)
    }

    /// The range in the Shoot's spec, followed by the others in its status.
    pub fn pod_ranges(self) -> Vec<String> {
        let stated = self.networking()["pods"].as_str();
        let found = self.shoot()["status"]["networking"]["pods"].as_array().into_iter().flatten();
        let others = found.filter_map(Value::as_str).filter(|range| Some(*range) != stated);
        stated.into_iter().chain(others).map(str::to_owned).collect()
    }

    /// The CloudProfile's `providerConfig`.
    pub fn profile_config(self) -> &'a Value {
        &self.profile()["providerConfig"]
    }

    /// The CloudProfile's `spec`.
    pub fn profile(self) -> &'a Value {
        &self.0["spec"]["cloudProfile"]["spec"]
    }

    /// The namespace's name, unless the Shoot hosts itself.
    pub fn technical_id(self) -> Option<&'a str> {
        non_empty_text(&self.shoot()["status"]["technicalID"])
    }

    pub fn shoot_uid(self) -> Option<&'a str> {
        non_empty_text(&self.shoot()["metadata"]["uid"]).or(non_empty_text(&self.shoot()["status"]["uid"]))
    }

    pub fn kubernetes_version(self) -> Option<Version> {
        self.shoot()["spec"]["kubernetes"]["version"].as_str()?.parse().ok()
    }

    /// The version of the seed's gardenlet, or else of the last gardenlet that worked on the Shoot.
    pub fn gardener_version(self) -> Option<Version> {
        let version = |object: &Value| object["status"]["gardener"]["version"].as_str()?.parse().ok();
        version(&self.0["spec"]["seed"]).or(version(self.shoot()))
    }

    pub fn hibernation_enabled(self) -> bool {
        self.shoot()["spec"]["hibernation"]["enabled"] == true
    }

    /// Whether the Shoot is hibernated already, and is meant to stay so.
    pub fn is_hibernated(self) -> bool {
        self.hibernation_enabled() && self.shoot()["status"]["hibernated"] == true
    }

    /// gardenlet keeps this constraint on a Shoot until it has gone to or from dual stack.
    pub fn is_changing_ip_families(self) -> bool {
        let mut constraints = self.shoot()["status"]["constraints"].as_array().into_iter().flatten();
        constraints.any(|constraint| constraint["type"] == "DualStackNodesMigrationReady")
    }

    /// Extensions leave a failed Shoot alone until its owner retries it.
    pub fn shoot_failed(self) -> bool {
        self.shoot()["status"]["lastOperation"]["state"] == "Failed"
    }

    /// Whether the Shoot has been through its creation, and so should have all of its resources.
    pub fn is_past_creation(self) -> bool {
        self.shoot()["status"]["lastOperation"]["type"].as_str().is_some_and(|operation| operation != "Create")
    }

    pub fn force_deletion(self) -> bool {
        let annotation = self.annotation("confirmation.gardener.cloud/force-deletion");
        // What Go's strconv.ParseBool takes for true.
        matches!(annotation, Some("1" | "t" | "T" | "true" | "True" | "TRUE"))
    }

    pub fn shoot(self) -> &'a Value {
        &self.0["spec"]["shoot"]
    }
}

fn non_empty_text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

impl Networking {
    /// The Shoot's owner writes the `providerConfig`, and Gardener does not check it.
    pub fn has_overlay(&self) -> Result<bool, FieldError> {
        let wrong = |field, cause| Err(FieldError::new(format!("Shoot spec.networking.providerConfig{field}"), cause));
        let is_object = |value: &Value| value.is_object() || value.is_null();
        let overlay = &self.provider_config["overlay"];
        if !is_object(&self.provider_config) {
            return wrong("", "must be an object");
        }
        if !is_object(overlay) {
            return wrong(".overlay", "must be an object such as {enabled: false}");
        }
        match &overlay["enabled"] {
            Value::Null => Ok(true),
            Value::Bool(enabled) => Ok(*enabled),
            _ => wrong(".overlay.enabled", "must be true or false"),
        }
    }

    /// Gardener always states the families, so their absence says nothing.
    pub fn is_ipv4_only(&self) -> bool {
        self.ip_families == ["IPv4"]
    }

    pub fn is_dual_stack(&self) -> bool {
        ["IPv4", "IPv6"].iter().all(|family| self.ip_families.iter().any(|listed| listed == family))
    }
}
