//! From a request to the actuator and the provider that serve it.

use trowel_api::{
    Actuator, Operation, Request,
    json::FieldError,
    v1::{ChangeRecord, Outcome},
};
use trowel_cloud::PendingCreates;
use trowel_gardener::Cluster;
use trowel_kubermatic::DatacenterKind;

use crate::{
    call::GardenerCall,
    check::require,
    footprint,
    handle::CallHandle,
    infrastructure,
    kubermatic::{self, KubermaticCall},
    outcome::{needs_a_write, paused},
    pending::{self, Bookkeeping},
    provider::{Provider, Providers},
    settings::Settings,
    worker,
};

pub struct Actuators {
    providers: Providers,
    settings: Settings,
}

/// A request that is fit to be run.
pub struct CheckedCall {
    call: PlatformCall,
    bookkeeping: Bookkeeping,
}

enum PlatformCall {
    Gardener(Box<GardenerCall>),
    Kubermatic(Box<KubermaticCall>),
}

/// What the service must know of a call before it admits it.
pub struct Summary {
    pub actuator: Actuator,
    pub operation: Operation,
    pub dry_run: bool,
    pub read_only: bool,
    pub periodic: bool,
    pub run_id: String,
    /// What all records of the call have in common, such as its cluster.
    pub origin: ChangeRecord,
    /// For an inventory: what else the cluster's resources may call it.
    pub aliases: Vec<String>,
    /// For an inventory: the projects that have been searched already. `None` in any other call.
    pub surveyed: Option<Vec<String>>,
    /// The most memory that the work takes, apart from the cloud's replies.
    pub footprint: usize,
    pub pending_creates: PendingCreates,
}

impl Actuators {
    pub fn new(providers: Providers, settings: Settings) -> Self {
        Self { providers, settings }
    }

    /// The `spec.type` of each provider that serves Infrastructures or Workers, or the kinds of datacenter.
    pub fn types(&self, actuator: Actuator) -> Vec<&'static str> {
        let serves: fn(&Provider) -> bool = match actuator {
            Actuator::Infrastructure => |provider| provider.infrastructure.is_some(),
            Actuator::Worker => |provider| provider.worker.is_some(),
            Actuator::Cluster => return DatacenterKind::served().map(DatacenterKind::key).collect(),
        };
        self.providers.iter().filter(|provider| serves(provider)).map(|provider| provider.name).collect()
    }

    /// Fails for what the caller has got wrong. What a cluster's owner has got wrong is a failure of [`Self::run`].
    pub fn check(&self, operation: Operation, mut request: Request) -> Result<(CheckedCall, Summary), FieldError> {
        let (pending_creates, bookkeeping) = pending::read(operation, &request, self.settings.delays)?;
        let mut summary = Summary {
            actuator: request.actuator,
            operation,
            dry_run: request.dry_run,
            read_only: request.read_only,
            periodic: request.periodic,
            run_id: request.run_id.clone(),
            origin: ChangeRecord::default(),
            aliases: Vec::new(),
            surveyed: request.surveyed.take(),
            footprint: 0,
            pending_creates,
        };
        if request.actuator == Actuator::Cluster {
            let call = KubermaticCall::new(operation, request)?;
            summary.origin = call.origin.clone();
            summary.footprint = footprint::of_kubermatic_call(&call);
            return Ok((CheckedCall { call: PlatformCall::Kubermatic(Box::new(call)), bookkeeping }, summary));
        }
        let served_types = self.types(request.actuator);
        let call = GardenerCall::new(operation, request, &served_types)?;
        summary.origin = call.origin.clone();
        summary.footprint = footprint::of_gardener_call(&call);
        let namespace = &call.subject.metadata.namespace;
        summary.aliases = self.providers.aliases(&call.subject.spec.r#type, Cluster(&call.cluster), namespace);
        let is_the_lender = call.pruned.as_ref().is_some_and(|gone| summary.aliases.contains(gone));
        require("gone", !is_the_lender, "is the cluster that lends its credentials")?;
        Ok((CheckedCall { call: PlatformCall::Gardener(Box::new(call)), bookkeeping }, summary))
    }

    pub async fn run(&self, checked: &CheckedCall, handle: &dyn CallHandle) -> Outcome {
        let outcome = match &checked.call {
            PlatformCall::Gardener(call) => self.run_for_gardener(call, handle).await,
            PlatformCall::Kubermatic(call) => {
                let provider = call.datacenter_kind.and_then(|kind| self.providers.get(kind.key())?.cluster.as_deref());
                kubermatic::run(provider, call, &self.settings, handle).await
            }
        };
        // What the pass made of the refusal is of no use to the caller, and it may even have gone on regardless.
        if handle.allowance().has_refused_a_write() {
            return needs_a_write();
        }
        checked.bookkeeping.conclude(handle.pending_creates(), outcome)
    }

    async fn run_for_gardener(&self, call: &GardenerCall, handle: &dyn CallHandle) -> Outcome {
        const CHECKED: &str = "a call for a type that is not served has been refused";
        // Trowel's own shim makes no such call. This is for a caller that knows nothing of pauses.
        if let Some(reason) = Cluster(&call.cluster).pause().filter(|_| !call.dry_run) {
            return paused(&call.subject.metadata.namespace, &reason);
        }
        let provider = self.providers.get(&call.subject.spec.r#type).expect(CHECKED);
        if call.actuator == Actuator::Worker {
            return worker::run(provider.worker.as_deref().expect(CHECKED), call, &self.settings, handle).await;
        }
        infrastructure::run(provider.infrastructure.as_deref().expect(CHECKED), call, &self.settings, handle).await
    }
}
