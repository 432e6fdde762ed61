//! The service's replicas, and which one a cluster's calls go to.
//!
//! A cluster stays with one replica, which then knows its token and can refuse a second call. When
//! replicas come and go, only their own share of the clusters moves. tonic's balancer does neither,
//! and never resolves a name again.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use aws_lc_rs::digest;
use parking_lot::Mutex;
use tonic::{Status, transport::Channel};

use crate::{
    address::{Link, Name},
    text::with_causes,
    tls::Identity,
};

const RESOLVE_INTERVAL: Duration = Duration::from_secs(5);
/// The C library asks again after 5 seconds, so a shorter limit would fail a call for one lost packet.
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(15);
/// For how long a replica that did not take a call comes last.
const AVOID_FOR: Duration = Duration::from_secs(10);

pub struct Replicas {
    names: Vec<Name>,
    link: Link,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    replicas: BTreeMap<SocketAddr, Replica>,
    /// When the names were last looked up. `None`: that is due.
    resolved: Option<Instant>,
}

struct Replica {
    /// The index of the name that resolved to it.
    name: usize,
    /// Its channel, with the certificates that the channel was made from.
    channel: Option<(Channel, Option<Arc<Identity>>)>,
    given_up: Arc<AtomicBool>,
    avoided_since: Option<Instant>,
}

/// Calls may still be queued for a replica that has left the name. Its address is silent, so each would wait out a
/// connection attempt of its own, one after another.
impl Drop for Replica {
    fn drop(&mut self) {
        self.given_up.store(true, Ordering::Relaxed);
    }
}

impl Replicas {
    pub fn new(names: Vec<Name>, link: Link) -> Arc<Self> {
        Arc::new(Self { names, link, known: Mutex::default() })
    }

    pub fn count(&self) -> usize {
        self.known.lock().replicas.len()
    }

    pub async fn pick(self: &Arc<Self>, cluster: &str) -> Result<(SocketAddr, Channel), Status> {
        if self.count() == 0 {
            self.clone().resolve().await.map_err(Status::unavailable)?;
        }
        let mut known = self.known.lock();
        if known.resolved.is_none_or(|at| at.elapsed() >= RESOLVE_INTERVAL) {
            // Resolve in the background, so that a slow name server holds up no call.
            known.resolved = Some(Instant::now());
            tokio::spawn(self.clone().resolve());
        }
        let (address, replica) = known.choose(cluster).ok_or_else(|| Status::unavailable("there is no replica"))?;
        let identity = self.link.identity();
        let is_current =
            |made_from: &Option<_>| made_from.as_ref().map(Arc::as_ptr) == identity.as_ref().map(Arc::as_ptr);
        // Calls under way keep their old connection.
        let channel = match replica.channel.take().filter(|(_, made_from)| is_current(made_from)) {
            Some((channel, _)) => channel,
            None => self
                .link
                .channel(&self.names[replica.name], address, replica.given_up.clone())
                .map_err(|error| Status::unavailable(with_causes(&error)))?,
        };
        replica.channel = Some((channel.clone(), identity));
        Ok((address, channel))
    }

    /// Puts a replica last for a while, and fails the calls that are queued for it.
    pub fn avoid(&self, address: SocketAddr) {
        let mut known = self.known.lock();
        known.resolved = None;
        if let Some(replica) = known.replicas.get_mut(&address) {
            std::mem::take(&mut replica.given_up).store(true, Ordering::Relaxed);
            replica.channel = None;
            replica.avoided_since = Some(Instant::now());
        }
    }

    /// A name that cannot be resolved keeps the replicas that it had. Fails if that leaves none.
    async fn resolve(self: Arc<Self>) -> Result<(), String> {
        let mut fault = String::new();
        for (index, Name { host, port }) in self.names.iter().enumerate() {
            match tokio::time::timeout(RESOLVE_TIMEOUT, tokio::net::lookup_host((host.as_str(), *port))).await {
                Ok(Ok(addresses)) => self.known.lock().learn(index, &Vec::from_iter(addresses)),
                Ok(Err(error)) => fault = format!("cannot resolve {host}: {error}"),
                Err(_) => fault = format!("cannot resolve {host} in time"),
            }
        }
        if self.count() == 0 { Err(fault) } else { Ok(()) }
    }
}

impl Known {
    fn learn(&mut self, name: usize, addresses: &[SocketAddr]) {
        self.resolved = Some(Instant::now());
        self.replicas.retain(|address, replica| replica.name != name || addresses.contains(address));
        for address in addresses {
            self.replicas.entry(*address).or_insert_with(|| Replica {
                name,
                channel: None,
                given_up: Arc::default(),
                avoided_since: None,
            });
        }
    }

    /// Chooses the cluster's replica by rendezvous hashing. If all are avoided, it takes the one that failed longest
    /// ago.
    fn choose(&mut self, cluster: &str) -> Option<(SocketAddr, &mut Replica)> {
        let weight = |address: &SocketAddr| {
            digest::digest(&digest::SHA256, format!("{address} {cluster}").as_bytes()).as_ref().to_vec()
        };
        let avoided_since = |replica: &Replica| replica.avoided_since.filter(|since| since.elapsed() < AVOID_FOR);
        let chosen =
            self.replicas.iter_mut().min_by_key(|(address, replica)| (avoided_since(replica), weight(address)));
        chosen.map(|(address, replica)| (*address, replica))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(host: u8) -> SocketAddr {
        ([10, 0, 0, host], 50051).into()
    }

    fn assignments(known: &mut Known) -> Vec<SocketAddr> {
        (0..250).map(|index| known.choose(&format!("shoot--project--{index}")).unwrap().0).collect()
    }

    #[test]
    fn clusters_are_spread_evenly_and_only_a_lost_replicas_share_moves() {
        let mut known = Known::default();
        known.learn(0, &[1, 2, 3].map(address));
        let before = assignments(&mut known);
        for replica in [1, 2, 3].map(address) {
            let share = before.iter().filter(|assigned| **assigned == replica).count() * 100 / before.len();
            assert!((25..=42).contains(&share), "{share}%");
        }

        known.replicas.get_mut(&address(2)).unwrap().avoided_since = Some(Instant::now());
        let while_avoided = assignments(&mut known);
        known.learn(0, &[1, 3].map(address));
        assert_eq!(assignments(&mut known), while_avoided);
        assert!(before.iter().zip(&while_avoided).all(|(old, new)| (old == new) == (*old != address(2))));

        known.learn(0, &[3, 2, 1].map(address));
        assert_eq!(assignments(&mut known), before);
    }

    #[test]
    fn the_calls_queued_for_a_replica_are_given_up_when_it_leaves_the_name() {
        let mut known = Known::default();
        known.learn(0, &[1, 2].map(address));
        let given_up = [1, 2].map(|host| known.replicas[&address(host)].given_up.clone());
        known.learn(0, &[address(2)]);
        assert_eq!(given_up.map(|flag| flag.load(Ordering::Relaxed)), [true, false]);
    }
}
