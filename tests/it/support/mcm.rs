//! The simulated controllers of machines and of firewalls, on the real API server.

use serde_json::{Value, json};
use trowel_api::{memory::Memory, names, patch};
use trowel_metal::gardener::firewall::API_VERSION as FIREWALLS;
use trowel_sandbox::Simulator;

use super::{cloud::text, eventually, merged, seed::Seed};

const MACHINES: &str = "machine.sapcloud.io/v1alpha1";
const KINDS: [(&str, &str); 6] = [
    (MACHINES, "MachineDeployment"),
    (MACHINES, "MachineSet"),
    (MACHINES, "Machine"),
    (MACHINES, "MachineClass"),
    ("v1", "Secret"),
    ("apps/v1", "Deployment"),
];
const FIREWALL_KINDS: [(&str, &str); 3] =
    [(FIREWALLS, "FirewallDeployment"), (FIREWALLS, "FirewallSet"), (FIREWALLS, "Firewall")];

impl Seed {
    /// A Worker's namespace as it is now.
    pub async fn snapshot(&self, worker: &Value) -> Memory {
        self.snapshot_of(worker, &KINDS).await
    }

    /// The firewall objects in a Worker's namespace, as they are now.
    pub async fn firewall_snapshot(&self, worker: &Value) -> Memory {
        self.snapshot_of(worker, &FIREWALL_KINDS).await
    }

    async fn snapshot_of(&self, worker: &Value, kinds: &[(&str, &str)]) -> Memory {
        let mut objects = Vec::new();
        for (version, kind) in kinds {
            let typed = json!({"apiVersion": version, "kind": kind, "metadata": {"managedFields": null}});
            let listed = self.list(&collection(worker, kind)).await;
            objects.extend(listed.into_iter().map(|object| merged(object, typed.clone())));
        }
        Memory::new(worker.clone(), objects)
    }

    /// Runs one turn of MCM. A write may fail because the object has changed, as MCM's own can. The next turn repeats
    /// it.
    pub async fn play_mcm(&self, worker: &Value) {
        let before = self.snapshot(worker).await;
        let mut after = before.clone();
        trowel_sandbox::mcm::play(&mut after);
        self.write_difference(before, after).await;
    }

    /// One turn of firewall-controller-manager.
    pub async fn play_fcm(&self, worker: &Value, cloud: &Simulator) {
        let before = self.firewall_snapshot(worker).await;
        let mut after = before.clone();
        trowel_sandbox::fcm::play(&mut after, cloud);
        self.write_difference(before, after).await;
    }

    async fn write_difference(&self, before: Memory, after: Memory) {
        let counterpart = |other: &Memory, object: &Value| other.get(&text(&object["kind"]), names(object).1).cloned();
        for object in after.objects() {
            let Some(old) = counterpart(&before, object) else {
                self.create(object).await;
                continue;
            };
            let Some(merge) = patch::replacing(&[&old], object) else { continue };
            let without_status = merged(merge.clone(), json!({"status": null}));
            let only_status = patch::pruned(&json!({"status": merge["status"]}));
            for part in [without_status, only_status] {
                if part != json!({}) {
                    _ = self.try_patch(object, part).await;
                }
            }
        }
        for gone in before.objects().filter(|object| counterpart(&after, object).is_none()) {
            _ = self.try_patch(gone, json!({"metadata": {"finalizers": null}})).await;
            self.delete(gone).await;
        }
    }

    /// Runs turns of MCM until `holds` is true of the Worker.
    pub async fn play_until(&self, worker: &Value, holds: impl Fn(&Value) -> bool) -> Value {
        eventually("MCM and the shim", async || {
            self.play_mcm(worker).await;
            let object = self.get(worker).await;
            if holds(&object) { Ok(object) } else { Err(object["status"].to_string()) }
        })
        .await
    }
}

/// The path of all of a kind in the Worker's namespace.
pub fn collection(worker: &Value, kind: &str) -> String {
    let version = KINDS.iter().chain(&FIREWALL_KINDS).find(|(_, known)| *known == kind).unwrap().0;
    super::seed::path(
        &json!({"apiVersion": version, "kind": kind, "metadata": {"namespace": names(worker).0, "name": ""}}),
    )
}
