//! An OpenStack in memory: the parts of five services that a cluster's infrastructure touches.
//!
//! ```text
//! server ── records, delays, injects faults ──▶ cloud ─┬─ /identity       keystone
//!                                                      ├─ /network        neutron
//!                                                      ├─ /compute        nova
//!                                                      ├─ /load-balancer  octavia
//!                                                      └─ /share          manila
//! ```
//!
//! It starts with the region `RegionOne`, the domain `Default`, the users `admin` and `demo`
//! (passwords `admin-password` and `demo-password`, each in a project of the same name), and the
//! external network `public` with the subnets `public-a` and `public-b`.
//!
//! The contract suite in `tests/it/contract` holds it to the behaviour of a real OpenStack.

mod call;
mod cloud;
mod json;
mod keystone;
mod manila;
mod neutron;
mod nova;
mod octavia;
mod options;
mod reply;
mod request;
mod server;

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub use options::{Options, Tls};
pub use request::{Fault, Request, Service};
use server::{Door, Server};

/// A running simulator. It stops when dropped.
pub struct Simulator {
    server: Arc<Server>,
    origin: String,
}

impl Simulator {
    pub async fn start(options: Options) -> io::Result<Simulator> {
        let server = Arc::new(Server::new(options.clone())?);
        let origin = server.listen(Door::Front, options.listen, options.tls.as_ref()).await?;
        Ok(Simulator { server, origin })
    }

    pub fn auth_url(&self) -> String {
        format!("{}/identity/v3", self.origin)
    }

    /// Changes options from the next request on. `listen`, `tls` and `record` stay as they began.
    pub fn configure(&self, change: impl FnOnce(&mut Options)) {
        change(&mut self.server.options.lock());
    }

    /// The requests since the last take, in order of arrival. Empty unless [`Options::record`].
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.server.requests.lock())
    }

    /// Lets `rule` pick the fate of each request as it arrives, in place of the previous rule.
    pub fn intercept(&self, rule: impl FnMut(&Request) -> Fault + Send + 'static) {
        *self.server.rule.lock() = Box::new(rule);
    }

    pub fn clear_intercept(&self) {
        self.intercept(|_| Fault::None);
    }

    pub fn revoke_tokens(&self) {
        self.server.cloud.lock().revoke_tokens();
    }

    /// How many TCP connections have been accepted.
    pub fn connections(&self) -> usize {
        self.server.connections.load(Ordering::Relaxed)
    }

    /// Opens a second, plain HTTP listener on loopback, and returns its origin.
    ///
    /// It lets a test arrange and inspect the cloud unseen: its traffic is not counted, recorded,
    /// delayed or intercepted, and its tokens neither expire nor fall to [`Self::revoke_tokens`].
    pub async fn open_back_door(&self) -> io::Result<String> {
        self.server.listen(Door::Back, (Ipv4Addr::LOCALHOST, 0).into(), None).await
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.server.stop.cancel();
    }
}
