//! Keeps the Firewalls saved in the Infrastructure's status. The Worker's own state is gardenlet's.

use serde_json::{Value, json};
use trowel_api::{
    is_deleting,
    v1::{Change, Query},
};
use trowel_cloud::metal::SavedFirewalls;

use crate::{fcm::Fcm, worker::step::Step};

/// For [`save`].
pub fn queries(step: &Step<'_>) -> [Query; 3] {
    [infrastructure_query(step), Fcm::of(step.call).deployments_query(), Fcm::of(step.call).firewalls_query()]
}

/// gardenlet names both the Infrastructure and the Worker after the Shoot.
pub fn infrastructure_query(step: &Step<'_>) -> Query {
    let all = step.seen.all(trowel_gardener::API_VERSION, "Infrastructure");
    all.named(&step.call.subject.metadata.name).only(&["status.nodesCIDR", "status.providerStatus", "status.state"])
}

/// `Null` if there is none.
pub fn infrastructure<'a>(step: &Step<'a>) -> &'a Value {
    step.call.observed.find(&infrastructure_query(step)).pop().unwrap_or(&Value::Null)
}

pub fn open(step: &Step<'_>) -> Result<SavedFirewalls, String> {
    SavedFirewalls::open(&infrastructure(step)["status"]["state"])
        .map_err(|fault| format!("the Infrastructure's {fault}"))
}

/// Only a live FirewallDeployment shows that a missing Firewall is really gone. Without one, the
/// objects are being removed or restored, and the state is all that is left of them.
pub fn save(step: &mut Step<'_>) {
    let (fcm, infrastructure, before) = (Fcm::of(step.call), infrastructure(step), open(step));
    let saved = match (fcm.deployment().filter(|live| !is_deleting(live)), &before) {
        (Some(_), _) => SavedFirewalls::default(),
        (None, Ok(saved)) if !fcm.firewalls().is_empty() => saved.clone(),
        (None, _) => return,
    };
    let saved = saved.with(&fcm.firewalls());
    // Go cannot restore from no state at all.
    let is_stored = before.as_ref() == Ok(&saved) && infrastructure["status"]["state"].is_object();
    if !is_stored && !infrastructure.is_null() {
        let merge = json!({"status": {"state": {"firewalls": saved.to_value()}}});
        step.change([Change::patch(infrastructure, "status", &merge, "save the firewalls, for a migration")]);
    }
}
