//! The simulated machine-controller-manager, on the real API server.

use serde_json::{Value, json};
use trowel_api::{memory::Memory, names, patch};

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

impl Seed {
    /// A Worker's namespace as it is now.
    pub async fn snapshot(&self, worker: &Value) -> Memory {
        let mut objects = Vec::new();
        for (version, kind) in KINDS {
            let typed = json!({"apiVersion": version, "kind": kind, "metadata": {"managedFields": null}});
            let listed = self.list(&collection(worker, kind)).await;
            objects.extend(listed.into_iter().map(|object| merged(object, typed.clone())));
        }
        Memory::new(worker.clone(), objects)
    }

    /// One turn. A write may come too late, as MCM's own can, and then the next turn makes up for it.
    pub async fn play_mcm(&self, worker: &Value) {
        let before = self.snapshot(worker).await;
        let mut after = before.clone();
        trowel_sandbox::mcm::play(&mut after);
        let counterpart = |other: &Memory, object: &Value| other.get(&text(&object["kind"]), names(object).1).cloned();
        for object in after.objects() {
            let Some(old) = counterpart(&before, object) else {
                self.create(object).await;
                continue;
            };
            let Some(merge) = patch::replacing(&[&old], object) else { continue };
            for part in
                [merged(merge.clone(), json!({"status": null})), patch::pruned(&json!({"status": merge["status"]}))]
            {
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

    /// Plays MCM until this holds for the Worker.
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
    let version = KINDS.iter().find(|(_, known)| *known == kind).unwrap().0;
    super::seed::path(
        &json!({"apiVersion": version, "kind": kind, "metadata": {"namespace": names(worker).0, "name": ""}}),
    )
}
