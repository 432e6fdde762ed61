//! The rules of Kubermatic's admission webhooks, which do not run in these tests.

use serde_json::{Value, json};
use trowel_api::finalizers;

/// What the mutating webhook does to the fields that Trowel reads. The API of 2020 had none.
pub fn default(cluster: &mut Value, key: &str) {
    let pods = cluster["spec"]["clusterNetwork"]["pods"]["cidrBlocks"].as_array().map_or(0, Vec::len);
    let everybody = if pods > 1 { json!(["0.0.0.0/0", "::/0"]) } else { json!(["0.0.0.0/0"]) };
    if cluster["apiVersion"] == "kubermatic.k8c.io/v1"
        && let Some(Value::Object(section)) = cluster.pointer_mut(&format!("/spec/cloud/{key}"))
    {
        section.entry("nodePortsAllowedIPRanges").or_insert(json!({"cidrBlocks": everybody}));
    }
}

/// The validating webhook checks our patches too.
pub fn assert_admits(before: &Value, after: &Value) {
    let fixed = [
        ("aws", "vpcID routeTableID securityGroupID instanceProfileName roleARN"),
        ("azure", "resourceGroup vnetResourceGroup vnet subnet routeTable securityGroup availabilitySet"),
        ("openstack", "network subnetID securityGroups"),
    ];
    for (key, fields) in fixed {
        for field in fields.split(' ') {
            let [old, new] =
                [before, after].map(|cluster| cluster["spec"]["cloud"][key][field].as_str().unwrap_or_default());
            let becomes_its_arn = field == "roleARN" && new.starts_with("arn:") && new.ends_with(&format!("/{old}"));
            assert!(old.is_empty() || old == new || becomes_its_arn, "{field} changed from {old:?} to {new:?}");
        }
    }
    let added = finalizers(after).into_iter().any(|name| !finalizers(before).contains(&name));
    assert!(!added || !trowel_api::is_deleting(before), "Kubernetes refuses a new finalizer during a deletion");
}
