//! The form in which the status is written. The Go extension's other controllers go on reading it, and refuse a
//! field that they do not know. Newer releases read the older forms, so in doubt the older form is the safe one.

use serde_json::{Value, json};
use trowel_api::json::text_at;
use trowel_cloud::State;
use trowel_gardener::{Cluster, Extension, Version};

use crate::gardener::{
    API_VERSION, GoExtension,
    infrastructure::keys::{NETWORK, STATUS_FORM},
};

/// The last releases before `networks.subnets[].cidr`, before `externalFixedIP`, and before `InfrastructureState`.
const WITHOUT_CIDR: u32 = 54;
const WITHOUT_ADDRESSES: u32 = 44;
const WITH_FLOW_STATE: u32 = 40;

/// For each of those releases, the Gardener version that the next release was built for.
const SUCCESSORS_GARDENER: [(u32, Version); 3] =
    [(WITH_FLOW_STATE, Version(1, 97)), (WITHOUT_ADDRESSES, Version(1, 110)), (WITHOUT_CIDR, Version(1, 142))];

/// Fields of `networks` that no release before v1.55 accepts.
const NEWER_FIELDS: [&str; 5] = ["subnetPool", "ipv6", "subnetId", "securityGroupId", "shareNetworkId"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Form {
    /// The release that must be able to read `providerStatus`.
    pub(super) reader: GoExtension,
    is_flow_state: bool,
    /// An older release that nobody has named, and that the state therefore records.
    inferred: Option<u32>,
}

impl Form {
    /// Chooses the form of the release that the settings name, or else the form that the Infrastructure has.
    pub fn choose(named: GoExtension, infrastructure: &Extension, cluster: Cluster<'_>) -> Self {
        if named.is_named() {
            return Self { reader: named, is_flow_state: !named.is_at_least(WITH_FLOW_STATE + 1), inferred: None };
        }
        let Some(minor) = older_release(infrastructure, cluster) else { return Self::default() };
        let status = &infrastructure.status;
        let is_run_by_terraformer = is_terraformers(&status.state) && !status.provider_status.is_null();
        let is_flow_state = match text_at(&status.state, "/kind") {
            // Every release that has written such a status reads a FlowState, and some read no other.
            "" if is_run_by_terraformer => minor <= WITHOUT_ADDRESSES,
            "" => minor <= WITH_FLOW_STATE,
            kind => kind == "FlowState",
        };
        Self { reader: GoExtension::release(minor), is_flow_state, inferred: Some(minor) }
    }

    /// The value of `status.state`.
    pub fn state(self, state: &State) -> Value {
        let kind = if self.is_flow_state { "FlowState" } else { "InfrastructureState" };
        let mut data = state.clone();
        data.remove(STATUS_FORM);
        if let Some(release) = self.record(state) {
            data.insert(STATUS_FORM.to_owned(), release);
        }
        json!({"apiVersion": API_VERSION, "kind": kind, "data": data})
    }

    pub fn is_older(self) -> bool {
        !self.reader.is_at_least(WITHOUT_CIDR + 1)
    }

    /// Whether the state has yet to record the form, which a migration would then lose.
    pub fn is_missing_from(self, state: &State) -> bool {
        self.record(state).is_some() && !state.contains_key(STATUS_FORM)
    }

    /// The value to store under [`STATUS_FORM`]. There is none without a network, so that a deletion leaves the state
    /// empty. A FlowState needs none, since its kind tells the release.
    fn record(self, state: &State) -> Option<String> {
        if self.is_flow_state || !state.contains_key(NETWORK) {
            return None;
        }
        self.inferred.map(|minor| format!("v1.{minor}"))
    }
}

/// The minor version of the release before v1.55 that seems to run, or `None` if a newer one does.
fn older_release(infrastructure: &Extension, cluster: Cluster<'_>) -> Option<u32> {
    let networks = &infrastructure.spec.provider_config["networks"];
    if NEWER_FIELDS.iter().any(|field| !networks[field].is_null()) {
        return None;
    }
    let status = &infrastructure.status;
    let written = &status.provider_status["networks"];
    let subnet = &written["subnets"][0];
    if subnet.is_object() {
        if subnet["cidr"].is_string() {
            return None;
        }
        let has_addresses = written["router"].get("externalFixedIP").is_some();
        return Some(if has_addresses { WITHOUT_CIDR } else { WITHOUT_ADDRESSES });
    }

    // The cluster is new, or is being restored.
    if let Some(Ok(Version(_, minor))) = status.state["data"][STATUS_FORM].as_str().map(str::parse) {
        return Some(minor);
    }
    if status.state["kind"] == "FlowState" {
        return Some(WITH_FLOW_STATE);
    }
    let gardener = cluster.gardener_version();
    let by_gardener = SUCCESSORS_GARDENER.iter().find(|(_, needed)| gardener.is_some_and(|own| own < *needed));
    // Releases after v1.50 refuse this field.
    let by_profile = cluster.profile_config().get("useOctavia").map(|_| WITHOUT_CIDR);
    let by_state = is_terraformers(&status.state).then_some(WITHOUT_ADDRESSES);
    [by_gardener.map(|(minor, _)| *minor), by_profile, by_state].into_iter().flatten().min()
}

fn is_terraformers(state: &Value) -> bool {
    state["encoding"].is_string()
}
