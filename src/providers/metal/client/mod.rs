//! The calls that Trowel makes to metal-api.
//!
//! A search with no filter returns everybody's resources, and a server ignores a filter that it does
//! not know. So each result is checked against what was asked for.

mod auth;
pub mod classify;
mod home;
mod objects;
pub mod tag;

use std::{cmp::Reverse, num::NonZeroUsize, sync::Arc};

pub use auth::{CREDENTIAL_KEYS, Credentials, sign};
pub use classify::{HAS_IPS, allocation_fault};
pub use home::Home;
use itertools::Itertools;
use jiff::Timestamp;
use lru::LruCache;
pub use objects::{Ip, Machine, Network};
use parking_lot::Mutex;
use reqwest::{Client, Method};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tag::{CLUSTER, Owner};
use trowel_api::v1::Secret;
use trowel_cloud::{
    Kind, Pass, Result, Transport,
    account::fingerprint,
    guard,
    http::{self, Intent, Route, Trust},
    pass::Label,
    reads::Reads,
};
use url::Url;
use uuid::Uuid;

/// metal-api names no request in its reply, but logs each under the ID that its caller has given it.
const REQUEST_ID: &str = "x-request-id";
/// How many node networks are remembered. The least recently used one goes first.
const MAX_NETWORKS: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");

/// What calls share: connections, and the node networks that were looked up lately.
pub struct Metal {
    transport: Arc<Transport>,
    pub networks: Mutex<LruCache<String, CachedNetwork>>,
}

#[derive(Clone)]
pub struct CachedNetwork {
    pub id: String,
    pub read_at: Timestamp,
}

/// One cluster's view of its project.
pub struct Api<'a> {
    pub pass: &'a Pass<'a>,
    pub home: &'a Home,
    pub owner: Owner<'a>,
    pub credentials: Credentials<'a>,
    url: Url,
    http: Client,
    own_networks: Reads<Vec<Network>>,
}

impl Metal {
    pub fn new(transport: Arc<Transport>) -> Self {
        Self { transport, networks: Mutex::new(LruCache::sparse(MAX_NETWORKS)) }
    }

    pub fn api<'a>(
        &self,
        url: Url,
        home: &'a Home,
        owner: Owner<'a>,
        secret: &'a Secret,
        pass: &'a Pass<'a>,
    ) -> Result<Api<'a>> {
        let credentials = Credentials::read(secret)?;
        let http = self.transport.client(&url, &Trust::SystemRoots)?;
        Ok(Api { http, pass, home, owner, credentials, url, own_networks: Reads::of(pass) })
    }
}

impl Api<'_> {
    /// Tells this project from all others.
    pub fn scope(&self) -> String {
        format!("project {} at {}", self.home.project, self.url.origin().ascii_serialization())
    }

    /// Repeats a read until its answer holds all that is expected, or can no longer be stale.
    pub async fn read_until<T, Read>(
        &self,
        label: Label<'_>,
        read: impl Fn() -> Read,
        is_complete: impl Fn(&T) -> bool,
    ) -> Result<T>
    where
        Read: Future<Output = Result<T>>,
    {
        let look = || async { Ok(Some(read().await?).filter(&is_complete)) };
        match self.pass.look_until_sure(label, look).await? {
            Some(answer) => Ok(answer),
            None => read().await,
        }
    }

    /// The networks with the cluster's label: the one with the most IPs first, and then the oldest.
    pub async fn own_networks(&self) -> Result<Vec<Network>> {
        let read = async {
            let mut found = self.networks(json!({"labels": {CLUSTER: self.owner.uid()}})).await?;
            found.retain(|network| network.is_of(self.owner));
            found.sort_by_key(|network| (Reverse(network.usage.used_ips), network.created, network.id.clone()));
            Ok(found)
        };
        Ok(self.own_networks.share("", read).await?.to_vec())
    }

    /// The cluster's network with this prefix, in whichever project.
    pub async fn own_network_anywhere(&self, prefix: &str) -> Result<Option<Network>> {
        let filter = json!({"labels": {CLUSTER: self.owner.uid()}, "prefixes": [prefix]});
        let found: Vec<Network> = self.find("network", filter).await?;
        Ok(found.into_iter().find(|network| network.is_of(self.owner) && network.has(prefix)))
    }

    /// The one network of the project with this prefix. Of several, the one that is the cluster's.
    pub async fn network_with(&self, prefix: &str) -> Result<Option<Network>> {
        let mut found = self.networks(json!({"prefixes": [prefix]})).await?;
        found.retain(|network| network.has(prefix));
        if found.iter().any(|network| network.is_of(self.owner)) {
            found.retain(|network| network.is_of(self.owner));
        }
        if let [first, second, ..] = &found[..] {
            let first = &first.id;
            let second = &second.id;
            return Err(Kind::Blocked.because(format!("both {first} and {second} have the prefix {prefix}")));
        }
        Ok(found.pop())
    }

    pub async fn allocate_network(&self, name: &str) -> Result<Network> {
        let Home { project, partition, .. } = self.home;
        let uid = self.owner.uid();
        let body = json!({"projectid": project, "partitionid": partition, "name": name, "description": uid, "labels": {CLUSTER: uid}});
        self.write(Method::POST, &["network", "allocate"], body).await
    }

    pub async fn free_network(&self, id: &str) -> Result<()> {
        self.free(&["network", "free", id]).await
    }

    /// Frees a network that this very pass has made, even if the call may start nothing new.
    pub async fn take_back_network(&self, id: &str) -> Result<()> {
        self.send::<Value>(Method::DELETE, &["network", "free", id], Value::Null, Intent::Undo).await.map(drop)
    }

    /// The project's IPs that pass the filter.
    pub async fn ips(&self, mut filter: Value) -> Result<Vec<Ip>> {
        filter["projectid"] = json!(self.home.project);
        let mut found: Vec<Ip> = self.find("ip", filter).await?;
        found.retain(|ip| ip.project == self.home.project);
        found.sort_by_key(|ip| ip.address.clone());
        Ok(found)
    }

    /// The network's IPs in every project, since a network can be shared.
    pub async fn ips_in(&self, network: &Network) -> Result<Vec<Ip>> {
        let mut found: Vec<Ip> = self.find("ip", json!({"networkid": network.id})).await?;
        found.retain(|ip| ip.network == network.id);
        found.sort_by_key(|ip| ip.address.clone());
        Ok(found)
    }

    /// One of the project's IPs. If a search misses it, it is asked for by its address, which lags less.
    pub async fn ip(&self, address: &str) -> Result<Option<Ip>> {
        let listed = self.ips(json!({"ipaddress": address})).await?.into_iter().find(|ip| ip.address == address);
        if listed.is_some() {
            return Ok(listed);
        }
        match self.send::<Ip>(Method::GET, &["ip", address], Value::Null, Intent::Read).await {
            Ok(ip) => Ok(Some(ip).filter(|ip| ip.project == self.home.project)),
            // The Go extension only searches, so a gateway need not allow more.
            Err(error) if error.kind != Kind::Waiting => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Replaces all of its tags. The last writer wins.
    pub async fn set_tags(&self, address: &str, tags: &[String]) -> Result<Ip> {
        self.write(Method::POST, &["ip"], json!({"ipaddress": address, "tags": tags})).await
    }

    /// Puts back tags that this very pass has overwritten, even if the call may start nothing new.
    pub async fn restore_tags(&self, address: &str, tags: &[String]) -> Result<Ip> {
        self.send(Method::POST, &["ip"], json!({"ipaddress": address, "tags": tags}), Intent::Undo).await
    }

    pub async fn free_ip(&self, address: &str) -> Result<()> {
        self.free(&["ip", "free", address]).await
    }

    /// The firewall machines with the cluster's tag.
    pub async fn firewalls(&self) -> Result<Vec<Machine>> {
        self.firewalls_with(&[self.owner.machine_tag()]).await
    }

    pub async fn firewalls_with(&self, tags: &[String]) -> Result<Vec<Machine>> {
        let project = &self.home.project;
        let mut found: Vec<Machine> =
            self.find("firewall", json!({"allocation_project": project, "tags": tags})).await?;
        found.retain(|machine| {
            machine.allocation.project == *project && tags.iter().all(|tag| machine.tags.contains(tag))
        });
        found.sort_by_key(|machine| machine.id.clone());
        Ok(found)
    }

    pub async fn free_machine(&self, id: &str) -> Result<()> {
        self.free(&["machine", id, "free"]).await
    }

    pub async fn networks(&self, mut filter: Value) -> Result<Vec<Network>> {
        filter["projectid"] = json!(self.home.project);
        let mut found: Vec<Network> = self.find("network", filter).await?;
        found.retain(|network| network.project == self.home.project);
        Ok(found)
    }

    async fn find<T: DeserializeOwned>(&self, kind: &str, filter: Value) -> Result<Vec<T>> {
        self.send(Method::POST, &[kind, "find"], filter, Intent::Read).await
    }

    async fn free(&self, path: &[&str]) -> Result<()> {
        self.write::<Value>(Method::DELETE, path, Value::Null).await.map(drop)
    }

    async fn write<T: DeserializeOwned>(&self, method: Method, path: &[&str], body: Value) -> Result<T> {
        self.send(method, path, body, Intent::Write).await
    }

    async fn send<T: DeserializeOwned>(&self, method: Method, path: &[&str], body: Value, intent: Intent) -> Result<T> {
        let url = guard::below(self.url.clone(), &[&["v1"], path].concat())
            .ok_or_else(|| Kind::Unavailable.because("metal-api gave an unusable ID"))?;
        let build = || {
            let request = self.http.request(method.clone(), url.clone()).header("accept", "application/json");
            let request = if body.is_null() { request } else { request.json(&body) };
            let request =
                if intent == Intent::Read { request } else { request.header(REQUEST_ID, Uuid::new_v4().to_string()) };
            Ok(request.headers(self.credentials.headers(&method)?))
        };
        let words = ["network", "ip", "firewall", "machine", "find", "allocate", "free"];
        let operation = path.iter().copied().filter(|part| words.contains(part)).join(" ");
        // All clusters of a platform may share one key.
        let route = Route::new("metal-api", &operation, fingerprint((self.credentials, &self.home.project)));
        let reply = http::send(self.pass, Route { id_headers: &[REQUEST_ID], ..route }, intent, build).await;
        let may_land = intent != Intent::Read;
        if may_land {
            self.own_networks.forget();
        }
        let reply = reply?;
        if !reply.status.is_success() {
            // Even metal-api's own server error may be a timeout of the services behind it.
            return Err(reply.doubt(intent, false, classify::reply(&reply)));
        }
        serde_json::from_value(reply.body).map_err(|_| {
            let error = Kind::Unavailable.because("the reply is not one of metal-api's");
            if may_land { error.unsettled() } else { error }
        })
    }
}
