//! Reads `status.state` in all five formats that the Go extension has written.

use serde_json::Value;
use trowel_actuator::infrastructure::{
    Terraformer,
    stored::{TerraformFile, entries, terraformers_file, unknown},
};
use trowel_api::json::text_at;
use trowel_cloud::{Result, State};
use trowel_gardener::Extension;

use super::{
    keys::{FROM_TERRAFORM, NETWORK, PROJECT, RESOURCES_EXIST, ROUTER, SECURITY_GROUP, SUBNET},
    terraform,
};
use crate::gardener::API_VERSION;

#[derive(Debug, Default, PartialEq)]
pub struct Opened {
    pub state: State,
    /// Whether it holds something of Terraformer's that `status.state` does not yet have in our format.
    pub converted: bool,
    pub warnings: Vec<String>,
}

/// Fails only for a format that we do not know, which must then be left as it is.
pub fn open(infrastructure: &Extension, terraformer: Terraformer<'_>) -> Result<Opened> {
    let stored = &infrastructure.status.state;
    let mut opened = Opened::default();
    let mut files = vec![terraformer.state_file.as_bytes().to_vec()];
    let from_terraform = match (text_at(stored, "/kind"), &stored["data"]) {
        _ if stored.is_null() || stored.as_object().is_some_and(|fields| fields.is_empty()) => terraformer.was_here,
        (kind @ ("InfrastructureState" | "FlowState"), _) if stored["apiVersion"] == API_VERSION => {
            opened.state = entries(stored)?;
            // A conversion from Terraformer starts empty or with the marker, and learns the router later.
            let began = opened.state.contains_key(RESOURCES_EXIST) || (kind == "FlowState" && opened.state.is_empty());
            (began || terraformer.was_here) && !opened.state.contains_key(ROUTER) && !is_ours(&opened.state)
        }
        ("", Value::String(_) | Value::Null) if stored["encoding"].is_string() => {
            files.push(terraformers_file(stored)?);
            true
        }
        ("", _) if stored["Data"].is_object() || stored["data"].is_object() => {
            opened.state = entries(stored)?;
            true
        }
        (kind, _) => {
            return Err(unknown(format!(
                "has the kind {kind:?} and the apiVersion {:?}",
                text_at(stored, "/apiVersion")
            )));
        }
    };
    if from_terraform {
        opened.import(&files)?;
    }
    opened.fall_back_on(&infrastructure.status.provider_status);
    Ok(opened)
}

/// The project that an Infrastructure's resources are in, if a pass of Trowel's has seen them.
pub fn project_of(infrastructure: &Value) -> Option<String> {
    entries(&infrastructure["status"]["state"]).ok()?.remove(PROJECT)
}

/// Whether Trowel has stored the state, and did not convert it from Terraformer's.
pub fn owes_nothing_to_terraform(infrastructure: &Extension) -> bool {
    entries(&infrastructure.status.state)
        .is_ok_and(|state| state.contains_key(PROJECT) && !state.contains_key(FROM_TERRAFORM))
}

impl Opened {
    /// Adds the IDs from Terraform state files. A key that is known already, as from an earlier file, keeps its value.
    fn import(&mut self, files: &[Vec<u8>]) -> Result<()> {
        for file in TerraformFile::read_all(files, &mut self.warnings)? {
            for (key, id) in terraform::ids(&file) {
                self.state.entry(key).or_insert(id);
            }
        }
        self.state.extend([RESOURCES_EXIST, FROM_TERRAFORM].map(|key| (key.to_owned(), "true".to_owned())));
        self.converted = true;
        Ok(())
    }

    /// If the state is lost, the last status may still tell our resources from their duplicates.
    fn fall_back_on(&mut self, provider_status: &Value) {
        let places = [
            (ROUTER, "/networks/router/id"),
            (NETWORK, "/networks/id"),
            (SUBNET, "/networks/subnets/0/id"),
            (SECURITY_GROUP, "/securityGroups/0/id"),
        ];
        if places.iter().all(|(key, _)| !self.state.contains_key(*key)) {
            for (key, pointer) in places {
                let id = text_at(provider_status, pointer);
                if !id.is_empty() {
                    self.state.insert(key.to_owned(), id.to_owned());
                }
            }
        }
    }
}

/// Whether Trowel has converted this state already. Terraformer's IDs may be stale by then.
fn is_ours(state: &State) -> bool {
    state.contains_key(FROM_TERRAFORM)
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use proptest::prelude::*;
    use serde::Deserialize;
    use serde_json::json;

    use trowel_cloud::Kind;

    use super::*;
    use crate::gardener::infrastructure::Form;

    fn opened(status: Value, state_file: Option<&str>) -> Result<Opened> {
        let object = json!({
            "metadata": {"name": "a", "namespace": "b"}, "spec": {"type": "t", "region": "r", "secretRef": {}}, "status": status,
        });
        let terraformer = Terraformer { was_here: state_file.is_some(), state_file: state_file.unwrap_or_default() };
        open(&Extension::deserialize(object).unwrap(), terraformer)
    }

    fn state(stored: Value, state_file: Option<&str>) -> Value {
        json!(opened(json!({"state": stored}), state_file).unwrap().state)
    }

    fn flow(kind: &str, data: Value) -> Value {
        json!({"apiVersion": API_VERSION, "kind": kind, "data": data})
    }

    fn file(outputs: Value) -> String {
        json!({"version": 4, "outputs": outputs}).to_string()
    }

    fn converted(mut ids: Value) -> Value {
        trowel_api::patch::apply(&mut ids, &json!({RESOURCES_EXIST: "true", FROM_TERRAFORM: "true"}));
        ids
    }

    #[test]
    fn both_flow_kinds_open_with_unknown_keys_and_without_deleted_ones() {
        for kind in ["FlowState", "InfrastructureState"] {
            let stored = flow(kind, json!({"Router": "r", "Future": "x", "Subnet": "", "Network": "<deleted>"}));
            assert_eq!(state(stored, None), json!({"Router": "r", "Future": "x"}));
        }
    }

    #[test]
    fn terraformers_config_map_is_fresher_than_its_status() {
        let old = file(json!({"router_id": {"value": "old"}, "network_id": {"value": "n"}}));
        let stored = json!({"encoding": "base64", "data": BASE64_STANDARD.encode(old)});
        let fresh = file(json!({"router_id": {"value": "new"}}));
        assert_eq!(state(stored, Some(&fresh)), converted(json!({"Router": "new", "Network": "n"})));
        assert_eq!(state(Value::Null, Some(&fresh)), converted(json!({"Router": "new"})));
    }

    #[test]
    fn a_conversion_that_the_go_extension_only_began_is_still_terraforms() {
        let marker = json!({RESOURCES_EXIST: "true"});
        for stored in [json!({"Data": marker}), flow("InfrastructureState", marker), flow("FlowState", json!({}))] {
            assert_eq!(state(stored, None), converted(json!({})));
        }
        let finished = flow("InfrastructureState", json!({"Router": "r"}));
        assert_eq!(state(finished, Some(&file(json!({"network_id": {"value": "stale"}})))), json!({"Router": "r"}));
    }

    #[test]
    fn a_damaged_terraform_state_falls_back_to_names() {
        for stored in [json!({"encoding": "base64", "data": "!!"}), json!({"encoding": "none", "data": "{\"vers"})] {
            let opened = opened(json!({"state": stored}), None).unwrap();
            assert_eq!((json!(opened.state), opened.warnings.len()), (converted(json!({})), 1));
        }
    }

    #[test]
    fn a_lost_state_takes_its_ids_from_the_provider_status() {
        let opened = opened(json!({"providerStatus": {"networks": {"id": "n", "router": {"id": ""}}}}), None).unwrap();
        assert_eq!(json!(opened.state), json!({"Network": "n"}));
    }

    #[test]
    fn unknown_kinds_versions_and_encodings_are_refused() {
        let unknown = [
            flow("NewState", json!({})),
            json!({"apiVersion": "openstack.provider.extensions.gardener.cloud/v2", "kind": "FlowState", "data": {}}),
            flow("InfrastructureState", json!({"Router": {"id": "r"}})),
            json!({"encoding": "gzip", "data": "AAAA"}),
            json!({"encoding": "none", "data": r#"{"version": 5}"#}),
            json!({"firewalls": []}),
            json!("text"),
        ];
        for stored in unknown {
            assert_eq!(opened(json!({"state": stored}), None).unwrap_err().kind, Kind::Platform, "{stored}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_we_store_opens_whole(mut stored in prop::collection::btree_map("\\PC{1,6}", "[ -;=-~]{1,6}", 0..6)) {
            stored.insert(ROUTER.to_owned(), "r".to_owned());
            prop_assert_eq!(state(Form::default().state(&stored), Some("damaged")), json!(stored));
        }

        #[test]
        fn any_terraformer_text_opens_or_names_a_version(text in r#"[{}\[\]":,45a ]{0,12}|\{"version":[0-9]\}"#) {
            match opened(json!({"state": {"encoding": "none", "data": text}}), None) {
                Ok(opened) => prop_assert_eq!(json!(opened.state), converted(json!({}))),
                Err(error) => prop_assert!(error.message.contains("of version")),
            }
        }
    }
}
