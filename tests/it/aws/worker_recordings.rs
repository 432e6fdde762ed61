//! Replays the recordings of the Go extension's Worker controller, and takes over the objects that it left.

use std::path::PathBuf;

use serde_json::{Value, json};
use trowel_api::{
    Operation::{Delete, Reconcile},
    memory::Memory,
    names, patch,
    v1::outcome,
};

use super::{worker::NOTHING, worker_hashes::hash_of};
use crate::support::{
    cloud::text,
    merged,
    nodes::{MCM, Nodes},
    read_json, upstream_data,
};

/// Each kind of machine object, with its key in a step's result.
const KINDS: [(&str, &str); 3] =
    [("Secret", "secrets"), ("MachineClass", "machineClasses"), ("MachineDeployment", "machineDeployments")];

struct Recording {
    folder: PathBuf,
    input: Value,
}

fn recordings() -> Vec<Recording> {
    let Some(root) = upstream_data("aws-peer") else { return Vec::new() };
    let mut found = Vec::new();
    for entry in root.read_dir().unwrap().map(Result::unwrap) {
        if entry.file_name().to_string_lossy().starts_with("worker-") {
            found.push(Recording { input: read_json(entry.path().join("input.json")), folder: entry.path() });
        }
    }
    assert!(!found.is_empty());
    found
}

impl Recording {
    /// The seed before the first step.
    async fn start(&self) -> Nodes {
        let mut nodes = Nodes::simulated().await;
        let namespace = names(&self.input["resource"]).0;
        let mut objects =
            vec![merged(nodes.get("Deployment", MCM).clone(), json!({"metadata": {"namespace": namespace}}))];
        for (name, values) in self.input["secrets"].as_object().unwrap() {
            let metadata = json!({"namespace": namespace, "name": name});
            objects.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": values}));
        }
        nodes.seed = Memory::new(self.input["resource"].clone(), objects);
        nodes.world.shoot.name = namespace.to_owned();
        nodes.world.shoot.cluster = self.input["cluster"].clone();
        nodes
    }

    fn steps(&self) -> &[Value] {
        self.input["steps"].as_array().unwrap()
    }

    fn folder_of(&self, step: &Value) -> PathBuf {
        self.folder.join(text(&step["name"]))
    }
}

/// Applies the step's patches.
fn prepare(nodes: &mut Nodes, step: &Value) {
    if let Some(merge) = step.get("cluster") {
        patch::apply(&mut nodes.world.shoot.cluster, merge);
    }
    for part in ["status", "spec"] {
        if let Some(merge) = step.get(part) {
            patch::apply(&mut nodes.seed.subject[part], merge);
        }
    }
}

/// The object without what the API server and MCM add, and without Trowel's record of a roll. An empty field counts
/// as absent.
fn as_written(object: &Value) -> Value {
    let metadata = merged(object["metadata"].clone(), json!({"annotations": {"trowel/last-roll": null}}));
    let own = json!({"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]});
    let bare = merged(object.clone(), json!({"apiVersion": null, "kind": null, "metadata": null, "status": null}));
    patch::pruned(&merged(bare, json!({"metadata": own})))
}

fn assert_as_recorded(nodes: &Nodes, result: &Value, place: &str) {
    for (kind, key) in KINDS {
        let is_machine_object = |object: &&Value| {
            kind != "Secret" || object["metadata"]["labels"]["gardener.cloud/purpose"] == "machineclass"
        };
        let ours = Vec::from_iter(nodes.seed.of_kind(kind).filter(is_machine_object).map(as_written));
        let theirs =
            Vec::from_iter(result[key].as_object().into_iter().flatten().map(|(_, object)| as_written(object)));
        assert_eq!(ours.len(), theirs.len(), "{key} of {place}");
        for (ours, theirs) in ours.iter().zip(&theirs) {
            assert_eq!(patch::between(theirs, ours), None, "{key} of {place}: {}", theirs["metadata"]["name"]);
        }
    }
    for field in ["providerStatus", "machineDeployments", "inPlaceUpdates"] {
        let status = |status: &Value| patch::pruned(&json!({field: status[field]}));
        assert_eq!(status(nodes.status()), status(&result["status"]), "{place}");
    }
}

#[tokio::test]
async fn every_step_leaves_the_objects_and_the_status_that_the_go_extension_left() {
    for recording in recordings() {
        let mut nodes = recording.start().await;
        for step in recording.steps() {
            let folder = recording.folder_of(step);
            let place = folder.display().to_string();
            prepare(&mut nodes, step);
            let reply = nodes.finish(if step["delete"] == true { Delete } else { Reconcile }).await;
            let has_failed = matches!(reply.outcome.result, Some(outcome::Result::Failure(_)));
            assert_eq!(has_failed, step["fails"] == true, "{place}: {:?}", reply.outcome.result);
            nodes.play();

            let writes = nodes.writes();
            if step["quiet"] == true {
                assert_eq!(writes, NOTHING, "{place}");
            }
            if step["delete"] == true {
                assert_eq!(nodes.names("MachineDeployment"), NOTHING, "{place}");
            } else {
                assert_as_recorded(&nodes, &read_json(folder.join("result.json")), &place);
            }
        }
    }
}

#[tokio::test]
async fn the_objects_of_every_step_are_taken_over_without_a_write() {
    for recording in recordings() {
        let mut nodes = recording.start().await;
        let others = Vec::from_iter(nodes.seed.objects().cloned());
        for step in recording.steps() {
            prepare(&mut nodes, step);
            if step["fails"] == true || step["delete"] == true {
                continue;
            }
            let result = read_json(recording.folder_of(step).join("result.json"));
            nodes.seed.subject["status"] = result["status"].clone();
            nodes.seed = Memory::new(nodes.seed.subject.clone(), others.clone());
            for (kind, key) in KINDS {
                let common =
                    json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": nodes.world.shoot.name}});
                for (_, object) in result[key].as_object().into_iter().flatten() {
                    nodes.seed.insert(merged(common.clone(), object.clone()));
                }
            }
            nodes.play();
            assert_eq!(nodes.reconcile().await, NOTHING, "{}", recording.folder_of(step).display());
        }
    }
}

#[tokio::test]
async fn each_recorded_list_of_items_gives_the_hash_of_its_pool() {
    let Some(folder) = upstream_data("aws-peer/worker-hashes") else { return };
    let lists = read_json(folder.join("hash-items.json"));
    let mut nodes = Recording { input: read_json(folder.join("input.json")), folder }.start().await;
    nodes.reconcile().await;
    assert_eq!(lists.as_array().unwrap().len(), nodes.names("MachineClass").len());
    for list in lists.as_array().unwrap() {
        let items = Vec::from_iter(list["items"].as_array().unwrap().iter().map(|item| item.as_str().unwrap()));
        let hash = hash_of(&items);
        assert_eq!(hash, list["hash"]);
        let class = format!("{}-z1-{hash}", text(&list["pool"]));
        assert!(nodes.names("MachineClass").contains(&class), "there is no class {class}");
    }
}
