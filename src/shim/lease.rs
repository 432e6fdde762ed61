//! Leader election on a Lease, with client-go's protocol and timings.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::LeaseSpec, apimachinery::pkg::apis::meta::v1::MicroTime};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    Error, Readiness, SeedClient,
    kinds::{LEASE, Place},
    seed,
};

const LEASE_SECONDS: i32 = 15;
/// Shorter than the Lease, so that a leader that cannot renew is gone before the next one starts.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
/// For this long a shim that is not ready leaves a free Lease to one that is. After that it leads all the same, since
/// only a leader keeps the heartbeat and reports in the objects that the service is down.
const UNREADY_DELAY: Duration = Duration::from_secs(30);

pub struct Election {
    pub namespace: String,
    pub name: String,
}

struct Candidate<'a> {
    seed: &'a SeedClient,
    place: Place<'a>,
    identity: String,
    readiness: &'a Readiness,
    /// The Lease's spec as it was last read.
    seen: LeaseSpec,
    /// When the spec last changed, by our clock. The times in the Lease are not used, since the holder's clock may be
    /// wrong.
    seen_since: Instant,
}

/// Runs `work` once this process leads, if there is an election, and abandons it as soon as that is in doubt.
pub async fn lead(
    election: Option<&Election>,
    seed: &SeedClient,
    readiness: &Readiness,
    shutdown: &tokio_util::sync::CancellationToken,
    work: impl Future<Output = ()>,
) -> Result<(), Error> {
    let Some(Election { namespace, name }) = election else {
        work.await;
        return Ok(());
    };
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "trowel".to_owned());
    let mut candidate = Candidate {
        seed: &seed.with_own_limit(),
        place: LEASE.at(namespace, name),
        identity: format!("{host}_{:016x}", fastrand::u64(..)),
        readiness,
        seen: LeaseSpec::default(),
        seen_since: Instant::now(),
    };
    tracing::info!("waiting for the Lease {namespace}/{name}");
    let Some(acquired) = shutdown.run_until_cancelled(candidate.acquire()).await else { return Ok(()) };
    tracing::info!(identity = %candidate.identity, "leading");
    tokio::select! {
        biased;
        cause = candidate.keep(acquired) => return Err(Error::Deposed(cause)),
        () = work => {}
    }
    if let Err(error) = candidate.release().await {
        tracing::warn!("the next leader must wait for the Lease to expire: {error}");
    }
    Ok(())
}

impl Candidate<'_> {
    /// Returns once this process leads, with the time at which the successful claim began.
    async fn acquire(&mut self) -> Instant {
        // Without this wait, a sound shim would give way in its first round.
        let _ = tokio::time::timeout(RETRY, self.readiness.until_ready()).await;
        loop {
            let began = Instant::now();
            match self.claim().await {
                Ok(true) => return began,
                Err(error) if !error.is_taken() => tracing::warn!("{error}"),
                _ => {}
            }
            sleep(RETRY).await;
        }
    }

    /// Returns only when leadership is lost, with the reason.
    async fn keep(&mut self, mut renewed: Instant) -> String {
        let mut refusal = None;
        loop {
            let attempt = async {
                sleep(RETRY).await;
                (Instant::now(), self.claim().await)
            };
            match timeout_at(renewed + RENEW_DEADLINE, attempt).await {
                Ok((began, Ok(true))) => {
                    renewed = began;
                    refusal = None;
                }
                Ok((_, Ok(false))) => return format!("{} holds it", self.holder()),
                Ok((_, Err(error))) => refusal = Some(error.to_string()),
                Err(_) => return refusal.unwrap_or_else(|| "it was not renewed in time".to_owned()),
            }
        }
    }

    /// Takes or renews the Lease, unless somebody else holds it.
    async fn claim(&mut self) -> Result<bool, seed::Error> {
        let now = Some(MicroTime(Timestamp::now()));
        let mut spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(LEASE_SECONDS),
            renew_time: now.clone(),
            ..LeaseSpec::default()
        };
        let Some(lease) = self.seed.get(self.place).await? else {
            if self.holder() != self.identity && self.gives_way() {
                return Ok(false);
            }
            spec.acquire_time = now;
            self.seed.create(self.place, json!({"metadata": {"name": self.place.name}, "spec": spec})).await?;
            return Ok(true);
        };
        let live = spec_of(&lease);
        if live != self.seen {
            self.seen = live;
            self.seen_since = Instant::now();
        }
        if self.holder() != self.identity {
            let seconds = self.seen.lease_duration_seconds.unwrap_or(LEASE_SECONDS);
            let has_expired = self.seen_since.elapsed() >= Duration::from_secs(seconds.unsigned_abs().into());
            if (!self.holder().is_empty() && !has_expired) || self.gives_way() {
                return Ok(false);
            }
            spec.acquire_time = now;
            spec.lease_transitions = Some(self.seen.lease_transitions.unwrap_or(0).saturating_add(1));
        }
        self.write(&lease, spec).await?;
        Ok(true)
    }

    fn gives_way(&self) -> bool {
        self.readiness.get().is_err() && self.seen_since.elapsed() < UNREADY_DELAY
    }

    fn holder(&self) -> &str {
        self.seen.holder_identity.as_deref().unwrap_or_default()
    }

    async fn release(&self) -> Result<(), seed::Error> {
        match self.seed.get(self.place).await? {
            Some(lease) if spec_of(&lease).holder_identity.as_ref() == Some(&self.identity) => {
                self.write(&lease, LeaseSpec { holder_identity: Some(String::new()), ..LeaseSpec::default() }).await
            }
            _ => Ok(()),
        }
    }

    /// Sets the fields that `spec` has, unless somebody else has written the Lease since it was read.
    async fn write(&self, lease: &Value, spec: LeaseSpec) -> Result<(), seed::Error> {
        let merge = json!({"metadata": {"resourceVersion": lease["metadata"]["resourceVersion"]}, "spec": spec});
        self.seed.patch(self.place, "", &merge).await.map(drop)
    }
}

/// The API server has checked its fields, but a Lease may have no spec at all.
fn spec_of(lease: &Value) -> LeaseSpec {
    LeaseSpec::deserialize(&lease["spec"]).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, future::pending};

    use kube::client::Body;

    use super::*;

    /// Why and in which second a leader gives up, if the API server answers with the status that `at_second`
    /// picks, or not at all.
    async fn deposal(at_second: fn(u64) -> Option<u16>) -> (String, u64) {
        let began = Instant::now();
        let server = tower::service_fn(move |_: http::Request<Body>| async move {
            let Some(status) = at_second(began.elapsed().as_secs()) else { return pending().await };
            let body = match status {
                200 => json!({"spec": {"holderIdentity": "us"}}),
                _ => json!({"status": "Failure", "code": status, "message": "not now"}),
            };
            let reply = http::Response::builder().status(status).body(Body::from(body.to_string().into_bytes()));
            Ok::<_, Infallible>(reply.unwrap())
        });
        let seed = &SeedClient::new(kube::Client::new(server, "trowel"));
        let mut leader = Candidate {
            seed,
            place: LEASE.at("trowel", "lease"),
            identity: "us".into(),
            readiness: &Readiness::default(),
            seen: LeaseSpec::default(),
            seen_since: began,
        };
        (leader.keep(began).await, began.elapsed().as_secs())
    }

    #[tokio::test(start_paused = true)]
    async fn a_leader_that_is_refused_until_the_deadline_says_why() {
        let deposal = deposal(|second| Some(if second < 5 { 200 } else { 403 })).await;
        assert_eq!(deposal, ("cannot read Lease lease: not now".to_owned(), 14));
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_that_has_passed_is_not_blamed() {
        let deposal = deposal(|second| (second < 21).then_some(if second < 5 { 403 } else { 200 })).await;
        assert_eq!(deposal, ("it was not renewed in time".to_owned(), 30));
    }
}
