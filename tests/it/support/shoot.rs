//! The objects that gardenlet makes for one cluster.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use trowel_api::{
    json::to_struct,
    patch,
    v1::{InfrastructureRequest, Observed, Secret},
};

use super::cloud::{Project, random_name};

pub const PROVIDER: &str = "openstack.provider.extensions.gardener.cloud/v1alpha1";
pub const EXTENSIONS: &str = "extensions.gardener.cloud/v1alpha1";

#[derive(Clone)]
pub struct Shoot {
    /// Its namespace, and so the name of its cloud resources.
    pub name: String,
    pub infrastructure: Value,
    pub cluster: Value,
    pub secret: Value,
    /// Whatever else is in the namespace.
    pub others: Vec<Value>,
}

/// A well-formed key; each `seed` gives another.
pub fn ssh_key(seed: u8) -> String {
    let blob = [&[0, 0, 0, 11], &b"ssh-ed25519"[..], &[0, 0, 0, 32], &[seed; 32]].concat();
    format!("ssh-ed25519 {}\n", BASE64_STANDARD.encode(blob))
}

impl Shoot {
    pub fn new(auth_url: &str, project: &Project) -> Self {
        let name = random_name("shoot--test-")[..24].to_owned();
        let config = json!({
            "apiVersion": PROVIDER, "kind": "InfrastructureConfig",
            "floatingPoolName": "public", "networks": {"workers": "10.250.0.0/19"},
        });
        let profile = json!({"keystoneURL": auth_url, "dnsServers": ["192.0.2.53", "192.0.2.54"]});
        let networking = json!({"nodes": "10.250.0.0/19", "pods": "100.96.0.0/11", "services": "100.64.0.0/13"});
        let mut shoot = Self {
            infrastructure: json!({
                "apiVersion": EXTENSIONS, "kind": "Infrastructure", "metadata": {"namespace": name, "name": "test"},
                "spec": {
                    "type": "openstack", "region": "RegionOne", "providerConfig": config,
                    "secretRef": {"namespace": name, "name": "cloudprovider"},
                },
            }),
            cluster: json!({
                "apiVersion": EXTENSIONS, "kind": "Cluster", "metadata": {"name": name},
                "spec": {"cloudProfile": {"spec": {"providerConfig": profile}}, "shoot": {"spec": {"networking": networking}}},
            }),
            secret: json!({
                "apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": name, "name": "cloudprovider"},
                "stringData": {"domainName": "Default"},
            }),
            others: Vec::new(),
            name,
        };
        shoot.use_password_of(project).ssh_key(&ssh_key(1));
        shoot
    }

    /// Applies a merge patch to the InfrastructureConfig.
    pub fn config(&mut self, change: Value) -> &mut Self {
        patch::apply(&mut self.infrastructure["spec"]["providerConfig"], &change);
        self
    }

    /// Applies a merge patch to the CloudProfile's `providerConfig`.
    pub fn profile(&mut self, change: Value) -> &mut Self {
        patch::apply(&mut self.cluster["spec"]["cloudProfile"]["spec"]["providerConfig"], &change);
        self
    }

    /// Applies a merge patch to the Secret's values.
    pub fn credentials(&mut self, change: Value) -> &mut Self {
        patch::apply(&mut self.secret["stringData"], &change);
        self
    }

    pub fn use_password_of(&mut self, project: &Project) -> &mut Self {
        self.credentials(json!({"tenantName": project.name, "username": project.user, "password": project.password}))
    }

    pub fn ssh_key(&mut self, key: &str) -> &mut Self {
        self.infrastructure["spec"]["sshPublicKey"] = json!(BASE64_STANDARD.encode(key));
        self
    }

    pub fn ip_families(&mut self, families: &[&str]) -> &mut Self {
        self.cluster["spec"]["shoot"]["spec"]["networking"]["ipFamilies"] = json!(families);
        self
    }

    pub fn dual_stack(&mut self) -> &mut Self {
        let ipv6 =
            json!({"nodeCIDR": "2001:db8:1::/64", "podCIDR": "2001:db8:2::/64", "serviceCIDR": "2001:db8:3::/64"});
        self.ip_families(&["IPv4", "IPv6"]).config(json!({"networks": {"ipv6": ipv6}}))
    }

    pub fn status(&self) -> &Value {
        &self.infrastructure["status"]
    }

    pub fn set_status(&mut self, status: Value) {
        self.infrastructure["status"] = status;
    }

    /// A value of the stored state.
    #[track_caller]
    pub fn stored(&self, key: &str) -> String {
        super::cloud::text(&self.status()["state"]["data"][key])
    }

    /// The request as somebody would write it by hand, with all objects included.
    pub fn request(&self) -> InfrastructureRequest {
        let (secrets, objects): (Vec<_>, Vec<_>) =
            self.others.iter().chain([&self.secret]).filter(|o| !o.is_null()).partition(|o| o["kind"] == "Secret");
        InfrastructureRequest {
            infrastructure: Some(to_struct(&self.infrastructure)),
            cluster: Some(to_struct(&self.cluster)),
            observed: Some(Observed {
                objects: objects.into_iter().map(to_struct).collect(),
                secrets: secrets.into_iter().map(|secret| Secret::from_object(secret).unwrap()).collect(),
                fetched: Vec::new(),
                complete: true,
            }),
            ..InfrastructureRequest::default()
        }
    }

    /// The three objects that Terraformer leaves, with this state file.
    pub fn terraformer_objects(&self, state_file: &str) -> Vec<Value> {
        let object = |kind: &str, suffix: &str, data: Value| {
            let name = format!("test.infra.tf-{suffix}");
            let metadata = json!({"namespace": self.name, "name": name, "finalizers": ["gardener.cloud/terraformer"]});
            json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": data})
        };
        vec![
            object("ConfigMap", "state", json!({"terraform.tfstate": state_file})),
            object("Secret", "vars", json!({"terraform.tfvars": ""})),
            object("ConfigMap", "config", json!({"main.tf": ""})),
        ]
    }

    pub fn pod(&self, name: &str, purpose: &str) -> Value {
        let labels = json!({"terraformer.gardener.cloud/name": "test", "terraformer.gardener.cloud/purpose": purpose});
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": self.name, "name": name, "labels": labels},
            "spec": {"containers": [{"name": "terraform", "image": "terraformer"}]},
        })
    }
}
