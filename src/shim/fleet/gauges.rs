//! A shim's fleet, which its watches keep up to date, and the gauges that are counted from it at each scrape.

use std::{collections::HashMap, fmt, sync::Arc};

use jiff::Timestamp;
use kube::runtime::watcher::Event;
use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, gauge::ConstGauge},
    registry::Registry,
};
use serde_json::Value;
use trowel_api::names;

use super::{Controller, Fleet, Reports, Source, State};
use crate::pause::Pauses;

#[derive(Clone, Debug)]
pub struct WatchedFleet {
    fleet: Arc<Mutex<Fleet>>,
    pauses: Pauses,
}

impl WatchedFleet {
    pub fn register(pauses: &Pauses, registry: &mut Registry) -> Self {
        let watched = Self { fleet: Arc::default(), pauses: pauses.clone() };
        registry.register_collector(Box::new(watched.clone()));
        watched
    }

    pub fn observe(&self, source: Source, event: &Event<Value>, reports: &Reports) {
        let mut fleet = self.fleet.lock();
        match event {
            Event::Apply(object) | Event::InitApply(object) => {
                fleet.note(source, object, reports);
                // Nothing here shows the messages, and a whole seed's failures would take megabytes.
                let subjects = fleet.clusters.get_mut(&source.cluster_of(object)).map(|parts| &mut parts.subjects);
                for finding in subjects.into_iter().flatten().flat_map(|subject| &mut subject.findings) {
                    finding.message = String::new();
                }
            }
            Event::Delete(object) => fleet.forget(source, source.cluster_of(object), names(object).1),
            Event::Init => fleet.begin_list(source),
            Event::InitDone => fleet.end_list(source),
        }
    }
}

impl Collector for WatchedFleet {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let now = Timestamp::now();
        let pauses = self.pauses.reasons();
        // With no state, it counts all of a controller's clusters.
        let mut counts = HashMap::<(Controller, Option<State>), i64>::new();
        let mut longest_pause = 0;
        for status in self.fleet.lock().statuses(&pauses, now) {
            let states = State::ALL.into_iter().filter(|state| status.is(*state));
            for state in states.map(Some).chain([None]) {
                *counts.entry((status.controller, state)).or_default() += 1;
            }
            let pauses = status.findings.iter().filter(|finding| finding.state == State::Paused);
            let ages = pauses.filter_map(|finding| Some(now.duration_since(finding.since?).as_secs()));
            longest_pause = ages.fold(longest_pause, i64::max);
        }
        let gauge = |controller, state| ConstGauge::new(counts.get(&(controller, state)).copied().unwrap_or(0));

        let help = "The clusters on the seed, by who controls them.";
        let mut family = encoder.encode_descriptor("trowel_shim_clusters", help, None, MetricType::Gauge)?;
        for controller in Controller::ALL {
            gauge(controller, None).encode(family.encode_family(&[("controller", controller.as_str())])?)?;
        }
        let help = "The clusters that are in a state, by who controls them. One may be in several.";
        let mut family = encoder.encode_descriptor("trowel_shim_clusters_in_state", help, None, MetricType::Gauge)?;
        for controller in Controller::ALL {
            for state in State::ALL {
                let labels = [("controller", controller.as_str()), ("state", state.as_str())];
                gauge(controller, Some(state)).encode(family.encode_family(&labels)?)?;
            }
        }
        let help = "For how long the oldest pause has lasted.";
        let pause = encoder.encode_descriptor("trowel_shim_longest_pause_seconds", help, None, MetricType::Gauge)?;
        ConstGauge::new(longest_pause).encode(pause)
    }
}
