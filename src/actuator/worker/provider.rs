//! What a provider must bring to serve Workers.

use async_trait::async_trait;
use serde_json::Value;
use trowel_api::v1::Query;
use trowel_gardener::worker::Pool;

use super::{
    context::WorkerContext, demand::Demand, flow::Flow, naming::Naming, phase::Stage, quirks::Quirks, wanted::Wanted,
};
use crate::call::GardenerCall;

pub trait WorkerProvider: Send + Sync {
    fn quirks(&self) -> &'static Quirks;

    /// The hooks for one call. They may remember what they learn during it.
    fn start<'a>(&'a self, call: &GardenerCall) -> Box<dyn WorkerHooks + 'a>;
}

/// The methods are in the order in which a Reconcile, and then a Delete, calls them.
#[async_trait]
pub trait WorkerHooks: Send + Sync {
    /// The further objects that a call of Reconcile or Restore needs from the seed.
    fn queries(&self, cx: &WorkerContext<'_>, stage: Stage) -> Vec<Query>;

    /// Records what other controllers have changed. It runs in every call of Reconcile and Restore.
    fn follow(&self, _cx: &mut WorkerContext<'_>) {}

    /// Checks the pools, makes a blueprint for each pool and zone, and has `naming` name their classes.
    /// It is called again after `look_up` and `prepare`, and only then must the classes be complete.
    fn wanted<'p>(&self, cx: &WorkerContext<'p>, pools: &'p [Pool], naming: Naming<'p>) -> Flow<Vec<Wanted<'p>>>;

    /// Reads from the cloud what the classes refer to, and changes nothing.
    async fn look_up(&mut self, _cx: &mut WorkerContext<'_>) -> Flow {
        Ok(())
    }

    /// Makes what must be there before the machines, and stores the provider's status.
    async fn prepare<'p>(&mut self, cx: &mut WorkerContext<'_>, pools: &'p [Pool], naming: Naming<'p>) -> Flow;

    /// In a dry run, warns if the cloud would refuse the new machines.
    async fn preflight(&self, _cx: &mut WorkerContext<'_>, _demand: Demand) -> Flow {
        Ok(())
    }

    /// Removes what no pool needs any more, once its machines are gone. What `old_classes` name is still in use.
    async fn tidy(&mut self, _cx: &mut WorkerContext<'_>, _old_classes: &[&Value]) -> Flow {
        Ok(())
    }

    /// Fails if MCM would drop the Machines and leave their servers running.
    async fn check_before_deleting(&self, _cx: &mut WorkerContext<'_>) -> Flow {
        Ok(())
    }

    /// Removes all that the provider has made, once the Worker's machines are gone.
    async fn delete(&mut self, cx: &mut WorkerContext<'_>) -> Flow;

    /// For Migrate: whether the classes may name something that the provider has made in the cloud. The next seed
    /// then needs notes on the classes.
    fn has_cloud_resources(&self, _cx: &WorkerContext<'_>) -> bool {
        false
    }

    /// For Migrate and a forced Delete: removes the provider's objects from the seed, and nothing from the cloud.
    fn let_go(&self, _cx: &mut WorkerContext<'_>) -> Flow {
        Ok(())
    }
}
