//! What a cluster's workloads leave in a project: Octavia's load balancers, and Manila's shares.

use serde_json::{Value, json};
use trowel_sandbox::Service::{self, LoadBalancer, Share};

use super::{Project, text};
use crate::support::{eventually, merged};

impl Project {
    /// Starts to create a load balancer with a listener and a pool, as Kubernetes does, and returns its ID.
    /// On the real cloud, one with the description `slow` takes some seconds to come and to go.
    pub async fn begin_load_balancer(&self, subnet_id: &str, fields: Value) -> String {
        let pool = json!({"name": "nodes", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"});
        let listener = json!({"protocol": "TCP", "protocol_port": 443, "default_pool": pool});
        let balancer = merged(json!({"vip_subnet_id": subnet_id, "listeners": [listener]}), fields);
        let created = self.ok(LoadBalancer, "POST", "lbaas/loadbalancers", json!({"loadbalancer": balancer})).await;
        assert_eq!(created["loadbalancer"]["provisioning_status"], "PENDING_CREATE");
        text(&created["loadbalancer"]["id"])
    }

    /// The same, but it waits until the load balancer is active.
    pub async fn load_balancer(&self, subnet_id: &str, fields: Value) -> String {
        let id = self.begin_load_balancer(subnet_id, fields).await;
        self.until_load_balancer(&id, "ACTIVE").await;
        id
    }

    /// `status` may also be `gone`.
    pub async fn until_load_balancer(&self, id: &str, status: &str) {
        let path = format!("lbaas/loadbalancers/{id}");
        self.until(LoadBalancer, &path, "/loadbalancer/provisioning_status", status).await;
    }

    pub async fn share_network(&self, name: &str, network_id: &str, subnet_id: &str) -> Value {
        let fields = json!({"name": name, "neutron_net_id": network_id, "neutron_subnet_id": subnet_id});
        self.ok(Share, "POST", "share-networks", json!({"share_network": fields})).await["share_network"].take()
    }

    /// Creates a share, waits until it is available, and returns its ID.
    pub async fn share(&self, share_network_id: &str) -> String {
        let share = json!({"share": {"share_proto": "NFS", "size": 1, "share_network_id": share_network_id}});
        let id = text(&self.ok(Share, "POST", "shares", share).await["share"]["id"]);
        self.until_share(&id, "available").await;
        id
    }

    /// `status` may also be `gone`.
    pub async fn until_share(&self, id: &str, status: &str) {
        self.until(Share, &format!("shares/{id}"), "/share/status", status).await;
    }

    async fn until(&self, service: Service, path: &str, pointer: &str, wanted: &str) {
        eventually(&format!("{path} to be {wanted}"), async || {
            let reply = self.call(service, "GET", path, Value::Null).await;
            let status =
                if reply.status == 404 { "gone".to_owned() } else { text(reply.body.pointer(pointer).unwrap()) };
            assert!(!status.eq_ignore_ascii_case("error"), "{}", reply.body);
            if status == wanted {
                return Ok(());
            }
            // The real services are slow, and would spend their time on answering this.
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
            Err(status)
        })
        .await
    }
}
