//! The simulator's settings, which cover the ways in which real clouds differ.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

#[derive(Clone)]
pub struct Options {
    pub listen: SocketAddr,
    pub tls: Option<Tls>,
    /// Keep every request for [`take_requests`](crate::Simulator::take_requests).
    pub record: bool,
    /// Added to every request.
    pub latency: Duration,
    /// How long a write takes to show in reads, in every cloud. Writes always see each other.
    pub read_lag: Duration,
    /// Neutron's default policy: members can neither see nor choose a subnet of `public`, nor set
    /// SNAT.
    pub stock_policy: bool,
    pub token_lifetime: Duration,
    /// Each service's type and its path after the origin, where `{project_id}` is filled in.
    pub catalog: Vec<(String, String)>,
    /// The longest page that Neutron, Octavia and Manila return.
    pub page_size: Option<usize>,
    /// The origin to write in page links, to imitate a server behind a proxy that gets its own address wrong.
    pub page_link_origin: Option<String>,
    /// The `device_owner` of new router interfaces. Distributed and HA routers have their own.
    pub router_port_owner: String,
    /// How long a new router port is `DOWN`. With `None` it never comes up.
    pub port_activation: Option<Duration>,
    /// How long a load balancer is `PENDING_CREATE`, during which it cannot be deleted.
    pub load_balancer_creation: Duration,
    /// How long a load balancer is `PENDING_DELETE`, during which its VIP port stays.
    pub load_balancer_deletion: Duration,
    /// How long a share is `deleting`, during which its share network cannot be deleted.
    pub share_deletion: Duration,
    /// The HMAC key of metal-api's scheme `Metal-Admin`.
    pub metal_admin_key: Vec<u8>,
    /// Whether metal-api refuses a signature whose date is too old.
    pub metal_signatures_expire: bool,
    pub aws: crate::aws::Options,
    pub azure: crate::azure::Options,
}

#[derive(Clone)]
pub struct Tls {
    pub certificate_pem: String,
    pub key_pem: String,
}

impl Default for Options {
    fn default() -> Self {
        let catalog = [
            ("identity", "/identity/v3"),
            ("network", "/network/"),
            ("compute", "/compute/v2.1"),
            ("load-balancer", "/load-balancer"),
            ("sharev2", "/share/v2"),
        ];
        Options {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            tls: None,
            record: false,
            latency: Duration::ZERO,
            read_lag: Duration::ZERO,
            stock_policy: false,
            token_lifetime: Duration::from_secs(3600),
            catalog: catalog.map(|(service, path)| (service.into(), path.into())).into(),
            page_size: None,
            page_link_origin: None,
            router_port_owner: "network:router_interface".into(),
            port_activation: Some(Duration::ZERO),
            load_balancer_creation: Duration::ZERO,
            load_balancer_deletion: Duration::ZERO,
            share_deletion: Duration::ZERO,
            metal_admin_key: b"metal-admin".into(),
            metal_signatures_expire: true,
            aws: Default::default(),
            azure: Default::default(),
        }
    }
}
