//! A cloud to test against, simulated or real, with a plain HTTP client to arrange and inspect it.
//!
//! On the simulator this client uses the back door, so a test sees only the product's traffic.

mod api;
mod project;
mod workloads;

use std::{path::PathBuf, time::Duration};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};
use trowel_sandbox::{Options, Service, Simulator, Tls};
use uuid::Uuid;

use api::Api;
pub use api::Reply;
pub use project::{ApplicationCredential, Project, collection};

pub struct Cloud {
    pub auth_url: String,
    api: Api,
    simulator: Option<Simulator>,
}

impl Cloud {
    pub async fn simulated() -> Cloud {
        Cloud::simulated_with(|_| {}).await
    }

    pub async fn simulated_with(change: impl FnOnce(&mut Options)) -> Cloud {
        let mut options = Options { record: true, ..Options::default() };
        change(&mut options);
        let simulator = Simulator::start(options).await.expect("the simulator starts");
        let origin = simulator.open_back_door().await.expect("the back door opens");
        Cloud { auth_url: simulator.auth_url(), api: Api::simulated(&origin), simulator: Some(simulator) }
    }

    /// Also returns the CA's certificate.
    pub async fn with_private_ca() -> (Cloud, String) {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "test CA");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate =
            CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        let tls = Tls { certificate_pem: certificate.pem(), key_pem: key.serialize_pem() };
        (Cloud::simulated_with(|options| options.tls = Some(tls)).await, authority.pem())
    }

    /// The OpenStack described in the folder `$TROWEL_TEST_OPENSTACK`. Tests share it.
    pub async fn real() -> Cloud {
        let folder = std::env::var_os("TROWEL_TEST_OPENSTACK")
            .map(PathBuf::from)
            .expect("TROWEL_TEST_OPENSTACK must name the folder of a running OpenStack: run scripts/test");
        let read = |name: &str| -> Value {
            let path = folder.join(name);
            let json = std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
            serde_json::from_slice(&json).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
        };
        let env = read("env.json");
        let api = Api::real(&env, &read("admin.json"));
        Cloud { auth_url: text(&env["auth_url"]), api, simulator: None }
    }

    pub fn simulator(&self) -> &Simulator {
        self.try_simulator().expect("this test needs the simulator, not a real cloud")
    }

    pub fn try_simulator(&self) -> Option<&Simulator> {
        self.simulator.as_ref()
    }

    /// Has the simulator take this long to create and to delete a load balancer. The real cloud takes its own time.
    pub fn slow_load_balancers(&self, pending: Duration) {
        if let Some(simulator) = self.try_simulator() {
            simulator.configure(|options| {
                options.load_balancer_creation = pending;
                options.load_balancer_deletion = pending;
            });
        }
    }

    /// A fresh project with a fresh member, so that tests can share a cloud.
    pub async fn project(&self) -> Project {
        let admin = self.admin().await;
        let name = random_name("project");
        let created = admin.ok(Service::Identity, "POST", "projects", json!({"project": {"name": name}})).await;
        admin.add_member(&text(&created["project"]["id"]), &name).await
    }

    pub async fn admin(&self) -> Project {
        Project::admin(&self.api).await
    }

    /// A request with no headers but the given ones: no token, unless it is among them.
    pub async fn send(
        &self,
        service: Service,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Value,
    ) -> Reply {
        self.api.send(service, method, path, headers, &body).await
    }
}

pub fn random_name(prefix: &str) -> String {
    format!("{prefix}-{}", Uuid::new_v4().simple())
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("expected a string, found {value}")).into()
}

/// Defines `mod $name { simulated; real }` from each `async fn $name(cloud: Cloud)`.
macro_rules! on_both_clouds {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[tokio::test]
            async fn simulated() {
                super::$name($crate::support::cloud::Cloud::simulated().await).await;
            }

            #[tokio::test]
            #[ignore = "needs OpenStack: run scripts/test"]
            async fn real() {
                super::$name($crate::support::cloud::Cloud::real().await).await;
            }
        }
    )*};
}
pub(crate) use on_both_clouds;
