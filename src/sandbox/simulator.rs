//! The handle by which a test or a demo starts, arranges and watches the clouds.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde_json::Value;

use crate::endpoint::Endpoint;
use crate::server::Server;
use crate::{Fault, Options, Request, Service, Snapshot};

/// A running simulator. It stops when dropped.
pub struct Simulator {
    server: Arc<Server>,
    origin: String,
}

impl Simulator {
    pub async fn start(options: Options) -> io::Result<Simulator> {
        let server = Arc::new(Server::new(options.clone())?);
        let origin = server.listen(Endpoint::Main, options.listen, options.tls.as_ref()).await?;
        Ok(Simulator { server, origin })
    }

    /// Where OpenStack's clients log in.
    pub fn auth_url(&self) -> String {
        format!("{}/identity/v3", self.origin)
    }

    /// The endpoint of metal-api, to which a client appends `/v1/...`.
    pub fn metal_url(&self) -> String {
        format!("{}{}", self.origin, Service::Metal.prefix())
    }

    /// The one endpoint of EC2, IAM, STS, ELB and EFS.
    pub fn aws_url(&self) -> String {
        format!("{}{}", self.origin, Service::Aws.prefix())
    }

    /// The endpoint of Azure Resource Manager, and of its login.
    pub fn azure_url(&self) -> String {
        format!("{}{}", self.origin, Service::Azure.prefix())
    }

    /// Calls metal-api directly, to arrange or inspect it. The call needs no credentials and is not recorded. `path` is
    /// like `/v1/network/find`.
    pub fn metal(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        let request = Request {
            service: Service::Metal,
            method: method.into(),
            path: path.into(),
            query: String::new(),
            text: body.to_string(),
            body,
            headers: Default::default(),
        };
        let reply = self.server.metal.lock().answer(&request);
        (reply.status, reply.body)
    }

    /// Changes options from the next request on. `listen`, `tls` and `record` stay as they began.
    pub fn configure(&self, change: impl FnOnce(&mut Options)) {
        change(&mut self.server.options.lock());
    }

    /// Returns the requests since the previous call, in order of arrival. They are kept only with [`Options::record`].
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.server.requests.lock())
    }

    /// Puts requests that were taken back in front of those that have come since.
    pub fn put_back_requests(&self, requests: Vec<Request>) {
        self.server.requests.lock().splice(..0, requests);
    }

    /// Lets `rule` pick the fault for each request as it arrives, in place of the previous rule.
    pub fn intercept(&self, rule: impl FnMut(&Request) -> Fault + Send + 'static) {
        *self.server.rule.lock() = Box::new(rule);
    }

    /// Captures the state of all clouds, for [`Fault::Stale`].
    pub fn snapshot(&self) -> Snapshot {
        self.server.snapshot()
    }

    pub fn clear_intercept(&self) {
        self.intercept(|_| Fault::None);
    }

    /// Makes Keystone forget the tokens that it has issued.
    pub fn revoke_tokens(&self) {
        self.server.openstack.lock().revoke_tokens();
    }

    /// How many TCP connections have been accepted.
    pub fn connections(&self) -> usize {
        self.server.connections.load(Ordering::Relaxed)
    }

    /// Opens a second, plain HTTP listener on loopback, and returns its origin.
    ///
    /// It lets a test arrange and inspect the cloud. Its traffic is not counted, recorded, delayed or intercepted. Its
    /// tokens do not expire, and [`Self::revoke_tokens`] leaves them valid. AWS neither throttles it nor hides new
    /// resources from it, and what it creates is visible to all at once.
    pub async fn open_back_door(&self) -> io::Result<String> {
        self.server.listen(Endpoint::BackDoor, (Ipv4Addr::LOCALHOST, 0).into(), None).await
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        self.server.stop.cancel();
    }
}
