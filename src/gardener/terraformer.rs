//! The objects of Terraformer, which ran Terraform for an Infrastructure in older extensions.

pub const FINALIZER: &str = "gardener.cloud/terraformer";

/// The kinds and names of its state, variables and configuration.
pub fn objects(infrastructure: &str) -> [(&'static str, String); 3] {
    [("ConfigMap", "state"), ("Secret", "vars"), ("ConfigMap", "config")]
        .map(|(kind, suffix)| (kind, format!("{infrastructure}.infra.tf-{suffix}")))
}

pub fn pod_labels(infrastructure: &str) -> [(String, String); 2] {
    [("name", infrastructure), ("purpose", "infra")]
        .map(|(key, value)| (format!("terraformer.gardener.cloud/{key}"), value.to_owned()))
}
