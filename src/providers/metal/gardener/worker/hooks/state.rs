//! Keeps the Firewalls saved in the Infrastructure's status. The Worker's own state is gardenlet's.

use serde_json::{Value, json};
use trowel_actuator::worker::WorkerContext;
use trowel_api::{
    is_deleting,
    v1::{Change, Query},
};

use crate::gardener::{SavedFirewalls, fcm::Fcm};

/// The objects that [`save`] reads.
pub fn queries(cx: &WorkerContext<'_>) -> [Query; 3] {
    [infrastructure_query(cx), Fcm::of(cx.call).deployments_query(), Fcm::of(cx.call).firewalls_query()]
}

/// gardenlet names both the Infrastructure and the Worker after the Shoot.
pub fn infrastructure_query(cx: &WorkerContext<'_>) -> Query {
    let all = cx.objects.all(trowel_gardener::API_VERSION, "Infrastructure");
    all.named(&cx.call.subject.metadata.name).only(&["status.nodesCIDR", "status.providerStatus", "status.state"])
}

/// `Null` if there is none.
pub fn infrastructure<'a>(cx: &WorkerContext<'a>) -> &'a Value {
    cx.call.observed.find(&infrastructure_query(cx)).pop().unwrap_or(&Value::Null)
}

pub fn open(cx: &WorkerContext<'_>) -> Result<SavedFirewalls, String> {
    SavedFirewalls::open(&infrastructure(cx)["status"]["state"])
        .map_err(|fault| format!("the Infrastructure's {fault}"))
}

/// Only a live FirewallDeployment shows that a missing Firewall is really gone. Without one, the
/// objects are being removed or restored, and the state is all that is left of them.
pub fn save(cx: &mut WorkerContext<'_>) {
    let fcm = Fcm::of(cx.call);
    let infrastructure = infrastructure(cx);
    let before = open(cx);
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
        cx.change([Change::patch(infrastructure, "status", &merge, "save the firewalls, for a migration")]);
    }
}
