//! Raw HTTP to a cloud's services, at known addresses rather than through the catalog.

use std::time::Duration;

use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use trowel_sandbox::Service;

use super::text;

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// `Null` if it is empty, and a string if it is not JSON.
    pub body: Value,
    pub headers: HeaderMap,
}

#[derive(Clone)]
pub struct Api {
    client: reqwest::Client,
    bases: Vec<(Service, String)>,
    /// The administrator's `user`, `password` and `project`.
    pub admin: Value,
}

impl Api {
    pub fn simulated(origin: &str) -> Api {
        let bases = [
            (Service::Identity, "identity/v3"),
            (Service::Network, "network/v2.0"),
            (Service::Compute, "compute/v2.1"),
            (Service::LoadBalancer, "load-balancer/v2"),
            (Service::Share, "share/v2"),
        ];
        Api {
            client: client(),
            bases: bases.map(|(service, path)| (service, format!("{origin}/{path}"))).into(),
            admin: json!({"user": "admin", "password": "admin-password", "project": "admin"}),
        }
    }

    pub fn real(env: &Value, admin: &Value) -> Api {
        let endpoint = |name: &str| text(&env["endpoints"][name]);
        let bases = vec![
            (Service::Identity, text(&env["auth_url"])),
            (Service::Network, endpoint("network") + "v2.0"),
            (Service::Compute, endpoint("compute")),
            (Service::LoadBalancer, endpoint("load-balancer") + "v2.0"),
            (Service::Share, endpoint("sharev2").replace("/$(project_id)s", "")),
        ];
        Api { client: client(), bases, admin: admin.clone() }
    }

    pub async fn send(
        &self,
        service: Service,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> Reply {
        let base = self.bases.iter().find(|(known, _)| *known == service);
        let (_, base) = base.unwrap_or_else(|| panic!("this cloud has no {service:?} service"));
        let mut request = self.client.request(method.parse().unwrap(), format!("{base}/{path}"));
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        if !body.is_null() {
            request = request.json(body);
        }
        let response = request.send().await.unwrap_or_else(|error| panic!("{method} {path}: {error:?}"));
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let body = match response.text().await.unwrap() {
            body if body.is_empty() => Value::Null,
            body => serde_json::from_str(&body).unwrap_or(Value::String(body)),
        };
        Reply { status, body, headers }
    }
}

fn client() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .timeout(Duration::from_secs(120))
        .redirect(reqwest::redirect::Policy::none())
        // Everything here is plain HTTP, and loading the system's roots is slow.
        .tls_certs_only([])
        .build()
        .expect("the HTTP client builds")
}
