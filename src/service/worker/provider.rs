//! All that the generic steps need from a provider.

use serde_json::Value;
use trowel_api::v1::Query;
use trowel_cloud::Phrases;
use trowel_gardener::worker::Pool;

use super::{
    effect::Demand,
    step::{Flow, Step},
    wanted::{Naming, Wanted},
};

pub struct Quirks {
    /// The keys of a credentials Secret that say who logs in. Older class Secrets hold a copy.
    pub identity_keys: &'static [&'static str],
    /// And those that say where. A credentials Secret may lack them.
    pub endpoint_keys: &'static [&'static str],
    /// What the Go extension's class Secrets have in place of the usual label.
    pub class_secret_label: Option<(&'static str, &'static str)>,
    pub failures: Phrases,
    /// The fields of a pool that can roll it, each with a place in a MachineClass where it shows.
    pub rolling_fields: &'static [(&'static str, &'static str)],
}

/// One is made for each call. The methods are in the order in which a Reconcile calls them.
pub trait Provider: Send {
    const QUIRKS: &'static Quirks;

    /// What it will need in a step of Reconcile or Restore. `applying`: the classes are to be written.
    fn queries(&self, step: &Step<'_>, applying: bool) -> Vec<Query>;

    /// Records what others have changed. It runs in every step of Reconcile and Restore.
    fn follow(&self, _step: &mut Step<'_>) {}

    /// Checks the pools. What `look_up` and `prepare` learn may be missing from a class until they have run.
    fn wanted<'p>(&self, step: &Step<'p>, pools: &'p [Pool], naming: Naming<'p>) -> Flow<Vec<Wanted<'p>>>;

    /// Reads what the classes refer to, and changes nothing.
    fn look_up(&mut self, _step: &mut Step<'_>) -> impl Future<Output = Flow> + Send {
        async { Ok(()) }
    }

    /// Makes what must be there before the machines, and stores the provider's status.
    fn prepare<'p>(
        &mut self,
        step: &mut Step<'_>,
        pools: &'p [Pool],
        naming: Naming<'p>,
    ) -> impl Future<Output = Flow> + Send;

    /// In a dry run: warns if the cloud would refuse the new machines.
    fn preflight(&self, _step: &mut Step<'_>, _demand: Demand) -> impl Future<Output = Flow> + Send {
        async { Ok(()) }
    }

    /// Removes what no pool needs any more, once its machines are gone. What `old_classes` name is still in use.
    fn tidy(&mut self, _step: &mut Step<'_>, _old_classes: &[&Value]) -> impl Future<Output = Flow> + Send {
        async { Ok(()) }
    }

    /// Fails if MCM would drop the Machines and leave their servers running.
    fn check_before_deleting(&self, _step: &mut Step<'_>) -> impl Future<Output = Flow> + Send {
        async { Ok(()) }
    }

    /// Whether the classes may name something that it has made in the cloud. The next seed then needs notes on them.
    fn has_cloud_resources(&self, _step: &Step<'_>) -> bool {
        false
    }

    /// Removes all that it has made, once the Worker's machines are gone.
    fn delete(&mut self, step: &mut Step<'_>) -> impl Future<Output = Flow> + Send;

    /// For Migrate and a forced Delete: removes its objects from the seed, and nothing from the cloud.
    fn let_go(&self, _step: &mut Step<'_>) -> Flow {
        Ok(())
    }
}
