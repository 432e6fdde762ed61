//! Limits on concurrent cloud requests, so that a slow cloud or a busy tenant holds up nobody else.
//!
//! A lane is a queue with a limited number of places. A request queues in its credential's lane, and then in its
//! endpoint's. A call that has been admitted at an endpoint always gets its turn. While a lane is backed up, calls that
//! are new to it are told to retry later, which takes up no place.

mod pause;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    num::NonZeroUsize,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use pause::Pause;
use prometheus_client::registry::Registry;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};
use url::{Origin, Url};

use crate::{Error, Kind, Result, metrics::Metrics, route::Route};

/// A request that has been unanswered for this long is overdue.
pub const OVERDUE: Duration = Duration::from_secs(5);
/// A lane with this many overdue requests is backed up. At an endpoint they must come from as many credentials, so that
/// one tenant's trouble shuts no other tenant out.
const BACKLOG: usize = 16;
/// The longest that a call sleeps for a `Retry-After`. A longer wait is left to the caller, so that no call stays open
/// for it.
pub const MAX_PAUSE: Duration = Duration::from_secs(2);

/// How many requests this replica may have under way at once.
#[derive(Clone, Copy)]
pub struct Limits {
    pub per_credential: NonZeroUsize,
    pub per_endpoint: NonZeroUsize,
    /// The limit for all dry runs at one host, so that planning a whole seed does not crowd out real work.
    pub dry_runs: NonZeroUsize,
}

/// The lanes of all clouds. The process has one budget, which all calls share.
pub struct Budget {
    limits: Limits,
    lanes: Mutex<HashMap<(Origin, LaneKind), Arc<Lane>>>,
    tickets: AtomicU64,
    pub metrics: Metrics,
}

/// One call's access to the budget.
pub struct Allowance {
    pub budget: Arc<Budget>,
    pub dry_run: bool,
    read_only: bool,
    has_refused_a_write: AtomicBool,
    /// The endpoints that have admitted this call, each as its origin and the service's name.
    admitted_at: Mutex<HashSet<(Origin, &'static str)>>,
}

/// Whose requests a lane holds. The name is the service's, since many services may live behind one host.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum LaneKind {
    DryRuns,
    Credential(&'static str, u64),
    Endpoint(&'static str),
}

struct Lane {
    kind: LaneKind,
    places: Arc<Semaphore>,
    /// The requests that wait for a place or have one, the oldest first.
    requests: Mutex<BTreeSet<Ticket>>,
    /// The pause that the cloud has asked for, with `Retry-After` or by throttling.
    pause: Mutex<Pause>,
}

/// A request in a lane. Tickets sort by their time of arrival.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    arrived: Instant,
    /// Tells apart requests that arrive at the same instant.
    number: u64,
    credential: u64,
}

/// A request's place in one lane. Hold it until the reply is read.
pub struct Place {
    lane: Arc<Lane>,
    ticket: Ticket,
    permit: Option<OwnedSemaphorePermit>,
}

impl Budget {
    pub fn new(limits: Limits, metrics: &mut Registry) -> Arc<Self> {
        Arc::new(Self {
            limits,
            lanes: Mutex::default(),
            tickets: AtomicU64::default(),
            metrics: Metrics::register(metrics),
        })
    }

    /// Stops every call from using this credential at the endpoint for the given time.
    pub fn pause_credential(&self, url: &Url, route: &Route, delay: Duration) {
        let lane = self.lane(url, LaneKind::Credential(route.service, route.credential));
        lane.pause.lock().extend(delay);
    }

    fn lane(&self, url: &Url, kind: LaneKind) -> Arc<Lane> {
        let mut lanes = self.lanes.lock();
        // Unused lanes are dropped whenever the map would have to grow.
        if lanes.len() == lanes.capacity() {
            lanes.retain(|_, lane| Arc::strong_count(lane) > 1 || !lane.pause.lock().is_over());
        }
        let limit = match kind {
            LaneKind::DryRuns => self.limits.dry_runs,
            LaneKind::Credential(..) => self.limits.per_credential,
            LaneKind::Endpoint(_) => self.limits.per_endpoint,
        };
        let new = || {
            let places = Arc::new(Semaphore::new(limit.get().min(Semaphore::MAX_PERMITS)));
            Arc::new(Lane { kind, places, requests: Mutex::default(), pause: Pause::none().into() })
        };
        lanes.entry((url.origin(), kind)).or_insert_with(new).clone()
    }
}

impl Allowance {
    pub fn new(budget: Arc<Budget>, dry_run: bool) -> Self {
        Self { budget, dry_run, read_only: false, has_refused_a_write: false.into(), admitted_at: Mutex::default() }
    }

    /// A call that is read-only runs the code of a real pass, but none of its writes is sent.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    pub(crate) fn may_write(&self) -> Result<()> {
        if self.read_only {
            self.has_refused_a_write.store(true, Ordering::Relaxed);
            return Err(Kind::Waiting.because("the call may only read"));
        }
        Ok(())
    }

    pub fn has_refused_a_write(&self) -> bool {
        self.has_refused_a_write.load(Ordering::Relaxed)
    }

    /// Waits for the request's turn. Fails with [`Kind::Waiting`] if the call should retry later instead.
    pub async fn turn(&self, url: &Url, route: &Route) -> Result<Vec<Place>> {
        let budget = &self.budget;
        let service = route.service;
        let credential_lane = budget.lane(url, LaneKind::Credential(service, route.credential));
        let mut lanes = Vec::new();
        if self.dry_run {
            lanes.push(budget.lane(url, LaneKind::DryRuns));
        }
        lanes.push(credential_lane);
        lanes.push(budget.lane(url, LaneKind::Endpoint(service)));

        let endpoint = (url.origin(), service);
        if !self.admitted_at.lock().contains(&endpoint) && lanes.iter().any(|lane| lane.is_backed_up()) {
            return Err(retry_later(
                OVERDUE,
                format!("{service} is slow to answer, so no more is asked of it for now"),
            ));
        }
        self.admitted_at.lock().insert(endpoint);

        let mut places = Vec::new();
        for lane in lanes {
            let ticket = Ticket {
                arrived: Instant::now(),
                number: budget.tickets.fetch_add(1, Ordering::Relaxed),
                credential: route.credential,
            };
            lane.requests.lock().insert(ticket);
            let mut place = Place { lane, ticket, permit: None };
            place.permit = place.lane.places.clone().acquire_owned().await.ok();
            // The cloud may have asked for a pause while the request was queued. Waiting for it here blocks no place in
            // the next lane, which other credentials share.
            place.lane.wait_for_pause(service).await?;
            places.push(place);
        }
        Ok(places)
    }
}

impl Lane {
    fn is_backed_up(&self) -> bool {
        let requests = self.requests.lock();
        let overdue = requests.iter().take_while(|ticket| ticket.arrived.elapsed() >= OVERDUE);
        let count = match self.kind {
            LaneKind::Endpoint(_) => overdue.map(|ticket| ticket.credential).collect::<HashSet<_>>().len(),
            _ => overdue.take(BACKLOG).count(),
        };
        count >= BACKLOG
    }

    async fn wait_for_pause(&self, service: &str) -> Result<()> {
        let mut time_left = MAX_PAUSE;
        loop {
            let rest = self.pause.lock().admit();
            if rest.is_zero() {
                return Ok(());
            }
            if rest > time_left {
                return Err(retry_later(rest, format!("{service} has asked for a pause")));
            }
            time_left -= rest;
            tokio::time::sleep(rest).await;
        }
    }
}

/// Tells the credential's lane whether the cloud has throttled a request without saying for how long.
pub fn note_reply(places: &[Place], route: &Route, sent: Instant, is_throttled: bool) {
    for place in places.iter().filter(|place| matches!(place.lane.kind, LaneKind::Credential(..))) {
        let mut pause = place.lane.pause.lock();
        if is_throttled {
            pause.note_throttled(&route.operation, sent);
        } else {
            pause.note_served(&route.operation, sent);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.lane.requests.lock().remove(&self.ticket);
    }
}

/// An error that reports no fault, and asks the caller to try again after the delay.
pub fn retry_later(after: Duration, reason: impl ToString) -> Error {
    Error { retry_after: Some(after), ..Kind::Waiting.because(reason) }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn budget(per_credential: usize, per_endpoint: usize) -> Arc<Budget> {
        let per_credential = per_credential.try_into().unwrap();
        let per_endpoint = per_endpoint.try_into().unwrap();
        Budget::new(Limits { per_credential, per_endpoint, dry_runs: NonZeroUsize::MIN }, &mut Registry::default())
    }

    fn to(service: &'static str, credential: u64) -> (Url, Route) {
        ("https://cloud.example".parse().unwrap(), Route::new(service, "", credential))
    }

    /// `None` if it has to queue.
    fn ask(call: &Allowance, (url, route): (Url, Route)) -> Option<Result<Vec<Place>>> {
        tokio::task::unconstrained(call.turn(&url, &route)).now_or_never()
    }

    #[tokio::test(start_paused = true)]
    async fn a_greedy_credential_and_dry_runs_leave_room_for_others() {
        let budget = budget(2, 4);
        let real = Allowance::new(budget.clone(), false);
        let dry = Allowance::new(budget.clone(), true);
        let greedy = [(); 3].map(|()| ask(&real, to("Neutron", 1)));
        let plans = [2, 3].map(|credential| ask(&dry, to("Neutron", credential)));
        let others = [4, 5].map(|credential| ask(&real, to("Neutron", credential)));
        let served = Vec::from_iter(greedy.iter().chain(&plans).chain(&others).map(Option::is_some));
        assert_eq!(served, [true, true, false, true, false, true, false]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_backed_up_endpoint_turns_new_calls_away_until_it_answers() {
        let budget = budget(64, 64);
        let old = Allowance::new(budget.clone(), false);
        let new = Allowance::new(budget.clone(), false);
        let mut unanswered = Vec::from_iter((0..BACKLOG as u64).map(|credential| ask(&old, to("Neutron", credential))));
        tokio::time::advance(OVERDUE).await;
        let is_served = |call, service| ask(call, to(service, 99)).unwrap().is_ok();
        assert!(!is_served(&new, "Neutron") && is_served(&new, "Nova") && is_served(&old, "Neutron"));
        unanswered.pop();
        assert!(is_served(&new, "Neutron"));
    }

    #[tokio::test(start_paused = true)]
    async fn one_tenants_slow_requests_turn_only_its_own_calls_away() {
        let budget = budget(64, 256);
        let call = || Allowance::new(budget.clone(), false);
        let _unanswered = [(); 64].map(|()| ask(&call(), to("Neutron", 1)));
        tokio::time::advance(OVERDUE).await;
        assert_eq!([1, 2].map(|credential| ask(&call(), to("Neutron", credential)).unwrap().is_ok()), [false, true]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_binds_all_calls_of_one_credential_and_outlives_them() {
        let budget = budget(1, 1);
        let (url, route) = to("Neutron", 0);
        budget.pause_credential(&url, &route, Duration::from_secs(30));
        let call = Allowance::new(budget.clone(), false);
        assert!((1..1000).all(|credential| ask(&call, to("Neutron", credential)).unwrap().is_ok()));
        assert!(budget.lanes.lock().len() < 20);
        assert_eq!(call.turn(&url, &route).await.err().unwrap().retry_after, Some(Duration::from_secs(30)));
        tokio::time::advance(Duration::from_secs(29)).await;
        assert!(ask(&call, to("Neutron", 0)).is_none());
        assert!(call.turn(&url, &route).await.is_ok());
    }
}
